"""A query over time, for some components: where each starts, and whether it goes as a plate, with histograms
or in windows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, among, distinct, offsets, ranges
from prmkb.graph.factors import NO_SCOPES
from prmkb.graph.network import GroundNetwork, Tables
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Refused
from prmkb.lifted.reducers import MIN_INDIVIDUALS
from prmkb.store.catalog.steps import STATIC
from prmkb.temporal.cohorts import Cohorts, members_of
from prmkb.temporal.counting.histogram_filter import HistogramFilter
from prmkb.temporal.counting.individuals import Individuals, neighbours
from prmkb.temporal.driver import Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import NO_MESSAGE
from prmkb.temporal.plates import PlateFilter
from prmkb.temporal.taming import margin_of
from prmkb.temporal.template import Template
from prmkb.temporal.windows import WindowFilter

NARROW_SECONDS = 10 * cost.VARIABLE
"""A way of cutting time that costs no more than this for each variable is taken without trying the others."""
HOPELESS_BITS, QUICK_SECONDS = 30, 0.5
WINDOWS_SHARE = 0.25
"""Windows with wide messages are slow to plan. They replace histograms only if they take this share of the
time."""


@dataclass(eq=False)
class TemporalSubproblem:
    """A request over time, with the routes of the components that it concerns."""

    networks: list[DynamicNetwork]
    request: Request
    settings: Settings
    eps: float | None = None
    """Messages are tamed within this."""
    partial: bool = False
    runs: float = 1
    """As in `Subproblem`."""
    ground: bool = False
    """Whether its messages must be over single variables, and not over histograms."""


@dataclass(eq=False)
class Timeline:
    """A compiled query over time. In its solutions, the owners of scales are components."""

    subproblem: TemporalSubproblem
    filters: list[tuple[Ints, PlateFilter | HistogramFilter | WindowFilter]] = field(default_factory=list)
    """Each with its rows of the request."""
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
        """Run every strand, and join their solutions in the order of the request."""
        if self.refusal:
            raise Refused(self.refusal)
        request, whole = self.subproblem.request, Solution(0.0, exact=self.subproblem.eps is None)
        sizes, found = np.zeros(len(request.variable), np.int64), []
        for rows, chosen in self.filters:
            template = chosen.dynamic.template
            sizes[rows] = template.sizes[template.network.places(request.variable[rows])]
            found.append(chosen.run() if isinstance(chosen, PlateFilter) else chosen.run(probs))
            if self.subproblem.eps and isinstance(chosen, WindowFilter):
                _pass_on_bounds(chosen, found[-1], sizes[rows])
        starts = offsets(sizes)
        whole.beliefs = found[0].beliefs if len(found) == 1 else np.zeros(starts[-1])
        whole.margins = np.zeros(starts[-1] * (not whole.exact or not all(each.exact for each in found)))
        for (rows, chosen), solution in zip(self.filters, found, strict=True):
            whole.absorb(solution)
            if len(whole.margins):
                whole.margins[ranges(starts[rows], sizes[rows])] = solution.every_margin
            if len(found) > 1:
                whole.beliefs[ranges(starts[rows], sizes[rows])] = solution.beliefs
            whole.gradients = (
                np.logaddexp(whole.gradients, solution.gradients)
                if len(whole.gradients)
                else solution.gradients
            )
            whole.log_scales = np.append(whole.log_scales, solution.log_scales)
            whole.scale_owner = np.append(whole.scale_owner, solution.scale_owner)
            for step, message in solution.messages.items():
                if step > self._stored(chosen.dynamic):
                    whole.messages[step] = whole.messages.get(step, NO_MESSAGE) + message
        return whole

    def _stored(self, dynamic: DynamicNetwork) -> int:
        """Return the step up to which a strand's components have stored messages. The strand itself may have
        started earlier."""
        first = dynamic.template.components[0]
        return next(each.start for each in self.subproblem.networks if first in each.template.components)


def _pass_on_bounds(windows: WindowFilter, solution: Solution, sizes: Ints) -> None:
    """Widen the margins of a solution by the error of the tamed message that its windows started from.

    Its own messages inherit that bound, or an infinite one if they were projected.
    """
    template = windows.dynamic.template
    bounds = windows.dynamic.message.bounds_of(template.components)
    component = template.network.variables.component[template.network.places(windows.request.variable)]
    inherited = bounds[template.components.searchsorted(component)].repeat(sizes)
    solution.margins = solution.every_margin + np.where(
        inherited > 0, margin_of(solution.beliefs, inherited), 0
    )
    bounds += 0 if solution.exact else np.inf
    solution.messages = {
        step: each.within(template.components, bounds) for step, each in solution.messages.items()
    }


def compile_timeline(subproblem: TemporalSubproblem, compiler: Compiler) -> Timeline:
    """Choose a strand for each component. If one is too wide, the timeline holds its refusal."""
    timeline = Timeline(subproblem)
    for dynamic in subproblem.networks:
        for rows, chosen in _Planner(subproblem, compiler).filters(dynamic):
            if not chosen.outline.refusal:
                timeline.filters.append((rows, chosen))
            elif subproblem.partial:
                timeline.left_out = np.append(timeline.left_out, chosen.dynamic.template.components)
            else:
                timeline.refusal = chosen.outline.refusal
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
    template, budget, earlier, later = dynamic.template, settings.budget, dynamic.message, NO_MESSAGE
    if horizon - dynamic.start > _width(dynamic, settings) and dynamic.start < first - 1 + horizon - last:
        request = Request(
            NO_INTS, NO_INTS, STATIC, checkpoints={first - 1} if first - 1 > dynamic.start else ()
        )
        before = compile_timeline(
            TemporalSubproblem([dynamic], request, replace(settings, approximate=False), ground=True),
            compiler,
        )
        windows = WindowFilter(
            dynamic, replace(request, checkpoints=()), settings, compiler, _width(dynamic, settings)
        )
        if not before.refusal and (after := windows.behind(last, horizon)) is not None:
            earlier, later = before.run().messages.get(first - 1, earlier), after
            dynamic, horizon = replace(dynamic, start=max(first - 1, dynamic.start)), last
    if (
        needed := len(template) * (horizon - dynamic.start) * cost.BYTES_PER_VARIABLE / 4
    ) > budget.table_bytes:
        raise Refused(TooWide(Cost(bytes=needed, variables=len(template) * (horizon - dynamic.start))))
    network, counted = dynamic.unroll(dynamic.start + 1, horizon)
    network, scales = (earlier + later).added_to(network, template.components)
    return network, float(counted.sum() + scales.sum())


def _width(dynamic: DynamicNetwork, settings: Settings) -> int:
    """Return the most steps that a window may have."""
    return settings.strategy.steps or max(settings.budget.chunk_variables // len(dynamic.template), 1)


def _evened(template: Template, needed: Bools) -> Bools:
    """Mark the `needed` variables, the same attributes in every instance that has a needed one, and their
    ancestors. Pruned to those, individuals that were alike stay alike."""
    instance, attribute = template.network.variables.instance, template.network.variables.attribute
    alike = among(instance, instance[needed]) & among(attribute, attribute[needed])
    return template.network.ancestors(needed | alike)


class _Planner:
    def __init__(self, subproblem: TemporalSubproblem, compiler: Compiler) -> None:
        self._subproblem, self._compile, self._settings = subproblem, compiler, subproblem.settings

    def filters(
        self, dynamic: DynamicNetwork
    ) -> Iterator[tuple[Ints, PlateFilter | HistogramFilter | WindowFilter]]:
        """Divide a route among plates, histograms and windows. Yield each with its rows of the request."""
        template, whole = dynamic.template, self._subproblem.request
        cohorts = Cohorts.of(template)
        plated = self._plated(cohorts, dynamic.start)
        plated = plated[
            ~among(plated, cohorts.of_variable[among(template.network.variables.component, dynamic.counted)])
        ]
        for cohort in plated.tolist():
            part = dynamic.about(template.subset(cohorts.of_variable == cohort))
            rows, request = self._about(part)
            plate = PlateFilter(
                part, members_of(part.template), request, self._settings, self._compile, self._subproblem.eps
            )
            yield from self._in_windows(part) if plate.outline.refusal else [(rows, plate)]
        rest = ~among(cohorts.of_variable, plated)
        if rest.any() and dynamic.start == STATIC and not whole.checkpoints:
            rest &= self._needed(dynamic)
        crowded = self._crowded(dynamic, rest)
        for component in crowded.tolist():
            ours = rest & (template.network.variables.component == component)
            yield from self._counting(
                *(dynamic.about(template.subset(k)) for k in (_evened(template, ours), ours))
            )
        if (rest := rest & ~among(template.network.variables.component, crowded)).any():
            yield from self._in_windows(dynamic.about(template.subset(rest)))

    def _crowded(self, dynamic: DynamicNetwork, among_these: Bools) -> Ints:
        """Return the components in which so many instances have a memory that histograms may pay."""
        template, forced = dynamic.template, self._settings.strategy.time
        if self._subproblem.ground or forced in ("plates", "windows") or not among_these.any():
            return dynamic.counted
        component = template.network.variables.component
        least = 2 if forced == "histograms" else MIN_INDIVIDUALS
        found, counts = np.unique(component[among_these & template.interface], return_counts=True)
        if len(found := found[counts >= least]):
            found = found[among(found, component[neighbours(template) >= least])]
        return distinct(np.append(found, dynamic.counted))

    def _counting(
        self, dynamic: DynamicNetwork, pruned: DynamicNetwork
    ) -> Iterator[tuple[Ints, HistogramFilter | WindowFilter]]:
        """Yield histograms for one component, or windows over its `pruned` form if the histograms do not
        apply, do not fit, or cost far more."""
        subproblem, (rows, request) = self._subproblem, self._about(dynamic)
        individuals = None if subproblem.ground else Individuals.of(dynamic.template)
        stored = dynamic.message.counted
        resumes = individuals and stored and np.array_equal(stored[0].variable, individuals.variable)
        start = dynamic if resumes else dynamic.anew()
        if not individuals or not start:
            yield from self._in_windows(pruned.ground())
            return
        counting = HistogramFilter(
            start, individuals, request, self._settings, self._compile, subproblem.eps, subproblem.runs
        )
        refusal, seconds = counting.outline.refusal, counting.outline.cost.seconds
        # Unrolled, the table between two steps would have a bit for each individual, or for each step.
        bits = min(
            len(individuals), request.end - start.start if counting.reads_no_count else len(individuals)
        )
        if not refusal and (seconds < QUICK_SECONDS or bits > HOPELESS_BITS or request.checkpoints or stored):
            yield rows, counting
            return
        inexact = self._settings.approximate or subproblem.eps
        if refusal and bits > HOPELESS_BITS and not inexact and not counting.reads_no_count:
            yield rows, counting
            return
        windows = list(self._in_windows(pruned.ground(), np.inf if refusal else WINDOWS_SHARE * seconds))
        outline = windows[0][1].outline
        better = outline.refusal or not outline.exact or seconds < outline.cost.seconds
        yield from [(rows, counting)] if better and not refusal else windows

    def _about(self, dynamic: DynamicNetwork) -> tuple[Ints, Request]:
        """Return the rows of the request that a route has, and the request for just those."""
        request = self._subproblem.request
        rows = np.flatnonzero(dynamic.template.network.places(request.variable) >= 0)
        return rows, request if len(rows) == len(request.variable) else request.about(rows)

    def _plated(self, cohorts: Cohorts, start: int) -> Ints:
        """Return the cohorts that cost less as plates than in windows, or that are to be tamed."""
        request, steps = self._subproblem.request, self._subproblem.request.end - start
        if request.gradients or (forced := self._settings.strategy.time) == "windows":
            return NO_INTS
        run = cost.SQL_PLAN + 6 * cost.SQL_ROUND if self._settings.engine == "sql" else cost.PLATE_STEP
        windows = len(request.stops(start)) * (cost.WINDOW + run) / len(cohorts.small)
        unrolled = cohorts.components * cohorts.variables * steps * 2 * cost.VARIABLE + windows
        tamed = (cohorts.components > 1) & bool(self._subproblem.eps) | (forced == "plates")
        return np.flatnonzero(cohorts.small & (tamed | (unrolled > cost.PLATE + 2 * steps * run)))

    def _needed(self, dynamic: DynamicNetwork) -> Bools:
        """Mark the variables that are asked about, are ever observed or have a factor, and their ancestors at
        any step. The others sum to one."""
        network = dynamic.template.network
        seeds = network.places(np.append(dynamic.history.observed(), self._subproblem.request.variable))
        return network.ancestors(
            network.mark(seeds[seeds >= 0]) | network.undirected | dynamic.template.stands_in
        )

    def _in_windows(
        self, dynamic: DynamicNetwork, rival: float = np.inf
    ) -> Iterator[tuple[Ints, WindowFilter]]:
        """Yield the cheapest of three plans: wide windows, one step at a time, or all steps as one network.

        A plan is given up once it takes more seconds than the `rival`. If none fits and an inexact or partial
        answer will do, the cohorts are planned apart, so that only the wide ones are approximated or left
        out.
        """
        subproblem, (rows, request) = self._subproblem, self._about(dynamic)
        exact, steps = replace(self._settings, approximate=False), request.end - dynamic.start
        widest, tries = min(_width(dynamic, exact), max(steps, 1)), list[WindowFilter]()
        uncut = not request.checkpoints and (steps > widest or len(request.stops(dynamic.start)) > 1)
        for width in dict.fromkeys([widest, 1, None if uncut else 1]):
            limit = min(
                (each.outline.cost.seconds for each in tries if not each.outline.refusal), default=rival
            )
            tries.append(
                WindowFilter(dynamic, request, exact, self._compile, width, limit=limit, runs=subproblem.runs)
            )
            outline = tries[-1].outline
            if not outline.refusal and outline.cost.seconds < 0.1 + NARROW_SECONDS * outline.cost.variables:
                break
        best = min(
            tries,
            key=lambda each: (
                each.outline.refusal is not None,
                (each.outline.refusal or each.outline).cost.seconds,
            ),
        )
        inexact = self._settings.approximate or subproblem.eps
        cohort = (
            Cohorts.of(dynamic.template).of_variable
            if best.outline.refusal and (inexact or subproblem.partial) and rival == np.inf
            else None
        )
        if cohort is not None and cohort.max() > 0:
            for half in (cohort <= cohort.max() // 2, cohort > cohort.max() // 2):
                yield from self._in_windows(dynamic.about(dynamic.template.subset(half)))
        elif cohort is not None and (unrolled := self._unrolled(dynamic, request)):
            yield rows, unrolled
        elif cohort is not None and inexact and not (request.maximise or request.gradients):
            unhurried = replace(exact, budget=replace(exact.budget, seconds=None, patience=np.inf))
            yield rows, WindowFilter(dynamic, request, unhurried, self._compile, 1, project=True)
        else:
            yield rows, best

    def _unrolled(self, dynamic: DynamicNetwork, request: Request) -> WindowFilter | None:
        """Approximate all steps as one network, if that fits. Unlike a projection, this has margins."""
        if not self._settings.approximate or request.checkpoints:
            return None
        share = self._settings.budget.for_share(1 / max(len(request.stops(dynamic.start)), 1))
        settings, runs = replace(self._settings, budget=share), self._subproblem.runs
        windows = WindowFilter(dynamic, request, settings, self._compile, None, runs=runs)
        return None if windows.outline.refusal else windows
