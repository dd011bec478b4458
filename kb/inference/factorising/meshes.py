"""Linear recursive rules as a *mesh*: sites, and links between them that are open under some conditions.

    site v is true  ⇔  open links lead from a source to v

A link is open if all its conditions, which are variables, are true. That is the least model of the rules,
provided that no AND has two recursive inputs. Unlike the gates of `recursion.py`, a mesh is no larger than
its rules, but only sparse tables can solve it.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints, marks
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.network import GroundNetwork
from prmkb.inference.budget import Budget
from prmkb.inference.cost import TooWide
from prmkb.inference.factorising.equation_kernels import TRUE
from prmkb.inference.factorising.factor_graph import FactorGraph, factorise, likelihood_factors
from prmkb.inference.factorising.recursion import System

SOURCE = -1


@frozen(eq=False)
class Mesh:
    """The sites are variables without factors of their own. Link k leads from tail[k] to head[k]."""

    sites: Ints
    tail: Ints
    """A site, or SOURCE."""
    head: Ints
    conditions: Scopes

    @staticmethod
    def none() -> "Mesh":
        return Mesh(NO_INTS, NO_INTS, NO_INTS, NO_SCOPES)

    @property
    def ends(self) -> Scopes:
        """The one or two sites of each link."""
        both = Scopes.singletons(self.tail).followed_by(Scopes.singletons(self.head))
        return both.where(both.variable != SOURCE)

    @property
    def scopes(self) -> Scopes:
        """All the variables of each link."""
        return self.conditions.followed_by(self.ends)

    def within(self, graph: FactorGraph) -> "Mesh":
        """Leave out the conditions that are observed to hold, and the links with one that does not."""
        conditions, observed = self.conditions, graph.states[self.conditions.variable]
        may_open = ~marks(len(conditions), conditions.owner[observed == 0])
        unobserved = conditions.where(observed < 0).select(may_open)
        return Mesh(self.sites, self.tail[may_open], self.head[may_open], unobserved)

    @staticmethod
    def of(network: GroundNetwork, needed: Ints) -> "Mesh | None":
        """Return the mesh of a network's recursive rules, or None if they are not linear.

        An AND becomes a link, unless it is `needed` or something else reads it. Then it is a site.
        """
        system, arcs = System(network), network.arcs
        child, inputs, is_unknown = system.child, system.inputs, system.is_unknown
        is_condition = ~is_unknown & (inputs != TRUE)
        into_and = system.is_and[child]
        was_read = system.unknown[arcs.child]
        is_plain = (arcs.conversion[was_read] < 0).all() and (network.sizes[arcs.parent[was_read]] == 2).all()
        if system.is_lagged.any() or not is_plain:
            return None

        is_link = system.unknown & system.is_and & ~network.mark(needed, network.findings.variable)
        is_link[arcs.parent[~was_read]] = False
        is_link[inputs[is_condition | (is_unknown & into_and)]] = False
        is_site = system.unknown & ~is_link
        tail_of_and = np.full(len(network), SOURCE)
        tail_of_and[child[is_unknown & into_and]] = inputs[is_unknown & into_and]

        # Each input of an OR is a link to it, and an AND that is a site has one link.
        ands = np.flatnonzero(is_site & system.is_and)
        head = np.append(child[~into_and], ands)
        read = np.append(inputs[~into_and], ands).clip(min=0)
        is_recursive = np.append(is_unknown[~into_and], np.zeros(len(ands), bool))
        through_and = (is_recursive & is_link[read]) | system.is_and[head]
        tail = np.where(through_and, tail_of_and[read], np.where(is_recursive, read, SOURCE))
        of_ands = Scopes(system.bounds, inputs).where(is_condition).take(read)
        direct = Scopes.singletons(read).where(np.append(is_condition[~into_and], np.zeros(len(ands), bool)))
        conditions = of_ands.where(through_and[of_ands.owner]).followed_by(direct)
        leads_on = tail != head
        return Mesh(np.flatnonzero(is_site), tail[leads_on], head[leads_on], conditions.select(leads_on))


def factorise_around(
    mesh: Mesh, network: GroundNetwork, budget: Budget, maximise: bool | Bools
) -> FactorGraph | TooWide:
    """Do as `factorise` for all but the recursive rules. A finding on a site becomes a likelihood."""
    is_on_site = network.mark(mesh.sites)[network.findings.variable]
    is_recursive = network.mark(network.arcs.child[network.is_recursive])
    rest = network.only(~is_recursive).observing(network.findings[~is_on_site])
    graph = factorise(rest, budget, maximise, ties=mesh.scopes)
    if isinstance(graph, TooWide) or not is_on_site.any():
        return graph
    likelihoods, observed = likelihood_factors(network.findings[is_on_site], graph.factors.sizes)
    return replace(
        graph,
        factors=graph.factors + likelihoods,
        factor_owner=np.append(graph.factor_owner, observed),
        child=np.append(graph.child, np.full(len(observed), -1)),
    )
