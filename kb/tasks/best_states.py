"""`batch --best`: the likeliest joint state of the targets, for each row."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, offsets, ranges
from prmkb.engine.case_plans import CasePlan
from prmkb.engine.pipeline import Pipeline
from prmkb.inference.problem import Solution
from prmkb.inference.subproblem import Subproblem


class BestStates:
    """The targets that no column touches are independent of the others, so they are solved once."""

    def __init__(
        self, pipeline: Pipeline, fixed: Subproblem, cases: CasePlan, touched: Bools, sizes: Ints
    ) -> None:
        """`touched` and `sizes` are of the targets. The touched ones are the outputs of the `cases`, and the
        others those of `fixed`."""
        self._sizes, self._varies = sizes, touched.repeat(sizes)
        self._may_guess = pipeline.settings.approximate
        self._fixed = pipeline.exactly_or(
            lambda: pipeline.prepare(_maximising(fixed), need_log_z=False).run().beliefs,
            lambda: np.full((~self._varies).sum(), np.nan),
        )
        self._plan = pipeline.prepare_cases(
            _maximising(cases.subproblem), cases.columns, cases.count, cases.decides
        )

    def states(self, likelihoods: Floats, marginals: Floats, solution: Solution) -> Floats:
        """Return the position of each target's state, with a column for each case.

        Where that is too wide, it is NaN. If an approximation is allowed it is the likeliest state of each
        target alone, and the `solution` is marked as inexact.
        """
        weights = np.empty(marginals.shape)
        weights[self._varies] = self._plan.run(likelihoods).beliefs
        weights[~self._varies] = self._fixed[:, None]
        opens = offsets(self._sizes)[:-1]
        if self._may_guess and np.isnan(weights).any():
            weights, solution.exact = np.where(np.isnan(weights), marginals, weights), False
        is_best = weights == np.maximum.reduceat(weights, opens).repeat(self._sizes, axis=0)
        return np.fmin.reduceat(np.where(is_best, ranges(0, self._sizes)[:, None], np.nan), opens)


def _maximising(subproblem: Subproblem) -> Subproblem:
    maximised = subproblem.network.mark(subproblem.outputs.variable)
    return replace(subproblem, settings=subproblem.settings.exactly, maximised=maximised)
