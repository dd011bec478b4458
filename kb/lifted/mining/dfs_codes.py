"""Canonical names for small connected graphs: the minimum DFS codes of gSpan (Yan and Han, 2002).

A depth-first search numbers the vertices. Its code lists, for each vertex in turn, the forward edge that
found it and then its backward edges to earlier vertices. Of two edges that could follow one prefix,

- a backward edge is less than a forward one;
- backward edges compare by (target, label);
- forward edges compare by (-source, source_label, label, target_label).

Two graphs are isomorphic exactly when their least codes are equal. Every prefix of a least code is least
too, and the next edge leaves the rightmost path, so a search may drop every code that is not minimal.

Unlike the paper's, edges are directed and may be parallel. The label `l` read from the other end is
`l ^ 1`, and a second edge to a vertex's parent is a backward edge. There are no loops.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Edge(NamedTuple):
    """An edge between two positions of the search, forward if `source < target`."""

    source: int
    target: int
    source_label: int
    label: int
    """As read from `source`."""
    target_label: int


Code = tuple[Edge, ...]

_Arcs = list[list[tuple[int, int]]]
"""For each vertex, its sorted (label, neighbour) pairs."""
_Search = tuple[int, ...]
"""The vertex at each position so far."""


def is_minimal(code: Code) -> bool:
    """Say whether `code` is the least code of its own graph, stopping at the first difference."""
    least = least_edges(vertex_labels(code), [(edge.source, edge.target, edge.label) for edge in code])
    return all(edge == next(least) for edge in code)


def rightmost_path(code: Code) -> list[int]:
    """Return the positions along forward edges from the root, which comes first, to the last vertex."""
    path = [0] if code else []
    for edge in code:
        if edge.source < edge.target:
            path[path.index(edge.source) + 1 :] = [edge.target]
    return path


def vertex_labels(code: Code) -> list[int]:
    """Return the label at each position."""
    found = [edge.target_label for edge in code if edge.source < edge.target]
    return [code[0].source_label, *found] if code else []


def least_edges(labels: Sequence[int], edges: Iterable[tuple[int, int, int]]) -> Iterator[Edge]:
    """Yield the edges of the least code of a connected graph, whose `edges` are given once each, as (source,
    target, label).

    All the searches that give the code so far are followed together.
    """
    arcs = _arcs(len(labels), edges)
    lowest = min(labels, default=0)
    searches: list[_Search] = [(vertex,) for vertex, label in enumerate(labels) if label == lowest]
    path = [0]
    for position in range(1, len(labels)):
        while not (steps := _forward_steps(labels, arcs, searches, path[-1])):
            path.pop()
            assert path, "the graph is not connected"
        source, (label, target_label) = path[-1], min(steps)
        yield Edge(source, position, labels[searches[0][source]], label, target_label)
        path.append(position)

        backward, searches = _least_backward(arcs, steps[label, target_label], (source, label ^ 1))
        for target, label in backward:
            yield Edge(position, target, target_label, label, labels[searches[0][target]])


def _arcs(vertices: int, edges: Iterable[tuple[int, int, int]]) -> _Arcs:
    arcs: _Arcs = [[] for _ in range(vertices)]
    for source, target, label in edges:
        assert source != target, "a loop has no code"
        arcs[source].append((label, target))
        arcs[target].append((label ^ 1, source))
    return [sorted(pairs) for pairs in arcs]


def _forward_steps(
    labels: Sequence[int], arcs: _Arcs, searches: list[_Search], source: int
) -> dict[tuple[int, int], list[_Search]]:
    """Extend the searches by an edge from position `source`, and group them by (label, target label)."""
    steps: dict[tuple[int, int], list[_Search]] = {}
    for search in searches:
        tried = []
        for label, vertex in arcs[search[source]]:
            # Twins are interchangeable. Trying only one spares a star every order of its leaves.
            if vertex not in search and (twin := (labels[vertex], arcs[vertex])) not in tried:
                tried.append(twin)
                steps.setdefault((label, labels[vertex]), []).append((*search, vertex))
    return steps


def _least_backward(
    arcs: _Arcs, searches: list[_Search], arrival: tuple[int, int]
) -> tuple[list[tuple[int, int]], list[_Search]]:
    """Return the least (target, label) list of edges back from the last vertex, and the searches with it."""
    options = []
    for search in searches:
        pairs = sorted(
            (search.index(vertex), label) for label, vertex in arcs[search[-1]] if vertex in search
        )
        pairs.remove(arrival)
        # What follows the list is a forward edge, which is greater than any backward one.
        options.append([*pairs, (len(search), 0)])
    least = min(options)
    return least[:-1], [search for search, option in zip(searches, options, strict=True) if option == least]
