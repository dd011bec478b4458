"""Which instances the staged rows declare, and which stored ones a --sync finds lacking."""

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Ints
from prmkb.errors import PrmkbError, listing, warn
from prmkb.store.file.database import Database
from prmkb.store.tables.staging import Staging


def declare(staging: Staging) -> None:
    """Fill the table `listed` with the ids that the rows declare, each spelt as it is stored."""
    database = staging.database
    database.run("load/declared")
    ((odd, doubtful),) = database.run("load/listed")
    if odd:
        staging.check("load/respell")
        ((_, doubtful),) = database.run("load/listed")
        for source, row, written, other in database.run("load/twice_spelt"):
            message = f"the table has both {other} and {written} as ids, so they are two instances"
            warn(message, staging.place(source, row), "if they are one, write both alike.")
    if doubtful:
        staging.check("load/check_declarations")


def lacking(staging: Staging) -> Ints:
    """Return the instances that a --sync removes. A removal that would rest on a guess is refused."""
    database = staging.database
    if len(doomed := database.columns("load/lacking")["instance"]):
        for place, cls in staging.unnamed[:1]:
            message = f"--sync would remove instances, and nothing says that this is the table of {cls}"
            raise PrmkbError(message, place, f"name its class, as in {cls}=PATH.")
        _transliterate(database, database.columns("load/changing")["id"])
        if database.execute("FROM changing LIMIT 1"):
            staging.check("load/check_lacking")
    if spared := [cls for (cls,) in database.run("load/spared")]:
        hint = "to remove those that a table lacks, give it a class column."
        warn(f"--sync keeps the instances of {listing(spared)}: no table speaks for them", hint=hint)
    return doomed


def _transliterate(database: Database, ids: NDArray[np.object_]) -> None:
    if len(ids):
        from anyascii import anyascii

        database.insert("transliterated", id=ids, ascii=np.array(list(map(anyascii, ids)), object))
