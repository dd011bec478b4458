"""The compiled loops that shape the trees of aggregates: which two running states are combined next."""

from collections.abc import Callable

import numpy as np
from cython import nogil
from cython.cimports.buffers import FloatView, Int, IntView
from cython.cimports.prmkb.base.graph_kernels import find_root

from prmkb.base.array_types import Floats, Ints
from prmkb.graph.factors import Scopes


def meetings(scopes: Scopes, rank: Ints, aggregate: Ints, position: Ints) -> tuple[Ints, Ints]:
    """Sort the inputs of each aggregate by a walk over the elimination tree of `scopes`.

    An input lies at the bucket of rank `position`. Return the inputs in their new order, and for each the
    rank of the bucket where it *meets* the one before it: their lowest common ancestor. Of inputs at one
    bucket, the order is kept.
    """
    count: Int = len(rank)
    ranks = rank[scopes.variable]
    by_rank = np.argsort(ranks, kind="stable")
    member: IntView = ranks[by_rank]
    scope: IntView = scopes.owner[by_rank]
    last: IntView = np.full(len(scopes), -1)
    parent: IntView = np.full(count, count)
    link: IntView = np.arange(count + 1)
    size: IntView = np.ones(count + 1, np.int64)
    end: IntView = np.zeros(count + 1, np.int64)
    number: IntView = np.empty(count, np.int64)
    bucket_at: IntView = np.empty(count, np.int64)
    with nogil:
        for i in range(len(member)):  # the elimination tree (Liu, 1990)
            if last[scope[i]] >= 0:
                below = find_root(link, last[scope[i]])
                if below != member[i]:
                    parent[below] = link[below] = member[i]
                    size[member[i]] += size[below]
            last[scope[i]] = member[i]
        end[count] = count
        for bucket in range(count - 1, -1, -1):  # number it so that each bucket follows its subtree
            number[bucket] = end[bucket] = end[parent[bucket]] - 1
            end[parent[bucket]] -= size[bucket]
            bucket_at[number[bucket]], link[bucket] = bucket, bucket
    walk = np.argsort(np.asarray(number)[position], kind="stable")
    at: IntView = position[walk]
    owner: IntView = aggregate[walk]
    previous: IntView = np.full(aggregate.max(initial=0) + 1, -1)
    meets: IntView = np.zeros(len(walk), np.int64)
    finished: Int = 0
    with nogil:
        for i in range(len(at)):  # lowest common ancestors (Tarjan, 1979)
            while finished < number[at[i]]:
                link[bucket_at[finished]] = parent[bucket_at[finished]]
                finished += 1
            if previous[owner[i]] >= 0:
                meets[i] = find_root(link, previous[owner[i]])
            previous[owner[i]] = at[i]
    order = np.argsort(owner, kind="stable")
    return walk[order], np.asarray(meets)[order]


def pair_off(bounds: IntView, meets: IntView) -> tuple[Ints, Ints, Ints, Ints]:
    """Build a binary tree over each aggregate's inputs, by combining neighbours until two are left.

    Those that meet at an earlier bucket are combined first, and those that meet at once form a balanced tree.
    Nodes are the inputs, and then the pairs as they are made. Return each pair's left node, right node and
    aggregate, and the last two nodes of each aggregate, with -1 for none.
    """
    inputs: Int = len(meets)
    left: IntView = np.empty(inputs, np.int64)
    right: IntView = np.empty(inputs, np.int64)
    owner: IntView = np.empty(inputs, np.int64)
    tops: IntView = np.full(2 * (len(bounds) - 1), -1)
    nodes: IntView = np.empty(inputs, np.int64)
    gaps: IntView = np.empty(inputs, np.int64)
    pairs: Int = 0
    with nogil:
        for run in range(len(bounds) - 1):
            top: Int = 0
            for i in range(bounds[run], bounds[run + 1] + 1):
                ended: Int = i == bounds[run + 1]
                place, twos = i - bounds[run], 0
                while place and not place >> twos & 1:
                    twos += 1
                gap = 0 if ended else meets[i] << 6 | twos
                while top > 2 if ended else top > 1 and gaps[top - 1] <= gap:
                    top -= 1
                    left[pairs], right[pairs], owner[pairs] = nodes[top - 1], nodes[top], run
                    nodes[top - 1] = inputs + pairs
                    pairs += 1
                if not ended:
                    nodes[top], gaps[top] = i, gap
                    top += 1
            for k in range(top):
                tops[2 * run + k] = nodes[k]
    return np.asarray(left)[:pairs], np.asarray(right)[:pairs], np.asarray(owner)[:pairs], np.asarray(tops)


def propagate(domains: Ints, left: IntView, right: IntView, join: Callable[[int, int, int], int]) -> Ints:
    """Return the domain of every node. `join(pair, a, b)` is called once for each two domains that meet."""
    domain: IntView = np.concatenate([domains, np.empty(len(left), np.int64)])
    inputs: Int = len(domains)
    known: dict[int, int] = {}
    for pair in range(len(left)):
        a, b = domain[left[pair]], domain[right[pair]]
        key = int(a << 32 | b)
        if key not in known:
            known[key] = join(pair, a, b)
        domain[inputs + pair] = known[key]
    return np.asarray(domain)


def bucket_cells(scopes: Scopes, sizes: Ints, rank: Ints, buckets: Int, limit: float) -> Floats:
    """Return the cells of each bucket, if the variables of the first so many ranks are eliminated in turn.

    A variable is in every bucket on the way from the first of a scope that has it up to its own (Liu, 1990).
    The count stops once a bucket is over the `limit`.
    """
    ranks = rank[scopes.variable]
    by_rank = np.argsort(ranks, kind="stable")
    member: IntView = ranks[by_rank]
    scope: IntView = scopes.owner[by_rank]
    states: IntView = sizes[scopes.variable[by_rank]]
    first: IntView = np.full(len(scopes), -1)
    parent: IntView = np.full(len(rank), -1)
    latest: IntView = np.full(len(rank), -1)
    cells: FloatView = np.ones(buckets)
    largest = 0.0
    with nogil:
        for i in range(len(member)):
            if first[scope[i]] < 0:
                first[scope[i]] = member[i]
            bucket = first[scope[i]]
            while bucket < buckets and latest[bucket] != member[i]:
                latest[bucket] = member[i]
                cells[bucket] *= states[i]
                largest = max(largest, cells[bucket])
                if parent[bucket] < 0 and bucket != member[i]:
                    parent[bucket] = member[i]
                bucket = parent[bucket] if bucket != member[i] else bucket
            if largest > limit:
                break
    return np.asarray(cells)
