"""The compiled loop that moves a world through tables with zeros, where Gibbs sampling is stuck.

A *follower* is a variable whose table has a zero, such as a gate. A move gives one variable another state,
and draws anew each follower whose parents change on the way. Their rows are the proposal, and so cancel in
the ratio that decides whether the move stands (Wingate, Stuhlmüller and Goodman, 2011).
"""

import numpy as np
from cython import cast, cclass, cfunc, final, inline, nogil
from cython.cimports.buffers import Bits, FloatView, Int, IntView, Void
from cython.cimports.libc.math import INFINITY, exp
from cython.cimports.prmkb.base.number_kernels import uniform_at

from prmkb.base.array_types import Floats, Ints
from prmkb.graph.factors import Views


@final
@cclass
class Mover:
    """The first tables are those of the followers, parents first. Each is its table's last axis."""

    sizes: IntView
    bounds: IntView
    variable: IntView
    starts: IntView
    strides: IntView
    followers: Int
    own: IntView  # the table of each follower, and -1 for other variables
    # The occurrences of each variable in the tables.
    opens: IntView
    table_of: IntView
    stride_of: IntView
    # One world, and the move that is being tried on it.
    state: IntView
    cell: IntView
    old_cell: IntView  # -1 for a table that the move has not touched
    touched: IntView
    changed: IntView
    old_state: IntView
    waiting: IntView  # a heap of the followers that are to be drawn
    touches: Int
    changes: Int
    waits: Int
    seed: Bits
    drawn: Bits
    steps: Int

    def __init__(self, tables: Views, followers: Int, seed: Bits) -> None:
        scopes, variables = tables.scopes, len(tables.sizes)
        self.sizes, self.bounds, self.variable = tables.sizes, scopes.bounds, scopes.variable
        self.starts, self.strides, self.followers = tables.starts, tables.strides, followers
        self.seed, own = seed, np.full(variables, -1)
        own[scopes.variable[scopes.bounds[1 : followers + 1] - 1]] = np.arange(followers)
        order = np.argsort(scopes.variable, kind="stable")
        self.own, self.opens = own, scopes.variable[order].searchsorted(np.arange(variables + 1))
        self.table_of, self.stride_of = scopes.owner[order], tables.strides[order]
        self.state, self.changed, self.old_state = np.zeros((3, variables), np.int64)
        self.cell, self.old_cell, self.touched, self.waiting = np.full((4, len(tables) + 1), -1)

    def start(self, worlds: Ints, rows: FloatView) -> None:
        """Draw the followers of each of `worlds` from their `rows`. The other variables are set already."""
        states: IntView = worlds.reshape(-1)
        with nogil:
            for world in range(len(states) // len(self.sizes)):
                first = world * len(self.sizes)
                self._load(states, first)
                for table in range(self.followers):
                    self._follow(table, rows)
                    self._settle(True)
                self._store(states, first)

    def sweep(
        self,
        worlds: Ints,
        movable: IntView,
        rows: FloatView,
        logs: FloatView,
        weights: FloatView,
    ) -> int:
        """Try a move of each `movable` variable in each of `worlds`, and return the steps that this took.

        The cells of the tables are given as `logs`. Those of a follower are exp(`weights`) times a
        distribution in `rows`, and for the other tables `weights` equal `logs`.
        """
        states: IntView = worlds.reshape(-1)
        self.steps = 0
        with nogil:
            for world in range(len(states) // len(self.sizes)):
                first = world * len(self.sizes)
                self._load(states, first)
                for k in range(len(movable)):
                    self._move(movable[k], rows, logs, weights)
                self._store(states, first)
        return self.steps

    def log_products(self, worlds: Ints, logs: FloatView, group: IntView, groups: Int) -> Floats:
        """Return the sum of the `logs` of each `group` of tables, with a row for each world."""
        states: IntView = worlds.reshape(-1)
        sums: FloatView = np.zeros(len(worlds) * groups)
        with nogil:
            for world in range(len(sums) // groups):
                self._load(states, world * len(self.sizes))
                for table in range(len(group)):
                    sums[world * groups + group[table]] += logs[self.cell[table]]
        return np.asarray(sums).reshape(-1, groups)

    @cfunc
    @nogil
    def _load(self, states: IntView, first: Int) -> Void:
        for v in range(len(self.sizes)):
            self.state[v] = states[first + v]
        for table in range(len(self.starts)):
            cell = self.starts[table]
            for i in range(self.bounds[table], self.bounds[table + 1]):
                cell += self.strides[i] * self.state[self.variable[i]]
            self.cell[table] = cell

    @cfunc
    @nogil
    def _store(self, states: IntView, first: Int) -> Void:
        for v in range(len(self.sizes)):
            states[first + v] = self.state[v]

    @cfunc
    @inline
    @nogil
    def _uniform(self) -> float:
        self.drawn += 1
        return uniform_at(self.seed, self.drawn)

    @cfunc
    @nogil
    def _move(self, v: Int, rows: FloatView, logs: FloatView, weights: FloatView) -> Void:
        size, own, gain = self.sizes[v], self.own[v], 0.0
        state: Int = self.state[v] + 1
        if size > 2:
            state += cast(Int, self._uniform() * (size - 1))
        state -= size * (state >= size)
        self.steps += 1
        if own >= 0:
            gain = logs[self.cell[own] + state - self.state[v]] - logs[self.cell[own]]
        if gain > -INFINITY:
            self._change(v, state)
            while self.waits:
                self._follow(self._next_waiting(), rows)
            for k in range(self.touches):
                table = self.touched[k]
                gain += weights[self.cell[table]] - weights[self.old_cell[table]]
            self._settle(self._uniform() * (1 + exp(-gain)) < 1)

    @cfunc
    @nogil
    def _follow(self, table: Int, rows: FloatView) -> Void:
        v = self.variable[self.bounds[table + 1] - 1]
        row = self.cell[table] - self.state[v]
        state: Int = 0
        while rows[row + state] == 0:
            state += 1
        if rows[row + state] < 1:
            left = self._uniform() - rows[row + state]
            for other in range(state + 1, self.sizes[v]):
                if left >= 0 and rows[row + other] > 0:
                    state, left = other, left - rows[row + other]
        if state != self.state[v]:
            self._change(v, state)

    @cfunc
    @nogil
    def _change(self, v: Int, state: Int) -> Void:
        """Give a variable another state, and note the tables that this touches."""
        shift = state - self.state[v]
        self.changed[self.changes], self.old_state[self.changes] = v, self.state[v]
        self.state[v], self.changes = state, self.changes + 1
        self.steps += self.opens[v + 1] - self.opens[v]
        for i in range(self.opens[v], self.opens[v + 1]):
            table = self.table_of[i]
            if self.old_cell[table] < 0:
                self.old_cell[table], self.touched[self.touches] = self.cell[table], table
                self.touches += 1
                if table < self.followers and table != self.own[v]:
                    self._wait(table)
            self.cell[table] += shift * self.stride_of[i]

    @cfunc
    @nogil
    def _settle(self, stands: Int) -> Void:
        """Keep the move, or take it back."""
        for k in range(self.touches):
            table = self.touched[k]
            if not stands:
                self.cell[table] = self.old_cell[table]
            self.old_cell[table] = -1
        if not stands:
            for k in range(self.changes):
                self.state[self.changed[k]] = self.old_state[k]
        self.touches, self.changes, self.waits = 0, 0, 0

    @cfunc
    @inline
    @nogil
    def _wait(self, table: Int) -> Void:
        at = self.waits
        while at and self.waiting[(at - 1) // 2] > table:
            self.waiting[at] = self.waiting[(at - 1) // 2]
            at = (at - 1) // 2
        self.waiting[at], self.waits = table, self.waits + 1

    @cfunc
    @inline
    @nogil
    def _next_waiting(self) -> Int:
        """Take the first follower out of the heap."""
        first = self.waiting[0]
        self.waits -= 1
        last: Int = self.waiting[self.waits]
        at: Int = 0
        while 2 * at + 1 < self.waits:
            below = 2 * at + 1
            if below + 1 < self.waits and self.waiting[below + 1] < self.waiting[below]:
                below += 1
            if last <= self.waiting[below]:
                break
            self.waiting[at], at = self.waiting[below], below
        self.waiting[at] = last
        return first
