"""A plate through time, many steps in one compiled loop: each member is a chain of matrices (`chains.py`).

    alpha after a stretch = alpha before it · Π M_t

This suits a small interface and readings that repeat. It is also how a plate gives derivatives.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Floats, Ints, among, offsets, size_of
from prmkb.graph.factors import log
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline
from prmkb.temporal.driver import Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.plates.chain_kernels import Chains, emissions_from
from prmkb.temporal.plates.chains import Positions, StepMatrices, Stretch
from prmkb.temporal.plates.gradients import PlateGradients
from prmkb.temporal.plates.plate_filter import Groups, PlateFilter
from prmkb.temporal.plates.readings import Readings


class Emissions:
    """A further factor on the interface after some steps, which may change from run to run. A *point* is one
    step of one member, and must have a finding."""

    def __init__(self, member: Ints, step: Ints) -> None:
        self._member, self._step = member, step
        self._points: dict[Stretch, Ints] = {}
        self.plain = self.logs = self.posteriors = NO_FLOATS
        """As [point, cell]. A run with gradients fills the posteriors."""

    def __len__(self) -> int:
        return len(self._step)

    def fill(self, logs: Floats) -> float:
        """Take the factors of the next run, and return ln of the constant that was divided out of them."""
        log_scale, self.plain = emissions_from(logs.reshape(-1), logs.shape[1])
        self.logs, self.posteriors = logs, np.zeros(logs.shape)
        return log_scale

    def points(self, stretch: Stretch) -> Ints:
        """Return the point at each position, or -1."""
        if stretch not in self._points:
            position, bounds = stretch.origin[self._member] + self._step, stretch.bounds
            ours = np.flatnonzero((bounds[self._member] <= position) & (position < bounds[self._member + 1]))
            self._points[stretch] = np.full(bounds[-1], -1)
            self._points[stretch][position[ours]] = ours
        return self._points[stretch]


class ChainFilter(PlateFilter):
    """A filter of a plate whose windows are the blocks of readings. Each member is a group of its own.

    The loop tells hindsight from filtering by itself, so the driver is given a request whose horizon is its
    end.
    """

    def __init__(
        self,
        dynamic: DynamicNetwork,
        request: Request,
        readings: Readings,
        settings: Settings,
        compiler: Compiler,
        runs: float,
    ) -> None:
        self._horizon, self.plate = request.horizon, readings.plate
        self.emissions = Emissions(NO_INTS, NO_INTS)
        self._gradients: PlateGradients | None = None
        self._kept: dict[int, Stretch] = {}
        """By their first steps: with gradients all the stretches, and otherwise the latest."""
        self._log_totals: dict[int, Floats] = {}
        super().__init__(
            dynamic, replace(request, horizon=request.end), readings, settings, compiler, None, runs
        )

    @property
    def nbytes(self) -> int:
        if not self._gradients:
            return 0
        stretches = sum(size_of(each, each.block, *each.runs) for each in self._kept.values())
        return stretches + self._gradients.nbytes + self._matrices.nbytes

    def run(self, probs: Floats | None = None) -> Solution:
        self._log_totals.clear()
        self._probs = self.dynamic.template.network.tables.probs if probs is None else probs
        self._log_sum = np.full(len(self._probs) if self._gradients else 0, -np.inf)
        solution = super().run(probs)
        solution.gradients = self._log_sum
        return solution

    def ends(self, stops: list[int]) -> list[int]:
        return sorted({*stops, *self._readings.ends}) if stops else []

    def forward(self, first: int, last: int, earlier: Groups) -> Groups:
        return self._through(first, last, earlier)

    def recall(self, earlier: Groups) -> Groups:
        return earlier

    def answer(
        self, first: int, last: int, earlier: Groups, later: Floats | None, rows: Ints, go_back: bool
    ) -> Floats:
        log_beta = np.zeros((len(self._plate), self._plate.cells)) if later is None else later
        self._through(first, last, earlier, log_beta, rows)
        return log_beta

    def totals(self, first: int, last: int, earlier: Groups) -> Floats:
        if last not in self._log_totals:
            self._through(first, last, earlier)
        return self._log_totals[last]

    def _through(
        self, first: int, last: int, earlier: Groups, log_beta: Floats | None = None, rows: Ints = NO_INTS
    ) -> Groups:
        """Return the forward messages after some steps. Given the backward messages after them, also answer
        some `rows`, add to the derivatives, and change those messages to the ones before the steps."""
        plate, stretch = self._plate, self._stretch(first, last)
        log_alpha = earlier.alpha.T.take(earlier.group, axis=0)
        chains = Chains(
            plate.static_cells, plate.changing_cells, stretch.bounds, stretch.origin, stretch.kind, log_alpha
        )
        gradients = None if log_beta is None else self._gradients
        if log_beta is not None:
            chains.look_back(log_beta, self._horizon)
            chains.ask(rows, self._row_member, self.request.step, self._row_local, self._row_starts)
            chains.write_to(self.solution.beliefs, plate.strides, self._first_state, self._matrices.states)
        if emissions := self.emissions:
            chains.weigh(emissions.points(stretch), emissions.plain, emissions.logs, emissions.posteriors)
        for kinds in stretch.runs:
            matrices = self._matrices.of(stretch.block, kinds, self._probs)
            adjoints = np.zeros(matrices.plain.shape) if gradients else NO_FLOATS
            log_adjoints = np.full(adjoints.shape, -np.inf)
            chains.load(*matrices)
            chains.run(kinds.members.start, kinds.members.stop, adjoints, log_adjoints)
            if chains.log_totals().min() == -np.inf:
                self.solution.log_z = -np.inf
            if gradients and not self.solution.impossible:
                log_adjoints = np.logaddexp(log(adjoints), log_adjoints)
                gradients.add(stretch.block, kinds, log_adjoints, self._probs, self._log_sum)
        self._log_totals[last] = log_scales = earlier.log_scales + chains.log_totals()
        return Groups(log_alpha.T, np.arange(len(plate)), log_scales, earlier.bounds)

    def _stretch(self, first: int, last: int) -> Stretch:
        if first not in self._kept:
            if not self._gradients:
                self._kept.clear()
            plate, block = self._plate, self._readings.block(first)
            own_last = np.full(len(plate), last)
            if last == self._steps[-1] and not plate.example.network.undirected.any():
                # What follows a member's last finding and its last row sums to one.
                own_last[:] = first - 1
                np.maximum.at(own_last, block.member, block.step)
                np.maximum.at(own_last, self._row_member, self.request.step)
            positions = Positions.of(plate, block, first, own_last)
            needs = self._gradients.needs(positions) if self._gradients else None
            self._kept[first] = Stretch.of(positions, needs, plate.joint_cells * (1 + self._matrices.states))
        return self._kept[first]

    def _plan(self, runs: float) -> Outline:
        """Estimate the cost. Without gradients, the readings of the first block are taken as typical."""
        plate, request, steps = self._plate, self.request, self._steps
        outputs = self._outputs[~among(self._outputs, plate.interface)]
        self._first_state = np.zeros(len(plate.example), np.int64)
        self._first_state[outputs] = offsets(plate.example.sizes[outputs])[:-1]
        self._matrices = StepMatrices(plate, outputs, self._settings, self._compile, request.gradients)
        ends = self.ends(request.stops(self.dynamic.start))
        once = Outline()
        if request.gradients:
            self._gradients = PlateGradients(plate, self._settings, self._compile)
            for before, last in reversed(list(pairwise([self.dynamic.start, *ends]))):
                stretch = self._stretch(before + 1, last)
                for kinds in stretch.runs:
                    once.add(self._matrices.outline(stretch.block, len(kinds)))
                    once.add(self._gradients.plan(stretch.block, kinds))
            self.tables_used, self.complete = self._gradients.tables_used, not self._gradients.has_hidden
        elif steps:
            block = self._readings.block(steps[0])
            once.add(self._matrices.outline(block, block.readings), len(steps) / len(block.steps))
        once.cost += Cost(chain_seconds(self._readings, request, self._matrices.states))
        once.cost = once.cost.times(runs) + Cost(cost.PLATE)
        return once


def chain_seconds(readings: Readings, request: Request, states: int) -> float:
    """Estimate a run of the chains, but for the plans of their matrices. The variables that are asked about
    have so many `states` outside the interface."""
    plate, steps = readings.plate, readings.steps
    if not steps:
        return 0.0
    block = readings.block(steps[0])
    kinds = block.readings * len(steps) / len(block.steps)
    passes = 3 if request.gradients or len(request.step) else 1
    terms = plate.joint_cells * (passes * plate.positions(steps) + states * len(request.step))
    tables = kinds * plate.joint_cells * (1 + states)
    if request.gradients:  # the variables that count in different kinds get a run each
        has_gaps = (block.states_left[:, 1:] == 0).any(axis=1)
        tables += kinds * (plate.joint_cells + block.sizes.sum()) * (1 + has_gaps.sum())
    return (
        cost.CHAIN_BLOCK * len(readings.ends)
        + cost.CHAIN_STEP * plate.positions(steps)
        + cost.CHAIN_TERM * terms
        + cost.LOG_CELL * tables
    )
