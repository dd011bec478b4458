"""Ground parfactors: a factor's table with the members of each of its chains, and never their
combinations."""

from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import Bools, Ints, among, distinct, factorize, pack_pairs
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes
from prmkb.graph.network import Arcs, GroundNetwork


@frozen(eq=False)
class Parfactors:
    """Those of one definition."""

    variable: Ints
    """The place of each in the network."""
    factor: Ints
    """In a factor graph, the factor without variables that stands for each."""
    start: Ints
    """Where each one's table starts."""
    shape: Ints
    multiple: Bools
    """For each chain: its states, and whether it passes through a multiple slot."""
    arcs: Arcs
    """Their child is a place in `variable`, and their chain one in `shape`."""
    instance: Ints
    """Of each arc's parent."""
    conversions: Sequence[tuple[Ints, int]]

    @staticmethod
    def of(network: GroundNetwork, factor: Ints) -> "list[Parfactors]":
        """`factor` has the number of each variable's factor."""
        definitions, tables, found = network.definitions, network.tables, []
        every = np.flatnonzero(network.is_parfactor)
        for definition in distinct(defined := tables.definition[network.table[every]]).tolist():
            ours = every[defined == definition]
            chains = np.flatnonzero(definitions.chain_definition == definition)
            arcs = network.arcs_into(ours)
            arcs.chain = arcs.chain - chains[0]
            axes = definitions.chain_states[chains], definitions.chain_multiple[chains]
            instance, start = network.variables.instance[arcs.parent], tables.starts[network.table[ours]]
            found.append(
                Parfactors(ours, factor[ours], start, *axes, arcs, instance, definitions.conversions)
            )
        return found

    def __len__(self) -> int:
        return len(self.variable)

    def members(self) -> tuple[Ints, Ints, Ints]:
        """Return a row for each instance that a parfactor ranges over, in order: that parfactor, and for each
        multiple chain the variable that it reads there and its conversion, or -1.

        An instance that a single chain reads is in every combination already, and so is no member.
        """
        arcs = self.arcs
        keys = pack_pairs(self.arcs.child, self.instance)
        many = self.multiple[self.arcs.chain]
        ranging = many if many.all() else many & ~among(keys, keys[~many])
        arcs, (member, first) = arcs[ranging], factorize(keys[ranging])
        variable, conversion = np.full((2, len(first), self.multiple.sum()), -1)
        axis = (self.multiple.cumsum() - 1)[arcs.chain]
        variable[member, axis], conversion[member, axis] = arcs.parent, arcs.conversion
        return arcs.child[first], variable, conversion

    def singles(self) -> tuple[Scopes, Ints]:
        """Return the variables of each one's other chains, and their conversions."""
        arcs = self.arcs[~self.multiple[self.arcs.chain]]
        return Scopes.of(len(self), arcs.child, arcs.parent), arcs.conversion

    def converted(self, states: Ints, conversion: int) -> Ints:
        return states if conversion < 0 else self.conversions[conversion][0][states]

    def cells(self, parfactor: int, conversions: Ints, sizes: Ints) -> Ints:
        """Return where a table's cells are, with the multiple chains as the first axes. The others are over
        the states of the variables that they read, which have these `conversions` and `sizes`."""
        cells = self.start[parfactor] + np.arange(self.shape.prod()).reshape(self.shape)
        cells = cells.transpose(np.argsort(~self.multiple, kind="stable"))
        for axis, (conversion, size) in enumerate(
            zip(conversions, sizes, strict=True), int(self.multiple.sum())
        ):
            cells = cells.take(self.converted(np.arange(size), conversion), axis)
        return cells

    def combinations(self, parfactor: int) -> Ints:
        """Write one out: return a row of variables for each combination, with a column for each chain."""
        arcs, rows = self.arcs, np.zeros((1, 0), np.int64)
        first, end = arcs.child.searchsorted([parfactor, parfactor + 1])
        for chain, multiple in enumerate(self.multiple.tolist()):
            choices = first + np.flatnonzero(arcs.chain[first:end] == chain)
            rows = np.column_stack([rows.repeat(len(choices), axis=0), np.tile(choices, len(rows))])
            instance = self.instance[rows]
            twice = (instance[:, :-1] == instance[:, -1:]) & (self.multiple[:chain] | multiple)
            rows = rows[~twice.any(axis=1)]
        return arcs.parent[rows]
