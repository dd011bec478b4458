"""How the histogram of n interchangeable members moves, when each goes from a state i to a state j.

With the weight k(i, j) for one member's move, T(h' | h) is the total weight of the ways in which members with
the histogram h come to have h'. It is the coefficient of z^h' in Π_i (Σ_j k(i, j) z_j)^h_i: a convolution of
multinomials. Under a maximum, it is the weight of the best single way.
"""

import math

import numpy as np
from numpy.random import Generator

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Floats, Ints, among, distinct, run_starts
from prmkb.graph.factors import log
from prmkb.lifted.counting.convolution_kernels import pooled, pull, spread
from prmkb.lifted.counting.histograms import (
    histogram_count,
    histograms,
    log_factorials,
    numbers_of,
    place_values,
)

BLOCK_TERMS, BLOCK_CELLS = 1 << 27, 1 << 22
"""So many terms are summed, or cells held, at a time."""
FAN_OUT, MIN_SHARED_MEMBERS = 4, 50
"""With at least so many members, neighbouring rows share a product, in runs that shrink by the factor
FAN_OUT."""


def row_terms(members: int, before: int, after: int) -> float:
    """Estimate the terms that are summed for one row, if a member has so many states `before` and `after`."""
    cells = histogram_count(members, after)
    if before == 1:
        return cells
    terms = cells * histogram_count(members / before, after) / after
    return min(terms, 5 * FAN_OUT * cells) if before == after == 2 else terms


class Transition:
    """The table T[c, h, h'] for each context c, in logs. A row is computed when it is first needed.

    The row of c and h has the number c · (histograms before) + h.
    """

    def __init__(self, kernel: Floats, members: int, maximise: bool) -> None:
        """kernel[c, i, j] is ln of the weight with which one member goes from state i to j."""
        self.kernel, self._members, self._maximise = kernel, members, maximise
        self._before, self._after = (histograms(members, states) for states in kernel.shape[1:])
        self._values, self._factorials = place_values(members, kernel.shape[2]), log_factorials(members)
        self._position = np.full(len(kernel) * len(self._before), -1)
        self._known = NO_INTS
        self.table = np.zeros((0, len(self._after)))
        """The rows that have been computed, in the order in which they were asked for."""
        self._without: dict[int, tuple[Floats, Ints]] = {}

    @property
    def nbytes(self) -> int:
        return self._position.nbytes + self.table.nbytes * (1 + len(self._without))

    def positions(self, rows: Ints) -> Ints:
        """Return where some rows are in `table`, and compute those that are new."""
        if len(new := distinct(rows[self._position[rows] < 0])):
            self._position[new] = len(self._known) + np.arange(len(new))
            self._known = np.append(self._known, new)
            self.table = np.vstack([self.table, self._rows(new)])
        return self._position[rows]

    def kernel_adjoints(self, positions: Ints, adjoints: Floats) -> Floats:
        """Reverse pass: from ln dZ/dT for the rows at some `positions`, return ln dZ/dk as [c, i, j].

        dT(h' | h) / dk(i, j) = h_i T(h' - e_j | h - e_i): one of the h_i members goes that way, and the
        others make up the rest.
        """
        context, number = np.divmod(self._known[positions], len(self._before))
        every, found = self._after, np.empty(self.kernel.shape)
        for j, arrival in enumerate(np.eye(every.shape[1], dtype=np.int64)):
            shifted, reached = np.full((len(positions), len(every)), -np.inf), np.flatnonzero(every[:, j])
            shifted[:, numbers_of(every[reached] - arrival)] = adjoints[:, reached]
            for i, counts in enumerate(self._before[number].T):
                by_row = pull(positions, np.arange(len(positions)), self._less_one(i, positions), shifted)
                found[:, i, j] = pooled(by_row + log(counts.astype(float)), context, len(found))
        return found

    def moves(self, rows: Ints, results: Ints, rng: Generator | None) -> Ints:
        """Return how many members go from state i to j, as [case, i, j], in each of some cases of going from
        a row to a histogram. That way is drawn, or without `rng` it is the best."""
        if len(rows) > 1 and len(rows) * self._after.size > BLOCK_CELLS:
            halves = zip(np.array_split(rows, 2), np.array_split(results, 2), strict=True)
            return np.concatenate([self.moves(*half, rng) for half in halves])
        every, states = self._after, np.arange(self.kernel.shape[1])
        known, which = np.unique(rows, return_inverse=True)
        counts, left = self._before[known % len(self._before)], every[results]
        found = np.zeros((len(rows), *self.kernel.shape[1:]), np.int64)
        for i in range(len(states) - 1, 0, -1):
            # The tables for just the members in state i, and for just those in the states before it.
            own = self._rows(known, np.where(states == i, 0, -counts))
            earlier = self._rows(known, np.where(states < i, 0, -counts))
            choices = np.tile(every, (len(rows), 1, 1))
            choices[:, :, 0] = counts[which, i, None] - every[:, 1:].sum(axis=1)
            case, choice = np.nonzero(((choices >= 0) & (choices <= left[:, None])).all(axis=2))
            logs = np.full(choices.shape[:2], -np.inf)
            rest = numbers_of(left[case] - choices[case, choice])
            logs[case, choice] = own[which[case], choice] + earlier[which[case], rest]
            if rng:
                logs[case, choice] += rng.gumbel(size=len(case))
            found[:, i] = choices[np.arange(len(rows)), logs.argmax(axis=1)]
            left = left - found[:, i]
        found[:, 0] = left
        return found

    def _rows(self, rows: Ints, change: Ints | int = 0) -> Floats:
        """Compute some sorted rows, after adding `change` to the counts of each one's histogram.

        Neighbouring rows have most of their members in common. So the product for those is made once for each
        run of rows, and extended for ever shorter runs.
        """
        context, number = np.divmod(rows, len(self._before))
        counts = (self._before[number] + change).clip(min=0)
        run = np.zeros(len(rows), np.int64)
        placed, table = np.zeros((1, counts.shape[1]), np.int64), np.full((1, len(self._after)), -np.inf)
        table[0, 0], length = 0.0, 1
        while self._members >= MIN_SHARED_MEMBERS and length * FAN_OUT < len(rows):
            length *= FAN_OUT
        while length and len(rows):
            opens = run_starts(context) | (np.arange(len(rows)) % length == 0)
            first = np.flatnonzero(opens)
            common, before = np.minimum.reduceat(counts, first), placed[run[first]]
            table = self._extended(table[run[first]], before.sum(axis=1), common - before, context[first])
            placed, run, length = common, opens.cumsum() - 1, length // FAN_OUT
        return table[: len(rows)]

    def _extended(self, table: Floats, placed: Ints, counts: Ints, context: Ints) -> Floats:
        """Convolve each row of a table, which is over so many `placed` members, with `counts` more."""
        terms = len(table) * row_terms(self._members, *self.kernel.shape[1:])
        step = math.ceil(len(table) / (terms // BLOCK_TERMS + 1))
        for first in range(0, len(table), step):
            progress.report("Counting", first, len(table))
            rows = slice(first, first + step)
            moves = counts[rows], self.kernel[context[rows]]
            spread(
                table[rows], placed[rows], *moves, self._after, self._values, self._factorials, self._maximise
            )
        return table

    def _less_one(self, state: int, positions: Ints) -> Floats:
        """Return T with one member fewer in a `state` before the move. Only the rows at `positions`, and
        those asked for earlier, hold numbers."""
        table, filled = self._without.get(state, (self.table[:0], NO_INTS))
        if len(table) < len(self.table):
            table = np.vstack([table, np.empty((len(self.table) - len(table), table.shape[1]))])
        if len(new := positions[~among(positions, filled)]):
            new = new[np.argsort(self._known[new])]
            table[new] = self._rows(self._known[new], -np.eye(self.kernel.shape[1], dtype=np.int64)[state])
        self._without[state] = table, np.append(filled, new)
        return table


def assign_moves(moves: Ints, known: Ints, rng: Generator | None) -> Ints:
    """Return the other end of each member's move as [case, member], if moves[case, i, j] members go between
    the states i and j, and each is `known` to be in one of the states i. Which members go where is drawn, or
    without `rng` follows their order."""
    keys = known + rng.random(known.shape) / 2 if rng else known
    order = np.argsort(keys, axis=1, kind="stable")
    in_order = np.broadcast_to(np.arange(moves.shape[2]), moves.shape).ravel().repeat(moves.ravel())
    other = np.empty(order.shape, np.int64)
    np.put_along_axis(other, order, in_order.reshape(order.shape), axis=1)
    return other
