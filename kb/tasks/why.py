"""`why`: what each finding does to a goal, and how well the others foretell it.

A finding on X is a factor λ(x), and Z = Σ λ(x) · dZ/dλ(x). To leave it out is to set λ to one, which gives Z'
= Σ dZ/dλ(x). So one reverse pass leaves out each finding in turn. P(finding | the others) is Z / Z', and the
goal's value without it is Y' / (Y' + N'), with Y and N as in `goals.py`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    Texts,
    among,
    distinct,
    float_totals,
    offsets,
    owners,
    ranges,
    run_starts,
)
from prmkb.causal.interventions import Interventions, Scenario
from prmkb.engine.pipeline import Pipeline
from prmkb.graph.factors import Scopes, finite, log, rescaled
from prmkb.graph.findings import Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference.problem import WIDE_MARGIN
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Refused, Subproblem
from prmkb.planning.compiled import CompiledQuery
from prmkb.planning.planner import compile_query
from prmkb.results.answers import labels_of, names_of
from prmkb.results.rankings import Reasons, Surprises
from prmkb.store.evidence import stored_findings
from prmkb.tasks.goal_values import Values
from prmkb.tasks.goals import GoalPlan, Question, in_sets, posteriors

ROUNDING = 1e-13


@dataclass(eq=False)
class _Evidence:
    """The findings of a network, first those about the world before the action and then those of `then`."""

    pipeline: Pipeline
    ground: GroundNetwork
    scenario: Scenario
    place: Ints
    """In the scenario, of each one's variable."""
    is_then: Bools

    @staticmethod
    def of(pipeline: Pipeline, ground: GroundNetwork) -> "_Evidence":
        watched = distinct(ground.findings.variable)
        goals = ground.places(pipeline.listed[1])
        scenario = pipeline.interventions.stage(ground, pipeline.settings, watched, asked=goals[goals >= 0])
        before, after = distinct(scenario.evidence.variable), distinct(scenario.then.variable)
        place = np.append(before, after)
        return _Evidence(pipeline, ground, scenario, place, np.arange(len(place)) >= len(before))

    def only(self, rows: Ints | Bools) -> "_Evidence":
        return replace(self, place=self.place[rows], is_then=self.is_then[rows])

    @property
    def stored_place(self) -> Ints:
        """The place of each one's variable in the stored network."""
        return self.scenario.before[self.place]

    def _sides(self) -> list[tuple[Findings, Ints]]:
        """Return all the findings before the action, and all after it, each with the places of these."""
        return [
            (self.scenario.evidence, self.place[~self.is_then]),
            (self.scenario.then, self.place[self.is_then]),
        ]

    def likelihoods(self) -> Floats:
        """Return the λ of each finding, one after another."""
        sizes = self.scenario.network.sizes
        return np.concatenate(
            [findings.likelihoods(places, sizes[places]) for findings, places in self._sides()]
        )

    def opened(self) -> tuple[GroundNetwork, range, slice]:
        """Return the network with a factor λ in place of each finding, and the tables and cells of those.

        The variables are then not sliced out, so there is a derivative for each of their states.
        """
        network = self.scenario.observing(
            *(rest[~among(rest.variable, places)] for rest, places in self._sides())
        )
        first, start = len(network.tables.cpt), len(network.tables.probs)
        network = network.with_slots(Scopes.singletons(self.place))
        network.tables.probs[start:] = self.likelihoods()
        return network, range(first, len(network.tables.cpt)), slice(start, len(network.tables.probs))

    def texts(self) -> Texts:
        """Write them as users type them."""
        snapshot, variables = self.pipeline.snapshot, self.ground.variables[self.stored_place]
        sizes, weights = self.scenario.network.sizes[self.place], self.likelihoods()
        stated = Findings(np.arange(len(sizes)).repeat(sizes), ranges(0, sizes), weights)[weights > 0]
        first = run_starts(stated.variable)
        values = "=" + labels_of(snapshot, variables.attribute, stated.state[first])
        odd = distinct(stated.variable[~stated.hard | (stated.weight != 1)])
        values[odd] = stored_findings.values(snapshot.catalog, stated.on(odd), variables.attribute[odd])
        return np.where(self.is_then, "then ", "").astype(object) + names_of(snapshot, variables) + values

    def scaled(self, expected: Floats) -> Floats:
        """Turn E[λ] of each finding into its probability: a likelihood over one is first scaled to one."""
        opens = offsets(self.scenario.network.sizes[self.place])[:-1]
        return (
            expected / np.maximum.reduceat(self.likelihoods(), opens).clip(min=1) if len(opens) else expected
        )

    def each_left_out(self) -> Iterator[tuple[GroundNetwork, Interventions]]:
        """Yield what to query in order to leave out each finding in turn."""
        interventions, ground = self.pipeline.interventions, self.ground
        for place, is_then in zip(self.stored_place.tolist(), self.is_then.tolist(), strict=True):
            if is_then:
                then = interventions.then[interventions.then.variable != ground.variables.variable[place]]
                yield ground, replace(interventions, then=then)
            else:
                yield ground.observing(ground.findings[ground.findings.variable != place]), interventions

    def expected_by_queries(self, queries: int) -> tuple[Floats, Floats]:
        """Return P(finding | the others) and its margin for each, from one of so many `queries` for each."""
        expected, margins = np.zeros((2, len(self.place)))
        for k, (ground, interventions) in enumerate(self.each_left_out()):
            one = self.only(np.array([k]))
            found = posteriors(
                self.pipeline, ground, interventions, one.stored_place, queries, not self.is_then[k]
            )
            expected[k], margins[k] = (np.array(found) * one.likelihoods()).sum(axis=1)
        return self.scaled(expected), self.scaled(margins)


@dataclass(frozen=True, eq=False)
class _Weighed:
    """The goal's value within one network, and a row for each finding that bears on it."""

    now: Values
    without: Values
    weight: Floats
    expected: Floats
    margin: Floats
    """Of the weight and of `expected`, whichever is wider."""


def why(question: Question) -> Reasons:
    """Return the findings that bear on a goal, each with `without`, `weight` and `expected`.

    A class's number is a sum over chunks, of which a finding changes one.
    """
    pipeline, parts, texts, keys = question.pipeline, list[_Weighed](), [], []
    for ground in pipeline.networks(question.components):
        stated, (places, marks) = _Evidence.of(pipeline, ground), question.within(ground)
        places = stated.scenario.after[places]
        stated = stated.only(_bearing_on(pipeline, stated.scenario.network, places)[stated.place])
        parts.append(_weighed(question, stated, places, marks))
        texts.append(stated.texts())
        keys.append(stated.ground.variables.variable[stated.stored_place])
    now = Values.joined([part.now for part in parts]).total()
    without = Values.joined([part.without.within(part.now, now) for part in parts])
    margins = np.maximum(np.concatenate([part.margin for part in parts]), without.margin)
    if not question.counts:
        pipeline.total.converged &= bool((margins <= WIDE_MARGIN).all())
    return Reasons.ranked(
        question.goal(now),
        np.concatenate(texts),
        without.value,
        np.concatenate([part.weight for part in parts]),
        np.concatenate([part.expected for part in parts]),
        margins if pipeline.query.is_inexact else None,
        np.concatenate(keys),
    )


def _bearing_on(pipeline: Pipeline, network: GroundNetwork, goals: Ints) -> Bools:
    """Mark the variables whose findings could change the goal: those in a table that the goal needs.

    If it depends on a policy, so are the tables that the choice of that policy needs.
    """
    counted = network.relevant(goals, need_log_z=False)
    if pipeline.interventions.depends_on_policies(network, goals).any():
        counted = network.relevant(
            np.append(goals, pipeline.interventions.for_policies(network, goals)), True
        )
        label = network.components(counted)
        counted &= network.mark(label[goals])[label]
    return counted | network.mark(network.arcs.parent[counted[network.arcs.child]])


def _weighed(question: Question, stated: _Evidence, places: Ints, marks: Floats) -> _Weighed:
    """Each finding needs a query of its own in an approximation, and where a policy may change without it."""
    pipeline = question.pipeline
    if pipeline.interventions.depends_on_policies(
        stated.scenario.network, np.append(places, stated.place)
    ).any():
        return _by_queries(question, stated)
    try:
        return _by_adjoint(question, stated, places, marks)
    except Refused:
        if not pipeline.settings.approximate:
            raise
        return _by_queries(question, stated)


def _by_adjoint(question: Question, stated: _Evidence, places: Ints, marks: Floats) -> _Weighed:
    """Do as `_weighed`, from the derivatives of Y and N by each λ."""

    def plan(rows: Ints, settings: Settings) -> tuple[CompiledQuery, tuple[GoalPlan, slice]]:
        network, tables, cells = stated.only(rows).opened()
        goal_plan = GoalPlan(question, settings, network, places, marks, tables)
        return goal_plan.compiled, (goal_plan, cells)

    (weight, expected, zeros), without = np.zeros((3, len(stated.place))), None
    for rows, (goal_plan, cells) in in_sets(question.pipeline.settings, np.arange(len(stated.place)), plan):
        weights, sizes = goal_plan.weights(), stated.scenario.network.sizes[stated.place[rows]]
        yes, no = _log_sums(weights.by_yes[cells], sizes), _log_sums(weights.by_no[cells], sizes)
        now = question.values(weights.value, weights.rest)
        without = without or now.repeated(len(stated.place))
        without[rows], expected[rows] = (
            question.values(*weights.value_of(yes, no)),
            np.exp(-np.logaddexp(yes, no)),
        )
        if question.counts:
            weight[rows] = now.minus(without[rows], ROUNDING)
        else:
            weight[rows] = _difference(weights.log_yes - weights.log_no, yes - no)
    assert without
    return _Weighed(now, without, weight, stated.scaled(expected), zeros)


def _by_queries(question: Question, stated: _Evidence) -> _Weighed:
    """Do as `_weighed`, from two queries for each finding."""
    queries = 2 * len(stated.place) + 1
    now = question.by_query(stated.ground, question.pipeline.interventions, queries)
    each = [
        question.by_query(ground, interventions, queries) for ground, interventions in stated.each_left_out()
    ]
    without, (expected, margin) = Values.joined([now.repeated(0), *each]), stated.expected_by_queries(queries)
    if question.counts:
        weight, own = now.minus(without, ROUNDING), now.margin + without.margin
    else:
        weight = _difference(now.log_odds.item(), without.log_odds)
        own = now.log_odds_margin + without.log_odds_margin
    return _Weighed(now, without, weight, expected, np.maximum(margin, own))


def _difference(log_odds: float, without: Floats) -> Floats:
    """Return the log odds less those `without` each finding. Equal infinities give zero, and not NaN."""
    weights = np.subtract(log_odds, without, out=np.zeros(len(without)), where=without != log_odds)
    return np.where(np.abs(weights) < ROUNDING, 0.0, weights)


def surprises(pipeline: Pipeline) -> Surprises:
    """Return every finding with its probability given all the others."""
    pipeline.check(planning=False, looks=False)
    parts = [(np.zeros(0, object), np.zeros(0), np.zeros(0))]
    for ground in pipeline.networks():
        stated = _Evidence.of(pipeline, ground)
        if not len(stated.place):
            continue
        pipeline.followed(
            stated.scenario, NO_INTS, need_log_z=True
        )  # which refuses findings after a decision
        expected, margins = np.zeros((2, len(stated.place)))
        try:
            sets = in_sets(pipeline.settings, np.arange(len(stated.place)), partial(_plan, stated))
            for rows, (compiled, cells) in sets:
                pipeline.afford(compiled)
                slopes = pipeline.note(compiled.run()).gradients[cells]
                expected[rows] = np.exp(-_log_sums(slopes, stated.scenario.network.sizes[stated.place[rows]]))
            expected = stated.scaled(expected)
        except Refused:
            if not pipeline.settings.approximate:
                raise
            expected, margins = stated.expected_by_queries(len(stated.place))
        parts.append((stated.texts(), expected, margins))
    texts, expected, margins = map(np.concatenate, zip(*parts, strict=True))
    return Surprises.ranked(texts, expected, margins if pipeline.query.is_inexact else None, pipeline.total)


def _plan(
    stated: _Evidence, rows: Ints, settings: Settings
) -> tuple[CompiledQuery, tuple[CompiledQuery, slice]]:
    """Plan for the derivatives of Z by some of the findings, in the form that `in_sets` takes."""
    network, tables, cells = stated.only(rows).opened()
    compiled = compile_query(Subproblem(network, settings, varying=tables, wanted=tables))
    return compiled, (compiled, cells)


def _log_sums(logs: Floats, cells: Ints) -> Floats:
    """Return ln Σ exp over each of some joined tables."""
    shifted, peaks = rescaled(logs, cells)
    return log(float_totals(owners(cells), np.exp(shifted), len(cells))) + finite(peaks)
