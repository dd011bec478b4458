"""A table of cases: a row for each, with a finding in each cell of a column that is named for a variable."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prmkb.arrays import Floats, Ints, classify
from prmkb.errors import Place, PrmkbError, Problem, listing, refuse, suggest, warn
from prmkb.store.catalog import closest_spelling
from prmkb.store.inputs import NamedTable
from prmkb.store.names import resolve, split_time, steps_named, unknown_name
from prmkb.store.snapshot import Snapshot
from prmkb.store.statements import alive, meaning_of
from prmkb.store.steps import STATIC, at_step

SLAB_CELLS = 2_000_000


@dataclass(frozen=True)
class Varieties:
    """Some of the distinct rows."""

    number: Ints
    codes: Ints
    """For each row and column, its place in that column's `meanings`."""
    rows: Floats
    """How often each occurs."""
    first_row: Ints

    def __getitem__(self, rows: slice) -> "Varieties":
        return Varieties(self.number[rows], self.codes[rows], self.rows[rows], self.first_row[rows])


class Cases:
    """The table is held as the temporary table `cases`, and its distinct rows as `variety`."""

    def __init__(self, snapshot: Snapshot, table: NamedTable) -> None:
        self._snapshot, database, catalog = snapshot, snapshot.database, snapshot.catalog
        folded = {name.casefold() for name in catalog.declarers}

        def is_key(name: str) -> bool:
            stem = split_time(catalog, name)[0].casefold()
            return stem in folded or stem.rpartition(".")[2] in folded

        with table.open(database, is_key) as rows:
            self.names, self.place = rows.names, rows.place
            columns = self._resolve(rows.place(0))
            self.cells = [f"c{k}" for k in columns]
            kept = ", ".join([*self.cells, *(f"r{k}" for k in range(len(self.names)))])
            database.execute(
                f"CREATE OR REPLACE TEMP TABLE cases AS SELECT row, {kept} FROM ({rows.relation})"
            )
        ((self.count,),) = database.execute(
            f"""CREATE OR REPLACE TEMP TABLE variety AS SELECT row_number() OVER () - 1 AS variety, * FROM (
                SELECT {", ".join(self.cells)}, count(*) AS rows, min(row) AS first_row FROM cases GROUP BY ALL ORDER BY first_row
            )"""
        )
        self._unnested = f"SELECT variety, unnest(range({len(columns)})) AS k, unnest([{', '.join(self.cells)}]) AS text FROM variety"
        self._read_meanings()

    def likelihoods(self, varieties: Varieties) -> list[Floats]:
        return [meanings[codes] for meanings, codes in zip(self.meanings, varieties.codes.T, strict=True)]

    def faults(self, varieties: Varieties) -> Ints:
        """Return for each row a place in `problems`, or -1."""
        return np.max(
            [faults[codes] for faults, codes in zip(self._faults, varieties.codes.T, strict=True)], axis=0
        )

    def chunks(self, size: int) -> Iterator[Varieties]:
        database, slab = self._snapshot.database, max(SLAB_CELLS // len(self.cells) // size, 1) * size
        for first in range(0, self.count, slab):
            within = f"WHERE variety BETWEEN {first} AND {first + slab - 1}"
            number, rows, first_row = database.fetch(
                f"SELECT variety, rows, first_row FROM variety {within} ORDER BY variety", "fetchnumpy"
            ).values()
            variety, k, code = database.fetch(
                f"SELECT variety, k, code FROM ({self._unnested} {within}) JOIN wording USING (k, text)",
                "fetchnumpy",
            ).values()
            codes = np.zeros((len(number), len(self.cells)), np.int64)
            codes[variety - first, k] = code
            varieties = Varieties(number, codes, rows.astype(float), first_row)
            yield from (varieties[start : start + size] for start in range(0, len(number), size))

    def _resolve(self, header: Place) -> Ints:
        """Find the variable of each column that has one, and return those columns."""
        database, catalog = self._snapshot.database, self._snapshot.catalog
        names = [
            meant
            if (meant := closest_spelling(name, catalog.declarers)) and meant not in self.names
            else name
            for name in self.names
        ]
        found = resolve(database, catalog, names)
        counts = np.bincount(found.name, minlength=len(names))
        hint = "name one variable, as in Server[7].ping, or rename the column."
        refuse(
            Problem(f"the column {names[k]} stands for {counts[k]:,} variables", header, hint)
            for k in np.flatnonzero(found.known & (counts != 1))
        )
        others = [name for name, known in zip(names, found.known, strict=True) if name and not known]
        refuse(unknown_name(database, catalog, name, header) for name in others if "]." in name)
        if not found.known.any():
            raise PrmkbError(
                "no column is named for a variable",
                header,
                suggest(names[0], catalog.declarers, "attributes"),
            )
        if others := [name for name in others if name.casefold() != "id"]:
            warn(f"these columns name no variable, so they are not findings: {listing(others)}", header)
        self.variables, static = found.variables, catalog.attribute_static[found.variables.attribute]
        step = np.where(
            static,
            STATIC,
            steps_named(database, catalog, self._snapshot.clock, [names[k] for k in found.name]),
        )
        if catalog.temporal:
            timeless = (~static & (step == STATIC)) | ~alive(database, found.variables.variable, step)
            hint = "name a step of its life, as in Machine[3].health@5."
            refuse(
                Problem(f"the column {names[k]} names no variable at a step", header, hint)
                for k in found.name[timeless]
            )
        self.keys = at_step(found.variables.variable, step)
        twice = np.setdiff1d(np.arange(len(step)), classify(self.keys)[1])
        refuse(
            Problem(f"two columns stand for {names[k]}", header, "keep one of them.")
            for k in found.name[twice]
        )
        self._subjects = [names[k] for k in found.name]
        return found.name

    def _read_meanings(self) -> None:
        database, catalog = self._snapshot.database, self._snapshot.catalog
        database.execute(
            f"""CREATE OR REPLACE TEMP TABLE wording AS SELECT *, row_number() OVER (PARTITION BY k ORDER BY text) AS code
            FROM (SELECT DISTINCT k, text FROM ({self._unnested}) WHERE text IS NOT NULL)"""
        )
        texts = dict(database.execute("SELECT k, list(text ORDER BY code) FROM wording GROUP BY k"))
        self.problems: list[Problem] = []
        self.meanings: list[Floats] = []
        """For each column, the likelihoods that each of its texts stands for. The first row is for a blank."""
        self._faults: list[Ints] = []
        for k, (attribute, subject) in enumerate(zip(self.variables.attribute, self._subjects, strict=True)):
            kind = catalog.type_of(attribute)
            meanings, faults = (
                np.ones((1 + len(texts.get(k, ())), len(kind.labels))),
                np.full(1 + len(texts.get(k, ())), -1),
            )
            for code, text in enumerate(texts.get(k, ()), 1):
                if isinstance(meaning := meaning_of(kind, text, subject), Problem):
                    faults[code] = len(self.problems)
                    self.problems.append(meaning)
                else:
                    meanings[code] = (
                        np.arange(len(kind.labels)) == meaning if isinstance(meaning, int) else meaning
                    )
            self.meanings.append(meanings)
            self._faults.append(faults)
