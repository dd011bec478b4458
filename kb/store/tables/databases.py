"""The tables of a user's own DuckDB file. Each is read by a DuckDB that reaches no other file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from prmkb.errors import Location, PrmkbError, cause_of, suggest
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.file.database import Database, Runtime, literal, quote


def is_database(path: Path) -> bool:
    return path.suffix.lower() in (".duckdb", ".ddb", ".db") and os.path.lexists(path)


def table_names(path: Path) -> list[str]:
    with _attached(path) as (_, tables):
        return list(tables)


@contextmanager
def as_parquet(path: Path, name: str) -> Iterator[Path]:
    """Give a Parquet copy of the table of this name, or of the only one."""
    with _attached(path) as (database, tables), database.scratch() as folder:
        found = next(iter(tables)) if len(tables) == 1 else closest_spelling(name, tables)
        if found is None:
            raise PrmkbError(
                f"there is no table {name!r}", Location(str(path)), suggest(name, tables, "tables")
            )
        copy = folder / "rows.parquet"
        # Parquet would round the largest integers to doubles.
        columns = ", ".join(
            f"{quote(column)}::VARCHAR AS {quote(column)}" if kind.endswith("HUGEINT") else quote(column)
            for column, kind in database.describe(f"FROM {tables[found]}").items()
        )
        database.execute(f"COPY (SELECT {columns} FROM {tables[found]}) TO {literal(str(copy))}")
        yield copy


@contextmanager
def _attached(path: Path) -> Iterator[tuple[Database, dict[str, str]]]:
    """Give a connection, and the SQL for each table by its name, which has any schema but `main`."""
    place = Location(str(path))
    with Database(Runtime()) as database:
        try:
            database.execute(f"ATTACH {literal(str(path.absolute()))} AS given (TYPE duckdb, READ_ONLY)")
            database.runtime.seal()
            rows = database.execute(
                "SELECT schema_name, table_name FROM duckdb_tables WHERE database_name = 'given' ORDER BY ALL"
            )
        except duckdb.Error as error:
            hint = "close any program that has it open; or save its tables as CSV or Parquet."
            raise PrmkbError(f"the file cannot be read by DuckDB: {cause_of(error)}", place, hint) from None
        try:
            if ("main", "prmkb") in rows:
                hint = "give the knowledge base first, and then the tables; `export` writes a base as tables."
                raise PrmkbError("this is a knowledge base, and not a file of tables", place, hint)
            if not rows:
                raise PrmkbError("the database has no tables", place)
            names = [name if schema == "main" else f"{schema}_{name}" for schema, name in rows]
            tables = (f"given.{quote(schema)}.{quote(name)}" for schema, name in rows)
            yield database, dict(zip(names, tables, strict=True))
        finally:
            database.execute("DETACH given")
