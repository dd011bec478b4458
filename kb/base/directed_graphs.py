"""Cycles in a directed graph that is given as arrays of arcs."""

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints

LEAST_PEELS, PEELED_ARCS = 30, 1_000_000
"""A graph is peeled so often, or a small one until about so many arcs have been looked at."""


def strong_components(count: int, tails: Ints, heads: Ints) -> Ints:
    """Label each of `count` vertices with its strongly connected component: two share a label if the arcs,
    from `tails` to `heads`, lead from each to the other."""
    arcs = on_or_between_cycles(tails, heads)
    if not len(arcs):
        return np.arange(count)
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(arcs)), (tails[arcs], heads[arcs])), shape=(count, count))
    return csgraph.connected_components(graph, connection="strong")[1].astype(np.int64)


def on_or_between_cycles(child: Ints, parent: Ints) -> Ints:
    """Return the arcs that are left after dropping, again and again, those from roots and into leaves.

    A shallow or small graph is gone in less time than SciPy takes to load.
    """
    size, arcs = int(max(child.max(initial=0), parent.max(initial=0))) + 1, np.arange(len(child))
    for _ in range(max(LEAST_PEELS, PEELED_ARCS // (size + len(child)))):
        has_parent, has_child = np.zeros(size, bool), np.zeros(size, bool)
        has_parent[child] = has_child[parent] = True
        inner = np.flatnonzero(has_parent[parent] & has_child[child])
        if len(inner) == len(child):
            break
        arcs, child, parent = arcs[inner], child[inner], parent[inner]
    return arcs


def find_cycle(child: Ints, parent: Ints, through: Bools | bool = True) -> Ints:
    """Return the vertices of a cycle, each a child of the next, or none.

    The cycle must use one of the arcs that `through` marks.
    """
    size = int(max(child.max(initial=0), parent.max(initial=0))) + 1
    strong = strong_components(size, child, parent)
    inside = np.flatnonzero((strong[child] == strong[parent]) & through)
    if not len(inside):
        return NO_INTS
    from scipy.sparse import csgraph, csr_array

    arc = inside[np.lexsort((parent[inside], child[inside]))[0]]
    graph = csr_array((np.ones(len(child)), (child, parent)), shape=(size, size))
    _, reached_from = csgraph.breadth_first_order(graph, int(parent[arc]))
    path = [child[arc]]  # followed backwards, to the parent
    while path[-1] != parent[arc]:
        path.append(reached_from[path[-1]])
    return np.roll(path[::-1], 1).astype(np.int64)
