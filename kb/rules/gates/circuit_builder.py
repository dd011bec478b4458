"""A circuit while it is being built: gates and arcs are added as whole arrays."""

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, factorize
from prmkb.graph.gates import BASIC_GATES, CHANCE, Circuit, Gate
from prmkb.store.catalog.catalog import Catalog

NAME_BITS = 20


class CircuitBuilder:
    """Gates are numbered from zero. Until the end a terminal has a negative number, which encodes its
    instance and its name, so that the same terminal has the same number wherever it is mentioned."""

    def __init__(self) -> None:
        self._gate_count = 0
        self._kind_numbers = {gate: number for number, gate in enumerate(BASIC_GATES)}
        self._name_numbers: dict[str, int] = {}
        self._kinds, self._children, self._parents = [NO_INTS], [NO_INTS], [NO_INTS]
        self._chances: list[tuple[Ints, Floats]] = []

    def terminals(self, instances: Ints, name: str) -> Ints:
        """Return the node of one attribute of each of some instances."""
        return ~(instances << NAME_BITS | self._name_numbers.setdefault(name, len(self._name_numbers)))

    def gates(self, gate: Gate, count: int) -> Ints:
        """Add so many gates of one kind, without inputs."""
        return self._add(np.full(count, self._kind_number(gate)))

    def gates_with_states(self, function: str, states: Ints) -> Ints:
        """Add a gate of one function for each of some `states`, without inputs."""
        which, first = factorize(states)
        kinds = [self._kind_number(Gate(function, state)) for state in states[first].tolist()]
        return self._add(np.array(kinds, np.int64)[which])

    def chances(self, probabilities: Floats) -> Ints:
        """Add an independent random node for each of some probabilities."""
        nodes = self.gates(CHANCE, len(probabilities))
        self._chances.append((nodes, probabilities))
        return nodes

    def gates_over(self, gate: Gate, *inputs: Ints) -> Ints:
        """Add a gate for each position in some equally long arrays of inputs."""
        nodes = self.gates(gate, len(inputs[0]))
        for each in inputs:
            self.connect(nodes, each)
        return nodes

    def connect(self, children: Ints, parents: Ints) -> None:
        """Make each of the `parents` an input of the corresponding child."""
        self._children.append(children)
        self._parents.append(parents)

    def finish(self, outputs: Ints, catalog: Catalog) -> Circuit:
        """Return the simplified circuit, in which the terminals come first."""
        ends = np.concatenate([*self._children, *self._parents])
        is_terminal = ends < 0
        codes = ~ends[is_terminal]
        terminal, first = factorize(codes)
        codes = codes[first]
        ends += len(codes)
        ends[is_terminal] = terminal
        child, parent = np.split(ends, 2)
        by_child = np.argsort(child, kind="stable")
        names = np.array(list(self._name_numbers), object)
        name = codes & ((1 << NAME_BITS) - 1)
        chance = np.zeros(len(codes) + self._gate_count)
        for nodes, probabilities in self._chances:
            chance[len(codes) + nodes] = probabilities
        circuit = Circuit(
            instance=codes >> NAME_BITS,
            name=names[name],
            kinds=tuple(self._kind_numbers),
            kind=np.concatenate([np.zeros_like(codes), *self._kinds]),
            child=child[by_child],
            parent=parent[by_child],
            outputs=outputs + len(codes),
            chance=chance,
        )
        changing = set(catalog.attribute_name[~catalog.attribute_static])
        is_static = np.array([each not in changing for each in names], bool)
        return circuit.simplified(is_static[name])

    def _kind_number(self, gate: Gate) -> int:
        return self._kind_numbers.setdefault(gate, len(self._kind_numbers))

    def _add(self, kinds: Ints) -> Ints:
        self._kinds.append(kinds)
        self._gate_count += len(kinds)
        return np.arange(self._gate_count - len(kinds), self._gate_count)
