"""Expectation maximisation, from one start or from several."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats
from prmkb.engine.executors import Executor
from prmkb.learning.data import Data
from prmkb.learning.estimates import Estimate, Estimator
from prmkb.learning.normaliser import Ascent, Normaliser
from prmkb.learning.starts import Starts

TOLERANCE = 1e-7
"""EM has converged once an iteration changes the objective by less than this share of it."""
MIN_GAIN = 1e-5
"""A later start wins only by this share: the same optimum with its states swapped is no better."""
PROBE = 0.02


@dataclass(frozen=True)
class Learned:
    """The tables that one run of EM, or counting, ends with."""

    estimate: Estimate
    totals: Floats
    """As `Estimator.totals` gives them."""
    log_likelihood: float
    objectives: list[float]
    """What EM raises, before each iteration and at the end: the log-likelihood and the log prior."""
    converged: bool


@dataclass(frozen=True)
class EM:
    """Each iteration finds the expected counts under the tables (E-step), and tables from those (M-step)."""

    estimator: Estimator
    data: Iterable[Data]
    executor: Executor
    iterations: int
    """The most from each start."""
    normaliser: Normaliser | None = None
    """For a model with undirected factors."""

    def best(self, restarts: int, seed: int) -> Learned:
        """Run from so many starts, and return the result with the highest objective."""
        parameters, best = self.estimator.parameters, None
        with progress.holding("Fitting: choosing a start", 0, self.iterations):
            starts = Starts(parameters, lambda probs: self.expect(probs)[1])
        for number in range(restarts):
            stage = "Fitting" if restarts == 1 else f"Fitting, start {number + 1} of {restarts}"
            found = self.run(starts.draw(number, seed), stage)
            if not best or found.objectives[-1] - best.objectives[-1] > MIN_GAIN * abs(best.objectives[-1]):
                best = found
        assert best
        if restored := self.estimator.restored(best.estimate, best.totals):
            with progress.holding("Fitting: finishing", self.iterations, self.iterations):
                log_likelihood = self.expect(restored.probs)[0]
                log_likelihood -= self.normaliser.expect(restored.probs)[0] if self.normaliser else 0
            return Learned(restored, best.totals, log_likelihood, best.objectives, best.converged)
        return best

    def run(self, start: Floats, stage: str) -> Learned:
        """Iterate from the cells `start` until the objective settles, or the iterations run out."""
        estimate, objectives, shown = self.estimator.starting(start), list[float](), ""
        variances: Floats | None = None
        ascent = self.normaliser and Ascent(self.normaliser)
        while True:
            state = f"{stage}: iteration {len(objectives)}{shown}", len(objectives), self.iterations
            with progress.holding(*state):
                log_likelihood, totals = self.expect(estimate.probs)
                log_z, expected = ascent.normaliser.expect(estimate.probs) if ascent else (0.0, totals)
            log_likelihood -= log_z
            objective = log_likelihood + self.estimator.log_prior(estimate)
            if ascent:
                objective += ascent.normaliser.log_prior(estimate.probs)
                if objectives and (shorter := ascent.retreat(objective, objectives[-1])) is not None:
                    estimate = replace(estimate, probs=shorter)
                    continue
            converged = bool(objectives) and abs(objective - objectives[-1]) <= TOLERANCE * abs(objective)
            objectives.append(objective)
            if converged or len(objectives) > self.iterations:
                return Learned(estimate, totals, log_likelihood, objectives, converged)
            if len(objectives).bit_count() == 1:  # they change slowly, and cost as much as an iteration
                with progress.holding(*state):
                    variances = self.variances(estimate.probs, totals)
            before, estimate = estimate.probs, self.estimator.estimate(totals, estimate.probs, variances)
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

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        """The E-step: return the log-likelihood, and the totals of the expected counts."""
        parameters, log_likelihood, counts = self.estimator.parameters, 0.0, np.zeros(len(probs))
        for tables, (more, expected) in self.executor.map(
            lambda part: part.expect(parameters.within(part.tables, probs)),
            ((part.tables, part) for part in self.data),
        ):
            log_likelihood += more
            counts += parameters.tied(tables, expected)
        return log_likelihood, self.estimator.totals(counts)
