"""Recursive rules as a network without cycles, in which every variable has its value in the least model.

The gates on a cycle are equations x = f(x) over AND and OR. Their least solution is x = f(f(...f(false))).
`equation_kernels.py` finds it by Gaussian elimination, as new gates over what lies outside the cycle. This
module sets up the equations, orders the unknowns, and puts the new gates into the network.
"""

import math
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints, components, distinct, offsets, run_starts
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes
from prmkb.graph.gates import AND, BASIC_GATES, OR
from prmkb.graph.network import Arcs, GroundNetwork
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.elimination.ordering import Order, best_order
from prmkb.inference.factorising.equation_kernels import TRUE, Equations

MAX_STEPS, STEPS_PER_INPUT = 5_000_000, 10
"""Whatever the budget, the elimination ends after so many steps, and so many more for each input."""
STEP_SECONDS, STEP_BYTES = 1e-6, 700
"""A step puts one term of an equation into another, and makes up to two gates."""
GATE_SECONDS, GATE_BYTES = 12 * cost.VARIABLE, 2 * cost.BYTES_PER_VARIABLE
"""Factorising and ordering one new gate. These gates are far more tangled than the variables of a model."""
LEAST_SECONDS, LEAST_BYTES = 0.25, 10e6
"""The new gates may always take so much, since one part of a query can have a tiny share of the budget."""
ORDER_RUNS, MAX_SEARCH = 1e4, 0.02
"""A bucket of the order stands for gates between all its pairs, so a better order is worth a long search."""
MAX_BLAMED = 20


def acyclic(
    network: GroundNetwork, needed: Ints | None = None, budget: Budget | None = None, timed: bool = True
) -> tuple[GroundNetwork, Ints] | TooWide:
    """Replace each cycle of rules by gates without a cycle, which are added after the network's variables.

    Also return for each place the original variable that it is there for. A variable of a cycle loses its
    table if nothing depends on it and it is not `needed`. By default all are needed.

    The result is refused unless the gates can be made and planned in the memory of the `budget`, and if they
    are `timed`, in the seconds that the user gave.
    """
    memory = max(budget.table_bytes, LEAST_BYTES) if budget else math.inf
    seconds = max(budget.wait, LEAST_SECONDS) if budget and budget.wait and timed else math.inf
    system = System(network)
    solution = _solve(system, memory, seconds)
    if isinstance(solution, TooWide):
        return solution
    rewired = _rewired(network, system, solution)
    is_seed = rewired.mark(rewired.findings.variable, NO_INTS if needed is None else needed)
    is_seed[: len(network)] |= True if needed is None else ~system.unknown
    is_kept = rewired.ancestors(is_seed)
    gates = int(is_kept[len(network) :].sum())
    if gates * GATE_BYTES > memory or gates * GATE_SECONDS > seconds:
        return _too_many(gates, steps_taken=len(solution.gate_owner))
    return rewired.only(is_kept), np.append(np.arange(len(network)), solution.gate_owner)


@frozen(eq=False)
class _Order:
    """Component k has the unknowns[bounds[k] : bounds[k + 1]], in their order of elimination."""

    unknowns: Ints
    bounds: Ints
    rounds: Ints
    """How often each component must be solved, until its lagged inputs are right."""
    gates: int
    """An estimate of how many the elimination makes."""


@frozen(eq=False)
class _Solution:
    """Each of the `solved` variables equals its `value`: a node, or a negative number for a constant."""

    solved: Ints
    value: Ints
    gate_is_and: Bools
    gate_inputs: Ints
    """The two inputs of each new gate."""
    gate_owner: Ints
    """The last unknown of the component that each new gate was made for."""


class System:
    """The equations of the `unknown` variables, which are those with a recursive input.

    The fields that `Equations` takes are explained there.
    """

    def __init__(self, network: GroundNetwork) -> None:
        arcs = network.arcs
        self.is_and = network.defined_by(np.array([network.definitions.first_gate + BASIC_GATES.index(AND)]))
        self.unknown = network.mark(arcs.child[network.is_recursive])
        # A fact is an AND of nothing. Taking it for true at once keeps it out of every bucket.
        is_true = self.is_and & (np.diff(network.arc_bounds) == 0)
        is_unknown_or = self.unknown & ~self.is_and
        is_true[arcs.child[is_true[arcs.parent] & is_unknown_or[arcs.child]]] = True

        rows = np.flatnonzero(self.unknown[arcs.child])
        rows = rows[np.lexsort((arcs.parent[rows], arcs.child[rows]))]
        self.child, parent = arcs.child[rows], arcs.parent[rows]
        is_settled = is_true[parent] | is_true[self.child]
        self.bounds = offsets(np.bincount(self.child, minlength=len(network)))
        self.inputs = np.where(is_settled, TRUE, parent)
        self.is_unknown = network.is_recursive[rows] & self.unknown[parent] & ~is_settled
        self._component = components(len(network), self.child[self.is_unknown], parent[self.is_unknown])
        self.is_lagged = self._lagged()

    def order(self) -> _Order:
        """Order the unknowns of each connected component: first the ANDs, and then the ORs."""
        ors = self._order_of_ors()
        rank = np.zeros(len(self._component), np.int64)
        rank[ors.variables] = np.arange(len(ors.variables))
        # The two directions of parallel links must add up in one order, or their gates would differ.
        is_known_factor = ~self.is_unknown & self.is_and[self.child]
        rank[self.child[is_known_factor]] = self.inputs[is_known_factor]
        unknowns = np.flatnonzero(self.unknown)
        unknowns = unknowns[np.lexsort((rank[unknowns], ~self.is_and[unknowns], self._component[unknowns]))]
        starts = np.flatnonzero(run_starts(self._component[unknowns]))
        rounds = self._lagged_variables(self.is_lagged)[self._component[unknowns[starts]]] + 1
        widths = np.log2(ors.cells[ors.cells > 0])
        return _Order(unknowns, np.append(starts, len(unknowns)), rounds, gates=int((widths**2).sum()))

    def _order_of_ors(self) -> Order:
        """Return a good order of elimination for the graph whose edges are the ANDs between ORs."""
        count, is_linear = len(self._component), self.is_unknown & ~self.is_lagged
        child, parent = self.child[is_linear], self.inputs[is_linear]
        into_and = self.is_and[child]
        source = np.arange(count)  # the OR at which each chain of ANDs starts
        source[child[into_and]] = parent[into_and]
        for _ in range(count.bit_length()):
            source = source[source]
        edges = np.column_stack([child, source[parent]])[~into_and & (child != source[parent])]
        scopes = Scopes(np.arange(0, edges.size + 1, 2), edges.ravel())
        return best_order(
            np.full(count, 2), scopes, np.zeros(count, bool), runs=ORDER_RUNS, max_search=MAX_SEARCH
        )

    def _lagged(self) -> Bools:
        """Mark the inputs that are read from the round before, so that the equations of a round are linear.

        Those are all but the first unknown input of each AND. Where that lags most of a component anyway, the
        first is lagged too, which leaves nothing to eliminate.
        """
        rows = np.flatnonzero(self.is_unknown & self.is_and[self.child])
        is_lagged = np.zeros(len(self.child), bool)
        is_lagged[rows[~run_starts(self.child[rows])]] = True
        ors = np.bincount(self._component[self.unknown & ~self.is_and], minlength=len(self._component))
        is_mostly_lagged = 2 * self._lagged_variables(is_lagged) > ors
        is_lagged[rows] |= is_mostly_lagged[self._component[self.child[rows]]]
        return is_lagged

    def _lagged_variables(self, is_lagged: Bools) -> Ints:
        """Count in each component the variables that are read with a lag."""
        return np.bincount(self._component[distinct(self.inputs[is_lagged])], minlength=len(self._component))


def _solve(system: System, memory: float, seconds: float) -> _Solution | TooWide:
    """Eliminate the unknowns, unless that takes more steps than fit.

    Planning the gates takes several times as long as making them, so this gets a quarter of the `seconds`.
    """
    most_steps = MAX_STEPS + STEPS_PER_INPUT * len(system.inputs)
    steps = int(min(most_steps, memory / STEP_BYTES, seconds / 4 / STEP_SECONDS))
    order = system.order()
    equations = Equations(
        system.is_and, system.bounds, system.inputs, system.is_unknown, system.is_lagged, steps
    )
    found = equations.solve(order.unknowns, order.bounds, order.rounds)
    if isinstance(found, int):
        if steps < most_steps:
            return _too_many(max(steps + 1, order.gates), steps_taken=steps)
        blamed = order.unknowns[order.bounds[found] : order.bounds[found + 1]][-MAX_BLAMED:]
        return TooWide(Cost(seconds=math.inf, bytes=2.0**73, largest=2.0**70), blamed, at_least=True)
    values, gates = found
    last_unknown = order.unknowns[order.bounds[1:] - 1]
    return _Solution(
        solved=values[:, 0],
        value=values[:, 1],
        gate_is_and=gates[:, 0] == 1,
        gate_inputs=gates[:, 1:3],
        gate_owner=last_unknown[gates[:, 3]],
    )


def _too_many(gates: int, steps_taken: int) -> TooWide:
    needed = Cost(gates * GATE_SECONDS, gates * GATE_BYTES, searched=steps_taken * STEP_SECONDS)
    return TooWide(needed, at_least=True)


def _rewired(network: GroundNetwork, system: System, solution: _Solution) -> GroundNetwork:
    """Add the gates, and let each solved variable be its value: an OR of that node, or a gate of nothing."""
    definitions, arcs = network.definitions, network.arcs
    gates = len(network) + np.arange(len(solution.gate_owner))
    kinds = np.array([BASIC_GATES.index(OR), BASIC_GATES.index(AND)])
    or_table, and_table = len(network.tables.cpt) + np.arange(2)
    wider = network.with_variables(np.full(len(gates), 2), solution.gate_owner)
    wider.tables = network.tables.with_empty(definitions.first_gate + kinds)
    wider.table[gates] = np.where(solution.gate_is_and, and_table, or_table)
    wider.table[solution.solved] = np.where(solution.value == TRUE, and_table, or_table)

    is_node = solution.value >= 0
    child = np.concatenate([solution.solved[is_node], gates.repeat(2)])
    parent = np.append(solution.value[is_node], solution.gate_inputs)
    conversion = np.full(len(wider), -1)  # a new gate reads a variable as the equations did
    was_read = system.unknown[arcs.child]
    conversion[arcs.parent[was_read]] = arcs.conversion[was_read]
    added = Arcs(
        child, definitions.gate_chains(kinds[wider.table[child] - or_table]), parent, conversion[parent]
    )
    # The chain of an arc on a cycle comes just after the ordinary chain of its gate.
    ordinary = replace(arcs, chain=np.where(network.is_recursive, arcs.chain - 1, arcs.chain))
    every = ordinary[~network.mark(solution.solved)[arcs.child]] + added
    return replace(wider, arcs=every[np.argsort(every.child, kind="stable")])
