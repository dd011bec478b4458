"""The tree on which sparse tables lie, and the sweep in which each variable gets its state.

The tree has a node for each variable's bucket, and further nodes that join the buckets' messages two at a
time. Nodes come after their children. A joint state is a few words of bits, in which each variable has the
same position at every node.
"""

from typing import NamedTuple

import numpy as np
from cython import cfunc
from cython.cimports.buffers import BoolView, Int, IntView

from prmkb.base.array_types import Ints

WORD = 62
"""The bits that are used of each word. The first of all stands for the sources, and the sites follow it."""


class Tree(NamedTuple):
    left: Ints
    right: Ints
    """The children of each node, or -1. A single child is on the left."""
    first: Ints
    """The nodes from first[t] to t are t and all below it."""
    separator: Ints
    """For each node, the words that mark the bits of the variables which it shares with its parent."""
    bucket: Ints
    position: Ints
    """Each variable's node, and its first bit."""
    sites: int
    """The most sites that one node has."""


def grow(
    order: Ints, bounds: IntView, members: IntView, sizes: IntView, is_site: BoolView, gathers: BoolView
) -> Tree | None:
    """Return the tree of an order. Scope k is members[bounds[k] : bounds[k + 1]], in which each variable is
    given as its place in the order. Return None if the sites of a node do not fit in one word.

    A bucket that `gathers` takes over the messages that its parent has so far, so that it can read their
    states on the way up.
    """
    count: Int = len(order)
    shared: list[set[Int]] = [set() for _ in range(count)]
    below: list[list[Int]] = [[] for _ in range(count + 1)]
    k: Int
    for k in range(len(bounds) - 1):
        scope: list[Int] = [members[m] for m in range(bounds[k], bounds[k + 1])]
        shared[min(scope)].update(scope)
    sites: Int = 0
    for k in range(count):
        shared[k].discard(k)
        parent: Int = min(shared[k], default=count)
        if gathers[k] and parent < count:
            shared[k].update(*[shared[sibling] for sibling in below[parent]])
            below[k], below[parent] = below[k] + below[parent], []
        sites = max(sites, is_site[k] + len([1 for other in shared[k] if is_site[other]]))
        below[parent].append(k)
        if parent < count:
            shared[parent] |= shared[k]
    if sites >= WORD:
        return None

    position: list[int] = [0] * count
    own: list[int] = [0] * count
    masks: list[int] = [0] * count
    for k in range(count - 1, -1, -1):
        masks[k] = sum([own[other] for other in shared[k]])
        bits: int = (1 << int(sizes[k] - 1).bit_length()) - 1
        position[k] = _free_position(masks[k], bits, 1 if is_site[k] else sites + 1)
        own[k] = bits << position[k]
    words: Int = max([mask.bit_length() for mask in own], default=0) // 64 + 1

    nodes, bucket = _joined(below, masks)
    separator = b"".join([node[3].to_bytes(8 * words, "little") for node in nodes])
    links = np.array([node[:3] for node in nodes], np.int64).reshape(-1, 3)
    by_variable = np.full((2, np.max(order, initial=-1) + 1), -1)
    by_variable[:, order] = bucket, position
    return Tree(
        left=links[:, 0].copy(),
        right=links[:, 1].copy(),
        first=links[:, 2].copy(),
        separator=np.frombuffer(separator, "<i8").astype(np.int64).reshape(-1, words),
        bucket=by_variable[0],
        position=by_variable[1],
        sites=sites,
    )


def _free_position(taken: int, bits: int, position: int) -> int:
    """Return the first position from this one on at which some bits are free, and lie within one word."""
    while taken >> position & bits or position % 64 + bits.bit_length() > WORD:
        position += 1
    return position


def _joined(below: list[list[Int]], masks: list[int]) -> tuple[list[tuple[int, int, int, int]], list[int]]:
    """Return the nodes, each as its children, its first descendant and its separator, and each bucket's node.

    The last entry of `below` lists the roots. Messages with few variables are joined first.
    """
    nodes: list[tuple[int, int, int, int]] = []
    node_of: list[int] = [0] * len(masks)
    for children in below:
        children[:] = [child for _, child in sorted([(masks[each].bit_count(), each) for each in children])]
    pending: list[tuple[int, int, int, int]] = [(root, 0, -1, -1) for root in below[len(masks)]]
    while pending:
        bucket, done, joined, first = pending.pop()
        children = below[bucket]
        first = first if done else len(nodes)
        last = len(nodes) - 1
        if done == len(children):
            left, right = (joined, last) if done > 1 else (last if done else -1, -1)
            node_of[bucket] = len(nodes)
            nodes.append((left, right, first, masks[bucket]))
            continue
        if done > 1:
            nodes.append((joined, last, first, nodes[joined][3] | nodes[last][3]))
        pending += [(bucket, done + 1, len(nodes) - 1, first), (children[done], 0, -1, -1)]
    return nodes, node_of


def schedule(
    first: IntView,
    home: IntView,
    unit: IntView,
    is_site: BoolView,
    opens: IntView,
    needed: IntView,
    node: IntView,
    reader: IntView,
    earliest: Ints,
) -> tuple[Ints, Ints]:
    """Return the sweep in which each unit gets its states, and the units in an order with parents first.

    A *unit* is a variable, or all the sites of one mesh. Variable v gets its state at the node home[v]. From
    opens[u] to opens[u + 1] are the uses of unit u: the unit `reader` needs the variable `needed` at a
    `node`. No unit starts before its `earliest` sweep. Units that depend on themselves are missing from the
    order.
    """
    count: Int = len(opens) - 1
    sweep: IntView = earliest.copy()
    waiting: IntView = np.bincount(reader, minlength=count)
    ready: list[Int] = np.flatnonzero(np.asarray(waiting) == 0).tolist()
    done: Int = 0
    while done < len(ready):
        current: Int = ready[done]
        done += 1
        if is_site[current]:  # the paths are found on the way up, and the states on the next way down
            sweep[current] = (sweep[current] | 1) + 1
        for use in range(opens[current], opens[current + 1]):
            arrival = _arrival(first, home[needed[use]], sweep[unit[needed[use]]], node[use])
            sweep[reader[use]] = max(sweep[reader[use]], arrival)
            waiting[reader[use]] -= 1
            if not waiting[reader[use]]:
                ready.append(reader[use])
    return np.asarray(sweep), np.array(ready, np.int64)


@cfunc
def _arrival(first: IntView, home: Int, sweep: Int, node: Int) -> Int:
    """Return the sweep in which a state reaches a node from its home. Even sweeps go down, and odd ones
    up."""
    is_above = first[node] <= home <= node
    if sweep & 1:
        return sweep if is_above else sweep + 1
    if first[home] <= node <= home:
        return sweep
    return sweep + 1 if is_above else sweep + 2
