"""Run a plan in memory. Runs of small buckets are one call of the compiled loops. A large bucket is a matrix
product where that is cheaper, and is otherwise split between two threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_FLOATS, NO_INTS, Floats, Ints, distinct, offsets, ranges
from prmkb.graph.factors import Views, finite, log, logs_of
from prmkb.inference import cost
from prmkb.inference.elimination import matrix_products
from prmkb.inference.elimination.bucket_kernels import Kernel
from prmkb.inference.elimination.buckets import BucketTree, Shape

MIN_MATRIX_TERMS = 1 << 15
MIN_SPLIT_TERMS = 1 << 18
STRETCH_TERMS = 1 << 26
"""After about so many terms a pass returns to Python, to report progress and to notice Ctrl-C."""

Result = TypeVar("Result")
_second_core = cache(lambda: ThreadPoolExecutor(1))


def matrix_buckets(plan: BucketTree) -> dict[int, int]:
    """Return the kinds of bucket that cost less as matrix products, with the cells of their three tables."""
    large = np.flatnonzero(plan.terms >= MIN_MATRIX_TERMS)
    found = {}
    for kind, terms in dict(zip(plan.kind[large].tolist(), plan.terms[large].tolist(), strict=True)).items():
        cells = matrix_products.matrix_cells(plan.shape(kind))
        if cells and matrix_products.seconds(terms, cells) < 3 * cost.VISIT * terms / (
            1 + (terms >= MIN_SPLIT_TERMS)
        ):
            found[kind] = cells
    return found


class Run:
    """The buffers for one plan. They can be used again, by one thread at a time."""

    def __init__(self, plan: BucketTree, factors: Views, matrices: dict[int, int]) -> None:
        self.plan = plan
        self.kernel = Kernel(plan)
        self._factors = factors
        self._matrices = matrices
        self._buffers = self.kernel.buffers()
        self.log_scales, self.beliefs = self._buffers["log_scales"], self._buffers["beliefs"]
        self._large = plan.terms >= MIN_SPLIT_TERMS
        if matrices:
            self._large |= np.isin(plan.kind, list(matrices))
        self._stretches = [list(self._cut(*segment)) for segment in pairwise(plan.segments)]
        self._values = self._log_values = NO_FLOATS
        self._twin: Kernel | None = None

    def _cut(self, first: int, end: int) -> Iterator[tuple[int, int]]:
        """Cut a segment into large buckets and stretches of others."""
        terms, large = self.plan.terms[first:end], self._large[first:end]
        if not large.any() and terms.sum() < STRETCH_TERMS:
            return iter([(first, end)] if first < end else [])
        opens = np.diff(offsets(terms)[:-1] // STRETCH_TERMS, prepend=-1) > 0
        singles = np.flatnonzero(large)
        cuts = distinct(np.concatenate([np.flatnonzero(opens), singles, singles + 1, [end - first]]))
        return pairwise((first + cuts).tolist())

    def load(self, values: Floats, are_plain: bool = False) -> None:
        """Take the factors' values. Unless they `are_plain` for certain, they are searched for logs."""
        tiny = np.zeros(len(self._factors), bool)
        if not are_plain and values.min(initial=0) < 0:
            logs = np.flatnonzero(values < 0)
            tiny = logs.searchsorted(self._factors.ends()) > logs.searchsorted(self._factors.starts)
        self._values, self._twin = values, None
        self.kernel.load(values, tiny)

    def forward(self) -> None:
        """Compute each bucket's message, children first. After a small change, only the stale ones."""
        self._log_values = NO_FLOATS
        for stretches in self._stretches:
            self._collect(stretches, again=len(self._stretches) > 1)

    def log_messages(self, buckets: Ints) -> Floats:
        return logs_of(self.messages(buckets))

    def messages(self, buckets: Ints) -> Floats:
        return self._buffers["messages"][ranges(self.plan.message_starts[buckets], self.plan.cells[buckets])]

    def backward(self, seed_starts: Ints = NO_INTS, log_seeds: Floats = NO_FLOATS) -> None:
        """Reverse pass: from d ln Z / d message, compute the same for each input, and add up the posteriors.

        The derivative by a root's message is in `log_seeds`, from its entry in `seed_starts`, or else is one.
        """
        self.kernel.clear()
        if self._twin:
            self._twin.clear()
        for stretches in reversed(self._stretches):
            if stretches is not self._stretches[-1]:
                self._collect(stretches, again=True)
            for first, end in reversed(stretches):
                progress.report("Distributing", len(self.plan) - end, len(self.plan))
                if not self._large[first]:
                    self.kernel.backward(first, end, seed_starts, log_seeds)
                elif self.plan.needed[first]:
                    self._distribute(first, self.kernel.receive(first, seed_starts, log_seeds))
        if self._twin:
            for name in ("beliefs", "gradients"):
                self._buffers[name] += self._twin.buffers()[name]

    def log_gradients(self) -> Floats:
        plain, in_logs = log(self._buffers["gradients"]), self._buffers["log_gradients"]
        return np.logaddexp(plain, in_logs) if in_logs.max() > -np.inf else plain

    def _collect(self, stretches: list[tuple[int, int]], again: bool) -> None:
        kernel = self.kernel
        for first, end in stretches:
            progress.report("Collecting", first, len(self.plan))
            if not self._large[first]:
                kernel.forward(first, end, again)
            elif again or kernel.is_stale(first):
                if self.plan.kind[first] in self._matrices:
                    self._multiply(first)
                else:
                    kernel.send(first, not (kernel.is_plain(first) and self._collect_halves(first)))

    def _multiply(self, bucket: int) -> None:
        """Compute a message as a matrix product: of plain numbers if that is safe, and else in logs."""
        shape = self.plan.shape(self.plan.kind[bucket])
        left, right = (self._table(bucket, shape, k) for k in (0, 1))
        message = self._own(bucket, shape, "messages", self.plan.message_starts)
        if self.kernel.is_plain(bucket) and matrix_products.stays_in_range(left, right):
            message[...] = matrix_products.contract(left, right, message.shape)
            self.kernel.send(bucket, False)
        else:
            left, right = (self._log_table(bucket, shape, k) for k in (0, 1))
            message[...] = matrix_products.contract(left, right, message.shape, in_logs=True)
            self.kernel.send_logs(bucket)

    def _collect_halves(self, bucket: int) -> bool:
        return all(self._in_halves(bucket, lambda kernel, first, end: kernel.collect(bucket, first, end)))

    def _distribute(self, bucket: int, logs: bool) -> None:
        plan, kernel = self.plan, self.kernel
        shape = plan.shape(plan.kind[bucket])
        if plan.kind[bucket] in self._matrices:
            self._distribute_products(bucket, shape, logs)
        elif logs:
            kernel.distribute(bucket, 0, -1, True)
        elif kernel.outer_kept_cells(bucket) == 1:
            kernel.distribute(bucket, 0, -1, False)
        else:
            # Both threads add to the adjoint of a message without the split axis, so the second has a copy.
            sources = plan.source[plan.operand_bounds[bucket] :][: shape.inputs]
            children = ~sources[(sources < 0) & (shape.strides[: shape.inputs, shape.eliminated] == 0)]
            shared = [
                slice(plan.adjoint_starts[child], plan.adjoint_starts[child] + plan.cells[child])
                for child in children[plan.needed[children]]
            ]
            spare = self._second().buffers()["spare"]
            for cells in shared:
                spare[cells] = 0
            self._in_halves(bucket, lambda kernel, first, end: kernel.distribute(bucket, first, end, False))
            for cells in shared:
                self._buffers["adjoints"][cells] += spare[cells]

    def _distribute_products(self, bucket: int, shape: Shape, in_logs: bool) -> None:
        """Do the reverse step of a matrix product: each input's derivative is Σ g · s · the other input."""
        plan, first = self.plan, self.plan.operand_bounds[bucket]
        adjoint = self._own(bucket, shape, "adjoints", plan.adjoint_starts)
        if in_logs:
            weights = adjoint - finite(self.log_scales[[bucket]])
            sides = [self._log_table(bucket, shape, k) for k in (0, 1)]
        else:
            weights = adjoint * self._buffers["scales"][bucket]
            sides = [self._table(bucket, shape, k) for k in (0, 1)]
        outputs = {k: matrix_products.axes_of(shape, k) for k in range(2, len(shape.strides))}
        for k, side in enumerate(sides):
            source = plan.source[first + k]
            wanted = plan.needed[~source] if source < 0 else len(plan.wanted) and plan.wanted[source]
            inside = [output for output, axes in outputs.items() if matrix_products.within(axes, side.shape)]
            if not wanted and not inside:
                continue
            derivative = matrix_products.contract(weights, sides[1 - k], side.shape, in_logs)
            if wanted:
                gradients = self._buffers["log_gradients" if in_logs else "gradients"]
                so_far = self._table(bucket, shape, k, gradients, adjoint=True)
                (np.logaddexp if in_logs else np.add)(so_far, derivative, out=so_far)
            for output in inside:
                posterior = np.exp(derivative + side) if in_logs else derivative * side
                self._table(bucket, shape, output, self.beliefs)[...] += matrix_products.sum_to(
                    posterior, outputs.pop(output)
                )
        if in_logs:
            self.kernel.settle_children(bucket)

    def _table(
        self, bucket: int, shape: Shape, operand: int, cells: Floats | None = None, adjoint: bool = False
    ) -> Floats:
        """Return an operand as an array: a child's message or its `adjoint`, or else a view of some `cells`,
        by default the factors' values."""
        plan = self.plan
        source = plan.source[plan.operand_bounds[bucket] + operand]
        if source >= 0:
            buffer, start = self._values if cells is None else cells, plan.view_starts[source]
        elif adjoint:
            buffer, start = self._buffers["adjoints"], plan.adjoint_starts[~source]
        else:
            buffer, start = self._buffers["messages"], plan.message_starts[~source]
        return matrix_products.table(
            buffer, start, matrix_products.axes_of(shape, operand), shape.strides[operand]
        )

    def _log_table(self, bucket: int, shape: Shape, operand: int) -> Floats:
        """Return the logs of an input. Those of the factors are taken once, since buckets share tables."""
        if self.plan.source[self.plan.operand_bounds[bucket] + operand] < 0:
            return logs_of(self._table(bucket, shape, operand))
        if len(self._log_values) != len(self._values):
            self._log_values = logs_of(self._values)
        return self._table(bucket, shape, operand, self._log_values)

    def _own(self, bucket: int, shape: Shape, buffer: str, starts: Ints) -> Floats:
        return self._buffers[buffer][starts[bucket] :][: self.plan.cells[bucket]].reshape(
            matrix_products.message_axes(shape)
        )

    def _second(self) -> Kernel:
        if self._twin is None:
            self._twin = Kernel(self.plan, self.kernel)
            self._twin.clear()
        return self._twin

    def _in_halves(self, bucket: int, work: Callable[[Kernel, int, int], Result]) -> list[Result]:
        """Split a bucket along the first axis of its message, if the loops allow."""
        parts = self.kernel.outer_kept_cells(bucket)
        if parts == 1:
            return [work(self.kernel, 0, 1)]
        shape = self.plan.shape(self.plan.kind[bucket])
        states = shape.sizes[shape.eliminated]
        middle = parts // states * (states // 2)
        other = _second_core().submit(work, self._second(), middle, parts)
        return [work(self.kernel, 0, middle), other.result()]
