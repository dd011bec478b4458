"""Which instances take part in a query, and which of them an action keeps from being eliminated.

An instance that an action reaches needs a copy for the world after it only if there is a finding on it or
below it (`causal/twins.py`). Those are grounded. Any other just reads its parents' new values, so it has the
same table on its boundary as without the action.
"""

import numpy as np

from prmkb.base.arrays import Bools, Ints, marks, offsets
from prmkb.base.graph_kernels import reachable
from prmkb.store.instance_rows import InstanceRows


def having(rows: InstanceRows, variables: Ints) -> Bools:
    """Mark the instances that have one of some variables."""
    row = rows.row_of(variables)
    return marks(len(rows), row[row >= 0])


def weighing(rows: InstanceRows) -> Bools:
    """Mark the instances with a finding or an undirected factor."""
    is_undirected = rows.classes.totals(rows.catalog.attribute_undirected.astype(np.int64)) > 0
    return is_undirected[rows.first.attribute] | having(rows, rows.findings.variable)


def ancestors(rows: InstanceRows, seeds: Bools) -> Bools:
    """Mark some instances, and all that they read, directly or not."""
    return reachable(seeds, offsets(np.bincount(rows.child_row, minlength=len(rows))), rows.parent_row)


def acted_on(rows: InstanceRows, forced: Ints, weighs: Bools) -> Bools:
    """Mark the instances with a `forced` variable, and all between them and one that `weighs` the worlds."""
    is_forced = having(rows, forced)
    if not is_forced.any():
        return is_forced
    children = rows.child_row[np.argsort(rows.parent_row, kind="stable")]
    is_reached = reachable(is_forced, offsets(np.bincount(rows.parent_row, minlength=len(rows))), children)
    return is_forced | (is_reached & ancestors(rows, weighs))
