"""A part of the ground network as arrays, and the one way to prune it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    NO_INTS,
    Bools,
    Floats,
    Ints,
    Texts,
    among,
    components,
    marks,
    offsets,
    owners,
    pack_pairs,
    places,
    ranges,
    size_of,
)
from prmkb.base.frozen import frozen
from prmkb.base.graph_kernels import any_zero, reachable
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import Scopes
from prmkb.graph.findings import Findings
from prmkb.model.records import Type

ADDED = 1 << 62
"""Variables that inference adds to a network have numbers from here on."""


@frozen
class StoredFunction:
    """An aggregate or a noisy table."""

    function: Any
    state: int | None
    input_type: str
    result_type: str

    @property
    def noisy(self) -> bool:
        return self.function.startswith("noisy")


class Definitions(Protocol):
    """What a ground network needs to know of its model. The store's `Catalog` has it."""

    attribute_class: Texts
    attribute_states: Ints
    attribute_undirected: Bools
    chain_definition: Ints
    chain_states: Ints
    chain_multiple: Bools
    chain_recursive: Bools
    first_gate: int
    types: dict[str, Type]
    temporal: bool

    def gate_chains(self, kind: Ints, recursive: Bools | bool = False) -> Ints: ...
    @property
    def attribute_summed(self) -> Bools: ...
    @property
    def parfactors(self) -> Ints: ...
    @property
    def functions(self) -> Mapping[int, Any]: ...
    @property
    def conversions(self) -> Sequence[tuple[Ints, int]]: ...


@dataclass(eq=False)
class Variables:
    """Ground variables as columns: each one's number, attribute, instance and stored component."""

    variable: Ints
    attribute: Ints
    instance: Ints
    component: Ints

    def __len__(self) -> int:
        return len(self.variable)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Variables":
        return Variables(self.variable[rows], self.attribute[rows], self.instance[rows], self.component[rows])

    def __add__(self, other: "Variables") -> "Variables":
        return Variables(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


NO_VARIABLES = Variables(NO_INTS, NO_INTS, NO_INTS, NO_INTS)


@dataclass(eq=False)
class Tables:
    """The tables in use. That of an aggregate has no cells, and one that inference adds has definition -1."""

    cpt: Ints
    definition: Ints
    starts: Ints
    """Where each starts in `probs`, and then where the last one ends."""
    probs: Floats

    def extended(self, cells: Ints, values: Floats, definitions: Ints | None = None) -> "Tables":
        """Add tables of so many `cells` each, whose `values` lie end to end."""
        none = np.full(len(cells), -1)
        return Tables(
            np.append(self.cpt, none),
            np.append(self.definition, none if definitions is None else definitions),
            np.append(self.starts, self.starts[-1] + cells.cumsum()),
            np.append(self.probs, values) if len(values) else self.probs,
        )

    def with_empty(self, definitions: Ints) -> "Tables":
        """Add the tables of some aggregates, which have no cells."""
        return self.extended(np.zeros(len(definitions), np.int64), NO_FLOATS, definitions)

    @cached_property
    def has_zero(self) -> Bools:
        """Mark the tables that have a zero, and the aggregates. A last entry, False, serves table -1."""
        first, end = self.starts[:-1], self.starts[1:]
        return np.append(any_zero(self.probs, first, end, np.ones_like(first)) | (first == end), False)


@dataclass(eq=False)
class Arcs:
    """Arcs from `parent` to `child`, sorted by child and then by chain, the order of a table's parents.

    `chain` is the model's slot chain that the arc follows. `conversion` is -1, or the entry of
    `Definitions.conversions` that maps the parent's states to those of the type as which it is read.
    """

    child: Ints
    chain: Ints
    parent: Ints
    conversion: Ints

    def __getitem__(self, rows: Ints | Bools | slice) -> "Arcs":
        return Arcs(self.child[rows], self.chain[rows], self.parent[rows], self.conversion[rows])

    def __add__(self, other: "Arcs") -> "Arcs":
        return Arcs(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(eq=False)
class GroundNetwork:
    """The variables of some instances, with their tables, arcs and findings.

    Arcs and findings name a variable by its *place*, which is its index in `variables`.

    An undirected factor is a variable with one state, whose parents are its scope. A *parfactor* has several
    parents on a chain, and its table applies to each combination of them.
    """

    definitions: Definitions
    variables: Variables
    sizes: Ints
    undirected: Bools
    """Marks the tables that need not sum to one, and so count even with no finding below them."""
    table: Ints
    """Each variable's place in `tables`, or -1 where neither its table nor its likelihood counts."""
    arcs: Arcs
    tables: Tables
    findings: Findings

    @staticmethod
    def of(
        definitions: Definitions,
        variables: Variables,
        table: Ints,
        arcs: Arcs,
        tables: Tables,
        findings: Findings,
    ) -> "GroundNetwork":
        sizes = definitions.attribute_states[variables.attribute]
        undirected = definitions.attribute_undirected[variables.attribute]
        return GroundNetwork(definitions, variables, sizes, undirected, table, arcs, tables, findings)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def nbytes(self) -> int:
        return size_of(self, self.variables, self.arcs, self.tables, self.findings)

    @cached_property
    def arc_bounds(self) -> Ints:
        return offsets(np.bincount(self.arcs.child, minlength=len(self)))

    def defined_by(self, definitions: Ints) -> Bools:
        """Mark the variables whose tables are those of some definitions."""
        return np.append(among(self.tables.definition, definitions), False)[self.table]

    @property
    def is_parfactor(self) -> Bools:
        return self.defined_by(self.definitions.parfactors)

    @property
    def is_recursive(self) -> Bools:
        """Mark the arcs on a cycle of rules. A finding on one of its variables does not cut the cycle."""
        recursive = self.definitions.chain_recursive
        if not recursive.any():
            return np.zeros(len(self.arcs.chain), bool)
        return np.append(recursive, False)[self.arcs.chain]

    def places(self, numbers: Ints) -> Ints:
        """Return the places of stored variables, or -1. Those here must be in order."""
        return places(self.variables.variable, numbers)

    def mark(self, *groups: Ints) -> Bools:
        """Return a flag for each variable, set at the places in `groups`."""
        return marks(len(self), *groups)

    def arcs_into(self, children: Ints) -> Arcs:
        """Return the arcs into `children`. In the result, `child` is an index into that list."""
        first = self.arc_bounds[children]
        counts = self.arc_bounds[children + 1] - first
        return replace(self.arcs[ranges(first, counts)], child=owners(counts))

    def observing(self, findings: Findings) -> "GroundNetwork":
        """Return the network with other findings, which are on places."""
        network = replace(self, findings=findings)
        network.arc_bounds = self.arc_bounds
        return network

    def ancestors(self, seeds: Bools) -> Bools:
        """Mark the seeds and their ancestors."""
        return reachable(seeds, self.arc_bounds, self.arcs.parent)

    def components(self, counted: Bools | None = None) -> Ints:
        """Label each variable with its connected component, once the arcs out of observed variables are cut.

        Tables with different labels share no unobserved variable. Only arcs into `counted` variables are
        used.
        """
        arcs, findings = self.arcs, self.findings
        joins = ~self.mark(findings.variable[findings.hard])[arcs.parent]
        joins |= self.is_recursive
        if counted is not None:
            joins &= counted[arcs.child]
        return components(len(self), arcs.child[joins], arcs.parent[joins])

    def relevant(self, targets: Ints, need_log_z: bool) -> Bools:
        """Mark the tables on which the posterior of `targets` depends, and with `need_log_z` all that Z does.

        A directed table with no target, finding or factor at or below it sums to one. What observed variables
        cut off from the targets only scales the result.
        """
        has_table = self.table >= 0
        counted = self.ancestors(self.mark(targets, self.findings.variable) | self.undirected) & has_table
        if not need_log_z:
            label = self.components(counted)
            counted &= self.mark(label[targets])[label]
        return counted

    def only(self, counted: Bools) -> "GroundNetwork":
        """Drop the tables and incoming arcs of the variables not `counted`. All keep their places."""
        if counted.all():
            return self
        return replace(
            self, table=np.where(counted, self.table, -1), arcs=self.arcs[counted[self.arcs.child]]
        )

    def restricted(self, counted: Bools, also: Ints = NO_INTS) -> tuple["GroundNetwork", Ints]:
        """Like `only`, but also drop the variables that no remaining table reads, except those in `also`.

        Return the network, and for each old place the new one, or -1.
        """
        if counted.all():
            return self, np.arange(len(self))
        arcs = self.arcs[counted[self.arcs.child]]
        kept = counted | self.mark(arcs.parent, also)
        place = np.where(kept, kept.cumsum() - 1, -1)
        moved = place[self.findings.variable]
        network = GroundNetwork(
            definitions=self.definitions,
            variables=self.variables[kept],
            sizes=self.sizes[kept],
            undirected=self.undirected[kept],
            table=np.where(counted, self.table, -1)[kept],
            arcs=Arcs(place[arcs.child], arcs.chain, place[arcs.parent], arcs.conversion),
            tables=self.tables,
            findings=replace(self.findings, variable=moved)[moved >= 0],
        )
        return network, place

    def copies(self, copy: Ints, place: Ints) -> "GroundNetwork":
        """Return unconnected copies of parts of the network: variable k is place[k] in copy number copy[k].

        The pairs are sorted, and a copy that has a variable has its parents too.
        """
        arcs = self.arcs_into(place)
        arcs.parent = places(pack_pairs(copy, place), pack_pairs(copy[arcs.child], arcs.parent))
        counts = np.bincount(self.findings.variable, minlength=len(self))
        findings = self.findings[ranges(offsets(counts)[place], counts[place])]
        findings.variable = owners(counts[place])
        return GroundNetwork(
            definitions=self.definitions,
            variables=self.variables[place],
            sizes=self.sizes[place],
            undirected=self.undirected[place],
            table=self.table[place],
            arcs=arcs,
            tables=self.tables,
            findings=findings,
        )

    def repeated(self, times: int) -> "GroundNetwork":
        return self.copies(np.arange(times).repeat(len(self)), np.tile(np.arange(len(self)), times))

    def with_variables(self, sizes: Ints, like: Ints) -> "GroundNetwork":
        """Add variables without tables. Each has the instance and component of the place it is `like`."""
        added = self.variables[like]
        added.variable = ADDED + len(self) + np.arange(len(sizes))
        return replace(
            self,
            variables=self.variables + added,
            sizes=np.concatenate([self.sizes, sizes]),
            undirected=np.concatenate([self.undirected, np.zeros(len(sizes), bool)]),
            table=np.concatenate([self.table, np.full(len(sizes), -1)]),
        )

    def with_factors(self, scopes: Scopes, table: Ints, bounds: Ints, values: Floats) -> "GroundNetwork":
        """Add an undirected factor over each scope, none of which may be empty.

        Factor k has the row-major table values[bounds[t] : bounds[t + 1]], where t = table[k]. The new tables
        follow the old ones.
        """
        count, tables = len(self), self.tables
        network = self.with_variables(np.ones(len(scopes), np.int64), scopes.variable[scopes.bounds[:-1]])
        network.undirected[count:], network.table[count:] = True, len(tables.cpt) + table
        unread = np.full(len(scopes.variable), -1)
        network.arcs = self.arcs + Arcs(count + scopes.owner, unread, scopes.variable, unread)
        network.tables = tables.extended(np.diff(bounds), values)
        return network

    def with_blank_factors(self, scopes: Scopes) -> "GroundNetwork":
        """Add a factor of ones over each scope, with cells of its own that a run can fill."""
        bounds = offsets(scopes.cells(self.sizes))
        return self.with_factors(scopes, np.arange(len(scopes)), bounds, np.ones(bounds[-1]))
