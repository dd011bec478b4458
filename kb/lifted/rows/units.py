"""Which rows are alike.

A *unit* is an instance, or a match of a pattern. Its variables have *local* numbers, from zero and member by
member. Its *boundary* is the variables of others that it reads, and then those of its own that others read.

Units of one *shape* have the same classes, definitions and arcs. Those of one *signature* also have the same
tables and findings. Those of one *role* have the same local variables on their boundaries.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import (
    Floats,
    Ints,
    distinct,
    factorize_lists,
    factorize_records,
    factorize_rows,
    float_totals,
    inverse,
    joined_rows,
    offsets,
    pack_pairs,
    places,
)
from prmkb.base.frozen import frozen
from prmkb.base.hash_kernels import hash_lists
from prmkb.graph.factors import Scopes
from prmkb.store.instance_rows import InstanceRows

MAX_BITS = 60


@frozen(eq=False)
class Listed:
    """Some items that are each about a variable, listed by the unit that has it."""

    local: Scopes
    """For each unit, the local variables that its items are about, in order."""
    item: Ints


class Units:
    """Some units that share no instance."""

    def __init__(self, rows: InstanceRows, members: Scopes) -> None:
        """`members` lists the instances of each unit."""
        self.rows, self.members = rows, members
        self._unit = np.full(len(rows), -1)
        self._unit[members.variable] = members.owner
        starts = offsets(rows.counts[members.variable])
        self._shift = np.zeros(len(rows), np.int64)
        """What turns the number of an instance's variable into its local one."""
        self._shift[members.variable] = (
            starts[:-1] - starts[members.bounds[members.owner]] - rows.first.variable[members.variable]
        )

        self.unusual = self._listed(rows.unusual, rows.row_of(rows.unusual))
        self.unusual_table = places(rows.tables.cpt, rows.unusual_cpt[self.unusual.item])
        """The place in `rows.tables` of each of those."""
        self.findings = self._listed(rows.findings.variable, rows.row_of(rows.findings.variable))
        self._find_shapes(by_arcs=self._find_parents())
        is_read = self._unit[rows.parent_row] != self._unit[rows.child_row]
        read = distinct(rows.arcs.parent[is_read])
        exposed = self._listed(read, rows.row_of(read))
        self.exposed = exposed.local
        """The local variables of each unit that others read."""
        self.boundary = self.parents.followed_by(self.exposed.renamed(read[exposed.item]))
        self.role, _ = self.exposed.kinds()

    def __len__(self) -> int:
        return len(self.members)

    def boundary_cells(self) -> Floats:
        """Return the joint states of each boundary, as floats, since they may be very many."""
        bits = np.log2(self.rows.catalog.attribute_states)[self.rows.attribute_of(self.boundary.variable)]
        return np.exp2(float_totals(self.boundary.owner, bits, len(self)).clip(max=MAX_BITS)).round()

    def signatures(self, units: Ints) -> tuple[Ints, Ints]:
        """Number the signatures of some units of one shape. Also return a unit of each.

        The order depends on the signatures alone, so other units that have the same get the same numbers.
        """
        unusual, seen, findings = self.unusual.local, self.findings.local, self.rows.findings
        tables, seen_rows = unusual.rows(units), seen.rows(units)
        found = findings[self.findings.item[seen_rows]]
        by_tables = _records(
            unusual.lengths[units], unusual.variable[tables], self.rows.tables.cpt[self.unusual_table[tables]]
        )
        by_findings = _records(seen.lengths[units], seen.variable[seen_rows], found.state, found.weight)
        separator = Scopes.singletons(np.full(len(units), -1))
        records = by_tables.followed_by(separator).followed_by(by_findings)
        signature, first = records.kinds()
        examples = records.take(first)
        order = np.argsort(hash_lists(examples.bounds, examples.variable), kind="stable")
        return inverse(order)[signature], units[first[order]]

    def _listed(self, numbers: Ints, row: Ints) -> Listed:
        """List the items on the variables with these `numbers`, which the instances in `row` have."""
        item = np.flatnonzero(self._unit[row] >= 0)
        unit, local = self._unit[row[item]], numbers[item] + self._shift[row[item]]
        if (np.diff(keys := pack_pairs(unit, local)) < 0).any():
            order = np.argsort(keys, kind="stable")
            local, item = local[order], item[order]
        return Listed(Scopes.of(len(self), unit, local), item)

    def _find_parents(self) -> Ints:
        """Find the variables of others that each unit reads. Number the units by how they read them."""
        rows = self.rows
        listed = self._listed(rows.arcs.child, rows.child_row)
        arcs, unit, row = rows.arcs[listed.item], listed.local.owner, rows.parent_row[listed.item]
        outer = np.flatnonzero(self._unit[row] != unit)
        number, first = factorize_rows(unit[outer], arcs.parent[outer])
        self.parents = Scopes.of(len(self), unit[outer[first]], arcs.parent[outer[first]])
        self.parent_chain = arcs.chain[outer[first]]
        """The first chain that reads each of the parents."""

        # An arc comes from a local variable, or from the unit's k-th parent, which is written ~k.
        source = arcs.parent + self._shift[row]
        source[outer] = ~(number - self.parents.bounds[unit[outer]])
        by_arcs, _ = factorize_records(
            listed.local.bounds,
            listed.local.variable,
            arcs.chain,
            arcs.conversion,
            source,
            rows.states_of(arcs.parent),
        )
        return by_arcs

    def _find_shapes(self, by_arcs: Ints) -> None:
        """Tell apart the units that differ in their arcs, their classes or their definitions."""
        rows = self.rows
        by_classes, _ = factorize_lists(self.members.bounds, rows.first.attribute[self.members.variable])
        definition = rows.tables.definition[self.unusual_table]
        is_other = definition != rows.classes.usual[rows.attribute_of(rows.unusual[self.unusual.item])]
        others = self.unusual.local.where(is_other)
        by_definitions, _ = factorize_records(others.bounds, others.variable, definition[is_other])
        self.shape, self.example = factorize_rows(by_classes, by_definitions, by_arcs)
        """The shape of each unit, and a unit of each shape."""


def _records(lengths: Ints, *columns: NDArray[Any]) -> Scopes:
    """Return lists of so many rows of some columns, with the rows laid end to end."""
    return Scopes(offsets(lengths) * len(columns), joined_rows(*columns))
