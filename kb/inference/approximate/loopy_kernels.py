"""The compiled loop for the loosest relaxation, in which every factor has clones of its own.

That needs no order and no plan, and reads the factors one after another. On a large network it is several
times quicker than the same work as buckets.
"""

import numpy as np
from cython import declare, double, nogil
from cython.cimports.buffers import FloatView, Int, IntView
from cython.cimports.libc.math import exp, log

from prmkb.graph.factors import Factors

LEAST = declare(double, 1e-250)  # stands for a cell that is stored as its log, lest it count as a zero


def run_factors(
    factors: Factors,
    slot: IntView,
    weights: FloatView,
    heard: FloatView,
    log_sums: FloatView,
    counts: FloatView,
    gradients: FloatView,
) -> None:
    """For each factor f, with the `weights` θ of each member at its `slot`, compute Z = Σ f · Π θ.

    Set `log_sums` to ln Z and `heard` to ln (d ln Z / dθ). If the factors have `counts`, add that many times
    d ln Z / df to `gradients`.
    """
    sizes: IntView = factors.sizes[factors.scopes.variable]
    bounds: IntView = factors.scopes.bounds
    starts: IntView = factors.starts
    strides: IntView = factors.strides
    values: FloatView = factors.values
    state: IntView = np.zeros(np.max(factors.scopes.lengths, initial=0) + 1, np.int64)
    with nogil:
        for factor in range(len(starts)):
            first, end, total = bounds[factor], bounds[factor + 1], 0.0
            for i in range(first, end):
                for x in range(sizes[i]):
                    heard[slot[i] + x] = 0.0
            for again in range(2 if len(counts) else 1):
                cell: Int = starts[factor]
                axis: Int = end
                while axis >= first and (total > 0 or not again):
                    product = 1.0
                    for i in range(first, end):
                        product *= weights[slot[i] + state[i - first]]
                    if again:
                        gradients[cell] += counts[factor] * product / total
                    else:
                        product *= values[cell] if values[cell] >= 0 else max(exp(values[cell]), LEAST)
                        total += product
                        for i in range(first, end):
                            heard[slot[i] + state[i - first]] += product
                    axis = end - 1
                    while axis >= first and state[axis - first] + 1 == sizes[axis]:
                        cell, state[axis - first] = cell - state[axis - first] * strides[axis], 0
                        axis -= 1
                    if axis >= first:
                        cell, state[axis - first] = cell + strides[axis], state[axis - first] + 1
            log_sums[factor] = log(total)
            for i in range(first, end if total else first):
                for at in range(slot[i], slot[i] + sizes[i]):
                    heard[at] = log(heard[at] / total / weights[at])
