"""A factor on every combination of members, as one table over their histograms.

Π over the combinations of w(x) is Π_x w(x) ^ E(x), where E(x) counts the combinations that have the states x.
That follows from histograms alone (Milch, Zettlemoyer, Kersting, Haimes and Kaelbling, 2008). With k of n
true, the ordered pairs give w00^((n-k)(n-k-1)) (w01 w10)^(k(n-k)) w11^(k(k-1)).

The *axes* are the factor's multiple chains. Members that are on the same axes in the same way form a
*region*, which has one histogram. The largest axis that shares no member with another is not counted: given
the other histograms, each of its members has a factor of its own.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import (
    NO_BOOLS,
    NO_INTS,
    Bools,
    Floats,
    Ints,
    distinct,
    factorize,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    offsets,
)
from prmkb.graph.factors import Factors, Scopes, Views, finite, logs_of, values_of
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.factorising.aggregate_trees import Folding
from prmkb.inference.factorising.factor_graph import Uncounted
from prmkb.inference.factorising.ground_parfactors import Parfactors
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Inner, Reduction
from prmkb.inference.settings import Settings
from prmkb.lifted.counting.histograms import (
    HistogramFold,
    histogram_count,
    histograms,
    log_powers,
    power_adjoints,
)

ABSENT = -1


class Region(NamedTuple):
    """Members that are alike to one ground parfactor."""

    members: int
    types: Ints
    """A row for each way that a member can be, with its state on each axis, or ABSENT."""
    type_of: Ints
    """The row for each joint state of a member's unobserved variables."""


class Regions:
    """The regions of the ground parfactors of one definition, sorted by parfactor."""

    def __init__(self, given: Parfactors, states: Ints, sizes: Ints) -> None:
        self.given = given
        owner, variable, conversion = given.members()
        present, axes = variable >= 0, np.arange(variable.shape[1])
        seen = (~present | (states[variable] >= 0)).all(axis=1, keepdims=True)
        # An axis reads the variable that an earlier one does, or a new one, or else a state that is known.
        first = (variable[:, :, None] == variable[:, None, :]).argmax(axis=2)
        reads = np.where(present, np.where(seen, -2 - states[variable], first), ABSENT)
        self.form, examples = factorize_rows(*reads.T, *conversion.T, *(sizes[variable] * present).T)
        self.forms = [self._form(reads[k], conversion[k], sizes[variable[k]]) for k in examples.tolist()]
        self.of_member, heads = factorize(owner << 32 | self.form)
        self.owner, self.form, self.members = owner[heads], self.form[heads], np.bincount(self.of_member)
        self.variables = Scopes(np.arange(len(owner) + 1) * len(axes), variable.ravel()).where(
            (reads == axes).ravel()
        )
        """The unobserved ones of each member."""
        self.axes: Bools = present[heads]
        self.types = np.array([len(types) for types, _ in self.forms], np.int64)[self.form]
        self.bounds = offsets(np.bincount(self.owner, minlength=len(given)))
        kind, first = factorize_rows(self.members, self.types)
        self.cells = np.array([histogram_count(self.members[k], self.types[k]) for k in first.tolist()])[kind]
        """How many histograms each has."""

    def _form(self, reads: Ints, conversion: Ints, sizes: Ints) -> tuple[Ints, Ints]:
        """Return `Region.types` and `Region.type_of` for a member whose axes read in one way.

        reads[a] is the first axis with the same variable as a, or ABSENT, or -2 - s for a known state s.
        """
        own = np.flatnonzero(reads == np.arange(len(reads)))
        joint = np.indices(sizes[own].tolist()).reshape(len(own), math.prod(sizes[own].tolist()))
        types = np.full((joint.shape[1], len(reads)), ABSENT)
        for axis in np.flatnonzero(reads != ABSENT).tolist():
            states = joint[own.searchsorted(reads[axis])] if reads[axis] >= 0 else -2 - reads[axis]
            types[:, axis] = self.given.converted(states, conversion[axis])
        type_of, first = factorize_rows(*types.T)
        return types[first], type_of

    def __getitem__(self, row: int) -> Region:
        return Region(int(self.members[row]), *self.forms[self.form[row]])

    def uncounted(self, counted: Bools) -> Bools:
        """Mark the regions that need no histogram, because each member can get a factor of its own.

        For each parfactor those are the regions of one axis: the one with the most histograms, among those
        that share no member with another, and whose variables are not mostly `counted` anyway.
        """
        count, width = len(self.given), self.axes.shape[1]
        region, axis = np.nonzero(self.axes)
        cell = self.owner[region] * width + axis
        barred = self.axes.sum(axis=1) > 1
        if width > 1:
            anyway = self.of_member[self.variables.owner[counted[self.variables.variable]]]
            barred |= 2 * np.bincount(anyway, minlength=len(barred)) > self.members
        bits = float_totals(cell, np.log(self.cells[region]), count * width)
        bits[cell[barred[region]]] = 0
        best = bits.reshape(count, width).argmax(axis=1)
        has_one = bits.reshape(count, width).max(axis=1) > 0
        return self.axes[np.arange(len(barred)), best[self.owner]] & has_one[self.owner] & (self.cells > 1)


def most_histograms(uncounted: Uncounted, sizes: Ints) -> float:
    """Return the most histograms of any region, among the parfactors with several axes."""
    several = [each for each in uncounted.parfactors if each.multiple.sum() > 1]
    return max((Regions(each, uncounted.states, sizes).cells.max(initial=1) for each in several), default=1.0)


def exponents(
    regions: Sequence[Region], counts: Sequence[Floats], axes: Sequence[int], sizes: Ints
) -> Floats:
    """Return E[h, x]: how many combinations of different members have the joint state x on some `axes`, if
    the regions have the histograms h.

    `counts` has an array for each region, with its types on the last axis; the other axes broadcast, and make
    h. Combinations that take a member twice are removed by inclusion and exclusion: E = Σ over the partitions
    of the axes of Π over their blocks B of (-1)^(b-1) (b-1)! N_B. Here b is the size of B, and N_B counts the
    members that are on all its axes, by their states there.
    """
    lead = np.broadcast_shapes((), *(each.shape[:-1] for each in counts))
    shape = sizes[list(axes)].tolist()

    def together(block: tuple[int, ...]) -> Floats | None:
        spread, total = [size if axis in block else 1 for axis, size in zip(axes, shape, strict=True)], None
        for region, count in zip(regions, counts, strict=True):
            if (region.types[0, list(block)] != ABSENT).all():
                cell = np.ravel_multi_index(
                    tuple(region.types[:, list(block)].T), sizes[list(block)].tolist()
                )
                found = np.einsum(
                    "...t,tc->...c", count, 1.0 * (cell[:, None] == np.arange(math.prod(spread)))
                )
                found = found.reshape(*count.shape[:-1], *spread)
                total = found if total is None else total + found
        return total

    def over(left: tuple[int, ...]) -> Floats:
        if left not in known:
            known[left] = np.zeros([1] * len(shape))
            for others in _subsets(left[1:]):
                if (members := together((left[0], *others))) is not None:
                    sign = (-1) ** len(others) * math.factorial(len(others))
                    known[left] = known[left] + sign * members * over(
                        tuple(k for k in left[1:] if k not in others)
                    )
        return known[left]

    known: dict[tuple[int, ...], Floats] = {(): np.ones([1] * len(shape))}
    return np.broadcast_to(over(tuple(axes)), (*lead, *shape)).reshape(math.prod(lead), -1)


def _subsets(items: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    for mask in range(1 << len(items)):
        yield tuple(item for k, item in enumerate(items) if mask >> k & 1)


@dataclass(frozen=True, eq=False)
class _Power:
    """The table t[h, s] = Π_x values[cells[x, s]] ^ exponents[h, x]."""

    exponents: Floats
    cells: Ints


class Powered(Reduction):
    """Each parfactor becomes aggregates, which count its regions, and tables of powers over those."""

    def __init__(self, problem: Problem, held: Uncounted, settings: Settings) -> None:
        """If the tables do not fit, `refusal` is set."""
        given, states, self._budget = held.parfactors, held.states, settings.budget
        self._sizes, self._folding, self._anchor = problem.factors.sizes, held.folding, held.anchor
        counted_anyway = held.folding.select(held.folding.reach >= settings.strategy.least_counted)
        wide = marks(len(states), counted_anyway.input)
        self._powers: list[_Power] = []
        self._folds: dict[int, int] = {}
        self._problem, self._maximised = problem, [NO_BOOLS]
        self._scopes, self._power, self._owner, self._source = list[Scopes](), [NO_INTS], [NO_INTS], [NO_INTS]
        self._joints: list[tuple[Factors, Ints]] = []
        self._homes = np.full(len(self._sizes), -1)
        scopes = problem.factors.scopes
        self._homes[scopes.variable[::-1]] = scopes.owner[::-1]
        self._homes[scopes.variable[scopes.bounds[1:][scopes.lengths > 0] - 1]] = np.flatnonzero(
            scopes.lengths
        )
        self.refusal: TooWide | None = None
        self._members = self._regions = 0
        every = [Regions(each, states, self._sizes) for each in given]
        for regions in every:
            shared = (regions.axes.sum(axis=1) > 1)[regions.of_member]
            wide = wide | marks(len(wide), regions.variables.select(shared).variable)
        apart = [regions.uncounted(wide) for regions in every]
        for regions, uncounted in zip(every, apart, strict=True):
            self._estimate(regions, uncounted, problem.runs)
        if self.refusal:
            return
        for regions, uncounted in zip(every, apart, strict=True):
            self._add(regions, uncounted)

        power, owner, source = map(np.concatenate, (self._power, self._owner, self._source))
        scopes = Scopes.joined(self._scopes)
        del self._scopes, self._power, self._owner, self._source, self._homes, every, regions
        self._cells = np.array([len(each.exponents) * each.cells.shape[1] for each in self._powers], np.int64)
        self._uses, first = factorize_rows(power, source)
        self._uses, self._used, self._anchors = np.bincount(self._uses), power[first], source[first]
        states = np.append(states, np.full(len(self._sizes) - len(states), -1))
        tables = Views.dense(self._sizes, scopes, offsets(self._cells)[power]).given(states)
        values = self._tables(problem.factors.values)[0]
        smaller = problem.extended(
            tables.holding(values),
            problem.is_varying[source],
            problem.is_wanted[source],
            np.concatenate(self._maximised),
        )
        self._wanted = marks(len(self._powers), power[problem.is_wanted[source]])
        for joint, _ in self._joints:
            smaller = smaller.extended(replace(joint, sizes=self._sizes).given(states))
        # A parfactor's own factor has no variables, and from here on is just its anchor.
        own = np.concatenate([each.factor for each in given])
        smaller.factors.starts[own] = len(smaller.factors.values)
        smaller.factors.values = np.append(smaller.factors.values, 1.0)
        self._constants = smaller.factors.values[len(problem.factors.values) + len(values) :]
        self.origin = np.concatenate(
            [np.arange(len(problem.factors)), owner, *(each for _, each in self._joints)]
        )
        left = Uncounted(self._folding, self._anchor, [], states) if len(self._folding) else None
        self.rest = replace(smaller, uncounted=left)

    def _estimate(self, regions: Regions, uncounted: Bools, runs: float) -> None:
        """Add the cost of one definition's tables of powers, and set `refusal` if the total passes the
        budget."""
        given, width = regions.given, regions.axes.shape[1]
        rows = np.exp(
            float_totals(regions.owner, np.log(regions.cells) * ~uncounted, len(given)).clip(max=600)
        )
        _, first = factorize_rows(rows, given.start)
        joint, cells = math.prod(given.shape[given.multiple].tolist()), math.prod(given.shape.tolist())
        total, largest = float(rows[first].sum()), float(rows.max())
        seconds = total * (joint * 3.0**width + cells * runs) * cost.LOG_CELL / 4
        self.cost += Cost(
            seconds, self.cost.bytes + 8 * (total + 4 * largest) * max(joint, cells / joint), largest
        )
        if self._budget.exceeded(self.cost):
            blamed = self.refusal.variables if self.refusal else given.variable[rows.argmax(), None]
            self.refusal = TooWide(self.cost, blamed, at_least=True)

    def _add(self, regions: Regions, uncounted: Bools) -> None:
        """Add the factors for one definition: for each parfactor a table over its histograms and single
        chains, and for each `uncounted` member a table over those and its own variable. Equal tables are made
        once."""
        given, counted = regions.given, ~uncounted & (regions.cells > 1)
        self._members, self._regions = self._members + len(regions.of_member), self._regions + len(uncounted)
        singles, casts = given.singles()
        shared = Scopes.of(len(given), regions.owner[counted], self._count(regions, counted)).followed_by(
            singles
        )
        known = ~uncounted & ~counted
        context, _ = factorize_rows(
            factorize_records(
                offsets(counted)[regions.bounds], regions.form[counted], regions.members[counted]
            )[0],
            factorize_records(offsets(known)[regions.bounds], regions.form[known], regions.members[known])[0],
            factorize_records(singles.bounds, casts, self._sizes[singles.variable])[0],
            given.start,
        )

        def power(parfactor: int, own: Region | None) -> int:
            rows = [k for k in range(*regions.bounds[parfactor : parfactor + 2]) if not uncounted[k]]
            parts = [regions[k] for k in rows]
            every = [histograms(part.members, len(part.types)).astype(float) for part in parts]
            grid = [
                each.reshape(*[1] * k, len(each), *[1] * (len(every) - k - 1), -1)
                for k, each in enumerate(every)
            ]
            at = slice(*singles.bounds[parfactor : parfactor + 2])
            cells = given.cells(parfactor, casts[at], self._sizes[singles.variable[at]])
            axes = list(range(regions.axes.shape[1]))
            if own:
                axes.remove(axis := int(own.types[0].argmax()))
                cells = np.moveaxis(cells, axis, -1)[..., own.types[own.type_of, axis]]
            found = exponents(parts, grid, axes, given.shape[given.multiple])
            self._powers.append(_Power(found, cells.reshape(found.shape[1], -1)))
            return len(self._powers) - 1

        _, first = factorize_rows(context)
        self._note(
            shared,
            np.array([power(k, None) for k in first.tolist()], np.int64)[context],
            given.factor,
            given.factor,
        )
        apart = np.flatnonzero(uncounted)
        kind, first = factorize_rows(context[regions.owner[apart]], regions.form[apart])
        number = np.zeros(len(uncounted), np.int64)
        number[apart] = np.array(
            [power(regions.owner[k], regions[k]) for k in apart[first].tolist()], np.int64
        )[kind]
        ours = uncounted[regions.of_member]
        region, own = regions.of_member[ours], regions.variables.select(ours)
        source, home = given.factor[regions.owner[region]], self._homes[own.variable]
        self._note(
            shared.take(regions.owner[region]).followed_by(own),
            number[region],
            np.where(home < 0, source, home),
            source,
        )

    def _note(self, scopes: Scopes, power: Ints, owner: Ints, source: Ints) -> None:
        """Add factors over some scopes, each with the number of its table of powers. Its scale goes in the
        name of its `owner`, and it varies if its `source`, the parfactor, does."""
        self._scopes.append(scopes)
        self._power.append(power)
        self._owner.append(owner)
        self._source.append(source)

    def _count(self, regions: Regions, counted: Bools) -> Ints:
        """Add an aggregate for the histogram of each of some regions, and return their variables."""
        chosen = np.flatnonzero(counted[regions.of_member])
        chosen = chosen[np.argsort(regions.of_member[chosen], kind="stable")]
        region, own = regions.of_member[chosen], regions.variables.take(chosen)
        anchor, inputs = regions.given.factor[regions.owner], own.variable[own.bounds[:-1]]
        domains, form = self._folding.domains, regions.form[region]
        leaves, constants = np.zeros((2, len(regions.forms)), np.int64)
        for number in distinct(form).tolist():
            types, type_of = regions.forms[number]
            if len(types) not in self._folds:
                self._folds[len(types)] = len(domains.folds)
                domains.folds.append(HistogramFold(len(types)))
            fold, ours = self._folds[len(types)], np.flatnonzero((form == number) & (own.lengths > 1))
            if len(ours):  # several variables of a member are read through one that holds their type
                inputs[ours] = self._variables(np.full(len(ours), len(types)), own.take(ours))
                scopes = own.take(ours).followed_by(Scopes.singletons(inputs[ours]))
                table = Views.dense(self._sizes, scopes, np.zeros(len(ours), np.int64))
                self._joints.append(
                    (table.holding(np.eye(len(types))[type_of].ravel()), anchor[region[ours]])
                )
            leaves[number] = domains.number(
                fold, domains.folds[fold].leaves[slice(None) if len(ours) else type_of]
            )
            constants[number] = domains.number(fold, domains.folds[fold].start[None])
        read = Scopes(own.bounds[offsets(regions.members[counted])], own.variable)
        variables = self._variables(regions.cells[counted].astype(np.int64), read)
        self._folding += Folding(
            domains,
            variables,
            np.full(len(variables), -1),
            regions.members[counted],
            constants[regions.form[counted]],
            (counted.cumsum() - 1)[region],
            inputs,
            leaves[form],
        )
        self._anchor = np.append(self._anchor, anchor[counted])
        return variables

    def _variables(self, sizes: Ints, inputs: Scopes) -> Ints:
        """Add variables of these sizes, each a function of its `inputs`, and return their numbers."""
        self._maximised.append(self._problem.follow_maxima(inputs))
        self._sizes = np.append(self._sizes, sizes)
        return np.arange(len(self._sizes) - len(sizes), len(self._sizes))

    def stages(self) -> list[Stage]:
        return [Stage("parfactors", "numpy", self._members, self._regions, 0, 0, int(self._cells.sum()))]

    def _tables(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the joined tables of powers, each divided by its largest cell, and ln of each divisor."""
        logs = [log_powers(each.exponents, logs_of(values[each.cells])).ravel() for each in self._powers]
        peaks = finite(np.array([each.max() for each in logs]))
        return values_of(np.concatenate(logs) - peaks.repeat(self._cells)), peaks

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        """Solve the smaller problem, and turn its derivatives by the tables of powers into those by the
        weights."""
        tables, peaks = self._tables(values)
        solution = inner(np.concatenate([values, tables, self._constants]))
        solution.add_scales(peaks[self._used] * self._uses, self._anchors)
        above, solution.gradients = solution.gradients[len(values) :], solution.gradients[: len(values)]
        starts = offsets(self._cells)
        for number in np.flatnonzero(self._wanted).tolist():
            each = self._powers[number]
            adjoints = (
                above[starts[number] : starts[number + 1]].reshape(len(each.exponents), -1) - peaks[number]
            )
            found = power_adjoints(each.exponents, logs_of(values[each.cells]), adjoints)
            np.logaddexp.at(solution.gradients, each.cells, found)
        return solution
