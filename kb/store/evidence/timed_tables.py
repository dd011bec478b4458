"""The two tables whose rows have a time of their own: `reading` and `action`."""

from prmkb.base.arrays import Ints
from prmkb.store.evidence.stored_findings import as_rows, key_columns, unsorted
from prmkb.store.evidence.timed_findings import NO_TIMED_FINDINGS, TimedFindings
from prmkb.store.file.database import Database, Table

READINGS, ACTIONS = Table("reading"), Table("action")


def is_empty(database: Database, table: Table) -> bool:
    return not database.execute("FROM $timed LIMIT 1", timed=table)


def stored_on(database: Database, table: Table, keys: Ints) -> TimedFindings:
    """Return the rows on some sorted keys."""
    if not len(keys):
        return NO_TIMED_FINDINGS
    rows = database.columns("evidence/timed_on", timed=table, wanted=key_columns(keys))
    return TimedFindings.of(unsorted(rows), rows["seconds"])


def replace(database: Database, table: Table, keys: Ints, new: TimedFindings) -> None:
    """Delete the rows on some keys, and insert others."""
    if len(keys):
        database.run("load/delete_findings", findings=table, wanted=key_columns(keys))
    insert(database, table, new)


def insert(database: Database, table: Table, new: TimedFindings) -> None:
    database.insert(table, **as_rows(new.rows), seconds=new.seconds)
