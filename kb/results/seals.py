"""Seals: checksums by which a file or a folder shows that it is just as prmkb wrote it.

A text file has its seal in a last line, a Parquet or PNG file in its metadata, and a folder in its README.
"""

import hashlib
import mmap
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from prmkb.errors import PrmkbError
from prmkb.formats.models import extension_of
from prmkb.formats.text import read_text

README = "README.md"
_COMMENTS = {".bif": "// {}", ".o3prm": "// {}", ".net": "% {}", ".uai": "# {}"}
_REMARK = "Written by prmkb, checksum "
_DIGITS = 16
_CRC_BYTES = 4
BLANK_SEAL = _REMARK + "0" * _DIGITS
"""What a Parquet or PNG file has in its metadata until `seal_file`."""


class _BinarySeal(NamedTuple):
    """Where the checksum stands in a file, and what it should be."""

    start: int
    end: int
    checksum: bytes


def sealed(text: str, extension: str, beside: Sequence[Path] = ()) -> str:
    """Add a last line that vouches for `text`, which ends with a newline, and for the files `beside` it."""
    return text + seal_line(text.encode(), extension, beside)


def seal_line(data: bytes, extension: str, beside: Sequence[Path] = ()) -> str:
    """Return the line that `sealed` adds to an encoded text."""
    digest = hashlib.sha256(data)
    for path in sorted(beside):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    comment = _COMMENTS.get(extension, "<!-- {} -->")
    return comment.format(_REMARK + digest.hexdigest()[:_DIGITS]) + "\n"


def seal_file(path: Path) -> None:
    """Fill in the `BLANK_SEAL` of a Parquet or PNG file."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        seal = _binary_seal(data)
        data[seal.start : seal.end] = seal.checksum
        if data[:4] == b"\x89PNG":  # each of its chunks ends in a CRC of its type and contents
            chunk = data[data.rfind(b"tEXt", 0, seal.start) : seal.end]
            data[seal.end : seal.end + _CRC_BYTES] = zlib.crc32(chunk).to_bytes(_CRC_BYTES)


def seal_folder(folder: Path, text: str) -> None:
    """Write a README that has `text`, lists the files and vouches for them."""
    files = _contents(folder)
    names = "".join(f"- {file.relative_to(folder).as_posix()}\n" for file in files)
    (folder / README).write_bytes(sealed(f"{text}\n{names}\n", ".md", files).encode())


def is_sealed(path: Path) -> bool:
    """Say whether a file, which is not empty, is just as prmkb wrote it."""
    extension = extension_of(path.name)
    if extension in (".parquet", ".png"):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            seal = _binary_seal(data)
            return data[seal.start : seal.end] == seal.checksum
    if extension == ".uai" and evidence_file(path).exists():
        return _last_line_holds(path, beside=[evidence_file(path)])
    return _last_line_holds(path, beside=[])


def is_sealed_folder(folder: Path) -> bool:
    return _last_line_holds(folder / README, beside=_contents(folder))


def evidence_file(network: Path) -> Path:
    """Return where the findings of an exported UAI network go. The network's seal covers them."""
    return network.with_name(f"{network.name.removesuffix('.gz')}.evid")


def _binary_seal(data: mmap.mmap) -> _BinarySeal:
    """Find the seal of a file. Its checksum leaves out itself, and the CRC that follows it in a PNG."""
    found = data.rfind(_REMARK.encode(), 0)
    start, end = found + len(_REMARK), found + len(BLANK_SEAL)
    with memoryview(data) as view:
        digest = hashlib.sha256(view[:start])
        digest.update(view[end + _CRC_BYTES :])
    return _BinarySeal(start, end, digest.hexdigest()[:_DIGITS].encode())


def _last_line_holds(path: Path, beside: Sequence[Path]) -> bool:
    try:
        text = read_text(path)
        without_last_line = text[: text.rfind("\n", 0, -1) + 1]
        return text == sealed(without_last_line, extension_of(path.name), beside)
    except (OSError, PrmkbError):
        return False


def _contents(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if not path.is_dir() and path != folder / README)
