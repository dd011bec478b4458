"""Refusing links under which a variable would depend on itself."""

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.errors import MAX_LISTED, PrmkbError
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database
from prmkb.store.load.parameters import PlacesOf
from prmkb.store.names import describe_variables, locate

MAX_PEELS = 30
MAX_PLACED = 100


def refuse_cycles(database: Database, catalog: Catalog, places_of: PlacesOf) -> None:
    if not len(chains := _circular_chains(catalog)):
        return
    child, parent, first, later = database.columns("ground/present_arcs", wanted={"chain": chains}).values()
    graphs = [first, later] if catalog.temporal else [later]
    if catalog.temporal and database.execute("FROM life LIMIT 1"):
        graphs = [first | later]  # one instance's first step can be a later step of another
    for present in graphs:
        if len(cycle := find_cycle(child[present], parent[present])):
            raise _error(database, cycle, places_of)


def _circular_chains(catalog: Catalog) -> Ints:
    """Return the chains that a cycle can follow: variables form one only if their attributes' names do."""
    now = np.flatnonzero(~catalog.chain_previous)
    children = catalog.attribute_name[catalog.definition_attribute[catalog.chain_definition[now]]]
    _, names = np.unique(np.append(children, catalog.chain_name[now]), return_inverse=True)
    return now[_inner(*names.reshape(2, -1))]


def _inner(child: Ints, parent: Ints) -> Ints:
    """Return the arcs that are left after dropping, again and again, those from roots and into leaves.

    A shallow graph is gone in less time than SciPy takes to load.
    """
    size, arcs = int(max(child.max(initial=0), parent.max(initial=0))) + 1, np.arange(len(child))
    for _ in range(MAX_PEELS):
        has_parent, has_child = np.zeros(size, bool), np.zeros(size, bool)
        has_parent[child] = has_child[parent] = True
        inner = np.flatnonzero(has_parent[parent] & has_child[child])
        if len(inner) == len(child):
            break
        arcs, child, parent = arcs[inner], child[inner], parent[inner]
    return arcs


def find_cycle(child: Ints, parent: Ints) -> Ints:
    """Return the vertices of one cycle, each a child of the next, or none."""
    arcs = _inner(child, parent)
    child, parent = child[arcs], parent[arcs]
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
    # Start at a row of this write, since that is the one to correct.
    instances = locate(database, cycle).instance
    cycle = np.roll(cycle, -np.isin(instances, list(places_of(instances.tolist()[:MAX_PLACED]))).argmax())
    variables, names = describe_variables(database, cycle[:MAX_LISTED])
    places = places_of(variables.instance.tolist())
    steps = [
        f"{name} ({places[instance]})" if instance in places else name
        for name, instance in zip(names, variables.instance.tolist(), strict=True)
    ]
    end = names[0] if len(cycle) <= MAX_LISTED else f"... ({len(cycle):,} variables in all)"
    return PrmkbError(
        f"the instances form a cycle: {' depends on '.join([*steps, end])}",
        places.get(int(variables.instance[0])),
        "change one of these links, so that no variable depends on itself.",
    )
