"""A table of results, held by DuckDB: read it in Python, or write it as CSV, JSON or Parquet."""

import re
import shutil
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any, BinaryIO, Self

from numpy.typing import NDArray

from prmkb.base.json_output import JsonOutput
from prmkb.base.lazy import cached_property
from prmkb.errors import printable
from prmkb.formats.tables.apostrophes import FORMULA, marked
from prmkb.store.file.database import Database, literal, quote

NOTEBOOK_ROWS = 40
PARQUET_DICTIONARY = 1000
"""The most values in a column's dictionary. One of ids takes a quarter of the time, and saves no space."""
_TEXTS = r"regexp_replace(coalesce(COLUMNS(*)::VARCHAR, ''), '\p{Cc}', '?', 'g')"
_TEXT_TYPE = re.compile("VARCHAR|ENUM|BLOB|JSON|UNION|VARIANT")
_LINES = "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''"


class Rows(JsonOutput):
    """A table of results. Iterating gives a tuple for each row."""

    converged = True
    """False if it is approximate, and somewhere the methods cannot tell."""

    def __init__(
        self, select: str, database: Database | None = None, coded: str | None = None, **inputs: Any
    ) -> None:
        """Hold the rows of a SELECT, which may read the `inputs` by name.

        `coded` selects the same with ENUM for some text, which is written to Parquet much faster.
        """
        self.select = select
        self._database = database or Database()
        self._inputs = inputs
        self._coded = coded or select

    @classmethod
    def of(cls, columns: Sequence[tuple[str, NDArray[Any]]], database: Database | None = None) -> Self:
        """Return a table of named arrays. Text has dtype object."""
        cells, given = [], {}
        for position, (name, column) in enumerate(columns):
            key = f"c{position}"  # a name may be any text, and may occur twice
            given[key] = column
            cell = f"{key}::VARCHAR" if column.dtype == object else key
            cells.append(f"{cell} AS {quote(name)}")
        return cls(f"SELECT {', '.join(cells)} FROM given", database, given=given)

    @property
    def columns(self) -> list[str]:
        return list(self._types)

    @property
    def inputs(self) -> list[Path]:
        """The tables that were read to make these rows."""
        return self._database.inputs

    @cached_property
    def _types(self) -> dict[str, str]:
        return self._database.describe(self.select, **self._inputs)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self._execute(self.select))

    def __len__(self) -> int:
        return int(self._execute(f"SELECT count(*) FROM ({self.select})")[0][0])

    def __repr__(self) -> str:
        return f"<Rows: {len(self):,} of ({', '.join(self.columns)})>"

    def _repr_html_(self) -> str:
        rows = [
            f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>"
            for row in self.texts(NOTEBOOK_ROWS)
        ]
        header = "".join(f"<th>{escape(name)}</th>" for name in self.columns)
        more = f"<p>The first {len(rows)} of {len(self):,} rows.</p>" if len(self) > len(rows) else ""
        return f"<table><tr>{header}</tr>{''.join(rows)}</table>{more}"

    def reshaped(self, select: str) -> "Rows":
        """Return these rows under a SELECT clause."""
        return Rows(f"{select} FROM ({self.select})", self._database, **self._inputs)

    def to_numpy(self) -> dict[str, NDArray[Any]]:
        """Return each column as an array."""
        return self._database.fetch(self.select, "fetchnumpy", **self._inputs)

    def to_pandas(self) -> Any:
        return self._database.fetch(self.select, "df", **self._inputs)

    def to_polars(self) -> Any:
        import polars

        return self._database.relation(self.select, polars.DataFrame, **self._inputs)

    def to_arrow(self) -> Any:
        return self._database.relation(self.select, lambda rows: rows.to_arrow_table(), **self._inputs)

    def texts(self, most: int | None = None) -> list[tuple[str, ...]]:
        """Return the first rows as text that is safe to print: no control characters, and NULL empty."""
        return self._execute(f"SELECT {_TEXTS} FROM ({self.select}) LIMIT {'NULL' if most is None else most}")

    def write_text(self, file: BinaryIO) -> None:
        """Write all rows under their header, in aligned columns."""
        texts = f"SELECT {_TEXTS} FROM ({self.select})"
        header = list(map(printable, self.columns))
        (longest,) = self._execute(f"SELECT coalesce(max(length(COLUMNS(*))), 0) FROM ({texts})")
        widths = [max(length, len(name)) for length, name in zip(longest, header, strict=True)]
        cells = ", ".join(f"rpad(#{k}, {width}, ' ')" for k, width in enumerate(widths, 1))
        file.write("  ".join(map(str.ljust, header, widths)).rstrip().encode() + b"\n")
        lines = f"SELECT nullif(rtrim(concat_ws('  ', {cells}), ' '), '') FROM ({texts})"
        self._copy(lines, _LINES, file)

    def write_csv(self, file: BinaryIO) -> None:
        """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        cells = []
        for position, (name, kind) in enumerate(self._types.items(), 1):
            cell = _inert(f"#{position}::VARCHAR") if _TEXT_TYPE.match(kind) else f"#{position}"
            cells.append(f"{cell} AS {quote(marked(name))}")
        self._copy(f"SELECT {', '.join(cells)} FROM ({self.select})", "FORMAT csv, HEADER", file)

    def write_parquet(self, file: BinaryIO, note: str | None = None) -> None:
        """Write Parquet, with the `note` in the file's metadata."""
        metadata = f", KV_METADATA {{prmkb: {literal(note)}}}" if note else ""
        self._copy(self._coded, f"FORMAT parquet, DICTIONARY_SIZE_LIMIT {PARQUET_DICTIONARY}{metadata}", file)

    def write_json(self, file: BinaryIO) -> None:
        """Write a list of objects. JSON has no NaN and no infinity, so those become null."""
        cells = ", ".join(
            f"CASE WHEN isfinite({name}) THEN {name} END AS {name}" if kind in ("FLOAT", "DOUBLE") else name
            for name, kind in zip(map(quote, self._types), self._types.values(), strict=True)
        )
        self._copy(f"SELECT {cells} FROM ({self.select})", "FORMAT json, ARRAY", file)

    def write_lines(self, file: BinaryIO) -> None:
        """Write the only column as it is."""
        self._copy(self.select, _LINES, file)

    def _copy(self, select: str, options: str, file: BinaryIO) -> None:
        with self._database.scratch() as folder:
            copy = folder / "rows"
            self._execute(f"COPY ({select}) TO {literal(str(copy))} ({options})")
            with copy.open("rb") as source:
                shutil.copyfileobj(source, file)

    def _execute(self, text: str) -> list[tuple[Any, ...]]:
        return self._database.execute(text, **self._inputs)


class ArrayRows(Rows):
    """Rows that `of` has made from arrays without blanks. Python reads them without a statement."""

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.tolist() for column in self._inputs["given"].values()), strict=True)

    def __len__(self) -> int:
        return len(self._inputs["given"]["c0"])


class Tabular(JsonOutput):
    """A result that has a form of its own, and is also a table."""

    converged = True
    """False if it is approximate, and somewhere the methods cannot tell."""

    def rows(self) -> Rows:
        raise NotImplementedError

    def write_json(self, file: BinaryIO) -> None:
        self.rows().write_json(file)

    def to_pandas(self) -> Any:
        return self.rows().to_pandas()

    def to_polars(self) -> Any:
        return self.rows().to_polars()

    def to_arrow(self) -> Any:
        return self.rows().to_arrow()

    def _repr_html_(self) -> str:
        return self.rows()._repr_html_()


def _inert(column: str) -> str:
    """Return SQL for a text, with an apostrophe before it if it looks like a formula."""
    formula = f"regexp_matches({column}, {literal(FORMULA)})"
    return f"CASE WHEN {formula} THEN '''' || {column} ELSE {column} END"
