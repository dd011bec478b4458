"""The stored model as records again, with its learned tables: the inverse of `model_rows`."""

from collections import defaultdict
from typing import Any

from prmkb.base.arrays import Floats
from prmkb.errors import Location
from prmkb.model.records import (
    Attribute,
    Chain,
    Class,
    Definition,
    Model,
    Parameter,
    Parfactor,
    Slot,
    StoredDefinition,
    Type,
)
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.model_rows import FACTOR_TYPE
from prmkb.store.snapshot import Snapshot

STORED = Location("the stored model")


def stored_types(catalog: Catalog) -> dict[str, Type]:
    return {name: kind for name, kind in catalog.types.items() if name != FACTOR_TYPE.name}


def stored_model(snapshot: Snapshot, written: bool = False) -> Model:
    """Return the types and the classes. Instances are not part of it, not even those of a system.

    If it is to be as `written`, its tables have the numbers, or the `?`, that they had before any fit.
    """
    database, catalog = snapshot.database, snapshot.catalog
    heads, attributes, slots, parameters, definitions, formulas = database.run_each("export/model")
    cells = database.columns("fit/written_cells" if written else "export/cells")["probability"]
    if written:
        unknown = {number for (number,) in database.execute("FROM unknown_table")}
        definitions = [(*row[:6], row[0] in unknown, *row[7:]) for row in definitions]
    defined = _definitions(catalog, definitions, dict(formulas), cells)

    members: dict[tuple[str, type], list[Any]] = defaultdict(list)
    for number, cls, name, kind, role, static in attributes:
        later, first = tuple(defined[number, False]), tuple(defined[number, True])
        if role == "factor" and not catalog.attribute_utility[number]:
            table = later[0]
            factor = Parfactor(name, table.parents, table.probs.ravel(), STORED, table.unknown)
            members[cls, Parfactor].append(factor)
        else:
            tables = () if role in ("free", "derived") else later
            attribute = Attribute(
                name, kind, tables, STORED, first, static and catalog.temporal, role == "decision"
            )
            members[cls, Attribute].append(attribute)
    for record, rows in ((Slot, slots), (Parameter, parameters)):
        for cls, *fields in rows:
            members[cls, record].append(record(*fields))

    linked = defaultdict(list)
    for cls, name, default in database.execute("FROM linked_parameter"):
        linked[cls].append(Parameter(name, "real", default))

    classes = {
        name: Class(
            name,
            attributes=tuple(members[name, Attribute]),
            slots=tuple(members[name, Slot]),
            parameters=tuple(members[name, Parameter]),
            interface=interface,
            parent=parent,
            ancestors=tuple(ancestors or ()),
            factors=tuple(members[name, Parfactor]),
            linked=tuple(linked[name]),
        )
        for name, interface, parent, ancestors in heads
    }
    return Model(stored_types(catalog), classes, None, catalog.plain_class, catalog.display_names)


def _definitions(
    catalog: Catalog, rows: list[tuple[Any, ...]], formulas: dict[int, list[str]], cells: Floats
) -> dict[tuple[int, bool], list[Any]]:
    """Return the definitions by their attribute, and by whether they are for the first step."""
    chains = defaultdict(list)
    for k, definition in enumerate(catalog.chain_definition.tolist()):
        route = tuple(filter(None, catalog.chain_route[k].split(".")))
        previous = bool(catalog.chain_previous[k])
        chains[definition].append(Chain(route, catalog.chain_name[k], catalog.chain_type[k], previous))

    defined: dict[tuple[int, bool], list[Definition]] = defaultdict(list)
    start = 0
    for number, attribute, initial, function, state, size, unknown, route in rows:
        stored = StoredDefinition(
            parents=tuple(chains[number]),
            probs=cells[start : start + size].reshape(-1, catalog.attribute_states[attribute]),
            function=function,
            state=state,
            formulas=tuple(formulas.get(number, ())),
            unknown=unknown,
            per=None if route is None else tuple(filter(None, route.split("."))),
        )
        defined[attribute, initial].append(stored.restored())
        start += size
    return defined
