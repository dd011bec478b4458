"""Counting members that meet their population many times, as the people of a town do on each day.

A member is a tree of nodes with a kernel k(x, y, c) on each edge (`cliques.py`). For a group of n such
members, each node gets one new variable: the histogram of the n members' states there. Each edge gets the
table T(histogram of y | histogram of x, c) of `transitions.py`. The sum over all the members' states is then
the sum over the histograms of Π T, and an aggregate reads a histogram in place of the members.

This is the counting conversion of Milch and others (2008), done for every node of a member at once.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import (
    NO_BOOLS,
    NO_INTS,
    Floats,
    Ints,
    among,
    distinct,
    factorize,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    owners,
    places,
    ranges,
)
from prmkb.graph.factors import NO_SCOPES, Scopes, Views, finite, rescaled, values_of
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.elimination.variable_elimination import Elimination, plan_elimination
from prmkb.inference.factorising.aggregate_trees import Folding
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Inner, Reduction
from prmkb.inference.settings import Settings
from prmkb.lifted.counting.cliques import Clique, cliques_of
from prmkb.lifted.counting.convolution_kernels import pooled
from prmkb.lifted.counting.histograms import histogram_count, histograms
from prmkb.lifted.counting.interchangeable import Group
from prmkb.lifted.counting.tallies import Tally
from prmkb.lifted.counting.transitions import Transition, row_terms

MAX_STATES = 1 << 12
"""Of a node or a context."""
COPIES = 3
"""How often the cells of the tables are in memory at once."""


@dataclass(frozen=True, eq=False)
class _Edge:
    """One clique of one group."""

    group: Group
    clique: Clique
    parent: list[int]
    """The node of the clique's parent. A root has an empty one."""
    source: int
    histogram: int
    """The new variables that count the parent's node and its own. A root has no source, and so -1."""

    @property
    def hubs(self) -> list[int]:
        return sorted(self.clique.hubs)

    def in_members(self, variables: Sequence[int]) -> Ints:
        """Return the like of some variables of the first member in each member, as a row for each."""
        return self.group.variables[:, self.group.variables[0].searchsorted(variables)]

    @property
    def factors(self) -> Ints:
        """The clique's factors in each member, as a row for each."""
        return self.group.factors[:, self.group.factors[0].searchsorted(self.clique.factors)]


class _Kernels:
    """The distinct kernels of some edges, computed together by one small elimination."""

    def __init__(self, problem: Problem, edges: Sequence[_Edge]) -> None:
        factors, sizes = problem.factors, problem.factors.sizes
        self._gathers: list[Ints] = []
        """For each kernel, as [c, i, j]: the cell that elimination leaves, or -1 where i and j disagree."""
        views, kept, own_sizes, cells = list[Views](), list[Scopes](), [NO_INTS], 0
        for edge in edges:
            own, node = factors.take(np.array(edge.clique.factors, np.int64)), edge.clique.node
            axes = np.array([*edge.hubs, *sorted({*edge.clique.separator, *node})], np.int64)
            variables, first = distinct(np.append(own.scopes.variable, axes)), sum(map(len, own_sizes))
            views.append(
                replace(own, scopes=own.scopes.renamed(first + places(variables, own.scopes.variable)))
            )
            kept.append(Scopes.repeated(first + places(variables, axes)))
            own_sizes.append(sizes[variables])
            gather = _gather(sizes, axes.tolist(), edge.hubs, edge.parent, node)
            self._gathers.append(np.where(gather < 0, -1, cells + gather))
            cells += math.prod(sizes[axes].tolist())
        self._cells, self._kernel_of = cells, owners(np.array(list(map(len, views))))
        scopes = Scopes.joined([each.scopes for each in views])
        self._copied = np.concatenate([factors.take(edge.factors[0]).cells() for edge in edges])
        copies = Views.dense(np.concatenate(own_sizes), scopes).holding(factors.values[self._copied])
        wanted = problem.is_wanted[np.concatenate([edge.factors[0] for edge in edges])]
        self._wanted = [factors.take(edge.factors.ravel()) for edge in edges] if wanted.any() else []
        self._members = [len(edge.group) for edge in edges]
        nothing = Views.dense(copies.sizes, NO_SCOPES)
        self.problem = Problem(
            copies, nothing, 0, Scopes.joined(kept), wanted=wanted if wanted.any() else NO_BOOLS
        )

    def forward(self, plan: Elimination, values: Floats) -> tuple[list[Floats], Floats]:
        """Return ln k for each kernel. Also return ln of the constant in each that no kept variable bears
        on."""
        solution = plan.collect(values[self._copied])
        constants = solution.log_z_by(self._kernel_of, len(self._gathers))
        logs = np.append(solution.log_remainder, -np.inf)
        return [
            logs[gather] + constant for gather, constant in zip(self._gathers, constants, strict=True)
        ], constants

    def backward(self, plan: Elimination, values: Floats, adjoints: list[Floats], gradients: Floats) -> None:
        """From ln dZ/dk for each kernel, add to the `gradients` by the factors' cells. By symmetry each
        member gets an equal share."""
        kernels, constants = self.forward(plan, values)
        seeds, uses = np.full(self._cells + 1, -np.inf), np.zeros(len(kernels))
        for k, (gather, adjoint) in enumerate(zip(self._gathers, adjoints, strict=True)):
            np.logaddexp.at(seeds, gather, adjoint + constants[k])
            uses[k] = np.exp(adjoint + kernels[k]).sum()
        weights = Weights(others=uses[self._kernel_of], log_adjoints=seeds[:-1])
        found, first = plan.solve(values[self._copied], weights).gradients, 0
        for views, members in zip(self._wanted, self._members, strict=True):
            cells = views.cells().reshape(members, -1)
            shares = found[first : first + cells.shape[1]] - math.log(members)
            np.logaddexp(
                gradients, pooled(np.tile(shares, members), cells.ravel(), len(gradients)), out=gradients
            )
            first += cells.shape[1]


class HistogramTrees(Reduction):
    """The reduction that replaces the members of some groups by histograms."""

    @staticmethod
    def of(
        problem: Problem, groups: Sequence[Group], settings: Settings
    ) -> "HistogramTrees | TooWide | None":
        """Return None if a maximum over the members would have to be taken before a sum over a hub."""
        edges = _edges(problem, groups)
        if not all(
            _may_maximise(problem, [edge for edge in edges if edge.group is group]) for group in groups
        ):
            return None
        kind, first = _kinds(problem, edges)
        needed = [_estimate(problem, edges[k]) for k in first.tolist()]
        total = replace(sum(needed, Cost()), bytes=sum(each.bytes for each in needed))
        if settings.budget.exceeded(total):
            widest = edges[first[np.argmax([each.largest for each in needed])]]
            return TooWide(
                total, np.array([*widest.hubs, *widest.parent, *widest.clique.node]), at_least=True
            )
        kernels = _Kernels(problem, [edges[k] for k in first.tolist()])
        plan = plan_elimination(kernels.problem, replace(settings, engine="numpy"))
        if isinstance(plan, TooWide):
            return replace(plan, variables=NO_INTS)
        trees = HistogramTrees(problem, edges, kind, kernels, plan)
        trees.cost = total + plan.cost
        return trees

    def __init__(
        self, problem: Problem, edges: list[_Edge], kind: Ints, kernels: _Kernels, plan: Elimination
    ) -> None:
        """Edges of one `kind` have the same kernel, and share one table."""
        self._problem, self._edges, self._kind, self._kernels, self._plan = (
            problem,
            edges,
            kind,
            kernels,
            plan,
        )
        self._examples = [edges[k] for k in factorize(kind)[1].tolist()]
        self._transitions: dict[int, Transition] = {}
        old, groups = problem.factors.sizes, list({id(edge.group): edge.group for edge in edges}.values())
        counts = [histogram_count(len(edge.group), self._states(edge.clique.node)) for edge in edges]
        self._sizes = sizes = np.append(old, np.array(counts, np.int64))
        scopes = _scopes([[*edge.hubs, edge.source, edge.histogram] for edge in edges])
        self._views = Views.dense(sizes, scopes.where(scopes.variable >= 0))
        self._cells = self._views.scopes.cells(sizes)[factorize(kind)[1]]
        tables = replace(self._views, starts=offsets(self._cells)[kind]).given(np.where(sizes == 1, 0, -1))
        self._is_inside = marks(len(old), *(group.variables.ravel() for group in groups))
        stays = ~marks(len(problem.factors), *(group.factors.ravel() for group in groups))
        self._is_asked = self._is_inside[problem.outputs.scopes.variable[problem.outputs.scopes.bounds[:-1]]]
        maximised = np.array([edge.clique.maximised for edge in edges])
        rest = problem.only(stays, ~self._is_asked).extended(
            tables.holding(np.full(self._cells.sum(), 0.5)),
            varying=True,
            wanted=np.array([problem.is_wanted[edge.clique.factors].any() for edge in edges]),
            maximised=maximised,
        )
        if len(rest.step):
            rest.step[len(old) :] = [problem.step[edge.clique.node].max(initial=0) for edge in edges]
        if rest.uncounted:
            rest.uncounted = replace(rest.uncounted, folding=self._refolded(rest.uncounted.folding))
        self._read = self._needed_of_rest()
        self.rest = rest.asking(Scopes.singletons(self._read))
        self._anchors = np.array([edge.group.factors[0, 0] for edge in edges])
        self.origin = np.append(np.flatnonzero(stays), self._anchors)

    def stages(self) -> list[Stage]:
        members = sum(len(edge.group) for edge in self._edges if edge.source < 0)
        cells, variables = int(self._cells.sum()), int(self._is_inside.sum())
        return [Stage("histograms", "numpy", members, len(self._examples), 0, variables, cells)]

    def blamed(self, refusal: TooWide) -> TooWide:
        """A histogram is named by a variable that it counts."""
        counted = [(edge.clique.node or edge.group.variables[0])[0] for edge in self._edges]
        return refusal.renamed(np.append(np.arange(len(self._is_inside)), counted))

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        kernels, _ = self._kernels.forward(self._plan, values)
        transitions = [self._transition(k, kernel) for k, kernel in enumerate(kernels)]
        tables, peaks = rescaled(np.concatenate([each.table.ravel() for each in transitions]), self._cells)
        solution = inner(np.append(values, values_of(tables)))
        solution.add_scales(peaks[self._kind], self._anchors)
        adjoints, solution.gradients = solution.gradients[len(values) :], solution.gradients[: len(values)]
        if len(self._kernels.problem.wanted):
            by_kernel = list(self._kernel_adjoints(transitions, adjoints - finite(peaks).repeat(self._cells)))
            self._kernels.backward(self._plan, values, by_kernel, solution.gradients)
        if rng and not solution.impossible:
            self._place_members(
                [transitions[k] for k in self._kind.tolist()], self._edges, solution.draws, rng
            )
        self._answer(transitions, solution)
        return solution

    def _states(self, variables: Sequence[int]) -> int:
        return math.prod(self._problem.factors.sizes[list(variables)].tolist())

    def _column(self, node: list[int], variable: int) -> Ints:
        """Return the state of one variable in each joint state of a node."""
        return _joint_states(self._problem.factors.sizes, node)[node.index(variable)]

    def _histograms(self, edge: _Edge) -> Ints:
        return histograms(len(edge.group), self._states(edge.clique.node))

    def _refolded(self, folding: Folding) -> Folding:
        """Let each aggregate read histograms in place of the members."""
        home = {variable: edge for edge in self._edges for variable in edge.clique.shown}
        added: dict[tuple[int, _Edge], Ints] = {}  # what one member adds, by the joint state of the node
        for row in np.flatnonzero(among(folding.input, np.array(list(home), np.int64))).tolist():
            variable, (fold, leaves) = int(folding.input[row]), folding.domains.known[folding.domain[row]]
            key = int(folding.aggregate[row]), home[variable]
            own = leaves[self._column(home[variable].clique.node, variable)]
            added[key] = folding.domains.folds[fold].operation(added[key], own) if key in added else own
        fold_of, rows = folding.fold.tolist(), []
        for (aggregate, edge), leaves in added.items():
            fold = folding.domains.folds[fold_of[aggregate]]
            states = fold.clip(Tally([fold], [0]).of_histograms(self._histograms(edge), leaves))
            rows.append((aggregate, edge.histogram, folding.domains.number(fold_of[aggregate], states)))
        return folding.with_inputs(
            ~self._is_inside[folding.input], *np.array(rows, np.int64).reshape(-1, 3).T
        )

    def _needed_of_rest(self) -> Ints:
        """Return the variables of the smaller problem from whose posteriors the members' follow."""
        outputs, needed = self._problem.outputs, set[int]()
        is_asked = marks(len(self._is_inside), outputs.select(self._is_asked).scopes.variable)
        for edge in self._edges:
            if edge.clique.maximised:
                needed.update(
                    [*edge.hubs, edge.histogram]
                    if edge.source >= 0 or self._all_maximised(edge.hubs)
                    else [edge.histogram]
                )
            elif is_asked[edge.in_members(sorted(edge.clique.shown))].any():
                needed.add(edge.histogram)
        return np.array([each for each in sorted(needed) if self._sizes[each] > 1], np.int64)

    def _all_maximised(self, variables: list[int]) -> bool:
        return bool(self._problem.maximised[variables].all())

    def _transition(self, number: int, kernel: Floats) -> Transition:
        """Return a whole table. It is kept, since the next run mostly has the same kernel."""
        known, edge = self._transitions.get(number), self._examples[number]
        if known is None or not np.array_equal(known.kernel, kernel):
            known = Transition(kernel, len(edge.group), edge.clique.maximised)
            known.positions(np.arange(self._cells[number] // self._sizes[edge.histogram]))
            self._transitions[number] = known
        return known

    def _kernel_adjoints(self, transitions: list[Transition], adjoints: Floats) -> Iterator[Floats]:
        """Yield ln dZ/dk for each kernel, from ln dZ/dT for the joined tables."""
        for transition, own in zip(transitions, np.split(adjoints, self._cells.cumsum()[:-1]), strict=True):
            rows = own.reshape(transition.table.shape)
            met = np.flatnonzero(rows.max(axis=1) > -np.inf)
            yield transition.kernel_adjoints(met, rows[met])

    def _place_members(
        self, transitions: list[Transition], edges: list[_Edge], worlds: Ints, rng: Generator | None
    ) -> None:
        """Given the histograms and the hubs in some `worlds`, give each member its states there, node by
        node.

        How many members make each move is drawn, and then which of them do. Without `rng` it is the best way.
        """
        sizes = self._sizes
        for transition, edge in zip(transitions, edges, strict=True):
            view = self._views.take(np.array([edge.histogram - len(self._is_inside)]))
            rows, results = np.divmod((view.cells_in(worlds) - view.starts)[:, 0], sizes[edge.histogram])
            moves = transition.moves(rows, results, rng)
            start = np.zeros((len(worlds), len(edge.group)))
            for variable, column in zip(edge.parent, edge.in_members(edge.parent).T, strict=True):
                start = start * sizes[variable] + worlds[:, column]
            order = np.argsort(start + (rng.random(start.shape) / 2 if rng else 0), axis=1, kind="stable")
            ends = np.broadcast_to(np.arange(moves.shape[2]), moves.shape).ravel().repeat(moves.ravel())
            end = np.empty(order.shape, np.int64)
            np.put_along_axis(end, order, ends.reshape(order.shape), axis=1)
            node = edge.clique.node
            for states, column in zip(_joint_states(sizes, node), edge.in_members(node).T, strict=True):
                worlds[:, column] = states[end]

    def _answer(self, transitions: list[Transition], solution: Solution) -> None:
        """Fill in the members' posteriors: P(a member is in state s) = E[h_s] / n, or under a maximum the
        best states."""
        cells, sizes = self._problem.output_cells, self._sizes
        tables = np.split(solution.beliefs[cells:], sizes[self._read].cumsum()[:-1])
        posterior = dict(zip(self._read.tolist(), tables, strict=False))
        solution.beliefs, starts = solution.beliefs[:cells], offsets(sizes[: len(self._is_inside)])
        if solution.impossible or not self._is_asked.any():
            return
        probs = np.zeros(starts[-1])
        if best := [k for k, edge in enumerate(self._edges) if edge.clique.maximised]:
            world = np.zeros((1, len(sizes)), np.int64)
            world[0, self._read] = [table.argmax() for table in posterior.values()]
            self._place_members(
                [transitions[self._kind[k]] for k in best], [self._edges[k] for k in best], world, None
            )
            probs[starts[:-1] + world[0, : len(self._is_inside)]] = 1.0
        for edge in self._edges:
            if edge.histogram in posterior and not edge.clique.maximised:
                shares = np.einsum("h,hs->s", posterior[edge.histogram], self._histograms(edge)) / len(
                    edge.group
                )
                for variable in edge.clique.shown:
                    own = float_totals(self._column(edge.clique.node, variable), shares, sizes[variable])
                    probs[starts[edge.in_members([variable])] + np.arange(len(own))] = own
        asked = self._problem.outputs.select(self._is_asked)
        solution.beliefs[asked.cells()] = probs[
            ranges(starts[asked.scopes.variable], sizes[asked.scopes.variable])
        ]


def _edges(problem: Problem, groups: Sequence[Group]) -> list[_Edge]:
    """Return the cliques of all groups, each after its parent. Their histograms are numbered in that
    order."""
    count, edges = len(problem.factors.sizes), list[_Edge]()
    inputs = problem.uncounted.folding.input if problem.uncounted else NO_INTS
    shown = marks(count, inputs, problem.outputs.scopes.variable, np.flatnonzero(problem.maximised))
    if problem.worlds:
        shown[:] = True
    for group in groups:
        shown[group.variables[0]] = shown[group.variables].any(axis=0)
        roots = cliques_of(problem, group.variables[0], group.factors[0], shown)
        pending = [(root, list[int](), -1) for root in roots]
        while pending:
            clique, parent, source = pending.pop()
            edges.append(edge := _Edge(group, clique, parent, source, count + len(edges)))
            pending += [(child, clique.node, edge.histogram) for child in clique.children]
    return edges


def _may_maximise(problem: Problem, edges: Sequence[_Edge]) -> bool:
    """Say whether the best way between the histograms of a group is the same in all states of the summed
    hubs.

    It is if the maximised cliques read no such hub, or if there is just one, whose ways all weigh the same.
    """
    maximised = [edge for edge in edges if edge.clique.maximised]
    return len(maximised) < 2 or all(problem.maximised[edge.hubs].all() for edge in maximised)


def _kinds(problem: Problem, edges: Sequence[_Edge]) -> tuple[Ints, Ints]:
    """Give edges the same number if they have equal kernels, and any derivatives go to the same cells. Also
    return the first edge of each number."""
    factors, numbers, kinds = problem.factors, dict[Hashable, int](), []
    for edge in edges:
        own, is_open = (
            factors.take(edge.factors[0]),
            (problem.is_varying | problem.is_wanted)[edge.factors[0]],
        )
        variables = [*edge.hubs, *edge.parent, *edge.clique.node, *own.scopes.variable.tolist()]
        names, first = factorize_rows(np.array(variables, np.int64))
        lengths = (
            len(edge.hubs),
            len(edge.parent),
            len(edge.clique.node),
            len(edge.group),
            edge.clique.maximised,
        )
        arrays = (
            names,
            factors.sizes[variables][first],
            own.scopes.bounds,
            factors.values[own.cells()],
            is_open,
            factors.take(edge.factors[:, is_open].ravel()).cells(),
        )
        kinds.append(numbers.setdefault((*lengths, *(each.tobytes() for each in arrays)), len(numbers)))
    return factorize(np.array(kinds))


def _estimate(problem: Problem, edge: _Edge) -> Cost:
    """Return the cost of an edge's table."""
    sizes, members = problem.factors.sizes.astype(float), len(edge.group)
    contexts, before, after = (
        float(sizes[each].prod()) for each in (edge.hubs, edge.parent, edge.clique.node)
    )
    if max(contexts, before, after) > MAX_STATES:
        return Cost(math.inf, math.inf, math.inf)
    rows = contexts * histogram_count(members, int(before))
    cells = min(rows * histogram_count(members, int(after)), 1e300)
    tables = 1 + before if problem.is_wanted[edge.clique.factors].any() else 1
    seconds = tables * rows * row_terms(members, int(before), int(after)) * cost.SPREAD
    return Cost(seconds + cost.LOG_CELL * cells * problem.runs, 8 * cells * (COPIES + tables), cells)


def _joint_states(sizes: Ints, variables: Sequence[int]) -> Ints:
    """Return a row for each variable, with its state in each joint state of them all."""
    shape = sizes[list(variables)].tolist()
    return np.indices(shape).reshape(len(shape), math.prod(shape))


def _gather(sizes: Ints, axes: list[int], hubs: list[int], parent: list[int], node: list[int]) -> Ints:
    """Return the cell of a table over `axes` for each context, state of the parent and state of the node, as
    [c, i, j]. It is -1 where the two disagree about a variable that is in both."""
    states: dict[int, Ints] = {}
    cells = np.zeros([math.prod(sizes[each].tolist()) for each in (hubs, parent, node)], np.int64)
    agree = np.ones(cells.shape, bool)
    for axis, variables in enumerate((hubs, parent, node)):
        shape = [-1 if k == axis else 1 for k in range(3)]
        for variable, row in zip(variables, _joint_states(sizes, variables), strict=True):
            agree &= states.setdefault(variable, row.reshape(shape)) == row.reshape(shape)
    for variable in axes:
        cells = cells * sizes[variable] + states[variable]
    return np.where(agree, cells, -1)


def _scopes(lists: Sequence[Sequence[int]]) -> Scopes:
    return Scopes(
        offsets(np.array(list(map(len, lists)))), np.array([k for each in lists for k in each], np.int64)
    )
