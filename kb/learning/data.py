"""What `fit` learns from: the stored evidence as one world, or tables with a world in each row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from prmkb.arrays import NO_INTS, Floats, distinct, float_totals
from prmkb.checking import Checker
from prmkb.errors import MOST_LISTED, ImpossibleEvidenceError, PrmkbError, Problem, refuse
from prmkb.grounds import read_ground
from prmkb.inference.cases import Chunk, Copies, Setting, Together, plan_cases
from prmkb.inference.network import build_network
from prmkb.store.cases import Cases
from prmkb.store.database import Database
from prmkb.store.evidence import NO_FINDINGS
from prmkb.store.inputs import NamedTable
from prmkb.store.snapshot import Snapshot
from prmkb.store.steps import step_of
from prmkb.structure.settings import Settings
from prmkb.temporal.periods import Period
from prmkb.temporal.template import FOREVER


@dataclass(frozen=True)
class Data:
    """Worlds on one network, from which all that has no finding below it is pruned."""

    setting: Setting
    worlds: Chunk
    impossible: Callable[[int], PrmkbError]
    """The error for a world that the tables rule out."""

    @property
    def complete(self) -> bool:
        ground = self.setting.ground
        observed = ground.mark(ground.findings.variable[ground.findings.hard], self.setting.columns)
        return bool(observed.all()) and all(
            ((rows > 0).sum(axis=1) == 1).all() for rows in self.worlds.likelihoods
        )

    def count(self, database: Database) -> Floats:
        """Return how often complete data meets each cell of the ground's tables."""
        ground, catalog, worlds = (
            self.setting.ground,
            self.setting.catalog,
            np.arange(len(self.worlds.weights)),
        )
        tabled = ~np.isin(ground.tables.definition, list(catalog.functions))[ground.table]
        network = build_network(
            replace(ground.only(tabled), findings=NO_FINDINGS),
            catalog,
            self.setting.budget,
            unsliced=~ground.mark(),
        )
        scopes, factors = network.factors.scopes, network.factors
        states = np.concatenate(
            [ground.findings.state, *(rows.argmax(axis=1) for rows in self.worlds.likelihoods)]
        )
        variables = np.append(ground.findings.variable, self.setting.columns.repeat(len(worlds)))
        cell, count = database.columns(
            "fit/counts",
            observation={"world": np.resize(worlds, len(states)), "variable": variables, "state": states},
            world={"world": worlds, "weight": self.worlds.weights},
            axis={
                "factor": scopes.owner,
                "start": factors.starts[scopes.owner],
                "variable": scopes.variable,
                "stride": factors.strides,
            },
        ).values()
        return float_totals(network.origins[cell], count, len(ground.tables.probs))

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood under `probs`, and the expected count of each of their cells."""
        log_likelihood, counts = 0.0, np.zeros(len(probs))
        for first in range(0, len(self.worlds.weights), self._plan.size):
            chunk = replace(self.worlds[first : first + self._plan.size], probs=probs)
            log_totals, expected = self._plan.run(chunk)
            if np.isneginf(log_totals).any():
                raise self.impossible(first + int(log_totals.argmin()))
            log_likelihood, counts = log_likelihood + float(log_totals @ chunk.weights), counts + expected
        return log_likelihood, counts

    @cached_property
    def _plan(self) -> Together | Copies:
        return plan_cases(self.setting, len(self.worlds.weights))


def stored_data(snapshot: Snapshot, settings: Settings) -> Iterator[Data]:
    last = Period.last_evidence(snapshot, NO_FINDINGS, FOREVER)
    for components in snapshot.chunks(settings.budget.chunk_variables // (last + 1) + 1):
        ground = read_ground(snapshot, settings, components, NO_FINDINGS, NO_INTS, last=last)
        if len(ground):
            setting = Setting(ground, snapshot.catalog, settings.budget, settings.engine, NO_INTS, None)
            yield Data(setting, Chunk([], np.ones(1)), lambda _: Checker(snapshot, settings).refuse_all())


def tabled_data(snapshot: Snapshot, settings: Settings, tables: Sequence[NamedTable]) -> Iterator[Data]:
    for table in tables:
        cases = Cases(snapshot, table)
        for rows in cases.chunks(max(cases.count, 1)):
            faults = cases.faults(rows)
            refuse(
                Problem(problem.message, cases.place(rows.first_row[k]), problem.hint)
                for k in np.flatnonzero(faults >= 0)[: MOST_LISTED + 1]
                for problem in [cases.problems[faults[k]]]
            )
            last = max(int(step_of(cases.keys).max()), 0)
            ground = read_ground(
                snapshot, settings, distinct(cases.variables.component), NO_FINDINGS, cases.keys, False, last
            )
            setting = Setting(
                replace(ground, findings=NO_FINDINGS),
                snapshot.catalog,
                settings.budget,
                settings.engine,
                ground.places(cases.keys),
                None,
            )
            yield Data(setting, Chunk(cases.likelihoods(rows), rows.rows), _ruled_out(cases, rows.first_row))


def _ruled_out(cases: Cases, rows: np.ndarray) -> Callable[[int], PrmkbError]:
    hint = "EM keeps the zeros of the tables: correct the row, or write a small probability for such a zero."
    return lambda world: ImpossibleEvidenceError(
        "the tables rule out this row", cases.place(rows[world]), hint
    )
