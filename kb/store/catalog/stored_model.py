"""The stored model as records again, with its learned tables: the inverse of `model_rows`."""

from collections import defaultdict

from prmkb.base.arrays import Floats
from prmkb.errors import Location
from prmkb.model.records import (
    Attribute,
    Chain,
    Class,
    Density,
    Model,
    NumberAggregate,
    Parameter,
    Parfactor,
    Slot,
    StoredDefinition,
    Type,
)
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.link_attributes import CANDIDATES
from prmkb.store.catalog.model_rows import FACTOR_TYPE
from prmkb.store.catalog.stored_aggregates import stored_aggregates
from prmkb.store.catalog.stored_densities import stored_densities
from prmkb.store.catalog.stored_effects import stored_additives
from prmkb.store.file.named_rows import NamedRows
from prmkb.store.snapshot import Snapshot

STORED = Location("the stored model")


def stored_types(catalog: Catalog) -> dict[str, Type]:
    return {name: kind for name, kind in catalog.types.items() if name != FACTOR_TYPE.name}


def stored_model(snapshot: Snapshot, written: bool = False) -> Model:
    """Return the types and the classes. Instances are not part of it, not even those of a system.

    If it is to be as `written`, its tables have the numbers, or the `?`, that they had before any fit.
    """
    database, catalog = snapshot.database, snapshot.catalog
    rows = database.run_named("export/model")
    cells = database.columns("fit/written_cells" if written else "export/cells")["probability"]
    densities = stored_densities(database, written) if catalog.has_numeric else {}
    defined = _definitions(catalog, rows, cells, densities, written)

    additive = {
        attribute: each.written if written else each.current
        for each in stored_additives(database, catalog)
        for attribute in each.attributes.tolist()
    }
    attributes: dict[str, list[Attribute]] = defaultdict(list)
    factors: dict[str, list[Parfactor]] = defaultdict(list)
    # A member is inherited if it has the very same place as in the superclass.
    places = {declarer: Location(STORED.path) for declarer in set(catalog.attribute_declarer)}
    for row in rows["attributes"].records():
        later, first = defined[row["attribute"], False], defined[row["attribute"], True]
        place = places[catalog.attribute_declarer[row["attribute"]]]
        if row["type"] == FACTOR_TYPE.name:
            table = later[0]
            factor = Parfactor(row["name"], table.parents, table.probs.ravel(), place, table.unknown)
            factors[row["class"]].append(factor)
            continue
        is_bare = row["role"] in ("free", "derived")
        attribute = Attribute(
            row["name"],
            row["type"],
            definitions=() if is_bare else tuple(each.restored() for each in later),
            place=place,
            initially=tuple(each.as_table() for each in first),
            static=row["static"] and catalog.temporal,
            decision=row["role"] == "decision",
            additive=additive.get(row["attribute"]),
        )
        attributes[row["class"]].append(attribute)
    slots = defaultdict(list)
    for row in rows["slots"].records():
        slots[row["class"]].append(Slot(row["slot"], row["target"], row["multiple"], row["inverse"]))
    parameters = _parameters(rows["parameters"], stored_aggregates(database))
    linked = _parameters(rows["linked_parameters"], {})

    classes = {
        name: Class(
            name,
            attributes=tuple(attributes[name]),
            slots=tuple(slots[name]),
            parameters=tuple(parameters[name]),
            interface=interface,
            parent=parent,
            ancestors=tuple(ancestors or ()),
            factors=tuple(factors[name]),
            linked=tuple(linked[name]),
        )
        for name, interface, parent, ancestors in rows["classes"].cells(
            "class", "interface", "parent", "ancestors"
        )
        if name not in catalog.atom_classes
    }
    types = {
        name: kind
        for name, kind in stored_types(catalog).items()
        if not name.startswith(("outcome/", CANDIDATES))
    }
    return Model(types, classes, plain_class=catalog.plain_class, display_names=catalog.display_names)


def _parameters(
    rows: NamedRows, aggregates: dict[tuple[str, str], NumberAggregate]
) -> dict[str, list[Parameter]]:
    """Return the parameters of each class."""
    parameters = defaultdict(list)
    for row in rows.records():
        aggregate = aggregates.get((row["class"], row["name"]))
        parameters[row["class"]].append(Parameter(row["name"], row["kind"], row["default_value"], aggregate))
    return parameters


def _definitions(
    catalog: Catalog, rows: dict[str, NamedRows], cells: Floats, densities: dict[int, Density], written: bool
) -> dict[tuple[int, bool], list[StoredDefinition]]:
    """Return the definitions by their attribute, and by whether they are for the first step."""
    chains = defaultdict(list)
    for k, definition in enumerate(catalog.chain_definition.tolist()):
        slots, previous = _slots(catalog.chain_route[k]), bool(catalog.chain_previous[k])
        chains[definition].append(Chain(slots, catalog.chain_name[k], catalog.chain_type[k], previous))
    formulas = dict(rows["formulas"].cells("definition", "formulas"))

    defined = defaultdict(list)
    start = 0
    for row in rows["definitions"].records():
        number, end = row["definition"], start + row["cells"]
        stored = StoredDefinition(
            parents=tuple(chains[number]),
            probs=cells[start:end].reshape(-1, catalog.attribute_states[row["attribute"]]),
            function=row["function"],
            state=row["state"],
            formulas=tuple(formulas.get(number, ())),
            unknown=row["written_unknown"] if written else row["still_unknown"],
            per=None if row["route"] is None else _slots(row["route"]),
            density=densities.get(number),
        )
        defined[row["attribute"], row["initial"]].append(stored)
        start = end
    return defined


def _slots(route: str) -> tuple[str, ...]:
    return tuple(filter(None, route.split(".")))
