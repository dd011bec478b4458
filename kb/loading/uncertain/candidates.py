"""What one write says of uncertain slots. A table with a `probability` replaces the candidates of the slots
that it names, and any other row for a slot makes it certain."""

import numpy as np

from prmkb.loading.sql_rules import SqlRule
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database
from prmkb.store.tables.staging import Staging
from prmkb.store.write_report import Changes


def take_pointers(staging: Staging) -> None:
    """Check the rows of candidates, and take them out of `pointer`."""
    database = staging.database
    database.run("uncertain/pointers", weighing={"source": np.array(staging.with_probabilities, np.int64)})
    if database.run("load/doubtful_links"):
        staging.check("load/check_links")
    staging.check("uncertain/check_candidates")


def store(staging: Staging) -> Changes:
    """Store the candidates, after `link_change` has been found for the other rows."""
    database = staging.database
    stated = "stated_candidate" if staging.with_probabilities else "candidate WHERE false"
    database.execute(
        f"CREATE OR REPLACE TEMP TABLE restated_slot AS SELECT DISTINCT instance, slot FROM {stated}"
    )
    changes = Changes(changed=database.count("uncertain/settled"))
    if staging.with_probabilities:
        changes += Changes(*database.run("uncertain/store")[0])
    return changes


def start_afresh(database: Database) -> Catalog:
    """Take out all that was made of the candidates, and find their guards again. Return the model's own
    catalog."""
    database.run("uncertain/clear")
    database.run("uncertain/guard")
    return Catalog.read(database)


def faults(database: Database) -> list[tuple[int, str, str]]:
    """Return what the uncertain links do not go with: an instance, a message and a hint for each."""
    database.run("numbers/fixed_chains")
    found = database.run("uncertain/check")
    uncertain = {slot for (slot,) in database.execute("SELECT DISTINCT slot FROM guarded_link")}
    for rule in (SqlRule(*row) for row in database.execute("FROM rule")):
        names = rule.slots_read(database)
        if read := uncertain if names is None else uncertain & names:
            message = f"the rule {rule.origin} may read {min(read)}, which is uncertain"
            found.append(
                (0, message, "let it name the other slots that it reads, or derive an attribute in Datalog.")
            )
    return found
