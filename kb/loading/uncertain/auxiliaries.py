"""Auxiliary variables while they are being added: their attributes, definitions and arcs, as whole arrays."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Floats, Ints, owners, ranges
from prmkb.graph.network import Arcs
from prmkb.loading.stored_order import next_variable
from prmkb.model.types import BOOLEAN
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database

CLASS, NAME = "(links)", "(link)"
"""The class and the name of an auxiliary attribute that is a function of other variables."""


class Read(NamedTuple):
    """What one chain of an auxiliary definition reads."""

    type: str
    route: str = ""
    """The slots of the model that lead there, if it is a variable of another instance that must be alive."""


class Sources(NamedTuple):
    """Some variables, each with the conversion by which it is read."""

    variable: Ints
    conversion: Ints

    @staticmethod
    def of(variable: Ints) -> "Sources":
        return Sources(variable, np.full(len(variable), -1))

    def take(self, rows: Ints) -> "Sources":
        return Sources(self.variable[rows], self.conversion[rows])


class Auxiliaries:
    """Collects auxiliary variables, numbered after the stored ones, and definitions, after the model's."""

    def __init__(self, database: Database, catalog: Catalog) -> None:
        self._database, self._catalog = database, catalog
        self._free = next_variable(database)
        self._attributes: dict[tuple[str, bool, str], int] = {}
        self._definitions: dict[Hashable, int] = {}
        self._first_chain: dict[int, int] = {}
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._cells: list[Floats] = []
        """The cells of each definition's table."""
        self._variables: list[dict[str, Ints]] = []
        self._arcs: list[Arcs] = []

    def states(self, type_: str) -> int:
        return len(self._catalog.types[type_].labels)

    def numbers(self, count: int) -> Ints:
        """Return numbers for so many new variables."""
        self._free += count
        return np.arange(self._free - count, self._free)

    def attribute(self, type_: str, static: bool, name: str = NAME) -> int:
        if (key := (type_, static, name)) not in self._attributes:
            number = self._attributes[key] = self._catalog.gate_attribute + len(self._attributes)
            self._rows["attribute"].append((number, CLASS, name, type_, 0, "auxiliary", static, CLASS))
        return self._attributes[key]

    def table(self, purpose: Hashable, type_: str, reads: Sequence[Read], probs: Floats) -> int:
        """Return the definition with a table, which has an axis for each chain and a last one for the
        variable.

        It is declared once for each `purpose`, type and list of chains.
        """
        return self._definition((purpose, type_, *reads), type_, reads, None, probs.ravel())

    def gate(self, function: str) -> int:
        """Return the definition that says whether `exists` or `forall` holds of some boolean inputs."""
        return self._definition(function, BOOLEAN.name, [Read(BOOLEAN.name)], function, np.zeros(0))

    def add(
        self, instance: Ints, attribute: int | Ints, cpt: int | Ints, first_cpt: Ints | None = None
    ) -> Ints:
        """Add a variable to each of some instances, and return their numbers."""
        variable = self.numbers(len(instance))
        columns = np.broadcast_arrays(
            variable, instance, attribute, cpt, cpt if first_cpt is None else first_cpt
        )
        self._variables.append(
            dict(zip(("variable", "instance", "attribute", "cpt", "first_cpt"), columns, strict=True))
        )
        return variable

    def connect(self, child: Ints, definition: int, *parents: Sources) -> None:
        """Give each child an arc along each chain of an auxiliary definition."""
        for position, sources in enumerate(parents):
            self.connect_along(child, np.full(len(child), self._first_chain[definition] + position), sources)

    def connect_along(self, child: Ints, chain: Ints, parents: Sources) -> None:
        self._arcs.append(Arcs(child, chain, parents.variable, parents.conversion))

    def store_model(self) -> None:
        """Store the attributes and definitions, in place of any tables that instances have for themselves."""
        self._database.run("ground/clear_own_tables")
        for table, rows in self._rows.items():
            self._database.insert_rows(table, rows)
        counts = np.array(list(map(len, self._cells)), np.int64)
        self._database.insert(
            "entry",
            cpt=self._catalog.first_gate + owners(counts),
            cell=ranges(0, counts),
            probability=np.concatenate([NO_FLOATS, *self._cells]),
        )

    def store_network(self) -> None:
        """Store the variables and the arcs. Every child that is no auxiliary variable must be stored
        already."""
        if self._variables:
            rows = {
                name: np.concatenate([each[name] for each in self._variables]) for name in self._variables[0]
            }
            select = "SELECT new.*, component FROM new JOIN placement USING (instance) ORDER BY variable"
            self._database.execute(f"INSERT INTO variable BY NAME {select}", new=rows)
        if self._arcs:
            arcs = sum(self._arcs[1:], self._arcs[0])
            select = "SELECT new.*, component FROM new JOIN variable ON variable = child"
            self._database.execute(
                f"INSERT INTO arc BY NAME {select} ORDER BY child, chain, parent", new=vars(arcs)
            )

    def _definition(
        self, key: Hashable, type_: str, reads: Sequence[Read], function: str | None, cells: Floats
    ) -> int:
        if key not in self._definitions:
            catalog, rows = self._catalog, self._rows
            number = self._definitions[key] = catalog.first_gate + len(self._definitions)
            first = self._first_chain[number] = catalog.first_gate_chain + len(rows["chain"])
            sought = 1 if function else None
            rows["definition"].append(
                (number, self.attribute(type_, True), False, 0, function, sought, str(number))
            )
            rows["chain"] += [
                (first + k, number, k, read.route, NAME, read.type, False) for k, read in enumerate(reads)
            ]
            rows["cpt"].append((number, number, len(cells)))
            self._cells.append(cells)
        return self._definitions[key]
