"""The K best joint states of the maximised variables (Lawler, 1972; Nilsson, 1998).

The best comes from going back through the buckets, each of which takes its best term given the later ones.
Any other joint state takes another term at some buckets, and the messages say exactly how much weight that
loses. So the next best is a state already found with one more such change, at a bucket past its last one. A
heap holds these candidates.
"""

import heapq

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets, ranges
from prmkb.graph.factors import Scopes, logs_of
from prmkb.inference.draws import choose
from prmkb.inference.elimination import Elimination
from prmkb.inference.problem import Solution


def best_states(elimination: Elimination, values: Floats, count: int) -> tuple[Solution, Floats, Ints]:
    """Return the solution of the forward pass, and the `count` best states that are possible, best first.

    Each has ln(its weight / the best one's), and a row with the state of every variable.
    """
    plan, factors = elimination.plan, elimination.problem.factors.holding(values)
    solution, messages = elimination.messages(values)
    eliminated = plan.eliminations()
    buckets = np.flatnonzero(plan.eliminated)[::-1]
    buckets = buckets[elimination.problem.maximised[eliminated.variable[eliminated.bounds[buckets]]]]
    sources = Scopes(plan.operand_bounds, plan.source)
    sources = sources.where(ranges(0, sources.lengths) < plan.inputs[sources.owner]).take(buckets)
    inputs = (factors + messages).take(
        np.where(sources.variable < 0, len(factors) + ~sources.variable, sources.variable)
    )
    groups, first = eliminated.take(buckets), sources.bounds
    terms = inputs.over(groups.take(sources.owner)).cells()
    starts, logs = offsets(groups.cells(factors.sizes)), logs_of(inputs.values)
    found: list[Ints] = []
    losses, pending = [], [(0.0, 0, -1)] * (not solution.impossible)
    while pending and len(found) < count:
        loss, source, term = heapq.heappop(pending)
        states = found[source].copy() if term >= 0 else np.zeros(len(factors.sizes), np.int64)
        group = int(starts.searchsorted(term, "right")) - 1
        departures = choose(groups, inputs, first, terms, logs, states, group, term - starts[max(group, 0)])
        for cheap in np.argsort(departures, kind="stable")[: count - len(found) - 1].tolist():
            if departures[cheap] < np.inf:
                heapq.heappush(pending, (loss + departures[cheap], len(found), cheap))
        found.append(states)
        losses.append(loss)
    return solution, -np.array(losses), np.array(found, np.int64).reshape(len(found), len(factors.sizes))
