"""Many cases through one plan, one after another.

Each case fills the likelihoods of its columns, and runs the plan. So any solver serves, and one that is
costly to make but cheap to run, such as a decision diagram, is made only once.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.graph.factors import Scopes
from prmkb.inference import cost
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Compiler, Outline, Subproblem

CASES_PER_RUN = 256
"""So many are handed over at a time, so that progress shows."""


class CasesInTurn:
    """A subproblem with an extra factor over each of some `scopes`. It has the methods of `CaseAxis`."""

    cases_per_run = CASES_PER_RUN

    def __init__(self, subproblem: Subproblem, scopes: Scopes, cases: int, compiler: Compiler) -> None:
        self._subproblem, self._cases = subproblem, max(cases, 1)
        self.compiled = compiler(
            replace(
                subproblem.with_blank_factors(scopes),
                settings=subproblem.settings.exactly,
                runs=subproblem.runs * self._cases,
                divisible=False,
            )
        )

    def outline(self, cases: int) -> Outline:
        """Return the plan and the cost of one pass over so many cases."""
        outline = Outline()
        outline.add(self.compiled.outline(), cases)
        whole = self.compiled.cost.times(cases / self._cases / self._subproblem.runs)
        outline.cost = replace(whole, seconds=whole.seconds + cost.CASE_IN_TURN * cases)
        return outline

    def run(
        self, tables: list[Floats], probs: Floats | None = None, weights: Floats | None = None
    ) -> Solution:
        """Do as `CaseAxis.run`."""
        own = self._subproblem.network.tables.probs if probs is None else probs
        likelihoods = np.vstack(tables)
        values = np.append(own, likelihoods[:, 0])
        whole = Solution(0.0, gradients=np.full(len(own) if self._subproblem.wanted else 0, -np.inf))
        beliefs, log_z = [], []
        for case, column in enumerate(likelihoods.T):
            values[len(own) :] = column
            solution = self.compiled.run(values, None if weights is None else Weights(others=weights[case]))
            beliefs.append(solution.beliefs)
            log_z.append(solution.log_z)
            if self._subproblem.wanted and not solution.impossible:
                np.logaddexp(whole.gradients, solution.gradients[: len(own)], out=whole.gradients)
        whole.beliefs, whole.log_remainder = np.column_stack(beliefs), np.array([log_z])
        return whole
