"""The goal's value under each of many actions, from one plan for them all: on dials, or on flipped
diagrams."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Ints,
    distinct,
    offsets,
    ranges,
)
from prmkb.causal.interventions import Scenario
from prmkb.graph import editing
from prmkb.graph.factors import Scopes
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import is_narrow
from prmkb.inference.settings import Settings, Strategy
from prmkb.inference.subproblem import Refused
from prmkb.tasks.candidates import Changes, weigh
from prmkb.tasks.goal_plans import GoalPlan
from prmkb.tasks.goal_values import Values
from prmkb.tasks.goals import MAX_QUERIES, Question, posteriors

MAX_KINDS = 8


class ForcedCandidates:
    """The variables on which an action could change the goal.

    `by_dials` and `by_flips` return three things: the goal's value now; its value with each state of each
    candidate forced; and the probability of each of those states. `bounds` says where each candidate's states
    are.
    """

    def __init__(self, question: Question, ground: GroundNetwork, places: Ints) -> None:
        self._question, self._pipeline, self._ground = question, question.pipeline, ground
        self._goals, self._marks = question.within(ground)
        self.places, self.bounds = places, offsets(ground.sizes[places])
        self._sparse: Changes | None = None
        """A plan for them all on sparse tables, which is kept since finding it is most of the work."""

    def by_dials(self) -> tuple[Values, Values, Floats]:
        """Weigh the candidates with one plan for each of their `_kinds`."""
        kinds = _kinds(self._question, self._ground, self.places)
        groups = [np.flatnonzero(kinds == kind) for kind in distinct(kinds)] or [NO_INTS]
        found = weigh(self._question, np.diff(self.bounds), self._with_dials, groups)
        return found.now, found.changed, found.probs

    def by_flips(self, scenario: Scenario) -> tuple[Values, Values, Floats] | None:
        """Weigh the candidates on decision diagrams. Return None if they are no inputs of logic, if dials
        would be cheap, or if the diagrams are too large."""
        pipeline, goals = self._pipeline, scenario.after[self._goals]
        if not _are_inputs_of_logic(scenario.network, self.places, goals) or self._dials_are_narrow():
            return None
        try:
            plan = pipeline.prepare(scenario.network, goals, flipped=self.places, need_log_z=True, exact=True)
        except Refused:
            return None
        is_marked = self._marks > 0
        if not (flipped := plan.flipped([is_marked] if self._question.counts else [is_marked, ~is_marked])):
            return None
        holds, fails, values = flipped[0], flipped[-1], self._question.values
        probs = posteriors(pipeline, self._ground, pipeline.interventions, self.places, 1)[0]
        return values(holds.now, fails.now), values(holds.forced.ravel(), fails.forced.ravel()), probs

    def need_queries(self, scenario: Scenario) -> bool:
        """Say whether a query for each candidate is better than dials.

        That is so for candidates on a cycle of rules above a finding. Their dials would make every gate of
        the cycle differ between the two worlds, so that the plan is wide.
        """
        network, few = scenario.network, 2 * len(self.places) < MAX_QUERIES
        cyclic = self.places[editing.on_cycles(network)[self.places]]
        is_seen = len(cyclic) and network.ancestors(network.mark(network.findings.variable))[cyclic].any()
        return bool(few and is_seen and not self._dials_are_narrow())

    def _with_dials(self, rows: Ints, settings: Settings) -> Changes:
        """Plan for some of the candidates. Each change turns one dial to one state."""
        if self._sparse and len(rows) == len(self.places):
            return self._sparse
        scenario = self._pipeline.interventions.stage(
            self._ground, settings, candidates=self.places[rows], asked=self._goals
        )
        twins, goals = scenario.twins, scenario.after[self._goals]
        # An action may make what is seen afterwards impossible, so that takes part.
        outputs = np.append(twins.natural, distinct(scenario.then.variable))
        goal = GoalPlan(
            self._question,
            scenario.network,
            goals,
            self._marks,
            by=twins.dial_tables,
            outputs=outputs,
            settings=settings,
        )
        return Changes(goal, Scopes.singletons(ranges(twins.dials, np.diff(self.bounds)[rows])))

    def _dials_are_narrow(self) -> bool:
        """Say whether a quick search finds a cheap elimination, or sparse tables, for all of them at once."""
        settings = self._pipeline.settings
        if settings.strategy.forced in ("diagram", "sparse"):
            return settings.strategy.forced == "sparse"
        quick = replace(settings.exactly, strategy=Strategy()).without("diagram")
        try:
            changes = self._with_dials(
                np.arange(len(self.places)), quick.with_budget(max_search=cost.QUICK_SEARCH)
            )
        except Refused:
            return False
        if any(stage.stage == "sparse tables" for stage in changes.plan.outline().stages):
            self._sparse = changes
        return self._sparse is not None or is_narrow(changes.plan.cost)


def _are_inputs_of_logic(network: GroundNetwork, candidates: Ints, goals: Ints) -> bool:
    """Say whether the candidates are two-state roots above a finding, and reach the goals by functions."""
    is_root = editing.roots(network) & (network.sizes == 2)
    below = editing.descendants(network, network.mark(candidates)) & ~is_root
    between = below & network.ancestors(network.mark(goals))
    is_function = editing.functions(network) & ~editing.aggregates(network, only_noisy=True)
    return bool(
        is_root[candidates].all() and is_function[between].all() and below[network.findings.variable].any()
    )


def _kinds(question: Question, ground: GroundNetwork, candidates: Ints) -> Ints:
    """Label the candidates, so that those with the same label share a plan.

    A dial doubles the variables between it and the findings. For one instance as the goal, most copies are
    pruned, but a whole class needs them all. There, candidates whose children are of different attributes go
    into different plans, which each double less, unless that makes more than MAX_KINDS.
    """
    effect = np.zeros(len(ground), np.int64)
    if question.counts and len(ground.findings):
        np.maximum.at(effect, ground.arcs.parent, ground.variables.attribute[ground.arcs.child])
    kinds = effect[candidates]
    return kinds if len(distinct(kinds)) <= MAX_KINDS else np.zeros_like(kinds)
