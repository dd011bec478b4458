"""Elimination orders, from scopes and sizes alone. `ordering_kernels.py` has the search.

An order costs Σ_v Π |u|, over the variables u of each v's bucket. The search seeks the least.
"""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, run_starts
from prmkb.graph.factors import Scopes
from prmkb.inference import cost
from prmkb.inference.elimination.ordering_kernels import Search

MAX_BUCKET = 2.0**60
"""No plan is laid out with a larger bucket, since its terms could not be numbered."""
REACH = 2.0**38
"""If the first tries leave a bucket larger than this, more of them would be in vain."""


@dataclass(eq=False)
class Order:
    variables: Ints
    """The eliminated variables, first to last."""
    cells: Floats
    """The size of each one's bucket; zero from where the search gave up."""
    widest: Ints
    """The variables of the largest bucket."""
    seconds: float = 0.0
    """What the search took, estimated from its steps."""

    @property
    def largest(self) -> float:
        return float(self.cells.max(initial=0))

    @property
    def complete(self) -> bool:
        return self.largest <= MAX_BUCKET and bool(self.cells.all())


def best_order(
    sizes: Ints,
    scopes: Scopes,
    kept: Bools,
    block: Ints = NO_INTS,
    step: Ints = NO_INTS,
    in_sql: bool = False,
    runs: float = 1,
    max_search: float = cost.MAX_SEARCH,
) -> Order:
    """Order the variables of `scopes` that are not `kept`, those of a lower `block` first.

    Each connected component gets tries in proportion to what it costs over so many `runs`. For SQL a shallow
    tree is worth larger buckets, since each of its rounds is a statement.
    """
    free = scopes.where(~kept[scopes.variable]) if kept.any() else scopes
    used = np.flatnonzero(free.lengths)
    label = free.components(len(sizes))[free.variable[free.bounds[used]]]
    by_component = np.argsort(label, kind="stable")
    opens = np.append(np.flatnonzero(run_starts(label[by_component])), len(used))
    cell = cost.CELL * (cost.SQL_VISIT / cost.VISIT if in_sql else 1)
    # Components run side by side, so they share the cost of the rounds.
    round_cells = 2 * cost.SQL_ROUND / cell / max(len(opens) - 1, 1) if in_sql else 0.0
    search = Search(sizes, scopes.bounds, scopes.variable, kept, block, step, round_cells)
    share = cost.SEARCH_SHARE * runs * cell / cost.SEARCH_STEP
    variables, cells, widest, steps = search.run(
        used[by_component], opens, share, max_search / cost.SEARCH_STEP, REACH
    )
    return Order(variables, cells, widest, steps * cost.SEARCH_STEP)
