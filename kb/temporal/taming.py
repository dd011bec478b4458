"""Taming: merging groups whose forward messages point in nearly the same direction.

This is TAMe (Gehrke, Braun and Möller, ECAI 2020): DBSCAN under the distance 1 - cosine, a mean weighted
by groundings, and ANOVA as a check. DBSCAN chains distant messages together through those in between, so
here its clusters are also bisected until every member is close to its mean.

A cosine cannot tell 1e-4 from 1e-19, and later evidence can make that the whole answer. So clusters are also
split until their members are close in Hilbert's distance: the span of ln (one / other) over the cells.
Evidence does not change that distance, and a step only shrinks it, so each message can carry a proved bound
on its own.
"""

import math
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, components, factorize, factorize_rows, owners, totals
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import finite, log, log_sum
from prmkb.inference.problem import widest_margin

if TYPE_CHECKING:
    from scipy.sparse import csc_array

ROUNDING = 1e-13
LARGE_BOUND = 600
"""A bound from here on says nothing, and its exponential would soon overflow."""
MAX_COMPARED_STATES = 8
MAX_NEIGHBOURS = 6
"""DBSCAN sees only so many of a point's nearest neighbours, which keeps its memory linear."""


class Fitness(NamedTuple):
    """A one-way analysis of variance. A large `f` and a small `p` mean that the clusters are distinct."""

    f: float
    p: float


@frozen(eq=False)
class Taming:
    """A clustering of the groups' `messages`, each of which stands for a count of instances."""

    cluster: Ints
    """The cluster of each group, numbered from zero."""
    means: Floats
    """The message of each cluster: the mean of its groups' messages, weighted by their counts."""
    messages: Floats = field(repr=False)
    counts: Ints = field(repr=False)

    @cached_property
    def fitness(self) -> Fitness | None:
        """F = (between / (k - 1)) / (within / (n - k)), for k clusters of n instances in all.

        The sums of squares run over all cells. As a message sums to one, each degree of freedom counts
        cells - 1 times towards p. None if there is one cluster, or no variance within any.
        """
        from scipy.special import fdtrc

        clusters, cells = self.means.shape
        within = self.counts @ np.square(self.messages - self.means[self.cluster]).sum(axis=1)
        if clusters < 2 or within == 0:
            return None
        sizes = totals(self.cluster, self.counts, clusters)
        between = sizes @ np.square(self.means - weighted_mean(self.means, sizes)).sum(axis=1)
        among, inside = clusters - 1.0, float(sizes.sum() - clusters)
        f = float(between / among / (within / inside))
        return Fitness(f, float(fdtrc(among * (cells - 1), inside * (cells - 1), f)))


def radius_of(eps: float) -> float:
    """Return how far apart the log ratios of the messages in one cluster may be."""
    return 10 * math.sqrt(eps)


def margin_of(probs: Floats, bounds: Floats | float) -> Floats:
    """Return how far each probability p can be from the truth, if its odds are off by a factor of at most
    e^b, where b is its bound.

    With s = e^-b that is p (1 - p) (1 - s) / min(s p + 1 - p, p + s (1 - p)). It is never more than
    tanh(b / 4).
    """
    shrunk, others = np.exp(-np.minimum(bounds, 700)), (1 - probs).clip(min=0) + ROUNDING
    nearest = np.minimum(shrunk * probs + others, probs + shrunk * others)
    margins = np.minimum((probs + 1e-300) * others * (1 - shrunk) / nearest, np.tanh(np.divide(bounds, 4)))
    return np.minimum(
        np.where(np.less(bounds, LARGE_BOUND), margins + ROUNDING * probs, 1.0), widest_margin(probs)
    )


def contraction(joint: Floats) -> Floats:
    """Return for each case k the factor by which one step shrinks e^bound - 1.

    joint[i, j, k] is ln P(state i before, state j after). The factor is Dobrushin's coefficient: the largest
    total variation distance between P(i | j) and P(i | j'). With many states it is Doeblin's upper bound on
    that, 1 - Σ_i min_j P(i | j).
    """
    totals = log_sum(joint)
    possible, back = totals > -np.inf, np.exp(joint - finite(totals))
    if joint.shape[1] > MAX_COMPARED_STATES:
        return (1 - np.where(possible, back, 1.0).min(axis=1).sum(axis=0)).clip(min=0)
    apart = np.abs(back[:, :, None] - back[:, None]).sum(axis=0) / 2
    return (apart * (possible[:, None] & possible)).max(axis=(0, 1))


def tame_logs(logs: Floats, counts: Ints, eps: float) -> tuple[Taming, Floats, Floats]:
    """Cluster messages, given as rows of logs, so that a cluster is close both in cosine and in log odds.

    Return the clustering, the logs of its means, and for each row Hilbert's distance to its cluster's mean.
    """
    messages, zero = np.exp(logs), logs == -np.inf
    ratios = np.where(zero, 0.0, logs - finite(logs[np.arange(len(logs)), zero.argmin(axis=1), None]))
    cells = np.where(zero, -np.inf, np.floor(ratios / radius_of(eps) + 0.5))
    cluster, leaders = factorize_rows(tame(messages, counts, eps).cluster, *cells.T)
    origins = finite(logs[leaders])
    shares = _means(np.exp(logs - origins[cluster]), counts, cluster, len(leaders))
    means = origins + log(shares)
    distances = np.ptp(np.where(zero, 0.0, finite(logs) - finite(means)[cluster]), axis=1)
    return Taming(cluster, np.exp(means), messages, counts), means, distances


def cosine(a: Floats, b: Floats) -> Floats:
    """Return a·b / (|a| |b|) along the last axis."""
    return _dot(a, b) / np.sqrt(_dot(a, a) * _dot(b, b))


def weighted_mean(rows: Floats, counts: "Ints | csc_array[np.int64]") -> Floats:
    """Return sum(count * row) / sum(count). A matrix of counts gives a mean for each of its rows."""
    return np.asarray(counts @ rows) / np.asarray(counts @ np.ones((len(rows), 1)))


def tame(messages: Floats, counts: Ints, eps: float) -> Taming:
    """Cluster the rows of `messages` so that 1 - cosine(row, its cluster's mean) is at most `eps`.

    Each row sums to one and stands for a positive count of instances. With `eps` zero only equal rows
    merge. A cluster of equal rows keeps them exactly, and a mean is positive wherever a member is.
    """
    if not len(messages):
        return Taming(np.zeros(0, np.int64), messages, messages, counts)
    kind, first = _equal_rows(messages)
    rows, weights = messages[first], totals(kind, counts, len(first))
    cluster = np.arange(len(rows))
    if eps > 0:
        cluster = _bisect(rows, weights, _dbscan(_unit(rows), math.sqrt(2 * eps)), eps)
    cluster, leaders = factorize(cluster)
    # Averaging the differences from one member leaves a lone message exactly as it is.
    origins = rows[leaders]
    means = origins + _means(rows - origins[cluster], weights, cluster, len(leaders))
    return Taming(cluster[kind], means, messages, counts)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i->...", a, b)


def _unit(rows: Floats) -> Floats:
    return rows / np.sqrt(_dot(rows, rows))[:, None]


def _equal_rows(rows: Floats) -> tuple[Ints, Ints]:
    """Number the distinct rows in sorted order. Return each row's number, and each number's first row."""
    kind, first = factorize_rows(*rows.T)
    order = np.lexsort(rows[first].T)
    return np.argsort(order)[kind], first[order]


def _means(rows: Floats, counts: Ints, cluster: Ints, clusters: int) -> Floats:
    from scipy.sparse import csc_array

    return weighted_mean(rows, csc_array((counts, cluster, np.arange(len(rows) + 1)), (clusters, len(rows))))


def _dbscan(points: Floats, radius: float) -> Ints:
    """Label the points that steps of at most `radius` connect. Between unit vectors, |u - v|² = 2 (1 - cos).

    One point stands for all in its cell of a grid, whose diagonal is `radius`. This and the limit on
    neighbours can split a cluster of plain DBSCAN, but never join two.
    """
    from scipy.spatial import KDTree

    cell, first = _equal_rows(np.floor(points * (math.sqrt(points.shape[1]) / radius)))
    points = points[first]
    nearest = KDTree(points).query(points, MAX_NEIGHBOURS + 1, distance_upper_bound=radius)
    distances, neighbours = map(np.asarray, nearest)
    near = np.isfinite(distances)
    least_connected = components(len(points), owners(near.sum(axis=1)), neighbours[near])
    return factorize(least_connected)[0][cell]


def _bisect(rows: Floats, counts: Ints, cluster: Ints, eps: float) -> Ints:
    """Halve every cluster with a member further than `eps` from its mean, until there is none."""
    result = np.empty(len(rows), np.int64)
    active, used = np.arange(len(rows)), 0
    while len(active):
        sizes = np.bincount(cluster)
        cluster, sizes = (np.cumsum(sizes > 0) - 1)[cluster], sizes[sizes > 0]
        result[active] = used + cluster
        used += len(sizes)
        means = _means(rows, counts, cluster, len(sizes)).take(cluster, axis=0)
        distance = 1 - cosine(rows, means)
        wide = (np.bincount(cluster, distance > eps) > 0) & (sizes > 1)
        keep = np.flatnonzero(wide[cluster])
        active, rows, counts, cluster = active[keep], rows.take(keep, axis=0), counts[keep], cluster[keep]
        cluster = 2 * cluster + _far_side(rows, means.take(keep, axis=0), distance[keep], cluster, len(sizes))
    return result


def _far_side(rows: Floats, means: Floats, distance: Floats, cluster: Ints, clusters: int) -> Bools:
    """Mark the rows on the far side of a cut through their cluster's mean. The cut is at right angles to the
    line from the mean to the furthest member."""
    furthest, away = _greatest(distance, cluster, clusters), rows - means
    along = _dot(away, away.take(furthest, axis=0))
    side = along > 0
    # Rounding must not leave the near side empty.
    side[_greatest(-along, cluster, clusters)] = False
    return side


def _greatest(values: Floats, cluster: Ints, clusters: int) -> Ints:
    """Return for each row the last row of its cluster with the greatest value."""
    peak, row = np.full(clusters, -np.inf), np.zeros(clusters, np.int64)
    np.maximum.at(peak, cluster, values)
    top = np.flatnonzero(values == peak[cluster])
    np.maximum.at(row, cluster[top], top)
    return row[cluster]
