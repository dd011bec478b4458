"""Whether a parent that many rows share explains more than chance would.

Rows that read one variable form a group. If groups differ for reasons that the model lacks, any attribute of
theirs looks significant when each row is counted as a witness (Jensen and Neville, 2002). So the likelihood
ratio is divided by the *dispersion*: how much more the groups scatter around the new table than independent
rows would. The quotient is tested as an F statistic, whose degrees of freedom come from the groups.
"""

import numpy as np

from prmkb.base.arrays import Ints, factorize, float_totals
from prmkb.learning.structure.class_tables import ClassTable, Column


def chance_of(
    rows: ClassTable, child: Column, parents: list[int], new: int, fit: float, variables: Ints
) -> float:
    """Return the probability that a `new` parent without any effect gains so much `fit`."""
    from scipy.special import fdtrc

    dispersion, groups = _dispersion(rows, child, [rows.columns[k] for k in (*parents, new)], variables)
    if groups <= 0:
        return 1.0
    contrasts = rows.columns[new].size - 1
    direct = contrasts * (child.size - 1)
    free = direct * int(rows.sizes[parents].prod())
    # A group may differ in its own way in each row of the table, or in one way throughout.
    apart = fdtrc(free, groups * free / contrasts, 2 * fit / free / dispersion)
    alike = fdtrc(contrasts, groups, max(2 * fit - free + direct, 0) / direct / dispersion)
    return float(max(apart, alike))


def _dispersion(
    rows: ClassTable, child: Column, parents: list[Column], variables: Ints
) -> tuple[float, float]:
    """Return the dispersion, at least 1, and the effective number of groups (Satterthwaite's)."""
    cell, size = rows.cells([*parents, child])
    known, states = cell < size, child.size
    cell, weight = cell[known], rows.weights[known]
    counts = float_totals(cell, weight, size).reshape(-1, states)
    totals = counts.sum(axis=1)
    # A part is the rows of one group in one row of the table. A case that counts twice is two groups.
    group, first = factorize(variables[known])
    times = weight[first]
    part, first = factorize(group * len(counts) + cell // states)
    owner, row, n = group[first], cell[first] // states, np.bincount(part)
    probs, rest = counts[row] / totals[row, None], (1 - n / totals[row]).clip(min=0)
    scatter, expected = np.zeros(len(times)), np.zeros(len(times))
    for state, share in enumerate(counts.sum(axis=0) / totals.sum()):
        if share > 0:
            p = probs[:, state]
            residual = np.bincount(group, cell % states == state) - np.bincount(owner, n * p)
            scatter += residual**2 / share
            expected += np.bincount(owner, n * p * (1 - p) * rest) / share
    # A group pulls the table towards itself, and so hides a share of how far it lies apart.
    free = np.bincount(owner, n * rest) / np.bincount(owner, n)
    informing = np.where(free > 1e-9, times, 0.0)
    size_of = np.bincount(owner, n) * free
    if not informing.any():
        return 1.0, 0.0
    groups = (informing @ size_of) ** 2 / (informing @ size_of**2) * (informing @ free) / informing.sum()
    inflated = float(informing @ (scatter / np.maximum(free, 1e-9)))
    return max(inflated / max(float(informing @ expected), 1e-9), 1.0), float(groups)
