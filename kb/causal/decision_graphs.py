"""What the graph alone says of some decisions: what each needs to know, and which are settled first."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Ints,
    components,
    distinct,
    factorize,
)
from prmkb.base.directed_graphs import strong_components
from prmkb.causal.bayes_ball_kernels import needless_arcs
from prmkb.graph import editing
from prmkb.graph.editing import with_families, with_tables, with_variables
from prmkb.graph.factors import Scopes
from prmkb.graph.network import Arcs, GroundNetwork


def informed(network: GroundNetwork, decisions: Ints, known: Arcs) -> GroundNetwork:
    """Drop the decisions' observed parents. One that is read as an ancestor type becomes a variable."""
    known = known[~editing.observed(network)[known.parent]]
    parent, axes = known.parent.copy(), editing.states_read(network, known)
    for states in distinct(axes[known.conversion >= 0]).tolist():
        cast = (known.conversion >= 0) & (axes == states)
        network, parent[cast] = with_variables(network, axes[cast], known.parent[cast])
        network, (same,) = with_tables(network, np.array([states**2]), np.eye(states).ravel())
        network = with_families(network, parent[cast], int(same), replace(known[cast], child=parent[cast]))
    arcs = editing.arcs_between(parent, decisions[known.child])
    return with_families(network, decisions, network.table[decisions], arcs)


def parents_of(network: GroundNetwork, decisions: Ints) -> Scopes:
    arcs = network.arcs_into(decisions)
    return Scopes.of(len(decisions), arcs.child, arcs.parent)


def groups_of(network: GroundNetwork, decisions: Ints, utilities: Ints) -> tuple[Ints, Ints]:
    """Number the decisions and the utilities so that a decision affects only those of its own group."""
    arcs = network.arcs
    below = editing.descendants(network, network.mark(decisions))
    inner = (below & network.ancestors(network.mark(utilities)))[arcs.child] & below[arcs.parent]
    label = components(len(network), arcs.child[inner], arcs.parent[inner])
    group, first = factorize(label[decisions])
    of_label = np.full(len(network), -1)
    of_label[label[decisions[first]]] = np.arange(len(first))
    return group, of_label[label[utilities]]


def reduced(
    network: GroundNetwork, decisions: Ints, group: Ints, utilities: Ints
) -> tuple[GroundNetwork, Ints]:
    """Drop the parents that cannot change a choice. Also return pairs: a decision, one it relies on."""
    several = decisions[np.bincount(group)[group] > 1]
    if not len(several):
        return network, NO_INTS.reshape(0, 2)
    graph = _without_cycles(network)
    marks = graph.mark(decisions), graph.mark(utilities), editing.observed(graph)
    weighed = graph.mark(graph.findings.variable) | graph.undirected
    above = graph.ancestors(weighed)
    while True:
        arcs = graph.arc_bounds, graph.arcs.parent, *editing.children_of(graph)
        needless, pairs = needless_arcs(several, *arcs, *marks, weighed, above)
        if not needless.any():
            break
        graph = replace(graph, arcs=graph.arcs[~needless])
    needed = graph.arcs[graph.mark(several)[graph.arcs.child]]
    network = with_families(network, several, network.table[several], needed)
    return network, decisions.searchsorted(pairs)


def levels_of(count: int, relies: Ints) -> list[tuple[Ints, Scopes]]:
    """Return the levels in the order of settling. Each has the single decisions, and the circles, that
    rely only on earlier levels. `relies` has the pairs that `reduced` gives."""
    left, pairs, levels = np.ones(count, bool), relies, []
    circle = np.arange(len(left))
    while left.any():
        waits = np.zeros(len(left), bool)
        waits[circle[pairs[:, 0]]] = True
        ready = np.flatnonzero(left & ~waits[circle])
        if not len(ready):
            circle = strong_components(len(left), pairs[:, 0], pairs[:, 1])
            pairs = pairs[circle[pairs[:, 0]] != circle[pairs[:, 1]]]
            continue
        is_alone = np.bincount(circle)[circle[ready]] == 1
        tied = ready[~is_alone][np.argsort(circle[ready[~is_alone]], kind="stable")]
        number, first = factorize(circle[tied])
        levels.append((ready[is_alone], Scopes.of(len(first), number, tied)))
        left[ready] = False
        pairs = pairs[left[pairs[:, 1]]]
    return levels


def _without_cycles(network: GroundNetwork) -> GroundNetwork:
    """Return a graph on which d-separation holds. The variables of a cycle of rules are functions of all its
    inputs, so they become the children of one new variable, which has those inputs as its parents."""
    cyclic = network.arcs[network.is_recursive]
    members = distinct(cyclic.child)
    if not len(members):
        return network
    label = strong_components(len(network), cyclic.child, cyclic.parent)
    cycle, first = factorize(label[members])
    inputs = network.arcs_into(members)
    inputs = inputs[label[inputs.parent] != label[members[inputs.child]]]
    network, hubs = with_variables(network, np.ones_like(first), members[first])
    arcs = editing.arcs_between(inputs.parent, hubs[cycle[inputs.child]])
    return with_families(network, members, -1, arcs + editing.arcs_between(hubs[cycle], members))
