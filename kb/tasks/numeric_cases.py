"""Numeric variables as the targets of a table of cases."""

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets
from prmkb.engine.pipeline import Pipeline
from prmkb.results.numbers import COLUMNS
from prmkb.store.cases.case_rows import DistinctCases
from prmkb.store.cases.measured_columns import MeasuredColumns
from prmkb.tasks.numeric_targets import summarised, undone


class NumericColumns:
    """Turns the posteriors of the rows of densities into the columns of an answer."""

    def __init__(
        self, pipeline: Pipeline, measured: MeasuredColumns, keys: Ints, heeded: Ints, impute: bool
    ) -> None:
        """The subjects of the table have these `keys`, and those that are `heeded` are evidence."""
        catalog, targets = pipeline.snapshot.catalog, pipeline.listed[1]
        measured.measurements = measurements = pipeline.measurements()
        measured.refuse_stale()
        self._measured, self._heeded = measured, heeded
        self._variables = measurements.located(targets)
        self._is_numeric = catalog.attribute_numeric[self._variables.attribute]
        self._starts = offsets(sizes := catalog.attribute_states[self._variables.attribute])
        self._stored = np.where(
            self._is_numeric, measurements.values(targets, pipeline.timeframe.until), np.nan
        )
        self._own = {int(keys[k]): k for k in heeded.tolist() if impute and k in measured.numeric}
        """The subjects whose cells count in their own posteriors."""
        undone(pipeline, targets, np.where(np.isin(targets, list(self._own)), 0.0, self._stored))
        self.width = int(np.where(self._is_numeric, len(COLUMNS), sizes).sum())

    def shown(self, cases: DistinctCases, probs: Floats) -> Floats:
        """Return `probs`, which has a column for each case, with summaries for the numeric targets."""
        parts, cells = np.split(probs, self._starts[1:-1]), cases.likelihoods
        for target in np.flatnonzero(self._is_numeric).tolist():
            variable, values = self._variables[target : target + 1], np.full(len(cells), self._stored[target])
            if (subject := self._own.get(int(variable.variable[0]))) is not None:
                own = self._measured.values(cells, subject)
                values = np.where(np.isnan(own), values, own)
            components, is_lacking = self._measured.components(cells, variable)
            summary = summarised(components, parts[target].T, values)
            summary[is_lacking & np.isnan(values)] = np.nan  # which arrives as NULL
            parts[target] = summary.T
        return np.vstack(parts)

    def shifts(self, cases: DistinctCases) -> Floats:
        return self._measured.shifts(cases.likelihoods, self._heeded)
