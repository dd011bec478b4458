"""What all verbs share: a session, and the ways to run a task in it."""

from collections.abc import Callable, Sequence
from typing import Self, TypeVar

from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.engine.refusals import in_the_users_words
from prmkb.engine.session import Session, Write
from prmkb.inference.budget import Budget
from prmkb.store.catalog.atom_names import TypedAtom, with_named_atoms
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
                if not snapshot.catalog.reads_numbers:
                    return work(snapshot)
                from prmkb.tasks.with_numbers import with_supposed_numbers

                return with_supposed_numbers(snapshot, query.settings.budget, work)

        def with_atoms(atoms: Sequence[TypedAtom]) -> Result:
            if not atoms:
                return self._session.read(work_in_the_users_words, views)
            from prmkb.tasks.named_atoms import on_a_copy

            budget = query.settings.budget
            return self._session.read(
                lambda base: on_a_copy(base, atoms, budget, work_in_the_users_words), views
            )

        return with_named_atoms(with_atoms)

    def _write(
        self, work: Callable[[Write], Result], dry_run: bool, findings_only: bool = False, views: bool = False
    ) -> Result:
        """Do some work in one transaction. Any atoms of rules that it names are stored first."""

        def with_atoms(atoms: Sequence[TypedAtom]) -> Result:
            with self._session.writing(dry_run, findings_only and not atoms, views=views) as write:
                if atoms:
                    from prmkb.tasks.named_atoms import store_atoms

                    store_atoms(write.database, atoms, Budget.parse(None))
                    write.start_over()
                return work(write)

        return with_named_atoms(with_atoms)

    def _run(self, task: Callable[[Pipeline], Result], query: Query, views: bool = False) -> Result:
        """Give a task the pipeline of a query."""
        return self._ask(query, lambda snapshot: task(Pipeline(snapshot, query)), views)
