"""Any model through time: unroll a window of steps, and pass a factored message to the next.

    alpha_last = Σ alpha_(first - 1) · Π factors of the window, over all but the interface after step `last`

The backward message is the same sum from the other side. A window has as many steps as fit a chunk, since
each window costs a plan. Where even the message is too wide, it can be projected onto the instances (Boyen
and Koller, 1998).
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    NO_INTS,
    Floats,
    Ints,
    distinct,
    factorize,
    float_totals,
    inverse,
    offsets,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.graph.editing import observed
from prmkb.graph.factors import NO_SCOPES, Scopes, log
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiled, Compiler, Outline, Subproblem
from prmkb.temporal.driver import Filter, Request, traverse
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import NO_MESSAGE, Message
from prmkb.temporal.populations import PopulationFactors
from prmkb.temporal.template import fingerprint

MAX_PROJECTED_BITS = 12
"""An instance whose own interface is larger is projected onto its single variables."""
MAX_KEPT_BYTES = 256e6
"""The memory for keeping compiled windows, for each time that they will run."""
BYTES_PER_MESSAGE_CELL = 48
MAX_LIKE_VARIABLES = 5_000
"""Windows up to this size are compared with the earlier ones, so that those alike share a compiled query."""

Job = Literal["forward", "backward", "project", "answer", "total"]
"""The first three make a message. `answer` gives marginals, derivatives or worlds, and `total` just ln Z."""


@frozen(eq=False)
class _Window:
    """The compiled query of one window, and what is needed to make a message of its solution."""

    compiled: Compiled
    asked: Ints
    """The places of the variables that it keeps or is asked about."""
    populations: PopulationFactors | None
    """Where gradients are wanted, the factors for the readings of populations, which then vary too."""
    population_values: Floats
    """The cells of the tables of stored actions, and then those of these factors under the stored tables."""
    log_scales: Floats
    """By component, ln of what was divided out of those factors."""
    component: Ints
    """The component of each place, as a position among the template's."""
    sent: Message
    """The factors of the message that it sends, without their values."""
    certain: Message
    """The findings on the variables of that message."""


class _Solved(NamedTuple):
    window: _Window
    solution: Solution
    log_scales: Floats
    """ln Z of each component."""


class WindowFilter(Filter):
    """Unrolls its components, a window of steps at a time.

    It is planned by a pass through time in which each window is compiled, and none is run.
    """

    def __init__(
        self,
        dynamic: DynamicNetwork,
        request: Request,
        settings: Settings,
        compiler: Compiler,
        width: int | None,
        project: bool = False,
        limit: float = np.inf,
        runs: float = 1,
    ) -> None:
        """`width` is the most steps in a window, or None to unroll all steps as one network, as worlds need.

        With `project`, each message is replaced by the product of its instances' marginals. Planning is given
        up once the estimated time passes `limit` seconds.
        """
        super().__init__(dynamic, request)
        self._settings, self._compile = settings, compiler
        self._width, self._project, self._limit, self._runs = width, project, limit, runs
        self.passes_messages = width is not None
        self.outline = Outline(exact=not project)
        self.complete = True
        self._template, self._components = dynamic.template, dynamic.template.components
        place = self._template.network.places(request.variable)
        self._row_keys = self._template.keys(place, request.step)
        self._row_sizes = self._template.sizes[place]
        self._row_starts = offsets(self._row_sizes)
        self._windows: dict[tuple[Job, int, int], _Window] = {}
        self._alike: dict[bytes, Compiled] = {}
        self._bytes_offered = 0
        self._room = min(settings.budget.bytes / 8, MAX_KEPT_BYTES * runs)
        self._probs: Floats | None = None
        """The cells of the tables in this pass, or None while planning."""
        self._traverse()

    @property
    def nbytes(self) -> int:
        return self._bytes_offered

    @property
    def groups(self) -> int:
        return len(self._components)

    def run(self, probs: Floats | None = None) -> Solution:
        self._probs = self._template.network.tables.probs if probs is None else probs
        return self._traverse()

    def _traverse(self) -> Solution:
        self.solution = solution = Solution(0.0, scale_owner=self._components, exact=not self._project)
        if self._probs is not None and not self.request.worlds:
            solution.beliefs = np.zeros(self._row_starts[-1])
        if self._settings.approximate:
            solution.margins = np.zeros(len(solution.beliefs))
        if self.request.gradients:
            solution.gradients = np.full(len(self._template.network.tables.probs), -np.inf)
        self._totals: dict[tuple[int, int], Floats] = {}
        return traverse(self)

    def message_from_later(self, last: int, horizon: int) -> Message | None:
        """Return the backward message from `horizon` to `last`, or None if that is too wide. The windows are
        first all planned, and then run."""
        width = self._width or 1
        for probs in (None, self._template.network.tables.probs):
            self._probs, later = probs, NO_MESSAGE
            for end in range(horizon, last, -width):
                later = self._backward(max(end - width, last) + 1, end, later)
                if self.stopped:
                    return None
        return later

    def ends(self, stops: list[int]) -> list[int]:
        if self._width is None:
            return stops
        ends = [self.dynamic.start]
        for stop in stops:
            ends += [*range(ends[-1] + self._width, stop, self._width), stop]
        return ends[1:]

    def begin(self) -> Message:
        return self.dynamic.message

    def message(self, last: int, forward: Message) -> Message:
        return forward

    def forward(self, first: int, last: int, earlier: Message) -> Message:
        job: Job = "project" if self._project else "forward"
        window, solution, log_scales = self._solve(
            job, first, last, earlier, self._template.interface_at(last)
        )
        logs = log(solution.beliefs) if self._project else solution.log_remainder
        return (
            replace(window.sent, log_values=logs)
            + window.certain
            + Message.scales(self._components, log_scales)
        )

    def answer(
        self, first: int, last: int, earlier: Message, later: Message | None, rows: Ints, go_back: bool
    ) -> Message | None:
        """Under a maximum, the backward message is certain of the best states. Under a projection it is the
        adjoint of the forward message, which is the posterior divided by that."""
        request = self.request
        wants_adjoint = self._project and go_back
        if len(rows) or request.maximise or request.gradients or wants_adjoint:
            both = earlier + (later or NO_MESSAGE)
            before = self._template.interface_at(first - 1) if request.maximise and go_back else NO_INTS
            solved = self._solve("answer", first, last, both, np.append(self._row_keys[rows], before))
            if later is None:
                self._totals[first, last] = solved.log_scales
            if self._probs is not None:
                self._note(rows, solved)
            if len(before):
                best = solved.solution.beliefs[self._row_sizes[rows].sum() :]
                return replace(solved.window.sent, log_values=log(best))
            if wants_adjoint:
                return self._adjoint(earlier, both, solved.solution.gradients)
        if go_back and not request.maximise:
            return self._backward(first, last, later or NO_MESSAGE)
        return None

    def totals(self, first: int, last: int, earlier: Message) -> Floats:
        if (first, last) in self._totals:
            return self._totals[first, last]
        return self._solve("total", first, last, earlier, NO_INTS).log_scales

    def _backward(self, first: int, last: int, later: Message) -> Message:
        """Return the backward message before step `first`: P(evidence from `first` on | interface)."""
        keys = self._template.interface_at(first - 1)
        window, solution, log_scales = self._solve("backward", first, last, later, keys)
        tables = replace(window.sent, log_values=solution.log_remainder)
        return tables + Message.scales(self._components, log_scales)

    def _adjoint(self, earlier: Message, both: Message, gradients: Floats) -> Message:
        """Return the derivatives by the `earlier` message, as a message. Its factors come first in `both`,
        whose tables have the last of the `gradients`."""
        tables = both.tables(self._components)
        starts = len(gradients) - len(tables.values) + tables.bounds[tables.of_factor[: len(earlier.scopes)]]
        return replace(earlier, starts=starts, log_values=gradients).select(earlier.scopes.lengths > 0)

    def _note(self, rows: Ints, solved: _Solved) -> None:
        """Copy a window's answers into the whole solution, and add its derivatives to those so far."""
        whole, solution = self.solution, solved.solution
        if solved.log_scales.min() == -np.inf:
            whole.log_z = -np.inf
        if self.request.worlds:
            if not solution.impossible:
                whole.draws = solution.draws[:, solved.window.asked[inverse(rows)]]
            return
        cells = ranges(self._row_starts[rows], self._row_sizes[rows])
        whole.beliefs[cells] = solution.beliefs[: len(cells)]
        if self._settings.approximate:
            whole.margins[cells] = solution.every_margin[: len(cells)]
        if self.request.gradients:
            np.logaddexp(whole.gradients, solution.gradients[: len(whole.gradients)], out=whole.gradients)

    def _solve(self, job: Job, first: int, last: int, message: Message, keys: Ints) -> _Solved:
        """Run one `job` on a window with a `message` multiplied in. The `keys` are those of the variables to
        keep or to ask about."""
        window = self._windows.get((job, first, last)) or self._plan(job, first, last, message, keys)
        if self._probs is None:
            return _Solved(window, self._placeholder(job, window, message), np.zeros(len(self._components)))
        tables = message.tables(self._components)
        values, log_scales = window.population_values, window.log_scales
        if window.populations:
            renewed = window.populations.message(self._probs).tables(self._components)
            fixed = len(values) - len(renewed.values)
            values, log_scales = np.append(values[:fixed], renewed.values), renewed.log_scales
        solution = window.compiled.run(np.concatenate([self._probs, values, tables.values]))
        if window.populations and job == "answer" and not solution.impossible:
            by_value = solution.gradients[len(self._probs) :][fixed : len(values)]
            of_members = window.populations.gradients(self._probs, values[fixed:], by_value)
            np.logaddexp(self.solution.gradients, of_members, out=self.solution.gradients)
        if not solution.exact or self.request.worlds:
            self.solution.absorb(solution, counts=False)
        own = solution.log_z_by(window.component, len(self._components))
        return _Solved(window, solution, log_scales + tables.log_scales + own)

    def _placeholder(self, job: Job, window: _Window, message: Message) -> Solution:
        """Return a solution of the right shape, for the pass that only plans."""
        sent = 0 if self.stopped else window.sent.cells.sum()
        asked = self._row_starts[-1] if job == "answer" and self.request.maximise else 0
        ones = np.ones(sent + asked)
        return Solution(0.0, ones, gradients=np.zeros(len(message.log_values)), log_remainder=ones[:sent])

    def _plan(self, job: Job, first: int, last: int, message: Message, keys: Ints) -> _Window:
        """Unroll a window and compile its query."""
        needed = self.dynamic.size(first, last) * cost.BYTES_PER_VARIABLE
        if not self.passes_messages and needed > self._settings.budget.bytes:
            # The pass needs some window before it can stop, so it gets the smallest.
            self.outline.refusal = TooWide(Cost(np.inf, needed))
            job, last, message, keys = "total", first, NO_MESSAGE, NO_INTS
        unrolled, log_scales = self.dynamic.unroll(first, last)
        network, _ = message.added_to(unrolled, self._components)
        place = network.places(keys)
        is_observed = observed(network)[place]
        subproblem = self._subproblem(job, network, place, unobserved=place[~is_observed])
        subproblem.varying = range(
            0 if self.request.gradients else len(unrolled.tables.cpt), len(network.tables.cpt)
        )
        if job == "answer" and self._project:
            subproblem.wanted = subproblem.varying
        elif job == "answer" and self.request.gradients:
            subproblem.wanted = range(len(unrolled.tables.cpt))
        compiled = self._compiled(subproblem)

        sent = NO_SCOPES
        if job == "answer" and self.request.maximise and first > 0:
            sent = Scopes.singletons(network.places(self._template.interface_at(first - 1)))
        elif job == "project" and not compiled.refusal:
            sent = subproblem.outputs
        elif job in ("forward", "backward") and not compiled.refusal:
            sent = compiled.remainder
        certain = place[is_observed] if job in ("forward", "project") else NO_INTS
        is_possible = network.findings.likelihoods(certain, network.sizes[certain]) > 0
        window = _Window(
            compiled=compiled,
            asked=place if self.request.worlds else NO_INTS,
            populations=self.dynamic.history.populations(first, last) if self.request.gradients else None,
            population_values=unrolled.tables.probs[len(self._template.network.tables.probs) :],
            log_scales=log_scales,
            component=self._components.searchsorted(network.variables.component),
            sent=_as_message(network, sent, NO_FLOATS),
            certain=_as_message(network, Scopes.singletons(certain), np.where(is_possible, 0.0, -np.inf)),
        )
        is_shared = len(network) <= MAX_LIKE_VARIABLES and self._bytes_offered < self._room
        has_room = self._has_room_for(2000 + 50 * len(network) + (0 if is_shared else compiled.nbytes))
        is_only = job == "answer" and first == 0 and last == self.request.end == self.request.horizon
        if has_room or is_only:
            self._windows[job, first, last] = window
        if self._probs is None:
            self._add_to_outline(window, last)
        return window

    def _subproblem(self, job: Job, network: GroundNetwork, place: Ints, unobserved: Ints) -> Subproblem:
        subproblem = Subproblem(network, self._settings, runs=self._runs)
        if self.request.maximise:
            subproblem.maximised = ~self._template.catalog.attribute_summed[network.variables.attribute]
        if job == "answer" and self.request.worlds:
            subproblem.worlds, subproblem.seed = self.request.worlds, self.request.seed
        elif job == "answer":
            subproblem.outputs = Scopes.singletons(place)
        elif job == "project":
            subproblem.outputs = _by_instance(network, unobserved)
        else:
            subproblem.kept, subproblem.factored = Scopes.repeated(unobserved), True
        return subproblem

    def _compiled(self, subproblem: Subproblem) -> Compiled:
        """Compile a subproblem, or reuse the plan of an earlier window that differs only in its message."""
        network = subproblem.network
        if len(network) > MAX_LIKE_VARIABLES:
            return self._compile(subproblem)
        arcs, findings, tables = network.arcs, network.findings, network.tables
        fixed = tables.probs[
            len(self._template.network.tables.probs) : tables.starts[subproblem.varying.start]
        ]
        key = fingerprint(
            *(network.table, network.sizes, tables.starts, fixed),
            *(arcs.child, arcs.chain, arcs.parent, arcs.conversion),
            *(findings.variable, findings.state, findings.weight),
            *(subproblem.outputs.bounds, subproblem.outputs.variable),
            *(subproblem.kept.bounds, subproblem.kept.variable),
        )
        if key in self._alike:
            return self._alike[key]
        compiled = self._compile(subproblem)
        if self._has_room_for(compiled.nbytes + len(key)):
            self._alike[key] = compiled
        return compiled

    def _add_to_outline(self, window: _Window, last: int) -> None:
        """Add the cost of a window that ends with step `last`, and stop if the sum passes a limit."""
        compiled, outline = window.compiled, self.outline
        outline.add(compiled.outline())
        cells = float(window.sent.cells.sum())
        outline.cost += Cost(cost.WINDOW + cost.LOG_CELL * cells, BYTES_PER_MESSAGE_CELL * cells)
        self.complete &= compiled.complete
        used = compiled.tables_used  # which has those of stored actions after the model's
        self.tables_used = distinct(
            np.append(self.tables_used, used[used < len(self._template.network.tables.cpt)])
        )
        if window.populations:
            self.complete &= window.populations.likelihoods.is_complete
            self.tables_used = distinct(np.append(self.tables_used, window.populations.tables_used))
        is_over = outline.cost.seconds > self._limit or self._settings.budget.exceeded(outline.cost)
        if is_over and not outline.refusal and not self._settings.approximate:
            start = self.dynamic.start
            whole = outline.cost.times((self.request.end - start) / (last - start))
            outline.refusal = TooWide(whole, at_least=True)
        self.stopped = outline.refusal is not None

    def _has_room_for(self, size: int) -> bool:
        """Say whether something may be kept for later. What is not is planned again when it is needed."""
        self._bytes_offered += size
        return self._bytes_offered < self._room


def _as_message(network: GroundNetwork, scopes: Scopes, log_values: Floats) -> Message:
    """Return factors over some places of an unrolled network as a message, which names variables by keys."""
    component = network.variables.component[scopes.variable[scopes.bounds[:-1]]]
    keys = scopes.renamed(network.variables.variable[scopes.variable])
    return Message.dense(keys, component, scopes.cells(network.sizes), log_values)


def _by_instance(network: GroundNetwork, places: Ints) -> Scopes:
    """Return a scope for each instance with its variables among some places, or if those have too many joint
    states a scope for each of them."""
    instance, first = factorize(network.variables.instance[places])
    bits = float_totals(instance, np.log2(network.sizes[places]), len(first))
    scope, first = factorize(np.where(bits[instance] > MAX_PROJECTED_BITS, len(first) + places, instance))
    order = np.argsort(scope, kind="stable")
    return Scopes.of(len(first), scope[order], places[order])
