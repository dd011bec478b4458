"""How far the instances' versions of a table are shrunk towards the class's: empirical Bayes.

Each row of an instance is taken to be drawn from a Dirichlet distribution whose mean m is the class's row.
Its concentration c, which all rows of a table share, makes the instances' counts n likeliest (Minka, 2000):

    L(c) = Σ over cells (ln Γ(n + c m) - ln Γ(c m)) - Σ over rows (ln Γ(Σ n + c) - ln Γ(c))

We maximise L(c) - 1 / c, so that data which cannot tell, such as one case for each instance, is pooled.

Expected counts scatter less than true ones, and so make instances look more alike than they are. If the
cases behind a count have the posteriors q, it scatters like a count of cases that each weigh Σ q² / Σ q,
which is 1 - variance / count. So the counts are first divided by that weight.
"""

import math

from scipy.optimize import brentq
from scipy.special import digamma, gammaln

from prmkb.base.arrays import Floats, dot

MIN_CONCENTRATION, MAX_CONCENTRATION = 0.01, 1e6
MIN_WEIGHT = 0.25
CORRECTED = 0.9
"""The share of the variance that is allowed for. It is an estimate, and too much would invent differences."""


def concentration(counts: Floats, variances: Floats, means: Floats, row_counts: Floats) -> float:
    """Return c: the number of cases that the class's row is worth. All but `row_counts` are by cell."""
    met = (counts > 0) & (means > 1e-200)
    counts, means = counts[met], means[met]
    bearing = 1 / means - 1  # of a cell on the slope of L, where c is large
    doubt = dot(bearing, variances[met]) / max(dot(bearing, counts), 1e-300)
    weight = min(max(1 - CORRECTED * doubt, MIN_WEIGHT), 1.0)
    counts, row_counts = counts / weight, row_counts[row_counts > 0] / weight

    def slope(log_c: float) -> float:
        c = math.exp(log_c)
        cells = dot(means, digamma(counts + c * means) - digamma(c * means))
        return c * (cells - float((digamma(row_counts + c) - digamma(c)).sum())) + 1 / c

    low, high = math.log(MIN_CONCENTRATION), math.log(MAX_CONCENTRATION)
    if slope(high) >= 0:
        return MAX_CONCENTRATION
    return MIN_CONCENTRATION if slope(low) <= 0 else math.exp(brentq(slope, low, high, xtol=1e-9))


def log_likelihood(counts: Floats, means: Floats, row_counts: Floats, c: float) -> float:
    """Return L(c), for the cells and the rows that have counts."""
    cells = gammaln(counts + c * means) - gammaln(c * means)
    return float(cells.sum() - (gammaln(row_counts + c) - gammaln(c)).sum())
