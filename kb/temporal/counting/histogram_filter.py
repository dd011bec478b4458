"""One component through time, with a histogram for each group of its individuals (Gehrke, Braun and Möller,
2018).

    alpha'(h', s') = Σ alpha(h, s) · P(s' | s, counts) · Π over the groups g of T_g(h'_g | h_g, s, s')

Here h has a histogram for each group, s is the hub's interface, and T is a group's transition. Individuals of
one cohort start as one group. Those whose findings differ part at the step where they do, by a hypergeometric
draw, or earlier if they are asked about in hindsight. `merging.py` merges them again.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Ints,
    among,
    distinct,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import finite, log_sum
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.problem import Solution, widest_margin
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline
from prmkb.lifted.counting.convolution_kernels import pooled
from prmkb.store.catalog.steps import STATIC
from prmkb.temporal.counting.events import Evidence
from prmkb.temporal.counting.groups import Group, Interface, split
from prmkb.temporal.counting.individuals import HUB, Individuals
from prmkb.temporal.counting.merging import Merge, merge_by_taming, merge_finished
from prmkb.temporal.counting.moves import Move
from prmkb.temporal.counting.nodes import place_of
from prmkb.temporal.counting.slices import CompiledPart
from prmkb.temporal.counting.stages import StepEstimate, estimate
from prmkb.temporal.counting.step_builder import StepBuilder
from prmkb.temporal.counting.step_cache import StepCache
from prmkb.temporal.counting.step_passes import Step, StepPosteriors
from prmkb.temporal.driver import Filter, Request, traverse
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import Counted, Message
from prmkb.temporal.taming import margin_of, radius_of

MAX_GROUPS, MAX_CELLS = 64, 1e15
MAX_FORCED = 2
"""If more groups than this have to be merged at each step, taming by histograms keeps nothing worth its
cost."""
MAX_FORESEEN = 3
"""Under taming, so many futures of individuals that are asked about are set apart for hindsight."""


@frozen(eq=False)
class _Forward:
    """A forward message over histograms, with the groups that it counts."""

    interface: Interface
    group: Ints
    """The group of each individual."""
    group_bounds: Floats
    """For each group, how far taming may have moved its members: see `merging.py`."""
    alpha: Floats | None = None
    """ln of the normalised message. There is none while planning."""
    log_scale: float = 0.0
    bound: float = 0.0
    """The sum of the bounds of the groups that have split, which bears on all answers."""


@frozen(eq=False)
class _StepRun:
    """A step that has run."""

    step: Step
    entered: _Forward
    """The earlier message, after the splits."""
    cell: Ints
    shares: Floats
    """For each of its cells: the one that it was split from, and ln of its share of that."""
    reached: _Forward
    """The next message, before any groups are merged."""
    total: float
    """ln of what that message was divided by."""


class _Split(NamedTuple):
    """The groups after the splits that a step needs."""

    state: _Forward
    """It has no message."""
    examples: Ints
    """One member of each new group."""
    origin: Ints
    """The old group that each new one is from."""


class _Best(NamedTuple):
    """The backward message under a maximum."""

    cell: int
    """The best cell of the forward message."""
    states: Ints
    """The state that each individual has in that cell."""


class HistogramFilter(Filter):
    """Takes one component through time, and counts its individuals."""

    def __init__(
        self,
        dynamic: DynamicNetwork,
        individuals: Individuals,
        request: Request,
        settings: Settings,
        compiler: Compiler,
        eps: float | None,
        runs: float,
    ) -> None:
        """Plan every step of the request without numbers, so that its cost is known beforehand."""
        super().__init__(dynamic, request)
        self.individuals, self._eps = individuals, eps
        self._template, self._budget = individuals.template, settings.budget
        self._evidence = Evidence(dynamic, individuals, request.end)
        self._builder = StepBuilder(dynamic, individuals, self._evidence, request, settings, compiler)
        place = dynamic.template.network.places(request.variable)
        self._row_owner, self._row_place = individuals.owner[place], individuals.place[place]
        self._starts, self._row_starts = offsets(self._template.sizes), offsets(dynamic.template.sizes[place])
        self._last_asked = np.full(len(individuals), STATIC)
        is_individual = self._row_owner != HUB
        np.maximum.at(self._last_asked, self._row_owner[is_individual], request.step[is_individual])
        self._by_step = np.argsort(request.step, kind="stable")
        self.outline = Outline(exact=eps is None, parts=1)
        self.interface = Interface(())
        """The interface of the message after the last step."""
        self._plan(runs)

    @property
    def nbytes(self) -> int:
        return self._builder.cache.nbytes

    @property
    def groups(self) -> int:
        return len(self.interface.groups)

    @property
    def reads_no_count(self) -> bool:
        """Whether no aggregate reads the individuals, so that only shared parents connect them."""
        return not any(each.counts for each in self._builder.slices.values())

    def _plan(self, runs: float) -> None:
        """Follow the splits and merges of the groups, and put the cost or the refusal into `outline`."""
        outline = self.outline
        steps = range(self.dynamic.start + 1, self.request.end + 1)
        state = replace(self.begin(), alpha=None)
        paid: set[Move | CompiledPart] = set()
        terms, forced_merges, blamed = 0.0, 0, NO_INTS
        for time in steps:
            entered, examples, _ = self._split(time, state)
            before = entered.interface
            merges_too_often = forced_merges > MAX_FORCED * (time - steps[0] + 5)
            if len(examples) > MAX_GROUPS or before.cells > MAX_CELLS or merges_too_often:
                cells = max(before.cells, outline.cost.largest, 2.0 ** min(len(examples), 900))
                outline.refusal = TooWide(
                    Cost(math.inf, 8 * cells, cells), self._blamed(time, examples), at_least=True
                )
                return
            step = self._builder.step(time, before, examples)
            self.interface = step.after
            estimated = estimate(before, step.after, step.emissions)
            if estimated.cost.largest > outline.cost.largest:
                blamed = self._blamed(time, examples)
            terms += estimated.terms
            self._add_cost(time, step, estimated, runs, paid)
            if outline.refusal:
                return
            # Planning a step takes about as long as the least that running it can.
            least = Cost(cost.COUNTED_STEP * len(steps))
            if self._budget.wait and self._budget.exceeded(least):
                outline.refusal = TooWide(least, at_least=True)
                return
            state, merges = self._merged(time, replace(entered, interface=step.after))
            forced_merges += len([each for each in merges if not each.is_free])
        if self._budget.exceeded(outline.cost):
            outline.refusal = TooWide(outline.cost, blamed)
        outline.stages = [
            Stage(
                "histograms",
                "numpy",
                units=len(self.individuals),
                distinct=self.groups,
                variables=len(self.dynamic.template) * len(steps),
                forward_operations=int(terms),
                backward_operations=int(terms),
            )
        ]

    def _add_cost(
        self, time: int, step: Step, estimated: StepEstimate, runs: float, paid: set[Move | CompiledPart]
    ) -> None:
        """Add the cost of one step to the outline. Steps that share a move or a part pay for it once."""
        request, outline = self.request, self.outline
        passes, tables = 1.0, 1
        if request.earliest <= time <= request.horizon:
            passes += 2.5
        if request.gradients:
            passes, tables = passes + 3, 2
        outline.cost += (estimated.cost + Cost(cost.COUNTED_STEP)).times(passes * runs)
        for stage, move in step.moves.items():
            once = move.cost(estimated.rows[stage], step.slice.cells(move.compiled.part.given))
            outline.cost += once.times(0 if move in paid else runs * tables)
            paid.add(move)
        if step.populations:
            self.tables_used = distinct(np.append(self.tables_used, step.populations.tables_used))
        for part in [*step.hub.values(), *(move.compiled for move in step.moves.values())]:
            if part not in paid:
                outline.cost += part.plan.cost
                outline.refusal = outline.refusal or part.plan.refusal
                used = part.plan.tables_used  # which has those of actions after the model's
                used = used[used < len(self._template.network.tables.cpt)]
                self.tables_used = distinct(np.append(self.tables_used, used))
                paid.add(part)

    def _blamed(self, time: int, examples: Ints) -> Ints:
        """Return the keys of the interface variables of a member of each group."""
        whole = self.dynamic.template
        return whole.keys(np.flatnonzero(whole.interface & among(self.individuals.owner, examples)), time)

    def run(self, probs: Floats | None = None) -> Solution:
        self._probs = self._template.network.tables.probs if probs is None else probs
        self._tables = StepCache(self._budget.bytes / 3)
        self._latest: tuple[_Forward, _StepRun] | None = None
        self._blurred = False
        self.stopped = False
        self.solution = Solution(0.0, np.zeros(self._row_starts[-1]), exact=self._eps is None)
        self.solution.scale_owner = self.dynamic.template.components
        if self._eps:
            self.solution.margins = np.zeros(len(self.solution.beliefs))
        if self.request.gradients:
            self.solution.gradients = np.full(len(self._probs), -np.inf)
        solution = traverse(self)
        if self.stopped:
            solution.log_scales = np.full(1, -np.inf)
        del self._tables, self._latest
        return solution

    def begin(self) -> _Forward:
        cohort, start, message = self.individuals.cohort, self.dynamic.start, self.dynamic.message
        group = message.counted[0].group if message.counted else cohort
        examples, sizes = np.unique(group, return_index=True)[1], np.bincount(group).tolist()
        interface = Interface(tuple(map(Group, cohort[examples].tolist(), sizes)))
        if not message.counted:
            return _Forward(interface, group, np.zeros(len(sizes)), np.zeros(1))
        (stored,) = message.counted
        interface = self._builder.step(start, interface, examples).after
        log_scale = float(message.log_values[message.starts].sum())
        bound = float(message.bounds_of(self.dynamic.template.components)[0])
        return _Forward(interface, group, stored.group_bound[examples], stored.log_values, log_scale, bound)

    def message(self, last: int, forward: _Forward) -> Message:
        assert forward.alpha is not None
        components = self.dynamic.template.components
        counted = Counted(
            component=int(components[0]),
            variable=self.individuals.variable,
            group=forward.group,
            group_bound=forward.group_bounds[forward.group],
            log_values=forward.alpha,
        )
        scale = Message.scales(components, np.array([forward.log_scale]))
        return replace(scale, counted=(counted,)).within(components, np.array([forward.bound]))

    def forward(self, first: int, time: int, earlier: _Forward) -> _Forward:
        return self._merged(time, self._run_step(time, earlier).reached)[0]

    def totals(self, first: int, time: int, earlier: _Forward) -> Floats:
        return np.array([self._run_step(time, earlier).reached.log_scale])

    def answer(
        self, first: int, time: int, earlier: _Forward, later: object, rows: Ints, go_back: bool
    ) -> object:
        """Write the marginals of one step, and return the backward message before it.

        That is ln of d ln Z / d(forward message), and under a maximum a `_Best`.
        """
        run = self._run_step(time, earlier)
        step, reached, alpha = run.step, run.reached, run.reached.alpha
        if self.stopped or alpha is None:
            return None
        rows_of_ones = [np.ones(self._starts[-1]) for _ in range(len(step.after.groups) + 1)]
        found = StepPosteriors(self._starts, rows_of_ones, row=reached.group + 1)
        if self.request.maximise:
            best = later if isinstance(later, _Best) else self._best(reached, int(alpha.argmax()))
            cell, states = step.trace(best.cell, best.states, found)
            self._note(rows, found)
            return _Best(int(run.cell[cell]), states)
        beta = np.zeros(len(alpha))
        if isinstance(later, np.ndarray):
            beta = later
            for merge in reversed(self._merged(time, reached)[1]):
                beta = beta[merge.cell]
                self._blurred |= bool(merge.blurs)
        beta = beta - log_sum(alpha + beta) - run.total
        shown = marks(len(self._template), *map(place_of, step.slice.states))
        inner = rows[(self._row_owner[rows] != HUB) & ~shown[self._row_place[rows]]]
        beta = step.backward(beta, found, reached.group[self._row_owner[inner]], self.request.gradients)
        self._note(rows, found)
        if self.request.gradients:
            self.solution.gradients = np.logaddexp(self.solution.gradients, step.derivatives(found))
        if self._eps:
            self._note_margins(time, rows, reached, later is not None)
        assert earlier.alpha is not None
        return pooled(beta + run.shares, run.cell, len(earlier.alpha))

    def _best(self, state: _Forward, cell: int) -> _Best:
        """Return a cell, and a state for each individual such that the groups have that cell's histograms."""
        numbers = np.unravel_index(cell, list(state.interface.shape.values()))
        states = np.empty_like(state.group)
        for number, group in enumerate(state.interface.groups):
            states[state.group == number] = np.arange(len(group.states)).repeat(
                group.histograms[numbers[number]]
            )
        return _Best(cell, states)

    def _cells(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the cells that some rows of the request have in the solution, and how many each has."""
        sizes = self._template.sizes[self._row_place[rows]]
        return ranges(self._row_starts[rows], sizes), sizes

    def _note(self, rows: Ints, found: StepPosteriors) -> None:
        """Copy what a step has found into the solution, giving each individual the posteriors of its row."""
        cells, sizes = self._cells(rows)
        solution = self.solution
        row = self._of_rows(rows, found.row).repeat(sizes)
        column = ranges(self._starts[self._row_place[rows]], sizes)
        solution.beliefs[cells] = np.array(found.beliefs)[row, column]

    def _of_rows(self, rows: Ints, by_individual: np.ndarray) -> np.ndarray:
        """Return for some rows of the request the value of each one's individual, and zero for the hub."""
        owner = self._row_owner[rows]
        return np.where(owner == HUB, 0, by_individual[owner])

    def _note_margins(self, time: int, rows: Ints, state: _Forward, is_hindsight: bool) -> None:
        """Write the margins of a tamed answer, from the bounds of the message and of the groups.

        Each member gets its group's mean posterior. If a share of the group has other later findings than it
        has, that share is added to its margin.
        """
        cells, sizes = self._cells(rows)
        if is_hindsight:  # later findings may split any group
            own = np.full(len(cells), math.inf if self._blurred else state.group_bounds.sum())
        else:
            own = self._of_rows(rows, state.group_bounds[state.group]).repeat(sizes)
        bounds = state.bound + own
        alike, _ = factorize_rows(state.group, self._evidence.futures(time, self.request.horizon))
        share_alike = np.bincount(alike)[alike] / np.bincount(state.group)[state.group]
        others = self._of_rows(rows, 1 - share_alike).repeat(sizes)
        probs = self.solution.beliefs[cells]
        margins = np.where(others > 0, np.tanh(np.divide(bounds, 4)) + others, margin_of(probs, bounds))
        self.solution.margins[cells] = np.minimum(margins, widest_margin(probs))

    def _run_step(self, time: int, earlier: _Forward) -> _StepRun:
        """Split the groups and run the step at a `time`. The last result is kept, since it is often needed
        twice."""
        if self._latest and self._latest[0] is earlier:
            return self._latest[1]
        assert earlier.alpha is not None
        entered, examples, into = self._split(time, earlier)
        cell, shares = entered.interface.pooling(into)
        if self.request.maximise:  # the best way has the same weight however a group is split
            shares = np.zeros(len(shares))
        step = self._builder.step(time, entered.interface, examples)
        alpha = step.forward(earlier.alpha[cell] + shares, self._probs, self._tables, self.request.maximise)
        total = alpha.max() if self.request.maximise else log_sum(alpha)
        if total == -np.inf:
            self.stopped, self.solution.log_z = True, -np.inf
        log_scale = earlier.log_scale + float(total) + step.log_scale
        reached = replace(entered, interface=step.after, alpha=alpha - finite(total), log_scale=log_scale)
        self._latest = earlier, _StepRun(step, entered, cell, shares, reached, float(total))
        return self._latest[1]

    def _split(self, time: int, earlier: _Forward) -> _Split:
        """Split the groups whose members have different findings at this step, or are asked about here and
        have different findings later."""
        evidence, request = self._evidence, self.request
        kinds = [evidence.kinds(time)]
        if time == 0:
            kinds.append(evidence.kinds(STATIC))
        if time < min(request.horizon, evidence.last.max()) and not request.maximise:
            steps = request.step[self._by_step]
            asked = self._row_owner[self._by_step[slice(*steps.searchsorted([time, time + 1]))]]
            if len(asked := asked[asked != HUB]):
                future = evidence.futures(time, request.horizon)
                foreseen = marks(len(future), future[asked])
                if not self._eps or foreseen.sum() <= MAX_FORESEEN + 1:
                    kinds.append(np.where(foreseen[future], future, -1))
        interface, group, examples = split(earlier.interface, earlier.group, *kinds)
        into = earlier.group[examples]
        parted = np.bincount(into) > 1
        bound = earlier.bound + float(earlier.group_bounds[parted].sum())
        group_bounds = np.where(parted, 0.0, earlier.group_bounds)[into]
        state = _Forward(interface, group, group_bounds, log_scale=earlier.log_scale, bound=bound)
        return _Split(state, examples, into)

    def _merged(self, time: int, state: _Forward) -> tuple[_Forward, list[Merge]]:
        """Merge the groups that need no longer stand apart, and then those that taming allows. Return the
        message after that, and the merges in order."""
        merges: list[Merge] = []
        if self.request.maximise or len(state.interface.groups) == 1:
            return state, merges
        waiting = (
            (self._evidence.last > time)
            | (self._last_asked > time)
            | (max(self.request.checkpoints, default=-1) >= time)
        )
        is_done = ~marks(len(state.group_bounds), state.group[waiting])
        merge = merge_finished(state.interface, state.alpha, is_done) or self._next_by_taming(time, state)
        while merge:
            distances = np.where(np.bincount(merge.into) > 1, merge.distance, 0)
            state = replace(
                state,
                interface=state.interface.joined(merge.into),
                group=merge.into[state.group],
                group_bounds=float_totals(merge.into, state.group_bounds, 0) + distances,
                alpha=None if state.alpha is None else merge.alpha,
            )
            merges.append(merge)
            merge = self._next_by_taming(time, state)
        return state, merges

    def _next_by_taming(self, time: int, state: _Forward) -> Merge | None:
        """Return the next inexact merge, if the query is tamed and there is one."""
        if not self._eps:
            return None
        future = np.zeros(len(state.group_bounds), np.int64)
        if self.request.earliest <= time < self.request.horizon:
            own = self._evidence.futures(time, self.request.horizon)
            future[state.group] = own
            mixed = distinct(state.group[future[state.group] != own])
            future[mixed] = -1 - mixed  # a group with several futures is like no other
        return merge_by_taming(
            state.interface, state.alpha, future, radius_of(self._eps), self._budget.max_table
        )

    @property
    def counted(self) -> dict[str, list[int]]:
        """What the histograms count at the last step, with the sizes of their groups."""
        found: dict[str, list[int]] = {}
        attribute = self._template.network.variables.attribute
        for group in reversed(self.interface.groups):
            if names := [self._template.catalog.subject(attribute[place_of(node)]) for node in group.nodes]:
                found.setdefault(", ".join(names), []).append(group.size)
        return found
