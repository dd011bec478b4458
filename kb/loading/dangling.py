"""References to instances that do not exist, where they are not to be refused."""

import numpy as np

from prmkb.errors import warn
from prmkb.store.tables.staging import Staging, find_targets


def settle(staging: Staging) -> int:
    """Unset such references in `pointer`, or create what they name. Return how many were created."""
    database, conventions = staging.database, staging.conventions
    if conventions.dangling == "create":
        if created := database.count("load/dangling_create"):
            find_targets(database, "load/point")
        return created
    if conventions.dangling == "unset":
        keeping = {"class": np.array(conventions.keeping, object)}
        for source, row, slot, wanted, rows in database.run("load/dangling_unset", keeping=keeping):
            where = f"{rows:,} rows" if rows > 1 else "this row"
            warn(f"slot {slot} names no {wanted} in {where}, and is left unset", staging.place(source, row))
    return 0
