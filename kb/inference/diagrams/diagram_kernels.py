"""The compiled loops over a diagram, and the walks that order its levels.

Nodes come after their children, and node 0 is the constant true. An *edge* is twice a node, plus one if it
stands for the node's negation. A node tests its `level`, and goes on along children[2n] if that is false and
children[2n + 1] if it is true. Those two cases weigh weights[2l] and weights[2l + 1], in logs. They add up to
one, or under a maximum the larger is one, so that a path may skip a level at no cost.
"""

import numpy as np
from cython import bint, cast, cclass, cfunc, exceptval, final, inline, nogil
from cython.cimports.buffers import Bits, BoolView, FloatView, Int, IntView
from cython.cimports.libc.math import INFINITY, exp
from cython.cimports.prmkb.base.number_kernels import log_add

from prmkb.base.array_types import Floats


def upward(level: IntView, children: IntView, weights: FloatView, maximise: bint) -> Floats:
    """Return for each edge ln of the weight of its worlds: w(false) · value(low) ⊕ w(true) · value(high).

    A node and its negation are computed apart, since 1 - p would lose a tiny probability.
    """
    value: FloatView = np.empty(2 * len(level))
    value[0], value[1] = 0, -INFINITY
    edge: Int
    with nogil:
        for edge in range(2, len(value)):
            node = edge >> 1
            low = weights[2 * level[node]] + value[children[2 * node] ^ edge & 1]
            high = weights[2 * level[node] + 1] + value[children[2 * node + 1] ^ edge & 1]
            value[edge] = max(low, high) if maximise else log_add(low, high)
    return np.asarray(value)


def downward(
    level: IntView, children: IntView, weights: FloatView, value: FloatView, roots: IntView, opens: IntView
) -> tuple[Floats, Floats]:
    """Return ln (d ln Z / d weight) for both cases of each level, where Z is the product of the `roots`.

    Root k has the levels from opens[k] to opens[k + 1]. Only the paths that test a level count. Also
    return for each level the share of Z in the paths that skip it.
    """
    count: Int = len(weights) // 2
    adjoint: FloatView = np.full(len(value), -np.inf)
    gradient: FloatView = np.full(len(weights), -np.inf)
    skipped: FloatView = np.zeros(2 * count)
    end: IntView = np.repeat(np.asarray(opens)[1:], np.diff(opens))
    edge: Int
    with nogil:
        for k in range(len(roots)):
            if value[roots[k]] > -INFINITY:
                adjoint[roots[k]] = -value[roots[k]]
                _add_to_range(skipped, opens[k], min(level[roots[k] >> 1], opens[k + 1]), 1.0)
        for edge in range(len(value) - 1, 1, -1):
            if adjoint[edge] > -INFINITY:
                own = level[edge >> 1]
                for case in range(2):
                    below = children[(edge & ~1) + case] ^ edge & 1
                    through = adjoint[edge] + value[below]
                    gradient[2 * own + case] = log_add(gradient[2 * own + case], through)
                    adjoint[below] = log_add(adjoint[below], adjoint[edge] + weights[2 * own + case])
                    reached = min(level[below >> 1], end[own])
                    if reached > own + 1 and below != 1:
                        _add_to_range(skipped, own + 1, reached, exp(through + weights[2 * own + case]))
        for k in range(2, 2 * count):
            skipped[k] += skipped[k >> 1]
    return np.asarray(gradient), np.asarray(skipped)[count:]


@final
@cclass
class Pairs:
    """Two diagrams walked side by side: the evidence e, and a goal g that may see one level forced.

    A *pair* is an edge of each. Its weight is that of the worlds in which both hold, as in `upward`. At every
    level but the forced one, both take the same case. So one pass down and the weights of the pairs
    give Σ w(world) · e(world) · g(world with the level forced), for all levels at once.
    """

    level: IntView
    children: IntView
    weights: FloatView
    value: FloatView
    # The pairs that have been met, from number 1 on and each after its children, with a hash table of them.
    count: Int
    keys: IntView
    weight: FloatView
    table: IntView
    is_full: bint
    lists_all: bint
    # On the way down: ln of the weight that reaches each pair, and a segment tree of what skips each level.
    flow: FloatView
    skipped: FloatView

    def __init__(
        self, level: IntView, children: IntView, weights: FloatView, value: FloatView, capacity: Int
    ) -> None:
        """`value` is the result of `upward`."""
        self.level, self.children, self.weights, self.value = level, children, weights, value
        self.keys, self.weight = np.zeros(capacity + 1, np.int64), np.zeros(capacity + 1)
        self.table = np.zeros(1 << int(2 * capacity - 1).bit_length(), np.int64)
        self.count, self.is_full, self.lists_all = 0, False, True

    def flipped(
        self, evidence: IntView, goals: IntView, is_asked: BoolView
    ) -> tuple[float, Floats, Int] | None:
        """Return Σ P(goals[k] | evidence[k]), the same under both cases of each level that `is_asked`, and
        the number of pairs. Return None if they exceed the capacity."""
        levels: Int = len(is_asked)
        now: float = 0
        for k in range(len(goals)):
            now += exp(self._weight(evidence[k], goals[k]) - self.value[evidence[k]])
        if self.is_full:
            return None
        self.lists_all, self.flow = False, np.full(self.count + 1, -np.inf)
        self.skipped = np.zeros(2 * levels)
        tested: FloatView = np.zeros(2 * levels)
        for k in range(len(goals)):
            self._reach(evidence[k], goals[k], -self.value[evidence[k]], 0)
        for pair in range(len(self.flow) - 1, 0, -1):
            e: Int = self.keys[pair] >> 32
            g: Int = self.keys[pair] - (e << 32)
            own: Int = min(self.level[e >> 1], self.level[g >> 1])
            for case in range(2):
                through: float = self.flow[pair] + self.weights[2 * own + case]
                if through > -INFINITY:
                    below: Int = self._child(e, own, case)
                    self._reach(below, self._child(g, own, case), through, own + 1)
                    for forced in range(2 if is_asked[own] else 0):
                        tested[2 * own + forced] += exp(
                            through + self._weight(below, self._child(g, own, forced))
                        )
            if self.is_full:
                return None
        for k in range(2, 2 * levels):
            self.skipped[k] += self.skipped[k >> 1]
        return now, np.asarray(tested) + np.asarray(self.skipped)[levels:].repeat(2), self.count

    @cfunc
    @exceptval(-1)
    def _reach(self, e: Int, g: Int, through: float, first: Int) -> Int:
        """Pass a weight to a pair. It skips the levels from `first` to its own."""
        if e != 1 and g != 1:
            end: Int = len(self.skipped) // 2
            if g != 0:
                pair: Int = self._pair(e, g)
                self.flow[pair] = log_add(self.flow[pair], through)
                end = min(self.level[e >> 1], self.level[g >> 1])
            _add_to_range(self.skipped, first, end, exp(through + self._weight(e, g)))
        return 0

    @cfunc
    def _weight(self, e: Int, g: Int) -> float:
        if e == 1 or g == 1:
            return -INFINITY
        if g == 0:
            return self.value[e]
        if not self.lists_all and (e == 0 or e >> 1 == g >> 1):  # then one diagram says it all
            return -INFINITY if e == g ^ 1 else self.value[g]
        pair: Int = self._pair(e, g)
        return self.weight[pair]

    @cfunc
    @exceptval(-1)
    def _pair(self, e: Int, g: Int) -> Int:
        """Return the number of a pair, which is weighed when it is first met."""
        key: Int = e << 32 | g
        known: Int = self.table[self._slot(key)]
        if known or self.is_full:
            return known
        own: Int = min(self.level[e >> 1], self.level[g >> 1])
        total: float = -INFINITY
        case: Int
        for case in range(2):
            if self.weights[2 * own + case] > -INFINITY:
                below: float = self._weight(self._child(e, own, case), self._child(g, own, case))
                total = log_add(total, self.weights[2 * own + case] + below)
        self.is_full = self.count + 1 == len(self.keys)
        if self.is_full:
            return 0
        self.count += 1
        self.keys[self.count], self.weight[self.count] = key, total
        self.table[self._slot(key)] = self.count
        return self.count

    @cfunc
    @inline
    @exceptval(-1)
    def _slot(self, key: Int) -> Int:
        slot: Int = cast(Int, cast(Bits, key) * cast(Bits, 0x5851F42D4C957F2D) >> 34) & len(self.table) - 1
        while self.table[slot] and self.keys[self.table[slot]] != key:
            slot = slot + 1 & len(self.table) - 1
        return slot

    @cfunc
    @inline
    @exceptval(-1)
    def _child(self, edge: Int, level: Int, case: Int) -> Int:
        return self.children[(edge & ~1) + case] ^ edge & 1 if self.level[edge >> 1] == level else edge


def descend(
    level: IntView,
    children: IntView,
    weights: FloatView,
    value: FloatView,
    roots: IntView,
    uniforms: FloatView,
    bits: BoolView,
) -> None:
    """Follow one path from each root for each row of `bits`, and set the levels that it tests.

    Each case is taken with its share of the weight. Without `uniforms`, the heavier one is.
    """
    count: Int = len(weights) // 2
    with nogil:
        for row in range(len(bits) // count):
            for k in range(len(roots)):
                edge = roots[k]
                while edge > 1:
                    at = row * count + level[edge >> 1]
                    low, high = children[edge & ~1] ^ edge & 1, children[edge | 1] ^ edge & 1
                    share = weights[2 * level[edge >> 1] + 1] + value[high]
                    if len(uniforms):
                        bits[at] = uniforms[at] < exp(share - value[edge])
                    else:
                        bits[at] = share > weights[2 * level[edge >> 1]] + value[low]
                    edge = high if bits[at] else low


@cfunc
@inline
@nogil
def _add_to_range(tree: FloatView, first: Int, end: Int, amount: float) -> Int:
    """Add to a range of the leaves of a segment tree. Unlike a running sum, it subtracts nothing."""
    first, end = first + len(tree) // 2, end + len(tree) // 2
    while first < end:
        if first & 1:
            tree[first] += amount
        if end & 1:
            tree[end - 1] += amount
        first, end = (first + 1) >> 1, end >> 1
    return 0


def leaves_below(order: IntView, bounds: IntView, heads: IntView) -> Floats:
    """Count the paths from each vertex to those without arcs. In `order`, heads come before their tails."""
    paths: FloatView = np.ones(len(bounds) - 1)
    with nogil:
        for k in range(len(order)):
            total = 0.0
            for arc in range(bounds[order[k]], bounds[order[k] + 1]):
                total += paths[heads[arc]]
            paths[order[k]] = min(max(total, 1.0), 1e300)
    return np.asarray(paths)


def largest_below(order: IntView, bounds: IntView, heads: IntView, values: FloatView) -> Floats:
    """Raise each vertex's value to the largest that it reaches. `order` is as above."""
    with nogil:
        for k in range(len(order)):
            for arc in range(bounds[order[k]], bounds[order[k] + 1]):
                values[order[k]] = max(values[order[k]], values[heads[arc]])
    return np.asarray(values)
