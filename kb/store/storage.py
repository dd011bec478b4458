"""Where a knowledge base lives. A file is held only during a call, and appears only once it is whole."""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import duckdb

from prmkb.errors import BusyError, Place, PrmkbError
from prmkb.formats.models import is_model
from prmkb.formats.tables import is_table
from prmkb.store.database import Database, literal, schema

FORMAT_VERSION = 1

_aliases = (f"kb{number}" for number in count())
_DISK_FAULTS = (OSError, duckdb.IOException, duckdb.TransactionException, duckdb.FatalException)


class Memory:
    """A knowledge base that lasts until it is closed."""

    def __init__(self) -> None:
        self._alias, self._has_views = next(_aliases), False
        with Database() as database:
            database.execute(f"ATTACH ':memory:' AS {self._alias}; USE {self._alias}")
            _create(database)

    @contextmanager
    def reading(self) -> Iterator[Database]:
        with Database() as database:
            database.execute(f"USE {self._alias}")
            yield database

    @contextmanager
    def writing(self, keep: bool, create: bool = False) -> Iterator[Database]:
        with self.reading() as database, database.transaction(keep):
            yield database

    def inspect(self, select: str) -> Database:
        """Return a connection with the rows of `select` as the table `answer`."""
        database = Database()
        database.execute(f"USE {self._alias}")
        if not self._has_views:  # most runs need none, and making them takes longer than a small query
            database.execute(schema("views"))
            self._has_views = True
        database.execute("BEGIN TRANSACTION READ ONLY")
        _answer(database, select)
        database.execute("COMMIT; USE memory")
        return database

    def close(self) -> None:
        with Database() as database:
            database.execute(f"DETACH DATABASE IF EXISTS {self._alias}")


class File:
    def __init__(self, path: Path, wait: float) -> None:
        """`wait` is how many seconds to give another process that holds the file."""
        self.path, self.wait, self.place = path, wait, Place(str(path))

    @contextmanager
    def reading(self) -> Iterator[Database]:
        with Database() as database, self._held(database, write=False):
            yield database

    @contextmanager
    def writing(self, keep: bool, create: bool = False) -> Iterator[Database]:
        """Give a connection in a transaction, which is committed if `keep` and nothing is raised."""
        if create and not self.path.exists():
            if is_model(self.path) or is_table(self.path):
                raise self._not_ours()
            with self._draft(keep) as database:
                yield database
        else:
            with Database() as database, self._held(database, write=True), database.transaction(keep):
                yield database

    def inspect(self, select: str) -> Database:
        """Return a connection with the rows of `select`, which reaches no other file, as the table `answer`."""
        database = Database(private=True)
        with self._held(database, write=False):
            database.seal()
            _answer(database, select)
        return database

    def close(self) -> None:
        """Nothing is held between calls."""

    @contextmanager
    def _draft(self, keep: bool) -> Iterator[Database]:
        with self._faults(), tempfile.TemporaryDirectory(prefix=".prmkb-", dir=self.path.parent) as folder:
            draft = Path(folder, "draft")
            # The older storage version costs nothing, and older stock clients can open it.
            with Database() as database, _attached(database, draft, "STORAGE_VERSION 'v1.4.0'"):
                with database.transaction():
                    _create(database)
                    database.execute(schema("views"))
                    yield database
                database.execute("CHECKPOINT")
            if self.path.exists():
                raise BusyError("another process created this file meanwhile", self.place, "load again.")
            if keep:
                draft.rename(self.path)

    @contextmanager
    def _held(self, database: Database, write: bool) -> Iterator[None]:
        if not self.path.exists():
            raise PrmkbError("there is no such knowledge base", self.place, "create one with `prmkb load`.")
        if not self.path.is_file():
            raise self._not_ours()
        with self._faults(), _attached(database, self.path, f"READ_ONLY {not write}", self.wait):
            try:
                ((version,),) = database.execute("SELECT format_version FROM prmkb")
            except (duckdb.CatalogException, duckdb.BinderException, ValueError):
                raise self._not_ours() from None
            if version > FORMAT_VERSION:
                message = f"the file has format {version}, and this prmkb reads up to {FORMAT_VERSION}"
                raise PrmkbError(message, self.place, "upgrade prmkb.")
            yield

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except _DISK_FAULTS as error:
            if "not a valid DuckDB" in str(error):
                raise self._not_ours() from None
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            raise PrmkbError(f"cannot use the knowledge base: {cause}", self.place) from error

    def _not_ours(self) -> PrmkbError:
        hint = "the knowledge base comes first, as in `prmkb load plant.duckdb model.o3prm`."
        return PrmkbError("this is not a prmkb knowledge base", self.place, hint)


def _answer(database: Database, select: str) -> None:
    try:
        database.execute("CREATE TEMP TABLE answer AS FROM query($select)", select=select)
    except duckdb.Error as error:
        cause = str(error).split("\n\nLINE")[0]
        hint = "give one SELECT over the views, which `SELECT view_name FROM duckdb_views` lists."
        raise PrmkbError(f"the statement failed: {cause}", hint=hint) from None


def _create(database: Database) -> None:
    database.execute(f"{schema('tables')}; INSERT INTO prmkb (format_version) VALUES ({FORMAT_VERSION})")


@contextmanager
def _attached(database: Database, path: Path, options: str, wait: float = 0) -> Iterator[None]:
    alias, deadline, pause = next(_aliases), time.monotonic() + wait, 0.01
    while True:
        try:
            database.execute(f"ATTACH {literal(str(path.absolute()))} AS {alias} (TYPE duckdb, {options})")
            break
        except duckdb.Error as error:
            if not re.search("Conflicting lock|Could not set lock|handle conflict|already open", str(error)):
                raise
            if time.monotonic() >= deadline:
                holder = re.search(r"(?:held|open) in\s+(.*\(PID \d+\))", str(error))
                message = f"the file is held by {holder[1] if holder else 'another connection'}"
                raise BusyError(message, Place(str(path)), "close it there, or raise --wait.") from None
        time.sleep(pause)
        pause = min(2 * pause, 0.25)
    try:
        database.execute(f"USE {alias}")
        yield
    finally:
        with suppress(duckdb.FatalException):
            database.execute(f"USE memory; DETACH {alias}")
