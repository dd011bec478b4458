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


class Base:
    """A knowledge base without its verbs. Each verb is a function that takes one as `self`."""

    def __init__(self, storage: File | Memory) -> None:
        self._storage = storage
        self._session = Session(storage)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the memory. Results stay usable."""
        self._session.close()

    def _ask(self, query: Query, work: Callable[[Snapshot], Result], views: bool = False) -> Result:
        """Do some work on one state of the knowledge base. With `views`, it may run a user's SQL."""

        def work_in_the_users_words(snapshot: Snapshot) -> Result:
            with in_the_users_words(snapshot, query):
                return work(snapshot)

        return self._session.read(work_in_the_users_words, views)

    def _run(self, task: Callable[[Pipeline], Result], query: Query, views: bool = False) -> Result:
        """Give a task the pipeline of a query."""
        return self._ask(query, lambda snapshot: task(Pipeline(snapshot, query)), views)
