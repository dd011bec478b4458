"""The distributions of numeric attributes. Given row k of its parents' states, and some numbers x,

    normal:   y ~ N(mean[k] + Σ slope[k, j] · x[j], sd[k]²)
    poisson:  y ~ Poisson(rate[k] · exp(Σ slope[k, j] · x[j]))

where a blank x[j] adds the effect blank[k, j] in place of its term. With the parents unknown, y follows a
mixture of the rows.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from prmkb.base.arrays import Bools, Floats, Ints
from prmkb.base.frozen import frozen
from prmkb.model.density_kernels import add_normal_logs
from prmkb.model.records import Density, DensityFamily, Type

QUANTILES = (0.05, 0.5, 0.95)
MAX_LOG_RATE = 40.0
BISECTIONS = 64
MAX_DEVIATIONS = 1e150
"""A number that is further from a mean counts as this far, so that the square stays finite."""


def numeric_type(family: DensityFamily, rows: int) -> Type:
    """Return the type of the variable that says which row applies. No cell or name can spell its labels."""
    return Type(f"({family} {rows})", tuple(f" {row}" for row in range(rows)), family)


def flags_of(path: str, labels: Sequence[str]) -> list[str]:
    """Return the numbers that stand for a given state: one for each label but the first."""
    return [f"{path}={label}" for label in labels[1:]]


def width_of(family: DensityFamily, numbers: int) -> int:
    """Return the length of a row of `Density.rows`."""
    return 1 + 2 * numbers + (1 if family == "normal" else 0)


def terms_of(density: Density) -> list[str]:
    """Name the columns of `Density.rows`."""
    effects = [f"{word} {name}" for word in ("slope", "blank") for name in density.numbers]
    return ["mean", *effects, "sd"] if density.family == "normal" else ["rate", *effects]


def placeholder(family: DensityFamily, numbers: tuple[str, ...], rows: int) -> Density:
    """Return what stands in for a density that is still to be learned. Its rows are all alike."""
    row = np.zeros(width_of(family, len(numbers)))
    row[-1 if family == "normal" else 0] = 1
    return Density(family, numbers, np.tile(row, (rows, 1)))


def design(inputs: Floats) -> Floats:
    """Return what the slopes and the effects of blanks are multiplied by, with a row for each variable."""
    is_blank = np.isnan(inputs)
    return np.hstack([np.where(is_blank, 0.0, inputs), is_blank.astype(float)])


def effects_of(density: Density) -> Floats:
    """Return the slopes, and then the effects of blanks, with a row for each row of a density."""
    return density.rows[:, 1 : 1 + 2 * len(density.numbers)]


def lacks_effect(density: Density, inputs: Floats) -> Bools:
    """Mark the inputs that are blank, though the density does not say what that means."""
    is_unwritten = np.isnan(effects_of(density)[0, len(density.numbers) :])
    return np.asarray(np.isnan(inputs) & is_unwritten)


def chained_to_rows(
    density: Density, inputs: Floats, values: Floats, weights: Floats, signed: bool = True
) -> Floats:
    """Return Σ weights[i, k] · d ln p(values[i] | row k) / dθ for each cell θ of `Density.rows`.

    Unless it is `signed`, every term counts as positive, which carries margins along.
    """
    components, size = Components.of(density, inputs), np.positive if signed else np.abs
    gaps, rows = values[:, None] - components.means, np.zeros(density.rows.shape)
    if density.family == "normal":
        with np.errstate(over="ignore"):
            deviations = (gaps / components.sds).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        by_level = weights * size(deviations) / components.sds
        rows[:, 0] = by_level.sum(axis=0)
        rows[:, -1] = (weights * size(deviations**2 - 1)).sum(axis=0) / density.rows[:, -1]
    else:
        by_level = weights * size(gaps)
        rows[:, 0] = by_level.sum(axis=0) / density.rows[:, 0]
    rows[:, 1 : 1 + 2 * len(density.numbers)] = by_level.T @ size(design(inputs))
    return rows


@frozen(eq=False)
class Components:
    """The distribution of some variables under each row of their density."""

    family: DensityFamily
    means: Floats
    """[variable, row]. If the density reads no numbers, one line serves all variables."""
    sds: Floats
    """It broadcasts against the means."""

    @staticmethod
    def of(density: Density, inputs: Floats) -> "Components":
        """`inputs` has a row for each variable and a column for each number, with NaN for a blank."""
        level, shift = density.rows[None, :, 0], np.zeros(1)
        if density.numbers:
            shift = design(inputs) @ np.nan_to_num(effects_of(density)).T
        if density.family == "normal":
            return Components("normal", level + shift, density.rows[None, :, -1])
        rates = np.exp((np.log(level) + shift).clip(-700, MAX_LOG_RATE))
        return Components("poisson", rates, np.sqrt(rates))

    def __getitem__(self, variables: Ints | Bools | slice) -> "Components":
        means, sds = (each if len(each) == 1 else each[variables] for each in (self.means, self.sds))
        return Components(self.family, means, sds)

    def log_densities(self, values: Floats) -> Floats:
        """Return ln p(value | row), as [variable, row]."""
        if self.family == "poisson":
            value = values[:, None]
            return np.asarray(value * np.log(self.means) - self.means - special.gammaln(value + 1))
        logs = np.zeros((len(values), self.means.shape[1]))
        self.add_log_densities(values, logs, np.arange(len(values)))
        return logs

    def add_log_densities(self, values: Floats, logs: Floats, lines: Ints) -> None:
        """Add the `log_densities` of each value to its line of `logs`."""
        if self.family == "poisson":
            for row, own in enumerate(self.log_densities(values).T):
                logs[:, row] += np.bincount(lines, own, len(logs))
            return
        assert len(self.means) in (1, len(values))
        with np.errstate(over="ignore"):
            inverse_sds = (1 / self.sds[0]).clip(max=np.finfo(float).max)
        means, values = self.means.flatten(), np.array(values, float)
        add_normal_logs(
            logs.reshape(-1), lines, values, means, inverse_sds, self.log_peaks[0], MAX_DEVIATIONS
        )

    @property
    def log_peaks(self) -> Floats:
        """ln of the highest density that each row has at any value."""
        if self.family == "normal":
            return -np.log(self.sds * math.sqrt(2 * math.pi))
        mode = np.floor(self.means)
        return np.asarray(mode * np.log(self.means) - self.means - special.gammaln(mode + 1))

    def below(self, values: Floats) -> Floats:
        """Return P(y ≤ value | row), as [variable, row]."""
        if self.family == "normal":
            return np.asarray(special.ndtr((values[:, None] - self.means) / self.sds))
        whole = np.floor(values[:, None])
        return np.where(whole < 0, 0.0, special.pdtr(whole.clip(min=0), self.means))

    def summary(self, weights: Floats) -> Floats:
        """Return the mean, the standard deviation and the `QUANTILES` of each variable's mixture, whose
        `weights` are [variable, row]."""
        return np.column_stack([*self._moments(weights), *(self.quantile(weights, q) for q in QUANTILES)])

    def _moments(self, weights: Floats) -> tuple[Floats, Floats]:
        mean = (weights * self.means).sum(axis=1)
        return mean, np.sqrt((weights * (self.sds**2 + (self.means - mean[:, None]) ** 2)).sum(axis=1))

    def quantile(self, weights: Floats, share: float) -> Floats:
        """Return the least y with P(≤ y) ≥ share, by bisection. For a share from 0.04 to 0.96, Cantelli's
        inequality puts it within five standard deviations of the mean."""
        mean, sd = self._moments(weights)
        low, high = mean - 5 * sd, mean + 5 * sd
        is_whole = self.family == "poisson"
        if is_whole:
            low, high = np.floor(low) - 1, np.ceil(high)
        for _ in range(BISECTIONS):
            if not (high - low > (1 if is_whole else 1e-13 * sd)).any():
                break
            middle = np.ceil((low + high) / 2) if is_whole else (low + high) / 2
            is_enough = (weights * self.below(middle)).sum(axis=1) >= share
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return high + 0.0  # rounding up may have left -0.0

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """Return a value for each of some `rows`, which are [variable, world]."""
        shape = len(rows), self.means.shape[1]
        means, sds = (np.take_along_axis(np.broadcast_to(a, shape), rows, 1) for a in (self.means, self.sds))
        return rng.normal(means, sds) if self.family == "normal" else rng.poisson(means).astype(float)

    def cuts(self, step: float, reach: float) -> Floats:
        """Return ascending cuts that lie within `step` standard deviations of each other, as far as `reach`
        of them from any mean. Those of a count lie between whole numbers."""
        sds = np.broadcast_to(self.sds, self.means.shape).ravel()
        points = self.means.reshape(-1, 1) + sds[:, None] * np.arange(-reach, reach + step, step)
        if self.family == "poisson":
            tail = self.means.reshape(-1, 1) + np.arange(2 * reach)  # that of a small rate is long
            return np.unique(np.floor(np.append(points, tail).clip(min=0)) + 0.5)
        # Rounding to a power of two lets rows that overlap share their cuts.
        unit = np.exp2(np.floor(np.log2(step * sds)))[:, None]
        return np.unique(np.round(points / unit) * unit)

    def shares(self, cuts: Floats) -> Floats:
        """Return P(interval | row) for the first variable, as [row, interval]. The outer two are open."""
        below = self[:1].below(cuts).T
        return np.diff(below, axis=1, prepend=0.0, append=1.0).clip(min=0)
