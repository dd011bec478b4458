"""From step numbers and dates as people write them to steps, and back."""

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints
from prmkb.base.faults import first_faults, refuse_later
from prmkb.errors import InputProblem, Location, PrmkbError, refuse
from prmkb.formats.tables.delimited import is_parquet
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import MAX_STEPS
from prmkb.store.file.database import Database

DAY = 86_400
_SERIAL_DAYS = (25_569, 73_051)
"""The numbers by which a spreadsheet holds the first days of 1970 and of 2100."""
_UNITS = {"s": 1, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
PLAIN_STEP = re.compile(r"[0-9]{1,6}")
FEW_TIMES = 10_000
"""So many plain steps are read sooner in Python than by a statement."""
WHOLE_STEP = -1.0
"""In place of the seconds into a step, where a time is a step number."""
BAD_STEP = -2
"""In place of the step of a time that will be refused."""


class Times(NamedTuple):
    step: Ints
    seconds: Floats
    """How long after the beginning of its step each is, or WHOLE_STEP."""


@dataclass
class Clock:
    """Step k covers [start + k * step, start + (k + 1) * step), in seconds from 1970 in UTC."""

    start: int | None = None
    step: int | None = None
    latest: float = field(default=math.inf, compare=False)
    """While a write reads its rows, nothing can have happened after this."""

    @staticmethod
    def stored(database: Database) -> "Clock":
        return Clock(*database.execute("SELECT start, step FROM prmkb")[0])

    @contextmanager
    def set(
        self, database: Database, catalog: Catalog, step: str | None, start: str | None, future: bool = False
    ) -> Iterator[None]:
        """Apply `--step` and `--start` for a write, and store the clock at the end of the block.

        Once either is stored, it may be given again, but not changed. Within the block, dates more than a day
        ahead are refused, unless they may be in the `future`.
        """
        if (step or start) and not catalog.temporal:
            raise PrmkbError(
                "the model has no time steps", hint="--step and --start need a model that uses prev."
            )
        before = replace(self)
        if step is not None:
            length = re.fullmatch(r"\s*([1-9]\d{0,6})?\s*(s|min|h|d|w)\s*", step, re.IGNORECASE)
            if not length:
                raise PrmkbError(f"{step!r} is not the length of a step", hint="write 15min, 1h, 1d or 1w.")
            self.step = _once("step", self.step, int(length[1] or 1) * _UNITS[length[2].lower()])
        if start is not None:
            read = _read(database, np.zeros(1, np.int64), [start])
            if np.isnan(read["seconds"][0]) or self.step is None:
                raise PrmkbError(f"cannot start at {start!r}", hint="give --step 1d --start 2026-01-31.")
            self.start = _once("start", self.start, int(read["seconds"][0]))
        self.latest = math.inf if future else time.time() + DAY
        yield
        self.latest = math.inf
        if self != before:
            database.execute(
                "UPDATE prmkb SET start = $start, step = $step", start=self.start, step=self.step
            )

    def times(
        self,
        database: Database,
        texts: Sequence[str],
        source: Ints | None = None,
        place: Callable[[int], Location | None] = lambda _: None,
        opens: Bools | bool = False,
        happened: Bools | bool = True,
    ) -> Times:
        """Return the time of each text. The first dates ever seen fix the start.

        Whether the day or the month comes first is decided for each `source` as a whole. A date that `opens`
        a life may lie before the start, and then means step 0. Only what has not `happened`, such as
        the end of a life, may always be in the future. The bad times of rows, which have a `source`, may be
        refused later, and have BAD_STEP until then.
        """
        if texts and source is not None and self.step is not None:
            _refuse_serial_days(texts, source, place, self.step)
        if len(texts) < FEW_TIMES and all(map(PLAIN_STEP.fullmatch, texts)):
            return Times(np.array(list(map(int, texts)), np.int64), np.full(len(texts), WHOLE_STEP))
        read = _read(database, np.zeros(len(texts), np.int64) if source is None else source, texts)
        steps, seconds = read["number"], read["seconds"]
        dated, within = ~np.isnan(seconds), np.full(len(texts), WHOLE_STEP)
        is_ahead = np.zeros(len(texts), bool)
        if self.step is not None and dated.any():
            is_ahead = dated & happened & (seconds > self.latest)
            if self.start is None:
                self.start = int(seconds[dated].min() // DAY * DAY)
            steps = np.where(dated, (seconds - self.start) // self.step, steps)
            within[dated] = ((seconds[dated] - self.start) % self.step).round(6)
            steps = np.where(dated & opens, np.maximum(steps, 0), steps)
        is_bad = is_ahead | ~((steps >= 0) & (steps <= MAX_STEPS))
        problems = []
        for k in first_faults(is_bad):
            message, hint = self._fault(texts[k], steps[k], dated[k], read["ambiguous"][k], is_ahead[k])
            problems.append(InputProblem(message, place(k), hint))
        if source is None or (is_bad & np.logical_not(happened)).any():  # other checks need the lives
            refuse(problems)
        refuse_later(problems)
        return Times(np.where(is_bad, BAD_STEP, steps).astype(np.int64), within)

    @property
    def pattern(self) -> str | None:
        """How a step's beginning is written, or None if steps are numbers."""
        if self.start is None or self.step is None:
            return None
        return "%Y-%m-%d" if self.start % DAY == self.step % DAY == 0 else "%Y-%m-%dT%H:%M:%S"

    def shown(self, step: int) -> int | str:
        return self.text(step) if self.pattern else step

    def text(self, step: int) -> str:
        if self.start is None or self.step is None:
            return str(step)
        return datetime.fromtimestamp(self.start + step * self.step, UTC).strftime(self.pattern or "")

    def _fault(self, text: str, step: float, dated: bool, ambiguous: bool, is_ahead: bool) -> tuple[str, str]:
        if is_ahead:
            return (
                f"{text!r} is more than a day in the future",
                "correct the date, or allow it with --future.",
            )
        if ambiguous:
            return f"the day and the month of {text!r} cannot be told apart", "write dates as 2026-01-31."
        if dated and self.step is None:
            return f"{text!r} is a date, but steps have no length", "give --step 1d to load or observe."
        if np.isnan(step):
            return f"{text!r} is not a time", "write a step number from 0, or a date such as 2026-01-31."
        if step < 0 and dated:
            return (
                f"{text!r} is before the first step, {self.text(0)}",
                "correct the date, or load afresh with an earlier --start.",
            )
        if step < 0:
            return f"the time {text} is negative", "steps count from 0."
        hint = "use longer steps." if dated else "if it is a timestamp or a date, write it as 2026-01-31."
        return f"the time {text} is past the limit of {MAX_STEPS:,} steps", hint


def _read(database: Database, source: Ints, texts: Sequence[str]) -> dict[str, np.ndarray]:
    columns = {"row": np.arange(len(texts)), "source": source, "text": np.array(texts, object)}
    return database.columns("load/read_times", written=columns)


def _refuse_serial_days(
    texts: Sequence[str], source: Ints, place: Callable[[int], Location | None], step: int
) -> None:
    """Refuse a step number that is likely a spreadsheet's number for a date, such as 46053.

    It passes if its table also has lower five-digit steps, or if steps are under a day and the table is
    Parquet, as an export's are.
    """
    whole = np.strings.partition(np.strings.replace(np.array(texts, str), ",", "."), ".")[0]
    number = np.where(np.strings.isdecimal(whole) & (np.strings.str_len(whole) == 5), whole, "0").astype(int)
    first, end = _SERIAL_DAYS
    counting = source[(number >= 10_000) & (number < first)]
    doubtful = np.flatnonzero((number >= first) & (number < end) & ~np.isin(source, counting))
    for k in doubtful[np.unique(source[doubtful], return_index=True)[1]].tolist():
        if not (where := place(k)) or step >= DAY or not is_parquet(Path(where.path)):
            message = f"the time {texts[k]} looks like a spreadsheet's number for a date"
            raise PrmkbError(message, where, "write the column as dates, such as 2026-01-31.")


def _once(option: str, stored: int | None, given: int) -> int:
    if stored not in (None, given):
        hint = f"leave out --{option}, or start afresh with `load --replace`."
        raise PrmkbError(f"the knowledge base has another --{option} already", hint=hint)
    return given
