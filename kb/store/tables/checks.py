"""Refusals of what would be misread in any kind of table: footers, totals, units and unclear numbers."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from prmkb.errors import PrmkbError
from prmkb.formats.tables import delimited, footers, units
from prmkb.store.file.database import Database
from prmkb.store.tables.opened import FIRST_ROWS, Input, run_on

_DIGITS = r"[\s+\-\x{2212}]*\d[\d.,\s]*"
_DOUBTFUL = r"[\s+\-\x{2212}]*[1-9]\d{0,2}\.\d{3}\s*"


def refuse_units(rows: Input, blanks: Collection[str], slots: Collection[str] = ()) -> None:
    """Refuse a first row of units. It is for callers that would keep such text, and not refuse it."""
    if rows.edges:
        ids = {"id", *map(str.casefold, slots)}
        units.refuse_units(rows.names, rows.edges.first, rows.place(0).path, blanks, ids)


def refuse_footer(rows: Input) -> None:
    if rows.edges:
        footers.refuse_footer(rows.names, rows.edges.last, rows.place(0).path)


def refuse_total(database: Database, rows: Input, copy: Path) -> None:
    """Refuse a last row that holds the totals of the others, since it would pass for an instance."""
    if delimited.ends_in_total(copy):
        for (row,) in _check(database, "load/total_row", rows, range(len(rows.names))):
            hint = "delete it; or, if it is a row like the others, move it up."
            raise PrmkbError("the last row is a total of those above it", rows.place(row), hint)


def refuse_two_marks(
    database: Database, rows: Input, is_key: Callable[[str], bool], slots: Collection[str]
) -> None:
    """Refuse a number such as 1.250 where decimals may have a comma, so that its point may mark thousands."""
    if not rows.two_marks:
        return
    ids = {"id", *map(str.casefold, slots)}
    columns = [k for k, name in enumerate(rows.names) if name.casefold() not in ids and k not in rows.typed]
    read = [k for k in columns if is_key(rows.names[k])]
    if not read:
        return
    columns = read + [k for k in columns if k not in read]
    inputs = {"read": len(read), "semicolons": rows.semicolons}
    for row, text, other in _check(database, "load/two_marks", rows, columns, **inputs):
        cause = f"the table also has {other!r}" if other else "it does in many files with semicolons"
        message = f"the point in {text!r} may mark thousands, as {cause}"
        hint = f"write {text.replace('.', '')} or {text}0."
        raise PrmkbError(message, rows.place(row), hint)


def _check(
    database: Database, name: str, rows: Input, columns: Iterable[int], **inputs: Any
) -> list[tuple[Any, ...]]:
    """Run a query that sees some columns as `written(row, cells)`."""
    cells = ", ".join(f"c{k}" for k in columns)
    return run_on(
        database, name, f"SELECT row, [{cells}]::VARCHAR[] AS cells FROM ({rows.relation})", **inputs
    )


def has_numbers_as_text(database: Database, reader: str, columns: list[int]) -> bool:
    """Say whether some columns of text have a cell such as 1.250. One that starts with words is not read."""

    def tests(chosen: list[int]) -> str:
        return ", ".join(f"bool_or(regexp_full_match(#{k + 1}::VARCHAR, $pattern))" for k in chosen)

    if not columns:
        return False
    top = f"(FROM {reader} LIMIT {FIRST_ROWS})"
    (found,) = database.execute(f"SELECT {tests(columns)} FROM {top}", pattern=_DIGITS)
    numeric = [k for k, has_number in zip(columns, found, strict=True) if has_number is not False]
    if not numeric:
        return False
    dotted = " OR ".join(f"contains(#{k + 1}::VARCHAR, '.')" for k in numeric)  # far quicker than the pattern
    return any(
        database.execute(f"SELECT {tests(numeric)} FROM {reader} WHERE {dotted}", pattern=_DOUBTFUL)[0]
    )
