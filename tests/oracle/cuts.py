"""Minimal cut sets by their definition, from a table with the goal's value for each world of its causes."""

from itertools import combinations

import numpy as np


def cause_states(holds, priors):
    """A cause is the state that favours the goal or, if both can, the less likely. `holds` has an axis for
    each."""
    states = []
    for axis, prior in enumerate(priors):
        first, second = np.moveaxis(holds, axis, 0)
        favours = (first & ~second).any(), (second & ~first).any()
        states.append(int(prior[1] <= prior[0]) if all(favours) else int(not favours[0]))
    return states


def minimal_sets(holds, states):
    found = []
    for order in range(len(states) + 1):
        for chosen in map(set, combinations(range(len(states)), order)):
            world = tuple(state if axis in chosen else 1 - state for axis, state in enumerate(states))
            if holds[world] and not any(smaller <= chosen for smaller in found):
                found.append(frozenset(chosen))
    return found


def occurs(chosen, states):
    """Mark the worlds in which all of a set are present."""
    worlds = np.zeros([2] * len(states), bool)
    worlds[tuple(state if axis in chosen else slice(None) for axis, state in enumerate(states))] = True
    return worlds


def rows(holds, states, posterior):
    """Return the probability and the share of each minimal set."""
    goal, found = posterior[holds].sum(), {}
    for chosen in minimal_sets(holds, states):
        worlds = occurs(chosen, states)
        found[chosen] = posterior[worlds].sum(), posterior[worlds & holds].sum() / goal if goal else None
    return found


def fussell_vesely(holds, states, posterior):
    """Return for each cause the probability that some minimal set with it occurs, given the goal."""
    unions = np.zeros([len(states), *holds.shape], bool)
    for chosen in minimal_sets(holds, states):
        unions[list(chosen)] |= occurs(chosen, states)
    return [posterior[union & holds].sum() / posterior[holds].sum() for union in unions]
