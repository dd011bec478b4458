"""The probability that all of a set of causes are present, given the evidence.

The causes fall into independent *groups*, so P(C | e) = Π P(C ∩ group | e). Usually each is alone in its
group. Links in one duct are not, nor are causes above a finding. Then the sets are listed by a product that
bounds P(C | e) from above, and weighed exactly, until no other can be among the likeliest.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, factorize, float_totals, marks, offsets, ranges
from prmkb.base.lazy import cached_property
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.graph import editing
from prmkb.graph.factors import log
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.inference.cuts.sets import Costs, CutSets
from prmkb.inference.problem import Solution

IMPOSSIBLE = 1e4
"""The cost of a cause that cannot be present. Any other costs -ln p, which is far less."""
SMALL_GROUP = 4
"""The bound for a larger group leaves out the findings below it."""
ROUNDING = 1e-10
SET_SECONDS = 10e-6


class Weighed(NamedTuple):
    log_prob: float
    causes: tuple[int, ...]


class _Given(NamedTuple):
    """ln P(some causes are present | e), and the probability of each state of each cause given that too."""

    log_prob: float
    probs: Floats


class CauseChances:
    def __init__(
        self, pipeline: Pipeline, network: GroundNetwork, causes: Ints, spend: Callable[[Cost], None]
    ) -> None:
        self._pipeline, self._network, self._causes, self._spend = pipeline, network, causes, spend
        self._label = network.components(network.relevant(causes, need_log_z=False))
        self._group = factorize(self._label[causes])[0]
        self._group_size = np.bincount(self._group)[self._group]
        self.are_independent = bool((self._group_size == 1).all())
        self._given: dict[tuple[int, ...], _Given] = {}

    @cached_property
    def probs(self) -> Floats:
        """A row for each cause, with the probabilities of its two states."""
        if not len(self._causes):
            return np.zeros((0, 2))
        solution = self._pipeline.prepare(self._network, self._causes, exact=True).run()
        return self._pipeline.note(solution, counts=False).beliefs.reshape(-1, 2)

    def absent_and_present(self, state: Ints) -> Floats:
        """Return the same rows, with the `state` of each cause last."""
        return np.take_along_axis(self.probs, np.column_stack([1 - state, state]), axis=1)

    def likeliest(self, sets: CutSets, count: int) -> list[Weighed]:
        """Return so many of the likeliest sets, or all if there are fewer."""
        log_slack, costs = self._bound(sets.state)
        log_probs = log(self.probs[np.arange(len(sets.state)), sets.state]).tolist()
        group, best = self._group.tolist(), list[Weighed]()
        for candidate in sets.cheapest_first(costs):
            to_beat = best[0].log_prob + ROUNDING if len(best) == count else None
            by_group: dict[int, list[int]] = defaultdict(list)
            for cause in sorted(candidate.causes, key=log_probs.__getitem__, reverse=True):
                by_group[group[cause]].append(cause)
            at_most = sum(min(log_probs[cause] for cause in some) for some in by_group.values())
            if to_beat is None or at_most > to_beat:
                log_prob = sum(
                    self._together(some, sets.state) if len(some) > 1 else log_probs[some[0]]
                    for some in by_group.values()
                )
                heapq.heappush(best, Weighed(log_prob, candidate.causes))
                if len(best) > count:
                    heapq.heappop(best)
            rest = log_slack - candidate.cost if candidate.cost < IMPOSSIBLE else -math.inf
            if len(best) == count and min(rest, 0) <= best[0].log_prob + ROUNDING:
                break
            self._spend(Cost(SET_SECONDS))
        return best

    def given_goal(self, goal: Ints, goal_marks: Floats, state: Ints, sets: list[tuple[int, ...]]) -> Floats:
        """Return P(set | goal, e) for each of some sets. They are NaN if the goal is impossible."""
        plan = self._prepare(NO_INTS, np.append(self._causes, goal))
        log_z = np.zeros(1 + len(sets))
        for row, causes in enumerate([(), *sets]):
            log_z[row] = self._run(plan, np.append(self._likelihoods(causes, state), goal_marks)).log_z
        with np.errstate(invalid="ignore"):
            return np.exp(log_z[1:] - log_z[0])

    def _together(self, causes: list[int], state: Ints) -> float:
        """Return ln P(all are present | e). Sets that differ only in their last cause share a run, so the
        causes come likeliest first."""
        *others, last = causes
        if (key := tuple(others)) not in self._given:
            solution = self._run(self._plan, self._likelihoods(key, state))
            probs = np.zeros_like(self.probs) if solution.impossible else solution.beliefs.reshape(-1, 2)
            self._given[key] = _Given(solution.log_z - self._log_z, probs)
            self._spend(Cost(bytes=len(self._given) * probs.nbytes))
        given = self._given[key]
        prob = given.probs[last, state[last]]
        return given.log_prob + math.log(prob) if prob else -math.inf

    @cached_property
    def _plan(self) -> Plan:
        return self._prepare(self._causes, self._causes)

    @cached_property
    def _log_z(self) -> float:
        return self._run(self._plan, np.ones(2 * len(self._causes))).log_z

    def _prepare(self, outputs: Ints, weighed: Ints) -> Plan:
        return self._pipeline.prepare(
            self._network,
            outputs,
            likelihoods={"present": weighed},
            anchor="present",
            exact=True,
            divisible=False,
        )

    def _run(self, plan: Plan, likelihoods: Floats) -> Solution:
        self._spend(Cost(cost.CASE_IN_TURN + max(plan.cost.to_run - cost.VARIABLE * plan.cost.variables, 0)))
        return plan.run(again=True, present=likelihoods)

    def _likelihoods(self, causes: tuple[int, ...], state: Ints) -> Floats:
        likelihoods = np.ones((len(state), 2))
        likelihoods[list(causes), 1 - state[list(causes)]] = 0
        return likelihoods.ravel()

    def _bound(self, state: Ints) -> tuple[float, Costs]:
        """Return ln s and some costs, so that P(C | e) ≤ s · exp(-cost(C)) for any set C.

        Findings f below a large group are left out: P(C | e, f) ≤ P(C | e) · max P(f | ...) / P(f | e).
        """
        network, causes = self._network, self._causes
        is_large = self._group_size > SMALL_GROUP
        is_below = editing.descendants(network, network.mark(causes[is_large])) & ~network.mark(causes)
        is_dropped = is_below[network.findings.variable]
        if not is_dropped.any():
            return 0.0, self._costs(state)
        without, dropped = network.observing(network.findings[~is_dropped]), network.findings[is_dropped]
        largest = np.zeros(len(network))
        np.maximum.at(largest, dropped.variable, dropped.weight)
        log_slack = float(np.log(largest[largest > 0]).sum())
        for each, sign in ((without, 1), (network, -1)):
            log_slack += sign * self._pipeline.prepare(each, NO_INTS, need_log_z=True, exact=True).run().log_z
        return log_slack, CauseChances(self._pipeline, without, causes, self._spend)._costs(state)

    def _costs(self, state: Ints) -> Costs:
        """Some causes together are no likelier than the product of their weights, nor than any one alone."""
        alone = log(self.probs[np.arange(len(state)), state])
        return Costs(
            np.clip(-self._log_weights(state), 0, IMPOSSIBLE), self._group, np.clip(-alone, 0, IMPOSSIBLE)
        )

    def _log_weights(self, state: Ints) -> Floats:
        """In a group of m causes, P(C) ≤ min P(x) ≤ Π P(x)^(1/m). If nothing in the group is observed or
        undirected, also P(C) ≤ Π max P(x | parents). Each group takes the smaller product."""
        network, causes, tables = self._network, self._causes, self._network.tables
        by_roots = log(self.probs[np.arange(len(state)), state]) / self._group_size
        is_weighed = network.mark(network.findings.variable) | network.undirected
        is_plain = ~marks(len(network), self._label[is_weighed])[self._label[causes]]
        if self.are_independent or not is_plain.any():
            return by_roots
        table = network.table[causes]
        rows = np.diff(tables.starts)[table] // 2
        cells = (tables.starts[table] + state).repeat(rows) + 2 * ranges(0, rows)
        by_tables = log(np.maximum.reduceat(tables.probs[cells], offsets(rows)[:-1]))
        by_tables[editing.aggregates(network)[causes]] = 0
        gain = by_tables.clip(min=-IMPOSSIBLE) - by_roots.clip(min=-IMPOSSIBLE)
        is_smaller = float_totals(self._group, gain, len(causes))[self._group] < 0
        return np.where(is_plain & is_smaller, by_tables, by_roots)
