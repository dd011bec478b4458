"""How good some predicted probabilities are, given the true states."""

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, distinct, dot, factorize, float_totals
from prmkb.base.frozen import frozen
from prmkb.graph.factors import log
from prmkb.results.learned import Scores
from prmkb.store.catalog.steps import MAX_STEPS, step_of, variable_of

DIGITS = 12
"""Probabilities that agree to so many places are tied."""


@frozen
class Predictions:
    probs: Floats
    """[prediction, state]"""
    truth: Ints
    weights: Floats
    """How many cases each stands for."""

    @staticmethod
    def joined(parts: "list[Predictions]") -> "Predictions":
        return Predictions(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Bools) -> "Predictions":
        return Predictions(self.probs[rows], self.truth[rows], self.weights[rows])

    def scores(self, fold: Ints | None = None) -> Scores:
        """Return the accuracy, the log loss, the Brier score and the mean area under the ROC curves.

        Each `fold` has tables of its own, which are the lower on a state the more of it was hidden. So the
        areas compare predictions only within their folds, if each of those has two states.
        """

        def mean(values: np.ndarray) -> float:
            return dot(self.weights, values) / float(self.weights.sum())

        states = self.probs.shape[1]
        true = np.arange(states) == self.truth[:, None]
        parts = [self]
        if fold is not None:
            apart = [self[fold == number] for number in distinct(fold)]
            parts = apart if all(part.judged for part in apart) else parts
        areas = [_area(parts, state) for state in self.judged]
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
        if len(occurring) < 2:
            return []
        return occurring[1:] if self.probs.shape[1] == 2 else occurring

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
        middles = weights.cumsum() - weights / 2
        part = factorize((bins * middles / weights.sum()).astype(np.int64))[0]
        totals = float_totals(part, weights, 0)
        hits = float_totals(part[rank], np.where(self.truth == state, self.weights, 0), 0)
        return float_totals(part, weights * values, 0) / totals, hits / totals


def _area(parts: list[Predictions], state: int) -> float:
    """Return how often, within a part, a case with this state is rated above one without it."""
    won = pairs = 0.0
    for part in parts:
        is_true = part.truth == state
        if ours := float(part.weights[is_true].sum() * part.weights[~is_true].sum()):
            alarms, hits = part.roc(state)
            won, pairs = won + ours * float(np.trapezoid(hits, alarms)), pairs + ours
    return won / pairs


class Baseline:
    """Predicts the shares of the states, with one added to each count.

    Over time the model sees a variable's last finding, so there these are the shares that follow that state.
    """

    def __init__(self, states: int, truth: Ints, last: Ints, weights: Floats | None = None) -> None:
        """It learns from some findings. `last` has the state before each, or -1."""
        counts = np.bincount((last + 1) * states + truth, weights, (states + 1) * states).reshape(-1, states)
        counts = np.vstack([counts.sum(axis=0), counts[1:]]) + 1
        self._probs = counts / counts.sum(axis=1, keepdims=True)

    def predicted(self, last: Ints) -> Floats:
        return self._probs[last + 1]


def last_before(keys: Ints, known: Ints, states: Ints) -> Ints:
    """Return for each key its variable's state at the latest of the earlier `known` keys, or -1."""

    def by_variable(keys: Ints) -> Ints:
        return variable_of(keys) * (MAX_STEPS + 2) + step_of(keys) + 1

    order = np.argsort(ranked := by_variable(known))
    before = np.append(order, -1)[ranked[order].searchsorted(by_variable(keys)) - 1]
    is_same = np.append(variable_of(known), -1)[before] == variable_of(keys)
    return np.where(is_same, np.append(states, -1)[before], -1)
