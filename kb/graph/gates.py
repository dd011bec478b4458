"""Ground rules as a circuit of gates, each of which is an aggregate with a boolean result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, Texts, components, factorize, marks, offsets, pack_pairs
from prmkb.base.frozen import frozen
from prmkb.base.graph_kernels import reachable

GATE_CPT = 1 << 30
"""A stored gate has this plus the number of its kind in the place of a table's."""


class Gate(NamedTuple):
    """A kind of gate. The fields are as in `Aggregate`."""

    function: str
    state: int
    input_type: str = "boolean"


OR, AND, NOT = Gate("exists", 1), Gate("forall", 1), Gate("forall", 0)
BASIC_GATES = (OR, AND, NOT)
"""Every list of kinds starts with these."""
CHANCE = Gate("chance", 1)
"""A random node without inputs. Only the circuit of a goal has any, since a stored choice is a terminal."""


@frozen(eq=False)
class Circuit:
    """The first nodes are *terminals*, which are attributes of instances. The others are gates.

    A terminal that rules define has arcs into it, and is their OR. Where arcs form cycles, the nodes have
    their least values.
    """

    instance: Ints
    name: Texts
    """The instance and the attribute's name of each terminal."""
    kinds: tuple[Gate, ...]
    kind: Ints
    """For each node, the position of its kind in `kinds`."""
    child: Ints
    parent: Ints
    """The two ends of each arc, sorted by child."""
    outputs: Ints
    """The nodes that are asked about."""
    chance: Floats
    """For each node of the kind CHANCE, the probability that it is true."""

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def terminals(self) -> int:
        return len(self.instance)

    def simplified(self, lasting: Bools) -> "Circuit":
        """Replace each AND and OR of a single input by that input, and drop the gates that nothing reads.

        A gate over a terminal is replaced only if that is `lasting`, or there at every step. Another may be
        missing at a step, and its gate turns that into false.
        """
        inputs, same = np.bincount(self.child, minlength=len(self)), np.arange(len(self))
        is_and_or_or = (self.kind == BASIC_GATES.index(OR)) | (self.kind == BASIC_GATES.index(AND))
        single = (inputs[self.child] == 1) & is_and_or_or[self.child] & (self.child >= self.terminals)
        single &= np.append(lasting, np.ones(len(self) - self.terminals, bool))[self.parent]
        same[self.child[single]] = self.parent[single]
        for _ in range(len(self).bit_length()):
            if (same[same] == same).all():
                break
            same = same[same]
        bare = self.outputs[same[self.outputs] < self.terminals]  # a terminal need not be boolean
        same[bare] = bare
        # A threshold counts its inputs, so those that would fall together stay apart.
        pair, first = factorize(pack_pairs(self.child, same[self.parent]))
        is_counting = np.array([each.function in ("atleast", "count", "xor") for each in self.kinds])
        counts = is_counting[self.kind[self.child]]
        parent = np.where(counts & (np.bincount(pair)[pair] > 1), self.parent, same[self.parent])
        first = factorize(pack_pairs(self.child, parent))[1]
        shorter = replace(self, child=self.child[first], parent=parent[first], outputs=same[self.outputs])
        defined = shorter.child[shorter.child < self.terminals]
        return shorter.only(shorter.above(np.append(defined, shorter.outputs)))

    def above(self, nodes: Ints) -> Bools:
        """Mark some nodes and all that they read."""
        bounds = offsets(np.bincount(self.child, minlength=len(self)))
        return reachable(marks(len(self), nodes), bounds, self.parent)

    def only(self, kept: Bools) -> "Circuit":
        """Keep some nodes, which must include their inputs, and the outputs among them."""
        number, arcs, terminals = kept.cumsum() - 1, kept[self.child], kept[: self.terminals]
        return Circuit(
            self.instance[terminals],
            self.name[terminals],
            self.kinds,
            self.kind[kept],
            number[self.child[arcs]],
            number[self.parent[arcs]],
            number[self.outputs[kept[self.outputs]]],
            self.chance[kept],
        )

    def components(self, group: Ints) -> Ints:
        """Label each node with the least node of its connected component.

        Arcs connect nodes, and so does being terminals of the same `group`.
        """
        number, first = factorize(group)
        tails, heads = np.append(self.child, np.arange(self.terminals)), np.append(self.parent, first[number])
        return components(len(self), tails, heads)

    def below(self, terminals: Bools) -> Bools:
        """Mark some terminals and the nodes that depend on them."""
        bounds = offsets(np.bincount(self.parent, minlength=len(self)))
        seeds = marks(len(self), np.flatnonzero(terminals))
        return reachable(seeds, bounds, self.child[np.argsort(self.parent, kind="stable")])
