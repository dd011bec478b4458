"""Planning a problem that has parfactors or wide aggregates: reductions that count, and then an ordinary
plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, marks
from prmkb.graph.factors import Scopes
from prmkb.inference.aggregates import decompose
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.elimination import Elimination, plan_elimination
from prmkb.inference.factor_graph import Uncounted
from prmkb.inference.problem import Problem, Program, Solution, Weights
from prmkb.inference.sampling import draw_posterior
from prmkb.inference.settings import Settings
from prmkb.lifted.counting.bundles import bundle_up
from prmkb.lifted.counting.parfactors import Powered, most_histograms
from prmkb.lifted.counting.reduction import Counts, Reduction
from prmkb.lifted.counting.results import Replaced, Tabulated, replaceable

if TYPE_CHECKING:
    from prmkb.lifted.counting.reweighting import Reweighted

Planner = Callable[[Problem, Ints], Program | TooWide]
"""Plans a problem that has nothing to count, given the original factor in whose name each of its own goes."""
FEW_HISTOGRAMS = 40
DOUBTFUL_SECONDS = 2.0
"""If a plan that convolves takes longer, one with trees of small tables is tried too."""


@dataclass(frozen=True, eq=False)
class Counting:
    """A plan whose reductions each solve the next smaller problem, down to the `rest`, which has no counts.
    If `worlds` is not zero, so many are drawn."""

    reductions: Sequence[Reduction]
    rest: Program
    worlds: int
    seed: Sequence[int]

    @property
    def cost(self) -> Cost:
        costs = [*(each.cost for each in self.reductions), self.rest.cost]
        return replace(sum(costs, Cost()), bytes=sum(each.bytes for each in costs))

    @property
    def remainder(self) -> Scopes:
        return self.rest.remainder

    def stages(self) -> list[Stage]:
        return [stage for each in self.reductions for stage in each.stages()] + self.rest.stages()

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        rng = np.random.default_rng(self.seed).spawn(1)[0] if self.worlds else None

        def solved(depth: int, values: Floats, weights: Weights | None) -> Solution:
            if depth == len(self.reductions):
                if rng and isinstance(self.rest, Elimination):
                    return draw_posterior(self.rest, values, self.worlds, rng)
                return self.rest.solve(values, weights)
            origin, passed = self.reductions[depth].origin, weights
            if weights and isinstance(weights.others, np.ndarray):
                passed = replace(weights, others=weights.others[origin])

            def inner(values: Floats) -> Solution:
                solution = solved(depth + 1, values, passed)
                solution.scale_owner = np.append(origin, -1)[solution.scale_owner]
                return solution

            return self.reductions[depth].solve(values, weights, rng, inner)

        return solved(0, values, weights)


class CountingPlanner:
    """Plans a problem together with the parfactors and wide aggregates that are still `uncounted` in it."""

    def __init__(
        self,
        problem: Problem,
        uncounted: Uncounted,
        settings: Settings,
        planner: Planner,
        worlds: int,
        seed: Sequence[int],
    ) -> None:
        self._uncounted, self._settings, self._planner = uncounted, settings, planner
        self._worlds = worlds
        self._seed = seed
        self._given = Counts(problem, uncounted.folding, uncounted.anchor)
        self._least = settings.strategy.least_counted

    def exact(self) -> Counting | TooWide:
        """Return the cheapest exact plan that is found.

        Parfactors become aggregates, and members are bundled for as long as any can be. The aggregates that
        are left get trees of small tables. If that plan is slow, one with only such trees is tried too.
        """
        steps, refusals = self.powered(), list[TooWide]()
        if isinstance(steps, TooWide):
            return steps
        may_tabulate, powers = self._may_tabulate(self._counts(steps)), len(steps)
        while True:
            counts = self._counts(steps)
            if (chosen := replaceable(counts)).any():
                _extend(steps, Replaced(counts, chosen))
            elif (chosen := counts.folding.free < 2).any():
                if isinstance(found := self._tabulated(counts, chosen), TooWide):
                    return found
                _extend(steps, found)
            elif len(counts.folding) and (
                bundled := bundle_up(counts, self._least, self._settings, bool(self._worlds))
            ):
                if isinstance(bundled, TooWide):
                    refusals.append(bundled)
                    break
                _extend(steps, bundled)
            else:
                break
        has_rival, plans = may_tabulate and len(steps) > powers, [self.finished(steps)]
        if has_rival and (isinstance(plans[0], TooWide) or plans[0].cost.seconds > DOUBTFUL_SECONDS):
            plans.append(first if isinstance(first := self.powered(), TooWide) else self.finished(first))
        if fitting := [plan for plan in plans if isinstance(plan, Counting)]:
            return min(fitting, key=lambda plan: plan.cost.seconds)
        return (refusals or [plan for plan in plans if isinstance(plan, TooWide)])[0]

    def approximate(self, seconds: float) -> "Counting | Reweighted | TooWide":
        """Return a plan that takes about so many seconds.

        If the parfactors have many histograms, worlds are sampled and reweighted. Otherwise everything
        becomes tables, to which the usual approximation applies.
        """
        from prmkb.lifted.counting.reweighting import Reweighted

        def exactly(problem: Problem, draws: bool) -> Counting | TooWide:
            def planner(problem: Problem, _: Ints) -> Elimination | TooWide:
                return plan_elimination(problem, self._settings, keep_messages=draws)

            rest = replace(self._uncounted, parfactors=[])
            return CountingPlanner(problem, rest, self._settings, planner, int(draws), self._seed).exact()

        if most_histograms(self._uncounted, self._given.problem.factors.sizes) > FEW_HISTOGRAMS:
            sampled = Reweighted(
                self._given.problem, self._uncounted, exactly, seconds, self._seed, self._worlds
            )
            if not sampled.refusal:
                return sampled
        # As the model's own tables, those that stand for its factors and aggregates may pass `max_table`.
        self._settings = replace(self._settings, budget=replace(self._settings.budget, max_table=np.inf))
        first = self.powered()
        return first if isinstance(first, TooWide) else self.finished(first, for_elimination=False)

    def powered(self) -> list[Reduction] | TooWide:
        """Return the step that takes the place of the parfactors, if there are any."""
        given, uncounted, folding = self._given, self._uncounted, self._given.folding
        if not uncounted.parfactors:
            return []
        wide = marks(len(uncounted.states), folding.select(folding.reach >= self._least).input)
        step = Powered(given, uncounted.parfactors, uncounted.states, wide, self._settings.budget)
        return step.refusal or [step]

    def finished(self, steps: list[Reduction], for_elimination: bool = True) -> Counting | TooWide:
        """Give the aggregates that are left their trees, and plan the rest."""
        if left := len(self._counts(steps).folding):
            last = self._tabulated(self._counts(steps), np.ones(left, bool), for_elimination)
            if isinstance(last, TooWide):
                return last
            _extend(steps, last)
        origin = np.arange(len(self._given.problem.factors))
        for step in steps:
            origin = origin[step.origin]
        rest = self._planner(self._counts(steps).problem, origin)
        if isinstance(rest, TooWide):
            return rest
        plan = Counting(steps, rest, self._worlds, self._seed)
        passed = for_elimination and self._settings.budget.exceeded(plan.cost)
        return TooWide(plan.cost, self._given.folding.variable[:1]) if passed else plan

    def _may_tabulate(self, counts: Counts) -> bool:
        """Say whether trees of tables might fit in memory. With r running states, the last table of a tree
        has about r³ / 4 cells."""
        return float(counts.folding.reach.max(initial=0)) ** 3 < self._settings.budget.table_bytes

    def _counts(self, steps: Sequence[Reduction]) -> Counts:
        """Return what is left to solve after some steps."""
        return steps[-1].rest if steps else self._given

    def _tabulated(self, counts: Counts, chosen: Bools, for_elimination: bool = True) -> Tabulated | TooWide:
        problem = counts.problem
        kept = problem.kept.variable if for_elimination else None
        trees = decompose(counts.folding.select(chosen), problem.factors, kept, self._settings.budget)
        return trees if isinstance(trees, TooWide) else Tabulated(counts, chosen, trees)


def _extend(steps: list[Reduction], step: Reduction) -> None:
    """Add a step, and free the problem that it reduced: a copy of every factor's scope."""
    if steps:
        del steps[-1].rest
    steps.append(step)
