"""The stored format: making its tables, and bringing those of an older format up to date.

The steps to format N are the files `schema/migrations/N/*.sql`, which run in the order of their names.
A step that names `$finding` runs once for each table of findings.
"""

import re

from prmkb.errors import Location, warn
from prmkb.store.catalog import steps
from prmkb.store.file.database import SCHEMA, Database, schema

FORMAT_VERSION = 6


def create(database: Database) -> None:
    """Make the tables of an empty knowledge base, without the documented views."""
    database.execute(
        f"""{schema("tables")}; {schema("shorthands")};
        INSERT INTO prmkb (format_version, revision, structure_revision) VALUES ({FORMAT_VERSION}, 0, 0)"""
    )


def migrate(database: Database, version: int) -> None:
    """Bring a knowledge base from format `version` to the current one, within the caller's transaction.

    What the older code computed is dropped or marked stale. Users' own tables and views stay.
    """
    for later in range(version + 1, FORMAT_VERSION + 1):
        for step in sorted((SCHEMA / "migrations" / str(later)).glob("*.sql")):
            text = step.read_text(encoding="utf-8")
            if "$finding" not in text:
                database.execute(text)
                continue
            for part in (steps.STATIC, *steps.partitions(database)):
                database.execute(text, finding=steps.table("finding", part))
    steps.unite(database)
    messages = [steps.table(kind, k) for k in steps.partitions(database) for kind in ("message", "shape")]
    database.clear("pattern", "match", "cached_factor", *messages)
    database.execute(f"UPDATE posterior SET stale = true; UPDATE prmkb SET format_version = {FORMAT_VERSION}")
    for name in ("shorthands", "views"):
        database.execute(re.sub(r"(?m)^CREATE (?=VIEW|MACRO)", "CREATE OR REPLACE ", schema(name)))
    database.run("drop_orphaned_answers")


def warn_of_misreadings(database: Database, version: int, place: Location) -> None:
    """Say so if the model that was stored in format `version` may have been misread."""
    if version == 1 and (kinds := [kind for (kind,) in database.run("misread_in_format_1")]):
        message = f"prmkb 0.1 stored this model, and misread it if it came from {', or '.join(kinds)}"
        hint = "if it did, answers are wrong until you load the model file again with `prmkb load`."
        if any("Hugin" in kind for kind in kinds):
            hint += " Such states get new labels: first retract findings on them, and then give those anew."
        warn(message, place, f"{hint} This is said only when the file is brought up to date.")
