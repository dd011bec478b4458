"""Which existing files a result, an export or a picture may replace.

An input or a database: never. Earlier output of prmkb: always. Any other file: only with `overwrite`.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from prmkb.errors import Location, PrmkbError, cause_of
from prmkb.results.seals import is_sealed, is_sealed_folder

HEAD_BYTES = 1 << 20
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check(
    path: Path,
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
    is_earlier: Callable[[Path], bool] = is_sealed,
) -> None:
    """Refuse to replace the file at `path`, unless that loses nothing. `is_earlier` knows our own output."""
    if not path.exists():
        return
    if not path.is_file():
        raise _never(path, "not a plain file")
    if head_of(path)[8:12] == b"DUCK":
        raise _never(path, "a database")
    _refuse_inputs(path, inputs)
    if overwrite:
        return
    hint = "write to another file, or allow it with --overwrite."
    if not path.stat().st_mode & _WRITABLE:
        raise PrmkbError("this file is read-only", Location(str(path)), hint)
    if not (_holds_nothing(path) or is_earlier(path)):
        message = "this file exists, and is not an earlier result, or has been changed since"
        raise PrmkbError(message, Location(str(path)), hint)


def check_folder(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse to replace what is at `path`, unless it is an empty folder or a sealed one."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    _refuse_inputs(path, inputs)
    if not (path.is_dir() and is_sealed_folder(path)):
        message = "this exists, and is not an earlier result, or has been changed since"
        raise PrmkbError(message, Location(str(path)), "remove it, or name a new folder.")


def head_of(path: Path) -> bytes:
    """Return the first `HEAD_BYTES` of a file."""
    try:
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as error:
        raise PrmkbError(f"cannot read the file: {cause_of(error)}", Location(str(path))) from None


def _holds_nothing(path: Path) -> bool:
    """Say whether a file is blank, or an empty list in JSON."""
    return path.stat().st_size < HEAD_BYTES and re.fullmatch(rb"\s*(\[\s*\]\s*)?", head_of(path)) is not None


def _refuse_inputs(path: Path, inputs: Iterable[Path]) -> None:
    # Unlike Path.exists, this takes a finding or a goal that is too long to be a path.
    if any(os.path.exists(other) and path.samefile(other) for other in inputs):  # noqa: PTH110
        raise _never(path, "an input of the command")


def _never(path: Path, what: str) -> PrmkbError:
    return PrmkbError(f"this is {what}, so it is not replaced", Location(str(path)), "write to another file.")
