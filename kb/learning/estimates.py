"""From counts to tables: the whole of counting, and the M-step of EM."""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Bools, Floats, distinct, dot, float_totals
from prmkb.errors import PrmkbError
from prmkb.graph.factors import log
from prmkb.learning.parameters import UNSEEN, Parameters


@dataclass(frozen=True)
class Estimate:
    probs: Floats
    concentrations: Floats
    """For each class's table, how many cases it is worth to an instance's own: 0 if there are none yet."""


class Estimator:
    """The M-step, in which each row of a table is normalised from these weights.

    A class's cell: count + earlier count + prior + trust · written number.

    An instance's own cell: count + earlier count + concentration · the class's cell.

    The cells of undirected factors are left as they are.
    """

    def __init__(self, parameters: Parameters, prior: float, trust: float, add: bool, zeros: bool) -> None:
        """With `zeros`, a cell that is zero gets no prior."""
        self.parameters, shared = parameters, parameters.shared
        self._earlier = parameters.counts * add
        if len(lost := np.flatnonzero(self._earlier < 0)):
            name = parameters.selection.name(parameters.selection.ties[parameters.block_of(lost[0])])
            message = f"{name} was learned without keeping its counts, so nothing can be added to them"
            raise PrmkbError(message, hint="run `fit` on all the data once, without --add.")
        possible: Bools = parameters.directed & ((parameters.probs > 0) | (not zeros))
        self._pseudo = ((prior + trust * parameters.written) * possible)[:shared]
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
        """Return an estimate with the unseen rows as they were before the fit, if that changes any."""
        parameters = self.parameters
        original = parameters.probs[parameters.shared_cell]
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
        probs, concentrations = class_probs[parameters.shared_cell], np.zeros(len(parameters.selection.ties))
        if shared == len(probs):
            return Estimate(probs, concentrations)
        from prmkb.learning.shrinkage import concentration

        sums = parameters.row_sums(totals)
        counts, means = np.where(sums < UNSEEN, 0.0, totals)[shared:], probs[shared:]
        row = parameters.row[shared:] - parameters.row[shared]
        for block in distinct(parameters.shared_block[len(concentrations) :]).tolist():
            ours = slice(*self._blocks.searchsorted([block, block + 1]))
            rows = float_totals(row[ours], counts[ours], 0)
            concentrations[block] = concentration(counts[ours], variances[shared:][ours], means[ours], rows)
        weights = counts + concentrations[self._blocks] * means
        probs[shared:] = weights / float_totals(row, weights, 0)[row]
        return Estimate(probs, concentrations)
