"""Parfactors whose histograms are too many: importance sampling around mean fields, still without the pairs.

A parfactor's log is a polynomial in its histograms. Its tangent at the expected ones is a *field*: a factor
on each member alone. The network with fields in place of parfactors is solved exactly, which gives new
expected histograms, until they settle. That is done from several starts, since a population may tip to any of
its states. Worlds are then drawn from those networks, and each is weighed by the true parfactors over the
mixture of fields.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from prmkb.base import progress
from prmkb.base.arrays import NO_BOOLS, Floats, Ints, factorize, float_totals, marks, offsets
from prmkb.base.frozen import frozen
from prmkb.errors import TooWideError
from prmkb.graph.factors import Scopes, Views, finite, log, log_sum, logs_of, values_of
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.factorising.factor_graph import Uncounted
from prmkb.inference.problem import Problem, Solution, Weights, widest_margin
from prmkb.inference.program import Program
from prmkb.lifted.counting.regions import Region, Regions, exponents

MAX_STARTS, MAX_ITERATIONS, TOLERANCE = 12, 60, 1e-3
LOG_FLOOR = -20.0
"""In a field, a weight counts as at least e to this times the largest."""
MIN_WORLDS, MAX_WORLDS, BLOCK_STATES = 100, 200_000, 1 << 21
MIN_EFFECTIVE = 25
"""With fewer effective worlds, the margins say nothing."""

Planner = Callable[[Problem], Program | TooWide]
"""Plans a problem exactly, without its parfactors, and perhaps for drawing worlds."""


@frozen(eq=False)
class _Ground:
    """One parfactor. Its last region has one member: the joint state of its single chains."""

    regions: list[Region]
    members: list[Views]
    """For each region, a view for each member whose cell is the joint state of its variables."""
    sizes: Ints
    cells: Ints
    """Of the table, by the joint states of the multiple chains and of the single ones."""
    factor: int

    def combinations(self, counts: Sequence[Floats]) -> Floats:
        """Return for each row of the regions' histograms how many combinations have each joint state."""
        return exponents(self.regions[:-1], counts[:-1], range(len(self.sizes)), self.sizes)

    def log_weights(self, counts: Sequence[Floats], logs: Floats) -> Floats:
        """Return ln of the parfactor, Σ_x E(x) ln w(x), for each row of the regions' histograms. `logs` is ln
        w."""
        found, zero = self.combinations(counts), logs == -np.inf
        terms = np.einsum("wx,xs,ws->w", found, finite(logs), counts[-1])
        return np.where(np.einsum("wx,xs,ws->w", found, zero.astype(float), counts[-1]) > 0, -np.inf, terms)

    def fields(self, counts: Sequence[Floats], logs: Floats) -> list[Floats]:
        """Return each region's field: by type, the log weight of a world in which one member has that type
        and the others are spread as in `counts`. The largest of each field is made zero."""
        logs, found = logs.clip(min=logs.max() + LOG_FLOOR), []
        for k, (region, count) in enumerate(zip(self.regions, counts, strict=True)):
            rows = [np.broadcast_to(each, (len(count), len(each))) for each in counts]
            rows[k] = count * (1 - 1 / region.members) + np.eye(len(count))
            field = self.log_weights(rows, logs)
            found.append(field - field.max())
        return found


class _Iteration(NamedTuple):
    """Some fields, with the expected histograms and the solution of the network that has them."""

    fields: list[Floats]
    counts: list[Floats]
    solution: Solution


class _Sums:
    """Running sums of the worlds' weights w, and of their squares. A component's are relative to its largest
    w."""

    def __init__(self, components: int, component_of_cell: Ints) -> None:
        self._of_cell = component_of_cell
        self.worlds = 0
        self.log_peak = np.full(components, -np.inf)
        self.weights, self._squares = np.zeros((2, components))
        self._cell_weights, self._cell_squares = np.zeros((2, len(component_of_cell)))

    def add(self, log_weights: Floats, cells: Ints, component_of_output: Ints) -> tuple[Floats, Floats]:
        """Add worlds with these weights, as [component, world], in which the outputs have these `cells`, as
        [output, world]. Return their relative weights, and the factor by which the earlier ones have
        shrunk."""
        peak = np.maximum(self.log_peak, log_weights.max(axis=1))
        shrink = np.exp(self.log_peak - finite(peak))
        weights = np.exp(log_weights - finite(peak)[:, None])
        self.log_peak = peak
        self.worlds += log_weights.shape[1]
        for power, totals, by_cell in (
            (1, self.weights, self._cell_weights),
            (2, self._squares, self._cell_squares),
        ):
            totals *= shrink**power
            totals += (weights**power).sum(axis=1)
            by_cell *= shrink[self._of_cell] ** power
            by_cell += float_totals(
                cells.ravel(), (weights**power)[component_of_output].ravel(), len(by_cell)
            )
        return weights, shrink

    @property
    def log_z(self) -> Floats:
        """ln of each component's mean weight."""
        return self.log_peak + log(self.weights / self.worlds)

    @property
    def probs(self) -> Floats:
        """The weighted share of the worlds that have each cell."""
        return self._cell_weights / self.weights[self._of_cell].clip(min=1)

    @property
    def margins(self) -> Floats:
        """Three standard errors of each share p, where the variance is Σ w² (1[x] - p)² / (Σ w)², plus 4 over
        the effective number of worlds, (Σ w)² / Σ w²."""
        probs, weights, squares = self.probs, self.weights[self._of_cell], self._squares[self._of_cell]
        effective = weights**2 / squares
        variance = (self._cell_squares * (1 - 2 * probs) + probs**2 * squares).clip(min=0) / weights**2
        margins = np.where(effective < MIN_EFFECTIVE, 1.0, 3 * np.sqrt(variance) + 4 / effective)
        return np.minimum(margins, widest_margin(probs))


class Reweighted(Program):
    """A plan that samples worlds under mean fields, and weighs them by the true parfactors."""

    exact = False

    def __init__(
        self,
        problem: Problem,
        uncounted: Uncounted,
        planner: Planner,
        seconds: float,
        seed: Sequence[int],
    ) -> None:
        self._problem, self._seed, self._worlds = problem, seed, problem.worlds
        self._ground = list(_ground(uncounted, problem.factors.sizes))
        self._regions = [region for each in self._ground for region in each.regions]
        self._members = [views for each in self._ground for views in each.members]
        self._home = np.arange(len(self._ground)).repeat([len(each.regions) for each in self._ground])
        self._starts = offsets(np.array([len(region.type_of) for region in self._regions]))
        anchors = np.array([each.factor for each in self._ground])
        fields = Views.dense(
            problem.factors.sizes,
            Scopes.joined([each.scopes for each in self._members]),
            self._starts[:-1].repeat([len(each) for each in self._members]),
        )
        self._origin = np.append(
            np.arange(len(problem.factors)), anchors[self._home].repeat([len(m) for m in self._members])
        )
        self._is_anchor, self._maximises = marks(len(problem.factors), anchors), bool(problem.maximised.any())
        aggregates = replace(uncounted, parfactors=[]) if len(uncounted.aggregation) else None
        tangent = replace(problem, wanted=NO_BOOLS, runs=1, worlds=0, uncounted=aggregates).extended(
            fields.holding(np.ones(self._starts[-1] + 1)),
            varying=True,
            wanted=True,
        )
        tangent.factors.starts[anchors] = len(tangent.factors.values) - 1
        self._label(tangent.factors, uncounted)
        self.cost, self.refusal = Cost(), None
        expecting = planner(tangent)
        drawing = expecting if self._maximises else planner(replace(tangent, wanted=NO_BOOLS, worlds=1))
        if isinstance(expecting, TooWide) or isinstance(drawing, TooWide):
            self.refusal = expecting if isinstance(expecting, TooWide) else drawing
            return
        self._expecting: Program = expecting
        self._drawing: Program = drawing
        states = len(tangent.factors.scopes.variable) + len(problem.outputs)
        joint = sum(each.cells.size for each in self._ground)
        self._count = int(
            min(max(seconds / problem.runs / (cost.REWEIGH * (states + joint)), MIN_WORLDS), MAX_WORLDS)
        )
        self._block = max(BLOCK_STATES // (states + joint), 1)
        self.cost = replace(self._drawing.cost, seconds=self._drawing.cost.seconds + seconds)

    def _label(self, factors: Views, uncounted: Uncounted) -> None:
        """Number the connected components of the variables and the factors. Each gets its own weights for the
        worlds, so that the variance of one does not spoil the others."""
        count = len(factors.sizes)
        aggregation = uncounted.aggregation
        scopes = factors.scopes + self._problem.outputs.scopes
        owners = np.append(
            count + self._origin,
            self._problem.outputs.scopes.variable[self._problem.outputs.scopes.bounds[:-1]],
        )
        tails = np.concatenate([scopes.variable, aggregation.input, aggregation.variable])
        heads = np.concatenate(
            [owners[scopes.owner], count + uncounted.anchor[aggregation.aggregate], count + uncounted.anchor]
        )
        edges = Scopes(np.arange(0, 2 * len(tails) + 1, 2), np.column_stack([tails, heads]).ravel())
        label = edges.components(count + len(self._problem.factors))
        # What no parfactor touches has equal weights, and so can go as one.
        touched = marks(len(label), label[count + np.flatnonzero(self._is_anchor)])
        label, first = factorize(np.where(touched[label], label, -1))
        self._of_variable, self._of_factor, self._components = label[:count], label[count:], len(first)

    def stages(self) -> list[Stage]:
        members = sum(region.members for region in self._regions)
        return [
            Stage("mean fields", "numpy", members, len(self._regions)),
            Stage("sampling", "numpy", self._count, self._count),
        ]

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        logs = [logs_of(values[each.cells]) for each in self._ground]
        starts = min(max(len(region.types) for region in self._regions), MAX_STARTS)
        paths = [self._settle(values, logs, start) for start in progress.track(range(-1, starts), "Settling")]
        if self._maximises:
            return self._best([step for path in paths for step in path], logs)
        return self._sample(values, logs, [path[-1].fields for path in paths], weights or Weights())

    def draw(self, values: Floats, count: int, rng: Generator) -> Solution:
        return self.solve(values)

    def _tangent(self, values: Floats, fields: Sequence[Floats]) -> Floats:
        """Return the values of the problem that has these fields in place of its parfactors."""
        tables = [field[region.type_of] for field, region in zip(fields, self._regions, strict=True)]
        return np.concatenate([values, values_of(np.concatenate(tables)), [1.0]])

    def _by_parfactor(self, counts: Sequence[Floats]) -> list[Sequence[Floats]]:
        bounds = offsets(np.bincount(self._home)).tolist()
        return [counts[bounds[k] : bounds[k + 1]] for k in range(len(self._ground))]

    def _settle(self, values: Floats, logs: list[Floats], start: int) -> list[_Iteration]:
        """Iterate fields and expected histograms to a fixed point, with smaller steps while they do not
        converge.

        At first all members have the type `start`, or for -1 there are no fields. Return the last iteration,
        or under a maximum every one.
        """
        counts = [
            region.members * np.eye(len(region.types))[start % len(region.types)] for region in self._regions
        ]
        path: list[_Iteration] = []
        rate, last_change = 1.0, math.inf
        for iteration in range(MAX_ITERATIONS):
            parts = zip(self._ground, self._by_parfactor(counts), logs, strict=True)
            fields = [field for each, own, table in parts for field in each.fields(own, table)]
            if start < 0 and iteration == 0:
                fields = [np.zeros(len(field)) for field in fields]
            tangent = self._tangent(values, fields)
            solution = self._expecting.solve(tangent)
            met = np.exp(
                solution.gradients[len(values) : len(tangent) - 1] + logs_of(tangent[len(values) : -1])
            )
            found = [
                float_totals(region.type_of, met[first:][: len(region.type_of)], len(region.types))
                if len(region.types) > 1
                else np.full(1, float(region.members))
                for region, first in zip(self._regions, self._starts, strict=False)
            ]
            if not self._maximises:
                path.clear()
            path.append(_Iteration(fields, found, solution))
            change = max(float(np.abs(new - old).max()) for new, old in zip(found, counts, strict=True))
            if solution.impossible or (change < TOLERANCE and iteration):
                break
            if change > 0.98 * last_change:
                rate /= 2
            if iteration > 0:
                last_change = change
            counts = [old + rate * (new - old) for new, old in zip(found, counts, strict=True)]
        return path

    def _log_weights(self, counts: Sequence[Floats], logs: list[Floats]) -> Floats:
        """Return ln of the parfactors of each component, for each row of the histograms."""
        found = np.zeros((self._components, len(counts[0])))
        for each, own, table in zip(self._ground, self._by_parfactor(counts), logs, strict=True):
            found[self._of_factor[each.factor]] += each.log_weights(own, table)
        return found

    def _log_chances(self, counts: Sequence[Floats], fields: Sequence[Floats], solution: Solution) -> Floats:
        """Return ln (Π fields / Z) by component, for each row of the histograms. Times the other factors,
        that is the probability of drawing such a world under these fields."""
        found = np.zeros((self._components, len(counts[0])))
        for count, field, home in zip(counts, fields, self._home.tolist(), strict=True):
            found[self._of_factor[self._ground[home].factor]] += np.einsum("wt,t->w", count, field)
        return found - solution.log_z_by(self._of_factor[self._origin], self._components)[:, None]

    def _best(self, steps: list[_Iteration], logs: list[Floats]) -> Solution:
        """Return the best of the worlds that the iterations found under a maximum, judged by the true
        parfactors."""
        if steps[0].solution.impossible:
            return self._answer(np.full(self._components, -np.inf), steps[0].solution.beliefs)
        scores = []
        for fields, found, solution in steps:
            counts = [count.round()[None] for count in found]
            scores.append(
                (self._log_weights(counts, logs) - self._log_chances(counts, fields, solution))[:, 0]
            )
        best = int(np.argmax(np.sum(scores, axis=1)))
        return self._answer(_possible(scores[best]), steps[best].solution.beliefs)

    def _answer(self, log_z: Floats, beliefs: Floats) -> Solution:
        owners = np.full(self._components, -1)
        owners[self._of_factor] = np.arange(len(self._of_factor))
        return Solution(float(log_z.sum()), beliefs, log_scales=log_z, scale_owner=owners, exact=False)

    def _weighed(
        self, values: Floats, logs: list[Floats], modes: list[list[Floats]]
    ) -> Iterator[tuple[Ints, list[Floats], Floats]]:
        """Draw worlds from each of the `modes` in turn. Yield them in blocks, with their histograms and by
        component their log weights: ln of the parfactors over the mean of Π fields / Z across the modes."""
        solved = [self._expecting.solve(self._tangent(values, fields)) for fields in modes]
        block = min(self._block, -(-self._count // len(modes)))
        for number in progress.track(
            range(len(modes) * max(self._count // len(modes) // block, 1)), "Sampling"
        ):
            rng = np.random.default_rng([*self._seed, number]).spawn(1)[0]
            draws = self._drawing.draw(self._tangent(values, modes[number % len(modes)]), block, rng).draws
            counts = [
                _tallied(region.type_of[views.cells_in(draws)], len(region.types))
                for region, views in zip(self._regions, self._members, strict=True)
            ]
            chances = np.array([self._log_chances(counts, *each) for each in zip(modes, solved, strict=True)])
            yield draws, counts, self._log_weights(counts, logs) - log_sum(chances) + math.log(len(modes))

    def _resample(self, chosen: Ints, draws: Ints, weight: Floats, totals: Floats, rng: Generator) -> None:
        """Replace each of the `chosen` worlds by one of some new `draws`, with the chance that those have
        among the `totals` of all the weights so far. Each component is resampled apart."""
        for home in np.flatnonzero(weight.any(axis=1)).tolist():
            ours, total = np.flatnonzero(self._of_variable == home), weight[home].sum()
            replaced = np.flatnonzero(rng.random(self._worlds) * totals[home] < total)
            taken = rng.choice(len(draws), len(replaced), p=weight[home] / total)
            chosen[np.ix_(replaced, ours)] = draws[np.ix_(taken, ours)]

    def _sample(
        self, values: Floats, logs: list[Floats], modes: list[list[Floats]], weights: Weights
    ) -> Solution:
        """Estimate Z as the mean weight w of the worlds, and each probability p as a weighted share of them.

        Worlds that are asked for are resampled by their weights.
        """
        problem, rng = self._problem, np.random.default_rng(self._seed)
        if (first := self._expecting.solve(self._tangent(values, modes[0]))).impossible:
            return self._answer(
                first.log_z_by(self._of_factor[self._origin], self._components), first.beliefs
            )
        outputs, wanted = problem.outputs, problem.is_wanted
        tables = problem.factors.select(wanted & ~self._is_anchor)
        of_table = self._of_factor[wanted & ~self._is_anchor]
        of_output = self._of_variable[outputs.scopes.variable[outputs.scopes.bounds[:-1]]]
        of_cell = np.zeros(problem.output_cells, np.int64)
        of_cell[outputs.cells()] = of_output.repeat(outputs.scopes.cells(outputs.sizes))
        sums = _Sums(self._components, of_cell)
        met = np.zeros((self._components, len(values) if wanted.any() else 0))
        chosen = np.zeros((self._worlds, len(self._of_variable)), np.int64)
        for draws, counts, log_weights in self._weighed(values, logs, modes):
            weight, shrink = sums.add(log_weights, outputs.cells_in(draws).T, of_output)
            if met.size:
                met *= shrink[:, None]
                cells = (tables.cells_in(draws) + of_table * len(values)).T.ravel()
                met += float_totals(cells, weight[of_table].ravel(), met.size).reshape(met.shape)
                for each, own in zip(self._ground, self._by_parfactor(counts), strict=True):
                    home = self._of_factor[each.factor]
                    found = np.einsum("w,wx,ws->xs", weight[home], each.combinations(own), own[-1])
                    if wanted[each.factor]:
                        np.add.at(met[home], each.cells, found)
            if self._worlds:
                self._resample(chosen, draws, weight, sums.weights, rng)
        solution = self._answer(_possible(sums.log_z), sums.probs)
        solution.margins, solution.draws = sums.margins, chosen
        if met.size:
            times = np.zeros(self._components)
            times[self._of_factor] = weights.others
            solution.gradients = log(np.einsum("c,cv->v", times / sums.weights, met)) - finite(
                logs_of(values)
            )
        return solution


def _ground(uncounted: Uncounted, sizes: Ints) -> Iterator[_Ground]:
    """Yield each ground parfactor with its regions."""
    for given in uncounted.parfactors:
        regions, (singles, casts) = Regions(given, uncounted.states, sizes), given.singles()
        order = np.argsort(regions.of_member, kind="stable")
        bounds = offsets(regions.members)
        for k in range(len(given)):
            rows, at = range(*regions.bounds[k : k + 2]), slice(*singles.bounds[k : k + 2])
            scopes = [regions.variables.take(order[bounds[row] : bounds[row + 1]]) for row in rows]
            cells = given.cells(k, casts[at], sizes[singles.variable[at]])
            cells = cells.reshape(given.shape[given.multiple].prod(), -1)
            single = Views.dense(sizes, singles.take(np.array([k]))).given(uncounted.states)
            cells, joint = cells[:, single.cells()], np.arange(single.scopes.cells(sizes)[0])
            members = [
                Views.dense(sizes, each, np.zeros(len(each), np.int64)) for each in (*scopes, single.scopes)
            ]
            parts = [*(regions[row] for row in rows), Region(1, joint[:, None], joint)]
            yield _Ground(parts, members, given.shape[given.multiple], cells, int(given.factor[k]))


def _tallied(types: Ints, count: int) -> Floats:
    """Return the histogram of each row."""
    cells = (types + count * np.arange(len(types))[:, None]).ravel()
    return np.bincount(cells, minlength=count * len(types)).reshape(-1, count).astype(float)


def _possible(log_z: Floats) -> Floats:
    """Return `log_z`, or refuse the query if some component had no world of positive weight."""
    if log_z.min() == -np.inf:
        hint = "raise --seconds. The evidence may also be impossible."
        raise TooWideError("no world was found that the factors allow", hint=hint)
    return log_z
