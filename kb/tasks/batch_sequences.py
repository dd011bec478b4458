"""`batch` over a long table: a case for each id, with the likelihood of its sequence.

Each id gets a copy of its stored instance's component, or of a new instance. The copies go through time
together, as the components of a knowledge base would.
"""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    distinct,
    offsets,
    owners,
    pack_pairs,
    places,
    ranges,
)
from prmkb.engine.horizon import Horizon
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError, warn
from prmkb.graph.findings import Findings
from prmkb.graph.network import Variables
from prmkb.inference.problem import WIDE_MARGIN, Solution
from prmkb.inference.subproblem import Refused
from prmkb.results.row_answers import CaseAnswers
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.store.cases.long_tables import Sequences
from prmkb.store.catalog.names import readings_of
from prmkb.store.catalog.steps import FOREVER, STATIC, at_step, step_of, variable_of
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.temporal.choice import TemporalSubproblem
from prmkb.temporal.driver import Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.history import History
from prmkb.temporal.messages import NO_MESSAGE
from prmkb.temporal.periods import Period
from prmkb.temporal.template import Template

IMPOSSIBLE = "the evidence of this id is impossible"
OUTSIDE = "a row of this id is outside the life of its instance"


@dataclass(frozen=True)
class _Replies:
    """A row for each sequence and step that is asked about."""

    sequence: Ints
    step: Ints
    probs: Floats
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
        assert isinstance(pipeline.timeframe, Horizon)
        snapshot, example = pipeline.snapshot, sequences.example
        self._pipeline = pipeline
        self._horizon = pipeline.timeframe
        self._sequences = sequences
        self._targets = targets
        self._names = np.unique(snapshot.catalog.attribute_name, return_inverse=True)[1]
        self._hidden = among(self._names[sequences.attributes], self._names[targets]) & (not impute)
        self._is_new = (sequences.instance < 0) & (not example.is_plain)
        if self._is_new.any() and not example.stands_alone:
            first = int(self._is_new.argmax())
            message = f"there is no instance {sequences.ids[first]!r}, nor one that a new one would be like"
            raise PrmkbError(
                message,
                sequences.place(sequences.first_row[first]),
                "load it first, with its links and parameters.",
            )
        self._instance = np.where(sequences.instance < 0, example.instance, sequences.instance)

    def score(self, chosen: Ints) -> _Replies:
        sequences, period, until = self._sequences, self._pipeline.query.period, self._horizon.until
        template, stored, variable_of_name = self._copies(chosen)
        cells = np.arange(*sequences.sequence.searchsorted([chosen[0], chosen[-1] + 1]))
        cells = cells[sequences.step[cells] <= until]
        case, step = sequences.sequence[cells] - chosen[0], sequences.step[cells]
        place = variable_of_name[case, sequences.column[cells]]
        inside = (step == STATIC) | template.alive(place, step)
        sequences.errors[chosen[case[~inside]]] = OUTSIDE
        cells, keys = cells[inside], at_step(place, step)[inside]
        findings = stored.overridden_by(sequences.findings(cells, keys))

        asked = variable_of_name[:, len(sequences.attributes) :]
        latest = np.zeros(len(chosen), np.int64)
        component = template.network.variables.component
        np.maximum.at(latest, component[variable_of(findings.variable)], step_of(findings.variable))
        first, last = self._steps(period, latest)
        born, dies = template.first_step[asked[:, 0]], template.last_step[asked[:, 0]]
        first = first.clip(born, dies)
        counts = (last.clip(born, dies) - first + 1).clip(min=1)
        case, step = owners(counts), ranges(first, counts)
        ends = np.maximum(latest, first + counts - 1)
        if (
            template.network.undirected.any() or not template.static.any()
        ):  # each ends where its own evidence does
            template = replace(
                template,
                last_step=np.where(
                    template.static, template.last_step, np.minimum(template.last_step, ends[component])
                ),
            )
        variables = asked[case].ravel()
        steps = np.where(
            template.static[variables] & ~template.lasting[variables], 0, step.repeat(asked.shape[1])
        )
        request = Request(variables, steps, STATIC if period.filter else int(ends.max()), int(ends.max()))
        if blinded := self._hidden[sequences.column[cells]].any():
            whole = self._solve(template, findings, replace(request, variable=NO_INTS, step=NO_INTS))
            seen = ~self._hidden[sequences.column[cells]]
            findings = stored.overridden_by(sequences.findings(cells[seen], keys[seen]))
        solution = self._solve(template, findings, request)
        log_z = (whole if blinded else solution).log_z_by(np.arange(len(chosen)), len(chosen))
        unexplained = np.equal(sequences.errors[chosen], np.array(None))
        sequences.errors[chosen[(log_z == -np.inf) & unexplained]] = IMPOSSIBLE
        margins = solution.every_margin.reshape(len(case), -1).max(axis=1)
        exact = np.full(len(case), solution.exact)
        return _Replies(
            chosen[case], step, solution.beliefs.reshape(len(case), -1), log_z[case], margins, exact
        )

    def _steps(self, period: Period, latest: Ints) -> tuple[Ints, Ints]:
        """Here the last evidence is each id's own, also where `+N` or nothing is written."""
        ends = str("last" if period.at is None else period.at).split("..")
        own = replace(
            period, at="..".join(f"last{end}" if end.strip().startswith("+") else end for end in ends)
        )
        return own.own_steps(self._horizon.steps, latest)

    def _solve(self, template: Template, findings: Findings, request: Request) -> Solution:
        dynamic = DynamicNetwork(template, STATIC, NO_MESSAGE, History.of(template, findings))
        try:
            plan = self._pipeline.prepare(TemporalSubproblem([dynamic], request, self._pipeline.settings))
        except Refused as refused:  # the copies' variables have no names
            raise Refused(replace(refused.refusal, variables=NO_INTS)) from None
        with np.errstate(invalid="ignore"):
            return plan.run()

    def _copies(self, chosen: Ints) -> tuple[Template, Findings, Ints]:
        """Return a component for each sequence, the stored findings there, and its variables for the columns
        and the targets. Variables are numbered by their places."""
        instance, is_new, snapshot = self._instance[chosen], self._is_new[chosen], self._pipeline.snapshot
        known, homes = snapshot.database.columns(
            "time/homes", wanted={"instance": distinct(instance)}
        ).values()
        (dynamic,) = self._horizon.reader.of(distinct(homes), STATIC, None)
        whole, home = dynamic.template, homes[places(known, instance)]
        variables = whole.network.variables
        order = np.argsort(variables.component, kind="stable")
        first, end = (variables.component[order].searchsorted(home, side) for side in ("left", "right"))
        copy, place = owners(end - first), order[ranges(first, end - first)]
        network = whole.network.copies(copy, place)
        own = np.flatnonzero(variables.instance[place] == instance[copy])
        network.variables = Variables(
            np.arange(len(place)),
            variables.attribute[place],
            pack_pairs(copy, variables.instance[place]),
            copy,
        )
        life = (
            np.where(is_new[copy], 0, whole.first_step[place]),
            np.where(is_new[copy], FOREVER, whole.last_step[place]),
        )
        template = Template(
            whole.catalog,
            network,
            whole.first_table[place],
            *life,
            whole.stands_in[place],
            whole.lasting[place],
        )

        keys = pack_pairs(copy[own], self._names[network.variables.attribute[own]])
        names = self._names[np.append(self._sequences.attributes, self._targets)]
        wanted = pack_pairs(np.arange(len(chosen))[:, None], names)
        found = own[np.argsort(keys)][places(np.sort(keys), wanted.ravel())].reshape(wanted.shape)
        if (
            network.sizes[found]
            != whole.catalog.attribute_states[np.append(self._sequences.attributes, self._targets)]
        ).any():
            raise PrmkbError(
                "the instances of this table differ in their types",
                hint="give each subclass a table of its own.",
            )

        stored = dynamic.history.findings(0, self._horizon.last_evidence)
        source = whole.network.places(variable_of(stored.variable))
        counts = np.bincount(source, minlength=len(whole))
        by_place = np.argsort(source, kind="stable")
        taken = counts[place] * ~is_new[copy]
        stored = stored[by_place[ranges(offsets(counts)[place], taken)]]
        return template, stored.moved(at_step(owners(taken), step_of(stored.variable))), found


def _rows(snapshot: Snapshot, query: Query, sequences: Sequences, targets: Ints, found: _Replies) -> Rows:
    catalog, errors = snapshot.catalog, sequences.errors[found.sequence]
    answered = np.equal(errors, np.array(None))

    def if_answered(numbers: Floats) -> Floats:
        return np.where(answered, numbers, np.nan)  # which arrives as NULL

    steps, which = np.unique(found.step, return_inverse=True)
    shown = [sequences.clock.shown(step) for step in steps.tolist()]
    columns = [
        ("id", sequences.ids[found.sequence]),
        ("time", np.array(shown, object if sequences.clock.pattern else int)[which]),
    ]
    names = catalog.attribute_name[targets].repeat(catalog.attribute_states[targets])
    headers = [f"{name}={label}" for name, label in zip(names, catalog.labels(targets), strict=True)]
    columns += zip(headers, if_answered(found.probs.T), strict=True)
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
    sizes = np.tile(catalog.attribute_states[targets], answered.sum())
    checked(found.probs[answered], sizes, found.margin[answered])
    rows = CaseAnswers.of([*columns, *CaseAnswers.layout.arranged(last)])
    rows.converged = bool((found.margin[answered] <= WIDE_MARGIN).all())
    return rows
