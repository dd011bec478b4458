"""From all that people state, in tables and by name, to one finding per variable."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    distinct,
    factorize,
    offsets,
    pack_pairs,
    places,
    ranges,
    run_starts,
)
from prmkb.base.faults import first_faults, in_file_order, most_faults, wants_all_faults
from prmkb.base.frozen import frozen
from prmkb.errors import InputProblem, Location, PrmkbError, refuse
from prmkb.formats.tables.cells import MISSING_WORDS
from prmkb.graph.findings import Findings
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import WHOLE_STEP
from prmkb.store.catalog.names import variable_names
from prmkb.store.catalog.steps import FOREVER, STATIC, at_step
from prmkb.store.evidence.meanings import Meaning, Value, decode, is_blank
from prmkb.store.evidence.timed_findings import TimedFindings, number_instants
from prmkb.store.file.database import Database
from prmkb.store.tables.likelihood_arrays import Weighed, weighed_rows
from prmkb.store.tables.staging import Staging


@frozen(eq=False)
class Stated:
    """What one source says, a row for each variable that it speaks of."""

    variable: Ints
    step: Ints
    attribute: Ints
    state: Ints
    """The state where it is known already, and otherwise -1 - the row's place in `values`."""
    values: Sequence[Value]
    whole: Bools
    """Whether it is said of a whole class, and so yields to what is said of the one variable."""
    place: Callable[[int], Location | None]
    likelihoods: Floats | None = None
    """In place of `values`: sound likelihoods, with a column for each state."""
    measurement: Floats | None = None
    """As in `Findings`, for the rows whose states are known already."""
    seconds: Floats | None = None
    """As in `TimedFindings`. It is left out where all times are step numbers."""

    def only(self, rows: Ints) -> "Stated":
        names = ("variable", "step", "attribute", "state", "whole", "measurement", "seconds")
        columns = {name: column[rows] for name in names if (column := getattr(self, name)) is not None}
        return replace(self, place=lambda k: self.place(rows[k]), **columns)


class _Soft:
    """The likelihoods of the findings that are not a single state.

    An *outcome* is a finding as one number: its state, or -1 - k for the k-th row of likelihoods here.
    """

    def __init__(self) -> None:
        self._parts, self._count = [np.zeros((0, 1))], 0

    def add(self, likelihoods: Floats) -> Ints:
        """Return the outcome of each row."""
        hard = (np.count_nonzero(likelihoods, axis=1) == 1) & (likelihoods.max(axis=1) == 1)
        outcome = np.where(hard, likelihoods.argmax(axis=1), -1 - self._count - np.arange(len(hard)))
        self._parts.append(likelihoods)
        self._count += len(hard)
        return outcome

    def findings(self, variable: Ints, outcome: Ints) -> Findings:
        """Return findings that put each outcome on its variable."""
        if not self._count:
            return Findings(variable, outcome, np.ones(len(outcome)))
        lengths = np.concatenate([[1], *(np.full(len(part), part.shape[1]) for part in self._parts)])
        which = np.maximum(-outcome, 0)
        counts = lengths[which]
        cell = ranges(starts := offsets(lengths)[which], counts)
        weight = np.concatenate([[1.0], *(part.ravel() for part in self._parts)])[cell]
        cell -= np.repeat(starts - np.maximum(outcome, 0), counts)  # which leaves the state
        findings = Findings(np.repeat(variable, counts), cell, weight)
        return findings if weight.all() else findings[weight > 0]

    def differ(self, one: Ints, other: Ints) -> Bools:
        """Compare outcomes in pairs."""
        differs = one != other
        if len(soft := np.flatnonzero(differs & (one < 0) & (other < 0))):
            kind = self.findings(np.arange(2 * len(soft)), np.append(one[soft], other[soft])).kinds()[1]
            differs[soft] = kind[: len(soft)] != kind[len(soft) :]
        return np.asarray(differs)


def staged(staging: Staging) -> list[Stated]:
    """Return what the attribute cells of the staged tables say."""
    weighed = weighed_rows(staging) if staging.has_likelihoods else ()
    links = [_staged_links(staging)] if staging.checks_links else []
    return [_staged_states(staging), *links, *(_staged_likelihoods(staging, rows) for rows in weighed)]


def _staged_links(staging: Staging) -> Stated:
    """Return what cells say of uncertain slots. One whose slot is certain can only repeat its link."""
    source, row, variable, attribute, text = staging.database.columns("uncertain/cell_findings").values()

    def place(k: int) -> Location:
        return staging.place(int(source[k]), int(row[k]))

    refuse(
        InputProblem(f"{text[k]!r} is no candidate: that slot is certain", place(k), "change it with `load`.")
        for k in first_faults(variable < 0)
    )
    steps, state, whole = np.full(len(row), STATIC), -1 - np.arange(len(row)), np.zeros(len(row), bool)
    return Stated(variable, steps, attribute, state, values=text.tolist(), whole=whole, place=place)


def _staged_likelihoods(staging: Staging, rows: Weighed) -> Stated:
    def place(k: int) -> Location:
        return staging.place(rows.source, int(rows.row[k]))

    state, whole = -1 - np.arange(len(rows.row)), np.zeros(len(rows.row), bool)
    return Stated(
        rows.variable,
        rows.step,
        rows.attribute,
        state,
        values=(),
        whole=whole,
        place=place,
        likelihoods=rows.likelihoods,
        seconds=staging.seconds_of(np.full(len(rows.row), rows.source), rows.row),
    )


def _staged_states(staging: Staging) -> Stated:
    rows = staging.database.columns("load/cell_findings")
    state, odd = rows["found"], rows["found"] < 0
    texts, text = np.unique(rows["text"][odd].astype(np.dtypes.StringDType()), return_inverse=True)
    state[odd] = -1 - text
    source, row = rows["source"], rows["row"]

    def place(k: int) -> Location:
        return staging.place(int(source[k]), int(row[k]))

    whole = np.zeros(len(row), bool)
    return Stated(
        rows["variable"],
        rows["step"],
        rows["attribute"],
        state,
        values=texts.tolist(),
        whole=whole,
        place=place,
        measurement=None if np.isnan(rows["measurement"]).all() else rows["measurement"],
        seconds=staging.seconds_of(source, row),
    )


def settle(
    database: Database, catalog: Catalog, sources: Sequence[Stated], single_states: bool = False
) -> TimedFindings:
    """Return one finding per variable and instant. Unknown states and disagreements are refused, and
    so are sets and likelihoods where actions need `single_states`.

    What is said of one variable overrides what is said of its whole class.
    """
    sources = [_filled(catalog, source) for source in sources]
    if catalog.temporal:
        sources = [_in_time(database, catalog, source) for source in sources]
    if single_states:
        for source in sources:
            _refuse_soft(database, catalog, source)
    key = np.concatenate([NO_INTS, *(source.variable for source in sources)])
    if not catalog.temporal or all(source.seconds is None for source in sources):
        return TimedFindings.untimed(_one_each(database, catalog, sources, key, key))
    seconds = np.concatenate([_seconds_of(source) for source in sources])
    if not seconds.any():  # plain dates, each at the beginning of its step
        findings = _one_each(database, catalog, sources, key, key)
        return TimedFindings(findings, np.zeros(len(findings)))
    instant, example = number_instants(key, seconds.clip(min=0))
    findings = _one_each(database, catalog, sources, key, instant)
    earliest = seconds[example]
    earliest[instant[seconds == WHOLE_STEP]] = WHOLE_STEP
    return TimedFindings(
        replace(findings, variable=key[example][findings.variable]), earliest[findings.variable]
    )


def _refuse_soft(database: Database, catalog: Catalog, source: Stated) -> None:
    if len(numeric := source.attribute[catalog.attribute_numeric[source.attribute]]):
        hint = "store what was measured as a finding, or act on one of its parents."
        raise PrmkbError(f"{catalog.subject(numeric[0])} is a number, and cannot be forced", hint=hint)
    if soft := first_faults(_outcomes(catalog, source, _Soft()).outcome < 0):
        names = variable_names(database, source.variable[soft])
        refuse(
            InputProblem(f"--do must force {name} to a single state", source.place(k), "write TARGET=STATE.")
            for k, name in zip(soft, names, strict=True)
        )


def _seconds_of(source: Stated) -> Floats:
    return np.full(len(source.variable), WHOLE_STEP) if source.seconds is None else source.seconds


def _one_each(
    database: Database, catalog: Catalog, sources: Sequence[Stated], key: Ints, variable: Ints
) -> Findings:
    """Return a finding for each `variable`, which is a number that the rows of one instant share."""
    soft = _Soft()
    said = [_outcomes(catalog, source, soft) for source in sources]
    outcome = np.concatenate([NO_INTS, *(each.outcome for each in said)])
    measurement = np.concatenate([NO_FLOATS, *(each.measurement for each in said)])
    del said  # a large load's peak of memory is here
    whole = np.concatenate([np.zeros(0, bool), *(source.whole for source in sources)])
    attribute = np.concatenate([NO_INTS, *(source.attribute for source in sources)])

    def differ(one: Ints, other: Ints) -> Bools:
        differs = soft.differ(outcome[one], outcome[other])
        if catalog.has_numeric:
            differs |= catalog.attribute_numeric[attribute[one]] & (measurement[one] != measurement[other])
        return differs

    chosen = _winners(database, sources, key, variable, whole, differ)
    findings = soft.findings(variable[chosen], outcome[chosen])
    if np.isnan(measurement).all():
        return findings
    # Numbers that differ within one interval agree on the interval alone.
    kept, row = measurement[chosen], variable[chosen].searchsorted(variable)
    kept[row[(measurement != kept[row]) & (whole == whole[chosen][row])]] = np.nan
    return replace(findings, measurement=kept[variable[chosen].searchsorted(findings.variable)])


def _winners(
    database: Database,
    sources: Sequence[Stated],
    key: Ints,
    variable: Ints,
    whole: Bools,
    differ: Callable[[Ints, Ints], Bools],
) -> Ints:
    """Return the row that holds for each variable, in order of the variables. Disagreements are refused."""
    # What is said of one variable comes just before what is said of its whole class.
    order = np.argsort(2 * variable + whole, kind="stable")
    if (first := run_starts(variable[order])).all():
        return order
    winner = order[first][np.cumsum(first) - 1]
    disputed = np.flatnonzero(differ(order, winner) & (whole[order] == whole[winner]))
    if len(disputed):
        pairs = np.stack([order[disputed], winner[disputed]], axis=1)[: most_faults()]
        if wants_all_faults():  # every side of a dispute is at fault
            sides = np.flatnonzero(among(winner, winner[disputed]) & (order != winner))
            pairs = np.vstack([pairs[:, ::-1], np.stack([order[sides], winner[sides]], axis=1)])
        _refuse_disputes(variable_names(database, key[pairs[:, 0]]), pairs, sources)
    return order[first]


def lives(database: Database, variable: Ints) -> tuple[Ints, Ints]:
    """Return the first step and the last at which each variable exists."""
    return lives_in(database.columns("lives", wanted={"variable": distinct(variable)}), variable)


def lives_in(rows: Mapping[str, Ints], variable: Ints) -> tuple[Ints, Ints]:
    """Do as `lives`, from the rows of its statement."""
    mortal, first, last = rows.values()
    row = places(mortal, variable)
    return np.append(first, 0)[row], np.append(last, FOREVER)[row]


def alive(database: Database, variable: Ints, step: Ints) -> Bools:
    """Mark the variables that exist at their steps."""
    first, last = lives(database, variable)
    return (step == STATIC) | ((first <= step) & (step <= last))


def _in_time(database: Database, catalog: Catalog, source: Stated) -> Stated:
    """Turn variables into keys. What is said of a whole class passes over instances outside their life."""
    static = catalog.attribute_static[source.attribute]
    step = np.where(static, STATIC, source.step)
    hint = "add a time column to the table, or write the step as in Machine[3].health@5=worn."
    refuse(
        InputProblem(
            f"a finding on {catalog.subject(source.attribute[k])} needs a time", source.place(k), hint
        )
        for k in first_faults(~static & (step == STATIC))
    )
    keys, exists = at_step(source.variable, step), alive(database, source.variable, step)
    if len(dead := np.flatnonzero(~exists & ~source.whole)[: most_faults()]):
        hint = "correct the time, or the instance's first_step or last_step."
        refuse(
            InputProblem(f"{name} is outside the life of its instance", source.place(k), hint)
            for k, name in zip(dead.tolist(), variable_names(database, keys[dead]), strict=True)
        )
    seconds = None
    if source.seconds is not None and source.seconds.max(initial=WHOLE_STEP) >= 0:
        seconds = np.where(static, WHOLE_STEP, source.seconds)
    return replace(source, variable=keys, seconds=seconds).only(np.flatnonzero(exists))


def _filled(catalog: Catalog, source: Stated) -> Stated:
    """Leave out the rows that say that the value is missing."""
    missing = np.zeros(len(source.state), bool)
    for number, value in enumerate(source.values):
        if isinstance(value, str) and value in MISSING_WORDS:
            rows = source.state == -1 - number
            blank = [a for a in distinct(source.attribute[rows]) if is_blank(catalog.type_of(a), value)]
            missing |= rows & np.isin(source.attribute, blank)
    return source.only(np.flatnonzero(~missing)) if missing.any() else source


class _Said(NamedTuple):
    outcome: Ints
    measurement: Floats


def _outcomes(catalog: Catalog, source: Stated, soft: _Soft) -> _Said:
    """Return what each row says, and add its likelihoods to `soft`."""
    measurement = np.full(len(source.state), np.nan) if source.measurement is None else source.measurement
    if source.likelihoods is not None:
        return _Said(soft.add(source.likelihoods)[-1 - source.state], measurement)
    outcome, pending = source.state.copy(), np.flatnonzero(source.state < 0)
    pair, first = factorize(pack_pairs(source.attribute[pending], -source.state[pending]))
    outcomes, numbers, problems = [], [], dict[int, InputProblem]()
    for number, (_, meaning) in enumerate(_meanings(catalog, source, pending[first])):
        numbers.append(meaning.measurement)
        if meaning.problem:
            problems[number] = meaning.problem
            if len(problems) >= most_faults():
                break
        elif meaning.state is not None:
            outcomes.append(meaning.state)
        else:
            outcomes.append(int(soft.add(np.array([meaning.weights]))[0]))
    faulty = np.array(list(problems), np.int64)
    rows = np.flatnonzero(among(pair, faulty)) if len(faulty) and wants_all_faults() else first[faulty]
    placed = [replace(problems[pair[row]], place=source.place(pending[row])) for row in rows.tolist()]
    refuse(in_file_order(placed))
    outcome[pending] = np.array(outcomes, np.int64)[pair]
    measurement[pending] = np.array(numbers, float)[pair]
    return _Said(outcome, measurement)


def _meanings(catalog: Catalog, source: Stated, rows: Ints) -> Iterator[tuple[int, Meaning]]:
    """Yield each of some rows, which are sorted by attribute, with the meaning of its value."""
    for attribute, group in groupby(rows.tolist(), key=lambda row: source.attribute[row]):
        ours = list(group)
        values = (source.values[-1 - source.state[row]] for row in ours)
        yield from zip(
            ours, decode(catalog.type_of(attribute), values, catalog.subject(attribute)), strict=True
        )


def _refuse_disputes(names: list[str], pairs: Ints, sources: Sequence[Stated]) -> None:
    firsts = offsets(np.array([len(source.variable) for source in sources]))

    def place(row: int) -> Location | None:
        source = int(np.searchsorted(firsts, row, side="right")) - 1
        return sources[source].place(row - firsts[source])

    problems = []
    for name, (row, other) in zip(names, pairs, strict=True):
        also = f" (also at {place(other)})" if place(other) else ""
        problems.append(
            InputProblem(f"{name} is given two different findings{also}", place(row), "keep one.")
        )
    refuse(problems)
