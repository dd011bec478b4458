"""What the value of a finding, as people write it, means for a type: a state, likelihoods, or a blank."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from prmkb.errors import InputProblem, PrmkbError, listing, suggest
from prmkb.formats.tables.cells import MISSING_WORDS, is_ambiguous, plain_number
from prmkb.model.bins import bin_of
from prmkb.model.records import Type
from prmkb.model.types import state_of

MAX_COUNT = 1e15
Value = str | tuple[float, ...] | frozenset[str]
"""A state or `a|b`, likelihoods in state order, or a set of states."""


def is_blank(kind: Type, text: str, named: Collection[str] = ()) -> bool:
    """Say whether a cell is empty, or is a word such as NA or one of the `named` blanks, and no label."""
    if text not in MISSING_WORDS and text not in named:
        return not text
    as_label = re.sub(r"(?<=\d)[.,]00?$", "", text).upper()
    return as_label not in map(str.upper, (*kind.labels, *kind.display_labels))


class Meaning(NamedTuple):
    """What a value says of a variable. At most one of `state`, `weights` and `problem` is set, and none for a
    blank."""

    states: int
    """The number of states that the variable has."""
    state: int | None = None
    """The state that is named, if there is just one."""
    weights: tuple[float, ...] | None = None
    """The likelihoods that are given, or a one for each of a set of states."""
    problem: InputProblem | None = None
    measurement: float | None = None
    """The number that is given, if the state is the interval that holds it. A numeric attribute has state
    0."""

    @property
    def is_blank(self) -> bool:
        return self.state is None and self.weights is None and self.problem is None

    @property
    def likelihoods(self) -> tuple[float, ...]:
        """The likelihood of each state. A blank, or a value with a problem, rules nothing out."""
        if self.state is None:
            return self.weights or (1.0,) * self.states
        return (0.0,) * self.state + (1.0,) + (0.0,) * (self.states - self.state - 1)


def decode(
    kind: Type, values: Iterable[Value], subject: str = "", blanks: Collection[str] | None = None
) -> Iterator[Meaning]:
    """Yield what each value means for a variable of a type. Problems call that variable `subject`.

    With `blanks`, the values are cells, which are blank as `is_blank` says. Otherwise none is blank.
    """
    for value in values:
        if kind.is_numeric:
            is_empty = blanks is not None and isinstance(value, str) and is_blank(kind, value, blanks)
            yield Meaning(len(kind.labels)) if is_empty else _of_number(kind, value, subject)
        elif isinstance(value, tuple):
            yield _of_likelihoods(kind, value, subject)
        elif isinstance(value, frozenset):
            yield _of_set(kind, sorted(value), subject)
        elif blanks is not None and is_blank(kind, value, blanks):
            yield Meaning(len(kind.labels))
        elif (state := _state(kind, value)) is not None:
            yield Meaning(len(kind.labels), state=state, measurement=_measurement(kind, state, value))
        else:
            yield _of_set(kind, value.split("|"), subject)


def _of_number(kind: Type, value: Value, subject: str) -> Meaning:
    number = float((isinstance(value, str) and plain_number(value)) or "nan")
    if math.isfinite(number) and (
        kind.kind == "normal" or (0 <= number <= MAX_COUNT and number.is_integer())
    ):
        return Meaning(len(kind.labels), state=0, measurement=number)
    shown = repr(value) if isinstance(value, str) else "likelihoods or a set"
    return Meaning(len(kind.labels), problem=no_number(kind, subject, shown))


def has_no_states(subject: str) -> PrmkbError:
    """Return the error for a numeric attribute that is named where states are needed."""
    hint = "`query` gives its mean, standard deviation and quantiles. Here, name one of its parents."
    return PrmkbError(f"{subject} is a number, and has no states", hint=hint)


def no_number(kind: Type, subject: str, shown: str) -> InputProblem:
    """Return the problem that what is `shown` cannot be the value of a numeric attribute."""
    if kind.kind == "normal":
        return InputProblem(f"{subject} needs a number, not {shown}", hint="write it as in 1250 or -1.25.")
    return InputProblem(f"{subject} needs a count, not {shown}", hint="write a whole number from 0.")


def _measurement(kind: Type, state: int, text: str) -> float | None:
    if not kind.intervals or text in kind.labels or (number := plain_number(text)) is None:
        return None
    low, high = kind.intervals[state]
    return float(number) if low <= float(number) <= high and math.isfinite(float(number)) else None


def _of_likelihoods(kind: Type, weights: tuple[float, ...], subject: str) -> Meaning:
    states = len(kind.labels)
    if len(weights) != states:
        message = f"{subject} has {states} states, and {len(weights)} likelihoods are given"
        hint = f"give one for each of {', '.join(kind.labels[:20])}."
        return Meaning(states, problem=InputProblem(message, hint=hint))
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        message = f"the likelihoods of {subject} must be finite, not negative, and not all zero"
        return Meaning(states, problem=InputProblem(message))
    return Meaning(states, weights=weights)


def _of_set(kind: Type, texts: Iterable[str], subject: str) -> Meaning:
    weights = [0.0] * len(kind.labels)
    for text in map(str.strip, texts):
        if (state := _state(kind, text)) is None:
            return Meaning(len(weights), problem=_no_state(kind, text, subject))
        weights[state] = 1.0
    return _of_likelihoods(kind, tuple(weights), subject)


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
