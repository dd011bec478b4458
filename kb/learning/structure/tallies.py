"""The compiled loop that counts, in one pass, a family with each parent that it could gain."""

from cython import nogil
from cython.cimports.buffers import FloatView, Int, IntView, Void


def tally(
    bounds: IntView,
    columns: IntView,
    weights: FloatView,
    group: IntView,
    skipped: Int,
    width: Int,
    counts: FloatView,
) -> Void:
    """Add each row's weight to counts[its group, c], for c in its columns[bounds[row] : bounds[row + 1]].

    `counts` is row-major, and has `width` columns. The rows of the group `skipped` are passed over.
    """
    with nogil:
        for row in range(len(group)):
            if group[row] != skipped:
                start, weight = group[row] * width, weights[row]
                for entry in range(bounds[row], bounds[row + 1]):
                    counts[start + columns[entry]] += weight
