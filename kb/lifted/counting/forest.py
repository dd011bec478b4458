"""A tree of convolutions for each *bundle* of members, from their tables to that of their running state.

A table has a row for each joint state of the bundle's hubs. Counts are combined in a balanced tree, which
takes n² / 2 terms. States of several dimensions take their members one by one. Many equal members enter as
one leaf, whose table is the multinomial.
"""

from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from prmkb.base import progress
from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    distinct,
    dot,
    factorize_rows,
    offsets,
    places_in_runs,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.cost import Cost
from prmkb.inference.factorising import pairing_kernels
from prmkb.inference.factorising.aggregate_trees import per_kind
from prmkb.lifted.counting.convolution_kernels import Joins
from prmkb.lifted.counting.histograms import (
    histogram_count,
    histograms,
    log_arrangements,
    log_powers,
    power_adjoints,
)
from prmkb.lifted.counting.members import sets
from prmkb.lifted.counting.tallies import Tally, line_sum, pair_sum

STRETCH_TERMS = 1 << 26
"""After about so many terms a pass returns to Python, to report progress and to notice Ctrl-C."""
LEEWAY = 20
"""An estimate of the states that can be reached may be too high by this factor."""


@frozen(eq=False)
class Leaves:
    """The members, sorted by bundle."""

    bundle: Ints
    domain: Ints
    """What each adds to the running state, as a place in `domains`."""
    signature: Ints
    """Members of a bundle that have the same one have equal tables."""
    domains: list[tuple[Tally, Ints]]


@frozen(eq=False)
class _Equals:
    """Sets of equal members, of one size, domain and operator. Each set enters its tree as one of the
    `nodes`, with a cell for each histogram h in `counts`: M(h) Π_x m(x) ^ h_x, for the multinomial
    coefficient M."""

    members: Ints
    """A row for each set."""
    nodes: Ints
    counts: Ints
    maximise: bool


class _Indexed(NamedTuple):
    """How two domains add up: the domain of the result, and where the arrays of their `Sum` start in the
    index."""

    domain: int
    left: int
    right: int
    outcomes: int


class _Terms(NamedTuple):
    """The estimated work of combining some members in either shape, and the states of the result."""

    tree: float
    chain: float
    states: float


class Forest:
    """The trees of all bundles. The first nodes are the members, and each later one combines earlier ones.

    A node's *domain* lists the running states that it can have. All nodes' tables lie in one buffer, in
    order.
    """

    def __init__(self, leaves: Leaves, rows: Floats, maximise: Bools, budget: Budget, runs: float) -> None:
        """Each bundle has so many `rows`, the joint states of its hubs, and a sum or a maximum.

        If the trees would pass the budget, `refusal` is set, and nothing else may be used.
        """
        self._leaves = leaves
        self._rows = rows
        self._maximise = maximise
        # Listing pairs is real work, so it keeps to the user's time even while a query is only planned.
        limit = budget.seconds_for(len(leaves.bundle))
        self._budget = replace(budget, seconds=min(budget.wait or limit, limit))
        self._runs = runs
        self.domains = list(leaves.domains)
        self.refusal: Cost | None = None
        self._numbers: dict[tuple[Tally, bytes], int] = {}
        self._sums: dict[tuple[int, int], _Indexed] = {}
        self._index, self._indexed = [NO_INTS], 0
        """The arrays of all the `Sum`s, and their total length."""
        self._listed = 0.0
        """The pairs of states that have been listed."""
        self._bundle, self._domain = leaves.bundle, leaves.domain
        self._equals: list[_Equals] = []
        chained = self._shapes()
        if not self.refusal:
            self._grow(chained)

    def _shapes(self) -> Bools:
        """Mark the bundles for which a chain, which adds one member at a time, is far cheaper than a balanced
        tree. Set `refusal` if the estimated cost is far past the budget."""
        leaves, sizes = self._leaves, np.bincount(self._leaves.bundle)
        kinds = sets(len(sizes), leaves.bundle, leaves.domain)
        kind, first = factorize_rows(kinds.kinds()[0], sizes)
        alike = np.zeros(len(sizes), np.int64)
        np.maximum.at(alike, leaves.bundle, np.bincount(leaves.signature)[leaves.signature])
        chained, whole = np.zeros(len(first), bool), Cost()
        for number, bundle in enumerate(first.tolist()):
            ours = [self.domains[k] for k in kinds.take(np.array([bundle])).variable.tolist()]
            states, count = np.vstack([states for _, states in ours]), int(sizes[bundle])
            tree, chain, last = _terms(ours[0][0], states, count)
            chained[number] = 4 * chain < tree
            rows = self._rows[kind == number]
            terms = last * len(states) if alike[kind == number].max() > count / 2 else min(tree, chain)
            listed = terms if chained[number] else 0.0
            seconds = terms * rows.sum() * cost.CONVOLVE * self._runs + listed * cost.LIST_PAIR
            whole += Cost(seconds, 32 * last * rows.sum() + 24 * listed, last * rows.max())
        modest = Cost(
            whole.seconds / LEEWAY, whole.bytes / LEEWAY, whole.largest / LEEWAY, len(leaves.bundle)
        )
        self._estimate = whole
        self.refusal = whole if self._budget.exceeded(modest) else None
        return chained[kind]

    def _grow(self, chained: Bools) -> None:
        """Choose which nodes are combined, find the domain of each result, and lay out the tables."""
        leaves, equals = self._with_equals(chained)
        self._pair_off(self._merge_states(leaves, equals), chained)
        if not self.refusal:
            self._lay_out(len(leaves))

    def _merge_states(self, leaves: Ints, equals: Ints) -> Ints:
        """Join each node of equal members, and each leaf that is alone in its bundle, with a node of no
        members. That merges its equal states. Return the leaves, with the results in place of those nodes."""
        is_alone = np.bincount(self._bundle[leaves])[self._bundle[leaves]] == 1
        merged = distinct(np.append(equals, leaves[is_alone]))
        domains = self._domain[merged].tolist()
        empty = [self._number(self.domains[k][0], self.domains[k][0].start) for k in domains]
        self._left = merged
        self._right = self._add(self._bundle[merged], np.array(empty, np.int64))
        successor = np.arange(len(self._bundle))
        results = [self._join(one, other) for one, other in zip(domains, empty, strict=True)]
        successor[merged] = self._add(self._bundle[merged], np.array(results, np.int64))
        return successor[leaves]

    def _pair_off(self, leaves: Ints, chained: Bools) -> None:
        """Add the inner nodes of each bundle's tree over its leaves, and set `roots`."""
        bundle = self._bundle[leaves]
        turn = np.where(chained[bundle], places_in_runs(bundle), 0)
        left, right, owner, tops = pairing_kernels.pair_off(offsets(np.bincount(bundle)), turn)
        # Pairing leaves each bundle one top or two. A last pair joins those that have two.
        root, second_top = tops.reshape(-1, 2).T
        has_two = np.flatnonzero(second_top >= 0)
        pairs_ahead = np.where(chained[owner], places_in_runs(owner[::-1])[::-1], 0)
        pairs_ahead = np.append(pairs_ahead, np.zeros_like(has_two))
        last_pairs = len(leaves) + len(left) + np.arange(len(has_two))
        left, right = np.append(left, root[has_two]), np.append(right, second_top[has_two])
        root[has_two] = last_pairs
        domain = pairing_kernels.propagate(
            self._domain[leaves], left, right, lambda pair, a, b: self._join(a, b, int(pairs_ahead[pair]))
        )
        if self.refusal:
            return
        node = np.append(leaves, self._add(np.append(owner, has_two), domain[len(leaves) :]))
        self._left, self._right = np.append(self._left, node[left]), np.append(self._right, node[right])
        self.roots = node[root]

    def _lay_out(self, leaves: int) -> None:
        """Find the cost of the trees. If that fits the budget, give each node its place in the buffer, and
        list the joins for the compiled loop."""
        self.cells = np.array([len(states) for _, states in self.domains])[self._domain]
        rows = self._rows[self._bundle]
        joined = np.arange(len(self._bundle) - len(self._left), len(self._bundle))
        self._terms = rows[joined] * self.cells[self._left] * self.cells[self._right]
        cells = dot(rows, self.cells)
        one_run = self._terms.sum() * cost.CONVOLVE + cells * cost.LOG_CELL
        self.cost = Cost(
            seconds=self._listed * cost.LIST_PAIR + one_run * self._runs,
            bytes=8 * (4 * cells + 2 * self._indexed),
            largest=float((rows * self.cells).max()),
            variables=leaves,
        )
        if self._budget.exceeded(self.cost):
            self.refusal = self.cost
            return
        self.starts = offsets(rows.astype(np.int64) * self.cells)

        def in_index(_: int, one: int, other: int) -> tuple[int, int, int]:
            found = self._sums[one, other]
            return found.left, found.right, found.outcomes

        at = per_kind(in_index, 3, self._domain[self._left], self._domain[self._right])
        columns = self._left, self._right, joined, rows[joined], self._maximise[self._bundle[joined]], *at
        self._joins = np.column_stack(columns).astype(np.int64)
        self._index = [np.concatenate(self._index)]

    def _with_equals(self, chained: Bools) -> tuple[Ints, Ints]:
        """Make one node of each set of equal members for which that pays.

        Return the leaves of the trees, by bundle and with those of the most members first, and the new nodes.
        """
        leaves = self._leaves
        alike, first = factorize_rows(leaves.signature)
        sizes, bundle = np.bincount(alike), leaves.bundle[first]
        by_size = np.lexsort((-sizes, bundle))
        largest = np.zeros(len(first), bool)
        largest[by_size] = places_in_runs(bundle[by_size]) == 0
        candidates = np.flatnonzero((sizes > 2) & (largest | ~chained[bundle]))
        kind, examples = factorize_rows(
            sizes[candidates], leaves.domain[first[candidates]], self._maximise[bundle[candidates]]
        )
        order, starts = np.argsort(alike, kind="stable"), offsets(sizes)
        alone, weight = np.ones(len(alike), bool), [np.ones(len(alike), np.int64)]
        for number, example in enumerate(candidates[examples].tolist()):
            (tally, states), size = self.domains[leaves.domain[first[example]]], int(sizes[example])
            cells = histogram_count(size, len(states)) * len(states)
            if not tally.takes_histograms:
                continue
            one_by_one = _terms(tally, states, size)
            if 4 * cells > min(one_by_one.tree, one_by_one.chain):
                continue
            if not self._fits(cells):
                break
            ours, counts = candidates[kind == number], histograms(size, len(states))
            members = order[ranges(starts[ours], sizes[ours])].reshape(-1, size)
            domain = np.full(len(ours), self._number(tally, tally.of_histograms(counts, states)))
            nodes = self._add(bundle[ours], domain)
            self._equals.append(_Equals(members, nodes, counts, bool(self._maximise[bundle[example]])))
            alone[members] = False
            weight.append(sizes[ours])
        wholes = np.arange(len(alike), len(self._bundle))
        entries = np.append(np.flatnonzero(alone), wholes)
        return entries[np.lexsort((-np.concatenate(weight)[entries], self._bundle[entries]))], wholes

    def _add(self, bundle: Ints, domain: Ints) -> Ints:
        """Add nodes, and return their numbers."""
        self._bundle, self._domain = np.append(self._bundle, bundle), np.append(self._domain, domain)
        return np.arange(len(self._bundle) - len(bundle), len(self._bundle))

    def _number(self, tally: Tally, states: Ints) -> int:
        """Return the number of a domain, which is added if it is new."""
        number = self._numbers.setdefault((tally, states.tobytes()), len(self.domains))
        if number == len(self.domains):
            self.domains.append((tally, states))
        return number

    def _join(self, one: int, other: int, ahead: int = 0) -> int:
        """Find how the states of two domains add up, and return the domain of the result.

        In a chain, `ahead` more members follow. Unless a cap stops the states from growing, each of those has
        to be paired with at least as many, so a chain that is too long is refused near its start.
        """
        (tally, left), (_, right) = self.domains[one], self.domains[other]
        if (one, other) not in self._sums:
            found = None if self.refusal else line_sum(tally, left, right)
            if not found:
                furthest = left.max(axis=0, keepdims=True) + ahead * right.max(axis=0)
                grows = tally.adds.all() and (tally.clip(furthest) == furthest).all()
                later = 2.0 * len(left) * ahead if grows else 0.0
                if not self._fits(float(len(left)) * len(right), left.shape[1], later):
                    return one
            found = found or pair_sum(tally, left, right)
            at = self._indexed + offsets(np.array([len(found.left), len(found.right), len(found.outcomes)]))
            self._index += [found.left, found.right, found.outcomes]
            left_at, right_at, outcomes_at, self._indexed = at.tolist()
            self._sums[one, other] = _Indexed(
                self._number(tally, found.states), left_at, right_at, outcomes_at
            )
        return self._sums[one, other].domain

    def _fits(self, pairs: float, columns: int = 1, later: float = 0.0) -> bool:
        """Say whether the budget allows listing so many more `pairs` now, and so many `later`."""
        self._listed += pairs
        total = self._listed + later
        needed = Cost(total * cost.LIST_PAIR, 24 * total + 32 * pairs * columns, pairs, len(self._bundle))
        if not self.refusal and self._budget.exceeded(needed):
            self.refusal = Cost(*map(max, astuple(needed), astuple(self._estimate)))
        return not self.refusal

    @property
    def terms(self) -> int:
        return int(self._terms.sum())

    @property
    def distinct(self) -> int:
        """The number of leaves, in which a set of equal members counts once."""
        return len(self._leaves.bundle) - sum(each.members.size - len(each.nodes) for each in self._equals)

    def states(self, bundle: int) -> tuple[Tally, Ints]:
        """Return the domain of a bundle's root."""
        return self.domains[self._domain[self.roots[bundle]]]

    @property
    def root_domains(self) -> Ints:
        return self._domain[self.roots]

    def places(self, nodes: Ints) -> Ints:
        """Return where the tables of some nodes are in the buffer."""
        return ranges(self.starts[nodes], self.starts[nodes + 1] - self.starts[nodes])

    def forward(self, members: Floats) -> Floats:
        """Return the tables of all nodes from those of the members, in logs: t(c) = Σ left(a) right(b), over
        the running states a and b that combine to c."""
        tables = np.zeros(self.starts[-1])
        tables[: len(members)] = members
        for each in self._equals:
            logs = log_powers(each.counts.astype(float), self._of_first(each, tables))
            if not each.maximise:
                logs = logs + log_arrangements(each.counts)[:, None]
            tables[self.places(each.nodes)] = logs.T.ravel()
        joins = self._kernel()
        for first, end in progress.track(self._stretches(), "Counting"):
            joins.forward(tables, first, end)
        return tables

    def backward(self, tables: Floats, roots: Floats) -> Floats:
        """Reverse pass: from d ln Z / dt for the table t of each root, return the same for the members'
        tables, in logs. Bundles under a maximum are skipped."""
        adjoints, joins = np.full(len(tables), -np.inf), self._kernel()
        adjoints[self.places(self.roots)] = roots
        for first, end in progress.track(self._stretches()[::-1], "Counting back"):
            joins.backward(tables, adjoints, first, end)
        for each in self._equals:
            above = adjoints[self.places(each.nodes)].reshape(-1, len(each.counts))
            above = above + log_arrangements(each.counts)
            found = power_adjoints(each.counts.astype(float), self._of_first(each, tables), above.T)
            adjoints[self.places(each.members[:, 0])] = found.T.ravel() - np.log(each.members.shape[1])
            firsts = each.members[:, :1].repeat(each.members.shape[1], axis=1)
            adjoints[self.places(each.members.ravel())] = adjoints[self.places(firsts.ravel())]
        return adjoints[: self.starts[len(self._leaves.bundle)]]

    def descend(self, tables: Floats, roots: Ints, rng: Generator | None) -> Ints:
        """Given a cell of each root's table, choose cells of its members' tables that combine to it.

        They are drawn in proportion to their product, and under a maximum they are the best. `roots` and the
        result have a column for each world, and -1 where there is no cell.
        """
        worlds, width = roots.shape[1], self.cells[self.roots, None]
        rows, cells = np.full((len(self.cells), worlds), -1), np.zeros((len(self.cells), worlds), np.int64)
        rows[self.roots], cells[self.roots] = roots // width, roots % width
        uniforms = rng.random(len(self._joins) * worlds) if rng else np.zeros(len(self._joins) * worlds)
        self._kernel().descend(tables, rows.reshape(-1), cells.reshape(-1), uniforms, worlds)
        for each in self._equals:
            counts = each.counts[cells[each.nodes]]
            listed = np.tile(np.arange(counts.shape[2]), counts[..., 0].size).repeat(counts.ravel())
            states = listed.reshape(len(each.nodes), worlds, -1)
            cells[each.members] = (rng.permuted(states, axis=2) if rng else states).transpose(0, 2, 1)
            rows[each.members] = rows[each.nodes, None]
        count = len(self._leaves.bundle)
        return np.where(rows[:count] < 0, -1, rows[:count] * self.cells[:count, None] + cells[:count])

    def _of_first(self, each: _Equals, tables: Floats) -> Floats:
        """Return the table of the first member of each set, with a row for each state."""
        return tables[self.places(each.members[:, 0])].reshape(-1, each.counts.shape[1]).T

    def _kernel(self) -> Joins:
        return Joins(self._joins, self.starts, self.cells, self._index[0])

    def _stretches(self) -> list[tuple[int, int]]:
        cuts = np.flatnonzero(np.diff(self._terms.cumsum() // STRETCH_TERMS, prepend=-1)).tolist()
        return list(zip(cuts, [*cuts[1:], len(self._terms)], strict=True))


def _terms(tally: Tally, states: Ints, members: int) -> _Terms:
    """Estimate the terms of a balanced tree and of a chain over so many members, and the states of the
    root."""
    halves = -(-members // (1 << np.arange(members.bit_length() + 1)))
    reach = tally.reach(states, halves)
    tree = dot(members / halves[:-1], reach[1:] ** 2)
    chain = dot(-np.diff(halves), (reach[:-1] + reach[1:]) / 2) * reach[-1]
    return _Terms(tree, chain, states=float(reach[0]))
