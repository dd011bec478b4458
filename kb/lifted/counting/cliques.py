"""One member of a group as a tree of cliques.

The member's product of factors is Π k(x, y, c) over its cliques. Here y is a clique's *node*, a few of the
member's variables; x is the node of its parent; and c, its *context*, is the hubs that it reads. The *kernel*
k is the product of the clique's factors, summed over the variables that are in neither node.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from prmkb.base.arrays import Bools, Ints, among, marks, places
from prmkb.graph.factors import Scopes
from prmkb.inference.elimination.ordering import best_order
from prmkb.inference.problem import Problem


@dataclass(eq=False)
class Clique:
    """A clique of one member. Variables and factors have the numbers that they have in the problem."""

    maximised: bool
    factors: list[int] = field(default_factory=list)
    hubs: set[int] = field(default_factory=set)
    shown: set[int] = field(default_factory=set)
    """Its own variables that something outside the member needs, and that are therefore in its node."""
    separator: set[int] = field(default_factory=set)
    """The variables that it shares with its parent."""
    children: list["Clique"] = field(default_factory=list)

    @property
    def node(self) -> list[int]:
        return sorted(self.shown.union(*(child.separator for child in self.children)))

    def absorbing(self, child: "Clique") -> "Clique":
        """Return this clique with a child's factors as its own, and with that child's children."""
        return replace(
            self,
            factors=self.factors + child.factors,
            hubs=self.hubs | child.hubs,
            shown=self.shown | child.shown,
            children=[each for each in self.children if each is not child] + child.children,
        )


def cliques_of(problem: Problem, variables: Ints, factors: Ints, shown: Bools) -> list[Clique]:
    """Return the root of a tree for each connected part of one member, which has these `variables` and
    `factors`. Each variable that is marked as `shown` is in some node. Maximised ones are nearest the
    root."""
    sizes, scopes = problem.factors.sizes, problem.factors.scopes.take(factors)
    is_own = among(scopes.variable, variables)
    is_maximised = marks(len(sizes), np.flatnonzero(problem.maximised))
    local = scopes.renamed(places(variables, scopes.variable)).where(is_own)
    order = best_order(
        sizes[variables], local, marks(len(variables)), is_maximised[variables].astype(np.int64)
    ).variables
    rank = dict(zip(variables[order].tolist(), range(len(order)), strict=True))
    own_of, hubs_of = (_sets(scopes.where(chosen)) for chosen in (is_own, ~is_own))
    waiting = {variable: Clique(maximised=bool(is_maximised[variable])) for variable in rank}
    for factor, own, hubs in zip(factors.tolist(), own_of, hubs_of, strict=True):
        home = waiting[min(own, key=rank.__getitem__)]
        home.factors.append(factor)
        home.hubs |= hubs
        home.separator |= own
    roots = []
    for variable, clique in waiting.items():
        clique.separator.update(*(child.separator for child in clique.children))
        clique.separator.discard(variable)
        clique.shown = {variable} if shown[variable] else set()
        clique = _merged(clique, sizes)
        if clique.separator:
            waiting[min(clique.separator, key=rank.__getitem__)].children.append(clique)
        else:
            roots.append(clique)
    return roots


def _merged(clique: Clique, sizes: Ints) -> Clique:
    """Let a clique absorb each child that makes neither its node nor its context larger."""

    def states(variables: Iterable[int]) -> int:
        return math.prod(sizes[list(variables)].tolist())

    for child in sorted(clique.children, key=lambda each: len(each.node)):
        whole = clique.absorbing(child)
        keeps_operator = clique.maximised == child.maximised or not child.node
        keeps_context = states(whole.hubs) <= max(states(clique.hubs), states(child.hubs))
        if keeps_operator and keeps_context and states(whole.node) <= states(clique.node):
            clique = whole
    return clique


def _sets(scopes: Scopes) -> list[set[int]]:
    variables = scopes.variable.tolist()
    return [set(variables[first:end]) for first, end in pairwise(scopes.bounds.tolist())]
