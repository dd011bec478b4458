"""A table of cases: a row for each, with a finding in each cell of a column that is named for a variable."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Bools, Floats, Ints, offsets
from prmkb.base.frozen import frozen
from prmkb.errors import InputProblem, refuse
from prmkb.model.records import Type
from prmkb.store.cases.case_columns import find_subjects, find_weight
from prmkb.store.catalog.names import split_time
from prmkb.store.evidence.meanings import decode
from prmkb.store.file.database import Table, statement
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables import likelihoods
from prmkb.store.tables.coding import Coding
from prmkb.store.tables.conventions import Conventions
from prmkb.store.tables.inputs import NamedTable

if TYPE_CHECKING:
    from prmkb.store.cases.measured_columns import MeasuredColumns

SLAB_CELLS = 2_000_000
BLANK, SEVERAL = -1, -2
"""In place of a state: no finding, and one that allows several states."""
NO_FAULT = -1
"""In place of the number of a problem."""
_kept = count()


@frozen
class DistinctCases:
    """Some distinct rows of a table of cases. Equal rows are one case, which is solved only once."""

    number: Ints
    codes: NDArray[np.unsignedinteger]
    """For each row and variable, its place in that variable's `meanings`."""
    likelihoods: Floats
    """The cells of the likelihood columns, as `kb/store/tables/likelihoods.py` takes them, and then any of
    `MeasuredColumns`."""
    rows: Floats
    """How often each counts."""
    first_row: Ints

    def __getitem__(self, rows: slice | Bools) -> "DistinctCases":
        return DistinctCases(*(column[rows] for column in vars(self).values()))


class Cases:
    """A table of cases, read into DuckDB.

    Its rows are held as `Coding` describes, and its distinct rows as the temporary table `distinct_case`.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        table: NamedTable,
        make_room: Callable[[int], None] = lambda _: None,
        weight: str | None = None,
    ) -> None:
        """`make_room` is told the number of columns before the rows are read.

        The column `weight` says how often each row counts.
        """
        self._snapshot, database, catalog = snapshot, snapshot.database, snapshot.catalog
        folded = {name.casefold() for name in (*catalog.declarers, *catalog.displayed_as)}

        def is_subject(name: str) -> bool:
            stem = split_time(catalog, name)[0].casefold()
            return stem in folded or stem.rpartition(".")[2] in folded

        def is_key(name: str) -> bool:
            subject, sign, _ = likelihoods.heading_of(name, is_subject)
            return name.casefold() in ("id", (weight or "id").casefold()) or (
                sign != "=" and is_subject(subject)
            )

        with table.open(database, is_key) as rows:
            self.names, self.place = rows.names, rows.place
            make_room(len(self.names))
            times = None if weight is None else find_weight(self.names, weight, self.place(0))
            self._subjects, self.variables, self.keys = find_subjects(
                snapshot, self.names, self.place(0), times
            )
            kinds = {each.states: each.kind for each in self._subjects if each.states is not None}
            weighed = [column for each in self._subjects for column in each.likelihoods]
            blanks = self._named_blanks(table)
            self.measured = self._measured_columns()
            if self.measured:
                weighed += self.measured.columns.values()
            self._coding = Coding(database, rows, kinds, weighed, times, blanks)
        self.state_columns = [each.states if each.number is None else each.number for each in self._subjects]
        """For each variable, the position of the column of its states, if it has one."""
        self.passed = [k for k, name in enumerate(self.names) if name and k not in blanks]
        """The positions of the columns that are no findings."""
        self._drop_padding(self.passed)
        if times is not None:
            self._check_weights(times)
        self._table = Table("distinct_case")
        self.count = database.count("cases/distinct_cases")
        """The number of distinct rows."""
        self.likelihood_columns = len(weighed)
        self._bounds = offsets(np.array([len(each.likelihoods) for each in self._subjects]))
        self.problems: list[InputProblem] = []
        self.meanings: list[Floats] = []
        """For each variable, the likelihoods that each of its texts stands for. The first is for a blank."""
        self._faults: list[Ints] = []
        self._codes: list[Ints] = []
        """For each variable and digit, its place in `meanings`."""
        self._first_problem: dict[int, int] = {}
        """For each variable that has likelihood columns, where their problems start."""
        self._first_number_problem: dict[int, int] = {}
        texts = iter(self._coding.texts)
        for k, each in enumerate(self._subjects):
            if each.states is None:
                self._add_meanings(each.kind, each.name, [""], [])
            else:
                self._add_meanings(each.kind, each.name, next(texts), blanks[each.states])
            if self.measured and each.number is not None:
                self._first_number_problem[k] = len(self.problems)
                self.problems += self.measured.problems(k)
            if each.likelihoods:
                self._first_problem[k] = len(self.problems)
                self.problems += likelihoods.problems(each.name, each.kind.labels)

    def _measured_columns(self) -> "MeasuredColumns | None":
        database, catalog = self._snapshot.database, self._snapshot.catalog
        if not catalog.has_numeric:
            return None
        from prmkb.store.cases.measured_columns import MeasuredColumns
        from prmkb.store.evidence.measurements import Measurements

        keyed = replace(self.variables, variable=self.keys)
        return MeasuredColumns(catalog, Measurements(database, catalog), self._subjects, keyed)

    def likelihood_rows(self, cases: DistinctCases, variables: Iterable[int] | None = None) -> Floats:
        """Return a row for each state of each of some variables, or of all, and a column for each case."""
        chosen = range(len(self.meanings)) if variables is None else variables
        return np.vstack([self._likelihoods(cases, k) for k in chosen])

    def states(self, cases: DistinctCases) -> Ints:
        """Return a row for each variable: the one state that each case allows, or BLANK, or SEVERAL."""
        return np.array(
            [
                _only_states(self._likelihoods(cases, k).T)
                if k in self._first_problem or k in self._first_number_problem
                else _only_states(meanings)[cases.codes[:, k]]
                for k, meanings in enumerate(self.meanings)
            ]
        )

    def faults(self, cases: DistinctCases, checks_inputs: bool = False) -> Ints:
        """Return for each row a place in `problems`, or NO_FAULT. If it `checks_inputs`, a measurement needs
        the numbers that its density reads."""
        if not self.problems:
            return np.full(len(cases.number), NO_FAULT)
        each = [faults[codes] for faults, codes in zip(self._faults, cases.codes.T, strict=True)]
        for k, first in self._first_problem.items():
            faults = likelihoods.faults(self._numbers(cases, k), cases.codes[:, k] > 0)
            each.append(np.where(faults < 0, NO_FAULT, first + faults))
        for k, first in self._first_number_problem.items():
            assert self.measured
            faults = self.measured.faults(cases.likelihoods, k, checks_inputs)
            each.append(np.where(faults < 0, NO_FAULT, first + faults))
        return np.array(each).max(axis=0)

    def chunks(self, size: int) -> Iterator[DistinctCases]:
        """Yield the distinct rows, `size` at a time."""
        width = len(self.keys) + 4 * self.likelihood_columns  # a number takes more room than a code
        slab = max(SLAB_CELLS // width // size, 1) * size
        for first in range(0, self.count, slab):
            cases = self._read(first, first + slab - 1)
            yield from (cases[start : start + size] for start in range(0, len(cases.number), size))

    def set_aside(self) -> None:
        """Drop the rows as written, and keep the distinct ones where the next table does not replace them."""
        self._table = Table(f"distinct_case_{next(_kept)}")
        self._snapshot.database.run("cases/set_aside", kept=self._table)

    def _read(self, first: int, last: int) -> DistinctCases:
        number, rows, first_row, *words = self._snapshot.database.columns(
            "cases/rows", distinct_cases=self._table, first=first, last=last
        ).values()
        small = np.min_scalar_type(max(map(len, self.meanings)))
        codes = np.zeros((len(number), len(self.keys)), small, order="F")
        for column, k in enumerate(k for k, each in enumerate(self._subjects) if each.states is not None):
            codes[:, k] = self._codes[k][self._coding.digits(words, column)]
        numbers = np.array(words[len(words) - self.likelihood_columns :]).reshape(-1, len(number)).T
        return DistinctCases(number, codes, likelihoods=numbers, rows=rows, first_row=first_row)

    def _numbers(self, cases: DistinctCases, k: int) -> Floats:
        return cases.likelihoods[:, self._bounds[k] : self._bounds[k + 1]]

    def _likelihoods(self, cases: DistinctCases, k: int) -> Floats:
        """Return a row for each state of one variable. Cells that have a fault count as blank."""
        meant = self.meanings[k].T.take(cases.codes[:, k], axis=1)
        if k in self._first_problem:
            numbers = self._numbers(cases, k)
            sound = likelihoods.filled(numbers) & (likelihoods.faults(numbers, cases.codes[:, k] > 0) < 0)
            np.copyto(meant, numbers.T, where=sound)
        if self.measured and k in self._first_number_problem:
            sound, found = self.measured.likelihoods(cases.likelihoods, k)
            meant[:, sound] = found.weights.T
        return meant

    def _check_weights(self, column: int) -> None:
        """Refuse weights that are no counts, and drop the rows that do not count."""
        database, cells = self._snapshot.database, ", ".join(f"r{k}" for k in range(len(self.names)))
        written = f"SELECT row, times, r{column}::VARCHAR AS text, concat({cells}) AS cells FROM coded_case"
        refuse(
            InputProblem(
                f"the weight in the column {self.names[column]} is {repr(text) if text else 'blank'}",
                self.place(row),
                likelihoods.NUMBER_HINT,
            )
            for row, text in database.execute(f"WITH written AS ({written}) {statement('cases/bad_weights')}")
        )
        database.execute("DELETE FROM coded_case WHERE times = 0 OR isnan(times)")

    def _named_blanks(self, table: NamedTable) -> dict[int, list[str]]:
        """Return the further blanks of each column of findings: the table's, and those of its class."""
        catalog, conventions = self._snapshot.catalog, Conventions(self._snapshot.database)
        classes = catalog.attribute_class[self.variables.attribute]
        of_class = {cls: conventions.blanks(catalog, cls, table.missing) for cls in set(classes)}
        return {
            column: of_class[cls]
            for subject, cls in zip(self._subjects, classes, strict=True)
            for column in (subject.states, subject.number, *subject.likelihoods)
            if column is not None
        }

    def _drop_padding(self, passed: list[int]) -> None:
        """Drop the empty rows of a table that has columns which are `passed` through, such as names.

        Without such columns, an empty row is a case with no findings.
        """
        if passed:
            cells = ", ".join(f"r{k}::VARCHAR" for k in range(len(self.names)))
            name, empty = f"r{passed[0]}", f"tidy(concat({cells})) IS NULL"
            is_number = f"typeof({name}) IN ('BIGINT', 'INTEGER')"  # which is spared the way through text
            nameless = f"CASE WHEN {is_number} THEN {name} IS NULL ELSE tidy({name}::VARCHAR) IS NULL END"
            self._snapshot.database.execute(
                f"DELETE FROM coded_case WHERE CASE WHEN {nameless} THEN {empty} END"
            )

    def _add_meanings(self, kind: Type, subject: str, texts: list[str], blanks: list[str]) -> None:
        codes, likelihood_rows, faults = {}, [(1.0,) * len(kind.labels)], [NO_FAULT]
        different = list(dict.fromkeys(texts))
        for text, meaning in zip(different, decode(kind, different, subject, blanks), strict=True):
            if meaning.is_blank:
                codes[text] = 0
                continue
            codes[text] = len(likelihood_rows)
            likelihood_rows.append(meaning.likelihoods)
            faults.append(len(self.problems) if meaning.problem else NO_FAULT)
            if meaning.problem:
                self.problems.append(meaning.problem)
        self.meanings.append(np.array(likelihood_rows))
        self._faults.append(np.array(faults))
        self._codes.append(np.array([codes[text] for text in texts]))


def _only_states(weights: Floats) -> Ints:
    """Return the one state that each row of likelihoods allows, or BLANK, or SEVERAL."""
    several = np.where((weights == 1).all(axis=1), BLANK, SEVERAL)
    return np.where((weights > 0).sum(axis=1) == 1, weights.argmax(axis=1), several)
