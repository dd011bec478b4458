"""The variables that can bear on a goal as its causes.

They are its ancestors, but for the dead ends of recursive rules. Where a pipe works in both directions, every
site is an ancestor of every other. Yet a site can matter only if it lies on a way from a source to the goal
that passes no site twice.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

from prmkb.base.arrays import Bools, Ints
from prmkb.graph.gates import AND, BASIC_GATES
from prmkb.graph.network import GroundNetwork


def causes_of(network: GroundNetwork, is_goal: Bools) -> Bools:
    above = network.ancestors(is_goal)
    if network.is_recursive.any():
        is_dead = _dead_ends(network.only(above), is_goal)
        above = network.only(~is_dead).ancestors(is_goal) & ~is_dead
    return above & ~is_goal


def _dead_ends(network: GroundNetwork, is_goal: Bools) -> Bools:
    """Mark the variables of recursions that lie on no simple path from where one begins to where it is read.

    The network has only the goal's ancestors.
    """
    arcs, count = network.arcs, len(network)
    recurs = network.mark(arcs.child[network.is_recursive])
    is_inner = network.is_recursive & recurs[arcs.parent]
    is_and = network.defined_by(np.array([network.definitions.first_gate + BASIC_GATES.index(AND)]))
    # An AND with an input from the recursion cannot begin it.
    is_carried = is_and & network.mark(arcs.child[is_inner])
    beginnings = np.flatnonzero(recurs & ~is_carried & network.mark(arcs.child[~is_inner]))
    ends = np.flatnonzero(recurs & (is_goal | network.mark(arcs.parent[~is_inner])))
    source, sink = count, count + 1
    one = np.concatenate([arcs.child[is_inner], beginnings, ends, [source]])
    other = np.concatenate(
        [arcs.parent[is_inner], np.full(len(beginnings), source), np.full(len(ends), sink), [sink]]
    )
    return recurs & _is_cut_off(count + 2, one, other, source)[:count]


def _is_cut_off(count: int, one: Ints, other: Ints, root: int) -> Bools:
    """Mark the nodes of an undirected graph that some single other node parts from the `root`.

    In a depth-first tree, those are the subtrees from which no edge leads above their parent (Hopcroft and
    Tarjan, 1973). Values move along the tree in jumps that double.
    """
    tails, heads = np.append(one, other), np.append(other, one)
    graph = csr_array((np.ones(len(tails)), (tails, heads)), shape=(count, count))
    visited, parent = csgraph.depth_first_order(graph, root)
    parent = np.where(parent < 0, root, parent)
    position = np.zeros(count, np.int64)
    position[visited] = np.arange(len(visited))
    jumps = [parent]
    while (jumps[-1] != root).any():
        jumps.append(jumps[-1][jumps[-1]])

    earliest = position.copy()  # that an edge from each subtree reaches
    np.minimum.at(earliest, tails, position[heads])
    for ancestor in jumps:
        np.minimum.at(earliest, ancestor, earliest.copy())
    is_cut_off: Bools = (parent != root) & (earliest >= position[parent])
    for ancestor in jumps:
        is_cut_off |= is_cut_off[ancestor]
    return is_cut_off
