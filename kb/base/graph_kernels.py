"""Compiled loops over graphs and forests: connected components, reachability and subtrees."""

import numpy as np
from cython import nogil
from cython.cimports.buffers import BoolView, FloatView, Int, IntView

from prmkb.base.array_types import Bools, Ints


def find_root(leader: IntView, item: Int) -> Int:
    """Follow `leader` from an item to the root of its set, which leads itself, and halve the path.

    Only compiled loops can call it: `typings/prmkb.base.graph_kernels.pxd` declares it for them.
    """
    while leader[item] != item:
        leader[item] = leader[leader[item]]
        item = leader[item]
    return item


def components(count: Int, tails: IntView, heads: IntView) -> Ints:
    """Label each of `count` vertices with the least vertex that edges connect it to (union-find)."""
    label: IntView = np.arange(count)
    with nogil:
        for edge in range(len(tails)):
            one, other = find_root(label, tails[edge]), find_root(label, heads[edge])
            label[max(one, other)] = min(one, other)
        for vertex in range(count):
            label[vertex] = label[label[vertex]]
    return np.asarray(label)


def clusters(weights: IntView, limit: Int, tails: IntView, heads: IntView) -> Ints:
    """Like `components`, but skip each edge that would make a cluster weigh more than `limit`."""
    label: IntView = np.arange(len(weights))
    weight: IntView = np.array(weights)
    with nogil:
        for edge in range(len(tails)):
            one, other = find_root(label, tails[edge]), find_root(label, heads[edge])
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


def are_distributions(values: FloatView, sizes: IntView, rounding: float) -> bool:
    """Say whether `values` are runs of so many `sizes`, with no negative number, that each sum to one."""
    at: Int = 0
    for k in range(len(sizes)):
        total = 0.0
        if at + sizes[k] > len(values):
            return False
        for _ in range(sizes[k]):
            total += values[at] if values[at] >= 0 else 2
            at += 1
        if not 1 - rounding < total < 1 + rounding:
            return False
    return at == len(values)


def totals_below(parent: IntView, counts: Ints) -> Ints:
    """Add up the counts over each subtree of a forest, in which children come before their parent."""
    totals: IntView = counts.copy()
    for node in range(len(parent)):
        if parent[node] >= 0:
            totals[parent[node]] += totals[node]
    return np.asarray(totals)
