"""Messages are written for the command line. Here they are put in the terms of a request.

An option becomes its keyword, and a hint loses the ways that are not open to its reader.
"""

import re
from collections.abc import Collection, Iterable

from prmkb.errors import OPTIONS
from prmkb.verbs.declaration import Parameter

_ABOUT_FILES = re.compile(
    r",? or (a file|on a table|a table of them|name a table or a \.json file)| Or a \.dl file\."
)
_BETWEEN_WAYS = re.compile(r"((?:[,;] or |; |\. (?=[A-Z])|, (?=raise |accept |try )))")


class Wording:
    def __init__(self, keywords: Collection[str]) -> None:
        """The reader can set these `keywords`, and no others."""
        self._keywords = keywords

    def hint(self, text: str) -> str:
        """Return what is left of a hint, which may be nothing."""
        pieces = _BETWEEN_WAYS.split(text.removesuffix("."))
        ways = zip(["", *pieces[1::2]], pieces[::2], strict=True)
        kept = [piece for joint, way in ways if self._is_open(way) for piece in (joint, way)]
        if len(kept) > len(pieces):
            return in_keywords(text)
        return in_keywords("".join(kept[1:])) + "." if kept else ""

    def _is_open(self, way: str) -> bool:
        return all(name in self._keywords for found in OPTIONS.finditer(way) for name in _keywords_in(found))


def in_keywords(text: str) -> str:
    """Return a text with `'max_table'` for `--max-table`, and without its offers to read a file."""
    return OPTIONS.sub(_reworded, _ABOUT_FILES.sub("", text))


def help_of(parameter: Parameter) -> str:
    return in_keywords(parameter.option.help)


def _keywords_in(found: re.Match[str]) -> Iterable[str]:
    """Return the options that a match names. Those of a whole command are for whoever runs the server."""
    if found[0].startswith("`prmkb "):
        return []
    flags = [found["flag"]] if found["flag"] else (found["options"] or "").split()
    return ["tables" if flag == "table" else flag.lstrip("-").replace("-", "_") for flag in flags]


def _reworded(found: re.Match[str]) -> str:
    if not (names := ", ".join(map(repr, _keywords_in(found)))):
        return found[0]
    if found["verb"]:
        return f"`{found['verb']}` and its {names}"
    return f"{found['example'] or ''}{names}" + (f": {found['value']}" if found["value"] else "")
