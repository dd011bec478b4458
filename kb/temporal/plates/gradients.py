"""The derivatives of a plate's ln Z by the cells θ of the model's tables.

    d ln Z / dθ = Σ over kinds of step of n · d ln Σ W(s, i, j) · M(s, i, j) / dθ

where n is the number of steps of the kind, M its matrix, and W the sum of d ln Z / dM over those steps.

A table with no finding at or below it sums to one, and is left out as it is from an unrolled network. So a
variable's table *counts* only in some kinds: that depends on the reading, and on which variables of the
interface the later steps *need*.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, distinct, factorize_records, offsets, owners, ranges
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes, finite, values_of
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Subproblem
from prmkb.planning.case_axis import CaseAxis
from prmkb.temporal.plates.chain_kernels import needs_after
from prmkb.temporal.plates.chains import Kinds, Positions
from prmkb.temporal.plates.plate import Phase, Plate
from prmkb.temporal.plates.readings import Block


class _Step:
    """One phase, in which each variable has a copy of its table, so that its derivatives can be told
    apart."""

    def __init__(self, phase: Phase) -> None:
        network, tables = phase.network, phase.network.tables
        self.has_table = network.table >= 0
        copied = np.flatnonzero(self.has_table)
        table = network.table[copied]
        cells = np.diff(tables.starts)[table]
        self.source = ranges(tables.starts[table], cells)
        """The cell of the model's tables that each cell of the copies stands for."""
        self.place = copied[owners(cells)]
        """The variable of each cell of the copies."""
        copies = replace(
            tables,
            cpt=tables.cpt[table],
            definition=tables.definition[table],
            starts=offsets(cells),
            probs=tables.probs[self.source],
        )
        self.network = replace(
            network, table=np.where(self.has_table, self.has_table.cumsum() - 1, -1), tables=copies
        )
        self.above = np.array(
            [network.ancestors(network.mark(place)) for place in np.arange(len(network))[:, None]]
        )
        """A row for each place, which marks it and its ancestors."""


@frozen(eq=False)
class _Term:
    """Some kinds of one phase, and the cells of the copied tables that count in just those."""

    phase: Phase
    kinds: Ints
    cells: Ints


class PlateGradients:
    """Finds what counts in each kind of step, and turns the adjoints of the matrices into derivatives."""

    def __init__(self, plate: Plate, settings: Settings, compiler: Compiler) -> None:
        self._plate, self._settings, self._compile = plate, settings, compiler
        self._step = cache(_Step)
        self._bits = 1 << np.arange(len(plate.interface))
        self._following = np.zeros(len(plate), np.int64)
        self._terms: dict[Kinds, list[_Term]] = {}
        self._axes: dict[tuple[Phase, bytes], CaseAxis] = {}
        self.tables_used = np.zeros(0, np.int64)
        self.has_hidden = False
        """Whether a variable that counts is unobserved anywhere. If not, the data is complete."""

    @property
    def nbytes(self) -> int:
        return sum(axis.compiled.nbytes for axis in self._axes.values())

    def needs(self, positions: Positions) -> Ints:
        """Return for each position the variables of the interface that later steps need, as a bit for each.

        The stretches of time must be given from the last to the first.
        """
        plate, block = self._plate, positions.block
        own = np.zeros(block.readings, np.int64)
        passed_on = np.zeros((block.readings, len(self._bits)), np.int64)
        for phase, ours in block.by_cut(plate, plate.later_phase, np.arange(block.readings)):
            own[ours] = self._counted(phase, block, ours, np.zeros_like(ours))[:, phase.before] @ self._bits
            passed_on[ours] = self._step(phase).above[np.ix_(phase.after, phase.before)] @ self._bits
        return needs_after(positions.bounds, positions.reading, own, passed_on.ravel(), self._following)

    def plan(self, block: Block, kinds: Kinds) -> Outline:
        """Find the terms of some kinds, and return their cost."""
        outline, self._terms[kinds] = Outline(), []
        for phase, ours in kinds.by_phase(self._plate, block):
            step, reading = self._step(phase), kinds.reading[ours]
            counted = self._counted(phase, block, reading, kinds.needs[ours]) & step.has_table
            is_certain = self._states_left(phase, block, reading) == 1
            self.has_hidden |= bool((counted & ~is_certain & (phase.network.sizes > 1)).any())
            self.tables_used = distinct(np.append(self.tables_used, phase.network.table[counted.any(axis=0)]))
            column, examples = factorize_records(
                np.arange(len(phase.network) + 1) * len(ours), counted.T.ravel()
            )
            for number, place in enumerate(examples.tolist()):
                term = _Term(phase, ours[counted[:, place]], np.flatnonzero(column[step.place] == number))
                if len(term.kinds) and len(term.cells):
                    self._terms[kinds].append(term)
                    outline.add(self._axis(phase, block).outline(len(term.kinds)))
        return outline

    def add(self, block: Block, kinds: Kinds, log_adjoints: Floats, probs: Floats, log_sum: Floats) -> None:
        """Add ln of the derivatives through some kinds to `log_sum`. `log_adjoints` is ln W, with a row for
        each kind."""
        plate = self._plate
        log_adjoints = log_adjoints.reshape(len(kinds), plate.static_cells, plate.changing_cells, -1)
        for term in self._terms[kinds]:
            phase, step = term.phase, self._step(term.phase)
            logs = log_adjoints[term.kinds, :, :1] if phase.is_first else log_adjoints[term.kinds]
            logs = logs.reshape(len(term.kinds), -1).T
            tables = [block.likelihoods_in(phase, kinds.reading[term.kinds])]
            if len(phase.ends):
                tables.append(values_of(logs - finite(logs.max(axis=0))))
            weights = kinds.count[term.kinds].astype(float)
            gradients = self._axis(phase, block).run(tables, probs[step.source], weights).gradients
            np.logaddexp.at(log_sum, step.source[term.cells], gradients[term.cells])

    def _states_left(self, phase: Phase, block: Block, reading: Ints) -> Ints:
        """Return how many states some readings leave each place, or zero where they have no finding."""
        ours = phase.has_table[block.observed]
        states_left = np.zeros((len(reading), len(phase.network)), np.int64)
        states_left[:, phase.place[block.observed[ours]]] = block.states_left[ours][:, reading].T
        return states_left

    def _counted(self, phase: Phase, block: Block, reading: Ints, needs: Ints) -> Bools:
        """Mark the places with a finding, a factor or a needed variable at or below them, in a row for each
        of some readings."""
        seeds = (self._states_left(phase, block, reading) > 0) | phase.network.undirected
        seeds[:, phase.after] |= needs[:, None] & self._bits > 0
        return seeds @ self._step(phase).above

    def _axis(self, phase: Phase, block: Block) -> CaseAxis:
        """Compile one step, whose cases differ in their likelihoods and in W."""
        key = phase, block.observed.tobytes()
        if key not in self._axes:
            network = self._step(phase).network
            every = range(len(network.tables.cpt))
            inputs = phase.likelihood_scopes(block.observed)
            if len(phase.ends):
                inputs += Scopes.repeated(phase.ends)
            subproblem = Subproblem(network, self._settings, varying=every, wanted=every)
            self._axes[key] = CaseAxis(subproblem, inputs, block.readings, self._compile)
        return self._axes[key]
