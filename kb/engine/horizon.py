"""The timeframe of a temporal model: which steps are asked about, and which evidence they see."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, among, distinct
from prmkb.base.lazy import cached_property
from prmkb.engine.query import Query
from prmkb.engine.timeframe import Grounded, Timeframe, Unrolled
from prmkb.errors import PrmkbError
from prmkb.graph.findings import Findings
from prmkb.graph.network import NO_VARIABLES, GroundNetwork, Variables
from prmkb.inference.settings import Settings
from prmkb.planning.planner import compile_query
from prmkb.results.listings import NO_LISTING, Listing
from prmkb.store.catalog.names import locate
from prmkb.store.catalog.steps import FOREVER, STATIC, at_step, step_of
from prmkb.store.snapshot import Snapshot
from prmkb.temporal.choice import TemporalSubproblem, components_for_chains
from prmkb.temporal.cohorts import MAX_VARIABLES
from prmkb.temporal.driver import Request
from prmkb.temporal.periods import Targets, latest_steps
from prmkb.temporal.reader import NetworkReader
from prmkb.temporal.timeline import enclose

if TYPE_CHECKING:
    from prmkb.engine.timeframe import Part

CHUNK_STEPS = 40
"""A chunk has about so many targets at steps for each variable of a static chunk."""
PLATE_STEPS = 100
"""For gradients, a chunk of plates has so many variables at steps for each variable of a static chunk."""


class Horizon(Timeframe):
    """The steps that a temporal query asks about, and the last step whose evidence it sees.

    It gives the pipeline a network unrolled over those steps, or subproblems that pass messages through time.
    """

    is_temporal = True

    def __init__(self, snapshot: Snapshot, query: Query, settings: Settings, given: Findings) -> None:
        super().__init__(snapshot, query)
        self._settings, period = settings, query.period
        stated = Findings.joined([given, Findings(query.columns, query.columns, np.ones(len(query.columns)))])
        self.steps, self.until = period.resolve(snapshot, stated)
        self._stated = stated
        if query.maximise:
            self.steps = range(max(self.steps[-1], period.last_evidence(snapshot, stated, self.until)) + 1)
        self._targets = Targets.named(snapshot, query.targets, self._steps_of) if query.targets else None
        named = self._targets.last[self._targets.last != STATIC] if self._targets else NO_INTS
        self._last_asked = max(self.steps[-1], int(named.max(initial=0)))
        if period.filter:
            if (query.outputs == "joint" or len(query.columns)) and len(named):
                if len(distinct(np.append(self._targets.first[self._targets.last != STATIC], named))) > 1:  # type: ignore[union-attr]
                    hint = "ask for one step at a time, or use --until."
                    raise PrmkbError("here --filter needs all the targets at one step", hint=hint)
                self._last_asked = int(named[0])
            self.until = min(self.until, self._last_asked)
        self.last_evidence = period.last_evidence(snapshot, stated, self.until)
        self.reader = NetworkReader(snapshot, settings, compile_query, given, self.until, period.tame)
        self.components = distinct(self._targets.variables.component) if self._targets else NO_INTS

    def _steps_of(self, variables: Variables) -> tuple[Ints, Ints] | tuple[int, int]:
        """Return the first and the last step to ask about: the same for all, or under `--at last` each one's
        own."""
        period = self._query.period
        if period.shifts == (None, None) or (self._query.maximise and not self._query.targets):
            return self.steps[0], self.steps[-1]
        return period.own_steps(self.steps, latest_steps(self._snapshot, variables, self._stated, self.until))

    @cached_property
    def listed(self) -> tuple[Variables, Ints]:
        if not self._targets:
            return NO_VARIABLES, NO_INTS
        _, variables, step = self._targets.listed(self._snapshot)
        return variables, at_step(variables.variable, step)

    def keys_at(self, variables: Variables, step: int) -> Ints:
        is_static = self._snapshot.catalog.attribute_static[variables.attribute]
        return at_step(variables.variable, np.where(is_static, STATIC, step))

    def extend(self, last: int) -> None:
        self._last_asked = max(self._last_asked, last)

    def chunk_variables(self, static: int) -> int:
        """Return how many variables of one step to take at a time. Taming wants all the groups together."""
        steps = max(self._last_asked, self.last_evidence) + 1
        if self._query.worlds:
            return static // steps + 1
        if self._query.gradients:  # `parts` cuts up those components that are to be unrolled
            return min(static * PLATE_STEPS // steps + 1, static)
        if self._query.period.tame:
            return 1 << 62
        asked = len(self.steps)
        if self._query.period.shifts != (None, None) and self._targets and len(self._targets.rank):
            # Each target has steps of its own. Since long ones may lie together, their mean is doubled.
            own = self._targets.last - self._targets.first + 1
            asked = min(asked, 2 * int(own.clip(min=0).mean()) + 2)
        return max(static * CHUNK_STEPS // (asked + CHUNK_STEPS // 4), 1)

    def network(self, components: Ints, last: int | None = None, keep: bool = True) -> GroundNetwork:
        return self.since(components, 0, last)

    def since(
        self, components: Ints, first: int, last: int | None = None, keep: bool = True
    ) -> GroundNetwork:
        last = max(self._last_asked, self.last_evidence) if last is None else last
        first = min(first, last)
        (dynamic,) = self.reader.of(components, first - 1, None, together=True)
        return enclose(dynamic, first, last, last, self._settings, compile_query)[0]

    def around(self, components: Ints, keys: Ints) -> tuple[GroundNetwork, float]:
        """Return the steps that span the variables with these `keys` as one network.

        A forward and a backward message stand in for the other steps. The second result is ln of their scale.
        """
        step, instance = step_of(keys), locate(self._snapshot.database, keys).instance
        horizon = max(self._last_asked, self.last_evidence)
        timed = np.where(step == STATIC, np.where(self._is_lasting(keys, step == STATIC), horizon, 0), step)[
            step <= horizon
        ]
        first, last = int(timed.min(initial=horizon)), int(timed.max(initial=0))
        (dynamic,) = self.reader.of(
            components, first - 1, self.reader.named(instance, step, step), together=True
        )
        return enclose(dynamic, first, last, horizon, self._settings, compile_query)

    def parts(
        self, components: Ints, unrolled: Unrolled, settings: Settings, with_outputs: bool, keep: bool
    ) -> "Iterator[Part]":
        if self._query.worlds and not unrolled.marked.any():
            yield self._drawn(components, settings)
            return
        if self._query.worlds:
            listing, outputs = self._every_output(network := self.network(components))
            yield listing, Grounded(network, outputs)
            return
        for some in (
            self._for_gradients(components, unrolled, settings) if self._query.gradients else [components]
        ):
            marked = unrolled.marked[components.searchsorted(some)]
            yield from self._parts(some, Unrolled(marked, unrolled.first), settings, with_outputs)

    def _for_gradients(self, components: Ints, unrolled: Unrolled, settings: Settings) -> list[Ints]:
        """Divide a chunk into the components that go as plates, and runs of the others that fit one
        window."""
        snapshot, last = self._snapshot, max(self._last_asked, self.last_evidence)
        variables = settings.budget.chunk_variables // (last + 1) + 1
        if len(runs := snapshot.chunks(variables, components)) == 1:
            return runs
        known, sizes = snapshot.components
        plated = components[~unrolled.marked & (sizes[known.searchsorted(components)] <= MAX_VARIABLES)]
        if len(plated):
            subproblem = self.subproblem(
                plated, Request(NO_INTS, NO_INTS, last, gradients=True), NO_INTS, settings
            )
            plated = components_for_chains(subproblem)
        if not len(plated):
            return runs
        return [plated, *snapshot.chunks(variables, components[~among(components, plated)])]

    def _parts(
        self, components: Ints, unrolled: Unrolled, settings: Settings, with_outputs: bool
    ) -> "Iterator[Part]":
        if not unrolled.marked.all():
            yield from self._by_messages(components[~unrolled.marked], settings, with_outputs)
        if unrolled.marked.any():
            yield from self._unrolled(components[unrolled.marked], unrolled.first, with_outputs)

    def _drawn(self, components: Ints, settings: Settings) -> tuple[Listing, TemporalSubproblem]:
        """Return the subproblem that draws worlds of some components. Its listing's ranks are their
        columns."""
        last = max(self._last_asked, self.last_evidence)
        every = self.targets_in(components)
        is_static = every.first == STATIC
        every = replace(every, first=np.where(is_static, STATIC, 0), last=np.where(is_static, STATIC, last))
        _, variables, step = every.listed(self._snapshot)
        worlds, seed = self._query.worlds, (int(components[0]),)
        request = Request(variables.variable, step.clip(min=0), last, total_at=last, worlds=worlds, seed=seed)
        keyed = replace(variables, variable=at_step(variables.variable, step))
        listing = Listing.of(keyed, np.arange(len(step)), step)
        return listing, self.subproblem(components, request, NO_INTS, settings)

    def _unrolled(
        self, components: Ints, first: int, with_outputs: bool
    ) -> Iterator[tuple[Listing, Grounded]]:
        """Yield some components as networks. To filter, each step has a network that ends with it."""
        whole = NO_LISTING
        if with_outputs:
            rank, variables, step = self.targets_in(components).listed(self._snapshot)
            whole = Listing.of(variables, rank, step)
        earlier = distinct(whole.step[whole.step != STATIC])[:-1] if self._query.period.filter else NO_INTS
        for last in [*earlier.tolist(), None]:
            listing = whole[
                np.flatnonzero(~among(whole.step, earlier) if last is None else whole.step == last)
            ]
            network = self.since(components, first, last)
            outputs = network.places(at_step(listing.key, listing.step))
            yield listing, Grounded(network, outputs, has_all_evidence=last is None)

    def _by_messages(
        self, components: Ints, settings: Settings, with_outputs: bool
    ) -> Iterator[tuple[Listing, TemporalSubproblem]]:
        """Yield the subproblems that answer the targets in some components by messages through time."""
        snapshot, query, catalog = self._snapshot, self._query, self._snapshot.catalog
        listing, variables = NO_LISTING, NO_VARIABLES
        if with_outputs:
            rank, variables, step = self.targets_in(components).listed(snapshot)
            listing = Listing.of(variables, rank, step)
        step, static, last = listing.step, listing.step == STATIC, self.last_evidence
        settled = self.steps[-1] if query.period.filter else max(self.steps[-1], last)
        horizon, total_at = STATIC if query.period.filter else last, last
        if query.maximise or not (catalog.attribute_undirected.any() or query.period.filter):
            # Without undirected factors, steps after the last evidence change nothing before them.
            horizon = total_at = settled = max(
                last, int(step.max(initial=0)), settled if query.maximise else 0
            )
        elif not with_outputs and (query.outputs == "joint" or len(query.columns)):
            total_at = max(self._last_asked, last)
        # A static variable is at hand at every step if a temporal one reads it, and otherwise only at step 0.
        lasting = self._is_lasting(variables.variable, static)
        asked = np.where(static, np.where(lasting, settled, 0), step) if static.any() else step
        whole = query.needs_all_evidence
        request = Request(
            variables.variable,
            asked,
            horizon,
            total_at if whole else None,
            (),
            query.maximise,
            query.gradients,
        )
        if (apart := static & ~lasting & (settled != horizon)).any():
            rows, others = np.flatnonzero(apart), np.flatnonzero(~apart)
            alone = replace(request.about(rows), horizon=settled, total_at=None)
            yield (
                listing[rows],
                self.subproblem(distinct(variables.component[rows]), alone, listing.instance[rows], settings),
            )
            listing = listing[others]
            variables = variables[others]
            request = request.about(others)
        yield (
            listing,
            self.subproblem(
                components if whole else distinct(variables.component), request, listing.instance, settings
            ),
        )

    def subproblem(
        self, components: Ints, request: Request, instance: Ints, settings: Settings
    ) -> TemporalSubproblem:
        """Start each component from its latest stored message that still serves the `request`.

        `instance` is that of each variable that is asked for.
        """
        from_the_start = request.maximise or request.gradients or request.worlds
        # Tables that are learned for each instance set every member of a population apart.
        is_per_instance = request.gradients and self._snapshot.catalog.learns_own_tables
        everyone = request.maximise or request.worlds or is_per_instance
        named = None if everyone else self.reader.named(instance, request.step, request.step)
        needed = min(
            int(request.step.min(initial=FOREVER)), FOREVER if request.total_at is None else request.total_at
        )
        latest = STATIC if from_the_start else min(needed - 1, request.end)
        networks = [
            dynamic
            for dynamic in self.reader.of(components, latest, named, gradients=request.gradients)
            if dynamic.start < request.end
        ]
        if self._query.executor.is_parallel:
            for dynamic in networks:
                dynamic.history.detach(dynamic.ground().start, request.end)
        return TemporalSubproblem(networks, request, settings, self._query.period.tame, runs=self._query.runs)

    def targets_in(self, components: Ints) -> Targets:
        """Return the targets in some components: those that are named, or else all their variables."""
        snapshot = self._snapshot
        if self._targets is not None:
            return self._targets[np.flatnonzero(among(self._targets.variables.component, components))]
        rows = snapshot.scope(components).columns(snapshot.database, "infer/variables", "component")
        variables = Variables(*(rows[name] for name in ("variable", "attribute", "instance", "component")))
        variables = variables[self._is_listed[variables.attribute]]
        return Targets.of(snapshot, variables, Listing.of(variables).rank, self._steps_of)

    def _is_lasting(self, variables: Ints, static: np.ndarray) -> np.ndarray:
        """Mark the `static` variables that a temporal one reads, and which are therefore in every message."""
        if not static.any():
            return static
        return among(
            variables,
            self._snapshot.database.columns("time/lasting", wanted={"variable": variables[static]})[
                "variable"
            ],
        )
