"""An aggregate or a noisy-MAX as plain tables: one if it is small, or else a tree of partial results."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.model import limits
from prmkb.model.aggregate_functions import Combiner
from prmkb.store.catalog.stored_model import STORED

MAX_ROWS = 256
"""The most rows of a function that is written as one table."""
MAX_INNER_ROWS = 16
CELLS = limits.CELLS._replace(hint="give it a type with fewer states, or export to a folder.")


class Step(NamedTuple):
    """One table. Parent k is input k, and past the last input the numbers go on through the earlier steps."""

    parents: tuple[int, ...]
    probs: Floats


class _Partial(NamedTuple):
    """P(running state | parents), with a column for each row of `states`."""

    parents: tuple[int, ...]
    probs: Floats
    states: Ints


def tabulate(combiner: Combiner, draws: Sequence[Floats], leak: Floats | None, subject: str) -> list[Step]:
    """Return the tables, of which the last is that of the result.

    `draws[k][s]` is the distribution of the combiner's leaf for input k in state s, and `leak` is that of one
    more leaf. For an aggregate, each input's is the identity.
    """
    level = [_Partial((k,), draw, combiner.leaves) for k, draw in enumerate(draws)]
    if leak is not None:
        level.append(_Partial((), leak[None], combiner.leaves))
    inputs, steps = len(level), list[Step]()
    level = level or [_Partial((), np.ones((1, 1)), combiner.start[None])]
    small = sum(math.log2(len(draw)) for draw in draws) <= math.log2(MAX_ROWS)

    def as_node(partial: _Partial) -> _Partial:
        rows, states = partial.probs.shape
        if rows <= max(states, 2):
            return partial
        # Some programs refuse a variable that has a single state.
        kept = np.arange(max(states, 2)).clip(max=states - 1)
        steps.append(Step(partial.parents, np.pad(partial.probs, ((0, 0), (0, len(kept) - states)))))
        return _Partial((len(draws) + len(steps) - 1,), np.eye(len(kept)), partial.states[kept])

    while len(level) > 1:
        merged = []
        for left, right in zip(level[::2], level[1::2], strict=False):
            if not small and len(left.probs) * len(right.probs) > MAX_INNER_ROWS:
                left, right = as_node(left), as_node(right)
            merged.append(_merge(combiner, left, right, subject))
        level = merged + level[2 * len(merged) :]
    parents, probs, states = level[0]
    CELLS.check(len(probs) * combiner.results, f"as a table, {subject}", STORED)
    results = np.zeros((combiner.results, len(probs)))
    np.add.at(results, combiner.finish(states, inputs).astype(np.int64), probs.T)
    return [*steps, Step(parents, results.T)]


def _merge(combiner: Combiner, left: _Partial, right: _Partial, subject: str) -> _Partial:
    """Return the distribution of left ⊕ right, given the parents of both."""
    rows, subject = len(left.probs) * len(right.probs), f"as a tree of tables, {subject}"
    (i, x), (j, y) = np.nonzero(left.probs), np.nonzero(right.probs)
    CELLS.check(len(i) * len(j), subject, STORED)
    states, outcome = np.unique(combiner.combine(left.states, right.states), axis=0, return_inverse=True)
    CELLS.check(rows * len(states), subject, STORED)
    cells = np.add.outer(i * len(right.probs), j), outcome[np.add.outer(x * len(right.states), y)]
    probs = np.zeros((rows, len(states)))
    np.add.at(probs, cells, np.outer(left.probs[i, x], right.probs[j, y]))
    return _Partial(left.parents + right.parents, probs, states)
