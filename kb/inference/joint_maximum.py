"""A marginal MAP from a joint posterior: max_t Σ_r P(t, r, e) = P(e) · max_t P(t | e)."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import NO_BOOLS, Floats, Ints, distinct, factorize, float_totals, ranges
from prmkb.graph.factors import Scopes, Views, log, rescaled
from prmkb.inference.elimination.buckets import TIE
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Inner, Reduction

if TYPE_CHECKING:
    from numpy.random import Generator


class MaximumOfJoint(Reduction):
    """The reduction that asks for one joint table of the outputs in each component, and has no maximum
    left."""

    @staticmethod
    def of(problem: Problem, component: Ints, most_cells: int) -> "MaximumOfJoint | None":
        """`component` is that of each variable. Return None if a table would have over `most_cells`."""
        targets = distinct(problem.outputs.scopes.variable)
        sizes = problem.factors.sizes
        home, first = factorize(component[targets])
        order = np.argsort(home, kind="stable")
        if (float_totals(home, np.log2(sizes[targets]), len(first)) > math.log2(most_cells)).any():
            return None
        return MaximumOfJoint(problem, Scopes.of(len(first), home[order], targets[order]))

    def __init__(self, problem: Problem, joints: Scopes) -> None:
        factors = problem.factors
        self._outputs, self._output_cells = problem.outputs, problem.output_cells
        self._joints = Views.dense(factors.sizes, joints)
        self._cells = joints.cells(factors.sizes)
        self.rest = replace(
            problem, outputs=self._joints, output_cells=int(self._cells.sum()), maximised=NO_BOOLS
        )
        self.origin = np.arange(len(factors))
        factor_of = np.full(len(factors.sizes), -1)
        factor_of[factors.scopes.variable] = factors.scopes.owner
        self._anchors = factor_of[joints.variable[joints.bounds[:-1]]]

    def solve(
        self, values: Floats, weights: Weights | None, rng: "Generator | None", inner: Inner
    ) -> Solution:
        solution, joints = inner(values), self._joints
        logs, peaks = rescaled(log(solution.beliefs), self._cells)
        solution.add_scales(peaks, self._anchors)
        cell = ranges(0, self._cells)
        best = np.minimum.reduceat(np.where(logs >= -TIE, cell, cell.max(initial=0)), joints.starts)
        states = np.zeros(len(joints.sizes), np.int64)
        variables = joints.scopes.variable
        states[variables] = best[joints.scopes.owner] // joints.strides % joints.sizes[variables]
        solution.beliefs = np.zeros(self._output_cells)
        solution.beliefs[self._outputs.given(states).starts] = 1.0
        return solution
