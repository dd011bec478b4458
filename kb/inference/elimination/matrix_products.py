"""Large buckets with two inputs, as matrix products: the message is computed without building the bucket.

Tables are arrays with an axis for each of the bucket's variables, of length one where they lack it. With the
message m = s · Σ left · right, the adjoints are the same products with g · s in the place of one input.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from prmkb.base.arrays import Floats, Ints
from prmkb.graph.factors import finite, log
from prmkb.inference import cost
from prmkb.inference.elimination.bucket_kernels import log_product
from prmkb.inference.elimination.buckets import SUM, Shape

MIN_PRODUCT = 1e-290
"""A matrix product does not report an underflow, so one that could have any is made in logs."""

ONE_THREAD = 1 << 18
"""OpenBLAS starts no threads for up to so many terms."""

Axes = tuple[int, ...]


def axes_of(shape: Shape, operand: int) -> Axes:
    """Return the shape of an operand within its bucket, with length one along the axes that it lacks."""
    return tuple(
        size if stride else 1 for size, stride in zip(shape.sizes, shape.strides[operand], strict=True)
    )


def message_axes(shape: Shape) -> Axes:
    return (1,) * shape.eliminated + shape.sizes[shape.eliminated :]


def matrix_cells(shape: Shape) -> int:
    """Return the cells of a bucket's two inputs and its message, or 0 if it is no matrix product."""
    if shape.inputs != 2 or shape.operator != SUM or not shape.eliminated:
        return 0
    left, right = axes_of(shape, 0), axes_of(shape, 1)
    outputs = (axes_of(shape, k) for k in range(2, len(shape.strides)))
    if tuple(map(max, left, right)) != shape.sizes or not all(
        within(o, left) or within(o, right) for o in outputs
    ):
        return 0
    return math.prod(left) + math.prod(right) + math.prod(message_axes(shape))


def seconds(terms: float, cells: float) -> float:
    return cost.MATRIX + cost.MATRIX_TERM * terms + cost.MATRIX_CELL * cells


def within(inner: Axes, outer: Axes) -> bool:
    """Say whether `outer` has every axis that `inner` has."""
    return all(a <= b for a, b in zip(inner, outer, strict=True))


def table(buffer: Floats, start: int, axes: Axes, strides: Ints) -> Floats:
    return as_strided(buffer[start:], axes, (strides * buffer.itemsize).tolist())


def stays_in_range(left: Floats, right: Floats) -> bool:
    """Say whether no product of a cell of each table can underflow or overflow."""

    def least(side: Floats) -> float:
        return float(side.min()) or float(side.min(where=side > 0, initial=1.0))

    return (
        least(left) * least(right) > MIN_PRODUCT and float(left.max()) * float(right.max()) < 1 / MIN_PRODUCT
    )


def contract(left: Floats, right: Floats, axes: Axes, in_logs: bool = False) -> Floats:
    """Return the product of two tables, summed down to `axes`, as one batched matrix product."""
    left = sum_to(left, tuple(map(max, right.shape, axes)), in_logs)
    right = sum_to(right, tuple(map(max, left.shape, axes)), in_logs)
    groups: list[list[int]] = [[], [], [], [], []]
    batch, rows, inner, columns, absent = groups
    for axis, (a, b, kept) in enumerate(zip(left.shape, right.shape, axes, strict=True)):
        both = batch if kept > 1 else inner
        (both if a > 1 and b > 1 else rows if a > 1 else columns if b > 1 else absent).append(axis)
    if not inner:
        return left + right if in_logs else left * right
    sizes = list(map(max, left.shape, right.shape))
    b, m, k, n, _ = (math.prod(sizes[axis] for axis in group) for group in groups)
    arranged = batch + rows + inner + columns + absent
    matrices = left.transpose(arranged).reshape(b, m, k), right.transpose(arranged).reshape(b, k, n)
    product = _log_product(*matrices) if in_logs else _product(*matrices)
    order = batch + rows + columns + inner + absent
    product = product.reshape([1 if axis in inner else sizes[axis] for axis in order])
    return product.transpose(np.argsort(order))


def _product(left: Floats, right: Floats) -> Floats:
    """Return left @ right, in slices that are too small for BLAS to start threads, unless it is large.

    On a busy machine, waiting for those threads takes milliseconds.
    """
    (_, m, k), n = left.shape, right.shape[2]
    if min(m, n) == 1:
        return np.einsum("bmk,bkn->bmn", left, right)
    if not ONE_THREAD < m * k * n <= 32 * ONE_THREAD:
        return left @ right
    if m < n:
        return _product(right.mT, left.mT).mT
    rows = max(ONE_THREAD // (k * n), 2)
    return np.concatenate([left[:, first : first + rows] @ right for first in range(0, m, rows)], axis=1)


def _log_product(left: Floats, right: Floats) -> Floats:
    """The loops run along the columns of the right side, so the longer side is put there."""
    return log_product(right.mT, left.mT).mT if left.shape[1] > right.shape[2] else log_product(left, right)


def sum_to(array: Floats, axes: Axes, in_logs: bool = False) -> Floats:
    """Sum out the axes where `axes` has a 1."""
    summed = tuple(axis for axis, size in enumerate(array.shape) if size > axes[axis])
    if not summed:
        return array
    if not in_logs:
        return array.sum(axis=summed, keepdims=True)
    peaks = finite(array.max(axis=summed, keepdims=True))
    return log(np.exp(array - peaks).sum(axis=summed, keepdims=True)) + peaks
