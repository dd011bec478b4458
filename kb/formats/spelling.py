"""Names that a format cannot spell: aliases that stand in for them, and notes that bring them back."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote, unquote

NAME_NOTE, LABELS_NOTE = "prmkb_name", "prmkb_labels"
NOTE = re.compile(rf'\b({NAME_NOTE}|{LABELS_NOTE})\s*=\s*"([^"]*)"')
"""A note in the form of a BIF or XMLBIF property."""


class Spelling:
    """Accepts the names that match `valid`. An alias has letters, digits, `_` and the signs in `kept`."""

    def __init__(self, valid: str, kept: str = "") -> None:
        self._valid = re.compile(valid, re.ASCII)
        self._others = re.compile(rf"[^\w{re.escape(kept)}]+", re.ASCII)

    def accepts(self, name: str) -> bool:
        return name.isprintable() and self._valid.fullmatch(name) is not None

    def aliases(self, names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
        """Return a different valid name for each of `names`, which keeps its own where it can."""
        used = set(taken)
        kept = {name for name in names if name not in used and self.accepts(name)}
        used |= kept
        numbers: dict[str, int] = {}

        def invent(name: str) -> str:
            alias = stem = self._simplify(name)
            while alias in used:
                numbers[stem] = numbers.get(stem, 1) + 1
                alias = f"{stem}_{numbers[stem]}"
            used.add(alias)
            return alias

        return [name if name in kept else invent(name) for name in names]

    def _simplify(self, name: str) -> str:
        unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        simple = self._others.sub("_", unaccented.replace("].", ".").removesuffix("]"))
        return simple if simple[:1].isalpha() and self.accepts(simple) else f"x_{simple.lstrip('_')}"


def name_note(name: str, alias: str) -> dict[str, str]:
    return {} if name == alias else {NAME_NOTE: _escape(name)}


def labels_note(labels: Sequence[str], aliases: Sequence[str]) -> dict[str, str]:
    """Return a note that pairs aliases with labels, and so holds if another tool reorders the states."""
    pairs = [
        f"{alias}={_escape(label)}" for label, alias in zip(labels, aliases, strict=True) if alias != label
    ]
    return {LABELS_NOTE: ",".join(pairs)} if pairs else {}


def restore(name: str, labels: Sequence[str], notes: Mapping[str, str]) -> tuple[str, tuple[str, ...]]:
    """Return the name and the labels that a variable had before it was written."""
    if LABELS_NOTE in notes:
        originals = dict(pair.partition("=")[::2] for pair in notes[LABELS_NOTE].split(","))
        labels = [unquote(originals[label]) if label in originals else label for label in labels]
    return unquote(notes[NAME_NOTE]) if NAME_NOTE in notes else name, tuple(labels)


def _escape(text: str) -> str:
    """Return text that needs no further escaping in the strings of any format."""
    return quote(text, safe="[]()@+")
