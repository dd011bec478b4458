"""The rows of `variable` and `arc`, made in their stored order: a sort would take longer than all else."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, zip_longest

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_INTS, Ints, Texts, factorize, offsets, owners, places, places_in_runs, ranges
from prmkb.base.frozen import frozen
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database

CHUNK_VARIABLES = 245_000
"""Few enough to stay in the processor's cache, and about two of DuckDB's row groups."""


@frozen
class Placement:
    """Arrays that an instance indexes. They are set for each that a chain of a grounded one reaches."""

    first_variable: Ints
    first_attribute: NDArray[np.int32]
    """The first attribute of its class, whose attributes are numbered in a row."""


def next_variable(database: Database) -> int:
    """Return the first number that no stored variable has reached."""
    ((number,),) = database.execute("SELECT coalesce(max(variable) + 1, 0) FROM variable")
    return int(number)


def lay_out(
    database: Database,
    catalog: Catalog,
    placement: Placement,
    instance: Ints,
    component: Ints,
    variables: Ints,
) -> None:
    """Store the variables and arcs of some instances, which are in order of component and first variable."""
    parents = _Parents(database, catalog, placement)
    starts = offsets(variables)
    _, later, first = database.columns("ground/usual_tables").values()
    unusual = dict.fromkeys(("instance", "attribute", "initial", "definition"), NO_INTS)
    if catalog.longest_route:
        unusual = database.columns("ground/unusual_tables")
    row = places_in_runs(catalog.attribute_class)[unusual["attribute"]]
    if len(row):
        start_of = np.zeros(len(placement.first_variable), np.int64)
        start_of[instance] = starts[:-1]
        row += start_of[unusual["instance"]]
        del start_of

    def tables_of(begin: int, end: int) -> dict[str, dict[str, Ints]]:
        ours, counts = instance[begin:end], variables[begin:end]
        attribute = ranges(placement.first_attribute[ours].astype(np.int64), counts)
        cpt, first_cpt = later[attribute], first[attribute]
        for tables, initial in ((cpt, False), (first_cpt, True)):
            here = (starts[begin] <= row) & (row < starts[end]) & (unusual["initial"] == initial)
            tables[row[here] - starts[begin]] = unusual["definition"][here]
        rows = {
            "variable": ranges(placement.first_variable[ours], counts),
            "component": component[begin:end].repeat(counts),
            "instance": ours.repeat(counts),
            "attribute": attribute,
            "cpt": cpt,
            "first_cpt": np.where(first_cpt < 0, cpt, first_cpt),
        }
        child, chain, parent, conversion = parents.arcs(rows["instance"], cpt, rows["first_cpt"])
        arcs = {"component": rows["component"][child], "child": rows["variable"][child]}
        return {"variable": rows, "arc": arcs | {"chain": chain, "parent": parent, "conversion": conversion}}

    cuts = np.searchsorted(starts, np.arange(0, starts[-1], CHUNK_VARIABLES)).tolist()
    chunks = list(pairwise([*cuts, len(instance)]))
    with ThreadPoolExecutor(1) as pool:  # the next chunk is made while DuckDB compresses this one
        ahead = None
        for chunk, following in zip_longest(chunks, chunks[1:]):
            tables = ahead.result() if ahead else tables_of(*chunk)
            ahead = pool.submit(tables_of, *following) if following else None
            for table, columns in tables.items():
                database.insert(table, **columns)


class _Parents:
    """Finds the variables that chains read, among the instances that `ground/reach.sql` has found."""

    def __init__(self, database: Database, catalog: Catalog, placement: Placement) -> None:
        self._placement, self._chains = placement, len(catalog.chain_route)
        self._chain_counts = np.bincount(
            catalog.chain_definition, minlength=len(catalog.definition_attribute)
        )
        self._first_chain = offsets(self._chain_counts)
        self._own = catalog.chain_route == ""
        route, first = factorize(_numbered(catalog.chain_route)[1][0])
        self._route = first[route]
        """As in `reach`, a route has the number of the first chain that follows it."""

        self._reach, self._target = NO_INTS, NO_INTS
        """Pairs of an instance and a route as sorted keys, and an instance that each leads to."""
        if catalog.longest_route:
            self._reach, self._target = database.columns("ground/reached", chains=self._chains).values()
            database.execute("DROP TABLE reach")

        self._position = places_in_runs(catalog.attribute_class)
        self._names, (name, self._chain_name) = _numbered(catalog.attribute_name, catalog.chain_name)
        members = (np.arange(len(name)) - self._position) * self._names + name
        self._attribute = np.argsort(members)
        self._members = members[self._attribute]
        """Pairs of a class and a name as sorted keys, for each of which `_attribute` has the attribute."""

        own, ancestor = database.columns("ground/conversions").values()
        self._types, (self._type, self._chain_type, own, ancestor) = _numbered(
            catalog.attribute_type, catalog.chain_type, own, ancestor
        )
        self._conversion = np.argsort(casts := own * self._types + ancestor)
        self._casts = casts[self._conversion]

    def arcs(self, instance: Ints, cpt: Ints, first_cpt: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """Return the arcs into some variables, in order: the child's place, chain, parent and conversion."""
        child, definition = np.arange(len(cpt)), cpt
        if len(two := np.flatnonzero(first_cpt != cpt)):
            child, definition = np.insert(child, two + 1, two), np.insert(cpt, two + 1, first_cpt[two])
        counts = self._chain_counts[definition]
        child, chain = child.repeat(counts), ranges(self._first_chain[definition], counts)

        far = np.flatnonzero(~self._own[chain])
        keys = instance[child[far]] * self._chains + self._route[chain[far]]
        first = np.searchsorted(self._reach, keys)
        counts = np.ones(len(chain), np.int64)
        counts[far] = np.searchsorted(self._reach, keys, side="right") - first
        each = owners(counts)
        child, chain = child[each], chain[each]
        target = instance[child]
        target[~self._own[chain]] = self._target[ranges(first, counts[far])]

        member = self._placement.first_attribute[target] * np.int64(self._names) + self._chain_name[chain]
        attribute = self._attribute[places(self._members, member)]
        cast = places(self._casts, self._type[attribute] * self._types + self._chain_type[chain])
        parent = self._placement.first_variable[target] + self._position[attribute]
        # A chain's targets are in order of instance, and a later write may have numbered them otherwise.
        if ((parent[1:] < parent[:-1]) & (each[1:] == each[:-1])).any():
            order = np.lexsort((parent, each))
            parent, cast = parent[order], cast[order]
        return child, chain, parent, np.append(self._conversion, -1)[cast]


def _numbered(*columns: Texts) -> tuple[int, list[Ints]]:
    """Return the number of distinct texts, and each column with a number in place of each text."""
    number = {text: k for k, text in enumerate(dict.fromkeys(np.concatenate(columns)))}
    return len(number), [np.fromiter(map(number.__getitem__, column), np.int64) for column in columns]
