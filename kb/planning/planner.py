"""The planner: from a subproblem to a compiled query, through pruning, factors, shared work and an order.

It decides from the cost model alone, allocates no table, and raises nothing: what is too wide comes back as
a refusal. In turn it tries all outputs at once, then each on a branch of its own, then the outputs in sets
that each need less of the network. Last, if that is allowed, it tries the components apart, so that only the
wide ones are approximated.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_BOOLS, NO_INTS, Bools, Ints, among, distinct
from prmkb.base.frozen import frozen
from prmkb.graph import editing
from prmkb.graph.factors import NO_SCOPES, Scopes, Views
from prmkb.graph.network import GroundNetwork
from prmkb.graph.unlearned import refuse_unlearned
from prmkb.inference import cost
from prmkb.inference.budget import Effort
from prmkb.inference.cost import WORTH_AVOIDING, Cost, TooWide, is_narrow
from prmkb.inference.factorising.factor_graph import FactorGraph, factorise
from prmkb.inference.problem import TIMELESS, Problem
from prmkb.inference.program import Program
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Context, Subproblem
from prmkb.planning.choice import cheapest, cheapest_for_mesh
from prmkb.planning.compiled import CompiledQuery, Part
from prmkb.store.catalog.steps import step_of

if TYPE_CHECKING:
    from prmkb.inference.factorising.meshes import Mesh
    from prmkb.lifted.mining.boundary_graph import Patterns
    from prmkb.lifted.sharing import Sharing

EXACT_SHARE = 0.15
"""Of the time for an approximation, so much may go to seeking an exact plan."""
BRANCH_SHARE = 0.15
"""Of the effort of planning, the branches get at least so much, even if all of it is spent."""
MINED_FOR = 5
"""Patterns that are stored are expected to serve so many queries."""


def compile_query(subproblem: Subproblem) -> CompiledQuery:
    """Return the cheapest plan that is found for a subproblem, or one that holds the refusal."""
    planner = _Planner(subproblem)
    compiled = _cheapest(planner)
    compiled.planning_seconds = planner.effort.total
    return compiled


def _cheapest(planner: "_Planner") -> CompiledQuery:
    subproblem, network = planner.subproblem, planner.network
    rows = np.arange(len(subproblem.outputs))
    counted = planner.relevant(network.table >= 0, rows, subproblem.need_log_z)
    refuse_unlearned(network, counted | bool(subproblem.worlds), subproblem.settings.unlearned)
    may_branch = planner.divisible and len(rows) > 1 and len(network) * cost.VARIABLE < cost.FIRST_SEARCH / 4
    whole = planner.part(counted, rows, max_search=cost.FIRST_SEARCH if may_branch else math.inf)
    branched, is_forced = None, subproblem.settings.strategy.branches
    if planner.divisible and (is_forced or not _is_narrow(whole)):
        from prmkb.planning.branches import in_branches

        rival_seconds = math.inf if is_forced else _seconds(whole)
        branched = in_branches(subproblem, counted, rival_seconds, planner.compile_another)
    if branched and (is_forced or cost.SEARCH_SHARE * branched.cost.seconds < cost.FIRST_SEARCH):
        return branched
    cut_short = may_branch and _is_worth_more_search(whole)
    if cut_short:
        whole = planner.part(counted, rows)
    if branched and not (cut_short and _seconds(whole) < branched.cost.seconds):
        return branched
    found = planner.in_sets(counted, rows, subproblem.need_log_z, whole)
    if not isinstance(found, TooWide):
        return CompiledQuery(subproblem, found)
    if subproblem.partial or (subproblem.settings.approximate and not len(subproblem.kept.variable)):
        return planner.by_component(counted, found)
    return CompiledQuery(subproblem, [], found.renamed(network.variables.variable))


def shared_work(subproblem: Subproblem, instance: Ints, patterns: "Patterns") -> "Sharing | TooWide":
    """Share work as a query for all marginals would, and compute the shared tables.

    `instance` numbers the instance of each variable.
    """
    from prmkb.lifted.sharing import Sharing
    from prmkb.lifted.subnetworks import Labelled

    network, settings = subproblem.network, subproblem.settings
    graph = factorise(network, settings.budget)
    if isinstance(graph, TooWide):
        graph = factorise(network, settings.budget, kept=None)
    if isinstance(graph, TooWide):
        return graph.renamed(network.variables.variable)
    every = Scopes.singletons(np.arange(len(network)))
    problem, _ = _problem_of(subproblem, network, graph, every, NO_SCOPES)
    sharing = Sharing(Labelled.of(problem, instance[graph.factor_owner]), settings, patterns, MINED_FOR)
    values = graph.factors.values
    for stage in sharing.stages.values():
        values = stage.reduce(values)
    return sharing


def _problem_of(
    subproblem: Subproblem, network: GroundNetwork, graph: FactorGraph, outputs: Scopes, kept: Scopes
) -> tuple[Problem, Ints]:
    """Return the sum of products that a factor graph and its outputs stand for.

    An output whose variables are all observed needs no inference. The second result has the cell of each such
    output that gets probability one.
    """
    factors = graph.factors
    views = Views.dense(factors.sizes, outputs).given(graph.states)
    cells = int(outputs.cells(factors.sizes).sum())
    certain = views.scopes.lengths == 0

    problem = Problem(
        factors,
        views.select(~certain) if certain.any() else views,
        cells,
        kept.where(graph.states[kept.variable] < 0) if len(kept) else kept,
        subproblem.factored,
        varying=_of_tables(network, graph, subproblem.varying),
        wanted=_of_tables(network, graph, subproblem.wanted),
        runs=subproblem.runs,
        max_search=subproblem.max_search,
        worlds=subproblem.worlds,
        child=graph.child,
        uncounted=graph.uncounted,
        lined_up=graph.lined_up,
    )
    if network.definitions.temporal:
        step = step_of(network.variables.variable)
        problem.step = np.where(step < 0, TIMELESS, step)[graph.variable_owner]
    return problem, views.starts[certain]


def _of_tables(network: GroundNetwork, graph: FactorGraph, tables: range) -> Bools:
    """Mark the factors that are views of some of the network's tables."""
    if not tables:
        return NO_BOOLS
    table = network.table[graph.factor_owner]
    is_view = graph.factors.starts < graph.table_cells + len(graph.copied)
    return (table >= tables.start) & (table < tables.stop) & is_view


@frozen(eq=False)
class _Piece:
    """The part of a subproblem's network that some of its outputs need."""

    network: GroundNetwork
    place: Ints
    """For each place of the whole network, that in the piece, or -1."""
    rows: Ints
    outputs: Scopes


class _Planner:
    """The search for the plans of one subproblem.

    A set of tables is given as `counted`, a mark on each place of the network, and a set of outputs as their
    `rows`. A refusal names places too.
    """

    def __init__(self, subproblem: Subproblem) -> None:
        self.subproblem = subproblem
        self.network = subproblem.network
        self.budget = subproblem.settings.budget
        self.divisible = subproblem.divisible and subproblem.only_posteriors
        self._evidence_alone: float | None = None
        self._too_many = math.inf
        """The fewest outputs that were too wide together."""
        budget, variables = self.budget, len(self.network)
        self._seconds = budget.seconds or max(budget.patience, cost.APPROXIMATE_VARIABLE * variables)
        """What an approximation may take."""
        hurried = subproblem.settings.approximate
        self.effort = Effort(EXACT_SHARE * self._seconds if hurried else budget.seconds_to_plan(variables))

    def compile_another(self, subproblem: Subproblem) -> CompiledQuery:
        """Plan a subproblem that stands in for this one, with the effort that is left, or a share of all."""
        other = _Planner(subproblem)
        other.effort.limit = max(self.effort.left, BRANCH_SHARE * self.effort.limit)
        compiled = _cheapest(other)
        self.effort.spent["branches"] += other.effort.total
        return compiled

    def relevant(self, counted: Bools, rows: Ints, need_log_z: bool) -> Bools:
        """Mark those of the `counted` tables on which some outputs depend, and with `need_log_z` all that Z
        does."""
        subproblem = self.subproblem
        outputs = (
            subproblem.outputs if len(rows) == len(subproblem.outputs) else subproblem.outputs.take(rows)
        )
        # A table sums to one, but its maximum does not.
        wanted = np.concatenate(
            [outputs.variable, subproblem.kept.variable, np.flatnonzero(subproblem.maximised)]
        )
        return self.network.only(counted).relevant(wanted, need_log_z)

    def in_sets(
        self, counted: Bools, rows: Ints, need_log_z: bool, whole: Part | TooWide | None = None
    ) -> list[Part] | TooWide:
        """Plan some outputs together, unless that is the `whole`. Halve them while needed or cheaper."""
        if not whole and len(rows) < max(self._too_many, 2):
            whole = self.part(counted, rows)
        if whole and (_is_narrow(whole) or len(rows) < 2 or not self.divisible or self.effort.left < 0):
            return [whole] if isinstance(whole, Part) else whole
        if self._evidence_alone is None:
            alone = self.part(self.relevant(counted, NO_INTS, True), NO_INTS)
            if isinstance(alone, TooWide) and isinstance(whole, TooWide):
                # If one output needs that evidence, halving would only find that out step by step.
                one = whole if need_log_z else self.part(self.relevant(counted, rows[-1:], False), rows[-1:])
                if isinstance(one, TooWide):
                    return min(whole, one, key=lambda each: each.cost.seconds)
            self._evidence_alone = alone.program.cost.seconds if isinstance(alone, Part) else 0.0
        if isinstance(whole, Part) and whole.program.cost.seconds < 4 * self._evidence_alone:
            return [whole]
        if isinstance(whole, TooWide):
            self._too_many = min(self._too_many, len(rows))
        halves = self._in_halves(counted, rows, need_log_z, _seconds(whole) if whole else math.inf)
        if isinstance(halves, TooWide) and whole:
            return (
                [whole] if isinstance(whole, Part) else min(halves, whole, key=lambda each: each.cost.seconds)
            )
        return halves

    def _in_halves(self, counted: Bools, rows: Ints, need_log_z: bool, limit: float) -> list[Part] | TooWide:
        """Plan the outputs in two sets, each with only its own ancestors. Give up past `limit` seconds.

        Later variables tend to have more ancestors, so that half goes first: a refusal comes sooner from it.
        """
        outputs, parts = self.subproblem.outputs, list[Part]()
        early, late = np.array_split(
            rows[np.argsort(outputs.variable[outputs.bounds[rows]], kind="stable")], 2
        )
        for half, counts in ((late, need_log_z), (early, False)):
            progress.report("Planning")
            found = self.in_sets(self.relevant(counted, half, counts), half, counts)
            if isinstance(found, TooWide):
                return found
            parts += [replace(part, counts=part.counts and counts) for part in found]
            total = sum((part.program.cost for part in parts), Cost())
            if self.effort.left < 0 and half is late:
                return TooWide(Cost(self.effort.total) + total.times(2), at_least=True)
            if total.seconds >= limit or self.budget.exceeded(replace(total, variables=len(self.network))):
                return TooWide(total.times(2 if half is late else 1), at_least=True)
        return parts

    def by_component(self, counted: Bools, refusal: TooWide) -> CompiledQuery:
        """Plan the components that fit exactly. Approximate the others, or leave them out."""
        outputs, label = self.subproblem.outputs, self.network.components(counted)
        home = label[outputs.variable[outputs.bounds[:-1]]]
        parts = list[Part]()
        wide = [NO_INTS]
        pending = [(distinct(label[counted]), refusal)]
        if self.subproblem.worlds or (outputs.lengths > 1).any():  # these need all components in one plan
            wide, pending = [pending[0][0]], []
        while pending:
            labels, refusal = pending.pop()
            if len(labels) == 1 or self.effort.left < 0:
                wide.append(labels)
                continue
            blamed = among(labels, label[refusal.variables[:1]])
            for some in filter(len, (labels[blamed], *np.array_split(labels[~blamed], 2))):
                self._evidence_alone, self._too_many = None, math.inf
                found = self.in_sets(counted & among(label, some), np.flatnonzero(among(home, some)), True)
                if isinstance(found, TooWide):
                    pending.append((some, found))
                else:
                    parts += found
        left = counted & among(label, np.concatenate(wide))
        if self.subproblem.partial:
            return CompiledQuery(self.subproblem, parts, left_out=np.flatnonzero(left))
        rows = np.flatnonzero(
            ~among(np.arange(len(outputs)), np.concatenate([NO_INTS, *(part.rows for part in parts)]))
        )
        last = self.part(left, rows, approximate=bool(left.any()))
        if isinstance(last, TooWide):
            return CompiledQuery(self.subproblem, [], last.renamed(self.network.variables.variable))
        return CompiledQuery(self.subproblem, [*parts, last])

    def part(
        self, counted: Bools, rows: Ints, approximate: bool = False, max_search: float = math.inf
    ) -> Part | TooWide:
        """Make one plan for some outputs from the `counted` tables."""
        subproblem, settings = self.subproblem, self.subproblem.settings
        outputs = (
            subproblem.outputs if len(rows) == len(subproblem.outputs) else subproblem.outputs.take(rows)
        )
        network, place = self.network.restricted(
            counted, np.append(outputs.variable, subproblem.kept.variable)
        )
        if refusal := self.budget.too_large(len(network), cost.BYTES_PER_VARIABLE):
            return refusal
        piece = _Piece(network, place, rows, outputs.renamed(place[outputs.variable]))

        def as_gates(settings: Settings, seconds: float) -> Part | TooWide:
            whole, limit = self.effort.limit, self.effort.total + seconds
            self.effort.limit = min(whole, limit)
            found = self._planned(piece, settings, approximate, max_search)
            self.effort.limit = whole
            assert found
            return found

        if approximate or not (mesh := self._mesh_of(piece)):
            return as_gates(settings, math.inf)
        from prmkb.planning.recursive_rules import cheapest_form

        return cheapest_form(mesh, settings, lambda: self._planned(piece, settings, mesh=mesh), as_gates)

    def _mesh_of(self, piece: _Piece) -> "Mesh | None":
        """Return the recursive rules of a piece as a mesh, if it has any and they may be solved so."""
        subproblem, network = self.subproblem, piece.network
        strategy = subproblem.settings.strategy
        if not network.is_recursive.any() or "sparse" in strategy.without or strategy.forced == "diagram":
            return None
        if len(subproblem.kept.variable) or len(subproblem.flipped) or network.is_parfactor.any():
            return None
        from prmkb.inference.factorising.meshes import Mesh

        return Mesh.of(network, np.arange(len(network)) if subproblem.worlds else piece.outputs.variable)

    def _planned(
        self,
        piece: _Piece,
        settings: Settings,
        approximate: bool = False,
        max_search: float = math.inf,
        mesh: "Mesh | None" = None,
    ) -> Part | TooWide | None:
        """Factorise a piece, and choose a program. Return None if there is a `mesh` that no solver takes."""
        subproblem, network, place = self.subproblem, piece.network, piece.place
        rows, outputs, before = piece.rows, piece.outputs, np.flatnonzero(place >= 0)
        kept = subproblem.kept.renamed(place[subproblem.kept.variable])
        maximise = bool(subproblem.maximised.any())
        settled = _settled(network, subproblem.maximised[before]) if maximise else False
        unsliced = network.mark(kept.variable) if len(kept) and not subproblem.factored else None
        flipped = place[subproblem.flipped]
        if len(flipped):  # what is observed may be otherwise after an action, so it cannot be sliced out
            unsliced = editing.descendants(network, network.mark(flipped)) | network.mark(outputs.variable)
        budget = replace(self.budget, max_table=math.inf) if approximate else self.budget
        maximised = np.flatnonzero(subproblem.maximised[before]) if maximise else NO_INTS
        if mesh:
            from prmkb.inference.factorising.meshes import factorise_around

            graph = factorise_around(mesh, network, budget, settled)
        else:
            graph = factorise(
                network,
                budget,
                settled,
                unsliced,
                None if approximate else kept.variable,
                math.inf if approximate else settings.strategy.least_counted,
                None if subproblem.worlds else np.concatenate([outputs.variable, kept.variable, maximised]),
            )
        self.effort.spent["factorising"] += cost.PLAN + cost.VARIABLE * len(network)
        if isinstance(graph, TooWide):
            self.effort.spent["factorising"] += graph.cost.searched
            return graph.renamed(before)
        problem, certain = _problem_of(subproblem, network, graph, outputs, kept)
        if len(flipped):  # as they vary, even one with a certain prior keeps its level in a diagram
            problem.flipped, problem.varying = flipped, among(graph.child, flipped)
        if maximise:
            inner = np.broadcast_to(settled, len(network))[graph.variable_owner[len(network) :]]
            problem.maximised = np.append(subproblem.maximised[before], inner)
        problem.max_search = min(problem.max_search, max(self.effort.left, 0) / 2, self.budget.max_search)
        if self._evidence_alone is not None:  # asking for the outputs one by one would cost about this
            problem.max_search = min(
                problem.max_search, cost.SEARCH_SHARE * (self._evidence_alone + WORTH_AVOIDING) * len(rows)
            )
        if not graph.uncounted:
            problem.max_search = min(problem.max_search, max_search)
        context = Context(settings, self.effort, network, graph.factor_owner, subproblem.matches)
        program: Program | TooWide | None
        if mesh:
            problem.mesh, problem.unit = mesh.within(graph), subproblem.unit
            problem.anchors = _of_tables(network, graph, subproblem.anchors)
            if not (program := cheapest_for_mesh(problem, context)):
                return None
        elif approximate:
            from prmkb.planning.approximating import approximation

            seed, seconds = [settings.seed, *subproblem.seed], (1 - EXACT_SHARE) * self._seconds
            program = approximation(problem, context, seconds, seed, subproblem.measured)
        else:
            program = cheapest(problem, context)
        if isinstance(program, TooWide):
            return program.renamed(before[graph.variable_owner])
        return Part(
            np.sort(rows) if len(rows) == len(subproblem.outputs) else rows,
            before,
            graph,
            problem,
            certain,
            program,
        )


def _settled(network: GroundNetwork, maximised: Bools) -> Bools:
    """Mark the variables whose parents are all maximised or observed. The inner nodes of such an aggregate
    follow from those, so their maximum is their sum. Those of any other aggregate must be summed."""
    known = maximised | network.mark(network.findings.variable[network.findings.hard])
    open_ = ~known[network.arcs.parent] | (network.is_recursive & (not known.all()))
    return ~network.mark(network.arcs.child[open_])


def _is_worth_more_search(part: Part | TooWide) -> bool:
    """Say whether a plan for which only FIRST_SEARCH was allowed is so slow that a longer search may pay."""
    if isinstance(part, Part) and (part.graph.uncounted or part.problem.mesh):
        return False
    estimate = part.cost if isinstance(part, TooWide) else part.program.cost
    return cost.SEARCH_SHARE * estimate.to_run > cost.FIRST_SEARCH


def _seconds(part: Part | TooWide) -> float:
    return part.program.cost.seconds if isinstance(part, Part) else math.inf


def _is_narrow(part: Part | TooWide) -> bool:
    """Say whether a plan is so cheap that planning its outputs apart could not help.

    Only elimination is judged, since the other programs serve all outputs for the price of one.
    """
    if isinstance(part, TooWide):
        return False
    return part.elimination is None or is_narrow(part.elimination.cost)
