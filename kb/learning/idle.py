"""The part of a table of cases' expected counts that says nothing.

A variable is *idle* in a case if neither it nor any descendant has a finding there. All cases share one plan,
so the E-step still counts it, in just the shares that its table has. Those counts only look like data.
To count them apart, each such variable gets a further parent: a switch, which a case sets where it is idle.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, float_totals, offsets, ranges
from prmkb.base.graph_kernels import reachable
from prmkb.graph import editing
from prmkb.graph.network import Arcs, GroundNetwork


def idle_in(network: GroundNetwork, filled: Bools) -> Bools:
    """Mark [variable, case] where it is idle, given likewise where it has a finding."""
    cases = filled.shape[1]
    bounds = offsets(np.tile(np.diff(network.arc_bounds), cases))
    parents = np.add.outer(np.arange(cases) * len(network), network.arcs.parent).ravel()
    seeds = (filled.T | network.undirected).ravel()
    return ~reachable(seeds, bounds, parents).reshape(cases, -1).T


class Switched:
    """A network in which some variables have a switch as their first parent, and so their table twice."""

    def __init__(self, network: GroundNetwork, places: Ints) -> None:
        self._cells = len(network.tables.probs)
        used, which = np.unique(network.table[places], return_inverse=True)
        cells = np.diff(network.tables.starts)[used].repeat(2)
        self._original = ranges(network.tables.starts[used].repeat(2), cells)
        """For each cell of the doubled tables, the cell that it copies."""
        self._is_idle = np.tile([False, True], len(used)).repeat(cells)

        network, self.switches = editing.with_variables(network, np.full(len(places), 2), places)
        added = self.probs(network.tables.probs)[self._cells :]
        network, tables = editing.with_tables(network, np.append(2 * cells[::2], 2), added)
        network = editing.with_families(network, self.switches, tables[-1])
        unread, arcs = np.full(len(places), -1), network.arcs_into(places)
        arcs = Arcs(places, unread, self.switches, unread) + replace(arcs, child=places[arcs.child])
        self.network = editing.with_families(network, places, tables[which], arcs)

    def probs(self, probs: Floats) -> Floats:
        """Return the cells of all its tables, given those of the original network."""
        return np.concatenate([probs, probs[self._original], [0.5, 0.5]])

    @staticmethod
    def likelihoods(idle: Bools) -> Floats:
        """Return a row for each state of each switch, from the marks [switch, case]."""
        return np.stack([~idle, idle], axis=1).reshape(-1, idle.shape[1]).astype(float)

    def idle_counts(self, counts: Floats) -> Floats:
        """Return for each cell of the original tables its count with the switch set."""
        doubled = counts[self._cells :][: len(self._original)]
        return float_totals(self._original[self._is_idle], doubled[self._is_idle], self._cells)
