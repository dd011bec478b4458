"""Decisions that know nothing uncertain, settled by one query for each of their joint *options*.

    best option = argmax over a of Σ E[u | do(a), evidence], over the utilities u of a group

Backward induction weighs choices by worlds that are far rarer than those that sparse tables keep. These
queries need only the marginals of the utilities, so they serve a mesh that no other solver fits.
"""

import math
from collections.abc import Callable

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats, Ints, owners, ranges
from prmkb.base.frozen import frozen
from prmkb.causal.utilities import GAIN, LOSS, STATES, Utilities, first_best
from prmkb.graph.factors import Scopes, Views
from prmkb.inference.cost import Cost
from prmkb.inference.problem import Solution
from prmkb.inference.subproblem import Subproblem
from prmkb.planning.planner import compile_query

MAX_OPTIONS = 4096
MAX_SPAN = 1e9
"""Past this `Utilities.span`, an error of 1e-18 in a probability could change a choice."""


@frozen(eq=False)
class BestOptions:
    choice: Ints
    """The state of each decision."""
    expected: Floats
    """The value of each utility under those choices."""
    alternatives: Floats
    """For each state of each decision, the utility of its group if all other choices stay."""
    cost: Cost
    solution: Solution


def best_options(
    sizes: Ints, group: Ints, utilities: Utilities, under: Callable[[Ints], Subproblem]
) -> BestOptions | None:
    """Settle some decisions, each with so many states and in a `group`. `under` poses the query for the
    utilities, given a state for each decision.

    Return None if the options take too long, or if the queries do not need sparse tables.
    """
    if np.bincount(group, np.log2(sizes)).max() > math.log2(MAX_OPTIONS) or utilities.span > MAX_SPAN:
        return None
    by_group = np.argsort(group, kind="stable")
    members = Scopes.of(utilities.groups, group[by_group], by_group)
    strides = np.zeros(len(sizes), np.int64)
    strides[by_group] = Views.dense(sizes, members).strides
    count = int(members.cells(sizes).max())

    # The groups do not affect each other, so query k tries option k of each. A smaller group starts over.
    probs, spent, total = np.zeros((count, len(utilities.places), STATES)), Cost(), Solution(0.0)
    for option in progress.track(range(count), "Deciding"):
        subproblem = under(option // strides % sizes)
        compiled = compile_query(subproblem)
        if compiled.refusal or (option == 0 and not compiled.uses_sparse_tables):
            return None
        if subproblem.settings.budget.exceeded(spent + compiled.cost.times(count - option)):
            return None
        solution = compiled.run()
        total.absorb(solution, counts=False)
        probs[option], spent = solution.beliefs.reshape(-1, STATES), spent + compiled.cost

    scales = utilities.scales[utilities.table]
    gains = np.column_stack([utilities.by_group(each[:, GAIN] * scales) for each in probs])
    losses = np.column_stack([utilities.by_group(each[:, LOSS] * scales) for each in probs])
    best = first_best(gains, losses)
    choice = best[group] // strides % sizes
    # A utility that no decision affects has the group -1, and is read from the first query.
    chosen = probs[np.append(best, 0)[utilities.group], np.arange(len(utilities.places))]

    values = utilities.by_group(utilities.centres[utilities.table])[:, None] + gains - losses
    decision = owners(sizes)
    changed = best[group[decision]] + (ranges(0, sizes) - choice[decision]) * strides[decision]
    return BestOptions(choice, utilities.expected(chosen), values[group[decision], changed], spent, total)
