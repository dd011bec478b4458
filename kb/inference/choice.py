"""Choosing between the kinds of exact plan: elimination, and for wide logic a decision diagram."""

import math
from collections.abc import Callable
from dataclasses import replace

from prmkb.base.arrays import Ints
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.diagrams.logic import Logic
from prmkb.inference.problem import Problem, Program
from prmkb.inference.settings import Settings

NARROW_TABLE = 4096
WORTH_AVOIDING = 0.02
"""If its width costs a plan more seconds than this, another kind of plan may be cheaper."""
QUICK_SEARCH, QUICK_DIAGRAM = 0.005, 4.0
"""The seconds for a first order, and for diagrams before the search for an order goes on."""

Eliminator = Callable[[Problem], Program | TooWide]


def is_narrow(estimate: Cost) -> bool:
    due_to_width = estimate.seconds - cost.PLAN - 4 * cost.VARIABLE * estimate.variables
    return estimate.largest <= NARROW_TABLE or due_to_width < WORTH_AVOIDING


class Chooser:
    """It serves all the parts of one subproblem, which share the time for diagrams that come to nothing."""

    def __init__(self, settings: Settings, seconds: float) -> None:
        """All tries together may take so many `seconds`."""
        self._settings, self._seconds = settings, min(seconds, settings.budget.wait or cost.MAX_DIAGRAM)

    def plan(self, problem: Problem, child: Ints, eliminate: Eliminator) -> Program | TooWide:
        """Return the cheapest plan that is found. `child` is as in `FactorGraph`."""
        wish = self._settings.strategy.diagrams
        if wish == "never" or not Logic.can_express(problem):
            return eliminate(problem)
        found = eliminate(replace(problem, max_search=min(problem.max_search, QUICK_SEARCH)))
        if wish == "auto" and not isinstance(found, TooWide) and is_narrow(found.cost):
            return found
        if not (logic := Logic.of(problem, child, however_few_gates=wish == "always")):
            return eliminate(problem)

        from prmkb.inference.diagrams.program import Search

        search = Search(logic, self._settings.budget)
        diagram = search.within(self._seconds if wish == "always" else min(self._worth(found), QUICK_DIAGRAM))
        if not diagram:
            found = eliminate(problem)
            diagram = search.within(self._worth(found))
        self._seconds -= 0 if diagram else search.spent
        return diagram if diagram and not self._settings.budget.exceeded(diagram.cost) else found

    def _worth(self, found: Program | TooWide) -> float:
        """Return the seconds that it pays to spend on diagrams. Whoever asks for SQL gets it if it fits."""
        saved = (
            math.inf if isinstance(found, TooWide) else found.cost.seconds * (self._settings.engine != "sql")
        )
        return min(saved, self._seconds)
