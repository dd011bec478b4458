"""What an answer may take: memory, time, and the size of one table."""

import math
import re
import shutil
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.inference.cost import BYTES_PER_VARIABLE, PATIENCE_PER_VARIABLE, Cost, TooWide

EXACT_SECONDS, APPROXIMATE_SECONDS = 600.0, 10.0
"""Unless the user says otherwise, a part that is slow because it is wide may take so long."""
PLANNING_SHARE = 0.5
"""Of the seconds that the user gives. The rest is for starting, reading, and the error of the estimates."""
LEAST_PATIENCE = 1.0
"""A plan that takes no longer is always made, so that its refusal can give the whole cost."""
LEAST_SHARE = 0.005
"""No part gets fewer seconds, since even a plan for nothing takes some."""
MAX_CHUNK_VARIABLES = 100_000
CHUNKS_AT_ONCE = 3
LEAST_NETWORK_BYTES = 50e6
MIN_DUCKDB_BYTES = 160e6
USUAL_DUCKDB_BYTES = 2.2e9
"""Unless the user gives a limit, DuckDB spills past this. More makes it little faster."""
_UNITS = ("B", "kB", "MB", "GB", "TB", "PB", "EB")
_CONTAINER_FILES = (
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)


@frozen
class Budget:
    """Of the memory, up to three quarters go to a plan's tables, and a quarter to the arrays of chunks.
    DuckDB spills what passes a third."""

    bytes: float
    seconds: float | None = None
    """For the whole of what is being planned, if the user set a limit."""
    max_table: float = math.inf
    patience: float = EXACT_SECONDS
    spills: bool = False
    """Whether a plan that does not fit may run in SQL, on disk."""
    max_duckdb_bytes: float = math.inf
    max_search: float = math.inf
    """The most seconds to spend on finding one order."""
    network_bytes: float = math.inf
    """What a network and its planning may take. It is limited only if the user gave the memory."""
    whole_seconds: float | None = None
    """In a budget for planning, the seconds that the user gave for the whole call."""

    @staticmethod
    def parse(memory: str | int | None) -> "Budget":
        """Read a size such as `2GB` or `512 MiB`. The default is half of what is free."""
        if memory is None:
            return Budget(_half_of_free(int(time.monotonic())), max_duckdb_bytes=USUAL_DUCKDB_BYTES)
        size = re.fullmatch(r"\s*(\d+(?:\.\d*)?)\s*(?:([kmgt])(i?))?b?\s*", str(memory), re.IGNORECASE)
        if not size or not float(size[1]):
            raise PrmkbError(f"{memory!r} is not an amount of memory", hint="write it as in 500MB or 2GB.")
        power = "kmgt".index(size[2].lower()) + 1 if size[2] else 0
        given = float(size[1]) * (1024 if size[3] else 1000) ** power
        return Budget(given, network_bytes=max(given, LEAST_NETWORK_BYTES))

    def shared_by(self, workers: int) -> "Budget":
        return replace(self, bytes=self.bytes / workers)

    def for_planning(self) -> "Budget":
        """Return the budget under which to plan each part of a call. The call adds up their seconds
        itself."""
        if self.seconds is None:
            return self
        return replace(
            self, seconds=None, patience=max(self.seconds, LEAST_PATIENCE), whole_seconds=self.seconds
        )

    @property
    def wait(self) -> float | None:
        """The seconds that the user gave, also in a budget for planning."""
        return self.seconds or self.whole_seconds

    def for_share(self, share: float) -> "Budget":
        """Return the budget of a part that may take this share of the time."""
        seconds = self.seconds and max(self.seconds * share, LEAST_SHARE)
        return replace(self, seconds=seconds, patience=self.patience * share)

    def exceeded(self, cost: Cost) -> list[str]:
        """Name the limits that a cost exceeds, out of `table`, `memory`, `disk` and `seconds`."""
        limits = {
            "table": cost.largest > self.max_table,
            "memory": cost.bytes > self.table_bytes,
            "disk": cost.disk > 0 and cost.disk > shutil.disk_usage(tempfile.gettempdir()).free / 4,
            "seconds": cost.seconds > self.seconds_for(cost.variables),
        }
        return [name for name, passed in limits.items() if passed]

    def seconds_for(self, variables: float) -> float:
        """Return the user's limit on time, or else `patience` plus an allowance for each variable."""
        return self.patience + PATIENCE_PER_VARIABLE * variables if self.seconds is None else self.seconds

    def too_large(self, variables: int, bytes_each: float) -> TooWide | None:
        """Return the refusal of a network that would not fit, before any table is made for it."""
        if (needed := variables * bytes_each) <= self.network_bytes:
            return None
        return TooWide(Cost(bytes=needed * 3 / 4, variables=variables))

    def seconds_to_plan(self, variables: float) -> float:
        """Return how long the search for the plans of so many variables may take."""
        return PLANNING_SHARE * self.wait if self.wait else self.seconds_for(variables)

    @property
    def is_usual(self) -> bool:
        """Whether the user has given no limit on memory."""
        return self.max_duckdb_bytes < math.inf

    @property
    def table_bytes(self) -> float:
        return self.bytes * 3 / 4

    @property
    def duckdb_bytes(self) -> float:
        return min(max(self.bytes / 3, MIN_DUCKDB_BYTES), self.max_duckdb_bytes)

    @property
    def load_bytes(self) -> float:
        """What DuckDB may take in a load, which needs no tables."""
        return min(2 * self.duckdb_bytes, self.max_duckdb_bytes)

    @property
    def chunk_variables(self) -> int:
        """How many variables to plan at a time, if their components allow."""
        room = self.bytes / 4 / CHUNKS_AT_ONCE
        return int(min(max(room / BYTES_PER_VARIABLE, 10_000), MAX_CHUNK_VARIABLES))


class Effort:
    """The seconds that the search for one plan may take, and those that it has taken.

    They are estimated from counted steps, and not read from a clock, so that a run repeats.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent: defaultdict[str, float] = defaultdict(float)
        """By the kind of work."""

    @property
    def total(self) -> float:
        return sum(self.spent.values())

    @property
    def left(self) -> float:
        return self.limit - self.total


@lru_cache(1)
def _half_of_free(second: int) -> float:
    """Look it up once a second, and round it down, so that plans rarely change with the machine's load."""
    return 2 ** (math.floor(4 * math.log2(max(free_bytes(), 1e6) / 2)) / 4)


def free_bytes(container: Path = Path("/sys/fs/cgroup")) -> float:
    """Return what the machine has free, or the container or the limit of the process if that is less."""
    import psutil

    free = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (most := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, most - psutil.Process().memory_info().vms)
    for limit, statistics, used in _CONTAINER_FILES:
        with suppress(OSError, ValueError, KeyError):
            held = dict(line.split() for line in (container / statistics).read_text().splitlines())[used]
            free = min(free, int((container / limit).read_text()) - int(held))
    return free


def bytes_text(amount: float) -> str:
    power = next((k for k in range(len(_UNITS)) if amount < 999.5 * 1000**k), len(_UNITS) - 1)
    return f"{amount / 1000**power:.3g} {_UNITS[power]}"
