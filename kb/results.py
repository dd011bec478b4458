"""What questions return. Each is complete in itself, so it outlives the knowledge base."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np

from prmkb.arrays import Floats, Ints, offsets, owners, ranges
from prmkb.rows import Rows
from prmkb.store.database import statement
from prmkb.store.names import NamedVariables


class _ByVariable:
    """Values for some states of named variables, as rows in `queries/answer/`."""

    def __init__(self, variables: NamedVariables) -> None:
        self._variables = variables

    def __len__(self) -> int:
        return len(self._variables.attribute)

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables.names)

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self._variables.names, range(len(self)), strict=True))

    def _find(self, name: str) -> tuple[int, tuple[str, ...]]:
        if name not in self._places:
            raise KeyError(name)
        place = self._places[name]
        return place, self._variables.catalog.type_of(self._variables.attribute[place]).labels

    def _rows(self, select: str, variable: Ints, state: Ints, probability: Floats) -> Rows:
        named, catalog = self._variables, self._variables.catalog
        attributes = np.arange(len(catalog.attribute_name))
        sizes = catalog.attribute_states
        return Rows(
            f"WITH answer AS ({statement('answer/cells')}) {statement(select)}",
            cell={
                "row": np.arange(len(variable)),
                "variable": variable,
                "owner": named.owner[variable],
                "outcome": offsets(sizes)[named.attribute[variable]] + state,
                "probability": probability,
            },
            owner={"owner": np.arange(len(named.ids)), "id": named.ids, "naming": named.namings},
            outcome={
                "outcome": np.arange(sizes.sum()),
                "class": catalog.attribute_class.repeat(sizes),
                "attribute": catalog.attribute_name.repeat(sizes),
                "state": catalog.labels(attributes),
            },
        )


class Marginals(_ByVariable, Mapping[str, Mapping[str, float]]):
    """`marginals[name][state]` is P(name = state | evidence)."""

    def __init__(self, variables: NamedVariables, probs: Floats, log_evidence: float | None) -> None:
        super().__init__(variables)
        self.probs = probs
        """Every variable's probabilities, joined in order."""
        self.log_evidence = log_evidence
        """ln P(evidence); None if targets were named and it was not asked for."""
        self.exact = True
        self._starts = offsets(variables.sizes)

    def __getitem__(self, name: str) -> dict[str, float]:
        place, labels = self._find(name)
        return dict(
            zip(labels, self.probs[self._starts[place] : self._starts[place + 1]].tolist(), strict=True)
        )

    def __repr__(self) -> str:
        return f"<Marginals of {len(self):,} variables>"

    def rows(self) -> Rows:
        """Return (class, instance, attribute, state, probability, exact), one row per state."""
        return self._select("answer/marginals")

    def summary(self) -> Rows:
        """Return (variable, state, probability), for people to read."""
        return self._select("answer/marginals_summary")

    def write_json(self, file: BinaryIO) -> None:
        head = {"exact": self.exact, "log_evidence": self.log_evidence}
        _write_object(file, head, "marginals", self._select("answer/marginals_json"))

    def _select(self, select: str) -> Rows:
        sizes = self._variables.sizes
        return self._rows(select, owners(sizes), ranges(0, sizes), self.probs)


class States(_ByVariable, Mapping[str, str]):
    """One state for each variable."""

    def __init__(self, variables: NamedVariables, states: Ints) -> None:
        super().__init__(variables)
        self._states = states

    def __getitem__(self, name: str) -> str:
        place, labels = self._find(name)
        return labels[int(self._states[place])]

    def select(self, select: str) -> Rows:
        return self._rows(select, np.arange(len(self)), self._states, np.ones(len(self)))


@dataclass(frozen=True)
class MostProbable:
    states: States
    """The most probable joint state of all variables, the observed ones included."""
    log_probability: float
    """ln P(states, evidence)"""
    exact: bool = True

    def rows(self) -> Rows:
        """Return (class, instance, attribute, state, exact), one row per variable."""
        return self.states.select("answer/states")

    def summary(self) -> Rows:
        return self.states.select("answer/states_summary")

    def write_json(self, file: BinaryIO) -> None:
        head = {"exact": self.exact, "log_probability": self.log_probability}
        _write_object(file, head, "states", self.states.select("answer/states_json"))


@dataclass(frozen=True)
class Explanation:
    """What a query would do. Operations are table cells visited."""

    method: str
    engine: str
    variables: int
    """The unobserved variables left by pruning, with the inner nodes of aggregates."""
    factors: int
    parts: int
    """The number of sets of targets that are planned apart."""
    rounds: int
    largest_table: int
    forward_operations: int
    backward_operations: int
    memory_bytes: int
    statements: dict[str, str]
    """The SQL that would run, by the name of its file."""


@dataclass(frozen=True)
class Info:
    """What is stored."""

    format_version: int
    classes: int
    instances: int
    links: int
    variables: int
    findings: int
    components: int
    instances_by_class: dict[str, int]


def _write_object(file: BinaryIO, head: dict[str, Any], key: str, members: Rows) -> None:
    file.write(f'{json.dumps(head)[:-1]}, "{key}": {{\n'.encode())
    members.write_lines(file)
    file.write(b"}}\n")
