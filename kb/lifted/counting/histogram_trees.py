"""Counting members that meet their population many times, as the people of a town do on each day.

A member is a tree of nodes with a kernel k(x, y, c) on each edge (`cliques.py`). For a group of n such
members, each node gets one new variable: the histogram of the n members' states there. Each edge gets the
table T(histogram of y | histogram of x, c) of `transitions.py`. The sum over all the members' states is then
the sum over the histograms of Π T, and an aggregate reads a histogram in place of the members.

This is the counting conversion of Milch and others (2008), done for every node of a member at once.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Ints,
    among,
    factorize,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    ranges,
)
from prmkb.graph.factors import Scopes, Views, finite, rescaled, values_of
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.elimination.variable_elimination import Elimination, plan_elimination
from prmkb.inference.factorising.aggregate_trees import Aggregation
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Inner, Reduction
from prmkb.inference.settings import Settings
from prmkb.lifted.counting.clique_tables import Edge, Kernels
from prmkb.lifted.counting.cliques import cliques_of
from prmkb.lifted.counting.histograms import histogram_count, histograms
from prmkb.lifted.counting.interchangeable import Group
from prmkb.lifted.counting.joint_states import cell_numbers, joint_states
from prmkb.lifted.counting.tallies import Tally
from prmkb.lifted.counting.transitions import Transition, assign_moves, row_terms

MAX_STATES = 1 << 12
"""The most joint states of a node or of a context."""
COPIES = 3
"""How often the cells of the tables are in memory at once."""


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
        kernels = Kernels(problem, [edges[k] for k in first.tolist()])
        plan = plan_elimination(kernels.problem, replace(settings, engine="numpy"))
        if isinstance(plan, TooWide):
            return replace(plan, variables=NO_INTS)
        trees = HistogramTrees(problem, edges, kind, kernels, plan)
        trees.cost = total + plan.cost
        return trees

    def __init__(
        self, problem: Problem, edges: list[Edge], kind: Ints, kernels: Kernels, plan: Elimination
    ) -> None:
        """Edges of one `kind` have the same kernel, and share one table."""
        self._problem, self._edges, self._kind = problem, edges, kind
        self._kernels, self._plan = kernels, plan
        self._examples = [edges[k] for k in factorize(kind)[1].tolist()]
        self._transitions: dict[int, Transition] = {}
        old = problem.factors.sizes
        groups = list(dict.fromkeys(edge.group for edge in edges))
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
            rest.uncounted = replace(
                rest.uncounted, aggregation=self._reading_histograms(rest.uncounted.aggregation)
            )
        self._read = self._needed_of_rest()
        self.rest = rest.asking(Scopes.singletons(self._read))
        self._anchors = np.array([edge.group.factors[0, 0] for edge in edges])
        self.origin = np.append(np.flatnonzero(stays), self._anchors)

    def stages(self) -> list[Stage]:
        members = sum(len(edge.group) for edge in self._edges if edge.source < 0)
        cells, variables = int(self._cells.sum()), int(self._is_inside.sum())
        return [
            Stage(
                "histograms",
                "numpy",
                units=members,
                distinct=len(self._examples),
                variables=variables,
                forward_operations=cells,
            )
        ]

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
        return joint_states(self._problem.factors.sizes[node])[node.index(variable)]

    def _histograms(self, edge: Edge) -> Ints:
        return histograms(len(edge.group), self._states(edge.clique.node))

    def _reading_histograms(self, aggregation: Aggregation) -> Aggregation:
        """Let each aggregate read histograms in place of the members."""
        home = {variable: edge for edge in self._edges for variable in edge.clique.shown}
        added: dict[tuple[int, Edge], Ints] = {}  # what one member adds, by the joint state of the node
        for row in np.flatnonzero(among(aggregation.input, np.array(list(home), np.int64))).tolist():
            variable, (combiner, leaves) = (
                int(aggregation.input[row]),
                aggregation.domains.known[aggregation.domain[row]],
            )
            key = int(aggregation.aggregate[row]), home[variable]
            own = leaves[self._column(home[variable].clique.node, variable)]
            added[key] = (
                aggregation.domains.combiners[combiner].operation(added[key], own) if key in added else own
            )
        combiner_of, rows = aggregation.combiner.tolist(), []
        for (aggregate, edge), leaves in added.items():
            combiner = aggregation.domains.combiners[combiner_of[aggregate]]
            states = combiner.clip(Tally([combiner], [0]).of_histograms(self._histograms(edge), leaves))
            rows.append(
                (aggregate, edge.histogram, aggregation.domains.number(combiner_of[aggregate], states))
            )
        return aggregation.with_inputs(
            ~self._is_inside[aggregation.input], *np.array(rows, np.int64).reshape(-1, 3).T
        )

    def _needed_of_rest(self) -> Ints:
        """Return the variables of the smaller problem from whose posteriors the members' follow."""
        outputs, needed = self._problem.outputs, set[int]()
        is_asked = marks(len(self._is_inside), outputs.select(self._is_asked).scopes.variable)
        for edge in self._edges:
            if edge.clique.maximised:
                needed.add(edge.histogram)
                if edge.source >= 0 or self._problem.maximised[edge.hubs].all():
                    needed.update(edge.hubs)
            elif is_asked[edge.in_members(sorted(edge.clique.shown))].any():
                needed.add(edge.histogram)
        return np.array([each for each in sorted(needed) if self._sizes[each] > 1], np.int64)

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
        self, transitions: list[Transition], edges: list[Edge], worlds: Ints, rng: Generator | None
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
            earlier = [worlds[:, column] for column in edge.in_members(edge.parent).T]
            start = cell_numbers(earlier, sizes[edge.parent], (len(worlds), len(edge.group)))
            end = assign_moves(moves, start, rng)
            node = edge.clique.node
            for states, column in zip(joint_states(sizes[node]), edge.in_members(node).T, strict=True):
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
                expected = np.einsum("h,hs->s", posterior[edge.histogram], self._histograms(edge))
                shares = expected / len(edge.group)
                for variable in edge.clique.shown:
                    own = float_totals(self._column(edge.clique.node, variable), shares, sizes[variable])
                    probs[starts[edge.in_members([variable])] + np.arange(len(own))] = own
        asked = self._problem.outputs.select(self._is_asked)
        solution.beliefs[asked.cells()] = probs[
            ranges(starts[asked.scopes.variable], sizes[asked.scopes.variable])
        ]


def _edges(problem: Problem, groups: Sequence[Group]) -> list[Edge]:
    """Return the cliques of all groups, each after its parent. Their histograms are numbered in that
    order."""
    count, edges = len(problem.factors.sizes), list[Edge]()
    inputs = problem.uncounted.aggregation.input if problem.uncounted else NO_INTS
    shown = marks(count, inputs, problem.outputs.scopes.variable, np.flatnonzero(problem.maximised))
    if problem.worlds:
        shown[:] = True
    for group in groups:
        shown[group.variables[0]] = shown[group.variables].any(axis=0)
        roots = cliques_of(problem, group.variables[0], group.factors[0], shown)
        pending = [(root, list[int](), -1) for root in roots]
        while pending:
            clique, parent, source = pending.pop()
            edges.append(edge := Edge(group, clique, parent, source, count + len(edges)))
            pending += [(child, clique.node, edge.histogram) for child in clique.children]
    return edges


def _may_maximise(problem: Problem, edges: Sequence[Edge]) -> bool:
    """Say whether the best way between the histograms of a group is the same in all states of the summed
    hubs.

    It is if the maximised cliques read no such hub, or if there is just one, whose ways all weigh the same.
    """
    maximised = [edge for edge in edges if edge.clique.maximised]
    return len(maximised) < 2 or all(problem.maximised[edge.hubs].all() for edge in maximised)


def _kinds(problem: Problem, edges: Sequence[Edge]) -> tuple[Ints, Ints]:
    """Give edges the same number if they have equal kernels, and any derivatives go to the same cells. Also
    return the first edge of each number."""
    factors, numbers, kinds = problem.factors, dict[Hashable, int](), []
    for edge in edges:
        own = factors.take(edge.factors[0])
        may_change = (problem.is_varying | problem.is_wanted)[edge.factors[0]]
        variables = [*edge.hubs, *edge.parent, *edge.clique.node, *own.scopes.variable.tolist()]
        local, first = factorize_rows(np.array(variables, np.int64))
        shape = len(edge.hubs), len(edge.parent), len(edge.clique.node), len(edge.group)
        scopes = local, factors.sizes[variables][first], own.scopes.bounds
        tables = (
            factors.values[own.cells()],
            may_change,
            factors.take(edge.factors[:, may_change].ravel()).cells(),
        )
        key = shape, edge.clique.maximised, *(each.tobytes() for each in (*scopes, *tables))
        kinds.append(numbers.setdefault(key, len(numbers)))
    return factorize(np.array(kinds))


def _estimate(problem: Problem, edge: Edge) -> Cost:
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


def _scopes(lists: Sequence[Sequence[int]]) -> Scopes:
    return Scopes(
        offsets(np.array(list(map(len, lists)))), np.array([k for each in lists for k in each], np.int64)
    )
