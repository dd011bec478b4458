"""Groups of interchangeable individuals, and the states of an interface that holds a histogram for each."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, factorize_rows
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.lifted.counting.histograms import histogram_count, histograms, log_arrangements, numbers_of
from prmkb.lifted.counting.joint_states import cell_numbers
from prmkb.lifted.counting.tallies import Tally
from prmkb.temporal.counting.nodes import in_this_step
from prmkb.temporal.counting.slices import Count, TimeSlice

Columns = dict[int, Ints]
"""For each of some entries, the state of each variable by its node, and the number of each group's histogram
by its `group_axis`."""


def group_axis(group: int) -> int:
    """Return the key that a group has in `Columns`. It is negative, and so is no node."""
    return -1 - group


@frozen
class Group:
    """`size` interchangeable individuals of one cohort, counted by the variables in `nodes`."""

    cohort: int
    size: int
    nodes: tuple[int, ...] = ()
    states: tuple[tuple[int, ...], ...] = ((),)
    """The joint states of those variables that a member's findings allow. Its histograms count these."""

    @property
    def cells(self) -> float:
        return histogram_count(self.size, len(self.states))

    @cached_property
    def histograms(self) -> Ints:
        return histograms(self.size, len(self.states))

    def column(self, node: int) -> Ints:
        """Return the state that one variable has in each joint state. Its node may be of either step."""
        return np.array(self.states, np.int64)[:, self.nodes.index(in_this_step(node))]

    def columns(self, nodes: Sequence[int]) -> Ints:
        """Return the `column` of each of some variables as a row."""
        return np.array([self.column(node) for node in nodes], np.int64).reshape(len(nodes), len(self.states))

    def is_like(self, other: "Group") -> bool:
        """Say whether the two could be joined into one group."""
        return (self.cohort, self.states) == (other.cohort, other.states)


def counted(count: Count, groups: Sequence[Group], columns: Columns) -> Ints:
    """Return an aggregate's result for each entry, from the histograms that the entry has for the groups."""
    combiner, tally = count.combiner, Tally([count.combiner], [0])
    running, inputs = tally.start, 0
    for number, group in enumerate(groups):
        for read in count.inputs:
            if read.cohort == group.cohort:
                added = tally.of_histograms(group.histograms, read.leaves[group.column(read.node)])
                running = combiner.operation(running, added[columns[group_axis(number)]])
                inputs += group.size
    return combiner.finish(combiner.clip(running), inputs).astype(np.int64)


@frozen
class Interface:
    """The axes of a forward message: the histogram of each group, and then the variables of the hub that the
    next step reads. The `sender` is the slice that has sent the message."""

    groups: tuple[Group, ...]
    sender: TimeSlice | None = None

    @property
    def hub(self) -> list[int]:
        return self.sender.carried.tolist() if self.sender else []

    @property
    def cells(self) -> float:
        hub = self.sender.cells(self.sender.carried) if self.sender else 1
        return min(math.prod(group.cells for group in self.groups) * hub, 1e300)

    @property
    def shape(self) -> dict[int, int]:
        """The length of each axis, under the keys that `Columns` uses."""
        hub = {node: int(self.sender.sizes[node]) for node in self.hub} if self.sender else {}
        return {group_axis(number): int(group.cells) for number, group in enumerate(self.groups)} | hub

    def columns(self) -> Columns:
        """Return the position on every axis of each cell of a message, in row-major order."""
        columns, cells = {}, np.arange(int(self.cells))
        for axis, size in reversed(self.shape.items()):
            cells, columns[axis] = np.divmod(cells, size)
        return columns

    def cell_of(self, columns: Columns) -> Ints:
        """Return the cell of a message that each entry falls into."""
        shape = self.shape
        return cell_numbers(
            [columns[axis] for axis in shape], list(shape.values()), len(columns[group_axis(0)])
        )

    def joined(self, into: Ints) -> "Interface":
        """Return the interface in which group g has become a part of group into[g]."""
        first = [self.groups[k] for k in np.unique(into, return_index=True)[1]]
        sizes = np.bincount(into, [group.size for group in self.groups]).astype(int).tolist()
        return Interface(
            tuple(replace(g, size=size) for g, size in zip(first, sizes, strict=True)),
            self.sender,
        )

    def pooling(self, into: Ints) -> tuple[Ints, Floats]:
        """Return for each cell the cell of the `joined` interface that it falls into, and ln of its share of
        that.

        If the members of a joined group are interchangeable, its histogram h splits into h_1, ..., h_k with
        the hypergeometric probability Π_i M(h_i) / M(h), where M is the multinomial coefficient.
        """
        whole, columns = self.joined(into), self.columns()
        pooled, shares = {node: columns[node] for node in self.hub}, np.zeros(int(self.cells))
        for number, group in enumerate(whole.groups):
            parts = np.flatnonzero(into == number).tolist()
            if len(parts) == 1:
                pooled[group_axis(number)] = columns[group_axis(parts[0])]
                continue
            counts = functools.reduce(
                np.add, (self.groups[k].histograms[columns[group_axis(k)]] for k in parts)
            )
            pooled[group_axis(number)] = numbers_of(counts)
            for k in parts:
                shares += log_arrangements(self.groups[k].histograms)[columns[group_axis(k)]]
            shares -= log_arrangements(group.histograms)[pooled[group_axis(number)]]
        return whole.cell_of(pooled), shares


class Split(NamedTuple):
    interface: Interface
    """It has the smaller groups first."""
    group: Ints
    """The new group of each individual."""
    examples: Ints
    """One member of each new group."""


def split(interface: Interface, group: Ints, *kinds: Ints) -> Split:
    """Split each group so that its members agree in all `kinds`. `group` has that of each individual."""
    new, first = factorize_rows(group, *kinds)
    sizes = np.bincount(new)
    order = np.argsort(sizes, kind="stable")
    old = [interface.groups[k] for k in group[first[order]].tolist()]
    groups = (replace(g, size=size) for g, size in zip(old, sizes[order].tolist(), strict=True))
    return Split(Interface(tuple(groups), interface.sender), np.argsort(order)[new], first[order])
