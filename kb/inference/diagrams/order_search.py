"""The search for an order of the levels in which a decision diagram fits."""

from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.diagrams.building import Diagram, build
from prmkb.inference.diagrams.capacities import CAPACITIES, capacities_within, most_nodes
from prmkb.inference.diagrams.logic import HEURISTICS, Logic
from prmkb.inference.diagrams.weighted_counting import DiagramProgram

MIN_PROGRESS = 1 / 3
"""An order that fills a large round within this share of the factors gets no further try."""


class Search:
    """The size of a diagram is known only once it is built. So each order is tried with a number of nodes,
    which then grows. The order that promises most goes first, and in the second round gets twice the nodes.
    Nodes are counted and not seconds, so that a run repeats."""

    def __init__(self, logic: Logic, budget: Budget) -> None:
        self._logic, self.spent = logic, 0.0
        self._conjoined = not len(logic.problem.flipped)
        """Whether the roots of the outputs include the evidence. `DiagramProgram.flipped` needs them
        apart."""
        self._most = most_nodes(budget)
        self._progress = {heuristic: [0.0, 0.0] for heuristic in HEURISTICS}
        """The share of the factors that each try got through."""
        self._tries = [(nodes, heuristic) for nodes in capacities_within(budget) for heuristic in HEURISTICS]

    def within(self, seconds: float) -> DiagramProgram | None:
        """Go on while the next try would keep the estimated time of all tries under `seconds`."""
        logic, problem = self._logic, self._logic.problem
        setting_up = cost.DIAGRAM + cost.DIAGRAM_CELL * len(logic.cells)
        while self._tries and self.spent + setting_up + cost.NODE * self._tries[0][0] / 2 <= seconds:
            nodes, heuristic = self._tries.pop(0)
            levels, scopes = logic.levels(heuristic), problem.outputs.scopes
            first = scopes.variable[scopes.bounds[:-1]]
            by_level = (scopes.lengths == 1) & logic.free[first] & (problem.factors.sizes[first] == 2)
            rooted = ~(by_level & self._conjoined) & ~problem.maximised.any()
            found = build(logic, levels, rooted, nodes, self._conjoined)
            if isinstance(found, Diagram):
                self.spent += setting_up + cost.NODE * found.built
                return DiagramProgram(logic, levels, found, rooted, self.spent)
            self.spent += setting_up + cost.NODE * nodes
            if nodes > CAPACITIES[0] and found < MIN_PROGRESS:
                self._tries = [each for each in self._tries if each[1] != heuristic]
            self._progress[heuristic].append(found)
            if self._tries and self._tries[0][0] > nodes:
                likeliest = max(HEURISTICS, key=self._promise)
                self._tries.sort(key=lambda each: (each[0], each[1] != likeliest))
                if nodes <= CAPACITIES[0]:
                    self._tries[0] = min(2 * self._tries[0][0], self._most), self._tries[0][1]
        return None

    def _promise(self, heuristic: str) -> float:
        """Return how far an order would get in the next round, if it gained as much as in the last."""
        *_, before, now = self._progress[heuristic]
        return 2 * now - before
