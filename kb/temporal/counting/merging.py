"""Merging groups of individuals again.

    alpha'(h) = Σ alpha(h_1, h_2) over the h_1 + h_2 = h

This replaces the message by its mean over all exchanges of the groups' members. If nothing later tells those
members apart, that changes no answer. Otherwise it is taming. The two messages then differ by factors whose
logs span some *distance* d, which no later step or evidence increases. The sum of the distances that made a
group is its *bound*, which bears on its own members only, until a finding splits the group.
"""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Bools, Floats, Ints, factorize
from prmkb.base.frozen import frozen
from prmkb.graph.factors import finite
from prmkb.lifted.counting.convolution_kernels import pooled
from prmkb.temporal.counting.groups import Group, Interface

TAMED_TERMS, TAMED_CELLS = 4e7, 1 << 16
"""Taming keeps a message's cells under TAMED_CELLS, and those times the histograms of its largest group
under TAMED_TERMS."""


@frozen(eq=False)
class Merge:
    """The merging of some groups, and the message `alpha` after it. If it `is_free`, it changes no answer."""

    into: Ints
    """The new group of each old one."""
    cell: Ints
    """The new cell of each old one."""
    alpha: Floats
    is_free: bool
    distance: float = 0.0
    blurs: bool = False
    """Whether it merges members with different futures, so that hindsight cannot tell whose past was
    whose."""


def merged(interface: Interface, alpha: Floats | None, into: Ints, is_free: bool) -> Merge:
    """Merge each group g into group into[g], by summing the message over the ways to split each new
    histogram.

    Unless that `is_free`, the distance is the span over the cells of ln (the sum, split again evenly /
    `alpha`). While planning there is no `alpha`, and only the groups are merged.
    """
    into = factorize(into)[0]
    if alpha is None:
        return Merge(into, NO_INTS, NO_FLOATS, is_free)
    cell, shares = interface.pooling(into)
    whole = pooled(alpha, cell, int(interface.joined(into).cells))
    if is_free:
        return Merge(into, cell, whole, is_free=True)
    living = whole[cell] > -np.inf
    if (alpha[living] == -np.inf).any():
        return Merge(into, cell, whole, is_free=False, distance=math.inf)
    tilt = np.where(living, finite(whole[cell]) + shares - finite(alpha), 0.0)
    return Merge(
        into, cell, whole, is_free=False, distance=float(np.ptp(tilt[living])) if living.any() else 0.0
    )


def merge_finished(interface: Interface, alpha: Floats | None, done: Bools) -> Merge | None:
    """Merge those of the groups that are `done` and alike, or return None if there are none. A group is done
    if no member has a later finding or is asked about later."""
    into, groups = np.arange(len(done)), interface.groups
    for one, other in combinations(np.flatnonzero(done).tolist(), 2):
        if groups[one].is_like(groups[other]):
            into[other] = into[one]
    return merged(interface, alpha, into, is_free=True) if (into != np.arange(len(into))).any() else None


def merge_by_taming(
    interface: Interface, alpha: Floats | None, future: Ints, radius: float, max_table: float
) -> Merge | None:
    """Merge two groups inexactly, or return None if no two should be.

    A group is merged into the largest like it if the distance is within `radius` and both have the same
    `future` findings. If none is and the message has too many cells, the closest two are merged anyway. The
    largest is then the last choice, since a later finding may split it.
    """
    groups, numbers = interface.groups, range(len(interface.groups))

    def largest_like(group: Group) -> int:
        return max((k for k in numbers if groups[k].is_like(group)), key=lambda k: groups[k].size)

    def closest(pairs: list[tuple[int, int]]) -> Merge | None:
        tries = []
        for one, other in pairs:
            into = np.array(numbers)
            into[one] = other
            merge = merged(interface, alpha, into, is_free=False)
            tries.append(replace(merge, blurs=future[one] != future[other]))
        return min(tries, key=lambda each: each.distance, default=None)

    largest = {largest_like(group) for group in groups}
    alike = [(one, other) for one, other in combinations(numbers, 2) if groups[one].is_like(groups[other])]
    with_largest = [pair for pair in alike if largest.intersection(pair)]
    near = closest([(one, other) for one, other in with_largest if future[one] == future[other]])
    if near and alpha is not None and near.distance <= radius:
        return near
    most_cells = min(TAMED_TERMS / max(group.cells for group in groups), TAMED_CELLS, max_table / 16)
    if interface.cells <= most_cells:
        return None
    return closest([pair for pair in alike if pair not in with_largest] or with_largest)
