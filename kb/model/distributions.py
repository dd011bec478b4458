"""The checks that rows of numbers are probability distributions, or weights."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import offsets
from prmkb.errors import Location, PrmkbError, listing, warn

ALLOWED_MISS = 0.01
SILENT_MISS = 1e-6
# In binary, 1 - 0.9 - 0.1 is just below 0, and three times 0.33 misses 1 by just over 0.01.
ROUNDING = 1e-12


def normalise(
    values: NDArray[np.float64], describe: Callable[[int], tuple[str, Location]]
) -> NDArray[np.float64]:
    """Return `values`, of shape [rows, states], with each row divided by its sum.

    A value outside [0, 1], or a sum that misses 1 by more than rounding explains, is an error. Sums that miss
    by more than 1e-6 give one warning. `describe(row)` names a row's distribution and gives its place.
    """
    in_range = (values >= -ROUNDING) & (values <= 1 + ROUNDING)
    if not in_range.all():
        row, state = np.argwhere(~in_range)[0].tolist()
        name, place = describe(row)
        raise _out_of_range(float(values[row, state]), name, place)

    probs = np.maximum(values, 0.0)
    totals = probs.sum(axis=1, keepdims=True)
    misses = np.abs(totals - 1) - ROUNDING
    if misses.max(initial=0) > SILENT_MISS:
        refused = ~within_rounding(probs)
        row = int((refused if refused.any() else misses).argmax())
        name, place = describe(row)
        message = f"the probabilities of {name} sum to {totals[row, 0]:.10g}, not 1"
        if refused[row]:
            terms = listing([f"{prob:.10g}" for prob in probs[row]])
            raise PrmkbError(message, place, f"they are {terms}.")
        warn(message, place, "each distribution of this table was divided by its sum.")
    probs /= totals
    return probs


def normalise_all(
    tables: Sequence[NDArray[np.float64]],
    describe: Callable[[int, int], tuple[str, Location]],
    scaled: Callable[[NDArray[np.float64]], NDArray[np.float64]] | None = None,
) -> list[NDArray[np.float64]]:
    """Do as `normalise` for each of many tables, in one pass over all rows of the same length.

    `describe(table, row)` names a row. If `scaled` is given, it changes the rows before they are checked.
    """
    found, flawed = list(tables), list[int]()
    for members, rows in stacked(tables):
        rows = scaled(rows) if scaled else rows
        bounds = offsets(np.array([len(tables[k]) for k in members]))
        with np.errstate(all="ignore"):
            totals = rows.sum(axis=1)
        is_sound = ((rows >= 0) & (rows <= 1)).all(axis=1) & (np.abs(totals - 1) <= SILENT_MISS)
        is_sound = np.logical_and.reduceat(is_sound, bounds[:-1])
        divisors = np.where(is_sound.repeat(np.diff(bounds)), totals, 1.0)
        rows = np.maximum(rows, 0.0, where=rows == 0, out=rows) / divisors[:, None]  # -0 becomes 0
        for k, (start, end) in zip(members, pairwise(bounds.tolist()), strict=True):
            found[k] = rows[start:end]
        flawed += np.array(members)[~is_sound].tolist()
    for k in sorted(flawed):
        found[k] = normalise(found[k], partial(describe, k))
    return found


def stacked(tables: Sequence[NDArray[np.float64]]) -> Iterator[tuple[list[int], NDArray[np.float64]]]:
    """Yield, for each length of a row, the positions of the tables that have it, and all their rows."""
    by_length = defaultdict(list)
    for k, table in enumerate(tables):
        by_length[table.shape[1]].append(k)
    for members in by_length.values():
        yield members, np.concatenate([tables[k] for k in members])


def within_rounding(rows: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the rows whose sums miss 1 by no more than 0.01, or than their rounding explains.

    In a row written to d decimals, for d from 2 to 4, each number but 0 may be off by 0.5 · 10^-d.
    """
    allowed = np.full(len(rows), ALLOWED_MISS)
    for places in (4, 3, 2):
        rounded = (np.abs(rows - rows.round(places)) <= ROUNDING).all(axis=1)
        explained = np.count_nonzero(rows, axis=1) * 0.5 / 10**places
        allowed = np.where(rounded, np.maximum(allowed, explained), allowed)
    return np.abs(rows.sum(axis=1) - 1) <= allowed + ROUNDING


def _out_of_range(value: float, name: str, place: Location) -> PrmkbError:
    if np.isnan(value):
        hint = "0/0, and the logarithm or root of a negative number, have no value."
        return PrmkbError(f"a probability of {name} is not a number", place, hint)
    return PrmkbError(f"a probability of {name} is {value:.15g}", place, "it must lie in [0, 1].")


def check_weights(weights: NDArray[np.float64], name: str, place: Location) -> None:
    """Refuse the weights of a factor unless they are finite, not negative and not all zero."""
    if faulty := weights[~(np.isfinite(weights) & (weights >= 0))][:1].tolist():
        raise PrmkbError(
            f"a weight of {name} is {faulty[0]:.15g}", place, "it must be finite, and 0 or more."
        )
    if not weights.any():
        raise PrmkbError(f"all weights of {name} are 0", place, "that would make every state impossible.")
