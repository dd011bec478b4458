"""Which rows of a table can be reached, to judge by the zeros of the tables above it."""

import math
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

import numpy as np

from prmkb.base.arrays import Bools
from prmkb.model.records import Table

MAX_CELLS, MAX_AXES = 1_000_000, 30


def reachable_rows(parents: Sequence[str], tables: Mapping[str, Table]) -> Bools:
    """Mark the combinations of the states of `parents`, the last fastest, whose probability is not zero.

    This eliminates their ancestors, children first, with OR for the sum and AND for the product. The zeros
    of a table that would make that too wide are not heeded, so a row may be marked that cannot be reached.
    """
    sizes = {name: table.probs.shape[1] for name, table in tables.items()}
    graph = {name: [chain.attribute for chain in table.parents] for name, table in tables.items()}
    axes = [name for name in parents if sizes[name] > 1]
    possible = np.ones([sizes[name] for name in axes], bool)
    for name in reversed(list(TopologicalSorter(graph).static_order())):
        if name not in axes:
            continue
        allowed = tables[name].probs > 0
        family = [each for each in (*graph[name], name) if sizes[each] > 1]
        joined = list(dict.fromkeys([*axes, *family]))
        if allowed.all() or len(joined) > MAX_AXES or math.prod(sizes[each] for each in joined) > MAX_CELLS:
            allowed, family, joined = np.asarray(allowed.any(axis=0)), [name], axes
        allowed = allowed.reshape([sizes[each] for each in family])
        left = [each for each in joined if each != name or name in parents]
        before, own, after = ([joined.index(each) for each in some] for some in (axes, family, left))
        possible, axes = np.einsum(possible, before, allowed, own, after), left
    return possible.ravel()
