"""The choice between the two ways to a goal's minimal cut sets: its decision diagram, or a search."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Ints
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.refusals import seconds_text
from prmkb.errors import TooWideError
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork
from prmkb.inference.budget import bytes_text
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.cuts.families import DiagramCutSets
from prmkb.inference.cuts.search import SearchedCutSets
from prmkb.inference.cuts.sets import CutSets
from prmkb.inference.cuts.thresholds import ThresholdCircuit
from prmkb.inference.program import GoalDiagram
from prmkb.inference.settings import Strategy
from prmkb.inference.subproblem import Refused

SEARCH = "cut search"
"""The name by which a `Strategy` forces the search."""
PATIENCE = 60.0
"""Unless the user gives a time, finding and weighing the sets may take so many seconds."""
LARGE_MESH_TO_LIST, LARGE_MESH_TO_COUNT = 250, 1500
"""With more gates on cycles, a diagram is unlikely to be quicker than the search, if it fits at all."""
MESH_NODES = 1 << 21
"""What the diagram of a smaller mesh may take, where the search could serve too."""
MAX_LEVELS = 20_000
"""The operations on families go a few calls deeper for each cause."""


@frozen(eq=False)
class GoalLogic:
    """A goal as a function of two-state roots, the `causes`. The network has nothing else."""

    network: GroundNetwork
    causes: Ints
    goal: int
    marks: Bools
    """The states of the goal's variable in which it holds."""
    is_event: Bools
    """Marks the causes that are present in their second state, whichever state favours the goal."""


class CutPlan:
    """The cut sets of one goal, within one call."""

    def __init__(self, pipeline: Pipeline, logic: GoalLogic, patience: float = PATIENCE) -> None:
        self._pipeline, self._logic, self._settings = pipeline, logic, pipeline.settings
        budget = self._settings.budget
        self._limit = Cost(budget.wait or patience, budget.table_bytes)
        self._seconds = 0.0
        self.has_no_diagram = False
        """Whether one has been tried in vain."""

    @cached_property
    def circuit(self) -> ThresholdCircuit | None:
        logic = self._logic
        if logic.marks.all():
            return None
        return ThresholdCircuit.of(logic.network, logic.causes, logic.goal, int(logic.marks.argmax()))

    @property
    def _seconds_left(self) -> float:
        """A time that the user gave is for the whole call."""
        totals = self._pipeline.totals
        return self._limit.seconds - (totals.seconds if totals.limit else self._seconds)

    def spend(self, needed: Cost) -> None:
        """Count some work, or refuse to go on."""
        self._seconds += needed.seconds
        self._pipeline.totals.seconds += needed.seconds
        if needed.bytes > self._limit.bytes:
            limit, option = bytes_text(self._settings.budget.bytes), "--memory"
        elif self._seconds_left < 0:
            limit, option = seconds_text(self._limit.seconds), "--seconds"
        else:
            return
        hint = f"ask for fewer with --top or --order, or raise {option}."
        raise TooWideError(f"finding these cut sets exactly takes more than {limit}", hint=hint)

    def cut_sets(self, rarer: Callable[[], Ints], order: int | None, counting: bool = False) -> CutSets:
        """Return the sets up to an order. `rarer` gives the less likely state of each cause."""
        search, strategy = self._search(order), self._settings.strategy
        if search and (strategy.forced == SEARCH or "diagram" in strategy.without):
            return search
        if not (search and self.circuit) or (counting and order is None):
            return self.on_diagram(rarer, order)
        if self.circuit.on_cycles > (LARGE_MESH_TO_COUNT if counting else LARGE_MESH_TO_LIST):
            return search
        try:
            return self.on_diagram(rarer, order, MESH_NODES if self.circuit.on_cycles else np.inf)
        except Refused:
            self.has_no_diagram = not self.circuit.on_cycles
            return search

    @property
    def can_search(self) -> bool:
        return self._search(None) is not None

    def _search(self, order: int | None) -> SearchedCutSets | None:
        """Return the search, if the gates show that the goal is monotone."""
        if not self.circuit or self._settings.strategy.forced == "diagram":
            return None
        favours = self.circuit.favouring()
        state = self._favoured(favours)
        if not _is_monotone(favours, state):
            return None
        return SearchedCutSets(self.circuit, state, order, self.spend)

    def _favoured(self, favours: Bools) -> Ints:
        """Return the state in which each cause is present, if only one can favour the goal."""
        return np.where(favours[:, 0] & ~self._logic.is_event, 0, 1)

    def on_diagram(
        self, rarer: Callable[[], Ints], order: int | None, most_nodes: float = np.inf
    ) -> DiagramCutSets:
        """Return the sets from a diagram of at most so many nodes, or raise `Refused`."""
        logic = self._logic
        diagram = self._diagram(most_nodes)
        sets = DiagramCutSets(diagram, replace(self._limit, seconds=self._seconds_left), self.spend)
        favours = self.circuit.favouring() if self.circuit else np.ones((len(logic.causes), 2), bool)
        unsure = favours[:, 0] & favours[:, 1] & ~logic.is_event
        if unsure.any():
            favours = np.where(unsure[:, None], sets.favouring(unsure), favours)
        state = self._favoured(favours)
        if (either := favours.all(axis=1) & ~logic.is_event).any():
            state = np.where(either, rarer(), state)
        sets.find(state, _is_monotone(favours, state), order)
        return sets

    def _diagram(self, most_nodes: float) -> GoalDiagram:
        logic, settings = self._logic, self._settings.exactly
        if len(logic.causes) > MAX_LEVELS:
            raise Refused(TooWide(Cost(np.inf), at_least=True))
        settings = settings.with_budget(max_table=min(settings.budget.max_table, most_nodes))
        settings = replace(settings, engine="auto", strategy=Strategy(least_counted=np.inf, forced="diagram"))
        # The goal is a new gate, which has two states whatever its variable has.
        goal = np.array([logic.goal])
        network, holds = editing.with_variables(logic.network, np.array([2]), goal)
        network = editing.with_table(network, holds, np.eye(2)[logic.marks.astype(np.int64)], goal)
        plan = self._pipeline.prepare(network, holds, flipped=logic.causes, settings=settings)
        if not len(logic.causes):
            return GoalDiagram.constant(bool(plan.run().beliefs[1]))
        return plan.goal_diagram()


def _is_monotone(favours: Bools, state: Ints) -> bool:
    return not favours[np.arange(len(state)), 1 - state].any()
