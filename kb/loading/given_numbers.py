"""What follows from the numbers that are given, after a write: aggregates, and the tables that read
numbers."""

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, among
from prmkb.loading.computed_numbers import compute_aggregates, compute_dates, ends_of, read_by
from prmkb.loading.grounding import renew_own_tables
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import locate
from prmkb.store.catalog.stored_aggregates import stored_aggregates
from prmkb.store.catalog.stored_effects import stored_additives
from prmkb.store.file.database import Database


def after_load(database: Database, catalog: Catalog) -> Ints:
    """Compute the dates, and then do as `after_findings`."""
    if catalog.has_computed:
        compute_dates(database)
    return after_findings(database, catalog)


def after_findings(database: Database, catalog: Catalog) -> Ints:
    """Compute the aggregates, and the tables that read numbers. Return the components that may differ."""
    if catalog.aggregated:
        compute_aggregates(database, catalog)
    if not catalog.has_fixed_inputs and not (catalog.aggregated and catalog.has_formulas):
        return NO_INTS
    return renew_own_tables(database, catalog)


def read_attributes(database: Database, catalog: Catalog) -> Ints:
    """Return the attributes whose stored findings are read as given."""
    members = {
        each
        for (cls, _), aggregate in stored_aggregates(database).items()
        for each in read_by(catalog, cls, aggregate)
    }
    for stored in stored_additives(database, catalog):
        for each in (part for whole in stored.written.inputs for part in whole.parts):
            if each.kind in ("number", "given"):
                members.update(ends_of(catalog, stored.cls, each.name))
    found = [catalog.attributes[cls][name] for cls, name in members if name in catalog.attributes[cls]]
    return np.array(sorted(found), np.int64)


def reads_any(database: Database, catalog: Catalog, keys: Ints) -> bool:
    """Say whether the finding on one of some keys is read as given."""
    attributes = read_attributes(database, catalog)
    return len(attributes) > 0 and bool(among(locate(database, keys).attribute, attributes).any())
