"""From counts to tables: the whole of counting, and the M-step of EM.

θ(state | row) = (n(state, row) + a(state, row)) / Σ (n + a), for counts n and the pseudo-counts a of the
prior.
"""

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, distinct, dot, float_totals
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.graph.factors import log
from prmkb.learning.backoff import backed_off
from prmkb.learning.parameters import UNSEEN, Parameters

DEFAULT_PRIOR = 1.0


@frozen
class Estimate:
    probs: Floats
    concentrations: Floats
    """For each class's table, how many cases it is worth to an instance's own: 0 if there are none yet."""


class Estimator:
    """The M-step, in which each row of a table is normalised from these weights.

    A class's cell: count + earlier count + prior + trust · written number.

    An instance's own cell: count + earlier count + concentration · the class's cell.

    The cells of undirected factors are left as they are. If no prior is given, the `?` tables *lean*: the
    last step of a fit estimates them as `backoff.py` does.
    """

    def __init__(
        self, parameters: Parameters, prior: float | None, trust: float, add: bool, zeros: bool
    ) -> None:
        """With `zeros`, a cell that is zero gets no prior."""
        self.parameters, shared = parameters, parameters.shared
        self._earlier = parameters.counts * add
        if len(lost := np.flatnonzero(self._earlier < 0)):
            name = parameters.selection.name(parameters.selection.ties[parameters.block_of(lost[0])])
            message = f"{name} was learned without keeping its counts, so nothing can be added to them"
            raise PrmkbError(message, hint="run `fit` on all the data once, without --add.")
        possible: Bools = parameters.directed & ((parameters.probs > 0) | (not zeros))
        self.prior, self._possible = DEFAULT_PRIOR if prior is None else prior, possible[:shared]
        self._pseudo = (self.prior + trust * parameters.written[:shared]) * self._possible
        ties = parameters.selection.ties
        is_directed = parameters.directed[parameters.starts[: len(ties)]]
        is_unknown = parameters.selection.definitions["unknown"][ties]
        self.leaning: Ints = np.flatnonzero(is_unknown & is_directed) if prior is None else NO_INTS
        """The blocks of the classes' tables that lean."""
        self.estimated = self.leaning[~parameters.selection.definitions["unlearned"][ties[self.leaning]]]
        """Those of them that start from an earlier estimate."""
        cells = np.diff(parameters.starts)
        is_uniform = (is_unknown & is_directed)[parameters.shared_block].repeat(cells)
        self.fallback: Floats = np.where(is_uniform, 1 / parameters.states.repeat(cells), parameters.probs)
        """The cells of a row without data: uniform in a `?` table, and else as they were before the fit."""
        self._blocks = parameters.shared_block.repeat(np.diff(parameters.starts))[shared:]
        """For each cell of an instance, the block of the class's table."""

    def starting(self, probs: Floats) -> Estimate:
        return Estimate(probs, np.zeros(len(self.parameters.selection.ties)))

    def totals(self, counts: Floats) -> Floats:
        """Return the pooled counts of this fit and of those that it adds to."""
        return self.parameters.pooled(counts) + self._earlier

    def unseen(self, totals: Floats) -> Bools:
        """Mark the classes' cells in whose rows the data says nothing."""
        shared = self.parameters.shared
        return (self.parameters.row_sums(totals[:shared]) < UNSEEN) & self.parameters.directed[:shared]

    def without_data(self, totals: Floats) -> Ints:
        """Return the blocks that lean, and have nothing to lean on."""
        return self.leaning[~self.parameters.has_data(totals)[self.leaning]]

    def spread_prior(self, totals: Floats) -> None:
        """Share the prior of each `estimated` table among its rows in proportion to their `totals`.

        An equal prior is a larger part of a smaller row. Where the data cannot tell the state of a hidden
        parent, EM would drift with it towards equal odds.
        """
        for block in np.setdiff1d(self.estimated, self.without_data(totals)).tolist():
            rows = self.parameters.table(block, totals).sum(axis=-1, keepdims=True)
            self.parameters.table(block, self._pseudo)[:] *= rows / rows.mean()

    def leaned(self, estimate: Estimate, totals: Floats, held: Bools | None = None) -> Estimate:
        """Return an estimate whose leaning tables are backed off, but for the cells that are `held`."""
        parameters, shared = self.parameters, self.parameters.shared
        if not len(self.leaning):
            return estimate
        before = estimate.probs[:shared]
        weights, leans = before.copy(), np.zeros(shared, bool)
        counts = np.where(self.unseen(totals), 0.0, totals[:shared])
        for block in self.leaning.tolist():
            if (ours := parameters.table(block, counts)).any():
                parameters.table(block, weights)[:] = backed_off(ours)
                parameters.table(block, leans)[:] = True
        weights *= self._possible
        if held is not None:
            leans &= ~held
        means = np.divide(weights, parameters.row_sums(weights), out=before.copy(), where=leans)
        return self._with_own_tables(totals, means, estimate.concentrations)

    def estimate(self, totals: Floats, before: Floats, variances: Floats | None = None) -> Estimate:
        """Return the tables for some `totals`. A row without data keeps the numbers of `before`.

        `variances` are those of expected counts, if they are known.
        """
        parameters, shared = self.parameters, self.parameters.shared
        weights = totals[:shared] + self._pseudo
        moves = parameters.directed[:shared] & ~self.unseen(totals)
        means = np.divide(weights, parameters.row_sums(weights), out=before[:shared].copy(), where=moves)
        return self._shrunk(totals, np.zeros(len(totals)) if variances is None else variances, means)

    def restored(self, estimate: Estimate, totals: Floats) -> Estimate | None:
        """Return an estimate with the `fallback` in its unseen rows, if that changes any."""
        parameters = self.parameters
        original = self.fallback[parameters.shared_cell]
        unseen = self.unseen(totals)[parameters.shared_cell]
        if np.array_equal(original[unseen], estimate.probs[unseen]):
            return None
        return Estimate(np.where(unseen, original, estimate.probs), estimate.concentrations)

    def log_prior(self, estimate: Estimate) -> float:
        """Return what EM adds to the log-likelihood to judge an estimate.

        That is Σ pseudo-count * ln(cell), less c * KL(the class's row || an instance's) for each such row.
        """
        probs, shared = estimate.probs, self.parameters.shared
        means = probs[self.parameters.shared_cell[shared:]]
        pulls = estimate.concentrations[self._blocks] * means
        weights = np.append(self._pseudo + self._earlier[:shared], pulls + self._earlier[shared:])
        met = (weights > 0) & (probs > 0) & self.parameters.directed
        own = met[shared:]
        return dot(weights[met], log(probs[met])) - dot(weights[shared:][own], log(means[own]))

    def _shrunk(self, totals: Floats, variances: Floats, class_probs: Floats) -> Estimate:
        parameters, shared = self.parameters, self.parameters.shared
        concentrations = np.zeros(len(parameters.selection.ties))
        if shared == len(totals):
            return Estimate(class_probs, concentrations)
        from prmkb.learning.shrinkage import concentration

        counts = self._own_counts(totals)
        means = class_probs[parameters.shared_cell[shared:]]
        row = parameters.row[shared:] - parameters.row[shared]
        for block in distinct(parameters.shared_block[len(concentrations) :]).tolist():
            ours = slice(*self._blocks.searchsorted([block, block + 1]))
            rows = float_totals(row[ours], counts[ours], 0)
            concentrations[block] = concentration(counts[ours], variances[shared:][ours], means[ours], rows)
        return self._with_own_tables(totals, class_probs, concentrations)

    def _with_own_tables(self, totals: Floats, class_probs: Floats, concentrations: Floats) -> Estimate:
        """Return the classes' tables, followed by the instances' versions of them."""
        parameters, shared = self.parameters, self.parameters.shared
        probs = class_probs[parameters.shared_cell]
        if shared < len(probs):
            row = parameters.row[shared:] - parameters.row[shared]
            weights = self._own_counts(totals) + concentrations[self._blocks] * probs[shared:]
            sums = float_totals(row, weights, 0)[row]
            np.divide(weights, sums, out=probs[shared:], where=sums > 0)
        return Estimate(probs, concentrations)

    def _own_counts(self, totals: Floats) -> Floats:
        return np.where(self.parameters.row_sums(totals) < UNSEEN, 0.0, totals)[self.parameters.shared :]
