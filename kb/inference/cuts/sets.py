"""What both ways of finding cut sets give. Causes are numbered from zero, in the order of their places."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.base.frozen import frozen


@frozen(eq=False)
class Costs:
    """Two lower bounds on what the causes of one `group` cost together: the sum of their `each`, and the
    largest of their `alone`. Groups add up. All are finite, and none is negative."""

    each: Floats
    group: Ints
    alone: Floats

    @staticmethod
    def of_orders(causes: int) -> "Costs":
        return Costs(np.ones(causes), np.arange(causes), np.ones(causes))

    def after(self, chosen: Ints) -> tuple[float, Floats]:
        """Return the least that some causes cost, and the least that each other would add to that."""
        group, each = self.group[chosen], self.each[chosen]
        surplus = np.zeros(len(self.each))
        np.maximum.at(surplus, group, self.alone[chosen] - np.bincount(group, each)[group])
        return float(each.sum() + surplus.sum()), np.maximum(self.each - surplus[self.group], 0)


class CutSet(NamedTuple):
    cost: float
    """A lower bound on its own cost, and on that of every later set."""
    causes: tuple[int, ...]


class CutSets(Protocol):
    """The minimal cut sets of one goal, up to some order."""

    state: Ints
    """The state in which each cause is present."""
    is_monotone: bool
    """Whether it is known that no further cause can undo the goal."""

    def cheapest_first(self, costs: Costs) -> Iterator[CutSet]:
        """Yield all sets, in the order of a lower bound on their costs."""

    def counts(self) -> list[int | float]:
        """Return the number of sets of each order from zero. One past 63 bits is a float."""
