"""How good some predicted probabilities are, given the true states."""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Floats, Ints, dot, float_totals
from prmkb.graph.factors import log
from prmkb.results.learned import Scores

DIGITS = 12
"""Probabilities that agree to so many places are tied."""


@dataclass(frozen=True)
class Predictions:
    probs: Floats
    """[prediction, state]"""
    truth: Ints
    weights: Floats
    """How many cases each stands for."""

    @staticmethod
    def joined(parts: "list[Predictions]") -> "Predictions":
        return Predictions(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def scores(self) -> Scores:
        """Return the accuracy, the log loss, the Brier score and the mean area under the ROC curves."""

        def mean(values: np.ndarray) -> float:
            return dot(self.weights, values) / float(self.weights.sum())

        states = self.probs.shape[1]
        true = np.arange(states) == self.truth[:, None]
        areas = [float(np.trapezoid(hits, alarms)) for alarms, hits in map(self.roc, self.judged)]
        return Scores(
            mean(self.probs.round(DIGITS).argmax(axis=1) == self.truth),
            0.0 - mean(log(self.probs[true])),
            mean(((self.probs - true) ** 2).sum(axis=1)) / (2 if states == 2 else 1),
            sum(areas) / len(areas) if areas else None,
        )

    @property
    def judged(self) -> list[int]:
        """The states that get a ROC curve: the second of two, or else each that occurs. None if only one
        occurs."""
        occurring = np.flatnonzero(np.bincount(self.truth)).tolist()
        return [] if len(occurring) < 2 else occurring[1:] if self.probs.shape[1] == 2 else occurring

    def roc(self, state: int) -> tuple[Floats, Floats]:
        """Return the false and the true positive rates for `state`, at each threshold from the
        highest down."""
        _, rank = np.unique(-self.probs[:, state].round(DIGITS), return_inverse=True)
        is_true = self.truth == state
        alarms, hits = (float_totals(rank, self.weights * kind, 0).cumsum() for kind in (~is_true, is_true))
        return np.append(0, alarms / alarms[-1]), np.append(0, hits / hits[-1])

    def calibration(self, state: int, bins: int = 10) -> tuple[Floats, Floats]:
        """Return the mean prediction and the true share of `state`, in bins of about equally many cases."""
        values, rank = np.unique(self.probs[:, state].round(DIGITS), return_inverse=True)
        weights = float_totals(rank, self.weights, 0)
        part = np.unique(
            (bins * (weights.cumsum() - weights / 2) / weights.sum()).astype(int), return_inverse=True
        )[1]
        totals = float_totals(part, weights, 0)
        hits = float_totals(part[rank], self.weights * (self.truth == state), 0)
        return float_totals(part, weights * values, 0) / totals, hits / totals
