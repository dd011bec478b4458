"""Writing any result as CSV, JSON or Parquet. A file appears whole or not at all."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from prmkb.errors import Place, PrmkbError, cause_of
from prmkb.records import Advanced, Explanation, Fitted, Info, Mined
from prmkb.results import Tabular
from prmkb.rows import Rows
from prmkb.samples import Samples
from prmkb.store.report import Report

Record = Advanced | Explanation | Fitted | Info | Mined | Report
Result = Tabular | Rows | Record
FORMATS = ("csv", "json", "parquet")


def format_of(path: Path) -> str:
    if (form := path.suffix.lower().removeprefix(".")) not in FORMATS:
        raise PrmkbError(
            "results are written as .csv, .json or .parquet", Place(str(path)), "use one of these."
        )
    if not path.parent.is_dir():
        raise PrmkbError(f"there is no folder {path.parent}", Place(str(path)), "create it first.")
    return form


def write(result: Result, path: str | Path, overwrite: bool = False) -> None:
    """Write `result` in the format that the file's extension names. Samples can go to a folder too.

    A file that holds anything but an earlier result is replaced only with `overwrite`; an input or a knowledge
    base, never.
    """
    path = Path(path)
    if isinstance(result, Samples) and not path.suffix:
        with drafting(path, folder=True) as draft:
            result.write_folder(draft)
        return
    form = format_of(path)
    if path.exists():
        from prmkb import overwriting

        rows = rows_of(result)
        overwriting.refuse_precious(path, rows.inputs)
        if not overwrite:
            names = list(asdict(result)) if form == "json" and isinstance(result, Record) else rows.columns
            overwriting.refuse_foreign(path, names)
    with drafting(path) as draft, draft.open("wb") as file:
        dump(result, file, form)


@contextmanager
def drafting(path: Path, folder: bool = False) -> Iterator[Path]:
    """Give a file or a folder to fill, which takes the place of `path` only if all goes well."""
    try:
        target = path.resolve()
        if folder and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise PrmkbError(
                "this exists already, and is not an empty folder", Place(str(path)), "name a new folder."
            )
        with tempfile.TemporaryDirectory(prefix=".prmkb-", dir=target.parent) as scratch:
            draft = Path(scratch, "draft")
            if folder:
                draft.mkdir()
            yield draft
            draft.replace(target)
    except OSError as error:
        raise PrmkbError(f"cannot write the file: {cause_of(error)}", Place(str(path))) from None


def dump(result: Result, file: BinaryIO, form: str) -> None:
    if form == "csv":
        rows_of(result).write_csv(file)
    elif form == "parquet":
        rows_of(result).write_parquet(file)
    elif isinstance(result, Record):
        finite = json.loads(json.dumps(asdict(result)), parse_constant=lambda _: None)
        file.write(json.dumps(finite, indent=2).encode() + b"\n")
    else:
        result.write_json(file)


def rows_of(result: Result) -> Rows:
    if isinstance(result, Record):
        names, values = np.array([(name, str(value)) for name, value in _fields(asdict(result))], object).T
        return Rows.of([("name", names), ("value", values)])
    return result if isinstance(result, Rows) else result.rows()


def _fields(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten nested fields to dotted names."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _fields(item, f"{name}.{key}" if name else key)
    elif value is not None:
        yield name, value
