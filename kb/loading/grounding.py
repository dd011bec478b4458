"""Grounding: from classes, instances and links to variables and arcs, in a fixed number of statements."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Ints, among, components, distinct, offsets, pack_pairs
from prmkb.base.faults import most_faults
from prmkb.loading.blame import PlacesOf, refuse_instances
from prmkb.loading.cycles import refuse_cycles
from prmkb.loading.instance_tables import give_own_tables
from prmkb.loading.stored_order import Placement, lay_out, next_variable
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database

if TYPE_CHECKING:
    from prmkb.loading.derivation import Derivation


class _Placed(NamedTuple):
    """Rows of `placement`. Classes are numbered in order of name."""

    instance: Ints
    cls: Ints
    first_variable: Ints
    component: Ints


def ground(
    database: Database,
    catalog: Catalog,
    everything: bool,
    places_of: PlacesOf,
    removing: bool,
    derivation: "Derivation | None" = None,
) -> Catalog:
    """Bring `placement`, `variable` and `arc` up to date, for all instances or for those near a `dirty` one.

    Unless it is `everything`, instances that are placed keep their variables. Adds to `touched`.
    Returns the catalog, which gains attributes if links are uncertain.
    """
    progress.report("Following slot chains")
    if everything:
        database.run("ground/everything")
    else:
        # A parameter is read from the instance at the end of its route, which is one link further to look.
        longest = catalog.longest_route
        if catalog.longest_parameter_route:
            longest = max(longest, catalog.longest_parameter_route + 1)
        deep = longest > 1 or bool(database.execute("FROM dirty WHERE moved LIMIT 1"))
        database.run("ground/affected", longest=longest, deep=deep)
    if catalog.longest_route:
        database.run("ground/reach", deep=catalog.longest_route > 1)
        unset = database.run("ground/fallback", most=most_faults())
        hint = "set the slot, or give the attribute an `otherwise` table."
        if removing:
            hint = "this write removes instances; first link this one elsewhere, or remove it too."
        refuse_instances(((instance, message, hint) for instance, message in unset), places_of)

    progress.report("Grounding")
    _place(database, catalog, everything)
    if catalog.temporal and database.execute(
        "SELECT 1 FROM span UNION ALL SELECT 1 FROM dated_arc UNION ALL SELECT 1 FROM past_table LIMIT 1"
    ):
        from prmkb.loading.dated.grounding import ground_past

        ground_past(database, places_of)
    if everything and database.execute("FROM guarded_link LIMIT 1"):
        from prmkb.loading.uncertain.grounding import ground_links

        catalog = ground_links(database, catalog, places_of)
    if catalog.has_own_tables:
        give_own_tables(database, catalog, places_of, with_effects=False)
    if derivation:
        derivation.place(catalog)
    if catalog.longest_route or catalog.gates:
        refuse_cycles(database, catalog, places_of, derivation.places if derivation else {})
    if catalog.temporal:
        database.run("ground/populations")
    return catalog


def renew_own_tables(database: Database, catalog: Catalog) -> Ints:
    """Put the learned `per` tables to use after they have changed. Return all components."""
    give_own_tables(database, catalog)
    database.run("ground/touch_all")
    if catalog.temporal:
        database.run("ground/populations")
    return database.columns("load/touched")["component"]


def _place(database: Database, catalog: Catalog, everything: bool) -> None:
    """Find each instance's component, and number new variables so that a component's lie together."""
    classes = sorted(catalog.subclasses)
    owner = np.searchsorted(np.array(classes, object), catalog.attribute_class[: catalog.gate_attribute])
    variables_of = np.bincount(owner, minlength=len(classes))
    first_attribute_of = np.zeros(len(classes), np.int32)
    first_attribute_of[owner[::-1]] = np.arange(len(owner))[::-1]

    if everything:
        known = affected = _number_all(database, catalog, variables_of)
    else:
        known, affected = _number_nearby(database, catalog, variables_of)
    database.run("ground/place", placed=affected._asdict(), classes=classes)
    database.insert("touched", component=distinct(known.component))

    size = int(known.instance.max(initial=0)) + 1
    placement = Placement(np.zeros(size, np.int64), np.zeros(size, np.int32))
    placement.first_variable[known.instance] = known.first_variable
    placement.first_attribute[known.instance] = first_attribute_of[known.cls]
    instance, component, variables = affected.instance, affected.component, variables_of[affected.cls]
    del known, affected
    lay_out(database, catalog, placement, instance, component, variables)


def _number_all(database: Database, catalog: Catalog, variables_of: Ints) -> _Placed:
    """Place all instances afresh, and return them in their stored order."""
    instance, cls = database.columns("ground/sizes").values()
    component = _components(database, catalog, instance, everything=True)
    order = np.argsort(pack_pairs(component, instance), kind="stable")
    instance, cls, component = instance[order], cls[order], component[order]
    del order
    return _Placed(instance, cls, offsets(variables_of[cls])[:-1], component)


def _number_nearby(database: Database, catalog: Catalog, variables_of: Ints) -> tuple[_Placed, _Placed]:
    """Place the instances near a change. Return them all, and those to be grounded in their stored order."""
    rows = database.columns("ground/neighbourhood")
    instance, first, is_affected = rows["instance"], rows["first_variable"], rows["affected"]
    component = _components(database, catalog, instance, everything=False)
    free = next_variable(database)
    moved = ~is_affected & (component != rows["component"])
    database.run("ground/unground", relabelled={"instance": instance[moved], "component": component[moved]})

    order = np.lexsort((instance, component))
    new = order[first[order] < 0]
    first[new] = free + offsets(variables_of[rows["class"][new]])[:-1]
    known = _Placed(instance, rows["class"], first, component)
    order = order[is_affected[order]]
    order = order[np.lexsort((first[order], component[order]))]
    return known, _Placed(*(column[order] for column in known))


def _components(database: Database, catalog: Catalog, instances: Ints, everything: bool) -> Ints:
    """Return the component of each of some instances, which slot chains and gates join."""
    tail, head = database.columns("ground/ties").values() if catalog.longest_route else (NO_INTS, NO_INTS)
    if catalog.gates:
        gate_tail, gate_head = database.arrays("FROM tie").values()
        tail, head = np.append(tail, gate_tail), np.append(head, gate_head)
    if not everything:
        is_ours = among(tail, instances)
        tail, head = tail[is_ours], head[is_ours]
    return components(int(instances.max(initial=0)) + 1, tail, head)[instances]
