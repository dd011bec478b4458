"""Users' tables, made ready for DuckDB to read without guessing: its sniffer can drop or change rows."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.errors import InputProblem, Location, PrmkbError
from prmkb.formats.tables.apostrophes import unmarked
from prmkb.formats.tables.footers import TAIL_LINES
from prmkb.formats.tables.header_row import (
    MAX_TITLE_LINES,
    Edges,
    Head,
    Merit,
    any_name,
    can_repeat,
    find_header,
    repeated_header,
    shape_of,
)
from prmkb.formats.text import read_text

DELIMITERS = ",;\t|"
MAX_ROW_BYTES = 2_000_000


def is_table(path: Path) -> bool:
    return path.name.lower().endswith((".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx"))


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def table_name(path: Path) -> str:
    """Return `Service.replicas` for `Service.replicas.csv`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


@frozen
class Delimited:
    """The layout of a CSV or TSV file."""

    path: Path
    names: list[str]
    delimiter: str
    header_line: int
    has_apostrophe: bool
    two_marks: bool
    """Whether it may hold a number such as 1.250, and a sign that the point marks thousands."""
    edges: Edges

    def line_of(self, row: int) -> int:
        """Return the line on which a data row starts. Both count from one."""
        while len(self._lines) < row and (record := next(self._unread, None)):
            self._lines.append(record[0])
        return self._lines[row - 1] if row <= len(self._lines) else self.header_line + row

    @cached_property
    def _lines(self) -> list[int]:
        """The lines of the first rows, as far as they have been asked for."""
        return []

    @cached_property
    def _unread(self) -> Iterator[tuple[int, list[str]]]:
        return self._rows()

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line and the cells of each data row."""
        return ((line, cells) for line, cells in self._records() if cells or len(self.names) == 1)

    def ragged_rows(self) -> Iterator[tuple[int, list[str], InputProblem]]:
        """Yield each row that has too few cells or too many, with those."""
        for row, (line, cells) in enumerate(self._rows(), 1):
            if problem := self._raggedness(line, cells):
                yield row, cells, problem

    def copy_without(self, rows: Container[int], copy: Path) -> None:
        """Write the data rows again, with empty cells in place of some."""
        with copy.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=self.delimiter, lineterminator="\n").writerows(
                [""] * len(self.names) if row in rows else cells
                for row, (_, cells) in enumerate(self._rows(), 1)
            )

    def _raggedness(self, line: int, cells: list[str]) -> InputProblem | None:
        if not cells or (len(cells) >= len(self.names) and not any(cells[len(self.names) :])):
            return None
        return InputProblem(
            f"the row has {len(cells)} cells, and the header has {len(self.names)}",
            Location(str(self.path), line),
            f"give each row every column, and put a cell with {self.delimiter!r} in double quotes.",
        )

    def fault(self) -> PrmkbError:
        """Say what is wrong with a file that DuckDB could not split."""
        for line, cells in self._records():
            if problem := self._raggedness(line, cells):
                return PrmkbError(problem.message, problem.place, problem.hint)
            if len(self.delimiter.join(cells).encode()) >= MAX_ROW_BYTES:
                hint = "shorten its longest cell, or save the table as Parquet."
                return PrmkbError("the row is longer than 2 MB", Location(str(self.path), line), hint)
        return PrmkbError(
            "the file cannot be read as a table", Location(str(self.path)), "save it again as CSV."
        )

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        *_, body = (read_text(self.path) + "\n").split("\n", self.header_line)
        lines = io.StringIO(_regular(body, self.delimiter, len(self.names)))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error:
            hint = 'close the quote, and write a quote inside a cell twice: "5"" disk".'
            raise PrmkbError(
                "the row has a stray or unclosed quote", Location(str(self.path), line), hint
            ) from None


def clean_copy(path: Path, copy: Path, is_key: Callable[[str], bool]) -> Delimited:
    """Write the rows of `path` to `copy` as UTF-8, without the header, and return the layout.

    The delimiter is the one that gives the best header.
    """
    is_key = is_key if is_key is any_name else cache(is_key)
    text = read_text(path)
    if not text.endswith("\n") or text.endswith("\n\n"):  # the text may be long, so no copy is made idly
        text = text.rstrip("\n") + "\n"
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = [line[1] for line in islice(re.finditer("(.*)\n", text), MAX_TITLE_LINES)]
    heads = {delimiter: _head(lines, delimiter) for delimiter in DELIMITERS}
    delimiter = _best_delimiter(heads, is_key)
    head = heads[delimiter]
    first = find_header(head, is_key, str(path))
    names, last = head[first], min((line for line in head if line > first), default=len(lines) + 1) - 1
    width = len(next((cells for line, cells in head.items() if line > first and any(cells)), names))
    while len(names) > width and not names[-1]:  # empty columns that only the header has
        names.pop()
    body, header = text[sum(map(len, lines[:last])) + last :], "\n".join(lines[first - 1 : last])
    repeated = re.compile(f"\n\ufeff?{re.escape(header)}\n")
    if can_repeat(names) and (again := repeated.search(text, len(text) - len(body) - 1)):
        raise repeated_header(Location(str(path), text.count("\n", 0, again.start()) + 2))
    tail = _tail(body)
    before_tail = last + body.count("\n") - len(tail)
    edges = Edges(
        {line: cells for line, cells in head.items() if line > first},
        {before_tail + line: cells for line, cells in _head(tail, delimiter).items()},
    )
    copy.write_text(_regular(body, delimiter, len(names)), encoding="utf-8", newline="")
    return Delimited(
        path,
        names,
        delimiter,
        header_line=last,
        has_apostrophe="'" in body,
        two_marks=may_have_two_marks(body, delimiter),
        edges=edges,
    )


def _best_delimiter(heads: dict[str, Head], is_key: Callable[[str], bool]) -> str:
    """Return the delimiter that gives the best header, or of equally good ones the earliest and widest."""

    def rank(delimiter: str, line: int) -> tuple[tuple[int, int], int, int]:
        head = heads[delimiter]
        if is_key is any_name:
            return shape_of(head), -line, len(head[line])
        merit = Merit.of(head[line], is_key)
        return (merit.filled, merit.known_names), -line, len(head[line])

    rows = [(delimiter, line) for delimiter, head in heads.items() for line in head]
    return max(rows, key=lambda row: rank(*row))[0]


def may_have_two_marks(text: str, delimiter: str) -> bool:
    """Say quickly whether these rows need the closer look of `queries/load/two_marks.sql`."""
    # Where commas separate the cells, that of "1,000" is no sign of decimal commas.
    signs = (r"\.\d{3}\.\d", r'"(?!-?[1-9]\d{0,2},\d{3}")[^",\n]+,\d+ *"' if delimiter == "," else r",\d")
    return bool(re.search(r"\.\d{3}\b", text)) and (
        delimiter == ";" or any(re.search(sign, text) for sign in signs)
    )


def ends_in_total(copy: Path) -> bool:
    """Say whether the last row of a clean copy starts with a word such as Total."""
    with copy.open("rb") as file:
        file.seek(max(copy.stat().st_size - 100_000, 0))
        last = file.read().rstrip(f'{DELIMITERS}" \n'.encode()).rpartition(b"\n")[2]
    return bool(re.match(rb"(?i)\W*(grand total|totals?|sum|summe|gesamt)\b", last))


def _regular(body: str, delimiter: str, width: int) -> str:
    """Drop the spaces around quoted cells, and give blank rows all their cells. Lines keep their numbers."""
    mark = re.escape(delimiter)
    blank = rf"[ \t{mark}]+(?![^\n])"
    is_padded = '"' in body and (' "' in body or '" ' in body)  # one character is far quicker to look for
    if not (is_padded or re.match(blank, body) or re.search(rf"\n{blank}", body)):
        return body
    quoted = rf'(?<![^\n{mark}]) *("[^"]*+(?:""[^"]*+)*+") *'

    def regular(found: re.Match[str]) -> str:
        if found[1]:
            return found[1]
        return delimiter * (width - 1) if delimiter in found[0] else ""

    return re.sub(rf"{quoted}|(?<![^\n]){blank}", regular, body)


def _tail(body: str) -> list[str]:
    """Return the last lines, from one that does not start within quotes."""
    start = len(body)
    for _ in range(TAIL_LINES + 1):
        start = body.rfind("\n", 0, max(start, 0))
    lines = body[start + 1 :].split("\n")[:-1]
    while sum(line.count('"') for line in lines) % 2:
        del lines[0]
    return lines


def _head(lines: list[str], delimiter: str) -> Head:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    head, line = {}, 1
    for cells in reader:
        head[line], line = [unmarked(cell.strip()) for cell in cells], reader.line_num + 1
    return head
