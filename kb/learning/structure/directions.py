"""Which learned arcs could as well point the other way.

Graphs with the same arcs and the same *colliders* fit any data equally well. A collider is x -> y <- z, where
no arc joins x and z. So the data decides the arcs of colliders, and those that could not turn without making
a new collider or a cycle (Meek, 1995). Time decides the arcs from the step before, and the user others.

A search for a target, or under a limit, leaves out arcs that the data supports. There the lack of an arc
proves nothing, so a collider has to pass a test of its own. No other rule rests on such a lack.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, distinct
from prmkb.base.frozen import frozen
from prmkb.learning.structure import scores
from prmkb.learning.structure.candidates import Declaration, chains_of
from prmkb.learning.structure.observations import Observations
from prmkb.learning.structure.parent_graph import ParentGraph
from prmkb.model.learned_arcs import Parent

SIGNIFICANCE = 0.01
MIN_FAN = 1.5
"""With so many instances at one end of an arc for each at the other, its reverse would not fit the same data:
those instances either have a common cause, or are independent."""

IsStated = Callable[[int, int], bool]
"""Says whether the user has ruled out the reverse of the arc (child, parent)."""


class _Vertex(NamedTuple):
    """A declaration, in this step or in the one before."""

    node: Declaration
    previous: bool = False


@frozen
class _Arc:
    """An arc between declarations. `child` and `parent` are its numbers in the graph."""

    tail: _Vertex
    head: _Vertex
    child: int
    parent: int


class Directions:
    """Finds the arcs of a graph whose direction neither the data nor the user decides."""

    def __init__(self, graph: ParentGraph, data: Observations, is_stated: IsStated, is_whole: bool) -> None:
        """`is_whole` says that the search was free to add any arc."""
        self._graph, self._data, self._is_whole = graph, data, is_whole
        self._turnable = {child.node: child for child in graph.schema.children()}
        self._into: dict[_Vertex, list[_Arc]] = {}
        for k, child in enumerate(graph.children):
            self._into[_Vertex(child.node)] = [
                _Arc(tail, _Vertex(child.node), k, j)
                for j in graph.family(k)
                for tail in self._tails(child.node[0], graph.rows[k].parents[j])
            ]
        arcs = [arc for arcs in self._into.values() for arc in arcs]
        self._joined = {frozenset((arc.tail, arc.head)) for arc in arcs} | set(self._written_pairs())
        self._open = {arc for arc in arcs if self._could_turn(arc) and not is_stated(arc.child, arc.parent)}
        self._open -= {arc for arc in self._open if self._is_in_collider(arc)}
        while follow := {arc for arc in self._open if self._follows(arc)}:
            self._open -= follow

    @property
    def undecided(self) -> set[tuple[int, int]]:
        """The arcs that could as well point the other way, as (child, parent)."""
        return {(arc.child, arc.parent) for arc in self._open}

    def _tails(self, cls: str, parent: Parent) -> list[_Vertex]:
        sources = self._graph.schema.sources(cls, parent.route, parent.attribute)
        return [_Vertex(node, parent.previous) for node in sorted(sources)]

    def _written_pairs(self) -> Iterator[frozenset[_Vertex]]:
        schema = self._graph.schema
        for node, attribute in schema.declared.items():
            for chain in chains_of(attribute):
                for tail in self._tails(node[0], schema.as_parent(node[0], chain)):
                    yield frozenset((tail, _Vertex(node)))
        for head, read in schema.rule_arcs:
            yield frozenset((_Vertex(head), _Vertex(read)))

    def _could_turn(self, arc: _Arc) -> bool:
        """Say whether the model would allow the reverse of an arc, and the data not rule it out by itself."""
        graph, source = self._graph, self._turnable.get(arc.tail.node)
        if source is None or arc.tail.previous:
            return False
        child, parent = graph.children[arc.child], graph.rows[arc.child].parents[arc.parent]
        if graph.schema.is_temporal and source.attribute.static and not child.attribute.static:
            return False
        if not parent.route or not self._is_whole:
            return True
        start, end = self._data.follow(child.node[0], parent.route)
        return len(start) < MIN_FAN * len(distinct(start if parent.function else end))

    def _are_apart(self, one: _Vertex, other: _Vertex) -> bool:
        return one != other and frozenset((one, other)) not in self._joined

    def _witnesses(self, head: _Vertex) -> list[_Arc]:
        """Return the arcs into a vertex from those parents whose states vary in the data."""
        arcs = self._into.get(head, [])
        return [arc for arc in arcs if self._graph.rows[arc.child].sizes[arc.parent] > 1]

    def _is_in_collider(self, arc: _Arc) -> bool:
        others = [other for other in self._witnesses(arc.head) if self._are_apart(arc.tail, other.tail)]
        return any(self._is_whole or self._explain_each_other_away(arc, other) for other in others)

    def _explain_each_other_away(self, one: _Arc, other: _Arc) -> bool:
        rows = self._graph.rows[one.child]
        columns = [rows.own[one.head.node], rows.columns[one.parent], rows.columns[other.parent]]
        return _is_collider(rows.counts(columns))

    def _follows(self, arc: _Arc) -> bool:
        """Say whether the reverse of an arc would close a cycle, or make a collider that the data lacks."""
        if arc.tail == arc.head:
            return False
        above_tail = self._decided_parents(arc.tail)
        above_head = self._decided_parents(arc.head) - {arc.tail, arc.head}
        if any(arc.tail in self._decided_parents(middle) for middle in above_head):
            return True
        if not self._is_whole:
            return False
        if self._passes_on(arc):
            return True
        beside = [each for each in above_head - above_tail if not self._are_apart(each, arc.tail)]
        return any(self._are_apart(*pair) for pair in combinations(beside, 2))

    def _passes_on(self, arc: _Arc) -> bool:
        """Say whether the data shows a chain from a decided parent of an arc's tail to its head.

        The score alone does not: it may turn a weak cause into an effect, to keep a table small.
        """
        rows, shows_chain = self._graph.rows[arc.child], False
        for above in self._witnesses(arc.tail):
            is_at_hand = self._graph.rows[above.child] is rows and not rows.parents[arc.parent].route
            if is_at_hand and above not in self._open and self._are_apart(above.tail, arc.head):
                ends = rows.columns[above.parent], rows.own[arc.head.node]
                counts = rows.counts([rows.own[arc.tail.node], *ends])
                if _is_collider(counts):
                    return False
                shows_chain |= _are_dependent(counts.sum(axis=0, keepdims=True))
        return shows_chain

    def _decided_parents(self, head: _Vertex) -> set[_Vertex]:
        return {arc.tail for arc in self._witnesses(head) if arc not in self._open}


def _is_collider(counts: Floats) -> bool:
    """Say whether in counts[middle, one, other] the last two are independent, but not given the middle."""
    return _are_dependent(counts) and not _are_dependent(counts.sum(axis=0, keepdims=True))


def _are_dependent(counts: Floats) -> bool:
    """Say whether the last two axes of counts[given, one, other] are dependent, by a G test."""
    from scipy.special import chdtrc

    if not counts.any():
        return False
    gain = scores.log_likelihood(counts) - scores.log_likelihood(counts.sum(axis=1))
    ones, others = ((counts.sum(axis=axis) > 0).sum(axis=1) for axis in (2, 1))
    free = int(((ones - 1).clip(min=0) * (others - 1).clip(min=0)).sum())
    return free > 0 and bool(chdtrc(free, np.maximum(2 * gain, 0)) < SIGNIFICANCE)
