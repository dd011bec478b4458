"""Every aggregate by a *combiner*: result = finish(leaf(x_1) ⊕ ... ⊕ leaf(x_n)).

Each input's state becomes a vector of whole numbers, its *leaf*. The operation ⊕ is a sum or a maximum, so
inputs combine in any order. A partial result is a *running state*: for `count`, the number of matches so far.
"""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.errors import PrmkbError
from prmkb.model.records import Function, Type

MAX_SCALED_VALUE = 2**38
"""Leaves room in 64 bits for a sum over 16 million inputs."""
LOG_OF_ZERO = -1e6
"""Its exponential is exactly zero, and unlike -inf it can be multiplied by a count of zero."""


class Combiner:
    """The leaves, operation and finish of one aggregate function. Running states are the rows of an array."""

    def __init__(self, function: Function, state: int | None, inputs: Type, result: Type) -> None:
        self.function, self.results = function, len(result.labels)
        positions = np.arange(len(inputs.labels))
        if function in ("exists", "forall", "count"):
            # `forall` counts the inputs that are in another state.
            counted = positions != state if function == "forall" else positions == state
            self.values = counted.astype(np.int64)
            self.edges = np.arange(self.results - 1 if function == "count" else 1)
        elif function in ("xor", "atleast"):
            self.values, self.edges = positions, np.array([0 if state is None else state - 1])
        else:
            self.values, self.edges = _scale(inputs, result)
        self.leaves = _leaves(function, self.values)
        """The running state of one input, by its state."""
        self.operation = np.maximum if function in ("min", "max", "amplitude") else np.add
        self.start: Ints = np.zeros(self.leaves.shape[1], np.int64)
        """The running state of no inputs."""
        if self.operation is np.maximum:
            self.start = self.leaves.min(axis=0)

    def clip(self, states: Ints) -> Ints:
        """Merge totals that are past the result's last value, if no later input can bring them back."""
        if self.operation is np.maximum or self.function == "median":
            return states
        if self.function == "xor":
            return states % 2
        if self.values.min() >= 0:
            return np.minimum(states, max(self.edges[-1] + 1, 0))
        return np.maximum(states, min(self.edges[0], 0)) if self.values.max() <= 0 else states

    def combine(self, left: Ints, right: Ints) -> Ints:
        """Return the state for each pair of a row of `left` and one of `right`, which varies fastest."""
        return self.clip(self.operation(left[:, None], right[None]).reshape(-1, left.shape[1]))

    def finish(self, states: Ints, inputs: int) -> Ints | Floats:
        """Return the position in the result type for each running state over this many inputs."""
        if inputs == 0 and self.function in ("min", "max", "median"):
            return np.full(len(states), self.results - 1 if self.function == "min" else 0)
        if self.function == "median":
            middles = (self.values[(states <= rank).sum(axis=1)] for rank in ((inputs - 1) // 2, inputs // 2))
            value = sum(middles, np.zeros(1, np.int64)) // 2
        elif inputs == 0:
            value = np.zeros(len(states), np.int64)
        elif self.function == "min":
            value = -states.sum(axis=1)
        else:
            value = states.sum(axis=1)
        position = np.searchsorted(self.edges, value)
        return 1 - position if self.function == "forall" else position


def _leaves(function: Function, values: Ints) -> Ints:
    """Return a row for each state of an input. A minimum is minus the maximum of the negated values."""
    column = values[:, None]
    if function == "min":
        return -column
    if function == "amplitude":
        return np.hstack([column, -column])
    if function == "median":  # the sum then says how many inputs are at most each state but the last
        positions = np.arange(len(values))
        return (positions[:, None] <= positions[:-1]).astype(np.int64)
    return column


def strongest_of(function: str, result: Type) -> Combiner:
    """Return the combiner that picks the strongest of the states drawn for a `noisy_max` or a `noisy_min`."""
    ranks = Type(result.name, result.labels)
    return Combiner("min" if function == "noisy_min" else "max", None, ranks, ranks)


class NoisyFold(Combiner):
    """A noisy-MAX whose running state is how many inputs draw from each distinct row of its table."""

    def __init__(self, rows: Floats, strongest_first: bool) -> None:
        self.function, self.results, self.operation = "count", rows.shape[1], np.add
        self._direction = -1 if strongest_first else 1
        logs = _log_at_most(rows[:, :: self._direction])
        self._log_leak, acts = logs[-1], logs[:-1, 0] < 0
        self._log_at_most, kind = np.unique(logs[:-1], axis=0, return_inverse=True)
        self.leaves = np.eye(len(self._log_at_most), dtype=np.int64)[kind]
        self.leaves[~acts] = 0
        self.start = np.zeros(self.leaves.shape[1], np.int64)

    def clip(self, states: Ints) -> Ints:
        return states

    def finish(self, states: Ints, inputs: int) -> Floats:
        """Return a distribution over the results for each running state."""
        logs = self._log_leak + states @ self._log_at_most
        shares = -np.expm1(-np.diff(logs, prepend=-np.inf).clip(min=0))
        return (np.exp(logs) * shares)[:, :: self._direction]


def _log_at_most(rows: Floats) -> Floats:
    """Return ln P(X <= state) for each row, accurate where P(X > state) is tiny, and never -inf."""
    at_most = np.cumsum(rows, axis=1)
    more = np.pad(np.cumsum(rows[:, :0:-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
    with np.errstate(divide="ignore"):
        return np.where(more < 0.5, np.log1p(-more.clip(max=1)), np.log(at_most)).clip(min=LOG_OF_ZERO)


def _scale(inputs: Type, result: Type) -> tuple[Ints, Ints]:
    """Scale the inputs' values to even whole numbers, so that sums and midpoints are exact.

    Return them, and on the same scale the largest value of each state of the result but the last.
    """
    numeric = inputs.kind != "labels" and result.kind != "labels"
    values = _values(inputs, numeric)
    scale = 2 * math.lcm(*(value.denominator for value in values))
    if numeric and result.kind == "real":
        edges = [math.ceil(Fraction(repr(bound)) * scale) - 1 for bound in result.bounds[1:-1]]
    else:  # to the nearest, and halves go down
        edges = [int(value * scale) + scale // 2 for value in _values(result, numeric)[:-1]]
    if max(map(abs, values)) * scale > MAX_SCALED_VALUE:
        message = f"the values of type {inputs.name} have too many digits to be aggregated exactly"
        raise PrmkbError(message, hint="round its bounds to ten digits or fewer.")
    edges = [max(-(2**62), min(edge, 2**62)) for edge in edges]
    return np.array([int(value * scale) for value in values]), np.array(edges)


def _values(kind: Type, numeric: bool) -> list[Fraction]:
    if numeric and kind.kind == "real":
        return [(low + high) / 2 for low, high in pairwise(_closed(kind.bounds))]
    return [Fraction(int(label) if numeric else position) for position, label in enumerate(kind.labels)]


def _closed(bounds: tuple[float, ...]) -> list[Fraction]:
    """Return the bounds with an open interval as wide as its neighbour, or else two wide."""
    ends = [Fraction(repr(bound)) for bound in bounds if math.isfinite(bound)]
    below, above = (ends[1] - ends[0], ends[-1] - ends[-2]) if len(ends) > 1 else (Fraction(2), Fraction(2))
    first = [ends[0] - below] if math.isinf(bounds[0]) else []
    last = [ends[-1] + above] if math.isinf(bounds[-1]) else []
    return [*first, *ends, *last]
