"""The K best joint states of the maximised variables (Lawler, 1972; Nilsson, 1998).

The best comes from going back through the buckets, each of which takes its best term given the later ones.
Any other joint state takes another term at some buckets, and the messages say exactly how much weight that
loses. So the next best is a state already found with one more such change, at a bucket past its last one. A
heap holds these candidates.
"""

import heapq
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets, owners
from prmkb.graph.factors import logs_of
from prmkb.inference.elimination.sampling_kernels import choose
from prmkb.inference.problem import Ranked

if TYPE_CHECKING:
    from prmkb.inference.elimination.variable_elimination import Elimination


def best_states(elimination: "Elimination", values: Floats, count: int) -> Ranked:
    """Return the `count` best states of all variables that are possible, from one forward pass."""
    factors, (solution, every) = elimination.problem.factors, elimination.conditionals(values)
    leading = every.groups.variable[every.groups.bounds[:-1]]
    maximised = every.take(np.flatnonzero(elimination.problem.maximised[leading]))
    groups, inputs, first = maximised.groups, maximised.factors, maximised.first_factor
    terms = inputs.over(groups.take(owners(np.diff(first)))).cells()
    starts, logs = offsets(groups.cells(factors.sizes)), logs_of(inputs.values)
    found: list[Ints] = []
    losses: list[float] = []
    # A candidate is its loss, the found state that it changes, and the term that it takes instead.
    pending = [] if solution.impossible else [(0.0, 0, -1)]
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
    states = np.array(found, np.int64).reshape(len(found), len(factors.sizes))
    return Ranked(solution.log_z - np.array(losses), states)
