"""Many factors as a few arrays. A factor is a view into one buffer of values, so tables are shared.

A value is a plain number, unless that would be too small for a float: then it is its log, which is negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    components,
    factorize_lists,
    factorize_records,
    factorize_rows,
    marks,
    offsets,
    owners,
    pack_pairs,
    places,
    ranges,
)
from prmkb.base.lazy import cached_property
from prmkb.graph import view_kernels as loops

LOG_TINY = -690.0
"""A value whose log is less than this is stored as its log."""


@dataclass(eq=False)
class Scopes:
    """Ragged lists of variables: scope k is variable[bounds[k] : bounds[k + 1]]. Some may be empty."""

    bounds: Ints
    variable: Ints

    @staticmethod
    def of(count: int, owner: Ints, variable: Ints) -> "Scopes":
        """Build `count` scopes from rows of (scope, variable) that are sorted by scope."""
        return Scopes(offsets(np.bincount(owner, minlength=count)), variable)

    @staticmethod
    def singletons(variables: Ints) -> "Scopes":
        return Scopes(np.arange(len(variables) + 1), variables)

    @staticmethod
    def repeated(variables: Ints, times: int = 1) -> "Scopes":
        """Return the one scope of `variables`, so many times."""
        return Scopes(np.arange(times + 1) * len(variables), np.tile(variables, times))

    @staticmethod
    def joined(parts: Sequence["Scopes"]) -> "Scopes":
        lengths = np.concatenate([part.lengths for part in parts])
        return Scopes(offsets(lengths), np.concatenate([part.variable for part in parts]))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __add__(self, other: "Scopes") -> "Scopes":
        bounds = np.concatenate([self.bounds, other.bounds[1:] + self.bounds[-1]])
        return Scopes(bounds, np.concatenate([self.variable, other.variable]))

    @cached_property
    def lengths(self) -> Ints:
        return self.bounds[1:] - self.bounds[:-1]

    @cached_property
    def owner(self) -> Ints:
        """The scope of each member."""
        return owners(self.lengths)

    def cells(self, sizes: Ints) -> Ints:
        """Return the number of joint states of each scope."""
        return loops.row_major(sizes, self.bounds, self.variable)[1]

    def select(self, chosen: Bools) -> "Scopes":
        """Keep the marked scopes."""
        return Scopes(offsets(self.lengths[chosen]), self.variable[chosen.repeat(self.lengths)])

    def take(self, chosen: Ints) -> "Scopes":
        """Return some scopes by number, in any order and any number of times."""
        return Scopes(offsets(self.lengths[chosen]), self.variable[self.rows(chosen)])

    def rows(self, chosen: Ints) -> Ints:
        """Return where the members of some scopes are."""
        return ranges(self.bounds[chosen], self.lengths[chosen])

    def where(self, members: Bools) -> "Scopes":
        """Keep the marked members. Every scope stays, even if it becomes empty."""
        return Scopes(offsets(members)[self.bounds], self.variable[members])

    def renamed(self, variable: Ints) -> "Scopes":
        """Return scopes of the same lengths with these members."""
        return Scopes(self.bounds, variable)

    def followed_by(self, other: "Scopes") -> "Scopes":
        """Extend each scope by the one of the same number in `other`."""
        bounds = self.bounds + other.bounds
        variable = np.empty(bounds[-1], np.int64)
        variable[ranges(bounds[:-1], self.lengths)] = self.variable
        variable[ranges(bounds[:-1] + self.lengths, other.lengths)] = other.variable
        return Scopes(bounds, variable)

    def sorted(self) -> "Scopes":
        return self.renamed(self.variable[np.lexsort((self.variable, self.owner))])

    def kinds(self) -> tuple[Ints, Ints]:
        """Number the distinct scopes. Return each one's number, and each number's first scope."""
        return factorize_lists(self.bounds, self.variable)

    def components(self, variables: int) -> Ints:
        """Label each variable with the least one that scopes connect it to."""
        return components(variables, self.variable, self.variable[self.bounds[:-1].repeat(self.lengths)])


NO_SCOPES = Scopes(np.zeros(1, np.int64), NO_INTS)


@dataclass(eq=False)
class Views:
    """Tables in a flat buffer. View k at the states x of its scope is cell starts[k] + Σ strides · x."""

    sizes: Ints
    """The number of states of each variable."""
    scopes: Scopes
    starts: Ints
    strides: Ints

    @staticmethod
    def dense(sizes: Ints, scopes: Scopes, starts: Ints | None = None) -> "Views":
        """Return row-major tables, which follow one another unless `starts` are given."""
        strides, cells = loops.row_major(sizes, scopes.bounds, scopes.variable)
        return Views(sizes, scopes, offsets(cells)[:-1] if starts is None else starts, strides)

    def __len__(self) -> int:
        return len(self.starts)

    def holding(self, values: Floats) -> "Factors":
        """Return the factors that these views show in a buffer of `values`."""
        return Factors(self.sizes, self.scopes, self.starts, self.strides, values)

    def beside(self, other: "Views", shift: int = 0) -> "Views":
        """Return these views and then those of `other`, whose starts move by `shift`.

        Either may know more variables than the other.
        """
        return Views(
            max(self.sizes, other.sizes, key=len),
            self.scopes + other.scopes,
            np.concatenate([self.starts, other.starts + shift]),
            np.concatenate([self.strides, other.strides]),
        )

    def select(self, chosen: Bools) -> Self:
        strides = self.strides[chosen.repeat(self.scopes.lengths)]
        return replace(self, scopes=self.scopes.select(chosen), starts=self.starts[chosen], strides=strides)

    def take(self, chosen: Ints) -> Self:
        strides = self.strides[self.scopes.rows(chosen)]
        return replace(self, scopes=self.scopes.take(chosen), starts=self.starts[chosen], strides=strides)

    def given(self, states: Ints) -> Self:
        """Slice out each variable whose state is not -1. No value is copied: only starts move."""
        scopes = self.scopes
        bounds, variable, starts, strides = loops.sliced(
            scopes.bounds, scopes.variable, self.starts, self.strides, states
        )
        return replace(self, scopes=Scopes(bounds, variable), starts=starts, strides=strides)

    def over(self, scopes: Scopes) -> Self:
        """View each table over another scope: constant along new axes, and at state 0 of lost ones."""
        keys = pack_pairs(self.scopes.owner, self.scopes.variable)
        order = np.argsort(keys, kind="stable")
        found = places(keys[order], pack_pairs(scopes.owner, scopes.variable))
        strides = np.append(self.strides[order], 0)[found]
        return replace(self, scopes=scopes, strides=strides)

    def cells(self) -> Ints:
        """Return where each cell of each view is in the buffer, row-major and joined."""
        return loops.cells_of(self.sizes, self.scopes.bounds, self.scopes.variable, self.starts, self.strides)

    def cells_in(self, worlds: Ints) -> Ints:
        """Return the cell that each view reads in each world, a row with the states of all variables."""
        steps = worlds[:, self.scopes.variable] * self.strides
        if (self.scopes.lengths != 1).any():
            steps = np.diff(np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))[:, self.scopes.bounds], axis=1)
        return self.starts + steps

    def ends(self) -> Ints:
        """Return for each view the place after its last cell."""
        spans = offsets((self.sizes[self.scopes.variable] - 1) * self.strides)
        return self.starts + 1 + np.diff(spans[self.scopes.bounds])


@dataclass(eq=False)
class Factors(Views):
    """Views together with their buffer of values."""

    values: Floats

    def __add__(self, other: "Factors") -> "Factors":
        return self.beside(other, len(self.values)).holding(np.concatenate([self.values, other.values]))

    def has_zero(self) -> Bools:
        """Mark the factors that have a zero."""
        kind, example = self.kinds()
        examples = self.take(example)
        owner = owners(examples.scopes.cells(self.sizes))
        return marks(len(example), owner[self.values[examples.cells()] == 0])[kind]

    def kinds(self) -> tuple[Ints, Ints]:
        """Give factors of equal shape and values the same number. Also return an example of each."""
        sizes = self.sizes[self.scopes.variable]
        axes, _ = factorize_records(self.scopes.bounds, sizes, self.strides)
        view, first = factorize_rows(axes, self.starts)
        views = self.take(first)
        shape, _ = factorize_lists(views.scopes.bounds, self.sizes[views.scopes.variable])
        content, _ = factorize_records(offsets(views.scopes.cells(self.sizes)), self.values[views.cells()])
        kind, example = factorize_rows(shape, content)
        return kind[view], first[example]


def log(probs: Floats) -> Floats:
    """Return natural logs, with -inf for zero."""
    with np.errstate(divide="ignore"):
        return np.log(probs)


def logs_of(values: Floats) -> Floats:
    """Return the logs of factors' values, of which the negative ones are logs already."""
    return np.where(values < 0, values, log(np.abs(values))) if (values < 0).any() else log(values)


def values_of(logs: Floats) -> Floats:
    """Return exp(logs) as factors store it: what is too small stays a log. No log may pass a few hundred."""
    tiny = (logs < LOG_TINY) & (logs > -np.inf)
    return np.where(tiny, logs, np.exp(logs)) if tiny.any() else np.exp(logs)


def finite(peaks: Floats) -> Floats:
    """Replace -inf by 0 in maxima that are to be subtracted from logs, since -inf - -inf is NaN."""
    return np.where(peaks == -np.inf, 0.0, peaks)


def rescaled(log_tables: Floats, cells: Ints) -> tuple[Floats, Floats]:
    """Subtract from each table of logs its maximum. Return the tables and the maxima.

    The tables lie end to end, and table k has cells[k] cells.
    """
    peaks = np.maximum.reduceat(log_tables, offsets(cells)[:-1]) if len(cells) else np.zeros(0)
    return log_tables - finite(peaks).repeat(cells), peaks


def log_sum(logs: Floats) -> Floats:
    """Return ln Σ exp over the first axis."""
    peak = finite(logs.max(axis=0))
    return log(np.exp(logs - peak).sum(axis=0)) + peak


def normalised(tables: Floats, cells: Ints) -> Floats:
    """Divide each of some tables, joined along the last axis, by its sum. A table of zeros stays as it is."""
    if not len(cells):
        return tables
    sums = np.add.reduceat(tables, offsets(cells)[:-1], axis=-1)
    return tables / np.where(sums > 0, sums, 1.0).repeat(cells, axis=-1)
