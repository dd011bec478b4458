"""Modes that propagation and sampling both miss, as where two hidden feeders could trade their meters.

Loopy propagation starts again from random leanings. Wherever it settles on other beliefs, that *region* has
a rival explanation. The mean-field bound holds for any beliefs b, even unsettled ones, and is a sum of local
terms,

    ln Z ≥ Σ_f E_b[ln f] + Σ_v H(b_v)

so each region is weighed on its own, and a poor rival in one place hides no good one in another.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Bools, Floats, Ints, float_totals, marks, offsets, owners, ranges
from prmkb.graph.factors import NO_SCOPES, Factors, Views, finite, log, logs_of
from prmkb.inference.approximate.propagation import Propagation
from prmkb.inference.approximate.relaxations import Split
from prmkb.inference.problem import Problem

MIN_RESTARTS, MAX_RESTARTS, ITERATIONS = 6, 40, 20
DAMPING = 0.3
SPREADS = (0.5, 1.0, 0.5, 1.5)
"""The standard deviations of the leanings of one restart after another, in logs."""
DIFFERS = 0.01
"""A variable is in a region if one of its beliefs has moved by so much."""
LOG_OF_ZERO = -1000.0
CAUTION = 3.0
"""A rival counts as so many times its estimated weight, since there may be others like it."""


class _Mode(NamedTuple):
    beliefs: Floats
    """Of all variables."""
    by_factor: Floats
    by_variable: Floats
    """The terms of the bound."""


class Modes:
    """The modes that some restarts find in a problem, whose variables are numbered by rank."""

    def __init__(self, factors: Factors, seconds: float, seed: Sequence[int]) -> None:
        self._sizes, self._scopes = factors.sizes, factors.scopes
        self._owner = owners(factors.sizes)
        split = Split.of(factors.sizes, factors.scopes, limit=0, seed=0)
        propagation = Propagation(Problem(factors, Views.dense(factors.sizes, NO_SCOPES), 0), split)
        restarts = int(np.clip(seconds / (ITERATIONS * split.seconds), MIN_RESTARTS, MAX_RESTARTS))
        rng = np.random.default_rng([*seed, len(self._sizes)])
        self._found: list[_Mode] = []
        for spread in progress.track([0.0, *np.resize(SPREADS, restarts)], "Seeking other modes"):
            propagation.start_from(np.exp(spread * rng.standard_normal(len(self._owner))), DAMPING)
            self._found.append(self._settled(propagation, factors.values))
        self._best = reduce(self._improved, self._found)

    @property
    def leanings(self) -> Floats:
        """Weights for the states of all variables, from which propagation finds the best mode."""
        return self._best.beliefs.clip(min=DIFFERS)

    def margins(self, asked: Ints, estimate: Floats) -> Floats:
        """Return how far the modes, by their weights, lie from an `estimate` of some variables."""
        cells = ranges(offsets(self._sizes)[asked], self._sizes[asked])
        variable, margin = self._owner[cells], np.zeros(len(cells))
        for rival in self._found:
            differs, log_odds = (each[variable] for each in self._compared(self._best, rival))
            margin = np.maximum(margin, np.abs(rival.beliefs - self._best.beliefs)[cells].clip(max=DIFFERS))
            for mode, sign in ((rival, 1), (self._best, -1)):
                weight = np.exp((sign * log_odds + np.log(CAUTION)).clip(max=0))
                margin = np.maximum(margin, differs * weight * np.abs(mode.beliefs[cells] - estimate))
        return margin

    def _settled(self, propagation: Propagation, values: Floats) -> _Mode:
        propagation.run(values, ITERATIONS)
        beliefs = propagation.marginals(np.arange(len(self._sizes)))
        entropy = -float_totals(self._owner, beliefs * finite(log(beliefs)), len(self._sizes))
        # Propagation takes only positive tables. What is added here is the same in all modes.
        logs = logs_of(values).clip(min=LOG_OF_ZERO)
        return _Mode(beliefs, -propagation.expected(1 + logs.max() - logs), entropy)

    def _improved(self, best: _Mode, rival: _Mode) -> _Mode:
        """Return the best mode so far, with those regions of a rival that weigh more."""
        differs, log_odds = self._compared(best, rival)
        wins, scopes = differs & (log_odds > 0), self._scopes
        touched = marks(len(scopes), scopes.owner[wins[scopes.variable]])
        return _Mode(
            np.where(wins[self._owner], rival.beliefs, best.beliefs),
            np.where(touched, rival.by_factor, best.by_factor),
            np.where(wins, rival.by_variable, best.by_variable),
        )

    def _compared(self, best: _Mode, rival: _Mode) -> tuple[Bools, Floats]:
        """Mark the variables on which two modes differ. Also return for each ln (Z of the rival / Z of the
        best) within its region."""
        count, scopes = len(self._sizes), self._scopes
        differs = marks(count, self._owner[np.abs(rival.beliefs - best.beliefs) > DIFFERS])
        within = scopes.where(differs[scopes.variable])
        region = within.components(count)
        touching = np.flatnonzero(within.lengths)
        home = region[within.variable[within.bounds[touching]]]
        gains = float_totals(home, (rival.by_factor - best.by_factor)[touching], count)
        gains += float_totals(region[differs], (rival.by_variable - best.by_variable)[differs], count)
        return differs, gains[region]
