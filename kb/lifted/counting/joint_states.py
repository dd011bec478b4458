"""The joint states of some variables, numbered in row-major order: the last variable changes fastest."""

import math
from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import Ints


def joint_states(sizes: Ints) -> Ints:
    """Return a row for each variable of these `sizes`, with its state in each joint state of them all."""
    shape = sizes.tolist()
    return np.indices(shape).reshape(len(shape), math.prod(shape))


def cell_numbers(
    states: Sequence[Ints] | Ints, sizes: Sequence[int] | Ints, shape: int | tuple[int, ...]
) -> Ints:
    """Return the numbers of some joint states. `states` has an array for each variable, which broadcasts to
    the `shape` of the result."""
    cells = np.zeros(shape, np.int64)
    for own, size in zip(states, sizes, strict=True):
        cells = cells * size + own
    return cells


def kernel_cells(sizes: Ints, axes: Sequence[int], *sets: tuple[Sequence[int], Ints]) -> Ints:
    """Return the cell of a table over the variables `axes` for each way to take one joint state from each of
    some `sets`, or -1 where two of those disagree about a variable. The result has an axis for each set.

    A set is some variables, and a row for each of them with its state in each of the set's joint states.
    """
    shape = tuple(rows.shape[1] for _, rows in sets)
    states: dict[int, Ints] = {}
    agree = np.ones(shape, bool)
    for axis, (variables, rows) in enumerate(sets):
        along_axis = [-1 if other == axis else 1 for other in range(len(sets))]
        for variable, row in zip(variables, rows, strict=True):
            agree &= states.setdefault(variable, row.reshape(along_axis)) == row.reshape(along_axis)
    return np.where(agree, cell_numbers([states[each] for each in axes], sizes[list(axes)], shape), -1)
