"""The sheets of xlsx workbooks, as text that is read like any other table.

A cell counts by its value, as when the sheet is saved as CSV: rows and columns that are hidden or filtered
out are read too.
"""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import numpy as np
from lxml import etree
from numpy.typing import NDArray
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError, cause_of, listing
from prmkb.formats.tables.delimited import may_have_two_marks
from prmkb.formats.tables.footers import TAIL_LINES, id_column
from prmkb.formats.tables.header_row import MAX_TITLE_LINES, Edges, can_repeat, find_header, repeated_header
from prmkb.formats.text import MAX_UNPACKED_BYTES

MAX_CELLS = 50_000_000
_Range = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of the first cell and of the last, from zero."""


@frozen
class Sheet:
    origin: str
    names: list[str]
    header_row: int
    two_marks: bool
    """Whether its text may hold a number such as 1.250, and a sign that the point marks thousands."""
    edges: Edges

    def place(self, row: int) -> Location:
        return Location(self.origin, self.header_row + row)


def filled_sheets(path: Path) -> dict[str, bool]:
    """Return the titles of the sheets that hold anything, each with whether it looks like notes."""
    with _opened(path) as book:
        return _filled(book, path, lambda name: name.casefold() == "id")


def clean_copy(
    path: Path, name: str, copy: Path, is_key: Callable[[str], bool], missing: Collection[str] = ()
) -> Sheet:
    """Write the rows under the header of the sheet `name`, or of the only table, to `copy` as CSV.

    A formula's error is refused, unless it is one of the blanks that `missing` names.
    """
    with _opened(path) as book:
        title = name if name in book.sheet_names else _choose(_filled(book, path, is_key), path, name)
        origin, sheet = f"{path}[{title}]", _sheet(book, path, title)
        _refuse_uncomputed(path, title, origin)
        values = np.array(sheet.to_python(skip_empty_area=False, preserve_errors=True), object, ndmin=2)
    merged = [ends for ends in sheet.merged_cell_ranges if all(np.less(ends[0], values.shape))]
    cells = np.frompyfunc(_text, 1, 1)(values)
    head = _head(cells, merged)
    header = find_header(head, is_key, origin)
    types = np.frompyfunc(type, 1, 1)(values)
    is_error = types[header - 1 :] == CellError
    is_error[is_error] = ~np.isin(cells[header - 1 :][is_error], list(missing))
    for row, column in np.argwhere(is_error)[:1].tolist():
        message = (
            f"the cell {_letters(column)}{header + row} holds the error {cells[header - 1 + row, column]}"
        )
        hint = "mend its formula, or empty it. If it stands for a blank, name it with --missing."
        raise PrmkbError(message, Location(origin, header + row), hint)
    names = np.array(head[header], object)
    _refuse_banners(cells, merged, head[header], header, origin)
    for (top, left), (bottom, right) in merged:
        if top >= header:
            columns = left + np.flatnonzero(names[left : right + 1] != "")
            cells[top : bottom + 1, columns] = cells[top, left]
    if can_repeat(head[header]) and len(again := np.flatnonzero((cells[header:] == names).all(axis=1))):
        raise repeated_header(Location(origin, header + 1 + int(again[0])))
    start = max(header, len(cells) - TAIL_LINES)
    tail = {k: [cell.strip() for cell in row] for k, row in enumerate(cells[start:].tolist(), start + 1)}
    edges = Edges({row: texts for row, texts in head.items() if row > header}, tail)
    with copy.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(cells[header:].tolist())
    texts = "\t".join(values[header:][np.equal(types[header:], np.array(str, object))])
    return Sheet(origin, head[header], header, may_have_two_marks(texts, "\t"), edges)


def _refuse_banners(
    cells: NDArray[np.object_], merged: list[_Range], names: list[str], header: int, origin: str
) -> None:
    """A cell that is merged from the ids into other columns is a heading or a footer, and no instance."""
    if (ids := id_column(names)) is None:
        return
    as_header = {(left, right) for (top, left), (bottom, right) in merged if top < header <= bottom + 1}
    for (top, left), (_, right) in sorted(merged):
        is_wide = left < right and (left, right) not in as_header
        if top >= header and left <= ids <= right and is_wide and cells[top, left].strip():
            message = f"{cells[top, left][:50]!r} is merged across the ids and other columns, as a note is"
            hint = "delete the row; or, if it is a row like the others, unmerge the cell."
            raise PrmkbError(message, Location(origin, top + 1), hint)


@contextmanager
def _opened(path: Path) -> Iterator[CalamineWorkbook]:
    place = Location(str(path))
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise PrmkbError("the workbook unpacks to more than 1 GiB", place, "save its sheets as CSV.")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            yield book
    except (OSError, KeyError, zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError, CalamineError) as error:
        hint = None if isinstance(error, OSError) else "save it again as .xlsx, without a password."
        raise PrmkbError(f"the file cannot be read as a workbook: {cause_of(error)}", place, hint) from None


def _sheet(book: CalamineWorkbook, path: Path, title: str) -> CalamineSheet:
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        if sheet.total_height * sheet.total_width <= MAX_CELLS:
            return sheet
    except CalamineError as error:
        if "limit exceeded" not in str(error):
            raise
    hint = "delete the unused rows and columns, or save it as CSV."
    raise PrmkbError(f"the sheet spans over {MAX_CELLS:,} cells", Location(f"{path}[{title}]"), hint)


def _filled(book: CalamineWorkbook, path: Path, is_key: Callable[[str], bool]) -> dict[str, bool]:
    """Beside a table, a sheet looks like notes if it is hidden, or is one column with no known name."""
    notes = {}
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and (sheet := _sheet(book, path, about.name)).end:
            firsts = (_text(row[0]).strip() for row in sheet.to_python(nrows=MAX_TITLE_LINES))
            is_prose = sheet.width == 1 and not any(map(is_key, firsts))
            notes[about.name] = is_prose or about.visible != SheetVisibleEnum.Visible
    if not notes:
        hint = "start a sheet with a row of column names."
        raise PrmkbError("the workbook is empty", Location(str(path)), hint)
    return dict.fromkeys(notes, False) if all(notes.values()) else notes


def _choose(notes: dict[str, bool], path: Path, name: str) -> str:
    alike = [title for title in notes if title.strip().casefold() == name.casefold()]
    if len(candidates := alike or [title for title in notes if not notes[title]]) == 1:
        return candidates[0]
    raise PrmkbError(
        f"the workbook has several sheets, and it is not clear which is the table {name}",
        Location(str(path)),
        f"they are {listing(list(notes))}. Name one for its class, or save it as a file of its own.",
    )


def _head(cells: NDArray[np.object_], merged: list[_Range]) -> dict[int, list[str]]:
    """Return the first rows. A cell that is merged downwards counts in its last row, as in a tall header."""
    head = cells[:MAX_TITLE_LINES].copy()
    for (top, left), (bottom, _) in merged:
        if top < bottom < len(head):
            head[top, left], head[bottom, left] = "", head[top, left]
    return {number: [cell.strip() for cell in row] for number, row in enumerate(head.tolist(), 1)}


def _refuse_uncomputed(path: Path, title: str, origin: str) -> None:
    """Libraries save a formula with no value, or with 0 and a request to compute it. calamine cannot tell."""
    parser = etree.XMLParser(resolve_entities=False)
    with zipfile.ZipFile(path) as archive:
        book = etree.fromstring(archive.read("xl/workbook.xml"), parser)
        parts = etree.fromstring(archive.read("xl/_rels/workbook.xml.rels"), parser)
        link = book.xpath(
            "string(//*[local-name()='sheet'][@name=$title]/@*[local-name()='id'])", title=title
        )
        target = str(parts.xpath("string(*[@Id=$link]/@Target)", link=link))
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"[<:]f[ >]", xml):
        return
    no_values = (
        (None, "", "0") if book.xpath("*[@fullCalcOnLoad='1' or @fullCalcOnLoad='true']") else (None, "")
    )
    for _, row in etree.iterparse(io.BytesIO(xml), tag="{*}row", resolve_entities=False):
        for cell in row.iterfind("{*}c[{*}f]"):
            if cell.findtext("{*}v") in no_values and cell.get("t") not in ("str", "inlineStr"):
                message = f"the cell {cell.get('r')} holds a formula that was saved without its value"
                hint = "open the workbook in a spreadsheet program, and save it again."
                raise PrmkbError(message, Location(origin, int(row.get("r", 0)) or None), hint)
        row.clear()


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _text(value: object) -> str:
    match value:
        case str():
            return value
        case bool():
            return str(value).lower()
        case float() if value.is_integer():
            return f"{Decimal(repr(value)).to_integral():f}"
        case float():
            return f"{value:.15g}"  # as a spreadsheet shows it: 0.1 * 3 is 0.3
        case CellError():
            return value.value
        case _:
            return str(value)
