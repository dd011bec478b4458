"""Counts of something that individuals do not remember, such as how many of them call a doctor today.

Such a variable is an *emission*. Given a member's state, it is drawn apart from everything earlier. So the
message needs no histogram of it: within the step, each group's histogram of states gives one of emissions, by
the same convolution as a transition. A finding on the count leaves only the few that add up to it.
"""

import math

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.lifted.counting.joint_states import joint_states
from prmkb.temporal.counting.groups import Columns, Group, counted, group_axis
from prmkb.temporal.counting.slices import Count

MAX_LISTED = 1 << 22


@frozen
class Emissions:
    """The histograms of emissions that one step can have."""

    groups: tuple[Group, ...]
    """For each group of the interface, the same members with the states of their emissions."""
    counts: tuple[Count, ...]
    allowed: tuple[bytes, ...]
    """For each count, a boolean for each state: whether its finding allows it."""

    @property
    def cells(self) -> float:
        return min(math.prod(group.cells for group in self.groups), 1e300)

    @property
    def choices(self) -> float:
        """The number of entries in `columns`, or an upper bound if they are too many to list."""
        return self.cells if self.cells > MAX_LISTED else len(self.columns[group_axis(0)])

    @cached_property
    def columns(self) -> Columns:
        """Every combination of one histogram for each group that the findings allow, with the counts that it
        gives."""
        numbers = joint_states(np.array([int(group.cells) for group in self.groups]))
        columns = {group_axis(number): column for number, column in enumerate(numbers)}
        possible = np.ones(numbers.shape[1], bool)
        for count, allowed in zip(self.counts, self.allowed, strict=True):
            columns[count.node] = counted(count, self.groups, columns)
            possible &= np.frombuffer(allowed, bool)[columns[count.node]]
        if not possible.any():
            possible[0] = True  # a stage needs an entry, and the finding will give it no weight
        return {axis: column[possible] for axis, column in columns.items()}
