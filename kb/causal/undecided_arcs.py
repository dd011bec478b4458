"""Whether the effect of an action rests on a learned arc that could as well point the other way.

The effect is the same whichever way such arcs point, unless a path that could be causal leads from the action
to what is asked about, and starts with one of them (Perković, 2020). We also refuse where such an arc leaves
the variables that the action is sure to reach. That adds nothing if the search has settled all that it could.
"""

import numpy as np

from prmkb.base.arrays import Bools, Ints, offsets
from prmkb.base.graph_kernels import reachable
from prmkb.graph.network import GroundNetwork


class UndecidedArcs:
    def __init__(self, network: GroundNetwork, is_undecided: Bools) -> None:
        """`is_undecided` marks some of the network's arcs."""
        self._parent, self._child, self._is_undecided = network.arcs.parent, network.arcs.child, is_undecided

    def possible_causes(self, effects: Bools) -> Bools:
        """Mark some variables, and those that are their ancestors if the arcs point the one way or other."""
        return self._upstream(effects, np.ones(len(self._child), bool), self._is_undecided)

    def relied_on(self, forced: Bools, tried: Bools, asked: Bools) -> Bools:
        """Mark the arcs on whose direction it rests what happens to the variables `asked` about.

        The action sets all that are `forced`, and any one of those that are `tried`.
        """
        parent, child, is_undecided = self._parent, self._child, self._is_undecided
        acted = forced | tried
        reached = _reached(acted, parent[~is_undecided], child[~is_undecided])
        # No effect passes into a variable that is set, or back into one that has it already.
        matters = self._upstream(asked, ~acted[child], is_undecided & ~reached[parent])

        def leaves(near: Ints, far: Ints) -> Bools:
            return (acted[near] & ~forced[far] | reached[near] & ~reached[far]) & matters[far]

        return is_undecided & (leaves(parent, child) | leaves(child, parent))

    def _upstream(self, seeds: Bools, as_they_are: Bools, turned: Bools) -> Bools:
        """Mark the seeds and their ancestors, along some arcs `as_they_are` and some `turned` round."""
        heads = np.append(self._child[as_they_are], self._parent[turned])
        tails = np.append(self._parent[as_they_are], self._child[turned])
        return _reached(seeds, heads, tails)


def _reached(seeds: Bools, starts: Ints, ends: Ints) -> Bools:
    bounds = offsets(np.bincount(starts, minlength=len(seeds)))
    return reachable(seeds, bounds, ends[np.argsort(starts, kind="stable")])
