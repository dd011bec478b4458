"""The regions of a parfactor, and how many combinations of their members have each joint state.

The *axes* of a parfactor are its multiple chains. Members that are on the same axes in the same way form a
*region*, which has one histogram.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
    factorize,
    factorize_rows,
    float_totals,
    offsets,
    pack_pairs,
)
from prmkb.graph.factors import Scopes
from prmkb.inference.factorising.factor_graph import Uncounted
from prmkb.inference.factorising.ground_parfactors import Parfactors
from prmkb.lifted.counting.histograms import histogram_count
from prmkb.lifted.counting.joint_states import cell_numbers, joint_states

ABSENT = -1
"""In place of a state, on an axis that a member is not on."""
FIRST_KNOWN = -2
"""What an axis reads of a member in the known state s is written FIRST_KNOWN - s."""


class Region(NamedTuple):
    """Members that are alike to one ground parfactor."""

    members: int
    types: Ints
    """A row for each way that a member can be, with its state on each axis, or ABSENT."""
    type_of: Ints
    """The row for each joint state of a member's unobserved variables."""


class Regions:
    """The regions of the ground parfactors of one definition, sorted by parfactor."""

    def __init__(self, given: Parfactors, states: Ints, sizes: Ints) -> None:
        self.given = given
        owner, variable, conversion = given.members()
        present, axes = variable >= 0, np.arange(variable.shape[1])
        seen = (~present | (states[variable] >= 0)).all(axis=1, keepdims=True)
        # An axis reads the variable that an earlier one does, or a new one, or else a state that is known.
        first = (variable[:, :, None] == variable[:, None, :]).argmax(axis=2)
        reads = np.where(present, np.where(seen, FIRST_KNOWN - states[variable], first), ABSENT)
        form, examples = factorize_rows(*reads.T, *conversion.T, *np.where(present, sizes[variable], 0).T)
        self.forms = [self._form(reads[k], conversion[k], sizes[variable[k]]) for k in examples.tolist()]
        """The types of a member, and the type of each of its joint states, for each way to be on the axes."""
        self.of_member, heads = factorize(pack_pairs(owner, form))
        """The region of each member."""
        self.owner = owner[heads]
        """The parfactor of each region."""
        self.form = form[heads]
        self.members = np.bincount(self.of_member)
        self.variables = Scopes(np.arange(len(owner) + 1) * len(axes), variable.ravel()).where(
            (reads == axes).ravel()
        )
        """The unobserved variables of each member."""
        self.axes: Bools = present[heads]
        """Marks the axes that each region is on."""
        self.types = np.array([len(types) for types, _ in self.forms], np.int64)[self.form]
        self.bounds = offsets(np.bincount(self.owner, minlength=len(given)))
        kind, first = factorize_rows(self.members, self.types)
        self.cells = np.array([histogram_count(self.members[k], self.types[k]) for k in first.tolist()])[kind]
        """How many histograms each region has."""

    def _form(self, reads: Ints, conversion: Ints, sizes: Ints) -> tuple[Ints, Ints]:
        """Return `Region.types` and `Region.type_of` for a member whose axes read in one way.

        reads[a] is the first axis with the same variable as a, or ABSENT, or FIRST_KNOWN - s for a known
        state s.
        """
        own = np.flatnonzero(reads == np.arange(len(reads)))
        joint = joint_states(sizes[own])
        types = np.full((joint.shape[1], len(reads)), ABSENT)
        for axis in np.flatnonzero(reads != ABSENT).tolist():
            states = joint[own.searchsorted(reads[axis])] if reads[axis] >= 0 else FIRST_KNOWN - reads[axis]
            types[:, axis] = self.given.converted(states, conversion[axis])
        type_of, first = factorize_rows(*types.T)
        return types[first], type_of

    def __getitem__(self, row: int) -> Region:
        return Region(int(self.members[row]), *self.forms[self.form[row]])

    def uncounted(self, counted: Bools) -> Bools:
        """Mark the regions that need no histogram, because each member can get a factor of its own.

        For each parfactor those are the regions of one axis: the one with the most histograms, among those
        that share no member with another, and whose variables are not mostly `counted` anyway.
        """
        count, width = len(self.given), self.axes.shape[1]
        region, axis = np.nonzero(self.axes)
        cell = self.owner[region] * width + axis
        barred = self.axes.sum(axis=1) > 1
        if width > 1:
            anyway = self.of_member[self.variables.owner[counted[self.variables.variable]]]
            barred |= 2 * np.bincount(anyway, minlength=len(barred)) > self.members
        bits = float_totals(cell, np.log(self.cells[region]), count * width)
        bits[cell[barred[region]]] = 0
        best = bits.reshape(count, width).argmax(axis=1)
        has_one = bits.reshape(count, width).max(axis=1) > 0
        return self.axes[np.arange(len(barred)), best[self.owner]] & has_one[self.owner] & (self.cells > 1)


def most_histograms(uncounted: Uncounted, sizes: Ints) -> float:
    """Return the most histograms of any region, among the parfactors with several axes."""
    several = [each for each in uncounted.parfactors if each.multiple.sum() > 1]
    return max((Regions(each, uncounted.states, sizes).cells.max(initial=1) for each in several), default=1.0)


def exponents(
    regions: Sequence[Region], counts: Sequence[Floats], axes: Sequence[int], sizes: Ints
) -> Floats:
    """Return E[h, x]: how many combinations of different members have the joint state x on some `axes`, if
    the regions have the histograms h.

    `counts` has an array for each region, with its types on the last axis; the other axes broadcast, and make
    h. Combinations that take a member twice are removed by inclusion and exclusion: E = Σ over the partitions
    of the axes of Π over their blocks B of (-1)^(b-1) (b-1)! N_B. Here b is the size of B, and N_B counts the
    members that are on all its axes, by their states there.
    """
    lead = np.broadcast_shapes((), *(each.shape[:-1] for each in counts))
    shape = sizes[list(axes)].tolist()

    def members_on(block: tuple[int, ...]) -> Floats | None:
        """Return N_B, or None if no member is on all the axes of the block."""
        spread = [size if axis in block else 1 for axis, size in zip(axes, shape, strict=True)]
        total = None
        for region, count in zip(regions, counts, strict=True):
            states = region.types[:, list(block)]
            if (states[0] != ABSENT).all():
                cell = cell_numbers(states.T, sizes[list(block)], len(states))
                cell_of_type = np.equal.outer(cell, np.arange(math.prod(spread))).astype(float)
                found = np.einsum("...t,tc->...c", count, cell_of_type).reshape(*count.shape[:-1], *spread)
                total = found if total is None else total + found
        return total

    def over(left: tuple[int, ...]) -> Floats:
        """Return the sum over the partitions of some axes, by the block that has the first of them."""
        if left not in known:
            known[left] = np.zeros([1] * len(shape))
            for others in _subsets(left[1:]):
                if (members := members_on((left[0], *others))) is not None:
                    sign = (-1) ** len(others) * math.factorial(len(others))
                    rest = tuple(axis for axis in left[1:] if axis not in others)
                    known[left] = known[left] + sign * members * over(rest)
        return known[left]

    known: dict[tuple[int, ...], Floats] = {(): np.ones([1] * len(shape))}
    return np.broadcast_to(over(tuple(axes)), (*lead, *shape)).reshape(math.prod(lead), -1)


def _subsets(items: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    for mask in range(1 << len(items)):
        yield tuple(item for k, item in enumerate(items) if mask >> k & 1)
