"""Slots that fill themselves: inverses, SQL rules and Datalog rules, each after the slots that it reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from prmkb.errors import Location, PrmkbError
from prmkb.loading.blame import PlacesOf, refuse_instances
from prmkb.loading.sql_rules import SqlRule
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database
from prmkb.store.write_report import Changes

if TYPE_CHECKING:
    from prmkb.loading.derivation import Derivation
    from prmkb.rules.program.resolved import Relation


def derive_links(
    database: Database, catalog: Catalog, derivation: "Derivation | None", places_of: PlacesOf, had_some: bool
) -> Changes:
    """Compute the links of all such slots, store them, and return what changed.

    `had_some` says that there may be stored links from rules that are gone.
    """
    rules = [SqlRule(*row) for row in database.execute("SELECT * FROM rule ORDER BY class, slot")]
    slots = derivation.slots if derivation else []
    if not rules and not slots and not catalog.has_inverses and not had_some:
        return Changes()
    database.run("load/derived_start")
    steps: Sequence[SqlRule | Relation] = rules
    if len(rules) > 1 or slots:
        steps = _in_order(database, catalog, rules, derivation)
    for done, step in enumerate([None, *steps]):
        if isinstance(step, SqlRule):
            step.run(database)
        elif step and derivation:
            derivation.fill(step, may_scope=not rules)
        if catalog.has_inverses and (rules or done == len(steps)):
            database.run("load/derived_inverses")
    refuse_instances(database.run("load/derived_finish"), places_of)
    return Changes(*database.run("load/write_links")[0])


class _Read(NamedTuple):
    """The SQL rule of a `slot` may read an `other` slot."""

    slot: "Relation"
    other: "Relation"
    is_vague: bool
    """Whether the rule does not say which slots it reads."""
    is_later: bool
    """Whether the other slot comes later in the order of names."""


def _in_order(
    database: Database, catalog: Catalog, rules: list[SqlRule], derivation: "Derivation | None"
) -> "list[SqlRule | Relation]":
    """Sort the SQL rules and the slots of Datalog rules, each after the slots that it reads.

    A SQL rule that does not say which slots it reads comes as late as it can. Such rules, and SQL rules that
    read each other, go in the order of their names.
    """
    import networkx as nx

    from prmkb.rules.program.resolved import Relation
    from prmkb.rules.program.strata import in_order

    filled = {
        Relation("slot", rule.slot, frozenset(name for name, _ in catalog.subclasses[rule.cls])): rule
        for rule in rules
    }
    graph: nx.DiGraph[Relation] = nx.DiGraph()
    graph.add_nodes_from(filled)
    derived = derivation.slots if derivation else []
    if derivation:
        graph.update(derivation.program.needs)
        graph.add_edges_from(
            (rule.derives, slot)
            for rule in derivation.program
            for atom, _ in rule.reads()
            for slot in filled
            if atom.relation.kind == "slot"
            and atom.relation.name == slot.name
            and atom.relation.classes & slot.classes
        )
    rank = {slot: k for k, slot in enumerate([*derived, *filled])}
    reads: list[_Read] = []
    for slot, rule in filled.items():
        names = rule.slots_read(database)
        if names is not None:
            names |= {
                each.inverse for (_, name), each in catalog.slots.items() if name in names and each.inverse
            }
        others = [other for other in rank if other != slot and (names is None or other.name in names)]
        reads += [_Read(slot, other, names is None, rank[other] > rank[slot]) for other in others]
    for slot, other, vague, _ in sorted(reads, key=lambda read: (read.is_vague, read.is_later)):
        if not nx.has_path(graph, other, slot):
            graph.add_edge(slot, other)
        elif not vague and other in derived:
            message = f"this rule and the Datalog rules for {other.name} read each other's slots"
            raise PrmkbError(
                message, Location(filled[slot].origin), "write both in Datalog, which can recur."
            )
    order = [name for names in in_order(graph, list(graph)) for name in names]
    return [filled.get(name, name) for name in order if name in rank]
