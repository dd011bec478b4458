"""When to try a decision diagram: for a problem that is mostly logic, and too wide to eliminate cheaply."""

import math
from typing import TYPE_CHECKING

from prmkb.base.arrays import marks
from prmkb.base.lazy import cached_property
from prmkb.inference import cost
from prmkb.inference.joint_maximum import MaximumOfJoint
from prmkb.inference.problem import Problem
from prmkb.inference.program import Program, Solver
from prmkb.inference.reduction import Reduced, Reduction
from prmkb.inference.settings import Settings

if TYPE_CHECKING:
    from prmkb.inference.diagrams.order_search import Search

MAX_JOINT_CELLS = 1 << 12
"""A marginal MAP is read from the joint table of its targets, and each cell of that takes a diagram."""


class DiagramSolver(Solver):
    """The size of a diagram is known only once it is built, so it is tried for as long as that may pay."""

    name = "diagram"

    @staticmethod
    def supports(problem: Problem, settings: Settings) -> bool:
        if problem.maximised.any() and problem.wanted.any():  # a diagram has no derivatives of a maximum
            return False
        factors = problem.factors
        has_logic = _is_needed(problem, settings) or not factors.values.all()
        return has_logic and bool(
            len(problem.child) and len(factors.scopes.variable) and not len(problem.kept.variable)
        )

    def plan(self, rival_seconds: float, hurry: bool) -> Program | None:
        budget = self.settings.budget
        is_forced = _is_needed(self.problem, self.settings)
        if (self.settings.engine == "sql" and rival_seconds < math.inf) or not self._search:
            return None  # whoever asks for SQL gets it if it fits
        search, reductions = self._search
        before = search.spent
        unused = min(self.effort.left, (budget.wait or cost.MAX_DIAGRAM) - self.effort.spent[self.name])
        seconds = min(
            before + unused, rival_seconds, cost.QUICK_DIAGRAM if hurry and not is_forced else math.inf
        )
        diagram = search.within(seconds)
        if diagram is None:  # otherwise the time is part of its cost
            self.effort.spent[self.name] += search.spent - before
        if diagram is None or budget.exceeded(diagram.cost):
            return None
        return Reduced(reductions, diagram) if reductions else diagram

    @cached_property
    def _search(self) -> "tuple[Search, list[Reduction]] | None":
        """The search, and what must be done to the problem before it. None if no diagram can serve."""
        from prmkb.inference.diagrams.logic import Logic

        problem, is_forced = self.problem, _is_needed(self.problem, self.settings)
        if not Logic.can_express(problem) or not (logic := Logic.of(problem, however_few_gates=is_forced)):
            return None
        reductions: list[Reduction] = []
        if problem.is_mixed:
            # A maximised gate is a function of the targets, so it may as well be summed.
            is_target = marks(len(logic.free), problem.outputs.scopes.variable)
            if len(problem.wanted) or (problem.maximised & logic.free & ~is_target).any():
                return None
            if not (joint := MaximumOfJoint.of(problem, logic.component, MAX_JOINT_CELLS)):
                return None
            logic, reductions = Logic(joint.rest), [joint]
        from prmkb.inference.diagrams.order_search import Search

        return Search(logic, self.settings.budget), reductions


def _is_needed(problem: Problem, settings: Settings) -> bool:
    """Say whether a diagram is to be tried however little logic there is."""
    return settings.strategy.forced == DiagramSolver.name or bool(len(problem.flipped))
