"""The logic of a goal as threshold gates: a gate is true if at least so many of its inputs are.

Cycles of rules stay as they are, and have their least values. A *literal* is twice a node, plus one if it
stands for the node's negation.
"""

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Ints,
    distinct,
    factorize,
    factorize_rows,
    inverse,
    marks,
    offsets,
    pack_pairs,
    ranges,
    run_starts,
)
from prmkb.base.directed_graphs import strong_components
from prmkb.base.frozen import frozen
from prmkb.base.graph_kernels import depth_first, reachable
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork

MAX_TABLE_INPUTS = 10


@frozen(eq=False)
class ThresholdCircuit:
    """The first nodes are the causes, which are true in their second state. The others are gates."""

    causes: int
    goal: int
    """A literal."""
    needed: Ints
    bounds: Ints
    inputs: Ints
    """Gate g needs so many of the literals inputs[bounds[g] : bounds[g + 1]], which are sorted."""
    blocks: Ints
    """The bounds of runs of gates that read each other. Any other input of a gate is in an earlier run."""

    @staticmethod
    def of(network: GroundNetwork, causes: Ints, goal: int, state: int) -> "ThresholdCircuit | None":
        """Return the circuit of a network in which all but the causes are functions. Return None if some
        variable has more than two states, or is a function of another kind."""
        if (network.sizes != 2).any():
            return None
        gates = _Gates(network)
        is_aggregate = editing.aggregates(network)
        if not gates.add_aggregates(np.flatnonzero(is_aggregate)):
            return None
        if not gates.add_tables(np.flatnonzero(~is_aggregate & ~network.mark(causes))):
            return None
        return gates.in_order(causes, 2 * goal + 1 - state)

    @property
    def on_cycles(self) -> int:
        """The number of gates that read each other."""
        sizes = np.diff(self.blocks)
        return int(sizes[sizes > 1].sum())

    def favouring(self) -> Bools:
        """Mark for each state of each cause whether some path of arcs lets it favour the goal."""
        lengths = np.diff(self.bounds).repeat(2)
        negated = (np.arange(len(lengths)) & 1).repeat(lengths)
        heads = self.inputs[ranges(self.bounds[:-1].repeat(2), lengths)] ^ negated
        reached = reachable(marks(len(lengths), np.array([self.goal])), offsets(lengths), heads)
        return reached[: 2 * self.causes].reshape(-1, 2)[:, ::-1]


class _Gates:
    """The gates so far. The first nodes are the places of the network."""

    def __init__(self, network: GroundNetwork) -> None:
        self._network = network
        self._needed = [np.zeros(len(network), np.int64)]
        self._nodes = len(network)
        self._gate, self._literal = [NO_INTS], [NO_INTS]

    def add_aggregates(self, places: Ints) -> bool:
        network, definitions = self._network, self._network.definitions
        arcs = network.arcs_into(places)
        arcs = arcs[factorize(pack_pairs(arcs.child, arcs.parent))[1]]
        numbers = network.tables.definition[network.table[places]]
        which, first = factorize(numbers)
        functions = [definitions.functions[number] for number in numbers[first].tolist()]
        if any(each.function not in ("exists", "forall", "atleast") for each in functions):
            return False
        name = np.array([each.function for each in functions], str)[which]
        stated = np.array([each.state for each in functions], np.int64)[which]
        inputs = np.bincount(arcs.child, minlength=len(places))
        self._needed[0][places] = np.select([name == "exists", name == "forall"], [1, inputs], stated)
        # The last row serves the arcs that convert nothing.
        read_as = np.array([*(np.resize(states, 2) for states, _ in definitions.conversions), [0, 1]])
        counts = read_as[arcs.conversion] == np.where(name == "atleast", 1, stated)[arcs.child, None]
        self._needed[0][places] -= np.bincount(arcs.child[counts.all(axis=1)], minlength=len(places))
        varies = counts[:, 0] != counts[:, 1]
        self._gate.append(places[arcs.child[varies]])
        self._literal.append((2 * arcs.parent + counts[:, 0])[varies])
        return True

    def add_tables(self, places: Ints) -> bool:
        """Write each table as an OR with an AND for each true row."""
        network, tables = self._network, self._network.tables
        widths = np.diff(network.arc_bounds)[places]
        if (network.arcs_into(places).conversion >= 0).any() or (widths > MAX_TABLE_INPUTS).any():
            return False
        self._needed[0][places] = 1
        for width in distinct(widths).tolist():
            alike = places[widths == width]
            cells = np.add.outer(tables.starts[network.table[alike]], 1 + 2 * np.arange(1 << width))
            is_true = tables.probs[cells] > 0
            kind, first = factorize_rows(*is_true.T.astype(np.int64))
            for number, example in enumerate(first.tolist()):
                self._add_terms(alike[kind == number], width, is_true[example])
        return True

    def _add_terms(self, places: Ints, width: int, is_true: Bools) -> None:
        """An AND leaves out each input whose other state is never worse, so what is monotone stays so."""
        parents = self._network.arcs_into(places).parent.reshape(len(places), width)
        table = is_true.reshape([2] * width)
        helps = np.zeros((width, 2), bool)
        for axis in range(width):
            if_false, if_true = np.moveaxis(table, axis, 0)
            helps[axis] = (if_false & ~if_true).any(), (if_true & ~if_false).any()
        for row in np.flatnonzero(is_true).tolist():
            states = (row >> np.arange(width)[::-1]) & 1
            kept = helps[np.arange(width), states]
            terms = self._nodes + np.arange(len(places))
            self._nodes += len(places)
            self._needed.append(np.full(len(places), kept.sum()))
            self._gate += [places, terms.repeat(kept.sum())]
            self._literal += [2 * terms, (2 * parents + 1 - states)[:, kept].ravel()]

    def in_order(self, causes: Ints, goal: int) -> ThresholdCircuit:
        """Number the nodes anew: the causes first, and each block after those that it reads."""
        count, gate, literal = self._nodes, np.concatenate(self._gate), np.concatenate(self._literal)
        block = np.arange(count)
        if self._network.is_recursive.any():
            block = strong_components(count, gate, literal >> 1)
        reads = block[literal >> 1][np.argsort(block[gate], kind="stable")]
        starts = np.append(block[causes], np.arange(count))
        rank = inverse(depth_first(starts, offsets(np.bincount(block[gate], minlength=count)), reads))[block]
        order = np.argsort(rank, kind="stable")
        number = inverse(order)
        gate, literal = number[gate], 2 * number[literal >> 1] + (literal & 1)
        return ThresholdCircuit(
            causes=len(causes),
            goal=int(2 * number[goal >> 1] + (goal & 1)),
            needed=np.concatenate(self._needed)[order],
            bounds=offsets(np.bincount(gate, minlength=count)),
            inputs=literal[np.lexsort((literal, gate))],
            blocks=np.append(np.flatnonzero(run_starts(rank[order])), count)[len(causes) :],
        )
