"""Grounding: from classes, instances and links to variables and arcs, in a fixed number of statements."""

from typing import TYPE_CHECKING

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Ints, among, components, distinct, offsets
from prmkb.errors import InputProblem, refuse
from prmkb.loading.cycles import refuse_cycles
from prmkb.loading.instance_tables import PlacesOf, give_own_tables
from prmkb.loading.stored_order import Placement, lay_out
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database

if TYPE_CHECKING:
    from prmkb.loading.derivation import Derivation


def ground(
    database: Database,
    catalog: Catalog,
    everything: bool,
    places_of: PlacesOf,
    removing: bool,
    derivation: "Derivation | None" = None,
) -> None:
    """Bring `placement`, `variable` and `arc` up to date, for all instances or for those near a `dirty` one.

    Unless it is `everything`, instances that are placed keep their variables. Adds to `touched`.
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
        if unset := database.run("ground/fallback"):
            places = places_of([instance for instance, _ in unset])
            hint = "set the slot, or give the attribute an `otherwise` table."
            if removing:
                hint = "this write removes instances; first link this one elsewhere, or remove it too."
            refuse(InputProblem(message, places.get(instance), hint) for instance, message in unset)

    progress.report("Grounding")
    _place(database, catalog, everything)
    if catalog.temporal and database.execute(
        "SELECT 1 FROM span UNION ALL SELECT 1 FROM dated_arc UNION ALL SELECT 1 FROM past_table LIMIT 1"
    ):
        from prmkb.loading.dated.grounding import ground_past

        ground_past(database, places_of)
    if catalog.has_own_tables:
        give_own_tables(database, catalog, places_of, with_effects=False)
    if derivation:
        derivation.place()
    if catalog.longest_route or catalog.gates:
        refuse_cycles(database, catalog, places_of, derivation.places if derivation else {})
    if catalog.temporal:
        database.run("ground/populations")


def renew_own_tables(database: Database, catalog: Catalog) -> Ints:
    """Put the learned `per` tables to use after they have changed. Return all components."""
    give_own_tables(database, catalog)
    database.run("ground/touch_all")
    if catalog.temporal:
        database.run("ground/populations")
    return database.columns("load/touched")["component"]


def _place(database: Database, catalog: Catalog, everything: bool) -> None:
    """Find each instance's component, and number new variables so that a component's lie together."""
    rows = database.columns("ground/sizes" if everything else "ground/neighbourhood")
    order = np.argsort(rows["instance"], kind="stable")
    rows = {name: column[order] for name, column in rows.items()}
    instance, cls, classes = rows["instance"], rows["class"], sorted(catalog.subclasses)
    owner = np.searchsorted(np.array(classes, object), catalog.attribute_class[: catalog.gate_attribute])
    variables = np.bincount(owner, minlength=len(classes))[cls]
    first_attribute = np.zeros(len(classes), np.int64)
    first_attribute[owner[::-1]] = np.arange(len(owner))[::-1]
    size = int(instance.max(initial=0)) + 1
    component = components(size, *_ties(database, catalog, None if everything else instance))[instance]

    free, first, affected = 0, np.full(len(instance), -1), np.ones(len(instance), bool)
    if not everything:
        ((free,),) = database.execute("SELECT coalesce(max(variable) + 1, 0) FROM variable")
        first, affected = rows["first_variable"], rows["affected"]
        moved = ~affected & (component != rows["component"])
        database.run(
            "ground/unground", relabelled={"instance": instance[moved], "component": component[moved]}
        )
    order = np.argsort(component, kind="stable")
    new = order[first[order] < 0]
    first[new] = free + offsets(variables[new])[:-1]
    placed = {"instance": instance, "class": cls, "first_variable": first, "component": component}
    database.run(
        "ground/place", placed={k: column[affected] for k, column in placed.items()}, classes=classes
    )
    database.insert("touched", component=distinct(component))

    placement = Placement(np.zeros(size, np.int64), np.zeros(size, np.int64))
    placement.first_variable[instance], placement.first_attribute[instance] = first, first_attribute[cls]
    order = order[affected[order]]
    order = order if everything else order[np.lexsort((first[order], component[order]))]
    instance, component, variables = instance[order], component[order], variables[order]
    del rows, placed, cls, first, new, order
    lay_out(database, catalog, placement, instance, component, variables)


def _ties(database: Database, catalog: Catalog, nearby: Ints | None) -> tuple[Ints, Ints]:
    """Return the pairs that slot chains or gates join, from the `nearby` instances or from all."""
    pairs = [(NO_INTS, NO_INTS)]
    if catalog.longest_route:
        instance, target = database.columns("ground/ties").values()
        pairs.append((instance, target))
    if catalog.gates:
        instance, target = database.arrays("FROM tie").values()
        pairs.append((instance, target))
    instance, target = map(np.concatenate, zip(*pairs, strict=True))
    ours = slice(None) if nearby is None else among(instance, nearby)
    return instance[ours], target[ours]
