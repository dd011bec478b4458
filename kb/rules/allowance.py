"""What the grounding of rules may take: time = Σ steps · seconds per step, and likewise memory.

A *step* is a row of a join, or a gate or an arc of the circuit. Steps are counted before they are stored,
so that a run repeats. The clock only stops statements that are much slower than their rows say.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import NamedTuple

from prmkb.errors import Location, PrmkbError, TooWideError

LEAST_SECONDS, LEAST_BYTES = 0.5, 10e6
"""Grounding may always take so much, so that a small program is never refused."""
NARROW_IT = "join its conditions on shared variables, or give it one that narrows it"


class Price(NamedTuple):
    """What one step takes, on one core. Rows that stay in DuckDB take no memory, since it spills them."""

    seconds: float
    bytes: float = 0.0


STATEMENT = Price(2e-3)
ROUND = Price(50e-6)
"""A round of a recursion, apart from its rows."""
COMPARED_ROW = Price(10e-9)
"""A row of a join in which two variables are compared, whether it passes or not."""
JOINED_ROW = Price(0.1e-6)
"""A row of a certain predicate, before those that repeat are dropped."""
POSSIBLE_ATOM = Price(0.3e-6, 100)
"""A row of an uncertain predicate, whose atoms are numbered and become gates."""
ARC = Price(0.5e-6, 150)
"""An arc of the circuit, from a condition to its ground rule or from that to its head."""
TABLE_CELL = Price(0.02e-6, 40)
ANSWER_ROW = Price(0.4e-6)
"""Naming, sorting and writing one binding of a goal."""


_of_command: "ContextVar[Allowance | None]" = ContextVar("allowance", default=None)


class Allowance:
    """The memory and the time that the user gives, and how much of each the grounding has taken."""

    def __init__(self, memory: float = math.inf, seconds: float | None = None) -> None:
        self._bytes = max(memory, LEAST_BYTES)
        self.seconds = math.inf if seconds is None else max(seconds, LEAST_SECONDS)
        self._spent = Price(0.0, 0.0)
        self._seconds_on_clock = 0.0

    @staticmethod
    def for_load(memory: float) -> "Allowance":
        """Return the allowance of the command that the load is a part of, or else one of this much memory."""
        return _of_command.get() or Allowance(memory)

    @contextmanager
    def covering_loads(self) -> Iterator[None]:
        """Meanwhile let this cover loads, as for a question about a folder, which is loaded first."""
        token = _of_command.set(self)
        try:
            yield
        finally:
            _of_command.reset(token)

    @contextmanager
    def on_the_clock(self) -> Iterator[float]:
        """Time a statement, and give the seconds that earlier ones have left for it."""
        start = monotonic()
        yield self.seconds - self._seconds_on_clock
        self._seconds_on_clock += monotonic() - start

    @property
    def share_of_time_left(self) -> float:
        return 1 - self._spent.seconds / self.seconds

    def steps_left(self, price: Price) -> float:
        """Return how many more steps of one kind fit."""
        return min(self._steps_by_option(price).values())

    def require(self, steps: float, price: Price, place: Location, unit: str) -> None:
        """Refuse the rule at `place` if some steps do not fit."""
        if steps > self.steps_left(price):
            raise self._refusal(price, place, unit)

    def spend(self, steps: float, price: Price, place: Location, unit: str = "rows") -> None:
        """Count some steps of the rule at `place`, or refuse it if they do not fit."""
        self.require(steps, price, place, unit)
        self._spent = Price(
            self._spent.seconds + steps * price.seconds, self._spent.bytes + steps * price.bytes
        )

    def _steps_by_option(self, price: Price) -> dict[str, float]:
        steps = {"--memory": math.inf, "--seconds": math.inf}
        if price.bytes:
            steps["--memory"] = (self._bytes - self._spent.bytes) / price.bytes
        if price.seconds:
            steps["--seconds"] = (self.seconds - self._spent.seconds) / price.seconds
        return steps

    def _refusal(self, price: Price, place: Location, unit: str) -> PrmkbError:
        steps = self._steps_by_option(price)
        option = min(steps, key=steps.__getitem__)
        resource = "memory" if option == "--memory" else "time"
        return TooWideError(
            f"the grounding of the rule is too large: the {resource} that is left allows "
            f"{math.floor(steps[option]):,} {unit}, and it needs more",
            place,
            f"{NARROW_IT}, or raise {option}.",
        )
