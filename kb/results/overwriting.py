"""Which existing files a result, an export or a picture may replace.

An input or a database: never. Earlier output of prmkb: always. Any other file: only with `overwrite`.
An answer in CSV or JSON is known by its columns, and the rest by a seal, which is a checksum.
"""

import csv
import glob
import hashlib
import json
import mmap
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import get_type_hints

import duckdb

from prmkb.errors import Location, PrmkbError, cause_of
from prmkb.formats.models import extension_of
from prmkb.formats.tables.apostrophes import unmarked
from prmkb.formats.text import read_text
from prmkb.results import documents
from prmkb.store.file.database import Database, Runtime, literal

README = "README.md"
"""It holds the seal of a folder."""
HEAD_BYTES = 1 << 20
_ANSWERS = [
    layout.split()
    for layout in (
        "class instance attribute state probability exact",
        "class instance attribute time state probability exact",
        "class instance attribute state exact",
        "class instance attribute time state exact",
        "conflict target finding",
        "finding expected",
        "finding without weight expected",
        "variable state if_so change if_not birnbaum raw rrw criticality",
        "variable bits",
        "variable value exact",
        "decision given state exact utility alternatives",
        "rank variable state log_probability exact",
        "class attribute parent_states state probability derivative parameter otherwise parameters initially "
        "learned per per_class",
        "request line system variable state probability",
    )
]
_ENDINGS = (["probability", "exact"], ["log_evidence", "exact", "error"])
"""Of the answers whose first columns depend on the question: those of `--joint` and of `batch`."""
_COMMENTS = {".bif": "// {}", ".o3prm": "// {}", ".net": "% {}", ".uai": "# {}"}
_REMARK = "Written by prmkb, checksum "
BLANK_SEAL = _REMARK + "0" * 16
"""What a Parquet or PNG file has in its metadata until `seal_file`."""
_runtime = cache(Runtime)


def check(
    path: Path,
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
    columns: Sequence[str] | None = None,
    record: type | None = None,
) -> None:
    """Refuse to replace the file at `path`, unless that loses nothing.

    The new result is a table with these `columns`, or a `record` of this type. Before the columns are
    known, only what no table may replace is refused.
    """
    if not path.exists():
        return
    if not path.is_file() or _head(path)[8:12] == b"DUCK":
        raise _never(path, "a database" if path.is_file() else "not a plain file")
    _refuse_inputs(path, inputs)
    if overwrite:
        return
    if not path.stat().st_mode & 0o222:
        message = "this file is read-only"
    elif not _is_ours(path, columns, record):
        message = "this file exists, and is not an earlier result, or has been changed since"
    else:
        return
    raise PrmkbError(message, Location(str(path)), "write to another file, or allow it with --overwrite.")


def check_folder(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse to replace what is at `path`, unless it is an empty folder or a sealed one."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    _refuse_inputs(path, inputs)
    if not (path.is_dir() and _holds(path / README, _contents(path))):
        message = "this exists, and is not an earlier result, or has been changed since"
        raise PrmkbError(message, Location(str(path)), "remove it, or name a new folder.")


def is_answer(path: Path) -> bool:
    """Say whether a table is one of our results, and so, having no ids, cannot hold instances."""
    names = _without_margin(_names(path))
    endings = [*_ENDINGS, *(layout[2:] if layout[0] == "class" else layout for layout in _ANSWERS)]
    return _ends_in(names, endings) and "id" not in map(str.casefold, names)


def is_sealed(path: Path) -> bool:
    """Say whether a file is just as prmkb wrote it."""
    evid = evidence_file(path)
    return _holds(path, [evid] if extension_of(path.name) == ".uai" and evid.exists() else [])


def sealed(text: str, extension: str, beside: Sequence[Path] = ()) -> str:
    """Add a last line that vouches for `text`, which ends with a newline, and for the files `beside` it."""
    digest = hashlib.sha256(text.encode())
    for path in sorted(beside):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return text + _COMMENTS.get(extension, "<!-- {} -->").format(_REMARK + digest.hexdigest()[:16]) + "\n"


def seal_file(path: Path) -> None:
    """Fill in the `BLANK_SEAL` of a Parquet or PNG file."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        start, end, checksum = _binary_seal(data)
        data[start:end] = checksum
        if data[:4] == b"\x89PNG":  # each of its chunks ends in a CRC of its type and contents
            data[end : end + 4] = zlib.crc32(data[data.rfind(b"tEXt", 0, start) : end]).to_bytes(4)


def _binary_seal(data: mmap.mmap) -> tuple[int, int, bytes]:
    """Return where the checksum stands, and what it should be. It leaves out itself and the 4 bytes after."""
    found = data.rfind(_REMARK.encode(), 0)
    start, end = found + len(_REMARK), found + len(BLANK_SEAL)
    with memoryview(data) as view:
        digest = hashlib.sha256(view[:start])
        digest.update(view[end + 4 :])
    return start, end, digest.hexdigest()[:16].encode()


def seal_folder(folder: Path, text: str) -> None:
    """Write a README that has `text`, lists the files and vouches for them."""
    files = _contents(folder)
    names = "".join(f"- {file.relative_to(folder).as_posix()}\n" for file in files)
    (folder / README).write_bytes(sealed(f"{text}\n{names}\n", ".md", files).encode())


def evidence_file(network: Path) -> Path:
    """Return where the findings of an exported UAI network go. Its seal covers them."""
    return network.with_name(f"{network.name.removesuffix('.gz')}.evid")


def _refuse_inputs(path: Path, inputs: Iterable[Path]) -> None:
    # Unlike Path.exists, this takes a finding or a goal that is too long to be a path.
    if any(os.path.exists(other) and path.samefile(other) for other in inputs):  # noqa: PTH110
        raise _never(path, "an input of the command")


def _never(path: Path, what: str) -> PrmkbError:
    return PrmkbError(f"this is {what}, so it is not replaced", Location(str(path)), "write to another file.")


def _is_ours(path: Path, columns: Sequence[str] | None, record: type | None) -> bool:
    if path.stat().st_size < HEAD_BYTES and re.fullmatch(rb"\s*(\[\s*\]\s*)?", _head(path)):
        return True
    extension = extension_of(path.name)
    if extension in (".parquet", ".png"):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            start, end, checksum = _binary_seal(data)
            return data[start:end] == checksum
    if extension not in (".csv", ".json"):
        return is_sealed(path)
    names = _names(path)
    layout = _without_margin(names)
    if layout in _ANSWERS or (_ends_in(layout, _ENDINGS) and layout == _without_margin(columns or names)):
        return _has_only(path, names)
    if extension == ".json":
        return _is_document(path, record)
    if names != ["name", "value"] or not _has_only(path, names):
        return False
    fields = get_type_hints(record) if record else ()
    with _reading_csv(path) as rows:
        return {row[0].partition(".")[0] for row in rows if row} <= {"name", *fields}


def _without_margin(names: Sequence[str]) -> list[str]:
    """An approximate answer has a last column more."""
    return list(names[:-1] if names and names[-1] == "margin" else names)


def _is_document(path: Path, record: type | None) -> bool:
    try:
        text = path.read_text(encoding="utf-8")
        return documents.is_answer(text) or (record is not None and documents.is_record(text, record))
    except (OSError, ValueError, OverflowError, RecursionError):
        return False


def _ends_in(names: list[str], endings: Iterable[list[str]]) -> bool:
    return any(names[-len(last) :] == last for last in endings)


def _has_only(path: Path, names: list[str]) -> bool:
    """Say whether every row has just these columns, so that no note stands beside or below them."""
    try:
        if path.suffix.lower() == ".json":
            return set(json.loads(path.read_bytes(), object_hook=tuple)) == {tuple(names)}
        with _reading_csv(path) as rows:
            return set(map(len, rows)) <= {0, len(names)}
    except (ValueError, TypeError, RecursionError, csv.Error):
        return False


@contextmanager
def _reading_csv(path: Path) -> Iterator[Iterator[list[str]]]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        yield csv.reader(file)


def _holds(path: Path, beside: Sequence[Path]) -> bool:
    try:
        text = read_text(path)
        return text == sealed(text[: text.rfind("\n", 0, -1) + 1], extension_of(path.name), beside)
    except (OSError, PrmkbError):
        return False


def _contents(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if not path.is_dir() and path != folder / README)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as error:
        raise PrmkbError(f"cannot read the file: {cause_of(error)}", Location(str(path))) from None


def _names(path: Path) -> list[str]:
    """Return the columns of a table as we write it, or the keys of the first JSON object."""
    try:
        if path.suffix.lower() == ".parquet":
            reader = f"read_parquet({literal(glob.escape(str(path.absolute())))}, hive_partitioning = false)"
            with Database(_runtime()) as database:
                return list(database.describe(f"FROM {reader}"))
        if path.suffix.lower() == ".json":
            head = _head(path).decode(errors="replace").lstrip()
            text = head.lstrip("[ \t\r\n") if head.startswith("[") else path.read_text(encoding="utf-8")
            keys, _ = json.JSONDecoder(object_hook=tuple).raw_decode(text.lstrip())
            return list(keys) if isinstance(keys, tuple) else []
        with _reading_csv(path) as rows:
            return list(map(unmarked, next(rows, [])))
    except (OSError, ValueError, RecursionError, csv.Error, duckdb.Error):
        return []
