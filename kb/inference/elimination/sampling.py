"""Exact samples: the reverse pass with draws in place of posteriors, and ancestral sampling for the rest.

Against the order of elimination, each variable is drawn from P(v | later variables) = Π f / m, where the f
are the operands of its bucket and m is its message.
"""

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import Ints, offsets, ranges
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Factors, Scopes
from prmkb.inference.elimination.sampling_kernels import ancestral_order, draw
from prmkb.inference.factorising.factor_graph import FactorGraph


@frozen(eq=False)
class Conditionals:
    """A distribution as a chain: P(group k | the groups before it) ∝ Π of its factors.

    The factors of group k are those from first_factor[k] to first_factor[k + 1].
    """

    groups: Scopes
    factors: Factors
    first_factor: Ints

    def take(self, groups: Ints) -> "Conditionals":
        """Return some groups by number, in any order and any number of times."""
        counts = np.diff(self.first_factor)[groups]
        factors = self.factors.take(ranges(self.first_factor[groups], counts))
        return Conditionals(self.groups.take(groups), factors, offsets(counts))

    def draw(self, worlds: Ints, rng: Generator) -> None:
        """Draw each group in turn into `worlds`, which have a row each, and zero where nothing is drawn
        yet."""
        draw(self.groups, self.factors, self.first_factor, worlds, rng)


def draw_descendants(graph: FactorGraph, known: Ints, rng: Generator) -> Ints:
    """Draw each variable that has a table in an unsliced graph, after its parents. The others are `known`."""
    free = (graph.states[graph.child] < 0) & (graph.factors.scopes.lengths > 0)
    factors, children = graph.factors.select(free), graph.child[free]
    families, aggregation = factors.scopes, graph.uncounted.aggregation if graph.uncounted else None
    if aggregation:
        families += Scopes(offsets(aggregation.free), aggregation.input).followed_by(
            Scopes.singletons(aggregation.variable)
        )
    order = ancestral_order(families, len(factors.sizes))
    states = np.zeros((len(known), len(factors.sizes)), np.int64)
    states[:, : known.shape[1]] = known
    states[:, children] = 0
    # A wide aggregate has no table, and is computed between the draws.
    for run in np.split(order, np.flatnonzero(order >= len(factors))):
        if aggregation and len(run) and run[0] >= len(factors):
            aggregate, run = run[0] - len(factors), run[1:]
            states[:, aggregation.variable[aggregate]] = aggregation.value(aggregate, states)
        draw(Scopes.singletons(children[run]), factors.take(run), np.arange(len(run) + 1), states, rng)
    return states[:, : known.shape[1]]
