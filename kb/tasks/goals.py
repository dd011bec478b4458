"""A goal: a variable in a state, or the number of a class's instances that are in it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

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
from prmkb.causal.interventions import Interventions
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError, refuse
from prmkb.graph.factors import normalised
from prmkb.graph.network import GroundNetwork, Variables
from prmkb.inference.cost import TooWide
from prmkb.inference.subproblem import Refused
from prmkb.results.listings import names_of
from prmkb.results.rankings import Goal
from prmkb.store.catalog.names import readings_of, resolve, split_time
from prmkb.store.catalog.steps import step_of
from prmkb.store.evidence.meanings import decode, has_no_states
from prmkb.store.evidence.stated_findings import stated_value
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.goal_values import Values

Stated = str | Mapping[str, Any]
"""`TARGET=STATE`, `TARGET=a|b`, or a mapping from a target to its state."""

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
        hint = "write TARGET=STATE, as in 'Rack[1].dark=true'. For a number, see `plot --effects`."
        raise PrmkbError(f"{stated!r} is not a variable with a state", hint=hint)
    cuts: list[tuple[str, Any]] = [(stated[:k].strip(), stated[k + 1 :].strip()) for k in signs]
    if not needs_state:
        cuts.append((stated, None))
    if not signs or (len(signs) == 1 and "]" not in stated[signs[0] :]):
        return cuts[0]
    return cuts[int(resolve(snapshot.database, snapshot.catalog, [name for name, _ in cuts]).known.argmax())]


def states_of(snapshot: Snapshot, attributes: Ints, name: str, state: Any) -> Floats:
    """Return the *marks* of a state for a variable of each of some attributes, one after another: a one for
    each state that is meant, and a zero for each other."""
    kind, first = factorize(attributes)
    sizes = snapshot.catalog.attribute_states[attributes[first]]
    marks = [np.zeros(0)]
    for attribute in attributes[first].tolist():
        if snapshot.catalog.attribute_numeric[attribute]:
            raise has_no_states(name)
        (meaning,) = decode(snapshot.catalog.type_of(attribute), [state or ""], name)
        if meaning.problem:
            refuse([meaning.problem])
        elif isinstance(state, tuple):
            raise PrmkbError(f"{name} needs a state here, and not likelihoods")
        marks.append(np.array(meaning.likelihoods))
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
        pipeline.check(solves_targets=False)

    def goal(self, now: Values) -> Goal:
        totals = self.pipeline.totals
        return Goal(
            self.text, self.counts, now.value.item(), totals.exact, now.margin.item(), totals.converged
        )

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
    if queries > MAX_QUERIES:
        hint = "this happens for an approximation, and where a policy may change. Ask about fewer."
        raise PrmkbError(f"each of {queries // 2:,} candidates needs a query of its own", hint=hint)
    settings = (
        pipeline.settings.for_share(1 / queries) if pipeline.settings.approximate else pipeline.settings
    )
    if before:
        scenario = interventions.stage(network, settings, watched=places, asked=NO_INTS)
        outputs = places
    else:
        scenario = interventions.stage(network, settings, asked=places)
        outputs = scenario.after[places]
    scenario = interventions.followed(scenario, settings, outputs)
    needed = np.append(outputs, distinct(scenario.then.variable))  # so that impossible ones are noticed
    plan = pipeline.prepare(scenario.network, needed, share=1 / queries)
    seconds = queries * plan.cost.seconds
    limit = pipeline.query.settings.budget.seconds_for(plan.cost.variables)
    if not settings.approximate and queries > 1 and seconds > limit:
        raise Refused(TooWide(replace(plan.cost, seconds=seconds)))
    solution, sizes = plan.run(), scenario.network.sizes[outputs]
    if not scenario.exact:
        solution = solution.in_doubt()
    margins = solution.every_margin[: sizes.sum()]
    if solution.impossible:
        return np.full(sizes.sum(), np.nan), margins
    pipeline.totals.add(solution, counts=False)
    return normalised(solution.beliefs[: sizes.sum()], sizes), margins
