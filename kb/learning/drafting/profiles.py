"""What the user's tables hold, column by column. The cells stay in DuckDB."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from prmkb.base import progress
from prmkb.errors import Location, PrmkbError
from prmkb.formats.headers import any_name
from prmkb.store.database import Database
from prmkb.store.load.inputs import NamedTable
from prmkb.store.load.shaping import column_names

NUMERIC_SHARE, MAX_STRAY_WORDS = 0.8, 3
"""A column is of numbers although it has a few different words, such as `?`, or hardly any rows with one."""


@dataclass(frozen=True)
class Contents:
    filled: int = 0
    """The rows that are neither blank nor a word such as NA."""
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
    dates: bool = False
    has_units: bool = False
    """Whether each cell is a number with a unit, as `12 kg` and `$5` are."""
    length: float = 0.0
    spaced: bool = False
    counts_rows: bool = False

    @property
    def numeric(self) -> bool:
        least = NUMERIC_SHARE if self.words <= MAX_STRAY_WORDS else 0.98
        return self.numbers > 0 and self.numbers >= least * self.filled

    @property
    def integers(self) -> bool:
        return self.numeric and self.whole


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
    source: NamedTable
    name: str
    rows: int
    different_pairs: int
    """In a table of two columns, the number of different rows."""
    columns: list[Column] = field(default_factory=list)


def words_of(name: str) -> list[str]:
    """Return `order`, `id` for `OrderID`, `order_id` and `Order Id`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def profiles(database: Database, tables: Sequence[NamedTable]) -> list[Profile]:
    """Also fill the temporary table `drafted_value`."""
    database.define("id_key")
    database.run("draft/start")
    found: list[Profile] = []
    columns: list[Column] = []
    for table in progress.track(tables, "Looking at the tables"):
        with table.open(database, any_name) as rows:
            cells = ", ".join(f"c{k}" for k in range(len(rows.names)))
            database.execute(
                f"""CREATE OR REPLACE TEMP TABLE drafted_row AS
                SELECT row, [{cells}]::VARCHAR[] AS cells FROM ({rows.relation})"""
            )
            header = rows.place(0)
        database.run("draft/values", first=len(columns))
        profile = Profile(table, _name_of(table), *database.run("draft/rows")[0])
        _check_names(rows.names, header)
        names = column_names(rows.names)
        profile.columns = [Column(profile, name, k) for k, name in enumerate(names, len(columns))]
        found.append(profile)
        columns += profile.columns
    database.execute("DROP TABLE drafted_row")
    for number, *contents in database.run("draft/columns"):
        columns[number].contents = Contents(*contents)
    return found


def _name_of(table: NamedTable) -> str:
    """A workbook's only sheet is named for its file, if it still has the name that it was made with."""
    is_default = re.fullmatch(r"(sheet|tabelle|feuil|hoja|foglio|blad) ?\d*", table.name.casefold())
    return table.other_name if table.other_name and is_default else table.name


def _check_names(names: list[str], header: Location) -> None:
    if len(set(filled := list(filter(None, names)))) < len(filled):
        twice = next(name for name in filled if filled.count(name) > 1)
        raise PrmkbError(f"there are two columns named {twice!r}", header, "rename one of them.")
    if filled and all(re.fullmatch(r"[+-]?\d*[.,]?\d+", name) for name in filled) and "." in "".join(filled):
        raise PrmkbError("the first row holds numbers, and no names", header, "add a row of column names.")
