"""The findings on a plate's members, read a block of steps at a time.

All that is found of one member at one step, and all that is done to it then, is a *reading*. Equal readings
of a block share a number, and the number zero stands for no finding and no action.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Ints,
    distinct,
    factorize_records,
    marks,
    offsets,
    places,
    ranges,
    run_starts,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import values_of
from prmkb.graph.findings import Findings
from prmkb.store.catalog.steps import PARTITION_STEPS, STATIC, step_of, variable_of
from prmkb.temporal.history import History
from prmkb.temporal.plates.plate import Phase, Plate

BLOCK_CELLS = 1 << 22
"""The findings of so many members times steps are read at a time."""
MEMBER_CELLS = 1 << 20
"""A block is longer than a stored partition while the matrices of one member have at most so many cells.
In a pass that only goes forward, those of all members count."""


@frozen(eq=False)
class Block:
    """The readings of some steps."""

    steps: range
    members: int
    step: Ints
    member: Ints
    number: Ints
    """An entry for each step and member with a finding, in that order, and the number of its reading."""
    observed: Ints
    """The local variables that have a finding in any of the readings."""
    sizes: Ints
    """The number of states of each of those."""
    likelihoods: Floats
    """A row for each state of those variables, and a column for each reading."""
    states_left: Ints
    """How many states each reading leaves each of those variables, or zero where it has no finding on it.
    There is a row for each variable, and a column for each reading."""
    cuts: list[Ints]
    """The different sets of local variables that actions set at one step. The first is empty."""
    cut: Ints
    """For each reading, which of those it has."""

    @property
    def readings(self) -> int:
        """How many distinct ones there are, with that of no finding."""
        return self.likelihoods.shape[1]

    def at(self, step: int) -> Ints:
        """Return the number of each member's reading at a step."""
        ours = slice(*self.step.searchsorted([step, step + 1]))
        numbers = np.zeros(self.members, np.int64)
        numbers[self.member[ours]] = self.number[ours]
        return numbers

    def phases(self, plate: Plate, members: Ints, step: int) -> list[tuple[Phase, Ints | slice]]:
        """Do as `Plate.phases`, with a phase of their own for the members that have the same actions."""
        phases = plate.phases(members, step)
        if len(self.cuts) == 1 or not self.cut[readings := self.at(step)[members]].any():
            return phases
        every = np.arange(len(members))
        return [
            (own, every[ours][rows])
            for phase, ours in phases
            for own, rows in self.by_cut(plate, phase, readings[ours])
        ]

    def by_cut(self, plate: Plate, phase: Phase, readings: Ints) -> list[tuple[Phase, Ints]]:
        """Return each form that the actions in some readings give to a phase, with the positions of those."""
        cut = self.cut[readings]
        return [
            (plate.cut_phase(phase, self.cuts[k]), np.flatnonzero(cut == k)) for k in distinct(cut).tolist()
        ]

    def likelihoods_in(self, phase: Phase, readings: Ints) -> Floats:
        """Return the tables of `Phase.likelihood_scopes`, with a column for each of some readings."""
        return self.likelihoods[phase.has_table[self.observed].repeat(self.sizes)].take(readings, axis=1)

    def tables(self, phase: Phase, log_alpha: Floats, readings: Ints) -> list[Floats]:
        """Return the tables of `Phase.inputs`, for cases with these forward messages and readings."""
        likelihoods = self.likelihoods_in(phase, readings)
        return [likelihoods] if phase.is_first else [values_of(log_alpha), likelihoods]


class Readings:
    """The readings of a plate over some steps. It holds the block that was last read."""

    def __init__(
        self, plate: Plate, history: History, steps: range, block_steps: int | None, goes_back: bool
    ) -> None:
        """A pass that `goes_back` has to read each block but the last again, so it gets longer ones."""
        self.plate, self.steps, self._history = plate, steps, history
        members = 1 if goes_back else len(plate)
        longest = max(MEMBER_CELLS // (members * plate.joint_cells), PARTITION_STEPS)
        self._block_steps = block_steps or min(max(BLOCK_CELLS // len(plate), 1), longest)
        self._block: Block | None = None

    @property
    def ends(self) -> list[int]:
        """The last step of each block."""
        return [
            min(first + self._block_steps, self.steps.stop) - 1 for first in self.steps[:: self._block_steps]
        ]

    def block(self, step: int) -> Block:
        """Return the block that has a step."""
        if not self._block or step not in self._block.steps:
            first = step - (step - self.steps.start) % self._block_steps
            self._block = None
            self._block = self._read(range(first, min(first + self._block_steps, self.steps.stop)))
        return self._block

    def _read(self, steps: range) -> Block:
        """Read the findings of some steps, and number the distinct readings. Static findings belong to step
        0."""
        plate = self.plate
        findings = self._history.findings(steps[0], steps[-1])
        found = len(findings)
        if len(actions := self._history.actions(steps[0], steps[-1])):
            findings = Findings.joined([findings, actions])
            findings.state[found:] = ~actions.state  # which tells them from findings
        if steps[0] > 0:
            findings = findings[step_of(findings.variable) != STATIC]
        place = plate.template.network.places(variable_of(findings.variable))
        step, member = step_of(findings.variable).clip(min=0), plate.member.take(place)
        cell = step * len(plate) + member
        findings = replace(findings, variable=plate.local.take(place))
        if (cell[1:] < cell[:-1]).any():
            order = np.argsort(cell, kind="stable")
            findings, cell, step, member = findings[order], cell[order], step[order], member[order]

        bounds = np.append(np.flatnonzero(run_starts(cell)), len(cell))
        number, first = factorize_records(bounds, findings.variable, findings.state, findings.weight)
        if len(number) < len(cell):
            step, member = step[bounds[:-1]], member[bounds[:-1]]

        lengths = bounds[first + 1] - bounds[first]
        examples = findings[ranges(bounds[first], lengths)]
        column = np.arange(1, len(first) + 1).repeat(lengths)
        observed = np.flatnonzero(marks(len(plate.example), examples.variable))
        sizes = plate.example.sizes[observed]
        row = places(observed, examples.variable)
        is_action, count = examples.state < 0, len(first) + 1
        examples = replace(examples, variable=row, state=np.where(is_action, ~examples.state, examples.state))
        likelihoods, states_left = _likelihoods(examples[~is_action], column[~is_action], sizes, count)
        cuts, cut = [NO_INTS], np.zeros(count, np.int64)
        if is_action.any():
            forced, is_cut = _likelihoods(examples[is_action], column[is_action], sizes, count)
            likelihoods, states_left = likelihoods * forced, np.where(is_cut > 0, 1, states_left)
            patterns, cut = np.unique(is_cut.T, axis=0, return_inverse=True)
            cuts = [observed[pattern > 0] for pattern in patterns]
        return Block(
            steps, len(plate), step, member, number + 1, observed, sizes, likelihoods, states_left, cuts, cut
        )


def _likelihoods(findings: Findings, reading: Ints, sizes: Ints, readings: int) -> tuple[Floats, Ints]:
    """Return `Block.likelihoods` and `Block.states_left` for rows of findings, each in its `reading`. Their
    variables are positions in `sizes`."""
    states_left = np.zeros((len(sizes), readings), np.int64)
    np.add.at(states_left, (findings.variable, reading), 1)
    likelihoods = np.where(states_left > 0, 0.0, 1.0).repeat(sizes, axis=0)
    likelihoods[offsets(sizes)[findings.variable] + findings.state, reading] = findings.weight
    return likelihoods, states_left
