"""The findings that a network file was saved with, as findings on the stored variables."""

from collections.abc import Sequence

from prmkb.errors import listing, warn
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.model.records import SavedFinding
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.evidence.stated_findings import read_findings
from prmkb.store.file.database import Database


def saved_findings(database: Database, catalog: Catalog, saved: Sequence[SavedFinding]) -> Findings:
    """Return the saved findings. They describe one case, so they are left out once a table gives
    instances."""
    if database.execute("FROM instance WHERE naming = 'table' LIMIT 1"):
        message = (
            f"the findings on {listing([each.name for each in saved])} are of no instance, and are left out"
        )
        warn(message, saved[0].place, "give each instance its own, in a column of its table.")
        return NO_FINDINGS
    likelihoods = {each.name: each.likelihoods for each in saved}
    return read_findings(database, catalog, Clock.stored(database), [likelihoods])
