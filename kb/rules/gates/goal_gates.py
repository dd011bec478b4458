"""Adding the circuit of a goal to a ground network, for one call."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Ints, among
from prmkb.base.directed_graphs import find_cycle
from prmkb.graph import editing
from prmkb.graph.gates import BASIC_GATES, CHANCE, OR, Circuit
from prmkb.graph.network import ADDED, GroundNetwork, Variables
from prmkb.rules.gates.placing import Wiring
from prmkb.rules.gates.tallies import Tallies, with_placeholders
from prmkb.rules.rule_goals import Goal
from prmkb.store.catalog.catalog import Catalog


class GoalGates:
    """A circuit that is ready to be added to a network, once for each time step."""

    def __init__(self, goal: Goal, circuit: Circuit, catalog: Catalog, attributes: Ints) -> None:
        """`attributes` has that of each terminal."""
        self._goal, self._tallies = goal, Tallies.of(circuit)
        self._circuit = with_placeholders(circuit)
        self._random = np.flatnonzero(np.array([kind == CHANCE for kind in circuit.kinds])[circuit.kind])
        self.catalog = catalog.with_gates(self._circuit.kinds)
        """The network must have these definitions."""
        self._wiring = Wiring.of(self.catalog, self._circuit, attributes)

    def add_to(self, network: GroundNetwork, terminals: Ints) -> tuple[GroundNetwork, Ints]:
        """Return the network with the gates, and the place of each node of the circuit.

        `terminals` has the place of each terminal, or -1 if its instance does not live at this step.
        """
        redefined = np.flatnonzero(
            among(network.variables.attribute, np.array(self._goal.attributes, np.int64))
        )
        network, gates = self._with_variables(network, terminals)
        nodes = np.append(terminals, gates)
        network.undirected[redefined] = False

        wiring, first_table = self._wiring, len(network.tables.cpt)
        tables = network.tables.with_empty(self.catalog.first_gate + np.arange(wiring.kind.max() + 1))
        kinds = np.append(np.full(len(redefined), BASIC_GATES.index(OR)), wiring.kind[len(terminals) :])
        arcs = replace(wiring.arcs, child=nodes[wiring.arcs.child], parent=nodes[wiring.arcs.parent])
        network = editing.with_families(
            replace(network, tables=tables),
            places=np.append(redefined, gates),
            table=first_table + kinds,
            arcs=arcs[arcs.parent >= 0],
        )
        if len(redefined):
            self._refuse_cycles(network, redefined)
        return self._with_chances(self._tallies.replace_placeholders(network, nodes), nodes), nodes

    def _with_chances(self, network: GroundNetwork, nodes: Ints) -> GroundNetwork:
        """Give each random node its table."""
        if not len(self._random):
            return network
        chances, table = np.unique(self._circuit.chance[self._random], return_inverse=True)
        cells = np.column_stack([1 - chances, chances]).ravel()
        network, tables = editing.with_tables(network, np.full(len(chances), 2), cells)
        return editing.with_families(network, nodes[self._random], tables[table])

    def _with_variables(self, network: GroundNetwork, terminals: Ints) -> tuple[GroundNetwork, Ints]:
        """Add a variable for each gate. It belongs to the instance of a terminal that it is connected to, and
        like a stored gate it has the complement of that instance's number."""
        circuit = self._circuit
        count = len(circuit) - circuit.terminals
        least_connected = circuit.components(np.arange(circuit.terminals))[circuit.terminals :]
        if not len(network):
            return _of_gates_alone(network, count, self.catalog.gate_attribute), np.arange(count)
        place = np.append(terminals.clip(min=0), np.zeros(count, np.int64))
        network, gates = editing.with_variables(network, np.full(count, 2), like=place[least_connected])
        network.variables.instance[gates] = ~network.variables.instance[gates]
        return network, gates

    def _refuse_cycles(self, network: GroundNetwork, redefined: Ints) -> None:
        """Refuse a cycle through a redefined attribute and a table. Only gates may form cycles."""
        arcs = network.arcs
        is_gate = network.tables.definition[network.table] >= self.catalog.first_gate
        cycle = find_cycle(arcs.child, arcs.parent, ~is_gate[arcs.child])
        if len(cycle):
            culprit = cycle[among(cycle, redefined)][0]
            raise self._goal.circular(int(network.variables.attribute[culprit]))


def _of_gates_alone(empty: GroundNetwork, count: int, gate_attribute: int) -> GroundNetwork:
    """Return a network of so many variables without tables, for a knowledge base that has none."""
    attribute, nobody = np.full(count, gate_attribute), np.full(count, -1)
    return replace(
        empty,
        variables=Variables(ADDED + np.arange(count), attribute, nobody, np.zeros(count, np.int64)),
        sizes=np.full(count, 2),
        undirected=np.zeros(count, bool),
        table=np.full(count, -1),
    )
