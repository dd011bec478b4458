"""The cheapest minimal cut sets of a monotone circuit, by best-first search. It needs no diagram.

A *branch* has some causes chosen and some ruled out. None of its sets costs less than

    cost(chosen) + Σ charge(R),

where each R is a set of causes of which the goal needs one, and the charges on a cause add up to at most its
cost. In a mesh, each R is a path from a source, and the charges are a flow. The branch with the least bound
is split on one cause, so sets are finished in the order of their costs (Lawler, 1972).
"""

import heapq
import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets, owners
from prmkb.inference.cost import Cost
from prmkb.inference.cuts.proof_kernels import Prover
from prmkb.inference.cuts.sets import Costs, CutSet
from prmkb.inference.cuts.thresholds import ThresholdCircuit

ARC_SECONDS, BRANCH_SECONDS, BRANCH_BYTES = 1.5e-9, 15e-6, 400
"""Evaluating one arc of the circuit, and Python's share of a branch."""
DIGITS = 10
"""Bounds that agree to so many places are equal, and then the newest branch goes first."""


class _Branch(NamedTuple):
    bound: float
    age: int
    """Negative, and the newest has the least."""
    chosen: tuple[int, ...]
    ruled_out: tuple[int, ...]
    split: int | None = None
    """The cause to split it on, or -1 if the chosen ones are enough. None if it has its parent's bound."""


class SearchedCutSets:
    is_monotone = True

    def __init__(
        self, circuit: ThresholdCircuit, state: Ints, order: int | None, spend: Callable[[Cost], None]
    ) -> None:
        """`spend` is told of all work, and raises once that is too much."""
        self.state, self._order, self._spend = state, order, spend
        gate, source = owners(np.diff(circuit.bounds)), circuit.inputs >> 1
        is_inner = circuit.blocks.searchsorted(gate, "right") == circuit.blocks.searchsorted(source, "right")
        self._prover = Prover(
            circuit.goal,
            state,
            circuit.needed,
            circuit.bounds,
            circuit.inputs,
            circuit.blocks,
            offsets(np.bincount(source[is_inner], minlength=len(circuit.needed))),
            gate[is_inner][np.argsort(source[is_inner], kind="stable")],
        )
        self._evaluation_seconds = ARC_SECONDS * (len(circuit.inputs) + len(circuit.needed))

    def counts(self) -> list[int | float]:
        orders = [len(each.causes) for each in self.cheapest_first(Costs.of_orders(len(self.state)))]
        return list(np.bincount(np.array(orders, np.int64)).tolist())

    def cheapest_first(self, costs: Costs) -> Iterator[CutSet]:
        ages, prover = count(0, -1), self._prover
        branches, evaluated = [_Branch(0.0, next(ages), (), ())], prover.evaluated()
        while branches:
            branch = heapq.heappop(branches)
            bound, _, chosen, ruled_out, split = branch
            if split is None:
                if bounded := self._bounded(branch, costs):
                    heapq.heappush(branches, bounded)
            elif split >= 0:
                heapq.heappush(branches, _Branch(bound, next(ages), chosen, (*ruled_out, split)))
                heapq.heappush(branches, _Branch(bound, next(ages), (*chosen, split), ruled_out))
            elif prover.is_minimal(np.array(chosen, np.int64)):
                yield CutSet(costs.after(np.array(chosen, np.int64))[0], tuple(sorted(chosen)))
            before, evaluated = evaluated, prover.evaluated()
            seconds = BRANCH_SECONDS + (evaluated - before) * self._evaluation_seconds
            self._spend(Cost(seconds, len(branches) * (BRANCH_BYTES + 8 * len(ruled_out))))

    def _bounded(self, branch: _Branch, costs: Costs) -> _Branch | None:
        """Give a branch a bound of its own, or return None if it has no set within the order."""
        chosen, ruled_out = np.array(branch.chosen, np.int64), np.array(branch.ruled_out, np.int64)

        def still_to_pay(left: Floats) -> tuple[float, int]:
            left[ruled_out] = np.inf
            return self._prover.still_to_pay(chosen, left)

        if self._order is not None and len(chosen) + still_to_pay(np.ones(len(self.state)))[0] > self._order:
            return None
        paid, left = costs.after(chosen)
        rest, split = still_to_pay(left)
        if rest == math.inf:
            return None
        bound = round(paid + rest, DIGITS)
        return branch._replace(bound=max(bound, branch.bound), split=split)
