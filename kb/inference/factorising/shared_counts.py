"""Thresholds of rules that count the same inputs: [x_1 + ... + x_n >= k] becomes [T >= k], for one tally T.

Side by side, m thresholds have the product of their running states. The tally has only those of the highest.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Ints, factorize_records, factorize_rows, offsets
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork

MIN_THRESHOLDS = 3
"""Two thresholds, which is what one equality takes, are cheap enough side by side."""


def with_shared_counts(network: GroundNetwork) -> tuple[GroundNetwork, Ints] | None:
    """Add a tally for each set of inputs that several thresholds read, or return None if there is none.

    Also return for each place the original variable that it is there for.
    """
    definitions = network.definitions
    threshold_of = {
        number: function.state
        for number, function in definitions.functions.items()
        if function.function == "atleast" and definitions.first_gate <= number < editing.ADDED_DEFINITIONS
    }
    if len(threshold_of) < MIN_THRESHOLDS:
        return None
    numbers, thresholds = np.array(sorted(threshold_of.items())).T
    gates = np.flatnonzero(network.defined_by(numbers))
    group = _by_inputs(network, gates)
    is_shared = np.bincount(group)[group] >= MIN_THRESHOLDS
    if not is_shared.any():
        return None
    gates = gates[is_shared]
    group, first = factorize_rows(group[is_shared])
    threshold = thresholds[numbers.searchsorted(network.tables.definition[network.table[gates]])]
    states = np.zeros(len(first), np.int64)
    np.maximum.at(states, group, threshold + 1)

    wider, tallies = editing.with_variables(network, states, like=gates[first])
    wider, counting = _with_functions(wider, "count", np.ones_like(states), np.full(len(states), 2), states)
    wider, testing = _with_functions(wider, "atleast", threshold, states[group], np.full(len(gates), 2))
    inputs = network.arcs_into(gates[first])
    arcs = replace(inputs, child=tallies[inputs.child]) + editing.arcs_between(tallies[group], gates)
    wider = editing.with_families(wider, np.append(tallies, gates), np.append(counting, testing), arcs)
    return wider, np.append(np.arange(len(network)), gates[first])


def _by_inputs(network: GroundNetwork, gates: Ints) -> Ints:
    """Number the gates, alike if they have the same inputs."""
    arcs = network.arcs_into(gates)
    arcs = arcs[np.lexsort((arcs.parent, arcs.child))]
    bounds = offsets(np.bincount(arcs.child, minlength=len(gates)))
    return factorize_records(bounds, arcs.parent, arcs.conversion)[0]


def _with_functions(
    network: GroundNetwork, function: str, state: Ints, inputs: Ints, results: Ints
) -> tuple[GroundNetwork, Ints]:
    """Add the distinct aggregates that some rows describe, and return the table of each row."""
    kind, first = factorize_rows(state, inputs, results)
    first_table = len(network.tables.cpt)
    for row in first.tolist():
        network, _ = editing.with_function(
            network, function, int(state[row]), inputs=int(inputs[row]), results=int(results[row])
        )
    return network, first_table + kind
