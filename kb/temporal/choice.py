"""Choosing how each component goes through time: in a plate, with histograms, or in windows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, among, distinct, marks
from prmkb.graph import editing
from prmkb.inference import cost
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler
from prmkb.lifted.reducers import MIN_INDIVIDUALS
from prmkb.planning.planner import compile_query
from prmkb.store.catalog.steps import STATIC, variable_of
from prmkb.temporal.cohorts import Cohorts
from prmkb.temporal.counting.histogram_filter import HistogramFilter
from prmkb.temporal.counting.individuals import Individuals, neighbours
from prmkb.temporal.driver import Filter, Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.plates.plate import Plate
from prmkb.temporal.plates.plate_filter import PlateFilter
from prmkb.temporal.plates.readings import Readings
from prmkb.temporal.template import Template
from prmkb.temporal.windows import WindowFilter

if TYPE_CHECKING:
    from prmkb.temporal.link_readings import Weighed

NARROW_SECONDS = 10 * cost.VARIABLE
"""A way of cutting time that costs no more than this for each variable is taken without trying the others."""
QUICK_SECONDS = 0.5
"""Histograms that take less than this are taken without trying windows."""
HOPELESS_BITS = 30
"""Windows are not tried if the table between two steps would have more bits than this."""
WINDOWS_SHARE = 0.25
"""Windows with wide messages are slow to plan. They replace histograms only if they take this share of the
time."""
DRAWING_STEPS = 4
"""In drawing worlds, a plate's step counts as so many of its steps for marginals."""
GRADIENT_CHAINS = 3
"""With gradients, chains count as so many chains for marginals."""


@dataclass(eq=False)
class TemporalSubproblem:
    """A request over time, with the dynamic networks of the components that it concerns."""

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


class Assignment(NamedTuple):
    """Some rows of a request, and the filter that answers them."""

    rows: Ints
    chosen: Filter


def window_width(dynamic: DynamicNetwork, settings: Settings) -> int:
    """Return the most steps that a window may have."""
    return settings.strategy.steps or max(settings.budget.chunk_variables // len(dynamic.template), 1)


class FilterChoice:
    """The search for the filters of one subproblem."""

    def __init__(self, subproblem: TemporalSubproblem, compiler: Compiler) -> None:
        self._subproblem, self._compile = subproblem, compiler
        self._request, self._settings = subproblem.request, subproblem.settings
        self._may_be_inexact = bool(subproblem.settings.approximate or subproblem.eps)

    def assignments(self, dynamic: DynamicNetwork) -> Iterator[Assignment]:
        """Divide some components among plates, histograms and windows."""
        template, request = dynamic.template, self._request
        component = template.network.variables.component
        rest = np.ones(len(template), bool)
        if weighed := self._weighed_links(dynamic):
            yield from self._with_weighed_links(dynamic, weighed)
            is_left = ~among(component, weighed.on_links.component)
            if is_left.any():
                yield from self.assignments(dynamic.about(template.subset(is_left)))
            return
        cohorts = Cohorts.of(template)
        for cohort in self._cohorts_for_plates(dynamic, cohorts).tolist():
            ours = cohorts.of_variable == cohort
            if plate := self._as_plate(dynamic.about(template.subset(ours)), cohorts, cohort):
                rest &= ~ours
                yield plate
        if not rest.any():
            return
        if request.worlds:
            yield self._drawing_unrolled(dynamic.about(template.subset(rest)))
            return
        if dynamic.start == STATIC and not request.checkpoints:
            rest &= self._needed(dynamic)
        crowded = self._crowded(dynamic, rest)
        for number in crowded.tolist():
            ours = rest & (component == number)
            evened = dynamic.about(template.subset(_evened(template, ours)))
            yield from self._with_histograms(evened, pruned=dynamic.about(template.subset(ours)))
        rest &= ~among(component, crowded)
        if rest.any():
            yield from self._in_windows(dynamic.about(template.subset(rest)))

    def _weighed_links(self, dynamic: DynamicNetwork) -> "Weighed | None":
        """Make factors of the readings through uncertain links, for a request of marginals from step 0."""
        template, request, settings = dynamic.template, self._request, self._settings
        if not template.catalog.has_uncertain_links or template.past or dynamic.start != STATIC:
            return None
        if request.maximise or request.gradients or request.worlds or request.checkpoints:
            return None
        if settings.unlearned or settings.strategy.time == "windows":
            return None
        if not 0 <= request.horizon <= request.end or request.total_at not in (None, request.horizon):
            return None
        if dynamic.history.is_acted_on(0, request.end):
            return None
        from prmkb.temporal.link_readings import weigh_links

        asked = template.network.places(request.variable)
        return weigh_links(dynamic, asked[asked >= 0], request.horizon, request.end)

    def _with_weighed_links(self, dynamic: DynamicNetwork, weighed: "Weighed") -> Iterator[Assignment]:
        """Yield windows for the components with such links. A link that nothing reads needs only step 0."""
        template, network, message = dynamic.template, dynamic.template.network, weighed.on_links
        left = among(network.variables.component, message.component) & ~weighed.dropped
        links = network.places(message.scopes.variable)
        paired = network.places(variable_of(weighed.pairs.factors.scopes.variable))
        is_alone = ~network.mark(network.arcs.parent[left[network.arcs.child]], paired)[links]
        if is_alone.any():
            alone = replace(
                dynamic.about(template.subset(network.mark(links[is_alone]))),
                message=message.select(is_alone),
            )
            rows, request = self._about(alone)
            total_at = None if request.total_at is None else 0
            at_first = replace(request, step=np.zeros_like(request.step), horizon=0, total_at=total_at)
            yield Assignment(rows, self._exact_windows(alone, at_first, np.inf))
        left[links[is_alone]] = False
        others = dynamic.about(template.subset(left))
        yield from self._in_windows(replace(others, message=message.select(~is_alone), pairs=weighed.pairs))

    def _about(self, dynamic: DynamicNetwork) -> tuple[Ints, Request]:
        """Return the rows of the request that concern some components, and the request for just those."""
        request = self._request
        rows = np.flatnonzero(dynamic.template.network.places(request.variable) >= 0)
        return rows, request if len(rows) == len(request.variable) else request.about(rows)

    def _cohorts_for_plates(self, dynamic: DynamicNetwork, cohorts: Cohorts) -> Ints:
        """Return the cohorts that may cost less as plates than in windows, or that are to be tamed.

        Gradients do not go through a plate where a table is only a placeholder, since a plate would need it
        even for the members that have a finding on it.
        """
        network, forced = dynamic.template.network, self._settings.strategy.time
        if forced == "windows":
            return NO_INTS
        is_unfit = among(network.variables.component, dynamic.counted)
        if self._request.gradients:
            is_unfit |= network.defined_by(
                np.array([each.definition for each in self._settings.unlearned], int)
            )
        can = cohorts.small & ~marks(len(cohorts.small), cohorts.of_variable[is_unfit])
        if forced in ("plates", "chains"):
            return np.flatnonzero(can)
        pays = self._steps_pay(cohorts, dynamic.start)
        if self._may_chain:
            pays |= self._chains_pay(cohorts, dynamic)
        if self._subproblem.eps:
            pays |= cohorts.components > 1
        return np.flatnonzero(can & pays)

    @property
    def _may_chain(self) -> bool:
        """Whether chains can answer the request. They take only sums, and keep no groups."""
        request = self._request
        if request.gradients and request.horizon < request.end:
            return False
        return not (request.maximise or request.worlds or request.checkpoints or self._subproblem.eps)

    @property
    def _step_seconds(self) -> float:
        """What one run of the plan of a step costs, however small that is."""
        return cost.SQL_PLAN + 6 * cost.SQL_ROUND if self._settings.engine == "sql" else cost.PLATE_STEP

    def _unrolled_seconds(self, cohorts: Cohorts, start: int) -> Floats:
        """Estimate what each cohort would take in windows."""
        unrolled = cohorts.components * cohorts.variables * (self._request.end - start)
        return unrolled * 2 * cost.VARIABLE + self._stops_seconds(start) / len(cohorts.small)

    def _stops_seconds(self, start: int) -> float:
        """Estimate what windows cost for having to end where the request says."""
        return len(self._request.stops(start)) * (cost.WINDOW + self._step_seconds)

    def _steps_pay(self, cohorts: Cohorts, start: int) -> Bools:
        """Mark the cohorts for which a plate's cost for each step is less than the cost of unrolling them."""
        if self._request.gradients:
            return np.zeros(len(cohorts.small), bool)
        stepping = 2 * (self._request.end - start) * self._step_seconds
        if self._request.worlds:
            stepping *= DRAWING_STEPS
        return self._unrolled_seconds(cohorts, start) > cost.PLATE + stepping

    def _chains_pay(self, cohorts: Cohorts, dynamic: DynamicNetwork) -> Bools:
        """Mark the cohorts that cost less as chains than unrolled, if their readings repeat."""
        steps = self._request.end - dynamic.start
        terms = 3 * cohorts.components * steps * np.exp2(cohorts.bits.clip(max=HOPELESS_BITS))
        seconds = cost.PLATE + cost.CHAINS + 4 * self._step_seconds + cost.CHAIN_TERM * terms
        if not self._request.gradients:
            return self._unrolled_seconds(cohorts, dynamic.start) > seconds
        # One window is planned once for all the iterations of EM. An instance's own tables, which make it a
        # cohort, are also run with rows that do not sum to one, and so must be pruned.
        has_own_tables = (cohorts.components == 1) & dynamic.template.catalog.learns_own_tables
        return (self._unrolled_seconds(cohorts, dynamic.start) > GRADIENT_CHAINS * seconds) & ~has_own_tables

    def _as_plate(self, dynamic: DynamicNetwork, cohorts: Cohorts, cohort: int) -> Assignment | None:
        """Return a plate for one cohort, as chains or step by step, or None if it is better left to
        windows."""
        subproblem, settings = self._subproblem, self._settings
        rows, request = self._about(dynamic)
        readings = self._readings(dynamic)
        may_step = not request.gradients and (
            settings.strategy.time in ("plates", "chains")
            or not self._may_chain
            or self._steps_pay(cohorts, dynamic.start)[cohort]
        )
        rival = self._rival_of_chains(readings, may_step, len(cohorts.small))
        if self._chains_may_win(readings, request, rival):
            from prmkb.temporal.plates.chain_filter import ChainFilter

            chains = ChainFilter(dynamic, request, readings, settings, self._compile, subproblem.runs)
            if not chains.outline.refusal and chains.outline.cost.seconds < rival:
                return Assignment(rows, chains)
        if not may_step:
            return None
        plate = PlateFilter(
            dynamic, request, readings, settings, self._compile, subproblem.eps, subproblem.runs
        )
        return None if plate.outline.refusal else Assignment(rows, plate)

    def components_for_chains(self, dynamic: DynamicNetwork) -> Ints:
        """Return the components that are likely to go as chains rather than in windows."""
        template, found = dynamic.template, [NO_INTS]
        cohorts = Cohorts.of(template)
        for cohort in self._cohorts_for_plates(dynamic, cohorts).tolist():
            ours = dynamic.about(template.subset(cohorts.of_variable == cohort))
            readings = self._readings(ours)
            rival = self._rival_of_chains(readings, False, len(cohorts.small))
            if self._chains_may_win(readings, self._request, rival):
                found.append(ours.template.components)
        return np.sort(np.concatenate(found))

    def _readings(self, dynamic: DynamicNetwork) -> Readings:
        steps = range(dynamic.start + 1, self._request.end + 1)
        goes_back = self._request.earliest < self._request.horizon
        plate, block_steps = Plate(dynamic.template), self._settings.strategy.steps
        return Readings(plate, dynamic.history, steps, block_steps, goes_back)

    def _chains_may_win(self, readings: Readings, request: Request, rival: float) -> bool:
        """Say whether chains are worth planning, given the seconds of a rival. This may read findings."""
        if not self._may_chain or rival <= cost.CHAINS:
            return False
        from prmkb.temporal.plates.chain_filter import chain_seconds

        return cost.CHAINS + self._subproblem.runs * chain_seconds(readings, request, 0) < rival

    def _rival_of_chains(self, readings: Readings, may_step: bool, cohorts: int) -> float:
        """Estimate the seconds of all the runs of a plate if it does not go as chains, but step by step or
        else in windows. It is one of so many `cohorts`."""
        plate, steps, runs = readings.plate, readings.steps, self._subproblem.runs
        forced = self._settings.strategy.time
        if forced in ("plates", "chains"):
            return 0.0 if forced == "plates" and may_step else np.inf
        if may_step:
            cells = plate.cells * plate.positions(steps)
            return runs * (4 * len(steps) * self._step_seconds + cost.PLATE_CELL * cells)
        each = 2 * cost.VARIABLE + runs * (cost.BUCKET * (1 + cost.REVERSE) + cost.CELL * 2 * plate.cells)
        windows = len(steps) * len(plate.template) // self._settings.budget.chunk_variables
        return (
            each * plate.positions(steps) * len(plate.example)
            + windows * (cost.WINDOW + runs * cost.PLAN)
            + self._stops_seconds(steps.start - 1) / cohorts
        )

    def _drawing_unrolled(self, dynamic: DynamicNetwork) -> Assignment:
        """Return a filter that draws worlds from all the steps as one network."""
        rows, request = self._about(dynamic)
        return Assignment(
            rows, WindowFilter(dynamic.ground(), request, self._settings, self._compile, width=None)
        )

    def _needed(self, dynamic: DynamicNetwork) -> Bools:
        """Mark the variables that are asked about, are ever observed or have a factor, and their ancestors at
        any step. The others sum to one."""
        network = dynamic.template.network
        seeds = network.places(np.append(dynamic.history.observed(), self._request.variable))
        return network.ancestors(
            network.mark(seeds[seeds >= 0]) | network.undirected | dynamic.template.stands_in
        )

    def _crowded(self, dynamic: DynamicNetwork, needed: Bools) -> Ints:
        """Return the components in which so many instances have a memory that histograms may pay, and those
        whose stored message is over histograms."""
        template, forced = dynamic.template, self._settings.strategy.time
        if self._subproblem.ground or forced in ("plates", "chains", "windows") or not needed.any():
            return dynamic.counted
        component = template.network.variables.component
        least = 2 if forced == "histograms" else MIN_INDIVIDUALS
        found, remembered = np.unique(component[needed & template.interface], return_counts=True)
        found = found[(remembered >= least) & ~among(found, component[template.irregular])]
        if len(found):
            found = found[among(found, component[neighbours(template) >= least])]
        return distinct(np.append(found, dynamic.counted))

    def _with_histograms(self, dynamic: DynamicNetwork, pruned: DynamicNetwork) -> list[Assignment]:
        """Return histograms for one component, or windows over its `pruned` form if the histograms do not
        apply, do not fit, or cost far more."""
        subproblem = self._subproblem
        rows, request = self._about(dynamic)
        individuals = None if subproblem.ground else Individuals.of(dynamic.template)
        stored = dynamic.message.counted
        resumes = individuals and stored and np.array_equal(stored[0].variable, individuals.variable)
        start = dynamic if resumes else dynamic.anew()
        if not individuals or not start or _sets_an_aggregate(start, request.end):
            return list(self._in_windows(pruned.ground()))
        counting = HistogramFilter(
            start,
            individuals,
            request,
            self._settings,
            self._compile,
            eps=subproblem.eps,
            runs=subproblem.runs,
        )
        refusal, seconds = counting.outline.refusal, counting.outline.cost.seconds
        # Unrolled, the widest table has a bit for each individual, or for each step of a shared chain.
        bits = len(individuals)
        if counting.reads_no_count:
            bits = min(bits, request.end - start.start)
        if refusal:
            is_settled = bits > HOPELESS_BITS and not self._may_be_inexact and not counting.reads_no_count
        else:
            is_settled = bool(
                seconds < QUICK_SECONDS or bits > HOPELESS_BITS or request.checkpoints or stored
            )
        if is_settled:
            return [Assignment(rows, counting)]
        windows = list(self._in_windows(pruned.ground(), np.inf if refusal else WINDOWS_SHARE * seconds))
        rival = windows[0].chosen.outline
        if not refusal and (rival.refusal or not rival.exact or seconds < rival.cost.seconds):
            return [Assignment(rows, counting)]
        return windows

    def _in_windows(self, dynamic: DynamicNetwork, rival_seconds: float = np.inf) -> Iterator[Assignment]:
        """Yield exact windows, if they fit or there is a rival.

        Otherwise, if an inexact or partial answer will do, only the wide cohorts are approximated or left
        out. They share the time by their sizes.
        """
        if rival_seconds < np.inf or not (self._may_be_inexact or self._subproblem.partial):
            rows, request = self._about(dynamic)
            yield Assignment(rows, self._exact_windows(dynamic, request, rival_seconds))
            return
        parts = list(self._apart_if_wide(dynamic))
        wide_variables = sum(len(exact.dynamic.template) for _, exact in parts if exact.outline.refusal)
        for rows, exact in parts:
            inexact = None
            if exact.outline.refusal:
                part, request = exact.dynamic, exact.request
                share = len(part.template) / wide_variables
                inexact = self._approximated(part, request, share) or self._projected(part, request)
            yield Assignment(rows, inexact or exact)

    def _apart_if_wide(self, dynamic: DynamicNetwork) -> Iterator[tuple[Ints, WindowFilter]]:
        """Yield exact windows with their rows of the request. A refused set of cohorts is halved."""
        rows, request = self._about(dynamic)
        exact = self._exact_windows(dynamic, request, np.inf)
        if exact.outline.refusal and (cohort := Cohorts.of(dynamic.template).of_variable).max() > 0:
            in_first_half = cohort <= cohort.max() // 2
            for half in (in_first_half, ~in_first_half):
                yield from self._apart_if_wide(dynamic.about(dynamic.template.subset(half)))
        else:
            yield rows, exact

    def _exact_windows(self, dynamic: DynamicNetwork, request: Request, rival_seconds: float) -> WindowFilter:
        """Return the cheapest of three plans: wide windows, one step at a time, or all steps as one network.
        A plan is given up once it takes longer than the best so far, or than the rival."""
        settings, steps = self._settings.exactly, request.end - dynamic.start
        catalog = dynamic.template.catalog
        if catalog.has_uncertain_links and not catalog.gates and not settings.strategy.forced:
            settings = settings.without("diagram")  # selects look like logic, but keep no diagram small
        widest = min(window_width(dynamic, settings), max(steps, 1))
        widths: list[int | None] = [widest] if widest == 1 else [widest, 1]
        if not request.checkpoints and (steps > widest or len(request.stops(dynamic.start)) > 1):
            widths.append(None)
        tries: list[WindowFilter] = []
        for width in widths:
            fitting = [each.outline.cost.seconds for each in tries if not each.outline.refusal]
            limit = min(fitting, default=rival_seconds)
            runs = self._subproblem.runs
            tries.append(
                WindowFilter(dynamic, request, settings, self._compile, width, limit=limit, runs=runs)
            )
            outline = tries[-1].outline
            if not outline.refusal and outline.cost.seconds < 0.1 + NARROW_SECONDS * outline.cost.variables:
                break
        return min(tries, key=_rank)

    def _approximated(self, dynamic: DynamicNetwork, request: Request, share: float) -> WindowFilter | None:
        """Approximate all steps as one network, in a `share` of the time, if that is allowed and fits. Unlike
        a projection, this has margins."""
        if not self._settings.approximate or request.checkpoints:
            return None
        settings = self._settings.for_share(share / max(len(request.stops(dynamic.start)), 1))
        settings = replace(settings, restarts=bool(len(dynamic.pairs.step)))
        windows = WindowFilter(
            dynamic, request, settings, self._compile, width=None, runs=self._subproblem.runs
        )
        return None if windows.outline.refusal else windows

    def _projected(self, dynamic: DynamicNetwork, request: Request) -> WindowFilter | None:
        """Project each step's message onto the instances, if that is allowed."""
        if not self._may_be_inexact or request.maximise:
            return None
        unhurried = self._settings.exactly.with_budget(seconds=None, patience=np.inf)
        return WindowFilter(dynamic, request, unhurried, self._compile, width=1, project=True)


def components_for_chains(subproblem: TemporalSubproblem) -> Ints:
    """Do as the method of `FilterChoice`, for a subproblem that starts at step 0."""
    (dynamic,) = subproblem.networks
    return FilterChoice(subproblem, compile_query).components_for_chains(dynamic)


def _rank(windows: WindowFilter) -> tuple[bool, float]:
    """Order plans by their time, with those that are refused last."""
    refusal = windows.outline.refusal
    return refusal is not None, (refusal or windows.outline).cost.seconds


def _sets_an_aggregate(dynamic: DynamicNetwork, last: int) -> bool:
    """Say whether an action up to step `last` is on an aggregate, which then follows from no histogram."""
    if not dynamic.history.is_acted_on(dynamic.start + 1, last):
        return False
    network, actions = dynamic.template.network, dynamic.history.actions(dynamic.start + 1, last)
    return bool(editing.aggregates(network)[network.places(variable_of(actions.variable))].any())


def _evened(template: Template, needed: Bools) -> Bools:
    """Mark the `needed` variables, the same attributes in every instance that has a needed one, and their
    ancestors. Pruned to those, individuals that were alike stay alike."""
    instance, attribute = template.network.variables.instance, template.network.variables.attribute
    alike = among(instance, instance[needed]) & among(attribute, attribute[needed])
    return template.network.ancestors(needed | alike)
