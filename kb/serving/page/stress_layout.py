"""Places for the nodes of a graph, such that their distances on the page follow those in the graph.

It lowers the stress Σ w (|x_i - x_j| - d_ij)², with w = 1 / d². Only near pairs count, and those of each node
with a few *pivots* that stand for all that is far (Ortmann, Klimenta and Brandes, 2016). The start is the
classical scaling of the distances to the pivots (Brandes and Pich, 2006).
"""

from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from prmkb.base import progress
from prmkb.base.arrays import Floats, Ints, offsets

PIVOTS, SWEEPS = 50, 120
MAX_NEAR_PAIRS = 400_000
GAP = 2.0
"""Between components, in the lengths of an edge."""

Graph = Any
"""A symmetric sparse array of booleans."""


def lay_out(count: int, one: Ints, other: Ints) -> Floats:
    """Return x and y for each of so many nodes, which edges join. Components lie in rows, the largest
    first."""
    ends = np.append(one, other), np.append(other, one)
    graph: Graph = csr_array((np.ones(2 * len(one), bool), ends), (count, count))
    _, component = csgraph.connected_components(graph, directed=False)
    sizes, order = np.bincount(component), np.argsort(component, kind="stable")
    bounds, graph = offsets(sizes), graph[order][:, order]
    positions, extents = np.zeros((count, 2)), np.zeros((len(sizes), 2))
    for number in progress.track(np.flatnonzero(sizes > 1).tolist(), "Drawing the map"):
        ours = slice(bounds[number], bounds[number + 1])
        placed = _connected(graph[ours, ours])
        positions[order[ours]] = placed = placed - placed.min(axis=0)
        extents[number] = placed.max(axis=0)
    return positions + _shelved(extents + GAP)[component]


def _connected(graph: Graph) -> Floats:
    count = graph.shape[0]
    pivots, far = [0], [_steps_from(graph, 0)]
    nearest = far[0]
    while len(pivots) < min(PIVOTS, count):
        pivots.append(int(nearest.argmax()))
        far.append(_steps_from(graph, pivots[-1]))
        nearest = np.minimum(nearest, far[-1])
    distance = np.array(far)
    squares = distance**2 - (distance**2).mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    x, y = np.linalg.svd(squares, full_matrices=False)[2][:2]
    position = (x + 1j * y) * distance.max() / max(np.ptp(x), np.ptp(y))
    position += np.random.default_rng(0).normal(0, 0.2, (count, 2)) @ [1, 1j]  # which parts twins

    node, neighbour, length = _near_pairs(graph)
    stands_for = np.bincount(distance.argmin(axis=0), minlength=len(pivots))[:, None]
    # A pivot stands for its region only when seen from afar.
    weight = np.where(distance > 0, np.minimum(stands_for, distance**2) / distance.clip(min=1) ** 2, 0) / 4
    total = np.bincount(node, length**-2, count) + weight.sum(axis=0)
    for _ in range(min(SWEEPS, 4 * count)):
        near = _at_distance(position[node], position[neighbour], length) * length**-2
        pulled = np.bincount(node, near.real, count) + 1j * np.bincount(node, near.imag, count)
        pulled += (_at_distance(position, position[pivots, None], distance) * weight).sum(axis=0)
        position += 0.9 * (pulled / total - position)
    return np.column_stack([position.real, position.imag])


def _steps_from(graph: Graph, node: int) -> Floats:
    return csgraph.dijkstra(graph, indices=[node], unweighted=True)[0]


def _at_distance(position: np.ndarray, other: np.ndarray, distance: Floats) -> np.ndarray:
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
