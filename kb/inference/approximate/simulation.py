"""Approximating logic, where propagation is far off: importance sampling from parents to children.

P(y | e) ≈ Σ w(x) [x has y] / Σ w(x), over worlds x drawn by q, with w(x) = P(x, e) / q(x).

Each variable that is not a gate is drawn from its row times a *tilt*. The tilts are learned from earlier
draws, so that the evidence is met often (the cross-entropy method: Rubinstein, 1997). A rare state is
estimated as if it were one more finding.

The tilts can settle on one explanation of the evidence and miss a likelier one. What n draws have missed
weighs less than about 3 / n times the greatest likelihood of any world. So there is an answer only where that
is small beside the Z which they found.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Floats, Ints, float_totals, marks, owners
from prmkb.graph.factors import Factors, Scopes, Views, finite, log, normalised, rescaled
from prmkb.inference import cost
from prmkb.inference.approximate import margins
from prmkb.inference.approximate.simulation_kernels import GATE, WEIGHT, simulate, tally
from prmkb.inference.diagrams.logic import Logic
from prmkb.inference.elimination.sampling_kernels import ancestral_order
from prmkb.inference.problem import Solution, widest_margin

MIN_WORLDS, MIN_EFFECTIVE = 3000, 40
"""With fewer worlds, or with weights so uneven that they count as fewer, there is no answer."""
MAX_UNSEEN = 0.01
"""Nor is there one if more than this share of Z may have been missed."""
PILOT = 10
"""One in so many worlds is drawn first, to see whether it is worth drawing the others."""
ROUNDS, ROUND_SHARE = 8, 0.05
"""Of learning the tilts, and the share of the worlds for each."""
ERRORS = 3.5
"""The standard errors in a margin. More than two, since weights have long tails."""
MISSED = 0.1
"""The share of a rare state that is allowed for causes which no draw has met."""
BLOCK_CELLS = 1 << 25


@dataclass(eq=False)
class _Estimate:
    z: Floats
    effective: Floats
    """Of each component: the mean weight, and (Σ w)² / Σ w², the worlds that its draws are worth."""
    probs: Floats
    errors: Floats
    """Of each cell of the outputs."""


class Simulation:
    def __init__(self, logic: Logic, worlds: int, seed: Sequence[int]) -> None:
        self._logic, self._worlds, self._seed = logic, worlds, seed
        factors, outputs = logic.problem.factors, logic.problem.outputs
        tables = np.flatnonzero(logic.child >= 0)
        tables = tables[ancestral_order(factors.scopes.take(tables), len(factors.sizes))]
        self._order = np.append(tables, np.flatnonzero((logic.child < 0) & (logic.last >= 0)))
        is_drawn = ~logic.defines[tables]
        self._drawn = Views.dense(factors.sizes, Scopes.singletons(logic.last[tables[is_drawn]]))
        self._sizes = factors.sizes[self._drawn.scopes.variable]
        self._role = np.where(logic.defines[self._order], GATE, WEIGHT)
        self._role[np.flatnonzero(is_drawn)] = self._drawn.starts
        self._outputs = Views.dense(factors.sizes, outputs.scopes)
        self._output = owners(outputs.scopes.cells(factors.sizes))
        self._home = logic.component[outputs.scopes.variable[outputs.scopes.bounds[:-1]]][self._output]
        self._rng = np.random.default_rng(seed)

    @staticmethod
    def within(logic: Logic | None, seconds: float, seed: Sequence[int]) -> "Simulation | None":
        """Return None unless every variable has a table, and the time is enough for many worlds."""
        if logic is None or logic.problem.wanted.any() or logic.problem.maximised.any():
            return None
        factors = logic.problem.factors
        worlds = int(seconds / cost.SIMULATE / (len(factors.scopes.variable) + 2 * logic.free.sum()))
        has_table = marks(len(factors.sizes), logic.child[logic.child >= 0])
        fits = worlds >= MIN_WORLDS and factors.sizes.max() < 256 and has_table[logic.free].all()
        return Simulation(logic, worlds, seed) if fits else None

    def solve(self, values: Floats) -> Solution | None:
        """Return None if the evidence is too unlikely for simulation."""
        logic = self._logic
        problem = self._logic.problem
        self._rng = np.random.default_rng(self._seed)
        if (values[logic.cells] < 0).any():  # stored as logs, since they are too small for a weight
            return None
        factors = problem.factors.holding(values).take(self._order)
        few = len(problem.outputs) <= margins.MAX_RARE
        worlds = self._worlds // 2 if few else self._worlds
        pilot = self._estimate(factors, worlds // PILOT)
        if self._unseen(factors, pilot.z, worlds).max() > PILOT * MAX_UNSEEN:
            return None
        found = self._estimate(factors, worlds)
        unseen = self._unseen(factors, found.z, worlds)
        if found.effective.min() < MIN_EFFECTIVE or unseen.max() > MAX_UNSEEN:
            return None
        unseen = np.maximum(unseen, margins.UNSEEN / found.effective)
        probs, margin = found.probs, ERRORS * found.errors + unseen[self._home]
        rare = np.flatnonzero((margin > probs / 5) & (probs < 0.1) & few)[: margins.MAX_RARE]
        for cell in rare.tolist():
            home = self._home[cell]
            finding = margins.finding(self._outputs, self._output, cell)
            also = self._estimate(factors + finding, self._worlds // 2 // len(rare))
            if also.effective[home] >= MIN_EFFECTIVE:
                prob = also.z[home] / found.z[home]
                error = np.sqrt(1 / also.effective[home] + 1 / found.effective[home])
                margins.refine(probs, margin, self._output, cell, prob, prob * (ERRORS * error + MISSED))

        solution, cells = logic.solution(log(found.z), values), problem.outputs.cells()
        solution.exact, solution.margins = False, np.zeros(problem.output_cells)
        solution.beliefs[cells] = probs
        solution.margins[cells] = np.minimum(margins.consistent(margin, self._output), widest_margin(probs))
        return solution

    def _unseen(self, factors: Factors, z: Floats, worlds: int) -> Floats:
        """Return for each component the share of Z that so many worlds may have missed."""
        findings = factors.select(self._role == WEIGHT)
        _, peaks = rescaled(log(factors.values[findings.cells()]), findings.scopes.cells(factors.sizes))
        home = self._logic.component[findings.scopes.variable[findings.scopes.bounds[:-1]]]
        gaps = float_totals(home, finite(peaks), len(z)) - log(z)
        return margins.UNSEEN / worlds * np.exp(gaps.clip(max=100))

    def _estimate(self, factors: Factors, worlds: int) -> _Estimate:
        """Estimate Z and the outputs from weighted worlds.

        `factors` have parents before children, and any beyond the problem's own are findings.
        """
        tilt = np.ones(self._sizes.sum())
        block = max(BLOCK_CELLS // len(factors.sizes), 1)
        if len(factors) > (self._role != WEIGHT).sum():
            tilt = self._learned(factors, min(max(int(worlds * ROUND_SHARE), 100), block))
            worlds = int(worlds * (1 - ROUNDS * ROUND_SHARE)) + 1
        totals = np.zeros((2, self._logic.components))
        sums = np.zeros((2, len(self._output)))
        for done in range(0, worlds, block):
            states, weights = self._draw(factors, tilt, min(block, worlds - done))
            totals += weights.sum(axis=0), np.square(weights).sum(axis=0)
            sums += tally(self._outputs, len(self._output), self._logic.component, states, weights.ravel())
        total, squares = totals[0, self._home].clip(min=1e-300), totals[1, self._home]
        probs = sums[0] / total
        variance = sums[1] * (1 - probs) ** 2 + (squares - sums[1]).clip(min=0) * probs**2
        return _Estimate(totals[0] / worlds, _effective(*totals), probs, np.sqrt(variance) / total)

    def _learned(self, factors: Factors, worlds: int) -> Floats:
        """Learn the tilts by the cross-entropy method.

        While few worlds meet a component's evidence, its draws are made more even. After that, each state is
        drawn about as often as it occurs in the worlds that do, by weight.
        """
        home = self._logic.component[self._drawn.scopes.variable].repeat(self._sizes)
        tilt, prior = np.ones(len(home)), None
        for _ in range(ROUNDS):
            states, weights = self._draw(factors, tilt, worlds)
            drawn = self._shares(states, np.ones_like(weights), 1 / 2)
            prior = drawn if prior is None else prior
            met = (weights > 0).sum(axis=0) >= MIN_EFFECTIVE / 4
            # No state becomes rare, so that a cause which was missed can still be met.
            floor = np.maximum(np.minimum(prior, drawn) * 0.8, 1 / (np.bincount(home)[home] + 20))
            wanted = np.maximum(self._shares(states, _evened(weights), 0), floor)
            tilt = normalised(tilt * np.where(met[home], wanted / drawn, drawn**-0.4), self._sizes)
        return tilt

    def _shares(self, states: NDArray[np.uint8], weights: Floats, unseen: float) -> Floats:
        sums = tally(self._drawn, int(self._sizes.sum()), self._logic.component, states, weights.ravel())
        return normalised(sums[0] + unseen, self._sizes)

    def _draw(self, factors: Factors, tilt: Floats, worlds: int) -> tuple[NDArray[np.uint8], Floats]:
        role: Ints = np.append(self._role, np.full(len(factors) - len(self._role), WEIGHT))
        component = self._logic.component[factors.scopes.variable[factors.scopes.bounds[:-1]]]
        states = np.zeros(worlds * len(factors.sizes), np.uint8)
        weights = np.ones((worlds, self._logic.components))
        uniforms = self._rng.random(worlds * len(self._sizes))
        simulate(factors, role, component, tilt, uniforms, states, weights.reshape(-1))
        return states, weights


def _effective(totals: Floats, squares: Floats) -> Floats:
    return np.where(squares > 1e-290, totals**2 / squares.clip(min=1e-290), 0.0)


def _evened(weights: Floats) -> Floats:
    """Raise each column of weights to a power below one, until (Σ w)² / Σ w² is enough to learn from."""
    weights = weights / weights.max(axis=0).clip(min=1e-300)
    enough = np.minimum(2 * MIN_EFFECTIVE, (weights > 0).sum(axis=0) / 2)
    for _ in range(12):
        uneven = _effective(weights.sum(axis=0), np.square(weights).sum(axis=0)) < enough
        weights[:, uneven] **= 0.7
    return weights
