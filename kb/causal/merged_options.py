"""One table for a variable whose uncertain slot may be unset, so that its twin can be coupled to it.

Such a variable is stored as the copy of a *switch*, whose guard chooses between two *options*. Each option
has a table of the model, or is another switch. An action that turns the guard would make the variable jump to
an option that was drawn on its own. So here the switch takes over the parents of both:

    P(y | guard, a, b) = P_first(y | a) if the guard is false, else P_second(y | b)
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Ints, rows_alike
from prmkb.graph import editing
from prmkb.graph.network import Arcs, GroundNetwork


class Merged(NamedTuple):
    network: GroundNetwork
    copied: list[tuple[int, Ints]]
    """For each new table, the latest first: where it starts, and the cells that it copies."""


def merge_options(network: GroundNetwork, is_option: Bools, reached: Bools, twinned: Bools) -> Merged:
    """Give one table to each `twinned` variable that has a guard which an action has `reached`."""
    arcs, copied = network.arcs, list[tuple[int, Ints]]()
    inner = replace(network, arcs=arcs[is_option[arcs.parent]])
    is_switch = is_option & network.mark(inner.arcs.child)
    switches = np.flatnonzero(is_switch)
    turned = network.mark(switches[reached[arcs.parent[network.arc_bounds[switches]]]])
    lacks_table = editing.with_holders(network, is_option & editing.aggregates(network), is_option)
    is_holder = editing.with_holders(network, turned, is_option) & ~is_option & twinned & ~lacks_table
    pending = inner.ancestors(is_holder) & is_switch
    while pending.any():
        ready = np.flatnonzero(pending & ~network.mark(inner.arcs.child[pending[inner.arcs.parent]]))
        guard = editing.arcs_between(network.arcs.parent[network.arc_bounds[ready]], ready)
        first, second = (network.arcs.parent[network.arc_bounds[ready] + k] for k in (1, 2))
        table = np.empty(len(ready), np.int64)
        for rows in rows_alike(np.arange(len(ready)), network.table[first], network.table[second]):
            cells = _cells(network, first[rows[0]], second[rows[0]])
            copied.insert(0, (len(network.tables.probs), cells))
            network, number = editing.with_tables(
                network, np.array([len(cells)]), network.tables.probs[cells]
            )
            table[rows] = number
        parents = guard + _arcs_of(network, first, ready) + _arcs_of(network, second, ready)
        network = editing.with_families(network, ready, table, parents)
        pending[ready] = False
    holders = np.flatnonzero(is_holder)
    switch = network.arcs.parent[network.arc_bounds[holders]]
    network = editing.with_families(
        network, holders, network.table[switch], _arcs_of(network, switch, holders)
    )
    return Merged(network, copied)


def _cells(network: GroundNetwork, first: int, second: int) -> Ints:
    """Return for each cell of the table of a switch the cell that it copies from one of its two options."""
    starts, states = network.tables.starts, network.sizes[first]
    one, other = (
        np.arange(starts[k], starts[k + 1]).reshape(-1, states) for k in network.table[[first, second]]
    )
    return np.stack(np.broadcast_arrays(one[:, None], other[None])).ravel()


def _arcs_of(network: GroundNetwork, places: Ints, heirs: Ints) -> Arcs:
    """Return the arcs into some places, led to their `heirs` instead."""
    arcs = network.arcs_into(places)
    return replace(arcs, child=heirs[arcs.child], chain=np.full(len(arcs.child), -1))
