"""The cells that `fit` learns, tied across the instances, steps and subclasses that share a declaration."""

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
    factorize,
    float_totals,
    offsets,
    owners,
    pack_pairs,
    places,
    ranges,
)
from prmkb.errors import PrmkbError
from prmkb.graph.network import Tables
from prmkb.inference.budget import Budget, bytes_text
from prmkb.learning.selection import Selection
from prmkb.store.snapshot import Snapshot

UNSEEN = 0.01
"""The data says nothing of a row, or of an instance's table, whose count is under this."""
BYTES_PER_CELL = 200
"""Of all the arrays that learning holds at once."""


class Parameters:
    """The layout of all learned cells in one flat vector, with the numbers that are stored for them.

    The vector is a run of *blocks*: first the class's table of each tie (see `Selection`), then the
    instances' own versions of the `per` tables, by tie and instance. Probabilities and counts are such
    vectors. The object never changes.
    """

    def __init__(self, snapshot: Snapshot, selection: Selection, budget: Budget) -> None:
        self.selection, self.catalog, self._database = selection, snapshot.catalog, snapshot.database
        ties, rows = selection.ties, selection.definitions
        cpt, definition, instance = self._database.columns("fit/own_tables").values()
        tie = places(ties, rows["tie"][definition])
        cpt, tie, instance = cpt[tie >= 0], tie[tie >= 0], instance[tie >= 0]
        block, first = factorize(pack_pairs(tie, instance))
        self._own_cpt, self._own_block = cpt, np.append(len(ties) + block, -1)

        self.shared_block: Ints = np.append(np.arange(len(ties)), tie[first])
        """For each block, that of its class's table."""
        self._instance = np.append(np.full(len(ties), -1), instance[first])
        self._definition = ties[self.shared_block]
        cells = rows["cells"][self._definition]
        _check_size(int(cells.sum()), budget)
        self.starts = offsets(cells)
        self.shared = int(self.starts[len(ties)])
        """The number of cells in the classes' tables."""
        self.shared_cell = ranges(self.starts[self.shared_block], cells)
        """For each cell, the same cell of the class's table."""
        attribute = rows["attribute"][self._definition]
        self.states: Ints = self.catalog.attribute_states[attribute]
        self.row = owners(np.repeat(self.states, cells // self.states))
        """The distribution that each cell belongs to. A factor's cells are a row each."""
        self.directed: Bools = ~self.catalog.attribute_undirected[attribute].repeat(cells)
        """Marks the cells that are probabilities, and not the weights of a factor."""

        wanted = {"cpt": np.append(ties, cpt[first]), "start": self.starts[:-1]}
        place, *columns = self._database.columns("fit/cells", wanted=wanted).values()
        stored = np.empty((3, len(place)))
        stored[:, place] = columns
        self.probs: Floats = stored[0]
        """As they are before this fit."""
        self.written: Floats = stored[1] * ~rows["unknown"][self._definition].repeat(cells)
        """As they are in the model's text: zero for a `?`."""
        self.counts: Floats = stored[2]
        """Those of the earlier fit: -1 where it did not keep them."""

    def within(self, tables: Tables, probs: Floats) -> Floats:
        """Return the cells of some tables, with `probs` in place of those that are learned."""
        index = self._index(tables)
        return np.where(index >= 0, probs[index], tables.probs) if len(probs) else tables.probs

    def tied(self, tables: Tables, counts: Floats) -> Floats:
        """Add up the counts of the cells of some tables by parameter."""
        index = self._index(tables)
        return float_totals(index[index >= 0], counts[index >= 0], len(self.probs))

    def _index(self, tables: Tables) -> Ints:
        """Return the parameter of each cell of some tables, or -1 where it is not learned."""
        selection, cells = self.selection, np.diff(tables.starts)
        block = np.maximum(
            places(selection.ties, selection.tie_of(tables.definition)),
            self._own_block[places(self._own_cpt, tables.cpt)],
        )
        return np.where(np.repeat(block >= 0, cells), ranges(self.starts[block], cells), -1)

    def pooled(self, counts: Floats) -> Floats:
        """Return the counts with those of the instances' tables added to their classes' too."""
        return np.append(float_totals(self.shared_cell, counts, self.shared), counts[self.shared :])

    def row_sums(self, values: Floats) -> Floats:
        """Return for each cell the sum of its row. `values` may end after the classes' tables."""
        row = self.row[: len(values)]
        return float_totals(row, values, 0)[row]

    def has_data(self, counts: Floats) -> Bools:
        """Mark the blocks of which pooled `counts` say something."""
        return np.add.reduceat(counts, self.starts[:-1]) >= UNSEEN

    def chains(self, block: int) -> Ints:
        """Return the parents of a block's table."""
        return np.flatnonzero(self.catalog.chain_definition == self._definition[block])

    def table(self, block: int, values: np.ndarray) -> np.ndarray:
        """Return a view of one block of `values`, with an axis for each parent and one for the attribute."""
        shape = (*self.catalog.chain_states[self.chains(block)], self.states[block])
        return values[self.starts[block] : self.starts[block + 1]].reshape(shape)

    def block_of(self, cell: int) -> int:
        return int(np.searchsorted(self.starts, cell, side="right")) - 1

    def describe(self, row: int) -> str:
        """Name a row of a table, as in `Server.ping given state=down`."""
        catalog, cell = self.catalog, int(np.searchsorted(self.row, row))
        k = self.block_of(cell)
        definition, row = self._definition[k], (cell - self.starts[k]) // self.states[k]
        causes = [
            [f"{catalog.chain_text(c)}={label}" for label in catalog.types[catalog.chain_type[c]].labels]
            for c in self.chains(k).tolist()
        ]
        if self.selection.definitions["function"][definition]:
            given = [*(text for texts in causes for text in texts), "the leak"][row : row + 1]
        else:
            given = [
                texts[state]
                for texts, state in zip(causes, np.unravel_index(row, list(map(len, causes))), strict=True)
            ]
        return self.selection.name(definition) + (f" given {', '.join(given)}" if given else "")

    def store(self, probs: Floats, counts: Floats, skipped: Ints) -> None:
        """Store the classes' tables but for the blocks `skipped`, and those of the instances that have data.

        `counts` are pooled.
        """
        cells = np.diff(self.starts)
        kept = (self._instance < 0) | self.has_data(counts)
        kept[skipped] = False
        kept = kept.repeat(cells)
        new = {
            "definition": self._definition.repeat(cells),
            "instance": self._instance.repeat(cells),
            "cell": ranges(0, cells),
            "probability": probs,
            "count": counts,
            "written": self.written,
        }
        self._database.run("fit/store", new={name: column[kept] for name, column in new.items()})
        self._database.run("fit/apply")


def _check_size(cells: int, budget: Budget) -> None:
    if (needed := 2 * BYTES_PER_CELL * cells) > budget.bytes:
        amount, limit = bytes_text(needed), bytes_text(budget.bytes)
        message = f"learning {cells:,} table cells needs {amount} of memory, and the limit is {limit}"
        raise PrmkbError(message, hint="raise --memory, or learn fewer tables with --only.")
