"""The M-step of a density: a weighted regression for each row k, in which measurement i counts with r[i, k],
the posterior probability that row k applied to it.

    normal:   β[k] minimises Σ r[i, k] · (y[i] - z[i] · β[k])² + λ · |β[k] - β̄|²
              var[k] = (that Σ + prior · σ²) / (Σ r[i, k] + prior),   λ = prior · σ² / Var y
    poisson:  β[k] maximises Σ r[i, k] · ln p(y[i] | exp(z[i] · β[k])) - prior · |β[k] - β̄|² / 2

z has a one, the standardised numbers and a flag for each blank. β̄ is the fit with all rows pooled, which
leans on zero, and σ² the variance within the rows. So a row with little data leans on the others, and a prior
of 0 gives the maximum likelihood.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Floats
from prmkb.learning.parameters import UNSEEN
from prmkb.model.densities import MAX_LOG_RATE, design
from prmkb.model.records import Density

LEAST_PENALTY = 1e-10
"""It settles what the data cannot, such as the effect of a blank that never occurs."""
LEAST_VARIANCE = 1e-10
"""As a share of the variance of all the measurements. A row whose measurements are equal gets this."""
NEWTON_STEPS, NEWTON_TOLERANCE = 50, 1e-10


class WeightedRegression:
    """The measurements of one density, with their inputs."""

    def __init__(self, density: Density, values: Floats, inputs: Floats, prior: float) -> None:
        self._density, self._values, self._prior = density, values, prior
        known = np.maximum((~np.isnan(inputs)).sum(axis=0), 1)
        self._centres = np.nansum(inputs, axis=0) / known
        spreads = np.sqrt(np.nansum((inputs - self._centres) ** 2, axis=0) / known)
        self._scales = np.where(spreads > 1e-12 * np.abs(self._centres), spreads, 1.0)
        self._z = np.column_stack([np.ones(len(values)), design((inputs - self._centres) / self._scales)])
        self._mean = float(values.mean())
        self._sd = float(values.std()) if np.ptp(values) else max(abs(self._mean), 1.0)
        self._moments = _Moments(self._z if self._is_count else np.column_stack([self._z, self._standard]))

    @property
    def _is_count(self) -> bool:
        return self._density.family == "poisson"

    @property
    def _standard(self) -> Floats:
        return (self._values - self._mean) / self._sd

    def fitted(self, shares: Floats, before: Density | None) -> Density:
        """Return the density for the `shares` r. A row without data stays as it was `before`, or else gets
        the pooled fit."""
        rows, is_seen = self._poisson(shares) if self._is_count else self._normal(shares)
        if before is not None:
            rows = np.where(is_seen[:, None] | np.isnan(before.rows), rows, before.rows)
        return replace(self._density, rows=rows)

    def residuals(self) -> Floats:
        """Return what a line through the numbers leaves of each measurement, in standard deviations."""
        left = self._standard - self._z @ np.linalg.lstsq(self._z, self._standard, rcond=None)[0]
        return np.asarray(left / max(left.std(), 1e-6))

    def _normal(self, shares: Floats) -> tuple[Floats, Bools]:
        moments = self._moments.under(shares)
        counts, total = moments[:, 0, 0], moments.sum(axis=0, keepdims=True)
        is_seen, zero = counts >= UNSEEN, np.zeros(self._z.shape[1])
        pooled, spread = _least_squares(total, LEAST_PENALTY, zero)
        effects, squares = _least_squares(moments, LEAST_PENALTY, pooled)
        free = float((counts - 1 - len(self._centres)).clip(min=0).sum())
        variance = squares.sum() / free if free >= 1 else 1.0
        if (penalty := self._prior * min(variance, 1.0)) > LEAST_PENALTY:
            if len(self._centres):
                pooled, spread = _least_squares(total, penalty, zero)
            effects, squares = _least_squares(moments, penalty, pooled)
        variances = (squares + self._prior * variance) / np.maximum(counts + self._prior, UNSEEN)
        effects[~is_seen], variances[~is_seen] = pooled, spread[0] / counts.sum()
        rows = self._in_own_units(effects * self._sd)
        rows[:, 0] += self._mean
        return np.column_stack([rows, np.sqrt(variances.clip(min=LEAST_VARIANCE)) * self._sd]), is_seen

    def _poisson(self, shares: Floats) -> tuple[Floats, Bools]:
        is_seen, start = shares.sum(axis=0) >= UNSEEN, np.zeros(self._z.shape[1])
        start[0] = np.log(max(self._mean, 0.5 / len(self._values)))
        penalty = max(self._prior, LEAST_PENALTY)
        (pooled,) = self._newton(shares.sum(axis=1, keepdims=True), penalty, start)
        effects = self._newton(shares, penalty, pooled)
        effects[~is_seen] = pooled
        rows = self._in_own_units(effects)
        with np.errstate(over="ignore"):
            rows[:, 0] = np.exp(rows[:, 0])
        return rows, is_seen

    def _newton(self, shares: Floats, penalty: float, towards: Floats) -> Floats:
        """Return the penalised Poisson fit of each row. No step changes a log rate by more than two."""
        z, effects = self._z, np.tile(towards, (shares.shape[1], 1))
        observed = shares.T @ (z * self._values[:, None])
        for _ in range(NEWTON_STEPS):
            curvature = self._moments.under(shares * np.exp((z @ effects.T).clip(max=MAX_LOG_RATE)))
            slope = observed - curvature[:, 0] - penalty * (effects - towards)
            step = np.linalg.solve(curvature + penalty * np.eye(len(towards)), slope[..., None])[..., 0]
            lengths = np.abs(z @ step.T).max(axis=0)
            effects += step / np.maximum(lengths / 2, 1)[:, None]
            if (step * slope).sum() < NEWTON_TOLERANCE:
                break
        return effects

    def _in_own_units(self, effects: Floats) -> Floats:
        """Turn the effects of z into a level, and the slopes and blanks of the numbers as they are given."""
        first_blank = 1 + len(self._scales)
        slopes, blanks = effects[:, 1:first_blank] / self._scales, effects[:, first_blank:]
        return np.column_stack(
            [effects[:, 0] - slopes @ self._centres, slopes, blanks + slopes * self._centres]
        )


class _Moments:
    """Σ r[i, k] · a[i] · a[i]ᵀ for each k, where the first entry of each a is one."""

    FEW = 6
    """Of up to so many columns, the products are kept."""

    def __init__(self, columns: Floats) -> None:
        self._columns, self._pairs = columns, np.triu_indices(columns.shape[1])
        left, right = self._pairs
        self._products = (
            (columns[:, left] * columns[:, right]).T.copy() if columns.shape[1] <= self.FEW else None
        )

    def under(self, shares: Floats) -> Floats:
        columns, (left, right) = self._columns, self._pairs
        if self._products is None:
            weighed = ((columns[own > 0], own[own > 0]) for own in shares.T)
            return np.array([(ours * weights[:, None]).T @ ours for ours, weights in weighed])
        moments = np.empty((shares.shape[1], columns.shape[1], columns.shape[1]))
        moments[:, left, right] = moments[:, right, left] = (self._products @ shares).T
        return moments


def _least_squares(moments: Floats, penalty: float, towards: Floats) -> tuple[Floats, Floats]:
    """Return the effects of each row, and its sum of squared residuals. The last column is the
    measurement."""
    gram, cross, squares = moments[:, :-1, :-1], moments[:, :-1, -1], moments[:, -1, -1]
    # The least penalty grows with the count, so that rounding does not swallow it.
    ridge = penalty if penalty > LEAST_PENALTY else penalty * np.maximum(1e-3 * gram[:, :1, :1], 1)
    pull = cross - (gram @ towards.reshape(-1, 1))[..., 0]
    effects = towards + np.linalg.solve(gram + ridge * np.eye(gram.shape[1]), pull[..., None])[..., 0]
    explained = (effects * (2 * cross - (gram @ effects[..., None])[..., 0])).sum(axis=1)
    return effects, (squares - explained).clip(min=0)
