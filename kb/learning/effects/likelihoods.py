"""The log-likelihood of counts of states given their scores, and its first two derivatives by those."""

from typing import Protocol

import numpy as np
from scipy.special import expit, log_softmax

from prmkb.base.arrays import Floats, dot
from prmkb.base.frozen import frozen
from prmkb.model.effects import Link, log_probs


@frozen(eq=False)
class Local:
    """The log-likelihood near some scores. The arrays are [row, score]."""

    value: float
    slope: Floats
    curvature: Floats
    """Minus the second derivative by each score."""
    probs: Floats | None = None
    """Of a softmax, whose scores act on each other."""

    def bent(self, change: Floats) -> Floats:
        """Return minus the Hessian, times a change of the scores."""
        if self.probs is None:
            return self.curvature * change
        expected = self.curvature / (1 - self.probs).clip(min=1e-12)
        return expected * (change - (self.probs * change).sum(axis=1, keepdims=True))


class Likelihood(Protocol):
    width: int
    """The number of scores."""
    rows: Floats
    """How much each row counts."""

    def at(self, scores: Floats) -> Local: ...

    def adjust(self, scores: Floats) -> bool:
        """Improve any parameters of its own, and say whether they have moved."""

    def relative(self, values: Floats) -> Floats:
        """Turn [..., score] into the effects of the model, which are relative to the first state."""

    def bases(self, base: Floats) -> Floats:
        """Return the model's bases, given the relative effect of the constant."""


def likelihood_of(link: Link, counts: Floats, floor: float) -> Likelihood:
    """Return the likelihood of counts[row, state]. Each ordinal state counts `floor` more, so that none is
    impossible."""
    return Ordinal(counts, floor) if link == "ordinal" or counts.shape[1] == 2 else Softmax(counts)


class Softmax:
    """Every state has a score, so that the penalty treats all alike."""

    def __init__(self, counts: Floats) -> None:
        self.counts, self.rows, self.width = counts, counts.sum(axis=1), counts.shape[1]

    def at(self, scores: Floats) -> Local:
        logs = log_softmax(scores, axis=1)
        probs = np.exp(logs)
        expected = self.rows[:, None] * probs
        return Local(
            float((self.counts * logs).sum()),
            self.counts - expected,
            expected * (1 - probs).clip(min=1e-12),
            probs,
        )

    def adjust(self, scores: Floats) -> bool:
        return False

    def relative(self, values: Floats) -> Floats:
        return values[..., 1:] - values[..., :1]

    def bases(self, base: Floats) -> Floats:
        return base


class Ordinal:
    """One score, and a threshold between each two states. With two states, it is logistic regression.

    ln P(k) = ln S(c[k - 1]) + ln S(-c[k]) + ln(1 - exp(-gap[k])), where S is the logistic function, c is the
    score plus a threshold, and the gap lies between the two thresholds.
    """

    width = 1

    def __init__(self, counts: Floats, floor: float) -> None:
        self.counts, self.rows = counts, counts.sum(axis=1)
        totals = counts.sum(axis=0) + floor
        self._inner = totals[1:-1]
        self.thresholds = np.log(totals[::-1].cumsum()[-2::-1] / totals.cumsum()[:-1])
        self._floor = floor

    def _sides(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the slope and the curvature by each c, but for the terms of the gaps."""
        above, both = expit(scores + self.thresholds), self.counts[:, 1:] + self.counts[:, :-1]
        return self.counts[:, 1:] - both * above, both * above * (1 - above)

    def _value(self, scores: Floats, thresholds: Floats) -> float:
        gaps = np.log(-np.expm1(np.diff(thresholds))).sum()
        return dot(self.counts, log_probs("ordinal", scores + thresholds)) + float(self._floor * gaps)

    def at(self, scores: Floats) -> Local:
        slope, curvature = (each.sum(axis=1, keepdims=True) for each in self._sides(scores))
        return Local(self._value(scores, self.thresholds), slope, curvature)

    def adjust(self, scores: Floats) -> bool:
        """Take a step of Newton's method on the thresholds. A single one is left to the base."""
        if not len(self._inner):
            return False
        slope, curvature = (each.sum(axis=0) for each in self._sides(scores))
        odds, difference = 1 / np.expm1(-np.diff(self.thresholds)), -np.diff(np.eye(len(slope)), axis=0)
        hessian = (
            np.diag(curvature + self._floor) + difference.T * (self._inner * odds * (1 + odds)) @ difference
        )
        step = np.linalg.solve(hessian, slope + difference.T @ (self._inner * odds))
        now = self._value(scores, self.thresholds)
        for _ in range(30):
            moved = self.thresholds + step
            if (np.diff(moved) < 0).all() and self._value(scores, moved) >= now:
                self.thresholds = moved
                return True
            step /= 2
        return False

    def relative(self, values: Floats) -> Floats:
        return values

    def bases(self, base: Floats) -> Floats:
        return self.thresholds + base
