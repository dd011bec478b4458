"""The K best joint states of the maximised variables (Lawler, 1972; Nilsson, 1998).

Going back through the buckets, each takes its best term given the later ones. Any other joint state departs
from that at some buckets, and the messages say exactly what each departure loses. So the next best state is
the cheapest single departure from one that is known, after that one's own last.
"""

import heapq

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets, ranges
from prmkb.graph.factors import Scopes, logs_of
from prmkb.inference.draws import choose
from prmkb.inference.elimination import Elimination
from prmkb.inference.problem import Solution


def best_states(elimination: Elimination, values: Floats, count: int) -> tuple[Solution, Floats, Ints]:
    """Return the forward pass, and for up to `count` states that are possible, best first: ln of their weight
    over the best one's, and a row with the state of each variable."""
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
