"""The rows of all the tables of one `logistic` or `ordinal` attribute, each with the values of its inputs."""

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets, places, ranges
from prmkb.graph.network import Tables
from prmkb.model.effects import Additive, Values
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.stored_effects import StoredAdditive
from prmkb.store.dated_numbers import DatedReader
from prmkb.store.file.database import Database


class EffectRows:
    """The rows are numbered through the class's tables and then those of the instances."""

    def __init__(self, database: Database, catalog: Catalog, stored: StoredAdditive) -> None:
        self.stored, self._additive = stored, stored.current
        definitions = stored.definitions.ravel()
        own = database.columns("numbers/examples", wanted={"definition": definitions})
        self.cpt: Ints = np.append(definitions, own["cpt"])
        definition = np.append(definitions, own["definition"])
        self._alternative = places(definitions, definition) % stored.definitions.shape[1]
        self._starts = offsets(catalog.definition_cells[definition] // self._additive.states)
        reader = DatedReader.of_users(database, catalog, stored.cls, own["instance"], blanks=len(definitions))
        self.fixed = [reader.values(self._additive.inputs[k]) for k in self._additive.fixed]
        """The fixed inputs of each table."""

    def __len__(self) -> int:
        return int(self._starts[-1])

    def within(self, tables: Tables) -> tuple[Ints, Ints]:
        """Return the cells of some tables that are the attribute's, as [row, state], and those rows."""
        listed = np.flatnonzero((table := places(self.cpt, tables.cpt)) >= 0)
        rows = np.diff(self._starts)[table[listed]]
        cells = ranges(tables.starts[listed], rows * self._additive.states)
        return cells.reshape(-1, self._additive.states), ranges(self._starts[table[listed]], rows)

    def values(self, rows: Ints) -> list[Values]:
        """Return every input in some rows."""
        additive, table = self._additive, self._starts.searchsorted(rows, side="right") - 1
        found = {k: each.at(table) for k, each in zip(additive.fixed, self.fixed, strict=True)}
        for number, variables in enumerate(additive.alternatives()):
            ours = np.flatnonzero(self._alternative[table] == number)
            for k in variables:
                states = found.setdefault(k, Values(np.full(len(rows), -1), additive.inputs[k].labels))
                states.column[ours] = additive.states_in(variables, k, rows[ours] - self._starts[table[ours]])
        return [found[k] for k in range(len(additive.inputs))]

    def probs(self, additive: Additive) -> Floats:
        """Return [row, state] under other effects."""
        probs, sums = np.empty((len(self), additive.states)), additive.offsets(self.fixed, len(self.cpt))
        for number, variables in enumerate(additive.alternatives()):
            ours = np.flatnonzero(self._alternative == number)
            rows = ranges(self._starts[ours], np.diff(self._starts)[ours])
            probs[rows] = additive.probs(variables, sums[ours]).reshape(-1, additive.states)
        return probs

    def without(self, cpt: int, k: int) -> Floats:
        """Return the cells that a table would have if the kth of the fixed inputs were blank."""
        table = self.cpt.searchsorted([cpt])
        fixed = [each.at(np.array([-1]) if j == k else table) for j, each in enumerate(self.fixed)]
        variables = self._additive.alternatives()[self._alternative[table[0]]]
        return self._additive.probs(variables, self._additive.offsets(fixed, 1)).ravel()
