"""The gates that compare a count of uncertain atoms with numbers.

A *threshold* is the gate [x_1 + ... + x_n >= k], and every comparison is made of one or two. Thresholds
k_1, ..., k_m on the same atoms have Π (k_j + 1) joint running states. Where that is more than the count
itself has, they share a *tally* instead: one variable that holds the count. See `tallies.py`.
"""

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, distinct, factorize, float_totals, ranges
from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError
from prmkb.graph.gates import AND, NOT, OR, Gate
from prmkb.rules.allowance import ARC, Allowance
from prmkb.rules.gates import tallies
from prmkb.rules.gates.circuit_builder import CircuitBuilder

MAX_COUNTED = 500_000
"""The most inputs of all thresholds, where the same atoms are compared with many numbers."""


@frozen(eq=False)
class Comparisons:
    """Comparison k is between bound[k] and how many of members[start[k] : start[k] + size[k]] hold.

    Those with the same `group` count the same members.
    """

    members: Ints
    group: Ints
    start: Ints
    size: Ints
    bound: Floats

    def select(self, chosen: Bools) -> "Comparisons":
        return Comparisons(
            self.members, self.group[chosen], self.start[chosen], self.size[chosen], self.bound[chosen]
        )

    @property
    def least_equal(self) -> Ints:
        """The least count that is equal to the bound or more."""
        return np.ceil(self.bound).astype(np.int64)

    @property
    def least_more(self) -> Ints:
        """The least count that is more than the bound."""
        return np.floor(self.bound).astype(np.int64) + 1

    @property
    def highest(self) -> Ints:
        """For each comparison, the count above which no comparison of its group tells counts apart."""
        group, first = factorize(self.group)
        highest = np.zeros(len(first), np.int64)
        np.maximum.at(highest, group, self.least_more)
        return np.minimum(highest[group], self.size)

    @property
    def should_share(self) -> Bools:
        """Mark the comparisons of the groups whose thresholds would have more joint states than a tally."""
        group, first = factorize(self.group)
        states = np.minimum(self.least_equal, self.size - self.least_equal).clip(min=0) + 1
        log_joint_states = float_totals(group, np.log(states), len(first))[group]
        return (np.bincount(group)[group] > 1) & (log_joint_states > np.log(self.highest + 1.5))


class CountGates:
    """Adds the comparisons of one count, which stands in the rule at `place`."""

    def __init__(self, builder: CircuitBuilder, allowance: Allowance, place: Location) -> None:
        self._builder, self._allowance, self._place = builder, allowance, place

    def compare(self, operator: str, comparisons: Comparisons, with_tallies: bool) -> Ints:
        """Return a gate for each comparison.

        A stored gate is boolean, so stored rules have no tallies. Their thresholds are then given the same
        inputs, by which inference finds that they can share one.
        """
        nodes = np.empty(len(comparisons.group), np.int64)
        shares = comparisons.should_share
        if not shares.all():
            nodes[~shares] = self._by_thresholds(operator, comparisons.select(~shares), same_inputs=False)
        if shares.any() and with_tallies:
            nodes[shares] = self._by_tallies(operator, comparisons.select(shares))
        elif shares.any():
            nodes[shares] = self._by_thresholds(operator, comparisons.select(shares), same_inputs=True)
        return nodes

    def on_a_cycle(self, operator: str, comparisons: Comparisons) -> Ints:
        """Return thresholds that are made of AND and OR alone, as the gates on a cycle must be.

        With T(i, j) for "at least j of the first i hold": T(i, j) = T(i-1, j) OR (T(i-1, j-1) AND x_i).
        """
        builder, least = self._builder, _threshold_of(operator, comparisons)
        is_open = (least > 0) & (least <= comparisons.size)
        nodes = np.empty(len(least), np.int64)
        nodes[least <= 0] = builder.gates(AND, int((least <= 0).sum()))
        nodes[least > comparisons.size] = builder.gates(OR, int((least > comparisons.size).sum()))
        least, start = least[is_open], comparisons.start[is_open]
        # A cell has j from 1 to `least`, and i - j from 0 to the number that may fail.
        width = comparisons.size[is_open] - least + 1
        cells = least * width
        self._allowance.spend(4 * cells.sum(), ARC, self._place, "inputs of counts")
        reached, step = builder.gates(OR, int(cells.sum())), builder.gates(AND, int(cells.sum()))
        held_before, failed = np.divmod(ranges(0, cells), width.repeat(cells))
        builder.connect(reached, step)
        builder.connect(step, comparisons.members[start.repeat(cells) + held_before + failed])
        later = np.flatnonzero(held_before > 0)
        builder.connect(step[later], reached[later - width.repeat(cells)[later]])
        later = np.flatnonzero(failed > 0)
        builder.connect(reached[later], reached[later - 1])
        nodes[is_open] = reached[cells.cumsum() - 1]
        return nodes

    def _by_thresholds(self, operator: str, comparisons: Comparisons, same_inputs: bool) -> Ints:
        if operator in ("=", "!="):
            reached = self._thresholds(comparisons, comparisons.least_equal, same_inputs)
            nodes = self._builder.gates_over(AND, reached)
            passed = self._thresholds(comparisons, comparisons.least_more, same_inputs)
            self._builder.connect(nodes, self._builder.gates_over(NOT, passed))
        else:
            nodes = self._thresholds(comparisons, _threshold_of(operator, comparisons), same_inputs)
        return self._negated_for(operator, nodes)

    def _by_tallies(self, operator: str, comparisons: Comparisons) -> Ints:
        builder, highest = self._builder, comparisons.highest
        group, first = factorize(comparisons.group)
        sizes = comparisons.size[first]
        self._allowance.spend(sizes.sum(), ARC, self._place, "inputs of counts")
        tally = builder.gates_with_states(tallies.TALLY, highest[first])
        builder.connect(tally.repeat(sizes), comparisons.members[ranges(comparisons.start[first], sizes)])
        if operator in ("=", "!="):
            is_whole = comparisons.least_equal < comparisons.least_more
            nodes = builder.gates_with_states(tallies.EQUALS, np.where(is_whole, comparisons.least_equal, -1))
        else:
            nodes = builder.gates_with_states(tallies.REACHES, _threshold_of(operator, comparisons))
        builder.connect(nodes, tally[group])
        return self._negated_for(operator, nodes)

    def _negated_for(self, operator: str, nodes: Ints) -> Ints:
        return self._builder.gates_over(NOT, nodes) if operator in ("<", "<=", "!=") else nodes

    def _thresholds(self, comparisons: Comparisons, least: Ints, same_inputs: bool) -> Ints:
        """Return gates that say that at least so many members hold.

        Where most members must hold, it is cheaper to count those that do not, unless the gates are to have
        the `same_inputs`. An AND of nothing is true, and an OR of nothing is false.
        """
        builder, members = self._builder, comparisons.members
        is_true, is_false = least <= 0, least > comparisons.size
        is_open = ~is_true & ~is_false
        sizes = np.where(is_open, comparisons.size, 0)
        if sizes.sum() > max(MAX_COUNTED, 10 * len(members)):
            hint = "compare the count with a number, or declare a `count` aggregate in the model."
            raise PrmkbError(f"the counts have over {MAX_COUNTED:,} inputs in all", self._place, hint)
        self._allowance.spend(sizes.sum(), ARC, self._place, "inputs of counts")

        threshold = np.select([is_true, is_false], [0, 1], least)
        is_mirrored = np.zeros_like(is_open) if same_inputs else is_open & (2 * threshold > sizes + 2)
        threshold[is_mirrored] = (sizes - threshold + 1)[is_mirrored]
        nodes = np.empty(len(least), np.int64)
        for each in distinct(threshold).tolist():
            gate = Gate("atleast", each)
            if each == 0:
                gate = AND
            elif each == 1 and not same_inputs:
                gate = OR
            nodes[threshold == each] = builder.gates(gate, int((threshold == each).sum()))

        negated_members = builder.gates_over(NOT, members) if is_mirrored.any() else NO_INTS
        starts = np.where(is_mirrored, comparisons.start + len(members), comparisons.start)
        builder.connect(nodes.repeat(sizes), np.append(members, negated_members)[ranges(starts, sizes)])
        nodes[is_mirrored] = builder.gates_over(NOT, nodes[is_mirrored])
        return nodes


def _threshold_of(operator: str, comparisons: Comparisons) -> Ints:
    """Return the threshold that `>=` or `>` asks a count to reach, and `<` or `<=` asks it not to."""
    return comparisons.least_equal if operator in (">=", "<") else comparisons.least_more
