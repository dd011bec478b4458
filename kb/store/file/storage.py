"""Where a knowledge base lives. A file is held only during a call, and appears only once it is whole."""

import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

import duckdb

from prmkb.errors import BusyError, Location, PrmkbError, cause_of
from prmkb.formats.models import is_model, is_unread_model, unread_format
from prmkb.formats.tables.delimited import is_table
from prmkb.store.file import atomic_write, locks, migration
from prmkb.store.file.copies import NEW_FILE, copied, write_copy
from prmkb.store.file.database import Database, Revision, Runtime, literal, quote
from prmkb.store.file.migration import FORMAT_VERSION
from prmkb.store.file.stamps import Stamp, stamp_of

_aliases = count()


UNWRITTEN: Revision = (0, 0)
"""The revision of a knowledge base in memory before its first write."""


class Memory:
    """A knowledge base that lasts until it is closed."""

    def __init__(self) -> None:
        self.lock = locks.ThreadLock()
        """Held for the whole of a call, so that threads take turns."""
        self._runtime, self._has_views = Runtime.new(), False
        self._revision: Revision | None = UNWRITTEN
        # The first load reads its model meanwhile.
        self._created = ThreadPoolExecutor(1).submit(self._start)

    def _start(self) -> None:
        self._runtime.seal()
        with Database(self._runtime) as database:
            database.execute("ATTACH ':memory:' AS base; USE base")
            migration.create(database)

    def current(self) -> Revision | None:
        """Return the revision, or None once the knowledge base is closed."""
        return self._revision

    @contextmanager
    def available(self) -> Iterator["Memory"]:
        with self.lock:
            yield self

    @contextmanager
    def reading(self, views: bool = False) -> Iterator[Database]:
        self._created.result()
        with self.lock, Database(self._runtime).in_use() as database:
            if self._revision is None:
                raise PrmkbError("the knowledge base is closed")
            database.revision = self._revision
            database.execute("USE base")
            if views and not self._has_views:  # making them takes longer than a small query
                migration.create_views(database)
                self._has_views = True
            try:
                yield database
            finally:
                database.execute("USE memory")

    @contextmanager
    def writing(
        self,
        keep: bool = True,
        create: bool = False,
        views: bool = False,
        findings_only: bool = False,
        scrub: bool = False,
    ) -> Iterator[Database]:
        with self.reading(views) as database:
            try:
                with _revising(database, keep, findings_only):
                    yield database
                self._revision = database.next_revision if keep else database.revision
            except KeyboardInterrupt:  # it may have come before the commit, or after
                (self._revision,) = database.execute("SELECT structure_revision, revision FROM prmkb")
                raise

    def close(self) -> None:
        self._created.result()
        with self.lock, Database(self._runtime) as database:
            self._revision = None
            database.execute("DETACH DATABASE IF EXISTS base")


class File:
    """A knowledge base in a DuckDB file, which is attached for each call.

    Each call gets a new connection, whose temporary tables outlast its hold on the file.
    """

    def __init__(self, path: Path, wait: float, place: Location | None = None) -> None:
        """`wait` is how many seconds to give the others that hold the file."""
        self.path, self.wait, self.place = path.absolute(), wait, place or Location(str(path))
        self.lock = locks.ThreadLock(wait, self.place)
        """Held for the whole of a call, so that threads take turns."""
        self._runtime: Runtime | None = None
        self._real = self.path
        self._seen: tuple[Stamp, Revision] | None = None
        self._has_turn = False

    def current(self) -> Revision | None:
        """Return the revision if the file is certainly as it was when last held. It runs no SQL."""
        seen = self._seen
        return seen[1] if seen and seen[0].holds() else None

    @contextmanager
    def available(self) -> Iterator["File"]:
        """Give this object or, while another thread has it, a new one, so that readers run side by side."""
        if not self.lock.acquire(blocking=False):
            yield File(self.path, self.wait, self.place)
            return
        try:
            yield self
        finally:
            self.lock.release()

    @contextmanager
    def reading(self, views: bool = False) -> Iterator[Database]:
        with self.lock, ExitStack() as stack:
            database, version = stack.enter_context(self._opened(False, self.wait))
            if version < FORMAT_VERSION:
                stack.close()
                with suppress(PrmkbError), self._opened(True, wait=0) as older:
                    _bring_up_to_date(*older, self.place)
                database, version = stack.enter_context(self._opened(False, self.wait))
            if version < FORMAT_VERSION:  # it cannot be written, at least now
                stack.enter_context(copied(database, stack.enter_context(database.scratch()) / "copy"))
                _bring_up_to_date(database, version, self.place)
            self._remember(database.revision)
            yield database

    @contextmanager
    def writing(
        self,
        keep: bool = True,
        create: bool = False,
        views: bool = False,
        findings_only: bool = False,
        scrub: bool = False,
    ) -> Iterator[Database]:
        """Give a connection in a transaction, which is committed if `keep` and nothing is raised.

        Only with `views` can it read the documented views of a file that it creates.
        With `scrub`, the file is then written anew, so that nothing stays of what was removed.
        """
        with self.lock, self._turn(True, self.wait) as (deadline, queued):
            self._seen = None
            if create and not self.path.exists():
                with self._draft(keep, views) as database:
                    yield database
            else:
                with ExitStack() as hold:
                    database, version = hold.enter_context(self._held(True, deadline))
                    _bring_up_to_date(database, version, self.place)
                    with _revising(database, keep, findings_only):
                        yield database
                    if scrub and keep:
                        self._scrub(database, hold.close)
            if keep and queued:  # DuckDB has let go of the file, but the next in the queue still waits
                self._remember(database.next_revision, just_written=True)

    def close(self) -> None:
        self._runtime = self._seen = None

    def _remember(self, revision: Revision, just_written: bool = False) -> None:
        if self.current() != revision:
            stamp = stamp_of(self.path, self._real, just_written)
            self._seen = (stamp, revision) if stamp else None

    @contextmanager
    def _opened(self, write: bool, wait: float) -> Iterator[tuple[Database, int]]:
        with self._turn(write, wait) as (deadline, _), self._held(write, deadline) as held:
            yield held

    @contextmanager
    def _turn(self, write: bool, wait: float) -> Iterator[tuple[float, bool]]:
        """Queue for the file. Give the time at which the wait ends, and whether there is a queue."""
        deadline, real, nested = time.monotonic() + wait, Path(os.path.realpath(self.path)), self._has_turn
        # DuckDB takes what follows '?' for the query of a URL, and misplaces its log.
        if write and "?" in str(real):
            raise PrmkbError(
                "a knowledge base is not written under a path with '?'", self.place, "rename it."
            )
        if real != self._real or "?" in str(real):  # a sealed runtime reaches only the files that it had
            self._runtime, self._real = None, real
        if real.is_dir():
            raise self._not_ours()
        with nullcontext(False) if nested else locks.turn(real, write, deadline, self.place) as queued:
            self._has_turn = True
            try:
                yield deadline, queued
            finally:
                self._has_turn = nested

    @contextmanager
    def _draft(self, keep: bool, views: bool) -> Iterator[Database]:
        """Create the knowledge base in a hidden folder, and move it into place once it is whole."""
        if is_model(self.path) or is_unread_model(self.path) or is_table(self.path):
            raise self._not_ours()
        with self._faults(), atomic_write.folder_beside(self._real) as folder:
            draft, database = folder / "draft", Database(Runtime.new())
            with self._attached(database, draft, NEW_FILE):
                database.revision = (0, 0)
                migration.create(database)
                if views:
                    migration.create_views(database)
                with _revising(database), nullcontext() if views else _making_views(database):
                    yield database
                database.execute("CHECKPOINT")
            if self.path.exists():
                raise BusyError("another program created this file meanwhile", self.place, "load again.")
            if keep:
                atomic_write.install_database(draft, self._real)

    def _scrub(self, database: Database, let_go: Callable[[], None]) -> None:
        """Replace the file by a fresh copy, which has no trace of removed data."""
        try:
            database.execute("CHECKPOINT")
            write_copy(database, self._real, let_go)
        except (OSError, duckdb.Error, PrmkbError) as error:
            message = (
                f"the load is stored, but the file still has traces of the earlier data: {cause_of(error)}"
            )
            raise PrmkbError(message, self.place, "mend that and load again, or export a copy.") from None

    @contextmanager
    def _held(self, write: bool, deadline: float) -> Iterator[tuple[Database, int]]:
        """Give a connection to the file, and the format that the file has."""
        if not self.path.exists():
            raise PrmkbError("there is no such knowledge base", self.place, "create one with `prmkb load`.")
        if not self.path.is_file():
            raise self._not_ours()
        runtime = self._runtime = self._runtime or Runtime.new()
        database, options = Database(runtime), f"TYPE duckdb, READ_ONLY {not write}"
        with self._faults(), locks.Pin() as pin, self._attached(database, self._real, options, deadline):
            pin.set(self._real, write)
            try:
                (row,) = database.execute("FROM prmkb")
                head = dict(zip((name for name, *_ in database.connection.description), row, strict=True))
            except (duckdb.CatalogException, duckdb.BinderException, ValueError):
                raise self._not_ours() from None
            if not isinstance(version := head.get("format_version"), int) or version < 1:
                raise self._not_ours()
            if version > FORMAT_VERSION:
                message = f"the file has format {version}, and this prmkb reads up to {FORMAT_VERSION}"
                raise PrmkbError(message, self.place, "upgrade prmkb.")
            database.revision = (int(head.get("structure_revision") or 0), int(head.get("revision") or 0))
            yield database, version

    @contextmanager
    def _attached(self, database: Database, path: Path, options: str, deadline: float = 0) -> Iterator[None]:
        """Attach a file, waiting for any DuckDB client that holds it."""
        alias, since = f"kb{next(_aliases)}", time.monotonic()
        while True:
            try:
                database.execute(f"ATTACH {literal(str(path))} AS {alias} ({options})")
                break
            except duckdb.Error as error:
                if not re.search(
                    "Conflicting lock|Could not set lock|handle conflict|already open", str(error)
                ):
                    raise
                if time.monotonic() >= deadline:
                    holder = re.search(r"(?:held|open) in\s+(.*\(PID \d+\))", str(error))
                    raise locks.busy(holder[1] if holder else "another connection", self.place) from None
            locks.pause(since)
        try:
            database.runtime.seal()  # whatever the file's views and rules say, they reach nothing else
            database.execute(f"USE {alias}")
            with database.in_use():
                yield
        finally:
            with suppress(duckdb.FatalException):
                database.execute(f"USE memory; DETACH {alias}")

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.Error) as error:
            self._runtime = None
            if "not a valid DuckDB" in str(error):
                raise self._not_ours() from None
            damaged = re.search("Corrupt|Serialization Error|Could not read", str(error))
            hint = "the file is damaged: restore a copy, or load a new one." if damaged else None
            raise PrmkbError(f"cannot use the knowledge base: {cause_of(error)}", self.place, hint) from error

    def _not_ours(self) -> PrmkbError:
        if is_unread_model(self.path):
            return unread_format(self.path)
        hint = "the knowledge base comes first, as in `prmkb load plant.duckdb model.o3prm`."
        return PrmkbError("this is not a prmkb knowledge base", self.place, hint)


@contextmanager
def _revising(database: Database, keep: bool = True, findings_only: bool = False) -> Iterator[None]:
    """A transaction that gives the knowledge base a new revision."""
    new = int.from_bytes(os.urandom(8), signed=True)
    structure = database.revision[0] if findings_only else new
    database.next_revision = (structure, new)
    with database.transaction(keep):
        yield
        structure, _ = database.next_revision
        database.execute(f"UPDATE prmkb SET structure_revision = {structure}, revision = {new}")


@contextmanager
def _making_views(database: Database) -> Iterator[None]:
    """Meanwhile, make the documented views of a new file in another thread. The write does not see them."""
    ((name,),) = database.execute("SELECT current_database()")
    with Database(database.runtime) as other, ThreadPoolExecutor(1) as pool:
        other.execute(f"USE {quote(name)}")
        made = pool.submit(migration.create_views, other)
        yield
        made.result()


def _bring_up_to_date(database: Database, version: int, place: Location) -> None:
    if version < FORMAT_VERSION:
        with _revising(database):
            migration.migrate(database, version, place)
        database.revision = database.next_revision
        migration.warn_of_misreadings(database, version, place)
