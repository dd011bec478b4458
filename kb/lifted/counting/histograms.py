"""Histograms, and the tables that depend on a population only through one.

A histogram says how many of n members are in each of m states. It is numbered by its counts of all states but
the first, in the combinatorial number system. So those of fewer members come first, and of two states the
number is just the count of the second.
"""

import math

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets, ranges
from prmkb.graph.factors import finite, log, log_sum
from prmkb.model.aggregate_functions import Combiner


def histogram_count(members: float, states: int) -> float:
    """Return how many histograms n members with m states have: C(n + m - 1, m - 1), capped near 1e300."""
    logs = math.lgamma(members + states) - math.lgamma(members + 1) - math.lgamma(states)
    return float(round(math.exp(min(logs, 690.0))))


def histograms(members: int, states: int) -> Ints:
    """Return every histogram of so many members and states as a row, in the order of their numbers."""
    sums = np.full((1, 1), members)
    for _ in range(states - 1):  # the running sums of the counts, from the whole down
        choices = sums[:, 0] + 1
        sums = np.column_stack([ranges(0, choices), sums.repeat(choices, axis=0)])
    return np.roll(np.diff(sums, axis=1, prepend=0), 1, axis=1)


def place_values(members: int, states: int) -> Ints:
    """Return v[k, s] = C(s + k, k + 1). The number of a histogram h is Σ_k v[k, h_1 + ... + h_(k+1)]."""
    rows = [np.arange(members + 1)]
    for _ in range(states - 2):
        rows.append(offsets(rows[-1][1:]))
    return np.array(rows[: states - 1], np.int64).reshape(states - 1, members + 1)


def numbers_of(counts: Ints) -> Ints:
    """Return the number of each row's histogram."""
    sums = counts[:, 1:].cumsum(axis=1)
    values = place_values(int(sums.max(initial=0)), counts.shape[1])
    return values[np.arange(sums.shape[1]), sums].sum(axis=1)


def log_factorials(last: int) -> Floats:
    """Return ln k! for each k from 0 to `last`."""
    return np.fromiter(map(math.lgamma, range(1, last + 2)), float, last + 1)


def log_arrangements(counts: Ints) -> Floats:
    """Return for each row ln of the multinomial coefficient: the ways to give its states to the members."""
    members = counts.sum(axis=1)
    factorials = log_factorials(int(members.max(initial=0)))
    return factorials[members] - factorials[counts].sum(axis=1)


def log_powers(exponents: Floats, logs: Floats) -> Floats:
    """Return ln Π_x w[x, s] ^ exponents[h, x] for each h and s, from ln w. Zero to the power zero is one."""
    products, zeros = _without_zeros(exponents, logs)
    return np.where(zeros > 0, -np.inf, products)


def power_adjoints(exponents: Floats, logs: Floats, adjoints: Floats) -> Floats:
    """Reverse pass of `log_powers`: from ln dZ/dt for its table t, return ln dZ/dw.

    dZ/dw[x, s] = Σ_h dZ/dt[h, s] · exponents[h, x] · t[h, s] / w[x, s]. Nothing is divided, so it holds where
    w is zero too.
    """
    products, zeros = _without_zeros(exponents, logs)
    products, found = products + adjoints, np.empty(logs.shape)
    for x, row in enumerate(logs):
        terms = products - finite(row) + log(exponents[:, x, None])
        # A term counts if the weight that is taken out was its only zero, or if it has none.
        own_zeros = np.where(row == -np.inf, 1, 0)
        found[x] = log_sum(np.where(zeros == own_zeros, terms, -np.inf))
    return found


def _without_zeros(exponents: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """Return ln Π_x w[x, s] ^ exponents[h, x] over the weights that are not zero, and the sum of the
    exponents of those that are."""
    zero = logs == -np.inf
    products = np.einsum("hx,xs->hs", exponents, finite(logs))
    return products, np.einsum("hx,xs->hs", exponents, zero.astype(float)) if zero.any() else np.zeros((1, 1))


class HistogramFold(Combiner):
    """An aggregate whose result is the number of its inputs' histogram."""

    def __init__(self, states: int) -> None:
        self.function, self.operation = "count", np.add
        self.leaves = np.eye(states, dtype=np.int64)[:, 1:]
        self.start = np.zeros(states - 1, np.int64)

    def clip(self, states: Ints) -> Ints:
        return states

    def finish(self, states: Ints, inputs: int) -> Ints:
        return numbers_of(np.pad(states, ((0, 0), (1, 0))))
