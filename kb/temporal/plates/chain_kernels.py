"""The compiled loops that take each member of a plate through many steps (the forward-backward algorithm).

    alpha_t(s, j) = Σ_i alpha_t-1(s, i) · M_t(s, i, j)        beta_t-1(s, i) = Σ_j M_t(s, i, j) · beta_t(s, j)

where s is the static part of the interface, and i and j are the rest before and after a step. With Z_t the
sum of alpha_t-1 · M_t · beta_t, those terms over Z_t are the posterior of (s, i, j), and alpha_t-1 · beta_t /
Z_t is d ln Z / d M_t.

A *position* is one step of one member. A member runs in plain numbers, scaled by powers of two. If one of
them leaves the range of floats, that member runs the same loops again in logs.

A position may have an *emission* e(s, j), by which its matrix is multiplied. Measurements soon make a state
too unlikely for a float. So with emissions, a run that looks back raises whatever is not zero to at least
FLOOR. That adds about FLOOR / Z_t to Z for each cell, as a share of it, so a Z_t near FLOOR calls for logs.
"""

import numpy as np
from cython import address, bint, cclass, cfunc, declare, double, final, inline, nogil
from cython.cimports.buffers import (
    FE_OVERFLOW,
    FE_UNDERFLOW,
    BoolView,
    FloatView,
    Int,
    IntView,
    Row,
    Void,
    feclearexcept,
    fetestexcept,
)
from cython.cimports.libc.math import INFINITY, exp, ilogb, ldexp, log
from cython.cimports.prmkb.base.number_kernels import log_add

from prmkb.base.array_types import Floats, Ints

LN2 = declare(double, 0.6931471805599453)
LOW, HIGH = declare(double, 2.0**-40), declare(double, 2.0**16)  # a message that sums to within these is left
LEAST_Z = declare(double, 1e-200)  # dividing by less could overflow
FLOOR, LEAST_FLOORED_Z = declare(double, 1e-140), declare(double, 1e-110)
NONE = declare(Int, -1)


@cfunc
@inline
@nogil
def _times(a: float, b: float, logs: bint) -> float:
    return a + b if logs else a * b


@cfunc
@inline
@nogil
def _over(a: float, b: float, logs: bint) -> float:
    return a - b if logs else a / b


@cfunc
@inline
@nogil
def _plus(a: float, b: float, logs: bint) -> float:
    return log_add(a, b) if logs else a + b


@cfunc
@inline
@nogil
def _rescale(message: Row, cells: Int, total: float, logs: bint) -> float:
    """Bring a message with this `total` near one, and return ln of what it was divided by."""
    if logs and total > -INFINITY:
        for cell in range(cells):
            message[cell] -= total
        return total
    if logs or total == 0 or LOW <= total <= HIGH:
        return 0.0
    scale = ldexp(1.0, -ilogb(total))
    for cell in range(cells):
        message[cell] *= scale
    return ilogb(total) * LN2


@cfunc
@inline
@nogil
def _raise_to_floor(message: Row, cells: Int) -> Void:
    for cell in range(cells):
        weight = message[cell]
        message[cell] = max(weight, FLOOR) if weight > 0 else 0.0


def emissions_from(logs: FloatView, cells: Int) -> tuple[float, Floats]:
    """Subtract from each run of so many `cells` its largest. Return the sum of those, and the emissions as
    plain numbers, none of which is much below FLOOR."""
    raised: FloatView = np.empty(len(logs))
    total, least = 0.0, log(FLOOR) - 1
    with nogil:
        for point in range(len(logs) // cells):
            own: Row = address(logs[point * cells])
            peak = own[0]
            for cell in range(cells):
                peak = max(peak, own[cell])
            total += peak
            for cell in range(cells):
                own[cell] -= peak
                raised[point * cells + cell] = max(own[cell], least)
    return total, np.exp(raised, out=np.asarray(raised))


def needs_after(
    bounds: IntView, reading: IntView, own: IntView, passed_on: IntView, following: IntView
) -> Ints:
    """Return for each position the interface variables that its later steps need, as a bit for each.

    Before a position with `reading` r, own[r] are needed, and passed_on[r, k] if variable k is needed after
    it. `following` has what each member needs after its last position, and is changed to what it needs before
    its first.
    """
    needs: IntView = np.empty(len(reading), np.int64)
    width: Int = len(passed_on) // len(own)
    with nogil:
        for member in range(len(following)):
            after = following[member]
            for position in range(bounds[member + 1] - 1, bounds[member] - 1, -1):
                needs[position], before = after, own[reading[position]]
                for k in range(width):
                    before |= passed_on[reading[position] * width + k] if after >> k & 1 else 0
                after = before
            following[member] = after
    return np.asarray(needs)


@final
@cclass
class Chains:
    """The members of a plate over some steps. Messages come and go in logs, with a row for each member."""

    statics: Int  # the values of s
    width: Int  # those of i, and of j
    cells: Int
    joint: Int
    # By member.
    bounds: IntView  # of its positions
    origin: IntView  # the position of its step 0, if it had one here
    log_alpha: FloatView
    log_beta: FloatView
    log_z: FloatView
    # By position.
    kind: IntView
    first_row: IntView
    point: IntView  # among the emissions, or NONE. It is empty if there are none
    # By point, and cell of the interface after its step.
    emissions: FloatView
    log_emissions: FloatView
    point_posteriors: FloatView
    # By kind of step. Each matrix was divided by its largest cell.
    matrices: FloatView
    log_matrices: FloatView
    log_peaks: FloatView
    tiny: BoolView  # whether it has a cell that only its log can hold
    conditionals: FloatView  # P(state | s, i, j), for the states of the outputs that are not in the interface
    adjoints: FloatView
    log_adjoints: FloatView
    # By row of the request.
    next_row: IntView
    row_local: IntView
    row_starts: IntView
    beliefs: FloatView
    # By local variable.
    stride: IntView  # in a message, or zero if it is not in the interface
    first_state: IntView  # among the conditionals
    states: Int  # of the conditionals of one kind
    # The member at hand: its messages before its first step and after each, and each Z_t.
    alphas: FloatView
    betas: FloatView
    totals: FloatView
    posterior: FloatView
    horizon: Int
    is_floored: bint

    def __init__(
        self, statics: Int, width: Int, bounds: Ints, origin: Ints, kind: Ints, log_alpha: Floats
    ) -> None:
        """`log_alpha` is changed to the forward messages after these steps."""
        self.statics, self.width = statics, width
        self.cells, self.joint = statics * width, statics * width * width
        self.bounds, self.origin, self.kind, self.log_alpha = bounds, origin, kind, log_alpha.reshape(-1)
        longest = np.diff(bounds).max() + 1
        self.alphas, self.betas = np.empty((2, longest * self.cells))
        self.totals, self.posterior = np.empty(longest), np.empty(self.joint)
        self.log_z, self.log_beta = np.zeros(len(origin)), np.zeros(0)
        self.point, self.is_floored = np.zeros(0, np.int64), False

    def look_back(self, log_beta: Floats, horizon: Int) -> None:
        """Have each run go back too. No step sees evidence after both itself and the `horizon`. `log_beta` is
        changed to the backward messages before these steps."""
        self.log_beta, self.horizon = log_beta.reshape(-1), horizon
        self.first_row = np.full(len(self.kind), NONE)

    def weigh(self, point: IntView, plain: Floats, logs: Floats, posteriors: Floats) -> None:
        """Take the emissions, after any `look_back`. That fills the `posteriors` of the points."""
        self.point, self.is_floored = point, len(self.log_beta) > 0
        self.emissions, self.log_emissions = plain.reshape(-1), logs.reshape(-1)
        self.point_posteriors = posteriors.reshape(-1)

    def ask(self, rows: IntView, member: IntView, step: IntView, local: IntView, starts: IntView) -> None:
        """Take some `rows` of the request. The other arrays have an entry for every row of it."""
        self.row_local, self.row_starts, self.next_row = local, starts, np.empty(len(local), np.int64)
        with nogil:
            for k in range(len(rows)):
                row = rows[k]
                position = self.origin[member[row]] + step[row]
                if self.bounds[member[row]] <= position < self.bounds[member[row] + 1]:
                    self.next_row[row], self.first_row[position] = self.first_row[position], row

    def write_to(self, beliefs: FloatView, stride: IntView, first_state: IntView, states: Int) -> None:
        self.beliefs, self.stride, self.first_state, self.states = beliefs, stride, first_state, states

    def load(
        self, matrices: Floats, logs: Floats, peaks: Floats, tiny: BoolView, conditionals: Floats
    ) -> None:
        """Take the tables of the kinds of step that the next run meets."""
        self.matrices, self.log_matrices, self.log_peaks = matrices.reshape(-1), logs.reshape(-1), peaks
        self.tiny, self.conditionals = tiny, conditionals.reshape(-1)

    def run(self, first: Int, end: Int, adjoints: Floats, log_adjoints: Floats) -> None:
        """Take some members through their steps. Unless the two are empty, d ln Z / dM of each kind is added
        to its `adjoints`, or for a member that runs in logs to its `log_adjoints`."""
        self.adjoints, self.log_adjoints = adjoints.reshape(-1), log_adjoints.reshape(-1)
        with nogil:
            for member in range(first, end):
                if self.bounds[member] < self.bounds[member + 1] and not self._run_plain(member):
                    self._run_in_logs(member)

    def log_totals(self) -> Floats:
        """Return ln P(evidence of these steps | earlier evidence) of each member."""
        return np.asarray(self.log_z)

    @cfunc
    @nogil
    def _run_plain(self, member: Int) -> bint:
        """Run a member in plain numbers, or leave no trace and say that they do not suffice."""
        feclearexcept(FE_UNDERFLOW | FE_OVERFLOW)
        if not self._forward(member, False) or (len(self.log_beta) and not self._backward(member, False)):
            return False
        if fetestexcept(FE_UNDERFLOW | FE_OVERFLOW):
            return False
        self._finish(member, False)
        return True

    @cfunc
    @nogil
    def _run_in_logs(self, member: Int) -> Void:
        self._forward(member, True)
        if len(self.log_beta):
            self._backward(member, True)
        self._finish(member, True)

    @cfunc
    @inline
    @nogil
    def _matrix(self, kind: Int, logs: bint) -> Row:
        return (
            address(self.log_matrices[kind * self.joint])
            if logs
            else address(self.matrices[kind * self.joint])
        )

    @cfunc
    @inline
    @nogil
    def _emission(self, point: Int, logs: bint) -> Row:
        start = point * self.cells
        return address(self.log_emissions[start]) if logs else address(self.emissions[start])

    @cfunc
    @inline
    @nogil
    def _plain(self, log_weight: float) -> float:
        """Return the cell of a message that came in logs."""
        return FLOOR if self.is_floored and -INFINITY < log_weight < log(FLOOR) else exp(log_weight)

    @cfunc
    @inline
    @nogil
    def _forward(self, member: Int, logs: bint) -> bint:
        """Fill `alphas`, and the member's ln Z. Give up at a matrix that needs logs."""
        width, cells, zero = self.width, self.cells, -INFINITY if logs else 0.0
        before: Row = address(self.alphas[0])
        for cell in range(cells):
            before[cell] = self.log_alpha[member * cells + cell]
            before[cell] = before[cell] if logs else self._plain(before[cell])
        log_z = 0.0
        for position in range(self.bounds[member], self.bounds[member + 1]):
            kind = self.kind[position]
            if self.tiny[kind] and not logs:
                return False
            matrix, after, total = self._matrix(kind, logs), before + cells, zero
            for s in range(self.statics):
                for j in range(width):
                    weight = zero
                    for i in range(width):
                        weight = _plus(weight, _times(before[i], matrix[i * width + j], logs), logs)
                    after[s * width + j], total = weight, _plus(total, weight, logs)
                before, matrix = before + width, matrix + width * width
            if len(self.point) and self.point[position] != NONE:
                emission, total = self._emission(self.point[position], logs), zero
                for cell in range(cells):
                    if not logs and not self.is_floored and emission[cell] < FLOOR:
                        return False
                    after[cell] = _times(after[cell], emission[cell], logs)
                    total = _plus(total, after[cell], logs)
            log_z += self.log_peaks[kind] + _rescale(after, cells, total, logs)
            if self.is_floored and not logs:
                _raise_to_floor(after, cells)
        self.log_z[member] = log_z
        return True

    @cfunc
    @inline
    @nogil
    def _backward(self, member: Int, logs: bint) -> bint:
        """Fill `betas` and `totals`. Give up at a total that needs logs."""
        width, cells, zero = self.width, self.cells, -INFINITY if logs else 0.0
        first, steps = self.bounds[member], self.bounds[member + 1] - self.bounds[member]
        after: Row = address(self.betas[steps * cells])
        for cell in range(cells):
            after[cell] = self.log_beta[member * cells + cell]
            after[cell] = after[cell] if logs else self._plain(after[cell])
        for t in range(steps - 1, -1, -1):
            after = address(self.betas[(t + 1) * cells])
            if first + t - self.origin[member] >= self.horizon:
                for cell in range(cells):
                    after[cell] = 0.0 if logs else 1.0
            if len(self.point) and self.point[first + t] != NONE:
                self._emit_back(t, self.point[first + t], logs)
            alpha: Row = address(self.alphas[t * cells])
            matrix, before, z, total = self._matrix(self.kind[first + t], logs), after - cells, zero, zero
            for s in range(self.statics):
                for i in range(s * width, (s + 1) * width):
                    weight = zero
                    for j in range(width):
                        weight = _plus(weight, _times(matrix[j], after[j], logs), logs)
                    before[i], total = weight, _plus(total, weight, logs)
                    z, matrix = _plus(z, _times(alpha[i], weight, logs), logs), matrix + width
                after += width
            if not logs and 0 < z < (LEAST_FLOORED_Z if self.is_floored else LEAST_Z):
                return False
            self.totals[t] = z
            _rescale(before, cells, total, logs)
            if self.is_floored and not logs:
                _raise_to_floor(before, cells)
        return True

    @cfunc
    @inline
    @nogil
    def _emit_back(self, t: Int, point: Int, logs: bint) -> Void:
        """Write the posterior of the interface after a step, and multiply its beta by the emission."""
        cells, emission, total = self.cells, self._emission(point, logs), -INFINITY if logs else 0.0
        alpha: Row = address(self.alphas[(t + 1) * cells])
        beta: Row = address(self.betas[(t + 1) * cells])
        posterior: Row = address(self.point_posteriors[point * cells])
        for cell in range(cells):
            posterior[cell] = _times(alpha[cell], beta[cell], logs)
            total = _plus(total, posterior[cell], logs)
            beta[cell] = _times(beta[cell], emission[cell], logs)
        if not logs:
            _raise_to_floor(beta, cells)
        share = _over(0.0 if logs else 1.0, total, logs)
        for cell in range(cells):
            posterior[cell] = exp(posterior[cell] + share) if logs else posterior[cell] * share

    @cfunc
    @inline
    @nogil
    def _finish(self, member: Int, logs: bint) -> Void:
        """Write the member's answers and derivatives, and its messages at both ends."""
        cells, zero = self.cells, -INFINITY if logs else 0.0
        first, steps = self.bounds[member], self.bounds[member + 1] - self.bounds[member]
        if len(self.log_beta):
            for t in range(steps):
                if self.totals[t] > zero and len(self.adjoints):
                    self._add_adjoint(t, self.kind[first + t], logs)
                if self.totals[t] > zero and self.first_row[first + t] != NONE:
                    self._find_posterior(t, self.kind[first + t], logs)
                    self._answer(first + t)
            for cell in range(cells):
                self.log_beta[member * cells + cell] = self.betas[cell] if logs else log(self.betas[cell])
        last: Row = address(self.alphas[steps * cells])
        total = zero
        for cell in range(cells):
            total = _plus(total, last[cell], logs)
        log_total = total if logs else log(total)
        self.log_z[member] += log_total
        for cell in range(cells):
            log_weight = last[cell] if logs else log(last[cell])
            self.log_alpha[member * cells + cell] = log_weight - log_total if total > zero else -INFINITY

    @cfunc
    @inline
    @nogil
    def _add_adjoint(self, t: Int, kind: Int, logs: bint) -> Void:
        width, start = self.width, kind * self.joint
        adjoint: Row = address(self.log_adjoints[start]) if logs else address(self.adjoints[start])
        alpha: Row = address(self.alphas[t * self.cells])
        beta: Row = address(self.betas[(t + 1) * self.cells])
        share = _over(0.0 if logs else 1.0, self.totals[t], logs)
        for s in range(self.statics):
            for i in range(s * width, (s + 1) * width):
                weight = _times(alpha[i], share, logs)
                for j in range(width):
                    adjoint[j] = _plus(adjoint[j], _times(weight, beta[j], logs), logs)
                adjoint += width
            beta += width

    @cfunc
    @inline
    @nogil
    def _find_posterior(self, t: Int, kind: Int, logs: bint) -> Void:
        """Fill `posterior` with P(s, i, j | evidence), in plain numbers."""
        width, matrix = self.width, self._matrix(kind, logs)
        posterior: Row = address(self.posterior[0])
        alpha: Row = address(self.alphas[t * self.cells])
        beta: Row = address(self.betas[(t + 1) * self.cells])
        share = _over(0.0 if logs else 1.0, self.totals[t], logs)
        for s in range(self.statics):
            for i in range(s * width, (s + 1) * width):
                weight = _times(alpha[i], share, logs)
                for j in range(width):
                    posterior[j] = exp(weight + matrix[j] + beta[j]) if logs else weight * beta[j] * matrix[j]
                posterior, matrix = posterior + width, matrix + width
            beta += width

    @cfunc
    @inline
    @nogil
    def _answer(self, position: Int) -> Void:
        """Write the marginal of each row that asks about a position."""
        row = self.first_row[position]
        while row != NONE:
            local, size = self.row_local[row], self.row_starts[row + 1] - self.row_starts[row]
            belief: Row = address(self.beliefs[self.row_starts[row]])
            if self.stride[local]:
                self._sum_onto(belief, size, self.stride[local])
            else:
                start = (self.kind[position] * self.states + self.first_state[local]) * self.joint
                for state in range(size):
                    prob = 0.0
                    for cell in range(self.joint):
                        prob += self.posterior[cell] * self.conditionals[start + state * self.joint + cell]
                    belief[state] = prob
            row = self.next_row[row]

    @cfunc
    @inline
    @nogil
    def _sum_onto(self, belief: Row, size: Int, stride: Int) -> Void:
        """Add `posterior` up by the states of a variable of the interface after the step."""
        width = self.width
        state: Int = 0
        run: Int = 0
        for s in range(self.statics):
            posterior: Row = address(self.posterior[s * width * width])
            for j in range(width):
                prob = 0.0
                for i in range(width):
                    prob += posterior[i * width + j]
                belief[state] += prob
                run += 1
                if run == stride:
                    run, state = 0, state + 1 if state + 1 < size else 0
