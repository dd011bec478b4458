"""The one door to DuckDB: it runs the `.sql` files, binds values and moves whole columns."""

import difflib
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np
from numpy.typing import NDArray

import prmkb.queries
import prmkb.schema
from prmkb.base import progress
from prmkb.errors import Location, PrmkbError, cause_of
from prmkb.store.file.claims import WorkFolder
from prmkb.store.file.named_rows import NamedRows

Revision = tuple[int, int]
"""Two numbers: the first is new with every write that changes more than findings, the second with any."""

SCHEMA = Path(prmkb.schema.__file__).parent
BYTES_PER_THREAD = 75e6
"""With less than this for each of its threads, DuckDB can run out of memory that it cannot spill."""
ROOM_FOR_ARRAYS, LEAST_SHARE = 0.5, 0.33
"""As shares of DuckDB's limit: what a write leaves for arrays in any case, and what DuckDB always keeps."""
_NAMED_QUERY = re.compile(r"^-- name: (\w+)\n(.*?);$", re.MULTILINE | re.DOTALL)
_SCRATCH = "prmkb-"
_sweep_once = cache(WorkFolder.sweep)
_CHANGEABLE = ["TimeZone", "enable_progress_bar", "memory_limit", "threads"]
"""The other settings are locked: a SELECT could point DuckDB's log at a file, and so abort the process."""


@cache
def statement(name: str) -> str:
    return (Path(prmkb.queries.__file__).parent / f"{name}.sql").read_text(encoding="utf-8")


def schema(name: str) -> str:
    return (SCHEMA / f"{name}.sql").read_text(encoding="utf-8")


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(text: str) -> str:
    """For the few places where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"


class Table(str):
    """A parameter that is the name of a table."""


class Runtime:
    """One running DuckDB, with a scratch folder for what it reads, writes and spills."""

    def __init__(self) -> None:
        _sweep_once(temporary := Path(tempfile.gettempdir()), _SCRATCH)
        self._folder = WorkFolder(temporary, _SCRATCH)
        self.scratch = self._folder.path
        self.sealed, self._memory = False, 0.0
        self.root = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "disabled_optimizers": "common_subexpressions",  # quadratic in a table's columns
                "asof_loop_join_threshold": 0,  # a side that is wrongly taken for small makes it quadratic
                "pandas_analyze_sample": 1 << 62,  # a column of objects is typed by all its cells
                "temp_directory": str(self.scratch / "spill"),
            }
        )

        ((self._cores,),) = self.root.execute("SELECT current_setting('threads')").fetchall()
        self._threads = self._cores

    @staticmethod
    def start_ahead() -> None:
        """Start one in another thread, for the next `new`. That takes as long as a small query."""
        _ahead.append(ThreadPoolExecutor(1).submit(Runtime))

    @staticmethod
    def new() -> "Runtime":
        try:
            ahead = _ahead.pop()
        except IndexError:
            return Runtime()
        return ahead.result()

    def seal(self) -> None:
        """Shut off the network, and every file but the scratch folder and the databases attached now."""
        if not self.sealed:
            allowed = f"SET allowed_directories = [{literal(str(self.scratch))}]"
            locked = f"SET allowed_configs = {_CHANGEABLE}; SET lock_configuration = true"
            self.root.execute(f"{allowed}; SET enable_external_access = false; {locked}")
            self.sealed = True

    def limit(self, memory: float) -> None:
        """Spill to disk beyond about this many bytes."""
        if not 0.95 * memory <= self._memory <= 1.05 * memory:
            threads = min(max(int(memory / BYTES_PER_THREAD), 1), self._cores)
            self.root.execute(f"SET memory_limit = '{int(memory)}B'")
            if threads != self._threads:
                self.root.execute(f"SET threads = {threads}")
            self._memory, self._threads = memory, threads

    @contextmanager
    def beside(self, arrays: float) -> Iterator[None]:
        """Within the block, give up memory for so many bytes of arrays, beyond what a limit leaves for
        those."""
        memory = self._memory
        if memory:
            self.limit(min(max(memory * (1 + ROOM_FOR_ARRAYS) - arrays, memory * LEAST_SHARE), memory))
        try:
            yield
        finally:
            if memory:
                self.limit(memory)


def _plain(column: NDArray[Any]) -> NDArray[Any]:
    """Return a column without its mask. A NULL number becomes one that is out of every range."""
    if column.dtype.kind == "i":
        column = column.astype(np.int64, copy=False)
    if type(column) is not np.ndarray and column.dtype.kind in "if":
        return np.ma.filled(column, np.nan if column.dtype.kind == "f" else -(1 << 40))
    return np.asarray(column)


def _as_array(cells: tuple[Any, ...]) -> NDArray[Any]:
    """Return Python values as a column. DuckDB looks twice at each cell of one that holds objects."""
    kinds = set(map(type, cells))
    return np.fromiter(cells, kinds.pop() if kinds in ({int}, {bool}) else object, len(cells))


def _no_room(error: Exception) -> PrmkbError:
    hint = "free some disk space, or name another folder in TMPDIR."
    return PrmkbError(f"cannot write a temporary file: {cause_of(error)}", hint=hint)


_in_use: ContextVar[Runtime | None] = ContextVar("runtime", default=None)
_ahead: list[Future[Runtime]] = []
_spare = cache(Runtime.new)


class Database:
    """A connection with its own temporary tables. Statements are named for their file in `queries/`.

    Threads that share it take turns.
    A keyword argument is bound as `$name`, or, if it is a mapping of columns, is seen as a table.
    """

    revision: Revision
    """That of the knowledge base when the call began. The storage sets it."""
    next_revision: Revision
    """In a write, the one that the knowledge base has if the write is committed."""

    def __init__(self, runtime: Runtime | None = None) -> None:
        """By default, connect to the runtime of the knowledge base in use, and share its memory limit."""
        self.runtime = runtime or _in_use.get() or _spare()
        self.inputs: list[Path] = []
        """The tables that were read through this connection."""
        self._lock, self._aside = threading.RLock(), False
        self._defined: set[str] = set()
        self.connection = self.runtime.root.cursor()
        self.connection.execute("SET enable_progress_bar = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        """Within the block, make each new `Database()` share this one's runtime."""
        token = _in_use.set(self.runtime)
        try:
            yield self
        finally:
            _in_use.reset(token)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Give an empty folder that DuckDB may read and write."""
        with tempfile.TemporaryDirectory(dir=self.runtime.scratch) as folder:
            yield Path(folder)

    def run(self, name: str, /, **inputs: Any) -> list[tuple[Any, ...]]:
        """Run a file of statements, and return the rows of the last. For few rows."""
        return self.execute(statement(name), **inputs)

    def define(self, name: str) -> None:
        """Run a file of temporary macros, unless this connection has them."""
        with self._lock:
            if name not in self._defined:
                self.run(name)
                self._defined.add(name)

    def run_each(self, name: str) -> list[list[tuple[Any, ...]]]:
        """Run a file of small queries, and return the rows of each."""
        return [self.execute(text) for text in statement(name).split(";\n")[:-1]]

    def run_in_turn(self, name: str, /, **inputs: Any) -> list[tuple[Any, ...]]:
        """Do as `run`, for a file in which not only the last statement has values to bind."""
        rows: list[tuple[Any, ...]] = []
        for text in re.sub(r"(?m)(^|  )-- .*", "", statement(name)).split(";\n")[:-1]:
            used = {
                key: each for key, each in inputs.items() if isinstance(each, Mapping) or f"${key}" in text
            }
            rows = self.execute(text, **used)
        return rows

    def run_named(self, name: str) -> dict[str, NamedRows]:
        """Run a file of small queries, each after a line `-- name: NAME`, and return their rows by name."""
        found = {}
        for query, text in _NAMED_QUERY.findall(statement(name)):
            with self._lock, self._executing(text, {}):
                columns = [column for column, *_ in self.connection.description]
                found[query] = NamedRows(columns, self.connection.fetchall())
        return found

    def count(self, name: str, /, **inputs: Any) -> int:
        """Run a file whose last statement writes, and return the number of rows that it wrote."""
        return int(self.run(name, **inputs)[0][0])

    def columns(self, name: str, /, **inputs: Any) -> dict[str, NDArray[Any]]:
        """Run a query, and return its columns. Whole numbers have 64 bits."""
        return self.arrays(statement(name), **inputs)

    def arrays(self, text: str, /, **inputs: Any) -> dict[str, NDArray[Any]]:
        """Run the text of a query, and return its columns. Whole numbers have 64 bits."""
        return {name: _plain(column) for name, column in self.fetch(text, "fetchnumpy", **inputs).items()}

    def fetch(self, text: str, method: str, /, **inputs: Any) -> Any:
        """Run a query, and return what a method of DuckDB's connection makes of its rows."""
        with self._lock, self._executing(text, inputs):
            return getattr(self.connection, method)()

    def relation(self, select: str, convert: Callable[[Any], Any], /, **inputs: Mapping[str, Any]) -> Any:
        """Return what `convert` makes of a query, which it sees as an Arrow stream."""
        with self._lock, self._executing("SELECT 1", inputs):
            self.connection.fetchall()  # an unread result keeps the connection busy
            return convert(self.connection.sql(select))

    def execute(self, text: str, /, **inputs: Any) -> list[tuple[Any, ...]]:
        """Run a statement too short or too variable for a file."""
        return self.fetch(text, "fetchall", **inputs)

    def describe(self, select: str, /, **inputs: Any) -> dict[str, str]:
        """Return the type of each column of a query."""
        with self._lock, self._executing(f"FROM ({select}) LIMIT 0", inputs):
            return {name: str(kind) for name, kind, *_ in self.connection.description}

    def select_into(self, table: str, select: str, place: Location | None, hint: str) -> None:
        """Run a user's SQL, which can only be one SELECT, and keep its rows as a temporary table."""
        try:
            with self.interruptible():
                self.execute(
                    "CREATE OR REPLACE TEMP TABLE $into AS FROM query($text)", into=Table(table), text=select
                )
        except duckdb.Error as error:
            cause = str(error).split("\n\nLINE")[0]
            if missing := re.match(r".*Table with name (.*) does not exist!", cause):
                cause = missing[0]  # DuckDB goes on to offer one of the internal tables
                views = re.findall(r"(?m)^CREATE VIEW (\w+)", schema("views"))
                if near := difflib.get_close_matches(missing[1].lower(), views, n=1):
                    hint = f"did you mean the view {near[0]}? Else {hint}"
            elif word := re.search(r'syntax error at or near "(initially|group)"', cause):
                hint = f'{word[1]} is a word of SQL: for the column of that name, write "{word[1]}".'
            raise PrmkbError(f"the statement failed: {cause}", place, hint) from None

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Meanwhile, let Ctrl-C stop any statement, as it must for users' SQL. Each takes a little longer."""
        with self._lock:
            before, self._aside = self._aside, True
            try:
                yield
            finally:
                self._aside = before

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Like `interruptible`, and after so long stop the statement with an `InterruptException`."""
        timer = threading.Timer(seconds, self.connection.interrupt)
        timer.start()
        try:
            with self.interruptible():
                yield
        finally:
            timer.cancel()

    def insert(self, table: str, /, **columns: NDArray[Any]) -> None:
        if len(next(iter(columns.values()))):
            self.execute(f"INSERT INTO {quote(table)} BY NAME FROM new_rows", new_rows=columns)

    def insert_rows(self, table: str, rows: list[tuple[Any, ...]]) -> None:
        """Insert whole rows that are Python values already, as those of a model are."""
        if rows:
            columns = {f"c{k}": _as_array(column) for k, column in enumerate(zip(*rows, strict=True))}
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
            with suppress(duckdb.Error):  # DuckDB may have ended the transaction itself
                self.execute("ROLLBACK")
            raise
        finally:
            self._defined.clear()  # a rollback takes macros along
        self.execute("COMMIT" if keep else "ROLLBACK")

    def _run_aside(self, text: str, values: dict[str, Any]) -> None:
        """Run in another thread: DuckDB misses Ctrl-C within a recursion, and a user's may never end."""
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.connection.execute, text, values)
            try:
                while wait([running], timeout=0.05).not_done:
                    progress.check()
            finally:
                while not running.done():
                    self.connection.interrupt()
                    wait([running], timeout=0.05)
        running.result()

    @contextmanager
    def _executing(self, text: str, inputs: Mapping[str, Any]) -> Iterator[None]:
        tables = {
            name: {k: np.ascontiguousarray(v) for k, v in value.items()}
            for name, value in inputs.items()
            if isinstance(value, Mapping)
        }
        values = {name: value for name, value in inputs.items() if not isinstance(value, Mapping | Table)}
        for name, value in inputs.items():
            if isinstance(value, Table):
                text = text.replace(f"${name}", quote(value))
        try:
            for name, columns in tables.items():
                self.connection.register(name, columns)
            run = self._run_aside if self._aside else self.connection.execute
            run(text, values)
            yield
        except RuntimeError as error:
            if "interrupted" in str(error):  # how DuckDB reports Ctrl-C
                raise KeyboardInterrupt from None
            raise
        except duckdb.OutOfMemoryException as error:
            hint = "raise --memory, or free some disk space for temporary files."
            raise PrmkbError(cause_of(error), hint=hint) from None
        except duckdb.IOException as error:
            if str(self.runtime.scratch) in str(error) and "write" in str(error):
                raise _no_room(error) from None
            raise
        finally:
            for name, columns in tables.items():
                with suppress(duckdb.Error):  # an aborted transaction takes its views along
                    self.connection.unregister(name)
                columns.clear()  # an open transaction holds on to the view
