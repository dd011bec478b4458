"""An expected sum as a probability, so that the ordinary passes give it and its derivatives.

Each term g gets a *coin*, which comes up with probability ε · g. Then P(some coin of a group comes up) is
ε · E[Σ g] + O(ε²), and with ε = 1e-30 the second part is far below the last digit of the first. This is the
expectation semiring, with the aggregate's tree carrying the second number of each pair.

No approximation would meet so rare an event. For one, a coin is picked at random instead (Cooper, 1988).
"""

import numpy as np

from prmkb.base.arrays import Floats, Ints, places_in_runs
from prmkb.engine.editing import (
    arcs_between,
    with_families,
    with_function,
    with_table,
    with_tables,
    with_variables,
)
from prmkb.graph.network import GroundNetwork

UP = 1
"""The state of a coin that has come up."""


def unit(exact: bool) -> float:
    """Return the probability that a coin comes up if its term is 1. No term is larger."""
    return 1e-30 if exact else 0.5


def with_totals(
    network: GroundNetwork, coins: Ints, group: Ints, like: Ints, exact: bool
) -> tuple[GroundNetwork, Ints, Floats]:
    """Add a two-state variable for each group of coins, which all have equally many states.

    Return the network, those variables, and for each what turns P(its second state) into E[Σ g].
    """
    states = int(network.sizes[coins].max(initial=2))
    network, totals = with_variables(network, np.full(len(like), 2), like)
    network, exists = with_function(network, "exists", UP, states, 2)
    if exact or not len(coins):
        network = with_families(network, totals, exists, arcs_between(coins, totals[group]))
        return network, totals, np.full(len(like), 1 / unit(exact))
    order = np.argsort(group, kind="stable")
    coins, group, counts = coins[order], group[order], np.bincount(group, minlength=len(like))
    position = places_in_runs(group)
    network, picked = with_variables(network, np.full(len(coins), 2), coins)
    # Link j of a chain takes its own coin with probability 1 / (j + 1), and else the link before it.
    share = 1 / np.arange(1, counts.max() + 1)[:, None, None]
    up = share * (np.arange(states) == UP)[:, None] + (1 - share) * np.arange(2)
    values = np.stack([1 - up, up], axis=-1)
    cells = np.append(2 * states, np.full(len(values) - 1, 4 * states))
    network, tables = with_tables(network, cells, np.append(values[0, :, 0], values[1:]))
    later = np.flatnonzero(position)
    arcs = arcs_between(np.append(coins, picked[later - 1]), np.append(picked, picked[later]))
    network = with_families(with_families(network, totals, exists), picked, tables[position], arcs)
    last = position == counts[group] - 1
    return with_table(network, totals[group[last]], np.eye(2), picked[last]), totals, counts / unit(exact)
