"""Functions of independent causes, as plain decision diagrams, and their probabilities.

P(node) = P(cause is absent) · P(low) + P(cause is present) · P(high). Node 0 is false, and node 1 is true.
"""

from collections.abc import Callable

import numpy as np

from prmkb.base.arrays import Floats, Ints, inverse, offsets
from prmkb.base.frozen import frozen
from prmkb.inference.cost import Cost
from prmkb.inference.cuts import cut_kernels

WEIGH_SECONDS = 2e-9
"""Weighing one node."""


@frozen(eq=False)
class Nodes:
    """Some families or functions. The nodes of the last level come first, after the two constants."""

    level: Ints
    low: Ints
    high: Ints
    roots: Ints

    @staticmethod
    def below(roots: Ints, level: Ints, low: Ints, high: Ints) -> "Nodes":
        """Take the nodes that some roots reach, out of nodes that each come after their children."""
        kept = cut_kernels.below(low, high, roots)
        height = (level[0] - level[kept]).astype(np.min_scalar_type(level[0]))  # a small type sorts faster
        kept = kept[np.argsort(height, kind="stable")]
        number = np.zeros(len(low), np.int64)
        number[kept] = np.arange(len(kept))
        return Nodes(level[kept], number[low[kept]], number[high[kept]], number[roots])


class Functions:
    """A *layer* is the nodes of one level, and the last level is layer 0."""

    def __init__(self, nodes: Nodes, levels: Ints) -> None:
        """`levels` has the level of each cause."""
        self.nodes, self._layer = nodes, len(levels) - 1 - levels
        self._starts = 2 + offsets(np.bincount(len(levels) - 1 - nodes.level[2:], minlength=len(levels)))

    @property
    def causes(self) -> Ints:
        """The cause that each node but the constants tests."""
        return inverse(self._layer).repeat(np.diff(self._starts))

    def chances(self, probs: Floats) -> Floats:
        """Return the probability of each function. `probs` has a row for each cause: absent, and present."""
        chance = np.zeros(len(self.nodes.low))
        chance[1] = 1
        self._weigh(probs[inverse(self._layer)], chance, first=0)
        return chance[self.nodes.roots]

    def given_each(self, probs: Floats, sets: list[tuple[int, ...]], spend: Callable[[Cost], None]) -> Floats:
        """Return the probability of the first function if each of some sets is present.

        The sets are sorted by their layers, so that each keeps the first layers of the one before.
        """
        layers = [sorted(self._layer[list(causes)].tolist()) for causes in sets]
        weights, chance = probs[inverse(self._layer)], np.zeros(len(self.nodes.low))
        chance[1] = 1
        found, before = np.zeros(len(sets)), None
        for row in sorted(range(len(sets)), key=layers.__getitem__):
            certain = weights.copy()
            certain[layers[row]] = 0, 1
            first = 0 if before is None else min(before ^ set(layers[row]))
            spend(Cost(WEIGH_SECONDS * (len(chance) - self._starts[first])))
            self._weigh(certain, chance, first)
            found[row], before = chance[self.nodes.roots[0]], set(layers[row])
        return found

    def _weigh(self, weights: Floats, chance: Floats, first: int) -> None:
        nodes = self.nodes
        cut_kernels.weigh(nodes.low, nodes.high, self._starts, weights.ravel(), chance, first, len(weights))
