"""Histograms, and the tables that depend on a population only through one.

A histogram says how many of n members are in each of m states. It is numbered by its counts of all states but
the first, in the combinatorial number system. So those of fewer members come first, and of two states the
number is just the count of the second.
"""

import math

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets, ranges
from prmkb.graph.factors import finite, log, log_sum
from prmkb.model.aggregates import Fold


def histogram_count(members: float, states: int) -> float:
    """Return C(n + m - 1, m - 1), or about 1e300 if that is less."""
    logs = math.lgamma(members + states) - math.lgamma(members + 1) - math.lgamma(states)
    return float(round(math.exp(min(logs, 690.0))))


def histograms(members: int, states: int) -> Ints:
    """Return all of them in order, a row for each."""
    sums = np.full((1, 1), members)
    for _ in range(states - 1):  # the running sums of the counts, from the whole down
        choices = sums[:, 0] + 1
        sums = np.column_stack([ranges(0, choices), sums.repeat(choices, axis=0)])
    return np.roll(np.diff(sums, axis=1, prepend=0), 1, axis=1)


def place_values(members: int, states: int) -> Ints:
    """Row k has, for each sum of the counts of the states 1 to k + 1, what it adds to a histogram's
    number."""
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
    """Turn the derivatives by those products into the derivatives by w, all in logs. It holds at zeros."""
    products, zeros = _without_zeros(exponents, logs)
    products, found = products + adjoints, np.empty(logs.shape)
    for x, row in enumerate(logs):
        terms = products - finite(row) + log(exponents[:, x, None])
        found[x] = log_sum(np.where(zeros == (row == -np.inf), terms, -np.inf))
    return found


def _without_zeros(exponents: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """Return the products of the other weights, and how many zeros each goes without."""
    zero = logs == -np.inf
    products = np.einsum("hx,xs->hs", exponents, finite(logs))
    return products, np.einsum("hx,xs->hs", exponents, 1.0 * zero) if zero.any() else np.zeros((1, 1))


class HistogramFold(Fold):
    """An aggregate whose result is the number of its inputs' histogram."""

    def __init__(self, states: int) -> None:
        self.function, self.operation = "count", np.add
        self.leaves = np.eye(states, dtype=np.int64)[:, 1:]
        self.start = np.zeros(states - 1, np.int64)

    def clip(self, states: Ints) -> Ints:
        return states

    def finish(self, states: Ints, inputs: int) -> Ints:
        return numbers_of(np.pad(states, ((0, 0), (1, 0))))
