"""Putting an answer together from the solutions of its chunks, in memory or, if it is large, in DuckDB."""

from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    Ints,
    distinct,
    factorize_rows,
    offsets,
    ranges,
)
from prmkb.graph.factors import normalised
from prmkb.inference.problem import Solution
from prmkb.results.answers import Answer, LargeAnswer
from prmkb.results.cells import Cells
from prmkb.results.listings import Listing, Names
from prmkb.results.mixtures import Mixtures, PendingMixtures
from prmkb.results.soundness import checked
from prmkb.store.snapshot import Snapshot

MAX_PENDING_CELLS = 2_000_000
"""With more probabilities than this, an answer is gathered in DuckDB."""
MAX_SMALL_OWNERS = 20_000
"""So is one about more instances than this."""


class Gathering:
    """Collects an answer from the solutions of its chunks."""

    def __init__(self, snapshot: Snapshot, only_best: bool = False, margins: bool = False) -> None:
        self._snapshot = snapshot
        self._only_best = only_best
        self._has_margins = margins
        self._variables = 0
        self._pending: list[Cells] = []
        self._bounded: list[Cells] = []
        """Those that are exact but have proved margins, which get no column."""
        self._mixtures = PendingMixtures()
        self._spilled = False
        self._is_owner = np.zeros(0, bool)
        """For each instance, whether one of its variables has gone to DuckDB."""

    def add(self, listing: Listing, solution: Solution) -> None:
        margins = solution.every_margin if self._has_margins else NO_FLOATS
        if not self._has_margins and solution.exact and solution.margins.any():
            self._bounded.append(Cells(listing, solution.beliefs, solution.margins))
        self._pending.append(Cells(listing, solution.beliefs, margins))
        self._variables += len(listing)
        if sum(len(cells.probs) for cells in self._pending) > MAX_PENDING_CELLS:
            self._spill()

    def add_rows(self, grounded: Listing, mixtures: Sequence[Mixtures], solution: Solution) -> None:
        """Add the exact solution of some rows. Its first beliefs are those of the `grounded` variables."""
        cells = self._snapshot.catalog.attribute_states[grounded.attribute].sum()
        self.add(grounded, Solution(solution.log_z, solution.beliefs[:cells]))
        for each in mixtures:
            self._note_owners(each.instance)
            self._variables += each.variables
        if mixtures:
            self._spill()
            self._mixtures.add(self._snapshot.database, mixtures, solution.beliefs)

    def finish(self, exact: bool) -> Answer:
        answer = self._gathered(exact)
        if self._bounded:
            cells, names = Cells.joined(self._bounded), answer.names
            every = Listing.joined([names.listing, cells.listing])
            row = factorize_rows(every.rank, every.step)[0][len(names.listing) :]
            answer.margins = np.zeros(names.sizes.sum())
            answer.margins[ranges(offsets(names.sizes)[row], names.sizes[row])] = cells.margins
        return answer

    def _gathered(self, exact: bool) -> Answer:
        snapshot = self._snapshot
        if not self._spilled:
            cells = Cells.joined(self._pending)
            instances = cells.listing.instance
            if len(instances) <= MAX_SMALL_OWNERS or len(distinct(instances)) <= MAX_SMALL_OWNERS:
                cells = cells.in_order(snapshot.catalog.attribute_states)
                return Answer(
                    Names.of(snapshot, cells.listing),
                    cells.probs,
                    exact=exact,
                    only_best=self._only_best,
                    margins=cells.margins if self._has_margins else None,
                )
        self._spill()
        self._mixtures.insert(snapshot.database)
        snapshot.database.run("answer/keep_owners", wanted={"instance": np.flatnonzero(self._is_owner)})
        return LargeAnswer(
            snapshot, self._variables, exact=exact, only_best=self._only_best, has_margins=self._has_margins
        )

    def _spill(self) -> None:
        """Move the pending cells to DuckDB."""
        database, states = self._snapshot.database, self._snapshot.catalog.attribute_states
        if not self._spilled:
            database.run("answer/runs")
            self._spilled = True
        while self._pending:
            cells = self._pending.pop(0)
            self._note_owners(cells.listing.instance)
            sizes = states[cells.listing.attribute]
            probs = normalised(checked(cells.probs, sizes, cells.margins), sizes)
            cells._replace(probs=probs).insert(database, states)

    def _note_owners(self, instances: Ints) -> None:
        if (missing := instances.max(initial=0) + 1 - len(self._is_owner)) > 0:
            self._is_owner = np.pad(self._is_owner, (0, missing))
        self._is_owner[instances] = True
