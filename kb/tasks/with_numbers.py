"""A question that supposes other numbers than the stored ones works on a copy, and so changes nothing."""

from collections.abc import Callable
from typing import TypeVar

from prmkb.engine.supposed_numbers import SupposedNumbers
from prmkb.inference.budget import Budget
from prmkb.store.cache import Cache
from prmkb.store.snapshot import Snapshot

Result = TypeVar("Result")


def with_supposed_numbers(snapshot: Snapshot, budget: Budget, work: Callable[[Snapshot], Result]) -> Result:
    try:
        return work(snapshot)
    except SupposedNumbers as supposed:
        findings, retracted = supposed.findings, supposed.retracted
    # Most questions suppose none, and need not wait for the import of what writes.
    from prmkb.loading.given_numbers import after_findings
    from prmkb.store.evidence import stored_findings
    from prmkb.store.file.copies import copied
    from prmkb.tasks.after_write import after_change

    database = snapshot.database
    with database.scratch() as folder, copied(database, folder / "copy"):
        with database.transaction():
            _, keys = stored_findings.store(database, findings, retracted)
            renewed = after_findings(database, snapshot.catalog)
            after_change(database, lambda _: Snapshot(lambda: database, Cache()), budget, renewed, keys)
        return work(Snapshot(lambda: database, Cache()))
