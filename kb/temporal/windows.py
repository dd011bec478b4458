"""Any model through time: unroll a window of steps, and pass a factored message to the next.

A window has as many steps as fit a chunk, since each costs a plan. Where even the message is too wide, it can
be projected onto the instances (Boyen and Koller, 1998).
"""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import (
    NO_BOOLS,
    NO_INTS,
    Floats,
    Ints,
    distinct,
    factorize,
    float_totals,
    offsets,
    ranges,
)
from prmkb.graph.factors import NO_SCOPES, Scopes, log
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiled, Compiler, Outline, Subproblem
from prmkb.temporal.driver import Request, traverse
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import NO_MESSAGE, Message
from prmkb.temporal.template import fingerprint

MAX_PROJECTED_BITS = 12
"""An instance whose own interface is larger is projected onto its single variables."""
MAX_KEPT_BYTES = 256e6
"""The memory for keeping compiled windows, for each time that they will run."""
BYTES_PER_MESSAGE_CELL = 48
MAX_LIKE_VARIABLES = 5_000
"""Windows up to this size are compared with the earlier ones, so that those alike share a compiled query."""


@dataclass(frozen=True, eq=False)
class _Window:
    """The compiled query of one window, and what is needed to make a message of its solution."""

    compiled: Compiled
    counted_values: Floats
    log_scales: Floats
    """The cells of the populations' factors, and by component ln of what was divided out of them."""
    component: Ints
    """The component of each place, as a position among the template's."""
    left: Message
    """The factors of the message that it sends, without their values."""
    certain: Message
    """The findings on the variables of that message."""


class WindowFilter:
    """The strand that unrolls its components, a window of steps at a time.

    Creating it plans every window of the request without running any, so its cost is known beforehand.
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
        """`width` is the most steps in a window, or None to unroll all steps as one network.

        With `project`, each message is replaced by the product of its instances' marginals. Planning is given
        up once the estimated time passes `limit` seconds.
        """
        self.dynamic, self.request, self._settings, self._compile = dynamic, request, settings, compiler
        self._width, self._project, self._limit, self._runs = width, project, limit, runs
        self.cuts, self.stopped, self.solution = width is not None, False, Solution(0.0)
        self.outline = Outline(exact=not project)
        self.complete = True
        self.tables_used = NO_INTS
        self.nbytes = 0
        self._template, self._components = dynamic.template, dynamic.template.components
        place = self._template.network.places(request.variable)
        self._keys, self._sizes = self._template.keys(place, request.step), self._template.sizes[place]
        self._starts = offsets(self._sizes)
        self._windows: dict[tuple[str, int, int], _Window] = {}
        self._alike: dict[bytes, Compiled] = {}
        self._probs: Floats | None = None
        self._room = min(settings.budget.bytes / 8, MAX_KEPT_BYTES * runs)
        self._traverse()

    @property
    def groups(self) -> int:
        return len(self._components)

    def run(self, probs: Floats | None = None) -> Solution:
        self._probs = self._template.network.tables.probs if probs is None else probs
        return self._traverse()

    def _traverse(self) -> Solution:
        gradients = np.full(len(self._template.network.tables.probs) * self.request.gradients, -np.inf)
        beliefs = np.zeros(self._starts[-1] * (self._probs is not None))
        self.solution = Solution(
            0.0, beliefs, gradients=gradients, scale_owner=self._components, exact=not self._project
        )
        self.solution.margins = np.zeros(len(beliefs) * self._settings.approximate)
        self._totals: dict[tuple[int, int], Floats] = {}
        return traverse(self, self.request, self.dynamic.start)

    def behind(self, last: int, horizon: int) -> Message | None:
        """Return the backward message from `horizon` to `last`, or None if that is too wide."""
        for probs in (None, self._template.network.tables.probs):
            self._probs, later, width = probs, NO_MESSAGE, self._width or 1
            for end in range(horizon, last, -width):
                later = self.backward(max(end - width, last) + 1, end, later)
                if self.stopped:
                    return None
        return later

    def ends(self, stops: list[int]) -> list[int]:
        ends = [self.dynamic.start]
        for stop in stops:
            ends += [*(range(ends[-1] + self._width, stop, self._width) if self._width else ()), stop]
        return ends[1:]

    def begin(self) -> Message:
        return self.dynamic.message

    def recall(self, first: int, earlier: Message) -> Message:
        return earlier

    def message(self, last: int, forward: Message) -> Message:
        return forward

    def forward(self, first: int, last: int, earlier: Message) -> Message:
        keys = self._template.interface_at(last)
        window, solution, log_scales = self._solve(
            "project" if self._project else "forward", first, last, earlier, keys
        )
        logs = log(solution.beliefs) if self._project else solution.log_remainder
        return (
            replace(window.left, log_values=logs)
            + window.certain
            + Message.scales(self._components, log_scales)
        )

    def backward(self, first: int, last: int, later: Message) -> Message:
        """Return the backward message before step `first`: P(evidence from `first` on | interface)."""
        window, solution, log_scales = self._solve(
            "backward", first, last, later, self._template.interface_at(first - 1)
        )
        return replace(window.left, log_values=solution.log_remainder) + Message.scales(
            self._components, log_scales
        )

    def answer(
        self, first: int, last: int, earlier: Message, later: Message | None, rows: Ints, go_back: bool
    ) -> Message | None:
        request = self.request
        before = self._template.interface_at(first - 1) if request.maximise and go_back else NO_INTS
        if len(rows) or request.maximise or request.gradients or (self._project and go_back):
            both = earlier + (later or NO_MESSAGE)
            window, solution, log_scales = self._solve(
                "answer", first, last, both, np.append(self._keys[rows], before)
            )
            if later is None:
                self._totals[first, last] = log_scales
            if self._probs is not None:
                self._note(rows, solution, log_scales)
            if len(before):  # the best states
                return replace(window.left, log_values=log(solution.beliefs[self._sizes[rows].sum() :]))
            if self._project and go_back:  # the adjoint of a message is the posterior divided by it
                table, bounds, *_ = both.tables(self._components)
                starts = len(solution.gradients) - bounds[-1] + bounds[table[: len(earlier.scopes)]]
                return replace(earlier, starts=starts, log_values=solution.gradients).select(
                    earlier.scopes.lengths > 0
                )
        return self.backward(first, last, later or NO_MESSAGE) if go_back and not request.maximise else None

    def totals(self, first: int, last: int, earlier: Message) -> Floats:
        known = self._totals.get((first, last))
        return self._solve("total", first, last, earlier, NO_INTS)[2] if known is None else known

    def _note(self, rows: Ints, solution: Solution, log_scales: Floats) -> None:
        """Copy a window's marginals into the whole solution, and add its derivatives to those so far."""
        whole, cells = self.solution, ranges(self._starts[rows], self._sizes[rows])
        whole.beliefs[cells] = solution.beliefs[: len(cells)]
        if self._settings.approximate:
            whole.margins[cells] = solution.every_margin[: len(cells)]
        if self.request.gradients:
            np.logaddexp(whole.gradients, solution.gradients[: len(whole.gradients)], out=whole.gradients)
        if log_scales.min() == -np.inf:
            whole.log_z = -np.inf

    def _solve(
        self, job: str, first: int, last: int, message: Message, keys: Ints
    ) -> tuple[_Window, Solution, Floats]:
        """Run one `job` on a window with a `message` multiplied in. Return the window, its solution, and ln Z
        of each component.

        While planning nothing runs, and the solution is a placeholder of the right shape.
        """
        window = self._windows.get((job, first, last)) or self._plan(job, first, last, message, keys)
        if self._probs is None:
            cells = 0 if self.stopped else window.left.cells.sum()
            ones = np.ones(cells + self._sizes.sum() * (job == "answer" and self.request.maximise))
            gradients = np.zeros(len(message.log_values))
            solution = Solution(0.0, ones, gradients=gradients, log_remainder=ones[:cells])
            return window, solution, np.zeros(len(self._components))
        _, _, values, log_scales = message.tables(self._components)
        solution = window.compiled.run(np.concatenate([self._probs, window.counted_values, values]))
        if not solution.exact:
            self.solution.absorb(solution, counts=False)
        return (
            window,
            solution,
            window.log_scales + log_scales + solution.log_z_by(window.component, len(log_scales)),
        )

    def _plan(self, job: str, first: int, last: int, message: Message, keys: Ints) -> _Window:
        """Unroll a window and compile its query. The `keys` are the variables to keep or to ask about.

        The jobs `forward`, `backward` and `project` make a message, `answer` marginals, and `total` just ln
        Z.
        """
        budget, own = self._settings.budget, self._template.network.tables
        if (
            not self.cuts
            and (needed := (last - first + 1) * len(self._template) * cost.BYTES_PER_VARIABLE) > budget.bytes
        ):
            self.outline.refusal, last, keys = TooWide(Cost(np.inf, needed)), first, NO_INTS
            message, job = NO_MESSAGE, "total"
        unrolled, log_scales = self.dynamic.unroll(first, last)
        network, _ = message.added_to(unrolled, self._components)
        place, findings = network.places(keys), network.findings
        observed = network.mark(findings.variable[findings.hard])[place]
        subproblem = self._subproblem(job, network, place, place[~observed])
        subproblem.varying = range(
            0 if self.request.gradients else len(unrolled.tables.cpt), len(network.tables.cpt)
        )
        if job == "answer" and (self.request.gradients or self._project):
            subproblem.wanted = range(len(own.cpt)) if self.request.gradients else subproblem.varying
        compiled = self._compiled(subproblem)

        def factors(scopes: Scopes, logs: Floats) -> Message:
            component = network.variables.component[scopes.variable[scopes.bounds[:-1]]]
            return Message.dense(
                scopes.renamed(network.variables.variable[scopes.variable]),
                component,
                scopes.cells(network.sizes),
                logs,
            )

        left, certain = NO_SCOPES, place[observed] if job in ("forward", "project") else NO_INTS
        if job == "answer" and self.request.maximise:
            left = Scopes.singletons(
                network.places(self._template.interface_at(first - 1)) if first else NO_INTS
            )
        elif job not in ("answer", "total") and not compiled.refusal:
            left = subproblem.outputs if job == "project" else compiled.remainder
        likelihoods = findings.likelihoods(certain, network.sizes[certain]) > 0
        window = _Window(
            compiled,
            unrolled.tables.probs[len(own.probs) :],
            log_scales,
            self._components.searchsorted(network.variables.component),
            factors(left, np.zeros(0)),
            factors(Scopes.singletons(certain), log(likelihoods.astype(float))),
        )
        self._account(window, (job, first, last), network)
        return window

    def _subproblem(self, job: str, network: GroundNetwork, place: Ints, free: Ints) -> Subproblem:
        maximised = np.ones(len(network), bool) if self.request.maximise else NO_BOOLS
        subproblem = Subproblem(network, self._settings, maximised=maximised, runs=self._runs)
        if job == "answer":
            subproblem.outputs = Scopes.singletons(place)
        elif job == "project":
            instance, first = factorize(network.variables.instance[free])
            bits = float_totals(instance, np.log2(network.sizes[free]), len(first))
            owner, first = factorize(
                np.where(bits[instance] > MAX_PROJECTED_BITS, len(first) + free, instance)
            )
            order = np.argsort(owner, kind="stable")
            subproblem.outputs = Scopes.of(len(first), owner[order], free[order])
        else:
            subproblem.kept, subproblem.factored = Scopes.repeated(free), True
        return subproblem

    def _compiled(self, subproblem: Subproblem) -> Compiled:
        """Compile a subproblem, or reuse the plan of an earlier window that differs only in its message."""
        network = subproblem.network
        if len(network) > MAX_LIKE_VARIABLES:
            return self._compile(subproblem)
        arcs, findings, own = network.arcs, network.findings, len(self._template.network.tables.probs)
        fixed = network.tables.probs[own : network.tables.starts[subproblem.varying.start]]
        columns = (
            *(
                network.table,
                network.sizes,
                network.tables.starts,
                fixed,
                arcs.child,
                arcs.chain,
                arcs.parent,
            ),
            *(findings.variable, findings.state, findings.weight),
            *(
                subproblem.outputs.bounds,
                subproblem.outputs.variable,
                subproblem.kept.bounds,
                subproblem.kept.variable,
            ),
        )
        key = fingerprint(*columns)
        if key not in self._alike:
            compiled = self._compile(subproblem)
            if not self._make_room(compiled.nbytes + len(key)):
                return compiled
            self._alike[key] = compiled
        return self._alike[key]

    def _account(self, window: _Window, name: tuple[str, int, int], network: GroundNetwork) -> None:
        """Keep a window if there is room, add its cost to the outline, and stop if that passes a limit."""
        compiled, outline = window.compiled, self.outline
        is_shared = len(network) <= MAX_LIKE_VARIABLES and self.nbytes < self._room
        if self._make_room(2000 + 50 * len(network) + (0 if is_shared else compiled.nbytes)):
            self._windows[name] = window
        if self._probs is None:
            outline.add(compiled.outline())
            cells = float(window.left.cells.sum())  # of the message, which the next window takes in from logs
            outline.cost += Cost(cost.WINDOW + cost.LOG_CELL * cells, BYTES_PER_MESSAGE_CELL * cells)
            self.complete &= compiled.complete
            self.tables_used = distinct(np.append(self.tables_used, compiled.tables_used))
            passed = outline.cost.seconds > self._limit or self._settings.budget.exceeded(outline.cost)
            if passed and not outline.refusal and not self._settings.approximate:
                start, end = self.dynamic.start, self.request.end
                outline.refusal = TooWide(
                    outline.cost.times((end - start) / (name[2] - start)), at_least=True
                )
            self.stopped = outline.refusal is not None

    def _make_room(self, size: int) -> bool:
        """Say whether something may be kept for later. What is not is planned again when it is needed."""
        self.nbytes += size
        return self.nbytes < self._room
