"""The compiled loop that tells each clone of a variable what its other clones have heard."""

import numpy as np
from cython import declare, double, nogil
from cython.cimports.buffers import FloatView, Int, IntView
from cython.cimports.libc.math import INFINITY, exp, fabs, log

FLOOR = declare(double, -80.0)  # the least log of a weight, so that only a true zero gives a zero


def compensate(
    sizes: IntView,
    clones: IntView,
    heard: FloatView,
    weights: FloatView,
    damping: float,
    beliefs: FloatView,
    log_terms: FloatView,
) -> float:
    """Set the weights θ_j of each variable's clones to Π_{i≠j} μ_i, where μ_i = d ln Z / dθ_i.

    `heard` has the logs of μ, clone by clone. The beliefs become Π μ_i, normalised, and `log_terms` what
    each variable adds to the Bethe estimate of ln Z. Return the largest change in a belief.
    """
    total: FloatView = np.empty(np.max(sizes, initial=1))
    alive: FloatView = np.empty(len(total))
    wanted: FloatView = np.empty(len(total))
    first: Int = 0
    cell: Int = 0
    change = 0.0
    with nogil:
        for variable in range(len(sizes)):
            size, end = sizes[variable], first + sizes[variable] * clones[variable]
            for x in range(size):
                total[x], alive[x] = 0.0, 1.0
            at = first
            while at < end:
                peak = -1e300
                for x in range(size):
                    peak = max(peak, heard[at + x])
                for x in range(size):
                    alive[x] *= heard[at + x] > -INFINITY
                    heard[at + x] = max(heard[at + x], peak + 2 * FLOOR)
                    total[x] += heard[at + x]
                at += size
            peak, mass = -1e300, 0.0
            for x in range(size):
                peak = max(peak, total[x]) if alive[x] else peak
            for x in range(size):
                wanted[x] = exp(max(total[x] - peak, 8 * FLOOR)) if alive[x] else 0.0
                mass += wanted[x]
            log_terms[variable] = peak + log(mass) if mass else -INFINITY
            for x in range(size):
                belief = wanted[x] / mass if mass else 0.0
                change, beliefs[cell + x] = max(change, fabs(belief - beliefs[cell + x])), belief
            at = first if clones[variable] > 1 else end
            while at < end:
                peak = -INFINITY
                for x in range(size):
                    wanted[x] = total[x] - heard[at + x]
                    if damping:
                        wanted[x] += damping * (log(weights[at + x]) - wanted[x])
                    peak = max(peak, wanted[x])
                for x in range(size):
                    weights[at + x] = 1.0 if wanted[x] == peak else exp(max(wanted[x] - peak, FLOOR))
                at += size
            first, cell = end, cell + size
    return change
