"""Writing any result as CSV, JSON or Parquet. A file appears whole or not at all."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from prmkb.errors import Location, PrmkbError, cause_of
from prmkb.results import overwriting
from prmkb.results.charts import Charted
from prmkb.results.posteriors import Tabular
from prmkb.results.rows import Rows
from prmkb.results.samples import Samples
from prmkb.store.file import atomic_write
from prmkb.store.write_report import Record

Result = Tabular | Rows | Record
PICTURES = ("png", "svg")
FORMATS = ("csv", "json", "parquet")


def format_of(path: Path, also: Sequence[str] = ()) -> str:
    if (form := path.suffix.lower().removeprefix(".")) not in (*FORMATS, *also):
        raise PrmkbError(
            "results are written as .csv, .json or .parquet", Location(str(path)), "use one of these."
        )
    if not path.parent.is_dir():
        raise PrmkbError(f"there is no folder {path.parent}", Location(str(path)), "create it first.")
    return form


def write(result: Result, path: str | Path, overwrite: bool = False) -> None:
    """Write `result` in the format that the file's extension names. Samples can go to a folder too.

    A file that is not an earlier result is replaced only with `overwrite`; an input or a database, never.
    """
    path = Path(path)
    if isinstance(result, Samples) and not path.suffix:
        with drafting_folder(path) as draft:
            result.write_folder(draft)
            overwriting.seal_folder(draft, "Random worlds, drawn by prmkb.\n")
        return
    if isinstance(result, Charted) and format_of(path, PICTURES) in PICTURES:
        result.plot().save(path, overwrite)
        return
    form = format_of(path)
    if path.exists():
        rows = rows_of(result)
        record = type(result) if isinstance(result, Record) else None
        overwriting.check(path, rows.inputs, overwrite, rows.columns, record)
    with drafting(path) as draft:
        with draft.open("wb") as file:
            dump(result, file, form)
        if form == "parquet":
            overwriting.seal_file(draft)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Blame `path` for a failure of the system."""
    try:
        yield
    except OSError as error:
        raise PrmkbError(f"cannot write the file: {cause_of(error)}", Location(str(path))) from None


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Give a path to write, which takes the place of `path` only if all goes well."""
    with writing_to(path), atomic_write.folder_beside(target := path.resolve()) as folder:
        yield (draft := folder / "draft")
        atomic_write.inherit(draft, target)
        draft.replace(target)


@contextmanager
def drafting_folder(path: Path) -> Iterator[Path]:
    """Give a folder to fill, which takes the place of an empty or a sealed one only if all goes well."""
    if path.resolve() == Path.cwd():
        raise PrmkbError("the current folder cannot be replaced", Location(str(path)), "name a new folder.")
    with drafting(path) as draft:
        overwriting.check_folder(path)
        draft.mkdir()
        yield draft
        if path.exists():
            atomic_write.inherit(draft, path)
            path.resolve().rename(draft.with_name("earlier"))


def dump(result: Result, file: BinaryIO, form: str) -> None:
    if form == "csv":
        rows_of(result).write_csv(file)
    elif form == "parquet":
        rows_of(result).write_parquet(file, note=overwriting.BLANK_SEAL)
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
            yield from _fields(item, f"{name}.{key}" if name else str(key))
    elif value is not None:
        yield name, value
