"""The compiled loop that makes a problem narrow, by splitting its variables into clones.

Variables are eliminated in order, on scopes alone. Where a bucket would be too large, its operands are dealt
into *mini-buckets* (Dechter and Rish, 2003), each of which eliminates a clone of its own.
"""

import numpy as np
from cython import cast, cclass, cfunc, declare, exceptval, final, gil, inline, nogil
from cython.cimports.buffers import Bits, FloatView, Int, IntView, Void
from cython.cimports.prmkb.base.graph_kernels import find_root

from prmkb.base.array_types import Ints

OPEN = declare(Int, 8)  # an operand tries only the latest mini-buckets, so that a hub takes linear time


@final
@cclass
class Splitter:
    """Variables are known by their ranks in the order. An operand is a list of *occurrences* of variables:
    first the scopes that are given, and then those of the messages. Occurrences that meet in a mini-bucket
    are joined, and become one clone."""

    size: IntView
    given: Int
    # By occurrence.
    rank: IntView
    leader: IntView
    # By operand.
    bounds: IntView
    following: IntView
    cells: FloatView
    operands: Int
    # By rank.
    waiting: IntView
    held: IntView  # its occurrence in each open mini-bucket, or -1
    # The open mini-buckets.
    members: IntView
    widths: IntView
    terms: FloatView
    queue: IntView
    visits: float

    def __init__(self, sizes: Ints, bounds: Ints, ranks: Ints) -> None:
        self.size, self.given, self.operands = sizes, len(ranks), len(bounds) - 1
        self.rank = np.concatenate([ranks, np.empty(len(ranks) + 64 * OPEN, np.int64)])
        self.leader = np.arange(len(self.rank))
        self.bounds = np.concatenate([bounds, np.empty(len(bounds) + 64 * OPEN, np.int64)])
        self.following, self.cells = np.empty(len(self.bounds), np.int64), np.empty(len(self.bounds))
        self.waiting, self.held = np.full(len(sizes), -1), np.full(len(sizes) * OPEN, -1)
        self.members, self.widths = np.empty(128 * OPEN, np.int64), np.zeros(OPEN, np.int64)
        self.terms, self.queue, self.visits = np.ones(OPEN), np.empty(len(bounds), np.int64), 0.0

    def run(self, limit: float, seed: Bits) -> tuple[Ints, float]:
        """Return a label for each occurrence, which its clone's others share, and the cells of all buckets.

        A mini-bucket has at most `limit` cells, unless one of its operands has more.
        """
        labels: IntView = np.empty(self.given, np.int64)
        with nogil:
            for operand in range(self.operands):
                self._file(operand)
            for rank in range(len(self.size)):
                self._eliminate(rank, limit, seed)
            for i in range(self.given):
                labels[i] = find_root(self.leader, i)
        return np.asarray(labels), self.visits

    @cfunc
    @nogil
    def _file(self, operand: Int) -> Void:
        least: Int = len(self.size)
        self.cells[operand] = 1
        for i in range(self.bounds[operand], self.bounds[operand + 1]):
            least = min(least, self.rank[i])
            self.cells[operand] *= self.size[self.rank[i]]
        if least < len(self.size):
            self.following[operand], self.waiting[least] = self.waiting[least], operand

    @cfunc
    @nogil
    @exceptval(-1)
    def _eliminate(self, rank: Int, limit: float, seed: Bits) -> Void:
        """Give each operand, the larger ones first, to the mini-bucket that it widens least."""
        opened: Int = 0
        for k in range(self._sort(rank, seed)):
            operand, best, least = self.queue[k], -1, 1e300
            for mini in range(min(opened, OPEN)):
                growth = 1.0
                for i in range(self.bounds[operand], self.bounds[operand + 1]):
                    growth *= self.size[self.rank[i]] if self.held[self.rank[i] * OPEN + mini] < 0 else 1
                if growth < least and self.terms[mini] * growth <= max(
                    limit, self.terms[mini], self.cells[operand]
                ):
                    best, least = mini, growth
            if best < 0:
                best, opened = opened % OPEN, opened + 1
                self._close(best, rank)
            self._add(operand, best)
        for mini in range(min(opened, OPEN)):
            self._close(mini, rank)

    @cfunc
    @nogil
    def _sort(self, rank: Int, seed: Bits) -> Int:
        """Queue a variable's operands, nearly by size, and with a `seed` a little at random."""
        operand, count = self.waiting[rank], 0
        while operand >= 0:
            at, key = count, self._key(operand, seed)
            while at > max(count - 32, 0) and self._key(self.queue[at - 1], seed) < key:
                self.queue[at], at = self.queue[at - 1], at - 1
            self.queue[at], count, operand = operand, count + 1, self.following[operand]
        return count

    @cfunc
    @inline
    @nogil
    def _key(self, operand: Int, seed: Bits) -> float:
        noise: Bits = (cast(Bits, operand) * seed + seed) * cast(Bits, 0x5851F42D4C957F2D)
        noise = (noise ^ noise >> 32) * cast(Bits, 0x2545F4914F6CDD1D)
        return self.cells[operand] * (1 + cast(Int, noise >> 56) / 64.0)

    @cfunc
    @nogil
    def _add(self, operand: Int, mini: Int) -> Void:
        for i in range(self.bounds[operand], self.bounds[operand + 1]):
            slot = self.rank[i] * OPEN + mini
            if self.held[slot] >= 0:
                one, other = find_root(self.leader, i), find_root(self.leader, self.held[slot])
                self.leader[max(one, other)] = min(one, other)
            else:
                self.held[slot], self.members[128 * mini + self.widths[mini]] = i, i
                self.widths[mini] += 1
                self.terms[mini] *= self.size[self.rank[i]]

    @cfunc
    @nogil
    @exceptval(-1)
    def _close(self, mini: Int, rank: Int) -> Void:
        """File a mini-bucket's message, if it has any operands."""
        if self.widths[mini]:
            self._send(mini, rank)

    @cfunc
    @nogil
    @exceptval(-1)
    def _send(self, mini: Int, rank: Int) -> Void:
        end = self.bounds[self.operands]
        if end + 128 > len(self.rank) or self.operands + 2 > len(self.bounds):
            with gil:
                self._grow()
        for k in range(self.widths[mini]):
            i = self.members[128 * mini + k]
            self.held[self.rank[i] * OPEN + mini] = -1
            if self.rank[i] != rank:
                self.rank[end], self.leader[end], end = self.rank[i], find_root(self.leader, i), end + 1
        self.visits += self.terms[mini]
        self.widths[mini], self.terms[mini] = 0, 1
        self.operands += 1
        self.bounds[self.operands] = end
        self._file(self.operands - 1)

    @cfunc
    @exceptval(-1)
    def _grow(self) -> Void:
        if self.operands + 2 > len(self.bounds):
            self.bounds, self.following = np.tile(self.bounds, 2), np.tile(self.following, 2)
            self.cells = np.tile(self.cells, 2)
        else:
            self.rank, self.leader = np.tile(self.rank, 2), np.tile(self.leader, 2)
