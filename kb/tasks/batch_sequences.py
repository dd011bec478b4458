"""`batch` over a long table: a case for each id, with the likelihood of its sequence."""

from dataclasses import replace

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    owners,
    places,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.engine.sequence_copies import Copier, Copies, prepare_copies
from prmkb.errors import PrmkbError, warn
from prmkb.graph.findings import Findings
from prmkb.inference.problem import WIDE_MARGIN, Solution
from prmkb.results.numbers import COLUMNS
from prmkb.results.row_answers import SequenceAnswers
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.store.cases.long_tables import Sequences
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import readings_of
from prmkb.store.catalog.steps import STATIC
from prmkb.store.evidence.meanings import has_no_states
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.temporal.driver import Request
from prmkb.temporal.periods import Period

IMPOSSIBLE = "the evidence of this id is impossible"


@frozen
class _Replies:
    """A row for each sequence and step that is asked about."""

    sequence: Ints
    step: Ints
    probs: Floats
    shown: Floats
    """The same, with the summary of each numeric target."""
    log_evidence: Floats
    margin: Floats
    exact: Bools


def batch_sequences(snapshot: Snapshot, query: Query, table: NamedTable, impute: bool) -> Rows:
    """Unless it is to `impute`, the targets' own cells are left out of their posteriors."""
    if query.do or query.then or snapshot.catalog.attribute_decision.any():
        raise PrmkbError(
            "a table with id and time is answered without --do, --then and decisions",
            table.place,
            "give each case one row, with columns such as loud@3, or load the table and query it.",
        )
    cls, targets = _targets(snapshot, query)
    sequences = Sequences(snapshot, table, cls)
    scorer = _Scorer(
        Pipeline(snapshot, replace(query, targets=(), outputs="none")), sequences, targets, impute
    )
    size = max(4 * query.settings.budget.chunk_variables // int(snapshot.components[1].max()), 1)
    parts = [
        scorer.score(np.arange(first, min(first + size, len(sequences))))
        for first in progress.track(range(0, len(sequences), size), "Answering")
    ]
    if not parts:
        raise PrmkbError("the table has no rows", table.place)
    found = _Replies(
        *(np.concatenate(each) for each in zip(*(vars(part).values() for part in parts), strict=True))
    )
    if failed := int(np.not_equal(sequences.errors, np.array(None)).sum()):
        warn(
            f"{failed:,} {'id has' if failed == 1 else 'ids have'} no answer",
            table.place,
            "the column `error` says why.",
        )
    return _rows(snapshot, query, sequences, targets, found)


def _targets(snapshot: Snapshot, query: Query) -> tuple[str, Ints]:
    """Return the class that the table is about, and the attribute of each target."""
    catalog, found = snapshot.catalog, list[tuple[str, str]]()
    for target in query.targets:
        whole = [each for each in readings_of(catalog, catalog.real_name(target)) if each.cls and not each.id]
        if not whole or (found and whole[0].cls != found[0][0]):
            hint = "name attributes of its class, as in Machine.health, and choose their step with --at."
            raise PrmkbError(f"a table with id and time cannot have the target {target!r}", hint=hint)
        found.append((whole[0].cls, whole[0].attribute))
    return found[0][0], np.array([catalog.attributes[cls][name] for cls, name in dict.fromkeys(found)])


class _Scorer:
    def __init__(self, pipeline: Pipeline, sequences: Sequences, targets: Ints, impute: bool) -> None:
        self._pipeline, self._sequences, self._targets = pipeline, sequences, targets
        self._copier = copier = Copier(pipeline, sequences, targets)
        self._hidden = among(copier.names[sequences.attributes], copier.names[targets]) & (not impute)

    def score(self, chosen: Ints) -> _Replies:
        sequences, period, copies = self._sequences, self._pipeline.query.period, self._copier.of(chosen)
        template, asked, cells = copies.template, copies.asked, copies.cells
        findings = copies.stored.overridden_by(sequences.findings(cells, copies.keys))
        latest = copies.latest(findings)
        first, last = self._steps(period, latest)
        born, dies = template.first_step[asked[:, 0]], template.last_step[asked[:, 0]]
        first = first.clip(born, dies)
        counts = (last.clip(born, dies) - first + 1).clip(min=1)
        case, step = owners(counts), ranges(first, counts)
        ends = np.maximum(latest, first + counts - 1)
        variables = asked.take(case, axis=0).ravel()
        steps = np.where(
            template.static[variables] & ~template.lasting[variables], 0, step.repeat(asked.shape[1])
        )
        request = Request(variables, steps, STATIC if period.filter else int(ends.max()), int(ends.max()))
        findings, shifts = self._weighed(copies, findings)
        if blinded := self._hidden[sequences.column[cells]].any():
            whole = self._solve(copies, findings, replace(request, variable=NO_INTS, step=NO_INTS), ends)
            seen = ~self._hidden[sequences.column[cells]]
            findings = copies.stored.overridden_by(sequences.findings(cells[seen], copies.keys[seen]))
            findings = self._weighed(copies, findings)[0]
        solution = self._solve(copies, findings, request, ends)
        log_z = (whole if blinded else solution).log_z_by(np.arange(len(chosen)), len(chosen)) - shifts
        unexplained = np.equal(sequences.errors[chosen], np.array(None))
        sequences.errors[chosen[(log_z == -np.inf) & unexplained]] = IMPOSSIBLE
        margins = np.zeros(len(case))
        if (every := solution.every_margin).any():
            margins = every.reshape(len(case), -1).max(axis=1)
        exact = np.full(len(case), solution.exact)
        probs = shown = solution.beliefs.reshape(len(case), -1)
        if self._pipeline.snapshot.catalog.attribute_numeric[self._targets].any():
            keys = template.keys(variables, step.repeat(asked.shape[1])).reshape(len(case), -1)
            shown = self._summarised(copies, findings, keys, probs)
        return _Replies(chosen[case], step, probs, shown, log_z[case], margins, exact)

    def _weighed(self, copies: Copies, findings: Findings) -> tuple[Findings, Floats]:
        """Give any measurements their likelihoods. Also return the shift of each copy."""
        if not self._pipeline.snapshot.catalog.has_numeric:
            return findings, np.zeros(len(copies.is_new))
        from prmkb.engine.sequence_numbers import CopiedNumbers

        return CopiedNumbers(self._pipeline, copies, findings).weighed(findings)

    def _summarised(self, copies: Copies, findings: Findings, keys: Ints, probs: Floats) -> Floats:
        """Return `probs` with summaries for the numeric targets. `keys` has a column for each target."""
        from prmkb.engine.sequence_numbers import CopiedNumbers
        from prmkb.tasks.numeric_targets import summarised

        catalog, numbers = self._pipeline.snapshot.catalog, CopiedNumbers(self._pipeline, copies, findings)
        parts = np.split(probs, catalog.attribute_states[self._targets].cumsum()[:-1], axis=1)
        for k in np.flatnonzero(catalog.attribute_numeric[self._targets]).tolist():
            weights, parts[k] = parts[k], np.zeros((len(keys), len(COLUMNS)))
            for attribute, rows in numbers.by_attribute(keys[:, k]):
                ours = keys[rows, k]
                parts[k][rows] = summarised(
                    numbers.components(attribute, ours), weights[rows], numbers.values(ours)
                )
        return np.hstack(parts)

    def _steps(self, period: Period, latest: Ints) -> tuple[Ints, Ints]:
        """Here the last evidence is each id's own, also where `+N` or nothing is written."""
        ends = str("last" if period.at is None else period.at).split("..")
        own = replace(
            period, at="..".join(f"last{end}" if end.strip().startswith("+") else end for end in ends)
        )
        return own.own_steps(self._copier.horizon.steps, latest)

    def _solve(self, copies: Copies, findings: Findings, request: Request, ends: Ints) -> Solution:
        plan = prepare_copies(self._pipeline, copies.subproblem(self._pipeline, findings, request, ends))
        with np.errstate(invalid="ignore"):
            return plan.run()


def target_headers(catalog: Catalog, names: list[str], attributes: Ints, best: bool) -> list[str]:
    """Name a column for each state of some targets, and for each summary of a numeric one."""
    headers = []
    for name, attribute in zip(names, attributes, strict=True):
        if not catalog.attribute_numeric[attribute]:
            headers += [f"{name}={label}" for label in catalog.type_of(attribute).labels]
        elif best:
            raise has_no_states(name)
        else:
            headers += [f"{column}_{name}" for column in COLUMNS]
    return headers


def _rows(snapshot: Snapshot, query: Query, sequences: Sequences, targets: Ints, found: _Replies) -> Rows:
    catalog, errors = snapshot.catalog, sequences.errors[found.sequence]
    answered = np.equal(sequences.errors, np.array(None))[found.sequence]

    def if_answered(numbers: Floats) -> Floats:
        return np.where(answered, numbers, np.nan)  # which arrives as NULL

    steps = np.flatnonzero(np.bincount(found.step))
    shown = [sequences.clock.shown(step) for step in steps.tolist()]
    columns = [
        ("id", sequences.ids[found.sequence]),
        ("time", np.array(shown, object if sequences.clock.pattern else int)[places(steps, found.step)]),
    ]
    names = catalog.attribute_name[targets].tolist()
    headers = target_headers(catalog, names, targets, query.best)
    columns += zip(headers, if_answered(found.shown.T), strict=True)
    if query.best:
        if len(targets) > 1 or len(found.step) > len(sequences):
            hint = "ask for one target at one step, or load the table and run mpe."
            raise PrmkbError(
                "over a table with id and time, --best takes one variable for each id", hint=hint
            )
        best = catalog.labels(targets)[found.probs.argmax(axis=1)]
        columns.append((f"best_{names[0]}", np.where(answered, best, np.array(None))))
    margin = if_answered(found.margin) if query.settings.approximate else None
    last = {
        "log_evidence": if_answered(found.log_evidence),
        "exact": found.exact,
        "error": errors,
        "margin": margin,
    }
    probs, margins = (each.compress(answered, axis=0) for each in (found.probs, found.margin))
    checked(probs, np.tile(catalog.attribute_states[targets], len(probs)), margins)
    rows = SequenceAnswers.of([*columns, *SequenceAnswers.layout.arranged(last)])
    rows.converged = bool((margins <= WIDE_MARGIN).all())
    return rows
