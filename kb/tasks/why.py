"""`why`: what each finding does to a goal, and how well the others foretell it.

A finding on X is a factor λ(x), and Z = Σ λ(x) · dZ/dλ(x). To leave it out is to set λ to one, which gives Z'
= Σ dZ/dλ(x). So one reverse pass leaves out each finding in turn. P(finding | the others) is Z / Z', and the
goal's value without it is Y' / (Y' + N'), with Y and N as in `goals.py`.
"""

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
    owners,
    ranges,
    run_starts,
)
from prmkb.engine.acting import Scene
from prmkb.engine.compiled import CompiledQuery
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.planner import compile_query
from prmkb.graph.factors import Scopes, finite, log, rescaled
from prmkb.graph.findings import Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Refused, Subproblem
from prmkb.results.answers import labels_of, names_of
from prmkb.results.rankings import Reasons, Surprises
from prmkb.store import evidence
from prmkb.tasks.goals import GoalPlan, Question, in_sets, posteriors

ROUNDING = 1e-13


@dataclass(eq=False)
class _Evidence:
    """The findings of a network, first those about the world before the action and then those of `then`."""

    pipeline: Pipeline
    ground: GroundNetwork
    scene: Scene
    place: Ints
    """In the scene, of each one's variable."""
    is_then: Bools

    @staticmethod
    def of(pipeline: Pipeline, ground: GroundNetwork) -> "_Evidence":
        watched = distinct(ground.findings.variable)
        scene = pipeline.acting.stage(ground, pipeline.settings, watched)
        before, after = distinct(scene.evidence.variable), distinct(scene.then.variable)
        place = np.append(before, after)
        return _Evidence(pipeline, ground, scene, place, np.arange(len(place)) >= len(before))

    def only(self, rows: Ints | Bools) -> "_Evidence":
        return replace(self, place=self.place[rows], is_then=self.is_then[rows])

    @property
    def stored_place(self) -> Ints:
        """The place of each one's variable in the stored network."""
        return self.scene.before[self.place]

    def _sides(self) -> list[tuple[Findings, Ints]]:
        """Return all the findings before the action, and all after it, each with the places of these."""
        return [(self.scene.evidence, self.place[~self.is_then]), (self.scene.then, self.place[self.is_then])]

    def likelihoods(self) -> Floats:
        """Return the λ of each finding, one after another."""
        sizes = self.scene.network.sizes
        return np.concatenate(
            [findings.likelihoods(places, sizes[places]) for findings, places in self._sides()]
        )

    def opened(self) -> tuple[GroundNetwork, range, slice]:
        """Return the network with a factor λ in place of each finding, and the tables and cells of those.

        The variables are then not sliced out, so there is a derivative for each of their states.
        """
        network = self.scene.observing(
            *(rest[~among(rest.variable, places)] for rest, places in self._sides())
        )
        first, start = len(network.tables.cpt), len(network.tables.probs)
        network = network.with_slots(Scopes.singletons(self.place))
        network.tables.probs[start:] = self.likelihoods()
        return network, range(first, len(network.tables.cpt)), slice(start, len(network.tables.probs))

    def texts(self) -> Texts:
        """Write them as users type them."""
        snapshot, variables = self.pipeline.snapshot, self.ground.variables[self.stored_place]
        sizes, weights = self.scene.network.sizes[self.place], self.likelihoods()
        stated = Findings(np.arange(len(sizes)).repeat(sizes), ranges(0, sizes), weights)[weights > 0]
        first = run_starts(stated.variable)
        values = "=" + labels_of(snapshot, variables.attribute, stated.state[first])
        odd = distinct(stated.variable[~stated.hard | (stated.weight != 1)])
        values[odd] = evidence.values(snapshot.catalog, stated.on(odd), variables.attribute[odd])
        return np.where(self.is_then, "then ", "").astype(object) + names_of(snapshot, variables) + values

    def each_left_out(self, question: Question | None) -> Floats:
        """Return rows of (without, its margin, expected, its margin), from queries without each finding."""
        pipeline, found, queries = self.pipeline, np.zeros((len(self.place), 4)), 2 * len(self.place) + 1
        for k, place in enumerate(self.stored_place[:, None]):
            ground, acting = self.ground, pipeline.acting
            if self.is_then[k]:
                acting = replace(
                    acting, then=acting.then[acting.then.variable != ground.variables.variable[place]]
                )
            else:
                ground = ground.observing(ground.findings[ground.findings.variable != place])
            if question:
                found[k, :2] = question.by_query(ground, acting, queries)
            own = posteriors(pipeline, ground, acting, place, queries, before=not self.is_then[k])
            found[k, 2:] = (np.array(own) * self.only(np.array([k])).likelihoods()).sum(axis=1)
        return found


def why(question: Question) -> Reasons:
    """Return the findings that bear on a goal, each with `without`, `weight` and `expected`.

    A class's number is a sum over chunks, of which a finding changes one. So `without` is kept as a
    difference until the whole sum is known.
    """
    pipeline, value, margin, parts = question.pipeline, 0.0, 0.0, []
    for ground in pipeline.networks(question.components):
        stated, (places, marks) = _Evidence.of(pipeline, ground), question.within(ground)
        places = stated.scene.after[places]
        stated = stated.only(_bearing_on(pipeline, stated.scene.network, places)[stated.place])
        here, own_margin, found = _weighed(question, stated, places, marks)
        found[0] -= here * question.counts
        value, margin = value + here, margin + own_margin
        parts.append((stated.texts(), *found, stated.ground.variables.variable[stated.stored_place]))
    texts, without, weight, expected, margins, keys = map(np.concatenate, zip(*parts, strict=True))
    without = (without + value * question.counts).clip(min=0)
    shown = margins + margin * question.counts if pipeline.query.is_inexact else None
    return Reasons.ranked(question.goal(value, margin), texts, without, weight, expected, shown, keys)


def _bearing_on(pipeline: Pipeline, network: GroundNetwork, goals: Ints) -> Bools:
    """Mark the variables whose findings could change the goal: those in a table that the goal needs.

    If it depends on a policy, so are the tables that the choice of that policy needs.
    """
    counted = network.relevant(goals, need_log_z=False)
    if pipeline.acting.depends_on_policies(network, goals).any():
        counted = network.relevant(np.append(goals, pipeline.acting.for_policies(network, goals)), True)
        label = network.components(counted)
        counted &= network.mark(label[goals])[label]
    return counted | network.mark(network.arcs.parent[counted[network.arcs.child]])


def _weighed(
    question: Question, stated: _Evidence, places: Ints, marks: Floats
) -> tuple[float, float, Floats]:
    """Return the goal's value, its margin, and rows of `without`, `weight`, `expected` and margins.

    Each finding needs a query of its own in an approximation, and where a policy may change without it.
    """
    pipeline = question.pipeline
    if pipeline.acting.depends_on_policies(stated.scene.network, np.append(places, stated.place)).any():
        return _by_queries(question, stated)
    try:
        return _by_adjoint(question, stated, places, marks)
    except Refused:
        if not pipeline.settings.approximate:
            raise
        return _by_queries(question, stated)


def _by_adjoint(
    question: Question, stated: _Evidence, places: Ints, marks: Floats
) -> tuple[float, float, Floats]:
    """Do as `_weighed`, from the derivatives of Y and N by each λ."""

    def plan(rows: Ints, settings: Settings) -> tuple[CompiledQuery, tuple[GoalPlan, slice]]:
        network, tables, cells = stated.only(rows).opened()
        goal_plan = GoalPlan(question, settings, network, places, marks, tables)
        return goal_plan.compiled, (goal_plan, cells)

    found, value = np.zeros((4, len(stated.place))), 0.0
    for rows, (goal_plan, cells) in in_sets(question.pipeline.settings, np.arange(len(stated.place)), plan):
        weights, sizes = goal_plan.weights(), stated.scene.network.sizes[stated.place[rows]]
        yes, no = _log_sums(weights.by_yes[cells], sizes), _log_sums(weights.by_no[cells], sizes)
        value, without = weights.value, weights.value_of(yes, no)
        weight = (
            value - without if question.counts else _difference(weights.log_yes - weights.log_no, yes - no)
        )
        weight[np.abs(weight) < ROUNDING * (value if question.counts else 1)] = 0
        found[:3, rows] = without, weight, np.exp(-np.logaddexp(yes, no))
    return value, 0.0, found


def _by_queries(question: Question, stated: _Evidence) -> tuple[float, float, Floats]:
    """Do as `_weighed`, from two queries for each finding."""
    value, margin = question.by_query(stated.ground, question.pipeline.acting, 2 * len(stated.place) + 1)
    without, margins, expected, more = stated.each_left_out(question).T
    now, others = (log(np.asarray(p)) - log((1 - np.asarray(p)).clip(min=0)) for p in (value, without))
    weight = value - without if question.counts else _difference(float(now), others)
    return value, margin, np.array([without, weight, expected, np.maximum(margins, more)])


def _difference(log_odds: float, without: Floats) -> Floats:
    """Return the log odds less those `without` each finding. Equal infinities give zero, and not NaN."""
    return np.subtract(log_odds, without, out=np.zeros(len(without)), where=without != log_odds)


def surprises(pipeline: Pipeline) -> Surprises:
    """Return every finding with its probability given all the others."""
    pipeline.check(planning=False, looks=False)
    parts = [(np.zeros(0, object), np.zeros(0), np.zeros(0))]
    for ground in pipeline.networks():
        stated = _Evidence.of(pipeline, ground)
        if not len(stated.place):
            continue
        pipeline.followed(stated.scene, NO_INTS, need_log_z=True)  # which refuses findings after a decision
        expected, margins = np.zeros((2, len(stated.place)))
        try:
            sets = in_sets(pipeline.settings, np.arange(len(stated.place)), partial(_plan, stated))
            for rows, (compiled, cells) in sets:
                pipeline.afford(compiled)
                slopes = pipeline.note(compiled.run()).gradients[cells]
                expected[rows] = np.exp(-_log_sums(slopes, stated.scene.network.sizes[stated.place[rows]]))
        except Refused:
            if not pipeline.settings.approximate:
                raise
            expected, margins = stated.each_left_out(None).T[2:]
        parts.append((stated.texts(), expected, margins))
    texts, expected, margins = map(np.concatenate, zip(*parts, strict=True))
    return Surprises.ranked(
        texts, expected, margins if pipeline.query.is_inexact else None, pipeline.total.exact
    )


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
