"""The arcs of the stored model whose direction the data could not tell.

A search marks its own. An export writes those as ordinary arcs, and lists them in the convention `undecided`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from prmkb.errors import listing, warn
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.conventions import UNDECIDED, Conventions, Stated

GIVEN_INPUTS = "(given)"
"""In place of a chain: the inputs of an attribute that a search found, and that are read as given."""


class UndecidedArc(NamedTuple):
    cls: str
    attribute: str
    chain: str
    """The parent as the model has it."""
    parent: str
    """The parent as `--require` takes it. The two differ for an aggregate that a search has added."""


def noted(database: Database) -> list[UndecidedArc]:
    """Return the written arcs that the model file has listed."""
    found = []
    for (subject, name), chains in Conventions(database).stated.items():
        cls, _, attribute = subject.rpartition(".")
        if name == UNDECIDED:
            found += [UndecidedArc(cls, attribute, chain, chain) for chain in chains]
    return found


def replace_noted(database: Database, arcs: list[UndecidedArc]) -> None:
    conventions = Conventions(database)
    conventions.forget(UNDECIDED)
    conventions.update(as_conventions(arcs))


def as_conventions(arcs: list[UndecidedArc]) -> Stated:
    stated: Stated = {}
    for arc in arcs:
        stated.setdefault((f"{arc.cls}.{arc.attribute}", UNDECIDED), []).append(arc.chain)
    return stated


def undecided_arcs(snapshot: Snapshot) -> list[UndecidedArc]:
    from prmkb.store.catalog import stored_arcs

    database, found = snapshot.database, noted(snapshot.database)
    for family in stored_arcs.families(database):
        if family.fixed:
            found.append(UndecidedArc(family.cls, family.attribute, GIVEN_INPUTS, GIVEN_INPUTS))
        if not any(arc.undecided for arc in family.arcs):
            continue
        # The learned parents are the last of the first table, in their order.
        catalog = snapshot.catalog
        attribute = catalog.attributes[family.cls][family.attribute]
        first = (catalog.definition_attribute == attribute).nonzero()[0][0]
        chains = (catalog.chain_definition == first).nonzero()[0][-len(family.arcs) :]
        found += [
            UndecidedArc(family.cls, family.attribute, catalog.chain_text(chain), str(arc.parent.chain))
            for arc, chain in zip(family.arcs, chains.tolist(), strict=True)
            if arc.undecided
        ]
    return found


def undecided_chains(snapshot: Snapshot) -> dict[int, str]:
    """Return the chains of the catalog that those arcs follow, each with its arc as `A->B`."""

    def read() -> dict[int, str]:
        catalog = snapshot.catalog
        arcs = [
            arc for arc in undecided_arcs(snapshot) if arc.attribute in catalog.attributes.get(arc.cls, ())
        ]
        return {chain: _text(catalog, arc) for arc in arcs for chain in _chains(catalog, arc)}

    return snapshot.cached("undecided", read, needs_findings=True)


def predicted_attributes(snapshot: Snapshot) -> list[int]:
    """Return the attributes with given inputs that a search found. Those may as well be their effects."""

    def read() -> list[int]:
        catalog = snapshot.catalog
        return [
            catalog.attributes[cls][arc.attribute]
            for arc in undecided_arcs(snapshot)
            if arc.chain == GIVEN_INPUTS and arc.attribute in catalog.attributes.get(arc.cls, ())
            for cls, _ in catalog.subclasses[arc.cls]
        ]

    return snapshot.cached("predicted", read, needs_findings=True)


def warn_of_lost_marks(snapshot: Snapshot) -> None:
    """Say so if a model with undecided arcs is written in a format that cannot mark them."""
    if arcs := sorted(set(undecided_chains(snapshot).values())):
        hint = "do not read them as causes. `fit --structure` takes --require to settle them."
        warn(f"this format does not say that the data left the direction of {listing(arcs)} open", hint=hint)


def _text(catalog: Catalog, arc: UndecidedArc) -> str:
    return f"{arc.parent}->{catalog.subject(catalog.attributes[arc.cls][arc.attribute])}"


def _chains(catalog: Catalog, arc: UndecidedArc) -> Iterator[int]:
    """Yield the chains of an arc in all tables and subclasses. That from an aggregate includes its inputs."""
    reader = catalog.definition_attribute[catalog.chain_definition]
    for cls, _ in catalog.subclasses[arc.cls]:
        attributes = catalog.attributes[cls]
        for chain in (reader == attributes.get(arc.attribute, -1)).nonzero()[0].tolist():
            if catalog.chain_text(chain) == arc.chain:
                yield chain
                inputs = (reader == attributes.get(arc.chain, -1)).nonzero()[0].tolist()
                yield from (each for each in inputs if catalog.chain_definition[each] in catalog.functions)
