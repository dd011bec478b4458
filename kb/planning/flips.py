"""Actions on the inputs of logic, such as the events of a fault tree, when its outputs have been observed.

With the evidence e and the goal g as functions of the independent inputs x, forcing input i to s gives Σ P(x)
e(x) g(x with x[i] = s) / Σ P(x) e(x). Dials would double the logic, and so square the size of its decision
diagram. But e and g are read at inputs that differ in one place, so their two diagrams can be walked side by
side instead (`inference/diagrams/diagram_kernels.py`). That needs the two kept apart, where the planner's
diagrams conjoin them, so they are built here.
"""

from dataclasses import dataclass

from prmkb.base.arrays import Floats, Ints, among
from prmkb.graph import editing
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.diagrams.logic import Logic
from prmkb.inference.factorising.factor_graph import factorise
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Subproblem
from prmkb.planning.planner import problem_of


@dataclass(frozen=True, eq=False)
class Flips:
    now: float
    """The expected number of the goal's variables that are in their marked states."""
    forced: Floats
    """The same with each candidate forced to each of its two states."""
    cost: Cost


def are_inputs_of_logic(network: GroundNetwork, candidates: Ints, goals: Ints) -> bool:
    """Say whether the candidates are two-state roots above a finding, and reach the goals by functions."""
    is_root = editing.roots(network) & (network.sizes == 2)
    below = editing.descendants(network, network.mark(candidates)) & ~is_root
    between = below & network.ancestors(network.mark(goals))
    is_function = editing.functions(network) & ~editing.folded(network, only_noisy=True)
    return bool(
        is_root[candidates].all() and is_function[between].all() and below[network.findings.variable].any()
    )


def flips(
    network: GroundNetwork, candidates: Ints, goals: Ints, sides: list[Floats], settings: Settings
) -> list[Flips] | None:
    """Return the goal's value now and with each candidate forced, or None if the diagrams are too large.

    That is done for each of some `sides`, which has a one for each state of the `goals` that counts.
    """
    from prmkb.inference.diagrams.weighted_counting import Search

    # An observed variable that an action reaches may be otherwise afterwards, so it cannot be sliced out.
    unsliced = editing.descendants(network, network.mark(candidates)) | network.mark(goals)
    network, place = network.restricted(network.relevant(goals, need_log_z=True), goals)
    candidates, goals = place[candidates], place[goals]
    graph = factorise(network, settings.budget, unsliced=unsliced[place >= 0], needed=goals)
    if isinstance(graph, TooWide) or graph.uncounted:
        return None
    subproblem = Subproblem(network, settings)
    problem, certain = problem_of(subproblem, network, graph, Scopes.singletons(goals), NO_SCOPES)
    problem.varying = among(graph.child, candidates)  # so that one with a certain prior keeps its level
    if len(certain) or not len(problem.factors.scopes.variable) or not Logic.can_express(problem):
        return None
    seconds = settings.budget.seconds or min(cost.MAX_DIAGRAM, settings.budget.patience)
    program = Search(Logic(problem), settings.budget, conjoined=False).within(seconds)
    found = []
    for marks in sides:
        if not (side := program and program.flipped(candidates, marks > 0, settings.budget)):
            return None
        found.append(Flips(*side))
    return found
