"""The arcs of a network as its author sees them, between the variables that have names."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from prmkb.base.arrays import Bools, Ints, distinct, pack_pairs, unpack_pairs
from prmkb.graph.editing import aggregates
from prmkb.graph.network import GroundNetwork
from prmkb.store.catalog.catalog import Catalog
from prmkb.tasks.beliefs import ranks_of
from prmkb.tasks.suspects import is_helper


class NamedArcs(NamedTuple):
    """Variables are given by their ranks. An arc through the gates of rules or of links counts as one."""

    parent: Ints
    child: Ints
    directed: Bools
    """False for two variables that only share a factor."""


def named_arcs(network: GroundNetwork, catalog: Catalog) -> NamedArcs:
    attribute, arcs, count = network.variables.attribute, network.arcs, len(network)
    hidden = catalog.attribute_auxiliary[attribute]
    is_gate = hidden & (aggregates(network) | catalog.attribute_of_links[attribute])

    def matrix(kept: Bools) -> "csr_array[np.bool_]":
        return csr_array((kept[kept], (arcs.child[kept], arcs.parent[kept])), shape=(count, count))

    reached, into_gates = matrix(~hidden[arcs.child]), matrix(is_gate[arcs.child])
    while (further := reached + reached @ into_gates).nnz > reached.nnz:
        reached = further
    child, parent = (end.astype(np.int64) for end in reached.nonzero())
    kept = ~is_helper(catalog)[attribute[parent]] & (parent != child)
    # Each variable of a factor is joined to the next.
    scopes = arcs[(hidden & ~is_gate & ~catalog.attribute_utility[attribute])[arcs.child]]
    follows = np.flatnonzero(scopes.child[1:] == scopes.child[:-1])
    one, other = unpack_pairs(distinct(pack_pairs(scopes.parent[follows], scopes.parent[follows + 1])))
    rank = ranks_of(network.variables.instance, attribute)
    return NamedArcs(
        parent=rank[np.append(parent[kept], one)],
        child=rank[np.append(child[kept], other)],
        directed=np.arange(kept.sum() + len(one)) < kept.sum(),
    )
