"""What all verbs share: a session, and the ways to run a task in it."""

from collections.abc import Callable
from typing import Self, TypeVar

from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.engine.refusals import in_the_users_words
from prmkb.engine.session import Session
from prmkb.store.file.storage import File, Memory
from prmkb.store.snapshot import Snapshot

Result = TypeVar("Result")


class Verbs:
    def __init__(self, storage: File | Memory) -> None:
        self._session, self._storage = Session(storage), storage

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def _ask(self, query: Query, work: Callable[[Snapshot], Result], views: bool = False) -> Result:
        """Do some work on one state of the base. With `views`, it may run a user's SQL."""
        return self._session.read(lambda snapshot: in_words(snapshot, query, work), views)

    def _run(self, task: Callable[[Pipeline], Result], query: Query, views: bool = False) -> Result:
        """Give a task the pipeline of a query."""
        return self._ask(query, lambda snapshot: task(Pipeline(snapshot, query)), views)

    def _write(self, task: Callable[[Pipeline], Result], query: Query, dry_run: bool) -> Result:
        """Do the same within a transaction, which a `dry_run` rolls back."""
        with self._session.writing(dry_run) as write:
            return in_words(write.before(), query, lambda snapshot: task(Pipeline(snapshot, query)))


def in_words(snapshot: Snapshot, query: Query, work: Callable[[Snapshot], Result]) -> Result:
    """Do some work, and turn a refusal of the planner into an error that names the user's variables."""
    with in_the_users_words(snapshot, query):
        return work(snapshot)
