"""A long table of cases: a row for each id and time, as `load` takes readings. Each id is a *sequence*."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Ints, Texts, factorize_rows, offsets, pack_pairs, ranges
from prmkb.errors import PrmkbError, listing, warn
from prmkb.graph.findings import Findings
from prmkb.store.cases.case_rows import Cases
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


@dataclass(frozen=True, eq=False)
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
        cells = database.columns("time/sequence_cells", **self._patterns)
        order = np.argsort(pack_pairs(cells["sequence"], cells["row"]), kind="stable")
        sequence, distinct_case, time, row = (column.take(order) for column in cells.values())
        texts, rows = database.columns("time/sequence_times").values()
        timed, steps = texts != "", np.full(len(texts), STATIC)
        clock, source = replace(self._snapshot.clock), np.zeros(timed.sum(), np.int64)
        steps[timed] = clock.times(
            database, texts[timed].tolist(), source, lambda k: cases.place(rows[timed][k])
        ).step
        self.clock = clock

        chunks = list(cases.chunks(max(cases.count, 1)))
        measured, numeric = cases.measured, self._snapshot.catalog.attribute_numeric[self.attributes]
        self._numbers = {
            k: np.concatenate([NO_FLOATS, *(measured.values(some.likelihoods, k) for some in chunks)])
            for k in (measured.columns if measured else ())
            if measured
        }
        """For some columns, the measurement in each distinct case."""
        self._likelihoods = [
            np.ones((cases.count, 1))
            if numeric[k]
            else np.hstack(
                [np.zeros((len(each.T), 0)), *(cases.likelihood_rows(some, [k]) for some in chunks)]
            ).T
            for k, each in enumerate(cases.meanings)
        ]
        fault = np.concatenate([NO_INTS, *map(cases.faults, chunks)])[distinct_case]
        messages = np.array([f"{problem.message}: {problem.hint}" for problem in cases.problems], object)
        self.errors[sequence[fault >= 0]] = messages[fault[fault >= 0]]
        filled = np.array([(each != 1).any(axis=1) for each in self._likelihoods]).T
        for k, numbers in self._numbers.items():
            filled[:, k] |= ~np.isnan(numbers)
        at, column = np.nonzero(filled[distinct_case])
        sequence, step, distinct_case = (
            sequence[at],
            np.where(static[column], STATIC, steps[time[at]]),
            distinct_case[at],
        )
        if (timeless := (step == STATIC) & ~static[column]).any():
            raise PrmkbError(
                "this row has a reading but no time", cases.place(row[at[timeless.argmax()]]), "fill it in."
            )
        self.sequence, self.step, self.column, self._distinct_case = sequence, step, column, distinct_case
        within = (step - STATIC) * len(static) + column
        if (
            (sequence[1:] > sequence[:-1]) | (within[1:] > within[:-1])
        ).all():  # in order, so none is repeated
            return
        stated = [
            self._numbers[k][:, None] if numeric[k] else each for k, each in enumerate(self._likelihoods)
        ]
        content = np.array([factorize_rows(*each.T)[0] for each in stated])[column, distinct_case]
        cell, first = factorize_rows(sequence, step, column)
        self.errors[sequence[content != content[first][cell]]] = (
            "two rows of this id differ about one variable"
        )
        self.sequence = sequence[first]
        self.step = step[first]
        self.column = column[first]
        self._distinct_case = distinct_case[first]

    def findings(self, cells: Ints, keys: Ints) -> Findings:
        """Return what some of the cells say, as findings on the variables with these `keys`. That on a
        numeric attribute is as it would be stored: one row, with its measurement."""
        parts = []
        for column, likelihoods in enumerate(self._likelihoods):
            ours = np.flatnonzero(self.column[cells] == column)
            case, state = np.nonzero(likelihoods)
            counts, distinct_case = (
                np.bincount(case, minlength=len(likelihoods)),
                self._distinct_case[cells[ours]],
            )
            own = counts.take(distinct_case)
            rows = ranges(offsets(counts).take(distinct_case), own)
            numbers = (
                self._numbers[column].take(distinct_case).repeat(own) if column in self._numbers else None
            )
            parts.append(
                Findings(
                    keys[ours].repeat(own), state.take(rows), likelihoods[case, state].take(rows), numbers
                )
            )
        return Findings.joined(parts).sorted()
