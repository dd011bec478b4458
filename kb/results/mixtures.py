"""Forming the marginals of inner variables inside DuckDB: P(x) = Σ_b P(b) · P(x | b).

One relation has a row for each instance, with its belief P(b). The other has a row for each signature and
each state of x, with P(x | b). Both have a column for each b, so the sum is one expression over their join.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets
from prmkb.results.soundness import checked
from prmkb.store.catalog.steps import STATIC
from prmkb.store.file.database import Database, statement

BELIEF_CELLS = 1 << 21
"""So many cells of beliefs go to DuckDB at a time."""


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Some variables of many instances, whose boundaries have the same number of cells."""

    instance: Ints
    rank: Ints
    """With the `outcome_rank` added, this is the rank of a variable in the answer."""
    signature: Ints
    start: Ints
    """Where each instance's P(b) starts among the beliefs of a solution. It is -1 for an empty boundary."""
    outcome: Ints
    outcome_rank: Ints
    outcome_signature: Ints
    conditionals: Floats
    """With a row for each outcome of each signature, and a column for each b."""
    variables: int

    @property
    def cells(self) -> int:
        return int(self.conditionals.shape[1])

    @staticmethod
    def by_cells(parts: Sequence["Mixtures"]) -> list["Mixtures"]:
        """Join those that have the same number of cells."""
        sizes = sorted({part.cells for part in parts})
        return [Mixtures._joined([part for part in parts if part.cells == cells]) for cells in sizes]

    @staticmethod
    def _joined(parts: Sequence["Mixtures"]) -> "Mixtures":
        shifts = offsets(np.array([part.outcome_signature.max() + 1 for part in parts]))
        shifted = list(zip(shifts, parts, strict=False))
        return Mixtures(
            instance=np.concatenate([part.instance for part in parts]),
            rank=np.concatenate([part.rank for part in parts]),
            signature=np.concatenate([shift + part.signature for shift, part in shifted]),
            start=np.concatenate([part.start for part in parts]),
            outcome=np.concatenate([part.outcome for part in parts]),
            outcome_rank=np.concatenate([part.outcome_rank for part in parts]),
            outcome_signature=np.concatenate([shift + part.outcome_signature for shift, part in shifted]),
            conditionals=np.concatenate([part.conditionals for part in parts]),
            variables=sum(part.variables for part in parts),
        )

    def statement(self, has_margins: bool = False, only_best: bool = False) -> str:
        terms = " + ".join(f"b{cell} * c{cell}" for cell in range(self.cells))
        return statement("answer/mix").format(
            terms=terms,
            step=STATIC,
            margin=", 0" if has_margins else "",
            listed="probability > 0.5" if only_best else "true",
        )

    def insert(self, database: Database, beliefs: Floats, has_margins: bool, only_best: bool) -> None:
        """Add their cells to `answer_cell`. `beliefs` ends with a one, which serves the empty boundaries."""
        conditional = {
            "signature": self.outcome_signature,
            "rank": self.outcome_rank,
            "outcome": self.outcome,
        }
        conditional |= {f"c{cell}": column for cell, column in enumerate(checked(self.conditionals.T))}
        at_once = BELIEF_CELLS // self.cells
        for first in range(0, len(self.instance), at_once):
            some = slice(first, first + at_once)
            weights = checked(beliefs[self.start[some] + np.arange(self.cells)[:, None]])
            # It is added up in the order of the statement's terms, so that what is certain is exactly one.
            total = sum(weights, np.zeros(weights.shape[1]))
            checked(total, np.ones(len(total), np.int64))
            belief = {
                "signature": self.signature[some],
                "rank": self.rank[some],
                "instance": self.instance[some],
            }
            belief |= {f"b{cell}": column for cell, column in enumerate(weights)}
            database.execute(
                self.statement(has_margins, only_best),
                belief=belief | {"total": total},
                conditional=conditional,
            )
