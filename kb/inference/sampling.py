"""Exact samples: the reverse pass with draws in place of posteriors, and ancestral sampling for the rest."""

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import Floats, Ints, offsets
from prmkb.graph.factors import Scopes
from prmkb.inference.draws import ancestral_order, draw
from prmkb.inference.elimination import Elimination
from prmkb.inference.factor_graph import FactorGraph
from prmkb.inference.problem import Solution


def draw_posterior(
    elimination: Elimination, values: Floats, count: int, rng: Generator, known: Ints | None = None
) -> Solution:
    """Eliminate, and then draw each bucket's variables given those of the later buckets.

    `known` has the states of the kept variables in each world, and zero for the others.
    """
    plan, factors = elimination.plan, elimination.problem.factors.holding(values)
    solution, messages = elimination.messages(values)
    solution.draws = np.zeros((count, len(factors.sizes)), np.int64) if known is None else known
    if not solution.impossible:
        buckets = np.flatnonzero(plan.eliminated)[::-1]
        inputs = Scopes(
            plan.operand_bounds, np.where(plan.source < 0, len(factors) + ~plan.source, plan.source)
        ).take(buckets)
        draw(
            plan.eliminations().take(buckets),
            (factors + messages).take(inputs.variable),
            inputs.bounds,
            solution.draws,
            rng,
        )
    return solution


def draw_descendants(graph: FactorGraph, known: Ints, rng: Generator) -> Ints:
    """Draw each variable that has a table in an unsliced graph, after its parents. The others are `known`."""
    free = (graph.states[graph.child] < 0) & (graph.factors.scopes.lengths > 0)
    factors, children = graph.factors.select(free), graph.child[free]
    families, folding = factors.scopes, graph.uncounted.folding if graph.uncounted else None
    if folding:
        families += Scopes(offsets(folding.free), folding.input).followed_by(
            Scopes.singletons(folding.variable)
        )
    order = ancestral_order(families, len(factors.sizes))
    states = np.zeros((len(known), len(factors.sizes)), np.int64)
    states[:, : known.shape[1]] = known
    states[:, children] = 0
    # A wide aggregate has no table, and is computed between the draws.
    for run in np.split(order, np.flatnonzero(order >= len(factors))):
        if folding and len(run) and run[0] >= len(factors):
            aggregate, run = run[0] - len(factors), run[1:]
            states[:, folding.variable[aggregate]] = folding.value(aggregate, states)
        draw(Scopes.singletons(children[run]), factors.take(run), np.arange(len(run) + 1), states, rng)
    return states[:, : known.shape[1]]
