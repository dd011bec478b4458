"""The rows of a user's table while it is open for reading."""

from collections.abc import Callable, Collection
from typing import Any

from prmkb.base.frozen import frozen
from prmkb.errors import Location
from prmkb.formats.tables.header_row import Edges
from prmkb.store.file.database import Database, statement

FIRST_ROWS = 2000
"""So many rows mostly show what a column holds."""


@frozen
class Input:
    """The rows of a table that is open for reading."""

    names: list[str]
    relation: str
    """A SELECT of `row`, counted from one, the cells `c0`, `c1`, ..., and the same as written: `r0`..."""
    place: Callable[[int], Location]
    """Where a row is. Row 0 is the header."""
    two_marks: bool = False
    """Whether the point of a number such as 1.250 needs a closer look."""
    semicolons: bool = False
    edges: Edges | None = None
    """The first and last rows, if it may have come from a text file or a sheet, and so may hold notes."""
    typed: Collection[int] = ()
    """The columns that are not of text."""
    file: str = ""
    """The name of its file, with that of its sheet or table. A frame has none."""


def run_on(database: Database, name: str, written: str, **inputs: Any) -> list[tuple[Any, ...]]:
    """Run a query that sees the rows of a SELECT as `written`."""
    return database.execute(
        f"WITH written AS ({written}) FROM ({statement(name).rstrip().removesuffix(';')})", **inputs
    )
