"""Dynamic classes (Definitions 7 to 9): what matches have in common, in the model's own words."""

from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    Ints,
    among,
    distinct,
    factorize_records,
    factorize_rows,
    offsets,
    places_in_runs,
)
from prmkb.graph.factors import Scopes
from prmkb.graph.network import GroundNetwork
from prmkb.store.catalog.catalog import Catalog


class DynamicClass(NamedTuple):
    classes: tuple[str, ...]
    edges: tuple[str, ...]
    """Such as `Filter#2.pump = Pump#1`."""
    boundary: tuple[str, ...]
    """The attributes that instances outside a match read."""


def dynamic_classes(
    network: GroundNetwork, catalog: Catalog, instance: Ints, matches: Scopes
) -> tuple[Ints, list[DynamicClass]]:
    """Return the dynamic class of each match, and those classes. `instance` is that of each variable."""
    match, position = np.full(instance.max() + 1, -1), np.full(instance.max() + 1, -1)
    match[matches.variable], position[matches.variable] = matches.owner, places_in_runs(matches.owner) + 1
    match, position, attribute = match[instance], position[instance], network.variables.attribute
    arcs = network.arcs[match[network.arcs.parent] >= 0]
    inside = match[arcs.child] == match[arcs.parent]
    edges = arcs[inside & (position[arcs.child] != position[arcs.parent])]
    outer = distinct(arcs.parent[~inside])
    # Each edge and each boundary variable is a row. Matches with the same set of rows are of one class.
    cls = np.unique(catalog.attribute_class.astype(str), return_inverse=True)[1][attribute]
    route = np.unique(catalog.chain_route.astype(str), return_inverse=True)[1][edges.chain]
    child, parent, none = edges.child, edges.parent, np.zeros_like(outer)
    edge_rows = np.vstack([match[child], position[child], cls[child], route, position[parent], cls[parent]])
    boundary_rows = np.vstack([match[outer], none, none, none, position[outer], attribute[outer]])
    rows = np.hstack([edge_rows, boundary_rows])
    rows = rows[:, factorize_rows(*rows)[1]]
    owner, *columns = rows[:, np.lexsort(rows[::-1])]
    kind, examples = factorize_records(offsets(np.bincount(owner, minlength=len(matches))), *columns)

    def class_of(variable: int) -> str:
        """Return the name of a variable's class. The gates of some rules count as an instance of their
        own."""
        return catalog.attribute_class[attribute[variable]] or "Rules"

    def member(variable: int) -> str:
        return f"{class_of(variable)}#{position[variable]}"

    def described(example: int) -> DynamicClass:
        links, boundary = edges[match[edges.child] == example], outer[match[outer] == example]
        members = {position[v]: class_of(v) for v in (*links.child, *links.parent)}
        ends = zip(links.child, catalog.chain_route[links.chain], links.parent, strict=True)
        written = {f"{member(child)}.{slots or 'rule'} = {member(parent)}" for child, slots, parent in ends}
        read = {f"{member(v)}.{catalog.attribute_name[attribute[v]]}" for v in boundary}
        return DynamicClass(
            classes=tuple(members[k] for k in sorted(members)),
            edges=tuple(sorted(written)),
            boundary=tuple(sorted(read)),
        )

    edges, outer = edges[among(match[edges.child], examples)], outer[among(match[outer], examples)]
    return kind, [described(example) for example in examples.tolist()]
