"""`cuts`: the minimal sets of causes that are enough for a goal, the likeliest first.

A set C is enough if the goal holds with C present and every other cause absent. Its probability is P(C | e),
and its share is P(C | goal, e) = P(C | e) · P(goal | C, e) / P(goal | e). In monotone logic, P(goal | C) = 1.
"""

import numpy as np

from prmkb.base.arrays import Floats, Ints, distinct
from prmkb.base.lazy import cached_property
from prmkb.causal.interventions import Scenario
from prmkb.engine.cut_plans import PATIENCE, CutPlan
from prmkb.errors import TooWideError
from prmkb.graph.factors import Scopes
from prmkb.graph.network import GroundNetwork
from prmkb.inference.cuts.families import DiagramCutSets
from prmkb.inference.cuts.sets import CutSets
from prmkb.inference.subproblem import Refused
from prmkb.results.cut_sets import CutCounts, Cuts
from prmkb.results.listings import labels_of, names_of
from prmkb.results.rankings import Goal
from prmkb.tasks.cause_chances import CauseChances
from prmkb.tasks.goal_logic import logic_of
from prmkb.tasks.goals import Question
from prmkb.tasks.outcome_causes import NO_INDICATORS, Indicators, with_indicators

SHARE_PATIENCE = 10.0
"""After a search, the goal's probability may take so many seconds, unless the user gives a time."""
_NO_DIAGRAM = "the cut sets of {} need a decision diagram, and none fits"


class Study:
    """A goal with its logic, and the network that weighs its causes after the action."""

    def __init__(
        self,
        question: Question,
        ground: GroundNetwork,
        patience: float = PATIENCE,
        indicators: Indicators = NO_INDICATORS,
    ) -> None:
        self.question, self.pipeline, self.ground = question, question.pipeline, ground
        self.indicators = indicators
        self.logic, self.places = logic_of(question, ground, indicators)
        self.plan = CutPlan(self.pipeline, self.logic, patience)

    @cached_property
    def scenario(self) -> Scenario:
        interventions, settings = self.pipeline.interventions, self.pipeline.settings.exactly
        asked = np.append(self.places, self.question.within(self.ground)[0])
        scenario = interventions.stage(self.ground, settings, asked=asked)
        return interventions.followed(scenario, settings, scenario.after[asked])

    def chances_in(self, network: GroundNetwork) -> CauseChances:
        return CauseChances(self.pipeline, network, self.scenario.after[self.places], self.plan.spend)

    def rarer_states(self) -> Ints:
        """Return the less likely state of each cause before any findings, or the second if they are even."""
        probs = self.chances_in(self.scenario.network.observing(self.scenario.implied)).probs
        return np.where(probs[:, 0] < probs[:, 1], 0, 1)


def _study(question: Question) -> Study:
    pipeline = question.pipeline
    ground, indicators = with_indicators(pipeline.network(question.components), pipeline.snapshot.catalog)
    return Study(question, ground, indicators=indicators)


def counts(question: Question, order: int | None) -> CutCounts:
    """Return the number of sets of each order."""
    study = _study(question)
    try:
        return CutCounts.by_order(study.plan.cut_sets(study.rarer_states, order, counting=True).counts())
    except Refused:
        hint = "raise --seconds or --memory."
        if study.plan.can_search:
            hint = f"count only the small ones with --order, or {hint}"
        raise TooWideError(_NO_DIAGRAM.format(question.text), hint=hint) from None


def likeliest(question: Question, top: int, order: int | None) -> Cuts:
    """Return the likeliest sets, up to an order."""
    study, snapshot = _study(question), question.pipeline.snapshot
    try:
        sets = study.plan.cut_sets(study.rarer_states, order)
    except Refused:
        hint = "raise --seconds or --memory. Only logic of AND, OR and thresholds can do without one."
        raise TooWideError(_NO_DIAGRAM.format(question.text), hint=hint) from None
    chances = study.chances_in(study.scenario.network)
    best = chances.likeliest(sets, top)
    members = [each.causes for each in best]
    log_probs = np.array([each.log_prob for each in best])
    value, shares = _shares(study, sets, chances, members, log_probs)
    cuts = Scopes.of(
        len(best),
        np.arange(len(best)).repeat([len(each) for each in members]),
        np.array([cause for each in members for cause in each], np.int64),
    )
    used = distinct(cuts.variable)
    places, states = study.indicators.as_choices(study.places[used], sets.state[used])
    variables = study.ground.variables[places]
    result = Cuts.ranked(
        None if value is None else Goal(question.text, counts=False, value=value),
        cuts.renamed(used.searchsorted(cuts.variable)),
        names_of(snapshot, variables),
        labels_of(snapshot, variables.attribute, states),
        log_probs,
        shares,
    )
    if isinstance(sets, DiagramCutSets):
        result.note_counts(sets.counts())
    return result


def _shares(
    study: Study, sets: CutSets, chances: CauseChances, members: list[tuple[int, ...]], log_probs: Floats
) -> tuple[float | None, Floats]:
    """Return P(goal | e), or None if that is too wide to find, and the share of each set."""
    pipeline, scenario = study.pipeline, study.scenario
    places, marks = study.question.within(study.ground)
    goal_given = np.ones(len(members))
    if isinstance(sets, DiagramCutSets) and chances.are_independent:
        goal, probs = sets.goal(), chances.absent_and_present(sets.state)
        value = float(goal.chances(probs)[0])
        if not sets.is_monotone:
            goal_given = goal.given_each(probs, members, study.plan.spend)
    else:
        settings = pipeline.settings.without("diagram") if study.plan.has_no_diagram else pipeline.settings
        if not isinstance(sets, DiagramCutSets) and not settings.budget.wait:
            settings = settings.with_budget(patience=SHARE_PATIENCE)
        try:
            plan = pipeline.prepare(scenario.network, scenario.after[places], exact=True, settings=settings)
            value = float((pipeline.note(plan.run(), counts=False).beliefs * marks).sum())
            if not sets.is_monotone:
                return value, chances.given_goal(scenario.after[places], marks, sets.state, members)
        except Refused:
            return None, np.full(len(members), np.nan)
    if value == 0:
        return value, np.full(len(members), np.nan)
    return value, np.exp(log_probs - np.log(value)) * goal_given
