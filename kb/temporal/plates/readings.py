"""The findings on a plate's members, read a block of steps at a time.

All that is found of one member at one step is a *reading*. Equal readings of a block share a number, and the
number zero stands for no finding at all.
"""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import (
    Floats,
    Ints,
    factorize_records,
    factorize_rows,
    marks,
    offsets,
    places,
    ranges,
    run_starts,
    size_of,
)
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import values_of
from prmkb.store.catalog.steps import PARTITION_STEPS, STATIC, step_of, variable_of
from prmkb.temporal.history import History
from prmkb.temporal.plates.plate import Phase, Plate

BLOCK_CELLS = 1 << 22
"""The findings of so many members times steps are read at a time."""


@dataclass(frozen=True, eq=False)
class Block:
    """The readings of some steps."""

    steps: range
    reading: Ints
    """The number of each member's reading, with a row for each step."""
    observed: Ints
    """The local variables that have a finding in any of the readings."""
    sizes: Ints
    """The number of states of each of those."""
    likelihoods: Floats
    """A row for each state of those variables, and a column for each reading."""
    states_left: Ints
    """How many states each reading leaves each of those variables, or zero where it has no finding on it.
    There is a row for each variable, and a column for each reading."""

    @cached_property
    def coverage(self) -> tuple[Ints, Ints]:
        """A number that readings share if they have findings, and certain ones, on the same variables, and a
        reading with each number."""
        none = np.zeros(self.likelihoods.shape[1], np.int64)
        return factorize_rows(none, *(self.states_left.clip(max=2)))

    def at(self, step: int) -> Ints:
        """Return the number of each member's reading at a step."""
        return self.reading[step - self.steps.start]

    def tables(self, phase: Phase, log_alpha: Floats, readings: Ints) -> list[Floats]:
        """Return the tables of `Phase.inputs`, for cases with these forward messages and readings."""
        rows = phase.has_table[self.observed].repeat(self.sizes)
        likelihoods = self.likelihoods[rows].take(readings, axis=1)
        return [likelihoods] if phase.is_first else [values_of(log_alpha), likelihoods]


class Readings:
    """The readings of a plate over some steps."""

    def __init__(
        self, plate: Plate, history: History, steps: range, block_steps: int | None, keep: bool
    ) -> None:
        """Unless it is to `keep` all the blocks for later runs, it holds only the one that was last read."""
        self._plate, self._history, self._steps, self._keep = plate, history, steps, keep
        self._block_steps = block_steps or min(max(BLOCK_CELLS // len(plate), 1), PARTITION_STEPS)
        self._blocks: dict[int, Block] = {}

    @property
    def nbytes(self) -> int:
        return size_of(*self._blocks.values())

    def block(self, step: int) -> Block:
        """Return the block that has a step."""
        first = step - (step - self._steps.start) % self._block_steps
        if first not in self._blocks:
            if not self._keep:
                self._blocks.clear()
            self._blocks[first] = self._read(range(first, min(first + self._block_steps, self._steps.stop)))
        return self._blocks[first]

    def _read(self, steps: range) -> Block:
        """Read the findings of some steps, and number the distinct readings. Static findings belong to step
        0."""
        plate = self._plate
        findings = self._history.findings(steps[0], steps[-1])
        if steps[0] > 0:
            findings = findings[step_of(findings.variable) != STATIC]
        place = plate.template.network.places(variable_of(findings.variable))
        cell = (step_of(findings.variable).clip(min=0) - steps[0]) * len(plate) + plate.member[place]
        findings = replace(findings, variable=plate.local[place])
        if (cell[1:] < cell[:-1]).any():
            order = np.argsort(cell, kind="stable")
            findings, cell = findings[order], cell[order]

        bounds = np.append(np.flatnonzero(run_starts(cell)), len(cell))
        number, first = factorize_records(bounds, findings.variable, findings.state, findings.weight)
        reading = np.zeros(len(steps) * len(plate), np.int64)
        reading[cell[bounds[:-1]]] = number + 1

        lengths = bounds[first + 1] - bounds[first]
        examples = findings[ranges(bounds[first], lengths)]
        column = np.arange(1, len(first) + 1).repeat(lengths)
        observed = np.flatnonzero(marks(len(plate.example), examples.variable))
        sizes = plate.example.sizes[observed]
        row = places(observed, examples.variable)
        states_left = np.zeros((len(observed), len(first) + 1), np.int64)
        np.add.at(states_left, (row, column), 1)
        likelihoods = np.where(states_left > 0, 0.0, 1.0).repeat(sizes, axis=0)
        likelihoods[offsets(sizes)[row] + examples.state, column] = examples.weight
        by_step = reading.reshape(len(steps), -1)
        return Block(steps, by_step, observed, sizes, likelihoods, states_left)
