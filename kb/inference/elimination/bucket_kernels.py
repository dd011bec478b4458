"""The compiled loops that run a plan: multiply and reduce on the way up, and their adjoint on the way back.

A bucket with inputs f_1..f_k sends the message m(y) = s · ⊕_x Π f_i(x, y), where ⊕ is a sum or a maximum and
the scale s keeps m near one. Given g = d ln Z / dm, the reverse pass adds to each input its own derivative,

    d ln Z / d f_i = Σ g(y) · s · Π_{j≠i} f_j(x, y),

from products before and after i. Nothing is divided, so this holds at zeros too. For a maximum, only the
first best x of each y counts. The same terms times f_i are the posterior, which outputs add up.

Cells are plain numbers, but one too small for a float is stored as its log, which is negative. A bucket that
reads such a cell, or whose arithmetic leaves the range of floats, runs the same loops in logs.
"""

import numpy as np
from cython import address, bint, cast, cclass, cfunc, declare, double, exceptval, final, inline, nogil
from cython.cimports.buffers import (
    FE_OVERFLOW,
    FE_UNDERFLOW,
    BoolView,
    FloatView,
    Int,
    IntRow,
    IntView,
    Row,
    Void,
    feclearexcept,
    fetestexcept,
)
from cython.cimports.libc.math import INFINITY, exp, fabs, ilogb, ldexp, log
from cython.cimports.prmkb.base.number_kernels import log_add

from prmkb.base.array_types import Floats
from prmkb.graph.factors import LOG_TINY
from prmkb.inference.elimination import shape_fields
from prmkb.inference.elimination.buckets import TIE, BucketTree

AXES = declare(Int, shape_fields.AXES)
ELIMINATED = declare(Int, shape_fields.ELIMINATED)
OPERATOR = declare(Int, shape_fields.OPERATOR)
INPUTS = declare(Int, shape_fields.INPUTS)
OUTPUTS = declare(Int, shape_fields.OUTPUTS)
SIZES = declare(Int, shape_fields.SIZES)
BLOCK = declare(Int, 512)  # the terms that are worked on at a time, so that they stay in the nearest cache
MIN_BLOCK, MIN_RUN = declare(Int, 32), declare(Int, 8)
# With many kinds of bucket, a block is cut so that its offsets are used often enough to repay listing them.
MANY_KINDS, LEAST_USES = declare(Int, 1000), declare(Int, 16)
_TIE, _LOG_TINY, LN2 = declare(double, TIE), declare(double, LOG_TINY), declare(double, 0.6931471805599453)
LOW, HIGH = declare(double, 2.0**-16), declare(double, 2.0**16)  # a message that sums to within these is left
NEGLIGIBLE = declare(double, -40.0)  # a term that is e to this times another adds nothing to it
MAX_ADJOINT, LOG_MAX_ADJOINT = declare(double, 1e200), declare(double, 230.0)


@cfunc
@inline
@nogil
def _log_of(cell: float) -> float:
    return cell if cell < 0 else log(cell)


@cfunc
@inline
@nogil
def _is_best(term: float, scale: float, best: float, logs: bint) -> bint:
    """Say whether a term, once it is scaled, ties with the cell of a message that is a maximum."""
    if not logs:
        return term * scale >= best * (1 - _TIE)
    return term > -INFINITY and term + scale >= _log_of(best) - _TIE * max(1.0, fabs(term), fabs(scale))


@cfunc
@inline
@nogil
def _fill(row: Row, count: Int, value: float) -> Void:
    for t in range(count):
        row[t] = value


@cfunc
@inline
@nogil
def _times(product: Row, left: Row, right: Row, count: Int, logs: bint) -> Void:
    for t in range(count):
        product[t] = left[t] + right[t] if logs else left[t] * right[t]


@cfunc
@inline
@nogil
def _total(row: Row, count: Int) -> float:
    """Add up in four partial sums, which the processor runs side by side."""
    a = b = c = d = 0.0
    for t in range(0, count - 3, 4):
        a, b, c, d = a + row[t], b + row[t + 1], c + row[t + 2], d + row[t + 3]
    for t in range(count - count % 4, count):
        a += row[t]
    return a + b + (c + d)


# Where an operand is at each term of a block is given by a *projection*: `run` terms in a row have cells
# that are `step` apart, which is 0 or 1, and then come the offsets of all the terms.


@cfunc
@inline
@nogil
def _read(row: Row, cells: Row, projection: IntRow, count: Int, logs: bint) -> Void:
    run, offsets = projection[0], projection + 2
    if logs:
        for t in range(count):
            row[t] = _log_of(cells[offsets[t]])
    elif run < MIN_RUN:
        for t in range(count):
            row[t] = cells[offsets[t]]
    else:
        first: Int = 0
        while first < count:
            source, target = cells + offsets[first], row + first
            if projection[1]:
                for t in range(run):
                    target[t] = source[t]
            else:
                _fill(target, run, source[0])
            first += run


@cfunc
@inline
@nogil
def _add(cells: Row, row: Row, projection: IntRow, count: Int, logs: bint) -> Void:
    run, offsets = projection[0], projection + 2
    if logs:
        for t in range(count):
            cells[offsets[t]] = log_add(cells[offsets[t]], row[t])
    elif run < MIN_RUN:
        for t in range(count):
            cells[offsets[t]] += row[t]
    else:
        first: Int = 0
        while first < count:
            source, target = row + first, cells + offsets[first]
            if projection[1]:
                for t in range(run):
                    target[t] += source[t]
            else:
                target[0] += _total(source, run)
            first += run


def log_product(left: Floats, right: Floats) -> Floats:
    """Return ln(exp(left) @ exp(right)) for two stacks of matrices.

    Each cell is right to its own last digits: one pass finds its largest term, and one adds those near it.
    """
    rows: Int = left.shape[0] * left.shape[1]
    height: Int = left.shape[1]
    depth: Int = left.shape[2]
    width: Int = right.shape[2]
    lefts: FloatView = np.ascontiguousarray(left).reshape(-1)
    rights: FloatView = np.ascontiguousarray(right).reshape(-1)
    out: FloatView = np.full(rows * width, -np.inf)
    sums: FloatView = np.zeros(width)
    with nogil:
        for row in range(rows):
            peaks: Row = address(out[row * width])
            for adding in range(2):
                for k in range(depth):
                    value = lefts[row * depth + k]
                    if value == -INFINITY:
                        continue
                    others: Row = address(rights[(row // height * depth + k) * width])
                    if adding:
                        for t in range(width):
                            if value + others[t] - peaks[t] > NEGLIGIBLE:
                                sums[t] += exp(value + others[t] - peaks[t])
                    else:
                        for t in range(width):
                            peaks[t] = max(peaks[t], value + others[t])
            for t in range(width):
                if sums[t] > 1:
                    peaks[t] += log(sums[t])
                sums[t] = 0
    return np.asarray(out).reshape(left.shape[0], height, width)


@final
@cclass
class Kernel:
    """The buffers of one plan, and the loops over them. A second thread works through a `twin`."""

    # The plan.
    parent: IntView
    kind: IntView
    needed: BoolView
    operand_bounds: IntView
    source: IntView
    shape_starts: IntView
    shapes: IntView
    view_starts: IntView
    message_starts: IntView
    adjoint_starts: IntView
    cells: IntView
    wanted: BoolView
    # For each kind of bucket: its first axis within a block, the terms of a block, and its projections.
    inner_axis: IntView
    inner_terms: IntView
    first_projection: IntView
    projections: IntView
    # The buffers.
    values: FloatView
    messages: FloatView
    adjoints: FloatView
    gradients: FloatView
    log_gradients: FloatView
    beliefs: FloatView
    log_scales: FloatView  # for each bucket, -ln s
    scales: FloatView  # s, or zero for a bucket that ran in logs
    tiny_factor: BoolView  # whether some cell is a log
    tiny_message: BoolView
    log_adjoint: BoolView  # whether all the cells are logs
    stale: BoolView
    # This thread's own.
    rows: FloatView
    offsets: IntView
    spare: FloatView
    is_twin: bint

    def __init__(self, plan: BucketTree, other: object = None) -> None:
        self.parent, self.kind, self.needed, self.cells = plan.parent, plan.kind, plan.needed, plan.cells
        self.operand_bounds, self.source, self.wanted = plan.operand_bounds, plan.source, plan.wanted
        self.shape_starts, self.shapes, self.view_starts = plan.shape_starts, plan.shapes, plan.view_starts
        self.message_starts, self.adjoint_starts = plan.message_starts, plan.adjoint_starts
        self.is_twin = other is not None
        self._project(plan)
        self.gradients, self.log_gradients = np.zeros((2, plan.gradient_cells + 1))
        self.beliefs = np.zeros(plan.output_cells + 1)
        if other is None:
            self.messages, self.adjoints = np.empty(plan.message_cells + 1), np.empty(plan.adjoint_cells + 1)
            self.log_scales, self.scales = np.zeros((2, len(plan.parent)))
            self.tiny_message, self.log_adjoint, self.stale = np.zeros((3, len(plan.parent)), bool)
        else:
            self._share(other)

    @cfunc
    @exceptval(-1)
    def _share(self, kernel: object) -> Void:
        other: Kernel = cast(Kernel, kernel)
        self.values, self.messages, self.adjoints = other.values, other.messages, other.adjoints
        self.log_scales, self.scales, self.log_adjoint = other.log_scales, other.scales, other.log_adjoint
        self.tiny_factor, self.tiny_message = other.tiny_factor, other.tiny_message
        self.spare = np.empty(len(other.adjoints))

    def buffers(self) -> dict[str, Floats]:
        return {
            "messages": np.asarray(self.messages),
            "adjoints": np.asarray(self.adjoints),
            "spare": np.asarray(self.spare if self.is_twin else self.adjoints),
            "gradients": np.asarray(self.gradients)[: len(self.gradients) - 1],
            "log_gradients": np.asarray(self.log_gradients)[: len(self.gradients) - 1],
            "beliefs": np.asarray(self.beliefs)[: len(self.beliefs) - 1],
            "log_scales": np.asarray(self.log_scales),
            "scales": np.asarray(self.scales),
        }

    @cfunc
    @exceptval(-1)
    def _project(self, plan: BucketTree) -> Void:
        """Cut each kind of bucket into blocks along its last axes, and list the offsets within a block."""
        kinds: Int = len(self.shape_starts)
        self.inner_axis, self.inner_terms, self.first_projection = np.zeros((3, kinds + 1), np.int64)
        blocks: IntView = np.full(kinds, BLOCK)
        if kinds > MANY_KINDS:
            all_terms = np.bincount(plan.kind, plan.terms, kinds)
            blocks = np.minimum(all_terms // LEAST_USES, BLOCK).astype(np.int64)
        longest: Int = 1
        most: Int = 1
        for kind in range(kinds):
            at = self.shape_starts[kind]
            axis, terms = self.shapes[at + AXES], 1
            operands = self.shapes[at + INPUTS] + self.shapes[at + OUTPUTS]
            while axis and (terms < MIN_BLOCK or terms * self.shapes[at + SIZES + axis - 1] <= blocks[kind]):
                axis, terms = axis - 1, terms * self.shapes[at + SIZES + axis - 1]
            self.inner_axis[kind], self.inner_terms[kind] = axis, terms
            self.first_projection[kind + 1] = self.first_projection[kind] + operands * (2 + terms)
            longest, most = max(longest, (2 * self.shapes[at + INPUTS] + 4) * terms), max(most, operands)
        self.rows, self.offsets = np.empty(longest), np.zeros(most, np.int64)
        self.projections = np.empty(self.first_projection[kinds] + 1, np.int64)
        for kind in range(kinds):
            at = self.shape_starts[kind]
            width = self.shapes[at + AXES]
            for operand in range(self.shapes[at + INPUTS] + self.shapes[at + OUTPUTS]):
                projection: IntRow = self._projection(kind, operand)
                strides = at + SIZES + width * (1 + operand)
                step = self.shapes[strides + width - 1] if width else 0
                projection[0], projection[1], projection[2], done = 1, step, 0, 1
                for axis in range(width - 1, self.inner_axis[kind] - 1, -1):
                    size, stride = self.shapes[at + SIZES + axis], self.shapes[strides + axis]
                    for t in range(done, done * size):
                        projection[2 + t] = projection[2 + t - done] + stride
                    if step <= 1 and projection[0] == done and stride == step * done:
                        projection[0] *= size
                    done *= size

    @cfunc
    @inline
    @nogil
    def _projection(self, kind: Int, operand: Int) -> IntRow:
        return address(self.projections[self.first_projection[kind] + operand * (2 + self.inner_terms[kind])])

    def load(self, values: FloatView, tiny: BoolView) -> None:
        """Take the factors' cells, and a mark on each factor of which some are logs."""
        self.values, self.tiny_factor = values, tiny
        for bucket in range(len(self.stale)):
            self.stale[bucket] = True

    def assign(self, start: Int, bucket: Int, cells: tuple[float, ...]) -> None:
        """Change the plain cells of one factor. Only the buckets from there to the root run again."""
        for k in range(len(cells)):
            self.values[start + k] = cells[k]
        while bucket >= 0 and not self.stale[bucket]:
            self.stale[bucket], bucket = True, self.parent[bucket]

    def forward(self, first: Int, end: Int, again: bint) -> None:
        """Compute the messages of some buckets: all of them `again`, or only the stale ones."""
        with nogil:
            feclearexcept(FE_UNDERFLOW | FE_OVERFLOW)
            for bucket in range(first, end):
                if again or self.stale[bucket]:
                    self._send(bucket, not self._is_plain(bucket) or not self._collect(bucket, 0, -1, False))

    def is_stale(self, bucket: Int) -> bint:
        return self.stale[bucket]

    def is_plain(self, bucket: Int) -> bint:
        return self._is_plain(bucket)

    def collect(self, bucket: Int, first: Int, end: Int) -> bint:
        """Compute a part of a message in plain numbers, and say whether that stayed within their range."""
        with nogil:
            feclearexcept(FE_UNDERFLOW | FE_OVERFLOW)
            within = self._collect(bucket, first, end, False)
        return within

    def send(self, bucket: Int, in_logs: bint) -> None:
        """Scale a message that was collected, or compute it again in logs."""
        with nogil:
            feclearexcept(FE_UNDERFLOW | FE_OVERFLOW)
            self._send(bucket, in_logs)

    def send_logs(self, bucket: Int) -> None:
        """Scale a message that was collected in logs."""
        with nogil:
            self._scale_logs(bucket)

    def settle_children(self, bucket: Int) -> None:
        """End a reverse step that was made in logs."""
        with nogil:
            self._settle_children(bucket)

    def outer_kept_cells(self, bucket: Int) -> Int:
        """Return the number of parts into which a message can be cut."""
        return self.cells[bucket] // min(self.cells[bucket], self.inner_terms[self.kind[bucket]])

    @cfunc
    @inline
    @nogil
    def _is_plain(self, bucket: Int) -> bint:
        first, tiny = self.operand_bounds[bucket], 0
        for operand in range(first, first + self.shapes[self.shape_starts[self.kind[bucket]] + INPUTS]):
            source = self.source[operand]
            tiny |= self.tiny_factor[source] if source >= 0 else self.tiny_message[~source]
        return not tiny

    @cfunc
    @inline
    @nogil
    def _input(self, source: Int) -> Row:
        if source >= 0:
            return address(self.values[self.view_starts[source]])
        return address(self.messages[self.message_starts[~source]])

    @cfunc
    @inline
    @nogil
    def _locate(self, kind: Int, kept: Int, eliminated: Int) -> Void:
        """Find each operand's offset at a block, from its number along the outer axes of either sort."""
        shape: IntRow = address(self.shapes[self.shape_starts[kind]])
        width, operands = shape[AXES], shape[INPUTS] + shape[OUTPUTS]
        for operand in range(operands):
            self.offsets[operand] = 0
        for axis in range(self.inner_axis[kind] - 1, -1, -1):
            size = shape[SIZES + axis]
            if axis < shape[ELIMINATED]:
                state, eliminated = eliminated % size, eliminated // size
            else:
                state, kept = kept % size, kept // size
            for operand in range(operands):
                self.offsets[operand] += state * shape[SIZES + width * (1 + operand) + axis]

    @cfunc
    @inline
    @nogil
    def _outer_eliminated(self, kind: Int) -> Int:
        at, blocks = self.shape_starts[kind], 1
        for axis in range(min(self.inner_axis[kind], self.shapes[at + ELIMINATED])):
            blocks *= self.shapes[at + SIZES + axis]
        return blocks

    @cfunc
    @nogil
    def _collect(self, bucket: Int, first: Int, end: Int, logs: bint) -> bint:
        """Multiply and reduce, for the parts of the message from `first` to `end`, or with -1 to the last."""
        kind, sources = self.kind[bucket], self.operand_bounds[bucket]
        at, terms = self.shape_starts[kind], self.inner_terms[kind]
        maximise, inputs = self.shapes[at + OPERATOR], self.shapes[at + INPUTS]
        width = min(self.cells[bucket], terms)
        product: Row = address(self.rows[0])
        row: Row = product + terms
        if end < 0:
            end = self.cells[bucket] // width if self.inner_axis[kind] else 1
        for kept in range(first, end):
            message: Row = address(self.messages[self.message_starts[bucket] + kept * width])
            _fill(message, width, -INFINITY if logs else 0.0)
            for eliminated in range(self._outer_eliminated(kind)):
                self._locate(kind, kept, eliminated)
                if not inputs:
                    _fill(product, terms, 0.0 if logs else 1.0)
                for i in range(inputs):
                    cells: Row = self._input(self.source[sources + i]) + self.offsets[i]
                    _read(row if i else product, cells, self._projection(kind, i), terms, logs)
                    if i:
                        _times(product, product, row, terms, logs)
                part: Row = product
                while part < product + terms:
                    if maximise:
                        for t in range(width):
                            message[t] = max(message[t], part[t])
                    elif logs:
                        for t in range(width):
                            message[t] = log_add(message[t], part[t])
                    else:
                        for t in range(width):
                            message[t] += part[t]
                    part += width
        return not fetestexcept(FE_UNDERFLOW | FE_OVERFLOW)

    @cfunc
    @nogil
    def _send(self, bucket: Int, in_logs: bint) -> Void:
        """Scale a message by a power of two, which is exact. A root without variables becomes one."""
        message: Row = address(self.messages[self.message_starts[bucket]])
        count, scale, log_scale = self.cells[bucket], 1.0, 0.0
        self.tiny_message[bucket] = self.stale[bucket] = False
        if not in_logs:
            total = _total(message, count)
            if total == 0:
                log_scale = -INFINITY
            elif count == 1:
                scale, log_scale, message[0] = 1 / total, log(total), 1.0
            elif not LOW <= total <= HIGH:
                scale, log_scale = ldexp(1.0, -ilogb(total)), ilogb(total) * LN2
                for t in range(count):
                    message[t] *= scale
                in_logs = fetestexcept(FE_UNDERFLOW | FE_OVERFLOW) != 0
        self.scales[bucket], self.log_scales[bucket] = scale, log_scale
        if in_logs:
            self._collect(bucket, 0, -1, True)
            self._scale_logs(bucket)

    @cfunc
    @nogil
    def _scale_logs(self, bucket: Int) -> Void:
        """Divide a message in logs by its largest cell, and store plainly each cell that a float can hold."""
        message: Row = address(self.messages[self.message_starts[bucket]])
        self.tiny_message[bucket] = self.stale[bucket] = False
        peak = -INFINITY
        for t in range(self.cells[bucket]):
            peak = max(peak, message[t])
        for t in range(self.cells[bucket]):
            cell = message[t] - peak if message[t] > -INFINITY else -INFINITY
            message[t] = cell if -INFINITY < cell < _LOG_TINY else exp(cell)
            self.tiny_message[bucket] |= message[t] < 0
        feclearexcept(FE_UNDERFLOW | FE_OVERFLOW)
        self.scales[bucket], self.log_scales[bucket] = 0.0, peak

    def log_z(self) -> float:
        """Add up the log scales, carrying the rounding error along (Neumaier, 1974)."""
        total = lost = 0.0
        for bucket in range(len(self.log_scales)):
            term = self.log_scales[bucket]
            if term == -INFINITY:
                return term
            new = total + term
            lost += (total - new) + term if fabs(total) >= fabs(term) else (term - new) + total
            total = new
        return total + lost

    def clear(self) -> None:
        """Prepare for a reverse pass."""
        _fill(address(self.beliefs[0]), len(self.beliefs), 0.0)
        _fill(address(self.gradients[0]), len(self.gradients), 0.0)
        _fill(address(self.log_gradients[0]), len(self.log_gradients), -INFINITY)

    def backward(self, first: Int, end: Int, seed_starts: IntView, log_seeds: FloatView) -> None:
        """Pass the adjoints down through some buckets, from the last to the first."""
        with nogil:
            for bucket in range(end - 1, first - 1, -1):
                if self.needed[bucket]:
                    logs = self._receive(bucket, seed_starts, log_seeds)
                    self._distribute(bucket, 0, -1, logs)
                    if logs:
                        self._settle_children(bucket)

    def receive(self, bucket: Int, seed_starts: IntView, log_seeds: FloatView) -> bint:
        """Prepare one bucket's reverse step, and say whether it has to run in logs."""
        with nogil:
            logs = self._receive(bucket, seed_starts, log_seeds)
        return logs

    def distribute(self, bucket: Int, first: Int, end: Int, logs: bint) -> None:
        """Do that step for a part of the message."""
        with nogil:
            self._distribute(bucket, first, end, logs)
            if logs:
                self._settle_children(bucket)

    @cfunc
    @nogil
    def _receive(self, bucket: Int, seed_starts: IntView, log_seeds: FloatView) -> bint:
        adjoint: Row = address(self.adjoints[self.adjoint_starts[bucket]])
        count = self.cells[bucket]
        if self.parent[bucket] < 0:
            start = seed_starts[bucket] if len(seed_starts) else -1
            for t in range(count):
                adjoint[t] = log_seeds[start + t] if start >= 0 else 0.0
            self._settle(bucket)
        scale = self.scales[bucket]
        logs: bint = (
            self.log_adjoint[bucket] or not scale > 0 or not _total(adjoint, count) * scale < MAX_ADJOINT
        )
        if logs and not self.log_adjoint[bucket]:
            for t in range(count):
                adjoint[t] = log(adjoint[t])
        first = self.operand_bounds[bucket]
        for operand in range(first, first + self.shapes[self.shape_starts[self.kind[bucket]] + INPUTS]):
            child = ~self.source[operand]
            if child >= 0 and self.needed[child]:
                self.log_adjoint[child] = logs
                _fill(
                    address(self.adjoints[self.adjoint_starts[child]]),
                    self.cells[child],
                    -INFINITY if logs else 0.0,
                )
        return logs

    @cfunc
    @nogil
    def _settle_children(self, bucket: Int) -> Void:
        for operand in range(self.operand_bounds[bucket], self.operand_bounds[bucket + 1]):
            if self.source[operand] < 0 and self.needed[~self.source[operand]]:
                self._settle(~self.source[operand])

    @cfunc
    @nogil
    def _settle(self, bucket: Int) -> Void:
        """Turn an adjoint from logs into plain numbers, unless it is too large. What underflows is lost to
        no posterior, since that is the adjoint times a message of at most about one."""
        adjoint: Row = address(self.adjoints[self.adjoint_starts[bucket]])
        peak = -INFINITY
        for t in range(self.cells[bucket]):
            peak = max(peak, adjoint[t])
        self.log_adjoint[bucket] = peak > LOG_MAX_ADJOINT
        if peak <= LOG_MAX_ADJOINT:
            for t in range(self.cells[bucket]):
                adjoint[t] = exp(adjoint[t])

    @cfunc
    @inline
    @nogil
    def _adjoint_of(self, source: Int, stride: Int, logs: bint) -> Row:
        """Return where an input's derivative goes. `stride` is along the axis that threads split."""
        if source >= 0:
            start = self.view_starts[source]
            return address(self.log_gradients[start]) if logs else address(self.gradients[start])
        start = self.adjoint_starts[~source]
        return address(self.spare[start]) if self.is_twin and not stride else address(self.adjoints[start])

    @cfunc
    @nogil
    def _distribute(self, bucket: Int, first: Int, end: Int, logs: bint) -> Void:
        kind, sources = self.kind[bucket], self.operand_bounds[bucket]
        shape: IntRow = address(self.shapes[self.shape_starts[kind]])
        terms, inputs, outputs = self.inner_terms[kind], shape[INPUTS], shape[OUTPUTS]
        width = min(self.cells[bucket], terms)
        # Row i of `before` is the product of inputs 0 to i. `after` is g · s times the later ones.
        after: Row = address(self.rows[0])
        derivative, weights = after + terms, after + 2 * terms
        rows = after + 3 * terms
        before = rows + inputs * terms
        scale = self.scales[bucket]
        if logs:
            scale = -self.log_scales[bucket] if self.log_scales[bucket] > -INFINITY else 0.0
        if end < 0:
            end = self.cells[bucket] // width if self.inner_axis[kind] else 1
        for kept in range(first, end):
            adjoint: Row = address(self.adjoints[self.adjoint_starts[bucket] + kept * width])
            for t in range(width):
                weights[t] = adjoint[t] + scale if logs else adjoint[t] * scale
            for eliminated in range(self._outer_eliminated(kind)):
                self._locate(kind, kept, eliminated)
                for i in range(inputs):
                    cells: Row = self._input(self.source[sources + i]) + self.offsets[i]
                    _read(rows + i * terms, cells, self._projection(kind, i), terms, logs)
                    if i and (i + 1 < inputs or shape[OPERATOR]):
                        earlier = before + (i - 1) * terms if i > 1 else rows
                        _times(before + i * terms, earlier, rows + i * terms, terms, logs)
                if shape[OPERATOR]:
                    product = before + (inputs - 1) * terms if inputs > 1 else rows
                    self._choose(bucket, kept * width, width, terms, product, scale, logs)
                else:
                    for t in range(width):
                        after[t] = weights[t]
                    for t in range(width, terms):
                        after[t] = after[t - width]
                for i in range(inputs - 1, -1, -1):
                    source = self.source[sources + i]
                    if self.needed[~source] if source < 0 else len(self.wanted) and self.wanted[source]:
                        if i:
                            _times(
                                derivative, after, before + (i - 1) * terms if i > 1 else rows, terms, logs
                            )
                        stride = (
                            shape[SIZES + shape[AXES] * (1 + i) + shape[ELIMINATED]] if self.is_twin else 0
                        )
                        cells = self._adjoint_of(source, stride, logs) + self.offsets[i]
                        _add(cells, derivative if i else after, self._projection(kind, i), terms, logs)
                    if i or outputs:
                        _times(after, after, rows + i * terms, terms, logs)
                if outputs and logs:
                    for t in range(terms):
                        after[t] = exp(after[t])
                for i in range(inputs, inputs + outputs):
                    cells = address(
                        self.beliefs[self.view_starts[self.source[sources + i]] + self.offsets[i]]
                    )
                    _add(cells, after, self._projection(kind, i), terms, False)

    @cfunc
    @nogil
    def _choose(
        self, bucket: Int, first: Int, width: Int, terms: Int, product: Row, scale: float, logs: bint
    ) -> Void:
        """Give each cell's weight to its first term that is as good as the best. The others get none."""
        message: Row = address(self.messages[self.message_starts[bucket] + first])
        after: Row = address(self.rows[0])
        weights, nothing = after + 2 * terms, -INFINITY if logs else 0.0
        t: Int = 0
        while t < terms:
            for cell in range(width):
                after[t] = nothing
                if weights[cell] != nothing and _is_best(product[t], scale, message[cell], logs):
                    after[t], weights[cell] = weights[cell], nothing
                t += 1
