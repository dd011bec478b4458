"""The one door to DuckDB: it runs the `.sql` files, binds values and moves whole columns."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np
from numpy.typing import NDArray

import prmkb.queries
import prmkb.schema


@cache
def statement(name: str) -> str:
    return (Path(prmkb.queries.__file__).parent / f"{name}.sql").read_text(encoding="utf-8")


def schema(name: str) -> str:
    return (Path(prmkb.schema.__file__).parent / f"{name}.sql").read_text(encoding="utf-8")


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(text: str) -> str:
    """For the few places where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"


def _start() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # DuckDB creates this folder only when it spills.
            "temp_directory": str(Path(tempfile.gettempdir(), f"prmkb-{os.urandom(8).hex()}")),
        }
    )


@cache
def _shared(process: int) -> duckdb.DuckDBPyConnection:
    """Starting DuckDB takes several times as long as attaching a file, so each process does it once."""
    return _start()


class Database:
    """A connection with its own temporary tables. Statements are named for their file in `queries/`.

    A keyword argument is bound as `$name`, or, if it is a mapping of columns, is seen as a table.
    """

    def __init__(self, private: bool = False) -> None:
        """A `private` connection has DuckDB's settings to itself."""
        self.connection = _start() if private else _shared(os.getpid()).cursor()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self.connection.execute("SET enable_progress_bar = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def scratch(self) -> str:
        """Return a folder that lasts as long as this object."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="prmkb-")
        return self._scratch.name

    def seal(self) -> None:
        """Shut a private connection off from the network, and from every file outside its scratch folder."""
        self.execute(
            f"SET allowed_directories = [{literal(self.scratch())}];"
            "SET enable_external_access = false; SET lock_configuration = true"
        )

    def run(self, name: str, /, **inputs: Any) -> list[tuple[Any, ...]]:
        """Run a file of statements, and return the rows of the last. For few rows."""
        return self.execute(statement(name), **inputs)

    def count(self, name: str, /, **inputs: Any) -> int:
        """Run a file whose last statement writes, and return the number of rows that it wrote."""
        return int(self.run(name, **inputs)[0][0])

    def columns(self, name: str, /, **inputs: Any) -> dict[str, NDArray[Any]]:
        """Run a query, and return its columns. Whole numbers have 64 bits."""
        with self._executing(statement(name), inputs):
            columns = self.connection.fetchnumpy()
        return {
            name: np.asarray(column, np.int64 if column.dtype.kind == "i" else None)
            for name, column in columns.items()
        }

    def execute(self, text: str, /, **inputs: Any) -> list[tuple[Any, ...]]:
        """Run a statement too short or too variable for a file."""
        with self._executing(text, inputs):
            return self.connection.fetchall()

    def insert(self, table: str, /, **columns: NDArray[Any]) -> None:
        if len(next(iter(columns.values()))):
            self.execute(f"INSERT INTO {quote(table)} BY NAME FROM new_rows", new_rows=columns)

    def insert_rows(self, table: str, rows: list[tuple[Any, ...]]) -> None:
        """Insert whole rows that are Python values already, as those of a model are."""
        if rows:
            columns = {f"c{k}": np.array(column, object) for k, column in enumerate(zip(*rows, strict=True))}
            self.execute(f"INSERT INTO {quote(table)} FROM new_rows", new_rows=columns)

    def clear(self, *tables: str) -> None:
        self.execute(";".join(f"DELETE FROM {quote(table)}" for table in tables))

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        """Commit at the end, unless there is an error or `keep` is false."""
        self.execute("BEGIN")
        try:
            yield
        except BaseException:
            self.execute("ROLLBACK")
            raise
        self.execute("COMMIT" if keep else "ROLLBACK")

    @contextmanager
    def _executing(self, text: str, inputs: Mapping[str, Any]) -> Iterator[None]:
        tables = {name: value for name, value in inputs.items() if isinstance(value, Mapping)}
        try:
            for name, columns in tables.items():
                self.connection.register(name, {k: np.ascontiguousarray(v) for k, v in columns.items()})
            self.connection.execute(text, {name: inputs[name] for name in inputs if name not in tables})
            yield
        except RuntimeError as error:
            if "interrupted" in str(error):  # how DuckDB reports Ctrl-C
                raise KeyboardInterrupt from None
            raise
        except duckdb.FatalException:
            _shared.cache_clear()
            raise
        finally:
            for name in tables:
                with suppress(duckdb.Error):  # an aborted transaction takes its views along
                    self.connection.unregister(name)
