"""Many outputs that are each narrow alone, but too wide together, such as counts over scattered instances.

P(y | e) = Σ Π P(v | separator of v, e) · Π P(u | parents of u), over the ancestors v and u of y alone.

The *evidence part* of a network is its findings and undirected factors, with their ancestors. It is
eliminated once, which turns it into a network without findings: each variable v gets the table P(v |
separator of v, evidence). There an output needs only its own ancestors, its *branch*. Each branch is a copy,
so none widens another.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    distinct,
    offsets,
    pack_pairs,
    places,
    ranges,
    unpack_pairs,
)
from prmkb.base.graph_kernels import reachable_from_each
from prmkb.graph import editing
from prmkb.graph.factors import Scopes, Views, normalised
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import is_narrow
from prmkb.inference.elimination.ordering import Order
from prmkb.inference.elimination.variable_elimination import Elimination, choose_engine
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Subproblem
from prmkb.planning.compiled import CompiledQuery, Part

ARCS_PER_VARIABLE = 4
"""So many arcs cost as much to copy and plan as one variable."""
MAX_COPIED_VARIABLES = 1 << 22
MIN_OUTPUTS = 8
"""With fewer below the evidence part, it costs little to eliminate the evidence part again for each."""


@dataclass(eq=False)
class Branched(CompiledQuery):
    """The first part is the evidence part, and the others are those of the `branches`."""

    branches: CompiledQuery = field(kw_only=True)
    rows: Ints = field(kw_only=True)
    """The length of each row of the evidence part's new tables."""

    @property
    def tables_used(self) -> Ints:
        used = np.append(
            CompiledQuery(self.subproblem, self.parts[:1]).tables_used, self.branches.tables_used
        )
        return distinct(used[used < len(self.subproblem.network.tables.cpt)])

    def run(self, probs: Floats | None = None, weights: Weights | None = None) -> Solution:
        network = self.subproblem.network
        evidence = self._solve(self.parts[0], probs, weights)
        # It goes on even if that is impossible, since the other components may be other cases of a batch.
        probs = np.append(
            network.tables.probs if probs is None else probs, normalised(evidence.beliefs, self.rows)
        )
        return replace(evidence, beliefs=self.branches.run(probs).beliefs)


def in_branches(
    subproblem: Subproblem, counted: Bools, seconds: float, compile_: Callable[[Subproblem], CompiledQuery]
) -> Branched | None:
    """Return the plan for the `counted` tables, unless it is wide too, or would take more `seconds`."""
    network = subproblem.network.only(counted)
    outputs = subproblem.outputs
    settings = subproblem.settings
    below = counted & ~network.relevant(NO_INTS, need_log_z=True)
    if below[outputs.variable].sum() < (1 if settings.strategy.branches else MIN_OUTPUTS):
        return None
    exact = replace(settings, approximate=False, strategy=replace(settings.strategy, branches=False))
    if settings.method == "pd" and subproblem.matches is not None:
        exact = replace(exact, method="sve")  # stored matches do not fit copies, and there is to be no search
    alone = replace(subproblem, settings=exact, divisible=False, partial=False, matches=None)
    read = network.mark(network.arcs.parent[below[network.arcs.child]], outputs.variable) & ~below
    if not (
        found := _evidence_part(replace(alone, network=network.only(~below)), np.flatnonzero(read), compile_)
    ):
        return None
    evidence, families = found
    posterior = _posterior(network.only(below), evidence, families)
    most = min(
        min(seconds, settings.budget.seconds_to_plan(len(network))) / cost.BRANCH_VARIABLE,
        settings.budget.bytes / cost.BYTES_PER_VARIABLE / 2,
        MAX_COPIED_VARIABLES,
    )
    keys = reachable_from_each(
        outputs.bounds, outputs.variable, posterior.arc_bounds, posterior.arcs.parent, int(most)
    )
    if not len(keys):
        return None
    arcs = int(np.diff(posterior.arc_bounds)[unpack_pairs(keys)[1]].sum())
    if arcs > ARCS_PER_VARIABLE * most:  # as where many outputs read the same wide aggregates
        return None
    keys.sort()
    copies = posterior.copies(*unpack_pairs(keys))
    asked = outputs.renamed(places(keys, pack_pairs(outputs.owner, outputs.variable)))
    varying = range(len(copies.tables.cpt))
    branches = compile_(replace(alone, network=copies, outputs=asked, need_log_z=False, varying=varying))
    one_by_one = len(outputs) * evidence.program.cost.seconds
    if branches.refusal or not (is_narrow(branches.cost) or branches.cost.seconds < min(one_by_one, seconds)):
        return None
    sizes = evidence.graph.factors.sizes
    states = sizes[families.variable[families.bounds[1:] - 1]]
    rows = states.repeat(families.cells(sizes) // states)
    return Branched(subproblem, [evidence, *branches.parts], branches=branches, rows=rows)


def _evidence_part(
    subproblem: Subproblem, read: Ints, compile_: Callable[[Subproblem], CompiledQuery]
) -> tuple[Part, Scopes] | None:
    """Return a plan whose outputs are *families*, and those: each variable after its separator."""
    settings = subproblem.settings
    settings = replace(settings, method="ve").without("diagram", "sparse", "causes")
    parts = compile_(replace(subproblem, settings=settings, outputs=Scopes.singletons(read))).parts
    if not parts or not isinstance(program := parts[0].program, Elimination) or not is_narrow(program.cost):
        return None
    plan, problem = program.plan, parts[0].problem
    # A bucket may eliminate several variables. Each then has all the later axes as its separator.
    own = ranges(plan.axes.bounds[:-1], plan.eliminated)
    later = plan.axes.bounds[1:].repeat(plan.eliminated) - own - 1
    order = plan.axes.variable[own]
    families = Scopes(offsets(later), plan.axes.variable[ranges(own + 1, later)])
    families = families.followed_by(Scopes.singletons(order))
    cells = families.cells(problem.factors.sizes)
    outputs = Views.dense(problem.factors.sizes, families)
    problem = replace(problem, outputs=outputs, output_cells=int(cells.sum()))
    again = choose_engine(problem, Order(order, cells.astype(float), NO_INTS), settings)
    if not isinstance(again, Elimination):
        return None
    return replace(parts[0], problem=problem, certain=NO_INTS, program=again), families


def _posterior(below: GroundNetwork, evidence: Part, families: Scopes) -> GroundNetwork:
    """Give the evidence part's variables their `families`, with tables that each run fills."""
    graph, ground = evidence.graph, len(evidence.places)
    sizes, findings = graph.factors.sizes, below.findings
    network, inner = editing.with_variables(
        below, sizes[ground:], evidence.places[graph.variable_owner[ground:]]
    )
    cells = families.cells(sizes)
    families = families.renamed(np.append(evidence.places, inner)[families.variable])
    network, tables = editing.with_tables(network, cells, np.ones(cells.sum()))
    child = families.variable[families.bounds[1:] - 1]
    parents = families.where(families.variable != child[families.owner])
    arcs = editing.arcs_between(parents.variable, child[parents.owner])
    network = editing.with_families(network, child, tables, arcs)
    return replace(network, undirected=network.mark(), findings=findings[findings.hard])
