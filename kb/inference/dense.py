"""Large buckets of one kind, as arrays with one axis per variable after a first axis for the buckets.

The inputs are added up into two sides. A matrix product of the sides' scaled values gives the message
without ever building the bucket. Where scaling would lose a value, and for maxima, it is built in logs.
"""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import as_strided

from prmkb.arrays import Floats, Ints
from prmkb.inference.factors import log
from prmkb.inference.plan import TIE, Operands, Plan

LEAST_SCALED_LOG = -320.0
"""The product of two scaled values no smaller than this is still a normal float."""

Shape = tuple[int, ...]


class _Column:
    """The same operand of each bucket. Its shape has a 1 for each variable that it lacks."""

    def __init__(self, plan: Plan, starts: Ints, pattern: int) -> None:
        sizes, strides = plan.patterns.sizes[pattern], plan.patterns.strides[pattern]
        self.starts = starts
        self.strides: list[int] = strides[sizes > 1].tolist()
        self.shape: Shape = tuple(np.where(strides > 0, sizes, 1)[sizes > 1].tolist())

    def read(self, pool: Floats) -> Floats:
        """A table that all buckets share is read once, with a first axis of length one."""
        first = self.starts[0]
        if (self.starts == first).all():
            return self._windows(pool)[first : first + 1]
        return self._windows(pool)[self.starts]

    def write(self, pool: Floats, values: Floats) -> None:
        self._windows(pool)[self.starts] = values

    def _windows(self, pool: Floats) -> Floats:
        """View the pool as this operand's table at every possible start."""
        extent = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        strides = [pool.itemsize * stride for stride in (1, *self.strides)]
        return as_strided(pool, (len(pool) - extent, *self.shape), strides)


class DenseBuckets:
    def __init__(self, plan: Plan, buckets: range, maximise: bool) -> None:
        self.buckets, self.maximise = buckets, maximise
        self.first_message = plan.message_starts[0]
        self.sides = _two_sides(list(self._columns(plan, plan.inputs)))
        self.probes = list(self._columns(plan, plan.probes))
        (self.message,) = self._columns(plan, plan.messages)

    def _columns(self, plan: Plan, operands: Operands) -> Iterator[_Column]:
        operands = operands.of(self.buckets)
        for column, starts in enumerate(operands.start.reshape(len(self.buckets), -1).T):
            yield _Column(plan, starts, operands.pattern[column])

    def forward(self, pool: Floats) -> Floats:
        """Return the log messages, joined."""
        left, right = self._log_sides(pool)
        if not self.maximise and (scaled := _scaled(left, right)):
            message = log(_contract(scaled[0], scaled[1], self.message.shape))
            message += scaled[2]
        else:
            product = self._by_kept_cell(np.add(left, right, order="C"))
            message = product.max(axis=1)
            if not self.maximise:
                message[np.isneginf(message)] = 0.0
                product -= message[:, None]
                message += log(np.exp(product, out=product).sum(axis=1))
        return np.broadcast_to(message, (len(self.buckets), *message.shape[1:])).ravel()

    def backward(self, pool: Floats, log_scales: Floats, beliefs: Floats) -> None:
        """Turn the beliefs of these buckets' messages into those of their inputs and probes."""
        left, right = self._log_sides(pool)
        belief = self.message.read(beliefs)
        log_message = self.message.read(pool) + log_scales.reshape(-1, *[1] * len(self.message.shape))
        log_message[(belief == 0) | (log_message == -np.inf)] = np.inf  # 0/0 is 0
        wanted = [column for side in self.sides for column in side if column.starts[0] >= self.first_message]
        wanted += self.probes
        shapes = [left.shape[1:], right.shape[1:]]
        if (
            not self.maximise
            and all(any(_within(column.shape, shape) for shape in shapes) for column in wanted)
            and (scaled := _scaled(left, right))
        ):
            left, right, log_scale = scaled
            ratio = belief * np.exp(log_scale - log_message)
            if math.prod(shapes[0]) < math.prod(shapes[1]):
                left, right = right, left
            tables = []
            if any(not _within(column.shape, right.shape[1:]) for column in wanted):
                tables.append(left * _contract(ratio, right, left.shape[1:]))
            if any(not tables or not _within(column.shape, left.shape[1:]) for column in wanted):
                tables.append(right * _contract(ratio, left, right.shape[1:]))
        else:
            table = np.subtract(left + right, log_message, order="C")
            table = self._first_best(table) if self.maximise else np.exp(table, out=table)
            table *= belief
            tables = [table]
        for column in sorted(wanted, key=lambda column: -math.prod(column.shape)):
            source = min((table for table in tables if _within(column.shape, table.shape[1:])), key=np.size)
            tables.append(_sum_to(source, column.shape))
            column.write(beliefs, tables[-1])

    def _log_sides(self, pool: Floats) -> list[Floats]:
        nothing = np.zeros((1,) * (1 + len(self.message.shape)))
        return [
            reduce(np.add, [column.read(pool) for column in side[::-1]] or [nothing]) for side in self.sides
        ]

    def _by_kept_cell(self, table: Floats) -> Floats:
        return table.reshape(len(table), -1, math.prod(self.message.shape))

    def _first_best(self, log_conditional: Floats) -> Floats:
        terms = self._by_kept_cell(log_conditional)
        best = (terms >= terms.max(axis=1, keepdims=True) - TIE).argmax(axis=1, keepdims=True)
        weights = np.zeros(log_conditional.shape)
        np.put_along_axis(self._by_kept_cell(weights), best, 1.0, axis=1)
        return weights


def _two_sides(columns: list[_Column]) -> tuple[list[_Column], list[_Column]]:
    """Deal the operands, largest first, each to the side that is then the smaller table."""
    sides: tuple[list[_Column], list[_Column]] = ([], [])
    shapes = [(1,) * len(columns[0].shape)] * 2
    for column in sorted(columns, key=lambda column: -math.prod(column.shape)):
        grown = [tuple(map(max, shape, column.shape)) for shape in shapes]
        cells = [math.prod(shape) for shape in grown]
        side = int(cells[1] < cells[0] or (cells[1] == cells[0] and len(sides[1]) < len(sides[0])))
        sides[side].append(column)
        shapes[side] = grown[side]
    return sides


def _within(inner: Shape, outer: Shape) -> bool:
    return all(a <= b for a, b in zip(inner, outer, strict=True))


def _scaled(*sides: Floats) -> tuple[Floats, Floats, Floats] | None:
    """Return both sides as values of at most one, and the log scale; None if a product could underflow."""
    values, log_scale = [], np.zeros(1)
    for side in sides:
        peak = side.max(axis=tuple(range(1, side.ndim)), keepdims=True)
        peak[np.isneginf(peak)] = 0.0
        shifted = np.subtract(side, peak, order="C")
        if np.count_nonzero(shifted < LEAST_SCALED_LOG) > np.count_nonzero(shifted == -np.inf):
            return None
        values.append(np.exp(shifted, out=shifted))
        log_scale = log_scale + peak
    return values[0], values[1], log_scale


def _contract(left: Floats, right: Floats, shape: Shape) -> Floats:
    """Return the product of two tables, summed to `shape`, as one batched matrix product."""
    shape = (max(len(left), len(right)), *shape)
    left = _sum_to(left, tuple(map(max, right.shape[1:], shape[1:])))
    right = _sum_to(right, tuple(map(max, left.shape[1:], shape[1:])))
    groups: list[list[int]] = [[], [], [], [], []]
    batch, rows, inner, columns, absent = groups
    for axis, (a, b, kept) in enumerate(zip(left.shape, right.shape, shape, strict=True)):
        both = batch if kept > 1 else inner
        (both if a > 1 and b > 1 else rows if a > 1 else columns if b > 1 else absent).append(axis)
    if not inner:
        return left * right
    sizes = list(map(max, left.shape, right.shape))
    b, m, k, n, _ = (math.prod(sizes[axis] for axis in group) for group in groups)
    left = left.transpose(batch + rows + inner + columns + absent).reshape(b, m, k)
    right = right.transpose(batch + rows + inner + columns + absent).reshape(b, k, n)
    order = batch + rows + columns + inner + absent
    product = (left @ right).reshape([1 if axis in inner else sizes[axis] for axis in order])
    return product.transpose(np.argsort(order))


def _sum_to(table: Floats, shape: Shape) -> Floats:
    """Sum out the axes where `shape` has a 1, outermost first, so that inner loops stay long."""
    final = (len(table), *map(min, table.shape[1:], shape))
    if final == table.shape:
        return table
    axes = [(size, kept) for size, kept in zip(table.shape, final, strict=True) if size > 1]
    before = 1
    for summed, run in groupby(axes, key=lambda axis: axis[1] == 1):
        cells = math.prod(size for size, _ in run)
        if not summed:
            before *= cells
        elif table.size == before * cells:
            table = table.reshape(before, cells) @ np.ones(cells)
        else:
            table = np.ones(cells) @ table.reshape(before, cells, -1)
    return table.reshape(final)
