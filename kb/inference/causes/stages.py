"""The search over the sets of causes in stages, each with a lower floor than the last.

If the kept worlds weigh Z and the skipped ones at most ε · Z, the margins are those of
`sparse/bounded_sums.py`. Where branches are drawn, ε · Z is three standard errors and three floors. The
latter cover the worlds that no draw has met.
"""

import math
from collections.abc import Sequence

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats, float_totals, owners
from prmkb.base.frozen import frozen
from prmkb.graph.factors import log
from prmkb.inference import cost
from prmkb.inference.causes.search_kernels import Searcher
from prmkb.inference.causes.symptoms import Symptoms
from prmkb.inference.sparse.bounded_sums import ABSOLUTE, MAX_LOOSE_ERROR, RELATIVE, SAFETY, Standard

STAGE_RATIO, QUICK_SECONDS = 4.0, 0.005
"""A stage is planned to take so many times as long as the one before it, or so long."""
ROOM_SHARE = 0.7
"""Of the growth that still fits, a stage plans for this share."""
FIRST_GROWTH, LEAST_GROWTH = 2.0, 0.1
"""How much ln(seconds) is taken to rise as the floor falls by a digit: at first, and at least."""
LEAST_DIGITS, MOST_DIGITS = 0.3, 4.0
SETTLED_SECONDS = 0.1
"""A shorter stage may not have met the heaviest worlds, so its error says little."""
SLOWING = 0.7
"""The search grows ever more slowly. It is given up if even this share of its present growth is too much."""
LEAST_KEPT, EXCESS = 1e-250, 1.01
"""A smaller weight may have lost digits. The bound is widened for rounding, and for rows that pass one."""
MOST_EXPECTED, MOST_SHARE = 5.0, 0.1
"""Causes are rare if at most so many, and this share of them, are present in the mean before any symptom."""
MANY_CAUSES = 12
"""A table over fewer causes is small, so those need no search."""
STANDARD_ERRORS, MAX_DRAWN_ERROR = 3.0, 0.03
"""With a larger error, drawing is left to the general approximation."""
PROVING_SHARE = 0.5
"""Of the time for an approximation, the most that goes to a proved bound."""


@frozen(eq=False)
class Found:
    """What a stage gives. The first four fields have an entry for each component."""

    floors: Floats
    kept: Floats
    error: Floats
    lacking: Floats
    """The digits by which the error is too large for an exact answer."""
    probs: Floats
    """The cells of the outputs."""
    seconds: float
    is_drawn: bool

    @property
    def is_exact(self) -> bool:
        return not self.is_drawn and bool((self.lacking <= 0).all())


class Stages:
    def __init__(self, symptoms: Symptoms) -> None:
        self._symptoms, self._searcher = symptoms, Searcher(symptoms)
        self._standard, self._growth = Standard.ABSOLUTE, FIRST_GROWTH
        self._rng: np.random.Generator | None = None
        """It is set once the stages draw."""
        self.spent = 0.0

    @property
    def has_many_rare_causes(self) -> bool:
        causes = self._symptoms.causes
        home = owners(np.diff(causes.first))
        expected = float_totals(home, causes.odds / (1 + causes.odds), len(self._symptoms.owner))
        are_rare = expected.max() <= MOST_EXPECTED and expected.sum() <= MOST_SHARE * len(home)
        return bool(are_rare and np.diff(causes.first).max() >= MANY_CAUSES)

    def exact(self, seconds: float, standard: Standard) -> Found | None:
        """Return an answer that meets a standard, if one is found within so many seconds."""
        self._standard = standard
        found = self._lowered(self.at(1.0, seconds), seconds, useful=None)
        return found if found.is_exact else None

    def approximate(self, seconds: float, seed: Sequence[int]) -> Found | None:
        """Return an answer with a narrow proved margin, or else with a narrow measured one, or None."""
        found = self._lowered(self.at(1.0, seconds), PROVING_SHARE * seconds, useful=MAX_LOOSE_ERROR)
        if found.error.max() < MAX_LOOSE_ERROR:
            return found
        self._rng = np.random.default_rng(seed)
        found = self.at(found.floors * STAGE_RATIO**2, seconds - self.spent)
        found = self._lowered(found, seconds, useful=MAX_DRAWN_ERROR)
        return found if found.error.max() < MAX_DRAWN_ERROR else None

    def _lowered(self, best: Found, limit: float, useful: float | None) -> Found:
        """Lower the floors until the answer is exact, or the seconds that are spent reach a `limit`. Give up
        if the error seems unable to get under what is `useful`, or with None to get exact."""
        while (is_short := (best.lacking > 0) & (best.floors > LEAST_KEPT)).any():
            room = math.log(max((limit - self.spent) / best.seconds, 1.0))
            to_go = math.log10(max(best.error.max() / useful, 1.0)) if useful else best.lacking.max()
            if best.seconds > SETTLED_SECONDS and SLOWING * self._growth * min(to_go, 30) > room:
                break
            usual = math.log(max(STAGE_RATIO, QUICK_SECONDS / best.seconds))
            digits = min(min(ROOM_SHARE * room, usual) / self._growth, MOST_DIGITS)
            if digits < LEAST_DIGITS:
                break
            # The skipped weight falls a little more slowly than the floor.
            steps = np.where(is_short, np.minimum(1.3 * best.lacking + 0.5, digits), 0.0)
            found = self.at(best.floors * 10**-steps, limit - self.spent)
            if self.spent >= limit:
                return min(best, found, key=lambda each: each.error.max())
            growth = math.log(found.seconds / best.seconds) / steps.max()
            best, self._growth = found, max(growth, self._growth / 2, LEAST_GROWTH)
        return best

    def at(self, floor: Floats | float, seconds: float) -> Found:
        """Search once, for at most so many seconds."""
        progress.report("Planning")
        symptoms, home = self._symptoms, self._symptoms.output_component
        floors, mass = np.full(len(symptoms.owner), floor), np.zeros(len(symptoms.weights))
        kept, skipped, squares = np.zeros((3, len(floors)))
        seed = int(self._rng.integers(1, 1 << 62)) if self._rng else 0
        self._searcher.search(
            floors, kept, skipped, squares, mass, int(min(seconds, 1e6) / cost.CAUSE_STEP), seed
        )
        taken = cost.CASE_IN_TURN + cost.CAUSE_STEP * self._searcher.steps
        self.spent += taken

        doubt = EXCESS * skipped
        if self._rng:
            doubt += STANDARD_ERRORS * floors * (np.sqrt(squares) + 1)
        divisor = kept.clip(min=LEAST_KEPT)
        error = np.where(kept > LEAST_KEPT, np.minimum(doubt, divisor / LEAST_KEPT) / divisor, np.inf)
        probs, least = (mass[symptoms.output_slots] / divisor[home]).clip(max=1), np.ones(len(kept))
        np.minimum.at(least, home, probs)
        allowed = (RELATIVE * least).clip(min=ABSOLUTE if self._standard is Standard.ABSOLUTE else LEAST_KEPT)
        lacking = (log(error) - np.log(SAFETY * allowed)) / math.log(10)
        return Found(floors, kept, error, lacking, probs, taken, is_drawn=self._rng is not None)
