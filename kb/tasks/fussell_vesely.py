"""The Fussell-Vesely importance of a cause x: P(all of some minimal cut set with x are present | goal, e).

It takes a decision diagram for each cause, which the other measures do not. So it is found only where that is
quick, or where the user has given the time.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints, places
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import TooWideError
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cuts.families import DiagramCutSets
from prmkb.inference.cuts.functions import Functions
from prmkb.inference.settings import Strategy
from prmkb.inference.subproblem import Refused
from prmkb.tasks.cuts import Study
from prmkb.tasks.goal_logic import NoLogic
from prmkb.tasks.goals import Question

PATIENCE, QUICK_NODES, QUICK_MESH = 0.75, 1 << 18, 250
"""Unless the user gives a time: the seconds, the nodes of the goal's diagram, and the gates on cycles."""
QUICK_GATES = 5_000
"""Likewise the nodes that may become gates of the network, where the causes depend on each other."""


def fussell_vesely(question: Question, ground: GroundNetwork, place: Ints, state: Ints) -> Floats | None:
    """Return it for some places in some states, or NaN where that is no cause. Return None if it is too
    slow."""
    found, pipeline = np.full(len(place), np.nan), question.pipeline
    if question.counts:
        return found
    try:
        study = Study(question, ground, PATIENCE)
    except NoLogic:
        return found
    cause = places(study.places, place)
    if (cause < 0).all():
        return found
    is_hurried = pipeline.query.settings.budget.seconds is None or pipeline.settings.approximate
    if is_hurried and editing.on_cycles(study.logic.network).sum() > QUICK_MESH:
        return None
    try:
        sets = study.plan.on_diagram(study.rarer_states, None, QUICK_NODES if is_hurried else np.inf)
        shares = _shares(study, sets, is_hurried)
    except (Refused, TooWideError):
        return None
    if shares is None:
        return None
    rows = np.flatnonzero(cause >= 0)
    rows = rows[sets.state[cause[rows]] == state[rows]]
    found[rows] = shares[cause[rows]]
    return found


def _shares(study: Study, sets: DiagramCutSets, is_hurried: bool) -> Floats | None:
    """Return the importance of every cause, which is NaN if the goal is impossible."""
    network, (goal, marks) = study.scenario.network, study.question.within(study.ground)
    goal = study.scenario.after[goal]
    if marks.sum() == 1:  # given the goal, a finding on it says nothing more
        network = network.observing(network.findings[network.findings.variable != goal])
    chances, functions = study.chances_in(network), sets.unions()
    if chances.are_independent:
        probs = chances.absent_and_present(sets.state)
        unions, whole = functions.chances(probs), sets.goal().chances(probs)[0]
    elif is_hurried and len(functions.nodes.low) > QUICK_GATES:
        return None
    else:
        network, roots = _with_gates(network, functions, study.scenario.after[study.places], sets.state)
        beliefs = _beliefs_on_diagram(study.pipeline, network, np.append(roots, goal), is_hurried)
        of_roots, of_goal = np.split(beliefs, [2 * len(roots)])
        unions, whole = of_roots[1::2], of_goal @ marks
    return unions / whole if whole > 0 else np.full(len(unions), np.nan)


def _beliefs_on_diagram(
    pipeline: Pipeline, network: GroundNetwork, outputs: Ints, is_hurried: bool
) -> Floats:
    settings = pipeline.settings.with_budget(max_search=cost.QUICK_SEARCH)
    if is_hurried:
        settings = settings.with_budget(max_table=min(settings.budget.max_table, QUICK_NODES))
    settings = replace(settings, strategy=Strategy(forced="diagram"))
    return pipeline.prepare(network, outputs, exact=True, settings=settings, divisible=False).run().beliefs


def _with_gates(
    network: GroundNetwork, functions: Functions, causes: Ints, state: Ints
) -> tuple[GroundNetwork, Ints]:
    """Add a gate for each node, which follows its high or its low child. Return the roots' places too."""
    nodes, cause = functions.nodes, functions.causes
    network, gates = editing.with_variables(
        network, np.full(len(nodes.low), 2), causes[:1].repeat(len(nodes.low))
    )
    network = editing.with_constants(network, gates[:2], np.arange(2))
    if len(cause):
        low, high = gates[nodes.low[2:]], gates[nodes.high[2:]]
        if_first, if_second = np.where(state[cause] == 1, [low, high], [high, low])
        choice = np.eye(2)[[0, 0, 1, 1, 0, 1, 0, 1]]
        network = editing.with_table(network, gates[2:], choice, causes[cause], if_first, if_second)
    return network, gates[nodes.roots]
