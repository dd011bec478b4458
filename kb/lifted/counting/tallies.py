"""The running states that some members can reach together, and the tables that say how two sets of them add
up."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from prmkb.base.arrays import Floats, Ints, factorize_rows, offsets
from prmkb.base.frozen import frozen
from prmkb.lifted.counting.histograms import histogram_count
from prmkb.model.aggregate_functions import Combiner


class Tally:
    """Several combiners over the same members. A running state has the columns of each, side by side."""

    def __init__(self, combiners: Sequence[Combiner], caps: Sequence[int]) -> None:
        """`caps` has for each combiner a total from which on all give the same result, or zero for none."""
        self.combiners, self._caps = combiners, caps
        bounds = offsets(np.array([len(combiner.start) for combiner in combiners])).tolist()
        self.columns = [slice(*each) for each in pairwise(bounds)]
        self.start = np.concatenate([combiner.start for combiner in combiners])[None]
        self.adds = np.concatenate(
            [np.full(len(combiner.start), combiner.operation is np.add) for combiner in combiners]
        )

    def clip(self, states: Ints) -> Ints:
        """Merge the running states that can no longer lead to different results."""
        parts = (
            combiner.clip(states[:, at]) for combiner, at in zip(self.combiners, self.columns, strict=True)
        )
        return np.hstack(
            [part.clip(max=cap) if cap else part for part, cap in zip(parts, self._caps, strict=True)]
        )

    def combine(self, left: Ints, right: Ints) -> Ints:
        """Return the state for each pair, as `Combiner.combine` does."""
        pairs = zip(self.combiners, self.columns, strict=True)
        return self.clip(np.hstack([combiner.combine(left[:, at], right[:, at]) for combiner, at in pairs]))

    @property
    def takes_histograms(self) -> bool:
        """Whether `of_histograms` applies: every combiner is a sum or a maximum."""
        return all(combiner.operation in (np.add, np.maximum) for combiner in self.combiners)

    def of_histograms(self, counts: Ints, leaves: Ints) -> Ints:
        """Return the state of members of whom counts[h, j] have the state leaves[j], for each h."""
        states = counts @ leaves
        for column in np.flatnonzero(~self.adds).tolist():
            states[:, column] = np.where(counts > 0, leaves[:, column], self.start[0, column]).max(axis=1)
        return states

    def reach(self, leaves: Ints, members: Ints) -> Floats:
        """Estimate how many states each number of `members` can reach, if each has one of these `leaves`."""
        leaves = leaves[factorize_rows(*leaves.T)[1]]
        low, high = leaves.min(axis=0), leaves.max(axis=0)
        steps = np.gcd.reduce(leaves - low, axis=0).clip(min=1)
        times = np.where(self.adds, members[:, None], 1)
        extents = np.abs(self.clip(times * high) - self.clip(times * low)) / steps + 1
        rank = np.linalg.matrix_rank((leaves - leaves[0])[:, self.adds]) if self.adds.any() else 0
        # Sums fill a box with as many sides as the leaves have independent directions.
        longest = -np.sort(-extents[:, self.adds], axis=1)[:, :rank]
        box = np.exp((np.log(longest).sum(axis=1) + np.log(extents[:, ~self.adds]).sum(axis=1)).clip(max=300))
        return np.minimum(box, [histogram_count(count, len(leaves)) for count in members.tolist()])


@frozen(eq=False)
class Sum:
    """The pair (a, b) of two lists of states gives states[outcomes[left[a] + right[b]]]."""

    states: Ints
    left: Ints
    right: Ints
    outcomes: Ints


def line_sum(tally: Tally, left: Ints, right: Ints) -> Sum | None:
    """Return how two lists of states add up, if all lie on one line, as counts do, and otherwise None.

    A pair's outcome then follows from the sum of its two positions on the line, so no pair has to be listed.
    """
    if not tally.adds.all():
        return None
    column = int(np.argmax(np.ptp(left, axis=0) + np.ptp(right, axis=0)))
    origins = [side[side[:, column].argmin()] for side in (left, right)]
    moves = np.vstack([left - origins[0], right - origins[1]])
    places = moves[:, column] // max(int(np.gcd.reduce(moves[:, column])), 1)
    step = moves[places.argmax()] // max(int(places.max()), 1)
    span = int(places[: len(left)].max() + places[len(left) :].max()) + 1
    if span > len(left) * len(right) or (moves != places[:, None] * step).any():
        return None
    states = origins[0] + origins[1] + np.arange(span)[:, None] * step
    outcomes, first = factorize_rows(*(clipped := tally.clip(states)).T)
    # Where clipping merges nothing, going without it keeps the states on their line.
    return Sum(
        states if len(first) == span else clipped[first], places[: len(left)], places[len(left) :], outcomes
    )


def pair_sum(tally: Tally, left: Ints, right: Ints) -> Sum:
    """Return how two lists of states combine, by listing the outcome of every pair."""
    states = tally.combine(left, right)
    outcomes, first = factorize_rows(*states.T)
    return Sum(states[first], np.arange(len(left)) * len(right), np.arange(len(right)), outcomes)
