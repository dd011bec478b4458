"""The stored format: making its tables, and bringing those of an older format up to date.

The steps to format N are the files `schema/migrations/N/*.sql`, which run in the order of their names.
A step that names `$finding` runs once for each table of findings.
"""

import re

from prmkb.errors import Location, warn
from prmkb.store.catalog import steps
from prmkb.store.file.database import SCHEMA, Database, quote, schema

FORMAT_VERSION = 6
_NEW_NAMES = {
    2: """cpt_instance display_label display_name display_names fitted linked_parameter per_table
        unknown_table unlearned""",
    3: "convention fit_option gate learned_family rule_file rule_files tie",
    5: "atom_class atom_request fact fact_table predicate",
    6: """action action_log additive all_reading candidate computed cpt_example current_additive dated_arc
        dated_value density density_cell density_entries density_value effect_entries every_link guarded_link
        learned_effects link_variable number_aggregate parameter_value past_parameter past_table reading
        reading_log shown_property span timed_arc timed_link""",
}
"""The tables and views that each format added."""


def create(database: Database) -> None:
    """Make the tables of an empty knowledge base, without the documented views."""
    database.execute(
        f"""BEGIN; {schema("tables")}; {schema("shorthands")};
        INSERT INTO prmkb (format_version, revision, structure_revision) VALUES ({FORMAT_VERSION}, 0, 0);
        COMMIT"""
    )


def create_views(database: Database) -> None:
    with database.transaction():
        database.execute(schema("views"))


def migrate(database: Database, version: int, place: Location) -> None:
    """Bring a knowledge base from format `version` to the current one, within the caller's transaction.

    What the older code computed is dropped or marked stale. Users' own tables and views stay.
    """
    for later in range(version + 1, FORMAT_VERSION + 1):
        _make_room(database, _NEW_NAMES.get(later, "").split(), place)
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


def _make_room(database: Database, names: list[str], place: Location) -> None:
    """Rename the user's own tables and views that have one of some names."""
    select = """SELECT table_name, if(table_type = 'VIEW', 'VIEW', 'TABLE') FROM information_schema.tables
        WHERE table_catalog = current_database() AND table_schema = 'main' AND lower(table_name) IN $names"""
    for name, kind in database.execute(select, names=names) if names else []:
        database.execute(f"ALTER {kind} {quote(name)} RENAME TO {quote(f'{name}_of_user')}")
        message = f"your {kind.lower()} {name!r} is now called {name}_of_user, since prmkb needs that name"
        warn(message, place, "use the new name in your own SQL.")


def warn_of_misreadings(database: Database, version: int, place: Location) -> None:
    """Say so if the model that was stored in format `version` may have been misread."""
    if version == 1 and (kinds := [kind for (kind,) in database.run("misread_in_format_1")]):
        message = f"prmkb 0.1 stored this model, and misread it if it came from {', or '.join(kinds)}"
        hint = "if it did, answers are wrong until you load the model file again with `prmkb load`."
        if any("Hugin" in kind for kind in kinds):
            hint += " Such states get new labels: first retract findings on them, and then give those anew."
        warn(message, place, f"{hint} This is said only when the file is brought up to date.")
