"""Grounding: from classes, instances and links to variables and arcs, in a fixed number of statements."""

import graphlib

import numpy as np

from prmkb import progress
from prmkb.arrays import NO_INTS, Ints, components, offsets
from prmkb.errors import MOST_LISTED, Place, PrmkbError, Problem, refuse
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database
from prmkb.store.names import describe_variables
from prmkb.store.parameters import own_tables
from prmkb.store.staging import Staging


def ground(database: Database, catalog: Catalog, staging: Staging | None) -> None:
    """Derive `placement`, `variable` and `arc` afresh. Instances that were placed keep their variables."""

    def places_of(instances: list[int]) -> dict[int, Place]:
        return staging.places_of(instances) if staging else {}

    progress.report("Following slot chains")
    reach = database.columns("ground/reach")
    if unset := database.run("ground/fallback"):
        places = places_of([instance for instance, _ in unset])
        hint = "set the slot, or give the attribute an `otherwise` table."
        refuse(Problem(message, places.get(instance), hint) for instance, message in unset)

    progress.report("Grounding")
    placed = _place(database, reach["instance"], reach["target"])
    database.run("ground/variables", placed=placed, own=own_tables(database, catalog, places_of))
    database.run("ground/arcs")

    if _may_have_cycle(database) and len(cycle := _cycle(database)):
        named = describe_variables(database, catalog, cycle[:MOST_LISTED])
        places = places_of(named.instance.tolist())
        steps = [
            f"{name} ({places[instance]})" if instance in places else name
            for name, instance in zip(named.names, named.instance.tolist(), strict=True)
        ]
        end = named.names[0] if len(cycle) <= MOST_LISTED else f"... ({len(cycle):,} variables in all)"
        raise PrmkbError(
            f"the instances form a cycle: {' depends on '.join([*steps, end])}",
            next(iter(places.values()), None),
            "change one of these links, so that no variable depends on itself.",
        )


def _place(database: Database, tails: Ints, heads: Ints) -> dict[str, Ints]:
    """Find each instance's component, and number new variables so that a component's lie together."""
    rows = database.columns("ground/sizes")
    instance, variables, first = rows["instance"], rows["variables"], rows["first_variable"]
    component = components(int(instance.max(initial=0)) + 1, tails, heads)[instance]
    new = np.flatnonzero(first < 0)
    new = new[np.argsort(component[new], kind="stable")]
    first[new] = (first + variables)[first >= 0].max(initial=0) + offsets(variables[new])[:-1]
    return {"instance": instance, "first_variable": first, "component": component}


def _may_have_cycle(database: Database) -> bool:
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for child, parent in database.run("ground/attribute_arcs"):
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return True
    return False


def _cycle(database: Database) -> Ints:
    """Return the variables of one cycle, each a child of the next, or none."""
    from scipy.sparse import csgraph, csr_array

    child, _, parent, _ = database.columns("infer/all_arcs").values()
    size = int(max(child.max(initial=0), parent.max(initial=0))) + 1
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
