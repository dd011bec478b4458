"""The compiled loops that draw many worlds side by side: sequential Monte Carlo, and then Gibbs sampling.

Variables are drawn against the order of elimination, each from the product of its factors and of the relaxed
problem's messages to it. Dividing by the messages that it sends corrects the particle's weight, so any
messages will do, and exact ones leave all weights equal (Lindsten, Helske and Vihola, 2018).
"""

import numpy as np
from cython import address, bint, cast, cclass, cfunc, final, inline, nogil
from cython.cimports.buffers import Bits, FloatView, Int, IntRow, IntView, Row, Void
from cython.cimports.libc.math import INFINITY, exp, log
from cython.cimports.prmkb.base.number_kernels import uniform_at

from prmkb.base.array_types import Floats, Ints
from prmkb.graph.factors import Scopes, Views


@final
@cclass
class Particles:
    """Variables are numbered by rank. Arrays by variable and particle have a row for each variable."""

    # The tables, in logs.
    sizes: IntView
    bounds: IntView
    variable: IntView
    starts: IntView
    strides: IntView
    log_values: FloatView
    # The particles.
    count: Int
    states: IntView
    log_weights: FloatView
    lineage: IntView
    seed: Bits
    drawn: Bits
    power: float  # to which the tables are raised
    # Rows of work.
    table: FloatView
    totals: FloatView
    peaks: FloatView
    cell: IntView
    copy: IntView

    def __init__(self, views: Views, log_values: Floats, count: Int, seed: Bits) -> None:
        self.sizes, self.bounds, self.variable = views.sizes, views.scopes.bounds, views.scopes.variable
        self.starts, self.strides, self.log_values = views.starts, views.strides, log_values
        self.count, self.seed, self.states = count, seed, np.zeros(count * len(views.sizes), np.int64)
        self.power, self.table = 1.0, np.empty(count * np.max(views.sizes, initial=1))
        self.log_weights, self.totals, self.peaks = np.empty((3, count))
        self.lineage, self.cell, self.copy = np.empty((3, count), np.int64)

    def worlds(self) -> Ints:
        return np.asarray(self.states).reshape(len(self.sizes), self.count)

    def draw(self, opens: IntView, meeting: Scopes, sent: Scopes, longest: Int) -> tuple[Floats, Ints]:
        """Draw each component, whose variables are those from opens[k] to opens[k + 1].

        `meeting` lists for each variable the tables of which it is the first, and `sent` its messages.
        Return each component's estimate of ln Z, and how many of its first particles have descendants. One
        with over `longest` variables is resampled only to replace impossible particles.
        """
        log_z: FloatView = np.zeros(len(opens) - 1)
        lineages: IntView = np.zeros(len(opens) - 1, np.int64)
        meeting_bounds: IntView = meeting.bounds
        meeting_table: IntView = meeting.variable
        sent_bounds: IntView = sent.bounds
        sent_table: IntView = sent.variable
        with nogil:
            for k in range(len(log_z)):
                first, end = opens[k], opens[k + 1]
                for p in range(self.count):
                    self.log_weights[p], self.lineage[p] = 0.0, p
                for v in range(end - 1, first - 1, -1):
                    self._weigh(v, meeting_table, meeting_bounds[v], meeting_bounds[v + 1])
                    self._choose(v, False)
                    for p in range(self.count):
                        self.log_weights[p] += self.peaks[p] + log(self.totals[p])
                    for i in range(sent_bounds[v], sent_bounds[v + 1]):
                        self._locate(sent_table[i], -1)
                        for p in range(self.count):
                            if self.log_weights[p] > -INFINITY:
                                self.log_weights[p] -= self.log_values[self.cell[p]]
                    if end - first <= longest or v == first:
                        log_z[k] += self._resample(v, end, v == first, end - first > longest)
                    if log_z[k] == -INFINITY:
                        break
                for p in range(self.count):
                    lineages[k] += not p or self.lineage[p] != self.lineage[p - 1]
        return np.asarray(log_z), np.asarray(lineages)

    def sweep(
        self, around: Scopes, sweeps: Int, marginals: FloatView, freedom: FloatView, greedy: bint
    ) -> None:
        """Draw each variable given all others, from the tables `around` it, or if `greedy` take the best.

        Add each conditional to `marginals`, and to `freedom` the share of them that allow several states.
        """
        bounds: IntView = around.bounds
        tables: IntView = around.variable
        with nogil:
            for _ in range(sweeps):
                at: Int = 0
                for v in range(len(self.sizes)):
                    self._weigh(v, tables, bounds[v], bounds[v + 1])
                    self._choose(v, greedy)
                    free: Int = 0
                    for p in range(self.count):
                        free += self.totals[p] > 1
                        self.totals[p] = 1 / self.totals[p] if self.totals[p] else 0.0
                    for x in range(self.sizes[v]):
                        mass = 0.0
                        for p in range(self.count):
                            mass += self.table[x * self.count + p] * self.totals[p]
                        marginals[at + x] += mass
                    freedom[v], at = freedom[v] + free / cast(float, self.count), at + self.sizes[v]

    def sharpen(self, power: float, opens: IntView, logs: FloatView, longest: Int) -> Floats:
        """Go on to a higher power, given `log_products` by component. Return what that adds to each ln Z."""
        log_z: FloatView = np.empty(len(opens) - 1)
        with nogil:
            for k in range(len(log_z)):
                for p in range(self.count):
                    self.log_weights[p] = (power - self.power) * logs[k * self.count + p]
                log_z[k] = self._resample(opens[k], opens[k + 1], True, opens[k + 1] - opens[k] > longest)
        self.power = power
        return np.asarray(log_z)

    def log_products(self, group: IntView, groups: Int) -> Floats:
        """Return the product of the first tables at each particle, with a row for each `group` of them."""
        logs: FloatView = np.zeros(groups * self.count)
        with nogil:
            for table in range(len(group)):
                self._locate(table, -1)
                for p in range(self.count):
                    logs[group[table] * self.count + p] += self.log_values[self.cell[p]]
        return np.asarray(logs).reshape(groups, self.count)

    @cfunc
    @inline
    @nogil
    def _uniform(self) -> float:
        self.drawn += 1
        return uniform_at(self.seed, self.drawn)

    @cfunc
    @inline
    @nogil
    def _locate(self, table: Int, v: Int) -> Int:
        """Find each particle's cell of a table, with `v` in its first state. Return the stride of `v`."""
        cell: IntRow = address(self.cell[0])
        own: Int = 0
        count, start = self.count, self.starts[table]
        for p in range(count):
            cell[p] = start
        for i in range(self.bounds[table], self.bounds[table + 1]):
            stride = self.strides[i]
            if self.variable[i] == v:
                own += stride
            else:
                states: IntRow = address(self.states[self.variable[i] * count])
                for p in range(count):
                    cell[p] += stride * states[p]
        return own

    @cfunc
    @nogil
    def _weigh(self, v: Int, tables: IntView, first: Int, end: Int) -> Void:
        """Multiply some tables for each state of `v`. Leave the product over its peak, and its total."""
        count, size = self.count, self.sizes[v]
        table: Row = address(self.table[0])
        cell: IntRow = address(self.cell[0])
        for t in range(size * count):
            table[t] = 0.0
        for i in range(first, end):
            stride = self._locate(tables[i], v)
            for x in range(size):
                logs: Row = address(self.log_values[0]) + x * stride
                for p in range(count):
                    table[x * count + p] += logs[cell[p]]
        for p in range(count):
            peak, total = -1e300, 0.0
            for x in range(size):
                peak = max(peak, table[x * count + p])
            for x in range(size):
                below = (table[x * count + p] - peak) * self.power
                table[x * count + p] = 1.0 if below == 0 else exp(below) if below > -700 else 0.0
                total += table[x * count + p]
            self.peaks[p], self.totals[p] = peak, total

    @cfunc
    @nogil
    def _choose(self, v: Int, greedy: bint) -> Void:
        count, size = self.count, self.sizes[v]
        for p in range(count):
            state: Int = 0
            if greedy:
                while state + 1 < size and self.table[state * count + p] < 1:
                    state += 1
            else:
                left = self._uniform() * self.totals[p]
                for x in range(size - 1):
                    left -= self.table[x * count + p]
                    state += left >= 0
            self.states[v * count + p] = state

    @cfunc
    @nogil
    def _resample(self, first: Int, end: Int, always: bint, evenly: bint) -> float:
        """If the weights are uneven, copy particles in proportion. Return the log of the mean taken out."""
        count, peak, total, squares, living = self.count, -1e300, 0.0, 0.0, 0.0
        for p in range(count):
            peak = max(peak, self.log_weights[p])
        for p in range(count):
            weight = exp(self.log_weights[p] - peak)
            total, squares = total + weight, squares + weight * weight
            self.totals[p] = self.log_weights[p] > -INFINITY if evenly else weight
            living += self.totals[p]
        if not total:
            return -INFINITY
        if not always and 2 * total * total > count * squares:
            return 0.0
        ancestor: Int = 0
        reach, start = self.totals[0], self._uniform()
        for p in range(count):
            while ancestor + 1 < count and reach <= (start + p) * living / count:
                ancestor += 1
                reach += self.totals[ancestor]
            self.cell[p], self.log_weights[p] = ancestor, 0.0
        for v in range(first, end + 1):
            row: IntRow = address(self.states[v * count]) if v < end else address(self.lineage[0])
            for p in range(count):
                self.copy[p] = row[self.cell[p]]
            for p in range(count):
                row[p] = self.copy[p]
        return peak + log(total / count)
