"""A table of results, held by DuckDB: read it in Python, or write it as CSV, JSON or Parquet."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from prmkb.store.database import Database, literal, quote


class Rows:
    """Iterating gives a tuple per row."""

    def __init__(self, select: str, database: Database | None = None, **inputs: Any) -> None:
        self._select, self._database, self._inputs = select, database or Database(), inputs

    @property
    def columns(self) -> list[str]:
        return list(self._types)

    @property
    def _types(self) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self._execute(f"DESCRIBE {self._select}")}

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self._execute(self._select))

    def __len__(self) -> int:
        return int(self._execute(f"SELECT count(*) FROM ({self._select})")[0][0])

    def __repr__(self) -> str:
        return f"<Rows: {len(self):,} of ({', '.join(self.columns)})>"

    def texts(self, most: int | None = None) -> list[tuple[str, ...]]:
        """Return the first rows as text that is safe to print: no control characters, and NULL empty."""
        cells = r"regexp_replace(coalesce(COLUMNS(*)::VARCHAR, ''), '\p{Cc}', '?', 'g')"
        return self._execute(f"SELECT {cells} FROM ({self._select}) LIMIT {'NULL' if most is None else most}")

    def write_csv(self, file: BinaryIO) -> None:
        """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        cells = ", ".join(
            f"{_inert(quote(name)) if kind == 'VARCHAR' else quote(name)} AS {quote(name)}"
            for name, kind in self._types.items()
        )
        self._copy(f"SELECT {cells} FROM ({self._select})", "FORMAT csv, HEADER", file)

    def write_parquet(self, file: BinaryIO) -> None:
        self._copy(self._select, "FORMAT parquet", file)

    def write_json(self, file: BinaryIO) -> None:
        self._copy(self._select, "FORMAT json, ARRAY", file)

    def write_lines(self, file: BinaryIO) -> None:
        """Write the only column as it is."""
        self._copy(self._select, "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''", file)

    def _copy(self, select: str, options: str, file: BinaryIO) -> None:
        with tempfile.TemporaryDirectory(dir=self._database.scratch()) as folder:
            copy = Path(folder, "rows")
            self._execute(f"COPY ({select}) TO {literal(str(copy))} ({options})")
            with copy.open("rb") as source:
                shutil.copyfileobj(source, file)

    def _execute(self, text: str) -> list[tuple[Any, ...]]:
        return self._database.execute(text, **self._inputs)


def _inert(column: str) -> str:
    formula = rf"regexp_matches({column}, '^([=@\t\r]|[+-].*[^\w.])')"
    return f"CASE WHEN {formula} THEN '''' || {column} ELSE {column} END"
