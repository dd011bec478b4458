"""A query over time, for some components: where each starts, and whether it goes as a plate, with histograms
or in windows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, among, distinct, offsets, ranges
from prmkb.graph.factors import NO_SCOPES
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Outline, Refused
from prmkb.lifted.reducers import MIN_INDIVIDUALS
from prmkb.store.catalog.steps import STATIC
from prmkb.temporal.cohorts import Cohorts, members_of
from prmkb.temporal.counting.histogram_filter import Histograms
from prmkb.temporal.counting.individuals import Individuals, neighbours
from prmkb.temporal.driver import Request
from prmkb.temporal.messages import NO_MESSAGE
from prmkb.temporal.plates import Plate
from prmkb.temporal.taming import margin_of
from prmkb.temporal.template import Template
from prmkb.temporal.windows import Route, Windows

NARROW_SECONDS = 10 * cost.VARIABLE
"""A way of cutting time that costs no more than this for each variable is taken without trying the others."""
HOPELESS_BITS, QUICK_SECONDS = 30, 0.5
WINDOWS_SHARE = 0.25
"""Windows with wide messages are slow to plan. They replace histograms only if they take this share of the
time."""


@dataclass(eq=False)
class TemporalSubproblem:
    """A request over time, with the routes of the components that it concerns."""

    routes: list[Route]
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
    strands: list[tuple[Ints, Plate | Histograms | Windows]] = field(default_factory=list)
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
        return sum(strand.nbytes + strand.route.template.network.nbytes for _, strand in self.strands)

    @property
    def complete(self) -> bool:
        return all(strand.complete for _, strand in self.strands)

    @property
    def tables_used(self) -> Ints:
        return distinct(np.concatenate([NO_INTS, *(strand.tables_used for _, strand in self.strands)]))

    def outline(self) -> Outline:
        outline = Outline(refusal=self.refusal, exact=self.subproblem.eps is None)
        for _, strand in self.strands:
            outline.add(strand.outline)
        return outline

    def run(self, probs: Floats | None = None, weights: Weights | None = None) -> Solution:
        """Run every strand, and join their solutions in the order of the request."""
        if self.refusal:
            raise Refused(self.refusal)
        request, whole = self.subproblem.request, Solution(0.0, exact=self.subproblem.eps is None)
        sizes, found = np.zeros(len(request.variable), np.int64), []
        for rows, strand in self.strands:
            template = strand.route.template
            sizes[rows] = template.sizes[template.network.places(request.variable[rows])]
            found.append(strand.run() if isinstance(strand, Plate) else strand.run(probs))
            if self.subproblem.eps and isinstance(strand, Windows):
                _pass_on_bounds(strand, found[-1], sizes[rows])
        starts = offsets(sizes)
        whole.beliefs = found[0].beliefs if len(found) == 1 else np.zeros(starts[-1])
        whole.margins = np.zeros(starts[-1] * (not whole.exact or not all(each.exact for each in found)))
        for (rows, strand), solution in zip(self.strands, found, strict=True):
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
                if step > self._stored(strand.route):
                    whole.messages[step] = whole.messages.get(step, NO_MESSAGE) + message
        return whole

    def _stored(self, route: Route) -> int:
        """Return the step up to which a strand's components have stored messages. The strand itself may have
        started earlier."""
        first = route.template.components[0]
        return next(each.start for each in self.subproblem.routes if first in each.template.components)


def _pass_on_bounds(windows: Windows, solution: Solution, sizes: Ints) -> None:
    """Widen the margins of a solution by the error of the tamed message that its windows started from.

    Its own messages inherit that bound, or an infinite one if they were projected.
    """
    template = windows.route.template
    bounds = windows.route.message.bounds_of(template.components)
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
    for route in subproblem.routes:
        for rows, strand in _Planner(subproblem, compiler).strands(route):
            if not strand.outline.refusal:
                timeline.strands.append((rows, strand))
            elif subproblem.partial:
                timeline.left_out = np.append(timeline.left_out, strand.route.template.components)
            else:
                timeline.refusal = strand.outline.refusal
                return timeline
    return timeline


def enclose(
    route: Route, first: int, last: int, horizon: int, settings: Settings, compiler: Compiler
) -> tuple[GroundNetwork, float]:
    """Return one network in which the steps from `first` to `last` see the evidence up to `horizon`, and ln
    of the constant that was divided out of it.

    If not all steps fit, a forward message stands for the earlier ones and a backward message for the later.
    """
    route = route.ground()
    template, budget, earlier, later = route.template, settings.budget, route.message, NO_MESSAGE
    if horizon - route.start > _width(route, settings) and route.start < first - 1 + horizon - last:
        request = Request(
            NO_INTS, NO_INTS, STATIC, checkpoints={first - 1} if first - 1 > route.start else ()
        )
        before = compile_timeline(
            TemporalSubproblem([route], request, replace(settings, approximate=False), ground=True), compiler
        )
        windows = Windows(
            route, replace(request, checkpoints=()), settings, compiler, _width(route, settings)
        )
        if not before.refusal and (after := windows.behind(last, horizon)) is not None:
            earlier, later = before.run().messages.get(first - 1, earlier), after
            route, horizon = replace(route, start=max(first - 1, route.start)), last
    if (needed := len(template) * (horizon - route.start) * cost.BYTES_PER_VARIABLE / 4) > budget.table_bytes:
        raise Refused(TooWide(Cost(bytes=needed, variables=len(template) * (horizon - route.start))))
    network, counted = route.unroll(route.start + 1, horizon)
    network, scales = (earlier + later).added_to(network, template.components)
    return network, float(counted.sum() + scales.sum())


def _width(route: Route, settings: Settings) -> int:
    """Return the most steps that a window may have."""
    return settings.strategy.steps or max(settings.budget.chunk_variables // len(route.template), 1)


def _evened(template: Template, needed: Bools) -> Bools:
    """Mark the `needed` variables, the same attributes in every instance that has a needed one, and their
    ancestors. Pruned to those, individuals that were alike stay alike."""
    instance, attribute = template.network.variables.instance, template.network.variables.attribute
    alike = among(instance, instance[needed]) & among(attribute, attribute[needed])
    return template.network.ancestors(needed | alike)


class _Planner:
    def __init__(self, subproblem: TemporalSubproblem, compiler: Compiler) -> None:
        self._subproblem, self._compile, self._settings = subproblem, compiler, subproblem.settings

    def strands(self, route: Route) -> Iterator[tuple[Ints, Plate | Histograms | Windows]]:
        """Divide a route among plates, histograms and windows. Yield each with its rows of the request."""
        template, whole = route.template, self._subproblem.request
        cohorts = Cohorts.of(template)
        plated = self._plated(cohorts, route.start)
        plated = plated[
            ~among(plated, cohorts.of_variable[among(template.network.variables.component, route.counted)])
        ]
        for cohort in plated.tolist():
            part = route.about(template.subset(cohorts.of_variable == cohort))
            rows, request = self._about(part)
            plate = Plate(
                part, members_of(part.template), request, self._settings, self._compile, self._subproblem.eps
            )
            yield from self._in_windows(part) if plate.outline.refusal else [(rows, plate)]
        rest = ~among(cohorts.of_variable, plated)
        if rest.any() and route.start == STATIC and not whole.checkpoints:
            rest &= self._needed(route)
        crowded = self._crowded(route, rest)
        for component in crowded.tolist():
            ours = rest & (template.network.variables.component == component)
            yield from self._counting(
                *(route.about(template.subset(k)) for k in (_evened(template, ours), ours))
            )
        if (rest := rest & ~among(template.network.variables.component, crowded)).any():
            yield from self._in_windows(route.about(template.subset(rest)))

    def _crowded(self, route: Route, among_these: Bools) -> Ints:
        """Return the components in which so many instances have a memory that histograms may pay."""
        template, forced = route.template, self._settings.strategy.time
        if self._subproblem.ground or forced in ("plates", "windows") or not among_these.any():
            return route.counted
        component = template.network.variables.component
        least = 2 if forced == "histograms" else MIN_INDIVIDUALS
        found, counts = np.unique(component[among_these & template.interface], return_counts=True)
        if len(found := found[counts >= least]):
            found = found[among(found, component[neighbours(template) >= least])]
        return distinct(np.append(found, route.counted))

    def _counting(self, route: Route, pruned: Route) -> Iterator[tuple[Ints, Histograms | Windows]]:
        """Yield histograms for one component, or windows over its `pruned` form if the histograms do not
        apply, do not fit, or cost far more."""
        subproblem, (rows, request) = self._subproblem, self._about(route)
        individuals = None if subproblem.ground else Individuals.of(route.template)
        stored = route.message.counted
        resumes = individuals and stored and np.array_equal(stored[0].variable, individuals.variable)
        start = route if resumes else route.anew()
        if not individuals or not start:
            yield from self._in_windows(pruned.ground())
            return
        counting = Histograms(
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

    def _about(self, route: Route) -> tuple[Ints, Request]:
        """Return the rows of the request that a route has, and the request for just those."""
        request = self._subproblem.request
        rows = np.flatnonzero(route.template.network.places(request.variable) >= 0)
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

    def _needed(self, route: Route) -> Bools:
        """Mark the variables that are asked about, are ever observed or have a factor, and their ancestors at
        any step. The others sum to one."""
        network = route.template.network
        seeds = network.places(np.append(route.history.observed(), self._subproblem.request.variable))
        return network.ancestors(
            network.mark(seeds[seeds >= 0]) | network.undirected | route.template.stands_in
        )

    def _in_windows(self, route: Route, rival: float = np.inf) -> Iterator[tuple[Ints, Windows]]:
        """Yield the cheapest of three plans: wide windows, one step at a time, or all steps as one network.

        A plan is given up once it takes more seconds than the `rival`. If none fits and an inexact or partial
        answer will do, the cohorts are planned apart, so that only the wide ones are approximated or left
        out.
        """
        subproblem, (rows, request) = self._subproblem, self._about(route)
        exact, steps = replace(self._settings, approximate=False), request.end - route.start
        widest, tries = min(_width(route, exact), max(steps, 1)), list[Windows]()
        uncut = not request.checkpoints and (steps > widest or len(request.stops(route.start)) > 1)
        for width in dict.fromkeys([widest, 1, None if uncut else 1]):
            limit = min(
                (each.outline.cost.seconds for each in tries if not each.outline.refusal), default=rival
            )
            tries.append(
                Windows(route, request, exact, self._compile, width, limit=limit, runs=subproblem.runs)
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
            Cohorts.of(route.template).of_variable
            if best.outline.refusal and (inexact or subproblem.partial) and rival == np.inf
            else None
        )
        if cohort is not None and cohort.max() > 0:
            for half in (cohort <= cohort.max() // 2, cohort > cohort.max() // 2):
                yield from self._in_windows(route.about(route.template.subset(half)))
        elif cohort is not None and (unrolled := self._unrolled(route, request)):
            yield rows, unrolled
        elif cohort is not None and inexact and not (request.maximise or request.gradients):
            unhurried = replace(exact, budget=replace(exact.budget, seconds=None, patience=np.inf))
            yield rows, Windows(route, request, unhurried, self._compile, 1, project=True)
        else:
            yield rows, best

    def _unrolled(self, route: Route, request: Request) -> Windows | None:
        """Approximate all steps as one network, if that fits. Unlike a projection, this has margins."""
        if not self._settings.approximate or request.checkpoints:
            return None
        share = self._settings.budget.for_share(1 / max(len(request.stops(route.start)), 1))
        settings, runs = replace(self._settings, budget=share), self._subproblem.runs
        windows = Windows(route, request, settings, self._compile, None, runs=runs)
        return None if windows.outline.refusal else windows
