"""`batch`: one answer for each row of a table, on top of the stored evidence."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_FLOATS, Floats, Ints, among
from prmkb.base.frozen import frozen
from prmkb.engine.case_plans import CasePlan
from prmkb.engine.executors import Executor
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError, TooWideError, listing, warn, worded
from prmkb.graph.factors import Scopes, normalised
from prmkb.inference.problem import WIDE_MARGIN, Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Refused
from prmkb.results.row_answers import CaseAnswers
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.store.cases.case_rows import Cases, DistinctCases
from prmkb.store.cases.long_tables import is_long
from prmkb.store.catalog.names import describe_variables
from prmkb.store.catalog.steps import step_of
from prmkb.store.file.database import Database, literal, quote
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.tasks.batch_sequences import batch_sequences, target_headers
from prmkb.tasks.best_states import BestStates

if TYPE_CHECKING:
    from prmkb.tasks.numeric_cases import NumericColumns

MAX_COLUMNS = 5_000
BYTES_PER_CORE, BYTES_PER_COLUMN = 80e6, 3e6
"""DuckDB passes any number of rows through the greater of these for each core, or through the budget."""
TASK_CELLS = 1_500_000
"""A worker is handed about so many likelihoods and answers at a time."""
IMPOSSIBLE = "the evidence of this row is impossible"
TOO_WIDE = "this row is too wide to answer exactly: it passes --memory, --seconds or --max-table. "
TOO_WIDE += "Fill more of its cells, raise the limit, or use --approximate."


def batch(snapshot: Snapshot, query: Query, table: NamedTable, impute: bool) -> Rows:
    """Return P(target | stored evidence, the row's cells) and ln P(row) for each row of a table.

    Unless it is to `impute`, the targets' own cells are left out of their posteriors.
    """
    if is_long(snapshot, table):
        return batch_sequences(snapshot, query, table, impute)
    database = snapshot.database
    cases = Cases(snapshot, table, partial(_make_room, database, query.settings))
    pipeline = Pipeline(snapshot, replace(query, columns=cases.keys))
    headers = _headers(snapshot, cases, pipeline.listed[1], query.settings.approximate, query.best)
    what_if = _WhatIf(pipeline, cases, impute)
    _make_room(database, query.settings, len(cases.names) + len(headers))
    if failed := _store_replies(pipeline, cases, what_if):
        message = f"{failed:,} {'row has' if failed == 1 else 'rows have'} no answer"
        warn(message, table.place, "the column `error` says why.")
    labels = [snapshot.catalog.type_of(a).labels for a in pipeline.listed[0].attribute] if query.best else []
    rows = _answered_rows(database, cases, headers, query.settings.approximate, labels)
    rows.converged = pipeline.totals.converged
    return rows


def _make_room(database: Database, settings: Settings, columns: int) -> None:
    needed = max(BYTES_PER_CORE, BYTES_PER_COLUMN * columns) * max(os.cpu_count() or 1, 2)
    database.runtime.limit(min(settings.budget.duckdb_bytes, needed))


@frozen
class _Rows:
    """Some distinct rows, as a worker gets them."""

    plan: CasePlan
    likelihoods: Floats
    blinded: Floats | None
    """The same without the cells of the targets, if they have any."""


class _WhatIf:
    """The question of a batch. The part of the network that the columns bear on is planned for all rows, and
    the rest is solved once."""

    def __init__(self, pipeline: Pipeline, cases: Cases, impute: bool) -> None:
        until = pipeline.timeframe.until
        self._cases, self._heeded = cases, np.flatnonzero(step_of(cases.keys) <= until)
        if not len(self._heeded):
            hint = "--until and --filter ignore later evidence; name an earlier step in a column."
            raise PrmkbError("every column is about a step whose evidence is ignored", cases.place(0), hint)
        self.numeric = _numeric_columns(pipeline, cases, self._heeded, impute)
        pipeline.checker.go_without_conflicts(
            np.append(pipeline.subproblems.tied_components, pipeline.given_components)
        )
        subproblem, log_scale = pipeline.subproblems.tied()
        network, targets = subproblem.network, subproblem.outputs.variable
        columns = network.places(cases.keys[self._heeded])
        # A blank stands for the stored finding, if there is one.
        self._blank = network.findings.likelihoods(columns, network.sizes[columns])
        for k, blank in zip(
            self._heeded, np.split(self._blank, network.sizes[columns].cumsum()[:-1]), strict=True
        ):
            cases.meanings[k][0] = blank
        network = network.observing(network.findings[~among(network.findings.variable, columns)])
        self._hidden = (among(cases.keys[self._heeded], pipeline.listed[1]) & (not impute)).repeat(
            network.sizes[columns]
        )

        deciding = pipeline.interventions.for_policies(network, np.append(targets, columns))
        decides = len(deciding) > 0
        if decides and pipeline.query.executor.scheduler:
            raise PrmkbError("rows that need policies are not answered on a cluster", hint="use --workers.")
        counted = network.relevant(np.concatenate([targets, columns, deciding]), need_log_z=True)
        label = network.components(counted)
        touched = among(label, label[columns]) | decides
        rest = replace(
            subproblem,
            network=network.only(counted & ~touched),
            outputs=Scopes.singletons(targets[~touched[targets]]),
        )
        try:
            fixed = pipeline.note(pipeline.prepare(rest).run())
            pipeline.weigh_the_rest()
            self.log_fixed = pipeline.log_evidence + log_scale
        except Refused:  # only ln P(evidence) needs the parts that no target depends on
            pipeline.checker.refuse_known(pipeline.given_components)
            fixed = pipeline.note(pipeline.prepare(rest, need_log_z=False).run())
            self.log_fixed = np.nan
            warn("`log_evidence` is left empty, since some of the stored evidence is too wide to weigh")

        live, place = network.restricted(counted & touched)
        outputs = Scopes.singletons(place[targets[touched[targets]]])
        varying = replace(subproblem, network=live, outputs=outputs)
        self.plan = pipeline.prepare_cases(varying, place[columns], cases.count, decides)
        self.best = None
        if pipeline.query.best:
            self.best = BestStates(pipeline, rest, self.plan, touched[targets], network.sizes[targets])
        self.cost = estimate = self.plan.outline().cost.times(2 if self._hidden.any() else 1)
        if estimate.seconds < np.inf:  # otherwise each row that is too wide says so
            pipeline.totals.spend(estimate)
        self.sizes, self._fixed = network.sizes[targets], fixed.beliefs
        self._fixed_margin = fixed.every_margin.max(initial=0)
        self._varies = touched[targets].repeat(self.sizes)
        best_states = len(targets) if self.best else 0
        shown = self.numeric.width if self.numeric else len(self._varies)
        self.cells = [f"p{k}" for k in range(shown + best_states)]
        """A column for each state or summary of each target, and then any for their best states."""

    def rows(self, some: DistinctCases) -> _Rows:
        likelihoods = self._cases.likelihood_rows(some, self._heeded)
        blinded = (
            np.where(self._hidden[:, None], self._blank[:, None], likelihoods) if self._hidden.any() else None
        )
        return _Rows(self.plan, likelihoods, blinded)

    def margins(self, solution: Solution) -> Floats:
        """Return the largest for each case."""
        return solution.every_margin.max(axis=0, initial=self._fixed_margin)

    def probs(self, beliefs: Floats) -> Floats:
        """Return the marginals of all targets, with a column for each case, from the plan's beliefs."""
        probs = np.empty((len(self._varies), beliefs.shape[1]))
        probs[self._varies], probs[~self._varies] = beliefs, self._fixed[:, None]
        return normalised(probs.T, self.sizes).T


def _numeric_columns(pipeline: Pipeline, cases: Cases, heeded: Ints, impute: bool) -> "NumericColumns | None":
    if not cases.measured:
        return None
    from prmkb.tasks.numeric_cases import NumericColumns

    return NumericColumns(pipeline, cases.measured, cases.keys, heeded, impute)


def posteriors(
    pipeline: Pipeline, cases: Cases, rows: Iterable[DistinctCases]
) -> Iterator[tuple[DistinctCases, Floats, bool, Floats]]:
    """Yield some rows, the targets' marginals without their own cells, whether those are exact, and margins.

    The marginals have a column for each row, which is NaN where the other cells are impossible. Each row
    has one margin, its widest.
    """
    what_if = _WhatIf(pipeline, cases, impute=False)
    for some in rows:
        asked = what_if.rows(some)
        solution = asked.plan.run(asked.likelihoods if asked.blinded is None else asked.blinded)
        if np.isnan(log_z := solution.log_remainder[0]).any():
            raise TooWideError(TOO_WIDE, cases.place(some.first_row[np.isnan(log_z).argmax()]))
        probs = np.where(log_z > -np.inf, what_if.probs(solution.beliefs), np.nan)
        yield some, probs, solution.exact and pipeline.totals.exact, what_if.margins(solution)


def _store_replies(pipeline: Pipeline, cases: Cases, what_if: _WhatIf) -> int:
    """Fill the table `reply`, with a row for each distinct case. Return the number of cases that have no
    answer."""
    database = pipeline.snapshot.database
    size = what_if.plan.size
    numbers = [*what_if.cells, "log_evidence"]
    if pipeline.settings.approximate:
        numbers.append("margin")
    doubles = ", ".join(f"{name} DOUBLE" for name in numbers)
    database.execute(
        f"CREATE OR REPLACE TEMP TABLE reply (distinct_case BIGINT, fault INTEGER, exact BOOLEAN, {doubles})"
    )
    width = len(numbers) + sum(meanings.shape[1] for meanings in cases.meanings)
    executor, share = pipeline.query.executor, cases.count
    if executor.is_parallel:
        share = -(-cases.count // (2 * executor.workers))
    else:
        executor = Executor.within(pipeline.settings.budget, what_if.cost)
    step = size * max(min(TASK_CELLS // width, share) // size, 1)
    failed = 0
    for some, (log_z, solution) in executor.map(
        _answer, ((some, what_if.rows(some)) for some in cases.chunks(step))
    ):
        progress.report("Answering", int(some.number[0]), cases.count)
        fault = _faults(cases, some, log_z)
        solution = solution.in_doubt() if pipeline.totals.policies_in_doubt else solution
        margins = [what_if.margins(solution)] if pipeline.settings.approximate else []
        probs, answered = what_if.probs(solution.beliefs), fault < 0
        widest = margins[0][answered] if margins else NO_FLOATS
        checked(probs.T[answered], np.tile(what_if.sizes, answered.sum()), widest)
        pipeline.totals.require_converged((widest <= WIDE_MARGIN).all())
        if what_if.numeric:
            probs, log_z = what_if.numeric.shown(some, probs), log_z - what_if.numeric.shifts(some)
        if what_if.best:
            asked = what_if.rows(some)
            best = what_if.best.states(
                asked.likelihoods if asked.blinded is None else asked.blinded, probs, solution
            )
            too_wide = answered & np.isnan(best).any(axis=0)
            probs = np.vstack([probs, best])
            fault = _faults(cases, some, np.where(too_wide, np.nan, log_z))
        values = np.vstack([probs, log_z + what_if.log_fixed, *margins])
        exact = np.full(len(fault), solution.exact and pipeline.totals.exact)
        values[:, fault >= 0] = np.nan  # which arrives as NULL
        database.insert(
            "reply",
            distinct_case=some.number,
            fault=fault,
            exact=exact,
            **dict(zip(numbers, values, strict=True)),
        )
        failed += int(some.rows[fault >= 0].sum())
    return failed


def _answer(rows: _Rows) -> tuple[Floats, Solution]:
    """Return ln Z of each whole row, and the solution that has the beliefs."""
    solution = rows.plan.run(rows.likelihoods)
    log_z = solution.log_remainder[0]
    if rows.blinded is not None:
        whole, solution = solution, rows.plan.run(rows.blinded)
        solution.absorb(whole, counts=False)
        log_z = np.where(
            np.isfinite(log_z) & ~np.isfinite(solution.log_remainder[0]), solution.log_remainder[0], log_z
        )
    return log_z, solution


def _faults(cases: Cases, some: DistinctCases, log_z: Floats) -> Ints:
    """Return for each row why it has no answer, or -1. That is a position in a list of the problems of cells,
    followed by IMPOSSIBLE and TOO_WIDE."""
    unread, problems = cases.faults(some, checks_inputs=True), len(cases.problems)
    return np.select([unread >= 0, np.isneginf(log_z), np.isnan(log_z)], [unread, problems, problems + 1], -1)


def _answered_rows(
    database: Database, cases: Cases, headers: list[str], has_margins: bool, labels: list[tuple[str, ...]]
) -> Rows:
    """Return the table of answers. The last of the `headers` are the columns of best states, which have these
    `labels`."""
    messages = [
        *(f"{problem.message}: {problem.hint}" for problem in cases.problems),
        IMPOSSIBLE,
        worded(TOO_WIDE),
    ]
    faults = {"fault": np.arange(len(messages)), "message": np.array(messages, object)}
    database.run("cases/answers", faults=faults)
    shown = [f"r{k} AS {quote(name or f'column{k}')}" for k, name in enumerate(cases.names)]
    cells = [f"p{k}" for k in range(len(headers))]
    for k, own in enumerate(labels, len(cells) - len(labels)):
        cells[k] = f"[{', '.join(map(literal, own))}][{cells[k]}::INTEGER + 1]"
    shown += [f"{cell} AS {quote(header)}" for cell, header in zip(cells, headers, strict=True)]
    shown += CaseAnswers.layout.names(margin=has_margins)
    select, coded = (
        f"SELECT {', '.join(shown)} FROM {table} POSITIONAL JOIN case_reply"
        for table in ("cases", "coded_case")
    )
    return CaseAnswers(select, database, coded)


def _headers(snapshot: Snapshot, cases: Cases, keys: Ints, has_margins: bool, best: bool) -> list[str]:
    variables, names = describe_variables(snapshot.database, keys[: MAX_COLUMNS + 1])
    headers = target_headers(snapshot.catalog, names, variables.attribute, best)
    headers += [f"best_{name}" for name in names if best]
    if len(headers) > MAX_COLUMNS:
        raise PrmkbError(f"the targets need over {MAX_COLUMNS:,} columns", hint="ask for fewer at a time.")
    added = {name.casefold() for name in (*headers, *CaseAnswers.layout.names(margin=has_margins))}
    if taken := [name for name in cases.names if name.casefold() in added]:
        raise PrmkbError(
            f"the answers need the column names {listing(taken)}", cases.place(0), "rename those columns."
        )
    spellings = Counter(header.casefold() for header in headers)
    if alike := [header for header in headers if spellings[header.casefold()] > 1]:
        warn(f"the columns {listing(alike)} differ only in case, so the later ones end in a number")
    return headers
