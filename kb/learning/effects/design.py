"""The inputs of some rows as a sparse matrix X, and their effects as β = T u.

X has a column for each level of an input, for each point of a curve, and for each blank. The *coefficients* u
are in *groups*, each with a normal prior of its own:

- The levels of an input are one group.
- A curve is a trend, which is straight in the number and in its rank, plus cosines whose size falls with
  their frequency. The trend is one group and the cosines another, so a curve bends only as far as the data
  says.
- Two `per` inputs of one class have a group for the difference of an instance's two effects, and one for
  their sum. So what a team does at home also tells of what it does away.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from prmkb.base.arrays import NO_FLOATS, Bools, Floats, Ints, offsets
from prmkb.base.frozen import frozen
from prmkb.model.effects import Effect, Input, Values, between

Matrix = sparse.coo_array

MAX_POINTS = 20
MAX_NARROW = 100
"""An input with more levels than this is *wide*: its curvature is taken level by level."""
DECAY = 1.5
"""The size of the kth cosine falls as this power of k."""


class Group(NamedTuple):
    """Some coefficients with one penalty. They are known by `key` from one design to the next."""

    key: tuple[str, str]
    effects: dict[int, Matrix]
    """For each term that it moves, [its columns, coefficient]."""


@frozen(eq=False)
class Term:
    """One input's columns of X, of which the last is for a blank."""

    name: str
    size: int
    columns: list[Ints]
    weights: list[Floats]
    """Each row has an entry for each item of these two lists."""
    groups: dict[str, Matrix]
    values: Values
    points: Floats
    """Those of a curve. A straight line has two, which are a standard deviation apart."""
    is_straight: bool = False
    is_per: bool = False

    @property
    def is_wide(self) -> bool:
        return self.size > MAX_NARROW

    @staticmethod
    def of(each: Input, values: Values, is_straight: bool = False) -> "Term":
        if values.levels is None:
            return _term_of_number(each.name, values, is_straight)
        blank, size = values.blank, len(values.levels) + 1
        groups = {"levels": Matrix(sparse.eye_array(size, size - 1))}
        if blank.any():
            groups["blank"] = _last(size)
        columns, weights = [np.where(blank, size - 1, values.column)], [np.ones(len(blank))]
        return Term(each.name, size, columns, weights, groups, values, NO_FLOATS, is_per=each.kind == "per")

    def effect(self, beta: Floats, counts: Floats) -> Effect:
        """Return the effect with these values by column. A blank that the data lacks gets the mean effect."""
        met = np.zeros(self.size)
        for column, weight in zip(self.columns, self.weights, strict=True):
            met += np.bincount(column, weight * counts, self.size)
        blank = beta[-1] if "blank" in self.groups else met @ beta / max(met.sum(), 1e-300)
        none = np.zeros(beta.shape[1])
        if self.is_straight:
            slope = (beta[1] - beta[0]) / (self.points[1] - self.points[0])
            return Effect((), np.zeros(0), np.array([slope, blank - beta[0] + slope * self.points[0]]))
        if self.values.levels is None:
            return Effect((), self.points, np.vstack([beta[:-1], none, blank]))
        kept = np.flatnonzero(beta[:-1].any(axis=1) | (not self.is_per))
        levels = tuple(self.values.levels[k] for k in kept.tolist())
        return Effect(levels, np.zeros(0), np.vstack([beta[kept], none, blank]))

    def constant(self, beta: Floats) -> Floats:
        """Return the part of its values by column that `effect` leaves to the base."""
        if not self.is_straight:
            return np.zeros(beta.shape[1])
        return beta[0] - (beta[1] - beta[0]) / (self.points[1] - self.points[0]) * self.points[0]


def _term_of_number(name: str, values: Values, is_straight: bool) -> Term:
    """Share each row between the two points that its number lies between."""
    blank = values.blank
    known = np.zeros(1) if blank.all() else values.column[~blank]
    mean, spread = known.mean(), known.std() or 1.0
    if is_straight:
        points, shapes = np.array([mean, mean + spread]), {"trend": np.array([[0.0], [1.0]])}
        before, part = np.zeros(len(blank), np.int64), (values.column - mean) / spread
    else:
        points = points_of(known)
        before, part = between(points, values.column)
        nearest = np.where(part > 0.5, before + 1, before)[~blank]
        shapes = _shapes(points, spread, np.bincount(nearest, minlength=len(points)))
    size = len(points) + 1
    groups: dict[str, Matrix] = {
        key: Matrix(np.pad(shape, ((0, 1), (0, 0)))) for key, shape in shapes.items()
    }
    if blank.any():
        groups["blank"] = _last(size)
    columns = [before, np.where(blank, size - 1, before + 1)]
    weights = [np.where(blank, 0.0, 1 - part), np.where(blank, 1.0, part)]
    return Term(name, size, columns, weights, groups, values, points, is_straight=is_straight)


def _last(size: int) -> Matrix:
    """Return the group of a blank: one coefficient, which moves only the last column."""
    return Matrix(sparse.eye_array(size, 1, k=1 - size))


def points_of(numbers: Floats) -> Floats:
    """Return the points of a curve: all of a few numbers, or else quantiles, which crowd at both ends."""
    ordered = np.sort(numbers)
    count = int(np.clip(len(ordered) ** 0.4, 5, MAX_POINTS))
    different = ordered[np.append(True, np.diff(ordered) > 0)]
    if len(different) <= count:
        return different
    shares = np.sin(np.linspace(0, np.pi / 2, count)) ** 2
    points = np.unique(ordered[np.rint(shares * (len(ordered) - 1)).astype(int)])
    if len(points) < count / 2:  # most rows share a few values, so spread more points over the others
        spaced = np.rint(np.linspace(0, len(different) - 1, count - len(points))).astype(int)
        points = np.union1d(points, different[spaced])
    return points


def _shapes(points: Floats, spread: float, rows: Ints) -> dict[str, Floats]:
    """Return the trend and the bends of a curve at its points. Each has the mean 0 over the `rows` at
    those."""
    count = len(points)
    rank, frequency = (np.arange(count) + 0.5) / count, np.arange(2, count)
    shapes = {"trend": np.column_stack([(points - points[0]) / spread, 4 * rank])} if count > 1 else {}
    if count > 2:
        shapes["bends"] = np.cos(np.pi * np.outer(rank, frequency)) * (2 / frequency) ** DECAY
    return {name: shape - rows @ shape / max(rows.sum(), 1) for name, shape in shapes.items()}


class Design:
    """X and T for some terms. The first column of X is the base, the narrow terms come next, and the wide
    ones last."""

    def __init__(self, terms: Sequence[Term], rows: int) -> None:
        self.terms = terms
        order = sorted(range(len(terms)), key=lambda k: terms[k].is_wide)
        starts = 1 + offsets(np.array([terms[k].size for k in order], np.int64))
        self._start = dict(zip(order, starts.tolist(), strict=False))
        self.narrow = 1 + sum(term.size for term in terms if not term.is_wide)
        """The number of columns that are not wide."""
        columns = [np.zeros(rows, np.int64), *(self._start[k] + c for k in order for c in terms[k].columns)]
        weights = [np.ones(rows), *(w for k in order for w in terms[k].weights)]
        # Each product with X reads all of it, so its indices are as small as they can be.
        index_type = sparse.get_index_dtype(maxval=max(rows * len(columns), starts[-1]))
        index, values = np.array(columns, index_type).T.copy(), np.array(weights).T.copy()
        bounds = np.arange(rows + 1, dtype=index_type) * len(columns)
        self.x = sparse.csr_array((values.ravel(), index.ravel(), bounds), shape=(rows, starts[-1]))
        entries = 1 + sum(len(term.columns) for term in terms if not term.is_wide)
        self.narrow_columns: Ints = index[:, :entries].astype(np.int64).ravel()
        self.narrow_values = values[:, :entries].ravel()

        groups = _groups(terms)
        self.keys = [("", "base"), *(group.key for group in groups)]
        blocks = [sparse.eye_array(starts[-1], 1), *(self._block(group) for group in groups)]
        self.t = sparse.csr_array(sparse.hstack(blocks))
        self.group: Ints = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        """Of each coefficient."""
        are_wide = [False, *(terms[next(iter(group.effects))].is_wide for group in groups)]
        self.is_wide: Bools = np.array(are_wide)[self.group]

    def _block(self, group: Group) -> sparse.coo_array:
        parts = group.effects
        data = np.concatenate([part.data for part in parts.values()])
        row = np.concatenate([self._start[k] + part.row for k, part in parts.items()])
        column = np.concatenate([part.col for part in parts.values()])
        return sparse.coo_array(
            (data, (row, column)), shape=(self.x.shape[1], next(iter(parts.values())).shape[1])
        )

    def columns_of(self, k: int) -> slice:
        return slice(self._start[k], self._start[k] + self.terms[k].size)


def _groups(terms: Sequence[Term]) -> list[Group]:
    groups = []
    for k, term in enumerate(terms):
        alike = [
            j
            for j, other in enumerate(terms)
            if term.is_per and other.is_per and other.values.levels == term.values.levels
        ]
        for name, effects in term.groups.items():
            if name != "levels" or len(alike) != 2:
                groups.append(Group((term.name, name), {k: effects}))
            else:
                sign, name = (-1.0, "difference") if k == alike[0] else (1.0, "sum")
                groups.append(Group((term.name, name), {alike[0]: effects, alike[1]: sign * effects}))
    return groups
