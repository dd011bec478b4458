"""A factor on every combination of members, as one table over their histograms.

    Π over the combinations of w(x) = Π_x w(x) ^ E(x)

E(x) counts the combinations that have the states x, and follows from the histograms of the factor's regions
(`regions.py`). With k of n true, the ordered pairs give w00^((n-k)(n-k-1)) (w01 w10)^(k(n-k)) w11^(k(k-1)).
This is due to Milch, Zettlemoyer, Kersting, Haimes and Kaelbling (2008).

The largest axis that shares no member with another is not counted: given the other histograms, each of its
members has a factor of its own.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import (
    NO_BOOLS,
    Bools,
    Floats,
    Ints,
    distinct,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    offsets,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Factors, Scopes, Views, finite, logs_of, values_of
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.factorising.aggregate_trees import Aggregation
from prmkb.inference.factorising.factor_graph import Uncounted
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Inner, Reduction
from prmkb.inference.settings import Settings
from prmkb.lifted.counting.histograms import (
    HistogramFold,
    histograms,
    log_powers,
    power_adjoints,
)
from prmkb.lifted.counting.regions import Region, Regions, exponents


@frozen(eq=False)
class _Power:
    """The table t[h, s] = Π_x values[cells[x, s]] ^ exponents[h, x]."""

    exponents: Floats
    cells: Ints


@frozen(eq=False)
class _Added:
    """Some new factors, each of which is a table of powers."""

    scopes: Scopes
    power: Ints
    """The number of each factor's table."""
    owner: Ints
    """A factor of the problem in the same component."""
    source: Ints
    """The parfactor that it comes from. It varies if that does."""


class Powered(Reduction):
    """Each parfactor becomes aggregates, which count its regions, and tables of powers over those."""

    def __init__(self, problem: Problem, held: Uncounted, settings: Settings) -> None:
        """If the tables do not fit, `refusal` is set."""
        given, states, self._budget = held.parfactors, held.states, settings.budget
        self._sizes, self._aggregation, self._anchor = problem.factors.sizes, held.aggregation, held.anchor
        counted_anyway = held.aggregation.select(held.aggregation.reach >= settings.strategy.least_counted)
        wide = marks(len(states), counted_anyway.input)
        self._powers: list[_Power] = []
        self._combiners: dict[int, int] = {}
        self._problem, self._maximised = problem, [NO_BOOLS]
        self._joints: list[tuple[Factors, Ints]] = []
        """Factors that give members with several variables one for their type, and the anchor of each."""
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
        homes = _homes(problem.factors)
        added = [
            some
            for each, uncounted in zip(every, apart, strict=True)
            for some in self._add(each, uncounted, homes)
        ]
        scopes = Scopes.joined([each.scopes for each in added])
        power = np.concatenate([each.power for each in added])
        owner = np.concatenate([each.owner for each in added])
        source = np.concatenate([each.source for each in added])
        del added, homes, every, regions  # they are as large as the population
        self._cells = np.array([len(each.exponents) * each.cells.shape[1] for each in self._powers], np.int64)
        use, first = factorize_rows(power, source)
        self._used, self._anchors, self._uses = power[first], source[first], np.bincount(use)
        """Each table of powers that a parfactor uses, that parfactor, and how often."""
        states = np.append(states, np.full(len(self._sizes) - len(states), -1))
        tables = Views.dense(self._sizes, scopes, offsets(self._cells)[power]).given(states)
        values = self._tables(problem.factors.values)[0]
        smaller = problem.extended(
            tables.holding(values),
            varying=problem.is_varying[source],
            wanted=problem.is_wanted[source],
            maximised=np.concatenate(self._maximised),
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
        left = Uncounted(self._aggregation, self._anchor, [], states) if len(self._aggregation) else None
        self.rest = replace(smaller, uncounted=left)

    def _estimate(self, regions: Regions, uncounted: Bools, runs: float) -> None:
        """Add the cost of one definition's tables of powers, and set `refusal` if the total passes the
        budget."""
        given, width = regions.given, regions.axes.shape[1]
        rows = np.exp(
            float_totals(regions.owner, np.where(uncounted, 0, np.log(regions.cells)), len(given)).clip(
                max=600
            )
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

    def _add(self, regions: Regions, uncounted: Bools, homes: Ints) -> list[_Added]:
        """Return the factors for one definition: for each parfactor a table over its histograms and single
        chains, and for each `uncounted` member a table over those and its own variable. Equal tables are made
        once."""
        given, counted = regions.given, ~uncounted & (regions.cells > 1)
        self._members, self._regions = self._members + len(regions.of_member), self._regions + len(uncounted)
        singles, casts = given.singles()
        shared = Scopes.of(len(given), regions.owner[counted], self._count(regions, counted)).followed_by(
            singles
        )
        known = ~uncounted & ~counted
        # Parfactors with one context have equal tables.
        context, _ = factorize_rows(
            factorize_records(
                offsets(counted)[regions.bounds], regions.form[counted], regions.members[counted]
            )[0],
            factorize_records(offsets(known)[regions.bounds], regions.form[known], regions.members[known])[0],
            factorize_records(singles.bounds, casts, self._sizes[singles.variable])[0],
            given.start,
        )

        def power(parfactor: int, own: Region | None) -> int:
            """Add the table of a parfactor, or that of one member of an uncounted region, and return its
            number."""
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
        of_context = np.array([power(k, None) for k in first.tolist()], np.int64)
        whole = _Added(shared, of_context[context], owner=given.factor, source=given.factor)
        apart = np.flatnonzero(uncounted)
        kind, first = factorize_rows(context[regions.owner[apart]], regions.form[apart])
        number = np.zeros(len(uncounted), np.int64)
        number[apart] = np.array(
            [power(regions.owner[k], regions[k]) for k in apart[first].tolist()], np.int64
        )[kind]
        ours = uncounted[regions.of_member]
        region, own = regions.of_member[ours], regions.variables.select(ours)
        source, home = given.factor[regions.owner[region]], homes[own.variable]
        scopes = shared.take(regions.owner[region]).followed_by(own)
        return [whole, _Added(scopes, number[region], owner=np.where(home < 0, source, home), source=source)]

    def _count(self, regions: Regions, counted: Bools) -> Ints:
        """Add an aggregate for the histogram of each of some regions, and return their variables."""
        chosen = np.flatnonzero(counted[regions.of_member])
        chosen = chosen[np.argsort(regions.of_member[chosen], kind="stable")]
        region, own = regions.of_member[chosen], regions.variables.take(chosen)
        anchor, inputs = regions.given.factor[regions.owner], own.variable[own.bounds[:-1]]
        domains, form = self._aggregation.domains, regions.form[region]
        leaves, constants = np.zeros((2, len(regions.forms)), np.int64)
        for number in distinct(form).tolist():
            types, type_of = regions.forms[number]
            if len(types) not in self._combiners:
                self._combiners[len(types)] = len(domains.combiners)
                domains.combiners.append(HistogramFold(len(types)))
            combiner, ours = self._combiners[len(types)], np.flatnonzero((form == number) & (own.lengths > 1))
            if len(ours):  # several variables of a member are read through one that holds their type
                inputs[ours] = self._variables(np.full(len(ours), len(types)), own.take(ours))
                scopes = own.take(ours).followed_by(Scopes.singletons(inputs[ours]))
                table = Views.dense(self._sizes, scopes, np.zeros(len(ours), np.int64))
                self._joints.append(
                    (table.holding(np.eye(len(types))[type_of].ravel()), anchor[region[ours]])
                )
            by_type = domains.combiners[combiner].leaves
            leaves[number] = domains.number(combiner, by_type if len(ours) else by_type[type_of])
            constants[number] = domains.number(combiner, domains.combiners[combiner].start[None])
        read = Scopes(own.bounds[offsets(regions.members[counted])], own.variable)
        variables = self._variables(regions.cells[counted].astype(np.int64), read)
        self._aggregation += Aggregation(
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
        return [
            Stage(
                "parfactors",
                "numpy",
                units=self._members,
                distinct=self._regions,
                forward_operations=int(self._cells.sum()),
            )
        ]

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


def _homes(factors: Views) -> Ints:
    """Return for each variable a factor that has it, or -1. That is its own table if it has one, in which it
    comes last."""
    scopes = factors.scopes
    homes = np.full(len(factors.sizes), -1)
    homes[scopes.variable[::-1]] = scopes.owner[::-1]
    with_variables = np.flatnonzero(scopes.lengths)
    homes[scopes.variable[scopes.bounds[with_variables + 1] - 1]] = with_variables
    return homes
