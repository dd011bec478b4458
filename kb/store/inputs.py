"""A user's table as a SQL relation in which every cell is trimmed text, or NULL."""

import glob
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from prmkb.errors import Place, PrmkbError
from prmkb.formats import tables
from prmkb.store.database import Database, literal, quote

_FRACTIONAL = ("FLOAT", "DOUBLE", "DECIMAL")


@dataclass(frozen=True)
class Input:
    names: list[str]
    relation: str
    """A SELECT of `row`, which counts from one, and `c0`, `c1`, ... for the named columns."""
    place: Callable[[int], Place]
    """Where a row is. Row 0 is the header."""


@contextmanager
def open_table(database: Database, path: Path, keys: set[str]) -> Iterator[Input]:
    """Give the table at `path`, which has a column named by one of `keys`. Failures to read it name it."""
    if not path.is_file():
        raise PrmkbError("there is no such file", Place(str(path)))
    if tables.is_parquet(path):
        try:
            yield _parquet(database, path)
        except (duckdb.InvalidInputException, duckdb.IOException) as error:
            cause = str(error).splitlines()[0]
            raise PrmkbError(f"the file cannot be read as Parquet: {cause}", Place(str(path))) from None
        return
    with tempfile.TemporaryDirectory() as folder:
        layout = tables.clean_copy(path, Path(folder, "rows.csv"), keys)
        try:
            yield _delimited(layout, Path(folder, "rows.csv"))
        except duckdb.InvalidInputException:
            raise layout.fault() from None


def _delimited(layout: tables.Delimited, copy: Path) -> Input:
    columns = [f"c{k}" for k in range(len(layout.names))]
    relation = f"""
        SELECT ordinality AS row, {", ".join(f"tidy({column}) AS {column}" for column in columns)}
        FROM read_csv(
            {literal(glob.escape(str(copy)))}, auto_detect = false, header = false, new_line = '\\n',
            delim = {literal(layout.delimiter)}, quote = '"', escape = '"', comment = '',
            columns = {dict.fromkeys(columns, "VARCHAR")}, hive_partitioning = false
        ) WITH ORDINALITY"""

    def place(row: int) -> Place:
        return Place(str(layout.path), layout.line_of(row) if row else layout.header_line)

    return Input(layout.names, relation, place)


def _parquet(database: Database, path: Path) -> Input:
    reader = f"read_parquet({literal(glob.escape(str(path.absolute())))}, hive_partitioning = false)"
    columns = [(name, kind) for name, kind, *_ in database.execute(f"DESCRIBE FROM {reader}")]
    texts = [
        f"number_text({quote(name)})" if kind.startswith(_FRACTIONAL) else f"tidy({quote(name)}::VARCHAR)"
        for name, kind in columns
    ]
    cells = ", ".join(f"{text} AS c{k}" for k, text in enumerate(texts))
    return Input(
        [name.strip() for name, _ in columns],
        f"SELECT row_number() OVER () AS row, {cells} FROM {reader}",
        lambda row: Place(str(path), row or None),
    )
