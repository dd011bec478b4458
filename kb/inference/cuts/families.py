"""All minimal cut sets at once, as a family that is made from the goal's decision diagram (Rauzy, 1993).

Min(f) = Min(f0) + {C + {x} : C in Min(f1), and C contains no set of Min(f0)}, where f1 and f0 are the goal
with the cause x present and absent. A cause that a set does not name is absent, so this holds for logic with
negation too. Counting the sets and finding the cheapest are then passes over the family, however many it has.
"""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Ints, inverse
from prmkb.base.lazy import cached_property
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.cuts import cut_kernels
from prmkb.inference.cuts.functions import Functions, Nodes
from prmkb.inference.cuts.sets import Costs, CutSet
from prmkb.inference.program import GoalDiagram
from prmkb.inference.subproblem import Refused

STEP_SECONDS, NODE_BYTES, MAX_NODES = 50e-9, 110, 1 << 28
"""One operation on a pair of nodes, and a node with its share of the tables while they grow."""
SET_SECONDS, SET_BYTES = 30e-6, 2000
"""Listing one set."""


class _Path(NamedTuple):
    """The cheapest way down from a node, which some causes and costs have led to."""

    cost: float
    causes: tuple[int, ...]
    nodes: Ints
    turns: Ints
    """The positions among the nodes, by what it costs to leave the path there."""


def _as_functions(edges: Ints) -> Ints:
    """Edge 0 is true and edge 1 is false. As functions, those two are the other way round."""
    return np.where(edges < 2, edges ^ 1, edges)


class DiagramCutSets:
    def __init__(self, diagram: GoalDiagram, limit: Cost, spend: Callable[[Cost], None]) -> None:
        """The families may take the seconds and bytes of the `limit`, and `spend` is told of all work."""
        self._diagram, self._limit, self._spend = diagram, limit, spend
        self._cause = np.append(inverse(diagram.levels), -1)
        nodes, steps = int(min(limit.bytes / NODE_BYTES, MAX_NODES)), int(limit.seconds / STEP_SECONDS)
        self._families = cut_kernels.Families(diagram.level, diagram.children, nodes, steps)
        self._steps = 0

    def favouring(self, asked: Bools) -> Bools:
        """Mark for each state of the causes that are asked about whether a change to it can bring the goal
        about. That is so if, at some edge that tests the cause, that case does not imply the other."""
        diagram, cases = self._diagram, [self._children(1), self._children(0)]
        reached = cut_kernels.below(cases[0], cases[1], np.array([diagram.root]))[2:]
        reached = reached[asked[self._cause[diagram.level[reached >> 1]]]]
        favours = np.zeros((len(asked), 2), bool)
        for state in (0, 1):
            lost = self._families.not_implied(cases[state][reached], cases[1 - state][reached])
            favours[self._cause[diagram.level[reached[lost] >> 1]], state] = True
        self._count_steps()
        return favours

    def find(self, state: Ints, is_monotone: bool, order: int | None) -> None:
        """Make the family, given the state in which each cause is present."""
        self.state, self.is_monotone = state, is_monotone
        self._present = 1 - state[self._cause[:-1]]  # a level is true in the first state
        self._root = self._families.minimal(self._diagram.root, self._present, is_monotone)
        if order is not None and order < len(state):
            self._root = self._families.up_to(self._root, order)
        self._count_steps()

    def _count_steps(self) -> None:
        if (steps := self._families.spent()) is None:
            nodes = len(self._families.nodes())
            is_slow = 2 * nodes * NODE_BYTES <= self._limit.bytes
            needed = Cost(2 * self._limit.seconds) if is_slow else Cost(bytes=2 * self._limit.bytes)
            raise Refused(TooWide(needed, at_least=True))
        self._spend(Cost(STEP_SECONDS * (steps - self._steps)))
        self._steps = steps

    def _nodes(self, roots: Ints) -> Nodes:
        return Nodes.below(roots, *map(np.ascontiguousarray, self._families.nodes().T))

    @cached_property
    def _family(self) -> Nodes:
        return self._nodes(np.array([self._root]))

    def counts(self) -> list[int | float]:
        """Count each order twice: in whole numbers, and roughly in floats, which show when those overflow."""
        family, (root,) = self._family, self._family.roots
        # If every cause costs infinitely much, only the empty set has a finite cost.
        endless = np.full(len(family.low), np.inf)
        has_empty = np.isfinite(cut_kernels.least_costs(family.low, family.high, endless))
        whole, rough = has_empty.astype(np.int64), has_empty.astype(float)
        counts: list[int | float] = []
        while rough.any():
            counts.append(int(whole[root]) if rough[root] < 2**62 else float(rough[root]))
            whole, rough = cut_kernels.next_order(family.low, family.high, whole, rough)
        return counts

    def cheapest_first(self, costs: Costs) -> Iterator[CutSet]:
        """Each set is a path to node 1. The next one leaves an earlier path at one node, and goes on in the
        cheapest way (Eppstein, 1998)."""
        family, (root,) = self._family, self._family.roots.tolist()
        if root == 0:
            return
        cause = self._cause[family.level]
        own = np.append(costs.each, 0.0)[cause]
        least = cut_kernels.least_costs(family.low, family.high, own)
        if_low, if_high = least[family.low[2:]], own[2:] + least[family.high[2:]]
        takes_high = np.append([False, False], if_high < if_low)
        extra = np.append([0.0, 0.0], np.abs(if_high - if_low))
        following = np.where(takes_high, family.high, family.low)
        scratch, ages = np.zeros(len(costs.each), np.int64), count()
        turns: list[tuple[float, int, _Path, int]] = []

        def offer(path: _Path, turn: int) -> None:
            if turn < len(path.turns) and (more := extra[path.nodes[path.turns[turn]]]) < np.inf:
                heapq.heappush(turns, (path.cost + float(more), next(ages), path, turn))

        def taken(nodes: Ints) -> tuple[int, ...]:
            return tuple(cause[nodes[takes_high[nodes]]].tolist())

        cost, causes, node = float(least[root]), tuple[int, ...](), root
        while True:
            nodes = scratch[: cut_kernels.path_from(node, following, scratch)].copy()
            yield CutSet(cost, tuple(sorted(causes + taken(nodes))))
            offer(_Path(cost, causes, nodes, np.argsort(extra[nodes], kind="stable")), 0)
            if not turns:
                return
            self._spend(Cost(SET_SECONDS, SET_BYTES * len(turns)))
            cost, _, path, turn = heapq.heappop(turns)
            offer(path, turn + 1)
            left_at = path.nodes[path.turns[turn]]
            causes = path.causes + taken(path.nodes[: path.turns[turn]])
            if takes_high[left_at]:
                node = family.low[left_at]
            else:
                causes, node = (*causes, int(cause[left_at])), family.high[left_at]

    def goal(self) -> Functions:
        """Return the goal as a function of which causes are present."""
        diagram = self._diagram
        level = diagram.level.repeat(2)
        present = np.append(self._present, 0)[level]
        low, high = _as_functions(self._children(1 - present)), _as_functions(self._children(present))
        roots = _as_functions(np.array([diagram.root]))
        return Functions(Nodes.below(roots, level, low, high), diagram.levels)

    def _children(self, case: Ints | int) -> Ints:
        """Return where each edge of the diagram leads in a case of its level. A negated edge negates that."""
        edges = np.arange(len(self._diagram.children))
        return self._diagram.children[(edges & ~1) + case] ^ (edges & 1)

    def unions(self) -> Functions:
        """Return for each cause the function that holds where the goal does, and all of some set with that
        cause is present."""
        levels = self._diagram.levels
        root = 0 if self.is_monotone else self._diagram.root  # edge 0 always holds
        roots = [self._families.any_with(self._root, level, root, self._present) for level in levels.tolist()]
        self._count_steps()
        return Functions(self._nodes(np.array(roots, np.int64)), levels)
