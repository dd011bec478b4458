"""Summing out the members of populations: each *bundle* of them becomes one variable, their running state.

Members with the same hubs S form a bundle. Ordinary elimination leaves a table m_i(S, x_i) on the inputs of
each. Their convolution is a factor over S and the running state, Σ Π_i m_i(S, x_i) over the x that give that
state. Evidence on a member changes only its own table, so nothing is grounded for it.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import (
    Floats,
    Ints,
    factorize,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    pack_pairs,
    places,
    places_in_runs,
)
from prmkb.graph.factors import Scopes, Views, finite, log, rescaled, values_of
from prmkb.inference.cost import Stage, TooWide
from prmkb.inference.elimination.variable_elimination import Elimination, plan_elimination
from prmkb.inference.factorising.aggregate_trees import Aggregation, per_kind
from prmkb.inference.factorising.factor_graph import Uncounted
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Inner, Reduction
from prmkb.inference.settings import Settings
from prmkb.lifted.counting.convolution_kernels import pooled
from prmkb.lifted.counting.forest import Forest, Leaves
from prmkb.lifted.counting.members import Members, find_members, sets
from prmkb.lifted.counting.tallies import Tally


def bundle_up(problem: Problem, uncounted: Uncounted, settings: Settings) -> "Bundled | TooWide | None":
    """Bundle the members of the wide aggregates. Return None if no two members can be bundled."""
    aggregation = uncounted.aggregation
    members = find_members(problem, aggregation, aggregation.reach >= settings.strategy.least_counted)
    if not len(members):
        return None
    bundle, _ = factorize_rows(members.boundaries.kinds()[0], members.feeds.kinds()[0], members.maximised)
    if bundle.max() + 1 == len(members):  # no two are alike, so each bundle takes the hubs of all its members
        bundle, _ = factorize_rows(members.clusters(len(aggregation))[0], members.maximised)
    if not (shared := np.bincount(bundle)[bundle] > 1).any():
        return None
    order = np.flatnonzero(shared)[np.argsort(bundle[shared], kind="stable")]
    if len(order) < len(members) or (np.diff(order) < 0).any():
        rank = np.full(len(members) + 1, -1)
        rank[order] = np.arange(len(order))
        members = Members.of(problem, aggregation, rank[members.of_variable])
    bundled = Bundled(problem, uncounted, members, factorize(bundle[order])[0], settings)
    return bundled.refusal or bundled


class Bundled(Reduction):
    """The reduction that replaces the members of each bundle by one factor, over their hubs and a new
    variable for their running state."""

    def __init__(
        self, problem: Problem, uncounted: Uncounted, members: Members, bundle: Ints, settings: Settings
    ) -> None:
        """`bundle` has that of each member, and is sorted. If the plan does not fit, `refusal` is set."""
        aggregation, sizes = uncounted.aggregation, problem.factors.sizes
        self._members, self._bundle, count = members, bundle, int(bundle[-1]) + 1
        self._hubs = sets(count, bundle[members.boundaries.owner], members.boundaries.variable)
        feeds = sets(count, bundle[members.feeds.owner], members.feeds.variable)
        self._maximise = marks(count, bundle[members.maximised])
        rows = np.exp2(
            float_totals(self._hubs.owner, np.log2(sizes[self._hubs.variable]), count).clip(max=300)
        ).round()
        leaves = _leaves(problem, aggregation, members, bundle, feeds)
        self._forest = forest = Forest(leaves, rows, self._maximise, settings.budget, problem.runs)
        self.refusal: TooWide | None = None
        if forest.refusal:
            widest = np.array([np.argmax(rows * np.bincount(bundle))])
            blamed = np.append(
                aggregation.variable[feeds.take(widest).variable], self._hubs.take(widest).variable
            )
            self.refusal = TooWide(forest.refusal, blamed, at_least=True)
            return
        within = plan_elimination(self._apart(problem), settings)
        if isinstance(within, TooWide):
            self.refusal = within.renamed(np.append(np.arange(len(sizes)), members.boundaries.variable))
            return
        self._within: Elimination = within
        self.cost = replace(forest.cost + within.cost, bytes=forest.cost.bytes + within.cost.bytes)
        own = Views.dense(sizes, members.boundaries.followed_by(members.inputs))
        self._gather = own.over(self._hubs.take(bundle).followed_by(members.inputs)).cells()
        """Where each cell of the members' tables in the forest is among those that elimination leaves."""

        self._goes_back = bool(within.plan.needed.any())
        self._totals = len(sizes) + np.arange(count)
        self._sizes = sizes = np.append(sizes, forest.cells[forest.roots])
        tables = Views.dense(sizes, self._hubs.followed_by(Scopes.singletons(self._totals)))
        self._cells = tables.scopes.cells(sizes)
        stays = members.of_factor < 0
        problem = replace(
            problem, uncounted=replace(uncounted, aggregation=self._reading_histograms(aggregation, feeds))
        )
        smaller = problem.only(stays, members.of_output < 0).extended(
            tables.holding(np.ones(self._cells.sum())),
            varying=True,
            wanted=self._goes_back,
            maximised=self._maximise,
        )
        self._anchor = uncounted.anchor[feeds.variable[feeds.bounds[:-1]]]
        self.origin = np.append(np.flatnonzero(stays), self._anchor)
        self.rest = smaller

    def _apart(self, problem: Problem) -> Problem:
        """Return the problem that computes each member's table m_i(hubs, inputs). Each member gets its own
        copy of its hubs, so that the members are eliminated apart."""
        members, count = self._members, len(problem.factors.sizes)
        hubs, keys = members.boundaries, pack_pairs(members.boundaries.owner, members.boundaries.variable)
        sizes = np.append(problem.factors.sizes, problem.factors.sizes[hubs.variable])

        def apart(scopes: Scopes, member: Ints) -> Scopes:
            copy = places(keys, pack_pairs(member[member >= 0][scopes.owner], scopes.variable))
            return scopes.renamed(np.where(copy < 0, scopes.variable, count + copy))

        own = problem.only(members.of_factor >= 0, members.of_output >= 0)
        return replace(
            own,
            factors=replace(own.factors, sizes=sizes, scopes=apart(own.factors.scopes, members.of_factor)),
            outputs=replace(own.outputs, sizes=sizes, scopes=apart(own.outputs.scopes, members.of_output)),
            kept=hubs.renamed(count + np.arange(len(keys))).followed_by(members.inputs),
            factored=False,
            uncounted=None,
            maximised=np.append(own.maximised, own.maximised[hubs.variable])
            if len(own.maximised)
            else own.maximised,
            step=np.append(own.step, own.step[hubs.variable]) if len(own.step) else own.step,
        )

    def _reading_histograms(self, aggregation: Aggregation, feeds: Scopes) -> Aggregation:
        """Let each aggregate read a bundle's running state in place of its members."""

        def domain(row: int, _: int, position: int, combiner: int) -> tuple[int]:
            tally, states = self._forest.states(feeds.owner[row])
            return (
                aggregation.domains.number(
                    combiner, np.ascontiguousarray(states[:, tally.columns[position]])
                ),
            )

        kinds = (
            self._forest.root_domains[feeds.owner],
            places_in_runs(feeds.owner),
            aggregation.combiner[feeds.variable],
        )
        staying = self._members.of_variable[aggregation.input] < 0
        (domains,) = per_kind(domain, 1, *kinds)
        return aggregation.with_inputs(staying, feeds.variable, self._totals[feeds.owner], domains)

    def stages(self) -> list[Stage]:
        forest, plan = self._forest, self._within.plan
        variables = int((self._members.of_variable >= 0).sum())
        forward = plan.forward_operations + forest.terms
        backward = plan.backward_operations + 2 * forest.terms
        return [
            Stage(
                "counting",
                "numpy",
                units=len(self._members),
                distinct=forest.distinct,
                variables=variables,
                forward_operations=forward,
                backward_operations=backward if self._goes_back else 0,
            )
        ]

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        """Eliminate within the members, convolve their tables, and solve the smaller problem. Then pass its
        derivatives, or its drawn worlds, back down to the members."""
        forest, own = self._forest, np.append(np.flatnonzero(self._members.of_factor >= 0), -1)
        below = self._within.collect(values)
        tables = forest.forward(below.log_remainder[self._gather])
        roots, peaks = rescaled(tables[forest.places(forest.roots)], self._cells)
        solution = inner(np.append(values, values_of(roots)))
        fallback = self._anchor[self._bundle]
        owners = own[below.scale_owner]
        owners[self._within.plan.roots] = fallback
        solution.add_scales(np.append(below.log_scales, peaks), np.append(owners, self._anchor))
        gradients, solution.gradients = solution.gradients[len(values) :], solution.gradients[: len(values)]
        if rng and not solution.impossible:
            solution.draws = self._draw(values, tables, solution.draws, rng)
        elif self._goes_back:
            adjoints = forest.backward(tables, gradients - finite(peaks).repeat(self._cells))
            seeds = pooled(adjoints, self._gather, len(below.log_remainder))
            if self._maximise.any():
                best = self._best(tables, np.exp(gradients + roots), len(seeds))
                seeds = np.where(best > 0, log(best) - finite(below.log_remainder), seeds)
            above = self._within.solve(values, Weights(log_adjoints=seeds))
            solution.beliefs += above.beliefs
            if len(above.gradients):
                solution.gradients = np.logaddexp(solution.gradients, above.gradients)
        return solution

    def _best(self, tables: Floats, posterior: Floats, cells: int) -> Floats:
        """Return the weight of each cell of the members' tables in the best explanation: each cell of a
        maximised root gives its `posterior` to the cells whose product it is."""
        forest, bundle = self._forest, np.arange(len(self._cells)).repeat(self._cells)
        chosen = np.flatnonzero((posterior > 0) & self._maximise[bundle])
        world = places_in_runs(bundle[chosen])
        roots = np.full((len(self._cells), world.max(initial=0) + 1), -1)
        weights = np.zeros(roots.shape)
        roots[bundle[chosen], world] = chosen - offsets(self._cells)[bundle[chosen]]
        weights[bundle[chosen], world] = posterior[chosen]
        found = forest.descend(tables, roots, None)
        at = (found + forest.starts[: len(found), None])[found >= 0]
        return float_totals(self._gather[at], weights[self._bundle][found >= 0], cells)

    def _draw(self, values: Floats, tables: Floats, draws: Ints, rng: Generator) -> Ints:
        """Given the hubs and the running states, draw the members' inputs, and then the rest of each."""
        members, sizes = self._members, self._sizes
        roots = Views.dense(sizes, self._hubs.followed_by(Scopes.singletons(self._totals)))
        at = roots.cells_in(draws) - roots.starts
        found, inputs = self._forest.descend(tables, at.T, rng).T, Views.dense(sizes, members.inputs)
        known = draws.take(np.append(np.arange(self._totals[0]), members.boundaries.variable), axis=1)
        known[:, inputs.scopes.variable] = (
            found[:, inputs.scopes.owner] // inputs.strides % sizes[inputs.scopes.variable]
        )
        return self._within.draw(values, len(known), rng, known).draws[:, : self._totals[0]]


def _position_in(scopes: Scopes, owner: Ints, item: Ints) -> Ints:
    """Return the position of each item in the sorted scope of its owner."""
    return places(pack_pairs(scopes.owner, scopes.variable), pack_pairs(owner, item)) - scopes.bounds[owner]


def _leaves(
    problem: Problem, aggregation: Aggregation, members: Members, bundle: Ints, feeds: Scopes
) -> Leaves:
    """Find what each member adds to its bundle's running state, in each joint state of its inputs."""
    sizes, known, combiner = problem.factors.sizes, aggregation.domains, aggregation.combiner
    medians = np.array([each.function == "median" for each in known.combiners])[combiner]
    # Once more than half the inputs lie below a state, further ones do not move the median.
    caps = np.where(medians, aggregation.inputs // 2 + 1, 0)
    kind, first = factorize_records(feeds.bounds, combiner[feeds.variable], caps[feeds.variable])
    fed = [feeds.variable[feeds.bounds[k] : feeds.bounds[k + 1]] for k in first.tolist()]
    tallies = [Tally([known.combiners[k] for k in combiner[each]], caps[each].tolist()) for each in fed]

    rows = np.flatnonzero(members.of_variable[aggregation.input] >= 0)
    rows = rows[np.argsort(members.of_variable[aggregation.input[rows]], kind="stable")]
    variable, domain = aggregation.input[rows], aggregation.domain[rows]
    member, inputs = members.of_variable[variable], members.inputs
    axis = _position_in(inputs, member, variable)
    position = _position_in(feeds, bundle[member], aggregation.aggregate[rows])
    bounds = offsets(np.bincount(member))
    leaf, examples = factorize_rows(factorize_records(bounds, axis, position, domain)[0], kind[bundle])
    domains = []
    for example in examples.tolist():
        tally, shape = tallies[kind[bundle[example]]], sizes[inputs.take(np.array([example])).variable]
        joint = np.indices(shape.tolist()).reshape(len(shape), -1)
        states = tally.start.repeat(joint.shape[1], axis=0)
        for row in range(bounds[example], bounds[example + 1]):
            at, added = tally.columns[position[row]], known.known[domain[row]][1][joint[axis[row]]]
            states[:, at] = tally.combiners[position[row]].operation(states[:, at], added)
        domains.append((tally, states))
    return Leaves(
        bundle,
        domain=leaf,
        signature=factorize_rows(bundle, leaf, members.signatures(problem.factors))[0],
        domains=domains,
    )
