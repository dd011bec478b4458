"""Values of a goal, kept so that their differences and their odds lose no digits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints
from prmkb.graph.factors import log

LEAST = 1e-300
"""A margin that reaches 0 or 1 is taken to end this far from it, so that its log odds are finite."""


@dataclass(eq=False)
class Values:
    """The goal's value in each of some cases, such as under each action. It is NaN in an impossible case."""

    value: Floats
    rest: Floats
    """P(not goal), which 1 - value would round away. It is infinite for an expected number."""
    margin: Floats

    @staticmethod
    def exactly(value: Floats | float, rest: Floats | float) -> "Values":
        value = np.atleast_1d(np.array(value, float))
        return Values(value, np.full(len(value), rest), np.zeros(len(value)))

    @staticmethod
    def joined(parts: Sequence["Values"]) -> "Values":
        columns = zip(*((part.value, part.rest, part.margin) for part in parts), strict=True)
        return Values(*map(np.concatenate, columns))

    def __getitem__(self, rows: Ints | Bools) -> "Values":
        return Values(self.value[rows], self.rest[rows], self.margin[rows])

    def __setitem__(self, rows: Ints | Bools, other: "Values") -> None:
        self.value[rows], self.rest[rows], self.margin[rows] = other.value, other.rest, other.margin

    def repeated(self, count: int) -> "Values":
        """Return a single value so many times."""
        return self[np.zeros(count, np.int64)]

    def total(self) -> "Values":
        """Add up the parts of an expected number. A probability has a single part."""
        return Values(*(column.sum(keepdims=True) for column in (self.value, self.rest, self.margin)))

    def within(self, part: "Values", whole: "Values") -> "Values":
        """Return the `whole` of an expected number, with each of these in the place of one `part`."""
        others = (whole.value - part.value).clip(min=0)
        return Values(self.value + others, self.rest, self.margin + (whole.margin - part.margin).clip(min=0))

    def minus(self, other: "Values", rounding: float) -> Floats:
        """Subtract on whichever side has the smaller numbers. A difference within `rounding` is zero."""
        by_rest = self.rest + other.rest < self.value + other.value
        ours = np.where(by_rest, other.rest, self.value)
        theirs = np.where(by_rest, self.rest, other.value)
        return np.where(np.abs(ours - theirs) < rounding * theirs, 0.0, ours - theirs)

    @property
    def log_odds(self) -> Floats:
        return log(self.value) - log(self.rest)

    @property
    def log_odds_margin(self) -> Floats:
        """How far the log odds can move while the probability stays within its margin."""

        def moved(by: Floats) -> Floats:
            return np.log((self.value + by).clip(LEAST, 1)) - np.log((self.rest - by).clip(LEAST, 1))

        now = moved(np.zeros(1))
        return np.maximum(moved(self.margin) - now, now - moved(-self.margin))
