"""Choosing how to solve one problem: two lists, and one comparison of costs.

A *reduction* turns a problem into a smaller one, and a *solver* makes a program for a problem. Any reductions
may be followed by any solver. They are tried in the order of the lists, until a program is so cheap that no
other could be worth its search.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from prmkb.base.arrays import NO_INTS
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.causes.cause_solver import CauseSolver
from prmkb.inference.cost import Cost, TooWide, is_narrow
from prmkb.inference.diagrams.diagram_solver import DiagramSolver
from prmkb.inference.elimination.variable_elimination import EliminationSolver
from prmkb.inference.problem import Problem
from prmkb.inference.program import Program, Solver
from prmkb.inference.reduction import Reduced, Reduction
from prmkb.inference.sparse.sparse_solver import SparseSolver
from prmkb.inference.subproblem import Context
from prmkb.lifted import reducers

Reducer = Callable[[Problem, Context], Sequence[Reduction] | TooWide]
Planned = Program | TooWide

REDUCTIONS: dict[str, Reducer] = {
    "parfactors": reducers.power_parfactors,
    "histograms": reducers.follow_histograms,
    "convolution": reducers.convolve_members,
    "trees": reducers.tabulate_aggregates,
    "sharing": reducers.share_work,
}
SOLVERS: list[type[Solver]] = [EliminationSolver, DiagramSolver, SparseSolver, CauseSolver]

WIDE_TABLE = 1 << 20
"""With a larger table after a reduction, the problem is planned without that reduction too."""


def cheapest(problem: Problem, context: Context) -> Planned:
    """Return the cheapest exact program that is found, or else why none fits the budget."""
    if len(problem.flipped):  # no reduction keeps the worlds before and after an action apart
        return (None if problem.uncounted else _solved(problem, context, None)) or TooWide(Cost(math.inf))
    without = context.settings.strategy.without
    return _reduced(problem, context, [name for name in REDUCTIONS if name not in without])


def cheapest_for_mesh(problem: Problem, context: Context) -> Planned | None:
    """Do as `cheapest` for a problem with a mesh. Return None if no solver takes it."""
    return _solved(problem, context, None)


def cheaper(one: Planned | None, other: Planned | None) -> Planned | None:
    """Return the program that takes less time to run. Of two refusals, return the one that is nearer to a
    plan, where an estimate that gave up early counts as further."""

    def rank(plan: Planned) -> tuple[int, float]:
        if isinstance(plan, TooWide):
            return 2 if plan.at_least else 1, plan.cost.seconds
        return 0, plan.cost.to_run

    return min(filter(None, (one, other)), key=rank, default=None)


def _reduced(problem: Problem, context: Context, names: list[str]) -> Planned:
    """Try each of the named reductions, followed by any of the later ones, and last none at all."""
    best: Planned | None = None
    for number, name in enumerate(names):
        steps = REDUCTIONS[name](problem, context)
        if isinstance(steps, TooWide):
            best = cheaper(best, steps)
        elif steps:
            factors = steps[-1].rest.factors
            added = len(factors.values) - len(problem.factors.values)
            context.effort.spent["reducing"] += cost.VARIABLE * len(factors) + cost.LOG_CELL / 4 * max(
                added, 0
            )
            rest = _reduced(steps[-1].rest, context.after(problem, steps), names[number + 1 :])
            best = cheaper(best, _together(problem, steps, rest, context.settings.budget))
            if isinstance(best, Program):
                if name == context.settings.strategy.forced or _is_settled(best.cost):
                    return best
                problem = replace(
                    problem, max_search=min(problem.max_search, cost.SEARCH_SHARE * best.cost.seconds)
                )
    if not problem.uncounted:
        best = _solved(problem, context, best)
    assert best, "the trees of aggregates cannot be switched off, nor can every solver"
    return best


def _solved(problem: Problem, context: Context, best: Planned | None) -> Planned | None:
    """Return the best of what the solvers find, and of the `best` so far."""
    settings, forced = context.settings, context.settings.strategy.forced
    solvers = [
        solver(problem, settings, context.effort)
        for solver in sorted(SOLVERS, key=lambda solver: solver.name != forced)
        if solver.name not in settings.strategy.without
        and (solver.takes_meshes or not problem.mesh)
        and solver.supports(problem, settings)
    ]
    for hurry in [True, False] if len(solvers) > 1 else [False]:
        for solver in solvers:
            found = solver.plan(best.cost.to_run if isinstance(best, Program) else math.inf, hurry)
            best = cheaper(best, found)
            if isinstance(found, Program) and solver.name == forced:
                return found
            if isinstance(best, Program) and is_narrow(best.cost):
                return best
    return best


def _together(problem: Problem, steps: Sequence[Reduction], rest: Planned, budget: Budget) -> Planned:
    """Return the program that makes some reductions and then runs the `rest`, if all that fits."""
    if isinstance(rest, TooWide):
        for step in reversed(steps):
            rest = step.blamed(rest)
        return rest
    program = Reduced(steps, rest)
    if budget.exceeded(program.cost):
        return TooWide(
            program.cost, problem.uncounted.aggregation.variable[:1] if problem.uncounted else NO_INTS
        )
    return program


def _is_settled(estimate: Cost) -> bool:
    """Say whether planning without a reduction could not be worth its time."""
    return estimate.largest <= WIDE_TABLE or is_narrow(estimate)
