"""Annealing through tables with zeros: gates, noisy attributes and findings that rule states out.

Z = Z_0 · Π_k E[(Π f)^(β_k - β_(k-1))], for powers β from 0 to 1, with each mean over worlds at the power
before.

Worlds start from flat tables, and are moved while the tables are sharpened to the true ones. At the power β,
a table's cell w counts as w^β. A zero that a finding brings counts as a tiny number, so that a world can work
its way towards the evidence. The zeros of the followers (`follower_kernels.py`) are never broken: each of
their rows is raised to β and normalised again. The product of the mean weights of all steps estimates Z (Del
Moral, Doucet and Jasra, 2006).
"""

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats, Ints, factorize_rows, marks, offsets, owners
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import Factors, Views, log, log_sum, logs_of
from prmkb.inference import cost
from prmkb.inference.approximate.follower_kernels import Mover
from prmkb.inference.elimination.sampling_kernels import ancestral_order

LOG_BROKEN = -200.0
"""What a zero counts as until the last step, unless some cell is smaller still."""
PILOT_STEPS = 4
LAST_SWEEPS = 2


@frozen(eq=False)
class _Sharpened:
    """The cells of the tables at one power, in the three forms that `Mover.sweep` takes."""

    rows: Floats
    logs: Floats
    weights: Floats


class Annealing:
    def __init__(self, factors: Factors, followers: Ints, component: Ints) -> None:
        """`followers` are the factors that are the tables of followers. `component` is by variable."""
        followers = followers[ancestral_order(factors.scopes.take(followers), len(factors.sizes))]
        others = np.flatnonzero(~marks(len(factors), followers) & (factors.scopes.lengths > 0))
        factors = factors.take(np.append(followers, others))
        self._followers = len(followers)
        self._last = factors.scopes.variable[factors.scopes.bounds[1:] - 1]
        self._component, self._components = component, int(component.max()) + 1

        # Each distinct table is sharpened once.
        is_follower = np.arange(len(factors)) < len(followers)
        kind, example = factorize_rows(factors.kinds()[0], is_follower)
        cells = factors.scopes.take(example).cells(factors.sizes)
        self._cells = factors.take(example).cells()
        self._tables = Views.dense(factors.sizes, factors.scopes, offsets(cells)[kind])
        widths = factors.sizes[self._last[example]]
        self._widths = widths.repeat(cells // widths)
        self._is_followed = is_follower[example].repeat(cells)
        self._values = factors.values

        logs = logs_of(factors.values[self._cells])
        choices = np.add.reduceat(logs > -np.inf, offsets(self._widths)[:-1], dtype=np.int64)
        is_random = marks(len(example), owners(cells // widths)[choices > 1])
        gates = self._last[is_follower & ~is_random[kind]]
        self._movable = np.flatnonzero(~marks(len(factors.sizes), gates) & (factors.sizes > 1))

    @staticmethod
    def of(factors: Factors, child: Ints, component: Ints) -> "Annealing | None":
        """Return None if no variable is a follower. `child` is as in `FactorGraph`."""
        scopes = factors.scopes
        tables = np.flatnonzero(scopes.lengths > 1)
        tables = tables[scopes.variable[scopes.bounds[tables + 1] - 1] == child[tables]]
        followers = tables[factors.take(tables).has_zero()] if (factors.values == 0).any() else tables[:0]
        return Annealing(factors, followers, component) if len(followers) else None

    @cached_property
    def seconds(self) -> float:
        """What one world takes at one power. A short pilot run counts the steps of its moves."""
        steps = self._anneal(self._values, 1, PILOT_STEPS, seed=1)[2] / (PILOT_STEPS + LAST_SWEEPS)
        return cost.MOVE * steps + cost.PLACE * len(self._tables.scopes.variable)

    def run(self, values: Floats, count: int, steps: int, seed: int) -> tuple[Ints, Floats]:
        """Return `count` worlds from the posterior, a row for each, and ln Z of each component.

        Z is at least the weight of any one world, which is what tells where the steps were too few.
        """
        return self._anneal(values, count, steps, seed)[:2]

    def _anneal(self, values: Floats, count: int, steps: int, seed: int) -> tuple[Ints, Floats, int]:
        """Do as `run`, and also return the work that the moves took."""
        sizes, logs = self._tables.sizes, logs_of(values[self._cells])
        rng = np.random.default_rng(seed)
        mover = Mover(self._tables, self._followers, seed)
        home = self._component[self._last]

        def log_products(cells: Floats) -> Floats:
            return mover.log_products(worlds, cells, home, self._components)

        before = self._sharpened(logs, 0.0)
        worlds = rng.integers(0, sizes, (count, len(sizes)))
        mover.start(worlds, before.rows)
        is_free = ~marks(len(sizes), self._last[: self._followers])
        log_z = np.bincount(self._component, np.where(is_free, np.log(sizes), 0))
        work = 0
        for step in range(1, steps + 1):
            progress.report("Sampling", step, steps)
            now = self._sharpened(logs, (step / steps) ** 2)
            gains = np.subtract(now.logs, before.logs, out=np.zeros(len(logs)), where=before.logs > -np.inf)
            log_weights = log_products(gains)
            log_z += log_sum(log_weights) - np.log(count)
            chosen = _resampled(log_weights, rng).take(self._component, axis=1)
            worlds[:] = np.take_along_axis(worlds, chosen, axis=0)
            for _ in range(1 if step < steps else 1 + LAST_SWEEPS):
                work += mover.sweep(worlds, self._movable, now.rows, now.logs, now.weights)
            before = now
        return worlds, np.maximum(log_z, log_products(logs).max(axis=0)), work

    def _sharpened(self, logs: Floats, power: float) -> _Sharpened:
        opens, is_zero = offsets(self._widths)[:-1], logs == -np.inf

        def row_totals(logs: Floats) -> Floats:
            return np.logaddexp.reduceat(logs, opens).repeat(self._widths)

        # A follower's row of zeros becomes a uniform one with the weight zero.
        totals = row_totals(logs)
        rows = power * np.where(is_zero, 0.0, logs)
        rows[is_zero & (totals > -np.inf)] = -np.inf
        rows -= row_totals(rows)
        weights = np.where(self._is_followed, totals, logs)
        if power < 1:
            weights = power * weights.clip(min=min(LOG_BROKEN, 2 * logs[~is_zero].min(initial=0)))
        return _Sharpened(np.exp(rows), np.where(self._is_followed, rows + weights, weights), weights)


def _resampled(log_weights: Floats, rng: "np.random.Generator") -> Ints:
    """Choose worlds in proportion to their weights, by systematic resampling of each column apart."""
    count, columns = log_weights.shape
    totals = log_sum(log_weights)
    shares = np.exp(
        np.where(totals > -np.inf, log_weights - totals.clip(min=-1e300), log(np.array(1 / count)))
    )
    reached = np.floor(shares.cumsum(axis=0) * count + rng.random(columns)).astype(np.int64).clip(max=count)
    reached[-1] = count
    copies = np.diff(reached, axis=0, prepend=0)
    return np.tile(np.arange(count), columns).repeat(copies.T.ravel()).reshape(columns, count).T
