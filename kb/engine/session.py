"""A knowledge base's storage and its cache, which is used only at the revision that it was made for."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from prmkb.base.arrays import Ints
from prmkb.errors import PrmkbError
from prmkb.store.cache import Cache
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.damage import audit
from prmkb.store.file.database import Database
from prmkb.store.file.storage import File, Memory
from prmkb.store.snapshot import Snapshot

Result = TypeVar("Result")


class _Outdated(Exception):
    """Another process wrote between the look at the cache and the opening of the file."""


class Write:
    """One transaction. What it reads goes to a cache of its own, which takes over only after the commit."""

    def __init__(
        self, database: Database, cache: Cache, catalog: Catalog | None, findings_only: bool
    ) -> None:
        self.database, self.catalog, self._findings_only = database, catalog, findings_only
        self._before, self.cache = cache, Cache(database.next_revision)
        self.clock: Clock | None = None

    def before(self) -> Snapshot:
        """Return the knowledge base as it was. It is for use before anything is written."""
        return self._snapshot(self._before)

    def after(self, changed: Ints | None = None) -> Snapshot:
        """Return the knowledge base as it now is. If only some components have `changed`, what is cached
        about the others is kept."""
        if changed is not None:
            self.cache = self._before.at(self.database.next_revision, changed, self._findings_only)
        return self._snapshot(self.cache)

    def change_tables(self) -> None:
        """Declare that a write of findings changes more than those after all."""
        _, revision = self.database.next_revision
        self.database.next_revision, self._findings_only = (revision, revision), False

    def start_over(self) -> None:
        """Forget what is cached, after a change to the variables. `before` then has the changed base."""
        self._before, self.catalog = Cache(), None

    def _snapshot(self, cache: Cache) -> Snapshot:
        snapshot = Snapshot(lambda: self.database, cache, self.catalog, self.clock)
        self.catalog = snapshot.catalog
        return snapshot


class Session:
    def __init__(self, storage: File | Memory) -> None:
        self.storage, self.cache = storage, Cache()
        self._catalog: Catalog | None = None

    def read(self, work: Callable[[Snapshot], Result], views: bool = False) -> Result:
        """Do some work on one state of the knowledge base. The file is opened only if the work needs it."""
        with self._blaming_damage(), self.storage.available() as storage:
            if storage is not self.storage:
                return Session(storage).read(work, views)
            if not views and self.is_current():
                try:
                    return self._read(work, False, lazily=True)
                except _Outdated:
                    pass
            return self._read(work, views, lazily=False)

    def is_current(self) -> bool:
        """Say, without opening the file, whether the cache is still that of its revision."""
        revision = self.storage.current()
        return revision is not None and revision == self.cache.revision

    @contextmanager
    def writing(self, dry_run: bool, findings_only: bool = False, **options: bool) -> Iterator[Write]:
        """Give one transaction, and take over its cache once it has committed."""
        with self._blaming_damage(), self.storage.lock:
            with self.storage.writing(not dry_run, findings_only=findings_only, **options) as database:
                self.cache = self.cache.at(database.revision)
                yield (write := Write(database, self.cache, self._catalog, findings_only))
            if not dry_run:
                self.cache, self._catalog = write.cache, write.catalog

    def close(self) -> None:
        self.storage.close()
        self.cache = Cache()

    @contextmanager
    def _blaming_damage(self) -> Iterator[None]:
        """If the work fails in a way that no input explains, see whether the stored rows do."""
        try:
            yield
        except (LookupError, TypeError, ValueError):
            with ExitStack() as stack:
                try:
                    database = stack.enter_context(self.storage.reading())
                except PrmkbError:  # there is no knowledge base yet, or no longer
                    database = None
                if database:
                    audit(database)
            raise

    def _read(self, work: Callable[[Snapshot], Result], views: bool, lazily: bool) -> Result:
        with ExitStack() as stack:

            def connect() -> Database:
                database = stack.enter_context(self.storage.reading(views))
                if lazily and database.revision != self.cache.revision:
                    raise _Outdated
                return database

            database = None if lazily else connect()
            self.cache = self.cache.at(database.revision) if database else self.cache
            snapshot = Snapshot((lambda: database) if database else connect, self.cache, self._catalog)
            self._catalog = snapshot.catalog
            return work(snapshot)
