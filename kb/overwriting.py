"""Which existing files a result may replace."""

import csv
import glob
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

import duckdb

from prmkb.errors import Place, PrmkbError, cause_of
from prmkb.records import Explanation, Info
from prmkb.store.database import Database, Runtime, literal

HEAD_BYTES = 1 << 20
_LAST_NAMES = (
    ["probability", "exact"],
    ["attribute", "state", "exact"],
    ["attribute", "time", "state", "exact"],
    ["log_evidence", "exact", "error"],
    ["conflict", "target", "finding"],
    *([field.name for field in fields(record)] for record in (Explanation, Info)),
)
"""How the columns, or keys, of our results end."""
_ANSWER = re.compile(r'\{"exact": (true|false), "log_(evidence|probability)": ')


def refuse_precious(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse what is never replaced."""
    if not path.is_file():
        what = "not a plain file"
    elif _head(path)[8:12] == b"DUCK":
        what = "a database"
    elif any(other.exists() and path.samefile(other) for other in inputs):
        what = "an input of the command"
    else:
        return
    raise PrmkbError(f"this is {what}, so it is not replaced", Place(str(path)), "write to another file.")


def refuse_foreign(path: Path, new_names: Sequence[str] = ()) -> None:
    """Refuse a file unless it is empty, looks like one of our results, or has just the columns of the new one."""
    head = _head(path).decode("utf-8-sig", "replace")
    if re.fullmatch(r"\s*(\[\s*\]\s*)?", head) or _ANSWER.match(head):
        return
    names = _names(path, head)
    if not names or (names != list(new_names) and all(names[-len(last) :] != last for last in _LAST_NAMES)):
        hint = "write to another file, or allow it with --overwrite."
        raise PrmkbError("this file exists, and is not an earlier result", Place(str(path)), hint)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as error:
        raise PrmkbError(f"cannot read the file: {cause_of(error)}", Place(str(path))) from None


def _names(path: Path, head: str) -> list[str]:
    """Return the columns of a table, or the keys of the first JSON object."""
    try:
        match path.suffix.lower():
            case ".parquet":
                reader = (
                    f"read_parquet({literal(glob.escape(str(path.absolute())))}, hive_partitioning = false)"
                )
                with Database(Runtime()) as database:
                    return list(database.describe(f"FROM {reader}"))
            case ".json":
                first, _ = json.JSONDecoder().raw_decode(head.lstrip("[ \t\r\n"))
                return list(first) if isinstance(first, dict) else []
            case _:
                return next(csv.reader(head.splitlines()))
    except (ValueError, RecursionError, csv.Error, duckdb.Error):
        return []
