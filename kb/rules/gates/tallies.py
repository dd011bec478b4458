"""The *tallies* of a goal's circuit. A tally is the aggregate T = min(x_1 + ... + x_n, highest).

It is read only by the gates [T = k] and [T >= k]. Where such a gate [T = k] is itself asked about, its
probability is P(T = k), so the distribution of a count is the marginal of one variable.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Ints, distinct, factorize_rows, marks, owners, ranges
from prmkb.base.frozen import frozen
from prmkb.graph import editing
from prmkb.graph.gates import BASIC_GATES, CHANCE, OR, Circuit
from prmkb.graph.network import GroundNetwork

TALLY, EQUALS, REACHES = "count", "equals", "reaches"
"""The functions of these gates. The `state` of a tally is its highest count, and that of the others is k."""


def read_from_tallies(circuit: Circuit) -> tuple[Circuit, Ints]:
    """Replace each output [T = k] by the tally T. Also return the state of each output that is asked for."""
    outputs, asked = circuit.outputs.copy(), np.ones(len(circuit.outputs), np.int64)
    rows = np.flatnonzero(_has_function(circuit, EQUALS)[outputs])
    if not len(rows):
        return circuit, asked
    state, tally = _state(circuit), _only_input(circuit, outputs[rows])
    is_possible = (state[outputs[rows]] >= 0) & (state[outputs[rows]] <= state[tally])
    rows, tally = rows[is_possible], tally[is_possible]
    asked[rows] = state[outputs[rows]]
    outputs[rows] = tally
    is_unread = _has_function(circuit, EQUALS) & ~marks(len(circuit), circuit.parent, outputs)
    return replace(circuit, outputs=outputs).only(~is_unread), asked


def with_placeholders(circuit: Circuit) -> Circuit:
    """Return a circuit that has an OR in the place of each tally, each gate that reads one, and each
    random node."""
    kinds = tuple(
        gate for gate in circuit.kinds if gate.function not in (TALLY, EQUALS, REACHES, CHANCE.function)
    )
    numbers = {gate: number for number, gate in enumerate(kinds)}
    renumbered = np.array([numbers.get(gate, BASIC_GATES.index(OR)) for gate in circuit.kinds])
    return replace(circuit, kinds=kinds, kind=renumbered[circuit.kind])


@frozen(eq=False)
class Tallies:
    """The tallies of a circuit, and the gates that read them, which are called `tests`."""

    nodes: Ints
    states: Ints
    tests: Ints
    tested: Ints
    """The tally that each test reads."""
    table: Ints
    """The number of each test's table. The last three fields have a row for each table."""
    rows: Ints
    least: Ints
    most: Ints
    """A test is true if least <= T <= most."""

    @staticmethod
    def of(circuit: Circuit) -> "Tallies":
        state, is_equality = _state(circuit), _has_function(circuit, EQUALS)
        nodes = np.flatnonzero(_has_function(circuit, TALLY))
        tests = np.flatnonzero(is_equality | _has_function(circuit, REACHES))
        tested = _only_input(circuit, tests)
        rows, least = state[tested] + 1, state[tests]
        most = np.where(is_equality[tests], least, state[tested])
        table, first = factorize_rows(rows, least, most)
        return Tallies(nodes, state[nodes] + 1, tests, tested, table, rows[first], least[first], most[first])

    @property
    def cells(self) -> int:
        """The size of the tests' tables."""
        return 2 * int(self.rows.sum())

    def replace_placeholders(self, network: GroundNetwork, places: Ints) -> GroundNetwork:
        """Give the tallies and their tests their own definitions. `places` has that of each node."""
        if not len(self.nodes):
            return network
        network = replace(network, sizes=network.sizes.copy(), table=network.table.copy())
        network.sizes[places[self.nodes]] = self.states
        for states in distinct(self.states).tolist():
            network, function = editing.with_function(network, "count", 1, inputs=2, results=states)
            network.table[places[self.nodes[self.states == states]]] = function
        count, table = ranges(0, self.rows), owners(self.rows)
        holds = (self.least[table] <= count) & (count <= self.most[table])
        cells = np.column_stack([~holds, holds]).ravel().astype(np.float64)
        network, tables = editing.with_tables(network, 2 * self.rows, cells)
        arcs = editing.arcs_between(places[self.tested], places[self.tests])
        return editing.with_families(network, places[self.tests], tables[self.table], arcs)


def _has_function(circuit: Circuit, function: str) -> Bools:
    return np.array([gate.function == function for gate in circuit.kinds])[circuit.kind]


def _state(circuit: Circuit) -> Ints:
    return np.array([gate.state for gate in circuit.kinds], np.int64)[circuit.kind]


def _only_input(circuit: Circuit, nodes: Ints) -> Ints:
    return circuit.parent[circuit.child.searchsorted(nodes)]
