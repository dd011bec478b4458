"""Files as text, in whichever of the usual encodings they were saved."""

import gzip
import re
import zlib
from pathlib import Path

from prmkb.errors import Location, PrmkbError, cause_of

MAX_UNPACKED_BYTES = 1 << 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_UTF8_LETTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")


def read_text(path: Path) -> str:
    """Return the file's text with `\\n` line ends, unpacked if its name ends in `.gz`."""
    return decode(read_bytes(path), Location(str(path)))


def read_bytes(path: Path) -> bytes:
    try:
        return _unpack(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise PrmkbError(f"cannot read the file: {cause_of(error)}", Location(str(path))) from None


def decode(data: bytes, place: Location) -> str:
    import charset_normalizer  # which a question to a stored base does not need

    # With next to nothing sampled, the first encoding that fits wins; by looks, UTF-8 can lose to cp1252.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise PrmkbError("this is not text in a known encoding", place, "save it as UTF-8.")
    if match.encoding == "cp1252" and (mixed := _UTF8_LETTER.search(data)):
        message = "this line is in UTF-8, and other text in the file is not"
        hint = "retype the letters that an editor shows wrongly, and save the whole file as UTF-8."
        raise PrmkbError(message, Location(place.path, data.count(b"\n", 0, mixed.start()) + 1), hint)
    text = text.removesuffix("\x1a")  # DOS ends a file with Ctrl-Z
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _unpack(path: Path) -> bytes:
    with gzip.open(path) as file:
        file.seek(MAX_UNPACKED_BYTES)  # this measures the text without keeping it
        if file.read(1):
            raise PrmkbError("the file unpacks to more than 1 GiB", Location(str(path)), "unpack it first.")
        file.rewind()
        return file.read()
