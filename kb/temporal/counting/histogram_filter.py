"""One component through time, with a histogram for each group of its individuals (Gehrke, Braun and Möller,
2018).

Individuals of one build start as one group. Those whose findings differ part at the step where they do, by a
hypergeometric draw, or earlier if they are asked about in hindsight. `returns.py` lets them come back.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Ints,
    distinct,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    ranges,
)
from prmkb.graph.factors import finite, log_sum
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline
from prmkb.lifted.counting.convolution_kernels import pooled
from prmkb.store.catalog.steps import STATIC
from prmkb.temporal.counting.events import Evidence
from prmkb.temporal.counting.groups import Group, Interface, split
from prmkb.temporal.counting.individuals import Individuals
from prmkb.temporal.counting.returns import Return, finished, tamed
from prmkb.temporal.counting.stages import estimate
from prmkb.temporal.counting.step_builder import StepBuilder
from prmkb.temporal.counting.step_passes import Found, Shelf, Step
from prmkb.temporal.driver import Filter, Request, traverse
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import Counted, Message
from prmkb.temporal.taming import margin_of, radius_of

MAX_GROUPS, MAX_CELLS = 64, 1e15
MAX_FORCED = 2
"""If more groups than this have to return at each step, taming by histograms keeps nothing worth its cost."""
MAX_FORESEEN = 3
"""Under taming, so many futures of individuals that are asked about are set apart for hindsight."""


@dataclass(frozen=True, eq=False)
class _Forward:
    """A forward message over histograms, with the groups that it counts."""

    interface: Interface
    group: Ints
    """The group of each individual."""
    taint: Floats
    """For each group, how far taming may have moved its members: see `returns.py`."""
    alpha: Floats | None = None
    """ln of the normalised message. There is none while planning."""
    log_scale: float = 0.0
    bound: float = 0.0
    """The taints that splits have passed on to all answers."""


@dataclass(frozen=True, eq=False)
class _Passage:
    """A step that has run."""

    step: Step
    entered: _Forward
    """The earlier message, after the splits."""
    cell: Ints
    shares: Floats
    """For each of its cells: the one that it was split from, and ln of its share of that."""
    reached: _Forward
    """The next message, before any individual returns."""
    total: float
    """ln of what it was divided by."""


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
        self._asked = np.full(len(individuals) + 1, STATIC)
        np.maximum.at(self._asked, self._row_owner, request.step)
        self._by_step = np.argsort(request.step, kind="stable")
        self.outline = Outline(exact=eps is None, parts=1)
        self.interface = Interface(())
        """That of the message after the last step."""
        self._plan(runs)

    @property
    def nbytes(self) -> int:
        return self._builder.shelf.nbytes

    @property
    def groups(self) -> int:
        return len(self.interface.groups)

    @property
    def reads_no_count(self) -> bool:
        """Whether no aggregate reads the individuals, so that only shared parents connect them."""
        return not any(each.counts for each in self._builder.slices.values())

    def _plan(self, runs: float) -> None:
        """Follow the splits and returns of the groups, and put the cost or the refusal into `outline`."""
        request, outline, seen = self.request, self.outline, set[object]()
        state, steps = replace(self.begin(), alpha=None), range(self.dynamic.start + 1, request.end + 1)
        terms, forced, blamed = 0.0, 0, NO_INTS
        for time in steps:
            entered, leaders, _ = self._entered(time, state)
            before = entered.interface
            if (
                len(leaders) > MAX_GROUPS
                or before.cells > MAX_CELLS
                or forced > MAX_FORCED * (time - steps[0] + 5)
            ):
                cells = max(before.cells, outline.cost.largest, 2.0 ** min(len(leaders), 900))
                outline.refusal = TooWide(
                    Cost(math.inf, 8 * cells, cells), self._blamed(time, leaders), at_least=True
                )
                return
            step = self._builder.step(time, before, leaders)
            self.interface = after = step.after
            each, rows, more = estimate(before, after, step.reports)
            blamed = self._blamed(time, leaders) if each.largest > outline.cost.largest else blamed
            passes = 1 + 2.5 * (request.earliest <= time <= request.horizon) + 3 * request.gradients
            outline.cost += (each + Cost(cost.COUNTED_STEP)).times(passes * runs)
            terms += more
            for stage, move in step.moves.items():
                once = move.cost(rows[stage], step.slice.cells(move.piece.cut.given))
                outline.cost += once.times(runs * (move not in seen) * (1 + request.gradients))
                seen.add(move)
            for piece in [*step.hub.values(), *(move.piece for move in step.moves.values())]:
                if piece not in seen:
                    outline.cost += piece.compiled.cost
                    outline.refusal = outline.refusal or piece.compiled.refusal
                    self.tables_used = distinct(np.append(self.tables_used, piece.compiled.tables_used))
                    seen.add(piece)
            if outline.refusal:
                return
            state, returns = self._returned(time, replace(entered, interface=after))
            forced += sum(not each.is_free for each in returns)
        if self._budget.exceeded(outline.cost):
            outline.refusal = TooWide(outline.cost, blamed)
        sizes = len(self.individuals), self.groups, 0, len(self.dynamic.template) * len(steps)
        outline.stages = [Stage("histograms", "numpy", *sizes, int(terms), int(terms))]

    def _blamed(self, time: int, leaders: Ints) -> Ints:
        """Return the interface variables of a member of each group."""
        whole = self.dynamic.template
        ours = np.flatnonzero(
            whole.interface & np.append(marks(len(self.individuals), leaders), False)[self.individuals.owner]
        )
        return whole.keys(ours, time)

    def run(self, probs: Floats | None = None) -> Solution:
        self._probs = self._template.network.tables.probs if probs is None else probs
        self._tables = Shelf(self._budget.bytes / 3)
        self._latest: tuple[_Forward, _Passage] | None = None
        self._blurred = False
        cells, gradients = self._row_starts[-1], np.full(len(self._probs) * self.request.gradients, -np.inf)
        self.solution = Solution(
            0.0, np.zeros(cells), np.zeros(cells * bool(self._eps)), gradients, exact=self._eps is None
        )
        self.stopped, self.solution.scale_owner = False, self.dynamic.template.components
        solution = traverse(self)
        if self.stopped:
            solution.log_scales = np.full(1, -np.inf)
        del self._tables, self._latest
        return solution

    def begin(self) -> _Forward:
        build, start, message = self.individuals.build, self.dynamic.start, self.dynamic.message
        group = message.counted[0].group if message.counted else build
        leaders, sizes = np.unique(group, return_index=True)[1], np.bincount(group).tolist()
        interface = Interface(tuple(map(Group, build[leaders].tolist(), sizes)))
        if not message.counted:
            return _Forward(interface, group, np.zeros(len(sizes)), np.zeros(1))
        (stored,) = message.counted
        interface = self._builder.step(start, interface, leaders).after
        log_scale = float(message.log_values[message.starts].sum())
        bound = float(message.bounds_of(self.dynamic.template.components)[0])
        return _Forward(interface, group, stored.group_bound[leaders], stored.log_values, log_scale, bound)

    def message(self, last: int, forward: _Forward) -> Message:
        assert forward.alpha is not None
        components = self.dynamic.template.components
        counted = Counted(
            int(components[0]),
            self.individuals.variable,
            forward.group,
            forward.taint[forward.group],
            forward.alpha,
        )
        scale = Message.scales(components, np.array([forward.log_scale]))
        return replace(scale, counted=(counted,)).within(components, np.array([forward.bound]))

    def forward(self, first: int, time: int, earlier: _Forward) -> _Forward:
        return self._returned(time, self._passage(time, earlier).reached)[0]

    def totals(self, first: int, time: int, earlier: _Forward) -> Floats:
        return np.array([self._passage(time, earlier).reached.log_scale])

    def answer(
        self, first: int, time: int, earlier: _Forward, later: object, rows: Ints, go_back: bool
    ) -> object:
        """Write the marginals of one step, and return the backward message before it.

        That is ln of d ln Z / d(forward message). Under a maximum it is the best cell of the forward message,
        and each individual's state in it.
        """
        passage = self._passage(time, earlier)
        step, reached, alpha = passage.step, passage.reached, passage.reached.alpha
        if self.stopped or alpha is None:
            return None
        certain = np.ones(self._starts[-1])
        found = Found(
            self._starts, [certain.copy() for _ in range(len(step.after.groups) + 1)], reached.group + 1
        )
        if self.request.maximise:
            cell, states = later if isinstance(later, tuple) else self._best(reached, int(alpha.argmax()))
            cell, states = step.trace(cell, states, found)
            self._note(rows, found)
            return int(passage.cell[cell]), states
        beta = later if isinstance(later, np.ndarray) else np.zeros(len(alpha))
        for back in self._returned(time, reached)[1][::-1] if later is not None else ():
            beta, self._blurred = beta[back.cell], self._blurred or back.blurs
        beta = beta - log_sum(alpha + beta) - passage.total
        shown = marks(len(self._template), *(names >> 1 for names in step.slice.states))
        inner = rows[(self._row_owner[rows] >= 0) & ~shown[self._row_place[rows]]]
        beta = step.backward(beta, found, reached.group[self._row_owner[inner]], self.request.gradients)
        self._note(rows, found)
        if self._eps:
            self._note_margins(time, rows, reached, later is not None)
        assert earlier.alpha is not None
        return pooled(beta + passage.shares, passage.cell, len(earlier.alpha))

    def _best(self, state: _Forward, cell: int) -> tuple[int, Ints]:
        """Return a cell, and a state for each individual such that the groups have that cell's histograms."""
        numbers = np.unravel_index(cell, list(state.interface.shape.values()))
        states = np.empty_like(state.group)
        for number, group in enumerate(state.interface.groups):
            states[state.group == number] = np.arange(len(group.states)).repeat(
                group.histograms[numbers[number]]
            )
        return cell, states

    def _cells(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the cells that some rows of the request have in the solution, and how many each has."""
        sizes = self._template.sizes[self._row_place[rows]]
        return ranges(self._row_starts[rows], sizes), sizes

    def _note(self, rows: Ints, found: Found) -> None:
        """Copy what a step has found into the solution, giving each individual the posteriors of its row."""
        (cells, sizes), solution = self._cells(rows), self.solution
        row = np.append(found.row, 0)[self._row_owner[rows]].repeat(sizes)
        solution.beliefs[cells] = np.array(found.beliefs)[
            row, ranges(self._starts[self._row_place[rows]], sizes)
        ]
        for gradients in filter(len, found.gradients if self.request.gradients else ()):
            solution.gradients = np.logaddexp(solution.gradients, gradients[: len(solution.gradients)])

    def _note_margins(self, time: int, rows: Ints, state: _Forward, is_hindsight: bool) -> None:
        """Write the margins of a tamed answer, from the bound of the message and the taints of the groups.

        Each member gets its group's mean posterior. If a share of the group has other later findings than it
        has, that share is added to its margin.
        """
        (cells, sizes), owner = self._cells(rows), self._row_owner[rows]
        taints = np.append(state.taint[state.group], 0)[owner].repeat(sizes)
        if is_hindsight:  # later findings may split any group
            taints = np.full(len(taints), math.inf if self._blurred else state.taint.sum())
        bounds = state.bound + taints
        alike, _ = factorize_rows(state.group, self._evidence.futures(time, self.request.horizon))
        others = np.append(1 - np.bincount(alike)[alike] / np.bincount(state.group)[state.group], 0)[
            owner
        ].repeat(sizes)
        probs = self.solution.beliefs[cells]
        margins = np.where(others > 0, np.tanh(np.divide(bounds, 4)) + others, margin_of(probs, bounds))
        self.solution.margins[cells] = np.minimum(margins, np.maximum(probs, 1 - probs))

    def _passage(self, time: int, earlier: _Forward) -> _Passage:
        """Split the groups and run the step at a `time`. The last result is kept, since it is often needed
        twice."""
        if self._latest and self._latest[0] is earlier:
            return self._latest[1]
        assert earlier.alpha is not None
        entered, leaders, into = self._entered(time, earlier)
        cell, shares = entered.interface.pooling(into)
        shares *= not self.request.maximise
        step = self._builder.step(time, entered.interface, leaders)
        alpha = step.forward(earlier.alpha[cell] + shares, self._probs, self._tables, self.request.maximise)
        total = alpha.max() if self.request.maximise else log_sum(alpha)
        if total == -np.inf:
            self.stopped, self.solution.log_z = True, -np.inf
        log_scale = earlier.log_scale + float(total) + step.log_scale
        reached = replace(entered, interface=step.after, alpha=alpha - finite(total), log_scale=log_scale)
        self._latest = earlier, _Passage(step, entered, cell, shares, reached, float(total))
        return self._latest[1]

    def _entered(self, time: int, earlier: _Forward) -> tuple[_Forward, Ints, Ints]:
        """Split the groups whose members have different findings at this step, or are asked about here and
        have different findings later.

        Return the new groups without a message, one member of each, and the old group that each is from.
        """
        evidence, request = self._evidence, self.request
        kinds = [evidence.kinds(time), *[evidence.kinds(STATIC)] * (time == 0)]
        if time < min(request.horizon, evidence.last.max()) and not request.maximise:
            steps = request.step[self._by_step]
            asked = self._row_owner[self._by_step[slice(*steps.searchsorted([time, time + 1]))]]
            if (asked >= 0).any():
                future = evidence.futures(time, request.horizon)
                foreseen = marks(len(future), future[asked[asked >= 0]])
                if not self._eps or foreseen.sum() <= MAX_FORESEEN + 1:
                    kinds.append(np.where(foreseen[future], future, -1))
        interface, group, leaders = split(earlier.interface, earlier.group, *kinds)
        into = earlier.group[leaders]
        parted = np.bincount(into) > 1
        bound = earlier.bound + float(earlier.taint[parted].sum())
        taint = np.where(parted, 0.0, earlier.taint)[into]
        return _Forward(interface, group, taint, None, earlier.log_scale, bound), leaders, into

    def _returned(self, time: int, state: _Forward) -> tuple[_Forward, list[Return]]:
        """Join the groups that need no longer stand apart, and then those that taming allows. Return the
        message after that, and the joins in order."""
        returns: list[Return] = []
        if self.request.maximise or len(state.interface.groups) == 1:
            return state, returns
        waiting = (
            (self._evidence.last > time)
            | (self._asked[:-1] > time)
            | (max(self.request.checkpoints, default=-1) >= time)
        )
        found = finished(state.interface, state.alpha, ~marks(len(state.taint), state.group[waiting]))
        while found := found or self._tamed(time, state):
            taint = float_totals(found.into, state.taint, 0) + np.where(
                np.bincount(found.into) > 1, found.distance, 0
            )
            state = replace(
                state,
                interface=state.interface.joined(found.into),
                group=found.into[state.group],
                taint=taint,
                alpha=None if state.alpha is None else found.alpha,
            )
            returns, found = [*returns, found], None
        return state, returns

    def _tamed(self, time: int, state: _Forward) -> Return | None:
        """Return the next inexact join, if the query is tamed and there is one."""
        if not self._eps:
            return None
        future = np.zeros(len(state.taint), np.int64)
        if (
            self.request.earliest <= time < self.request.horizon
        ):  # a group with several futures is like no other
            own = self._evidence.futures(time, self.request.horizon)
            future[state.group] = own
            mixed = distinct(state.group[future[state.group] != own])
            future[mixed] = -1 - mixed
        return tamed(state.interface, state.alpha, future, radius_of(self._eps), self._budget.max_table)

    @property
    def counted(self) -> dict[str, list[int]]:
        """What the histograms count at the last step, with the sizes of their groups."""
        found, attribute = dict[str, list[int]](), self._template.network.variables.attribute
        for group in self.interface.groups[::-1]:
            names = (self._template.catalog.subject(attribute[name >> 1]) for name in group.names)
            found.setdefault(", ".join(names), []).append(group.size)
        return {names: sizes for names, sizes in found.items() if names}
