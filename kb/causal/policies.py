"""The policies that give the greatest expected utility.

A *policy* gives a decision's state for each joint state of what it knows. The best state is the one that
maximises Q(known, state) = E[utility | known, state] · P(known). With the utilities as probabilities
(`utilities.py`), that is read from the posterior P(known, state, total), as long as the decision takes every
state with some probability.

A decision *relies on* another if its best policy depends on that one's (`bayes_ball_kernels.py`). Decisions
are settled after those that they rely on, while the rest stay uniform. That is backward induction, and all
decisions of one level share a run. Decisions that rely on each other form a *circle*, whose joint policies
are enumerated.

A uniform decision incurs all its penalties, and a huge one can drown what matters to the others. So where the
utilities span many orders of magnitude, the induction is repeated until no choice changes. Each decision then
follows its policy, but for a tiny chance of a *slip* into each other state.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
    distinct,
    factorize,
    factorize_records,
    factorize_rows,
    float_totals,
    offsets,
    owners,
    pack_pairs,
    ranges,
    unpack_pairs,
)
from prmkb.base.frozen import frozen
from prmkb.causal import expectation
from prmkb.causal.decision_graphs import groups_of, informed, levels_of, parents_of, reduced
from prmkb.causal.joint_policies import best_by_row, best_jointly
from prmkb.causal.utilities import GAIN, LOSS, STATES, Utilities, ties_with
from prmkb.graph import editing
from prmkb.graph.editing import with_tables
from prmkb.graph.factors import Scopes, Views
from prmkb.graph.network import Arcs, GroundNetwork
from prmkb.inference.cost import Cost
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Subproblem
from prmkb.planning.compiled import CompiledQuery
from prmkb.planning.planner import compile_query

MAX_ENUMERATED = 1 << 24
"""The most joint policies of a circle, but for its last decision, times the cells of its table."""
MAX_SWEEPS = 100
CIRCLE_RUNS = 7
"""About so many runs settle a level that has circles."""
WORTH_DIVIDING = 1.0
"""If one plan for all decisions costs more seconds than this, they may get several."""
MAX_REPORTING = 10
"""The alternatives may take so many times as long as that, or as the policies."""
WIDE_SPAN, MAX_PASSES = 1e6, 10
"""Past this `Utilities.span`, the induction is repeated, at most so often."""
LEAST_SLIP = 1e-120
"""The least chance of a slip, or of one by every member of a circle. Less could underflow."""


class Entangled(Exception):
    """A circle has too many joint policies."""

    def __init__(self, decisions: Ints) -> None:
        super().__init__(decisions)
        self.decisions = decisions


@frozen(eq=False)
class Alternatives:
    """What each state of a decision is worth in each *situation*, a joint state of its unobserved parents."""

    possible: Bools
    """Marks the situations that the evidence and some policies allow."""
    utilities: Floats
    """For each state in each situation: the expected utility of the decision's group, if all other choices
    follow the policies. It is NaN where it is not known."""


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
    spread: Floats
    """For each of the `utilities`. The spread is at least the gap between its best and worst values."""
    cost: Cost
    solution: Solution
    """Says whether the evidence is impossible, and whether all this is exact."""
    alternatives: Callable[[], Alternatives]
    """Weighs the choices that were not taken, which may need a plan of its own."""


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
        self._decisions, self._settings = decisions, settings
        known = network.arcs_into(decisions)
        once = factorize_rows(known.child, known.parent, known.conversion)[1]
        self._known = known[np.sort(once)]
        network = informed(network, decisions, self._known)
        self._seen = parents_of(network, decisions)
        self._group, utility_group = groups_of(network, decisions, utilities)
        groups = int(self._group.max(initial=-1)) + 1
        self._utilities = Utilities.of(network, utilities, values, utility_group, groups)
        network, self._relies = reduced(network, decisions, self._group, self._utilities.places)
        self._needed = parents_of(network, decisions)
        self._families = self._needed.followed_by(Scopes.singletons(decisions))
        self._sizes = network.sizes[decisions]
        self._rows = self._needed.cells(network.sizes)
        cells = self._rows * self._sizes
        self._first_table = len(network.tables.cpt)
        network, tables = with_tables(network, cells, (1 / self._sizes).repeat(cells))
        self._network = replace(network, table=network.table.copy())
        self._network.table[decisions] = tables
        self._starts, self._bounds = network.tables.starts[tables], offsets(self._rows)
        self._choice = np.zeros(self._bounds[-1], np.int64)
        self._slip = np.zeros(len(decisions))
        """The chance that each takes a state which its policy does not choose."""
        self._total = Solution(0.0)

    def solve(self) -> Policies:
        """Settle the decisions level by level, and read the expected utilities from one last run."""
        if found := self._by_options():
            return found
        levels = levels_of(len(self._decisions), self._relies)
        runs = sum(CIRCLE_RUNS if len(circles) else 1 for _, circles in levels) + 1
        self._plan(runs)
        self._induce(levels, keep_ties=False)
        expected, margins = self._expected()
        for _ in range(MAX_PASSES if self._utilities.span > WIDE_SPAN and self._total.exact else 0):
            if not self._induce_again(levels, expected, runs):
                break
            expected, margins = self._expected()
        return self._policies(expected, margins, self._compiled.cost, self._alternatives)

    def _policies(
        self, expected: Floats, margins: Floats, cost: Cost, alternatives: Callable[[], Alternatives]
    ) -> Policies:
        tables = replace(self._network.tables, probs=self._probs[: len(self._network.tables.probs)].copy())
        rows = Views.dense(self._network.sizes, self._needed).over(self._seen).cells()
        return Policies(
            replace(self._network, tables=tables),
            self._decisions,
            self._known,
            offsets(self._seen.cells(self._network.sizes)),
            self._choice[rows],
            self._utilities.places,
            expected,
            margins,
            self._utilities.scales[self._utilities.table],
            cost,
            self._total,
            alternatives,
        )

    def _by_options(self) -> Policies | None:
        """Settle decisions on a mesh by a query for each option, if none of them knows anything uncertain."""
        is_mesh = self._network.is_recursive.any() or self._settings.strategy.forced == "sparse"
        if not (is_mesh and len(self._decisions) and len(self._utilities.places)) or self._seen.lengths.any():
            return None
        from prmkb.causal.options import best_options

        self._pose(self._settings.exactly, runs=1)
        every, network = np.arange(len(self._decisions)), self._subproblem.network

        def under(choice: Ints) -> Subproblem:
            self._follow(every, choice)
            chosen = replace(network, tables=replace(network.tables, probs=self._probs.copy()))
            outputs = Scopes.singletons(self._utilities.places)
            return Subproblem(chosen, self._settings.exactly, outputs, need_log_z=False, divisible=False)

        if not (best := best_options(self._sizes, self._group, self._utilities, under)):
            return None
        self._follow(every, best.choice)
        self._total = best.solution
        alternatives = Alternatives(np.ones(len(every), bool), best.alternatives)
        return self._policies(best.expected, np.zeros(len(best.expected)), best.cost, lambda: alternatives)

    def _induce(self, levels: list[tuple[Ints, Scopes]], keep_ties: bool) -> None:
        for alone, circles in progress.track(levels, "Deciding"):
            if len(alone):
                self._improve(alone, keep_ties)
            if len(circles):
                self._settle(circles)

    def _induce_again(self, levels: list[tuple[Ints, Scopes]], expected: Floats, runs: int) -> bool:
        """Repeat the induction with slips, on utilities from which all that no choice changes is taken out.

        Say whether a choice changed.
        """
        whole, before = self._utilities.centred_on(expected), self._choice.copy()
        is_affected = editing.descendants(self._network, self._network.mark(self._decisions))
        self._utilities = whole.without_common_parts(self._network, is_affected)
        self._plan(runs)
        with self._slipping([circles for _, circles in levels]):
            self._induce(levels, keep_ties=True)
        self._utilities = whole
        self._plan(runs)
        self._follow(np.arange(len(self._decisions)), self._choice)
        return bool((self._choice != before).any())

    def _expected(self) -> tuple[Floats, Floats]:
        """Return the expected value of each utility under the policies, and its margin."""
        solution, first = self._run(self._compiled), self._q_starts[-1]
        return (
            self._utilities.expected(solution.beliefs[first:].reshape(-1, STATES)),
            self._utilities.margins(solution.every_margin[first:].reshape(-1, STATES)),
        )

    @contextmanager
    def _slipping(self, circles: list[Scopes]) -> Iterator[None]:
        """Meanwhile, let every decision slip, so rarely that the slips change no digit of a utility."""
        every = np.arange(len(self._decisions))
        self._slip[:] = max(1e-17 / max(self._utilities.span, 1.0), LEAST_SLIP)
        for some in circles:
            least = (LEAST_SLIP ** (1 / some.lengths))[some.owner]
            self._slip[some.variable] = np.maximum(self._slip[some.variable], least)
        self._follow(every, self._choice)
        yield
        self._slip[:] = 0
        self._follow(every, self._choice)

    def _alternatives(self) -> Alternatives:
        """Read E[utility | situation, state] from a run with slips, and what can occur from a uniform one.

        Neither is known without an exact plan.
        """
        every, sizes = np.arange(len(self._decisions)), self._subproblem.network.sizes
        situations = self._seen.cells(sizes)
        widths = self._sizes.repeat(situations)
        compiled = self._compiled
        if not self._subproblem.settings.approximate and (self._seen.lengths > self._needed.lengths).any():
            outputs = self._with_totals(self._seen.followed_by(Scopes.singletons(self._decisions)))
            compiled = compile_query(replace(self._subproblem, outputs=outputs, runs=2))
        is_dear = compiled.cost.seconds > max(WORTH_DIVIDING, self._compiled.cost.seconds) * MAX_REPORTING
        if self._subproblem.settings.approximate or compiled.refusal or is_dear or not len(every):
            return Alternatives(np.ones(len(widths), bool), np.full(widths.sum(), np.nan))

        def posterior() -> Floats:
            return compiled.run(self._probs).beliefs[: STATES * widths.sum()].reshape(-1, STATES)

        with self._slipping([]):
            joint = posterior()
            weights = joint.sum(axis=1)
            least = 1e-300 / self._slip[0] / expectation.unit(exact=True)  # below it, digits underflow
            is_weighed = weights > least
            possible = weights > 0
            if not possible.all():
                self._follow(every, None)
                possible = posterior().any(axis=1)
        group = self._group.repeat(situations * self._sizes)
        centres = self._utilities.by_group(self._utilities.centres[self._utilities.table])
        surplus = (joint[:, GAIN] - joint[:, LOSS]) / np.where(is_weighed, weights, np.nan)
        utilities = centres[group] + self._scales[group] * surplus
        utilities[np.abs(utilities) < 1e-14 * np.abs(centres[group])] = 0  # what is left is rounding
        return Alternatives(np.logical_or.reduceat(possible, offsets(widths)[:-1]), utilities)

    def _plan(self, runs: int) -> None:
        """Plan for each decision's Q, and for each utility. Approximate only if there is no exact plan."""
        settings = self._settings
        self._pose(replace(settings, approximate=False), runs)
        self._compiled = compile_query(replace(self._subproblem, divisible=False))
        if self._compiled.refusal or self._compiled.cost.seconds > WORTH_DIVIDING:
            self._compiled = compile_query(self._subproblem)
        if self._compiled.refusal and settings.approximate:
            self._pose(replace(settings, budget=settings.budget.for_share(1 / runs)), runs=1)
            self._compiled = compile_query(self._subproblem)

    def _pose(self, settings: Settings, runs: int) -> None:
        """Make the subproblem, in which all decisions are uniform."""
        like = self._decisions[factorize(self._group)[1]]
        network, self._totals, self._scales = self._utilities.added_to(
            self._network, like, exact=not settings.approximate
        )
        self._probs, outputs = network.tables.probs.copy(), self._with_totals(self._families)
        self._q_starts = offsets(outputs.cells(network.sizes))
        self._subproblem = Subproblem(
            network,
            settings.without("sparse"),  # a policy rests on situations far rarer than any floor
            outputs + Scopes.singletons(self._utilities.places),
            need_log_z=False,
            varying=range(self._first_table, self._first_table + len(self._decisions)),
            runs=runs,
        )

    def _with_totals(self, families: Scopes) -> Scopes:
        """Extend a scope for each decision by the total of its group."""
        return families.followed_by(Scopes.singletons(self._totals[self._group]))

    def _run(self, compiled: CompiledQuery) -> Solution:
        solution = compiled.run(self._probs)
        self._total.absorb(solution, counts=False)
        return solution

    def _improve(self, some: Ints, keep_ties: bool) -> bool:
        """Give some decisions the states that maximise Q. They must be uniform, or slip.

        A tie goes to the first state, or with `keep_ties` to the earlier choice. Say whether a choice
        changed.
        """
        widths = self._sizes[some].repeat(self._rows[some])
        opens, rows = offsets(widths)[:-1], ranges(self._bounds[some], self._rows[some])
        joint = self._run(self._compiled).beliefs[ranges(self._q_starts[some], np.diff(self._q_starts)[some])]
        gains, losses = joint.reshape(-1, STATES).T[[GAIN, LOSS]] / self._probs[self._cells(some)]
        largest = np.lexsort((losses - gains, owners(widths)))[opens].repeat(widths)
        is_best = ties_with(gains, losses, gains[largest], losses[largest])
        best, last = np.flatnonzero(is_best), self._choice[rows]
        choice = best[best.searchsorted(opens)] - opens
        self._follow(some, np.where(is_best[opens + last] & keep_ties, last, choice))
        return bool((self._choice[rows] != last).any())

    def _cells(self, some: Ints) -> Ints:
        """Return where the tables of some decisions are."""
        return ranges(self._starts[some], self._rows[some] * self._sizes[some])

    def _follow(self, some: Ints, choice: Ints | None) -> None:
        """Write the tables of some decisions: of a policy, or with None uniform ones."""
        widths = self._sizes[some].repeat(self._rows[some])
        if choice is None:
            self._probs[self._cells(some)] = (1 / widths).repeat(widths)
            return
        slips = self._slip[some].repeat(self._rows[some] * self._sizes[some])
        self._probs[self._cells(some)] = np.where(ranges(0, widths) == choice.repeat(widths), 1.0, slips)
        self._choice[ranges(self._bounds[some], self._rows[some])] = choice

    def _settle(self, circles: Scopes) -> None:
        """Find the policies of some circles, exactly where their joint policies are few enough to try.

        The others are improved one decision at a time if an approximation is allowed, and else refused.
        """
        sizes, members = self._subproblem.network.sizes, circles.variable
        families = self._families.take(members)
        keys = distinct(pack_pairs(circles.owner[families.owner], families.variable))
        scopes = Scopes.of(len(circles), *unpack_pairs(keys))
        # In bits: the joint policies of all members but the one with most, and the cells of the circle.
        bits = self._rows[members] * np.log2(self._sizes[members])
        opens = circles.bounds[:-1]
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
            self._climb(circles.select(~fits))

    def _enumerate(self, circles: Scopes, scopes: Scopes, alike: Bools) -> None:
        """Find the best joint policy of each circle from its Q, a table over its members and their parents.

        `scopes` has the variables of those tables, and `alike` marks the circles whose members all know the
        same.
        """
        totals = self._totals[self._group[circles.variable[circles.bounds[:-1]]]]
        outputs = scopes.followed_by(Scopes.singletons(totals))
        sizes = self._subproblem.network.sizes
        joint = self._run(compile_query(replace(self._subproblem, outputs=outputs, runs=1))).beliefs
        starts, members = offsets(scopes.cells(sizes)), circles.variable
        # For each member, the cell of its policy at each cell of its circle's table.
        families = self._families.take(members)
        views = Views.dense(sizes, families, np.zeros_like(members)).over(scopes.take(circles.owner))
        cells, firsts = views.cells(), offsets(np.diff(starts)[circles.owner])
        lengths = np.diff(firsts)
        chances = self._probs[self._starts[members].repeat(lengths) + cells]
        q = joint.reshape(-1, STATES).T[[GAIN, LOSS]]
        q /= np.exp(float_totals(ranges(starts[circles.owner], lengths), np.log(chances), starts[-1]))
        # Circles with the same shape and the same Q are searched once.
        kind = factorize_records(starts, *q)[0]
        shape = factorize_records(
            firsts[circles.bounds], cells, self._sizes[members][owners(np.diff(firsts))]
        )[0]
        kind, example = factorize(pack_pairs(kind, shape))
        found = []
        for k in example.tolist():
            ours = slice(circles.bounds[k], circles.bounds[k + 1])
            own = cells[firsts[ours.start] : firsts[ours.stop]].reshape(ours.stop - ours.start, -1)
            rows, states = np.divmod(own, self._sizes[members[ours], None])
            search = best_by_row if alike[k] else best_jointly
            found.append(np.concatenate(search(q[:, starts[k] : starts[k + 1]], rows, states)))
        lengths = np.array(list(map(len, found)))
        self._follow(members, np.concatenate(found)[ranges(offsets(lengths)[kind], lengths[kind])])

    def _climb(self, circles: Scopes) -> None:
        """Improve one decision of each circle at a time, until none changes (single policy updating)."""
        position, self._total.exact = ranges(0, circles.lengths), False
        for sweep in range(MAX_SWEEPS):
            changed = not sweep
            for turn in range(int(circles.lengths.max()))[::-1]:
                self._follow(some := circles.variable[position == turn], None)
                changed |= self._improve(some, keep_ties=sweep > 0)
            if not changed:
                return
        self._total.converged = False
