"""The rows of one table that a write goes without, each with its cause."""

from collections.abc import Callable

import numpy as np

from prmkb.errors import InputProblem, Location, PrmkbError
from prmkb.store.file.database import Database
from prmkb.store.tables.opened import Input


class SetAside:
    """The rejected rows of a table, over all the attempts at one write. Rows count from one."""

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

    def complete_sets(
        self, database: Database, rows: Input, source: int, names: list[str], slot: str
    ) -> None:
        """In a table of links, set aside all rows of an id and time if one is. Together they are the slot's
        value, so the good ones alone would be another value, and the corrected one would replace them."""
        if not self.problems:
            return
        ragged = [dict(zip(names, cells, strict=False)) for cells in self.ragged.values()]
        unread = {
            key: np.array([row.get(key, "").strip() for row in ragged], object) for key in ("id", "time")
        }
        message = f"another row for the {slot} of this id is rejected, and they only count together"
        for (row,) in database.run(
            "load/same_set", source=source, wanted={"row": np.array(list(self.problems))}, unread=unread
        ):
            self.problems.setdefault(row, InputProblem(message, rows.place(row)))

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
        self.cells = dict(rows) | {row: self._fitted(cells) for row, cells in self.ragged.items()}

    def _fitted(self, cells: list[str]) -> list[str | None]:
        """Return a row whose surplus cells are joined to that of the last column."""
        last = len(self.names) - 1
        return [*cells[:last], ",".join(cells[last:])]
