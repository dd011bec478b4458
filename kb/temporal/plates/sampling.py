"""Drawing worlds of a plate: forward filtering, backward sampling.

P(step's variables, interface before | interface after, all evidence) ∝ alpha(before) · Π factors of the step

So the steps are drawn from the last to the first, each given the interface that the following one has drawn.
Within a step the variables are drawn in a few *sets*, each given the sets before it. All the members and
worlds that agree on what is given share one case of a set's plan.
"""

import math
from functools import cache

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import Floats, Ints, factorize_rows
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes, Views, finite, values_of
from prmkb.inference.elimination.sampling import Conditionals
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Subproblem
from prmkb.lifted.counting.joint_states import cell_numbers, joint_states
from prmkb.planning.case_axis import CaseAxis
from prmkb.temporal.plates.plate import Phase, Plate
from prmkb.temporal.plates.readings import Block

MAX_SET_CELLS = 32
"""Variables are drawn together while they have at most so many joint states."""
UNKNOWN = -1
"""In place of a cell of the interface, where no later step has drawn one."""


@frozen
class Drawn:
    """One step of some members in every world."""

    states: Ints
    """The state of each variable, as [place in the phase's network, member, world]."""
    before: Ints
    """The cell of the interface before the step, as [member, world]."""


class PlateSampler:
    """Draws the steps of a plate, from the forward messages that the way back through time hands to it."""

    def __init__(self, plate: Plate, settings: Settings, compiler: Compiler, steps: int) -> None:
        self._plate, self._settings, self._compile, self._steps = plate, settings, compiler, steps
        self._sets = cache(_sets_of)
        self._axes: dict[tuple[Phase, bytes, int], CaseAxis] = {}

    def outline(self, worlds: int) -> Outline:
        """Return the cost of one step, as if no two members shared a case."""
        plate, outline = self._plate, Outline()
        everything = np.arange(len(plate.example))
        for number in range(1, len(self._sets(plate.later_phase))):
            axis = self._axis(plate.later_phase, everything, number)
            outline.add(axis.outline(len(plate) * min(worlds, plate.cells)))
        return outline

    def draw(
        self,
        phase: Phase,
        block: Block,
        log_alpha: Floats,
        group: Ints,
        reading: Ints,
        after: Ints,
        rng: Generator,
    ) -> Drawn | None:
        """Draw one step of some members, or return None if their evidence is impossible.

        Each member has a `group`, which is its column of the forward messages, and a `reading`. `after` has
        the cell of the interface after the step as [member, world], or UNKNOWN.
        """
        sizes, sets, worlds = phase.network.sizes, self._sets(phase), after.shape[1]
        states = np.zeros((len(sizes), after.size), np.int64)
        case, first = factorize_rows(group, reading)
        tables = block.tables(phase, log_alpha.take(group[first], axis=1), reading[first])
        case = case.repeat(worlds)
        for number, places in enumerate(sets):
            cell = after.flatten() if number == 0 else np.full(after.size, UNKNOWN)
            if len(unknown := np.flatnonzero(cell == UNKNOWN)):
                logs = self._axis(phase, block.observed, number).run(tables).log_remainder
                if logs.max(axis=0).min() == -np.inf:
                    return None
                cell[unknown] = _draw_rows(logs, case[unknown], rng)
            joint = joint_states(sizes[places])
            states[places] = joint.take(cell, axis=1)
            if number + 1 < len(sets):
                earlier_case = case
                case, first = factorize_rows(case, cell)
                tables = [table.take(earlier_case[first], axis=1) for table in tables]
                tables.append(_indicators(cell[first], joint.shape[1]))
        before = cell_numbers(states[phase.before], sizes[phase.before], after.size)
        return Drawn(states.reshape(-1, *after.shape), before.reshape(after.shape))

    def _axis(self, phase: Phase, observed: Ints, number: int) -> CaseAxis:
        """Compile the table of one set, whose cases differ in the states of the sets before it too."""
        key = phase, observed.tobytes(), number
        if key not in self._axes:
            *earlier, ours = (Scopes.repeated(places) for places in self._sets(phase)[: number + 1])
            subproblem = Subproblem(phase.network, self._settings, kept=ours, runs=self._steps)
            inputs = Scopes.joined([phase.inputs(observed), *earlier])
            self._axes[key] = CaseAxis(subproblem, inputs, len(self._plate), self._compile)
        return self._axes[key]


def _sets_of(phase: Phase) -> list[Ints]:
    """Divide the places of a step into the sets that are drawn together. The first is the interface after."""
    sizes = phase.network.sizes
    sets: list[list[int]] = []
    for place in np.flatnonzero(~phase.network.mark(phase.after) & (sizes > 1)).tolist():
        if sets and math.prod(sizes[[*sets[-1], place]].tolist()) <= MAX_SET_CELLS:
            sets[-1].append(place)
        else:
            sets.append([place])
    return [phase.after, *map(np.array, sets)]


def _indicators(cell: Ints, cells: int) -> Floats:
    """Return a column for each case, which is one at its `cell` and zero elsewhere."""
    return (np.arange(cells)[:, None] == cell).astype(float)


def _draw_rows(logs: Floats, column: Ints, rng: Generator) -> Ints:
    """Draw a row for each of some columns of a table, with a chance in proportion to exp(logs)."""
    row_axis, column_axis = 0, 1
    table = Views.dense(np.array(logs.shape), Scopes.repeated(np.array([row_axis, column_axis])))
    values = values_of(logs - finite(logs.max(axis=0))).ravel()
    states = np.zeros((len(column), 2), np.int64)
    states[:, column_axis] = column
    Conditionals(Scopes.singletons(np.array([row_axis])), table.holding(values), np.arange(2)).draw(
        states, rng
    )
    return states[:, row_axis]
