"""Choosing matches that share no member and weigh the most: a maximum-weight independent set.

Matches are (match, member) rows sorted by match, and the conflict graph is never built. The problem is
NP-hard. A greedy choice in parallel rounds (Luby, 1986) is improved by swaps that put several matches in
the place of one, after Chandra and Halldórsson (2001).
"""

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
    components,
    distinct,
    factorize,
    float_totals,
    marks,
    noise,
    pack_pairs,
    unpack_pairs,
)
from prmkb.base.frozen import frozen

LEVELS_PER_DOUBLING = 16
"""Scores on one level count as equal, so that slowly rising ones do not wait for each other."""
MAX_PASSES = 8
MIN_GAIN = 0.02
"""The search ends with a pass that adds less than this share of the weight."""
MAX_TRIALS = 32
TRIAL_ROWS = 8_192
"""A small problem is tried from as many starts as fit in this many rows."""


def greedy(match: Ints, member: Ints, weights: Floats) -> Bools:
    """Mark a maximal set of disjoint matches of positive weight, preferring heavy ones with few members."""
    matches = _Matches.of(match, member, weights)
    return matches.disjoint(matches.scores())


def mwis(match: Ints, member: Ints, weights: Floats) -> Bools:
    """Mark a maximal set of disjoint matches of positive weight: the greedy one, improved by swaps."""
    matches = _Matches.of(match, member, weights)
    if not len(matches.match):
        return weights > 0
    trials = min(MAX_TRIALS, TRIAL_ROWS // max(len(matches.match), len(weights)))
    if trials > 1:
        return _best_of(matches, trials)
    return _improve(matches, matches.disjoint(matches.scores()), MIN_GAIN)


@frozen
class _Matches:
    match: Ints
    member: Ints
    weights: Floats
    members: int

    @staticmethod
    def of(match: Ints, member: Ints, weights: Floats) -> "_Matches":
        """Drop the rows of worthless matches, and renumber the members if their numbers are sparse."""
        useful = np.flatnonzero((weights > 0)[match])
        match, member = match[useful], member[useful]
        if member.max(initial=0) > 4 * len(member):
            member = np.unique(member, return_inverse=True)[1]
        return _Matches(match, member, np.maximum(weights, 0.0), int(member.max(initial=0)) + 1)

    def rows(self, marked: Bools) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(marked[self.match])
        return self.match[rows], self.member[rows]

    def scores(self) -> Floats:
        """Return each weight over the root of the number of members that another match wants too."""
        contested = np.bincount(self.member)[self.member] > 1
        return self.weights / np.sqrt(np.maximum(np.bincount(self.match, contested, len(self.weights)), 1))

    def touching(self, marked: Bools) -> Bools:
        """Mark the matches that have a member of a marked one."""
        taken = marks(self.members, self.rows(marked)[1])
        return marks(len(marked), self.match[taken[self.member]])

    def disjoint(self, scores: Floats) -> Bools:
        """Choose among the matches of positive score. A round takes all that outrank their rivals."""
        chosen = np.zeros(len(scores), bool)
        live = np.flatnonzero(scores > 0)
        match, member = self.rows(scores > 0)
        level = np.floor(np.log2(scores[live]) * LEVELS_PER_DOUBLING).astype(np.int64)
        # A rank is the level, then 15 bits of a hash, then the match's number, which makes it unique.
        rank = np.zeros(len(scores), np.int64)
        rank[live] = (
            (level - level.min(initial=0)) << 47 | (noise(live) * 2**15).astype(np.int64) << 32 | live
        )
        level_bit = 47
        while len(live):
            best, own = np.zeros(self.members, np.int64), rank[match]
            np.maximum.at(best, member, own)
            beaten = marks(len(scores), match[best[member] > own])
            chosen[live[~beaten[live]]] = True
            taken = marks(self.members, member[chosen[match]])
            decided = chosen | marks(len(scores), match[taken[member]])
            rows = np.flatnonzero(~decided[match])
            before, live, match, member = len(live), live[~decided[live]], match[rows], member[rows]
            if len(live) > 0.9 * before and level_bit < 63:
                # A long slope yields only its top in each round, so make the levels twice as wide.
                rank &= ~(1 << level_bit)
                level_bit += 1
        return chosen


def _improve(matches: _Matches, chosen: Bools, least_gain: float) -> Bools:
    """Make swaps that gain weight, and fill the room that they leave."""
    for _ in range(MAX_PASSES):
        entering = _swaps(matches, chosen)
        if not entering.any():
            break
        before = matches.weights[chosen].sum()
        chosen = entering | (chosen & ~matches.touching(entering))
        chosen |= matches.disjoint(np.where(matches.touching(chosen), 0.0, matches.weights))
        if matches.weights[chosen].sum() < before * (1 + least_gain):
            break
    return chosen


def _swaps(matches: _Matches, chosen: Bools) -> Bools:
    """Mark disjoint matches that outweigh the chosen ones in their way.

    Those that bid for one chosen match and share no member form a swap. It gains at least the sum of
    their bids less that match's weight.
    """
    count = len(chosen)
    centre, bids = _bids(matches, chosen)
    hopeful = float_totals(centre, bids, count) > matches.weights
    bids[~hopeful[centre]] = 0
    match, member = matches.rows(bids > 0)
    apart = _Matches.of(match, centre[match] * matches.members + member, bids)
    entering = apart.disjoint(apart.scores())
    gains = float_totals(centre, np.where(entering, bids, 0.0), count) - matches.weights * (1 + 1e-9)
    match, member = matches.rows(entering)
    made = _Matches(centre[match], member, gains, matches.members).disjoint(gains)
    return entering & made[centre]


def _bids(matches: _Matches, chosen: Bools) -> tuple[Ints, Floats]:
    """Return the heaviest chosen match in each one's way, and its bid: its weight less the others there."""
    count, weights = len(chosen), matches.weights
    holder = np.full(matches.members, -1)
    match, member = matches.rows(chosen)
    holder[member] = match
    rival = holder[matches.member]
    blocked = np.flatnonzero((rival >= 0) & (rival != matches.match))
    match, rival = unpack_pairs(distinct(pack_pairs(matches.match[blocked], rival[blocked])))

    cost, heaviest = weights[rival], np.zeros(count)
    np.maximum.at(heaviest, match, cost)
    centre, top = np.zeros(count, np.int64), np.flatnonzero(cost == heaviest[match])
    np.maximum.at(centre, match[top], rival[top])
    bids = weights - (float_totals(match, cost, count) - heaviest)
    return centre, np.where(chosen, 0.0, np.maximum(bids, 0.0))


def _best_of(matches: _Matches, trials: int) -> Bools:
    """Solve copies side by side from different starts, and keep the best copy of each connected part."""
    count, copy = len(matches.weights), np.arange(trials)[:, None]
    copies = _Matches(
        (matches.match + copy * count).ravel(),
        (matches.member + copy * matches.members).ravel(),
        np.tile(matches.weights, trials),
        matches.members * trials,
    )
    # The first copy starts as `greedy` does, and each later one strays further from that.
    strays = (noise(np.arange(trials * count))).reshape(trials, count) * 3 * np.sqrt(copy / trials)
    start = copies.disjoint((matches.scores() * np.exp2(-strays)).ravel())
    chosen = _improve(copies, start, 0.0).reshape(trials, count)

    part, first = factorize(
        components(count + matches.members, matches.match, count + matches.member)[:count]
    )
    sums = float_totals(
        (part + copy * len(first)).ravel(),
        np.where(chosen, matches.weights, 0.0).ravel(),
        trials * len(first),
    )
    return chosen[sums.reshape(trials, -1).argmax(axis=0)[part], np.arange(count)]
