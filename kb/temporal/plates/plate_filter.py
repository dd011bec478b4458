"""A plate through time. One step of the example is compiled, and the members are its cases.

    alpha'(s, j) = Σ_i alpha(s, i) · Σ Π factors of the step

where s is the static part of the interface, and i and j are the rest before and after the step. Members with
the same history are a *group*, and share one forward message. New findings split a group, and taming merges
groups again.

Arrays of messages hold logs, with a row for each cell of the interface and a column for each group or member.
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    Floats,
    Ints,
    distinct,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    number_pairs,
    offsets,
    places,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes, Views, finite, log_sum, values_of
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Subproblem
from prmkb.planning.case_axis import CaseAxis
from prmkb.store.catalog.steps import variable_of
from prmkb.temporal.driver import Filter, Request, traverse
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import Message
from prmkb.temporal.plates.plate import Phase
from prmkb.temporal.plates.readings import Readings
from prmkb.temporal.plates.sampling import UNKNOWN, PlateSampler
from prmkb.temporal.taming import LARGE_BOUND, Taming, contraction, margin_of, tame_logs

Job = Literal["forward", "transition", "answer"]


@frozen
class Groups:
    """The forward messages of a plate."""

    alpha: Floats
    """The message of each group, whose probabilities sum to one."""
    group: Ints
    """The group of each member."""
    log_scales: Floats
    """ln P(evidence so far) of each member."""
    bounds: Floats
    """How far taming may have moved each member's message."""


@frozen
class _Recalled:
    """What the way back needs of the forward messages of the members that are asked about."""

    alpha: Floats
    group: Ints
    """The column of `alpha` for each of those members."""
    bounds: Floats
    """The bound of each of them. It is empty without taming."""


class PlateFilter(Filter):
    """Takes the components of one cohort through time side by side, a step at a time."""

    def __init__(
        self,
        dynamic: DynamicNetwork,
        request: Request,
        readings: Readings,
        settings: Settings,
        compiler: Compiler,
        eps: float | None,
        runs: float,
    ) -> None:
        """Plan the request. Messages are tamed within `eps`, and the plan is expected to serve so many
        `runs`."""
        super().__init__(dynamic, request)
        self._settings = replace(settings, method="ve", approximate=False)
        self._compile, self._eps = compiler, eps
        self._plate = plate = readings.plate
        self._readings, self._steps = readings, readings.steps
        self._axes: dict[tuple[Job, Phase, bytes], CaseAxis] = {}
        self.taming: Taming | None = None
        """The last merging of groups."""

        place = dynamic.template.network.places(request.variable)
        self._row_member, self._row_local = plate.member.take(place), plate.local.take(place)
        self._row_sizes = dynamic.template.sizes.take(place)
        self._row_starts = offsets(self._row_sizes)
        self._asked = np.flatnonzero(marks(len(plate), self._row_member))
        """The members that go back through time."""
        self._outputs = np.flatnonzero(marks(len(plate.example), self._row_local))
        """The local variables that are asked about in any member."""

        self._sampler: PlateSampler | None = None
        if request.worlds:
            self._sampler = PlateSampler(plate, self._settings, compiler, max(len(self._steps), 1))
        self.outline = self._plan(runs)

    @property
    def nbytes(self) -> int:
        return 0

    @property
    def groups(self) -> int:
        """The number of groups after the last step, without taming."""
        group = self.begin().group
        for step in self._steps:
            group = factorize_rows(group, self._treatments(step))[0]
        return int(group.max()) + 1

    def run(self, probs: Floats | None = None) -> Solution:
        template, request = self.dynamic.template, self.request
        self.solution = Solution(0.0, scale_owner=template.components, exact=self._eps is None)
        if request.worlds:
            self.solution.draws = np.zeros((request.worlds, len(request.variable)), np.int64)
            self._rng = np.random.default_rng(
                [self._settings.seed, *request.seed, int(template.components[0]), 1]
            )
        else:
            self.solution.beliefs = np.zeros(self._row_starts[-1])
        if self._eps:
            self.solution.margins = np.zeros(len(self.solution.beliefs))
        return traverse(self)

    def begin(self) -> Groups:
        """Return the stored messages. Members whose messages are equal start as one group."""
        plate, template, message = self._plate, self.dynamic.template, self.dynamic.message
        member = places(template.components, message.component)
        is_table = message.scopes.lengths > 0
        log_scales = float_totals(
            member[~is_table], message.log_values[message.starts[~is_table]], len(plate)
        )
        bounds = message.bounds_of(template.components)
        if not is_table.any():
            return Groups(np.zeros((plate.cells, 1)), np.zeros(len(plate), np.int64), log_scales, bounds)
        scopes = message.scopes.renamed(template.network.places(variable_of(message.scopes.variable)))
        factors = Views.dense(template.sizes, scopes, message.starts).select(is_table)
        factors = factors.over(plate.interfaces().take(member[is_table]))
        cells = ranges(member[is_table] * plate.cells, np.full(len(factors), plate.cells))
        products = float_totals(cells, message.log_values[factors.cells()], len(plate) * plate.cells)
        group, first = factorize_records(np.arange(len(plate) + 1) * plate.cells, products)
        return Groups(products.reshape(len(plate), -1)[first].T.copy(), group, log_scales, bounds)

    def message(self, last: int, forward: Groups) -> Message:
        plate, template = self._plate, self.dynamic.template
        interfaces = plate.interfaces()
        sending = np.flatnonzero(plate.alive(last) & (interfaces.lengths > 0))
        interfaces = interfaces.take(sending)
        tables = Message(
            scopes=interfaces.renamed(template.keys(interfaces.variable, last)),
            component=template.components[sending],
            starts=forward.group[sending] * plate.cells,
            cells=np.full(len(sending), plate.cells),
            log_values=forward.alpha.T.ravel(),
        )
        message = tables + Message.scales(template.components, forward.log_scales)
        return message.within(template.components, forward.bounds)

    def forward(self, first: int, step: int, earlier: Groups) -> Groups:
        """Split the groups by this step's readings, move each one's message a step on, and tame the result.

        A member's bound b becomes ln(1 + c (e^b - 1)), for the step's `contraction` c, plus its distance from
        the mean that it is merged into.
        """
        plate, block = self._plate, self._readings.block(step)
        group, examples = number_pairs(earlier.group, self._treatments(step))
        alpha = earlier.alpha.take(earlier.group[examples], axis=1)
        log_sums = np.zeros(len(examples))
        contractions = np.ones(len(examples))
        for phase, ours in block.phases(plate, examples, step):
            tables = block.tables(phase, alpha[:, ours], block.at(step)[examples[ours]])
            if self._eps and not phase.is_first and not plate.example.lasting.any():
                joint = self._axis("transition", phase, block.observed).run(tables).log_remainder
                joint = joint.reshape(plate.cells, plate.cells, -1)
                logs = log_sum(joint)
                contractions[ours] = contraction(joint)
            else:
                logs = self._axis("forward", phase, block.observed).run(tables).log_remainder
            log_sums[ours] = logs.max(axis=0) if self.request.maximise else log_sum(logs)
            alpha[:, ours] = logs - finite(log_sums[ours])
        bounds = earlier.bounds
        if self._eps:
            shrunk = np.log1p(contractions[group] * np.expm1(bounds.clip(max=LARGE_BOUND)))
            bounds = np.where(bounds < LARGE_BOUND, shrunk, bounds)
        log_scales = earlier.log_scales + log_sums[group]
        if log_sums.min() == -np.inf:
            self.solution.log_z = -np.inf
        if not self._eps or len(examples) == 1 or self.solution.impossible:
            return Groups(alpha, group, log_scales, bounds)
        self.taming, means, distances = tame_logs(alpha.T, np.bincount(group), self._eps)
        return Groups(means.T.copy(), self.taming.cluster[group], log_scales, bounds + distances[group])

    def recall(self, earlier: Groups) -> Any:
        alpha, group = earlier.alpha, earlier.group[self._asked]
        if len(group) < alpha.shape[1]:
            alpha, group = alpha.take(group, axis=1), np.arange(len(group))
        return _Recalled(alpha, group, earlier.bounds[self._asked] if self._eps else NO_FLOATS)

    def answer(
        self, first: int, step: int, earlier: Any, later: Any, rows: Ints, go_back: bool
    ) -> Floats | Ints:
        if self._sampler:
            return self._draw(self._sampler, step, earlier, later, rows)
        return self._smooth(step, earlier, later, rows, go_back)

    def totals(self, first: int, step: int, earlier: Groups) -> Floats:
        return self.forward(first, step, earlier).log_scales

    def _smooth(
        self, step: int, earlier: _Recalled, later: Floats | None, rows: Ints, go_back: bool
    ) -> Floats:
        """Write the marginals of one step. With `go_back`, return the backward messages before the step,
        which are the adjoints of the forward ones."""
        plate, block, asked = self._plate, self._readings.block(step), self._asked
        alpha = earlier.alpha.take(earlier.group, axis=1)
        beta = np.zeros(alpha.shape) if later is None else later
        output_sizes = plate.example.sizes[self._outputs]
        beliefs = np.empty((output_sizes.sum(), len(asked)))
        for phase, ours in block.phases(plate, asked, step):
            tables = block.tables(phase, alpha[:, ours], block.at(step)[asked[ours]])
            tables.append(values_of(beta[:, ours]))
            solution = self._axis("answer", phase, block.observed).run(tables)
            present = (phase.place[self._outputs] >= 0).repeat(output_sizes)
            beliefs[np.ix_(present, np.arange(len(asked))[ours])] = solution.beliefs
            if solution.log_remainder.min() == -np.inf:
                self.solution.log_z = -np.inf
            if go_back and not phase.is_first:
                beta[:, ours] = solution.gradients - finite(solution.gradients.max(axis=0))

        sizes = self._row_sizes[rows]
        column = places(asked, self._row_member[rows]).repeat(sizes)
        first_state = offsets(output_sizes)[places(self._outputs, self._row_local[rows])]
        cells = ranges(self._row_starts[rows], sizes)
        self.solution.beliefs[cells] = probs = beliefs[ranges(first_state, sizes), column]
        if self._eps:
            self.solution.margins[cells] = margin_of(probs, earlier.bounds[column])
        return beta

    def _draw(
        self, sampler: PlateSampler, step: int, earlier: _Recalled, later: Ints | None, rows: Ints
    ) -> Ints:
        """Draw one step of every world. `later` and the result have the cell of the interface after and
        before the step, with a row for each member that is asked about and a column for each world."""
        block, asked, worlds = self._readings.block(step), self._asked, self.request.worlds
        interface = np.full((len(asked), worlds), UNKNOWN) if later is None else later
        if self.solution.impossible:
            return interface
        states = np.zeros((len(self._plate.example), len(asked), worlds), np.int64)
        for phase, ours in block.phases(self._plate, asked, step):
            drawn = sampler.draw(
                phase,
                block,
                earlier.alpha,
                group=earlier.group[ours],
                reading=block.at(step)[asked[ours]],
                after=interface[ours],
                rng=self._rng,
            )
            if drawn is None:
                self.solution.log_z = -np.inf
                return interface
            states[:, ours] = drawn.states[phase.place]
            interface[ours] = drawn.before
        self.solution.draws[:, rows] = states[self._row_local[rows], places(asked, self._row_member[rows])].T
        return interface

    def _treatments(self, step: int) -> Ints:
        """Give members the same number if a step treats them alike: they have the same reading, and are all
        absent, all at their first step, or all at a later one."""
        absent, at_first, at_later = range(3)
        plate = self._plate
        stage = np.where(plate.alive(step), np.where(plate.first_step < step, at_later, at_first), absent)
        return 3 * self._readings.block(step).at(step) + stage

    def _plan(self, runs: float) -> Outline:
        """Estimate the cost of the request, as if no two members shared a group."""
        request, plate = self.request, self._plate
        everything = np.arange(len(plate.example))
        in_hindsight = max(request.horizon - request.earliest + 1, 0)
        answered = in_hindsight + len(distinct(request.step[request.step > request.horizon]))
        once = Outline(cost=Cost(cost.PLATE_STEP * (len(self._steps) + answered)), exact=self._eps is None)
        if self._steps:
            once.add(
                self._axis("forward", plate.later_phase, everything).outline(len(plate)), len(self._steps)
            )
        if self._sampler:
            once.add(self._sampler.outline(request.worlds), answered)
        elif answered and len(self._asked):
            once.add(self._axis("answer", plate.later_phase, everything).outline(len(self._asked)), answered)
        once.cost = once.cost.times(runs) + Cost(cost.PLATE)
        return once

    def _axis(self, job: Job, phase: Phase, observed: Ints) -> CaseAxis:
        """Compile one step, whose cases differ in the forward message and in the likelihoods of the
        `observed` variables.

        The job `forward` leaves a table over the next interface, and `transition` one over the earlier and
        the next. `answer` takes the backward message too, and gives marginals and the adjoint of the forward
        one.
        """
        key = job, phase, observed.tobytes()
        if key not in self._axes:
            network, after = phase.network, Scopes.repeated(phase.after)
            subproblem = Subproblem(network, self._settings, runs=max(len(self._steps), 1))
            if self.request.maximise:
                subproblem.maximised = np.ones(len(network), bool)
            inputs, cases = phase.inputs(observed), len(self._plate)
            if job == "forward":
                subproblem.kept = after
            elif job == "transition":
                subproblem.kept = Scopes.repeated(np.append(phase.before, phase.after))
            else:
                outputs = phase.place[self._outputs]
                subproblem.outputs = Scopes.singletons(outputs[outputs >= 0])
                inputs, cases = inputs + after, len(self._asked)
            wants_adjoint = job == "answer" and not phase.is_first
            self._axes[key] = CaseAxis(subproblem, inputs, cases, self._compile, first_wanted=wants_adjoint)
        return self._axes[key]
