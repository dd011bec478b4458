"""Approximate derivatives that have margins: d ln Z / d cell = P(the cell's joint state) / cell.

So each factor's scope becomes one more output, and the margins of those outputs are scaled alike.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_BOOLS, Floats, float_totals
from prmkb.graph.factors import finite, log, logs_of
from prmkb.inference.cost import Stage
from prmkb.inference.problem import WIDE_MARGIN, Problem, Solution, Weights
from prmkb.inference.program import Program


class Measured(Program):
    """A `Program` whose solutions have `gradient_margins`. The derivative by a zero stays unknown."""

    exact = False

    def __init__(self, problem: Problem, approximate: Callable[[Problem], Program]) -> None:
        wanted = problem.factors.select(problem.wanted)
        self._output_cells = problem.output_cells
        is_open = wanted.scopes.lengths > 0
        self._cells = wanted.select(is_open).cells()
        self._certain = wanted.starts[~is_open]
        self._program = approximate(replace(problem, wanted=NO_BOOLS).asking(wanted.scopes.select(is_open)))
        self.cost = self._program.cost

    def stages(self) -> list[Stage]:
        return self._program.stages()

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        solution, own = self._program.solve(values), self._output_cells
        margins, logs = solution.every_margin, finite(logs_of(values))
        counts = float_totals(self._cells, solution.beliefs[own:], len(values))
        counts += np.bincount(self._certain, minlength=len(values))
        return replace(
            solution,
            beliefs=solution.beliefs[:own],
            margins=margins[:own],
            gradients=log(counts) - logs,
            gradient_margins=log(float_totals(self._cells, margins[own:], len(values))) - logs,
            converged=solution.converged and bool((margins <= WIDE_MARGIN).all()),
        )
