"""Letting individuals return to a group.

Joining two groups replaces the message by its mean over all exchanges of their members. If nothing later
tells those members apart, that changes no answer. Otherwise it is taming. The two messages then differ by
factors whose logs span some *distance* d, which no later step or evidence increases. A group carries the sum
of the distances that made it as its *taint*, which bears on its own members only, until a finding splits it.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, factorize
from prmkb.graph.factors import finite
from prmkb.lifted.counting.convolution import pooled
from prmkb.temporal.counting.groups import Interface

TAMED_TERMS, TAMED_CELLS = 4e7, 1 << 16
"""Taming keeps a message's cells under the second, and under the first for each histogram of its largest
group."""


@dataclass(frozen=True, eq=False)
class Return:
    into: Ints
    """The new group of each old one."""
    cell: Ints
    """The new cell of each old one."""
    alpha: Floats
    is_free: bool
    distance: float = 0.0
    blurs: bool = False
    """Whether it joins members with different futures, so that hindsight cannot tell whose past was whose."""


def joined(interface: Interface, alpha: Floats | None, into: Ints, is_free: bool) -> Return:
    """Without `alpha`, only the groups are joined."""
    into = factorize(into)[0]
    if alpha is None:
        return Return(into, into[:0], np.zeros(0), is_free)
    cell, shares = interface.pooling(into)
    whole = pooled(alpha, cell, int(interface.joined(into).cells))
    if is_free:
        return Return(into, cell, whole, True)
    living = whole[cell] > -np.inf
    if (alpha[living] == -np.inf).any():
        return Return(into, cell, whole, False, math.inf)
    tilt = np.where(living, finite(whole[cell]) + shares - finite(alpha), 0.0)
    return Return(into, cell, whole, False, float(np.ptp(tilt[living])) if living.any() else 0.0)


def finished(interface: Interface, alpha: Floats | None, done: Bools) -> Return | None:
    """Join the like groups that are `done`: no member has later findings, or is asked about later."""
    into, groups = np.arange(len(done)), interface.groups
    for one, other in combinations(np.flatnonzero(done).tolist(), 2):
        if groups[one].is_like(groups[other]):
            into[other] = into[one]
    return joined(interface, alpha, into, True) if (into != np.arange(len(into))).any() else None


def tamed(
    interface: Interface, alpha: Floats | None, future: Ints, radius: float, max_table: float
) -> Return | None:
    """Let one group return to the largest like it, if it is within `radius` and has the same `future`.

    If none is, and the message has too many cells, join the two that are closest. The largest, whose members
    may still be tested, comes last.
    """
    groups = interface.groups
    alike = [pair for pair in combinations(range(len(groups)), 2) if groups[pair[0]].is_like(groups[pair[1]])]
    home = {
        k: max((j for j in range(len(groups)) if groups[j].is_like(groups[k])), key=lambda j: groups[j].size)
        for k in range(len(groups))
    }

    def closest(pairs: list[tuple[int, int]]) -> Return | None:
        numbers = np.arange(len(groups))
        tries = (
            replace(
                joined(interface, alpha, np.where(numbers == a, b, numbers), False),
                blurs=future[a] != future[b],
            )
            for a, b in pairs
        )
        return min(tries, key=lambda each: each.distance, default=None)

    homeward = [(one, other) for one, other in alike if home[one] in (one, other)]
    near = closest([(one, other) for one, other in homeward if future[one] == future[other]])
    if near and alpha is not None and near.distance <= radius:
        return near
    if interface.cells <= min(
        TAMED_TERMS / max(group.cells for group in groups), TAMED_CELLS, max_table / 16
    ):
        return None
    return closest([pair for pair in alike if pair not in homeward] or homeward)
