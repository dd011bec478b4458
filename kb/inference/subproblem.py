"""A query about one ground network. It carries all it needs, so any worker can plan and run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from prmkb.base.arrays import NO_BOOLS, NO_INTS, Bools, Floats, Ints, factorize
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.network import GroundNetwork, Tables
from prmkb.inference.budget import Effort
from prmkb.inference.cost import MAX_SEARCH, Cost, Stage, TooWide
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Reduction, origin_of
from prmkb.inference.settings import Settings


@dataclass(eq=False)
class Subproblem:
    """What to compute on a ground network. Variables are known by their places in it, and tables by their
    indexes in its `tables`."""

    network: GroundNetwork
    settings: Settings
    outputs: Scopes = field(default_factory=lambda: NO_SCOPES)
    """The posteriors that are wanted."""
    need_log_z: bool = True
    """If not, what is cut off from the outputs is left out."""
    maximised: Bools = field(default_factory=lambda: NO_BOOLS)
    """Marks the variables over which to take a maximum, and not a sum."""
    kept: Scopes = field(default_factory=lambda: NO_SCOPES)
    factored: bool = False
    """As in `Problem`."""
    varying: range = range(0)
    """The tables that a run may give other numbers."""
    wanted: range = range(0)
    """Those of them whose derivatives are wanted."""
    anchors: range = range(0)
    """Those of them that are the anchors of a `Problem`."""
    unit: float = 1.0
    """As in a `Problem`."""
    measured: bool = False
    """Whether approximate derivatives need margins."""
    flipped: Ints = field(default_factory=lambda: NO_INTS)
    """As in `Problem`."""
    worlds: int = 0
    seed: Sequence[int] = ()
    """How many worlds to draw, and what tells their random numbers from those of other subproblems."""
    runs: float = 1
    max_search: float = MAX_SEARCH
    """As in `Problem`."""
    divisible: bool = True
    """Whether the outputs may be planned in sets."""
    partial: bool = False
    """Whether to leave out the components that are too wide, rather than refuse."""
    matches: Scopes | None = None
    """The instances of each stored match, if patterns are stored."""

    def with_blank_factors(self, scopes: Scopes) -> "Subproblem":
        """Return it with a factor of ones over each scope, whose values each run may give."""
        first_varying = self.varying.start if self.varying else len(self.network.tables.cpt)
        network, maximised = self.network.with_blank_factors(scopes), self.maximised
        if len(maximised):
            maximised = np.append(maximised, np.ones(len(scopes), bool))
        varying = range(first_varying, len(network.tables.cpt))
        return replace(self, network=network, maximised=maximised, varying=varying)

    @property
    def only_posteriors(self) -> bool:
        """Whether it asks for nothing but ln Z and posteriors, which separate plans can each give some of."""
        return not (len(self.kept) or self.wanted or self.maximised.any() or self.worlds or len(self.flipped))


@frozen(eq=False)
class Context:
    """What planning a problem needs besides: its limits, and the network that its factors came from."""

    settings: Settings
    effort: Effort
    network: GroundNetwork
    owner: Ints
    """The variable of the network on whose behalf each factor is there."""
    matches: Scopes | None = None
    """As in `Subproblem`."""

    @property
    def instance(self) -> Ints:
        """The instance of each factor, numbered from zero."""
        return factorize(self.network.variables.instance)[0][self.owner]

    def after(self, problem: Problem, reductions: Sequence[Reduction]) -> "Context":
        """Return the context of what some reductions leave of a problem."""
        return replace(self, owner=self.owner[origin_of(problem, reductions)])


@dataclass
class Outline:
    """What a compiled query will do: the planner's decision, as data."""

    cost: Cost = field(default_factory=Cost)
    refusal: TooWide | None = None
    """Why it cannot run. Its variables are stored ones, known by their keys."""
    stages: list[Stage] = field(default_factory=list)
    parts: int = 0
    rounds: int = 0
    exact: bool = True

    def add(self, other: "Outline", times: float = 1) -> None:
        self.cost = self.cost + other.cost.times(times)
        self.refusal = self.refusal or other.refusal
        self.parts, self.rounds = self.parts + other.parts, self.rounds + other.rounds
        self.exact &= other.exact
        stages = {stage.stage: stage for stage in self.stages}
        for stage in other.stages:
            stages[stage.stage] = stage.times(times) + stages.get(stage.stage)
        self.stages = list(stages.values())


class Compiled(Protocol):
    """A subproblem with its plan. In its solutions, owners are places and gradients are by table cell."""

    @property
    def cost(self) -> Cost: ...
    @property
    def refusal(self) -> TooWide | None: ...
    @property
    def remainder(self) -> Scopes: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def complete(self) -> bool:
        """Whether every variable that takes part is observed."""

    @property
    def tables(self) -> Tables: ...
    @property
    def tables_used(self) -> Ints: ...
    def outline(self) -> Outline: ...
    def run(self, probs: Floats | None = None, weights: Weights | None = None) -> Solution:
        """`probs` take the place of the cells of the network's tables. Weights are by place."""


Compiler = Callable[[Subproblem], Compiled]


class Refused(Exception):
    """Raised by running what the planner refused. The pipeline puts it into the user's words."""

    def __init__(self, refusal: TooWide) -> None:
        super().__init__(refusal)
        self.refusal = refusal
