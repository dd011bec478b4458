"""Refusing links under which a variable would depend on itself."""

import graphlib

import numpy as np

from prmkb.arrays import NO_INTS, Ints
from prmkb.errors import MOST_LISTED, PrmkbError
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database
from prmkb.store.names import describe_variables
from prmkb.store.parameters import PlacesOf

MOST_PEELS = 30


def refuse_cycles(database: Database, catalog: Catalog, places_of: PlacesOf) -> None:
    if not _names_allow_one(catalog):
        return
    child, parent, first, later = database.columns("ground/present_arcs").values()
    graphs = [first, later] if catalog.temporal else [later]
    if catalog.temporal and database.execute("FROM life LIMIT 1"):
        graphs = [first | later]  # one instance's first step can be a later step of another
    for arcs in graphs:
        if len(cycle := _cycle(*_peeled(child[arcs], parent[arcs]))):
            raise _error(database, cycle, places_of)


def _names_allow_one(catalog: Catalog) -> bool:
    """Variables can form a cycle only if the names of their attributes do."""
    now = ~catalog.chain_previous
    children = catalog.attribute_name[catalog.definition_attribute[catalog.chain_definition[now]]]
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for child, parent in set(zip(children, catalog.chain_name[now], strict=True)):
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return True
    return False


def _peeled(child: Ints, parent: Ints) -> tuple[Ints, Ints]:
    """Drop arcs from roots and into leaves. A shallow graph is gone in less time than SciPy takes to load."""
    size = int(max(child.max(initial=0), parent.max(initial=0))) + 1
    for _ in range(MOST_PEELS):
        has_parent, has_child = np.zeros(size, bool), np.zeros(size, bool)
        has_parent[child] = has_child[parent] = True
        inner = np.flatnonzero(has_parent[parent] & has_child[child])
        if len(inner) == len(child):
            break
        child, parent = child[inner], parent[inner]
    return child, parent


def _cycle(child: Ints, parent: Ints) -> Ints:
    """Return the variables of one cycle, each a child of the next, or none."""
    if not len(child):
        return NO_INTS
    from scipy.sparse import csgraph, csr_array

    size = int(max(child.max(), parent.max())) + 1
    graph = csr_array((np.ones(len(child)), (child, parent)), shape=(size, size))
    _, strong = csgraph.connected_components(graph, connection="strong")
    inside = np.flatnonzero(strong[child] == strong[parent])
    if not len(inside):
        return NO_INTS
    arc = inside[np.lexsort((parent[inside], child[inside]))[0]]
    _, reached_from = csgraph.breadth_first_order(graph, int(parent[arc]))
    path = [child[arc]]
    while path[-1] != parent[arc]:
        path.append(reached_from[path[-1]])
    return np.roll(path[::-1], 1).astype(np.int64)


def _error(database: Database, cycle: Ints, places_of: PlacesOf) -> PrmkbError:
    variables, names = describe_variables(database, cycle[:MOST_LISTED])
    places = places_of(variables.instance.tolist())
    steps = [
        f"{name} ({places[instance]})" if instance in places else name
        for name, instance in zip(names, variables.instance.tolist(), strict=True)
    ]
    end = names[0] if len(cycle) <= MOST_LISTED else f"... ({len(cycle):,} variables in all)"
    return PrmkbError(
        f"the instances form a cycle: {' depends on '.join([*steps, end])}",
        next(iter(places.values()), None),
        "change one of these links, so that no variable depends on itself.",
    )
