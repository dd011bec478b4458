"""Labels as a model spells them: a word, a number, or any other text in quotes."""

import re

from prmkb.errors import Location, PrmkbError

BARE = re.compile(r"[A-Za-z_]\w*|[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Quoted(str):
    """A label that was in quotes, so that `"*"` is no wildcard."""


def can_be_label(text: str) -> bool:
    """Cells and findings are trimmed, so none could name a label that starts or ends with a blank."""
    return bool(text) and text == text.strip() and not _CONTROL.search(text)


def spelt(label: str) -> str:
    return label if BARE.fullmatch(label) else '"' + label.replace('"', '""') + '"'


def unquoted(token: str, place: Location) -> str:
    """Return the label that a token stands for. Within quotes, that kind of quote is written twice."""
    if (quote := token[0]) not in "\"'":
        return str(token)
    if not can_be_label(label := token[1:-1].replace(2 * quote, quote)):
        hint = "a label is one line of text, without blanks at its ends."
        raise PrmkbError(f"{label[:50]!r} cannot be a label", place, hint)
    return Quoted(label)
