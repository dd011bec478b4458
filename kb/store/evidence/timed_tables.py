"""The two tables whose rows have a time of their own: `reading` and `action`."""

import numpy as np

from prmkb.base.arrays import Ints
from prmkb.graph.findings import Findings
from prmkb.store.catalog.steps import at_step
from prmkb.store.evidence.stored_findings import key_columns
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
    measurement = None if np.isnan(rows["measurement"]).all() else rows["measurement"]
    findings = Findings(at_step(rows["variable"], rows["step"]), rows["state"], rows["weight"], measurement)
    return TimedFindings.of(findings, rows["seconds"])


def replace(database: Database, table: Table, keys: Ints, new: TimedFindings) -> None:
    """Delete the rows on some keys, and insert others."""
    if len(keys):
        database.run("load/delete_findings", findings=table, wanted=key_columns(keys))
    insert(database, table, new)


def insert(database: Database, table: Table, new: TimedFindings) -> None:
    rows = new.rows
    numbers = {} if rows.measurement is None else {"measurement": rows.measurement}
    database.insert(
        table, **key_columns(new.key), state=rows.state, weight=rows.weight, seconds=new.seconds, **numbers
    )
