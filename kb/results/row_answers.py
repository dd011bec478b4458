"""What `check` and `batch` return: plain rows with a declared layout."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import TooWideError
from prmkb.results.layout import Column, Layout
from prmkb.results.rows import Rows
from prmkb.store.file.database import Database


class Conflicts(Rows):
    """A row for each finding of each minimal conflict."""

    layout = Layout(["conflict", "target", "finding"])
    unchecked: TooWideError | None = None
    """What was too wide to check, if anything: there may be more conflicts there."""


class CaseAnswers(Rows):
    """A row for each case: its own cells, a probability for each state of each target, and these columns."""

    layout = Layout(["log_evidence", "exact", "error", "margin"], optional=["margin"], follows_others=True)


class SequenceAnswers(CaseAnswers):
    """The answers to a long table, which are made from arrays. NaN and None are blanks."""

    _arrays: Sequence[Column]

    @classmethod
    def of(cls, columns: Sequence[Column], database: Database | None = None) -> Self:
        rows = super().of(columns, database)
        rows._arrays = columns
        return rows

    def to_numpy(self) -> dict[str, NDArray[Any]]:
        """Return each column as an array, without a way through DuckDB."""
        return {name: _masked(column) for name, column in self._arrays}


def _masked(column: NDArray[Any]) -> NDArray[Any]:
    is_blank = np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)
    return np.ma.MaskedArray(column.copy(), is_blank) if is_blank.any() else column.copy()
