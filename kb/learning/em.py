"""Expectation maximisation, from one start or from several.

Each iteration finds the expected counts n = θ · d ln P(data) / dθ, and then the θ that `estimates.py` makes
of them.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats
from prmkb.base.frozen import frozen
from prmkb.engine.executors import Executor
from prmkb.inference.subproblem import Refused
from prmkb.learning.data import Data
from prmkb.learning.estimates import Estimate, Estimator
from prmkb.learning.normaliser import Ascent, Normaliser
from prmkb.learning.starts import Starts

if TYPE_CHECKING:
    from prmkb.learning.densities.learner import Densities, DensityLearner
    from prmkb.learning.effects.learner import EffectLearner
    from prmkb.model.effects import Additive

TOLERANCE = 1e-7
"""EM has converged once an iteration changes the objective by less than this share of it."""
MIN_GAIN = 1e-5
"""A later start wins only by this share: the same optimum with its states swapped is no better."""
PROBE = 0.02


@frozen
class Learned:
    """The tables that one run of EM, or counting, ends with."""

    estimate: Estimate
    totals: Floats
    """As `Estimator.totals` gives them."""
    log_likelihood: float
    objectives: list[float]
    """What EM raises, before each iteration and at the end: the log-likelihood and the log prior."""
    converged: bool
    effects: "Sequence[Additive | None]" = ()
    """As `EffectLearner.learned` gives them."""
    densities: "Densities | None" = None


@frozen
class EM:
    """Each iteration finds the expected counts under the tables (E-step), and tables from those (M-step)."""

    estimator: Estimator
    data: Iterable[Data]
    executor: Executor
    iterations: int
    """The most from each start."""
    normaliser: Normaliser | None = None
    """For a model with undirected factors."""
    effects: "EffectLearner | None" = None
    """For one with `logistic` or `ordinal` attributes."""
    densities: "DensityLearner | None" = None
    """For a model with numeric attributes."""

    def best(self, restarts: int, seed: int) -> Learned:
        """Run from so many starts, and return the result with the highest objective."""
        parameters, best = self.estimator.parameters, None
        with progress.holding("Fitting: choosing a start", 0, self.iterations):
            if self.densities:
                self.densities.prepare_starts(lambda: self.expect(parameters.probs))
            first_counts = cache(lambda: self.expect(parameters.probs)[1])
            starts = Starts(parameters, first_counts)
            if len(self.estimator.estimated):
                self.estimator.spread_prior(first_counts())
        for number in range(restarts):
            stage = "Fitting" if restarts == 1 else f"Fitting, start {number + 1} of {restarts}"
            if self.densities and number:
                self.densities.start(number, seed)
            found = self.run(starts.draw(number, seed), stage)
            if not best or found.objectives[-1] - best.objectives[-1] > MIN_GAIN * abs(best.objectives[-1]):
                best = found
        assert best
        if self.effects:
            self.effects.resume(best.effects)
        if self.densities and best.densities:
            self.densities.current = best.densities
        with progress.holding("Fitting: finishing", self.iterations, self.iterations):
            return self._finished(best)

    def _finished(self, best: Learned) -> Learned:
        """Settle the rows that have little data or none."""
        estimator = self.estimator
        estimate = estimator.restored(best.estimate, best.totals) or best.estimate
        totals = best.totals
        if len(estimator.leaning):
            totals, held = (totals - self._idle(best.estimate.probs)).clip(min=0), None
            if self.normaliser:  # counts alone do not give the rows on which the total weight depends
                expected = self.normaliser.expect(estimate.probs)[1][: estimator.parameters.shared]
                held = (estimator.parameters.row_sums(expected) > 0) & ~estimator.unseen(totals)
            estimate = estimator.leaned(estimate, totals, held)
        if estimate is best.estimate:
            return best
        log_likelihood = self.expect(estimate.probs)[0]
        log_likelihood -= self.normaliser.expect(estimate.probs)[0] if self.normaliser else 0
        return replace(best, estimate=estimate, totals=totals, log_likelihood=log_likelihood)

    def _idle(self, probs: Floats) -> Floats:
        """Return the part of the leaning tables' totals that says nothing."""
        parameters, counts = self.estimator.parameters, np.zeros(len(probs))
        ties = parameters.selection.ties[self.estimator.leaning]
        definitions = np.flatnonzero(np.isin(parameters.selection.definitions["tie"], ties))
        for part in self.data:
            with suppress(Refused):  # if the limits leave no room to tell, the counts are those of plain EM
                counts += parameters.tied(part.tables, part.idle(self._cells(part, probs), definitions))
        return parameters.pooled(counts)

    def run(self, start: Floats, stage: str) -> Learned:
        """Iterate from the cells `start` until the objective settles, or the iterations run out."""
        estimate, objectives, shown = self.estimator.starting(start), list[float](), ""
        log_likelihoods: list[float] = []
        variances: Floats | None = None
        ascent = self.normaliser and Ascent(self.normaliser)
        effects = self.effects
        if effects:
            effects.restart()
        while True:
            by_row = effects.no_counts() if effects else None
            state = f"{stage}: iteration {len(objectives)}{shown}", len(objectives), self.iterations
            with progress.holding(*state):
                log_likelihood, totals = self.expect(estimate.probs, by_row)
                log_z, expected = ascent.normaliser.expect(estimate.probs) if ascent else (0.0, totals)
            log_likelihood -= log_z
            objective = (
                log_likelihood + self.estimator.log_prior(estimate) + (effects.log_prior if effects else 0)
            )
            if ascent:
                objective += ascent.normaliser.log_prior(estimate.probs)
                if objectives and (shorter := ascent.retreat(objective, objectives[-1])) is not None:
                    estimate = replace(estimate, probs=shorter)
                    continue
            objectives.append(objective)
            log_likelihoods.append(log_likelihood)
            # Once only the default prior moves the tables, they drift where the data cannot tell.
            is_drifting = len(self.estimator.leaning) > 0 and _has_settled(log_likelihoods, 2)
            converged = _has_settled(objectives, 1) or is_drifting
            if converged or len(objectives) > self.iterations:
                learned = effects.learned if effects else ()
                densities = self.densities.current if self.densities else None
                return Learned(estimate, totals, log_likelihood, objectives, converged, learned, densities)
            densities = self.densities.maximised() if self.densities else None
            if len(objectives).bit_count() == 1:  # they change slowly, and cost as much as an iteration
                with progress.holding(*state):
                    variances = self.variances(estimate.probs, totals)
            if effects and by_row:
                effects.maximise(by_row)
            if self.densities and densities:
                self.densities.current = densities
            before = estimate.probs
            estimate = self.estimator.estimate(totals, estimate.probs, variances)
            if ascent:
                estimate = replace(estimate, probs=ascent.advance(before, estimate.probs, totals, expected))
            shown = f", log likelihood {log_likelihood:.8g}"

    def variances(self, probs: Floats, totals: Floats) -> Floats | None:
        """Estimate the posterior variance of each count of the instances' own tables. Only sums are accurate.

        The covariance C of the counts is their derivative by the logs of the cells. With random signs s, its
        diagonal is about s · C s (Hutchinson, 1990), and C s takes one more E-step, as a finite difference.
        """
        shared = self.estimator.parameters.shared
        if shared == len(probs):
            return None
        signs = np.append(np.zeros(shared), np.random.default_rng(0).choice([-1, 1], len(probs) - shared))
        return signs * (self.expect(probs * np.exp(PROBE * signs))[1] - totals) / PROBE

    def _cells(self, part: Data, probs: Floats) -> Floats:
        cells = self.estimator.parameters.within(part.tables, probs)
        return self.effects.within(part.tables, cells) if self.effects else cells

    def expect(self, probs: Floats, by_row: list[Floats] | None = None) -> tuple[float, Floats]:
        """The E-step: return the log-likelihood, and the totals of the expected counts.

        Those from which effects are learned are added to `by_row`.
        """
        parameters = self.estimator.parameters
        log_likelihood = 0.0
        counts = np.zeros(len(probs))
        for tables, (more, expected) in self.executor.map(
            lambda part: part.expect(self._cells(part, probs)),
            ((part.tables, part) for part in self.data),
        ):
            log_likelihood += more
            counts += parameters.tied(tables, expected)
            if self.effects and by_row:
                self.effects.add(by_row, tables, expected)
        return log_likelihood, self.estimator.totals(counts)


def _has_settled(values: list[float], iterations: int) -> bool:
    """Say whether each of the last few iterations has changed a value by no more than the tolerance."""
    changes = np.abs(np.diff(values[-iterations - 1 :]))
    return len(changes) == iterations and bool((changes <= TOLERANCE * abs(values[-1])).all())
