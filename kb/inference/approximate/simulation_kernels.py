"""The compiled loops of simulation: drawing worlds from parents to children, and adding up their weights."""

import numpy as np
from cython import double, nogil
from cython.cimports.buffers import ByteView, FloatView, Int, IntView

from prmkb.base.array_types import Floats
from prmkb.graph.factors import Factors, Views

GATE, WEIGHT = -1, -2
"""What a factor is, unless it is the table of a variable that is drawn."""


def simulate(
    factors: Factors,
    role: IntView,
    component: IntView,
    tilt: FloatView,
    uniforms: FloatView,
    states: ByteView,
    weights: FloatView,
) -> None:
    """Fill a row of `states` for each world, and multiply its row of `weights`, by component.

    The last variable of factor k is drawn in proportion to its row times tilt[role[k] : ...]. The weight is
    the product of the factors, divided by the probability of the draws.
    """
    sizes: IntView = factors.sizes
    bounds: IntView = factors.scopes.bounds
    variable: IntView = factors.scopes.variable
    starts: IntView = factors.starts
    strides: IntView = factors.strides
    values: FloatView = factors.values
    worlds: Int = len(states) // len(sizes)
    components: Int = len(weights) // worlds
    gate: Int = GATE
    weight: Int = WEIGHT
    used: Int = 0
    with nogil:
        for world in range(worlds):
            row: Int = world * len(sizes)
            for k in range(len(role)):
                cell, last = starts[k], bounds[k + 1] - 1
                for i in range(bounds[k], last):
                    cell += strides[i] * states[row + variable[i]]
                child, stride = variable[last], strides[last]
                state: Int = 0
                if role[k] == weight:
                    weights[world * components + component[k]] *= values[cell + stride * states[row + child]]
                    continue
                if role[k] == gate:
                    for other in range(1, sizes[child]):
                        state += other * (values[cell + stride * other] > 0)
                else:
                    total: double = 0
                    for other in range(sizes[child]):
                        total += values[cell + stride * other] * tilt[role[k] + other]
                    left: double = uniforms[used] * total - values[cell] * tilt[role[k]]
                    while left >= 0 and state + 1 < sizes[child]:
                        state += 1
                        left -= values[cell + stride * state] * tilt[role[k] + state]
                    weights[world * components + component[k]] *= total / tilt[role[k] + state]
                    used += 1
                states[row + child] = state


def tally(tables: Views, cells: Int, component: IntView, states: ByteView, weights: FloatView) -> Floats:
    """Return for each cell of some tables the sum of the weights of its worlds, and that of their squares."""
    bounds: IntView = tables.scopes.bounds
    variable: IntView = tables.scopes.variable
    starts: IntView = tables.starts
    strides: IntView = tables.strides
    variables: Int = len(tables.sizes)
    components: Int = len(weights) // (len(states) // variables)
    sums: FloatView = np.zeros(2 * cells)
    with nogil:
        for world in range(len(states) // variables):
            for k in range(len(starts)):
                cell, weight = starts[k], weights[world * components + component[variable[bounds[k]]]]
                for i in range(bounds[k], bounds[k + 1]):
                    cell += strides[i] * states[world * variables + variable[i]]
                sums[cell] += weight
                sums[cells + cell] += weight * weight
    return np.asarray(sums).reshape(2, -1)
