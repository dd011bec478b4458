"""Places for the nodes of a graph, such that their distances on the page follow those in the graph.

It lowers the stress Σ w (|x_i - x_j| - d_ij)², with w = 1 / d². Only near pairs count, and those of each node
with a few *pivots* that stand for all that is far (Ortmann, Klimenta and Brandes, 2016). The start is the
classical scaling of the distances to the pivots (Brandes and Pich, 2006).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from prmkb.base import progress
from prmkb.base.arrays import Floats, Ints, offsets, owners

PIVOTS, SWEEPS = 50, 120
MAX_NEAR_PAIRS = 400_000
GAP = 2.0
"""Between components, in the lengths of an edge."""

Graph = Any
"""A symmetric sparse array of booleans."""
Points = NDArray[np.complex128]
"""Each is x + iy."""


def lay_out(count: int, one: Ints, other: Ints) -> Floats:
    """Return x and y for each of so many nodes, which edges join. Components lie in rows, tallest first."""
    ends = np.append(one, other), np.append(other, one)
    graph: Graph = csr_array((np.ones(2 * len(one), bool), ends), (count, count))
    _, component = csgraph.connected_components(graph, directed=False)
    sizes, order = np.bincount(component), np.argsort(component, kind="stable")
    graph, firsts = graph[order][:, order], offsets(sizes)[:-1]
    pivot, distance = _pivots(graph, sizes)
    position = _relaxed(graph, _start(distance, sizes), pivot, distance)
    placed = np.column_stack([position.real, position.imag])
    placed -= np.minimum.reduceat(placed, firsts).repeat(sizes, axis=0)
    placed += _shelved(np.maximum.reduceat(placed, firsts) + GAP).repeat(sizes, axis=0)
    return placed[np.argsort(order)]


def _pivots(graph: Graph, sizes: Ints) -> tuple[Ints, Floats]:
    """Choose pivots in rounds: in each component, the node that is farthest from the earlier ones.

    The nodes are sorted by component. Return each node's pivot and its distance from that, a row for each
    round. The distances are zero in the rounds for which a component has no node left.
    """
    firsts, component = offsets(sizes)[:-1], owners(sizes)
    nearest, pivots, distances = np.full(len(component), np.inf), [], []
    for number in range(min(PIVOTS, sizes.max())):
        chosen = np.lexsort((-nearest, component))[firsts]
        steps = csgraph.dijkstra(graph, indices=chosen, unweighted=True, min_only=True)
        nearest = np.minimum(nearest, steps)
        pivots.append(chosen[component])
        distances.append(np.where(number < sizes[component], steps, 0))
    return np.array(pivots), np.array(distances)


def _start(distance: Floats, sizes: Ints) -> Points:
    """Return the classical scaling of each component, with a little noise, which parts twins."""
    position, bounds = np.zeros(distance.shape[1], complex), offsets(sizes)
    for number in np.flatnonzero(sizes > 1).tolist():
        ours = slice(bounds[number], bounds[number + 1])
        steps = distance[: sizes[number], ours]
        squares = steps**2 - (steps**2).mean(axis=0)
        squares -= squares.mean(axis=1, keepdims=True)
        x, y = np.linalg.svd(squares, full_matrices=False)[2][:2]
        position[ours] = (x + 1j * y) * steps.max() / max(np.ptp(x), np.ptp(y))
    position += np.random.default_rng(0).normal(0, 0.2, (len(position), 2)) @ [1, 1j]
    return position


def _relaxed(graph: Graph, position: Points, pivot: Ints, distance: Floats) -> Points:
    """Move each node, again and again, towards where its near nodes and its pivots would have it."""
    count = len(position)
    node, neighbour, length = _near_pairs(graph)
    is_itself = pivot == np.arange(count)
    nearest = np.where((distance > 0) | is_itself, distance, np.inf).argmin(axis=0)
    stands_for = np.bincount(pivot[nearest, np.arange(count)], minlength=count)[pivot]
    # A pivot stands for its region only when seen from afar.
    weight = np.minimum(stands_for, distance**2) / distance.clip(min=1) ** 2 / 4
    total = np.bincount(node, length**-2, count) + weight.sum(axis=0)
    total[total == 0] = 1  # a node without edges
    for _ in progress.track(range(SWEEPS), "Drawing the map"):
        near = _at_distance(position[node], position[neighbour], length) * length**-2
        pulled = np.bincount(node, near.real, count) + 1j * np.bincount(node, near.imag, count)
        pulled += (_at_distance(position, position[pivot], distance) * weight).sum(axis=0)
        position = position + 0.9 * (pulled / total - position)
    return position


def _at_distance(position: Points, other: Points, distance: Floats) -> Points:
    """Return the point at that distance from the other one, in the direction of a position."""
    offset = position - other
    return other + offset * (distance / np.abs(offset).clip(min=1e-9))


def _near_pairs(graph: Graph) -> tuple[Ints, Ints, Floats]:
    """Return the pairs that are one step apart and, unless they are too many, those that are two."""
    closeness = 2 * graph.astype(np.int64)
    if (np.diff(graph.indptr).astype(np.int64) ** 2).sum() <= MAX_NEAR_PAIRS:
        closeness = closeness + (graph @ graph).astype(np.int64)
    pairs = closeness.tocoo()
    apart = pairs.row != pairs.col
    node, neighbour = (end[apart].astype(np.int64) for end in (pairs.row, pairs.col))
    return node, neighbour, np.where(pairs.data[apart] >= 2, 1.0, 2.0)


def _shelved(extents: Floats) -> Floats:
    """Return a corner for each of some boxes, which go in rows, the tallest first."""
    order = np.argsort(-extents[:, 1], kind="stable")
    width, height = extents[order].T
    before = width.cumsum() - width
    _, first, row = np.unique(
        before // max(np.sqrt(2 * width @ height), width.max()), return_index=True, return_inverse=True
    )
    corners = np.empty_like(extents)
    corners[order] = np.column_stack(
        [before - before[first][row], (height[first].cumsum() - height[first])[row]]
    )
    return corners
