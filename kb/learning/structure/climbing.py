"""Hill climbing by adding, removing and reversing arcs, and then kicks out of the local optimum.

A kick changes the arcs around one child, and the climb that follows is kept if it ends no lower. Effort is
counted in kicks and rows, and not read from a clock, so a search is the same on every machine.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Bools
from prmkb.learning.structure.class_tables import as_parent
from prmkb.learning.structure.parent_graph import ParentGraph

MIN_GAIN = 1e-6
KICKS_PER_CHILD = 8
EFFORT, FREE_ROWS = 3.0, 15_000_000
"""The kicks may count so many times the rows that the first climb did, and so many more. Beyond
those, they also end once as many as there are children have gained nothing."""
MAX_PAIRS, PAIR_CELLS = 3, 200_000_000
"""A child gets so many pairs of parents at most, and so many cells of the data are counted to find one."""
DEVIATIONS = 2.0
"""A gain of fewer standard deviations than this could be chance."""
MAX_STEPS_PER_CHILD = 50
"""With blanks, gains are on different rows, and so a climb could go in circles."""


class _Reversal(NamedTuple):
    """Turning an arc round: the `head` loses its parent `old`, and the `tail` gains the parent `new`."""

    head: int
    old: int
    tail: int
    new: int


class Climber:
    """The search over the arcs of a graph, which it changes in place."""

    def __init__(self, graph: ParentGraph, children: Sequence[int], seed: int) -> None:
        """Only the parents of `children` change."""
        self._graph, self._children, self._rng = graph, list(children), np.random.default_rng(seed)
        self._place = {k: graph.rows[k].place[as_parent(graph.children[k])] for k in children}
        """Each child's column, as a parent of the others of its class."""
        self._child = {(graph.rows[k], place): k for k, place in self._place.items()}
        self._gains = np.full((len(graph.children), max(len(rows.parents) for rows in graph.rows)), -np.inf)
        self._reversible: dict[int, list[_Reversal]] = {}
        """For each child, the reversals of the arcs into it."""
        self._shown: dict[int, frozenset[int]] = {}
        """For each child, the parents for which its gains and reversals hold."""

    def search(self) -> None:
        """Climb, kick until the effort is spent, and then settle the arcs whose direction the score cannot
        tell."""
        graph = self._graph
        progress.report("Searching for parents")
        self._climb()
        limit, last_gain = graph.work * (1 + EFFORT) + FREE_ROWS, 0
        order = np.concatenate([self._rng.permutation(self._children) for _ in range(KICKS_PER_CHILD)])
        for kick, child in enumerate(order.tolist()):
            if graph.work > limit or (graph.work > FREE_ROWS and kick - last_gain > len(self._children)):
                break
            progress.report("Searching for parents", kick, len(order))
            if self._try(child) > MIN_GAIN:
                last_gain = kick
        while self._turn_forwards():
            pass

    def add_pairs(self) -> None:
        """Give each child two parents at once while that gains, and climb on.

        Two may tell nothing alone, as the inputs of an exclusive or do. A search of the whole structure
        can meet such a pair by way of other arcs, but that for a few children cannot.
        """
        for child in self._children:
            for _ in range(MAX_PAIRS):
                if not (pair := self._best_pair(child)):
                    break
                self._graph.assign(child, self._graph.parents[child] | pair)
                self._climb()

    def _best_pair(self, child: int) -> set[int]:
        """Return the two new parents that gain most together, or none. One is in the child's own instance.

        To allow for chance, the gain must pass ln of the number of pairs that are tried.
        """
        graph, before = self._graph, self._graph.parents[child]
        rows, alone = graph.rows[child], graph.gains(child)
        free = [
            k for k in np.argsort(-alone, kind="stable").tolist() if alone[k] > -np.inf and k not in before
        ]
        most = PAIR_CELLS // max(len(rows.weights) * len(rows.parents), 1)
        firsts = [k for k in free if not rows.parents[k].route and graph.may_add(child, k)][:most]
        best, pair = math.log(max(len(firsts) * len(free), 1)), set()
        for first in firsts:
            graph.assign(child, before | {first})
            gains = alone[first] + graph.gains(child)
            for second in free:
                if second != first and gains[second] > best and graph.may_add(child, second):
                    best, pair = gains[second], {first, second}
        graph.assign(child, before)
        return pair

    def _turn_forwards(self) -> bool:
        """Where the score cannot tell an arc's direction, let it follow the order of the declarations."""
        self._refresh()
        for turn in self._reversals():
            is_tied = abs(self._gains[turn.head, turn.old] + self._gains[turn.tail, turn.new]) < MIN_GAIN
            if turn.tail > turn.head and is_tied and self._turn(turn):
                return True
        return False

    def _turn(self, turn: _Reversal) -> bool:
        """Reverse an arc, if that is allowed."""
        graph = self._graph
        graph.assign(turn.head, graph.parents[turn.head] - {turn.old})
        allowed = graph.may_add(turn.tail, turn.new)
        graph.assign(turn.head, graph.parents[turn.head] | {turn.old})
        if allowed:
            graph.toggle(turn.head, turn.old)
            graph.toggle(turn.tail, turn.new)
        return allowed

    def _try(self, child: int) -> float:
        """Kick and climb, and undo that if it is for the worse. Return how much it is for the better.

        With blanks, a difference that chance could explain says nothing, and the simpler structure wins.
        """
        graph = self._graph
        before, graph.variance = list(graph.parents), 0.0
        gain, frozen = self._kick(child)
        if frozen.any():
            gain += self._climb(frozen) + self._climb()
        after = {k: graph.parents[k] for k in self._children if graph.parents[k] != before[k]}
        saved = -sum(map(graph.complexity, after))
        for k in after:
            graph.assign(k, before[k])
        saved += sum(map(graph.complexity, after))
        verdict = gain if gain**2 >= DEVIATIONS**2 * graph.variance else saved
        if verdict > -MIN_GAIN:
            for k, parents in after.items():
                graph.assign(k, parents)
        return verdict

    def _kick(self, child: int) -> tuple[float, Bools]:
        """Turn the arcs into a child, or those out of it, or both. One that cannot be turned is removed.

        Return the gain, and the arcs that the next climb may not add.
        """
        graph, gain, reading = self._graph, 0.0, self._graph.reading(child)
        inward = [(child, parent) for parent in sorted(graph.parents[child])]
        outward = [
            (k, j) for k in self._children for j in sorted(graph.parents[k]) if reading[k, j] and k != child
        ]
        arcs = [inward, outward, inward + outward][self._rng.integers(3)] or inward + outward
        # Once the arcs out of a child are gone, no other may read it in their place.
        frozen = reading if arcs and arcs == outward else np.zeros_like(reading)
        for arc in arcs:
            gain += graph.toggle(*arc)
            frozen[arc] = True
        for head, parent in arcs:
            tail = self._child.get((graph.rows[head], parent))
            if (
                tail is not None
                and graph.gains(tail)[self._place[head]] > 0
                and graph.may_add(tail, self._place[head])
            ):
                gain += graph.toggle(tail, self._place[head])
        return gain, frozen

    def _climb(self, frozen: Bools | None = None) -> float:
        """Make the best move while one gains, but add no `frozen` arc. Return the gain."""
        total, frozen = 0.0, np.zeros(self._gains.shape, bool) if frozen is None else frozen
        for _ in range(MAX_STEPS_PER_CHILD * len(self._children)):
            if not (gain := self._move(frozen)):
                break
            total += gain
        return total

    def _move(self, frozen: Bools) -> float:
        """Make the best addition, removal or reversal that is allowed, and return its gain, or zero."""
        graph, gains = self._graph, self._gains
        self._refresh()
        head, parent = np.nonzero((gains > MIN_GAIN) & ~frozen)
        possible = ~graph.closing(head, parent)
        head, parent = head[possible], parent[possible]
        turns = self._reversals()
        heads, old, tails, new = np.fromiter(chain.from_iterable(turns), np.int64).reshape(-1, 4).T
        values = np.append(gains[head, parent], gains[heads, old] + gains[tails, new])
        # Rounding leaves ties, such as the two directions of a first arc, to the order of the model.
        for move in np.argsort(-values.round(6), kind="stable").tolist():
            if values[move] <= MIN_GAIN:
                break
            if move < len(head):
                arc = int(head[move]), int(parent[move])
                if arc[1] in graph.parents[arc[0]] or graph.may_add(*arc):
                    return graph.toggle(*arc)
                continue
            turn = turns[move - len(head)]
            if not frozen[turn.tail, turn.new] and self._turn(turn):
                return float(values[move])
        return 0.0

    def _reversals(self) -> list[_Reversal]:
        return [turn for turns in self._reversible.values() for turn in turns]

    def _refresh(self) -> None:
        """Renew the gains and the reversals of the children whose parents have changed."""
        graph = self._graph
        for child in self._children:
            if self._shown.get(child) != (parents := graph.parents[child]):
                self._shown[child], gains = parents, graph.gains(child)
                self._gains[child, : len(gains)] = gains
                tails = ((parent, self._child.get((graph.rows[child], parent))) for parent in sorted(parents))
                self._reversible[child] = [
                    _Reversal(child, parent, tail, self._place[child])
                    for parent, tail in tails
                    if tail is not None
                ]
