"""`importance`: the goal's value under each of many actions, each taken alone.

There are three ways to find it. Usually every candidate gets a dial (`engine/twins.py`). The derivatives of Y
and N (`goals.py`) by a dial's state s are their values with that candidate forced to s, so two reverse passes
serve all candidates. Wide logic with findings on its outputs goes to `engine/flips.py` instead. The last
resort is a query for each action, which is needed where a policy may change, and for an approximation.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    distinct,
    factorize,
    factorize_rows,
    offsets,
    ranges,
)
from prmkb.engine import editing
from prmkb.engine.acting import Scene
from prmkb.engine.compiled import CompiledQuery
from prmkb.engine.executors import Executor
from prmkb.engine.flips import are_inputs_of_logic, flips
from prmkb.engine.pipeline import PLANNERS
from prmkb.engine.twins import Twins
from prmkb.errors import ImpossibleEvidenceError, PrmkbError
from prmkb.graph.findings import Findings
from prmkb.graph.network import NO_VARIABLES, GroundNetwork, Variables
from prmkb.inference.choice import QUICK_SEARCH, is_narrow
from prmkb.inference.settings import Settings, Strategy
from prmkb.inference.subproblem import Refused
from prmkb.results.answers import labels_of, names_of
from prmkb.results.rankings import Actions
from prmkb.tasks.goals import (
    MAX_QUERIES,
    GoalPlan,
    Question,
    Stated,
    in_sets,
    named,
    posteriors,
    split_state,
    states_of,
)

MAX_KINDS = 4


def importance(question: Question, among_: Sequence[Stated]) -> Actions:
    """Return the goal's value under each action `among_` some, or by default on each two-state root.

    A class's number is a sum over chunks, of which an action changes one. So the values are kept as
    differences until the whole sum is known.
    """
    pipeline, snapshot = question.pipeline, question.pipeline.snapshot
    variables, state = _listed(question, among_)
    value, margin, parts, seen = 0.0, 0.0, [], [NO_INTS]
    for ground in pipeline.networks(question.components):
        if among_:
            place = ground.places(variables.variable)
            seen.append(np.flatnonzero(place >= 0))
            place, states = place[seen[-1]], state[seen[-1]]
        else:
            place = _causes(question, ground)
            states = np.ones_like(place)
        here, own_margin, found = _within(question, ground, place, states)
        found[:2] -= here * question.counts
        value, margin = value + here, margin + own_margin
        parts.append((ground.variables[place], states, found))

    if among_:  # what lies in other components, or after the horizon, changes nothing
        rest = np.flatnonzero(~among(np.arange(len(state)), np.concatenate(seen)))
        variables, state = variables[rest], state[rest]
    elif not pipeline.horizon and len(question.components) < len(snapshot.components[0]):
        variables = Variables(**snapshot.database.columns("infer/causes"))
        variables = variables[~among(variables.component, question.components)]
        state = np.ones(len(variables), np.int64)
    unchanged = np.zeros((4, len(state)))
    unchanged[:2] = value * (not question.counts)
    chosen, forced, numbers = zip(*parts, (variables, state, unchanged), strict=True)
    variables, state = sum(chosen[1:], chosen[0]), np.concatenate(forced)
    if_so, if_not, prob, margins = np.hstack(numbers)
    if_so, if_not = ((each + value * question.counts).clip(min=0) for each in (if_so, if_not))
    if_not[snapshot.catalog.attribute_states[variables.attribute] != 2] = np.nan
    return Actions.ranked(
        question.goal(value, margin),
        names_of(snapshot, variables),
        labels_of(snapshot, variables.attribute, state),
        None if among_ else labels_of(snapshot, variables.attribute, 1 - state),
        if_so,
        if_not,
        prob,
        margins + margin * question.counts if pipeline.query.is_inexact else None,
    )


def _listed(question: Question, among_: Sequence[Stated]) -> tuple[Variables, Ints]:
    """Return each variable that is named with its state, or without one with its last."""
    snapshot, variables, states = question.pipeline.snapshot, NO_VARIABLES, [NO_INTS]
    by_state: dict[object, list[str]] = {}
    for name, state in (split_state(snapshot, stated, needs_state=False) for stated in among_):
        by_state.setdefault(state, []).append(name)
    for state, names in by_state.items():
        some = named(question.pipeline, names)
        sizes = snapshot.catalog.attribute_states[some.attribute]
        marks = None if state is None else states_of(snapshot, some.attribute, names[0], state)
        if marks is not None and marks.sum() > len(some):
            raise PrmkbError(
                f"an action must give {names[0]} a single state", hint="repeat --among for each."
            )
        states.append(sizes - 1 if marks is None else np.flatnonzero(marks) - offsets(sizes)[:-1])
        variables += some
    state = np.concatenate(states)
    once = factorize_rows(variables.variable, state)[1]
    return variables[once], state[once]


def _causes(question: Question, ground: GroundNetwork) -> Ints:
    """Return the two-state variables without parents, but for those that cannot be forced."""
    hidden = question.pipeline.snapshot.catalog.attribute_auxiliary[ground.variables.attribute]
    roots = editing.roots(ground) & (ground.sizes == 2) & ~hidden
    places = np.flatnonzero(roots & ~ground.ancestors(ground.undirected))
    return places[~question.pipeline.acting.precede_stored(ground, places)]


def _within(
    question: Question, ground: GroundNetwork, place: Ints, state: Ints
) -> tuple[float, float, Floats]:
    """Return the goal's value in a network, its margin, and rows of if_so, if_not, P(state) and margins."""
    pipeline, goals = question.pipeline, question.within(ground)[0]
    acting, scene = pipeline.acting, pipeline.acting.stage(ground, pipeline.settings)
    acting.refuse_unreachable(ground, place)
    if acting.depends_on_policies(scene.network, scene.after[goals]).any():
        return _by_queries(question, ground, place, state, np.ones(len(place), bool))
    # Only through an ancestor can an action change the goal, or what is seen after it.
    is_fixed, is_seen = (
        scene.network.mark(each.variable)[scene.after] for each in (scene.implied, scene.then)
    )
    matters = ground.only(~is_fixed).ancestors(ground.mark(goals) | is_seen)[place]
    which, first = factorize(place[matters])
    candidates = _Candidates(question, ground, place[matters][first])
    if candidates.need_queries(scene):
        return _by_queries(question, ground, place, state, matters)
    may_flip = not len(scene.then) and not is_fixed[candidates.places].any()
    try:
        value, forced, probs = (may_flip and candidates.by_flips(scene)) or candidates.by_dials()
    except Refused:  # a plain query needs no dial and no sum, so it may yet fit
        if not pipeline.settings.approximate and not (question.counts and 2 * matters.sum() < MAX_QUERIES):
            raise
        return _by_queries(question, ground, place, state, matters)
    found, opens, ours = np.zeros((4, len(place))), candidates.bounds[which], state[matters]
    found[:2] = value
    found[:3, matters] = forced[opens + ours], forced[opens + (1 - ours).clip(min=0)], probs[opens + ours]
    return value, 0.0, found


class _Candidates:
    """The variables on which an action could change the goal.

    `by_dials` and `by_flips` return three things: the goal's value now; its value with each state of each
    candidate forced; and the probability of each of those states. `bounds` says where each candidate's states
    are.
    """

    def __init__(self, question: Question, ground: GroundNetwork, places: Ints) -> None:
        self._question, self._pipeline, self._ground = question, question.pipeline, ground
        self._goals, self._marks = question.within(ground)
        self.places, self.bounds = places, offsets(ground.sizes[places])

    def by_dials(self) -> tuple[float, Floats, Floats]:
        """Weigh the candidates with one plan for each of their `_kinds`, in two threads."""
        kinds, settings = _kinds(self._question, self._ground, self.places), self._pipeline.settings
        groups = [np.flatnonzero(kinds == kind) for kind in distinct(kinds)] or [NO_INTS]
        executor, (forced, probs) = Executor(min(len(groups), PLANNERS)), np.zeros((2, self.bounds[-1]))
        settings = replace(settings, budget=settings.budget.shared_by(executor.workers))

        def weigh(group: Ints) -> float:
            for rows, (goal_plan, twins) in in_sets(settings, group, self._plan):
                weights, sizes = goal_plan.weights(), np.diff(self.bounds)[rows]
                ours, cells = ranges(self.bounds[rows], sizes), ranges(twins.dials, sizes)
                forced[ours] = weights.value_of(weights.by_yes[cells], weights.by_no[cells])
                probs[ours] = weights.beliefs[: len(ours)]
            return weights.value

        return dict(executor.map(weigh, enumerate(groups)))[0], forced, probs

    def by_flips(self, scene: Scene) -> tuple[float, Floats, Floats] | None:
        """Weigh the candidates on decision diagrams. Return None if they are no inputs of logic, if dials
        would be cheap, or if the diagrams are too large."""
        pipeline, goals = self._pipeline, scene.after[self._goals]
        if not are_inputs_of_logic(scene.network, self.places, goals) or self._dials_are_narrow():
            return None
        if not (flipped := flips(scene.network, self.places, goals, self._marks, pipeline.settings)):
            return None
        pipeline.spend(flipped.cost)
        probs = posteriors(pipeline, self._ground, pipeline.acting, self.places, 1)[0]
        return flipped.now, flipped.forced.ravel(), probs

    def need_queries(self, scene: Scene) -> bool:
        """Say whether a query for each candidate is better than dials.

        That is so for candidates on a cycle of rules above a finding. Their dials would make every gate of
        the cycle differ between the two worlds, so that the plan is wide.
        """
        network, few = scene.network, 2 * len(self.places) < MAX_QUERIES
        cyclic = self.places[editing.on_cycles(network)[self.places]]
        is_seen = len(cyclic) and network.ancestors(network.mark(network.findings.variable))[cyclic].any()
        return bool(few and is_seen and not self._dials_are_narrow())

    def _plan(self, rows: Ints, settings: Settings) -> tuple[CompiledQuery, tuple[GoalPlan, Twins]]:
        scene = self._pipeline.acting.stage(self._ground, settings, candidates=self.places[rows])
        twins, goals = scene.twins, scene.after[self._goals]
        # An action may make what is seen afterwards impossible, so that takes part.
        outputs = np.append(twins.natural, distinct(scene.then.variable))
        goal_plan = GoalPlan(
            self._question, settings, scene.network, goals, self._marks, twins.dial_tables, outputs
        )
        return goal_plan.compiled, (goal_plan, twins)

    def _dials_are_narrow(self) -> bool:
        """Say whether a quick search finds a cheap elimination for all of them at once."""
        settings = self._pipeline.settings
        budget = replace(settings.budget, max_search=QUICK_SEARCH)
        quick = replace(settings, approximate=False, budget=budget, strategy=Strategy(diagrams="never"))
        try:
            compiled = self._plan(np.arange(len(self.places)), quick)[0]
        except Refused:
            return False
        return not compiled.refusal and is_narrow(compiled.cost) and settings.strategy.diagrams != "always"


def _kinds(question: Question, ground: GroundNetwork, candidates: Ints) -> Ints:
    """Label the candidates, so that those with the same label share a plan.

    A dial doubles the variables between it and the findings. For one instance as the goal, most copies are
    pruned, but a whole class needs them all. There, candidates whose children are of different attributes go
    into different plans, which each double less, unless that makes more than MAX_KINDS.
    """
    effect = np.zeros(len(ground), np.int64)
    if question.counts and len(ground.findings):
        np.maximum.at(effect, ground.arcs.parent, ground.variables.attribute[ground.arcs.child])
    return effect[candidates] * (len(distinct(effect[candidates])) <= MAX_KINDS)


def _by_queries(
    question: Question, ground: GroundNetwork, place: Ints, state: Ints, matters: Bools
) -> tuple[float, float, Floats]:
    """Do as `_within`, with a `--do` query for each action that `matters`, and one for its opposite."""
    acting, sizes, queries = question.pipeline.acting, ground.sizes[place], 2 * int(matters.sum()) + 2
    value, margin = question.by_query(ground, acting, queries)
    found = np.zeros((4, len(place)))
    found[:2], found[3] = value, margin
    rows = np.flatnonzero(matters)
    probs = posteriors(question.pipeline, ground, acting, place[rows], queries)[0]
    found[2, rows] = probs[offsets(sizes[rows])[:-1] + state[rows]]
    for k in rows.tolist():
        for side, forced in enumerate([state[k], 1 - state[k]][: 1 + (sizes[k] == 2)]):
            action = Findings(ground.variables.variable[place[[k]]], np.array([forced]), np.ones(1))
            more = replace(acting, forced=acting.forced.overridden_by(action), components=question.components)
            try:
                found[side, k], own = question.by_query(ground, more, queries)
            except ImpossibleEvidenceError:
                found[side, k], own = np.nan, 0.0
            found[3, k] = max(found[3, k], own)
    return value, margin, found
