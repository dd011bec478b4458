"""Many cases on one network. The case is a variable that is kept, so the ordinary plan has it as its last axis.

Findings enter as factors over a variable and the case, and rows with different blanks share the plan. What no
column touches has no such axis. Where that is too wide, each case gets a copy of the network, and is sliced.
"""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.arrays import NO_INTS, Floats, Ints, float_totals
from prmkb.inference.budget import Budget, OverBudget
from prmkb.inference.elimination import Elimination, Engine
from prmkb.inference.factors import Factors, Scopes, log
from prmkb.inference.network import Network, build_network
from prmkb.inference.ordering import Order
from prmkb.store.catalog import Catalog
from prmkb.store.evidence import Findings
from prmkb.store.ground import Ground

CHUNK_BYTES = 48e6
MOST_CASES = 8192
OPERATIONS_PER_VARIABLE = 2000
"""Planning a copy costs about so many table cells for each variable."""


@dataclass(frozen=True)
class Setting:
    ground: Ground
    catalog: Catalog
    budget: Budget
    engine: Engine
    columns: Ints
    """The places of the variables on which cases have findings. The ground has none there."""
    targets: Ints | None
    """None to ask for the expected counts of the tables' cells instead."""


@dataclass(frozen=True)
class Chunk:
    likelihoods: list[Floats]
    """For each column, a row for each case."""
    weights: Floats
    """How often each case occurs."""
    probs: Floats | None = None
    """In place of the ground's tables."""

    def __getitem__(self, cases: slice) -> "Chunk":
        return Chunk([rows[cases] for rows in self.likelihoods], self.weights[cases], self.probs)


def plan_cases(setting: Setting, cases: int) -> "Together | Copies":
    """Return the cheaper way to answer, with the number of cases that it takes at a time as its `size`."""
    if len(setting.columns):
        try:
            small = Together(setting, 2)
            large = Together(setting, 4, small.work.order)
        except OverBudget:
            return Copies(setting, cases)
        if (
            large.work.plan.forward_operations - small.work.plan.forward_operations
            <= 2 * OPERATIONS_PER_VARIABLE * len(setting.ground)
        ):
            each = (large.work.bytes - small.work.bytes) / 2
            room = min(max(CHUNK_BYTES, small.work.bytes), setting.budget.bytes / 2 - small.work.bytes)
            return Together(setting, int(max(min(room / each, MOST_CASES, cases), 2)), small.work.order)
    return Copies(setting, cases)


class Together:
    def __init__(self, setting: Setting, size: int, order: Order | None = None) -> None:
        self.setting, self.size = setting, size
        ground, targets = setting.ground, setting.targets
        self.network = network = build_network(
            ground, setting.catalog, setting.budget, unsliced=ground.mark(setting.columns)
        )
        sizes = np.append(network.factors.sizes, size)

        def with_case(variables: Ints) -> Scopes:
            return Scopes.singletons(variables).followed_by(
                Scopes.singletons(np.full_like(variables, len(sizes) - 1))
            )

        factors = network.factors + Factors.dense(
            sizes, np.zeros(sizes[setting.columns].sum() * size), with_case(setting.columns)
        )
        if targets is None:
            probes = _Families(network, ground).open.scopes
        else:
            probes = with_case(network.probes(targets).variable)
            factors = factors.with_ones(probes)
        with network.blaming(ground):
            self.work = Elimination(
                factors, setting.budget, probes, np.arange(len(sizes)) == len(sizes) - 1, order
            )

    def run(self, chunk: Chunk) -> tuple[Floats, Floats]:
        """Return each case's log total, and either the targets' marginals, a row for each case, or the counts."""
        setting, network, count = self.setting, self.network, len(chunk.weights)
        tables = [
            log(np.pad(rows, ((0, self.size - count), (0, 0)), constant_values=1).T.ravel())
            for rows in chunk.likelihoods
        ]
        log_values = np.concatenate([_log_values(network, chunk.probs), *tables])
        cells = self.work.roots.cells(self.work.factors.sizes)
        by_case = np.repeat(self.work.roots.lengths > 0, cells)
        weights = np.ones(len(by_case))
        if setting.targets is None:
            weights[by_case] = np.tile(
                np.pad(chunk.weights, (0, self.size - count)), by_case.sum() // self.size
            )
            weights[~by_case] = chunk.weights.sum()
        outcome = self.work.run(setting.engine, False, log_values, weights)
        constant = outcome.log_scales.sum() + network.factors.replaced(log_values).log_constants().sum()
        log_totals = constant + outcome.log_roots[by_case].reshape(-1, self.size).sum(axis=0)[:count]
        if setting.targets is None:
            return log_totals, _Families(network, setting.ground).counts(outcome.beliefs, chunk.weights.sum())
        free = np.repeat(network.states[setting.targets] < 0, network.factors.sizes[setting.targets])
        beliefs = np.tile(network.beliefs(setting.targets, np.zeros(free.sum())), (count, 1))
        beliefs[:, free] = outcome.beliefs.reshape(-1, self.size).T[:count]
        return log_totals, beliefs


class Copies:
    def __init__(self, setting: Setting, cases: int) -> None:
        self.setting, self.size = setting, max(min(cases, 20_000 // max(len(setting.ground), 1)), 1)
        self._planned: tuple[Ground, Network, Elimination] | None = None

    def run(self, chunk: Chunk) -> tuple[Floats, Floats]:
        """As `Together.run`."""
        setting, count, each = self.setting, len(chunk.weights), len(self.setting.ground)
        targets = (
            None
            if setting.targets is None
            else np.add.outer(np.arange(count) * each, setting.targets).ravel()
        )
        try:
            ground, network, work = self._planned or self._plan(chunk, targets)
        except OverBudget:
            if count == 1:
                raise
            (first, one), (second, other) = self.run(chunk[: count // 2]), self.run(chunk[count // 2 :])
            return np.append(first, second), one + other if targets is None else np.vstack([one, other])
        self._planned = None if len(setting.columns) else (ground, network, work)
        log_values = _log_values(network, chunk.probs)
        outcome = work.run(setting.engine, False, log_values)
        log_totals = work.log_totals(outcome, network.factor_owner // each, count, log_values)
        if targets is None:
            return log_totals, _Families(network, ground).counts(outcome.beliefs, chunk.weights, each)
        return log_totals, network.beliefs(targets, outcome.beliefs).reshape(count, -1)

    def _plan(self, chunk: Chunk, targets: Ints | None) -> tuple[Ground, Network, Elimination]:
        setting, count = self.setting, len(chunk.weights)
        ground, stated = setting.ground.repeated(count), []
        for place, rows in zip(setting.columns, chunk.likelihoods, strict=True):
            case, state = np.nonzero(rows * ~(rows == 1).all(axis=1, keepdims=True))
            stated.append(Findings(case * len(setting.ground) + place, state, rows[case, state]))
        ground = replace(ground, findings=Findings.joined([ground.findings, *stated]).sorted())
        seeds = ground.mark(ground.findings.variable, NO_INTS if targets is None else targets)
        ground = ground.only(
            ground.ancestors(seeds | setting.catalog.attribute_weighted[ground.variables.attribute])
        )
        network = build_network(ground, setting.catalog, setting.budget)
        probes = _Families(network, ground).open.scopes if targets is None else network.probes(targets)
        with network.blaming(ground):
            return ground, network, Elimination(network.factors, setting.budget, probes)


class _Families:
    """The factors that are tables of the model, whose beliefs are the expected counts of their cells."""

    def __init__(self, network: Network, ground: Ground) -> None:
        tabled, lengths = network.factors.starts < len(network.origins), network.factors.scopes.lengths
        self.open, self._owners = (
            network.factors.select(tabled & (lengths > 0)),
            network.factor_owner[tabled & (lengths > 0)],
        )
        self._closed = (
            network.factors.starts[tabled & (lengths == 0)],
            network.factor_owner[tabled & (lengths == 0)],
        )
        self._origins, self._cells = network.origins, len(ground.tables.probs)

    def counts(self, beliefs: Floats, weights: Floats | float, each: int | None = None) -> Floats:
        """With `each` variable of a copy, `weights` are by copy. Otherwise the beliefs have them already."""
        starts, owners = self._closed
        if each:
            beliefs = beliefs * np.repeat(
                weights[self._owners // each], self.open.scopes.cells(self.open.sizes)
            )  # type: ignore[index]
            weights = weights[owners // each]  # type: ignore[index]
        seen = np.append(beliefs, np.broadcast_to(weights, starts.shape))
        return float_totals(self._origins[np.append(self.open.cells(), starts)], seen, self._cells)


def _log_values(network: Network, probs: Floats | None) -> Floats:
    own = network.factors.log_values
    return own if probs is None else np.append(log(probs)[network.origins], own[len(network.origins) :])
