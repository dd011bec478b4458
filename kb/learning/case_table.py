"""A table of cases as learning reads it: pass after pass, a chunk of its distinct rows at a time."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.base.frozen import frozen
from prmkb.errors import MAX_LISTED, refuse
from prmkb.graph.network import Variables
from prmkb.inference.budget import Budget
from prmkb.store.cases.case_rows import Cases, DistinctCases
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable

STEP_CELLS = 1 << 21


@frozen
class CaseTable:
    """A table of cases. Its distinct rows are held in memory if they fit, or else read for each pass."""

    cases: Cases
    step: int
    held: list[DistinctCases] | None
    weights: Floats | None = None
    """How often each distinct row counts, if not as in the table."""

    @staticmethod
    def read(snapshot: Snapshot, table: NamedTable, budget: Budget, weight: str | None = None) -> "CaseTable":
        snapshot.limit(budget.duckdb_bytes, budget.bytes / 4)
        return CaseTable.of(Cases(snapshot, table, weight=weight), budget)

    @staticmethod
    def of(cases: Cases, budget: Budget) -> "CaseTable":
        """Cells that name no state are refused."""
        cases.set_aside()
        step = max(STEP_CELLS // sum(meanings.shape[1] for meanings in cases.meanings), 1)
        needed = cases.count * (4 * len(cases.keys) + 8 * cases.likelihood_columns + 24)
        read = CaseTable(cases, step, list(cases.chunks(step)) if needed <= budget.bytes / 4 else None)
        for rows in read:
            faults = cases.faults(rows)
            refuse(
                replace(cases.problems[faults[k]], place=cases.place(rows.first_row[k]))
                for k in np.flatnonzero(faults >= 0)[: MAX_LISTED + 1]
            )
        return read

    @property
    def keys(self) -> Ints:
        return self.cases.keys

    @property
    def total(self) -> float:
        """How many cases there are, by weight."""
        return math.fsum(rows.rows.sum() for rows in self)

    def __len__(self) -> int:
        return self.cases.count if self.weights is None else int(np.count_nonzero(self.weights))

    def __iter__(self) -> Iterator[DistinctCases]:
        for rows in self.cases.chunks(self.step) if self.held is None else self.held:
            if self.weights is None:
                yield rows
            elif (weights := self.weights[rows.number]).any():
                yield replace(rows, rows=weights)[weights > 0]

    def weighted(self, weights: Floats) -> "CaseTable":
        return replace(self, weights=weights)

    def on(self, keys: Ints, variables: Variables) -> "CaseTable":
        """Return the table for a model in which its variables have other numbers."""
        cases = copy(self.cases)
        cases.keys, cases.variables = keys, variables
        if cases.measured:
            cases.measured = cases.measured.on(replace(variables, variable=keys))
        return replace(self, cases=cases)
