"""The data of one class as a table: a row for each instance, step and case, and a column for each parent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, float_totals, offsets
from prmkb.learning.structure.candidates import Child
from prmkb.learning.structure.observations import Observations, States
from prmkb.learning.structure.tallies import tally
from prmkb.model.families import Parent
from prmkb.model.records import Slot

SLAB_CELLS = 2_000_000


@dataclass(frozen=True)
class Column:
    codes: States
    """For each row, its place among the states that occur, or -1."""
    occurring: Ints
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


class Rows:
    """For the children of one class that are all static, or none of them. A row has at least one of them."""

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
        self.weights: Floats = np.ascontiguousarray(self._by_row(data.weights))
        data.check_size(len(self.weights) * len(parents))
        self.columns = [self._column(parent) for parent in parents]
        self.own = {
            child.node: Column.of(self._by_row(own[child.node]), self.states_of(as_parent(child)))
            for child in children
        }
        self.sizes: Ints = np.array([column.size for column in self.columns])
        self._starts = offsets(self.sizes + 1)
        self._compress()

    def states_of(self, parent: Parent) -> int:
        return len(parent.result(self._data.model.types).labels)

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, self._shape).reshape(-1)[self._kept]

    def _source(self, parent: Parent) -> tuple[States, Ints | slice]:
        """Return the states of a parent's variables, and which of them each instance reads, or -1."""
        data, route = self._data, parent.route
        if parent.function:
            result = parent.result(data.model.types)
            return data.aggregated(self.cls, [(route, parent.chain)], parent.aggregate, result), slice(None)
        states = data.states(route[-1].target if route else self.cls, parent.chain)
        return states, self._reached(route) if route else slice(None)

    def _reached(self, route: Sequence[Slot]) -> Ints:
        start, end = self._data.follow(self.cls, route)
        reached = np.full(len(self._data.members(self.cls)), -1)
        reached[start] = end
        return reached

    def _column(self, parent: Parent) -> Column:
        states, reached = self._source(parent)
        if not isinstance(reached, slice):
            states = np.concatenate([states, np.full((1, *states.shape[1:]), -1, states.dtype)])[reached]
        return Column.of(self._by_row(states), self.states_of(parent))

    def owners(self, route: Sequence[Slot]) -> Ints:
        """Return for each row the place of the instance that a chain of single slots leads to, or -1."""
        return self._by_row(self._reached(route)[:, None, None])

    def is_unset(self, route: Sequence[Slot]) -> bool:
        return bool((self._reached(route) < 0).any())

    def variables(self, k: int) -> Ints | None:
        """Number the variables that a parent stands for in each row, unless every row has its own."""
        parent = self.parents[k]
        if not parent.is_afar and self._shape[1] == 1:
            return None
        states, reached = self._source(parent)
        if isinstance(reached, slice) and states.shape == self._shape:
            return None
        return self._by_row(np.arange(states.size).reshape(states.shape)[reached])

    def _compress(self) -> None:
        """List for each row the columns that do not have their commonest value. Only those are counted."""
        totals = [float_totals(column.codes + 1, self.weights, column.size + 1) for column in self.columns]
        self._totals = np.concatenate(totals)
        commonest = np.array([each.argmax() for each in totals])
        self._commonest = self._starts[:-1] + commonest
        counts, entries, step = [], [], max(SLAB_CELLS // len(self.columns), 1)
        for first in range(0, max(len(self.weights), 1), step):
            codes = np.stack([column.codes[first : first + step] for column in self.columns], axis=1)
            rare: Bools = codes != (commonest - 1).astype(codes.dtype)
            counts.append(rare.sum(axis=1))
            cells = np.flatnonzero(rare)
            entries.append(codes.ravel()[cells] + (self._starts + 1)[cells % len(self.columns)])
        self._bounds, self._entries = offsets(np.concatenate(counts)), np.concatenate(entries)

    def cells(self, columns: Sequence[Column]) -> tuple[Ints, int]:
        """Return each row's cell in a table over some columns, and the number of cells. So many is blank."""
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
        return int(self._starts[-1])

    def crossed(self, columns: Sequence[Column]) -> tuple[Floats, Floats, Ints]:
        """Return `counts`, and for each of its cells the counts of every state of every parent.

        Also return where each parent's states start. They follow a place for its blanks, which is zero.
        """
        (cell, size), starts = self.cells(columns), self._starts[:-1]
        own = float_totals(cell, self.weights, size + 1)
        crossed, largest = np.zeros((size + 1, self.width)), int(own.argmax())
        tally(self._bounds, self._entries, self.weights, cell, largest, self.width, crossed.reshape(-1))
        crossed[largest] = self._totals - crossed.sum(axis=0)
        crossed[:, self._commonest] = 0
        crossed[:, self._commonest] = own[:, None] - np.add.reduceat(crossed, starts, axis=1)
        crossed[:, starts] = 0
        return own[:size].reshape([column.size for column in columns]), crossed[:size].clip(min=0), starts


def as_parent(child: Child) -> Parent:
    return Parent((), child.attribute.name, child.attribute.type)
