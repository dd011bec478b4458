"""The best joint policy of decisions that rely on each other, by trying them all.

The policies π maximise Σ_s Q(s, π_1(s), ..., π_n(s)) over the situations s, where each π_i reads only its own
parents.

Both searches read a table over the decisions and their parents. `q` has a row with the expected gain at each
cell, and a row with the expected loss. At cell c, decision k is in the row `rows[k, c]` of its policy, and in
the state `states[k, c]`. The result has, for each decision, the state that it takes in each row.
"""

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.causal.utilities import first_best


def best_by_row(q: Floats, rows: Ints, states: Ints) -> list[Ints]:
    """Search for decisions that all know the same: each row has a best joint state of its own."""
    cells = np.argsort(rows[0], kind="stable").reshape(rows[0].max() + 1, -1)
    best = cells[np.arange(len(cells)), first_best(*q[:, cells])]
    return [state[best[np.argsort(row[best])]] for row, state in zip(rows, states, strict=True)]


def best_jointly(q: Floats, rows: Ints, states: Ints) -> list[Ints]:
    """Maximise Σ (gain - loss) over the cells that agree with all the policies.

    The decision with most policies takes its best reply, row by row, to each joint policy of the others.
    """
    counts, sizes, cells = rows.max(axis=1) + 1, states.max(axis=1) + 1, q.shape[1]
    last = int((counts * np.log2(sizes)).argmax())
    agrees, every = np.ones((1, cells), bool), {}
    for k in np.flatnonzero(np.arange(len(rows)) != last).tolist():
        every[k] = np.indices([sizes[k]] * counts[k]).reshape(counts[k], -1).T
        agrees = (agrees[:, None] & (every[k][:, rows[k]] == states[k])).reshape(-1, cells)
    order = np.argsort(rows[last] * sizes[last] + states[last], kind="stable")
    shape = len(agrees), counts[last], sizes[last], -1
    sums = np.array([(agrees[:, order] * side[order]).reshape(shape).sum(axis=-1) for side in q])
    replies = first_best(*sums)
    best = int(first_best(*np.take_along_axis(sums, replies[None, ..., None], -1).sum(axis=(2, 3))))
    chosen = dict(zip(every, np.unravel_index(best, list(map(len, every.values()))), strict=True))
    return [every[k][chosen[k]] if k != last else replies[best] for k in range(len(rows))]
