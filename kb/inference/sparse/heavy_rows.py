"""The search for a floor: the highest under which the skipped weight is small enough.

The time and memory that a floor takes are known only once it is tried. So it is lowered in stages, each
planned from how fast the tables grew between the two before it.
"""

import math
from collections.abc import Callable
from dataclasses import field

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats
from prmkb.base.frozen import frozen
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.cost import Cost
from prmkb.inference.sparse.layout import MAX_EXCESS, Layout
from prmkb.inference.sparse.table_kernels import MAX_ROWS, Sweeper, Tables

FIRST_FLOOR, LOWEST_FLOOR = 1e-9, 1e-280
FIRST_GROWTH, LEAST_GROWTH = 0.5, 0.002
"""How much ln(terms) is taken to rise as the floor falls by a digit: at first, and at least."""
STAGE_RATIO, QUICK_TERMS = 5.0, 100_000
"""A stage is planned to have so many times the terms of the one before it, or so many."""
ROOM_SHARE = 0.5
"""Of the growth that still fits, a stage plans for this share, since one that does not fit is all lost."""
OVERRUN = 4.0
"""A stage that takes so many times what was planned is stopped, and a shorter one is tried."""
LEAST_DIGITS = 0.3
SLOWING = 0.4
"""Tables grow ever more slowly. A goal is given up if even this share of their present growth is too much."""
USUAL_BYTES = 3e9
"""The most that the tables take, unless the user gives a limit."""
COPIES = 3.5
"""At the peak there are the tables of the stage before, those of two sweeps, and a part that is being
moved."""


@frozen(eq=False)
class HeavyRows:
    """The tables under some floors, one for each component."""

    tables: Tables
    floors: Floats
    skipped: Floats
    """For each component, a bound on the weight of the missing worlds, with likelihoods scaled to at most
    1."""
    seconds: float
    most_terms: int
    """After any sweep."""
    totals: dict[bytes, Floats] = field(default_factory=dict)
    """The last ln Z that several runs share, by the logs of the values."""


class FloorSearch:
    """It can be taken up again, for a stricter goal or with more time."""

    def __init__(self, layout: Layout, budget: Budget, floor: float | None = None) -> None:
        """A `floor` that is given is the only one that is tried."""
        self.layout, self._budget, self._only_floor = layout, budget, floor
        self.best: HeavyRows | None = None
        self.spent = 0.0
        self._growth, self._stages = FIRST_GROWTH, 0
        tree = layout.tree
        self._start = Tables(tree.left, tree.right, tree.separator.shape[1])
        self._start.start(layout.switch_kind, layout.switch_position)
        self._room = min(budget.table_bytes, USUAL_BYTES) if budget.is_usual else budget.table_bytes
        self._max_terms = int(self._room / COPIES / (8 * (4 + tree.separator.shape[1])))

    def lower(self, lacking: Callable[[HeavyRows], Floats], seconds: float, persist: bool = False) -> bool:
        """Lower the floors until nothing is `lacking`, within so many more seconds. Say whether that was
        done.

        `lacking` gives for each component the digits by which its skipped weight is too large. Unless the
        search is to `persist`, it ends as soon as the goal seems out of reach.
        """
        limit = self.spent + seconds
        if self.best is None:
            self.best = self._tried(np.full(len(self.layout.roots), self._only_floor or FIRST_FLOOR), seconds)
        most_digits = math.inf
        while self.best:
            best, digits = self.best, lacking(self.best)
            is_short = digits > 0
            if not is_short.any():
                return True
            if self._only_floor or (best.floors[is_short] <= LOWEST_FLOOR).all():
                break
            terms = best.most_terms
            room = math.log(max(min((limit - self.spent) / best.seconds, self._max_terms / terms), 1e-9))
            furthest = digits[np.isfinite(digits)].max(initial=0)
            if self._stages > 1 and not persist and SLOWING * self._growth * furthest > room:
                break
            usual = math.log(max(STAGE_RATIO, QUICK_TERMS / terms))
            longest = min(min(ROOM_SHARE * room, usual) / self._growth, most_digits)
            if longest < LEAST_DIGITS:
                break
            # The skipped weight falls a little more slowly than the floor.
            steps = np.where(is_short, np.minimum(1.15 * digits + 0.5, min(longest, 200)), 0.0)
            planned = best.seconds * math.exp(self._growth * steps.max())
            floors = (best.floors * 10.0**-steps).clip(min=LOWEST_FLOOR)
            if found := self._tried(floors, min(OVERRUN * planned, limit - self.spent)):
                growth = math.log(found.most_terms / terms) / steps.max()
                # Where all failures are equally likely, the tables grow in jumps.
                self._growth = max(growth, self._growth / 3, LEAST_GROWTH)
                self.best, most_digits = found, 4 * steps.max()
            else:
                most_digits = steps.max() / 2
        return False

    def least_needed(self, digits: float, seconds: float) -> Cost:
        """Estimate what a goal would take that still lacks so many digits, after a search of so many
        seconds."""
        if self.best is None:
            by_time = self.spent > seconds
            if not by_time and self._budget.max_table < MAX_ROWS:
                return Cost(2 * self.spent, largest=2 * self._budget.max_table, searched=self.spent)
            return Cost(2 * self.spent, 0.0 if by_time else 2 * self._room, searched=self.spent)
        times = max(math.exp(SLOWING * self._growth * min(digits, 30)), STAGE_RATIO)
        return Cost(
            self.spent + times * self.best.seconds,
            times * COPIES * self.best.tables.nbytes,
            largest=times * self.best.tables.most_rows,
            searched=self.spent,
        )

    def _tried(self, floors: Floats, seconds: float) -> HeavyRows | None:
        layout, skipped = self.layout, np.zeros(len(floors))
        sweeper = Sweeper(
            layout.tree.separator,
            layout.tree.sites,
            layout.component,
            floors,
            skipped,
            layout.probs,
            max_steps=int(min(seconds, 1e6) / cost.SPARSE_STEP),
            max_terms=self._max_terms,
            max_rows=int(min(MAX_ROWS, self._budget.max_table)),
        )
        tables: Tables | None = self._start
        most_terms = 1
        for sweep in layout.sweeps:
            progress.report("Planning")
            if tables:
                tables = sweeper.sweep(tables, sweep.is_up, sweep.families, sweep.links, sweep.site)
                most_terms = max(most_terms, tables.size if tables else 0)
        taken = cost.SPARSE_STEP * sweeper.steps + cost.RUN * len(layout.sweeps)
        self.spent, self._stages = self.spent + taken, self._stages + 1
        excess = (1 + MAX_EXCESS) ** len(layout.component)
        return HeavyRows(tables, floors, skipped * excess, taken, most_terms) if tables else None
