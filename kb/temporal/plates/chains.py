"""Each member of a plate as a Markov chain over its interface, with a matrix for each of its steps.

    M(s, i, j) = Σ Π factors of the step, over its variables that are not in the interface

where s is the static part of the interface, and i and j are the rest before and after the step. Steps with
the same phase and the same reading are of one *kind*, and share a matrix. The kinds are the cases of one
plan.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, number_pairs, offsets, run_starts
from prmkb.base.frozen import frozen
from prmkb.graph.factors import LOG_TINY, Scopes, finite
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Subproblem
from prmkb.planning.case_axis import CaseAxis
from prmkb.temporal.plates.plate import Phase, Plate
from prmkb.temporal.plates.readings import Block

MAX_TABLE_CELLS = 1 << 21
"""The members are taken in runs whose kinds need tables of about so many cells."""


@frozen(eq=False)
class Positions:
    """Some steps of every member, one member after another. A *position* is one step of one member."""

    block: Block
    bounds: Ints
    """Where each member's positions start, and then where the last one's end."""
    origin: Ints
    """For each member, what is added to a step to give its position."""
    reading: Ints
    is_first: Bools
    """Marks the positions at which a life begins."""

    @staticmethod
    def of(plate: Plate, block: Block, first: int, last: Ints) -> "Positions":
        """Lay out the steps at which the members exist, from `first` to each one's own `last`."""
        begin, end = plate.first_step.clip(min=first), np.minimum(plate.last_step, last)
        bounds = offsets((end - begin + 1).clip(min=0))
        origin = bounds[:-1] - begin
        ours = slice(*block.step.searchsorted([first, last.max() + 1]))
        member, step, number = block.member[ours], block.step[ours], block.number[ours]
        position = origin[member] + step
        is_alive = (bounds[member] <= position) & (position < bounds[1:][member])
        if not is_alive.all():
            position, number = position[is_alive], number[is_alive]
        reading, is_first = np.zeros(bounds[-1], np.int64), np.zeros(bounds[-1], bool)
        reading[position] = number
        is_first[bounds[:-1][(begin == plate.first_step) & (begin <= end)]] = True
        return Positions(block, bounds, origin, reading, is_first)


@frozen(eq=False)
class Kinds:
    """The kinds of step that a run of members has."""

    members: range
    reading: Ints
    is_first: Bools
    needs: Ints
    """As `PlateGradients.needs` gives them, or zero without gradients."""
    count: Ints
    """How many positions are of each kind. It is known only with gradients."""

    def __len__(self) -> int:
        return len(self.reading)

    def by_phase(self, plate: Plate, block: Block) -> list[tuple[Phase, Ints]]:
        """Return each phase that occurs, with its kinds."""
        phases = (plate.first_phase, self.is_first), (plate.later_phase, ~self.is_first)
        return [
            (own, np.flatnonzero(ours)[rows])
            for phase, ours in phases
            for own, rows in block.by_cut(plate, phase, self.reading[ours])
        ]


@frozen(eq=False)
class Stretch:
    """The positions of some steps, with the kind of each."""

    block: Block
    bounds: Ints
    origin: Ints
    """As in `Positions`."""
    kind: Ints
    """Of each position, among the kinds of its member's run."""
    runs: list[Kinds]

    @staticmethod
    def of(positions: Positions, needs: Ints | None, cells_each: int) -> "Stretch":
        """Number the kinds. If their tables, of `cells_each`, are too large together, cut the members into
        runs."""
        bounds, most = positions.bounds, max(MAX_TABLE_CELLS // cells_each, 1)
        kind, kinds = _numbered(positions, needs, range(len(positions.origin)))
        runs = [kinds]
        if len(kinds) > most:
            cuts = [*np.flatnonzero(run_starts(bounds[:-1] // most)).tolist(), len(positions.origin)]
            runs = []
            for first, end in pairwise(cuts):
                kind[bounds[first] : bounds[end]], kinds = _numbered(positions, needs, range(first, end))
                runs.append(kinds)
        return Stretch(positions.block, bounds, positions.origin, kind, [run for run in runs if len(run)])


def _numbered(positions: Positions, needs: Ints | None, members: range) -> tuple[Ints, Kinds]:
    """Return the kind of each position of some members, and those kinds."""
    ours = slice(positions.bounds[members.start], positions.bounds[members.stop])
    reading, is_first = positions.reading[ours], positions.is_first[ours]
    kind, example = number_pairs(reading, is_first)
    if needs is None:
        none = np.zeros(len(example), np.int64)
        return kind, Kinds(members, reading[example], is_first[example], none, none)
    kind, example = number_pairs(kind, needs[ours])
    return kind, Kinds(members, reading[example], is_first[example], needs[ours][example], np.bincount(kind))


class Matrices(NamedTuple):
    """The tables of some kinds, with a row for each kind. Each matrix was divided by its largest cell."""

    plain: Floats
    logs: Floats
    log_peaks: Floats
    is_tiny: Bools
    """Marks the matrices with a cell that only its log can hold."""
    conditionals: Floats
    """P(state | s, i, j, reading), for each state of each output."""


class StepMatrices:
    """Computes the tables of the kinds of step of one plate."""

    def __init__(
        self, plate: Plate, outputs: Ints, settings: Settings, compiler: Compiler, tables_vary: bool
    ) -> None:
        """The `outputs` are local variables that are not in the interface."""
        self._plate, self._outputs, self._tables_vary = plate, outputs, tables_vary
        self._settings, self._compile = settings, compiler
        self._axes: dict[tuple[Phase, bytes], CaseAxis] = {}
        self.states = int(plate.example.sizes[outputs].sum())
        """Of all the outputs."""

    @property
    def nbytes(self) -> int:
        return sum(axis.compiled.nbytes for axis in self._axes.values())

    def outline(self, block: Block, kinds: int) -> Outline:
        """Return the cost of so many kinds of later step, with readings like those of a block."""
        return self._axis(self._plate.later_phase, block).outline(kinds)

    def of(self, block: Block, kinds: Kinds, probs: Floats | None) -> Matrices:
        """Return the tables of some kinds. At the first step of a life, only i = 0 has any weight."""
        plate, sizes = self._plate, self._plate.example.sizes[self._outputs]
        shape = plate.static_cells, plate.changing_cells, plate.changing_cells
        logs = np.full((len(kinds), *shape), -np.inf)
        conditionals = np.zeros((len(kinds), self.states, *shape))
        for phase, ours in kinds.by_phase(plate, block):
            solution = self._axis(phase, block).run([block.likelihoods_in(phase, kinds.reading[ours])], probs)
            before = 1 if phase.is_first else plate.changing_cells
            own_shape = plate.static_cells, before, plate.changing_cells
            logs[ours, :, :before] = solution.log_remainder.T.reshape(len(ours), *own_shape)
            present = np.flatnonzero((phase.place[self._outputs] >= 0).repeat(sizes))
            found = solution.beliefs.T.reshape(len(ours), len(present), *own_shape)
            conditionals[ours[:, None], present, :, :before] = found
        logs = logs.reshape(len(kinds), -1)
        log_peaks = finite(logs.max(axis=1))
        logs -= log_peaks[:, None]
        is_tiny = finite(logs).min(axis=1) < LOG_TINY
        return Matrices(np.exp(logs), logs, log_peaks, is_tiny, conditionals)

    def _axis(self, phase: Phase, block: Block) -> CaseAxis:
        """Compile one step, whose cases differ in the likelihoods of the variables observed in a block."""
        key = phase, block.observed.tobytes()
        if key not in self._axes:
            outputs = phase.place[self._outputs]
            outputs = outputs[outputs >= 0]
            subproblem = Subproblem(
                phase.network,
                self._settings,
                Scopes.singletons(outputs).followed_by(Scopes.repeated(phase.ends, len(outputs))),
                kept=Scopes.repeated(phase.ends),
                varying=range(len(phase.network.tables.cpt) if self._tables_vary else 0),
            )
            inputs = phase.likelihood_scopes(block.observed)
            self._axes[key] = CaseAxis(subproblem, inputs, block.readings, self._compile)
        return self._axes[key]
