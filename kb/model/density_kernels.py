"""The compiled loop that weighs normal measurements."""

from cython import address, nogil
from cython.cimports.buffers import FloatView, Int, IntView, Row


def add_normal_logs(
    logs: FloatView,
    lines: IntView,
    values: FloatView,
    means: FloatView,
    inverse_sds: FloatView,
    log_peaks: FloatView,
    most: float,
) -> None:
    """Add ln N(values[i]; means[i, k], sd[k]²) to logs[lines[i], k], for each row k of a density.

    One line of `means` may serve all values. No value counts as more than `most` deviations from a mean.
    """
    rows: Int = len(log_peaks)
    stride: Int = 0 if len(means) == rows else rows
    cap = most * most
    inverse: Row = address(inverse_sds[0])
    peak: Row = address(log_peaks[0])
    with nogil:
        for i in range(len(values)):
            line: Row = address(logs[lines[i] * rows])
            own: Row = address(means[i * stride])
            value = values[i]
            for k in range(rows):
                deviations = (value - own[k]) * inverse[k]
                line[k] += peak[k] - 0.5 * min(deviations * deviations, cap)
