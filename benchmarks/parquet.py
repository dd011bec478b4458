"""Large tables, written and compared by DuckDB."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import numpy as np

Codes = dict[str, np.ndarray]  # column -> an integer for each row
BLANK = -1
ROWS_AT_ONCE = 100_000


def write_codes(path: Path, chunks: Iterable[Codes], labels: dict[str, list[str]]) -> Path:
    """Write chunks of rows. In a column that has labels, a code is a label's position, or BLANK for NULL."""
    with duckdb.connect() as database:
        for number, chunk in enumerate(gathered(chunks)):
            database.register("chunk", chunk)
            database.execute("INSERT INTO codes FROM chunk" if number else "CREATE TABLE codes AS FROM chunk")
        table = database.table("codes")
        cells = [
            f'{labels[name]}["{name}" + 1] AS "{name}"' if name in labels else name for name in table.columns
        ]
        table.select(", ".join(cells)).write_parquet(str(path))
    return path


def gathered(chunks: Iterable[Codes]) -> Iterator[Codes]:
    """Join small chunks, because each statement has a cost of its own."""
    waiting: list[Codes] = []
    rows = 0
    for chunk in chunks:
        if rows >= ROWS_AT_ONCE:
            yield joined(waiting)
            waiting, rows = [], 0
        waiting.append(chunk)
        rows += len(next(iter(chunk.values())))
    yield joined(waiting)


def joined(chunks: list[Codes]) -> Codes:
    return {name: np.concatenate([chunk[name] for chunk in chunks], dtype=np.int32) for name in chunks[0]}


def read(path: Path) -> duckdb.DuckDBPyRelation:
    return duckdb.read_parquet(str(path))


def column(path: Path, name: str) -> np.ndarray:
    return np.asarray(read(path).select(f'"{name}"').fetchnumpy()[name])
