"""The logic of a goal: the functions above it, up to the first variables that are left to chance."""

import copy
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints, among, distinct
from prmkb.causal.interventions import Interventions
from prmkb.engine.cut_plans import GoalLogic
from prmkb.errors import PrmkbError, listing
from prmkb.graph import editing
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import GroundNetwork
from prmkb.graph.unlearned import refuse_unlearned
from prmkb.model.records import FAULT_TREE
from prmkb.results.listings import names_of
from prmkb.tasks.goals import Question
from prmkb.tasks.outcome_causes import Indicators, with_choices_as_functions, with_conjunction


class NoLogic(PrmkbError):
    """The goal is no function of two-state causes."""


def logic_of(question: Question, ground: GroundNetwork, indicators: Indicators) -> tuple[GoalLogic, Ints]:
    """Return the goal as a function of its causes after the action, and the causes' places in `ground`.

    What is forced or decided is a constant. So is a random variable that is observed, if it has more than two
    states and so is no cause. The `indicators` of a choice take its place as causes.
    """
    pipeline, interventions = question.pipeline, question.pipeline.interventions
    if len(question.keys) > 1:
        hint = "name one instance, at one step."
        raise NoLogic(f"{question.name} stands for {len(question.keys):,} variables", hint=hint)
    goal, marks = question.within(ground)

    def named(places: Ints) -> str:
        return listing(names_of(pipeline.snapshot, ground.variables[places[:5]]).tolist())

    is_decision = interventions.open_decisions(ground)
    is_random = ~editing.functions(ground) | editing.aggregates(ground, only_noisy=True) | ground.undirected
    is_option = ground.definitions.attribute_summed[ground.variables.attribute]
    is_random = editing.with_holders(ground, is_random, is_option)
    fixed = _fixed(ground, interventions, is_random=is_random, is_decision=is_decision)
    network = editing.with_constants(ground.observing(NO_FINDINGS), fixed.variable, fixed.state)
    is_random = (is_random | is_decision) & ~ground.mark(fixed.variable)

    if is_random[goal].any() and len(ground.arcs_into(goal).parent):
        raise NoLogic(
            f"{question.name} is left to chance, so it has no cut sets",
            hint="name a gate, or an attribute that rules define. `importance` ranks the causes of any goal.",
        )
    is_above = network.only(~is_random).ancestors(network.mark(goal))
    refuse_unlearned(network, is_above, pipeline.settings.unlearned)
    causes = np.flatnonzero(is_above & is_random)
    if len(undecided := causes[is_decision[causes]]):
        hint = "say what is decided, with --do."
        raise NoLogic(f"{question.name} rests on the open decision {named(undecided)}", hint=hint)
    indicators = indicators.of(causes)
    causes = np.append(causes[~among(causes, distinct(indicators.choice))], indicators.place)
    if len(others := causes[ground.sizes[causes] != 2]):
        raise NoLogic(
            f"{question.name} rests on {named(others)}, and a cause in a cut set must have two states",
            hint="fix the others with --given or --do, or rank them with `importance --among`.",
        )

    network, (even,) = editing.with_tables(network, np.array([2]), np.full(2, 0.5))
    network = editing.with_families(network, causes, int(even))
    holding = marks > 0
    if len(indicators.place):
        network, agreeing = with_choices_as_functions(network, indicators)
        network, goal = with_conjunction(network, goal, holding, agreeing)
        is_above, holding = network.ancestors(network.mark(goal)), np.array([False, True])
    timeless = copy.copy(network.definitions)
    timeless.temporal = False  # or else wide aggregates would be set aside for counting
    network = replace(network, definitions=timeless, undirected=network.mark())
    network, place = network.restricted(is_above, NO_INTS)
    catalog = pipeline.snapshot.catalog
    trees = [name for name, _ in catalog.subclasses.get(FAULT_TREE, [])]
    is_fault_tree = catalog.attribute_class[question.variables.attribute[0]] in trees
    is_event = among(causes, indicators.place) | is_fault_tree
    return GoalLogic(network, place[causes], int(place[goal[0]]), holding, is_event), causes


def _fixed(
    ground: GroundNetwork, interventions: Interventions, *, is_random: Bools, is_decision: Bools
) -> Findings:
    """Return the states of what is constant after the action."""
    findings = ground.findings[ground.findings.hard]
    forced = interventions.forced.moved(ground.places(interventions.forced.variable))
    then = interventions.then.moved(ground.places(interventions.then.variable))
    is_changed = editing.descendants(ground, ground.mark(forced.variable))
    is_no_cause = is_decision | (is_random & (ground.sizes > 2))
    still_true = findings[(is_decision | (is_no_cause & ~is_changed))[findings.variable]]
    return still_true.overridden_by(then[then.hard & is_no_cause[then.variable]]).overridden_by(forced)
