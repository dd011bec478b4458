"""The attributes, definitions and chains of the stored model, as arrays that their numbers index.

The three records are parts of the `Catalog`, so the name of each field says what indexes it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from prmkb.base.arrays import Bools, Ints, Texts
from prmkb.base.frozen import frozen
from prmkb.model.influence_diagrams import UTILITY
from prmkb.model.records import Type
from prmkb.store.catalog.declared import DeclaredClasses
from prmkb.store.file.named_rows import NamedRows


@dataclass(eq=False, kw_only=True)
class AttributeColumns:
    attribute_class: Texts
    attribute_name: Texts
    attribute_type: Texts
    attribute_declarer: Texts
    """The class from which it is inherited, or its own."""
    attribute_states: Ints
    attribute_static: Bools
    attribute_auxiliary: Bools
    """Whether it stands for a factor, a utility, a gate or a select, and so is no variable that users can
    name."""
    attribute_of_links: Bools
    """Whether it is an uncertain link, or an auxiliary attribute through which one is read."""
    attribute_derived: Bools
    """Whether rules define it."""
    attribute_bare: Bools
    """Whether it is declared without a table."""
    attribute_decision: Bools
    attribute_utility: Bools
    attribute_undefined: Bools
    """Whether it has no table, factor or rule. A UAI network, whose names are numbers, needs none."""
    attribute_undirected: Bools
    """Whether its table need not sum to one, so that it counts even without evidence below it."""


@dataclass(eq=False, kw_only=True)
class DefinitionColumns:
    definition_attribute: Ints
    definition_cells: Ints


@dataclass(eq=False, kw_only=True)
class ChainColumns:
    chain_definition: Ints
    chain_route: Texts
    """The names of its slots, joined by dots."""
    chain_name: Texts
    """The name of the attribute at its end."""
    chain_type: Texts
    chain_states: Ints
    chain_previous: Bools
    chain_multiple: Bools
    """Whether it belongs to a factor, and passes through a multiple slot."""
    chain_recursive: Bools
    """Whether its arcs lie on a cycle of rules."""

    def chain_text(self, chain: int) -> str:
        """Return a chain as a model spells it, such as `prev.rack.dark`."""
        previous = "prev" if self.chain_previous[chain] else ""
        return ".".join(filter(None, (previous, self.chain_route[chain], self.chain_name[chain])))


@frozen
class FactorScopes:
    """What the chains of the undirected factors lead to."""

    multiple: Bools
    """Marks those of all chains that belong to a factor and pass through a multiple slot."""
    weighed: set[tuple[str, str]]
    """The class and the name of each attribute that is in the scope of a factor."""


def factor_scopes(
    attributes: NamedRows, reader: Ints, chains: NamedRows, classes: DeclaredClasses
) -> FactorScopes:
    """Follow the chains of the factors. `reader` has the attribute to which each chain belongs."""
    is_factor = (attributes.column("role") == "factor") & (attributes.column("type") != UTILITY.name)
    owner, route, name = attributes.column("class")[reader], chains.column("route"), chains.column("name")
    scopes = FactorScopes(np.zeros(len(chains), bool), set())
    for chain in np.flatnonzero(is_factor[reader]).tolist():
        slots = classes.follow(owner[chain], route[chain])
        scopes.multiple[chain] = any(slot.multiple for slot in slots)
        reached = [cls for cls, _ in classes.subclasses[slots[-1].target]] if slots else [owner[chain]]
        scopes.weighed.update((cls, name[chain]) for cls in reached)
    return scopes


def attribute_columns(rows: NamedRows, types: Mapping[str, Type], scopes: FactorScopes) -> AttributeColumns:
    cls, name, type_, role = map(rows.column, ("class", "name", "type", "role"))
    is_free, is_auxiliary, is_derived = role == "free", role == "factor", role == "derived"
    is_utility = type_ == UTILITY.name
    is_undefined = np.zeros(len(rows), bool)
    for number in np.flatnonzero(is_free).tolist():
        is_weighed = (cls[number], name[number]) in scopes.weighed
        is_undefined[number] = not is_weighed and not name[number].isdecimal()
    return AttributeColumns(
        attribute_class=cls,
        attribute_name=name,
        attribute_type=type_,
        attribute_declarer=rows.column("declarer"),
        attribute_states=count_states(types, type_),
        attribute_static=rows.column("static", bool),
        attribute_auxiliary=is_auxiliary | (role == "auxiliary"),
        attribute_of_links=role == "auxiliary",
        attribute_derived=is_derived,
        attribute_bare=is_derived | is_free,
        attribute_decision=role == "decision",
        attribute_utility=is_utility,
        attribute_undefined=is_undefined,
        attribute_undirected=(is_free | is_auxiliary) & ~is_utility & ~is_undefined,
    )


def definition_columns(rows: NamedRows) -> DefinitionColumns:
    return DefinitionColumns(
        definition_attribute=rows.column("attribute", np.int64),
        definition_cells=rows.column("cells", np.int64),
    )


def chain_columns(rows: NamedRows, types: Mapping[str, Type], scopes: FactorScopes) -> ChainColumns:
    return ChainColumns(
        chain_definition=rows.column("definition", np.int64),
        chain_route=rows.column("route"),
        chain_name=rows.column("name"),
        chain_type=rows.column("type"),
        chain_states=count_states(types, rows.cells("type")),
        chain_previous=rows.column("previous", bool),
        chain_multiple=scopes.multiple,
        chain_recursive=np.zeros(len(rows), bool),
    )


def count_states(types: Mapping[str, Type], names: Iterable[str]) -> Ints:
    return np.array([len(types[name].labels) for name in names], np.int64)


def with_rows(source: object, record: type, count: int, **new: Any) -> dict[str, Any]:
    """Return the columns that `source` has as a `record`, each with `count` more rows.

    `new` has the value or the values of some columns in those rows. The others get '', 0 or False.
    """
    columns = {}
    for field in fields(record):
        old = getattr(source, field.name)
        values = new.get(field.name, "" if old.dtype == object else 0)
        columns[field.name] = np.append(old, np.broadcast_to(np.array(values, old.dtype), count))
    return columns
