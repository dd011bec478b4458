"""How a group's histogram moves in one step: a convolution of multinomials, one for each state before."""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, among, distinct, float_totals
from prmkb.graph.factors import log
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.lifted.counting.convolution import pull, spread
from prmkb.lifted.counting.histograms import histogram_count, log_factorials, numbers_of, place_values
from prmkb.temporal.counting.groups import Group
from prmkb.temporal.counting.slices import Piece

BLOCK_TERMS = 1 << 27


def row_terms(before: Group, after: Group) -> float:
    """Estimate the terms that are summed for one row of a transition."""
    if len(before.states) == 1:
        return after.cells
    return (
        after.cells * histogram_count(after.size / len(before.states), len(after.states)) / len(after.states)
    )


@dataclass(frozen=True)
class Move:
    """Each member of a group goes from a state `before` to one `after`, with the weights of a piece."""

    piece: Piece
    before: Group
    after: Group

    def cost(self, rows: float, contexts: float) -> Cost:
        """Return the cost of so many rows of its `Transition`. Steps that share them pay once."""
        cells, slots = rows * self.after.cells, contexts * self.before.cells
        return Cost(rows * row_terms(self.before, self.after) * cost.SPREAD, 16 * cells + 8 * slots, cells)


class Transition:
    """The table T[c, h, h'] = P(next histogram h' | histogram h and the context c), in logs.

    The *context* is the joint state of the hub's variables that a member reads. A row is computed when it is
    first needed.
    """

    def __init__(self, kernel: Floats, before: Group, after: Group, maximise: bool) -> None:
        """kernel[c, i, j] is ln of the weight with which one member goes from state i to j."""
        self.kernel, self._before, self._after, self._maximise = kernel, before, after, maximise
        self._values = place_values(after.size, len(after.states))
        self._factorials = log_factorials(after.size)
        self._slots = np.full(len(kernel) * len(before.histograms), -1)
        self._rows = np.zeros(0, np.int64)
        self.table = np.zeros((0, len(after.histograms)))
        self._without: dict[int, tuple[Floats, Ints]] = {}

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self.table.nbytes * (1 + len(self._without))

    def slots(self, rows: Ints) -> Ints:
        """Return where some rows are in `table`, and compute those that are new. The row of c and h has the
        number c · (histograms before) + h."""
        if len(new := distinct(rows[self._slots[rows] < 0])):
            self._slots[new] = len(self._rows) + np.arange(len(new))
            self._rows = np.append(self._rows, new)
            self.table = np.vstack([self.table, self._spread(new)])
        return self._slots[rows]

    def _spread(self, rows: Ints, change: Ints | int = 0) -> Floats:
        """Compute some rows, after adding `change` to the counts of each one's histogram."""
        context, number = np.divmod(rows, len(self._before.histograms))
        counts, every = (self._before.histograms[number] + change).clip(min=0), self._after.histograms
        blocks = np.array_split(
            np.arange(len(rows)), int(len(rows) * row_terms(self._before, self._after) // BLOCK_TERMS) + 1
        )
        return np.vstack(
            [
                spread(
                    counts[k], self.kernel[context[k]], every, self._values, self._factorials, self._maximise
                )
                for k in blocks
            ]
        )

    def expected_moves(self, live: Ints, adjoints: Floats) -> Floats:
        """Return the expected number of members that go from state i to j in the context c, as [c, i, j].

        `adjoints` has ln of d ln Z / dT for the `live` rows of the table. The number is k · d ln Z / dk for a
        member's weight k = k(i, j), and dT(h' | h) / dk = h_i T(h' - e_j | h - e_i): one of the h_i members
        goes that way, and the others make up the rest.
        """
        context, number = np.divmod(self._rows, len(self._before.histograms))
        every, moves = self._after.histograms, np.zeros(self.kernel.shape)
        for j, arrival in enumerate(np.eye(every.shape[1], dtype=np.int64)):
            shifted, reached = np.full((len(live), len(every)), -np.inf), np.flatnonzero(every[:, j])
            shifted[:, numbers_of(every[reached] - arrival)] = adjoints[:, reached]
            for i, counts in enumerate(self._before.histograms[number[live]].T):
                logs = pull(live, np.arange(len(live)), self._less_one(i, live), shifted) + log(1.0 * counts)
                moves[:, i, j] = float_totals(
                    context[live], np.exp(logs + self.kernel[context[live], i, j]), len(moves)
                )
        return moves

    def _less_one(self, state: int, slots: Ints) -> Floats:
        """Return T with one member fewer in a `state` before the step. Only the rows at `slots`, and those
        asked for earlier, hold numbers."""
        table, filled = self._without.get(state, (self.table[:0], NO_INTS))
        if len(table) < len(self.table):
            table = np.vstack([table, np.empty((len(self.table) - len(table), table.shape[1]))])
        if len(new := slots[~among(slots, filled)]):
            table[new] = self._spread(
                self._rows[new], -np.eye(len(self._before.states), dtype=np.int64)[state]
            )
        self._without[state] = table, np.append(filled, new)
        return table

    def best_moves(self, row: int, result: int) -> Ints:
        """Return how many members go from state i to j, as [i, j], in the likeliest way from a `row` to the
        histogram numbered `result`."""
        counts, every = self._before.histograms[row % len(self._before.histograms)], self._after.histograms
        left, moves, states = every[result], np.zeros(self.kernel.shape[1:], np.int64), np.arange(len(counts))
        for i in np.flatnonzero(counts)[::-1].tolist():
            own, others = self._spread(np.array([row, row]), -counts * np.array([states != i, states >= i]))
            choices = np.column_stack([counts[i] - every[:, 1:].sum(axis=1), every[:, 1:]])
            possible = np.flatnonzero(((choices >= 0) & (choices <= left)).all(axis=1))
            moves[i] = choices[
                possible[np.argmax(own[possible] + others[numbers_of(left - choices[possible])])]
            ]
            left = left - moves[i]
        return moves
