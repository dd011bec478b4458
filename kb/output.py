"""Writing any result as CSV, JSON or Parquet. A file appears whole or not at all."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import duckdb
import numpy as np

from prmkb.errors import Place, PrmkbError
from prmkb.results import Explanation, Info, Marginals, MostProbable
from prmkb.rows import Rows
from prmkb.store.report import Report

Record = Explanation | Info | Report
Result = Marginals | MostProbable | Rows | Record
FORMATS = ("csv", "json", "parquet")


def format_of(path: Path) -> str:
    if (form := path.suffix.lower().removeprefix(".")) not in FORMATS:
        raise PrmkbError(
            "results are written as .csv, .json or .parquet", Place(str(path)), "use one of these."
        )
    if not path.parent.is_dir():
        raise PrmkbError(f"there is no folder {path.parent}", Place(str(path)), "create it first.")
    return form


def write(result: Result, path: str | Path) -> None:
    """Write `result` in the format that the file's extension names."""
    path = Path(path)
    form = format_of(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".prmkb-", dir=path.parent) as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                dump(result, file, form)
            draft.replace(path)
    except (OSError, duckdb.IOException) as error:
        cause = getattr(error, "strerror", None) or error
        raise PrmkbError(f"cannot write the file: {cause}", Place(str(path))) from None


def dump(result: Result, file: BinaryIO, form: str) -> None:
    if form == "csv":
        rows_of(result).write_csv(file)
    elif form == "parquet":
        rows_of(result).write_parquet(file)
    elif isinstance(result, Record):
        file.write(json.dumps(asdict(result), indent=2).encode() + b"\n")
    else:
        result.write_json(file)


def rows_of(result: Result) -> Rows:
    if isinstance(result, Record):
        names, values = np.array(list(fields_of(asdict(result))), object).T
        return Rows("FROM field", field={"name": names, "value": values.astype(str).astype(object)})
    return result if isinstance(result, Rows) else result.rows()


def fields_of(record: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    """Flatten nested fields to dotted names."""
    return [
        field
        for name, value in record.items()
        for field in (
            fields_of(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )
    ]
