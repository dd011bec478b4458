"""The plan for a problem that no exact program fits, if an approximation is allowed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from prmkb.inference import cost
from prmkb.inference.approximate.approximation import Approximation
from prmkb.inference.approximate.measured import Measured
from prmkb.inference.causes.cause_program import CauseProgram
from prmkb.inference.causes.cause_solver import CauseSolver
from prmkb.inference.causes.stages import Found, Stages
from prmkb.inference.cost import TooWide
from prmkb.inference.factorising.factor_graph import Uncounted
from prmkb.inference.problem import Problem
from prmkb.inference.program import Program
from prmkb.inference.reduction import Reduced, Reduction
from prmkb.inference.subproblem import Context
from prmkb.lifted import reducers
from prmkb.planning.choice import Planned, cheapest

FEW_HISTOGRAMS = 40
"""Parfactors with so few become ordinary tables."""


def approximation(
    problem: Problem, context: Context, seconds: float, seed: Sequence[int], measured: bool
) -> Planned:
    """Return a program that takes about so many `seconds`. If its derivatives are `measured`, they have
    margins.

    A search over rare causes comes first, if it can give narrow margins. Where parfactors have many
    histograms, worlds are sampled without them and reweighted. Otherwise all becomes tables, for propagation
    and sampling.
    """
    if problem.uncounted and (sampled := _reweighted(problem, problem.uncounted, context, seconds, seed)):
        return sampled
    if "causes" not in context.settings.strategy.without and CauseSolver.supports(problem, context.settings):
        search = CauseProgram(problem, partial(_if_rare, seconds=cost.CAUSES_SHARE * seconds, seed=seed))
        if search.planned():
            return search
        seconds = max(seconds - search.searched, (1 - cost.CAUSES_SHARE) * seconds)
    # As the model's own tables, those that stand for its factors and aggregates may pass `max_table`.
    roomy = replace(context, settings=context.settings.with_budget(max_table=math.inf))
    steps = list[Reduction]()
    for reduce in (reducers.power_parfactors, partial(reducers.tabulate_aggregates, guided=False)):
        if isinstance(found := reduce(problem, roomy), TooWide):
            return found
        for step in found:
            steps.append(step)
            problem = replace(step.rest, child=np.full(len(step.rest.factors), -1))
    if not len(problem.factors.scopes.variable):
        return (
            program if isinstance(program := cheapest(problem, context), TooWide) else Reduced(steps, program)
        )
    approximate = partial(Approximation, settings=context.settings, seconds=seconds, seed=seed)
    return Reduced(steps, Measured(problem, approximate) if measured else approximate(problem))


def _if_rare(stages: Stages, seconds: float, seed: Sequence[int]) -> Found | None:
    return stages.approximate(seconds, seed) if stages.has_many_rare_causes else None


def _reweighted(
    problem: Problem, uncounted: Uncounted, context: Context, seconds: float, seed: Sequence[int]
) -> Program | None:
    from prmkb.lifted.counting.regions import most_histograms
    from prmkb.lifted.counting.reweighting import Reweighted

    if most_histograms(uncounted, problem.factors.sizes) <= FEW_HISTOGRAMS:
        return None
    plain = replace(context, settings=context.settings.without("histograms", "sharing", "diagram"))

    def plan(tangent: Problem) -> Planned:
        return cheapest(tangent, replace(plain, owner=np.zeros(len(tangent.factors), np.int64)))

    sampled = Reweighted(problem, uncounted, plan, seconds, seed)
    return None if sampled.refusal else sampled
