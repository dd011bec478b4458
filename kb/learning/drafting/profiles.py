"""What the user's tables hold, column by column. The cells stay in DuckDB."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from prmkb.base import progress
from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError
from prmkb.formats.tables.cells import blank_spellings
from prmkb.formats.tables.delimited import table_name
from prmkb.formats.tables.header_row import any_name
from prmkb.store.file.database import Database
from prmkb.store.tables.checks import refuse_units
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.shaping import column_names

NUMERIC_SHARE, MAX_STRAY_WORDS = 0.8, 3
"""A column is of numbers although it has a few different words, such as `?`, or hardly any rows with one."""
DATE_SHARE = 0.8
"""The share of the rows that must be dates, if the others, such as `pending`, are to count as blank."""
PROSE_WORDS = 4
"""Cells that have so many words on average are free text."""
_DATED = re.compile(r"(.*?[^\W\d_].*?)[\W_]+(\d\d?[\W_]){0,2}(19|20)\d\d(\d\d)*([\W_][\W\d_]*)?")
"""A name, and then a year, a date or a time."""


@frozen
class Contents:
    """A summary of the cells of one column."""

    filled: int = 0
    """The rows that are not blank."""
    different: int = 0
    ids: int = 0
    """The different ids that the cells would be."""
    numbers: int = 0
    different_numbers: int = 0
    words: int = 0
    """The different texts that are no number."""
    whole: bool = False
    low: float = 0.0
    high: float = 0.0
    padded: bool = False
    """Whether a number has a zero in front, as codes do."""
    ambiguous: bool = False
    """Whether it has a number such as 1,250."""
    dates: int = 0
    """The rows that look like a date or a time of day."""
    compact_dates: int = 0
    """The rows with a date such as 20260131."""
    periods: int = 0
    """The rows that have the shape of 2026-01, Q1 2026 or Jan-26."""
    month_names: bool = False
    has_units: bool = False
    """Whether each cell is a number with a unit, as `12 kg` and `$5` are."""
    bracketed: int = 0
    """The rows with a negative number as accountants write it: `(3.5)` or `3.5-`."""
    has_numerals: bool = False
    """Whether a text that is no number has a digit, as `5+` does."""
    has_na: bool = False
    one_length: bool = False
    length: float = 0.0
    spaces: float = 0.0
    """The mean number of spaces in a cell."""
    counts_rows: bool = False

    @property
    def numeric(self) -> bool:
        least = NUMERIC_SHARE if self.words <= MAX_STRAY_WORDS else 0.98
        return self.numbers > 0 and self.numbers >= least * self.filled

    @property
    def integers(self) -> bool:
        return self.numeric and self.whole

    @property
    def has_dates(self) -> bool:
        return self.dates > 0 and self.dates + self.compact_dates >= DATE_SHARE * self.filled

    @property
    def is_prose(self) -> bool:
        return self.spaces + 1 >= PROSE_WORDS


@dataclass(eq=False)
class Column:
    table: "Profile"
    name: str
    number: int
    contents: Contents = field(default_factory=Contents)

    def __str__(self) -> str:
        return f"{self.table.name}.{self.name}"

    @property
    def is_unique(self) -> bool:
        return 0 < self.contents.ids == self.table.rows


@dataclass(eq=False)
class Profile:
    """A summary of one table, which may come in several files."""

    sources: list[NamedTable]
    name: str
    rows: int
    different_pairs: int
    """In a table of two columns, the number of different rows."""
    columns: list[Column] = field(default_factory=list)


def profiles(database: Database, tables: Sequence[NamedTable]) -> list[Profile]:
    """Read and summarise the tables, and fill the temporary table `drafted_value`.

    Tables of the same name are parts of one.
    """
    database.define("id_key")
    database.run("draft/start")
    parts: dict[str, dict[object, NamedTable]] = {}
    for table in tables:
        origin = (table.source.resolve(), table.sheet) if isinstance(table.source, Path) else table
        parts.setdefault(_name_of(table).casefold(), {}).setdefault(origin, table)  # a file counts once
    found: list[Profile] = []
    columns: list[Column] = []
    for sources in progress.track([list(each.values()) for each in parts.values()], "Looking at the tables"):
        names = read_rows(database, sources, "drafted_row").names
        database.run("draft/values", first=len(columns), named=blank_spellings(sources[0].missing))
        profile = Profile(sources, _name_of(sources[0]), *database.run("draft/rows")[0])
        profile.columns = [Column(profile, name, k) for k, name in enumerate(names, len(columns))]
        found.append(profile)
        columns += profile.columns
    database.execute("DROP TABLE drafted_row")
    for number, *contents in database.run("draft/columns"):
        columns[number].contents = Contents(*contents)
    return found


class Read(NamedTuple):
    names: list[str]
    """The name of each cell of a row."""
    places: list[Callable[[int], Location]]
    """For each source, where a row is."""


def read_rows(database: Database, sources: Sequence[NamedTable], into: str) -> Read:
    """Make a temporary table `into(source, row, cells)` of the rows of all sources."""
    database.execute(f"CREATE OR REPLACE TEMP TABLE {into} (source INTEGER, row BIGINT, cells VARCHAR[])")
    names: list[str] = []
    places = []
    for number, source in enumerate(sources):
        with source.open(database, any_name) as rows:
            _check_names(rows.names, rows.place(0))
            refuse_units(rows, blank_spellings(source.missing))
            own = {name: f"c{k}" for k, name in enumerate(column_names(rows.names))}
            names = list(dict.fromkeys([*names, *own]))
            cells = ", ".join(own.get(name, "NULL") for name in names)
            database.execute(
                f"INSERT INTO {into} SELECT {number}, row, [{cells}]::VARCHAR[] FROM ({rows.relation})"
            )
            places.append(rows.place)
    return Read(names, places)


def by_column(
    database: Database, query: str, columns: Sequence[Column], name: str, values: list[int]
) -> dict[int, list[Any]]:
    """Run a query on `wanted(col, name)`, with a value for each column. Return its rows by column."""
    rows = defaultdict(list)
    if columns:
        wanted = {
            "col": np.array([each.number for each in columns], np.int64),
            name: np.array(values, np.int64),
        }
        for number, *row in database.run(query, wanted=wanted):
            rows[number].append(tuple(row))
    return rows


def _name_of(table: NamedTable) -> str:
    """Return a table's name. One that comes from a file loses its date, so that tomorrow's has the same.

    A workbook's only sheet is named for its file, if it still has the name that it was made with.
    """
    is_default = re.fullmatch(r"(sheet|tabelle|feuil|hoja|foglio|blad) ?\d*", table.name.casefold())
    name = table.other_name if table.other_name and is_default else table.name
    is_of_file = isinstance(table.source, Path) and name == table_name(table.source)
    return dated[1] if is_of_file and (dated := _DATED.fullmatch(name)) else name


def _check_names(names: list[str], header: Location) -> None:
    if len(set(filled := list(filter(None, names)))) < len(filled):
        twice = next(name for name in filled if filled.count(name) > 1)
        raise PrmkbError(f"there are two columns named {twice!r}", header, "rename one of them.")
    if filled and all(re.fullmatch(r"[+-]?\d*[.,]?\d+", name) for name in filled) and "." in "".join(filled):
        raise PrmkbError("the first row holds numbers, and no names", header, "add a row of column names.")
