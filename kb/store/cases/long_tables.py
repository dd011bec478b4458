"""A long table of cases: a row for each id and time, as `load` takes readings. Each id is a *sequence*."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Ints,
    Texts,
    factorize_records,
    factorize_rows,
    offsets,
    pack_pairs,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError, listing, warn
from prmkb.graph.findings import Findings
from prmkb.store.cases.case_rows import Cases, DistinctCases
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import STATIC
from prmkb.store.file.database import Database, Table
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.likelihoods import heading_of
from prmkb.store.tables.opened import Input

KEYS = ("id", "time")


class Example(NamedTuple):
    """A stored instance of the class that the table is about."""

    instance: int
    prefix: str
    """What stands before an attribute in the names of its variables."""
    first_step: int
    is_plain: bool
    """Whether it is the one instance of a flat model, whose stored findings hold for every case."""
    stands_alone: bool
    """Whether it has no links and its class's own tables, and so is as a new instance would be."""


def is_long(snapshot: Snapshot, table: NamedTable) -> bool:
    """Say whether a table has the columns `id` and `time`, and names no step in a header."""
    return _other_headers(snapshot, table) is not None


def _other_headers(snapshot: Snapshot, table: NamedTable) -> list[str] | None:
    """Return the headers of a long table besides `id` and `time`, or None for any other table."""
    if not snapshot.catalog.temporal:
        return None
    known = {*KEYS, *(name.casefold() for name in snapshot.catalog.declarers)}
    with table.open(snapshot.database, lambda name: name.casefold() in known or "@" in name) as rows:
        headers = rows.names
    if not {name.casefold() for name in headers}.issuperset(KEYS) or any("@" in name for name in headers):
        return None
    return [name for name in headers if name.casefold() not in KEYS]


def class_of_readings(snapshot: Snapshot, table: NamedTable) -> str | None:
    """Return the class that a long table is about, or None unless it is one and reads what changes over time.

    That is the class with attributes for the most columns, or the one from which all such inherit.
    """
    if not (headers := _other_headers(snapshot, table)):
        return None
    catalog, named = snapshot.catalog, dict[str, list[int]]()
    for cls, own in catalog.attributes.items():
        subjects = {_subject(catalog, own, header)[0] for header in headers}
        named[cls] = [own[subject] for subject in subjects if subject in own]
    if all(catalog.attribute_static[attributes].all() for attributes in named.values()):
        return None
    most = max(map(len, named.values()))
    fitting = {cls for cls, attributes in named.items() if len(attributes) == most}
    above = [
        cls for cls in fitting if fitting <= {cls, *(subclass for subclass, _ in catalog.subclasses[cls])}
    ]
    if not above:
        raise PrmkbError(
            f"these readings could be of {listing(sorted(fitting))}",
            table.place,
            "observe them as CLASS=FILE, and fit to the stored evidence.",
        )
    return above[0]


def _subject(catalog: Catalog, own: Collection[str], header: str) -> tuple[str, str, str]:
    """Split a header as `heading_of` does, and spell its subject as among a class's `own` attributes."""
    subject, sign, state = heading_of(header, lambda each: catalog.column_name(each, own) in own)
    return catalog.column_name(subject, own), sign, state


@frozen(eq=False)
class _Renamed(NamedTable):
    rename: Callable[[Input], list[str]] = lambda rows: rows.names

    @contextmanager
    def open(
        self, database: Database, is_key: Callable[[str], bool], slots: Collection[str] = ()
    ) -> Iterator[Input]:
        with super().open(database, is_key, slots) as rows:
            yield replace(rows, names=self.rename(rows))


class Sequences:
    """The rows of a long table. Their cells are read as cases about one step of an `example` instance."""

    def __init__(self, snapshot: Snapshot, table: NamedTable, cls: str) -> None:
        self._snapshot, self._cls, database = snapshot, cls, snapshot.database
        if not (found := database.run("time/example", cls=cls)):
            hint = "load one first; a table with just an id will do."
            raise PrmkbError(f"the knowledge base has no instance of {cls}", hint=hint)
        self.example = Example(*found[0])
        cases = Cases(snapshot, _Renamed(**vars(table), rename=self._renamed))
        self.place, self.attributes = cases.place, cases.variables.attribute
        """The attribute of each column of findings."""
        self._patterns = {f"{key}_column": f"^r{self._columns[key]}$" for key in KEYS}
        for key in KEYS:
            database.run(
                "time/sequence_keys", column=self._patterns[f"{key}_column"], keys=Table(f"written_{key}")
            )
        database.run("time/sequence_numbers")
        _, ids, instance, first_row = database.columns("time/sequences", cls=cls).values()
        self.ids: Texts = ids
        self.instance: Ints = instance
        """The stored instance that has each id, or -1."""
        self.first_row: Ints = first_row
        if (blank := ids == "").any():
            raise PrmkbError("this row has no id", cases.place(first_row[blank.argmax()]), "fill it in.")
        self.errors: Texts = np.full(len(ids), None, object)
        """Why each has no answer, if that is so."""
        self._read(cases)

    def __len__(self) -> int:
        return len(self.ids)

    def _renamed(self, rows: Input) -> list[str]:
        catalog, names, passed = self._snapshot.catalog, [], []
        own = catalog.attributes[self._cls]
        self._columns = {name.casefold(): k for k, name in enumerate(rows.names)}
        for name in rows.names:
            subject, sign, state = _subject(catalog, own, name)
            if name.casefold() in KEYS:
                names.append("id" if name.casefold() == "id" else "")
            elif sign == "=" or subject not in own:
                names.append("")
                if name:
                    passed.append(name)
            else:
                step = "" if catalog.attribute_static[own[subject]] else f"@{self.example.first_step}"
                names.append(f"{self.example.prefix}{subject}{step}{sign}{state}")
        if not set(names) - {"", "id"}:
            raise PrmkbError(
                f"no column is named for an attribute of {self._cls}",
                rows.place(0),
                f"it has {listing(list(own))}.",
            )
        if passed:
            warn(
                f"these columns name no attribute, so they are not findings: {listing(passed)}", rows.place(0)
            )
        return names

    def _read(self, cases: Cases) -> None:
        """Make a list of the cells that are not blank, sorted by sequence."""
        database, static = self._snapshot.database, self._snapshot.catalog.attribute_static[self.attributes]
        rows = database.columns("time/sequence_cells", **self._patterns)
        order = np.argsort(pack_pairs(rows["sequence"], rows["row"]), kind="stable")
        sequence, case, time = (rows[name].take(order) for name in ("sequence", "distinct_case", "time"))

        chunks = list(cases.chunks(max(cases.count, 1)))
        fault = np.concatenate([NO_INTS, *map(cases.faults, chunks)])[case]
        messages = np.array([f"{problem.message}: {problem.hint}" for problem in cases.problems], object)
        self.errors[sequence[fault >= 0]] = messages[fault[fault >= 0]]

        self._stated = Findings.joined(
            [_stated(cases, some, k) for some in chunks for k in range(len(static))]
        )
        """What each column says in each distinct case, under the number column · cases + case."""
        self._bounds = offsets(np.bincount(self._stated.variable, minlength=len(static) * cases.count))
        is_filled = np.diff(self._bounds).reshape(len(static), cases.count).T > 0
        row, self.column = np.divmod(np.flatnonzero(is_filled.take(case, axis=0)), len(static))
        self.sequence, self._statement = sequence.take(row), self.column * cases.count + case.take(row)
        is_static = static.take(self.column)
        self.step = np.where(is_static, STATIC, self._steps(cases).take(time.take(row)))
        if (timeless := (self.step == STATIC) & ~is_static).any():
            place = cases.place(rows["row"][order[row[timeless.argmax()]]])
            raise PrmkbError("this row has a reading but no time", place, "fill it in.")
        self._drop_repeats()

    def _steps(self, cases: Cases) -> Ints:
        """Return the step of each distinct time, or STATIC for a blank. This may set the `clock`."""
        database, self.clock = self._snapshot.database, replace(self._snapshot.clock)
        texts, rows = database.columns("time/sequence_times").values()
        timed, steps = texts != "", np.full(len(texts), STATIC)
        source = np.zeros(timed.sum(), np.int64)
        steps[timed] = self.clock.times(
            database, texts[timed].tolist(), source, lambda k: cases.place(rows[timed][k])
        ).step
        return steps

    def _drop_repeats(self) -> None:
        """Keep one of the cells about each variable. If they differ, the sequence gets an error."""
        sequence, within = self.sequence, (self.step - STATIC) * len(self.attributes) + self.column
        is_in_order = (sequence[1:] > sequence[:-1]) | (within[1:] > within[:-1])
        if is_in_order.all():
            return
        stated = self._stated
        content = factorize_records(self._bounds, stated.state, stated.weight, stated.measurements)[0]
        content, (cell, first) = content[self._statement], factorize_rows(sequence, within)
        differs = content != content[first][cell]
        self.errors[sequence[differs]] = "two rows of this id differ about one variable"
        self.sequence, self.step, self.column = sequence[first], self.step[first], self.column[first]
        self._statement = self._statement[first]

    def findings(self, cells: Ints, keys: Ints) -> Findings:
        """Return what some of the cells say, as findings on the variables with these `keys`. That on a
        numeric attribute is as it would be stored: one row, with its measurement."""
        order = np.argsort(keys)
        statement, keys = self._statement.take(cells.take(order)), keys.take(order)
        rows = self._bounds.take(statement)
        if not self._stated.hard.all():
            counts = self._bounds.take(statement + 1) - rows
            rows, keys = ranges(rows, counts), keys.repeat(counts)
        return replace(self._stated[rows], variable=keys)


def _stated(cases: Cases, rows: DistinctCases, column: int) -> Findings:
    """Return what one column says in those of the distinct rows where it is not blank."""
    measured, values = cases.measured, None
    if measured and column in measured.columns:
        values = measured.values(rows.likelihoods, column)
    is_numeric = measured is not None and column in measured.numeric
    likelihoods = np.ones((len(rows.number), 1)) if is_numeric else cases.likelihood_rows(rows, [column]).T
    is_filled = (likelihoods != 1).any(axis=1)
    if values is not None:
        is_filled |= ~np.isnan(values)
    case, state = np.nonzero(likelihoods * is_filled[:, None])
    numbers = None if values is None else values[case]
    return Findings(column * cases.count + rows.number[case], state, likelihoods[case, state], numbers)
