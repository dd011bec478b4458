"""Compiled loops that hash lists of whole numbers, and find the equal ones."""

import numpy as np
from cython import cast, cfunc, gil, inline, nogil
from cython.cimports.buffers import Bits, Int, IntView

from prmkb.base.array_types import Ints


def factorize_lists(bounds: IntView, values: IntView) -> tuple[Ints, Ints]:
    """Number the distinct lists values[bounds[k] : bounds[k + 1]] in the order in which they first occur.

    Return each list's number, and each number's first list. A hash finds the candidates, and a comparison
    of the values decides.
    """
    count: Int = len(bounds) - 1
    mask: Int = 255
    number: IntView = np.empty(count, np.int64)
    first: IntView = np.empty(count, np.int64)
    table: IntView = np.zeros(mask + 1, np.int64)
    found: Int = 0
    with nogil:
        for k in range(count):
            if 2 * found > mask:
                mask = 8 * mask + 7
                with gil:
                    table = np.zeros(mask + 1, np.int64)
                for known in range(found):
                    table[_slot(bounds, values, first[known], table, first)] = known + 1
            slot = _slot(bounds, values, k, table, first)
            if not table[slot]:
                first[found] = k
                found += 1
                table[slot] = found
            number[k] = table[slot] - 1
    return np.asarray(number), np.asarray(first)[:found]


def hash_lists(bounds: IntView, values: IntView) -> Ints:
    """Hash each list to a number below 2^56, the same on every machine. Different lists may share one."""
    hashes: IntView = np.empty(len(bounds) - 1, np.int64)
    with nogil:
        for k in range(len(hashes)):
            hashes[k] = _hash(bounds, values, k)
    return np.asarray(hashes)


@cfunc
@inline
@nogil
def _hash(bounds: IntView, values: IntView, k: Int) -> Int:
    digest: Bits = 1
    for i in range(bounds[k], bounds[k + 1]):
        digest = (digest + cast(Bits, values[i])) * cast(Bits, 0x5851F42D4C957F2D)
        digest ^= digest >> 29
    return cast(Int, digest * cast(Bits, 0x2545F4914F6CDD1D) >> 8)


@cfunc
@inline
@nogil
def _slot(bounds: IntView, values: IntView, k: Int, table: IntView, first: IntView) -> Int:
    """Return the slot that holds one more than the number of list k, or the free one where it belongs."""
    slot: Int = _hash(bounds, values, k) >> 16 & len(table) - 1
    while table[slot] and not _equal(bounds, values, k, first[table[slot] - 1]):
        slot = (slot + 1) & len(table) - 1
    return slot


@cfunc
@inline
@nogil
def _equal(bounds: IntView, values: IntView, one: Int, other: Int) -> Int:
    length = bounds[one + 1] - bounds[one]
    if length != bounds[other + 1] - bounds[other]:
        return 0
    i: Int = 0
    while i < length and values[bounds[one] + i] == values[bounds[other] + i]:
        i += 1
    return i == length
