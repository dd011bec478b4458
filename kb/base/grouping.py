"""Compiled loops that sort things into groups: equal lists, and connected vertices."""

import numpy as np
from cython import cast, cfunc, gil, inline, nogil
from cython.cimports.buffers import Bits, BoolView, FloatView, Int, IntView

from prmkb.base.types import Bools, Ints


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


def components(count: Int, tails: IntView, heads: IntView) -> Ints:
    """Label each of `count` vertices with the least vertex that edges connect it to (union-find)."""
    label: IntView = np.arange(count)
    with nogil:
        for edge in range(len(tails)):
            one, other = _root(label, tails[edge]), _root(label, heads[edge])
            label[max(one, other)] = min(one, other)
        for vertex in range(count):
            label[vertex] = label[label[vertex]]
    return np.asarray(label)


@cfunc
@inline
@nogil
def _root(label: IntView, vertex: Int) -> Int:
    while label[vertex] != vertex:
        label[vertex] = label[label[vertex]]
        vertex = label[vertex]
    return vertex


def clusters(weights: IntView, limit: Int, tails: IntView, heads: IntView) -> Ints:
    """Do as `components`, but pass over each edge that would make a cluster weigh more than `limit`."""
    label: IntView = np.arange(len(weights))
    weight: IntView = np.array(weights)
    with nogil:
        for edge in range(len(tails)):
            one, other = _root(label, tails[edge]), _root(label, heads[edge])
            if one != other and weight[one] + weight[other] <= limit:
                label[max(one, other)], weight[min(one, other)] = min(one, other), weight[one] + weight[other]
        for vertex in range(len(label)):
            label[vertex] = label[label[vertex]]
    return np.asarray(label)


def reachable(seeds: BoolView, bounds: IntView, heads: IntView) -> Bools:
    """Mark the seeds and all that they reach. The arcs from v go to heads[bounds[v] : bounds[v + 1]]."""
    seen: BoolView = np.array(seeds, bool)
    stack: IntView = np.empty(len(seeds) + 1, np.int64)
    top: Int = 0
    with nogil:
        for vertex in range(len(seeds)):
            stack[top] = vertex
            top += seeds[vertex]
        while top:
            top -= 1
            tail = stack[top]
            for arc in range(bounds[tail], bounds[tail + 1]):
                if not seen[heads[arc]]:
                    seen[heads[arc]] = True
                    stack[top] = heads[arc]
                    top += 1
    return np.asarray(seen)


def reachable_from_each(opens: IntView, seeds: IntView, bounds: IntView, heads: IntView, most: Int) -> Ints:
    """Return k << 32 | v for each vertex v that seeds[opens[k] : opens[k + 1]] reach, or nothing if these
    pairs are more than `most`. The arcs are as in `reachable`."""
    last_seen: IntView = np.full(len(bounds), -1)
    pairs: IntView = np.empty(most + len(bounds), np.int64)
    count: Int = 0
    with nogil:
        for k in range(len(opens) - 1):
            done: Int = count
            for i in range(opens[k], opens[k + 1]):
                pairs[count], last_seen[seeds[i]] = seeds[i], k
                count += 1
            while done < count:
                for arc in range(bounds[pairs[done]], bounds[pairs[done] + 1]):
                    if last_seen[heads[arc]] != k:
                        pairs[count], last_seen[heads[arc]] = heads[arc], k
                        count += 1
                pairs[done] |= k << 32
                done += 1
            if count > most:
                count = 0
                break
    return np.asarray(pairs)[:count]


def depth_first(starts: IntView, bounds: IntView, heads: IntView) -> Ints:
    """Return the vertices that `starts` reach, each after those that its arcs lead to, in their order."""
    following: IntView = np.array(bounds)
    seen: BoolView = np.zeros(len(bounds), bool)
    stack: IntView = np.empty(len(bounds), np.int64)
    order: IntView = np.empty(len(bounds), np.int64)
    done: Int = 0
    top: Int
    with nogil:
        for k in range(len(starts)):
            stack[0], top = starts[k], 1 - seen[starts[k]]
            seen[starts[k]] = True
            while top:
                tail = stack[top - 1]
                if following[tail] == bounds[tail + 1]:
                    order[done] = tail
                    done, top = done + 1, top - 1
                    continue
                head = heads[following[tail]]
                following[tail] += 1
                if not seen[head]:
                    stack[top], seen[head] = head, True
                    top += 1
    return np.asarray(order)[:done]


def heights(parent: IntView) -> Ints:
    """Return the longest way down from each node of a forest, in which children come before their parent."""
    height: IntView = np.zeros(len(parent), np.int64)
    with nogil:
        for node in range(len(parent)):
            if parent[node] >= 0:
                height[parent[node]] = max(height[parent[node]], height[node] + 1)
    return np.asarray(height)


def any_zero(values: FloatView, starts: IntView, ends: IntView, steps: IntView) -> Bools:
    """Mark each k for which values[starts[k] : ends[k] : steps[k]] has a zero."""
    found: BoolView = np.zeros(len(starts), bool)
    with nogil:
        for k in range(len(starts)):
            at = starts[k]
            while at < ends[k] and values[at] != 0:
                at += steps[k]
            found[k] = at < ends[k]
    return np.asarray(found)


def totals_below(parent: IntView, counts: Ints) -> Ints:
    """Add up the counts over each subtree of a forest, in which a node comes before its parent."""
    totals: IntView = counts.copy()
    for node in range(len(parent)):
        if parent[node] >= 0:
            totals[parent[node]] += totals[node]
    return np.asarray(totals)
