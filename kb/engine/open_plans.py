"""Questions that are asked again and again, with other findings: a change, and a few posteriors.

Slicing findings out makes a plan narrow, but ties it to them. So a component that is asked about twice is
planned *open* if that is cheap: with a likelihood on every variable. A call then writes the likelihoods that
changed, runs the buckets above them, and goes back down only towards its targets. A component that is
too wide for that gets the plans of `sliced_plans.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, distinct, dot, offsets, ranges
from prmkb.base.frozen import frozen
from prmkb.base.graph_kernels import totals_below
from prmkb.engine.query import Query
from prmkb.graph.factors import Scopes
from prmkb.graph.findings import Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.elimination.variable_elimination import Elimination, bucket_seconds
from prmkb.inference.settings import Settings, Strategy
from prmkb.inference.subproblem import Subproblem
from prmkb.planning.consistency import exposed, risks
from prmkb.planning.planner import compile_query
from prmkb.results.listings import Listing, Names
from prmkb.store.catalog.directory import variables_named
from prmkb.store.evidence.given import Plain, Vocabulary
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.engine.sliced_plans import SlicedComponent, SlicedTargets

MAX_COMPONENTS = 16
CALL = 0.5e-3
"""The seconds that the pipeline adds to the cost of its plans."""
SLICED_CALL = 0.25e-3
"""The least seconds of a call that gets a sliced plan."""
MOST_NEEDED = 0.8
"""If the targets alone need more than this share of a component, the pipeline has little to prune."""
SLICED_TRIES = 4
"""Sliced plans are given up once they have lost to an open plan so many times more than they have won."""
EXPECTED_CALLS = 50
"""An open plan is made for so many calls, or for four times those that there have been."""


@dataclass
class Spent:
    """What the answers about a component without an open plan have cost, at the prices of the pipeline."""

    calls: int = 0
    seconds: float = 0.0
    tried_at: float = 0.0
    """The seconds when an open plan was last sought."""
    may_slice: bool = True
    """False once the component has proved unfit for sliced plans."""

    def add(self, seconds: float) -> None:
        """Count a call whose plans cost so many seconds."""
        self.calls, self.seconds = self.calls + 1, self.seconds + CALL + seconds

    @property
    def each(self) -> float:
        return self.seconds / self.calls


class OpenPlan:
    """One component, compiled for any findings and any single variables."""

    def __init__(self, network: GroundNetwork, places: Ints, elimination: Elimination, nbytes: int) -> None:
        self.network, self.nbytes, self._plan = network, nbytes, elimination.plan
        self._opened, self._run = places, elimination.start()
        self._values = elimination.problem.factors.values.copy()
        self._starts = offsets(network.sizes[places])
        problem, plan = elimination.problem, elimination.plan
        home = np.empty(len(plan.view_starts), np.int64)
        home[plan.source[plan.source >= 0]] = plan.operand_bucket[plan.source >= 0]
        self._value_starts = problem.factors.starts[problem.varying]
        self._likelihood_buckets = home[: len(problem.factors)][problem.varying]
        self._output_buckets = home[len(problem.factors) :]
        self._seconds = bucket_seconds(plan, elimination.matrices)
        self._position_of: dict[int, tuple[int, int, int]] = {}
        self._stored: Findings | None = None
        self._given: dict[int, Plain] = {}
        self._needed: Bools | None = None

    @staticmethod
    def of(network: GroundNetwork, settings: Settings, spent: Spent) -> "OpenPlan | None":
        """Return None if making it, or one whole run, would cost more than the calls can save."""
        places = np.flatnonzero(network.sizes > 1)
        opened = network.with_blank_factors(Scopes.singletons(places))
        tables = range(len(network.tables.cpt), len(opened.tables.cpt))
        calls = max(EXPECTED_CALLS, 4 * spent.calls)
        allowed = cost.PLAN + cost.VARIABLE * len(opened) + 3 * calls * spent.each
        budget = replace(settings.budget, seconds=allowed, spills=False)
        settings = Settings(
            budget, "ve", strategy=Strategy(without=("diagram", "sparse"), least_counted=math.inf)
        )
        subproblem = Subproblem(
            opened,
            settings,
            Scopes.singletons(places),
            varying=tables,
            runs=calls / 3,
            divisible=False,
            max_search=cost.SEARCH_SHARE * max(EXPECTED_CALLS, spent.calls) * spent.each,
        )
        compiled = compile_query(subproblem)
        program = compiled.parts[0].program if compiled.parts else None
        # What a reduction, as of a parfactor, computes in each run would be missing from the kept buffers.
        if not isinstance(program, Elimination) or len(program.plan.segments) > 2:
            return None
        return OpenPlan(network, places, program, compiled.nbytes)

    def seconds(self, needed: Bools) -> float:
        """Estimate a call that changes one finding: up from a typical finding, and down through the
        `needed`."""
        below = totals_below(self._plan.parent, np.bincount(self._likelihood_buckets, minlength=len(needed)))
        return dot(self._seconds, below / len(self._opened) + cost.REVERSE * needed)

    def aim(self, targets: Ints) -> tuple[Bools, Ints]:
        """Return what the reverse pass must visit for some variables, which is their buckets and all above
        those, and where their posteriors are among the beliefs."""
        places = self._opened.searchsorted(self.network.places(targets))
        needed = np.zeros(len(self._plan), bool)
        buckets = self._output_buckets[places]
        while len(buckets := buckets[buckets >= 0]):
            buckets = buckets[~needed[buckets]]
            needed[buckets] = True
            buckets = self._plan.parent[buckets]
        return needed, ranges(self._starts[places], np.diff(self._starts)[places])

    def solve(self, stored: Findings, given: dict[int, Plain], needed: Bools) -> tuple[float, Floats]:
        """Return ln Z and the beliefs, running again only the buckets above the findings that changed.

        Only the beliefs of the targets for which `aim` gave `needed` are valid.
        """
        run, kernel = self._run, self._run.kernel
        if stored is not self._stored:
            self._likelihoods = stored.likelihoods(self._opened, self.network.sizes[self._opened])
            self._values[self._value_starts[0] : self._value_starts[0] + len(self._likelihoods)] = (
                self._likelihoods
            )
            run.load(self._values)
            self._stored, self._given = stored, {}
        before, self._stored = self._given, None  # so that an interrupted call is not built on
        for variable, plain in given.items():
            if before.get(variable) is not plain:
                start, bucket, _ = self._position_of.get(variable) or self._find_position(variable)
                kernel.assign(start, bucket, plain.likelihoods)
        for variable in before.keys() - given.keys():
            start, bucket, first = self._position_of[variable]
            kernel.assign(
                start,
                bucket,
                tuple(self._likelihoods[first : first + len(before[variable].likelihoods)].tolist()),
            )
        if needed is not self._needed:
            self._plan.needed[:] = self._needed = needed
        run.forward()
        run.backward()
        self._stored, self._given = stored, given
        return kernel.log_z(), run.beliefs

    def _find_position(self, variable: int) -> tuple[int, int, int]:
        """Return where a variable's likelihood is among the values, its bucket, and where it is among all
        likelihoods."""
        row = self._opened.searchsorted(self.network.variables.variable.searchsorted(variable))
        found = self._position_of[variable] = (
            int(self._value_starts[row]),
            int(self._likelihood_buckets[row]),
            int(self._starts[row]),
        )
        return found


@frozen(eq=False)
class _Opened:
    """The targets in one component, and what its open plan must run for them."""

    plan: OpenPlan
    stored: Findings
    needed: Bools
    cells: Ints
    """Among the plan's beliefs."""

    @property
    def nbytes(self) -> int:
        return self.plan.nbytes

    def solve(self, given: dict[int, Plain]) -> tuple[float, Floats]:
        log_z, beliefs = self.plan.solve(self.stored, given, self.needed)
        return log_z, beliefs[self.cells]


@dataclass(eq=False)
class _Either:
    """Sliced plans for the calls in which they are quicker than an open plan, and that for the others."""

    sliced: "SlicedTargets"
    opened: _Opened
    tries_left: int = SLICED_TRIES

    @property
    def nbytes(self) -> int:
        return self.sliced.nbytes + self.opened.nbytes

    def solve(self, given: dict[int, Plain]) -> tuple[float, Floats]:
        if self.tries_left:
            solved = self.sliced.solve(given)
            self.tries_left += 1 if solved else -1
            if solved:
                return solved
        return self.opened.solve(given)


@frozen(eq=False)
class _Aim:
    """What answers the targets in one component."""

    solver: "_Opened | SlicedTargets | _Either"
    positions: Ints
    """Where their posteriors go in the answer."""
    is_weighed: bool
    """Whether the component has stored findings or undirected factors."""


class OpenTargets:
    """Some targets, with the kept plans of their components. It holds until the next write."""

    def __init__(
        self, snapshot: Snapshot, names: Names, aims: dict[int, _Aim], need_log_z: bool, calls: int
    ) -> None:
        """There have been so many `calls` about its components."""
        is_open = all(isinstance(aim.solver, _Opened | _Either) for aim in aims.values())
        self._calls_left = math.inf if is_open else 8 * calls
        self.names = names
        self._aims = aims
        self._need_log_z = need_log_z
        self._vocabulary = Vocabulary.of(snapshot)
        self._cells = int(names.sizes.sum())
        self._is_weighed = any(aim.is_weighed for aim in aims.values())
        self._harmless: set[int] = snapshot.cached("harmless", set, lambda _: 1 << 20, needs_findings=True)

    @property
    def nbytes(self) -> int:
        return sum(aim.solver.nbytes for aim in self._aims.values()) + 300 * len(self.names.listing)

    @property
    def has_expired(self) -> bool:
        """Whether it has made so many sliced plans that open ones are to be considered again."""
        return self._calls_left <= 0

    @staticmethod
    def of(snapshot: Snapshot, query: Query) -> "OpenTargets | None":
        """Return None unless every component that is needed has been asked about, and has plans to keep."""
        settings, head = query.settings, snapshot.head
        if (
            snapshot.catalog.temporal
            or head.has_conflicts
            or snapshot.unlearned
            or query.executor.scheduler
            or query.period != type(query.period)()
        ):
            return None
        if (
            settings.approximate
            or settings.method != "auto"
            or settings.strategy.forced
            or settings.engine == "sql"
            or settings.budget.seconds is not None
        ):
            return None
        targets = variables_named(snapshot, query.targets) if query.targets else None
        components = (
            snapshot.components[0] if query.need_log_z or targets is None else distinct(targets.component)
        )
        if not 0 < len(components) <= MAX_COMPONENTS:
            return None
        if not all(
            _open(snapshot, each, settings) or _factorised(snapshot, each, settings)
            for each in components[:, None]
        ):
            return None
        if targets is None:
            every = [snapshot.structure(component).variables for component in components[:, None]]
            targets = sum(every[1:], every[0])
            targets = targets[np.flatnonzero(~snapshot.catalog.attribute_auxiliary[targets.attribute])]
            targets = targets[np.argsort(Listing.of(targets).rank, kind="stable")]
        names, aims = Names(snapshot, Listing.of(targets, np.arange(len(targets)))), {}
        if (names.sizes == 1).any():
            return None
        need_log_z = query.need_log_z or not query.targets
        for component in components[:, None]:
            rows = np.flatnonzero(targets.component == component)
            solver = _solver(snapshot, component, targets.variable[rows], need_log_z, settings)
            if not solver:
                return None
            positions = ranges(offsets(names.sizes)[rows], names.sizes[rows])
            is_weighed = len(snapshot.findings(component)) or snapshot.structure(component).undirected.any()
            aims[int(component[0])] = _Aim(solver, positions, bool(is_weighed))
        calls = max(_spent(snapshot, component).calls for component in components[:, None])
        return OpenTargets(snapshot, names, aims, need_log_z, calls)

    def solve(
        self, findings: Sequence[object], snapshot: Snapshot | None = None
    ) -> tuple[Floats, float | None] | None:
        """Return the targets' posteriors and, if it is needed, ln P(evidence).

        None leaves the call to the pipeline: for findings that are not plain, that may be impossible, or
        that make a sliced plan wide.
        """
        given = self._vocabulary.read(findings, snapshot)
        if given is None or self.has_expired:
            return None
        by_component: dict[int, dict[int, Plain]] = {component: {} for component in self._aims}
        for variable, plain in given.items():
            if (ours := by_component.get(plain.component)) is not None and len(plain.likelihoods) > 1:
                ours[variable] = plain
            elif ours is not None or not (
                variable in self._harmless or (snapshot and self._is_harmless(plain, snapshot))
            ):
                return None
        weights, log_z = np.empty(self._cells), 0.0
        for component, aim in self._aims.items():
            if not (solved := aim.solver.solve(by_component[component])):
                return None
            more, weights[aim.positions] = solved
            log_z += more
        self._calls_left -= 1
        if log_z == -math.inf:
            return None
        return weights, (log_z if given or self._is_weighed else 0.0) if self._need_log_z else None

    def _is_harmless(self, plain: Plain, snapshot: Snapshot) -> bool:
        """A finding in another component matters only if it could be impossible there."""
        component = np.array([plain.component])
        network = snapshot.network(component)
        risky = snapshot.cached(
            ("risky", plain.component),
            lambda: bool(risks(network).any()),
            components=component,
            needs_findings=True,
        )
        if (
            not risky
            and not exposed(network)[network.places(np.array([plain.variable]))[0]]
            and len(self._harmless) < 20_000
        ):
            self._harmless.add(plain.variable)
        return plain.variable in self._harmless


def note_cost(snapshot: Snapshot, components: Ints, seconds: float) -> None:
    """Remember that the pipeline has answered a query about some components, and what that cost."""
    for component in components[:, None] if len(components) <= MAX_COMPONENTS else ():
        _spent(snapshot, component).add(seconds)


def _spent(snapshot: Snapshot, component: Ints) -> Spent:
    return snapshot.cached(("spent", int(component[0])), Spent, components=component)


def _open(snapshot: Snapshot, component: Ints, settings: Settings) -> OpenPlan | None:
    """Return the open plan of a component that was asked about before, making it if that pays.

    One that was too costly is tried again once the pipeline has spent far more on it.
    """
    key = ("open", int(component[0]), settings.budget)
    spent = _spent(snapshot, component)
    if not spent.calls or settings.strategy.repeats == "sliced":
        return None
    if (plan := snapshot.cache.get(key)) or spent.seconds < 2 * EXPECTED_CALLS * spent.tried_at:
        return plan
    plan = OpenPlan.of(snapshot.structure(component), settings, spent)
    if plan and plan.nbytes < snapshot.cache.limit / 5:
        snapshot.cache.put(key, plan, plan.nbytes, component)
        return plan
    spent.tried_at = spent.seconds
    return None


def _solver(
    snapshot: Snapshot, component: Ints, targets: Ints, need_log_z: bool, settings: Settings
) -> "_Opened | SlicedTargets | _Either | None":
    """Return an open plan for some targets in a component, sliced plans, or whichever is quicker in a
    call."""
    stored, spent = snapshot.findings(component), _spent(snapshot, component)
    opened, seconds = None, math.inf
    if plan := _open(snapshot, component, settings):
        opened = _Opened(plan, stored, *plan.aim(targets))
        seconds = plan.seconds(opened.needed)
        if seconds <= 2 * SLICED_CALL:
            return opened
        above = plan.network.ancestors(plan.network.mark(plan.network.places(targets)))
        if seconds > spent.each and above.mean() <= MOST_NEEDED:
            opened, seconds = None, math.inf
    if not (factorised := _factorised(snapshot, component, settings)):
        return opened
    from prmkb.engine.sliced_plans import SlicedTargets

    sliced = SlicedTargets(
        factorised, stored, targets, need_log_z, settings.budget, spent.add, seconds - SLICED_CALL
    )
    if not opened:
        return sliced
    either = _Either(sliced, opened)
    return either if either.nbytes < snapshot.cache.limit / 5 else opened


def _factorised(snapshot: Snapshot, component: Ints, settings: Settings) -> "SlicedComponent | None":
    """Return the factors of a component that was asked about before, if it can have sliced plans."""
    key = ("sliced", int(component[0]), settings.budget)
    spent = _spent(snapshot, component)
    if not spent.calls or not spent.may_slice:
        return None
    if kept := snapshot.cache.get(key):
        return kept
    from prmkb.engine.sliced_plans import SlicedComponent

    factorised = SlicedComponent.of(snapshot.structure(component), settings.budget)
    if factorised and factorised.nbytes < snapshot.cache.limit / 6:
        snapshot.cache.put(key, factorised, factorised.nbytes, component)
        return factorised
    spent.may_slice = False
    return None
