"""The policies that give the greatest expected utility.

A *policy* gives a decision's state for each joint state of what it knows. While the decision is uniform, its
best state is the one that maximises Q(known, state) = E[utility | known, state] · P(known, state). Once the
utilities are coins (`sums.py`), Q is proportional to the posterior P(known, state, total = 1), but for a part
that is the same for all states.

A decision *relies on* another if its best policy depends on that one's (`requisites.py`). Decisions are
settled after those that they rely on, while the rest stay uniform. That is backward induction, and all
decisions of one level share a run. Decisions that rely on each other form a *circle*, whose joint policies
are enumerated.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    components,
    distinct,
    factorize,
    factorize_records,
    factorize_rows,
    offsets,
    owners,
    ranges,
    strong_components,
)
from prmkb.engine import editing, sums
from prmkb.engine.compiled import CompiledQuery
from prmkb.engine.editing import with_families, with_tables, with_variables
from prmkb.engine.planner import compile_query
from prmkb.engine.requisites import requisites
from prmkb.graph.factors import Scopes, Views
from prmkb.graph.network import Arcs, GroundNetwork
from prmkb.inference.cost import Cost
from prmkb.inference.plan import TIE
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Subproblem

MAX_ENUMERATED = 1 << 24
"""The most joint policies of a circle, but for its last decision, times the cells of its table."""
MAX_SWEEPS = 100
WORTH_DIVIDING = 1.0
"""If one plan for all decisions costs more seconds than this, they may get several."""
GAIN, LOSS = 2, 3
"""Two further states of a utility's coin. Their probabilities give its expected value to all digits."""


class Entangled(Exception):
    """A circle has too many joint policies."""

    def __init__(self, decisions: Ints) -> None:
        super().__init__(decisions)
        self.decisions = decisions


@dataclass(eq=False)
class Policies:
    network: GroundNetwork
    """The network in which the decisions follow these policies."""
    decisions: Ints
    known: Arcs
    """The arcs into the decisions, with a position in `decisions` as the child."""
    bounds: Ints
    choice: Ints
    """For each decision, its state at each joint state of its unobserved parents, the last fastest."""
    utilities: Ints
    expected: Floats
    margins: Floats
    """For each of the `utilities`."""
    cost: Cost
    solution: Solution
    """Says whether the evidence is impossible, and whether all this is exact."""


def best_policies(
    network: GroundNetwork, decisions: Ints, utilities: Ints, values: Floats, settings: Settings
) -> Policies:
    """Return the policies for some decisions that maximise the expected sum of the `utilities`.

    `values` are the cells of the network's tables, with the numbers of the utilities. No finding may lie
    below a decision.
    """
    return _Solver(network, decisions, utilities, values, settings).solve()


class _Solver:
    """Backward induction on one plan, in which only the tables of the decisions change between runs.

    Each decision has three lists of parents: all that are `_known`, the unobserved ones that are `_seen`, and
    those of them that are `_needed`, since they can change its choice. `_choice` has a state for each joint
    state of the last. Methods name decisions by their positions in `_decisions`.
    """

    def __init__(
        self, network: GroundNetwork, decisions: Ints, utilities: Ints, values: Floats, settings: Settings
    ) -> None:
        self._decisions, self._utilities = decisions, utilities
        self._values, self._settings = values, settings
        known = network.arcs_into(decisions)
        once = factorize_rows(known.child, known.parent, known.conversion)[1]
        self._known = known[np.sort(once)]
        network = self._informed(network)
        self._seen = self._parents(network)
        self._group, self._utility_group = self._groups(network)
        network, self._relies = self._reduced(network)
        self._needed = self._parents(network)
        self._families = self._needed.followed_by(Scopes.singletons(decisions))
        self._sizes, self._rows = network.sizes[decisions], self._needed.cells(network.sizes)
        cells = self._rows * self._sizes
        self._first_table = len(network.tables.cpt)
        network, tables = with_tables(network, cells, (1 / self._sizes).repeat(cells))
        self._network = replace(network, table=network.table.copy())
        self._network.table[decisions] = tables
        self._starts, self._bounds = network.tables.starts[tables], offsets(self._rows)
        self._choice = np.zeros(self._bounds[-1], np.int64)
        self._total = Solution(0.0)

    def _informed(self, network: GroundNetwork) -> GroundNetwork:
        """Drop the decisions' observed parents. One that is read as an ancestor type becomes a variable."""
        known = self._known[~editing.observed(network)[self._known.parent]]
        parent, axes = known.parent.copy(), editing.states_read(network, known)
        for states in distinct(axes[known.conversion >= 0]).tolist():
            cast = (known.conversion >= 0) & (axes == states)
            network, parent[cast] = with_variables(network, axes[cast], known.parent[cast])
            network, (same,) = with_tables(network, np.array([states**2]), np.eye(states).ravel())
            network = with_families(
                network, parent[cast], int(same), replace(known[cast], child=parent[cast])
            )
        arcs = editing.arcs_between(parent, self._decisions[known.child])
        return with_families(network, self._decisions, network.table[self._decisions], arcs)

    def _parents(self, network: GroundNetwork) -> Scopes:
        arcs = network.arcs_into(self._decisions)
        return Scopes.of(len(self._decisions), arcs.child, arcs.parent)

    def _groups(self, network: GroundNetwork) -> tuple[Ints, Ints]:
        """Number the decisions and the utilities so that a decision affects only those of its own group."""
        arcs, below = network.arcs, editing.descendants(network, network.mark(self._decisions))
        inner = (below & network.ancestors(network.mark(self._utilities)))[arcs.child] & below[arcs.parent]
        label = components(len(network), arcs.child[inner], arcs.parent[inner])
        group, first = factorize(label[self._decisions])
        of_label = np.full(len(network), -1)
        of_label[label[self._decisions[first]]] = np.arange(len(first))
        return group, of_label[label[self._utilities]]

    def _reduced(self, network: GroundNetwork) -> tuple[GroundNetwork, Ints]:
        """Drop the parents that cannot change a choice. Also return pairs: a decision, one it relies on."""
        several = self._decisions[np.bincount(self._group)[self._group] > 1]
        if not len(several):
            return network, NO_INTS.reshape(0, 2)
        graph = _without_cycles(network)
        marks = graph.mark(self._decisions), graph.mark(self._utilities), editing.observed(graph)
        weighed = graph.mark(graph.findings.variable) | graph.undirected
        above = graph.ancestors(weighed)
        while True:
            arcs = graph.arc_bounds, graph.arcs.parent, *editing.children_of(graph)
            needless, pairs = requisites(several, *arcs, *marks, weighed, above)
            if not needless.any():
                break
            graph = replace(graph, arcs=graph.arcs[~needless])
        needed = graph.arcs[graph.mark(several)[graph.arcs.child]]
        network = with_families(network, several, network.table[several], needed)
        return network, self._decisions.searchsorted(pairs)

    def solve(self) -> Policies:
        """Settle the decisions level by level, and read the expected utilities from one last run."""
        levels = self._levels()
        compiled = self._plan(sum(1 + 6 * (len(circles) > 0) for _, circles in levels) + 1)
        for alone, circles in progress.track(levels, "Deciding"):
            if len(alone):
                self._improve(alone, self._run(compiled))
            if len(circles):
                self._settle(circles, compiled)
        solution, first = self._run(compiled), self._q_starts[-1]
        coins, margins = (each[first:].reshape(-1, 4) for each in (solution.beliefs, solution.every_margin))
        tables = replace(self._network.tables, probs=self._probs[: len(self._network.tables.probs)])
        rows = Views.dense(self._network.sizes, self._needed).over(self._seen).cells()
        return Policies(
            replace(self._network, tables=tables),
            self._decisions,
            self._known,
            offsets(self._seen.cells(self._network.sizes)),
            self._choice[rows],
            self._utilities,
            (coins[:, GAIN] - coins[:, LOSS]) / np.maximum(coins.sum(axis=1), 1e-300) * self._scale,
            (margins[:, GAIN] + margins[:, LOSS]) * self._scale,
            compiled.cost,
            self._total,
        )

    def _levels(self) -> list[tuple[Ints, Scopes]]:
        """Return the levels in the order of settling. Each has the single decisions, and the circles, that
        rely only on earlier levels."""
        left, pairs, levels = np.ones(len(self._decisions), bool), self._relies, []
        circle = np.arange(len(left))
        while left.any():
            waits = np.zeros(len(left), bool)
            waits[circle[pairs[:, 0]]] = True
            ready = np.flatnonzero(left & ~waits[circle])
            if not len(ready):
                circle = strong_components(len(left), pairs[:, 0], pairs[:, 1])
                pairs = pairs[circle[pairs[:, 0]] != circle[pairs[:, 1]]]
                continue
            is_alone = np.bincount(circle)[circle[ready]] == 1
            tied = ready[~is_alone][np.argsort(circle[ready[~is_alone]], kind="stable")]
            number, first = factorize(circle[tied])
            levels.append((ready[is_alone], Scopes.of(len(first), number, tied)))
            left[ready] = False
            pairs = pairs[left[pairs[:, 1]]]
        return levels

    def _plan(self, runs: int) -> CompiledQuery:
        """Plan for each decision's Q, and each utility's coin. Approximate only if there is no exact plan."""
        settings = self._settings
        for exact in (True, False)[: 1 + settings.approximate]:
            scored, self._totals = self._scored(exact)
            self._probs = scored.tables.probs.copy()
            outputs = self._families.followed_by(Scopes.singletons(self._totals[self._group]))
            self._q_starts = offsets(outputs.cells(scored.sizes))
            rough = replace(settings, budget=settings.budget.for_share(1 / runs))
            self._subproblem = Subproblem(
                scored,
                replace(settings, approximate=False) if exact else rough,
                outputs + Scopes.singletons(self._utilities),
                need_log_z=False,
                varying=range(self._first_table, self._first_table + len(self._decisions)),
                runs=runs if exact else 1,
            )
            compiled = compile_query(replace(self._subproblem, divisible=not exact))
            if exact and (compiled.refusal or compiled.cost.seconds > WORTH_DIVIDING):
                compiled = compile_query(self._subproblem)
            if not compiled.refusal:
                break
        return compiled

    def _scored(self, exact: bool) -> tuple[GroundNetwork, Ints]:
        """Make each utility a coin, and add the total of each group. Return the network and the totals.

        The coin is up with probability ε · (u - the least u of its table) / the widest range of any table.
        Its states GAIN and LOSS have max(u, 0) and max(-u, 0) over a scale, so E[u] = scale · (P(GAIN) -
        P(LOSS)).
        """
        network, utilities = self._network, self._utilities
        kind, first = factorize(network.table[utilities])
        starts = network.tables.starts[network.table[utilities[first]]]
        rows = np.diff(network.tables.starts)[network.table[utilities[first]]]
        values, opens = self._values[ranges(starts, rows)], offsets(rows)[:-1]
        least, most = (
            extreme.reduceat(values, opens) if len(rows) else values for extreme in (np.minimum, np.maximum)
        )
        scale = 4 * np.maximum(np.maximum(-least, most), 1e-300)
        coins = np.empty((len(values), 4))
        coins[:, sums.UP] = (
            sums.unit(exact) * (values - least.repeat(rows)) / (most - least).max(initial=1e-300)
        )
        coins[:, GAIN], coins[:, LOSS] = (
            (sign * values).clip(min=0) / scale.repeat(rows) for sign in (1, -1)
        )
        coins[:, 0] = 1 - coins[:, 1:].sum(axis=1)
        network, tables = with_tables(network, 4 * rows, coins.ravel())
        network = replace(network, sizes=network.sizes.copy(), table=network.table.copy())
        network.sizes[utilities], network.table[utilities], self._scale = 4, tables[kind], scale[kind]
        affected, like = self._utility_group >= 0, self._decisions[factorize(self._group)[1]]
        return sums.with_totals(network, utilities[affected], self._utility_group[affected], like, exact)[:2]

    def _run(self, compiled: CompiledQuery) -> Solution:
        solution = compiled.run(self._probs)
        self._total.absorb(solution, counts=False)
        return solution

    def _improve(self, some: Ints, solution: Solution, keep_ties: bool = False) -> bool:
        """Give some decisions the states that maximise Q, from a run in which they were uniform.

        A tie goes to the first state, or with `keep_ties` to the earlier choice. Say whether a choice
        changed.
        """
        widths = self._sizes[some].repeat(self._rows[some])
        q = solution.beliefs[ranges(self._q_starts[some], np.diff(self._q_starts)[some])][1::2]
        opens, rows = offsets(widths)[:-1], ranges(self._bounds[some], self._rows[some])
        is_best = q >= np.maximum.reduceat(q, opens).repeat(widths) * (1 - TIE)
        best, last = np.flatnonzero(is_best), self._choice[rows]
        choice = best[best.searchsorted(opens)] - opens
        self._follow(some, np.where(is_best[opens + last] & keep_ties, last, choice))
        return bool((self._choice[rows] != last).any())

    def _follow(self, some: Ints, choice: Ints | None) -> None:
        """Write the tables of some decisions: of a policy, or with None uniform ones."""
        widths = self._sizes[some].repeat(self._rows[some])
        cells = ranges(self._starts[some], self._rows[some] * self._sizes[some])
        if choice is None:
            self._probs[cells] = (1 / widths).repeat(widths)
        else:
            self._probs[cells] = ranges(0, widths) == choice.repeat(widths)
            self._choice[ranges(self._bounds[some], self._rows[some])] = choice

    def _settle(self, circles: Scopes, compiled: CompiledQuery) -> None:
        """Find the policies of some circles, exactly where their joint policies are few enough to try.

        The others are improved one decision at a time if an approximation is allowed, and else refused.
        """
        sizes, members = self._subproblem.network.sizes, circles.variable
        families = self._families.take(members)
        keys = distinct(circles.owner[families.owner] << 32 | families.variable)
        scopes = Scopes.of(len(circles), keys >> 32, keys & 0xFFFFFFFF)
        # In bits: the joint policies of all members but the one with most, and the cells of the circle.
        bits, opens = self._rows[members] * np.log2(self._sizes[members]), circles.bounds[:-1]
        free = np.add.reduceat(bits, opens) - np.maximum.reduceat(bits, opens)
        cells = np.add.reduceat(np.log2(sizes[scopes.variable]), scopes.bounds[:-1])
        # Decisions that all know the same have one joint choice for each row.
        kind = self._needed.take(members).sorted().kinds()[0]
        alike = np.maximum.reduceat(kind, opens) == np.minimum.reduceat(kind, opens)
        fits = cells + free * ~alike <= math.log2(MAX_ENUMERATED) - alike
        if not fits.all() and not self._settings.approximate:
            raise Entangled(self._decisions[circles.take(np.flatnonzero(~fits)[:1]).variable])
        if fits.any():
            self._enumerate(circles.select(fits), scopes.select(fits), alike[fits])
        if not fits.all():
            self._climb(circles.select(~fits), compiled)

    def _enumerate(self, circles: Scopes, scopes: Scopes, alike: Bools) -> None:
        """Find the best joint policy of each circle from its Q, a table over its members and their parents.

        `scopes` has the variables of those tables, and `alike` marks the circles whose members all know the
        same.
        """
        totals = self._totals[self._group[circles.variable[circles.bounds[:-1]]]]
        outputs, sizes = scopes.followed_by(Scopes.singletons(totals)), self._subproblem.network.sizes
        q = self._run(compile_query(replace(self._subproblem, outputs=outputs, runs=1))).beliefs[1::2]
        starts, members = offsets(scopes.cells(sizes)), circles.variable
        # For each member, the cell of its policy at each cell of its circle's table.
        families = self._families.take(members)
        views = Views.dense(sizes, families, 0 * members).over(scopes.take(circles.owner))
        cells, firsts = views.cells(), offsets(np.diff(starts)[circles.owner])
        # Circles with the same shape and the same Q are searched once.
        kind = factorize_records(starts, q)[0]
        shape = factorize_records(
            firsts[circles.bounds], cells, self._sizes[members][owners(np.diff(firsts))]
        )[0]
        kind, example = factorize(kind << 32 | shape)
        found = []
        for k in example.tolist():
            ours = slice(circles.bounds[k], circles.bounds[k + 1])
            own = cells[firsts[ours.start] : firsts[ours.stop]].reshape(ours.stop - ours.start, -1)
            rows, states = np.divmod(own, self._sizes[members[ours], None])
            search = _best_by_row if alike[k] else _best_jointly
            found.append(np.concatenate(search(q[starts[k] : starts[k + 1]], rows, states)))
        lengths = np.array(list(map(len, found)))
        self._follow(members, np.concatenate(found)[ranges(offsets(lengths)[kind], lengths[kind])])

    def _climb(self, circles: Scopes, compiled: CompiledQuery) -> None:
        """Improve one decision of each circle at a time, until none changes (single policy updating)."""
        position, self._total.exact = ranges(0, circles.lengths), False
        for sweep in range(MAX_SWEEPS):
            changed = not sweep
            for turn in range(int(circles.lengths.max()))[::-1]:
                self._follow(some := circles.variable[position == turn], None)
                changed |= self._improve(some, self._run(compiled), keep_ties=sweep > 0)
            if not changed:
                return
        self._total.converged = False


def _without_cycles(network: GroundNetwork) -> GroundNetwork:
    """Return a graph on which d-separation holds. The variables of a cycle of rules are functions of all its
    inputs, so they become the children of one new variable, which has those inputs as its parents."""
    cyclic = network.arcs[network.is_recursive]
    members = distinct(cyclic.child)
    if not len(members):
        return network
    label = strong_components(len(network), cyclic.child, cyclic.parent)
    cycle, first = factorize(label[members])
    inputs = network.arcs_into(members)
    inputs = inputs[label[inputs.parent] != label[members[inputs.child]]]
    network, hubs = with_variables(network, np.ones_like(first), members[first])
    arcs = editing.arcs_between(inputs.parent, hubs[cycle[inputs.child]])
    return with_families(network, members, -1, arcs + editing.arcs_between(hubs[cycle], members))


def _first_best(values: Floats) -> Ints:
    """Return the first position along the last axis that ties with the largest."""
    return (values >= values.max(axis=-1, keepdims=True) * (1 - TIE)).argmax(axis=-1)


def _best_by_row(q: Floats, rows: Ints, states: Ints) -> list[Ints]:
    """Return the policies of decisions that all know the same: for each row, the joint state with most Q.

    At cell c of `q`, decision k is in the row `rows[k, c]` of its policy, and in the state `states[k, c]`.
    """
    cells = np.argsort(rows[0], kind="stable").reshape(rows[0].max() + 1, -1)
    best = cells[np.arange(len(cells)), _first_best(q[cells])]
    return [state[best[np.argsort(row[best])]] for row, state in zip(rows, states, strict=True)]


def _best_jointly(q: Floats, rows: Ints, states: Ints) -> list[Ints]:
    """Return the policies that maximise Σ q over the cells that agree with all of them.

    The decision with most policies takes its best reply, row by row, to each joint policy of the others. The
    arguments are as for `_best_by_row`.
    """
    counts, sizes = rows.max(axis=1) + 1, states.max(axis=1) + 1
    last = int((counts * np.log2(sizes)).argmax())
    weights, every = q[None], {}
    for k in np.flatnonzero(np.arange(len(rows)) != last).tolist():
        every[k] = np.indices([sizes[k]] * counts[k]).reshape(counts[k], -1).T
        weights = (weights[:, None] * (every[k][:, rows[k]] == states[k])).reshape(-1, len(q))
    order = np.argsort(rows[last] * sizes[last] + states[last], kind="stable")
    replies = weights[:, order].reshape(len(weights), counts[last], sizes[last], -1).sum(axis=-1)
    best = int(_first_best(replies.max(axis=-1).sum(axis=-1)))
    chosen = dict(zip(every, np.unravel_index(best, list(map(len, every.values()))), strict=True))
    return [every[k][chosen[k]] if k != last else _first_best(replies[best]) for k in range(len(rows))]
