"""The compiled loops for cut sets: operations on families of sets.

A *family* is a zero-suppressed diagram (Minato, 1993). Node 0 has no set, and node 1 only the empty one. Any
other has the sets of low[n], and those of high[n] with level[n] added. Nodes come after their children.
"""

import numpy as np
from cython import bint, cast, cclass, cfunc, declare, exceptval, final, inline, nogil
from cython.cimports.buffers import Bits, BoolView, FloatView, Int, IntView
from cython.cimports.libc.math import INFINITY

from prmkb.base.array_types import Bools, Floats, Ints

# The operations whose results are remembered.
WITHOUT, WITHOUT_SUPERSETS = declare(Int, 1), declare(Int, 2)
UP_TO, WITH, CLOSURE = declare(Int, 3), declare(Int, 4), declare(Int, 5)
AND, OR, IMPLIES = declare(Int, 6), declare(Int, 7), declare(Int, 8)


@final
@cclass
class Families:
    """The families that are made from one decision diagram, whose edges are as in `diagram_kernels.py`.

    The same table holds *functions*, which are plain decision diagrams: 0 is false, and 1 is true. Once the
    nodes or the steps have run out, `is_full` says so, and all results are void.
    """

    tested: IntView
    children: IntView
    minimal_of: IntView
    function_of: IntView
    # A row for each node: its level, low and high. `table` finds a node by its row.
    rows: IntView
    count: Int
    table: IntView
    # A row for each result that is remembered: the operation with its two operands, and the result.
    cache: IntView
    steps: Int
    most_steps: Int
    most_nodes: Int
    is_full: bint

    def __init__(self, level: IntView, children: IntView, most_nodes: Int, most_steps: Int) -> None:
        self.tested, self.children = level, children
        self.minimal_of, self.function_of = np.full(len(children), -1), np.full(len(children), -1)
        self.minimal_of[0], self.minimal_of[1], self.function_of[0], self.function_of[1] = 1, 0, 1, 0
        self.rows, self.count = np.array([level[0], 0, 0, level[0], 1, 1]), 2
        self.steps, self.most_steps, self.most_nodes, self.is_full = 0, most_steps, most_nodes, False
        self._grow(1 << 10)

    def spent(self) -> int | None:
        """Return the steps so far, or None if they or the nodes have run out."""
        return None if self.is_full else self.steps

    def nodes(self) -> Ints:
        """Return a row for each node: its level, low and high."""
        return np.asarray(self.rows)[: 3 * self.count].reshape(-1, 3)

    def minimal(self, edge: Int, present: IntView, is_monotone: bint) -> int:
        """Return the least sets of levels that satisfy an edge, if level l in a set takes the case
        present[l], and all others the opposite."""
        return self._minimal(edge, present, is_monotone)

    def up_to(self, family: Int, order: Int) -> int:
        """Return the sets that have at most so many members."""
        return self._up_to(family, order)

    def not_implied(self, edges: IntView, others: IntView) -> Bools:
        """Mark the edges that hold somewhere where their others do not."""
        found: BoolView = np.zeros(len(edges), bool)
        for k in range(len(edges)):
            found[k] = not self._implies(edges[k], others[k])
        return np.asarray(found)

    def any_with(self, family: Int, level: Int, edge: Int, present: IntView) -> int:
        """Return the function that holds where the edge does, and all members of some set with this level
        are present."""
        occurs: Int = self._closure(self._with(family, level))
        return self._combine(True, occurs, self._function(edge, present))

    @cfunc
    @exceptval(-1)
    def _minimal(self, edge: Int, present: IntView, is_monotone: bint) -> Int:
        """Rauzy (1993): Min(f) = Min(f0) + x · (those of Min(f1) that contain no set of Min(f0)).

        If f is monotone, a set of Min(f1) that contains one of Min(f0) is equal to it.
        """
        if self.minimal_of[edge] < 0:
            level: Int = self.tested[edge >> 1]
            low: Int = self._minimal(self._child(edge, level, 1 - present[level]), present, is_monotone)
            high: Int = self._minimal(self._child(edge, level, present[level]), present, is_monotone)
            high = self._without(high, low, not is_monotone)
            self.minimal_of[edge] = self._family(level, low, high)
        return self.minimal_of[edge]

    @cfunc
    @exceptval(-1)
    def _without(self, family: Int, other: Int, supersets: bint) -> Int:
        """Return the sets of a family that are not in the other or, with `supersets`, contain none of it."""
        if family == 0:
            return 0
        level: Int = self._level(family)
        while self._level(other) < level:
            other = self._low(other)
        if family == other or (supersets and other == 1):
            return 0
        if other == 0:
            return family
        key: Int = _key(WITHOUT_SUPERSETS if supersets else WITHOUT, family, other)
        result: Int = self._recall(key)
        if result >= 0:
            return result
        high: Int = self._high(family)
        if self._level(other) == level:
            high = self._without(high, self._high(other), supersets)
            other = self._low(other)
        if supersets:
            high = self._without(high, other, supersets)
        low: Int = self._without(self._low(family), other, supersets)
        return self._remember(key, self._family(level, low, high))

    @cfunc
    @exceptval(-1)
    def _up_to(self, family: Int, order: Int) -> Int:
        if order < 0 or family < 2:
            return 0 if order < 0 else family
        key: Int = _key(UP_TO, family, order)
        result: Int = self._recall(key)
        if result >= 0:
            return result
        low: Int = self._up_to(self._low(family), order)
        high: Int = self._up_to(self._high(family), order - 1)
        return self._remember(key, self._family(self._level(family), low, high))

    @cfunc
    @exceptval(-1)
    def _with(self, family: Int, member: Int) -> Int:
        """Return the sets that have a member."""
        level: Int = self._level(family)
        if level >= member:
            return self._family(level, 0, self._high(family)) if level == member else 0
        key: Int = _key(WITH, family, member)
        result: Int = self._recall(key)
        if result >= 0:
            return result
        low: Int = self._with(self._low(family), member)
        high: Int = self._with(self._high(family), member)
        return self._remember(key, self._family(level, low, high))

    @cfunc
    @exceptval(-1)
    def _closure(self, family: Int) -> Int:
        """Return the function that holds where all members of some set are present."""
        if family < 2:
            return family
        key: Int = _key(CLOSURE, family, 0)
        result: Int = self._recall(key)
        if result >= 0:
            return result
        low: Int = self._closure(self._low(family))
        high: Int = self._combine(False, low, self._closure(self._high(family)))
        return self._remember(key, self._decision(self._level(family), low, high))

    @cfunc
    @exceptval(-1)
    def _combine(self, is_and: bint, one: Int, other: Int) -> Int:
        """Return the AND or the OR of two functions."""
        one, other = min(one, other), max(one, other)
        if one < 2 or one == other:
            return other if one == (1 if is_and else 0) else one
        key: Int = _key(AND if is_and else OR, one, other)
        result: Int = self._recall(key)
        if result >= 0:
            return result
        level: Int = min(self._level(one), self._level(other))
        low: Int = self._combine(is_and, self._case(one, level, 0), self._case(other, level, 0))
        high: Int = self._combine(is_and, self._case(one, level, 1), self._case(other, level, 1))
        return self._remember(key, self._decision(level, low, high))

    @cfunc
    @exceptval(-1)
    def _function(self, edge: Int, present: IntView) -> Int:
        """Return an edge of the diagram as a function."""
        if self.function_of[edge] < 0:
            level: Int = self.tested[edge >> 1]
            low: Int = self._function(self._child(edge, level, 1 - present[level]), present)
            high: Int = self._function(self._child(edge, level, present[level]), present)
            self.function_of[edge] = self._decision(level, low, high)
        return self.function_of[edge]

    @cfunc
    @exceptval(-1)
    def _implies(self, edge: Int, other: Int) -> Int:
        if edge == other or edge == 1 or other == 0:
            return 1
        if edge == 0 or other == 1 or edge == other ^ 1:
            return 0
        key: Int = _key(IMPLIES, edge, other)
        result: Int = self._recall(key)
        if result >= 0:
            return result
        level: Int = min(self.tested[edge >> 1], self.tested[other >> 1])
        result = self._implies(self._child(edge, level, 0), self._child(other, level, 0))
        if result:
            result = self._implies(self._child(edge, level, 1), self._child(other, level, 1))
        return self._remember(key, result)

    @cfunc
    @inline
    def _level(self, node: Int) -> Int:
        return self.rows[3 * node]

    @cfunc
    @inline
    def _low(self, node: Int) -> Int:
        return self.rows[3 * node + 1]

    @cfunc
    @inline
    def _high(self, node: Int) -> Int:
        return self.rows[3 * node + 2]

    @cfunc
    @inline
    def _child(self, edge: Int, level: Int, case: Int) -> Int:
        return self.children[(edge & ~1) + case] ^ edge & 1 if self.tested[edge >> 1] == level else edge

    @cfunc
    @inline
    def _case(self, function: Int, level: Int, case: Int) -> Int:
        if self._level(function) != level:
            return function
        return self._high(function) if case else self._low(function)

    @cfunc
    @exceptval(-1)
    def _family(self, level: Int, low: Int, high: Int) -> Int:
        return self._node(level, low, high) if high else low

    @cfunc
    @exceptval(-1)
    def _decision(self, level: Int, low: Int, high: Int) -> Int:
        return self._node(level, low, high) if high != low else low

    @cfunc
    @exceptval(-1)
    def _node(self, level: Int, low: Int, high: Int) -> Int:
        if 3 * self.count == len(self.rows):
            self.is_full = self.is_full or 2 * self.count > self.most_nodes
            if self.is_full:
                return 0
            self._grow(2 * self.count)
        slot: Int = self._slot(level, low, high)
        if not self.table[slot]:
            row: Int = 3 * self.count
            self.rows[row], self.rows[row + 1], self.rows[row + 2] = level, low, high
            self.table[slot] = self.count
            self.count += 1
        return self.table[slot]

    @cfunc
    @inline
    def _slot(self, level: Int, low: Int, high: Int) -> Int:
        slot: Int = _hash((low << 32 | high) + _hash(level)) & len(self.table) - 1
        while self.table[slot]:
            row: Int = 3 * self.table[slot]
            if self.rows[row + 1] == low and self.rows[row + 2] == high and self.rows[row] == level:
                break
            slot = slot + 1 & len(self.table) - 1
        return slot

    @cfunc
    @exceptval(-1)
    def _grow(self, capacity: Int) -> Int:
        self.rows = np.resize(self.rows, 3 * capacity)
        self.table, self.cache = np.zeros(2 * capacity, np.int64), np.zeros(4 * capacity, np.int64)
        node: Int
        for node in range(2, self.count):
            self.table[self._slot(self._level(node), self._low(node), self._high(node))] = node
        return 0

    @cfunc
    @inline
    def _recall(self, key: Int) -> Int:
        """Count a step, and return what is remembered under a key, or -1."""
        self.steps += 1
        self.is_full = self.is_full or self.steps > self.most_steps
        if self.is_full:
            return 0
        row: Int = 2 * _hash(key) & len(self.cache) - 1
        return self.cache[row + 1] if self.cache[row] == key else -1

    @cfunc
    @inline
    def _remember(self, key: Int, result: Int) -> Int:
        row: Int = 2 * _hash(key) & len(self.cache) - 1
        self.cache[row], self.cache[row + 1] = key, result
        return result


@cfunc
@inline
@nogil
def _key(operation: Int, one: Int, other: Int) -> Int:
    """Pack an operation and two operands under 2^29."""
    return operation << 58 | one << 29 | other


@cfunc
@inline
@nogil
def _hash(key: Int) -> Int:
    return cast(Int, cast(Bits, key ^ key >> 31) * cast(Bits, 0x5851F42D4C957F2D) >> 33)


def below(low: IntView, high: IntView, roots: IntView) -> Ints:
    """Return the two constants and the nodes that some roots reach, in order."""
    is_reached: BoolView = np.zeros(len(low), bool)
    is_reached[0] = is_reached[1] = True
    node: Int
    with nogil:
        for k in range(len(roots)):
            is_reached[roots[k]] = True
        for node in range(len(low) - 1, 1, -1):
            if is_reached[node]:
                is_reached[low[node]] = is_reached[high[node]] = True
    return np.flatnonzero(is_reached)


def next_order(low: IntView, high: IntView, whole: IntView, rough: FloatView) -> tuple[Ints, Floats]:
    """Given each node's number of sets of one order, return that of the next: c'(n) = c'(low) + c(high).

    The `whole` numbers are right wherever the `rough` ones show that they fit 63 bits.
    """
    more_whole: IntView = np.zeros(len(low), np.int64)
    more_rough: FloatView = np.zeros(len(low))
    node: Int
    with nogil:
        for node in range(2, len(low)):
            more_whole[node] = cast(Int, cast(Bits, more_whole[low[node]]) + cast(Bits, whole[high[node]]))
            more_rough[node] = more_rough[low[node]] + rough[high[node]]
    return np.asarray(more_whole), np.asarray(more_rough)


def least_costs(low: IntView, high: IntView, own: FloatView) -> Floats:
    """Return the cost of each node's cheapest set: least(n) = min(least(low), own(n) + least(high))."""
    least: FloatView = np.zeros(len(low))
    least[0] = INFINITY
    node: Int
    with nogil:
        for node in range(2, len(low)):
            least[node] = min(least[low[node]], own[node] + least[high[node]])
    return np.asarray(least)


def path_from(node: Int, following: IntView, path: IntView) -> int:
    """Follow a pointer from each node down to a constant. Put the nodes in `path`, and count them."""
    length: Int = 0
    with nogil:
        while node > 1:
            path[length] = node
            node, length = following[node], length + 1
    return length


def weigh(
    low: IntView, high: IntView, starts: IntView, weights: FloatView, chance: FloatView, first: Int, end: Int
) -> None:
    """Set the probability of the functions in some layers: P(n) = w(absent) · P(low) + w(present) · P(high).

    Layer k has the nodes from starts[k] to starts[k + 1], and their two weights are from weights[2k] on.
    """
    layer: Int
    node: Int
    with nogil:
        for layer in range(first, end):
            absent, present = weights[2 * layer], weights[2 * layer + 1]
            for node in range(starts[layer], starts[layer + 1]):
                chance[node] = absent * chance[low[node]] + present * chance[high[node]]
