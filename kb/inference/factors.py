"""Many factors as a few arrays. A factor is a view into one pool of log values, so tables are shared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prmkb.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    classify,
    components,
    offsets,
    row_major_strides,
    run_starts,
    totals,
)


@dataclass(frozen=True)
class Scopes:
    """Lists of variables, as one (owner, variable) row per member, sorted by owner. Some may be empty."""

    count: int
    owner: Ints
    variable: Ints

    @staticmethod
    def singletons(variables: Ints) -> "Scopes":
        return Scopes(len(variables), np.arange(len(variables)), variables)

    @property
    def lengths(self) -> Ints:
        return np.bincount(self.owner, minlength=self.count)

    def cells(self, sizes: Ints) -> Ints:
        """Return the number of joint states of each scope."""
        cells = np.ones(self.count, np.int64)
        np.multiply.at(cells, self.owner, sizes[self.variable])
        return cells

    def strides(self, sizes: Ints) -> Ints:
        """Return each row's stride in a table over its scope, where the last variable varies fastest."""
        return row_major_strides(self.owner, sizes[self.variable])

    def select(self, chosen: Bools) -> "Scopes":
        rows = chosen[self.owner]
        number = np.cumsum(chosen) - 1
        return Scopes(int(chosen.sum()), number[self.owner[rows]], self.variable[rows])

    @staticmethod
    def joined(parts: Sequence["Scopes"]) -> "Scopes":
        firsts = offsets(np.array([part.count for part in parts]))
        owners = [part.owner + first for part, first in zip(parts, firsts, strict=False)]
        return Scopes(int(firsts[-1]), np.concatenate(owners), np.concatenate([p.variable for p in parts]))

    def __add__(self, other: "Scopes") -> "Scopes":
        return Scopes.joined([self, other])

    def components(self, variables: int) -> Ints:
        """Label each variable with the least one that scopes connect it to."""
        joined = self.owner[1:] == self.owner[:-1]
        return components(variables, self.variable[1:][joined], self.variable[:-1][joined])


NO_SCOPES = Scopes(0, NO_INTS, NO_INTS)


@dataclass(frozen=True)
class Factors:
    """Factor f at states x is exp(log_values[starts[f] + sum of strides * x over its rows of scopes])."""

    sizes: Ints
    """The number of states of each variable."""
    log_values: Floats
    scopes: Scopes
    starts: Ints
    strides: Ints

    @staticmethod
    def dense(sizes: Ints, log_values: Floats, scopes: Scopes, starts: Ints | None = None) -> "Factors":
        """Return factors with row-major tables, which follow one another unless `starts` are given."""
        if starts is None:
            starts = offsets(scopes.cells(sizes))[:-1]
        return Factors(sizes, log_values, scopes, starts, scopes.strides(sizes))

    def __len__(self) -> int:
        return self.scopes.count

    def __add__(self, other: "Factors") -> "Factors":
        """Return the factors of both. `other` may know further variables."""
        shared = other.log_values is self.log_values
        return Factors(
            max(self.sizes, other.sizes, key=len),
            self.log_values if shared else np.concatenate([self.log_values, other.log_values]),
            self.scopes + other.scopes,
            np.concatenate([self.starts, other.starts + (0 if shared else len(self.log_values))]),
            np.concatenate([self.strides, other.strides]),
        )

    def select(self, chosen: Bools) -> "Factors":
        return replace(
            self,
            scopes=self.scopes.select(chosen),
            starts=self.starts[chosen],
            strides=self.strides[chosen[self.scopes.owner]],
        )

    def given(self, states: Ints) -> "Factors":
        """Slice out each variable whose state is not -1. No value is copied: only starts move."""
        owner, variable = self.scopes.owner, self.scopes.variable
        state = states[variable]
        fixed = state >= 0
        return replace(
            self,
            scopes=Scopes(len(self), owner[~fixed], variable[~fixed]),
            starts=self.starts + totals(owner[fixed], (state * self.strides)[fixed], len(self)),
            strides=self.strides[~fixed],
        )

    def diagonal(self) -> "Factors":
        """Where a scope names one variable twice, keep the cells on which the two axes agree."""
        owner, variable = self.scopes.owner, self.scopes.variable
        keys = owner * len(self.sizes) + variable
        if run_starts(np.sort(keys)).all():
            return self
        axis, first = classify(keys)
        order = np.argsort(first)
        return replace(
            self,
            scopes=Scopes(len(self), owner[first[order]], variable[first[order]]),
            strides=totals(axis, self.strides, len(first))[order],
        )

    def log_constants(self) -> Floats:
        """Return the log value of each factor without variables, and zero for the others."""
        return np.where(self.scopes.lengths == 0, self.log_values[self.starts], 0.0)


def log(probs: Floats) -> Floats:
    """Return natural logs, with -inf for zero."""
    with np.errstate(divide="ignore"):
        return np.log(probs)
