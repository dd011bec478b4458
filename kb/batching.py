"""`batch`: one answer for each row of a table, as a what-if on top of the stored evidence."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prmkb import progress, tasks
from prmkb.arrays import Floats, Ints, offsets
from prmkb.checking import Checker
from prmkb.errors import PrmkbError, listing, warn
from prmkb.executors import Executor
from prmkb.grounds import Scope
from prmkb.inference.cases import Chunk, Copies, Setting, Together, plan_cases
from prmkb.rows import Rows
from prmkb.store.cases import Cases
from prmkb.store.database import quote
from prmkb.store.evidence import Findings
from prmkb.store.inputs import NamedTable
from prmkb.store.names import describe_variables
from prmkb.store.snapshot import Snapshot
from prmkb.structure.settings import Settings
from prmkb.temporal.periods import Period

MOST_COLUMNS = 5_000
DUCKDB_BYTES = 400e6
"""The rows pass through in this much, or less, however many there are."""
IMPOSSIBLE = "the evidence of this row is impossible"


def batch(
    snapshot: Snapshot,
    table: NamedTable,
    names: Sequence[str],
    given: Findings,
    settings: Settings,
    period: Period,
    executor: Executor,
) -> Rows:
    database, catalog = snapshot.database, snapshot.catalog
    database.runtime.limit(min(settings.budget.duckdb_bytes, DUCKDB_BYTES))
    cases = Cases(snapshot, table)
    scope = Scope(snapshot, names, given, settings, period, cases.keys)
    headers = _headers(snapshot, cases, scope.keys)
    ground = scope.ground()
    columns, targets = ground.places(cases.keys), ground.places(scope.keys)
    for place, meanings in zip(columns, cases.meanings, strict=True):
        if len(stored := ground.findings[ground.findings.variable == place]):
            meanings[0] = np.bincount(stored.state, stored.weight, meanings.shape[1])
    ground = replace(ground, findings=ground.findings[~np.isin(ground.findings.variable, columns)])

    piece = ground.pieces()
    varying = np.isin(piece, piece[columns])
    rest, place = ground.restricted(~varying)
    fixed = tasks.solve(tasks.Task(rest, place[targets[~varying[targets]]], catalog, settings, whole=True))
    if (log_fixed := fixed.log_total + scope.log_total_outside()) == -math.inf:
        raise Checker(snapshot, settings, given, scope.until).refuse_all()
    live, place = ground.restricted(varying)
    plan = plan_cases(
        Setting(
            live, catalog, settings.budget, settings.engine, place[columns], place[targets[varying[targets]]]
        ),
        cases.count,
    )

    sizes = catalog.attribute_states[ground.variables.attribute[targets]]
    changes, cells = np.repeat(varying[targets], sizes), [f"p{k}" for k in range(sizes.sum())]
    database.execute(
        f"CREATE OR REPLACE TEMP TABLE reply (variety BIGINT, fault INTEGER, {', '.join(f'{c} DOUBLE' for c in [*cells, 'log_evidence'])})"
    )
    step = plan.size * max(20_000 // plan.size, 1) if isinstance(plan, Together) else plan.size
    work = ((some, (plan, Chunk(cases.likelihoods(some), some.rows))) for some in cases.chunks(step))
    failed = 0
    for some, (log_totals, beliefs) in executor.map(_answer, work):
        progress.report("Answering", int(some.number[0]), cases.count)
        fault = np.where(
            (fault := cases.faults(some)) >= 0,
            fault,
            np.where(log_totals == -np.inf, len(cases.problems), -1),
        )
        probs = np.empty((len(fault), len(cells)))
        probs[:, changes], probs[:, ~changes] = beliefs, fixed.beliefs
        probs[fault >= 0] = log_totals[fault >= 0] = np.nan  # which arrives as NULL
        probs /= np.add.reduceat(probs, offsets(sizes)[:-1], axis=1).repeat(sizes, axis=1)
        database.insert(
            "reply",
            variety=some.number,
            fault=fault,
            log_evidence=log_totals + log_fixed,
            **dict(zip(cells, probs.T, strict=True)),
        )
        failed += int(some.rows[fault >= 0].sum())
    if failed:
        warn(
            f"{failed:,} {'row has' if failed == 1 else 'rows have'} no answer",
            table.place,
            "the column `error` says why.",
        )

    messages = np.array([*(f"{p.message}: {p.hint}" for p in cases.problems), IMPOSSIBLE], object)
    shown = [f"r{k} AS {quote(name or f'column{k}')}" for k, name in enumerate(cases.names)]
    shown += [f"{cell} AS {quote(header)}" for cell, header in zip(cells, headers, strict=True)]
    same = " AND ".join(f"cases.{cell} IS NOT DISTINCT FROM variety.{cell}" for cell in cases.cells)
    return Rows(
        f"""SELECT {", ".join(shown)}, log_evidence, true AS exact, message::VARCHAR AS error
        FROM cases JOIN variety ON {same} JOIN reply USING (variety) LEFT JOIN faults USING (fault) ORDER BY row""",
        database,
        faults={"fault": np.arange(len(messages)), "message": messages},
    )


def _answer(task: tuple[Together | Copies, Chunk]) -> tuple[Floats, Floats]:
    plan, chunk = task
    parts = [plan.run(chunk[first : first + plan.size]) for first in range(0, len(chunk.weights), plan.size)]
    return np.concatenate([log_totals for log_totals, _ in parts]), np.vstack(
        [beliefs for _, beliefs in parts]
    )


def _headers(snapshot: Snapshot, cases: Cases, keys: Ints) -> list[str]:
    variables, names = describe_variables(snapshot.database, keys[: MOST_COLUMNS + 1])
    headers = [
        f"{name}={label}"
        for name, a in zip(names, variables.attribute, strict=True)
        for label in snapshot.catalog.type_of(a).labels
    ]
    if len(headers) > MOST_COLUMNS:
        raise PrmkbError(f"the targets need over {MOST_COLUMNS:,} columns", hint="ask for fewer at a time.")
    added = {name.casefold() for name in (*headers, "log_evidence", "exact", "error")}
    if taken := [name for name in cases.names if name.casefold() in added]:
        raise PrmkbError(
            f"the answers need the column names {listing(taken)}", cases.place(0), "rename those columns."
        )
    return headers
