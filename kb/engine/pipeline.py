"""The one way from a query to its solution.

1. Resolve: names become variables, and the options one horizon.
2. Ground: components are read, a chunk at a time. With the actions applied, each is a subproblem.
3. Factorise, 4. lift and 5. plan: `planner.py` compiles each subproblem, which is kept for the next call.
6. Run, in this thread or in workers.
7. Present: each solution comes with a listing of its variables.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_BOOLS, NO_INTS, Bools, Ints, among, distinct, offsets, places
from prmkb.base.lazy import cached_property
from prmkb.causal.interventions import Interventions, Scenario
from prmkb.engine.evidence_check import Checker
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError
from prmkb.graph.editing import maximised_with
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.network import ADDED, NO_VARIABLES, GroundNetwork, Variables
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiled, Outline, Refused, Subproblem
from prmkb.planning.executors import Executor
from prmkb.planning.planner import compile_query
from prmkb.results.answers import NO_LISTING, Listing
from prmkb.store.catalog import stored_patterns
from prmkb.store.catalog.directory import variables_named
from prmkb.store.catalog.names import locate
from prmkb.store.catalog.steps import FOREVER, STATIC, at_step, step_of
from prmkb.store.damage import require, within
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.engine.horizon import Horizon
    from prmkb.temporal.timeline import TemporalSubproblem

    AnySubproblem = Subproblem | TemporalSubproblem

PLANNERS = 2
Key = TypeVar("Key")


def compile_any(subproblem: "AnySubproblem") -> Compiled:
    """Plan a static subproblem, or a temporal one that goes through time with messages."""
    if isinstance(subproblem, Subproblem):
        return compile_query(subproblem)
    from prmkb.temporal.timeline import compile_timeline

    return compile_timeline(subproblem, compile_query)


def solve(subproblem: "AnySubproblem") -> Solution:
    """Plan and run a subproblem. This is what a worker is given."""
    return compile_any(subproblem).run()


class Pipeline:
    """One query on one state of the knowledge base.

    A task calls `check`, and then reads `solutions`. One that needs a network of its own takes it from
    `around` or `networks`, and hands it back to `solutions_of` or `compile`. Every solution passes through
    `note`, which refuses impossible evidence and adds up ln P(evidence).
    """

    def __init__(self, snapshot: Snapshot, query: Query) -> None:
        query.period.check(snapshot)
        self.snapshot, self.query, whole = snapshot, query, query.settings.budget
        snapshot.limit(whole.duckdb_bytes, whole.bytes / 4)
        shared = stored_patterns.shared_tables(snapshot) if snapshot.head.has_shared_tables else {}
        budget = (whole if query.settings.approximate else whole.for_planning()).shared_by(
            query.executor.local_workers
        )
        self.settings = replace(query.settings, budget=budget, shared_tables=shared)
        if unlearned := tuple(each for each in snapshot.unlearned if each.undefined or not query.gradients):
            self.settings = replace(self.settings, unlearned=unlearned)
        self.interventions = Interventions.of(snapshot, query)
        self.given, self.given_components = self.interventions.given, self.interventions.given_components
        self.horizon: Horizon | None = None
        self.targets: Variables | None = None
        """In a static model, the variables that are named."""
        if snapshot.catalog.temporal:
            from prmkb.engine import horizon

            timed = replace(  # what is seen after an action is the latest evidence, too
                query,
                columns=np.append(query.columns, self.interventions.then.variable),
                maximise=query.maximise and not query.targets,
            )
            self.horizon = horizon.Horizon(snapshot, timed, self.settings, self.given)
        elif query.targets:
            self.targets = variables_named(snapshot, query.targets)
        if not query.targets and query.outputs != "none" and not len(snapshot.components[0]):
            hint = "load a table of instances, or name a system or a class with --system."
            raise PrmkbError("the knowledge base has no variables", hint=hint)
        self.checker = Checker(
            snapshot, self.settings, self.given, self.horizon.until if self.horizon else FOREVER
        )
        self.total = Solution(0.0)
        """What all the solutions so far say of the whole."""
        self.policies_in_doubt = False
        """Whether decisions follow policies that may not be the best, so that no margin can be trusted."""
        self.seconds = 0.0
        """The estimated cost of what has run in this thread."""
        self.is_weighed = self.horizon is not None or query.maximise
        """Whether Z may differ from one: it does not without a finding or an undirected factor."""

    @cached_property
    def listed(self) -> tuple[Variables, Ints]:
        """The variables that the targets name, each at each of its steps, and their keys."""
        if self.horizon:
            variables, step = self.horizon.listed()
            return variables, at_step(variables.variable, step)
        variables = NO_VARIABLES if self.targets is None else self.targets
        return variables, variables.variable

    @cached_property
    def _tied(self) -> Ints:
        """The components that a joint table, or a table of cases, needs in one network."""
        if self.query.outputs != "joint" and not len(self.query.columns):
            return NO_INTS
        columns = (
            locate(self.snapshot.database, self.query.columns).component
            if len(self.query.columns)
            else NO_INTS
        )
        return distinct(np.append(self.listed[0].component, columns))

    def together(self) -> tuple[Subproblem, float]:
        """Return one subproblem for all the components that a joint table or a table of cases ties.

        Over time, messages stand in for earlier and later steps. The second result is ln of their scale,
        which is to be added to ln Z.
        """
        keys = self.listed[1]
        network, log_scale = self.around(self._tied, np.append(keys, self.query.columns))
        watched = network.places(self.query.columns)
        network, after = self._staged(
            network, network.places(keys), watched[watched >= 0] if len(watched) else None
        )
        outputs = Scopes.repeated if self.query.outputs == "joint" else Scopes.singletons
        return self._subproblem(network, outputs(after)), log_scale

    def around(self, components: Ints, keys: Ints) -> tuple[GroundNetwork, float]:
        """Return one network of some components that includes the variables with these `keys`.

        Over time, messages stand in for the steps before and after those. The second result is ln of their
        scale, which is to be added to ln Z.
        """
        if self.horizon and len(keys) and not self._acted_on(components).any():
            return self.horizon.enclose(components, keys)
        return self.network(components), 0.0

    def network(self, components: Ints, keep: bool = True) -> GroundNetwork:
        """Return some components before any action, in a temporal model up to the horizon."""
        if self.horizon:
            return self.horizon.unroll(components)
        return self.snapshot.network(components, self.given, keep)

    def networks(self, components: Ints | None = None) -> Iterator[GroundNetwork]:
        """Yield the networks of some sorted components, or of all, a chunk at a time, before any action."""
        variables = self.settings.budget.chunk_variables
        steps = max(self.horizon.steps[-1], self.horizon.last_evidence) + 1 if self.horizon else 1
        chunks = self.snapshot.chunks(variables // steps + 1, components)
        return (self.network(chunk, len(chunks) == 1) for chunk in progress.track(chunks, "Answering"))

    def followed(self, scenario: Scenario, outputs: Ints, need_log_z: bool = False) -> Scenario:
        """Let the decisions that bear on some places follow their best policies."""
        scenario = self.interventions.followed(scenario, self.settings, outputs, need_log_z)
        self.total.exact &= scenario.exact
        self.policies_in_doubt |= not scenario.exact
        return scenario

    def decided(self, network: GroundNetwork) -> GroundNetwork:
        """Let every decision be as its finding says, or else follow its best policy."""
        policies = self.interventions.decided(network, self.settings)
        self.total.exact &= policies.solution.exact
        self.policies_in_doubt |= not policies.solution.exact
        return policies.network

    def _staged(
        self, network: GroundNetwork, outputs: Ints, columns: Ints | None = None
    ) -> tuple[GroundNetwork, Ints]:
        """Return the network with the actions applied, and where the outputs are after them."""
        if not self.interventions:
            return network, outputs
        scenario = self.interventions.stage(
            network,
            self.settings,
            columns=NO_INTS if columns is None else columns,
            asked=None if self.query.worlds else outputs,
        )
        outputs, whole = scenario.after[outputs], self.query.need_log_z or not self.query.targets
        self.is_weighed |= bool(len(scenario.evidence) or len(scenario.then))
        if columns is None:  # otherwise each case has policies of its own
            scenario = self.followed(scenario, outputs, whole)
        return scenario.network, outputs

    def _acted_on(self, components: Ints) -> Bools:
        """Mark the temporal components that must be unrolled, as for an action, and cannot pass messages."""
        return among(components, self.interventions.components) | (
            self.query.unrolled or self.interventions.has_decisions
        )

    def unrolled(self, components: Ints, last: int) -> GroundNetwork:
        """Return every variable of some components, in a temporal model up to step `last`."""
        return (
            self.horizon.unroll(components, last)
            if self.horizon
            else self.snapshot.network(components, self.given, keep=False)
        )

    def subproblems(self) -> "Iterator[tuple[Listing, AnySubproblem]]":
        """Yield a subproblem for each chunk of the components that the answer needs, with its outputs.

        Those are the components of the targets, or all of them if P(evidence) is wanted. The tied ones are
        left to `together`.
        """
        query = self.query
        snapshot = self.snapshot
        tied = self._tied
        variables = self.settings.budget.chunk_variables
        named = self.horizon.components if self.horizon else distinct(self.listed[0].component)
        if not query.need_log_z and (len(tied) or (query.targets and not len(named))):
            return
        variables = self.horizon.chunk_variables(variables) if self.horizon else variables
        if query.executor.is_parallel and not query.worlds:  # so that every worker has some
            variables = min(
                variables, max(int(snapshot.components[1].sum()) // (2 * query.executor.workers), 2000)
            )
        chunks = snapshot.chunks(variables, None if query.need_log_z or not query.targets else named)
        for number, components in enumerate(progress.track(chunks, "Answering")):
            components = components[places(tied, components) < 0]
            if not len(components):
                continue
            settings = replace(self.settings, budget=self.settings.budget.for_share(1 / len(chunks)))
            settings = settings if self.settings.approximate else self.settings
            with_outputs = not len(tied) and query.outputs != "none"
            if self.horizon and not query.worlds:
                acted = self._acted_on(components)
                if not acted.all():
                    yield from self.horizon.subproblems(components[~acted], settings, with_outputs)
                if acted.any():
                    yield from self._over_time(self.horizon, components[acted], settings, with_outputs)
                continue
            network = self.network(components, len(chunks) == 1)
            listing, outputs = self._outputs(network, components) if with_outputs else (NO_LISTING, NO_INTS)
            network, outputs = self._staged(network, outputs)
            listing = replace(listing, rank=outputs) if query.worlds else listing
            subproblem = self._subproblem(network, NO_SCOPES if query.worlds else Scopes.singletons(outputs))
            yield listing, replace(subproblem, settings=settings, seed=(number,))

    def _over_time(
        self, horizon: "Horizon", components: Ints, settings: Settings, with_outputs: bool
    ) -> Iterator[tuple[Listing, Subproblem]]:
        """Yield unrolled components. To filter, each step has a network that ends with it."""
        whole = NO_LISTING
        if with_outputs:
            rank, variables, step = horizon.targets_in(components).listed(self.snapshot)
            whole = Listing.of(variables, rank, step)
        earlier = distinct(whole.step[whole.step != STATIC])[:-1] if self.query.period.filter else NO_INTS
        for last in [*earlier.tolist(), None]:
            listing = whole[
                np.flatnonzero(~among(whole.step, earlier) if last is None else whole.step == last)
            ]
            network = horizon.unroll(components, last)
            network, outputs = self._staged(network, network.places(at_step(listing.key, listing.step)))
            subproblem = replace(self._subproblem(network, Scopes.singletons(outputs)), settings=settings)
            yield listing, subproblem if last is None else replace(subproblem, need_log_z=False)

    def compiled(self) -> Iterator[tuple[Listing, Compiled]]:
        """Yield the subproblems, planned. If a static model has several chunks, other threads plan the next
        while one is in use."""
        subproblems = self.subproblems()
        first = [] if self.horizon else list(islice(subproblems, 2))
        if len(first) == 2:
            return Executor(PLANNERS).map(compile_any, chain(first, subproblems))
        return ((listing, self.compile(subproblem)) for listing, subproblem in chain(first, subproblems))

    def compile(self, subproblem: "AnySubproblem") -> Compiled:
        """Plan a subproblem, unless an earlier call has."""
        if (
            not isinstance(subproblem, Subproblem)
            or self.horizon
            or len(subproblem.network) > self.settings.budget.chunk_variables // 2
        ):
            return compile_any(subproblem)
        network, findings = subproblem.network, subproblem.network.findings
        components = distinct(network.variables.component)
        arrays = (
            components,
            subproblem.outputs.bounds,
            subproblem.outputs.variable,
            findings.variable,
            findings.state,
            findings.weight,
        )
        flags = (
            subproblem.settings,
            subproblem.need_log_z,
            self.query.maximise,
            subproblem.wanted,
            subproblem.worlds,
            subproblem.seed,
            self.interventions.key,
        )
        key = ("compiled", *flags, subproblem.runs, *(array.tobytes() for array in arrays))
        return self.snapshot.cached(
            key, lambda: compile_query(subproblem), lambda compiled: compiled.nbytes, components
        )

    def outline(self, visit: Callable[[Compiled], object] = lambda _: None) -> Outline:
        """Plan everything, and add up what it would take. Each compiled query is shown to `visit`."""
        outline, variables = Outline(), 0
        if len(self._tied):
            outline.add(self.compile(self.together()[0]).outline())
        for listing, compiled in self.compiled():
            outline.add(compiled.outline())
            variables += len(listing)
            visit(compiled)
            if outline.refusal:
                break
        outline.cost += Cost(cost.READ * max(outline.cost.variables * (not self.horizon), variables))
        seconds = self.query.settings.budget.seconds
        if (
            not outline.refusal
            and outline.exact
            and seconds is not None
            and outline.cost.seconds > seconds
            and not self.settings.approximate
        ):
            outline.refusal = TooWide(outline.cost)
        return outline

    def check(self, planning: bool = True, looks: bool = True) -> None:
        """Refuse impossible evidence, and work that would pass `--seconds`, before any is done.

        If the task `looks` at its targets' components, a conflict there shows when they are solved, so only
        the others are checked here. Without `planning`, the task counts its own time with `afford`.
        """
        query = self.query
        # An approximation may miss a conflict, so none is left to it.
        looks = looks and not (len(query.columns) or self.settings.approximate or query.acts)
        touched = NO_INTS if looks and query.need_log_z else self.given_components
        solved = self.listed[1] if looks and self.targets is not None else NO_INTS
        self.checker.refuse_known(touched, solved)
        if len(self.interventions.forced) or len(self.interventions.then):
            for network in self.networks(self.interventions.components):
                self.interventions.check(network, self.settings)
        if (
            planning
            and query.settings.budget.seconds is not None
            and not self.settings.approximate
            and not len(query.columns)
            and (refusal := self.outline().refusal)
        ):
            raise Refused(refusal)

    def solutions(self) -> Iterator[tuple[Listing, Solution]]:
        """Run the subproblems, adding each to the `total`."""
        executor = self.query.executor
        if executor.is_parallel:
            solved = executor.map(solve, self.subproblems())
        else:
            solved = ((listing, self._run(compiled)) for listing, compiled in self.compiled())
        for listing, solution in solved:
            yield listing, self.note(solution)

    def solutions_of(
        self, networks: Iterable[tuple[Key, GroundNetwork, Ints, float]]
    ) -> Iterator[tuple[Key, Solution]]:
        """Run a task's own networks, for the marginals of some places. Each has a share of the time."""

        def subproblems() -> Iterator[tuple[Key, Subproblem]]:
            for number, (key, network, outputs, share) in enumerate(networks):
                network, outputs = self._staged(network, outputs)
                whole = self.query.settings.budget.shared_by(self.query.executor.local_workers)
                budget = whole.for_share(share) if whole.seconds or self.settings.approximate else whole
                settings = replace(self.settings, budget=budget)
                yield key, Subproblem(network, settings, Scopes.singletons(outputs), False, seed=(number,))

        return ((key, self.note(each)) for key, each in self.query.executor.map(solve, subproblems()))

    def _run(self, compiled: Compiled) -> Solution:
        self.seconds += compiled.cost.seconds
        return compiled.run()

    def afford(self, compiled: Compiled, runs: float = 1) -> None:
        """Count a task's own plan towards `--seconds`, and refuse it if need be."""
        if compiled.refusal:
            raise Refused(compiled.refusal)
        self.spend(compiled.cost.times(runs))

    def spend(self, needed: Cost) -> None:
        """Count some work towards `--seconds`, and refuse it if the total passes that."""
        self.seconds += needed.seconds
        limit = None if self.settings.approximate else self.query.settings.budget.seconds
        if limit is not None and self.seconds > limit:
            raise Refused(TooWide(replace(needed, seconds=self.seconds), at_least=True))

    def note(self, solution: Solution, counts: bool = True) -> Solution:
        """Refuse a solution whose evidence is impossible, and else add it to the `total`. Its ln Z is left
        out unless it `counts`."""
        if solution.impossible:
            raise self.checker.refuse_all()
        if self.policies_in_doubt:
            solution = solution.in_doubt()
        self.total.absorb(solution, counts)
        return solution

    @property
    def log_evidence(self) -> float:
        return self.total.log_z if self.is_weighed else 0.0

    def _outputs(self, network: GroundNetwork, components: Ints) -> tuple[Listing, Ints]:
        if self.targets is None:
            place = np.flatnonzero(~self.snapshot.catalog.attribute_auxiliary[network.variables.attribute])
            variables = network.variables if len(place) == len(network) else network.variables[place]
            return Listing.of(
                variables, place if self.query.worlds else None, step_of(variables.variable)
            ), place
        rank = np.flatnonzero(among(self.targets.component, components))
        targets = self.targets[rank]
        place = network.places(targets.variable)
        is_placed = (
            within(place, len(network)) and (network.variables.instance[place] == targets.instance).all()
        )
        require(is_placed, "placement", "a row that disagrees with the variables")
        return Listing.of(targets, rank), place

    def _maximised(self, network: GroundNetwork, outputs: Scopes) -> Bools:
        """Mark the variables to maximise over: the outputs of a marginal MAP, and all for the most probable
        explanation."""
        if self.query.targets or (self.interventions and network.variables.variable.max(initial=0) >= ADDED):
            return maximised_with(network, outputs.variable)
        return np.ones(len(network), bool)

    def _subproblem(self, network: GroundNetwork, outputs: Scopes) -> Subproblem:
        query, snapshot = self.query, self.snapshot
        self.is_weighed |= bool(len(network.findings) or network.undirected.any())
        tables = range(len(network.tables.cpt) * query.gradients)
        subproblem = Subproblem(
            network,
            self.settings,
            outputs,
            query.need_log_z or not query.targets,
            self._maximised(network, outputs) if query.maximise else NO_BOOLS,
            varying=tables,
            wanted=tables,
            worlds=query.worlds,
            runs=query.runs,
        )
        if snapshot.head.has_matches and self.settings.method in ("auto", "pd"):
            match, instance = stored_patterns.matches(snapshot.database, network.variables.instance)
            subproblem.matches = Scopes(offsets(np.unique(match, return_counts=True)[1]), instance)
        return subproblem
