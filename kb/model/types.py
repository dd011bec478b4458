"""What types mean: casts, numbers, and the ways in which people write a state."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from prmkb.base.arrays import Ints
from prmkb.model.bins import bin_of
from prmkb.model.records import Type

BOOLEAN = Type("boolean", ("false", "true"))


def ancestors(types: Mapping[str, Type], name: str) -> Iterator[tuple[str, Ints]]:
    """Yield each ancestor of a type, with the state that each of the type's own stands for there."""
    current = types[name]
    states = np.arange(len(current.labels))
    while current.parent is not None:
        states = np.array(current.parent_states)[states]
        current = types[current.parent]
        yield current.name, states


def composed(text: str) -> str:
    """Return text with each accent joined to its letter, which Unicode lets one write in two ways."""
    return unicodedata.normalize("NFC", text)


def meant_by(text: str, choices: Collection[str]) -> list[str]:
    """Return the choices that equal `text`: exactly, or else once composed, or else in any letter case."""
    if text in choices:
        return [text]
    text = composed(text)
    alike = [choice for choice in choices if composed(choice).casefold() == text.casefold()]
    return [choice for choice in alike if composed(choice) == text] or alike


def state_of(kind: Type, text: str) -> int | None:
    """Return the state that `text` means, if that is clear.

    It is a label or a display label, in any letter case, or a label's interval spelt otherwise, or a number.
    """
    for names in (kind.labels, kind.display_labels if text else ()):
        if meant := meant_by(text, names):
            return _only([state for state, name in enumerate(names) if name in meant])
    if interval := bin_of(text):
        return _only([state for state, label in enumerate(kind.labels) if bin_of(label) == interval])
    try:
        number = float(text)
    except ValueError:
        return None
    if holding := [(low, state) for state, (low, high) in enumerate(kind.intervals) if low <= number <= high]:
        return max(holding)[1]
    # A spreadsheet or a float column turns the label 7 into 7.0.
    if "." in text and math.isfinite(number) and (whole := text.rstrip("0").removesuffix(".")) in kind.labels:
        return kind.labels.index(whole) if number.is_integer() else None
    return None


def _only(states: list[int]) -> int | None:
    return states[0] if len(states) == 1 else None


def has_numbers(kind: Type) -> bool:
    """Say whether findings of a type are numbers: it has intervals, or all its labels are numerals."""
    return (
        bool(kind.intervals)
        or kind.is_numeric
        or all(re.fullmatch(r"[+-]?\d+(\.\d+)?", label) for label in kind.labels)
    )
