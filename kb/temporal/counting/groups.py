"""Groups of interchangeable individuals, and the states of an interface that holds a histogram for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import Floats, Ints, factorize_rows
from prmkb.base.lazy import cached_property
from prmkb.lifted.counting.histograms import histogram_count, histograms, log_arrangements, numbers_of
from prmkb.lifted.counting.tallies import Tally
from prmkb.temporal.counting.slices import Count, Slice, cell_numbers

Columns = dict[int, Ints]
"""For each of some entries, the state of a variable by its name, and under ~g the histogram of group g."""


@dataclass(frozen=True)
class Group:
    """`size` interchangeable individuals of one build, counted by the variables in `names`."""

    build: int
    size: int
    names: tuple[int, ...] = ()
    states: tuple[tuple[int, ...], ...] = ((),)
    """The joint states of those variables that a member's findings allow. Its histograms count these."""

    @property
    def cells(self) -> float:
        return histogram_count(self.size, len(self.states))

    @cached_property
    def histograms(self) -> Ints:
        return histograms(self.size, len(self.states))

    def column(self, name: int) -> Ints:
        """Return the state that one variable has in each joint state. Its name may be of either step."""
        return np.array(self.states, np.int64)[:, self.names.index(name & ~1)]

    def is_like(self, other: "Group") -> bool:
        """Say whether the two could be joined into one group."""
        return (self.build, self.states) == (other.build, other.states)


def counted(count: Count, groups: Sequence[Group], columns: Columns) -> Ints:
    """Return an aggregate's result for each entry, from the histograms that the entry has for the groups."""
    fold, tally = count.fold, Tally([count.fold], [0])
    running, inputs = tally.start, 0
    for number, group in enumerate(groups):
        for _, name, leaves in (each for each in count.inputs if each[0] == group.build):
            added = tally.of_histograms(group.histograms, leaves[group.column(name)])
            running, inputs = fold.operation(running, added[columns[~number]]), inputs + group.size
    return fold.finish(fold.clip(running), inputs).astype(np.int64)


@dataclass(frozen=True)
class Interface:
    """The axes of a forward message: the histogram of each group, and then the variables of the hub that the
    next step reads. `after` is the slice that has sent the message."""

    groups: tuple[Group, ...]
    after: Slice | None = None

    @property
    def hub(self) -> list[int]:
        return self.after.lasting.tolist() if self.after else []

    @property
    def cells(self) -> float:
        hub = self.after.cells(self.after.lasting) if self.after else 1
        return min(math.prod(group.cells for group in self.groups) * hub, 1e300)

    @property
    def shape(self) -> dict[int, int]:
        """The length of each axis, under the names that `Columns` uses."""
        hub = {name: int(self.after.sizes[name]) for name in self.hub} if self.after else {}
        return {~number: int(group.cells) for number, group in enumerate(self.groups)} | hub

    def columns(self) -> Columns:
        """Return the position on every axis of each cell of a message, in row-major order."""
        columns, cells = {}, np.arange(int(self.cells))
        for name, size in reversed(self.shape.items()):
            cells, columns[name] = np.divmod(cells, size)
        return columns

    def cell_of(self, columns: Columns) -> Ints:
        """Return the cell of a message that each entry falls into."""
        shape = self.shape
        return cell_numbers([columns[name] for name in shape], list(shape.values()), len(columns[~0]))

    def joined(self, into: Ints) -> "Interface":
        """Return the interface in which group g has become a part of group into[g]."""
        first = [self.groups[k] for k in np.unique(into, return_index=True)[1]]
        sizes = np.bincount(into, [group.size for group in self.groups]).astype(int).tolist()
        return Interface(
            tuple(replace(g, size=size) for g, size in zip(first, sizes, strict=True)),
            self.after,
        )

    def pooling(self, into: Ints) -> tuple[Ints, Floats]:
        """Return for each cell the cell of the `joined` interface that it falls into, and ln of its share of
        that.

        If the members of a joined group are interchangeable, its histogram h splits into h_1, ..., h_k with
        the hypergeometric probability Π_i M(h_i) / M(h), where M is the multinomial coefficient.
        """
        whole, columns = self.joined(into), self.columns()
        pooled, shares = {name: columns[name] for name in self.hub}, np.zeros(int(self.cells))
        for number, group in enumerate(whole.groups):
            parts = np.flatnonzero(into == number).tolist()
            if len(parts) == 1:
                pooled[~number] = columns[~parts[0]]
                continue
            pooled[~number] = numbers_of(
                sum((self.groups[k].histograms[columns[~k]] for k in parts), np.zeros(1, np.int64))
            )
            for k in parts:
                shares += log_arrangements(self.groups[k].histograms)[columns[~k]]
            shares -= log_arrangements(group.histograms)[pooled[~number]]
        return whole.cell_of(pooled), shares


def split(interface: Interface, group: Ints, *kinds: Ints) -> tuple[Interface, Ints, Ints]:
    """Split each group so that its members agree in all `kinds`. `group` has that of each individual.

    Return the new interface, with the smaller groups first, each individual's new group, and one member of
    each.
    """
    new, first = factorize_rows(group, *kinds)
    sizes = np.bincount(new)
    order = np.argsort(sizes, kind="stable")
    old = [interface.groups[k] for k in group[first[order]].tolist()]
    groups = (replace(g, size=size) for g, size in zip(old, sizes[order].tolist(), strict=True))
    return Interface(tuple(groups), interface.after), np.argsort(order)[new], first[order]
