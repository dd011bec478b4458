"""`importance`: the goal's value under each of many actions, each taken alone.

There are three ways to find it. Usually every candidate gets a dial (`causal/twins.py`). The derivatives of Y
and N (`candidates.py`) by a dial's state s are their values with that candidate forced to s, so two reverse
passes serve all candidates. Wide logic with findings on its outputs is flipped on a diagram
(`Program.flipped`). The last resort is a query for each action, which is needed where a policy may change,
and for an approximation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    factorize,
    factorize_rows,
    float_totals,
    offsets,
    owners,
    ranges,
)
from prmkb.errors import ImpossibleEvidenceError, PrmkbError
from prmkb.graph import editing
from prmkb.graph.findings import Findings
from prmkb.graph.network import NO_VARIABLES, GroundNetwork, Variables
from prmkb.graph.unlearned import refuse_unlearned
from prmkb.inference.subproblem import Refused
from prmkb.results.listings import labels_of, names_of
from prmkb.results.rankings import ROUNDING, Actions, Effects
from prmkb.tasks.candidates import over_all_chunks
from prmkb.tasks.forced_candidates import ForcedCandidates
from prmkb.tasks.fussell_vesely import fussell_vesely
from prmkb.tasks.goal_values import Values
from prmkb.tasks.goals import MAX_QUERIES, Question, Stated, named, posteriors, split_state, states_of


@dataclass(eq=False)
class _Forced:
    """The goal's value in one network: now, and with each candidate forced to its state or to its other."""

    now: Values
    if_so: Values
    if_not: Values
    prob: Floats
    other_prob: Floats
    """That each candidate is in that state, and in the other, if nothing is done."""

    @staticmethod
    def unchanged(now: Values, count: int) -> "_Forced":
        return _Forced(now, now.repeated(count), now.repeated(count), np.zeros(count), np.zeros(count))

    def swap(self, rows: Bools) -> None:
        """Let some two-state candidates be forced to their other states."""
        self.if_so[rows], self.if_not[rows] = self.if_not[rows], self.if_so[rows]
        self.prob[rows], self.other_prob[rows] = self.other_prob[rows], self.prob[rows]


def importance(question: Question, among_: Sequence[Stated]) -> Actions:
    """Return the goal's value under each action `among_` some, or by default under each of its causes."""
    pipeline, snapshot = question.pipeline, question.pipeline.snapshot
    listed, listed_state = _listed(question, among_)
    parts = list[_Forced]()
    variables = NO_VARIABLES
    states = []
    shares: list[Floats | None] = []
    is_met = np.zeros(len(listed), bool)
    for ground in pipeline.networks(question.components, around=listed.variable if among_ else None):
        if among_:
            place = ground.places(listed.variable)
            is_met |= place >= 0
            place, state = place[place >= 0], listed_state[place >= 0]
        else:
            place = _causes(question, ground)
            state = _rarer_states(ground, place)
        parts.append(forced := _within(question, ground, place, state))
        if not among_:
            forced.swap(hinders := forced.if_so.minus(forced.if_not, ROUNDING) < 0)
            state = np.where(hinders, 1 - state, state)
        variables += ground.variables[place]
        states.append(state)
        shares.append(fussell_vesely(question, ground, place, state))

    # What lies in other components, or after the horizon, changes nothing.
    now = Values.joined([part.now for part in parts]).total()
    parts.append(_Forced.unchanged(now, int((~is_met).sum())))
    nows = [part.now for part in parts]
    variables = variables + listed[~is_met]
    state = np.concatenate([*states, listed_state[~is_met]])
    change = np.concatenate([part.if_so.minus(part.now, ROUNDING) for part in parts])
    birnbaum = np.concatenate([part.if_so.minus(part.if_not, ROUNDING) for part in parts])
    if_so = over_all_chunks(now, nows, [part.if_so for part in parts])
    if_not = over_all_chunks(now, nows, [part.if_not for part in parts])
    has_no_other = snapshot.catalog.attribute_states[variables.attribute] != 2
    if_not.value[has_no_other] = birnbaum[has_no_other] = np.nan
    prob = np.concatenate([part.prob for part in parts])
    found = [each for each in shares if each is not None]
    share = np.concatenate([*found, np.full((~is_met).sum(), np.nan)]) if len(found) == len(shares) else None
    return Actions.ranked(
        question.goal(now),
        names_of(snapshot, variables),
        labels_of(snapshot, variables.attribute, state),
        None if among_ else labels_of(snapshot, variables.attribute, 1 - state),
        Effects(if_so.value, if_not.value, change, birnbaum, prob, share),
        if_so.margin + np.maximum(if_not.margin, now.margin) if pipeline.query.is_inexact else None,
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
    """Return the goal's two-state ancestors that are random given their parents, and can be forced."""
    catalog, interventions = question.pipeline.snapshot.catalog, question.pipeline.interventions
    goals = question.within(ground)[0]
    effects = ground.mark(goals, interventions.for_policies(ground, goals))
    above = ground.ancestors(ground.mark(ground.arcs.parent[effects[ground.arcs.child]]))
    above |= interventions.possible_causes(ground, effects) & ~effects
    is_random = ~editing.functions(ground) & (ground.table >= 0) & ~interventions.open_decisions(ground)
    is_random = editing.with_holders(ground, is_random, catalog.attribute_summed[ground.variables.attribute])
    is_random &= ~catalog.attribute_numeric[ground.variables.attribute]
    is_random &= (ground.sizes == 2) & ~catalog.attribute_auxiliary[ground.variables.attribute]
    places = np.flatnonzero(above & is_random & ~ground.ancestors(ground.undirected))
    return places[~interventions.precede_stored(ground, places)]


def _rarer_states(ground: GroundNetwork, places: Ints) -> Ints:
    """Return for some two-state variables the state to which their tables give less, or else the last."""
    used, which = np.unique(ground.table[places], return_inverse=True)
    cells = np.diff(ground.tables.starts)[used]
    rows = ground.tables.probs[ranges(ground.tables.starts[used], cells)].reshape(-1, 2)
    surplus = float_totals(owners(cells // 2), rows[:, 0] - rows[:, 1], len(used))
    return np.where(surplus[which] >= 0, 1, 0)


def _within(question: Question, ground: GroundNetwork, place: Ints, state: Ints) -> _Forced:
    """Weigh the actions that put some places of a network in some states."""
    pipeline, goals = question.pipeline, question.within(ground)[0]
    interventions = pipeline.interventions
    scenario = interventions.stage(ground, pipeline.settings, asked=goals)
    interventions.refuse_unreachable(ground, place)
    interventions.refuse_undecided(ground, goals, place)
    if interventions.depends_on_policies(scenario.network, scenario.after[goals]).any():
        return _by_queries(question, ground, place, state, np.ones(len(place), bool))
    # Only through an ancestor can an action change the goal, or what is seen after it.
    is_fixed, is_seen = (
        scenario.network.mark(each.variable)[scenario.after] for each in (scenario.implied, scenario.then)
    )
    matters = ground.only(~is_fixed).ancestors(ground.mark(goals) | is_seen)[place]
    matters &= ground.sizes[place] > 1
    # A dial hides whose table it has copied, so the planner would not notice a placeholder.
    needed = scenario.network.relevant(scenario.after[np.append(goals, place[matters])], need_log_z=False)
    refuse_unlearned(scenario.network, needed, pipeline.settings.unlearned)
    which, first = factorize(place[matters])
    candidates = ForcedCandidates(question, ground, place[matters][first])
    if candidates.need_queries(scenario):
        return _by_queries(question, ground, place, state, matters)
    may_flip = not len(scenario.then) and not is_fixed[candidates.places].any()
    try:
        now, forced, probs = (may_flip and candidates.by_flips(scenario)) or candidates.by_dials()
    except Refused:  # a plain query needs no dial and no sum, so it may yet fit
        if not pipeline.settings.approximate and not (question.counts and 2 * matters.sum() < MAX_QUERIES):
            raise
        return _by_queries(question, ground, place, state, matters)
    found, opens = _Forced.unchanged(now, len(place)), candidates.bounds[which]
    own, other = opens + state[matters], opens + np.where(state[matters] == 0, 1, 0)
    found.if_so[matters], found.if_not[matters] = forced[own], forced[other]
    found.prob[matters], found.other_prob[matters] = probs[own], probs[other]
    return found


def _by_queries(
    question: Question, ground: GroundNetwork, place: Ints, state: Ints, matters: Bools
) -> _Forced:
    """Do as `_within`, with a `--do` query for each action that `matters`, and one for its opposite."""
    interventions, sizes = question.pipeline.interventions, ground.sizes[place]
    rows = np.flatnonzero(matters)
    queries = 2 * len(rows) + 2

    def under(row: int, forced: int) -> Values:
        action = Findings(ground.variables.variable[place[[row]]], np.array([forced]), np.ones(1))
        more = replace(
            interventions, forced=interventions.forced.overridden_by(action), components=question.components
        )
        try:
            return question.by_query(ground, more, queries)
        except ImpossibleEvidenceError:
            return question.values(np.nan, np.nan)

    found = _Forced.unchanged(question.by_query(ground, interventions, queries), len(place))
    probs, _ = posteriors(question.pipeline, ground, interventions, place[rows], queries)
    opens = offsets(sizes[rows])
    for k, row in enumerate(rows.tolist()):
        found.if_so[rows[[k]]], found.prob[row] = under(row, state[row]), probs[opens[k] + state[row]]
        if sizes[row] == 2:
            found.if_not[rows[[k]]] = under(row, 1 - state[row])
            found.other_prob[row] = probs[opens[k] + 1 - state[row]]
    return found
