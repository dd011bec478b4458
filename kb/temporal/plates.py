"""A plate: many small components that are built alike. One of them is compiled, and the others are its cases.

Components with the same history are a *group*, and share one forward message: a table over the interface. A
step is alpha'(s, j) = Σ_i alpha(s, i) · Σ Π factors, for the static part s of the interface and the rest, i
before and j after. New findings split a group, and taming merges groups again.

Arrays of messages are logs, with a column for each group or component.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import (
    NO_BOOLS,
    NO_INTS,
    Floats,
    Ints,
    distinct,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    places,
    ranges,
    run_starts,
)
from prmkb.graph.factors import Scopes, Views, finite, log_sum, values_of
from prmkb.graph.findings import NO_FINDINGS
from prmkb.inference import cost
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Subproblem
from prmkb.planning.case_axis import CaseAxis
from prmkb.store.catalog.steps import FOREVER, PARTITION_STEPS, STATIC, step_of, variable_of
from prmkb.temporal.driver import Request, traverse
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import Message
from prmkb.temporal.taming import Taming, contraction, margin_of, tame_logs

BLOCK_CELLS = 1 << 22
"""The findings of so many components times steps are read at a time."""
FIRST, LATER = 0, 1


@dataclass(frozen=True)
class _Groups:
    """The forward messages of a plate: a column of `alpha` for each group, and each component's group."""

    alpha: Floats
    """Each column sums to one."""
    group: Ints
    log_scales: Floats
    bounds: Floats
    """For each component: ln P(its evidence so far), and how far taming may have moved its message."""


@dataclass(frozen=True)
class _Block:
    """The findings of some steps."""

    steps: range
    kind: Ints
    """For each step and component, a number that equal findings share. Zero is for none."""
    observed: Ints
    """The variables that have any, in the component's own numbering."""
    likelihoods: Floats
    """A row for each state of those, and a column for each kind."""


class PlateFilter:
    """The strand for many components of one build. One step of one of them is compiled, and run for all."""

    cuts, stopped, complete, nbytes, tables_used = True, False, False, 0, NO_INTS

    def __init__(
        self,
        dynamic: DynamicNetwork,
        members: Ints,
        request: Request,
        settings: Settings,
        compiler: Compiler,
        eps: float | None,
    ) -> None:
        """`members` has the places of each component's variables, a row for each. `eps` is for taming."""
        template = self._template = dynamic.template
        self.dynamic, self.request, self._members, self._eps = dynamic, request, members, eps
        self._settings, self._compile = replace(settings, method="ve", approximate=False), compiler
        example = template.subset(template.network.mark(members[0]))
        self._example = replace(
            example, first_step=0 * members[0], last_step=np.full_like(members[0], FOREVER)
        )
        self._static = np.flatnonzero(example.interface & example.static)
        self._carried = np.flatnonzero(example.interface & ~example.static)
        self._cells = math.prod(example.sizes[example.interface].tolist())
        living = members[:, np.argmin(example.static)]
        self._born, self._dies = template.first_step[living], template.last_step[living]
        self._member, self._local = np.empty((2, len(template)), np.int64)
        self._member[members], self._local[members] = np.indices(members.shape)
        self._span = settings.strategy.steps or min(max(BLOCK_CELLS // len(members), 1), PARTITION_STEPS)
        self._block = _Block(range(0), NO_INTS, NO_INTS, np.zeros(0))
        self._programs: dict[tuple[str, int, bytes], CaseAxis] = {}

        place = template.network.places(request.variable)
        self._row_member, self._row_sizes = self._member[place], template.sizes[place]
        self._asked, self._probed = (
            np.flatnonzero(np.bincount(of[place])) for of in (self._member, self._local)
        )
        self._row_column = offsets(example.sizes[self._probed])[places(self._probed, self._local[place])]
        self._row_starts = offsets(self._row_sizes)
        self.taming: Taming | None = None
        self.solution = Solution(0.0)
        self.outline = self._outline()

    def _outline(self) -> Outline:
        """Estimate the cost of the request, as if no two components shared a group."""
        request = self.request
        outline = Outline(exact=self._eps is None)
        everything = np.arange(len(self._example))
        steps = request.end - self.dynamic.start
        answered = max(request.horizon - request.earliest + 1, 0) + len(
            distinct(request.step[request.step > request.horizon])
        )
        for job, times, cases in (
            ("forward", steps, len(self._members)),
            ("answer", answered, len(self._asked)),
        ):
            if times and cases:
                outline.add(self._program(job, LATER, everything).outline(cases), times)
        outline.cost += cost.Cost(cost.PLATE + cost.PLATE_STEP * (steps + answered))
        return outline

    @property
    def groups(self) -> int:
        """The number of groups after the last step, without taming."""
        group = self.begin().group
        for step in range(self.dynamic.start + 1, self.request.end + 1):
            group = factorize_rows(group, self._kinds(step))[0]
        return int(group.max()) + 1

    def run(self, probs: None = None) -> Solution:
        components = self._template.components
        self.solution = Solution(
            0.0, np.zeros(self._row_starts[-1]), scale_owner=components, exact=self._eps is None
        )
        self.solution.margins = np.zeros(len(self.solution.beliefs) * bool(self._eps))
        return traverse(self, self.request, self.dynamic.start)

    def ends(self, stops: list[int]) -> list[int]:
        return list(range(self.dynamic.start + 1, max(stops, default=-1) + 1))

    def begin(self) -> _Groups:
        """Components whose stored messages are equal start as one group."""
        template, message, count = self._template, self.dynamic.message, len(self._members)
        home, tabled = places(template.components, message.component), message.scopes.lengths > 0
        alpha = np.zeros((count if tabled.any() else 1, self._cells))
        if tabled.any():
            scopes = message.scopes.renamed(template.network.places(variable_of(message.scopes.variable)))
            views = (
                Views.dense(template.sizes, scopes, message.starts)
                .select(tabled)
                .over(self._interfaces().take(home[tabled]))
            )
            cells = ranges(home[tabled] * self._cells, np.full(len(views), self._cells))
            alpha = float_totals(cells, message.log_values[views.cells()], alpha.size).reshape(alpha.shape)
        group, first = factorize_records(np.arange(len(alpha) + 1) * self._cells, alpha.ravel())
        log_scales = float_totals(home[~tabled], message.log_values[message.starts[~tabled]], count)
        return _Groups(
            alpha[first].T.copy(),
            group if tabled.any() else np.zeros(count, np.int64),
            log_scales,
            message.bounds_of(template.components),
        )

    def message(self, last: int, forward: _Groups) -> Message:
        template, scopes = self._template, self._interfaces()
        living = np.flatnonzero((self._born <= last) & (last <= self._dies) & (scopes.lengths > 0))
        scopes, cells = scopes.take(living), np.full(len(living), self._cells)
        keys = scopes.renamed(template.keys(scopes.variable, last))
        tables = Message(
            keys,
            template.components[living],
            forward.group[living] * self._cells,
            cells,
            forward.alpha.T.ravel(),
        )
        message = tables + Message.scales(template.components, forward.log_scales)
        return message.within(template.components, forward.bounds)

    def forward(self, first: int, step: int, earlier: _Groups) -> _Groups:
        """Split the groups by this step's findings, move each one's message a step on, and tame the result.

        A component's bound b becomes ln(1 + c (e^b - 1)), for the step's `contraction` c, plus its distance
        from the mean that it is merged into.
        """
        kinds = self._kinds(step)
        group, examples = _split(earlier.group, kinds, earlier.alpha.shape[1])
        alpha, log_sums = earlier.alpha.take(earlier.group[examples], 1), np.zeros(len(examples))
        kept = np.ones(len(examples))
        for phase, cases in self._phases(examples, step):
            tables = self._inputs(phase, alpha[:, cases], kinds[examples[cases]] // 3)
            if self._eps and phase == LATER and not len(self._static):
                joint = self._program("both", phase, self._block.observed).run(tables).log_remainder
                logs = log_sum(joint := joint.reshape(self._cells, self._cells, -1))
                kept[cases] = contraction(joint)
            else:
                logs = self._program("forward", phase, self._block.observed).run(tables).log_remainder
            log_sums[cases] = logs.max(axis=0) if self.request.maximise else log_sum(logs)
            alpha[:, cases] = logs - finite(log_sums[cases])
        bounds = earlier.bounds
        if self._eps:  # a large bound is left as it is, lest it overflow
            bounds = np.where(bounds < 600, np.log1p(kept[group] * np.expm1(bounds.clip(max=600))), bounds)
        groups = _Groups(alpha, group, earlier.log_scales + log_sums[group], bounds)
        if log_sums.min() == -np.inf:
            self.solution.log_z = -np.inf
        elif self._eps and len(examples) > 1 and not self.solution.impossible:
            self.taming, means, distances = tame_logs(alpha.T, np.bincount(group), self._eps)
            groups = _Groups(
                means.T.copy(), self.taming.cluster[group], groups.log_scales, bounds + distances[group]
            )
        return groups

    def recall(self, first: int, earlier: _Groups) -> tuple[Floats, Floats]:
        """Return the forward messages of the components that are asked about, and their bounds if tamed."""
        return earlier.alpha.take(earlier.group[self._asked], 1), earlier.bounds[
            self._asked if self._eps else NO_INTS
        ]

    def answer(
        self,
        first: int,
        step: int,
        recalled: tuple[Floats, Floats],
        later: Floats | None,
        rows: Ints,
        go_back: bool,
    ) -> Floats:
        earlier, bounds = recalled
        kinds, beta = self._kinds(step), np.zeros(earlier.shape) if later is None else later
        found = np.empty((self._example.sizes[self._probed].sum(), len(self._asked)))
        for phase, cases in self._phases(self._asked, step):
            tables = self._inputs(phase, earlier[:, cases], kinds[self._asked[cases]] // 3)
            solution = self._program("answer", phase, self._block.observed).run(
                [*tables, values_of(beta[:, cases])]
            )
            present = self._present(phase, self._probed).repeat(self._example.sizes[self._probed])
            found[np.ix_(present, np.arange(len(self._asked))[cases])] = solution.beliefs
            if solution.log_remainder.min() == -np.inf:
                self.solution.log_z = -np.inf
            if phase == LATER and go_back:  # the backward message is the adjoint of the forward one
                beta[:, cases] = solution.gradients - finite(solution.gradients.max(axis=0))
        sizes, member = self._row_sizes[rows], places(self._asked, self._row_member[rows])
        cells = ranges(self._row_starts[rows], sizes)
        probs = found[ranges(self._row_column[rows], sizes), member.repeat(sizes)]
        self.solution.beliefs[cells] = probs
        if self._eps:
            self.solution.margins[cells] = margin_of(probs, bounds[member].repeat(sizes))
        return beta

    def totals(self, first: int, step: int, earlier: _Groups) -> Floats:
        return self.forward(first, step, earlier).log_scales

    def _interfaces(self) -> Scopes:
        """Return the interface variables of each component, the static ones first."""
        variables = self._members[:, np.append(self._static, self._carried)]
        return Scopes(np.arange(len(variables) + 1) * variables.shape[1], variables.ravel())

    def _phases(self, members: Ints, step: int) -> list[tuple[int, Ints | slice]]:
        """Return which of some components are at their FIRST step, and which at a LATER one. Those that are
        not alive at this step are in neither."""
        born = self._born[members]
        later = (born < step) & (step <= self._dies[members])
        if later.all():
            return [(LATER, slice(None))] * bool(len(members))
        phases = (
            (FIRST, np.flatnonzero((born == step) & (step <= self._dies[members]))),
            (LATER, np.flatnonzero(later)),
        )
        return [(phase, cases) for phase, cases in phases if len(cases)]

    def _present(self, phase: int, variables: Ints) -> np.ndarray:
        """Mark which of some variables a step has. After the first, it has a static one only if a temporal
        one reads it."""
        return (~self._example.static | self._example.interface | (phase == FIRST))[variables]

    def _inputs(self, phase: int, alpha: Floats, kinds: Ints) -> list[Floats]:
        """Return the tables that differ by case: the forward message if there is one, and the likelihoods."""
        observed = self._block.observed
        states = (~self._example.static | (phase == FIRST))[observed].repeat(self._example.sizes[observed])
        return [*[values_of(alpha)] * (phase == LATER), self._block.likelihoods[states].take(kinds, 1)]

    def _program(self, job: str, phase: int, observed: Ints) -> CaseAxis:
        """Compile one step, whose cases differ in the forward message, the likelihoods of the `observed`
        variables, and the backward message.

        The job `forward` leaves a table over the next interface, and `both` one over the earlier and the
        next. `answer` gives marginals.
        """
        if (name := (job, phase, observed.tobytes())) not in self._programs:
            example = self._example
            network = example.unroll(phase, phase, NO_FINDINGS)

            def at(variables: Ints, step: int) -> Ints:
                return network.places(example.keys(variables, step))

            interface = np.append(self._static, self._carried)
            after = Scopes.repeated(at(interface, phase))
            slots = Scopes.singletons(at(observed[(~example.static | (phase == FIRST))[observed]], phase))
            slots = Scopes.repeated(at(interface, FIRST)) + slots if phase == LATER else slots
            subproblem = Subproblem(
                network, self._settings, runs=max(self.request.end - self.dynamic.start, 1)
            )
            subproblem.maximised = np.ones(len(network), bool) if self.request.maximise else NO_BOOLS
            if job == "forward":
                subproblem.kept, cases = after, len(self._members)
            elif job == "both":
                subproblem.kept = Scopes.repeated(np.append(at(interface, FIRST), after.variable))
                cases = len(self._members)
            else:
                probed = self._probed[self._present(phase, self._probed)]
                subproblem.outputs = Scopes.singletons(at(probed, phase))
                slots = slots + after
                cases = len(self._asked)
            self._programs[name] = CaseAxis(
                subproblem, slots, cases, self._compile, first_wanted=job == "answer" and phase == LATER
            )
        return self._programs[name]

    def _kinds(self, step: int) -> Ints:
        """Return a number for each component that is equal where this step treats them alike: 3 · the kind of
        its findings, plus 0 if it is not alive, 1 at its first step and 2 later."""
        if step not in self._block.steps:
            first = step - (step - self.dynamic.start - 1) % self._span
            self._block = self._read(range(first, min(first + self._span, self.request.end + 1)))
        phase = ((self._born <= step) & (step <= self._dies)) * (1 + (self._born < step))
        return 3 * self._block.kind[step - self._block.steps.start] + phase

    def _read(self, steps: range) -> _Block:
        """Read the findings of some steps, and number the distinct sets of one component at one step."""
        findings = self.dynamic.history.findings(steps[0], steps[-1])
        if steps[0]:
            findings = findings[step_of(findings.variable) != STATIC]
        place = self._template.network.places(variable_of(findings.variable))
        cell = (step_of(findings.variable).clip(min=0) - steps[0]) * len(self._members) + self._member[place]
        findings = replace(findings, variable=self._local[place])
        if (cell[1:] < cell[:-1]).any():
            order = np.argsort(cell, kind="stable")
            findings, cell = findings[order], cell[order]
        bounds = np.append(np.flatnonzero(run_starts(cell)), len(cell))
        kind, first = factorize_records(bounds, findings.variable, findings.state, findings.weight)
        kinds = np.zeros(len(steps) * len(self._members), np.int64)
        kinds[cell[bounds[:-1]]] = kind + 1
        lengths = bounds[first + 1] - bounds[first]
        examples = findings[ranges(bounds[first], lengths)]
        owner = np.arange(1, len(first) + 1).repeat(lengths)
        observed = np.flatnonzero(marks(len(self._example), examples.variable))
        sizes, which = self._example.sizes[observed], places(observed, examples.variable)
        likelihoods = np.ones((sizes.sum(), len(first) + 1))
        likelihoods[ranges(offsets(sizes)[which], sizes[which]), owner.repeat(sizes[which])] = 0.0
        likelihoods[offsets(sizes)[which] + examples.state, owner] = examples.weight
        return _Block(steps, kinds.reshape(len(steps), -1), observed, likelihoods)


def _split(group: Ints, kind: Ints, groups: int) -> tuple[Ints, Ints]:
    """Number the distinct pairs of a group and a kind. Also return a component of each."""
    kinds = int(kind.max()) + 1
    keys = group * kinds + kind
    if groups * kinds > 16 * len(keys):
        return factorize_rows(keys)
    member = np.full(groups * kinds, -1)
    member[keys] = np.arange(len(keys))
    used = member >= 0
    return (used.cumsum() - 1)[keys], member[used]
