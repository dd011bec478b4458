"""Equal factors on the same variables, as one: Π f(x) over n copies = f(x)^n."""

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import Floats, factorize_rows, offsets
from prmkb.graph.factors import Views, finite, logs_of, rescaled, values_of
from prmkb.inference.cost import Stage
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.reduction import Inner, Reduction
from prmkb.lifted.subnetworks import Labelled


class Powers(Reduction):
    """The reduction that replaces each set of equal factors by one table of powers."""

    def __init__(self, labelled: Labelled) -> None:
        problem, factors = labelled.problem, labelled.problem.factors
        alike, first = factorize_rows(labelled.kind, factors.scopes.kinds()[0])
        self.distinct = first
        """One of each set of equal factors."""
        counts = np.bincount(alike)
        many = (counts > 1) & (factors.scopes.lengths[first] > 0)
        stays = ~many[alike]
        self._heads = first[many]
        """The first factor of each set that is replaced."""
        self._members = int(counts[many].sum())
        self._power, examples = factorize_rows(labelled.kind[self._heads], counts[many])
        self._examples = factors.take(self._heads[examples])
        self._cells = self._examples.scopes.cells(factors.sizes)
        self._exponents = counts[many][examples].repeat(self._cells)
        raised = Views.dense(
            factors.sizes, factors.scopes.take(self._heads), offsets(self._cells)[self._power]
        )
        self._is_wanted = bool(problem.is_wanted[self._heads].any())
        self.rest = problem.only(stays, np.ones(len(problem.outputs), bool)).extended(
            raised.holding(np.ones(len(self._exponents))),
            varying=problem.is_varying[self._heads],
            wanted=problem.is_wanted[self._heads],
        )
        self.origin = np.append(np.flatnonzero(stays), self._heads)

    def stages(self) -> list[Stage]:
        if not len(self._heads):
            return []
        return [
            Stage(
                "populations",
                "numpy",
                units=self._members,
                distinct=len(self._heads),
                forward_operations=len(self._exponents),
            )
        ]

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        cells = self._examples.cells()
        logs = logs_of(values[cells])
        tables, peaks = rescaled(logs * self._exponents, self._cells)
        solution = inner(np.append(values, values_of(tables)))
        solution.add_scales(peaks[self._power], self._heads)
        by_power, solution.gradients = solution.gradients[len(values) :], solution.gradients[: len(values)]
        if self._is_wanted:  # d f^n / df = n f^(n - 1)
            slopes = (
                np.log(self._exponents) + logs * (self._exponents - 1) - finite(peaks).repeat(self._cells)
            )
            np.logaddexp.at(solution.gradients, cells, by_power + slopes)
        return solution
