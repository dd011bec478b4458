"""The compiled loops that convolve tables of counts.

All tables are logs. A factor over pairs tilts a count's tails exponentially, so each cell must be right to
its own last digits, however small it is; an FFT is right only to those of the largest. So every sum takes two
passes: one finds its largest term, and one adds the terms that are within e^40 of it.
"""

import numpy as np
from cython import address, bint, cclass, cfunc, declare, double, final, inline, nogil
from cython.cimports.buffers import FloatView, Int, IntRow, IntView, Row, Void
from cython.cimports.libc.math import INFINITY, exp, log

from prmkb.base.array_types import Floats, Ints

NEGLIGIBLE = declare(double, -40.0)


@final
@cclass
class Joins:
    """Each join makes a node's table from two others: c[r, outcomes[code(a) + code(b)]] ⊕= left[r, a] ·
    right[r, b].

    The tables lie in one buffer. A join is a row of numbers: its left node, its right one and its own; its
    rows; whether ⊕ is a maximum; and where in `index` the codes of the two sides and the outcomes start.
    """

    joins: IntView
    starts: IntView
    cells: IntView
    index: IntView
    sums: FloatView
    left: Int
    right: Int
    node: Int
    rows: Int
    maximise: bint
    left_codes: IntRow
    right_codes: IntRow
    outcomes: IntRow

    def __init__(self, joins: Ints, starts: Ints, cells: Ints, index: Ints) -> None:
        """`starts` and `cells` say where each node's table is, and how long each of its rows."""
        self.joins, self.starts, self.cells, self.index = joins.reshape(-1), starts, cells, index
        self.sums = np.empty(cells.max(initial=1))

    @cfunc
    @inline
    @nogil
    def _open(self, number: Int) -> Void:
        join: IntRow = address(self.joins[8 * number])
        self.left, self.right, self.node, self.rows, self.maximise = (
            join[0],
            join[1],
            join[2],
            join[3],
            join[4],
        )
        self.left_codes, self.right_codes = address(self.index[join[5]]), address(self.index[join[6]])
        self.outcomes = address(self.index[join[7]])

    @cfunc
    @inline
    @nogil
    def _row(self, tables: Row, node: Int, row: Int) -> Row:
        return address(tables[self.starts[node] + row * self.cells[node]])

    def forward(self, tables: FloatView, first: Int, end: Int) -> None:
        with nogil:
            for number in range(first, end):
                self._open(number)
                for row in range(self.rows):
                    self._convolve(address(tables[0]), row)

    @cfunc
    @nogil
    def _convolve(self, tables: Row, row: Int) -> Void:
        left, right = self._row(tables, self.left, row), self._row(tables, self.right, row)
        peaks, codes, width = self._row(tables, self.node, row), self.right_codes, self.cells[self.right]
        sums: Row = address(self.sums[0])
        for c in range(self.cells[self.node]):
            peaks[c], sums[c] = -INFINITY, 0.0
        for a in range(self.cells[self.left]):
            outcomes: IntRow = address(self.outcomes[self.left_codes[a]])
            value = left[a]
            for b in range(width if value > -INFINITY else 0):
                c = outcomes[codes[b]]
                peaks[c] = max(peaks[c], value + right[b])
        if not self.maximise:
            for a in range(self.cells[self.left]):
                outcomes = address(self.outcomes[self.left_codes[a]])
                value = left[a]
                for b in range(width if value > -INFINITY else 0):
                    c = outcomes[codes[b]]
                    if value + right[b] - peaks[c] > NEGLIGIBLE:
                        sums[c] += exp(value + right[b] - peaks[c])
            for c in range(self.cells[self.node]):
                peaks[c] += log(sums[c])

    def backward(self, tables: FloatView, adjoints: FloatView, first: Int, end: Int) -> None:
        """From d ln Z by the table of each node that is a sum, find d ln Z by those of its two sides."""
        with nogil:
            values: Row = address(tables[0])
            found: Row = address(adjoints[0])
            for number in range(end - 1, first - 1, -1):
                self._open(number)
                for row in range(0 if self.maximise else self.rows):
                    self._correlate(
                        values, found, row, self.left, self.left_codes, self.right, self.right_codes
                    )
                    self._correlate(
                        values, found, row, self.right, self.right_codes, self.left, self.left_codes
                    )

    @cfunc
    @nogil
    def _correlate(
        self, tables: Row, adjoints: Row, row: Int, side: Int, codes: IntRow, other: Int, others: IntRow
    ) -> Void:
        above, found = self._row(adjoints, self.node, row), self._row(adjoints, side, row)
        values = self._row(tables, other, row)
        terms: Row = address(self.sums[0])
        for a in range(self.cells[side]):
            outcomes: IntRow = address(self.outcomes[codes[a]])
            for b in range(self.cells[other]):
                terms[b] = above[outcomes[others[b]]] + values[b]
            found[a] = _log_sum(terms, self.cells[other])

    def descend(
        self, tables: FloatView, rows: IntView, cells: IntView, uniforms: FloatView, worlds: Int
    ) -> None:
        """Given each root's row and cell in each of some worlds, choose those of all other nodes.

        A sum draws the pair that it came from, with one of the `uniforms`. A maximum takes the first best.
        The arrays have the worlds of a node, or of a join, together. A row of -1 is left alone.
        """
        head: IntView = np.full(len(self.sums), -1)
        following: IntView = np.empty(worlds, np.int64)
        with nogil:
            for number in range(len(self.joins) // 8 - 1, -1, -1):
                self._open(number)
                at, to_left, to_right = self.node * worlds, self.left * worlds, self.right * worlds
                for first in range(worlds):
                    row = rows[at + first]
                    if row < 0 or rows[to_left + first] >= 0:
                        continue
                    for world in range(first, worlds):  # those on this row go together, listed by their cell
                        if rows[at + world] == row:
                            rows[to_left + world] = rows[to_right + world] = row
                            c = cells[at + world]
                            following[world], head[c], self.sums[c] = head[c], world, 0.0
                    left = self._row(address(tables[0]), self.left, row)
                    right = self._row(address(tables[0]), self.right, row)
                    whole = self._row(address(tables[0]), self.node, row)
                    for a in range(self.cells[self.left]):
                        for b in range(self.cells[self.right]):
                            c = self.outcomes[self.left_codes[a] + self.right_codes[b]]
                            if head[c] < 0:
                                continue
                            share = left[a] + right[b] - whole[c]
                            if share >= 0 if self.maximise else share > NEGLIGIBLE:
                                world = head[c]
                                while world >= 0:
                                    if self.sums[c] <= uniforms[number * worlds + world]:
                                        cells[to_left + world], cells[to_right + world] = a, b
                                    world = following[world]
                                self.sums[c] += exp(share)
                    for world in range(first, worlds):
                        head[cells[at + world]] = -1


@cfunc
@inline
@nogil
def _log_sum(terms: Row, count: Int) -> float:
    peak, total = -INFINITY, 0.0
    for k in range(count):
        peak = max(peak, terms[k])
    for k in range(count):
        if terms[k] - peak > NEGLIGIBLE:
            total += exp(terms[k] - peak)
    return peak + log(total)


def push(
    values: FloatView, row: IntView, target: IntView, table: Floats, targets: Int, maximise: bint
) -> Floats:
    """Return out[o, y] = ⊕ values[e] · table[row[e], y], over the entries e whose `target` is o."""
    width: Int = table.shape[1]
    cells: FloatView = table.reshape(-1)
    out = np.full(targets * width, -np.inf)
    peaks: FloatView = out
    sums: FloatView = np.zeros(0 if maximise else targets * width)
    with nogil:
        for adding in range(1 if maximise else 2):
            for e in range(len(values)):
                value = values[e]
                if value == -INFINITY:
                    continue
                source: Row = address(cells[row[e] * width])
                peak: Row = address(peaks[target[e] * width])
                if adding:
                    total: Row = address(sums[target[e] * width])
                    for y in range(width):
                        if value + source[y] - peak[y] > NEGLIGIBLE:
                            total[y] += exp(value + source[y] - peak[y])
                else:
                    for y in range(width):
                        peak[y] = max(peak[y], value + source[y])
        for y in range(len(sums)):
            peaks[y] += log(sums[y])
    return out.reshape(targets, width)


def pull(row: IntView, target: IntView, table: Floats, adjoints: Floats) -> Floats:
    """The adjoint of `push`: return Σ_y table[row[e], y] · adjoints[target[e], y] for each entry."""
    width: Int = table.shape[1]
    cells: FloatView = table.reshape(-1)
    above: FloatView = adjoints.reshape(-1)
    terms: FloatView = np.empty(width)
    found: FloatView = np.empty(len(row))
    with nogil:
        for e in range(len(row)):
            at, to = row[e] * width, target[e] * width
            for y in range(width):
                terms[y] = cells[at + y] + above[to + y]
            found[e] = _log_sum(address(terms[0]), width)
    return np.asarray(found)


def pooled(values: Floats, target: Ints, targets: int) -> Floats:
    """Return ln Σ exp(values) for each target, over the values that have it."""
    row = np.zeros(len(values), np.int64)
    return push(np.ascontiguousarray(values), row, target, np.zeros((1, 1)), targets, False)[:, 0]


def spread(
    table: Floats,
    before: IntView,
    counts: Ints,
    logs: Floats,
    every: Ints,
    values: Ints,
    factorials: FloatView,
    maximise: bint,
) -> None:
    """Add members to each row r of a `table`, which has the weight of each histogram of before[r] members.

    There are counts[r, i] new ones in state i, and each moves to j with the weight logs[r, i, j]. That is a
    convolution with a multinomial for each i. `every` has all histograms of the most members, and `values`
    their `place_values`. Under a maximum a weight is that of the best single way.
    """
    sources: Int = logs.shape[1]
    states: Int = logs.shape[2]
    width: Int = len(every)
    limit: Int = values.shape[1]
    members: IntView = counts.reshape(-1)
    moves: FloatView = logs.reshape(-1)
    histogram: IntView = every.reshape(-1)
    running: IntView = (every.cumsum(axis=1) - every[:, :1]).reshape(-1)
    place: IntView = np.append(np.zeros(limit, np.int64), values)
    cells: FloatView = table.reshape(-1)
    sums: FloatView = np.zeros(width)
    numbers: IntView = np.empty(2 * width, np.int64)
    weights: FloatView = np.empty(2 * width)
    rows: Int = len(counts)
    with nogil:
        for r in range(rows):
            peaks: Row = address(cells[r * width])
            placed: Int = before[r]
            for i in range(sources):
                count = members[r * sources + i]
                if not count:
                    continue
                old: Int = 0
                new: Int = width
                h: Int = 0
                while h < width and running[h * states + states - 1] <= placed:
                    if peaks[h] > -INFINITY:
                        numbers[old], weights[old], peaks[h], old = h, peaks[h], -INFINITY, old + 1
                    h += 1
                h, placed = 0, placed + count
                while h < width and running[h * states + states - 1] <= count:
                    value = 0.0 if maximise else factorials[count]
                    for j in range(states):
                        moved = histogram[h * states + j] if j else count - running[h * states + states - 1]
                        if moved:
                            value += moved * moves[(r * sources + i) * states + j]
                            value -= 0.0 if maximise else factorials[moved]
                    if value > -INFINITY:
                        numbers[new], weights[new], new = h, value, new + 1
                    h += 1
                for adding in range(1 if maximise else 2):
                    for a in range(old):
                        value, first = weights[a], numbers[a]
                        for b in range(width, new):
                            h = first + numbers[b]
                            if states > 2:
                                h = 0
                                for j in range(1, states):
                                    total = running[first * states + j] + running[numbers[b] * states + j]
                                    h += place[j * limit + total]
                            if not adding:
                                peaks[h] = max(peaks[h], value + weights[b])
                            elif value + weights[b] - peaks[h] > NEGLIGIBLE:
                                sums[h] += exp(value + weights[b] - peaks[h])
                for h in range(0 if maximise else width):
                    if sums[h]:
                        peaks[h], sums[h] = peaks[h] + log(sums[h]), 0.0
