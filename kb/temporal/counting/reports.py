"""Counts of something that individuals do not remember, such as how many of them call a doctor today.

Such a variable is a *report*. Given a member's state, it is drawn apart from everything earlier. So the
message needs no histogram of it: within the step, each group's histogram of states gives one of reports, by
the same convolution as a transition. A finding on the count leaves only the few that add up to it.
"""

import math
from dataclasses import dataclass

import numpy as np

from prmkb.base.lazy import cached_property
from prmkb.temporal.counting.groups import Columns, Group, counted
from prmkb.temporal.counting.slices import Count

MAX_LISTED = 1 << 22


@dataclass(frozen=True)
class Reports:
    """The histograms of reports that one step can have."""

    groups: tuple[Group, ...]
    """For each group of the interface, the same members with the states of their reports."""
    counts: tuple[Count, ...]
    allowed: tuple[bytes, ...]
    """For each count, a boolean for each state: whether its finding allows it."""

    @property
    def cells(self) -> float:
        return min(math.prod(group.cells for group in self.groups), 1e300)

    @property
    def choices(self) -> float:
        """The number of entries in `columns`, or an upper bound if they are too many to list."""
        return self.cells if self.cells > MAX_LISTED else len(self.columns[~0])

    @cached_property
    def columns(self) -> Columns:
        """Every combination of one histogram for each group that the findings allow, with the counts that it
        gives."""
        numbers = np.indices([int(group.cells) for group in self.groups]).reshape(len(self.groups), -1)
        columns = {~number: column for number, column in enumerate(numbers)}
        possible = np.ones(numbers.shape[1], bool)
        for count, allowed in zip(self.counts, self.allowed, strict=True):
            columns[count.name] = counted(count, self.groups, columns)
            possible &= np.frombuffer(allowed, bool)[columns[count.name]]
        possible[0] |= not possible.any()  # a stage needs an entry, and the finding will give it no weight
        return {name: column[possible] for name, column in columns.items()}
