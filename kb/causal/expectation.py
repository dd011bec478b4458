"""An expected sum as a probability, so that the ordinary passes give it and its derivatives.

Each term g, a function of some variables with values from 0 to 1, gets an *indicator*: a new child of those
variables, which comes up with probability ε · g. Then P(some indicator comes up) = ε · E[Σ g] + O(ε²), and
with ε = 1e-30 the second part is far below the last digit of the first. This is the expectation semiring,
computed by a maximum over the indicators. Several sums can share the indicators, if each has a state of its
own.

Sampling would never meet so rare an event. So for an approximation ε is 1/2, and one of the n indicators is
picked at random: P(it comes up) = ε · E[Σ g] / n (Cooper, 1988).
"""

import numpy as np

from prmkb.base.arrays import Floats, Ints, places_in_runs
from prmkb.graph.editing import (
    arcs_between,
    with_families,
    with_function,
    with_table,
    with_tables,
    with_variables,
)
from prmkb.graph.network import GroundNetwork


def unit(exact: bool) -> float:
    """Return ε, the probability that an indicator comes up if its term is 1."""
    return 1e-30 if exact else 0.5


def with_totals(
    network: GroundNetwork, indicators: Ints, states: int, group: Ints, like: Ints, exact: bool
) -> tuple[GroundNetwork, Ints, Floats]:
    """Add a *total* for each `group` of indicators. Both have so many `states`, of which 0 is "not up".

    Return the network, the totals, and for each the scale s for which E[Σ g] = s · P(total = the state of g).
    Each total counts as belonging to the instance of the variable in `like`.
    """
    network, totals = with_variables(network, np.full(len(like), states), like)
    network, maximum = with_function(network, "max", None, states, states)
    if exact or not len(indicators):
        network = with_families(network, totals, maximum, arcs_between(indicators, totals[group]))
        return network, totals, np.full(len(like), 1 / unit(exact))
    order = np.argsort(group, kind="stable")
    indicators, group, counts = indicators[order], group[order], np.bincount(group, minlength=len(like))
    position = places_in_runs(group)
    network, picked = with_variables(network, np.full(len(indicators), states), indicators)
    # Link j of a chain takes its own indicator with probability 1 / (j + 1), and else the link before it.
    share = 1 / np.arange(1, counts.max() + 1)[:, None, None, None]
    same = np.eye(states)
    values = share * same[:, None] + (1 - share) * same
    cells = np.append(states**2, np.full(len(values) - 1, states**3))
    network, tables = with_tables(network, cells, np.append(same, values[1:]))
    later = np.flatnonzero(position)
    arcs = arcs_between(np.append(indicators, picked[later - 1]), np.append(picked, picked[later]))
    network = with_families(with_families(network, totals, maximum), picked, tables[position], arcs)
    last = position == counts[group] - 1
    return with_table(network, totals[group[last]], same, picked[last]), totals, counts / unit(exact)
