"""Where each lifted reduction applies. The planner tries these functions in turn.

Each returns the reductions to make, or none if it does not apply, or why they do not fit the budget. Each
imports its code only once it applies, so that a small query starts quickly.
"""

from dataclasses import replace

import numpy as np

from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import TooWide
from prmkb.inference.problem import Problem
from prmkb.inference.reduction import Reduction
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Context

MIN_INDIVIDUALS = 12
"""Fewer interchangeable members are not worth counting by histograms."""
Reductions = list[Reduction] | TooWide


def power_parfactors(problem: Problem, context: Context) -> Reductions:
    """Turn each parfactor into aggregates for the histograms of its members, and a table of powers."""
    if not problem.uncounted or not problem.uncounted.parfactors:
        return []
    from prmkb.lifted.counting.parfactors import Powered

    powered = Powered(problem, problem.uncounted, context.settings)
    return powered.refusal or [powered]


def follow_histograms(problem: Problem, context: Context) -> Reductions:
    """Count interchangeable members that each meet their population many times, as at every time step."""
    is_forced = context.settings.strategy.forced == "histograms"
    if _has_parfactors(problem) or not (is_forced or problem.uncounted or len(problem.step)):
        return []
    least = 2 if is_forced else MIN_INDIVIDUALS
    is_read = problem.uncounted and problem.uncounted.aggregation.free.max() >= least
    if not is_read and np.bincount(problem.factors.scopes.variable).max(initial=0) < least:
        return []
    from prmkb.lifted.counting.histogram_trees import HistogramTrees
    from prmkb.lifted.counting.interchangeable import find_groups

    if not (groups := find_groups(problem, context.instance, least, only_tangled=not is_forced)):
        return []
    trees = HistogramTrees.of(problem, groups, context.settings)
    if isinstance(trees, TooWide):
        return trees
    return [trees] if trees else []


def convolve_members(problem: Problem, context: Context) -> Reductions:
    """Sum out the members of wide aggregates by convolution, for as long as any can be."""
    if not problem.uncounted or _has_parfactors(problem):
        return []
    from prmkb.lifted.counting.aggregate_results import Replaced, Tabulated, replaceable
    from prmkb.lifted.counting.bundles import bundle_up

    steps: list[Reduction] = []
    while uncounted := problem.uncounted:
        step: Reduction | TooWide | None
        if (chosen := replaceable(problem, uncounted.aggregation)).any():
            step = Replaced(problem, uncounted, chosen)
        elif (chosen := uncounted.aggregation.free < 2).any():
            step = Tabulated.of(problem, chosen, context.settings.budget)
        else:
            step = bundle_up(problem, uncounted, context.settings)
        if isinstance(step, TooWide) and not steps:
            return step
        if not isinstance(step, Reduction):
            break
        if steps:
            del steps[-1].rest  # it holds a copy of every factor's scope
        steps.append(step)
        problem = step.rest
    return steps


def tabulate_aggregates(problem: Problem, context: Context, guided: bool = True) -> Reductions:
    """Give every aggregate that is left a tree of small tables."""
    if not problem.uncounted or _has_parfactors(problem):
        return []
    from prmkb.lifted.counting.aggregate_results import Tabulated

    every = np.ones(len(problem.uncounted.aggregation), bool)
    trees = Tabulated.of(problem, every, context.settings.budget, guided)
    return trees if isinstance(trees, TooWide) else [trees]


def share_work(problem: Problem, context: Context) -> Reductions:
    """Eliminate the inner variables of like instances, and then of patterns, once for all of them."""
    if context.settings.strategy.forced == "sharing" and context.settings.method == "auto":
        context = replace(context, settings=replace(context.settings, method="sve"))
    settings = context.settings
    if problem.uncounted or settings.method == "ve":
        return []
    if settings.method == "auto" and not _sharing_may_pay(problem, context):
        return []
    from prmkb.lifted.sharing import Sharing

    sharing = Sharing.of(problem, context)
    if not sharing.stages and settings.method == "auto":
        return []
    return [*sharing.stages.values(), sharing.powers]


def sharing_overhead(settings: Settings) -> float:
    """Return the seconds that a stage of shared work costs, however little there is to share."""
    if settings.engine == "numpy" or settings.shared_tables:
        return cost.SHARING
    return cost.SHARING + cost.SQL_PLAN + 4 * cost.SQL_ROUND


def _sharing_may_pay(problem: Problem, context: Context) -> bool:
    """Estimate from sizes alone whether sharing could save more than looking for it costs."""
    factors, settings = problem.factors, context.settings
    repeated = factors.scopes.cells(factors.sizes).sum() - len(factors.values)
    if repeated <= 0:
        return False
    cell = cost.TABLE_CELL * (cost.SQL_VISIT / cost.VISIT if settings.engine == "sql" else 1)
    needed = sharing_overhead(settings) + cost.SIGNATURE * len(factors) - cell * repeated * problem.runs
    if cost.VARIABLE / 2 * len(factors) > needed:
        return True
    if len(problem.step) or repeated > cost.SMALL_TABLE * len(factors):
        return False
    if cost.INNER_VARIABLE * len(factors) <= needed:
        return False
    return cost.INNER_VARIABLE * _count_inner(context.network) > needed


def _count_inner(network: GroundNetwork) -> int:
    """Count the variables that have no finding, and that no other instance reads."""
    arcs, instance = network.arcs, network.variables.instance
    read_by_others = arcs.parent[instance[arcs.parent] != instance[arcs.child]]
    return len(network) - int(network.mark(read_by_others, network.findings.variable).sum())


def _has_parfactors(problem: Problem) -> bool:
    return bool(problem.uncounted and problem.uncounted.parfactors)
