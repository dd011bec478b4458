"""A user's table as a SQL relation in which every cell is trimmed text, or NULL."""

import glob
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError, cause_of, warn
from prmkb.formats.tables import delimited
from prmkb.formats.tables.cells import Missing, named_blanks
from prmkb.formats.tables.footers import TAIL_LINES
from prmkb.formats.tables.frames import Frame as Frame
from prmkb.formats.tables.frames import is_frame as is_frame
from prmkb.formats.tables.frames import is_series, readable
from prmkb.formats.tables.header_row import MAX_TITLE_LINES, Edges
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.file.database import Database, Table, literal, quote
from prmkb.store.tables import checks, databases
from prmkb.store.tables.opened import Input as Input

if TYPE_CHECKING:
    from prmkb.store.tables.set_aside import SetAside

_FRACTIONAL = re.compile(r"FLOAT|DOUBLE|DECIMAL\([\d, ]*\)")


def no_name_or_path(given: object) -> PrmkbError:
    hint = "give a table under the name of its class, as in Server=frame, or given={'Server': frame}."
    return PrmkbError(f"a {type(given).__name__} is neither a name nor a path", hint=hint)


def split_name(text: str | Path) -> tuple[str | None, Path]:
    """Cut `Server=PATH` in two. A file that is really called so wins."""
    if not isinstance(text, str | os.PathLike):
        raise no_name_or_path(text)
    name, _, path = str(text).partition("=")
    # Unlike Path.exists, this takes a finding that is too long to be a path.
    return (name, Path(path)) if path and not os.path.lexists(text) else (None, Path(text))


@frozen(eq=False)
class NamedTable:
    """A table with what it holds: the instances of `Server`, or the links of `Service.replicas`."""

    name: str
    source: Path | Frame
    select: str | None = None
    """Reshapes the table, which it sees as `input`."""
    sheet: str | None = None
    """The sheet of a workbook or the table of a database: by default that called `name`, or the only one."""
    other_name: str | None = None
    """What a workbook's only sheet holds, if the sheet is not named for a class: the name of the file."""
    looks_like_notes: bool = False
    """Whether it is a sheet that is no table unless it is named for a class."""
    missing: tuple[str, ...] = ()
    """The texts that the user has named as blanks."""
    set_aside: "SetAside | None" = None
    """Where its bad rows go, if they are not to stop a write."""

    @staticmethod
    def parse(text: str | Path) -> "list[NamedTable]":
        """Read `Server.csv`, `Server=PATH`, or each table of a workbook or a database; or else none."""
        name, path = split_name(text)
        if databases.is_database(path):
            names = databases.table_names(path) if name is None else [name]
            return [NamedTable(each, path, sheet=each) for each in names]
        if not delimited.is_table(path):
            return []
        if name is not None or not delimited.is_workbook(path):
            return [NamedTable(delimited.table_name(path) if name is None else name, path)]
        from prmkb.formats.tables.workbooks import filled_sheets

        sheets = filled_sheets(path)
        stem = path.stem if list(sheets.values()).count(False) == 1 else None
        return [
            NamedTable(
                sheet.strip(), path, sheet=sheet, other_name=None if notes else stem, looks_like_notes=notes
            )
            for sheet, notes in sheets.items()
        ]

    @staticmethod
    def of(name: str, value: str | Path | Frame) -> "NamedTable":
        if isinstance(value, str | Path):
            return NamedTable(name, Path(value))
        if not is_frame(value):
            raise PrmkbError(
                f"{name} is not a table", hint="give a path, or a pandas, Polars or Arrow table."
            )
        return NamedTable(name, value)

    def with_blanks(self, missing: Missing) -> "NamedTable":
        return replace(self, missing=named_blanks(missing))

    @property
    def place(self) -> Location:
        if not isinstance(self.source, Path):
            return Location(f"table {self.name}")
        return Location(f"{self.source}[{self.sheet}]" if self.sheet else str(self.source))

    @property
    def is_text(self) -> bool:
        """Whether its cells have no types."""
        source = self.source
        return (
            isinstance(source, Path)
            and not delimited.is_parquet(source)
            and not databases.is_database(source)
        )

    def subject(self, classes: Collection[str]) -> str:
        """Return the name that says what the table holds."""
        return self.name if self._is_named_for(classes) else self.other_name or self.name

    def is_notes(self, classes: Collection[str]) -> bool:
        """Say whether it is a sheet that is passed over."""
        if not self.looks_like_notes or self._is_named_for(classes):
            return False
        warn("the sheet is named for no class, and is passed over as notes", self.place)
        return True

    def _is_named_for(self, classes: Collection[str]) -> bool:
        return any(closest_spelling(name, classes) for name in (self.name, self.name.rpartition(".")[0]))

    @contextmanager
    def open(
        self, database: Database, is_key: Callable[[str], bool], slots: Collection[str] = ()
    ) -> Iterator[Input]:
        """Give the rows of the table while it is open.

        In a text file or a sheet, the header is the row that has a name for which `is_key` holds.
        The columns of `slots` hold ids, which are not checked as numbers.
        """
        database.define("load/cells")
        if self.select is None:
            with self._unshaped(database, is_key) as rows:
                checks.refuse_footer(rows)
                checks.refuse_two_marks(database, rows, is_key, slots)
                yield rows
            return
        # The names in the statement, bare or in double quotes. Text in single quotes is a value.
        tokens = re.findall(r"""'[^']*'|"([^"]+)"|([^\W\d]\w*)""", self.select.casefold())
        words = {quoted or bare for quoted, bare in tokens}
        with self._unshaped(database, lambda name: name.casefold() in words) as rows:
            checks.refuse_two_marks(database, rows, lambda name: name.casefold() in words, slots)
            raw = "c" if self.is_text else "r"
            columns = ", ".join(f"{raw}{k} AS {quote(name)}" for k, name in enumerate(rows.names) if name)
            database.execute(f"CREATE OR REPLACE TEMP TABLE input AS SELECT {columns} FROM ({rows.relation})")
        hint = f"it reads `input`, whose columns are {', '.join(rows.names)}. Those of a text file are text."
        database.select_into("reshaped", self.select, self.place, hint)
        reshaped = _of_table(database, "reshaped", f"{self.place} after the select")
        if rows.edges:  # the select may have left a footer out
            checks.refuse_footer(reshaped)
        yield replace(reshaped, file=rows.file, edges=reshaped.edges if rows.edges else None)

    def _unshaped(self, database: Database, is_key: Callable[[str], bool]) -> AbstractContextManager[Input]:
        if not isinstance(self.source, Path):
            return _frame(database, self.source, self.place)
        if not self.source.is_file():
            raise PrmkbError("there is no such file", self.place)
        database.inputs.append(self.source.absolute())
        if delimited.is_parquet(self.source):
            return _parquet(database, self.source, str(self.source), self.source.name)
        if databases.is_database(self.source):
            return _stored(database, self.source, self.sheet or self.name, str(self.place))
        if delimited.is_workbook(self.source):
            return _sheet(database, self.source, self.sheet or self.name, is_key, self.missing)
        return _delimited(database, self.source, is_key, None if self.select else self.set_aside)


@contextmanager
def _delimited(
    database: Database, path: Path, is_key: Callable[[str], bool], set_aside: "SetAside | None"
) -> Iterator[Input]:
    with database.scratch() as folder:
        layout = delimited.clean_copy(path, folder / "rows.csv", is_key)
        if set_aside and set_aside.ragged:
            layout.copy_without(set_aside.ragged, folder / "rows.csv")
        macro = "unmarked" if layout.has_apostrophe else ""
        relation = _split(folder / "rows.csv", len(layout.names), layout.delimiter, macro)

        def place(row: int) -> Location:
            return Location(str(path), layout.line_of(row) if row else layout.header_line)

        try:
            rows = Input(
                layout.names,
                relation,
                place,
                two_marks=layout.two_marks,
                semicolons=layout.delimiter == ";",
                edges=layout.edges,
                file=path.name,
            )
            checks.refuse_total(database, rows, folder / "rows.csv")
            yield rows
        except duckdb.InvalidInputException:
            if set_aside:
                for row, cells, problem in layout.ragged_rows():
                    set_aside.ragged[row], set_aside.problems[row] = cells, problem
            raise layout.fault() from None


@contextmanager
def _sheet(
    database: Database, path: Path, name: str, is_key: Callable[[str], bool], missing: Collection[str]
) -> Iterator[Input]:
    from prmkb.formats.tables.workbooks import clean_copy

    with database.scratch() as folder:
        sheet = clean_copy(path, name, folder / "rows.csv", is_key, missing)
        relation = _split(folder / "rows.csv", len(sheet.names), ",")
        rows = Input(
            sheet.names,
            relation,
            sheet.place,
            two_marks=sheet.two_marks,
            edges=sheet.edges,
            file=Path(sheet.origin).name,
        )
        checks.refuse_total(database, rows, folder / "rows.csv")
        yield rows


def _split(copy: Path, width: int, delimiter: str, macro: str = "") -> str:
    """Return the relation of a clean copy, with `macro` applied to each cell."""
    columns = {f"t{k}": "VARCHAR" for k in range(width)}
    written = ", ".join(f"{macro}(t{k}) AS r{k}" for k in range(width))
    cells = ", ".join(f"tidy(r{k}) AS c{k}, r{k}" for k in range(width))  # nested macros are slow to bind
    return f"""
        SELECT row, {cells} FROM (SELECT ordinality AS row, {written} FROM read_csv(
            {literal(glob.escape(str(copy)))}, auto_detect = false, header = false,
            new_line = '\\n', delim = {literal(delimiter)}, quote = '"', escape = '"',
            comment = '', max_line_size = {delimited.MAX_ROW_BYTES}, columns = {columns},
            hive_partitioning = false
        ) WITH ORDINALITY)"""


@contextmanager
def _stored(database: Database, path: Path, name: str, origin: str) -> Iterator[Input]:
    with (
        databases.as_parquet(path, name) as copy,
        _parquet(database, copy, origin, Path(origin).name) as rows,
    ):
        yield rows


@contextmanager
def _parquet(database: Database, path: Path, origin: str, file: str) -> Iterator[Input]:
    with database.scratch() as folder:
        try:
            copy = shutil.copyfile(path, folder / "rows.parquet")  # DuckDB is shut off from other folders
        except OSError as error:
            raise PrmkbError(f"cannot read the file: {cause_of(error)}", Location(str(path))) from None
        try:
            options = "hive_partitioning = false, can_have_nan = true"
            pattern = literal(glob.escape(str(copy)))
            fields = database.execute(f"SELECT name, num_children FROM parquet_schema({pattern})")
            rows = _typed(database, f"read_parquet({pattern}, {options})", origin, _outermost(fields[1:]))
            yield replace(rows, file=file)
        except duckdb.Error as error:
            cause = cause_of(error).replace(str(copy), str(path))
            raise PrmkbError(f"the file cannot be read as Parquet: {cause}", Location(str(path))) from None


def _outermost(fields: list[tuple[str, int | None]]) -> list[str]:
    """Return the names of the columns, from a Parquet schema that lists each field before those in it."""
    names, inner = [], 0
    for name, children in fields:
        if not inner:
            names.append(name)
        inner = max(inner - 1, 0) + (children or 0)
    return names


@contextmanager
def _frame(database: Database, frame: Frame, place: Location) -> Iterator[Input]:
    if is_series(frame) and frame.name is None:
        raise PrmkbError(
            "the Series has no name", place, "name it for its column, as in series.rename('ping')."
        )
    frame, names = readable(frame)
    try:
        database.connection.register("given_frame", frame)
        # A stream can be read only once.
        database.execute("CREATE OR REPLACE TEMP TABLE frame AS FROM given_frame")
        database.connection.unregister("given_frame")
    except (duckdb.Error, ImportError, TypeError, ValueError) as error:  # the last two are Arrow's
        hint = "run: pip install pyarrow" if "pyarrow" in str(error) else None
        raise PrmkbError(f"the table cannot be read: {cause_of(error)}", place, hint) from None
    yield _of_table(database, "frame", str(place), names)


def _of_table(database: Database, table: str, origin: str, names: list[str] | None = None) -> Input:
    """Return the rows of a temporary table. Text that was read from a file may have that file's notes."""
    rows = _typed(database, table, origin, names)
    if len(rows.typed) == len(rows.names):
        return rows
    found = database.run("load/edge_rows", rows=Table(table), first=MAX_TITLE_LINES, last=TAIL_LINES)
    texts = {row: [(cell or "").strip() for cell in cells] for row, *cells in found}
    first = {row: cells for row, cells in texts.items() if row <= MAX_TITLE_LINES}
    return replace(rows, edges=Edges(first, dict(list(texts.items())[-TAIL_LINES:])))


def as_text(database: Database, table: str) -> str:
    """Return the relation of an `Input` for a temporary table."""
    return _typed(database, table, table).relation


def _typed(database: Database, reader: str, origin: str, names: list[str] | None = None) -> Input:
    """`names` are those that the columns were given: DuckDB renames any that repeat in some letter case."""
    columns = database.describe(f"FROM {reader}")
    typed = {k for k, kind in enumerate(columns.values()) if not kind.startswith(("VARCHAR", "ENUM"))}
    cells = ", ".join(
        (f"number_text(#{k + 1})" if _FRACTIONAL.fullmatch(kind) else f"tidy(#{k + 1}::VARCHAR)")
        + f" AS c{k}, #{k + 1} AS r{k}"
        for k, kind in enumerate(columns.values())
    )
    return Input(
        [name.strip() for name in names or columns],
        f"SELECT row_number() OVER () AS row, {cells} FROM {reader}",
        lambda row: Location(origin, row or None),
        checks.has_numbers_as_text(database, reader, [k for k in range(len(columns)) if k not in typed]),
        typed=typed,
    )
