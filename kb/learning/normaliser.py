"""Learning with undirected factors, where P(data) = Z(data) / Z and the total weight Z depends on the cells.

At the optimum each cell is met as often by the data (n) as by the model left to itself (m). That has no
closed form, so the M-step is one step of iterative scaling, by the ratio of the two.

In one large world, propagation gives no useful m: left to itself, the whole network tips to one side. But if
the factors' variables have no parents, the Bethe approximation has a closed form (Wainwright, Jaakkola and
Willsky, 2003): tables are counted as usual, and a factor is its expected joint table over its marginals.
"""

from collections import deque
from functools import reduce

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Bools, Floats, dot, float_totals, owners
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.graph.factors import log
from prmkb.graph.findings import NO_FINDINGS
from prmkb.graph.network import GroundNetwork
from prmkb.learning.data import KeptData, World
from prmkb.learning.parameters import UNSEEN, Parameters

MAX_RATIO, MIN_STEP, MIN_NOISY_STEP, HISTORY = 20.0, 1e-9, 1e-3, 8
LARGE_WORLD = 500
"""The variables of a component."""


class Normaliser:
    """Computes ln Z and the counts m that the model expects without evidence, and from those a step."""

    def __init__(
        self, pipeline: Pipeline, parameters: Parameters, data: KeptData, prior: float, trust: float
    ) -> None:
        self._parameters, shared, catalog = parameters, parameters.shared, parameters.catalog
        networks = [(_unobserved(network), cases) for network, cases in _networks(pipeline, data)]
        self._worlds = [(_world(pipeline, network), cases) for network, cases in networks]
        self.exact = all(world.outline().exact for world, _ in self._worlds)
        block = owners(np.diff(parameters.starts))[:shared]
        self._is_factor = ~parameters.directed[:shared] & (parameters.states[block] == 1)
        self._row = np.where(
            self._is_factor, parameters.row[parameters.starts[block]], parameters.row[:shared]
        )
        """A factor counts as one row, since its scale makes no difference."""
        written = self._shares(parameters.written[:shared])
        self._pseudo = np.where(parameters.probs[:shared] > 0, prior + trust * written, 0.0)
        learned = parameters.selection.definitions["attribute"][parameters.selection.ties]
        fixed = np.flatnonzero(catalog.attribute_undirected)
        bare = (catalog.attribute_states[fixed] > 1).any()
        fits = not bare and not data.tabled and all(_has_only_roots(network) for network, _ in networks)
        fits = fits and int(pipeline.snapshot.components[1].max()) > LARGE_WORLD
        self.is_bethe = not self.exact and fits and bool(np.isin(fixed, learned).all())

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        """Return ln Z over all cases, and the counts that the model expects. The closed form has Z = 1."""
        parameters, total, counts = self._parameters, 0.0, np.zeros(len(probs))
        for world, cases in () if self.is_bethe else self._worlds:
            log_z, expected = world.expect(parameters.within(world.tables, probs))
            total = total + cases * log_z
            counts = counts + cases * parameters.tied(world.tables, expected)
        if counts[parameters.shared :].any():
            hint = "leave out `per`, or learn the other tables with --only."
            raise PrmkbError("a `per` table on which a factor depends cannot be learned", hint=hint)
        return total, counts

    def log_prior(self, probs: Floats) -> float:
        shares = self._shares(probs[: len(self._row)])
        met = self._is_factor & (shares > 0)
        return dot(self._pseudo[met], log(shares[met]))

    def slopes(self, before: Floats, seen: Floats, expected: Floats) -> tuple[Floats, Floats, Bools]:
        """Return the gradient, the step size of each cell, and a mark on the cells on which Z depends.

        The gradient is by the logs of the cells: n - m, with the prior. Times the step size it is about ln(n
        / m), the step of iterative scaling. `seen` is n, and `expected` is m.
        """
        shared = len(self._row)
        theta, n, m = self._shares(before[:shared]), seen[:shared], expected[:shared]
        n_row, m_row = self._sums(n), self._sums(m)
        common = np.minimum(n_row, m_row)
        above = n + self._pseudo + theta * (m_row - common)
        below = m + theta * (n_row - common + self._sums(self._pseudo))
        ratio = np.divide(above, below, out=np.ones(shared), where=below > 0).clip(1 / MAX_RATIO, MAX_RATIO)
        involved = (m_row > 0) & (self._is_factor | (self._parameters.directed[:shared] & (n_row >= UNSEEN)))
        rates = np.divide(1, below, out=np.zeros(shared), where=below > 0)
        np.divide(np.log(ratio), above - below, out=rates, where=abs(ratio - 1) > 1e-6)
        return (above - below) * involved, rates, involved

    def scaled(self, before: Floats, counted: Floats, involved: Bools, change: Floats) -> Floats:
        """Return the next cells: a `change` to the logs of those `involved`, and the others as `counted` by
        the usual M-step."""
        shared, probs = len(self._row), counted.copy()
        sizes = np.where(self._is_factor, np.bincount(self._row)[self._row], 1)
        moved = self._shares(before[:shared] * np.exp(change)) * sizes
        probs[:shared] = np.where(involved, moved, counted[:shared])
        return probs

    def closed_form(self, counted: Floats, seen: Floats) -> Floats:
        """Return `counted` with each factor set to P(x_1, ..., x_k) / Π P(x_i), from its counts in `seen`."""
        parameters, probs = self._parameters, counted.copy()
        first_cells = parameters.starts[: len(parameters.selection.ties)]
        for block in np.flatnonzero(self._is_factor[first_cells]).tolist():
            cells = slice(*parameters.starts[block : block + 2])
            if seen[cells].sum() >= UNSEEN:
                counts = seen[cells] + self._pseudo[cells]
                joint = (counts / counts.sum()).reshape(
                    parameters.catalog.chain_states[parameters.chains(block)]
                )
                apart = reduce(np.multiply.outer, [_marginal(joint, axis) for axis in range(joint.ndim)])
                probs[cells] = np.divide(joint, apart, out=np.zeros_like(joint), where=apart > 0).ravel()
        return probs

    def _sums(self, values: Floats) -> Floats:
        return float_totals(self._row, values, 0)[self._row]

    def _shares(self, values: Floats) -> Floats:
        sums = self._sums(values)
        return np.divide(values, sums, out=np.zeros(len(values)), where=sums > 0)


class Ascent:
    """The steps of the factors' cells in one run of EM. One that overshoots is taken again at half length.

    The cells of a factor on many pairs move together, so that scaling alone would creep. Where the
    derivatives are exact, the last few steps therefore correct the next, as in L-BFGS (Nocedal, 1980).
    """

    def __init__(self, normaliser: Normaliser) -> None:
        self.normaliser, self._step = normaliser, 1.0
        self._slopes = self._direction = NO_FLOATS
        self._history = deque[tuple[Floats, Floats]](maxlen=HISTORY)
        """Each step, with the fall in the derivatives that it brought."""

    def advance(self, before: Floats, counted: Floats, seen: Floats, expected: Floats) -> Floats:
        """Return the cells after one step from `before`. Those on which Z does not depend are as
        `counted`."""
        if self.normaliser.is_bethe:
            return self.normaliser.closed_form(counted, seen)
        slopes, rates, involved = self.normaliser.slopes(before, seen, expected)
        if self.normaliser.exact and len(self._slopes):
            taken, fall = self._step * self._direction, self._slopes - slopes
            if dot(taken, fall) > 0 and dot(fall, rates * fall) > 0:
                self._history.append((taken, fall))
        self._slopes, self._direction = slopes, self._corrected(slopes, rates)
        self._step = 1.0 if self._history else min(1.3 * self._step, 1.0)
        self._start = before, counted, involved
        return self.normaliser.scaled(*self._start, self._step * self._direction)

    def retreat(self, objective: float, earlier: float) -> Floats | None:
        """Return the cells after a shorter step, if the last one made things worse."""
        shortest = MIN_STEP if self.normaliser.exact else MIN_NOISY_STEP
        if self.normaliser.is_bethe or objective >= earlier - 1e-12 * abs(earlier) or self._step < shortest:
            return None
        self._step /= 2
        return self.normaliser.scaled(*self._start, self._step * self._direction)

    def _corrected(self, slopes: Floats, rates: Floats) -> Floats:
        """The two loops of L-BFGS. Without a history, this is the step of scaling."""
        direction, shares = slopes.copy(), []
        for taken, fall in reversed(self._history):
            shares.append(dot(taken, direction) / dot(taken, fall))
            direction -= shares[-1] * fall
        direction *= rates
        if self._history:
            taken, fall = self._history[-1]
            direction *= dot(taken, fall) / max(dot(fall, rates * fall), 1e-300)
        for (taken, fall), share in zip(self._history, reversed(shares), strict=True):
            direction += (share - dot(fall, direction) / dot(taken, fall)) * taken
        return direction / max(abs(direction).max(initial=0) / np.log(MAX_RATIO), 1)


def _marginal(joint: Floats, axis: int) -> Floats:
    return np.asarray(np.moveaxis(joint, axis, 0).reshape(joint.shape[axis], -1).sum(axis=1))


def _has_only_roots(network: GroundNetwork) -> bool:
    return bool(network.undirected[network.arcs.child].all())


def _networks(pipeline: Pipeline, data: KeptData) -> list[tuple[GroundNetwork, float]]:
    """Return the networks that the data is about, each with its number of cases."""
    if data.tabled:
        return [(part.network, part.cases) for part in data.tabled]
    last = max(pipeline.timeframe.last_evidence, 0)
    chunks = pipeline.snapshot.chunks(pipeline.settings.budget.chunk_variables // (last + 1) + 1)
    return [(pipeline.timeframe.network(chunk, last, keep=False), 1.0) for chunk in chunks]


def _unobserved(network: GroundNetwork) -> GroundNetwork:
    """Return the undirected factors and their ancestors, without findings: all on which Z depends."""
    return network.observing(NO_FINDINGS).restricted(network.ancestors(network.undirected))[0]


def _world(pipeline: Pipeline, network: GroundNetwork) -> World:
    every = range(len(network.tables.cpt))
    plan = pipeline.prepare(network, need_log_z=True, varying=every, wanted=every, runs=pipeline.query.runs)
    return World(pipeline, plan)
