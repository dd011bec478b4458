"""How good some predicted distributions are, given the true numbers."""

import numpy as np
from scipy import special

from prmkb.base.arrays import Bools, Floats, Ints, dot
from prmkb.base.frozen import frozen
from prmkb.graph.factors import log
from prmkb.learning.densities.regression import WeightedRegression
from prmkb.model.densities import QUANTILES, Components, placeholder
from prmkb.model.records import DensityFamily
from prmkb.results.learned import NumberScores

STRATA = 4


@frozen
class Misses:
    """An entry for each prediction."""

    truth: Floats
    means: Floats
    log_densities: Floats
    is_covered: Bools
    weights: Floats
    """How many cases each stands for."""

    @staticmethod
    def of(components: Components, shares: Floats, truth: Floats, weights: Floats) -> "Misses":
        """Judge mixtures, whose `shares` are [prediction, row]."""
        logs = special.logsumexp(log(shares) + components.log_densities(truth), axis=1)
        just_below = truth - 1 if components.family == "poisson" else truth
        up_to, before = ((shares * components.below(each)).sum(axis=1) for each in (truth, just_below))
        is_covered = (up_to >= QUANTILES[0]) & (before < QUANTILES[-1])
        return Misses(truth, (shares * components.means).sum(axis=1), logs, is_covered, weights)

    @staticmethod
    def joined(parts: "list[Misses]") -> "Misses":
        return Misses(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def scores(self) -> NumberScores:
        shares = self.weights / self.weights.sum()
        return NumberScores(
            rmse=float(np.sqrt(dot(shares, (self.means - self.truth) ** 2))),
            log_loss=-dot(shares, self.log_densities),
            coverage=dot(shares, self.is_covered),
        )


class NumberBaseline:
    """One distribution for all. Over time the model sees a variable's last measurement, so there this is
    linear in that."""

    def __init__(self, family: DensityFamily, truth: Floats, last: Floats, weights: Floats) -> None:
        """It learns from some measurements. `last` has the one before each, or NaN."""
        self._family = family
        regression = WeightedRegression(
            placeholder(family, ("last",), 1), truth, self._inputs(last), prior=1.0
        )
        self._density = regression.fitted(weights[:, None], None)

    def misses(self, truth: Floats, last: Floats, weights: Floats) -> Misses:
        components = Components.of(self._density, self._inputs(last))
        return Misses.of(components, np.ones((len(truth), 1)), truth, weights)

    def _inputs(self, last: Floats) -> Floats:
        return (np.log1p(last) if self._family == "poisson" else last)[:, None]


def strata(values: Floats) -> Ints:
    """Return the quarter of the numbers that each is in, or -1 for NaN. Folds are dealt by these."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return np.full(values.shape, -1)
    cuts = np.quantile(values[is_known], np.arange(1, STRATA) / STRATA)
    return np.where(is_known, cuts.searchsorted(values), -1)
