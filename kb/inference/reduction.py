"""Reductions: each solves a problem by solving a smaller one.

On the way in, a reduction computes the smaller problem's tables from the larger one's. On the way out, it
turns ln Z, posteriors, derivatives and drawn worlds of the smaller into those of the larger. So any solver
can follow any reductions, and every verb gets them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.graph.factors import Scopes
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.program import Program

if TYPE_CHECKING:
    from numpy.random import Generator

Inner = Callable[[Floats], Solution]
"""Solves the smaller problem under some values. The owners of its scales are already the larger one's
factors."""


class Reduction(ABC):
    """One step from a problem to a smaller one, `rest`.

    That has the variables and values of the larger one under the same numbers, and may add more.
    """

    rest: Problem
    origin: Ints
    """For each factor of the smaller problem, one of the larger that is in the same component."""
    cost = Cost()

    def stages(self) -> list[Stage]:
        """Return the lines that `explain` shows for it."""
        return []

    def blamed(self, refusal: TooWide) -> TooWide:
        """Return a refusal of the smaller problem, with variables of the larger in place of those added."""
        return refusal

    @abstractmethod
    def solve(
        self, values: Floats, weights: Weights | None, rng: "Generator | None", inner: Inner
    ) -> Solution:
        """Solve the larger problem under some `values`, by calling `inner` on the smaller. With `rng`, draw
        worlds."""


class Reduced(Program):
    """A program that runs some reductions, each on what the one before has left, and then the `rest`."""

    def __init__(self, reductions: Sequence[Reduction], rest: Program) -> None:
        self.reductions, self.rest, self.exact = reductions, rest, rest.exact
        costs = [*(reduction.cost for reduction in reductions), rest.cost]
        self.cost = replace(sum(costs, Cost()), bytes=sum(each.bytes for each in costs))

    @property
    def remainder(self) -> Scopes:
        return self.rest.remainder

    @property
    def nbytes(self) -> int:
        return self.rest.nbytes + int(self.cost.bytes - self.rest.cost.bytes)

    @property
    def innermost(self) -> Program:
        return self.rest.innermost

    def stages(self) -> list[Stage]:
        return [stage for reduction in self.reductions for stage in reduction.stages()] + self.rest.stages()

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        return self._through(self.reductions, values, weights, None, self.rest.solve)

    def draw(self, values: Floats, count: int, rng: "Generator") -> Solution:
        return self._through(
            self.reductions, values, None, rng, lambda last, _: self.rest.draw(last, count, rng)
        )

    def keep_buffers(self, keep: bool) -> None:
        self.rest.keep_buffers(keep)

    def _through(
        self,
        reductions: Sequence[Reduction],
        values: Floats,
        weights: Weights | None,
        rng: "Generator | None",
        finish: Callable[[Floats, Weights | None], Solution],
    ) -> Solution:
        if not reductions:
            return finish(values, weights)
        first, later = reductions[0], reductions[1:]

        def inner(values: Floats) -> Solution:
            solution = self._through(later, values, weights and weights.taken(first.origin), rng, finish)
            solution.scale_owner = np.append(first.origin, -1)[solution.scale_owner]
            return solution

        return first.solve(values, weights, rng, inner)


def origin_of(problem: Problem, reductions: Sequence[Reduction]) -> Ints:
    """Return for each factor that some reductions leave one of the problem's, in the same component."""
    origin = np.arange(len(problem.factors))
    for reduction in reductions:
        origin = origin[reduction.origin]
    return origin
