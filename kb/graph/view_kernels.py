"""Compiled loops over views. The cell of view k at states x is starts[k] + Σ strides[i] · x[variable[i]],
where i runs from bounds[k] to bounds[k + 1]."""

import numpy as np
from cython import nogil
from cython.cimports.buffers import Int, IntView

from prmkb.base.array_types import Ints


def row_major(sizes: IntView, bounds: IntView, variable: IntView) -> tuple[Ints, Ints]:
    """Return the strides of tables whose last variable varies fastest, and the cells of each table."""
    strides: IntView = np.empty(len(variable), np.int64)
    cells: IntView = np.empty(len(bounds) - 1, np.int64)
    with nogil:
        for view in range(len(cells)):
            stride: Int = 1
            for i in range(bounds[view + 1] - 1, bounds[view] - 1, -1):
                strides[i] = stride
                stride *= sizes[variable[i]]
            cells[view] = stride
    return np.asarray(strides), np.asarray(cells)


def sliced(
    bounds: IntView, variable: IntView, starts: IntView, strides: IntView, states: IntView
) -> tuple[Ints, Ints, Ints, Ints]:
    """Fix each variable whose state is not -1, and return the new (bounds, variable, starts, strides).

    Where a view has one variable twice, it keeps the cells on which the two axes agree.
    """
    new_bounds: IntView = np.zeros(len(bounds), np.int64)
    new_variable: IntView = np.empty(len(variable), np.int64)
    new_starts: IntView = np.array(starts, np.int64)
    new_strides: IntView = np.empty(len(variable), np.int64)
    end: Int = 0
    with nogil:
        for view in range(len(starts)):
            for i in range(bounds[view], bounds[view + 1]):
                if states[variable[i]] >= 0:
                    new_starts[view] += states[variable[i]] * strides[i]
                    continue
                axis = new_bounds[view]
                while axis < end and new_variable[axis] != variable[i]:
                    axis += 1
                if axis == end:
                    new_variable[axis], new_strides[axis] = variable[i], 0
                    end += 1
                new_strides[axis] += strides[i]
            new_bounds[view + 1] = end
    return (
        np.asarray(new_bounds),
        np.asarray(new_variable)[:end],
        np.asarray(new_starts),
        np.asarray(new_strides)[:end],
    )


def cells_of(sizes: IntView, bounds: IntView, variable: IntView, starts: IntView, strides: IntView) -> Ints:
    """Return every cell of every view, row-major and joined."""
    cells: IntView = np.empty(row_major(sizes, bounds, variable)[1].sum(), np.int64)
    first: Int = 0
    with nogil:
        for view in range(len(starts)):
            cells[first] = starts[view]
            done: Int = 1
            for i in range(bounds[view + 1] - 1, bounds[view] - 1, -1):
                for k in range(done, done * sizes[variable[i]]):
                    cells[first + k] = cells[first + k - done] + strides[i]
                done *= sizes[variable[i]]
            first += done
    return np.asarray(cells)
