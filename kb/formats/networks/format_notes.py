"""Notes: properties in which a file keeps what its format has no place for, and other programs pass over.

A note on states pairs each with its label in the file, and so holds if another program reorders them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote, unquote

from prmkb.errors import Location, PrmkbError
from prmkb.model.bins import Bin, are_disjoint, spelt_bins
from prmkb.model.records import Type

NAME, DISPLAY_NAME = "prmkb_name", "prmkb_display_name"
LABELS, DISPLAY_LABELS, BINS = "prmkb_labels", "prmkb_display_labels", "prmkb_bins"
TYPE_NOTES = (LABELS, DISPLAY_LABELS, BINS)
FORGETS = "prmkb_forgets"
"""In XDSL, on a decision that knows only its own parents."""
NOTE = re.compile(r'\b(prmkb_\w+)\s*=\s*"([^"]*)"')
"""A note in the form of a BIF or XMLBIF property."""
_UNSAFE = re.compile(r"[^][()@+:\w.~-]", re.ASCII)

Notes = Mapping[str, str]


def name_notes(name: str, alias: str, display_name: str) -> dict[str, str]:
    texts = {NAME: "" if name == alias else name, DISPLAY_NAME: display_name}
    return {key: escaped(text) for key, text in texts.items() if text}


def type_notes(kind: Type, aliases: Sequence[str]) -> dict[str, str]:
    """Return the notes for a type whose labels are written as `aliases`."""
    bins = () if kind.bins == spelt_bins(kind.labels) else kind.bins
    pairs = {
        LABELS: [(alias, label) for alias, label in zip(aliases, kind.labels, strict=True) if alias != label],
        DISPLAY_LABELS: list(zip(aliases, kind.display_labels, strict=False)),
        BINS: [(alias, f"{low!r}:{high!r}") for alias, (low, high) in zip(aliases, bins, strict=False)],
    }
    return {
        key: ",".join(f"{escaped(alias)}={escaped(text)}" for alias, text in each)
        for key, each in pairs.items()
        if each
    }


def noted(notes: Notes, key: str, otherwise: str) -> str:
    return unquote(notes[key]) if key in notes else otherwise


def restored(kind: Type, notes: Notes, place: Location) -> Type:
    """Return the type that was written as `kind`. Bins that it has already win over a note."""

    def by_state(key: str) -> tuple[str, ...]:
        pairs = (pair.partition("=")[::2] for pair in notes[key].split(","))
        texts = {unquote(alias): unquote(text) for alias, text in pairs}
        return tuple(texts.get(label, label) for label in kind.labels)

    labels, shown, bins = kind.labels, kind.display_labels, kind.bins
    if LABELS in notes:
        labels = by_state(LABELS)
    if DISPLAY_LABELS in notes:
        shown = by_state(DISPLAY_LABELS)
    if BINS in notes and not bins:
        bins = _bins(by_state(BINS), place)
    return replace(kind, labels=labels, display_labels=shown, bins=bins or spelt_bins(labels))


def _bins(texts: Sequence[str], place: Location) -> tuple[Bin, ...]:
    try:
        bins = tuple((float(low), float(high)) for low, high in (text.split(":") for text in texts))
    except ValueError:
        bins = ()
    if not bins or not are_disjoint(bins):
        raise PrmkbError(f"{BINS} does not give each state a bin of its own", place, "remove that property.")
    return bins


def escaped(text: str) -> str:
    """Return text that needs no further escaping in the strings of any format."""
    signs = _UNSAFE.findall("".join(set(text)))
    for sign in sorted(signs, key=lambda sign: sign != "%"):  # the escapes have % too
        text = text.replace(sign, quote(sign, safe=""))
    return text
