"""A goal, and its value with the derivatives from which `why`, `sensitivity` and `importance` are read.

Let Y = P(goal, evidence) and N = P(not goal, evidence), so that P(goal | evidence) = Y / (Y + N). Each is
linear in any table that one variable has to itself: Y = Σ c · dY/dc over its cells c, and the derivatives
do not depend on those cells. So one reverse pass for Y and one for N give the goal's value under a change to
any one table. The expected number of instances in a state is made such a probability by
`causal/expectation.py`.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Ints,
    distinct,
    factorize,
    float_totals,
    offsets,
    owners,
    ranges,
)
from prmkb.causal import expectation
from prmkb.causal.interventions import Interventions
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import InputProblem, PrmkbError, refuse
from prmkb.graph import editing
from prmkb.graph.factors import Scopes, normalised
from prmkb.graph.network import GroundNetwork, Variables
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Refused, Subproblem
from prmkb.planning.compiled import CompiledQuery
from prmkb.planning.planner import compile_query
from prmkb.results.answers import names_of
from prmkb.results.rankings import Goal
from prmkb.store.catalog.names import readings_of, resolve, split_time
from prmkb.store.catalog.steps import step_of
from prmkb.store.evidence.meanings import meaning_of
from prmkb.store.evidence.stated_findings import stated_value
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.goal_values import Values

Stated = str | Mapping[str, Any]
"""`TARGET=STATE`, `TARGET=a|b`, or a mapping from a target to its state."""

Made = TypeVar("Made")

FAINT = 1e-150
"""See `GoalPlan.weights`."""
WIDE_TABLE = 1 << 20
TRIAL_SHARE = 0.02
"""Once the sets of candidates have taken this share of the time, the rest is estimated from them."""
MAX_QUERIES = 2_000
"""Where candidates are weighed one by one, each takes two."""


def split_state(snapshot: Snapshot, stated: Stated, needs_state: bool = True) -> tuple[str, Any]:
    """Split `TARGET=STATE` into its two parts. A missing state is None, unless it `needs_state`.

    Ids and labels may hold `=` too, so of several ways to split it, the first that names a variable wins.
    """
    if isinstance(stated, Mapping) and len(stated) == 1:
        ((name, state),) = stated.items()
        return str(name), stated_value(state)
    signs = [k for k, sign in enumerate(stated) if sign == "="] if isinstance(stated, str) else []
    if not isinstance(stated, str) or (needs_state and not signs):
        hint = "write TARGET=STATE, as in 'Rack[1].dark=true'."
        raise PrmkbError(f"{stated!r} is not a variable with a state", hint=hint)
    cuts: list[tuple[str, Any]] = [(stated[:k].strip(), stated[k + 1 :].strip()) for k in signs]
    cuts += [(stated, None)] * (not needs_state)
    if not signs or (len(signs) == 1 and "]" not in stated[signs[0] :]):
        return cuts[0]
    return cuts[int(resolve(snapshot.database, snapshot.catalog, [name for name, _ in cuts]).known.argmax())]


def states_of(snapshot: Snapshot, attributes: Ints, name: str, state: Any) -> Floats:
    """Return the *marks* of a state for a variable of each of some attributes, one after another: a one for
    each state that is meant, and a zero for each other."""
    kind, first = factorize(attributes)
    sizes, marks = snapshot.catalog.attribute_states[attributes[first]], [np.zeros(0)]
    for attribute, size in zip(attributes[first].tolist(), sizes.tolist(), strict=True):
        meaning = meaning_of(snapshot.catalog.type_of(attribute), state or "", name)
        if isinstance(meaning, InputProblem):
            refuse([meaning])
        elif isinstance(state, tuple):
            raise PrmkbError(f"{name} needs a state here, and not likelihoods")
        marks.append(np.eye(1, size, meaning)[0] if isinstance(meaning, int) else np.array(meaning))
    return np.concatenate(marks)[ranges(offsets(sizes)[kind], sizes[kind])]


def named(pipeline: Pipeline, names: list[str]) -> Variables:
    """Return the variables that some further names stand for, in a temporal model at the query's steps."""
    variables, keys = Pipeline(pipeline.snapshot, replace(pipeline.query, targets=names)).listed
    return replace(variables, variable=keys)


class Question:
    """A goal, with the pipeline of a query whose target it is.

    The goal's value is Σ P(variable is in a marked state) over its variables, which have the `keys`.
    """

    def __init__(self, snapshot: Snapshot, query: Query, stated: Stated) -> None:
        self.name, self.state = name, state = split_state(snapshot, stated)
        self.pipeline = pipeline = Pipeline(snapshot, replace(query, targets=[name]))
        self.variables, self.keys = pipeline.listed
        if not len(self.keys):
            raise PrmkbError(f"{name} stands for no variable", hint="load some instances first.")
        catalog = snapshot.catalog
        whole = [r for r in readings_of(catalog, split_time(catalog, name)[0]) if r.id is None]
        self.counts = len(self.keys) > 1 or any(reading.cls != catalog.plain_class for reading in whole)
        """Whether the goal is an expected number of instances."""
        self.text = f"{name}={'|'.join(sorted(state)) if isinstance(state, frozenset) else state}"
        self.components = distinct(self.variables.component)
        self._marks = states_of(snapshot, self.variables.attribute, name, state)
        self._starts = offsets(catalog.attribute_states[self.variables.attribute])
        if query.period.filter and len(distinct(step_of(self.keys))) > 1:
            raise PrmkbError("here --filter needs the goal at one step", hint="name one step with --at.")
        pipeline.check(planning=False, looks=False)

    def goal(self, now: Values) -> Goal:
        total = self.pipeline.total
        return Goal(self.text, self.counts, now.value.item(), total.exact, now.margin.item(), total.converged)

    def values(self, value: Floats | float, rest: Floats | float) -> Values:
        """Return exact values of the goal, given with the probability that it does not hold."""
        return Values.exactly(value, np.inf if self.counts else rest)

    def within(self, network: GroundNetwork) -> tuple[Ints, Floats]:
        """Return the places of those of the goal's variables that are in a network, and their marks."""
        place = network.places(self.keys)
        rows = np.flatnonzero(place >= 0)
        return place[rows], self._marks[ranges(self._starts[rows], np.diff(self._starts)[rows])]

    def most_doubtful(self, network: GroundNetwork) -> str:
        """Return the name of the goal's variable in a network whose probability is nearest to a half."""
        places, marks = self.within(network)
        probs = posteriors(self.pipeline, network, self.pipeline.interventions, places, 1)[0]
        each = float_totals(owners(network.sizes[places]), probs * marks, len(places))
        doubtful = places[(each * (1 - each)).argmax(axis=0, keepdims=True)]
        return str(names_of(self.pipeline.snapshot, network.variables[doubtful])[0])

    def by_query(self, network: GroundNetwork, interventions: Interventions, queries: int = 1) -> Values:
        """Return the goal's value within a network, by one of so many ordinary `queries`."""
        places, marks = self.within(network)
        probs, margins = posteriors(self.pipeline, network, interventions, places, queries)
        found = self.values((probs * marks).sum(), (probs * (1 - marks)).sum())
        found.margin[:] = min((margins * marks).sum(), (margins * (1 - marks)).sum())
        return found


def posteriors(
    pipeline: Pipeline,
    network: GroundNetwork,
    interventions: Interventions,
    places: Ints,
    queries: int,
    before: bool = False,
) -> tuple[Floats, Floats]:
    """Return the marginals of some places after the action or `before` it, and their margins. They are NaN if
    the evidence is impossible. This is one of so many `queries`, which share the time."""
    settings = pipeline.settings
    if queries > MAX_QUERIES:
        hint = "this happens for an approximation, and where a policy may change. Ask about fewer."
        raise PrmkbError(f"each of {queries // 2:,} candidates needs a query of its own", hint=hint)
    if settings.approximate:
        settings = replace(settings, budget=settings.budget.for_share(1 / queries))
    scenario = interventions.stage(
        network, settings, places if before else NO_INTS, asked=NO_INTS if before else places
    )
    outputs = places if before else scenario.after[places]
    scenario = interventions.followed(scenario, settings, outputs)
    needed = np.append(outputs, distinct(scenario.then.variable))  # so that impossible ones are noticed
    compiled = compile_query(
        Subproblem(scenario.network, settings, Scopes.singletons(needed), need_log_z=False)
    )
    pipeline.afford(compiled)
    limit = pipeline.query.settings.budget.seconds_for(compiled.cost.variables)
    if not settings.approximate and queries > 1 and queries * compiled.cost.seconds > limit:
        raise Refused(TooWide(replace(compiled.cost, seconds=queries * compiled.cost.seconds)))
    solution, sizes = compiled.run(), scenario.network.sizes[outputs]
    solution = solution if scenario.exact else solution.in_doubt()
    if not solution.impossible:
        pipeline.total.absorb(solution, counts=False)
    probs = normalised(solution.beliefs[: sizes.sum()], sizes)
    return probs + (np.nan if solution.impossible else 0.0), solution.every_margin[: sizes.sum()]


@dataclass(frozen=True, eq=False)
class Weights:
    """ln Y and ln N, scaled so that Y + N = 1.

    `by_yes` and `by_no` are ln dY/dc and ln dN/dc, on the same scale, for each cell c of the wanted tables.
    """

    log_yes: float
    log_no: float
    by_yes: Floats
    by_no: Floats
    scale: float
    """What turns the probability into the goal's value."""
    beliefs: Floats
    """The marginals of the further outputs."""

    @property
    def value(self) -> float:
        return math.exp(self.log_yes + math.log(self.scale))

    @property
    def rest(self) -> float:
        return math.exp(self.log_no)

    def value_of(self, log_yes: Floats, log_no: Floats) -> tuple[Floats, Floats]:
        """Return scale · Y / (Y + N), the goal's value, and N / (Y + N) for other ln Y and ln N.

        They are NaN where both Y and N are zero.
        """
        with np.errstate(invalid="ignore"):
            total = np.logaddexp(log_yes, log_no)
            return np.exp(log_yes - total + math.log(self.scale)), np.exp(log_no - total)

    @property
    def derivatives(self) -> Floats:
        """The derivative of the goal's value by each cell: scale · (N · dY/dc - Y · dN/dc). A difference that
        is only rounding becomes zero."""
        gain = np.exp(self.by_yes + self.log_no + math.log(self.scale))
        loss = np.exp(self.by_no + self.log_yes + math.log(self.scale))
        return np.where(np.abs(gain - loss) > 1e-14 * gain, gain - loss, 0.0)


class GoalPlan:
    """One plan that gives Y and N, and their derivatives by the `wanted` tables.

    The goal's variables are `places`, with `marks` on their states. The goal gets a factor of its own, which
    holds the marks in the run for Y and their complement in the run for N. The plan also gives the marginals
    of the `outputs`.
    """

    def __init__(
        self,
        question: Question,
        settings: Settings,
        network: GroundNetwork,
        places: Ints,
        marks: Floats,
        wanted: range,
        outputs: Ints = NO_INTS,
    ) -> None:
        self._pipeline, self._scale, self._cells = question.pipeline, 1.0, int(network.sizes[outputs].sum())
        if question.counts:
            network, places, self._scale = _counted(network, places, marks, not settings.approximate)
            marks = np.arange(2.0)
        network = network.with_slots(Scopes.singletons(places))
        self._marks, self._probs = marks, network.tables.probs
        self.compiled = compile_query(
            Subproblem(
                network,
                settings,
                Scopes.singletons(np.append(outputs, _anchor(network, places))),
                need_log_z=False,
                varying=range(wanted.start, len(network.tables.cpt)),
                wanted=wanted,
                measured=True,
                runs=2,
                divisible=False,
            )
        )

    def weights(self) -> Weights:
        """Run the plan for Y and for N.

        The engines give d ln Z, which does not exist where Z is zero. So if Y is zero, the run is repeated
        for Y + FAINT · N, and a derivative that is only of the order of FAINT · dN is taken to be zero. The
        same goes for N.
        """
        self._pipeline.afford(self.compiled)
        sides = [self._marks, 1 - self._marks]
        runs = [self._run(sides[0], keep_buffers=True), self._run(sides[1])]
        log_z = np.array([run.log_z for run in runs])
        total = float(np.logaddexp(*log_z))
        if total == -math.inf:
            raise self._pipeline.checker.refuse_all()
        slopes = [run.gradients + (run.log_z - total) for run in runs]
        for k in np.flatnonzero(log_z == -np.inf).tolist():  # see FAINT
            faint = self._run(sides[k] + FAINT * sides[1 - k])
            slope = faint.gradients + (faint.log_z - total)
            slopes[k] = np.where(slope > slopes[1 - k] + math.log(1000 * FAINT), slope, -np.inf)
        shares = np.exp(log_z - total)
        beliefs = sum(
            share * run.beliefs[: self._cells] for share, run in zip(shares, runs, strict=True) if share
        )
        log_yes, log_no = (-float(np.logaddexp(0, log_z[1 - k] - log_z[k])) for k in (0, 1))
        return Weights(log_yes, log_no, slopes[0], slopes[1], self._scale, np.asarray(beliefs))

    def measured(self, now: Values) -> tuple[Floats, Floats]:
        """Return the derivative of the goal's value by each cell, and its margin, from an approximate plan.

        With y = P(goal) it is scale · y (1 - y) (d ln Y - d ln N). `now` gives y, and its margin.
        """
        self._pipeline.afford(self.compiled)
        yes, no = self._run(self._marks), self._run(1 - self._marks)
        if yes.impossible or no.impossible:
            return np.zeros(len(self._probs)), np.zeros(len(self._probs))
        prob, unsure = now.value.item() / self._scale, now.margin.item() / self._scale
        variance = prob * (now.rest.item() if np.isfinite(now.rest).all() else 1 - prob)
        gap, margins = np.exp(yes.gradients) - np.exp(no.gradients), np.zeros(len(self._probs))
        for run in (yes, no):
            self._pipeline.total.absorb(run, counts=False)
            margins += np.exp(run.gradient_margins) if len(run.gradient_margins) else 0.0
        margins = min(variance + unsure, 1 / 4) * margins + unsure * np.abs(gap)
        return self._scale * variance * gap, self._scale * margins

    def _run(self, likelihoods: Floats, keep_buffers: bool = False) -> Solution:
        """Run with these likelihoods on the goal. Buffers that are kept spare the next run fresh memory."""
        if len(parts := self.compiled.parts) == 1:
            parts[0].program.keep_buffers(keep_buffers)
        probs = self._probs.copy()
        probs[-len(likelihoods) :] = likelihoods
        solution = self.compiled.run(probs)
        self._pipeline.total.exact &= solution.exact
        if solution.impossible:
            solution.gradients = np.full(len(probs), -np.inf)
        return solution


def _anchor(network: GroundNetwork, places: Ints) -> Ints:
    """Return outputs that keep the planner from pruning the goal away: its factor and, if the goal is
    observed and so cut off from that factor, the goal itself."""
    return np.append(len(network) - 1, places[editing.observed(network)[places]])


def _counted(
    network: GroundNetwork, places: Ints, marks: Floats, exact: bool
) -> tuple[GroundNetwork, Ints, float]:
    """Add a variable T for which the expected number in the marked states is scale · P(T = 1). Return the
    network, T's place and the scale."""
    sizes = network.sizes[places]
    kind, first = factorize(network.variables.attribute[places])
    up = expectation.unit(exact) * marks[ranges(offsets(sizes)[first], sizes[first])]
    network, indicators = editing.with_variables(network, np.full(len(places), 2), places)
    network, tables = editing.with_tables(network, 2 * sizes[first], np.column_stack([1 - up, up]).ravel())
    network = editing.with_families(
        network, indicators, tables[kind], editing.arcs_between(places, indicators)
    )
    network, total, scale = expectation.with_totals(network, indicators, 2, 0 * indicators, places[:1], exact)
    return network, total, float(scale[0])


@dataclass(frozen=True, eq=False)
class _Set(Generic[Made]):
    """Some candidates, with their plan if they have one."""

    rows: Ints
    compiled: CompiledQuery | None = None
    made: Made | None = None

    @property
    def seconds(self) -> float:
        """The estimated time of its plan, or zero if that is so narrow that halving cannot help."""
        if self.compiled is None:
            return math.inf
        return self.compiled.cost.seconds * (self.compiled.cost.largest > WIDE_TABLE)


def in_sets(
    settings: Settings, every: Ints, plan: Callable[[Ints, Settings], tuple[CompiledQuery, Made]]
) -> Iterator[tuple[Ints, Made]]:
    """Divide the candidates into sets that each have an affordable exact plan, and yield each with its plan.

    `plan` compiles a query for some of `every` candidate, and its second result is what is yielded. Each
    candidate can widen the plan, so a set is halved while it is too wide, or its halves take under half as
    long. The work is refused if a single candidate is too wide, or once the sets so far show that all would
    take too long.
    """
    settings, spent, done = replace(settings, approximate=False), Cost(), 0

    def attempt(rows: Ints) -> _Set[Made]:
        try:
            compiled, made = plan(rows, settings)
            if compiled.refusal:
                raise Refused(compiled.refusal)
        except Refused:
            if len(rows) < 2:
                raise
            return _Set(rows)
        return _Set(rows, compiled, made)

    pending = [attempt(every)]
    if pending[0].compiled is None:
        single = attempt(every[:1]).compiled
        if single and all(part.elimination for part in single.parts):
            # A decision diagram that fails costs seconds, and would do so for each half.
            settings = settings.without("diagram")
    while pending:
        some = pending.pop()
        if some.seconds > 1 and len(some.rows) > 1:
            halves = [attempt(half) for half in np.array_split(some.rows, 2)[::-1]]
            if some.compiled is None or sum(half.seconds for half in halves) < some.seconds / 2:
                pending += halves
                continue
        assert some.compiled and some.made is not None
        spent, done = spent + some.compiled.cost, done + len(some.rows)
        limit, whole = (
            settings.budget.seconds_for(spent.variables),
            spent.times(len(every) / max(done, 1)),
        )
        if done < len(every) and spent.seconds > TRIAL_SHARE * limit and whole.seconds > limit:
            raise Refused(TooWide(replace(whole, variables=spent.variables)))
        yield some.rows, some.made
