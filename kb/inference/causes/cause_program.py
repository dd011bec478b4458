"""A program that gives the posteriors which a search over the sets of causes has found."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.inference import cost
from prmkb.inference.causes.stages import Found, Stages
from prmkb.inference.causes.symptoms import Symptoms, symptoms_of
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.program import Program
from prmkb.inference.sparse.bounded_sums import ROUNDING, margins_of
from prmkb.inference.subproblem import Refused


class CauseProgram(Program):
    def __init__(self, problem: Problem, search: Callable[[Stages], Found | None]) -> None:
        """`search` goes through the stages, and returns the one that will do, if any."""
        self._problem, self._search = problem, search
        self._first_run: Solution | None = None
        self.spent = 0.0
        self.searched = 0.0
        """The part of those seconds that went into the search itself."""

    def planned(self) -> "CauseProgram | None":
        """Search under the problem's own values. Return itself if the answer will do."""
        factors = self._problem.factors
        if not (solution := self._searched(factors.values)):
            return None
        self._first_run, self.exact = solution, solution.exact
        self.cost = Cost(self.spent + cost.RUN, variables=len(factors.sizes), searched=self.spent)
        return self

    def stages(self) -> list[Stage]:
        variables, steps = len(self._problem.factors.sizes), round(self.spent / cost.CAUSE_STEP)
        return [Stage("cause search", "numpy", variables, variables, 0, variables, steps)]

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        factors, outputs = self._problem.factors, self._problem.outputs
        if not (
            found := self._first_run if np.array_equal(values, factors.values) else self._searched(values)
        ):
            raise Refused(TooWide(Cost(2 * self.spent), at_least=True))
        solution = replace(found, beliefs=found.beliefs.copy(), margins=found.margins.copy())
        if weights:
            by_variable, asked = np.zeros(len(factors.sizes)), outputs.scopes.variable
            by_variable[factors.scopes.variable] = np.broadcast_to(weights.others, len(factors))[
                factors.scopes.owner
            ]
            solution.beliefs[outputs.cells()] *= by_variable[asked].repeat(factors.sizes[asked])
        return solution

    def _searched(self, values: Floats) -> Solution | None:
        self.spent += cost.PLAN + cost.VARIABLE * len(self._problem.factors)
        if not (symptoms := symptoms_of(self._problem, values)):
            return None
        stages = Stages(symptoms)
        found = self._search(stages)
        self.spent += stages.spent
        self.searched += stages.spent
        return self._solution(symptoms, found) if found else None

    def _solution(self, symptoms: Symptoms, found: Found) -> Solution:
        problem, cells = self._problem, self._problem.outputs.cells()
        solution = Solution(
            0.0, np.zeros(problem.output_cells), exact=found.is_exact, proved=not found.is_drawn
        )
        solution.add_scales(np.log(found.kept), symptoms.owner)
        solution.add_scales(symptoms.log_scales, np.arange(len(problem.factors)))
        solution.beliefs[cells] = found.probs
        if found.error.any():
            margins = margins_of(found.probs, found.error[symptoms.output_component])
            solution.margins = np.zeros(problem.output_cells)
            solution.margins[cells] = margins + ROUNDING * found.probs
        return solution
