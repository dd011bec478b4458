"""What each change to a family does to the Bayesian information criterion (BIC), in nats.

A parent X of Y, beside the parents P, is worth N I(Y; X | P) less ln(N) / 2 for each number that it adds to
the table. N counts the rows in which Y, P and X are all known, so with and without X the rows are the same.
"""

import math

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.base.frozen import frozen
from prmkb.learning.structure.class_tables import ClassTable, Column

MAX_CELLS = 100_000
"""The most cells that a table may have after it gains a parent."""
MAX_CROSSED = 20_000_000
"""If crossing a table with all the columns takes more counts than this, only removals are scored."""


@frozen
class Changes:
    """What changing one parent does to a family. Each array has an entry for each column."""

    gain: Floats
    """The gain of adding the parent, or of removing it if the family has it, or else -inf."""
    fit: Floats
    """The part of an addition's gain that is log-likelihood."""
    seen: Floats
    """The rows that the gain rests on."""


def _xlogx(counts: Floats) -> Floats:
    return counts * np.log(np.maximum(counts, 1e-300))


def _log_likelihoods(counts: Floats) -> Floats:
    """Return Σ n ln(n / its row's n) for each column of counts[row of the table, state, column]."""
    return _xlogx(counts).sum(axis=(0, 1)) - _xlogx(counts.sum(axis=1)).sum(axis=0)


def log_likelihood(counts: Floats) -> float:
    """Return Σ n ln(n / the total of its row), for a table of counts whose last axis is the child."""
    return float(_log_likelihoods(counts.reshape(-1, counts.shape[-1], 1))[0])


def penalty(rows: Floats | float) -> Floats:
    """Return BIC's price of one free number of a table: ln(rows) / 2, and at least 1/2."""
    return np.log(np.maximum(rows, math.e)) / 2


def changes(rows: ClassTable, child: Column, parents: list[int], declared_cells: Floats) -> Changes:
    """Score at once the addition of every column to a child's `parents`, and the removal of each of those.

    `declared_cells` has for each column the size that the model's table would have with it.
    """
    gain = np.full(len(rows.columns), -np.inf)
    fit, seen = np.zeros((2, len(rows.columns)))
    columns = [*(rows.columns[k] for k in parents), child]
    cells = math.prod(column.size for column in columns)
    if not 0 < cells <= MAX_CELLS:
        return Changes(gain, fit, seen)
    free = cells // child.size * (child.size - 1)
    if cells * rows.width > MAX_CROSSED:
        counts = rows.counts(columns)
    else:
        counts, crossed, starts = rows.crossed(columns)
        crossed = crossed.reshape(-1, child.size, crossed.shape[1])
        crossed = crossed[counts.reshape(-1, child.size).any(axis=1)]
        known = np.add.reduceat(crossed, starts, axis=2)
        fit = np.add.reduceat(_log_likelihoods(crossed), starts) - _log_likelihoods(known)
        seen = known.sum(axis=(0, 1))
        possible = (rows.sizes > 1) & (seen > 0) & (declared_cells <= MAX_CELLS) & (free > 0)
        gain = np.where(possible, fit - penalty(seen) * free * (rows.sizes - 1), -np.inf)
    whole, each = log_likelihood(counts), float(penalty(counts.sum()))
    for axis, k in enumerate(parents):
        saved = each * free * (1 - 1 / rows.columns[k].size)
        gain[k] = log_likelihood(counts.sum(axis=axis)) - whole + saved
    seen[parents] = counts.sum()
    return Changes(gain, fit, seen)
