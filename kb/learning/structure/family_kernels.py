"""The compiled loops of the search: counting a family with each possible parent, ancestors, rules, and
XᵀWX."""

from cython import address, nogil
from cython.cimports.buffers import BoolView, FloatView, Int, IntView, Row, Void


def tally(
    codes: BoolView, starts: IntView, weights: FloatView, group: IntView, width: Int, counts: FloatView
) -> Void:
    """Add each row's weight to counts[its group, starts[k] + codes[row, k]], for every k.

    `codes` are bytes. They are row-major, and so are `counts`, which have `width` columns.
    """
    each: Int = len(starts)
    with nogil:
        for row in range(len(group)):
            cells: Row = address(counts[group[row] * width])
            weight, first = weights[row], row * each
            for k in range(each):
                cells[starts[k] + codes[first + k]] += weight


def spread(joined: FloatView, bounds: IntView, targets: IntView, width: Int, counts: FloatView) -> Void:
    """Add joined[row, k] to counts[row, t], for each t in targets[bounds[k] : bounds[k + 1]].

    Both are row-major, and `counts` have `width` columns.
    """
    each: Int = len(bounds) - 1
    with nogil:
        for row in range(len(counts) // width):
            for k in range(each):
                count = joined[row * each + k]
                if count != 0:
                    for entry in range(bounds[k], bounds[k + 1]):
                        counts[row * width + targets[entry]] += count


def add_products(
    columns: IntView, values: FloatView, weights: FloatView, width: Int, sums: FloatView
) -> Void:
    """Add weight · x xᵀ of each row x to the upper half of `sums`, which has `width` columns.

    Each row has equally many entries: `values`, in `columns` that ascend.
    """
    each: Int = len(columns) // len(weights)
    with nogil:
        for row in range(len(weights)):
            first = row * each
            for i in range(first, first + each):
                scaled = weights[row] * values[i]
                if scaled != 0:
                    cells: Row = address(sums[columns[i] * width])
                    for j in range(i, first + each):
                        cells[columns[j]] += scaled * values[j]


def close(reach: IntView, words: Int) -> Void:
    """Make a relation transitive (Warshall, 1962). A vertex has a row of so many `words` of 32 bits."""
    count: Int = len(reach) // words
    with nogil:
        for via in range(count):
            for start in range(count):
                if reach[start * words + via // 32] >> via % 32 & 1:
                    for word in range(words):
                        reach[start * words + word] |= reach[via * words + word]


def fire(missing: IntView, bounds: IntView, readers: IntView, stack: IntView) -> Void:
    """Find the least model of some gates in each world (Dowling and Gallier, 1984).

    A gate is true when missing[world, gate] is 0 or less. It then takes one off that of each of
    readers[bounds[gate] : bounds[gate + 1]]. `stack` is room for all the gates.
    """
    gates: Int = len(stack)
    top: Int = 0
    with nogil:
        for world in range(len(missing) // gates):
            first = world * gates
            for gate in range(gates):
                if missing[first + gate] <= 0:
                    stack[top] = gate
                    top += 1
            while top:
                top -= 1
                fired = stack[top]
                for k in range(bounds[fired], bounds[fired + 1]):
                    missing[first + readers[k]] -= 1
                    if missing[first + readers[k]] == 0:
                        stack[top] = readers[k]
                        top += 1
