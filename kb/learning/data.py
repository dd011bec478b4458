"""What `fit` learns from: the stored evidence as one world, or tables with a world in each row.

The expected count of a cell θ is θ · d ln Z / dθ, so an E-step is one run of the pipeline with gradients.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Bools, Floats, Ints, distinct, dot, float_totals
from prmkb.base.lazy import cached_property
from prmkb.engine.case_plans import CasePlan
from prmkb.engine.executors import Executor
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.errors import ImpossibleEvidenceError
from prmkb.graph.factors import log
from prmkb.graph.findings import NO_FINDINGS
from prmkb.graph.network import Tables
from prmkb.inference.cost import TooWide
from prmkb.inference.factorising.factor_graph import factorise
from prmkb.inference.problem import Solution
from prmkb.inference.subproblem import Outline, Subproblem
from prmkb.learning.case_table import CaseTable
from prmkb.learning.idle import Switched, idle_in
from prmkb.store.cases.case_rows import BLANK, SEVERAL, Cases, DistinctCases
from prmkb.store.catalog.steps import step_of

RuledOut = Callable[[Solution], ImpossibleEvidenceError]
"""Names the rows of a table that made a solution impossible."""


class Data(Protocol):
    """A part of the data, with the `tables` of the network that it is about."""

    tables: Tables

    @property
    def definitions(self) -> Ints:
        """The definitions whose tables the data says something about."""

    @property
    def complete(self) -> bool:
        """Whether every finding is one state, and has all its parents observed. Then counting will do."""

    def outline(self) -> Outline:
        """Return the plan and the cost of one E-step."""

    def count(self) -> Floats:
        """Return how often complete data meets each cell of the tables."""

    def log_likelihood(self, probs: Floats) -> float:
        """Return ln P(data) under `probs`, if the data is complete."""

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood under `probs`, and the expected count of each of their cells."""

    def idle(self, probs: Floats, definitions: Ints) -> Floats:
        """Return the part of the expected counts of some definitions that `idle.py` describes."""


def _counts(solution: Solution, probs: Floats) -> Floats:
    """Return the expected count θ · d ln Z / dθ of each cell θ."""
    if not len(solution.gradients):
        return np.zeros(len(probs))
    return np.exp(solution.gradients[: len(probs)] + log(probs))


class World:
    """Some components, with their stored evidence."""

    def __init__(self, pipeline: Pipeline, plan: Plan, ruled_out: RuledOut | None = None) -> None:
        self._pipeline, self.tables, self.compiled = pipeline, plan.tables, plan.compiled
        self._plan, self._ruled_out = plan, ruled_out

    @property
    def definitions(self) -> Ints:
        used = self.compiled.tables_used
        definitions = self.tables.definition[used[used < len(self.tables.definition)]]
        return definitions[definitions >= 0]

    @property
    def complete(self) -> bool:
        return self.compiled.complete

    def outline(self) -> Outline:
        outline = self.compiled.outline()
        return replace(outline, cost=outline.cost.times(1 / self._pipeline.query.runs))

    def count(self) -> Floats:
        return self.expect(np.ones(len(self.tables.probs)))[1]

    def log_likelihood(self, probs: Floats) -> float:
        return self.expect(probs)[0]

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        solution = self._possible(self._plan.run(probs))
        return solution.log_z, _counts(solution, probs)

    def _possible(self, solution: Solution) -> Solution:
        if solution.impossible:
            raise self._ruled_out(solution) if self._ruled_out else self._pipeline.checker.refuse_all()
        return solution

    def idle(self, probs: Floats, definitions: Ints) -> Floats:
        """There is none, since idle variables are pruned from the network of one world."""
        return np.zeros(len(probs))


def impossible_row(cases: Cases, row: int) -> ImpossibleEvidenceError:
    hint = "EM keeps a table's zeros: correct the row, or write a small probability for the zero."
    return ImpossibleEvidenceError("the tables rule out this row", cases.place(row), hint)


def stored_worlds(pipeline: Pipeline) -> Iterator[World]:
    """Yield the stored evidence, a chunk at a time."""
    return (World(pipeline, plan) for _, plan in pipeline.plans())


class KeptData:
    """Data for pass after pass. The plans of the `worlds` are kept if they fit, and otherwise made again."""

    def __init__(
        self, pipeline: Pipeline, tabled: "Sequence[TabledWorlds]", worlds: Callable[[], Iterable[World]]
    ) -> None:
        self._pipeline, self.tabled, self._worlds = pipeline, tabled, worlds
        self._kept: list[World] | None = None

    def __iter__(self) -> Iterator[Data]:
        yield from self.tabled
        if self._kept is not None:
            yield from self._kept
            return
        kept, room = list[World](), self._pipeline.settings.budget.bytes / 4
        count = 0
        for world in self._worlds():
            yield world
            count += 1
            room -= world.compiled.nbytes
            kept = [*kept, world] if room > 0 else [world]
        if len(kept) == count:
            self._kept = kept


class TabledWorlds:
    """The cases of one table, each as a world."""

    def __init__(self, pipeline: Pipeline, table: CaseTable) -> None:
        self._pipeline, self._rows, self._cases = pipeline, table, table.cases
        cases, settings = table.cases, pipeline.settings
        self.cases = table.total
        """How many there are, by weight."""
        components = distinct(cases.variables.component)
        last = max(int(step_of(cases.keys).max()), 0)
        timeframe = Pipeline(pipeline.snapshot.without_actions(), pipeline.query).timeframe
        network = timeframe.network(components, last, keep=False).observing(NO_FINDINGS)
        columns = network.places(cases.keys)
        network, place = network.restricted(network.relevant(columns, need_log_z=True))
        self.network = network
        self._columns = place[columns]
        self.tables = network.tables
        every = range(len(network.tables.cpt))
        self._subproblem = Subproblem(
            network, settings, varying=every, wanted=every, runs=pipeline.query.runs
        )

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def definitions(self) -> Ints:
        return self.tables.definition[distinct(self.network.table)]

    @cached_property
    def complete(self) -> bool:
        network, column = self.network, np.argsort(self._columns)
        if len(self._columns) < len(network):
            return False
        for rows in self._rows:
            states = self._cases.states(rows)[column]
            lacks_parent = (states[network.arcs.child] >= 0) & (states[network.arcs.parent] < 0)
            if (states == SEVERAL).any() or lacks_parent.any():
                return False
        return True

    def outline(self) -> Outline:
        return self._compiled.outline()

    def count(self) -> Floats:
        return self._counted

    def log_likelihood(self, probs: Floats) -> float:
        """Return Σ count · ln(cell) where that is the whole log-likelihood, and otherwise run inference.

        The counts leave out aggregates and likelihood findings, and cannot say which row is impossible.
        """
        met = self._counted > 0
        total = dot(self._counted[met], log(probs[met]))
        has_aggregates = not np.diff(self.tables.starts)[self.network.table].all()
        if has_aggregates or self._cases.likelihood_columns or total == -np.inf:
            return self.expect(probs)[0]
        return total

    @cached_property
    def _counted(self) -> Floats:
        network = self.network
        tabled = network.only(np.diff(self.tables.starts)[network.table] > 0)
        graph = factorise(tabled, self._subproblem.settings.budget, unsliced=~network.mark())
        assert not isinstance(graph, TooWide)
        factors = graph.factors
        scopes = graph.factors.scopes
        counts = np.zeros(len(graph.factors.values))
        lengths = np.diff(scopes.bounds)
        for rows in self._rows:
            states = self._cases.states(rows)[np.argsort(self._columns)]
            cells = np.repeat(factors.starts[:, None], states.shape[1], axis=1)
            for axis in range(int(lengths.max(initial=0))):
                has = slice(None) if axis < lengths.min() else np.flatnonzero(lengths > axis)
                entry = scopes.bounds[:-1][has] + axis
                cells[has] += states[scopes.variable[entry]] * factors.strides[entry, None]
            seen = states[graph.child] >= 0
            counts += float_totals(cells[seen], np.broadcast_to(rows.rows, seen.shape)[seen], len(counts))
        return float_totals(np.append(np.arange(graph.table_cells), graph.copied), counts, graph.table_cells)

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        log_likelihood, counts = 0.0, np.zeros(len(probs))
        for rows, solution in self._executor.map(
            lambda rows: self._compiled.run(self._cases.likelihood_rows(rows), probs, rows.rows),
            ((rows, rows) for rows in self._rows),
        ):
            progress.report("Fitting", int(rows.number[0]), len(self))
            (log_z,) = solution.log_remainder
            if log_z.min() == -np.inf:
                raise impossible_row(self._cases, rows.first_row[log_z.argmin()])
            log_likelihood = log_likelihood + dot(log_z, rows.rows)
            counts = counts + _counts(solution, probs)
        return log_likelihood, counts

    def idle(self, probs: Floats, definitions: Ints) -> Floats:
        is_ever_idle = np.logical_or.reduce([self._idle_in(rows).any(axis=1) for rows in self._rows])
        places = np.flatnonzero(is_ever_idle & self.network.defined_by(definitions))
        if not len(places):
            return np.zeros(len(probs))
        switched = Switched(self.network, places)
        every, cells = range(len(switched.network.tables.cpt)), switched.probs(probs)
        subproblem = replace(self._subproblem, network=switched.network, varying=every, wanted=every)
        compiled = self._pipeline.prepare_cases(
            subproblem, np.append(self._columns, switched.switches), len(self)
        )
        counts = np.zeros(len(cells))
        for rows in self._rows:
            idle = self._idle_in(rows)[places]
            if (ours := idle.any(axis=0)).any():
                likelihoods = np.vstack([self._cases.likelihood_rows(rows), switched.likelihoods(idle)])
                counts += _counts(compiled.run(likelihoods[:, ours], cells, rows.rows[ours]), cells)
        return switched.idle_counts(counts)

    def _idle_in(self, rows: DistinctCases) -> Bools:
        filled = np.zeros((len(self.network), len(rows.rows)), bool)
        filled[self._columns] = self._cases.states(rows) != BLANK
        return idle_in(self.network, filled)

    @cached_property
    def _executor(self) -> Executor:
        return Executor.within(self._subproblem.settings.budget, self.outline().cost)

    @cached_property
    def _compiled(self) -> CasePlan:
        return self._pipeline.prepare_cases(self._subproblem, self._columns, len(self))
