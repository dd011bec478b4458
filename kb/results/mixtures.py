"""Forming the marginals of inner variables inside DuckDB: P(x) = Σ_b P(b) · P(x | b).

One relation has a row for each instance, with its belief P(b). The other has a row for each signature and
each run of outcomes, with P(x | b). Both have columns for each b, so each sum is one expression over their
join.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.results.runs import WIDEST, Runs
from prmkb.results.soundness import checked
from prmkb.store.catalog.steps import STATIC
from prmkb.store.file.database import Database, statement

BELIEF_CELLS = 1 << 22
"""At most so many cells of beliefs go to DuckDB at a time."""
MAX_TERMS = 128
"""Runs are kept so short that a statement has at most so many products, or just one sum."""


@frozen(eq=False)
class Mixtures:
    """Some variables of many instances, whose boundaries have the same number of cells."""

    instance: Ints
    rank: Ints
    """With the `local_rank` added, this is the rank of a variable in the answer."""
    signature: Ints
    start: Ints
    """Where each instance's P(b) starts among the beliefs of a solution. It is -1 for an empty boundary."""
    local_attribute: Ints
    """This and the next two have an item for each variable of each signature."""
    local_rank: Ints
    local_signature: Ints
    conditionals: Floats
    """With a row for each b, and a column for each state of each variable of each signature."""
    states: Ints
    """The number of states of each attribute of the model."""
    variables: int

    @property
    def cells(self) -> int:
        return int(self.conditionals.shape[0])

    @staticmethod
    def by_cells(parts: Sequence["Mixtures"]) -> list["Mixtures"]:
        """Join those that have the same number of cells."""
        sizes = sorted({part.cells for part in parts})
        return [Mixtures._joined([part for part in parts if part.cells == cells]) for cells in sizes]

    @staticmethod
    def _joined(parts: Sequence["Mixtures"]) -> "Mixtures":
        shifts = offsets(np.array([part.local_signature.max() + 1 for part in parts]))
        shifted = list(zip(shifts, parts, strict=False))
        return Mixtures(
            instance=np.concatenate([part.instance for part in parts]),
            rank=np.concatenate([part.rank for part in parts]),
            signature=np.concatenate([shift + part.signature for shift, part in shifted]),
            start=np.concatenate([part.start for part in parts]),
            local_attribute=np.concatenate([part.local_attribute for part in parts]),
            local_rank=np.concatenate([part.local_rank for part in parts]),
            local_signature=np.concatenate([shift + part.local_signature for shift, part in shifted]),
            conditionals=np.concatenate([part.conditionals for part in parts], axis=1),
            states=parts[0].states,
            variables=sum(part.variables for part in parts),
        )

    @cached_property
    def _runs(self) -> Runs:
        may_join = np.diff(self.local_signature) == 0
        widest = min(max(MAX_TERMS // self.cells, 1), WIDEST)
        return Runs.of(self.states, self.local_attribute, self.local_rank, may_join, widest)

    def statement(self) -> str:
        sums = []
        for place in range(self._runs.width):
            terms = " + ".join(f"b{cell} * c{cell}_{place}" for cell in range(self.cells))
            sums.append(f"({terms}) / total")
        return statement("answer/mix").format(sums=",\n    ".join(sums), step=STATIC)

    def insert(self, database: Database, beliefs: Floats) -> None:
        """Add their cells to `answer_run`. `beliefs` ends with a one, which serves the empty boundaries."""
        runs = self._runs
        conditional: dict[str, Ints | Floats] = {
            "signature": self.local_signature[runs.variable],
            "rank": self.local_rank[runs.variable],
            "attribute": self.local_attribute[runs.variable],
            "outcome": runs.outcome,
            "length": runs.length,
        }
        for cell, probs in enumerate(checked(self.conditionals)):
            conditional |= runs.columns(f"c{cell}_", probs)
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
            database.execute(self.statement(), belief=belief | {"total": total}, conditional=conditional)


class PendingMixtures:
    """The mixtures of several chunks, which wait for one statement. DuckDB then plans it once, and has
    enough rows for all its threads."""

    def __init__(self) -> None:
        self._mixtures: list[Mixtures] = []
        self._beliefs: list[Floats] = []

    def add(self, database: Database, mixtures: Sequence[Mixtures], beliefs: Floats) -> None:
        """Add the mixtures of a chunk, with the `beliefs` of its solution."""
        shift = sum(map(len, self._beliefs))
        for each in mixtures:
            self._mixtures.append(replace(each, start=np.where(each.start < 0, -1, each.start + shift)))
        self._beliefs.append(beliefs)
        cells = sum(len(each.instance) * each.cells + each.conditionals.size for each in self._mixtures)
        if max(cells, shift + len(beliefs)) > BELIEF_CELLS // 2:
            self.insert(database)

    def insert(self, database: Database) -> None:
        beliefs = np.concatenate([*self._beliefs, [1.0]])
        for each in Mixtures.by_cells(self._mixtures):
            each.insert(database, beliefs)
        self._mixtures, self._beliefs = [], []
