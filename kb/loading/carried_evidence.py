"""The readings and actions of instances that get new variables: they are set aside, and later put back."""

import numpy as np

from prmkb.base.arrays import Ints, among
from prmkb.errors import MAX_LISTED
from prmkb.loading.blame import PlacesOf, refuse_instances
from prmkb.store.catalog.steps import at_step
from prmkb.store.evidence import stored_findings, updates
from prmkb.store.evidence.timed_findings import TimedFindings
from prmkb.store.file.database import Database


def set_aside(database: Database, everything: bool) -> None:
    """Move the evidence on all instances, or on those that have changed class, to the table `carried`."""
    drop(database, database.columns("load/displace", all=everything)["instance"])


def drop(database: Database, instances: Ints) -> tuple[int, int]:
    """Delete the evidence on some instances. Return how many findings and how many actions they had."""
    keys = at_step(**database.columns("load/instance_findings", wanted={"instance": instances}))
    stored_findings.delete(database, np.sort(keys))
    return len(keys), database.count("evidence/forget", wanted={"instance": instances})


def put_back(database: Database, restated: Ints, hint: str, places_of: PlacesOf) -> None:
    """Store what was set aside, on the new variables. What no longer fits is refused, but for the findings on
    the keys that this write has `restated`."""
    rows = database.columns("load/restore_findings")
    carried, is_action = stored_findings.unsorted(rows), rows["is_action"]
    fits = carried.state >= 0
    misfits = np.flatnonzero(~fits & (is_action | ~among(carried.variable, restated)))
    faults = []
    for k in misfits[: MAX_LISTED + 1]:
        kind = "action" if is_action[k] else "finding"
        faults.append((rows["instance"][k], f"the stored {kind} {rows['text'][k]} no longer fits", hint))
    refuse_instances(faults, places_of)
    is_reading, seconds = fits & ~is_action, rows["seconds"]
    updates.put_back(
        database,
        readings=TimedFindings.of(carried[is_reading], seconds[is_reading]),
        actions=TimedFindings.of(carried[is_action], seconds[is_action]),
    )
    database.clear("carried")  # the same write may load again
