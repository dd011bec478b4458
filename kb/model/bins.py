"""Bins: the numbers that the states of a variable stand for.

A bin is (least, greatest), both included. An open end is held as the next float inside it, so that one
comparison serves `[0;40[`, `(0, 40]` and a single value alike.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

Bin = tuple[float, float]

_NUMBER = r"[+-]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?|(?i:inf(?:inity)?))"
INTERVAL = re.compile(rf"[\[\](] *+{_NUMBER} *+[,;_] *+{_NUMBER} *+[\[\])]")
"""As pandas, R and aGrUM write one: `(0, 40]`, `[0,40)`, `[0_40)`, `[0;40[`."""


def bin_of(label: str) -> Bin | None:
    """Return the bin that a label spells, if it is an interval."""
    if not INTERVAL.fullmatch(label):
        return None
    low, high = map(float, re.split("[,;_]", label[1:-1]))
    least = low if label[0] == "[" else _step(low, math.inf)
    greatest = high if label[-1] == "]" else _step(high, -math.inf)
    return least, greatest


def spelt_bins(labels: Sequence[str]) -> tuple[Bin, ...]:
    """Return the bins of labels that are all intervals and do not overlap; otherwise none."""
    bins = []
    for label in labels:
        if (found := bin_of(label)) is None:
            return ()
        bins.append(found)
    return tuple(bins) if are_disjoint(bins) else ()


def are_disjoint(bins: Sequence[Bin]) -> bool:
    """Say whether each bin holds a number, and no number is in two."""
    return all(low <= high for low, high in bins) and all(a[1] < b[0] for a, b in pairwise(sorted(bins)))


def interval_labels(bounds: Sequence[float]) -> list[str]:
    """Return the intervals between ascending or descending bounds, such as `[0;5[` and `[5;9]`.

    Each holds its lower end, and the highest also its upper end. A repeated bound is a bin of that one value.
    """
    if bounds and bounds[0] > bounds[-1]:
        return interval_labels(bounds[::-1])[::-1]
    labels = []
    for k, (low, high) in enumerate(pairwise(bounds)):
        left = "]" if k and bounds[k - 1] == low else "["
        right = "]" if low == high or k == len(bounds) - 2 else "["
        labels.append(f"{left}{number_label(low)};{number_label(high)}{right}")
    return labels


def bounds_of(bins: Sequence[Bin]) -> list[float]:
    """Return the ascending bounds whose `interval_labels` spell exactly these bins; otherwise none."""
    bounds = [*(low for low, _ in bins), bins[-1][1]] if bins else []
    rising = all(low < high for low, high in pairwise(bounds))
    return bounds if rising and spelt_bins(interval_labels(bounds)) == tuple(bins) else []


def number_label(value: float) -> str:
    """Return the shortest decimal that reads back as the number, without an exponent."""
    # Adding zero turns -0.0 into 0.0.
    return np.format_float_positional(value + 0.0, trim="-")


def _step(end: float, towards: float) -> float:
    return math.nextafter(end, towards) if math.isfinite(end) else end
