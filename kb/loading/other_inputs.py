"""Storing a model that differs from the stored one only in the numbers that its attributes read.

Its variables and arcs are the same, so the findings stay where they are, and nothing is grounded again.
"""

from prmkb.base.arrays import Ints
from prmkb.loading.blame import no_places
from prmkb.loading.computed_numbers import compute_aggregates
from prmkb.loading.grounding import renew_own_tables
from prmkb.loading.slots import derive_links
from prmkb.model.records import Model
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.model_rows import ModelRows
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot

_NETWORK = ("value_type", "label", "conversion", "class", "attribute", "chain", "cpt", "per_table")


def has_same_network(snapshot: Snapshot, stored: Model, new: Model) -> bool:
    """Say whether two models ground the same network. With rules, time or uncertain links it is not known."""
    if snapshot.catalog.temporal or snapshot.catalog.has_uncertain_links:
        return False
    if snapshot.database.execute("SELECT 1 FROM rule UNION ALL SELECT 1 FROM rule_file LIMIT 1"):
        return False
    before, after = ModelRows(stored).rows, ModelRows(new).rows
    return all(before[table] == after[table] for table in _NETWORK)


def store_inputs(database: Database, before: Catalog, model: Model) -> tuple[Catalog, Ints]:
    """Return the new catalog, and the components whose tables may have changed."""
    database.run("ground/clear_own_tables")
    database.run("numbers/clear_aggregates")
    ModelRows(model).write(database, replacing=True)
    catalog = Catalog.read(database)
    if catalog.slots != before.slots:
        database.run("load/changes")
        derive_links(database, catalog, None, no_places, had_some=True)
    if catalog.aggregated:
        compute_aggregates(database, catalog)
    return catalog, renew_own_tables(database, catalog)
