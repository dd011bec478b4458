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
from prmkb.lifted.counting.convolution_kernels import pooled
from prmkb.temporal.counting.groups import Interface

TAMED_TERMS, TAMED_CELLS = 4e7, 1 << 16
"""Taming keeps a message's cells under TAMED_CELLS, and those times the histograms of its largest group
under TAMED_TERMS."""


@dataclass(frozen=True, eq=False)
class Return:
    """The joining of some groups, and the message `alpha` after it. If it `is_free`, it changes no answer."""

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
    """Join each group g into group into[g], by summing the message over the ways to split each new histogram.

    Unless that `is_free`, the distance is the span over the cells of ln (the sum, split again evenly /
    `alpha`). While planning there is no `alpha`, and only the groups are joined.
    """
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
    """Join those of the groups that are `done` and alike, or return None if there are none. A group is done
    if no member has a later finding or is asked about later."""
    into, groups = np.arange(len(done)), interface.groups
    for one, other in combinations(np.flatnonzero(done).tolist(), 2):
        if groups[one].is_like(groups[other]):
            into[other] = into[one]
    return joined(interface, alpha, into, True) if (into != np.arange(len(into))).any() else None


def tamed(
    interface: Interface, alpha: Floats | None, future: Ints, radius: float, max_table: float
) -> Return | None:
    """Join two groups inexactly, or return None if no two should be.

    A group returns to the largest like it if the distance is within `radius` and both have the same `future`
    findings. If none does and the message has too many cells, the closest two are joined anyway. The largest
    is then the last choice, since a later finding may split it.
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
