"""The default estimate of a `?` table: a row with little data leans on what the data says with fewer parents.

With K states, Laplace's estimate adds K cases to a row, one for each state. Here a row of N cases spreads the
share FEW / (FEW + N) of those as m instead, which is the same estimate for that row without one of its
parents, and so on until none is left. This is interpolated smoothing (MacKay and Peto, 1995), but that each
row has its own order: it first leaves out the parent whose state, on its own, says least about the attribute.
So a state that the data lacks is left out first, and the row keeps its other parents.

An equal count is a larger part of a smaller row, so seeing a state that the data lacks would speak for the
rarer parents. Such a state therefore loses its equal counts, and a rare one loses most. In their place, one
case of each state is spread over the rows in proportion to their counts. Without parents, that is Laplace's
estimate.
"""

from itertools import groupby

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.graph.factors import log

FEW = 10.0
"""With so many cases, a row or a state is halfway from unseen to well known."""
DIGITS = 6


def backed_off(counts: Floats) -> Floats:
    """Return P(state | parents) from counts[state of each parent..., state], which are not all zero."""
    order, states = _least_telling_first(counts), counts.shape[-1]
    pooled = counts + counts.sum(axis=-1, keepdims=True) / counts.sum()

    # To leave a parent out of some rows is to give them the counts of all its states together.
    steps, pooled_state = [], dict[int, int]()
    for axis, chosen in order:
        view = np.moveaxis(pooled, axis, 0)
        steps.append((axis, chosen, view[chosen]))
        view[chosen] = view[pooled_state[axis]] if axis in pooled_state else view.sum(axis=0)
        pooled_state[axis] = chosen[0]

    probs = pooled / pooled.sum(axis=-1, keepdims=True)
    equal = _how_known(counts.reshape(-1, states).sum(axis=0))
    for axis, chosen, own in reversed(steps):
        view = np.moveaxis(probs, axis, 0)
        known = _how_known(own.sum(axis=-1, keepdims=True))
        weights = own + known * equal + (1 - known) * states * view[chosen]
        view[chosen] = weights / weights.sum(axis=-1, keepdims=True)
    return probs


def _how_known(cases: Floats) -> Floats:
    return cases / (cases + FEW)


def _least_telling_first(counts: Floats) -> list[tuple[int, list[int]]]:
    """Return all states of all parents in order, as runs of (parent, states).

    A state tells Σ n ln(n / the count that the overall shares would give). Of equal ones the rarer is first.
    """
    shares = counts.reshape(-1, counts.shape[-1]).sum(axis=0) / counts.sum()
    ranked: list[tuple[float, float, int, int]] = []
    for axis, size in enumerate(counts.shape[:-1]):
        own = np.moveaxis(counts, axis, 0).reshape(size, -1, len(shares)).sum(axis=1)
        cases = own.sum(axis=1)
        expected = np.outer(cases, shares)
        ratio = np.divide(own, expected, out=np.ones_like(own), where=(own > 0) & (expected > 0))
        told = (own * log(ratio)).sum(axis=1).round(DIGITS)
        ranked += zip(told.tolist(), cases.tolist(), [axis] * size, range(size), strict=True)
    runs = groupby(sorted(ranked), key=lambda each: each[2])
    return [(axis, [state for *_, state in run]) for axis, run in runs]
