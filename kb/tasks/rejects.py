"""`--rejects`: a write that goes on without its bad rows.

Every check reports all the rows that fail it. They are set aside, and the write starts again in a new
transaction. So it stores just what a table without those rows would, and takes one more attempt for each kind
of fault that occurs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from prmkb.base.faults import finding_all_faults
from prmkb.errors import InputProblem, Location, PrmkbError, warn, warnings_to, worded
from prmkb.results import overwriting
from prmkb.results.earlier_results import is_rejects
from prmkb.results.rows import Rows
from prmkb.results.whole_files import replacing
from prmkb.store.file.database import Database
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.set_aside import SetAside
from prmkb.store.write_report import REJECTED_FROM

Result = TypeVar("Result")
Stated = TypeVar("Stated")


class Rejects:
    def __init__(self, path: Path) -> None:
        self._path, self._tables = path, list[SetAside]()
        if path.suffix.lower() != ".csv":
            raise PrmkbError("rejected rows are written as CSV", Location(str(path)), "end the name in .csv.")
        if path.is_file() and path.stat().st_size and not is_rejects(path):
            message = "this file exists, and does not hold earlier rejected rows"
            raise PrmkbError(message, Location(str(path)), "write to another file.")

    def watching(self, statements: Sequence[Stated]) -> list[Stated]:
        """Return some statements, with the tables among them ready to have rows set aside."""
        watched = [
            replace(each, set_aside=SetAside()) if isinstance(each, NamedTable) else each
            for each in statements
        ]
        self._tables += [
            each.set_aside for each in watched if isinstance(each, NamedTable) and each.set_aside
        ]
        return watched

    def until_accepted(self, attempt: Callable[[], Result]) -> Result:
        """Repeat a write until it succeeds, or fails for what no row is to blame for. Only the last attempt's
        warnings are given."""
        while True:
            before, warnings = self._count, list[InputProblem]()
            try:
                with finding_all_faults(), warnings_to(warnings.append):
                    return attempt()
            except PrmkbError as error:
                for table in self._tables:
                    for problem in error.problems:
                        table.take(problem)
                if self._count == before:
                    raise
                warnings.clear()
            finally:
                for warning in warnings:
                    warn(warning.message, warning.place, warning.hint)

    @property
    def _count(self) -> int:
        return sum(len(table.problems) for table in self._tables)

    def write(self, database: Database) -> int:
        """Write the rows under their own columns, each with its place and cause. Return how many there are.

        This comes before the commit, so that no row is lost if the file cannot be written.
        """
        overwriting.check(self._path, database.inputs, overwrite=True)
        names, rows = dict[str, None](), list[dict[str, str | None]]()
        for table in self._tables:
            own = table.names[:-2] if table.names[-2:-1] == [REJECTED_FROM] else table.names
            names |= dict.fromkeys(filter(None, own))
            rows += [dict(zip(own, table.cells[row], strict=False)) for row in sorted(table.problems)]
        problems = [table.problems[row] for table in self._tables for row in sorted(table.problems)]
        columns = [(name, [row.get(name) for row in rows]) for name in names]
        columns.append((REJECTED_FROM, [str(problem.place) for problem in problems]))
        cause = "rejected_cause" if "cause" in map(str.casefold, names) else "cause"
        columns.append((cause, [worded(problem.message) for problem in problems]))
        with replacing(self._path) as new, new.open("wb") as file:
            Rows.of([(name, np.array(cells, object)) for name, cells in columns]).write_csv(file)
        return len(problems)
