"""Grounding the past: each step has the arcs and the tables that its own links and parameters give."""

from prmkb.base.faults import most_faults
from prmkb.loading.blame import PlacesOf, refuse_instances
from prmkb.store.file.database import Database


def ground_past(database: Database, places_of: PlacesOf) -> None:
    """Store how earlier steps differ from the last, for the affected instances. These are placed, and do not
    have their own tables yet."""
    database.run("dated/unground")
    if not database.execute("FROM span LIMIT 1"):
        return
    database.define("dated/macros")
    database.run("numbers/fixed_chains")
    unset = database.run("dated/eras", most=most_faults())
    hint = "set the slot from an earlier step on, or give the attribute an `otherwise` table."
    refuse_instances(((instance, message, hint) for instance, message in unset), places_of)
    database.run("dated/ground")
