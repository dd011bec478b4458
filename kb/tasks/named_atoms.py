"""A call may name an atom that is not stored. The rules are then grounded for it, and the call starts again.

A write stores the atom. A question works on a copy, and so changes nothing.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from prmkb.base.arrays import NO_INTS
from prmkb.inference.budget import Budget
from prmkb.loading.load import Load
from prmkb.rules.allowance import Allowance
from prmkb.store.cache import Cache
from prmkb.store.catalog.atom_names import TypedAtom
from prmkb.store.file.copies import copied
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.after_write import after_change

Result = TypeVar("Result")


def store_atoms(database: Database, atoms: Sequence[TypedAtom], budget: Budget) -> None:
    load = Load(database, allowance=Allowance(budget.table_bytes, budget.seconds), atoms=atoms)
    load.add([], [], sync=False, lifted=False)
    after_change(database, lambda _: Snapshot(lambda: database, Cache()), budget, load.touched, NO_INTS)


def on_a_copy(
    snapshot: Snapshot, atoms: Sequence[TypedAtom], budget: Budget, work: Callable[[Snapshot], Result]
) -> Result:
    """Do some work on a copy of the knowledge base that has some further atoms."""
    database = snapshot.database
    with database.scratch() as folder, copied(database, folder / "copy"):
        with database.transaction():
            store_atoms(database, atoms, budget)
        return work(Snapshot(lambda: database, Cache()))
