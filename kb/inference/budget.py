"""How much memory an answer may take, and the signal that it would take more."""

import re
from dataclasses import dataclass

from prmkb.arrays import Ints
from prmkb.errors import PrmkbError

BYTES_PER_BUCKET_CELL = 32
"""The largest bucket may be held about four times over while it is worked on."""
BYTES_PER_POOL_CELL = 16
"""A value and a belief."""
_UNITS = ("B", "kB", "MB", "GB", "TB", "PB", "EB")


@dataclass(frozen=True)
class Budget:
    bytes: float

    @staticmethod
    def parse(memory: str | int | None) -> "Budget":
        """Read a size such as `2GB` or `512 MiB`. The default is half of what is free."""
        if memory is None:
            import psutil

            return Budget(psutil.virtual_memory().available / 2)
        size = re.fullmatch(r"\s*(\d+(?:\.\d*)?)\s*(?:([kmgt])(i?))?b?\s*", str(memory), re.IGNORECASE)
        if not size or not float(size[1]):
            raise PrmkbError(f"{memory!r} is not an amount of memory", hint="write it as in 500MB or 2GB.")
        power = "kmgt".index(size[2].lower()) + 1 if size[2] else 0
        return Budget(float(size[1]) * (1024 if size[3] else 1000) ** power)

    @property
    def most_cells(self) -> float:
        """The size of the largest table that fits."""
        return self.bytes / BYTES_PER_BUCKET_CELL


class OverBudget(Exception):
    """Raised before allocating. Whoever knows the variables' names turns it into the user's error."""

    def __init__(self, cells: float, needed: float, variables: Ints) -> None:
        self.cells, self.needed, self.variables = cells, needed, variables

    @staticmethod
    def by_table(cells: float, variables: Ints) -> "OverBudget":
        return OverBudget(cells, cells * BYTES_PER_BUCKET_CELL, variables)


def bytes_text(amount: float) -> str:
    power = next((k for k in range(len(_UNITS)) if amount < 999.5 * 1000**k), len(_UNITS) - 1)
    return f"{amount / 1000**power:.3g} {_UNITS[power]}"
