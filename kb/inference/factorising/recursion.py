"""Recursive rules as a network without cycles, in which every variable has its value in the least model."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints, components, distinct, offsets, run_starts
from prmkb.graph.factors import Scopes
from prmkb.graph.gates import AND, BASIC_GATES, OR
from prmkb.graph.network import Arcs, GroundNetwork
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.elimination.ordering import best_order
from prmkb.inference.factorising.equation_kernels import TRUE, Equations

MAX_STEPS = 5_000_000
"""Of the elimination, beyond ten for each input."""
ORDER_RUNS = 1e4
"""A bucket of the order stands for gates between all its pairs, so a better one is worth a long search."""
MAX_SEARCH = 0.02


def acyclic(network: GroundNetwork, needed: Ints | None = None) -> tuple[GroundNetwork, Ints] | TooWide:
    """Replace each cycle of rules by gates without a cycle, which are added after the network's variables.

    Also return for each place the original variable that it is there for. A variable of a cycle loses its
    table if nothing depends on it and it is not `needed`. By default all are.
    """
    system = _System(network)
    order, opens, rounds = system.components()
    steps = MAX_STEPS + 10 * len(system.inputs)
    solver = Equations(
        system.is_and, system.bounds, system.inputs, system.is_unknown, system.is_lagged, steps
    )
    if isinstance(found := solver.solve(order, opens, rounds), int):
        blamed = order[opens[found] : opens[found + 1]][-20:]
        return TooWide(Cost(np.inf, 2.0**73, 2.0**70), blamed, at_least=True)
    solved, gates = found
    owner = order[opens[gates[:, 3] + 1] - 1]
    rewired = _rewired(network, system, solved[:, 0], solved[:, 1], gates, owner)
    spare = np.append(system.unknown & (needed is not None), np.ones(len(owner), bool))
    seeds = ~spare | rewired.mark(rewired.findings.variable, NO_INTS if needed is None else needed)
    return rewired.only(rewired.ancestors(seeds)), np.append(np.arange(len(network)), owner)


class _System:
    """The equations of the variables that have a recursive input."""

    def __init__(self, network: GroundNetwork) -> None:
        arcs, first = network.arcs, network.definitions.first_gate
        definition = np.append(network.tables.definition, -1)[network.table]
        self.is_and: Bools = definition == first + BASIC_GATES.index(AND)
        self.unknown = network.mark(arcs.child[network.is_recursive])
        # A fact is an AND of nothing. Taking it for true at once keeps it out of every bucket.
        is_true = self.is_and & (np.diff(network.arc_bounds) == 0)
        is_true[arcs.child[is_true[arcs.parent] & self.unknown[arcs.child] & ~self.is_and[arcs.child]]] = True
        ours = self.unknown[arcs.child]
        order = np.flatnonzero(ours)[np.argsort(arcs.child[ours] << 32 | arcs.parent[ours], kind="stable")]
        self._child, parent = arcs.child[order], arcs.parent[order]
        self.bounds = offsets(np.bincount(self._child, minlength=len(network)))
        self.inputs = np.where(is_true[parent], TRUE, parent)
        self.is_unknown = network.is_recursive[order] & self.unknown[parent] & ~is_true[parent]
        self.is_unknown &= ~is_true[self._child]
        self.inputs[is_true[self._child]] = TRUE
        self._component = components(len(network), self._child[self.is_unknown], parent[self.is_unknown])
        self.is_lagged = self._lagged()

    def _lagged(self) -> Bools:
        """Mark the inputs that are read from the round before, so that the equations of a round are linear.

        Those are all but the first unknown input of each AND. Where that lags most of a component anyway, the
        first is lagged too, which leaves nothing to eliminate.
        """
        arcs = np.flatnonzero(self.is_unknown & self.is_and[self._child])
        lagged = np.zeros(len(self._child), bool)
        lagged[arcs[~run_starts(self._child[arcs])]] = True
        ors = np.bincount(self._component[self.unknown & ~self.is_and], minlength=len(self._component))
        lagged[arcs] |= (2 * self._sources(lagged) > ors)[self._component[self._child[arcs]]]
        return lagged

    def _sources(self, lagged: Bools) -> Ints:
        """Count in each component the variables that are read with a lag."""
        return np.bincount(self._component[distinct(self.inputs[lagged])], minlength=len(self._component))

    def components(self) -> tuple[Ints, Ints, Ints]:
        """Return the unknowns in order of elimination, and the bounds and rounds of connected components."""
        count, linear = len(self._component), self.is_unknown & ~self.is_lagged
        child, parent = self._child[linear], self.inputs[linear]
        read = np.arange(count)  # an AND is only a link between two ORs
        read[child[self.is_and[child]]] = parent[self.is_and[child]]
        for _ in range(count.bit_length()):
            read = read[read]
        ends = np.column_stack([child, read[parent]])[~self.is_and[child] & (child != read[parent])]
        scopes = Scopes(np.arange(0, ends.size + 1, 2), ends.ravel())
        order = best_order(
            np.full(count, 2), scopes, np.zeros(count, bool), runs=ORDER_RUNS, max_search=MAX_SEARCH
        )
        rank = np.zeros(count, np.int64)
        rank[order.variables] = np.arange(len(order.variables))
        # The two directions of parallel links must add up in one order, or their gates would differ.
        known = ~self.is_unknown & self.is_and[self._child]
        rank[self._child[known]] = self.inputs[known]
        unknown = np.flatnonzero(self.unknown)
        unknown = unknown[np.lexsort((rank[unknown], ~self.is_and[unknown], self._component[unknown]))]
        opens = np.flatnonzero(run_starts(self._component[unknown]))
        rounds = self._sources(self.is_lagged)[self._component[unknown[opens]]] + 1
        return unknown, np.append(opens, len(unknown)), rounds


def _rewired(
    network: GroundNetwork, system: _System, solved: Ints, values: Ints, gates: Ints, owner: Ints
) -> GroundNetwork:
    """Add the gates, and let each solved variable be its value: an OR of that node, or a gate of nothing."""
    definitions, tables, arcs = network.definitions, network.tables, network.arcs
    conversion = np.full(len(network) + len(gates), -1)
    read = system.unknown[arcs.child]
    conversion[arcs.parent[read]] = arcs.conversion[read]
    kinds = np.array([BASIC_GATES.index(OR), BASIC_GATES.index(AND)])
    wider = network.with_variables(np.full(len(gates), 2), owner)
    wider.tables = tables.with_empty(definitions.first_gate + kinds)
    wider.table[len(network) :] = len(tables.cpt) + gates[:, 0]
    wider.table[solved] = len(tables.cpt) + (values == TRUE)
    kept = arcs[~network.mark(solved)[arcs.child]]
    child = np.concatenate([solved[values >= 0], (len(network) + np.arange(len(gates))).repeat(2)])
    parent = np.append(values[values >= 0], gates[:, 1:3])
    chain = definitions.gate_chains(kinds[wider.table[child] - len(tables.cpt)])
    every = replace(kept, chain=kept.chain - network.is_recursive[~network.mark(solved)[arcs.child]])
    every += Arcs(child, chain, parent, conversion[parent])
    return replace(wider, arcs=every[np.argsort(every.child, kind="stable")])
