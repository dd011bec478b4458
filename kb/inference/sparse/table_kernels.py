"""The compiled loops that find the heavy rows of sparse tables, and those that then sum over them.

Each node of the tree has *rows*, which are what its side of the tree can have in common with the other side,
and *terms*. A term makes one of the node's rows from a row of each child, and has the states of the node's
variables. One term at each node, such that their rows agree, is a world. The weight of all worlds with a term
is

    outside(its row) · its own weight · inside(its left row) · inside(its right row).

A sweep gives more variables their states, and so splits rows and terms. A term that would weigh less than a
floor is skipped, and its weight is added up. Each world that is lost has such a term.

In a mesh, a sweep up also splits the rows by which sites reach which through the links below the node. The
next sweep down then knows whether a site is served, from the sites above it.
"""

import numpy as np
from cython import address, bint, cast, cclass, cfunc, declare, double, exceptval, final, inline, nogil
from cython.cimports.buffers import Bits, BoolView, FloatView, Int, IntRow, IntView, Row, Void
from cython.cimports.libc.math import exp
from cython.cimports.prmkb.base.number_kernels import log_add

from prmkb.base.array_types import Floats, Ints

MAX_ROWS = (1 << 21) - 1
"""A term has the numbers of its three rows in one word."""
_ROW_BITS, _ROW_MASK = declare(Int, 21), declare(Int, MAX_ROWS)
# A term and a row both start with their weight. These are their other words.
_ROWS, _FEEDERS, _TERM_STATES = declare(Int, 1), declare(Int, 2), declare(Int, 3)
_OLD_ROW, _ROW_STATES = declare(Int, 1), declare(Int, 2)
_SOURCE = declare(Int, 1)
# The three rows of a term, and the lists of sites: those of each row, and those of the whole node.
_OWN, _LEFT, _RIGHT, _WHOLE = declare(Int, 0), declare(Int, 1), declare(Int, 2), declare(Int, 3)
_LEAST_WEIGHT = declare(double, 1e-300)
_TERM_STEPS, _NODE_STEPS = declare(Int, 20), declare(Int, 60)
"""A step is what one more site adds to the work on a term."""
_BIT_NUMBER = declare(IntView, np.argsort(np.array([pow(2, k, 67) for k in range(66)])).astype(np.int64))
"""The powers of two differ modulo 67. This has k at (2^k mod 67) - 1."""


@cfunc
@inline
def _lowest_bit(mask: Int) -> Int:
    return _BIT_NUMBER[(mask & -mask) % 67 - 1]


@cfunc
@inline
@nogil
def _weight(record: IntRow) -> Row:
    return cast(Row, record)


@cfunc
@inline
@nogil
def _row(term: IntRow, which: Int) -> Int:
    """Return one of a term's three rows."""
    return term[_ROWS] >> which * _ROW_BITS & _ROW_MASK


@final
@cclass
class Reader:
    """Views, by node. Those of node t are opens[t] to opens[t + 1], and their axes are given by `bounds`."""

    opens: IntView
    starts: IntView
    bounds: IntView
    position: IntView
    mask: IntView
    size: IntView
    stride: IntView

    def __init__(
        self, opens: Ints, starts: Ints, bounds: Ints, position: Ints, size: Ints, stride: Ints
    ) -> None:
        self.opens, self.starts, self.bounds = opens, starts, bounds
        self.position, self.size, self.stride = position, size, stride
        self.mask = (1 << np.frexp(size - 1)[1].astype(np.int64)) - 1

    @cfunc
    @inline
    @nogil
    def cell(self, view: Int, states: IntRow) -> Int:
        cell: Int = self.starts[view]
        for axis in range(self.bounds[view], self.bounds[view + 1]):
            position = self.position[axis]
            cell += self.stride[axis] * (states[position >> 6] >> (position & 63) & self.mask[axis])
        return cell


@final
@cclass
class _Records:
    """A growing list of records of equal width. As a table of rows it also finds and sorts them."""

    cells: IntView
    width: Int
    count: Int
    slots: IntView
    slot_count: Int
    order: IntView
    opens: IntView
    """The rows into which old row r has split are order[opens[r] : opens[r + 1]], heaviest first."""
    rest: FloatView
    """The weight from each place in that order to the end of its old row."""

    def __init__(self, width: Int) -> None:
        self.cells, self.slots = np.empty(256, np.int64), np.empty(64, np.int64)
        self.order, self.opens, self.rest = np.empty(64, np.int64), np.empty(64, np.int64), np.empty(64)
        self.clear(width)

    @cfunc
    def clear(self, width: Int) -> Void:
        self.width, self.count, self.slot_count = width, 0, 0

    @cfunc
    @inline
    @nogil
    def at(self, number: Int) -> IntRow:
        return address(self.cells[number * self.width])

    @cfunc
    @exceptval(-1)
    def add(self) -> Int:
        """Add a record without weight, and return its number."""
        used: Int = self.count * self.width
        if used + self.width > self.cells.shape[0]:
            larger = np.empty(2 * (used + self.width), np.int64)
            larger[:used] = np.asarray(self.cells)[:used]
            self.cells = larger
        self.cells[used] = 0
        self.count += 1
        return self.count - 1

    @cfunc
    @exceptval(-1)
    def accumulate(self, key: IntRow, weight: double) -> Int:
        """Add a weight to the row with this key, which may be new. Return the row's number."""
        if 2 * self.count >= self.slot_count:
            self.slot_count = max(4 * self.slot_count, 8)
            if self.slot_count > self.slots.shape[0]:
                self.slots = np.empty(self.slot_count, np.int64)
            for slot in range(self.slot_count):
                self.slots[slot] = -1
            for number in range(self.count):
                self.slots[self._slot(self.at(number))] = number
        slot = self._slot(key)
        if self.slots[slot] < 0:
            self.slots[slot] = self.add()
            row = self.at(self.slots[slot])
            for word in range(1, self.width):
                row[word] = key[word]
        _weight(self.at(self.slots[slot]))[0] += weight
        return self.slots[slot]

    @cfunc
    def _slot(self, key: IntRow) -> Int:
        mixed: Bits = 0
        for word in range(1, self.width):
            mixed = (mixed ^ mixed >> 29 ^ cast(Bits, key[word])) * cast(Bits, 0x1E3779B97F4A7C15)
        slot: Int = cast(Int, mixed >> 36) & self.slot_count - 1
        while self.slots[slot] >= 0:
            row = self.at(self.slots[slot])
            word = 1
            while word < self.width and row[word] == key[word]:
                word += 1
            if word == self.width:
                break
            slot = slot + 1 & self.slot_count - 1
        return slot

    @cfunc
    @exceptval(-1)
    def sort(self, old_rows: Int) -> Void:
        if max(self.count, old_rows + 2) > self.order.shape[0]:
            room: Int = 2 * max(self.count, old_rows + 2)
            self.order, self.opens, self.rest = (
                np.empty(room, np.int64),
                np.empty(room, np.int64),
                np.empty(room),
            )
        for old in range(old_rows + 2):
            self.opens[old] = 0
        for number in range(self.count):
            self.opens[self.at(number)[_OLD_ROW] + 2] += 1
        for old in range(old_rows):
            self.opens[old + 2] += self.opens[old + 1]
        for number in range(self.count):
            old = self.at(number)[_OLD_ROW]
            place = self.opens[old + 1]
            self.order[place], self.rest[place] = number, _weight(self.at(number))[0]
            self.opens[old + 1] += 1
        for old in range(old_rows):
            self._heaviest_first(self.opens[old], self.opens[old + 1])
            for place in range(self.opens[old + 1] - 2, self.opens[old] - 1, -1):
                self.rest[place] += self.rest[place + 1]

    @cfunc
    def _heaviest_first(self, start: Int, end: Int) -> Void:
        """Shell's sort of a part of `order`, by the weights in `rest`."""
        gap: Int = end - start
        while gap > 1:
            gap = gap * 3 // 7 | 1
            for place in range(start + gap, end):
                number, weight, to = self.order[place], self.rest[place], place
                while to - gap >= start and self.rest[to - gap] < weight:
                    self.order[to], self.rest[to] = self.order[to - gap], self.rest[to - gap]
                    to -= gap
                self.order[to], self.rest[to] = number, weight


@final
@cclass
class Tables:
    """The rows and terms of all nodes after some sweeps."""

    left: IntView
    right: IntView
    terms: _Records
    weights: _Records
    """Of each row: inside after a sweep up, and outside after a sweep down."""
    term_start: IntView
    term_end: IntView
    row_start: IntView
    row_count: IntView

    def __init__(self, left: IntView, right: IntView, words: Int) -> None:
        self.left, self.right = left, right
        self.terms, self.weights = _Records(_TERM_STATES + words), _Records(1)
        self.term_start, self.term_end, self.row_start, self.row_count = np.zeros((4, len(left)), np.int64)

    @property
    def size(self) -> int:
        """The number of terms."""
        return self.terms.count

    @property
    def nbytes(self) -> int:
        return 8 * (self.terms.count * self.terms.width + self.weights.count)

    @property
    def most_rows(self) -> int:
        return int(np.max(self.row_count, initial=0))

    @cfunc
    @inline
    def weight(self, node: Int, row: Int) -> double:
        return 1.0 if node < 0 else _weight(self.weights.at(self.row_start[node] + row))[0]

    @cfunc
    @exceptval(-1)
    def keep_rows(self, node: Int, rows: _Records) -> Void:
        self.row_start[node], self.row_count[node] = self.weights.count, rows.count
        for number in range(rows.count):
            kept = self.weights.add()
            self.weights.at(kept)[0] = rows.at(number)[0]

    @cfunc
    @exceptval(-1)
    def add_term(self, row: Int, left: Int, right: Int, weight: double, feeders: Int, states: IntRow) -> Void:
        number = self.terms.add()
        term = self.terms.at(number)
        _weight(term)[0] = weight
        term[_ROWS], term[_FEEDERS] = row | left << _ROW_BITS | right << 2 * _ROW_BITS, feeders
        for word in range(self.terms.width - _TERM_STATES):
            term[_TERM_STATES + word] = states[word]

    def start(self, kind: IntView, position: IntView) -> None:
        """Make the tables in which no variable has a state, except for the *switches*.

        A leaf may have a switch, at a `position`. Its `kind` is a power of two, and in each world at most one
        switch of a kind is on. A row says which kinds are on below it.
        """
        states: IntView = np.zeros(self.terms.width, np.int64)
        key: IntView = np.zeros(2, np.int64)
        kinds_of: IntView = np.zeros(4 * len(kind) + 1, np.int64)
        rows = _Records(2)
        for node in range(len(kind)):
            left, right = self.left[node], self.right[node]
            rows.clear(2)
            self.term_start[node] = self.terms.count
            for one in range(self.row_count[left] if left >= 0 else 1):
                for other in range(self.row_count[right] if right >= 0 else 1):
                    on_left = kinds_of[4 * left + one] if left >= 0 else 0
                    on_right = kinds_of[4 * right + other] if right >= 0 else 0
                    if on_left & on_right:
                        continue
                    for is_on in range(2 if kind[node] else 1):
                        key[1] = on_left | on_right | is_on * kind[node]
                        states[position[node] >> 6] = cast(Int, is_on) << (position[node] & 63)
                        inside = self.weight(left, one) * self.weight(right, other)
                        row = rows.accumulate(address(key[0]), inside)
                        kinds_of[4 * node + row] = key[1]
                        self.add_term(row, one, other, 1.0, 0, address(states[0]))
                        states[position[node] >> 6] = 0
            self.term_end[node] = self.terms.count
            self.keep_rows(node, rows)

    def upward(
        self, factors: Reader, logs: FloatView, roots: IntView, maximise: bint
    ) -> tuple[Floats, Floats]:
        """Return ln inside(row) = ⊕ Π factors · inside(left) · inside(right) over its terms, for each row,
        and ln Z for each of the `roots`."""
        inside: FloatView = np.full(self.weights.count, -np.inf)
        log_z: FloatView = np.full(len(roots), -np.inf)
        with nogil:
            for node in range(self.left.shape[0]):
                for number in range(self.term_start[node], self.term_end[node]):
                    term = self.terms.at(number)
                    row = self.row_start[node] + _row(term, _OWN)
                    value = self._value(node, term, factors, logs, inside)
                    inside[row] = max(inside[row], value) if maximise else log_add(inside[row], value)
            for k in range(roots.shape[0]):
                for row in range(
                    self.row_start[roots[k]], self.row_start[roots[k]] + self.row_count[roots[k]]
                ):
                    log_z[k] = max(log_z[k], inside[row]) if maximise else log_add(log_z[k], inside[row])
        return np.asarray(inside), np.asarray(log_z)

    @cfunc
    @inline
    @nogil
    def _inside(self, node: Int, row: Int, inside: FloatView) -> double:
        return 0.0 if node < 0 else inside[self.row_start[node] + row]

    @cfunc
    @inline
    @nogil
    def _own(self, node: Int, term: IntRow, factors: Reader, logs: FloatView, without: Int) -> double:
        """Return ln Π of a node's factors at a term, `without` one of them."""
        total: double = 0
        for factor in range(factors.opens[node], factors.opens[node + 1]):
            if factor != without:
                total += logs[factors.cell(factor, term + _TERM_STATES)]
        return total

    @cfunc
    @inline
    @nogil
    def _value(self, node: Int, term: IntRow, factors: Reader, logs: FloatView, inside: FloatView) -> double:
        left = self._inside(self.left[node], _row(term, _LEFT), inside)
        right = self._inside(self.right[node], _row(term, _RIGHT), inside)
        return self._own(node, term, factors, logs, -1) + left + right

    def downward(
        self,
        factors: Reader,
        logs: FloatView,
        inside: FloatView,
        roots: IntView,
        root_adjoints: FloatView,
        outputs: Reader,
        beliefs: FloatView,
        is_wanted: BoolView,
        gradients: FloatView,
    ) -> None:
        """Reverse pass: add each term's posterior to the `beliefs`, and its derivatives by the wanted factors
        to the `gradients`, which are logs. Nothing is divided, so it is right at zeros too."""
        outside: FloatView = np.full(self.weights.count, -np.inf)
        with nogil:
            for k in range(roots.shape[0]):
                for row in range(self.row_count[roots[k]]):
                    outside[self.row_start[roots[k]] + row] = root_adjoints[k]
            for node in range(self.left.shape[0] - 1, -1, -1):
                left, right = self.left[node], self.right[node]
                for number in range(self.term_start[node], self.term_end[node]):
                    term = self.terms.at(number)
                    above = outside[self.row_start[node] + _row(term, _OWN)]
                    on_left = self._inside(left, _row(term, _LEFT), inside)
                    on_right = self._inside(right, _row(term, _RIGHT), inside)
                    own = self._own(node, term, factors, logs, -1)
                    if left >= 0:
                        row = self.row_start[left] + _row(term, _LEFT)
                        outside[row] = log_add(outside[row], above + own + on_right)
                    if right >= 0:
                        row = self.row_start[right] + _row(term, _RIGHT)
                        outside[row] = log_add(outside[row], above + own + on_left)
                    around = above + on_left + on_right
                    for output in range(outputs.opens[node], outputs.opens[node + 1]):
                        beliefs[outputs.cell(output, term + _TERM_STATES)] += exp(around + own)
                    for factor in range(factors.opens[node], factors.opens[node + 1]):
                        if is_wanted[factor]:
                            cell = factors.cell(factor, term + _TERM_STATES)
                            others = self._own(node, term, factors, logs, factor)
                            gradients[cell] = log_add(gradients[cell], around + others)

    def worlds(
        self,
        factors: Reader,
        logs: FloatView,
        inside: FloatView,
        variables: Reader,
        shape: tuple[int, int],
        rng: object,
    ) -> Ints:
        """Return worlds, a row each: drawn by `rng`, or without one the best. `variables` has a view for each
        variable, whose start is its column and whose stride is one."""
        count: Int = shape[0]
        columns: Int = shape[1]
        states: IntView = np.zeros(count * columns, np.int64)
        chosen: dict[Int, Ints] = {}
        for node in range(len(self.left) - 1, -1, -1):
            start, end = self.term_start[node], self.term_end[node]
            values: FloatView = np.empty(end - start)
            rows: IntView = np.empty(end - start, np.int64)
            for number in range(start, end):
                values[number - start] = self._value(node, self.terms.at(number), factors, logs, inside)
                rows[number - start] = _row(self.terms.at(number), _OWN) if node in chosen else 0
            wanted = chosen.pop(node) if node in chosen else np.zeros(count, np.int64)
            picked: IntView = _picked(np.asarray(values), np.asarray(rows), wanted, rng)
            on_left: IntView = np.empty(count, np.int64)
            on_right: IntView = np.empty(count, np.int64)
            for world in range(count):
                term = self.terms.at(start + picked[world])
                on_left[world], on_right[world] = _row(term, _LEFT), _row(term, _RIGHT)
                for view in range(variables.opens[node], variables.opens[node + 1]):
                    column = variables.starts[view]
                    states[world * columns + column] = variables.cell(view, term + _TERM_STATES) - column
            chosen[self.left[node]], chosen[self.right[node]] = np.asarray(on_left), np.asarray(on_right)
        return np.asarray(states).reshape(shape)


def _picked(values: Floats, rows: Ints, wanted: Ints, rng: object) -> Ints:
    """Pick one of the terms of each `wanted` row: in proportion to exp(value), or without `rng` the best."""
    picked = np.empty(len(wanted), np.int64)
    for row in set(wanted.tolist()):
        terms, takers = np.flatnonzero(rows == row), np.flatnonzero(wanted == row)
        if rng is None:
            picked[takers] = terms[values[terms].argmax()]
        else:
            shares = np.exp(values[terms] - values[terms].max()).cumsum()
            points = rng.random(len(takers)) * shares[len(shares) - 1]  # type: ignore[attr-defined]
            picked[takers] = terms[shares.searchsorted(points, "right")]
    return picked


@final
@cclass
class Sweeper:
    """Splits the tables of a tree, a sweep at a time, until the steps or the room run out."""

    separator: IntView
    words: Int
    site_bits: Int
    component: IntView
    floors: FloatView
    skipped: FloatView
    """For each component, the floor and the weight of the terms that fell below it."""
    probs: FloatView
    steps = declare(Int, visibility="readonly")
    max_steps: Int
    max_terms: Int
    max_rows: Int
    # The sweep.
    is_up: bint
    has_links: bint
    families: Reader
    links: Reader
    site: IntView
    old: Tables
    new: Tables
    spare: list[_Records]
    # The node: where its new rows go, and the positions of the sites in it and in its three separators.
    node: Int
    floor: double
    target: _Records
    right_target: _Records
    sites: IntView
    site_count: IntView
    # The term that is being split, and the new rows that it starts from.
    term: IntRow
    one: IntRow
    other: IntRow
    one_number: Int
    other_number: Int
    states: IntView
    key: IntView
    reached_from: IntView

    def __init__(
        self,
        separator: Ints,
        sites: Int,
        component: IntView,
        floors: FloatView,
        skipped: FloatView,
        probs: FloatView,
        max_steps: Int,
        max_terms: Int,
        max_rows: Int,
    ) -> None:
        self.separator, self.words = separator.ravel(), separator.shape[1]
        self.site_bits = (cast(Int, 2) << sites) - 2
        self.component, self.floors, self.skipped, self.probs = component, floors, skipped, probs
        self.steps, self.max_steps, self.max_terms, self.max_rows = 0, max_steps, max_terms, max_rows
        self.spare = []
        self.sites, self.site_count = np.zeros(4 * 64, np.int64), np.zeros(4, np.int64)
        self.states, self.key = np.zeros(self.words, np.int64), np.zeros(self.words + 66, np.int64)
        self.reached_from = np.zeros(64, np.int64)

    def sweep(
        self, old: Tables, is_up: bint, families: Reader, links: Reader, site: IntView
    ) -> Tables | None:
        """Return the tables after one more sweep, or None if they pass a limit.

        The last axis of each of the `families` is a variable that gets its state now. A link is open where
        its cell is zero, and its last two axes are its tail and its head. site[t] is the position of the site
        whose bucket t is, if the sweep is about its mesh, and otherwise zero.
        """
        self.old, self.new = old, Tables(old.left, old.right, self.words)
        self.is_up, self.families, self.links, self.site = is_up, families, links, site
        self.has_links = is_up and bool(np.any(site))
        count: Int = len(site)
        rows: dict[Int, _Records] = {}
        nothing = self._rows(0)
        self.key[_OLD_ROW] = 0
        for word in range(self.words):
            self.key[_ROW_STATES + word] = 0
        nothing.accumulate(address(self.key[0]), 1.0)
        nothing.sort(1)
        for turn in range(count):
            self.node = turn if is_up else count - 1 - turn
            self.floor = self.floors[self.component[self.node]]
            self.new.term_start[self.node] = self.new.terms.count
            if not (self._up(rows, nothing) if is_up else self._down(rows, nothing)):
                return None
            self.new.term_end[self.node] = self.new.terms.count
            self.steps += _NODE_STEPS
        return self.new

    @cfunc
    def _rows(self, sites: Int) -> _Records:
        rows: _Records = self.spare.pop() if self.spare else _Records(0)
        rows.clear(_ROW_STATES + self.words + sites)
        return rows

    @cfunc
    @exceptval(-1)
    def _up(self, rows: dict[Int, _Records], nothing: _Records) -> bint:
        node, left, right = self.node, self.old.left[self.node], self.old.right[self.node]
        on_left: _Records = rows.pop(left) if left >= 0 else nothing
        on_right: _Records = rows.pop(right) if right >= 0 else nothing
        above, to_left, to_right = self._sites_above(node), self._sites_above(left), self._sites_above(right)
        self._list_sites(_OWN, above)
        self._list_sites(_LEFT, to_left)
        self._list_sites(_RIGHT, to_right)
        self._list_sites(
            _WHOLE, above | to_left | to_right | cast(Int, 1) << self.site[node] & self.site_bits
        )
        self.target = self.right_target = self._rows(self.site_count[_OWN])
        for number in range(self.old.term_start[node], self.old.term_end[node]):
            self.term = self.old.terms.at(number)
            outside = self.old.weight(node, _row(self.term, _OWN))
            if not self._split(on_left, _row(self.term, _LEFT), on_right, _row(self.term, _RIGHT), outside):
                return False
        self._finish(node, self.target, rows)
        if left >= 0:
            self.spare.append(on_left)
        if right >= 0:
            self.spare.append(on_right)
        return True

    @cfunc
    @exceptval(-1)
    def _down(self, rows: dict[Int, _Records], nothing: _Records) -> bint:
        node, left, right = self.node, self.old.left[self.node], self.old.right[self.node]
        if node not in rows:  # a root
            self.target = self._rows(0)
            for word in range(self.words):
                self.key[_ROW_STATES + word] = 0
            for row in range(self.old.row_count[node]):
                self.key[_OLD_ROW] = row
                self.target.accumulate(address(self.key[0]), 1.0)
            self._finish(node, self.target, rows)
        above: _Records = rows.pop(node)
        self.target, self.right_target = self._rows(0), self._rows(0)
        for number in range(self.old.term_start[node], self.old.term_end[node]):
            self.term = self.old.terms.at(number)
            inside = self.old.weight(left, _row(self.term, _LEFT)) * self.old.weight(
                right, _row(self.term, _RIGHT)
            )
            if not self._split(nothing, 0, above, _row(self.term, _OWN), inside):
                return False
        self._finish(left, self.target, rows)
        self._finish(right, self.right_target, rows)
        self.spare.append(above)
        return True

    @cfunc
    @exceptval(-1)
    def _finish(self, node: Int, table: _Records, rows: dict[Int, _Records]) -> Void:
        if node < 0:
            self.spare.append(table)
        else:
            table.sort(self.old.row_count[node])
            self.new.keep_rows(node, table)
            rows[node] = table

    @cfunc
    def _list_sites(self, which: Int, mask: Int) -> Void:
        self.site_count[which] = 0
        while mask:
            self.sites[64 * which + self.site_count[which]] = _lowest_bit(mask)
            self.site_count[which] += 1
            mask &= mask - 1

    @cfunc
    def _sites_above(self, node: Int) -> Int:
        return self.separator[node * self.words] & self.site_bits if node >= 0 and self.has_links else 0

    @cfunc
    @exceptval(-1)
    def _split(self, ones: _Records, one: Int, others: _Records, other: Int, rest: double) -> bint:
        """Split the term by the new rows of two old ones. The `rest` of its worlds has this weight."""
        own: double = _weight(self.term)[0]
        for i in range(ones.opens[one], ones.opens[one + 1]):
            self.one_number = ones.order[i]
            self.one = ones.at(self.one_number)
            with_one = rest * own * _weight(self.one)[0]
            for j in range(others.opens[other], others.opens[other + 1]):
                self.other_number = others.order[j]
                self.other = others.at(self.other_number)
                weight = with_one * _weight(self.other)[0]
                if weight < self.floor:
                    self._skip(with_one * others.rest[j])
                    break
                for word in range(self.words):
                    arriving = self.one[_ROW_STATES + word] | self.other[_ROW_STATES + word]
                    self.states[word] = self.term[_TERM_STATES + word] | arriving
                if (
                    self.site[self.node]
                    and not self.is_up
                    and self.term[_FEEDERS] & (self.states[0] | _SOURCE)
                ):
                    self.states[0] |= cast(Int, 1) << self.site[self.node]
                if not self._branch(self.families.opens[self.node], own, weight):
                    return False
        return True

    @cfunc
    @inline
    def _skip(self, weight: double) -> Void:
        self.skipped[self.component[self.node]] += max(weight, _LEAST_WEIGHT)
        self.steps += 1

    @cfunc
    @exceptval(-1)
    def _branch(self, family: Int, own: double, weight: double) -> bint:
        """Give each state in turn to the child of a family, and of the node's later ones. So far the term has
        its `own` weight, and its worlds have this `weight`."""
        if family == self.families.opens[self.node + 1]:
            if self.is_up:
                self._add_going_up(own)
            else:
                self._add_going_down(own)
            has_room = max(self.target.count, self.right_target.count) <= self.max_rows
            return has_room and self.steps <= self.max_steps and self.new.terms.count <= self.max_terms
        axis = self.families.bounds[family + 1] - 1
        cell, position = self.families.cell(family, address(self.states[0])), self.families.position[axis]
        before = self.states[position >> 6]
        for state in range(self.families.size[axis]):
            prob = self.probs[cell + state * self.families.stride[axis]]
            if prob > 0 and weight * prob < self.floor:
                self._skip(weight * prob)
            elif prob > 0:
                self.states[position >> 6] = before | state << (position & 63)
                if not self._branch(family + 1, own * prob, weight * prob):
                    return False
        self.states[position >> 6] = before
        return True

    @cfunc
    @inline
    def _key(self, node: Int, old_row: Int) -> IntRow:
        self.key[_OLD_ROW] = old_row
        for word in range(self.words):
            self.key[_ROW_STATES + word] = self.states[word] & self.separator[node * self.words + word]
        return address(self.key[0])

    @cfunc
    @exceptval(-1)
    def _add_going_up(self, own: double) -> Void:
        key, feeders = self._key(self.node, _row(self.term, _OWN)), self.term[_FEEDERS]
        if self.has_links:
            self._find_paths()
            shared = self.separator[self.node * self.words] | _SOURCE
            for k in range(self.site_count[_OWN]):
                key[_ROW_STATES + self.words + k] = self.reached_from[self.sites[k]] & shared
            if self.site[self.node]:
                feeders = self.reached_from[self.site[self.node]]
        row = self.target.accumulate(key, own * _weight(self.one)[0] * _weight(self.other)[0])
        self.new.add_term(row, self.one_number, self.other_number, own, feeders, address(self.states[0]))
        self.steps += _TERM_STEPS + 3 * self.site_count[_WHOLE]

    @cfunc
    @exceptval(-1)
    def _add_going_down(self, own: double) -> Void:
        left, right = self.old.left[self.node], self.old.right[self.node]
        on_left, on_right = _row(self.term, _LEFT), _row(self.term, _RIGHT)
        outside = own * _weight(self.other)[0]
        for_left, for_right = (
            outside * self.old.weight(right, on_right),
            outside * self.old.weight(left, on_left),
        )
        if left >= 0:
            on_left = self.target.accumulate(self._key(left, on_left), for_left)
        if right >= 0:
            on_right = self.right_target.accumulate(self._key(right, on_right), for_right)
        self.new.add_term(
            self.other_number, on_left, on_right, own, self.term[_FEEDERS], address(self.states[0])
        )
        self.steps += _TERM_STEPS

    @cfunc
    def _find_paths(self) -> Void:
        """For each site of the node, find those from which open links at or below the node lead to it. If
        they lead to it from a source, nothing else matters."""
        reached_from: IntRow = address(self.reached_from[0])
        every: IntRow = address(self.sites[64 * _WHOLE])
        for k in range(self.site_count[_WHOLE]):
            reached_from[every[k]] = cast(Int, 1) << every[k]
        for k in range(self.site_count[_LEFT]):
            reached_from[self.sites[64 * _LEFT + k]] |= self.one[_ROW_STATES + self.words + k]
        for k in range(self.site_count[_RIGHT]):
            reached_from[self.sites[64 * _RIGHT + k]] |= self.other[_ROW_STATES + self.words + k]
        for link in range(self.links.opens[self.node], self.links.opens[self.node + 1]):
            if self.links.cell(link, address(self.states[0])) == 0:
                head = self.links.bounds[link + 1] - 1
                reached_from[self.links.position[head]] |= cast(Int, 1) << self.links.position[head - 1]
        closed: Int = 0
        for k in range(self.site_count[_WHOLE]):
            found, followed = reached_from[every[k]], cast(Int, 1) << every[k]
            while found & ~followed and not found & _SOURCE:
                site = _lowest_bit(found & ~followed)
                found |= reached_from[site]
                followed |= reached_from[site] if closed >> site & 1 else cast(Int, 1) << site
            reached_from[every[k]] = _SOURCE if found & _SOURCE else found
            closed |= cast(Int, 1) << every[k]
