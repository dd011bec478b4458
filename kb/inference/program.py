"""What a solver is, and what it makes: a program that answers one `Problem`, for any values of its
factors."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.inference.budget import Budget, Effort
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.problem import Problem, Ranked, Solution, Weights
from prmkb.inference.settings import Settings

if TYPE_CHECKING:
    from numpy.random import Generator


@frozen(eq=False)
class Flipped:
    """The expected number of some cells of the outputs that hold, given the evidence."""

    now: float
    forced: Floats
    """The same with each variable of `Problem.flipped`, a row each, forced to each of its two states."""
    seconds: float


@frozen(eq=False)
class GoalDiagram:
    """The worlds in which a two-state output is in its second state, as a function of `Problem.flipped`.

    Nodes and edges are as in `diagrams/diagram_kernels.py`.
    """

    level: Ints
    children: Ints
    root: int
    levels: Ints
    """That of each flipped variable. It is true in the variable's first state."""

    @staticmethod
    def constant(holds: bool) -> "GoalDiagram":
        return GoalDiagram(np.zeros(1, np.int64), np.zeros(2, np.int64), 0 if holds else 1, NO_INTS)


class Program(ABC):
    """A planned problem. Making one allocates no table, and it can run any number of times."""

    cost: Cost
    exact = True
    has_nine_digits = True
    """False if it is exact only in that each probability is off by under 1e-18."""

    @property
    def can_rank(self) -> bool:
        """Whether it has `best_states`."""
        return False

    @property
    def remainder(self) -> Scopes:
        """The scopes of the tables in `Solution.log_remainder`."""
        return NO_SCOPES

    @property
    def nbytes(self) -> int:
        """The memory that it holds between runs."""
        return 0

    @property
    def innermost(self) -> "Program":
        """The solver's own program, without the reductions around it."""
        return self

    @abstractmethod
    def stages(self) -> list[Stage]:
        """Return the lines that `explain` shows for it."""

    @abstractmethod
    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        """Return ln Z and all that the problem asks for, with these `values` in its factors."""

    def draw(self, values: Floats, count: int, rng: "Generator") -> Solution:
        """Return ln Z, and so many worlds from the posterior. It is called only if the problem has
        `worlds`."""
        raise NotImplementedError

    def best_states(self, values: Floats, count: int) -> Ranked:
        """Return so many of the best states of all variables, or fewer if no more are possible."""
        raise NotImplementedError

    def flipped(self, counted: Bools, budget: Budget) -> Flipped | None:
        """Force each variable of `Problem.flipped` to each state after the evidence, and count the marked
        cells of the outputs. Return None if that passes the budget. It is called only if there are such
        variables."""
        raise NotImplementedError

    def goal_diagram(self) -> GoalDiagram:
        """Return the diagram of the only output. It is called only if all else is a function of the flipped
        variables."""
        raise NotImplementedError

    def keep_buffers(self, keep: bool) -> None:  # noqa: B027 - most programs have none
        """Say whether another run follows at once, so that even large buffers are worth keeping for it."""


class Solver(ABC):
    """One exact method, and its search for a program for one problem.

    Where several solvers support a problem, each is asked twice: first in a hurry, and then at leisure if no
    good program has been found.
    """

    name: ClassVar[str]
    takes_meshes: ClassVar[bool] = False

    def __init__(self, problem: Problem, settings: Settings, effort: Effort) -> None:
        self.problem, self.settings, self.effort = problem, settings, effort

    @staticmethod
    @abstractmethod
    def supports(problem: Problem, settings: Settings) -> bool:
        """Say, at little cost, whether the method applies."""

    @abstractmethod
    def plan(self, rival_seconds: float, hurry: bool) -> Program | TooWide | None:
        """Return a program, or why none fits the budget, or None if there is nothing to say.

        The best program so far takes `rival_seconds`, so no search is worth more than that.
        """
