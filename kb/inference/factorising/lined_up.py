"""The order of elimination that the trees of aggregates were shaped for.

A greedy search takes the nodes of a wide tree for cheap, and removes them first, which ties their inputs
together. In this order each node goes just before the bucket where its inputs meet, and adds little to that.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import Bools, Ints, inverse, marks
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes
from prmkb.inference import cost
from prmkb.inference.elimination.ordering import MAX_BUCKET, Order
from prmkb.inference.factorising.pairing_kernels import bucket_cells

if TYPE_CHECKING:
    from prmkb.inference.problem import Problem


@frozen(eq=False)
class LinedUp:
    order: Ints
    """All variables, with the nodes of the trees."""
    firsts: Ints
    """One of each two nodes that are combined. The other comes just after it in the order."""

    @staticmethod
    def of(rank: Ints, meets: Ints, nodes: Ints, pairs: Ints, is_wide: Bools) -> "LinedUp":
        """Put each of the `pairs` of nodes just before the bucket where they meet. The inputs of an aggregate
        that is not wide keep their own `rank`. The first pairs are those that make new nodes."""
        inputs, made = len(meets), len(nodes) - 1 - len(meets)
        first_input = np.append(np.arange(inputs), pairs[:made, 0])
        for _ in range(made.bit_length()):
            first_input = first_input[first_input]
        is_pair = (pairs >= 0).all(axis=1)
        pairs, is_wide = pairs[is_pair], is_wide[is_pair]
        moves = is_wide[:, None] | (pairs >= inputs)
        variables = nodes[pairs[moves]]
        bucket = np.append(rank, np.full(made, len(rank)))
        turn = np.full(len(bucket), pairs.size)
        bucket[variables] = meets[first_input[pairs[:, 1]]].repeat(2)[moves.ravel()]
        turn[variables] = np.flatnonzero(moves)
        return LinedUp(np.lexsort((turn, bucket)), nodes[pairs[is_wide, 0]])

    def if_cheaper(self, found: Order, problem: "Problem", scopes: Scopes, kept: Bools) -> Order:
        """Return this order if it has under half the cells of the one that a search has `found`.

        Like any further search, it is not tried for a plan that takes little longer than that search did.
        """
        sizes, cells = problem.factors.sizes, found.cells.sum() if found.complete else MAX_BUCKET
        is_cheap = cost.SEARCH_SHARE * cost.CELL * problem.runs * cells < found.seconds
        if is_cheap or problem.is_mixed or len(sizes) != len(self.order):
            return found
        is_eliminated = (marks(len(sizes), scopes.variable) & ~kept)[self.order]
        variables = self.order[is_eliminated]
        rank = inverse(np.append(variables, self.order[~is_eliminated]))
        own = bucket_cells(scopes, sizes, rank, len(variables), cells / 2)
        return replace(found, variables=variables, cells=own) if own.sum() < cells / 2 else found
