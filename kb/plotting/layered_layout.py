"""A layered layout from left to right, after Sugiyama, Tagawa and Toda (1981), for a few dozen boxes.

Importing NetworkX and SciPy's optimisers for it would take several times as long as a layout.
"""

from collections.abc import Callable, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats

COLUMN_GAP, ROW_GAP, EDGE_GAP = 54.0, 14.0, 5.0
STEEP_HEIGHT = 500
"""In a taller layout the columns move apart, since steep edges need room to be told apart."""
SWEEPS = 8

Point = tuple[float, float]


class Layout(NamedTuple):
    """The boxes, and after them a flat one for each column that an edge passes through."""

    left: Floats
    top: Floats
    width: Floats
    """Each box is as wide as its column."""
    paths: dict[tuple[int, int], list[int]]
    """The boxes along each edge from left to right, whichever way it points."""
    size: tuple[float, float]

    def points(self, edge: tuple[int, int], depth: Callable[[int], float]) -> list[Point]:
        """Return where an edge leaves and enters its boxes, from left to right. Each pair of points is the
        ends of one curve. `depth` says how far below the top of a box the edge meets it."""
        points = []
        for box in self.paths[edge]:
            y = self.top[box] + depth(box)
            points += [(self.left[box], y), (self.left[box] + self.width[box], y)]
        return points[1:-1]

    def curve(self, edge: tuple[int, int], heights: tuple[float, float]) -> str:
        """Return an edge as the data of an SVG path, between the middles of boxes of these heights."""
        points = self.points(edge, lambda box: heights[edge.index(box)] / 2 if box in edge else 0)
        if self.paths[edge][0] != edge[0]:
            points.reverse()
        curves = []
        for (x0, y0), (x1, y1) in zip(points[::2], points[1::2], strict=True):
            middle = (x0 + x1) / 2
            curves.append(f"{x0:.1f} {y0:.1f}C{middle:.1f} {y0:.1f} {middle:.1f} {y1:.1f} {x1:.1f} {y1:.1f}")
        return f"M{'L'.join(curves)}"


def lay_out(
    sizes: Sequence[tuple[float, float]], edges: Sequence[tuple[int, int]], spreading: float = 0.25
) -> Layout:
    """Edges point right, except for those that would close a cycle with earlier ones. There are no loops.

    The columns move apart by this share of the height beyond `STEEP_HEIGHT`.
    """
    column = _columns(len(sizes), edges)
    paths = {}
    for edge in dict.fromkeys(edges):
        start, end = sorted(edge, key=column.__getitem__)
        passed = range(column[start] + 1, column[end])
        paths[edge] = [start, *range(len(column), len(column) + len(passed)), end]
        column += passed
    flat_boxes = [(0.0, 0.0)] * (len(column) - len(sizes))
    widths, heights = np.array([*sizes, *flat_boxes]).T
    columns = [[box for box, own in enumerate(column) if own == number] for number in range(max(column) + 1)]
    links = [pair for path in paths.values() for pair in pairwise(path)]
    top = _middles(columns, heights, links) - heights / 2
    top -= top.min()
    height = (top + heights).max()
    column_width = np.array([widths[members].max() for members in columns])
    gap = COLUMN_GAP + max(height - STEEP_HEIGHT, 0) * spreading
    left = np.cumsum(column_width + gap) - column_width - gap
    return Layout(left[column], top, column_width[column], paths, size=(left[-1] + column_width[-1], height))


def _columns(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Return the column of each box, such that no edge stays within one."""
    parents, children = ([set[int]() for _ in range(count)] for _ in range(2))
    reaches = np.eye(count, dtype=bool)
    for edge in edges:
        start, end = edge[::-1] if reaches[edge[1], edge[0]] else edge
        parents[end].add(start)
        children[start].add(end)
        reaches[reaches[:, start]] |= reaches[end]
    column, order = [0] * count, list(TopologicalSorter(dict(enumerate(parents))).static_order())
    for box in order:
        column[box] = max((column[parent] + 1 for parent in parents[box]), default=0)
    for box in order[::-1]:  # where that shortens more edges than it lengthens, move up to the children
        if len(children[box]) > len(parents[box]):
            column[box] = min(column[child] for child in children[box]) - 1
    return np.unique(column, return_inverse=True)[1].tolist()


def _middles(columns: list[list[int]], heights: Floats, links: list[tuple[int, int]]) -> Floats:
    """Sweep to and fro, moving each box as near to the mean of its neighbours as the others allow."""
    before, after = ([list[int]() for _ in heights] for _ in range(2))
    for start, end in links:
        after[start].append(end)
        before[end].append(start)
    middle = np.zeros(len(heights))
    both = [ours + theirs for ours, theirs in zip(before, after, strict=True)]
    for sides in [*[before, after] * SWEEPS, before, both, both]:
        for members in columns[::-1] if sides is after else columns:
            wanted = {box: middle[sides[box]].mean() if sides[box] else middle[box] for box in members}
            members.sort(key=wanted.__getitem__)
            room = heights[members] + np.where(heights[members] > 0, ROW_GAP, EDGE_GAP)
            packed = np.cumsum(room) - room / 2
            middle[members] = _nearest_rising([wanted[box] for box in members] - packed) + packed
    return middle


def _nearest_rising(values: Floats) -> Floats:
    """Return the sequence that never falls and is nearest to some values, by pooling those out of order."""
    means, counts = list[float](), list[int]()
    for mean in values.tolist():
        count = 1
        while means and means[-1] > mean:
            mean = (mean * count + means.pop() * counts[-1]) / (count + counts[-1])
            count += counts.pop()
        means.append(mean)
        counts.append(count)
    return np.repeat(means, counts)
