"""The one way from a query to its solution.

1. Resolve: names become variables, and the options one timeframe (`timeframe.py`).
2. Ground: components are read a chunk at a time, and the actions applied (`subproblems.py`).
3. Prepare: the planner compiles each subproblem, unless an earlier call has (`plan.py`, `plan_cache.py`).
4. Run, in this thread or in workers.
5. Present: each solution comes with a listing of its variables.

`Pipeline.prepare` is the one door to the solvers. No task imports the planner.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, TypedDict, TypeVar, Unpack

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Bools, Ints, among
from prmkb.causal.interventions import Interventions
from prmkb.engine.evidence_check import Checker
from prmkb.engine.executors import Executor
from prmkb.engine.plan import NO_LIKELIHOODS, Plan, with_likelihoods
from prmkb.engine.plan_cache import PlanCache
from prmkb.engine.query import Query
from prmkb.engine.subproblems import Subproblems
from prmkb.engine.timeframe import Static, Timeframe
from prmkb.errors import PrmkbError
from prmkb.graph.factors import Scopes
from prmkb.graph.network import GroundNetwork, Variables
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiled, Compiler, Outline, Refused, Subproblem
from prmkb.inference.totals import GRACE_SECONDS, Totals
from prmkb.planning.planner import compile_query, shared_work
from prmkb.results.listings import Listing
from prmkb.store.catalog import stored_patterns
from prmkb.store.evidence.meanings import has_no_states
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.engine.by_rows import RowListing
    from prmkb.engine.case_plans import CasePlan
    from prmkb.engine.subproblems import AnySubproblem
    from prmkb.lifted.mining.boundary_graph import Patterns
    from prmkb.lifted.sharing import Sharing
    from prmkb.store.evidence.measurements import Measurements

PLANNERS = 2
"""The threads that plan the next chunks while one is in use."""
LEAST_CACHED_SHARE = 0.05
Tag = TypeVar("Tag")
Result = TypeVar("Result")


class Wanted(TypedDict, total=False):
    """What `prepare` may be asked for besides posteriors. Each is the field of that name in `Subproblem`."""

    settings: Settings
    need_log_z: bool
    maximised: Bools
    varying: range
    wanted: range
    unit: float
    measured: bool
    flipped: Ints
    worlds: int
    seed: Sequence[int]
    runs: float
    divisible: bool


class Pipeline:
    """One query on one state of the knowledge base.

    A task calls `check`, and then reads `solutions`. One that needs more takes a network from `networks`,
    changes it, and has it planned by `prepare`. A solution then passes through `note`, which refuses
    impossible evidence and adds it to the `totals`.
    """

    def __init__(self, snapshot: Snapshot, query: Query) -> None:
        query.period.check(snapshot)
        budget = query.settings.budget
        snapshot.limit(budget.duckdb_bytes, budget.bytes / 4)
        self.snapshot = snapshot
        self.query = query
        self.settings = _settings_of(snapshot, query)
        self.interventions = Interventions.of(snapshot, query)
        self.given, self.given_components = self.interventions.given, self.interventions.given_components
        if snapshot.catalog.reads_numbers:
            from prmkb.engine.supposed_numbers import check_suppositions

            check_suppositions(snapshot, self.interventions, query.columns)
        self.timeframe = self._timeframe()
        if not query.targets and query.outputs != "none" and not len(snapshot.components[0]):
            hint = "load a table of instances, or name a system or a class with --system."
            raise PrmkbError("the knowledge base has no variables", hint=hint)
        self.checker = Checker(snapshot, self.settings, self.given, self.timeframe.until)
        # An approximation is given its time in shares, and learning stops its iterations in time.
        self.totals = Totals(None if query.settings.approximate or query.gradients else budget.seconds)
        self.subproblems = Subproblems(
            snapshot, query, self.settings, self.timeframe, self.interventions, self.totals, self.checker
        )
        self._cache = PlanCache(snapshot)

    def _timeframe(self) -> Timeframe:
        if not self.snapshot.catalog.temporal:
            return Static(self.snapshot, self.query, self.given)
        from prmkb.engine.horizon import Horizon

        query = replace(
            self.query,
            # What is seen after an action is the latest evidence, too.
            columns=np.append(self.query.columns, self.interventions.then.variable),
            maximise=self.query.maximise and not self.query.targets,
        )
        return Horizon(self.snapshot, query, self.settings, self.given)

    @property
    def listed(self) -> tuple[Variables, Ints]:
        """The variables that the targets name, each at each of its steps, and their keys."""
        return self.timeframe.listed

    @property
    def log_evidence(self) -> float:
        """ln P(evidence) of all that has been solved. It is exactly zero where nothing weighs the worlds."""
        is_weighed = self.subproblems.is_weighed or self.timeframe.is_temporal or self.query.maximise
        if not is_weighed:
            return 0.0
        if not self.snapshot.catalog.has_numeric:
            return self.totals.log_z
        before = self.measurements(after_action=False)
        return self.totals.log_z - before.shift(self.timeframe.until, also=self.interventions.then)

    def measurements(self, after_action: bool = True) -> "Measurements":
        """Return the densities of the numeric attributes, with the numbers that this query gives."""
        from prmkb.store.evidence.measurements import Measurements

        given, interventions = self.given, self.interventions
        if after_action:
            given = given.overridden_by(interventions.then).overridden_by(interventions.forced)
        return Measurements(self.snapshot.database, self.snapshot.catalog, given)

    def check(self, solves_targets: bool = True, takes_numbers: bool = False) -> None:
        """Refuse impossible evidence and impossible actions, before any work is done.

        If the task `solves_targets` as they stand, a conflict in their components shows then, so only the
        others are checked here. Unless it `takes_numbers`, a numeric attribute is refused as a target.
        Stored findings that conflict in a component that the query does not name are refused only if the task
        goes on to read it.
        """
        query, interventions, catalog = self.query, self.interventions, self.snapshot.catalog
        if catalog.has_numeric and query.targets and not takes_numbers:
            attributes = self.listed[0].attribute
            if len(numeric := attributes[catalog.attribute_numeric[attributes]]):
                raise has_no_states(catalog.subject(numeric[0]))
        # An approximation may miss a conflict, so none is left to it.
        shows = solves_targets and not (len(query.columns) or self.settings.approximate or query.acts)
        touched = NO_INTS if shows and query.need_log_z else self.given_components
        solved = self.listed[1] if shows and not self.timeframe.is_temporal else NO_INTS
        if self.snapshot.head.has_conflicts:
            needed = np.concatenate(
                [self.timeframe.components, self.given_components, interventions.components]
            )
            self.checker.go_without_conflicts(query.within if query.is_about_everything else needed)
        self.checker.refuse_known(touched, solved)
        if len(interventions.forced) or len(interventions.then):
            acted_on = interventions.components
            if solves_targets and not len(interventions.then):  # rows refuse an action when they are read
                acted_on = acted_on[~among(acted_on, self.subproblems.fit_for_rows())]
            for network in self.networks(acted_on, around=NO_INTS):
                interventions.check(network, self.settings)

    def network(self, components: Ints, around: Ints | None = None) -> GroundNetwork:
        """Return some components as one network, before any action.

        It has every step, unless the task needs only those `around` its targets, its actions and the
        variables with these keys.
        """
        self.subproblems.count_reading(components)
        return self.timeframe.since(components, 0 if around is None else self.subproblems.first_step(around))

    def networks(self, components: Ints | None = None, around: Ints | None = None) -> Iterator[GroundNetwork]:
        """Do as `network` for some sorted components, or for all, a chunk at a time."""
        self.subproblems.count_reading(components)
        first = 0 if around is None else self.subproblems.first_step(around)
        variables = self.settings.budget.chunk_variables // (self.timeframe.last_step + 1) + 1
        chunks = self.snapshot.chunks(variables, components)
        for chunk in progress.track(chunks, "Answering"):
            yield self.timeframe.since(chunk, first, keep=len(chunks) == 1)

    def prepare(
        self,
        subject: "GroundNetwork | AnySubproblem",
        outputs: Ints | None = None,
        *,
        likelihoods: Mapping[str, Ints] | None = None,
        derivatives: str | None = None,
        anchor: str | None = None,
        exact: bool = False,
        share: float = 1.0,
        **wanted: Unpack[Wanted],
    ) -> Plan:
        """Plan a network, or one of the query's `subproblems`, for the posteriors of the places `outputs`.

        Each of the `likelihoods` names some places, and `Plan.run` takes their likelihoods by that name. The
        runs also give the `derivatives` of ln Z by one of those names. The likelihoods of the `anchor` count
        in Z, even if they are cut off from the outputs and `need_log_z` is false.

        The plan is exact if one fits the budget. Otherwise it approximates, in this `share` of the time,
        provided that the user allows it and the task does not need it `exact`. Otherwise this raises
        `Refused`.
        """
        if isinstance(subject, GroundNetwork):
            subject = Subproblem(subject, self.settings, need_log_z=False)
        if not isinstance(subject, Subproblem):
            return Plan(_compile(subject, self._cache.compile), self.totals)
        subject, added = replace(subject, **wanted), NO_LIKELIHOODS
        if outputs is not None:
            subject.outputs = Scopes.singletons(outputs)
        if exact:
            subject.settings = subject.settings.exactly
        elif subject.settings.approximate and share < 1:
            subject.settings = subject.settings.for_share(share)
        if self.totals.limit is not None and self.totals.seconds > GRACE_SECONDS:
            left = max(self.totals.limit - self.totals.seconds, GRACE_SECONDS)
            subject.settings = subject.settings.with_budget(whole_seconds=left)
        if likelihoods:
            subject, added = with_likelihoods(subject, likelihoods, derivatives, anchor)
        self.totals.spend_to_prepare(Cost(cost.VARIABLE * len(subject.network) / 4))  # pruning it
        # One of a great many plans would only push the others out of the cache.
        compiled = self._cache.compile(subject) if share > LEAST_CACHED_SHARE else compile_query(subject)
        return Plan(compiled, self.totals, added)

    def prepare_cases(
        self, subproblem: Subproblem, columns: Ints, cases: int, decides: bool = False
    ) -> "CasePlan":
        """Plan a subproblem for many cases, each with its own likelihoods on the places `columns`.

        If the task `decides`, each case gets the policies that are best for it.
        """
        from prmkb.engine.case_plans import CasePlan

        return CasePlan(subproblem, columns, cases, self._decided if decides else None)

    def shared_work(self, subproblem: Subproblem, instance: Ints, patterns: "Patterns") -> "Sharing":
        """Find the work that the instances of a subproblem share, and compute its tables, as `mine` stores
        them."""
        if isinstance(sharing := shared_work(subproblem, instance, patterns), TooWide):
            raise Refused(sharing)
        return sharing

    def row_plans(self) -> "Iterator[tuple[RowListing, Plan]]":
        """Yield the chunks of a large query whose instances pay to be read as rows, planned. `plans` and
        `solutions` then have only the others."""
        if not len(components := self.subproblems.fit_for_rows()):
            return
        from prmkb.engine.by_rows import RowChunks

        chunks = RowChunks(self.subproblems)
        for listing, compiled in Executor(PLANNERS).map(compile_query, chunks.of(components)):
            if compiled.refusal:
                self.totals.seconds += compiled.planning_seconds
                chunks.give_back()
            else:
                self.subproblems.leave_out(listing.components, listing.is_weighed)
                yield listing, Plan(compiled, self.totals)

    def row_solutions(self) -> "Iterator[tuple[RowListing, Solution]]":
        """Solve the `row_plans`, and add each to the `totals`. Unless the user has limited the memory, other
        threads solve the next ones while one is in use."""
        plans = ((listing, plan.counted()) for listing, plan in self.row_plans())
        executor = Executor(PLANNERS if self.settings.budget.is_usual else 1)
        for listing, solution in executor.map(Plan.run, plans):
            solution.log_z += listing.log_scale
            yield listing, self.note(solution)

    def weigh_the_rest(self) -> None:
        """Add to the `totals` the ln Z of the components that are not tied to the targets."""
        for _ in chain(self.row_solutions(), self.solutions()):
            pass

    def plans(self) -> Iterator[tuple[Listing, Plan]]:
        """Yield the query's subproblems, planned. If a static model has several chunks, other threads plan
        the next ones while one is in use."""
        subproblems = iter(self.subproblems)
        first = [] if self.timeframe.is_temporal else list(islice(subproblems, 2))
        if len(first) < 2:
            return ((listing, self.prepare(each)) for listing, each in chain(first, subproblems))
        compiled = Executor(PLANNERS).map(_compile, chain(first, subproblems))
        return ((listing, Plan(each, self.totals)) for listing, each in compiled)

    def solutions(self) -> Iterator[tuple[Listing, Solution]]:
        """Solve the query's subproblems, and add each to the `totals`."""
        if self.query.executor.is_parallel:
            solved = self.in_workers(Plan.run, self.subproblems)
        else:
            solved = ((listing, plan.run()) for listing, plan in self.plans())
        for listing, solution in self._timing_all_chunks(solved):
            yield listing, self.note(solution)

    def in_workers(
        self, work: Callable[[Plan], Result], subproblems: "Iterable[tuple[Tag, AnySubproblem]]"
    ) -> Iterator[tuple[Tag, Result]]:
        """Prepare each subproblem, and do some `work` with its plan, in the user's workers if there are
        any."""
        executor = self.query.executor
        if not executor.is_parallel:
            yield from ((tag, work(self.prepare(subproblem))) for tag, subproblem in subproblems)
            return
        for tag, (result, spent) in executor.map(partial(_work_on, work, self.totals.limit), subproblems):
            self.totals.spend(spent)
            yield tag, result

    def exactly_or(self, exact: Callable[[], Result], otherwise: Callable[[], Result]) -> Result:
        """Return what an `exact` method finds. If that is refused, and the user allows an approximation,
        return what the other method finds."""
        try:
            return exact()
        except Refused:
            if not self.settings.approximate:
                raise
        return otherwise()

    def note(self, solution: Solution, counts: bool = True) -> Solution:
        """Refuse a solution whose evidence is impossible, and else add it to the `totals`. Its ln Z is left
        out unless it `counts`."""
        if solution.impossible:
            raise self.checker.refuse_all()
        if self.totals.policies_in_doubt:
            solution = solution.in_doubt()
        self.totals.add(solution, counts)
        return solution

    def outline(self, visit: Callable[[Compiled], object]) -> Outline:
        """Plan everything, and add up what it would take. Each compiled subproblem is shown to `visit`."""
        outline, listed = Outline(), 0
        if len(self.subproblems.tied_components):
            outline.add(self.prepare(self.subproblems.tied()[0]).counted().outline())
        for listing, plan in self._timing_all_chunks(
            (listing, plan.counted()) for listing, plan in self.plans()
        ):
            outline.add(plan.outline())
            listed += len(listing)
            visit(plan.compiled)
        read = listed if self.timeframe.is_temporal else max(outline.cost.variables, listed)
        outline.cost += Cost(cost.READ * read)
        return outline

    def _decided(self, network: GroundNetwork) -> GroundNetwork:
        """Let every decision be as its finding says, or else follow its best policy."""
        policies = self.interventions.decided(network, self.settings)
        self.totals.note_policies(policies.solution.exact)
        return policies.network

    def _timing_all_chunks(self, results: Iterable[Result]) -> Iterator[Result]:
        """Yield the results of the chunks. If time runs out, the refusal gives the time for all of them."""
        done = 0
        try:
            for result in results:
                yield result
                done += 1
        except Refused as refused:
            needed, limit, chunks = refused.refusal.cost, self.totals.limit, self.subproblems.chunks
            if limit is None or needed.seconds <= limit or done + 1 >= chunks:
                raise
            raise Refused(replace(refused.refusal, cost=needed.times(chunks / (done + 1)))) from None


def _settings_of(snapshot: Snapshot, query: Query) -> Settings:
    """Return the settings under which each subproblem of a query is planned."""
    budget = query.settings.budget
    if not query.settings.approximate:
        budget = budget.for_planning()
    return replace(
        query.settings,
        budget=budget.shared_by(query.executor.local_workers),
        shared_tables=stored_patterns.shared_tables(snapshot) if snapshot.head.has_shared_tables else {},
        unlearned=tuple(
            each for each in snapshot.unlearned if each.undefined or not (query.gradients or query.learns)
        ),
    )


def _compile(subproblem: "AnySubproblem", compiler: Compiler = compile_query) -> Compiled:
    """Plan a static subproblem, or a temporal one that goes through time with messages."""
    if isinstance(subproblem, Subproblem):
        return compiler(subproblem)
    from prmkb.temporal.timeline import compile_timeline

    return compile_timeline(subproblem, compiler)


def _work_on(
    work: Callable[[Plan], Result], limit: float | None, subproblem: "AnySubproblem"
) -> tuple[Result, Cost]:
    """Plan a subproblem and work with it, as a worker does. Also return what that cost."""
    plan = Plan(_compile(subproblem), Totals(limit))
    return work(plan), plan.cost
