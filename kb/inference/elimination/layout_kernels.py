"""The compiled loop that turns an elimination order into a tree of buckets.

A bucket multiplies its *operands*, which are factors and the messages of other buckets, and eliminates its
first axes. Its other axes, the *separator*, are those of its message. Here a variable is known by its rank in
the order, kept variables come last, and axes are sorted by rank. `buckets.py` describes the arrays that
result.
"""

from typing import Any

import numpy as np
from cython import bint, cclass, cfunc, declare, exceptval, final, gil, inline, nogil
from cython.cimports.buffers import BoolView, Int, IntView, Void

from prmkb.base.array_types import Ints
from prmkb.inference.elimination import shape_fields

AXES = declare(Int, shape_fields.AXES)
ELIMINATED = declare(Int, shape_fields.ELIMINATED)
OPERATOR = declare(Int, shape_fields.OPERATOR)
INPUTS = declare(Int, shape_fields.INPUTS)
OUTPUTS = declare(Int, shape_fields.OUTPUTS)
SIZES = declare(Int, shape_fields.SIZES)
ONE = declare(Int, 1)  # with 64 bits
FAN = declare(Int, 16)  # more operands than this over one scope are multiplied in a tree, for accuracy
MAX_SCOPES = declare(Int, 64)  # of one bucket, for which that is done
LARGE = declare(Int, 256)  # from this many terms, it pays to multiply small operands first


@final
@cclass
class Layout:
    """Operand k is view k if that is less than `views`, and otherwise the message of bucket k - `views`."""

    # The views: first those of the factors, then those of the outputs.
    bounds: IntView
    ranks: IntView
    strides: IntView
    factors: Int
    views: Int
    # By rank.
    variable: IntView
    size: IntView
    operator: IntView
    free: Int
    waiting: IntView  # the first operand or output whose least rank this is
    axis_of: IntView  # its axis in the bucket at hand, or -1
    eliminator: IntView
    # By operand.
    following: IntView  # the next in the same list
    # By bucket.
    buckets: Int
    first_axis: IntView
    eliminated: IntView
    inputs: IntView
    outputs: IntView
    parent: IntView
    terms: IntView
    needed: BoolView
    axes: IntView
    # The bucket at hand: its axes, its operands, and a bit for each axis of each operand.
    scope: IntView
    width: Int
    queue: IntView
    masks: IntView
    groups: IntView
    # The first of the operands that are over kept variables alone.
    left: Int

    def __init__(
        self,
        sizes: Ints,
        bounds: Ints,
        variable: Ints,
        strides: Ints,
        factors: Int,
        order: Ints,
        operator: Ints,
        kept: Ints,
    ) -> None:
        """`operator` is that of each variable of `order`."""
        by_rank, rank = np.concatenate([order, kept]), np.empty(len(sizes), np.int64)
        rank[by_rank] = np.arange(len(by_rank))
        self.variable, self.size, self.operator, self.free = by_rank, sizes[by_rank], operator, len(order)
        self.bounds, self.ranks, self.strides = bounds, rank[variable], strides
        self.factors, self.views, self.buckets, self.left = factors, len(bounds) - 1, 0, -1
        self.waiting, self.axis_of, self.eliminator = np.full((3, len(by_rank)), -1)
        self.scope, self.groups = np.empty(len(by_rank), np.int64), np.empty(3 * MAX_SCOPES, np.int64)
        self.axes = np.empty(2 * len(variable) + 64, np.int64)

    def run(self, kept_bounds: IntView, factored: bint, wanted: BoolView) -> dict[str, Any]:
        """Return the arrays of a plan. `wanted` marks the factors whose gradients are asked for.

        Each run of kept variables gets one root. If they are `factored`, each distinct scope does instead.
        """
        most = 3 * (self.views + self.free) + len(kept_bounds)
        # Apart, since NumPy would back one block with huge pages, of which little would be used.
        work = [np.empty(self.views + most, np.int64) for _ in range(9)]
        self.following, self.first_axis, self.eliminated, self.inputs, self.outputs, self.parent = work[:6]
        self.terms, self.queue, self.masks = work[6:]
        self.needed, self.first_axis[0] = np.zeros(most, bool), 0
        with nogil:
            for view in range(self.views - 1, -1, -1):
                self._file(view)
            for rank in range(self.free):
                self._eliminate(rank)
        roots = self._roots(kept_bounds, factored)
        self._mark_needed(wanted)
        return self._arrays(roots)

    @cfunc
    @inline
    @nogil
    def _first(self, operand: Int) -> Int:
        """Return where the ranks of an operand begin: in `ranks` for a view, and in `axes` for a message."""
        if operand < self.views:
            return self.bounds[operand]
        return self.first_axis[operand - self.views] + self.eliminated[operand - self.views]

    @cfunc
    @inline
    @nogil
    def _end(self, operand: Int) -> Int:
        return self.bounds[operand + 1] if operand < self.views else self.first_axis[operand - self.views + 1]

    @cfunc
    @inline
    @nogil
    def _rank(self, operand: Int, i: Int) -> Int:
        return self.ranks[i] if operand < self.views else self.axes[i]

    @cfunc
    @inline
    @nogil
    def _is_output(self, operand: Int) -> bint:
        return self.factors <= operand < self.views

    @cfunc
    @nogil
    @exceptval(-1)
    def _file(self, operand: Int) -> Void:
        """Leave an operand with the first of its variables to be eliminated. A constant is a root."""
        least: Int = len(self.size)
        for i in range(self._first(operand), self._end(operand)):
            least = min(least, self._rank(operand, i))
        if least < self.free:
            self.following[operand], self.waiting[least] = self.waiting[least], operand
        elif least < len(self.size):
            self.following[operand], self.left = self.left, operand
        elif operand < self.factors:
            self.following[operand] = -1
            self._add_bucket(0, operand)

    @cfunc
    @nogil
    @exceptval(-1)
    def _eliminate(self, rank: Int) -> Void:
        """Give a variable its bucket, unless a single message mentions it: then that one's bucket goes on."""
        count = self._gather(self.waiting[rank])
        bucket = self.queue[0] - self.views
        if (
            count == 1
            and bucket >= 0
            and self.width == self._end(self.queue[0]) - self._first(self.queue[0])
            and self.operator[self.axes[self.first_axis[bucket]]] == self.operator[rank]
        ):
            self._release(bucket)
        else:
            bucket = self._multiply(count)
        self.eliminated[bucket] += 1
        self.eliminator[rank] = bucket
        self._file(self.views + bucket)

    @cfunc
    @nogil
    def _gather(self, first: Int) -> Int:
        """Make `scope` the union of a list's scopes. Queue its inputs, and its outputs from the far end."""
        operand, count, outputs = first, 0, 0
        self.width, self.queue[0] = 0, 0
        while operand >= 0:
            for i in range(self._first(operand), self._end(operand)):
                self._add_axis(self._rank(operand, i))
            if self._is_output(operand):
                outputs += 1
                self.queue[len(self.queue) - outputs] = operand
            else:
                self.queue[count] = operand
                count += 1
            operand = self.following[operand]
        self.queue[len(self.queue) - outputs - 1] = -1
        return count

    @cfunc
    @inline
    @nogil
    def _add_axis(self, rank: Int) -> Void:
        if self.axis_of[rank] < 0:
            self.axis_of[rank], at = 0, self.width
            while at and self.scope[at - 1] > rank:
                self.scope[at] = self.scope[at - 1]
                at -= 1
            self.scope[at] = rank
            self.width += 1

    @cfunc
    @nogil
    def _release(self, bucket: Int) -> Void:
        """Hand the queued outputs to a bucket, and forget the scope."""
        at = len(self.queue) - 1
        while self.queue[at] >= 0:
            self.following[self.queue[at]], self.outputs[bucket] = self.outputs[bucket], self.queue[at]
            at -= 1
        for axis in range(self.width):
            self.axis_of[self.scope[axis]] = -1

    @cfunc
    @nogil
    @exceptval(-1)
    def _multiply(self, count: Int) -> Int:
        """Add a bucket over `scope` for the queued inputs, with buckets under it that only multiply."""
        whole = (ONE << self.width) - 1
        terms = self._cells(whole)
        if count > FAN or (count > 2 and terms >= LARGE):
            for axis in range(self.width):
                self.axis_of[self.scope[axis]] = axis
            for k in range(count):
                self.masks[k] = 0
                for i in range(self._first(self.queue[k]), self._end(self.queue[k])):
                    self.masks[k] |= ONE << self.axis_of[self._rank(self.queue[k], i)]
            if count > FAN:
                count = self._funnel(count)
            if terms >= max(LARGE, count * count):
                count = self._pair_off(count, terms // 4)
        for k in range(count):
            self.following[self.queue[k]] = self.queue[k + 1] if k + 1 < count else -1
        bucket = self._add_bucket(whole, self.queue[0] if count else -1)
        self._release(bucket)
        return bucket

    @cfunc
    @nogil
    @exceptval(-1)
    def _funnel(self, count: Int) -> Int:
        """Multiply queued inputs that have the same scope, FAN at a time. Return how many are left."""
        done: Int = 0
        left: Int = 0
        known: Int = 0
        while done < count:
            operand, mask, group = self.queue[done], self.masks[done], 0
            done += 1
            while group < known and self.groups[group] != mask:
                group += 3
            if group == len(self.groups):
                self.queue[left], self.masks[left] = operand, mask
                left += 1
                continue
            if group == known:  # a group is its mask, its first member and its size
                self.groups[group], self.groups[group + 1], self.groups[group + 2] = mask, -1, 0
                known += 3
            self.following[operand], self.groups[group + 1] = self.groups[group + 1], operand
            self.groups[group + 2] += 1
            if self.groups[group + 2] == FAN:
                self.queue[count], self.masks[count] = self.views + self._add_bucket(mask, operand), mask
                self.groups[group + 1], self.groups[group + 2] = -1, 0
                count += 1
        for group in range(0, known, 3):
            mask, operand = self.groups[group], self.groups[group + 1]
            if self.groups[group + 2] > 1:
                operand = self.views + self._add_bucket(mask, operand)
            self.queue[left], self.masks[left] = operand, mask
            left += operand >= 0
        return left

    @cfunc
    @nogil
    @exceptval(-1)
    def _pair_off(self, count: Int, max_cells: Int) -> Int:
        """Multiply the two queued inputs with the smallest product, while it is small and three are left."""
        while count > 2:
            least, one, other = max_cells + 1, 0, 0
            for i in range(count):
                for j in range(i):
                    cells = self._cells(self.masks[i] | self.masks[j])
                    if cells < least:
                        least, one, other = cells, j, i
            if least > max_cells:
                break
            self.following[self.queue[one]], self.following[self.queue[other]] = self.queue[other], -1
            self.masks[one] |= self.masks[other]
            self.queue[one] = self.views + self._add_bucket(self.masks[one], self.queue[one])
            count -= 1
            self.queue[other], self.masks[other] = self.queue[count], self.masks[count]
        return count

    @cfunc
    @inline
    @nogil
    def _cells(self, mask: Int) -> Int:
        cells: Int = 1
        for axis in range(self.width):
            cells *= self.size[self.scope[axis]] if mask >> axis & 1 else 1
        return cells

    @cfunc
    @nogil
    @exceptval(-1)
    def _add_bucket(self, mask: Int, inputs: Int) -> Int:
        """Add a bucket over some axes of `scope`, which so far eliminates nothing."""
        bucket, end = self.buckets, self.first_axis[self.buckets]
        if end + 64 > len(self.axes):
            with gil:
                self.axes = np.concatenate([self.axes, self.axes])
        for axis in range(self.width if mask else 0):
            self.axes[end] = self.scope[axis]
            end += mask >> axis & 1
        self.first_axis[bucket + 1], self.terms[bucket] = end, self._cells(mask) if mask else 1
        self.eliminated[bucket], self.inputs[bucket] = 0, inputs
        self.outputs[bucket] = self.parent[bucket] = -1
        while inputs >= 0:
            if inputs >= self.views:
                self.parent[inputs - self.views] = bucket
            inputs = self.following[inputs]
        self.buckets += 1
        return bucket

    @cfunc
    def _roots(self, kept_bounds: IntView, factored: bint) -> list[int]:
        """Multiply what is left on the kept variables, and return those buckets."""
        runs: Int = 0 if factored else len(kept_bounds) - 1
        run_of: IntView = np.repeat(np.arange(len(kept_bounds) - 1), np.diff(kept_bounds))
        lists: list[int] = [-1] * runs
        scopes: dict[tuple[int, ...], int] = {}
        root: Int
        operand = self.left
        while operand >= 0:
            following = self.following[operand]
            root = run_of[self._rank(operand, self._first(operand)) - self.free]
            if factored:
                scope = [self._rank(operand, i) for i in range(self._first(operand), self._end(operand))]
                root = scopes.setdefault(tuple(sorted(scope)), len(lists))
                lists += [-1] * (root == len(lists))
            self.following[operand], lists[root] = lists[root], operand
            operand = following
        roots = []
        for root in range(len(lists)):
            count = self._gather(lists[root])
            if not factored:
                for rank in range(self.free + kept_bounds[root], self.free + kept_bounds[root + 1]):
                    self._add_axis(rank)
            roots.append(self._multiply(count))
        return roots

    @cfunc
    @exceptval(-1)
    def _mark_needed(self, wanted: BoolView) -> Void:
        """Mark the buckets that the reverse pass visits.

        A single variable's output moves from a large bucket to the smallest that has the variable and lies
        in reach of that pass.
        """
        smallest: IntView = np.array(self.eliminator)
        with nogil:
            for bucket in range(self.buckets):
                operand = self.inputs[bucket] if len(wanted) else -1
                while operand >= 0 and not (operand < self.factors and wanted[operand]):
                    operand = self.following[operand]
                if operand >= 0 or self.outputs[bucket] >= 0:
                    self._need(bucket)
            for bucket in range(self.buckets):
                if self.parent[bucket] >= 0 and self.needed[self.parent[bucket]]:
                    for i in range(self.first_axis[bucket], self.first_axis[bucket + 1]):
                        rank = self.axes[i]
                        if rank < self.free and self.terms[bucket] < self.terms[smallest[rank]]:
                            smallest[rank] = bucket
            for bucket in range(self.buckets):
                if self.terms[bucket] >= LARGE:
                    operand, self.outputs[bucket] = self.outputs[bucket], -1
                    while operand >= 0:
                        following = self.following[operand]
                        home = bucket
                        rank = self.ranks[self.bounds[operand]]
                        if self.bounds[operand + 1] - self.bounds[operand] == 1 and rank < self.free:
                            home = smallest[rank]
                        self.following[operand], self.outputs[home] = self.outputs[home], operand
                        self.needed[home], operand = True, following

    @cfunc
    @nogil
    def _need(self, bucket: Int) -> Void:
        while bucket >= 0 and not self.needed[bucket]:
            self.needed[bucket], bucket = True, self.parent[bucket]

    @cfunc
    def _arrays(self, roots: list[int]) -> dict[str, Any]:
        """Number the buckets so that each follows its subtree, and describe them in that order."""
        count = self.buckets
        old: IntView = np.empty(count, np.int64)
        new: IntView = np.full(count + 1, -1)
        cells: IntView = np.empty(count, np.int64)
        adjoint: IntView = np.zeros(count, np.int64)
        odd: IntView = np.zeros(count, np.int64)
        axis_bounds: IntView = np.zeros(count + 1, np.int64)
        operand_bounds: IntView = np.zeros(count + 1, np.int64)
        shape_bounds: IntView = np.zeros(count + 1, np.int64)
        with nogil:
            self._number(old, new, cells, adjoint, odd)
            for number in range(count):
                bucket = old[number]
                width = self.first_axis[bucket + 1] - self.first_axis[bucket]
                operands = self._length(self.inputs[bucket]) + self._length(self.outputs[bucket])
                axis_bounds[number + 1] = axis_bounds[number] + width
                operand_bounds[number + 1] = operand_bounds[number] + operands
                shape_bounds[number + 1] = shape_bounds[number] + SIZES + width * (1 + operands)
        axis_variable: IntView = np.empty(axis_bounds[count], np.int64)
        source: IntView = np.empty(operand_bounds[count], np.int64)
        shapes: IntView = np.zeros(shape_bounds[count], np.int64)
        origin: IntView = np.full(count, -1)
        with nogil:
            for number in range(count):
                bucket, at = old[number], shape_bounds[number]
                first, width = self.first_axis[bucket], axis_bounds[number + 1] - axis_bounds[number]
                inputs, row = self._length(self.inputs[bucket]), operand_bounds[number]
                shapes[at + AXES], shapes[at + ELIMINATED] = width, self.eliminated[bucket]
                shapes[at + OPERATOR] = self.operator[self.axes[first]] if self.eliminated[bucket] else 0
                shapes[at + INPUTS], shapes[at + OUTPUTS] = inputs, operand_bounds[number + 1] - row - inputs
                for axis in range(width):
                    rank = self.axes[first + axis]
                    self.axis_of[rank], shapes[at + SIZES + axis] = axis, self.size[rank]
                    axis_variable[axis_bounds[number] + axis] = self.variable[rank]
                at += SIZES
                for side in range(2):
                    operand = self.outputs[bucket] if side else self.inputs[bucket]
                    while operand >= 0:
                        at += width
                        stride: Int = 1
                        for i in range(self._end(operand) - 1, self._first(operand) - 1, -1):
                            rank = self._rank(operand, i)
                            shapes[at + self.axis_of[rank]] = (
                                self.strides[i] if operand < self.views else stride
                            )
                            stride *= self.size[rank]
                        source[row] = operand if operand < self.views else ~new[operand - self.views]
                        if not side:
                            origin[number] = max(
                                origin[number], origin[~source[row]] if source[row] < 0 else operand
                            )
                        operand, row = self.following[operand], row + 1
        order, numbers = np.asarray(old), np.asarray(new)
        sizes, stack, starts = np.asarray(cells)[order], np.asarray(odd)[order], np.asarray(adjoint)[order]
        return {
            "parent": numbers[np.asarray(self.parent)[order]],
            "terms": np.asarray(self.terms)[order],
            "cells": sizes,
            "eliminated": np.asarray(self.eliminated)[order],
            "needed": np.asarray(self.needed)[order],
            "origin": np.asarray(origin),
            "adjoint_starts": starts + stack * ((starts + sizes) * (1 - stack)).max(initial=0),
            "roots": numbers[roots],
            "axis_bounds": np.asarray(axis_bounds),
            "axis_variable": np.asarray(axis_variable),
            "operand_bounds": np.asarray(operand_bounds),
            "source": np.asarray(source),
            "shape_bounds": np.asarray(shape_bounds),
            "shapes": np.asarray(shapes),
        }

    @cfunc
    @inline
    @nogil
    def _length(self, operand: Int) -> Int:
        length: Int = 0
        while operand >= 0:
            length, operand = length + 1, self.following[operand]
        return length

    @cfunc
    @nogil
    def _number(self, old: IntView, new: IntView, cells: IntView, adjoint: IntView, odd: IntView) -> Void:
        """Walk down from the roots as the reverse pass will, and find each message's adjoint a place.

        An adjoint lives from its parent's visit to its own. So two stacks hold them, by the parity of the
        depth, and a bucket's children take over the place of its parent.
        """
        top: Int = 0
        number: Int = self.buckets
        for bucket in range(self.buckets):
            cells[bucket] = 1
            for i in range(self._first(self.views + bucket), self._end(self.views + bucket)):
                cells[bucket] *= self.size[self.axes[i]]
            self.queue[top] = bucket
            top += self.parent[bucket] < 0
        while top:
            top, number = top - 1, number - 1
            bucket = self.queue[top]
            old[number], new[bucket] = bucket, number
            start = adjoint[self.parent[bucket]] if self.parent[bucket] >= 0 else 0
            operand = self.inputs[bucket]
            while operand >= 0:
                if operand >= self.views:
                    child = operand - self.views
                    self.queue[top], adjoint[child], odd[child] = child, start, 1 - odd[bucket]
                    top, start = top + 1, start + cells[child]
                operand = self.following[operand]
