"""Finding the members of a population: parts of a factor graph that only a few *hubs* connect.

Given the hubs, members are independent, so what they add to an aggregate can be combined by convolution.
"""

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Ints,
    components,
    distinct,
    factorize,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    pack_pairs,
    places_in_runs,
    unpack_pairs,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes, Views
from prmkb.inference.factorising.aggregate_trees import Aggregation
from prmkb.inference.problem import Problem

MAX_MEMBER_BITS = 10
"""If a member has several inputs, they have at most 2 to this power of joint states."""


def sets(count: int, owner: Ints, items: Ints) -> Scopes:
    """Return for each owner its distinct items, in order. An owner of -1 has none."""
    return Scopes.of(count, *unpack_pairs(distinct(pack_pairs(owner, items)[owner >= 0])))


@frozen(eq=False)
class Members:
    """The member of each variable, factor and output, or -1 for those that are in none."""

    of_variable: Ints
    of_factor: Ints
    of_output: Ints
    boundaries: Scopes
    """The hubs that each member mentions."""
    inputs: Scopes
    """The variables of each member that aggregates read."""
    feeds: Scopes
    """The aggregates that read each member."""
    maximised: Bools
    """Marks the members that have a maximised variable."""

    @staticmethod
    def of(problem: Problem, aggregation: Aggregation, label: Ints) -> "Members":
        """`label` is the same for the variables of a member, and -1 for all others."""
        inside = np.flatnonzero(label >= 0)
        member = np.full(len(label), -1)
        member[inside], first = factorize(label[inside])
        count = len(first)
        of_factor, factor_owner, factor_hubs = _homes(problem.factors.scopes, member)
        of_output, output_owner, output_hubs = _homes(problem.outputs.scopes, member)
        maximised = member[np.flatnonzero(problem.maximised)]
        return Members(
            of_variable=member,
            of_factor=of_factor,
            of_output=of_output,
            boundaries=sets(
                count, np.append(factor_owner, output_owner), np.append(factor_hubs, output_hubs)
            ),
            inputs=sets(count, member[aggregation.input], aggregation.input),
            feeds=sets(count, member[aggregation.input], aggregation.aggregate),
            maximised=marks(count, maximised[maximised >= 0]),
        )

    def __len__(self) -> int:
        return len(self.inputs)

    def labels(self, chosen: Bools) -> Ints:
        """Return the member of each variable, with -1 outside the `chosen` members."""
        return np.where(np.append(chosen, False)[self.of_variable], self.of_variable, -1)

    def clusters(self, aggregates: int) -> tuple[Ints, Ints]:
        """Link each member to the aggregates that read it, and return the connected component of each member
        and of each aggregate."""
        label = components(len(self) + aggregates, self.feeds.owner, len(self) + self.feeds.variable)
        return label[: len(self)], label[len(self) :]

    def local_numbers(self) -> Ints:
        """Number each member's variables by their position in it, and give every other variable a negative
        number of its own. Like members then have equal scopes."""
        inside = np.flatnonzero(self.of_variable >= 0)
        inside = inside[np.argsort(self.of_variable[inside], kind="stable")]
        local = -1 - np.arange(len(self.of_variable))
        local[inside] = places_in_runs(self.of_variable[inside])
        return local

    def signatures(self, factors: Views) -> Ints:
        """Give members the same number if they use the same table cells over scopes of the same shape. Their
        tables are then equal, whatever numbers the cells hold."""
        local = self.local_numbers()
        ours = np.flatnonzero(self.of_factor >= 0)
        views = factors.take(ours[np.argsort(self.of_factor[ours], kind="stable")])
        scopes = views.scopes
        axes, _ = factorize_records(
            scopes.bounds, local[scopes.variable], views.sizes[scopes.variable], views.strides
        )
        bounds = offsets(np.bincount(self.of_factor[ours], minlength=len(self)))
        tables, _ = factorize_records(bounds, axes, views.starts)
        return factorize_rows(tables, self.inputs.renamed(local[self.inputs.variable]).kinds()[0])[0]


def _homes(scopes: Scopes, member: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the member of each scope, or -1. Also return pairs of a member and a hub that its scopes
    mention, as two columns."""
    rows = np.flatnonzero(member[scopes.variable] >= 0)
    home = np.full(len(scopes), -1)
    home[scopes.owner[rows]] = member[scopes.variable[rows]]
    own = np.flatnonzero(home >= 0)
    some = scopes.take(own)
    is_hub = member[some.variable] < 0
    return home, home[own][some.owner[is_hub]], some.variable[is_hub]


def find_members(problem: Problem, aggregation: Aggregation, wide: Bools) -> Members:
    """Return the members that a `wide` aggregate reads, or that other aggregates link to such members.

    A member is a connected part of the graph without its hubs. The results of aggregates and the kept
    variables are hubs. While the inputs of a part have too many joint states, its variables in the most
    factors become hubs too.
    """
    sizes, factors, outputs = problem.factors.sizes, problem.factors.scopes, problem.outputs.scopes
    scopes = factors.select(factors.lengths > 1) + outputs.select(outputs.lengths > 1)
    count, inputs = len(sizes), distinct(aggregation.input)
    hub = marks(count, problem.kept.variable, aggregation.variable)
    degree = np.bincount(scopes.variable, minlength=count)
    while True:
        inner = scopes.where(~hub[scopes.variable])
        label, read = inner.select(inner.lengths > 1).components(count), inputs[~hub[inputs]]
        feeding = np.bincount(label[read], minlength=count)
        large = (feeding > 1) & (float_totals(label[read], np.log2(sizes[read]), count) > MAX_MEMBER_BITS)
        if (busiest := degree[large[label]].max(initial=0)) < 2:
            break
        hub |= large[label] & (2 * degree > busiest)
    members = Members.of(problem, aggregation, np.where(((feeding > 0) & ~large)[label], label, -1))
    of_member, of_aggregate = members.clusters(len(aggregation))
    chosen = marks(len(members) + len(aggregation), of_aggregate[wide])[of_member]
    if members.maximised.any():  # a maximum cannot be taken before a sum over a variable that it depends on
        summed = ~problem.maximised & ~marks(count, problem.kept.variable)
        edge = members.boundaries.followed_by(members.inputs)
        chosen &= ~(members.maximised & marks(len(members), edge.owner[summed[edge.variable]]))
    return members if chosen.all() else Members.of(problem, aggregation, members.labels(chosen))
