"""Choosing the inputs of an attribute that adds up effects, by forward selection.

A candidate is judged without a fit. If the rows in its bin b have the slope g[b] and the curvature h[b], then
effects with the penalty λ would make the data likelier by about

    Σ (g[b]² / (h[b] + λ) - ln(1 + h[b] / λ)) / 2.

That takes one pass over the rows. A round adds a few of the best, each after allowing for those before it,
and then the regression takes a few steps. That underrates a number which is much like the chosen inputs, so
before the search ends, the trend of each is judged with those free to give way.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats, float_totals
from prmkb.base.frozen import frozen
from prmkb.learning.effects.candidates import Candidate
from prmkb.learning.effects.design import Term
from prmkb.learning.effects.likelihoods import Likelihood
from prmkb.learning.effects.regression import Regression
from prmkb.model.effects import Values

MAX_INPUTS, PER_ROUND, SHORTLIST = 30, 5, 24
PENALTIES = 4.0 ** np.arange(-2, 7)
FIRST_PRICE, LATER_PRICE = 2.0, 1.0
"""The nats that the first input, and each later one, must gain beyond the odds against it."""
MIN_SHARE = 0.00005
"""An input must also gain this share of the log loss."""
AGGREGATE_SHARE = 0.8
"""An aggregate that gains hardly more than a plain input is often a stand-in for it, and cannot be paired."""
MAX_TREND_CELLS = 2_000_000
"""Trends are judged beside the chosen inputs while rows times candidates are no more than this."""
STEPS_PER_ROUND, SETTLED = 3, 1.0
MIN_FREE = 0.5
"""An input that is left with fewer free numbers in the end is dropped again."""


@frozen
class Selected:
    gains: dict[Candidate, float]
    """What each input gained when it was added."""
    loss: float
    """About the log loss of as many new rows."""


class _Trial(NamedTuple):
    """About what a candidate would gain, and its `effects` as [bin, score]."""

    gain: float
    effects: Floats


def select(
    candidates: Sequence[Candidate],
    forced: Sequence[Candidate],
    likelihood: Likelihood,
    most: float,
    pairs_of: Callable[[list[Candidate]], list[Candidate]],
) -> Selected:
    """Choose at `most` so many inputs, beginning with the `forced`. Once no candidate gains, the interactions
    of the chosen are candidates too."""
    rest, most = [each for each in candidates if each not in forced], min(most, MAX_INPUTS)
    regression = Regression([], likelihood)
    regression.converge(STEPS_PER_ROUND, SETTLED)
    slope, curvature = regression.local.slope, regression.local.curvature
    gains = {each: max(_tried(each, slope, curvature).gain, 0.0) for each in forced}
    terms: dict[Candidate, Term] = {}
    has_pairs = False
    while True:
        if new := [each for each in gains if each not in terms]:
            terms |= {each: _term(each) for each in new}
            regression = Regression(list(terms.values()), likelihood, start=regression)
            regression.converge(STEPS_PER_ROUND, SETTLED)
        progress.report("Searching for effects", len(gains), MAX_INPUTS)
        least = max(_price(len(candidates), len(gains)), -MIN_SHARE * regression.local.value)
        more = _round(rest, regression, least, int(min(PER_ROUND, most - len(gains))))
        if not more and 0 < len(gains) < most:
            more = _best_trend(rest, regression, least)
        if not more:
            if has_pairs or not (pairs := pairs_of(sorted(gains, key=lambda each: -gains[each]))):
                break
            rest, has_pairs = pairs, True
        gains |= more
        rest = [each for each in rest if each not in more]
    regression.converge(2 * STEPS_PER_ROUND, SETTLED)
    kept = {
        each: gain
        for each, gain in gains.items()
        if each in forced or terms[each].is_per or regression.free_in(terms[each]) >= MIN_FREE
    }
    return Selected(kept, regression.expected_loss)


def _price(candidates: int, chosen: int) -> float:
    """Return what one more input must gain: the log odds against it, if any number of inputs is as likely as
    any other (Scott and Berger, 2010). A gain is that of the best penalty, so the price is a little higher;
    for the first most of all, so that noise gets none."""
    if not chosen:
        return math.log(candidates + 1) + FIRST_PRICE
    return math.log(max((candidates - chosen) / (chosen + 1), 1)) + LATER_PRICE


def _term(each: Candidate) -> Term:
    column, levels = each.values
    return Term.of(each.fixed.input, Values(column.astype(float) if levels is None else column, levels))


def _round(
    candidates: Sequence[Candidate], regression: Regression, least: float, count: int
) -> dict[Candidate, float]:
    """Return up to `count` candidates that each gain more than `least`, after those before them."""
    slope, curvature = regression.local.slope, regression.local.curvature
    found: dict[Candidate, float] = {}
    while candidates and len(found) < count:
        tried = {each: _tried(each, slope, curvature) for each in candidates}
        best, *others = sorted(tried, key=lambda each: -round(_merit(each, tried[each].gain, least), 6))
        gain, effects = tried[best]
        if gain <= least:
            break
        found[best], slope = gain, slope - curvature * effects[best.bins]
        candidates = [each for each in others[:SHORTLIST] if tried[each].gain > least]
    return found


def _merit(each: Candidate, gain: float, least: float) -> float:
    return (gain - least) * (AGGREGATE_SHARE if each.fixed.aggregate else 1)


def _best_trend(
    candidates: Sequence[Candidate], regression: Regression, least: float
) -> dict[Candidate, float]:
    """Return the number whose trend gains most beside the chosen inputs, if it gains enough."""
    numbers = [each for each in candidates if each.values.levels is None]
    if not 0 < len(numbers) * regression.scores.size <= MAX_TREND_CELLS:
        return {}
    ranks = np.column_stack([np.where(each.values.blank, each.size / 2 - 1, each.bins) for each in numbers])
    along, size = regression.beside(ranks - ranks.mean(axis=0))
    gains = _trend_gain(along, size + 1).sum(axis=0)
    best = int(gains.round(6).argmax())
    return {numbers[best]: float(gains[best])} if gains[best] > least else {}


def _trend_gain(slope: Floats, curvature: Floats) -> Floats:
    """Return what one coefficient gains under the penalty that suits it best."""
    squared = np.maximum(slope**2 / curvature, 1)  # the square of its z-score
    return np.asarray((squared - 1 - np.log(squared)) / 2)


def _tried(each: Candidate, slope: Floats, curvature: Floats) -> _Trial:
    """Judge a candidate with an effect for each bin. For a number, take its trend if that gains more."""
    bins = each.bins.astype(np.int64)
    g = np.column_stack([float_totals(bins, column, each.size) for column in slope.T])
    h = np.column_stack([float_totals(bins, column, each.size) for column in curvature.T])
    penalties = PENALTIES[:, None, None]
    gains = (g**2 / (h + penalties) - np.log1p(h / penalties)).sum(axis=(1, 2)) / 2
    by_bin = _Trial(float(gains.max()), g / (h + PENALTIES[gains.argmax()]))
    if each.values.levels is not None:
        return by_bin
    trend = _trend(g, h)
    return trend if trend.gain > by_bin.gain else by_bin


def _trend(g: Floats, h: Floats) -> _Trial:
    """Judge effects that are straight in the rank of a bin. The last bin is a blank's, and gets none."""
    rank, weights = np.arange(len(h) - 1.0)[:, None], h[:-1]
    centred = np.zeros_like(h)
    centred[:-1] = rank - (weights * rank).sum(axis=0) / weights.sum(axis=0).clip(min=1e-300)
    along, size = (g * centred).sum(axis=0), (h * centred**2).sum(axis=0) + 1
    return _Trial(float(_trend_gain(along, size).sum()), centred * along / size)
