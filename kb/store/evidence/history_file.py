"""The file in which an export has its actions, and the readings and changes that keep a time of their own.

The tables of the classes have only the reading that counts in each step, so that they load without a clock.
"""

from pathlib import Path
from typing import NamedTuple

from prmkb.errors import Location, PrmkbError
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import find_variables
from prmkb.store.catalog.steps import MAX_STEPS
from prmkb.store.evidence import stored_findings
from prmkb.store.evidence.merging import alive
from prmkb.store.evidence.timed_findings import TimedFindings
from prmkb.store.file.database import Database
from prmkb.store.tables.inputs import NamedTable

_COLUMNS = {
    "target": "VARCHAR",
    "step": "INTEGER",
    "seconds": "DOUBLE",
    "state": "VARCHAR",
    "likelihood": "DOUBLE",
    "measurement": "DOUBLE",
    "is_action": "BOOLEAN",
}
_HINT = "it belongs with the model and the tables of its export: export again, or delete it."


class Restored(NamedTuple):
    readings: TimedFindings
    actions: TimedFindings


def read(database: Database, catalog: Catalog, path: Path) -> Restored:
    """Return the readings and the actions. The times of dated values are stored at once."""
    with NamedTable("history", path).open(database, lambda _: False) as written:
        if written.names != list(_COLUMNS):
            raise PrmkbError("this is not a file of readings and actions", Location(str(path)), _HINT)
        cells = ", ".join(
            f"try_cast(r{k} AS {kind}) AS {name}" for k, (name, kind) in enumerate(_COLUMNS.items())
        )
        database.execute(f"CREATE OR REPLACE TEMP TABLE history AS SELECT {cells} FROM ({written.relation})")
    database.run("dated/restore_times")
    names = database.arrays("SELECT DISTINCT target FROM history WHERE target IS NOT NULL")["target"]
    found = find_variables(database, catalog, names.tolist())
    named = {
        "target": names[found.name],
        "variable": found.variables.variable,
        "attribute": found.variables.attribute,
    }
    rows = database.columns("load/history_rows", named=named, last=MAX_STEPS)
    if not (rows["fits"].all() and alive(database, rows["variable"], rows["step"]).all()):
        raise PrmkbError("a reading or an action does not fit the model", Location(str(path)), _HINT)
    every, seconds, is_action = stored_findings.unsorted(rows), rows["seconds"], rows["is_action"]
    return Restored(
        readings=TimedFindings.of(every[~is_action], seconds[~is_action]),
        actions=TimedFindings.of(every[is_action], seconds[is_action]),
    )
