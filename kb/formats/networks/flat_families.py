"""The variables of a flat network, and the table of one of them given its parents."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import Location, PrmkbError, listing, suggest
from prmkb.formats.networks.states import numbers
from prmkb.model.distributions import normalise
from prmkb.model.influence_diagrams import Kind, check_utilities
from prmkb.model.records import (
    Chain,
    Table,
    Type,
)


class Variable(NamedTuple):
    name: str
    type: Type
    positions: Mapping[str, int]
    """The position of each label, as the file spells it."""
    size: int
    chain: Chain
    """How a table of the same step reads it."""
    place: Location
    static: bool
    kind: Kind

    def position(self, label: str, table: str, place: Location) -> int:
        if label not in self.positions:
            message = f"in the table of {table}, {self.name} has no state {label!r}"
            raise PrmkbError(message, place, suggest(label, self.positions, "states"))
        return self.positions[label]


class Family(NamedTuple):
    """A variable with its parents. The last `previous` of them are read at the step before."""

    child: Variable
    parents: Sequence[Variable]
    place: Location
    previous: int = 0

    @property
    def rows(self) -> int:
        return math.prod([parent.size for parent in self.parents])

    @property
    def chains(self) -> tuple[Chain, ...]:
        chains = [parent.chain for parent in self.parents]
        if self.previous:
            chains[-self.previous :] = [replace(chain, previous=True) for chain in chains[-self.previous :]]
        return tuple(chains)

    def row_name(self, row: int) -> str:
        given = []
        for parent, chain in zip(self.parents[::-1], self.chains[::-1], strict=True):
            row, state = divmod(row, parent.size)
            given.append(f"{chain} = {parent.type.labels[state]}")
        return f"{self.child.name} given {', '.join(given[::-1])}" if given else self.child.name

    def values(
        self, words: Sequence[str], rows: int, place: Location, child_slowest: bool = False
    ) -> NDArray[np.float64]:
        """Return the numbers in `words` as rows over the child's states."""
        name, expected = self.child.name, rows * self.child.size
        if len(words) != expected:
            message = f"the table of {name} has {len(words):,} numbers, not {expected:,}"
            hint = f"that is {rows:,} times one for each state: {listing(self.child.type.labels)}."
            hint = "give one for each combination of its parents." if self.child.kind == "utility" else hint
            raise PrmkbError(message, place, hint)
        values = np.array(numbers(words, f"the table of {name}", place))
        return values.reshape(-1, rows).T.copy() if child_slowest else values.reshape(rows, -1)

    def reordered(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return rows in which the first parent varies fastest, with the last parent fastest instead."""
        rows = np.zeros(1, np.int64)
        for parent in self.parents:
            rows = np.add.outer(rows, len(rows) * np.arange(parent.size)).ravel()
        return values[rows]

    def table(self, values: NDArray[np.float64], place: Location) -> Table:
        """Return the table that has a row of `values` for each combination, the last parent fastest."""
        checked = check_utilities if self.child.kind == "utility" else normalise
        return Table(self.chains, checked(values, lambda row: (self.row_name(row), place)))

    def uniform(self) -> Table:
        return Table(self.chains, np.full((self.rows, self.child.size), 1 / self.child.size))

    def function(self, labels: Sequence[str], place: Location) -> Table:
        """Return the table in which each combination of parents, the last fastest, gives one of `labels`."""
        child = self.child
        if len(labels) != self.rows:
            message = f"{child.name} has {len(labels):,} resulting states, not {self.rows:,}"
            raise PrmkbError(message, place, "give one for each combination of its parents' states.")
        probs = np.zeros((self.rows, child.size))
        probs[np.arange(self.rows), [child.position(label, child.name, place) for label in labels]] = 1
        return Table(self.chains, probs)
