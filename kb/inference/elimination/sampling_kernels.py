"""The compiled loops that draw or choose worlds: each group of variables by the product of its factors."""

import numpy as np
from cython import cfunc, double, inline, nogil
from cython.cimports.buffers import FloatView, Int, IntView
from cython.cimports.libc.math import INFINITY, exp

from prmkb.base.array_types import Floats, Ints
from prmkb.base.graph_kernels import depth_first
from prmkb.graph.factors import Factors, Scopes, Views, logs_of

BLOCK_DRAWS = 1 << 20


def draw(
    groups: Scopes, factors: Factors, first_factor: Ints, states: Ints, rng: np.random.Generator
) -> None:
    """Draw the variables of each group in turn, given those that are drawn already.

    `states` has a row for each world, and is zero where a variable is still to be drawn. The factors of
    group k are those from first_factor[k] to first_factor[k + 1].
    """
    if not len(groups):
        return
    owner = np.repeat(np.arange(len(groups)), np.diff(first_factor))
    terms, log_values = factors.over(groups.take(owner)).cells(), logs_of(factors.values)
    every = max(BLOCK_DRAWS // len(groups), 1)
    for first in range(0, len(states), every):
        worlds = states[first : first + every]
        uniforms = rng.random(len(worlds) * len(groups))
        _draw(groups, factors, first_factor, terms, log_values, worlds.reshape(-1), uniforms)


def _draw(
    groups: Scopes,
    factors: Views,
    first_factor: IntView,
    terms: IntView,
    log_values: FloatView,
    states: IntView,
    uniforms: FloatView,
) -> None:
    """`terms` has each factor's cell at each joint state of its group, with all other variables at zero."""
    sizes: IntView = factors.sizes
    group_bounds: IntView = groups.bounds
    drawn: IntView = groups.variable
    bounds: IntView = factors.scopes.bounds
    variable: IntView = factors.scopes.variable
    strides: IntView = factors.strides
    cells: IntView = groups.cells(factors.sizes)
    weights: FloatView = np.empty(np.max(cells, initial=1))
    with nogil:
        for world in range(len(states) // len(sizes)):
            row: Int = world * len(sizes)
            at: Int = 0
            for group in range(len(cells)):
                count = cells[group]
                first, end = first_factor[group], first_factor[group + 1]
                peak = _weigh(
                    first, end, bounds, variable, strides, terms, at, log_values, states, row, weights, count
                )
                at, total = at + count * (end - first), 0.0
                for t in range(count):
                    total += exp(weights[t] - peak)
                    weights[t] = total
                chosen: Int = 0
                while chosen + 1 < count and weights[chosen] <= uniforms[world * len(cells) + group] * total:
                    chosen += 1
                for i in range(group_bounds[group + 1] - 1, group_bounds[group] - 1, -1):
                    states[row + drawn[i]], chosen = chosen % sizes[drawn[i]], chosen // sizes[drawn[i]]


def choose(
    groups: Scopes,
    factors: Views,
    first_factor: IntView,
    terms: IntView,
    log_values: FloatView,
    states: IntView,
    departs: Int,
    term: Int,
) -> Floats:
    """Give the group `departs` the joint state `term`, and each later group its best, in `states`.

    Return for each joint state of each later group what its log weight lacks of the best, and else infinity.
    """
    sizes: IntView = factors.sizes
    group_bounds: IntView = groups.bounds
    drawn: IntView = groups.variable
    bounds: IntView = factors.scopes.bounds
    variable: IntView = factors.scopes.variable
    strides: IntView = factors.strides
    cells: IntView = groups.cells(factors.sizes)
    weights: FloatView = np.empty(np.max(cells, initial=1))
    losses: FloatView = np.full(np.sum(cells), np.inf)
    at: Int = 0
    done: Int = 0
    with nogil:
        for group in range(len(cells)):
            count, first, end = cells[group], first_factor[group], first_factor[group + 1]
            chosen: Int = term
            if group > departs:
                for i in range(group_bounds[group], group_bounds[group + 1]):
                    states[drawn[i]] = 0
                peak = _weigh(
                    first, end, bounds, variable, strides, terms, at, log_values, states, 0, weights, count
                )
                chosen = 0
                while weights[chosen] < peak - 1e-12:
                    chosen += 1
                for t in range(count):
                    losses[done + t] = INFINITY if t == chosen else peak - weights[t]
            if group >= departs:
                for i in range(group_bounds[group + 1] - 1, group_bounds[group] - 1, -1):
                    states[drawn[i]], chosen = chosen % sizes[drawn[i]], chosen // sizes[drawn[i]]
            at, done = at + count * (end - first), done + count
    return np.asarray(losses)


@cfunc
@inline
@nogil
def _weigh(
    first: Int,
    end: Int,
    bounds: IntView,
    variable: IntView,
    strides: IntView,
    terms: IntView,
    at: Int,
    log_values: FloatView,
    states: IntView,
    row: Int,
    weights: FloatView,
    count: Int,
) -> double:
    """Put in `weights` the log product of some factors at each joint state of a group. Return the largest."""
    for t in range(count):
        weights[t] = 0
    for factor in range(first, end):
        shift: Int = 0
        for i in range(bounds[factor], bounds[factor + 1]):
            shift += strides[i] * states[row + variable[i]]
        for t in range(count):
            weights[t] += log_values[terms[at + t] + shift]
        at += count
    peak: double = -INFINITY
    for t in range(count):
        peak = max(peak, weights[t])
    return peak


def ancestral_order(families: Scopes, variables: int) -> Ints:
    """Order scopes, of which the last variable is a child of the others, so that parents come first."""
    family_of = np.full(variables, -1)
    family_of[families.variable[families.bounds[1:] - 1]] = every = np.arange(len(families))
    above = families.where(family_of[families.variable] >= 0)
    return depth_first(every, above.bounds, family_of[above.variable])
