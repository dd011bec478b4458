"""From running states to the results of aggregates: by small tables, or by reading the one for the other."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    ranges,
)
from prmkb.graph.factors import Scopes, Views
from prmkb.inference.budget import Budget
from prmkb.inference.cost import TooWide
from prmkb.inference.factorising.aggregate_trees import Aggregation, Trees, decompose
from prmkb.inference.factorising.factor_graph import Uncounted
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Inner, Reduction
from prmkb.lifted.counting.convolution_kernels import pooled
from prmkb.model.aggregate_functions import NoisyFold

VIEW_CELLS = 50
"""Rewriting a view costs about as much as so many cells of a table."""


class Tabulated(Reduction):
    """The reduction that replaces some aggregates by the deterministic factors of their trees."""

    def __init__(self, problem: Problem, uncounted: Uncounted, chosen: Bools, trees: Trees) -> None:
        self._values, aggregation = trees.factors.values, uncounted.aggregation.select(chosen)
        nodes = trees.aggregate[: len(trees.factors.sizes) - len(problem.factors.sizes)]
        maximised = problem.follow_maxima(Scopes(offsets(aggregation.free), aggregation.input))[nodes]
        rest = problem.extended(trees.factors, maximised=maximised, child=trees.child)
        self.rest = replace(rest, uncounted=uncounted.without(chosen), lined_up=trees.lined_up)
        self.origin = np.append(np.arange(len(problem.factors)), uncounted.anchor[chosen][trees.aggregate])

    @staticmethod
    def of(problem: Problem, chosen: Bools, budget: Budget, guided: bool = True) -> "Tabulated | TooWide":
        """Unless they are `guided` by an order of elimination, the trees are simply balanced."""
        assert problem.uncounted
        kept = problem.kept.variable if guided else None
        trees = decompose(problem.uncounted.aggregation.select(chosen), problem.factors, kept, budget)
        return trees if isinstance(trees, TooWide) else Tabulated(problem, problem.uncounted, chosen, trees)

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        solution = inner(np.append(values, self._values))
        solution.gradients = solution.gradients[: len(values)]
        return solution


def replaceable(problem: Problem, aggregation: Aggregation) -> Bools:
    """Mark the aggregates that have one unobserved input left, and for which `Replaced` is cheaper than a
    table from that input to the result."""
    sizes = problem.factors.sizes
    result, source = aggregation.variable, np.append(aggregation.input, 0)[offsets(aggregation.free)[:-1]]
    chosen = (aggregation.free == 1) & (aggregation.state < 0) & ~marks(len(sizes), result)[source]
    chosen &= ~marks(len(sizes), problem.kept.variable, aggregation.input)[result]
    chosen &= ~np.array(
        [isinstance(combiner, NoisyFold) for combiner in aggregation.domains.combiners], bool
    )[aggregation.combiner]
    if len(problem.maximised):
        chosen &= problem.maximised[source] | ~problem.maximised[result]
    if not chosen.any():
        return chosen
    cells, views, is_result = np.zeros(len(sizes)), np.zeros(len(result)), marks(len(sizes), result[chosen])
    for scopes in (problem.factors.scopes, problem.outputs.scopes):
        rows = np.flatnonzero(is_result[scopes.variable])
        variable = scopes.variable[rows]
        cells += float_totals(variable, scopes.cells(sizes)[scopes.owner[rows]].astype(float), len(sizes))
        views += np.bincount(variable, minlength=len(sizes))[result]
    growth = cells[result] * (sizes[source] / sizes[result] - 1)
    return chosen & (growth + VIEW_CELLS * views < sizes[source].astype(float) * sizes[result])


class Replaced(Reduction):
    """Where a result is a function k = f(p) of one variable, each table t(k) becomes t(f(p)).

    A table that said k = f(p) would have the square of their states.
    """

    def __init__(self, problem: Problem, uncounted: Uncounted, chosen: Bools) -> None:
        aggregation, known = uncounted.aggregation.select(chosen), uncounted.aggregation.domains.known
        problem = replace(problem, uncounted=uncounted.without(chosen))
        sizes, self._result, self._source = problem.factors.sizes, aggregation.variable, aggregation.input
        self._kind, first = factorize_rows(aggregation.constant, aggregation.domain, aggregation.inputs)
        self._outcomes = []
        for row in first.tolist():
            (number, constant), (_, states) = known[aggregation.constant[row]], known[aggregation.domain[row]]
            combiner = aggregation.domains.combiners[number]
            self._outcomes.append(
                combiner.finish(combiner.combine(constant, states), aggregation.inputs[row]).astype(np.int64)
            )
        self._place = np.full(len(sizes), -1)
        self._place[self._result] = np.arange(len(self._result))

        factors, outputs = (
            marks(len(views), views.scopes.owner[self._place[views.scopes.variable] >= 0])
            for views in (problem.factors, problem.outputs)
        )
        tables, self._copied = self._rewritten(problem.factors.select(factors))
        asked, self._asked = self._rewritten(problem.outputs.select(outputs))
        moved = np.flatnonzero(factors)
        smaller = problem.only(~factors, ~outputs).extended(
            tables.holding(problem.factors.values[self._copied]),
            varying=problem.is_varying[moved],
            wanted=problem.is_wanted[moved],
            child=problem.child[moved] if len(problem.child) else -1,
        )
        self._cells = problem.output_cells
        smaller.outputs = smaller.outputs.beside(asked, self._cells)
        smaller.output_cells += len(self._asked)
        self.origin = np.append(np.flatnonzero(~factors), moved)
        self.rest = smaller

    def _rewritten(self, views: Views) -> tuple[Views, Ints]:
        """Rewrite each view t(k, ...) as t(f(p), ...). Return the new views, which lie in a buffer of their
        own, and for each cell of that buffer the old cell that it copies."""
        scopes, place = views.scopes, self._place[views.scopes.variable]
        variable = np.where(place < 0, scopes.variable, self._source[place])
        axis, first = factorize_rows(scopes.owner, variable)
        merged = Scopes.of(len(views), scopes.owner[first], variable[first])
        axis -= merged.bounds[scopes.owner]
        function = np.where(place < 0, -1, self._kind[place])
        shape, examples = factorize_records(
            scopes.bounds, axis, function, views.strides, views.sizes[variable]
        )
        table, distinct = factorize_rows(shape, views.starts)
        patterns = [NO_INTS]
        for view in examples.tolist():
            sizes = views.sizes[merged.variable[merged.bounds[view] : merged.bounds[view + 1]]]
            grid, cells = np.indices(sizes.tolist(), sparse=True), np.zeros(sizes, np.int64)
            for row in range(scopes.bounds[view], scopes.bounds[view + 1]):
                states = grid[axis[row]]
                cells += views.strides[row] * (
                    states if function[row] < 0 else self._outcomes[function[row]][states]
                )
            patterns.append(cells.ravel())
        lengths = np.array([len(each) for each in patterns[1:]], np.int64)
        counts = lengths[shape[distinct]]
        cells = np.concatenate(patterns)[ranges(offsets(lengths)[shape[distinct]], counts)]
        copied = cells + views.starts[distinct].repeat(counts)
        return Views.dense(views.sizes, merged, offsets(counts)[table]), copied

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        solution = inner(np.append(values, values[self._copied]))
        if rng and not solution.impossible:
            for number, outcomes in enumerate(self._outcomes):
                ours = self._kind == number
                solution.draws[:, self._result[ours]] = outcomes[solution.draws[:, self._source[ours]]]
        solution.beliefs, solution.margins = self._pooled(solution.beliefs), self._pooled(solution.margins)
        if len(gradients := solution.gradients):
            copies = pooled(gradients[len(values) :], self._copied, len(values))
            solution.gradients = np.logaddexp(gradients[: len(values)], copies)
        return solution

    def _pooled(self, cells: Floats) -> Floats:
        """Return the cells of the original outputs: P(k) = Σ P(p) over the p with f(p) = k."""
        if not len(cells):
            return cells
        return cells[: self._cells] + float_totals(self._asked, cells[self._cells :], self._cells)
