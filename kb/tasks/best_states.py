"""`batch --best`: the likeliest joint state of the targets, for each row."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, offsets, ranges
from prmkb.inference.problem import Solution
from prmkb.inference.subproblem import Refused, Subproblem
from prmkb.planning.case_plans import CompiledCases, Decide
from prmkb.planning.planner import compile_query


class BestStates:
    """The targets that no column touches are independent of the others, so they are solved once."""

    def __init__(
        self,
        fixed: Subproblem,
        live: Subproblem,
        columns: Ints,
        cases: int,
        touched: Bools,
        sizes: Ints,
        decide: Decide | None,
    ) -> None:
        """`touched` and `sizes` are of the targets. The touched ones are the outputs of `live`."""
        self._sizes, self._varies, self._may_guess = sizes, touched.repeat(sizes), live.settings.approximate
        compiled = compile_query(replace(_maximising(fixed), need_log_z=False))
        if compiled.refusal and not self._may_guess:
            raise Refused(compiled.refusal)
        self._fixed = np.full((~self._varies).sum(), np.nan) if compiled.refusal else compiled.run().beliefs
        self.compiled = CompiledCases(_maximising(live), columns, cases, decide)

    def states(self, likelihoods: Floats, marginals: Floats, solution: Solution) -> Floats:
        """Return the position of each target's state, with a column for each case.

        Where that is too wide, it is NaN. If an approximation is allowed it is the likeliest state of each
        target alone, and the `solution` is marked as inexact.
        """
        weights = np.empty(marginals.shape)
        weights[self._varies], weights[~self._varies] = (
            self.compiled.run(likelihoods).beliefs,
            self._fixed[:, None],
        )
        opens = offsets(self._sizes)[:-1]
        if self._may_guess and np.isnan(weights).any():
            weights, solution.exact = np.where(np.isnan(weights), marginals, weights), False
        is_best = weights == np.maximum.reduceat(weights, opens).repeat(self._sizes, axis=0)
        return np.fmin.reduceat(np.where(is_best, ranges(0, self._sizes)[:, None], np.nan), opens)


def _maximising(subproblem: Subproblem) -> Subproblem:
    exact = replace(subproblem.settings, approximate=False)
    return replace(subproblem, settings=exact, maximised=subproblem.network.mark(subproblem.outputs.variable))
