"""Evidence as arrays."""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    factorize_records,
    marks,
    offsets,
    places,
    run_starts,
)
from prmkb.base.lazy import cached_property


@dataclass(eq=False)
class Findings:
    """A *finding* is the evidence on one variable: a likelihood for each of its states.

    There is a row for each state whose likelihood is not zero, sorted by variable and state.
    """

    variable: Ints
    """A key of `steps.at_step`, or, within a ground network, a place there."""
    state: Ints
    weight: Floats
    measurement: Floats | None = None
    """The number that was given, as `measurements` has it. It is left out where no finding has one."""

    def __len__(self) -> int:
        return len(self.variable)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Findings":
        measurement = None if self.measurement is None else self.measurement[rows]
        return Findings(self.variable[rows], self.state[rows], self.weight[rows], measurement)

    @property
    def measurements(self) -> Floats:
        """The number behind each row. A row that is not `measured` has NaN, as a blank number has."""
        return np.full(len(self), np.nan) if self.measurement is None else self.measurement

    @property
    def measured(self) -> Bools:
        """Mark the rows of findings that were given as a number."""
        return np.zeros(len(self), bool) if self.measurement is None else ~np.isnan(self.measurement)

    @staticmethod
    def joined(parts: "list[Findings]") -> "Findings":
        parts = [NO_FINDINGS, *parts]
        has_numbers = any(part.measurement is not None for part in parts)
        return Findings(
            variable=np.concatenate([part.variable for part in parts]),
            state=np.concatenate([part.state for part in parts]),
            weight=np.concatenate([part.weight for part in parts]),
            measurement=np.concatenate([part.measurements for part in parts]) if has_numbers else None,
        )

    def sorted(self) -> "Findings":
        if (self.variable[1:] > self.variable[:-1]).all():
            return Findings(self.variable, self.state, self.weight, self.measurement)
        ordered = self[np.argsort(self.variable, kind="stable")]
        return ordered if ordered.hard.all() else ordered[np.lexsort((ordered.state, ordered.variable))]

    @cached_property
    def hard(self) -> Bools:
        """Mark the rows of findings that allow a single state."""
        first = run_starts(self.variable)
        return first & np.append(first[1:], True)[: len(first)]

    def on(self, variables: Ints) -> "Findings":
        return self[among(self.variable, variables)]

    def moved(self, variable: Ints) -> "Findings":
        """Put each row on another variable, or drop it for -1."""
        return Findings(variable, self.state, self.weight, self.measurement)[variable >= 0].sorted()

    def overridden_by(self, other: "Findings") -> "Findings":
        """Return the findings of both. Where both are on one variable, that of `other` counts."""
        if not len(other):
            return self
        if not len(self):
            return other.sorted()
        return Findings.joined([self[~among(self.variable, other.variable)], other]).sorted()

    def kinds(self) -> tuple[Ints, Ints]:
        """Return each variable that has a finding, and a number that equal findings share."""
        first = np.flatnonzero(run_starts(self.variable))
        kind, _ = factorize_records(np.append(first, len(self)), self.state, self.weight)
        return self.variable[first], kind

    def likelihoods(self, variables: Ints, sizes: Ints) -> Floats:
        """Return the likelihoods of distinct `variables`, end to end. One without a finding has ones."""
        order = np.argsort(variables)
        which = places(variables[order], self.variable)
        ours, which = self[which >= 0], order[which[which >= 0]]
        weights = (~marks(len(variables), which)).repeat(sizes).astype(float)
        weights[offsets(sizes)[which] + ours.state] = ours.weight
        return weights


NO_FINDINGS = Findings(NO_INTS, NO_INTS, np.zeros(0))
