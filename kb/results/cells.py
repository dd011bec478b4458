"""The probabilities of some variables as arrays, and their way into DuckDB."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    Floats,
    Ints,
    offsets,
    ranges,
)
from prmkb.results.listings import NO_LISTING, Listing
from prmkb.results.runs import Runs
from prmkb.store.catalog.steps import STATIC
from prmkb.store.file.database import Database, statement

MAX_CELLS_AT_ONCE = 2_000_000
"""The most probabilities that one statement inserts."""


class Cells(NamedTuple):
    """A probability for each state of some variables, and either a margin for each or none."""

    listing: Listing
    probs: Floats
    margins: Floats

    @staticmethod
    def joined(parts: Sequence["Cells"]) -> "Cells":
        if not parts:
            return Cells(NO_LISTING, NO_FLOATS, NO_FLOATS)
        if len(parts) == 1:
            return parts[0]
        return Cells(
            Listing.joined([part.listing for part in parts]),
            np.concatenate([part.probs for part in parts]),
            np.concatenate([part.margins for part in parts]),
        )

    def in_order(self, attribute_states: Ints) -> "Cells":
        if self.listing.is_in_order():
            return self
        order = np.lexsort((self.listing.step, self.listing.rank))
        sizes = attribute_states[self.listing.attribute]
        cells = ranges(offsets(sizes)[order], sizes[order])
        margins = self.margins[cells] if len(self.margins) else NO_FLOATS
        return Cells(self.listing[order], self.probs[cells], margins)

    def insert(self, database: Database, states: Ints) -> None:
        """Add these cells to `answer_run`."""
        starts = offsets(states[self.listing.attribute])
        variables_at_once = max(MAX_CELLS_AT_ONCE // int(states.max()), 1)
        for first in range(0, len(self.listing), variables_at_once):
            some = self.listing[first : first + variables_at_once]
            ours = slice(starts[first], starts[first + len(some)])
            is_static = some.step == STATIC
            may_join = (np.diff(some.instance) == 0) & is_static[1:] & is_static[:-1]
            runs = Runs.of(states, some.attribute, some.rank, may_join)
            probs = runs.columns("p", self.probs[ours])
            margins = runs.columns("m", self.margins[ours]) if len(self.margins) else {}
            heads = some[runs.variable]
            columns = {
                "rank": heads.rank,
                "step": heads.step,
                "instance": heads.instance,
                "attribute": heads.attribute,
                "outcome": runs.outcome,
                "length": runs.length,
            }
            text = statement("answer/add_runs").format(
                probabilities=", ".join(probs), margins=", ".join(margins)
            )
            database.execute(text, runs=columns | probs | margins)
