"""Refusing links under which a variable would depend on itself."""

from collections.abc import Collection, Mapping

import numpy as np

from prmkb.base.arrays import Ints, distinct
from prmkb.base.directed_graphs import find_cycle, on_or_between_cycles
from prmkb.errors import MAX_LISTED, Location, PrmkbError
from prmkb.loading.blame import PlacesOf
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import describe_variables, locate
from prmkb.store.file.database import Database

MAX_PLACED = 100


def refuse_cycles(
    database: Database, catalog: Catalog, places_of: PlacesOf, rules: Mapping[str, Location]
) -> None:
    """Refuse the links if a variable would depend on itself. A cycle of rules alone is no fault.

    `rules` says where each derived attribute is defined.
    """
    if not len(chains := _circular_chains(catalog, rules)):
        return
    arcs = database.columns("ground/present_arcs", wanted={"chain": chains}, gates=bool(rules))
    child, parent, first, later, tabular, first_step, last_step = arcs.values()
    graphs = [first, later] if catalog.temporal else [later]
    if catalog.temporal and database.execute("FROM life LIMIT 1"):
        graphs = [first | later]  # one instance's first step can be a later step of another
    for present in graphs:
        if not len(find_cycle(child[present], parent[present], tabular[present])):
            continue
        for step in distinct(first_step[present]).tolist():  # the arcs must all be there at one step
            now = present & (first_step <= step) & (step <= last_step)
            if len(cycle := find_cycle(child[now], parent[now], tabular[now])):
                raise _error(database, catalog, cycle, places_of, rules)


def _circular_chains(catalog: Catalog, derived: Collection[str]) -> Ints:
    """Return the chains that a cycle can follow: variables form one only if their attributes' names do."""
    now = np.flatnonzero(~catalog.chain_previous & (catalog.chain_definition < catalog.first_gate))
    if set(catalog.chain_name[now]).intersection(derived):
        return now
    children = catalog.attribute_name[catalog.definition_attribute[catalog.chain_definition[now]]]
    _, names = np.unique(np.append(children, catalog.chain_name[now]), return_inverse=True)
    circular = now[on_or_between_cycles(*names.reshape(2, -1))]
    return now if len(circular) and catalog.has_uncertain_links else circular  # a select has another name


def _error(
    database: Database, catalog: Catalog, cycle: Ints, places_of: PlacesOf, rules: Mapping[str, Location]
) -> PrmkbError:
    located = locate(database, cycle)
    cycle, instances = cycle[located.instance >= 0], located.instance[located.instance >= 0]
    derived = catalog.attribute_name[located.attribute[catalog.attribute_derived[located.attribute]]]
    # Start at a row of this write, since that is the one to correct.
    cycle = np.roll(cycle, -np.isin(instances, list(places_of(instances.tolist()[:MAX_PLACED]))).argmax())
    variables, names = describe_variables(database, cycle[:MAX_LISTED])
    places = places_of(variables.instance.tolist())
    steps = [
        f"{name} ({places[instance]})" if instance in places else name
        for name, instance in zip(names, variables.instance.tolist(), strict=True)
    ]
    end = names[0] if len(cycle) <= MAX_LISTED else f"... ({len(cycle):,} variables in all)"
    path = " depends on ".join([*steps, end])
    if len(derived):
        from prmkb.rules.program.resolved import THROUGH_A_TABLE

        return PrmkbError(
            f"a cycle of rules passes through a table: {path}", rules[derived[0]], THROUGH_A_TABLE
        )
    return PrmkbError(
        f"the instances form a cycle: {path}",
        places.get(int(variables.instance[0])),
        "change one of these links, so that no variable depends on itself.",
    )
