"""The data of one class as a table: a row for each instance, step and case, and a column for each parent."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from prmkb.base.arrays import Floats, Ints, float_totals, offsets
from prmkb.base.frozen import frozen
from prmkb.learning.structure.candidates import Child
from prmkb.learning.structure.family_kernels import spread, tally
from prmkb.learning.structure.observations import Observations, States
from prmkb.model.learned_arcs import Parent
from prmkb.model.records import Slot, end_of

MAX_STATES = 255
"""A parent that is learned has fewer states than this."""
MAX_JOINED = 100
"""Columns share a byte while they have at most so many joint states."""


@frozen
class Column:
    """The states of one parent or child in every row."""

    codes: States
    """For each row, its place among the states that occur, or -1."""
    occurring: Ints
    """The states that occur."""
    has_blanks: bool

    @staticmethod
    def of(states: States, size: int) -> "Column":
        seen = np.bincount(states + 1, minlength=size + 1) > 0
        if not seen[1:].all():
            states = np.append(seen[1:].cumsum() - 1, -1).astype(states.dtype)[states]
        return Column(states, np.flatnonzero(seen[1:]), bool(seen[0]))

    @property
    def size(self) -> int:
        return len(self.occurring)


class ClassTable:
    """The data for some children of one class, which are all static or all temporal.

    Only the rows in which at least one of those children is known are kept.
    """

    def __init__(self, data: Observations, children: Sequence[Child], parents: Sequence[Parent]) -> None:
        """`parents` has each child as a parent, its written parents, and the candidates."""
        self._data, self.cls, self.parents = data, children[0].node[0], list(parents)
        self.place = {parent: k for k, parent in enumerate(parents)}
        own = {
            child.node: np.where(
                data.belong_to(self.cls, child.classes)[:, None, None], self._source(as_parent(child))[0], -1
            )
            for child in children
        }
        self._shape = next(iter(own.values())).shape
        filled = np.logical_or.reduce([states >= 0 for states in own.values()]).ravel()
        self._kept: Ints | slice = slice(None) if filled.all() else np.flatnonzero(filled)
        self.weights: Floats = np.array(self._by_row(data.weights))
        data.check_size(len(self.weights) * len(parents))
        self.columns = [self._column(parent) for parent in parents]
        self.own = {
            child.node: Column.of(self._by_row(own[child.node]), self.states_of(as_parent(child)))
            for child in children
        }
        self.sizes: Ints = np.array([column.size for column in self.columns])
        self._counted: Ints = np.where(self.sizes < MAX_STATES, self.sizes, 0)
        self._starts = offsets(self._counted.clip(min=1))
        self._pack()

    def states_of(self, parent: Parent) -> int:
        return len(parent.result(self._data.model.types).labels)

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, self._shape).reshape(-1)[self._kept]

    def _source(self, parent: Parent) -> tuple[States, Ints | slice]:
        """Return the states of a parent's variables, and which of them each instance reads, or -1."""
        data, slots = self._data, parent.route
        if parent.function:
            result = parent.result(data.model.types)
            return data.aggregated(self.cls, [(slots, parent.chain)], parent.aggregate, result), slice(None)
        states = data.states(end_of(self.cls, slots), parent.chain)
        return states, self._reached(slots) if slots else slice(None)

    def _reached(self, slots: Sequence[Slot]) -> Ints:
        start, end = self._data.follow(self.cls, slots)
        reached = np.full(len(self._data.members(self.cls)), -1)
        reached[start] = end
        return reached

    def _column(self, parent: Parent) -> Column:
        states, reached = self._source(parent)
        if not isinstance(reached, slice):
            states = np.concatenate([states, np.full((1, *states.shape[1:]), -1, states.dtype)])[reached]
        return Column.of(self._by_row(states), self.states_of(parent))

    def owners(self, slots: Sequence[Slot]) -> Ints:
        """Return for each row the place of the instance that a chain of single slots leads to, or -1."""
        return self._by_row(self._reached(slots)[:, None, None])

    @property
    def steps(self) -> Ints:
        return self._by_row(np.arange(self._shape[1])[:, None])

    def is_unset(self, slots: Sequence[Slot]) -> bool:
        return bool((self._reached(slots) < 0).any())

    def variables(self, k: int) -> Ints | None:
        """Return for each row a number for the ground variable that is parent k there.

        Return None if no two rows can share one.
        """
        parent = self.parents[k]
        if not parent.is_afar and self._shape[1] == 1:
            return None
        states, reached = self._source(parent)
        if isinstance(reached, slice) and states.shape == self._shape:
            return None
        return self._by_row(np.arange(states.size).reshape(states.shape)[reached])

    def _pack(self) -> None:
        """Join neighbouring columns into one byte, so that counting takes a step for each few of them."""
        has_blanks = np.array([each.has_blanks for each in self.columns])
        bases = np.where(has_blanks & (self._counted > 0), self._counted + 1, self._counted.clip(min=1))
        groups: list[list[int]] = []
        for k, base in enumerate(bases.tolist()):
            if not groups or bases[groups[-1]].prod() * base > MAX_JOINED:
                groups.append([])
            groups[-1].append(k)
        self._packed = np.zeros((len(self.weights), len(groups)), np.uint8)
        targets = []
        for place, group in enumerate(groups):
            joined = np.zeros(len(self.weights), np.uint8)
            for k in group:
                codes, base = self.columns[k].codes, int(bases[k])
                digit = codes if base == self.columns[k].size else codes % base  # a blank is the last
                joined = joined * np.uint8(base) + digit.astype(np.uint8)
            self._packed[:, place] = joined
            digits = np.indices(bases[group].tolist()).reshape(len(group), -1).T
            targets.append(np.where(digits < self._counted[group], digits + self._starts[group], -1))
        self._bytes = offsets(np.array(list(map(len, targets))))
        self._bounds = offsets(np.concatenate([(each >= 0).sum(axis=1) for each in targets]))
        self._targets = np.concatenate([each[each >= 0] for each in targets])
        """For each value of each byte, the states that it stands for."""

    def cells(self, columns: Sequence[Column]) -> tuple[Ints, int]:
        """Return each row's cell in a table over some columns, and the number n of cells.

        A row with a blank in one of them gets the cell n.
        """
        cell, size = np.zeros(len(self.weights), np.int32), 1
        for column in columns:
            cell, size = cell * np.int32(column.size) + column.codes, size * column.size
        for column in columns:
            if column.has_blanks:
                cell[column.codes < 0] = size
        return cell.astype(np.int64), size

    def counts(self, columns: Sequence[Column]) -> Floats:
        """Return the table of counts over some columns, from the rows in which all are known."""
        cell, size = self.cells(columns)
        return float_totals(cell, self.weights, size + 1)[:size].reshape([column.size for column in columns])

    @property
    def width(self) -> int:
        """The numbers that `crossed` needs for each cell of its table."""
        return int(self._bytes[-1])

    def crossed(self, columns: Sequence[Column]) -> tuple[Floats, Floats, Ints]:
        """Return `counts`, and for each of its cells the counts of every state of every parent.

        Also return where each parent's states start.
        """
        cell, size = self.cells(columns)
        bounds = self._bytes
        joined = np.zeros((size + 1, self.width))
        packed = cast(Any, self._packed.reshape(-1))
        tally(packed, bounds[:-1], self.weights, cell, self.width, joined.reshape(-1))
        crossed = np.zeros((size, self._starts[-1]))
        spread(joined.reshape(-1), self._bounds, self._targets, crossed.shape[1], crossed.reshape(-1))
        counts = joined[:size, : bounds[1]].sum(axis=1)
        return counts.reshape([column.size for column in columns]), crossed, self._starts[:-1]


def as_parent(child: Child) -> Parent:
    """Return a child as a parent of the other attributes of its instance."""
    return Parent((), child.attribute.name, child.attribute.type)
