"""A user's table as a SQL relation in which every cell is trimmed text, or NULL."""

import glob
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from prmkb.errors import Place, PrmkbError
from prmkb.formats import tables
from prmkb.store.database import Database, literal, quote

Frame = Any
"""A pandas, Polars or Arrow table."""

_FRACTIONAL = ("FLOAT", "DOUBLE", "DECIMAL")


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__dataframe__")


@dataclass(frozen=True)
class Input:
    names: list[str]
    relation: str
    """A SELECT of `row`, which counts from one, the cells `c0`, `c1`, ..., and the same as written: `r0`..."""
    place: Callable[[int], Place]
    """Where a row is. Row 0 is the header."""


@dataclass(frozen=True, eq=False)
class NamedTable:
    """A table with what it holds: the instances of `Server`, or the links of `Service.replicas`."""

    name: str
    source: Path | Frame
    select: str | None = None
    """Reshapes the table, which it sees as `input`."""

    @staticmethod
    def parse(text: str | Path) -> "NamedTable | None":
        """Read `Server.csv` or `Server=PATH`. Return None for anything else."""
        name, _, path = str(text).partition("=")
        if path and not Path(text).exists():
            return NamedTable(name, Path(path)) if tables.is_table(Path(path)) else None
        return NamedTable(tables.table_name(Path(text)), Path(text)) if tables.is_table(Path(text)) else None

    @staticmethod
    def of(name: str, value: str | Path | Frame) -> "NamedTable":
        if isinstance(value, str | Path):
            return NamedTable(name, Path(value))
        if not is_frame(value):
            raise PrmkbError(
                f"{name} is not a table", hint="give a path, or a pandas, Polars or Arrow table."
            )
        return NamedTable(name, value)

    @property
    def place(self) -> Place:
        return Place(str(self.source) if isinstance(self.source, Path) else f"table {self.name}")

    @contextmanager
    def open(self, database: Database, is_key: Callable[[str], bool]) -> Iterator[Input]:
        """Give the rows. In a text file, the header is found by a name that `is_key`."""
        database.run("load/cells")
        if self.select is None:
            with self._unshaped(database, is_key) as rows:
                yield rows
            return
        words = set(re.findall(r"[^\W\d]\w*", self.select.casefold()))
        with self._unshaped(database, lambda name: name.casefold() in words) as rows:
            raw = "r" if not isinstance(self.source, Path) or tables.is_parquet(self.source) else "c"
            columns = ", ".join(f"{raw}{k} AS {quote(name)}" for k, name in enumerate(rows.names) if name)
            database.execute(f"CREATE OR REPLACE TEMP TABLE input AS SELECT {columns} FROM ({rows.relation})")
        hint = f"it reads `input`, whose columns are {', '.join(rows.names)}. Those of a text file are text."
        database.select_into("reshaped", self.select, self.place, hint)
        yield _typed(database, "reshaped", f"{self.place} after the select")

    def _unshaped(self, database: Database, is_key: Callable[[str], bool]) -> AbstractContextManager[Input]:
        if not isinstance(self.source, Path):
            return _frame(database, self.source, self.place)
        if not self.source.is_file():
            raise PrmkbError("there is no such file", self.place)
        if tables.is_parquet(self.source):
            return _parquet(database, self.source)
        return _delimited(database, self.source, is_key)


@contextmanager
def _delimited(database: Database, path: Path, is_key: Callable[[str], bool]) -> Iterator[Input]:
    with database.scratch() as folder:
        layout = tables.clean_copy(path, folder / "rows.csv", is_key)
        columns = {f"r{k}": "VARCHAR" for k in range(len(layout.names))}
        relation = f"""
            SELECT ordinality AS row, {", ".join(f"tidy(r{k}) AS c{k}, r{k}" for k in range(len(columns)))}
            FROM read_csv(
                {literal(glob.escape(str(folder / "rows.csv")))}, auto_detect = false, header = false,
                new_line = '\\n', delim = {literal(layout.delimiter)}, quote = '"', escape = '"',
                comment = '', columns = {columns}, hive_partitioning = false
            ) WITH ORDINALITY"""

        def place(row: int) -> Place:
            return Place(str(path), layout.line_of(row) if row else layout.header_line)

        try:
            yield Input(layout.names, relation, place)
        except duckdb.InvalidInputException:
            raise layout.fault() from None


@contextmanager
def _parquet(database: Database, path: Path) -> Iterator[Input]:
    with database.scratch() as folder:
        try:
            copy = shutil.copyfile(path, folder / "rows.parquet")  # DuckDB is shut off from other folders
        except OSError as error:
            raise PrmkbError(f"cannot read the file: {error.strerror}", Place(str(path))) from None
        try:
            reader = f"read_parquet({literal(glob.escape(str(copy)))}, hive_partitioning = false)"
            yield _typed(database, reader, str(path))
        except (duckdb.InvalidInputException, duckdb.IOException) as error:
            cause = str(error).splitlines()[0].replace(str(copy), str(path))
            raise PrmkbError(f"the file cannot be read as Parquet: {cause}", Place(str(path))) from None


@contextmanager
def _frame(database: Database, frame: Frame, place: Place) -> Iterator[Input]:
    try:
        database.connection.register("given_frame", frame)
        # A stream can be read only once.
        database.execute("CREATE OR REPLACE TEMP TABLE frame AS FROM given_frame")
        database.connection.unregister("given_frame")
    except (duckdb.Error, ImportError) as error:
        raise PrmkbError(f"the table cannot be read: {str(error).splitlines()[0]}", place) from None
    yield _typed(database, "frame", str(place))


def _typed(database: Database, reader: str, origin: str) -> Input:
    columns = database.describe(f"FROM {reader}")
    cells = ", ".join(
        (f"number_text({quote(name)})" if kind.startswith(_FRACTIONAL) else f"tidy({quote(name)}::VARCHAR)")
        + f" AS c{k}, {quote(name)} AS r{k}"
        for k, (name, kind) in enumerate(columns.items())
    )
    return Input(
        [name.strip() for name in columns],
        f"SELECT row_number() OVER () AS row, {cells} FROM {reader}",
        lambda row: Place(origin, row or None),
    )
