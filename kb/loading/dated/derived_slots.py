"""The past of slots that fill themselves. An inverse has the spans of what it reverses. Rules run once for
each *epoch*, which is a run of steps in which nothing that they read changes."""

import re
from collections.abc import Callable
from itertools import pairwise

from prmkb.loading.sql_rules import SqlRule
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import FOREVER
from prmkb.store.file.database import Database


def derive_past(database: Database, catalog: Catalog, since: int, derive: Callable[[], None] | None) -> None:
    """Store the spans of the derived links, which are as before up to step `since`.

    If rules fill slots, `derive` brings the derived rows of `link` up to date with the others and with
    `property`.
    """
    database.define("dated/macros")
    if catalog.has_fixed_inputs:  # their chains may be longer than any that leads to a variable
        classes = "SELECT class FROM additive JOIN attribute USING (attribute)"
        database.execute(f"INSERT INTO dirty SELECT instance, false FROM instance WHERE class IN ({classes})")
    if derive:
        _run_rules(database, catalog, since, derive)
    if catalog.has_inverses or database.execute("FROM span WHERE origin = 'inverse' LIMIT 1"):
        database.run("dated/inverses")


def _run_rules(database: Database, catalog: Catalog, since: int, derive: Callable[[], None]) -> None:
    names = _names_read(database, catalog)
    firsts = [step for (step,) in database.run_in_turn("dated/epochs", since=max(since, 0), names=names)]
    for first, end in pairwise([*firsts, FOREVER + 1]):
        database.run_in_turn("dated/at_step", step=first)
        derive()
        database.run("dated/add_epoch", first=first, last=end - 1)
        database.run("dated/present")
    database.execute("CREATE OR REPLACE TEMP TABLE new_span AS FROM joined_spans(ruled_piece)")
    database.run_in_turn("dated/write_spans", origin="rule")


def _names_read(database: Database, catalog: Catalog) -> list[str]:
    """Return the slots and parameters that the stored rules may read."""
    rules = [SqlRule(*row) for row in database.execute("FROM rule")]
    texts = [*(rule.text for rule in rules), *(text for _, text in database.execute("FROM rule_file"))]
    names = set(re.findall(r"\w+", " ".join(texts)))
    if any(rule.slots_read(database) is None for rule in rules):
        names |= {name for _, name in catalog.slots}
    if any("properties" in rule.text.casefold() for rule in rules):
        names |= {name for members in catalog.members.values() for name, role in members if role != "slot"}
    names |= {slot.inverse for slot in catalog.slots.values() if slot.inverse and slot.name in names}
    return sorted(names)
