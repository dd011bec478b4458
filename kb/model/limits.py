"""The largest model that is read. Each limit is far above real use, and is checked before allocating."""

from typing import NamedTuple

from prmkb.errors import Location, PrmkbError


class Limit(NamedTuple):
    most: int
    unit: str
    hint: str

    def check(self, amount: int, subject: str, place: Location) -> None:
        """Refuse `subject` if it needs more than the limit."""
        if amount > self.most:
            needed = f"{amount:,}" if amount < 10**18 else "over 10^18"
            message = f"{subject} needs {needed} {self.unit}; the limit is {self.most:,}"
            raise PrmkbError(message, place, self.hint)


LABELS = Limit(1_000_000, "values of int types", "use a narrower range, or intervals: real(0, 10, 100).")
STATES = Limit(1_000_000, "states", "check the sizes that follow the number of variables.")
CELLS = Limit(50_000_000, "table cells", "give the attribute fewer parents, or combine them in an aggregate.")
DENSITY_ROWS = Limit(1_024, "combinations of its parents' states", "give it fewer parents.")
DENSITY_NUMBERS = Limit(500, "slopes", "give it fewer inputs, or inputs with fewer labels.")
ANCESTORS = Limit(1_000, "ancestors", "make the hierarchy flatter.")
FORMULA = Limit(10_000, "characters", "work out its constant parts beforehand.")
INSTANCES = Limit(10_000_000, "instances", "load the instances from tables instead.")
LINKS = Limit(20_000_000, "links", "an assignment between two arrays links every pair of their elements.")
