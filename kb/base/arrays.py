"""Whole-array idioms that stand in for loops over instances, variables and factors.

A list of lists is *ragged*: one flat array, and the `bounds` at which each list starts and the last one ends.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.array_types import Bools, Floats, Ints, Texts
from prmkb.base.graph_kernels import components
from prmkb.base.hash_kernels import factorize_lists, hash_lists

__all__ = ["Bools", "Floats", "Ints", "Texts", "components", "factorize_lists"]

NO_INTS: Ints = np.zeros(0, np.int64)
NO_FLOATS: Floats = np.zeros(0)
NO_BOOLS: Bools = np.zeros(0, bool)


def offsets(counts: Ints | Bools) -> Ints:
    """Return the bounds of consecutive runs of these lengths: [2, 0, 1] gives [0, 2, 2, 3]."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def owners(counts: Ints) -> Ints:
    """Return the run that each item belongs to: [2, 0, 1] gives [0, 0, 2]."""
    return np.arange(len(counts)).repeat(counts)


def ranges(starts: Ints | int, counts: Ints) -> Ints:
    """Return range(start, start + count) for each pair, joined."""
    firsts = offsets(counts)
    items = (starts - firsts[:-1]).repeat(counts)
    items += np.arange(firsts[-1])
    return items


def run_starts(values: NDArray[np.generic]) -> Bools:
    """Mark each item that differs from the one before it."""
    first = np.empty(len(values), bool)
    first[:1], first[1:] = True, values[1:] != values[:-1]
    return first


def places_in_runs(values: NDArray[np.generic]) -> Ints:
    """Count from zero within each run of equal values: [7, 7, 3] gives [0, 1, 0]."""
    index = np.arange(len(values))
    return index - np.maximum.accumulate(np.where(run_starts(values), index, 0))


def distinct(values: Ints) -> Ints:
    """Return the sorted distinct values. Several times faster than `np.unique`, which hashes."""
    if len(values) < 2:
        return values
    ordered = values if len(values) > 1000 and (values[1:] >= values[:-1]).all() else np.sort(values)
    return ordered[run_starts(ordered)]


def pack_pairs(first: Ints, second: Ints) -> Ints:
    """Return one number for each pair, which sorts as the pair does. `second` must be from 0 to 2^32 - 1."""
    return first << 32 | second


def unpack_pairs(pairs: Ints) -> tuple[Ints, Ints]:
    """Return the first and the second number of each pair that `pack_pairs` made."""
    return pairs >> 32, pairs & 0xFFFFFFFF


def marks(count: int, *groups: Ints) -> Bools:
    """Return `count` flags, of which those in `groups` are set."""
    marked = np.zeros(count, bool)
    for group in groups:
        marked[group] = True
    return marked


def places(ordered: Ints, numbers: Ints) -> Ints:
    """Return where each of `numbers` is among distinct `ordered` ones, or -1."""
    if not len(ordered) or not len(numbers):
        return np.full(len(numbers), -1)
    low, high = int(ordered[0]), int(ordered[-1])
    if high - low < 4 * len(numbers) and low <= numbers.min() and numbers.max() <= high:
        if high - low + 1 == len(ordered):
            return numbers - low
        table = np.full(high - low + 1, -1)
        table[ordered - low] = np.arange(len(ordered))
        return table.take(numbers - low if low else numbers)
    found = ordered.searchsorted(numbers)
    return np.where(ordered.take(found, mode="clip") == numbers, found, -1)


def among(numbers: Ints, others: Ints) -> Bools:
    """Mark the `numbers` that are in `others`, like `np.isin`, whose first call spends 15 ms on an import."""
    return places(distinct(others), numbers) >= 0


def factorize(keys: Ints) -> tuple[Ints, Ints]:
    """Number the distinct keys in sorted order. Return each item's number, and each number's first item.

    [7, 3, 7] gives ([1, 0, 1], [1, 0]).
    """
    if (keys[1:] >= keys[:-1]).all():
        opens = run_starts(keys)
        return opens.cumsum() - 1, np.flatnonzero(opens)
    number, first = factorize_rows(keys)
    order = np.argsort(keys[first])
    return inverse(order)[number], first[order]


def factorize_rows(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Number the distinct rows of some columns in the order in which they first occur.

    Return each row's number, and each number's first row.
    """
    rows = joined_rows(*columns)
    return factorize_lists(np.arange(0, len(rows) + 1, len(columns)), rows)


def number_pairs(first: Ints, second: Ints | Bools) -> tuple[Ints, Ints]:
    """Like `factorize_rows` for two columns from zero up, in no fixed order. It is quick for small
    numbers."""
    seconds = int(second.max(initial=0)) + 1
    pairs = (int(first.max(initial=0)) + 1) * seconds
    if pairs > 16 * len(first):
        return factorize_rows(first, second)
    keys = first * seconds
    keys += second
    example = np.full(pairs, -1)
    example[keys] = np.arange(len(keys))
    used = example >= 0
    return (used.cumsum() - 1).take(keys), example[used]


def factorize_records(bounds: Ints, *columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Like `factorize_rows`, for lists of rows: list k has the rows from bounds[k] to bounds[k + 1]."""
    return factorize_lists(bounds * len(columns), joined_rows(*columns))


def joined_rows(*columns: NDArray[Any]) -> Ints:
    """Lay the rows of some columns end to end. A float stands as its bits."""
    rows = np.empty((len(columns[0]), len(columns)), np.int64)
    for k, column in enumerate(columns):
        rows[:, k] = (column + 0.0).view(np.int64) if column.dtype == np.float64 else column
    return rows.reshape(-1)


def dot(left: NDArray[Any], right: NDArray[Any]) -> float:
    """Return Σ left · right without BLAS, whose rounding depends on the processor and whose threads spin."""
    return float(np.multiply(left, right, dtype=float).sum())


def inverse(order: Ints) -> Ints:
    """Return the place of each item in a permutation."""
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(len(order))
    return place


def totals(group: Ints, values: Ints | Bools, groups: int) -> Ints:
    """Add up whole numbers by group."""
    sums = np.zeros(groups, np.int64)
    np.add.at(sums, group, values.astype(np.int64, copy=False))
    return sums


def float_totals(group: Ints, values: Floats, groups: int) -> Floats:
    return np.bincount(group, values, groups).astype(np.float64, copy=False)


def size_of(*records: object) -> int:
    """Return the bytes of the arrays that are fields of some records."""
    fields = (field for record in records for field in vars(record).values())
    return sum(field.nbytes for field in fields if isinstance(field, np.ndarray))


def noise(numbers: Ints) -> Floats:
    """Hash each number to a float in [0, 1) that looks random, and is the same on every run."""
    return hash_lists(np.arange(len(numbers) + 1), numbers) / 2.0**56


def rows_alike(rows: Ints, *columns: Ints | Bools) -> Iterator[Ints]:
    """Yield some rows in sets that agree in all the columns. Each set keeps their order."""
    if len(rows):
        kind, _ = factorize_rows(*(column[rows] for column in columns))
        yield from np.split(rows[np.argsort(kind, kind="stable")], np.bincount(kind).cumsum()[:-1])
