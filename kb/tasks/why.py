"""`why`: what each finding does to a goal, and how well the others foretell it.

A finding on X is a factor λ(x), and Z = Σ λ(x) · dZ/dλ(x). To leave it out is to set λ to one, which gives Z'
= Σ dZ/dλ(x). So one reverse pass leaves out each finding in turn. P(finding | the others) is Z / Z', and the
goal's value without it is Y' / (Y' + N'), with Y and N as in `goal_plans.py`.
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
    offsets,
    ranges,
    run_starts,
)
from prmkb.base.frozen import frozen
from prmkb.causal.interventions import Interventions, Scenario
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.graph.factors import Scopes
from prmkb.graph.findings import Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference.problem import WIDE_MARGIN
from prmkb.inference.settings import Settings
from prmkb.results.listings import labels_of, names_of
from prmkb.results.rankings import Reasons, Surprises
from prmkb.store.evidence import stored_findings
from prmkb.tasks.candidates import Changes, in_sets, log_sums, over_all_chunks, weigh
from prmkb.tasks.goal_plans import GoalPlan, Opened
from prmkb.tasks.goal_values import Values
from prmkb.tasks.goals import Question, posteriors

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
        before = distinct(scenario.evidence.variable)
        after = distinct(scenario.then.variable)
        place = np.append(before, after)
        return _Evidence(pipeline, ground, scenario, place, np.arange(len(place)) >= len(before))

    def only(self, rows: Ints | Bools) -> "_Evidence":
        return replace(self, place=self.place[rows], is_then=self.is_then[rows])

    @property
    def stored_place(self) -> Ints:
        """The place of each one's variable in the stored network."""
        return self.scenario.before[self.place]

    @property
    def keys(self) -> Ints:
        return self.ground.variables.variable[self.stored_place]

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

    def opened(self) -> tuple[GroundNetwork, Opened]:
        """Return the network without these findings, and their likelihoods."""
        others = (findings[~among(findings.variable, places)] for findings, places in self._sides())
        return self.scenario.observing(*others), Opened(self.place, self.likelihoods())

    def cells_in(self, plan: Plan) -> Scopes:
        """Return the cells of each one's likelihood, in a plan that has them as `findings`."""
        cells = plan.cells_of("findings")
        return Scopes(offsets(self.scenario.network.sizes[self.place]), np.arange(cells.start, cells.stop))

    def texts(self) -> Texts:
        """Write them as users type them."""
        snapshot, variables = self.pipeline.snapshot, self.ground.variables[self.stored_place]
        sizes, weights = self.scenario.network.sizes[self.place], self.likelihoods()
        stated = Findings(np.arange(len(sizes)).repeat(sizes), ranges(0, sizes), weights)[weights > 0]
        first = run_starts(stated.variable)
        values = "=" + labels_of(snapshot, variables.attribute, stated.state[first])
        odd = distinct(stated.variable[~stated.hard | (stated.weight != 1)])
        if snapshot.catalog.has_numeric:
            stated.measurement = self._measurements()[stated.variable]
            odd = np.union1d(odd, np.flatnonzero(snapshot.catalog.attribute_numeric[variables.attribute]))
        values[odd] = stored_findings.values(snapshot.catalog, stated.on(odd), variables.attribute[odd])
        return np.where(self.is_then, "then ", "").astype(object) + names_of(snapshot, variables) + values

    def _measurements(self) -> Floats:
        """Return the number that each was given as, or NaN."""
        before = self.pipeline.measurements(after_action=False).values(self.keys)
        after = self.pipeline.measurements(after_action=True).values(self.keys)
        return np.where(self.is_then, after, before)

    def scaled(self, expected: Floats) -> Floats:
        """Turn E[λ] of each finding into its probability: a likelihood over one is first scaled to one.

        The density of a normal attribute becomes a share of the highest that any of its rows has.
        """
        opens = offsets(self.scenario.network.sizes[self.place])[:-1]
        if not len(opens):
            return expected
        highest = np.maximum.reduceat(self.likelihoods(), opens)
        scaled = expected / highest.clip(min=1)
        if self.pipeline.snapshot.catalog.has_numeric:
            measurements, values = self.pipeline.measurements(), self._measurements()
            variables = self.ground.variables[self.stored_place]
            for attribute, rows in measurements.by_attribute(variables):
                rows = rows[~np.isnan(values[rows])]
                components = measurements.components(attribute, variables[rows])
                logs = components.log_densities(values[rows]).max(axis=1)
                if components.family == "normal":
                    logs -= components.log_peaks.max(axis=1)
                scaled[rows] = expected[rows] / highest[rows] * np.exp(logs)
        return scaled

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


@frozen(eq=False)
class _Reasons:
    """The goal's value within one network, and a row for each finding that bears on it."""

    now: Values
    text: Texts
    key: Ints
    without: Values
    weight: Floats
    expected: Floats
    margin: Floats
    """Of the weight and of `expected`, whichever is wider."""


def why(question: Question) -> Reasons:
    """Return the findings that bear on a goal, each with `without`, `weight` and `expected`."""
    pipeline, parts = question.pipeline, list[_Reasons]()
    for ground in pipeline.networks(question.components):
        stated, (places, marks) = _Evidence.of(pipeline, ground), question.within(ground)
        places = stated.scenario.after[places]
        stated = stated.only(_bearing_on(pipeline, stated.scenario.network, places)[stated.place])
        found = _weighed(question, stated, places, marks)
        if pipeline.snapshot.catalog.has_fixed_inputs and not question.counts:
            found = _with_numbers(question, ground, found)
        parts.append(found)
    now = Values.joined([part.now for part in parts]).total()
    without = over_all_chunks(now, [part.now for part in parts], [part.without for part in parts])
    margins = np.maximum(np.concatenate([part.margin for part in parts]), without.margin)
    if not question.counts:
        pipeline.totals.require_converged((margins <= WIDE_MARGIN).all())
    return Reasons.ranked(
        question.goal(now),
        np.concatenate([part.text for part in parts]),
        without.value,
        np.concatenate([part.weight for part in parts]),
        np.concatenate([part.expected for part in parts]),
        margins if pipeline.query.is_inexact else None,
        np.concatenate([part.key for part in parts]),
    )


def _with_numbers(question: Question, ground: GroundNetwork, found: _Reasons) -> _Reasons:
    """Add a row for each fixed input of the goal's instance that changes the goal. Its `expected` is blank,
    since the model gives it no probability."""
    from prmkb.tasks.fixed_inputs import each_left_out

    if not (inputs := list(each_left_out(question, ground))):
        return found
    interventions = question.pipeline.interventions
    without = Values.joined([question.by_query(each.network, interventions, len(inputs)) for each in inputs])
    weight = _difference(found.now.log_odds.item(), without.log_odds)
    bears = weight != 0
    return _Reasons(
        now=found.now,
        text=np.append(found.text, np.array([each.text for each in inputs], object)[bears]),
        key=np.append(found.key, np.array([each.key for each in inputs])[bears]),
        without=Values.joined([found.without, without[bears]]),
        weight=np.append(found.weight, weight[bears]),
        expected=np.append(found.expected, np.full(bears.sum(), np.nan)),
        margin=np.append(found.margin, (found.now.log_odds_margin + without.log_odds_margin)[bears]),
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


def _weighed(question: Question, stated: _Evidence, places: Ints, marks: Floats) -> _Reasons:
    """Leave out each finding in turn. Each needs a query of its own in an approximation, and where a policy
    may change without it."""
    pipeline, involved = question.pipeline, np.append(places, stated.place)
    if pipeline.interventions.depends_on_policies(stated.scenario.network, involved).any():
        return _by_queries(question, stated)
    return pipeline.exactly_or(
        lambda: _by_derivatives(question, stated, places, marks), lambda: _by_queries(question, stated)
    )


def _by_derivatives(question: Question, stated: _Evidence, places: Ints, marks: Floats) -> _Reasons:
    """Do as `_weighed`, from the derivatives of Y and N by each λ."""

    def prepare(rows: Ints, settings: Settings) -> Changes:
        some = stated.only(rows)
        network, findings = some.opened()
        goal = GoalPlan(question, network, places, marks, by=findings, settings=settings)
        return Changes(goal, some.cells_in(goal.plan))

    count = len(stated.place)
    found = weigh(question, np.ones(count, np.int64), prepare, [np.arange(count)])
    if question.counts:
        weight = found.now.minus(found.changed, ROUNDING)
    else:
        weight = _difference(found.log_odds, found.log_yes - found.log_no)
    expected = stated.scaled(np.exp(-np.logaddexp(found.log_yes, found.log_no)))
    return _Reasons(found.now, stated.texts(), stated.keys, found.changed, weight, expected, np.zeros(count))


def _by_queries(question: Question, stated: _Evidence) -> _Reasons:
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
    return _Reasons(now, stated.texts(), stated.keys, without, weight, expected, np.maximum(margin, own))


def _difference(log_odds: float, without: Floats) -> Floats:
    """Return the log odds less those `without` each finding. Equal infinities give zero, and not NaN."""
    weights = np.subtract(log_odds, without, out=np.zeros(len(without)), where=without != log_odds)
    return np.where(np.abs(weights) < ROUNDING, 0.0, weights)


def surprises(pipeline: Pipeline) -> Surprises:
    """Return every finding with its probability given all the others."""
    pipeline.check(solves_targets=False)
    parts = [(np.zeros(0, object), np.zeros(0), np.zeros(0))]
    for ground in pipeline.networks():
        stated = _Evidence.of(pipeline, ground)
        if not len(stated.place):
            continue
        # This refuses findings after an open decision.
        pipeline.subproblems.followed(stated.scenario, NO_INTS, need_log_z=True)
        expected, margins = pipeline.exactly_or(
            partial(_expected, stated), partial(stated.expected_by_queries, len(stated.place))
        )
        parts.append((stated.texts(), expected, margins))
    texts, expected, margins = map(np.concatenate, zip(*parts, strict=True))
    return Surprises.ranked(texts, expected, margins if pipeline.query.is_inexact else None, pipeline.totals)


@frozen(eq=False)
class _Opened:
    """Some findings, and a plan for the derivatives of Z by their likelihoods."""

    findings: _Evidence
    plan: Plan


def _expected(stated: _Evidence) -> tuple[Floats, Floats]:
    """Return P(finding | the others) = Z / Z' for each finding, and its margin, which is zero."""
    pipeline = stated.pipeline

    def prepare(rows: Ints, settings: Settings) -> _Opened:
        some = stated.only(rows)
        plan = pipeline.prepare(
            some.opened()[0],
            likelihoods={"findings": some.place},
            derivatives="findings",
            need_log_z=True,
            settings=settings,
        )
        return _Opened(some, plan)

    expected = np.zeros(len(stated.place))
    for rows, some in in_sets(pipeline.settings, np.arange(len(stated.place)), prepare):
        solution = pipeline.note(some.plan.run(findings=some.findings.likelihoods()))
        expected[rows] = np.exp(-log_sums(solution.gradients, some.findings.cells_in(some.plan)))
    return stated.scaled(expected), np.zeros(len(expected))
