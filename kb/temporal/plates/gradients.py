"""The derivatives of a plate's ln Z by the cells θ of the model's tables.

    d ln Z / dθ = Σ over members and steps of d ln Σ_ij alpha(i) · step(i, j) · beta(j) / dθ

where alpha is the member's forward message before the step, and beta its backward message after it. Once the
messages are known the terms are independent, so those of many steps go through one plan side by side.

A table with no finding at or below it sums to one, and is left out as it is from an unrolled network. Which
tables remain differs between members and steps. Each such set is a *pattern* here, and has its own plan.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, distinct, factorize
from prmkb.graph.factors import Scopes
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Subproblem
from prmkb.planning.case_axis import CaseAxis
from prmkb.temporal.plates.plate import Phase, Plate
from prmkb.temporal.plates.readings import Block, Readings

MAX_PATTERNS = 200
"""With more patterns than this, their plans cost more than a plate saves."""
MAX_WAITING_CELLS = 1 << 21
"""The terms that wait are computed once their input tables have so many cells."""
NO_TABLES = 0
"""The number of the pattern of a step that adds nothing."""


@dataclass(frozen=True, eq=False)
class _Pattern:
    phase: Phase
    observed: Ints
    """As in the block of its readings."""
    counted: Bools
    """Marks the places of the phase's network that have a finding or a factor at or below them."""


class PlateGradients:
    """Adds up the derivatives, from the messages that the way back through time hands to it."""

    def __init__(self, plate: Plate, readings: Readings, steps: range) -> None:
        """Find the pattern of each member at each of the `steps`, from the last to the first."""
        self._plate, self._steps = plate, steps
        self._patterns = [_Pattern(plate.later_phase, NO_INTS, plate.later_phase.network.mark())]
        self._numbers: dict[tuple[Phase, bytes, bytes], int] = {}
        self._known: dict[tuple[Phase, Block, int, int], int] = {}
        self._pattern = np.full((len(steps), len(plate)), NO_TABLES, np.uint8)
        self.has_hidden = False
        """Whether a variable that counts is unobserved anywhere. If not, the data is complete."""
        self.has_few_patterns = True
        self._axes: dict[int, CaseAxis] = {}
        self._waiting: dict[int, list[Floats]] = defaultdict(list)
        self._waiting_cells = 0
        following = np.full(len(plate), NO_TABLES)
        for step in reversed(steps):
            following = self._patterns_at(step, readings.block(step), following)
            if len(self._patterns) > MAX_PATTERNS:
                self.has_few_patterns = False
                return
            self._pattern[step - steps.start] = following

    @property
    def nbytes(self) -> int:
        return self._pattern.nbytes + sum(axis.compiled.nbytes for axis in self._axes.values())

    @property
    def tables_used(self) -> Ints:
        tables = distinct(np.concatenate([each.phase.network.table[each.counted] for each in self._patterns]))
        return tables[tables >= 0]

    def plan(self, settings: Settings, compiler: Compiler) -> Outline:
        """Compile a step for each pattern, and return the cost of all the terms."""
        outline = Outline()
        cases_of = np.bincount(self._pattern.ravel(), minlength=len(self._patterns)).tolist()
        for number, (pattern, cases) in enumerate(zip(self._patterns, cases_of, strict=True)):
            if number == NO_TABLES:
                continue
            phase = pattern.phase
            every = range(len(phase.network.tables.cpt))
            subproblem = Subproblem(
                phase.network.only(pattern.counted), settings, varying=every, wanted=every
            )
            inputs = phase.inputs(pattern.observed) + Scopes.repeated(phase.after)
            self._axes[number] = CaseAxis(subproblem, inputs, cases, compiler)
            outline.add(self._axes[number].outline(cases))
        return outline

    def begin(self, probs: Floats) -> None:
        """Start a new sum, under these numbers in the tables."""
        self._probs = probs
        self._log_sum = np.full(len(probs), -np.inf)
        self._waiting.clear()
        self._waiting_cells = 0

    def add(self, step: int, members: Ints, tables: list[Floats]) -> None:
        """Add the terms of some members that are in one phase at a step. The `tables` are those of
        `Phase.inputs` and then the backward message, with a column for each member."""
        pattern = self._pattern[step - self._steps.start, members]
        joined = np.concatenate(tables)
        for number in np.flatnonzero(np.bincount(pattern)).tolist():
            if number == NO_TABLES:
                continue
            ours = joined.compress(pattern == number, axis=1)
            self._waiting[number].append(ours)
            self._waiting_cells += ours.size
        if self._waiting_cells > MAX_WAITING_CELLS:
            self._compute_waiting()

    def total(self) -> Floats:
        """Return ln of d ln Z / dθ for each cell θ."""
        self._compute_waiting()
        return self._log_sum

    def _compute_waiting(self) -> None:
        for number, parts in self._waiting.items():
            tables = np.hstack(parts)
            solution = self._axes[number].run([tables], self._probs, weights=np.ones(tables.shape[1]))
            np.logaddexp(self._log_sum, solution.gradients, out=self._log_sum)
        self._waiting.clear()
        self._waiting_cells = 0

    def _patterns_at(self, step: int, block: Block, following: Ints) -> Ints:
        """Return each member's pattern at a step, from its reading there and its `following` pattern."""
        members = np.arange(len(self._plate))
        pattern = np.full(len(members), NO_TABLES)
        coverage, examples = block.coverage
        for phase, ours in self._plate.phases(members, step):
            own_coverage, later = coverage[block.at(step)[ours]], following[ours]
            pair, first = factorize(own_coverage * len(self._patterns) + later)
            numbers = []
            for reading, next_pattern in zip(
                examples[own_coverage[first]].tolist(), later[first].tolist(), strict=True
            ):
                key = phase, block, reading, next_pattern
                if key not in self._known:
                    self._known[key] = self._number(phase, block, reading, next_pattern)
                numbers.append(self._known[key])
            pattern[ours] = np.array(numbers)[pair]
        return pattern

    def _number(self, phase: Phase, block: Block, reading: int, following: int) -> int:
        """Return the number of the pattern of a step with some reading, and add that pattern if it is new."""
        network, later = phase.network, self._patterns[following]
        states_left = np.where(phase.has_table[block.observed], block.states_left[:, reading], 0)
        seen = phase.place[block.observed[states_left > 0]]
        read_later = NO_INTS if later.phase.is_first else phase.after[later.counted[later.phase.before]]
        counted = network.ancestors(network.mark(seen, read_later) | network.undirected)
        if not counted.any():
            return NO_TABLES
        certain = network.mark(phase.place[block.observed[states_left == 1]])
        self.has_hidden |= bool((counted & ~certain & (network.table >= 0) & (network.sizes > 1)).any())
        key = phase, block.observed.tobytes(), counted.tobytes()
        if key not in self._numbers:
            self._numbers[key] = len(self._patterns)
            self._patterns.append(_Pattern(phase, block.observed, counted))
        return self._numbers[key]
