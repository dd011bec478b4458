"""What both ways of finding cut sets give. Causes are numbered from zero, in the order of their places."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from prmkb.base.arrays import Floats, Ints


class CutSet(NamedTuple):
    cost: float
    """The sum of the costs of its causes."""
    causes: tuple[int, ...]


class CutSets(Protocol):
    """The minimal cut sets of one goal, up to some order."""

    state: Ints
    """The state in which each cause is present."""
    is_monotone: bool
    """Whether it is known that no further cause can undo the goal."""

    def cheapest_first(self, costs: Floats) -> Iterator[CutSet]:
        """Yield all sets, given a finite cost for each cause that is not negative."""

    def counts(self) -> list[int | float]:
        """Return the number of sets of each order from zero. One past 63 bits is a float."""
