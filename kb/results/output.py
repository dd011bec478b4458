"""Writing any result as CSV, JSON, Parquet or a chart."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from prmkb.errors import Location, PrmkbError
from prmkb.results import overwriting, seals
from prmkb.results.charts import Charted
from prmkb.results.earlier_results import is_earlier
from prmkb.results.picture import PICTURE_FORMATS
from prmkb.results.record_rows import record_rows
from prmkb.results.rows import Rows, Tabular
from prmkb.results.samples import Samples
from prmkb.results.whole_files import replacing, replacing_folder
from prmkb.store.write_report import Record

Result = Tabular | Rows | Record
TABLE_FORMATS = ("csv", "json", "parquet")


def write(result: Result, path: str | Path, overwrite: bool = False) -> None:
    """Write `result` in the format that the file's extension names. Samples can go to a folder too.

    A file that is not an earlier result is replaced only with `overwrite`; an input or a database, never.
    """
    path = Path(path)
    if isinstance(result, Samples) and not path.suffix:
        with replacing_folder(path) as folder:
            result.write_folder(folder)
            seals.seal_folder(folder, "Random worlds, drawn by prmkb.\n")
        return
    form = format_of(path, draws=isinstance(result, Charted))
    if isinstance(result, Charted) and form in PICTURE_FORMATS:
        result.plot().save(path, overwrite)
        return
    if path.exists():
        rows = rows_of(result)
        record = type(result) if isinstance(result, Record) else None
        check(path, rows.inputs, overwrite, columns=rows.columns, record=record)
    with replacing(path) as new:
        with new.open("wb") as file:
            dump(result, file, form)
        if form == "parquet":
            seals.seal_file(new)


def format_of(path: Path, draws: bool = False) -> str:
    """Return the format that a file's extension names. If the result `draws`, that may be a picture's."""
    form = path.suffix.lower().removeprefix(".")
    if form not in TABLE_FORMATS and not (draws and form in PICTURE_FORMATS):
        raise PrmkbError(
            "results are written as .csv, .json or .parquet", Location(str(path)), "use one of these."
        )
    if not path.parent.is_dir():
        raise PrmkbError(f"there is no folder {path.parent}", Location(str(path)), "create it first.")
    return form


def check(
    path: Path,
    inputs: Iterable[Path],
    overwrite: bool,
    columns: Sequence[str] | None = None,
    record: type[Record] | None = None,
) -> None:
    """Refuse a file that a result may not replace: a table with these `columns`, or a `record`.

    Before either is known, only what no table may replace is refused.
    """
    overwriting.check(path, inputs, overwrite, is_earlier=lambda file: is_earlier(file, columns, record))


def dump(result: Result, file: BinaryIO, form: str) -> None:
    if form == "csv":
        rows_of(result).write_csv(file)
    elif form == "parquet":
        rows_of(result).write_parquet(file, note=seals.BLANK_SEAL)
    else:
        result.write_json(file)


def rows_of(result: Result) -> Rows:
    if isinstance(result, Record):
        return record_rows(result)
    return result if isinstance(result, Rows) else result.rows()
