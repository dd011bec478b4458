"""What the value of a finding, as people write it, means for a type: a state, likelihoods, or a blank."""

import re
from collections.abc import Collection
from itertools import islice

import numpy as np

from prmkb.errors import InputProblem, listing, suggest
from prmkb.formats.tables.cells import MISSING_WORDS, is_ambiguous, plain_number
from prmkb.model.bins import bin_of
from prmkb.model.records import Type
from prmkb.model.types import state_of

Value = str | tuple[float, ...] | frozenset[str]
"""A state or `a|b`, likelihoods in state order, or a set of states."""


def is_blank(kind: Type, text: str, named: Collection[str] = ()) -> bool:
    """Say whether a cell is empty, or is a word such as NA or one of the `named` blanks, and no label."""
    if text not in MISSING_WORDS and text not in named:
        return not text
    as_label = re.sub(r"(?<=\d)[.,]00?$", "", text).upper()
    return as_label not in map(str.upper, (*kind.labels, *kind.display_labels))


def meaning_of(kind: Type, value: Value, subject: str) -> int | tuple[float, ...] | InputProblem:
    """Return the one state that `value` allows, or its likelihoods, or what is wrong with it."""
    if isinstance(value, tuple):
        if len(value) != len(kind.labels):
            message = f"{subject} has {len(kind.labels)} states, and {len(value)} likelihoods are given"
            return InputProblem(message, hint=f"give one for each of {', '.join(islice(kind.labels, 20))}.")
        if not all(0 <= weight < np.inf for weight in value) or not any(value):
            return InputProblem(
                f"the likelihoods of {subject} must be finite, not negative, and not all zero"
            )
        return value
    if isinstance(value, str) and (state := _state(kind, value)) is not None:
        return state
    states = set()
    for text in value.split("|") if isinstance(value, str) else sorted(value):
        if (state := _state(kind, text.strip())) is None:
            return _no_state(kind, text.strip(), subject)
        states.add(state)
    return meaning_of(kind, tuple(float(state in states) for state in range(len(kind.labels))), subject)


def _state(kind: Type, text: str) -> int | None:
    """Return the state that `text` names, or whose interval holds its number or the whole of its interval."""
    if (state := state_of(kind, text)) is not None:
        return state
    # In this order, 0 and 1 mean the same as truth values and as positions.
    if re.fullmatch(r"[01]([.,]00?)?", text) and list(map(str.lower, kind.labels[:3])) == ["false", "true"]:
        return int(text[0])
    if ends := bin_of(text):
        states = {state_of(kind, repr(end)) for end in ends}
        return states.pop() if kind.intervals and len(states) == 1 else None
    return state_of(kind, number) if (number := plain_number(text)) else None


def _no_state(kind: Type, text: str, subject: str) -> InputProblem:
    if (kind.intervals or kind.kind == "int") and is_ambiguous(text):
        hint = f"write {text.replace(',', '')} or {text.replace(',', '.')}."
        return InputProblem(
            f"the comma in {text!r}, given for {subject}, may mark thousands or decimals", hint=hint
        )
    if kind.intervals and bin_of(text):
        hint = f"the intervals are {listing(kind.labels)}. pandas.cut holds lower ends with right=False."
        return InputProblem(f"{text} does not lie within one interval of {subject}", hint=hint)
    if kind.intervals and plain_number(text):
        hint = "correct the number, or widen the intervals in the model."
        return InputProblem(
            f"{text} is out of range for {subject}, whose intervals are {listing(kind.labels)}", hint=hint
        )
    return InputProblem(f"{subject} has no state {text!r}", hint=suggest(text, kind.labels, "states"))
