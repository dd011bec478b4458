"""An export ends with a comment that holds its checksum. Only what still matches that is ever replaced."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from prmkb.errors import Place, PrmkbError
from prmkb.formats.text import read_text

_COMMENTS = {".bif": "// {}", ".net": "% {}", ".uai": "# {}"}


def sealed(text: str, extension: str, beside: Sequence[Path] = ()) -> str:
    """Add a last line that vouches for `text`, which ends with a newline, and for the files `beside` it."""
    digest = hashlib.sha256(text.encode())
    for path in sorted(beside):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    remark = f"Exported by prmkb, checksum {digest.hexdigest()[:16]}"
    return text + _COMMENTS.get(extension, "<!-- {} -->").format(remark) + "\n"


def check_replaceable(target: Path, path: Path, extension: str, beside: Sequence[Path] = ()) -> None:
    """Refuse to write over `target`, unless the seal of `path` still holds."""
    try:
        text = read_text(path)
        intact = text == sealed(text[: text.rfind("\n", 0, -1) + 1], extension, beside)
    except (OSError, PrmkbError):
        intact = False
    if not intact:
        message = "this exists already, and is not an unchanged export"
        raise PrmkbError(message, Place(str(target)), "remove it, or export under another name.")
