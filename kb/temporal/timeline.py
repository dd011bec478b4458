"""A query over time, compiled: a filter for each set of components, whose solutions make up the whole."""

from dataclasses import dataclass, field, replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct, offsets, ranges
from prmkb.graph.factors import NO_SCOPES
from prmkb.graph.network import GroundNetwork, Tables
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Refused
from prmkb.store.catalog.steps import STATIC
from prmkb.temporal.choice import Assignment, FilterChoice, TemporalSubproblem, window_width
from prmkb.temporal.driver import Filter, Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import NO_MESSAGE
from prmkb.temporal.taming import margin_of
from prmkb.temporal.windows import WindowFilter


@dataclass(eq=False)
class Timeline:
    """A compiled query over time. In its solutions, the owners of scales are components."""

    subproblem: TemporalSubproblem
    filters: list[Assignment] = field(default_factory=list)
    refusal: TooWide | None = None
    left_out: Ints = field(default_factory=lambda: NO_INTS)
    """The components that a `partial` subproblem goes without."""
    remainder = NO_SCOPES

    @property
    def cost(self) -> Cost:
        return self.refusal.cost if self.refusal else self.outline().cost

    @property
    def nbytes(self) -> int:
        return sum(chosen.nbytes + chosen.dynamic.template.network.nbytes for _, chosen in self.filters)

    @property
    def complete(self) -> bool:
        return all(chosen.complete for _, chosen in self.filters)

    @property
    def tables(self) -> Tables:
        return self.subproblem.networks[0].template.network.tables

    @property
    def tables_used(self) -> Ints:
        return distinct(np.concatenate([NO_INTS, *(chosen.tables_used for _, chosen in self.filters)]))

    def outline(self) -> Outline:
        outline = Outline(refusal=self.refusal, exact=self.subproblem.eps is None)
        for _, chosen in self.filters:
            outline.add(chosen.outline)
        return outline

    def run(self, probs: Floats | None = None, weights: Weights | None = None) -> Solution:
        """Run every filter, and join their solutions in the order of the request."""
        if self.refusal:
            raise Refused(self.refusal)
        solutions = []
        for _, chosen in self.filters:
            solutions.append(solution := chosen.run(probs))
            if self.subproblem.eps and isinstance(chosen, WindowFilter):
                _pass_on_bounds(chosen, solution)
        whole = self._joined(solutions)
        for (_, chosen), solution in zip(self.filters, solutions, strict=True):
            for step, message in solution.messages.items():
                if step > self._last_stored(chosen):
                    whole.messages[step] = whole.messages.get(step, NO_MESSAGE) + message
        if self.subproblem.request.worlds and not whole.impossible:
            self._join_draws(solutions, whole)
        return whole

    def _joined(self, solutions: list[Solution]) -> Solution:
        """Return the whole solution, without its messages and draws."""
        parts = [*solutions, Solution(0.0, exact=self.subproblem.eps is None)]
        if self.subproblem.request.worlds:
            return Solution.joined(parts)
        if len(solutions) != 1:
            return Solution.joined(parts, self._cells())
        whole, (only,) = Solution.joined(parts), solutions
        whole.beliefs = only.beliefs  # they are in order already, and may be many
        whole.margins = only.margins if whole.exact else only.every_margin
        return whole

    def _cells(self) -> list[Ints]:
        """Return for each filter where its beliefs go among those of the whole request."""
        sizes = np.zeros(len(self.subproblem.request.variable), np.int64)
        for rows, chosen in self.filters:
            sizes[rows] = _row_sizes(chosen)
        starts = offsets(sizes)
        return [ranges(starts[rows], sizes[rows]) for rows, _ in self.filters]

    def _join_draws(self, solutions: list[Solution], whole: Solution) -> None:
        request = self.subproblem.request
        whole.draws = np.zeros((request.worlds, len(request.variable)), np.int64)
        for (rows, _), solution in zip(self.filters, solutions, strict=True):
            if len(rows):
                whole.draws[:, rows] = solution.draws

    def _last_stored(self, chosen: Filter) -> int:
        """Return the step up to which a filter's components have stored messages. The filter itself may have
        started earlier."""
        first = chosen.dynamic.template.components[0]
        return next(each.start for each in self.subproblem.networks if first in each.template.components)


def _row_sizes(chosen: Filter) -> Ints:
    """Return the number of states of each row of a filter's request."""
    template = chosen.dynamic.template
    return template.sizes[template.network.places(chosen.request.variable)]


def _pass_on_bounds(windows: WindowFilter, solution: Solution) -> None:
    """Widen the margins of a solution by the error of the tamed message that its windows started from.

    Its own messages inherit that bound, or an infinite one if they were projected.
    """
    template = windows.dynamic.template
    bounds = windows.dynamic.message.bounds_of(template.components)
    component = template.network.variables.component[template.network.places(windows.request.variable)]
    inherited = bounds[template.components.searchsorted(component)].repeat(_row_sizes(windows))
    widening = np.where(inherited > 0, margin_of(solution.beliefs, inherited), 0)
    solution.margins = solution.every_margin + widening
    if not solution.exact:
        bounds = np.full(len(bounds), np.inf)
    solution.messages = {
        step: each.within(template.components, bounds) for step, each in solution.messages.items()
    }


def compile_timeline(subproblem: TemporalSubproblem, compiler: Compiler) -> Timeline:
    """Choose a filter for each component. If one is too wide, the timeline holds its refusal."""
    timeline, choice = Timeline(subproblem), FilterChoice(subproblem, compiler)
    for dynamic in subproblem.networks:
        for assignment in choice.assignments(dynamic):
            refusal = assignment.chosen.outline.refusal
            if not refusal:
                timeline.filters.append(assignment)
            elif subproblem.partial:
                timeline.left_out = np.append(
                    timeline.left_out, assignment.chosen.dynamic.template.components
                )
            else:
                timeline.refusal = refusal
                return timeline
    return timeline


def enclose(
    dynamic: DynamicNetwork, first: int, last: int, horizon: int, settings: Settings, compiler: Compiler
) -> tuple[GroundNetwork, float]:
    """Return one network in which the steps from `first` to `last` see the evidence up to `horizon`, and ln
    of the constant that was divided out of it.

    If not all steps fit, a forward message stands for the earlier ones and a backward message for the later.
    """
    dynamic = dynamic.ground()
    template, width = dynamic.template, window_width(dynamic, settings)
    earlier, later = dynamic.message, NO_MESSAGE
    steps_outside = (first - 1 - dynamic.start) + (horizon - last)
    if horizon - dynamic.start > width and steps_outside > 0:
        nothing = Request(NO_INTS, NO_INTS, STATIC)
        request = replace(nothing, checkpoints={first - 1}) if first - 1 > dynamic.start else nothing
        before = compile_timeline(
            TemporalSubproblem([dynamic], request, settings.exactly, ground=True), compiler
        )
        windows = WindowFilter(dynamic, nothing, settings, compiler, width)
        if not before.refusal and (after := windows.message_from_later(last, horizon)) is not None:
            earlier, later = before.run().messages.get(first - 1, earlier), after
            dynamic, horizon = replace(dynamic, start=max(first - 1, dynamic.start)), last
    variables = len(template) * (horizon - dynamic.start)
    if (needed := variables * cost.BYTES_PER_VARIABLE / 4) > settings.budget.table_bytes:
        raise Refused(TooWide(Cost(bytes=needed, variables=variables)))
    network, population_scales = dynamic.unroll(dynamic.start + 1, horizon)
    network, message_scales = (earlier + later).added_to(network, template.components)
    return network, float(population_scales.sum() + message_scales.sum())
