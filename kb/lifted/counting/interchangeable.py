"""Finding groups of interchangeable members in a factor graph.

Two members are interchangeable if swapping them changes no factor: they have the same tables, on the same
hubs, and the same aggregates read the same variables of each.
"""

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Ints,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    offsets,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes
from prmkb.inference.factorising.aggregate_trees import NO_AGGREGATES, Aggregation
from prmkb.inference.problem import Problem
from prmkb.lifted.counting.members import MAX_MEMBER_BITS, Members, sets


@frozen(eq=False)
class Group:
    """Some interchangeable members. Each array has a row for each of them, and like things share a column."""

    variables: Ints
    factors: Ints

    def __len__(self) -> int:
        return len(self.variables)


def find_groups(problem: Problem, instance: Ints, least: int, only_tangled: bool) -> list[Group]:
    """Return the groups of two members or more, or none unless one of them has at `least` so many.

    `instance` is that of each factor. A member is *tangled* if its hubs and the variables that aggregates
    read of it have too many joint states for one table, so that it cannot be summed out whole.
    """
    aggregation = (
        problem.uncounted.aggregation if problem.uncounted else Aggregation.of(NO_AGGREGATES, NO_INTS)
    )
    sizes, label = problem.factors.sizes, _parts(problem, aggregation, instance)
    members = Members.of(problem, aggregation, label)
    if not len(members):
        return []
    shown = members.boundaries.followed_by(members.inputs)
    bits = float_totals(shown.owner, np.log2(sizes[shown.variable]), len(members))
    eligible = bits > (MAX_MEMBER_BITS if only_tangled else 0)
    joint = members.of_output[problem.outputs.scopes.lengths > 1]
    eligible[joint[joint >= 0]] = False
    if eligible.sum() < least:
        return []
    signature = np.where(eligible, _signatures(problem, aggregation, members), len(members))
    counts = np.bincount(signature, minlength=len(members) + 1)[:-1]
    if counts.max() < least:
        return []
    variables, factors = (
        _by_member(owner, len(members)) for owner in (members.of_variable, members.of_factor)
    )

    def group(number: int) -> Group:
        ours = np.flatnonzero(signature == number)
        return Group(*(each.take(ours).variable.reshape(len(ours), -1) for each in (variables, factors)))

    return [group(number) for number in np.flatnonzero(counts > 1).tolist()]


def _parts(problem: Problem, aggregation: Aggregation, instance: Ints) -> Ints:
    """Label the connected parts of the graph without its hubs, and give each hub -1.

    The hubs are the results of aggregates, the kept variables, and those that many instances read: more than
    the square root of the most that read any.
    """
    scopes, count = problem.factors.scopes, len(problem.factors.sizes)
    readers = sets(count, scopes.variable, instance[scopes.owner]).lengths
    most = max(readers.max(initial=0), aggregation.free.max(initial=0))
    is_hub = (
        marks(count, problem.kept.variable, aggregation.variable)
        | (readers * readers > most)
        | (readers == 0)
    )
    return np.where(is_hub, -1, scopes.where(~is_hub[scopes.variable]).components(count))


def _by_member(owner: Ints, members: int) -> Scopes:
    """Return the items of each member in order, given the member of each item, or -1."""
    return sets(members, owner, np.arange(len(owner)))


def _signatures(problem: Problem, aggregation: Aggregation, members: Members) -> Ints:
    """Give members the same number if they are interchangeable."""
    factors, variables = problem.factors, _by_member(members.of_variable, len(members))
    local = members.local_numbers()
    own = _by_member(members.of_factor, len(members))
    views, varies = factors.take(own.variable), problem.is_varying[own.variable]
    # What varies is alike only if it reads the very same cells.
    strides = np.where(varies[views.scopes.owner], views.strides, 0)
    axes, _ = factorize_records(views.scopes.bounds, local[views.scopes.variable], strides)
    cells = np.where(varies, views.starts, -1)
    tables, _ = factorize_records(own.bounds, axes, views.kinds()[0], cells, problem.is_wanted[own.variable])
    rows = np.flatnonzero(members.of_variable[aggregation.input] >= 0)
    reader, read = aggregation.aggregate[rows], local[aggregation.input[rows]]
    member = members.of_variable[aggregation.input[rows]]
    order = np.lexsort((read, reader, member))
    bounds = offsets(np.bincount(member, minlength=len(members)))
    inputs, _ = factorize_records(bounds, reader[order], read[order], aggregation.domain[rows][order])
    maximised = (
        problem.maximised[variables.variable] if len(problem.maximised) else np.zeros_like(variables.variable)
    )
    return factorize_rows(tables, inputs, factorize_records(variables.bounds, maximised)[0])[0]
