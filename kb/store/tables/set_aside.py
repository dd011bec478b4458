"""The rows of one table that a write goes without, each with its cause."""

from collections.abc import Callable

import numpy as np

from prmkb.errors import InputProblem, Location, PrmkbError
from prmkb.store.file.database import Database
from prmkb.store.tables.opened import Input


class SetAside:
    """It outlasts the attempts at one write. Rows count from one, as those of an `Input` do."""

    def __init__(self) -> None:
        self.problems: dict[int, InputProblem] = {}
        self.names: list[str] = []
        """Of the table's columns."""
        self.cells: dict[int, list[str | None]] = {}
        """The rows that have problems, as they were written."""
        self.ragged: dict[int, list[str]] = {}
        """Those of them that have too few or too many cells."""
        self._rows_at: dict[Location, int] = {}

    def noting(self, place: Callable[[int], Location]) -> Callable[[int], Location]:
        """Return a function like `place`, which remembers the rows that are blamed."""

        def noted(row: int) -> Location:
            self._rows_at[location := place(row)] = row
            return location

        return noted

    def take(self, problem: InputProblem) -> None:
        """Set a row aside, if the problem lies in one of this table's."""
        if problem.place and (row := self._rows_at.get(problem.place)):
            self.problems.setdefault(row, problem)

    def unstage(self, database: Database, written: Input, source: int) -> None:
        """Delete the rows from those that were staged of an open table, and keep their cells."""
        self.names = written.names
        if not self.problems:
            return
        wanted = {"row": np.array(list(self.problems))}
        database.execute(
            "DELETE FROM staged WHERE source = $source AND row IN (FROM wanted)", source=source, wanted=wanted
        )
        cells = ", ".join(f"c{k}" for k in range(len(self.names)))
        rows = database.execute(
            f"SELECT row, [{cells}] FROM ({written.relation}) SEMI JOIN wanted USING (row)", wanted=wanted
        )
        if len(rows) < len(self.problems):
            hint = "give a file, or a table that can be read again: a stream cannot."
            raise PrmkbError("the table changed while its bad rows were set aside", written.place(0), hint)
        self.cells = dict(rows) | {row: list(cells) for row, cells in self.ragged.items()}
