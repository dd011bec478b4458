"""Hill climbing by adding, removing and reversing arcs, and then kicks out of the local optimum.

A kick changes the arcs around one child, and the climb that follows is kept if it ends no lower. Effort is
counted in kicks and rows, and not read from a clock, so a search is the same on every machine.
"""

from collections.abc import Sequence

import numpy as np

from prmkb.base import progress
from prmkb.learning.structure.graph import Graph
from prmkb.learning.structure.rows import as_parent

MIN_GAIN = 1e-6
KICKS_PER_CHILD = 8
PATIENCE, FREE_KICKS = 1, 15
"""The search ends after so many kicks for each child, and so many more, have gained nothing."""
EFFORT, FREE_ROWS = 3.0, 20_000_000
"""The kicks may count so many times the rows that the first climb did, and so many more."""
MAX_STEPS_PER_CHILD = 50
"""With blanks, gains are on different rows, and so a climb could go in circles."""


class Climber:
    def __init__(self, graph: Graph, children: Sequence[int], seed: int) -> None:
        """Only the parents of `children` change."""
        self._graph, self._children, self._rng = graph, list(children), np.random.default_rng(seed)
        self._place = {k: graph.rows[k].place[as_parent(graph.children[k])] for k in children}
        """Each child's column, as a parent of the others of its class."""
        self._child = {(graph.rows[k], place): k for k, place in self._place.items()}
        self._gains = np.full((len(graph.children), max(len(rows.parents) for rows in graph.rows)), -np.inf)
        self._reversible: dict[int, list[tuple[int, int, int, int]]] = {}
        """For each child, its arcs as (child, parent, the child that this parent is, the child's column)."""
        self._shown: dict[int, frozenset[int]] = {}

    def search(self) -> None:
        graph = self._graph
        progress.report("Searching for parents")
        self._climb()
        limit, best = graph.work * (1 + EFFORT) + FREE_ROWS, 0
        order = np.concatenate([self._rng.permutation(self._children) for _ in range(KICKS_PER_CHILD)])
        for kick, child in enumerate(order.tolist()):
            if graph.work > limit or kick - best > PATIENCE * len(self._children) + FREE_KICKS:
                break
            progress.report("Searching for parents", kick, len(order))
            before, (gain, frozen) = list(graph.parents), self._kick(child)
            gain += self._climb(frozen) + self._climb() if frozen else 0
            best = kick if gain > MIN_GAIN else best
            for each in self._children if gain < -MIN_GAIN else ():
                graph.assign(each, before[each])

    def _kick(self, child: int) -> tuple[float, list[tuple[int, int]]]:
        """Turn the arcs into a child, or those out of it, or both. Return the gain, and the arcs taken out.

        One that cannot be turned is just removed.
        """
        graph, gain, frozen = self._graph, 0.0, []
        inward = [(child, parent) for parent in sorted(graph.parents[child])]
        outward = [
            (other, self._place[child])
            for other in self._children
            if graph.rows[other] is graph.rows[child] and self._place[child] in graph.parents[other]
        ]
        arcs = [inward, outward, inward + outward][self._rng.integers(3)] or inward + outward
        for arc in arcs:
            gain += graph.toggle(*arc)
            frozen.append(arc)
        for head, parent in arcs:
            tail = self._child.get((graph.rows[head], parent))
            if (
                tail is not None
                and graph.gains(tail)[self._place[head]] > 0
                and graph.may_add(tail, self._place[head])
            ):
                gain += graph.toggle(tail, self._place[head])
        return gain, frozen

    def _climb(self, frozen: Sequence[tuple[int, int]] = ()) -> float:
        """Make the best move while one gains, but add no `frozen` arc. Return the gain."""
        total = 0.0
        for _ in range(MAX_STEPS_PER_CHILD * len(self._children)):
            if not (gain := self._move(frozen)):
                break
            total += gain
        return total

    def _move(self, frozen: Sequence[tuple[int, int]]) -> float:
        graph, gains = self._graph, self._gains
        self._refresh()
        head, parent = np.nonzero(gains > MIN_GAIN)
        possible = ~graph.closing(head, parent)
        head, parent = head[possible], parent[possible]
        turns = (
            np.array([arc for arcs in self._reversible.values() for arc in arcs], np.int64).reshape(-1, 4).T
        )
        values = np.append(gains[head, parent], gains[turns[0], turns[1]] + gains[turns[2], turns[3]])
        # Rounding leaves ties, such as the two directions of a first arc, to the order of the model.
        for move in np.argsort(-values.round(6), kind="stable").tolist():
            if values[move] <= MIN_GAIN:
                break
            if move < len(head):
                arc = int(head[move]), int(parent[move])
                if arc[1] in graph.parents[arc[0]] or (arc not in frozen and graph.may_add(*arc)):
                    return graph.toggle(*arc)
                continue
            child, old, other, new = turns[:, move - len(head)].tolist()
            if (other, new) not in frozen:
                graph.assign(child, graph.parents[child] - {old})
                if graph.may_add(other, new):
                    graph.toggle(other, new)
                    return float(values[move])
                graph.assign(child, graph.parents[child] | {old})
        return 0.0

    def _refresh(self) -> None:
        graph = self._graph
        for child in self._children:
            if self._shown.get(child) != (parents := graph.parents[child]):
                self._shown[child], gains = parents, graph.gains(child)
                self._gains[child, : len(gains)] = gains
                tails = ((parent, self._child.get((graph.rows[child], parent))) for parent in sorted(parents))
                self._reversible[child] = [
                    (child, parent, tail, self._place[child]) for parent, tail in tails if tail is not None
                ]
