"""The compiled search for an elimination order, one connected component at a time.

Eliminating a variable joins its neighbours to each other. Its *bucket* is a table over it and them, and an
order costs the cells of all its buckets. Each try is greedy: it takes the variable with the least key, which
is made of its block, its level in a sweep, and its score. Scores are updated as edges come and go (Kask,
Gelfand, Otten and Dechter, 2011). All counts are exact, so an order never depends on the processor.
"""

import numpy as np
from cython import bint, cast, cclass, cfunc, declare, double, exceptval, final, gil, inline, nogil
from cython.cimports.buffers import Bits, BoolView, FloatView, Int, IntView, Void
from cython.cimports.libc.math import INFINITY, log2

from prmkb.base.array_types import Floats, Ints

# Scores: the size of the bucket; that, but keeping the tree shallow; the edges added; those, by their cells.
SIZE, SHALLOW = declare(Int, 0), declare(Int, 1)
FILL, WEIGHTED_FILL = declare(Int, 2), declare(Int, 3)
# Levels: none; the time step; the distance from a far end of the graph.
GREEDY, IN_TIME, ACROSS = declare(Int, 0), declare(Int, 1), declare(Int, 2)
FIRST_TRIES = declare(Int, 6)  # by then every heuristic has had a turn
BIT = declare(Int, 64)  # logarithms are whole multiples of 1/64
SMALL_BUCKET = declare(Int, 12 * 64)  # up to 2^12 cells, a larger bucket may buy a shallower tree
MAX_SCORE, MAX_LEVEL = declare(Int, (1 << 26) - 1), declare(Int, (1 << 24) - 1)
MANY = declare(Int, 20_000)  # with more variables, a first try that is hopeless is the last
CACHED_EDGES = declare(Int, 1 << 18)  # past this, a look at the hash set waits for memory
HOPELESS = declare(double, 2.0**62)
VERY_WIDE, PATIENCE = declare(double, 2.0**40), declare(Int, 10_000_000)  # past both, a try is given up


@final
@cclass
class Search:
    """Vertices are the variables of the present component, numbered from zero."""

    # The problem.
    sizes: IntView
    bounds: IntView
    variable: IntView
    kept: BoolView
    block: IntView
    step: IntView
    round_cells: float
    # The component.
    count: Int
    members: IntView
    vertex: IntView
    scopes: IntView
    first_scope: Int
    end_scope: Int
    # Its graph: a list of edges for each vertex, and a hash set of them all.
    first_edge: IntView
    next_edge: IntView
    head: IntView
    edges: Int
    table: IntView
    mask: Int
    degree: IntView
    gone: BoolView
    # Sums over the neighbours: log sizes, weights, squared weights, and products of adjacent pairs.
    bits: IntView
    weight: IntView
    weights: IntView
    squares: IntView
    triangles: IntView
    # The present try.
    score: Int
    seed: Bits
    level: IntView
    depth: IntView
    key: IntView
    heap: IntView
    position: IntView
    waiting: Int
    around: IntView
    taken: IntView
    cells: FloatView
    widest: IntView
    width: Int
    largest: float
    effort: Int
    spent: Int

    def __init__(
        self,
        sizes: IntView,
        bounds: IntView,
        variable: IntView,
        kept: BoolView,
        block: IntView,
        step: IntView,
        round_cells: float,
    ) -> None:
        """`block` and `step` may be empty. Each level of the tree costs `round_cells`."""
        self.sizes, self.bounds, self.variable, self.kept = sizes, bounds, variable, kept
        self.block, self.step, self.round_cells = block, step, round_cells
        count = len(sizes) + 1
        work = np.empty((16, count), np.int64)
        self.members, self.first_edge, self.degree, self.bits, self.weight, self.weights = work[:6]
        self.squares, self.triangles, self.level, self.depth, self.key, self.heap = work[6:12]
        self.position, self.around, self.taken, self.widest = work[12:]
        self.vertex, self.gone, self.cells = np.full(count, -1), np.empty(count, bool), np.empty(count)
        self.next_edge, self.head, self.table = np.empty((3, 4096), np.int64)

    def run(
        self, scopes: IntView, opens: IntView, share: float, max_effort: float, reach: float
    ) -> tuple[Ints, Floats, Ints, int]:
        """Order the components whose scopes are scopes[opens[k] : opens[k + 1]].

        Return the variables in order, the cells of each one's bucket, the variables of the largest, and the
        steps that were taken. A component gets more tries while their effort is under `share` of its cost and
        that of all components under `max_effort`, but few if it is tiny or a bucket stays over `reach`. If a
        search gives up, the rest are empty.
        """
        order: IntView = np.empty(len(self.sizes), np.int64)
        cells: FloatView = np.empty(len(self.sizes))
        widest: IntView = np.empty(len(self.sizes), np.int64)
        best_widest: IntView = np.empty(len(self.sizes), np.int64)
        done: Int = 0
        width: Int = 0
        largest = 0.0
        self.scopes, self.spent = scopes, 0
        with nogil:
            for component in range(len(opens) - 1):
                free = self._enter(opens[component], opens[component + 1])
                best, best_largest, best_width = INFINITY, INFINITY, 0
                turn: Int = 0
                self.effort = 0
                while turn == 0 or (
                    self.effort < min(share * best, max(max_effort - self.spent, max_effort / len(opens)))
                    and (turn < FIRST_TRIES or (best_largest <= reach and turn < free * free))
                ):
                    cost = self._try(turn, best)
                    if cost < best:
                        best, best_largest, best_width = cost, self.largest, self.width
                        for k in range(free):
                            order[done + k], cells[done + k] = self.members[self.taken[k]], self.cells[k]
                        for k in range(self.width):
                            best_widest[k] = self.members[self.widest[k]]
                    turn += 1
                    if best >= HOPELESS and free > MANY and not len(self.step):
                        break
                if best_largest > largest:
                    largest, width = best_largest, best_width
                    for k in range(width):
                        widest[k] = best_widest[k]
                done += free
                self.spent += self.effort
                for v in range(self.count):
                    self.vertex[self.members[v]] = -1
        return np.asarray(order)[:done], np.asarray(cells)[:done], np.asarray(widest)[:width], self.spent

    @cfunc
    @nogil
    def _enter(self, first: Int, end: Int) -> Int:
        """Number the variables of some scopes, and return how many are to be eliminated."""
        self.first_scope, self.end_scope, self.count = first, end, 0
        free: Int = 0
        for k in range(first, end):
            for i in range(self.bounds[self.scopes[k]], self.bounds[self.scopes[k] + 1]):
                if self.vertex[self.variable[i]] < 0:
                    self.vertex[self.variable[i]], self.members[self.count] = self.count, self.variable[i]
                    self.count += 1
                    free += not self.kept[self.variable[i]]
        return free

    @cfunc
    @nogil
    @exceptval(-1)
    def _try(self, turn: Int, limit: float) -> float:
        """Eliminate by the heuristic of this turn. Return the cost, or INFINITY once it passes `limit`."""
        sweep = self._choose_heuristic(turn)
        self._build()
        self._set_levels(sweep)
        self.waiting = 0
        for v in range(self.count):
            if not self.kept[self.members[v]]:
                self.heap[self.waiting], self.position[v] = v, self.waiting
                self.key[v] = self._key(v)
                self.waiting += 1
                self._sift(v)
        cost, started, rounds, done = 0.0, self.effort, 0, 0
        self.largest = 0
        while self.waiting:
            v = self._pop()
            degree = self._neighbours(v)
            cells: float = self.sizes[self.members[v]]
            for k in range(degree):
                cells = min(cells * self.sizes[self.members[self.around[k]]], 1e300)
            if cells > self.largest:
                self.largest, self.widest[0], self.width = cells, v, degree + 1
                for k in range(degree):
                    self.widest[k + 1] = self.around[k]
            self.taken[done], self.cells[done] = v, cells
            done += 1
            cost, rounds = cost + cells, max(rounds, self.depth[v] + 1)
            if cost >= limit:
                return INFINITY
            if cells > HOPELESS or (cells > VERY_WIDE and self.effort - started > PATIENCE):
                for k in range(self.waiting):
                    self.taken[done + k], self.cells[done + k] = self.heap[k], 0
                return cost + HOPELESS
            self._eliminate(v, degree)
        return cost + rounds * self.round_cells

    @cfunc
    @nogil
    def _choose_heuristic(self, turn: Int) -> Int:
        """Set the score and the seed of a turn, and return its sweep.

        The first three turns try the scores as they are. Later ones add noise, and some of them sweep.
        """
        self.seed = turn if turn > 2 else 0
        if turn == 0:
            self.score = SHALLOW if self.round_cells else SIZE
        elif turn == 5:
            self.score = SIZE
        else:
            self.score = WEIGHTED_FILL if turn % 2 else FILL
        if turn == 3 and len(self.step):
            return IN_TIME
        return ACROSS if turn % 8 == 4 else GREEDY

    @cfunc
    @nogil
    @exceptval(-1)
    def _build(self) -> Void:
        """Join the variables of each scope."""
        self.edges, self.mask = 0, 7
        for v in range(self.count):
            self.first_edge[v], self.position[v], self.gone[v] = -1, -1, False
            self.degree[v] = self.weights[v] = self.squares[v] = self.triangles[v] = self.depth[v] = 0
            self.bits[v] = self._log_size(v)
            self.weight[v] = self.sizes[self.members[v]] if self.score == WEIGHTED_FILL else 1
        self._make_room(4 * self.count)
        self.effort += 20 * self.count
        for k in range(self.first_scope, self.end_scope):
            end = self.bounds[self.scopes[k] + 1]
            for i in range(self.bounds[self.scopes[k]], end):
                for j in range(i + 1, end):
                    self._join(self.vertex[self.variable[i]], self.vertex[self.variable[j]])

    @cfunc
    @inline
    @nogil
    def _log_size(self, v: Int) -> Int:
        size = self.sizes[self.members[v]]
        return BIT if size == 2 else cast(Int, log2(size) * BIT + 0.5)

    @cfunc
    @nogil
    def _set_levels(self, sweep: Int) -> Void:
        for v in range(self.count):
            self.level[v] = min(self.step[self.members[v]], MAX_LEVEL - 1) + 1 if sweep == IN_TIME else 0
        if sweep == ACROSS:
            self._spread(self._spread(self._noise(0) % self.count))

    @cfunc
    @nogil
    def _spread(self, source: Int) -> Int:
        """Make each level one more than the distance from `source`, and return the furthest vertex."""
        for v in range(self.count):
            self.level[v] = 0
        self.level[source], self.taken[0] = 1, source
        done, seen = 0, 1
        while done < seen:
            v = self.taken[done]
            done += 1
            for k in range(self._neighbours(v)):
                if not self.level[self.around[k]] and not self.kept[self.members[self.around[k]]]:
                    self.level[self.around[k]] = min(self.level[v] + 1, MAX_LEVEL)
                    self.taken[seen] = self.around[k]
                    seen += 1
        return self.taken[seen - 1]

    @cfunc
    @nogil
    @exceptval(-1)
    def _eliminate(self, v: Int, degree: Int) -> Void:
        """`around` holds the neighbours."""
        for i in range(degree):
            for j in range(i):
                self._join(self.around[i], self.around[j])
        self.gone[v] = True
        weight, bits = self.weight[v], self._log_size(v)
        for i in range(degree):
            u = self.around[i]
            self.degree[u] -= 1
            self.bits[u] -= bits
            self.weights[u] -= weight
            self.squares[u] -= weight * weight
            self.triangles[u] -= weight * (self.weights[v] - self.weight[u])
            self.depth[u] = max(self.depth[u], self.depth[v] + 1)
            self._update(u)

    @cfunc
    @nogil
    def _neighbours(self, v: Int) -> Int:
        """List in `around` the neighbours that are left, and return their number."""
        edge, found = self.first_edge[v], 0
        while edge >= 0:
            self.around[found] = self.head[edge]
            found += not self.gone[self.head[edge]]
            edge = self.next_edge[edge]
        return found

    @cfunc
    @inline
    @nogil
    def _slot(self, a: Int, b: Int) -> Int:
        """Return where the hash set has an edge, or else the free slot where it would be."""
        pair = min(a, b) << 32 | max(a, b)
        slot: Int = cast(Int, cast(Bits, pair) * cast(Bits, 0x5851F42D4C957F2D) >> 33) & self.mask
        while self.table[slot] and self.table[slot] != pair:
            slot = (slot + 1) & self.mask
        self.effort += 1 if self.mask < CACHED_EDGES else 6
        return slot

    @cfunc
    @nogil
    @exceptval(-1)
    def _join(self, a: Int, b: Int) -> Void:
        """Add an edge, unless it is there."""
        if self.edges + 2 > self.mask:
            self._make_room(2 * self.edges)
        slot = self._slot(a, b)
        if a != b and not self.table[slot]:
            if self.score >= FILL:
                if self.degree[a] <= self.degree[b]:
                    self._close_triangles(a, b)
                else:
                    self._close_triangles(b, a)
            self.table[slot] = min(a, b) << 32 | max(a, b)
            self._link(a, b)
            self._link(b, a)

    @cfunc
    @inline
    @nogil
    def _link(self, tail: Int, head: Int) -> Void:
        self.head[self.edges], self.next_edge[self.edges] = head, self.first_edge[tail]
        self.first_edge[tail] = self.edges
        self.edges += 1
        self.degree[tail] += 1
        self.bits[tail] += self._log_size(head)
        self.weights[tail] += self.weight[head]
        self.squares[tail] += self.weight[head] * self.weight[head]

    @cfunc
    @nogil
    def _close_triangles(self, a: Int, b: Int) -> Void:
        """Count the triangles that a new edge completes, and unlink the neighbours of `a` that are gone."""
        edge, before = self.first_edge[a], -1
        while edge >= 0:
            c = self.head[edge]
            if not self.gone[c]:
                before = edge
                if self.table[self._slot(b, c)]:
                    self.triangles[a] += self.weight[b] * self.weight[c]
                    self.triangles[b] += self.weight[a] * self.weight[c]
                    self.triangles[c] += self.weight[a] * self.weight[b]
                    self._update(c)
            elif before < 0:
                self.first_edge[a] = self.next_edge[edge]
            else:
                self.next_edge[before] = self.next_edge[edge]
            edge = self.next_edge[edge]

    @cfunc
    @nogil
    @exceptval(-1)
    def _make_room(self, edges: Int) -> Void:
        """Let the lists and the hash set hold so many edges, counted once from each end."""
        while self.mask < edges:
            self.mask = 2 * self.mask + 1
        if self.mask >= len(self.table):
            with gil:
                grown = np.empty((3, self.mask + 1), np.int64)
                grown[0, : self.edges] = self.next_edge[: self.edges]
                grown[1, : self.edges] = self.head[: self.edges]
                self.next_edge, self.head, self.table = grown
        for slot in range(self.mask + 1):
            self.table[slot] = 0
        for edge in range(0, self.edges, 2):
            a, b = self.head[edge], self.head[edge + 1]
            self.table[self._slot(a, b)] = min(a, b) << 32 | max(a, b)

    @cfunc
    @inline
    @nogil
    def _noise(self, v: Int) -> Int:
        """Return 24 bits that depend only on the vertex and the turn."""
        mixed: Bits = (cast(Bits, v) + (self.seed << 32)) * cast(Bits, 0x5851F42D4C957F2D)
        return cast(Int, (mixed ^ mixed >> 32) * cast(Bits, 0x2545F4914F6CDD1D) >> 40)

    @cfunc
    @inline
    @nogil
    def _key(self, v: Int) -> Int:
        score, level, tie = self.bits[v], self.level[v], 0
        if self.score == SHALLOW:
            score += self.depth[v] * BIT // 2 if score <= SMALL_BUCKET else MAX_SCORE // 2
        elif self.score >= FILL:
            score = min(
                (self.weights[v] * self.weights[v] - self.squares[v]) // 2 - self.triangles[v], MAX_SCORE
            )
            level, tie = level if score else 0, min(self.bits[v] // 16, 1023)
        if self.seed:
            noise = self._noise(v)
            score, tie = score * (64 + noise % (1 + 8 * cast(Int, self.seed // 2 % 4))) // 4, noise >> 14
        block = self.block[self.members[v]] if len(self.block) else 0
        return ((block << 24 | level) << 26 | min(score, MAX_SCORE)) << 10 | tie

    @cfunc
    @inline
    @nogil
    def _update(self, v: Int) -> Void:
        if self.position[v] >= 0:
            self.key[v] = self._key(v)
            self._sift(v)

    @cfunc
    @nogil
    def _pop(self) -> Int:
        v = self.heap[0]
        self.waiting -= 1
        last = self.heap[self.waiting]
        self.position[last] = 0
        self._sift(last)
        self.position[v] = -1
        return v

    @cfunc
    @nogil
    def _sift(self, v: Int) -> Void:
        """Move a vertex up or down the heap to where its key belongs."""
        at, key = self.position[v], self.key[v]
        self.effort += 2
        while at and key < self.key[self.heap[(at - 1) // 2]]:
            at = self._move((at - 1) // 2, at)
        while 2 * at + 1 < self.waiting:
            child = 2 * at + 1
            right: bint = (
                child + 1 < self.waiting and self.key[self.heap[child + 1]] < self.key[self.heap[child]]
            )
            if self.key[self.heap[child + right]] >= key:
                break
            at = self._move(child + right, at)
        self.heap[at], self.position[v] = v, at

    @cfunc
    @inline
    @nogil
    def _move(self, source: Int, target: Int) -> Int:
        self.heap[target] = self.heap[source]
        self.position[self.heap[target]] = target
        return source
