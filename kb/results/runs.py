"""Runs: how the cells of an answer are kept in DuckDB.

An *outcome* numbers a state among those of all attributes. A run has the probabilities of consecutive
outcomes of one instance, as a list. A large answer is sorted as runs, which are far fewer than its cells.
"""

from math import ceil

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, offsets, ranges
from prmkb.base.frozen import frozen

WIDEST = 32
"""The most cells in a run."""


@frozen(eq=False)
class Runs:
    """A division of the cells of some variables into runs."""

    variable: Ints
    """The position of the first variable of the stretch that each run is a piece of."""
    cell: Ints
    """The position of each run's first cell."""
    outcome: Ints
    length: Ints

    @staticmethod
    def of(states: Ints, attribute: Ints, rank: Ints, may_join: Bools, widest: int = WIDEST) -> "Runs":
        """Divide the cells of some variables, given the number of `states` of each attribute.

        A variable joins the one before it if it `may_join`, and if both its rank and its attribute are the
        next ones. Each run is padded to the longest on its way to DuckDB, so long stretches are cut up.
        """
        joins = may_join & (np.diff(attribute) == 1) & (np.diff(rank) == 1)
        first = np.flatnonzero(np.append(True, ~joins))
        starts = offsets(states[attribute])
        lengths = np.diff(starts[first], append=starts[-1])
        width = min(widest, ceil(2 * lengths.mean()))
        pieces = -(-lengths // width)
        variable, skipped = first.repeat(pieces), width * ranges(0, pieces)
        return Runs(
            variable=variable,
            cell=starts[variable] + skipped,
            outcome=offsets(states)[attribute[variable]] + skipped,
            length=np.minimum(lengths.repeat(pieces) - skipped, width),
        )

    @property
    def width(self) -> int:
        return int(self.length.max())

    def columns(self, prefix: str, values: Floats) -> dict[str, Floats]:
        """Return the cells' values with a row for each run, and a numbered column for each place in a run."""
        return {
            f"{prefix}{place}": values.take(self.cell + place, mode="clip") for place in range(self.width)
        }
