"""Columns such as `topic~a` and `topic~b`, which together hold a likelihood finding in each row.

Their cells are read by the macro `as_likelihood`: a blank is NaN, and text that is no number is -inf.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints
from prmkb.errors import InputProblem, Location, PrmkbError, listing, suggest
from prmkb.model.records import Type
from prmkb.model.types import state_of

NUMBER_HINT = "write a number from 0 up, as in 0.25 or 1e-6, with no mark between thousands."


class Heading(NamedTuple):
    """A column's name in parts: `topic~a` holds likelihoods, `topic=a` posteriors, and `topic` states."""

    subject: str
    sign: str = ""
    state: str = ""


def headings(name: str) -> Iterator[Heading]:
    """Give each way to read a column's name, the whole name first: ids and labels may hold a sign too."""
    yield Heading(name)
    for sign in re.finditer("[~=]", name):
        yield Heading(name[: sign.start()].strip(), sign[0], name[sign.end() :].strip())


def heading_of(name: str, is_subject: Callable[[str], bool]) -> Heading:
    return next((heading for heading in headings(name) if is_subject(heading.subject)), Heading(name))


def in_state_order(kind: Type, subject: str, states: Mapping[int, str], header: Location) -> list[int]:
    """Given the state that each of some columns is named for, return the one column of each state."""
    columns: dict[int, int] = {}
    for column, text in states.items():
        if (state := state_of(kind, text)) is None:
            message = f"the column {subject}~{text} names no state of {subject}"
            raise PrmkbError(message, header, suggest(text, kind.labels, "states"))
        if columns.setdefault(state, column) != column:
            message = f"two columns stand for {subject}~{kind.labels[state]}"
            raise PrmkbError(message, header, "keep one of them.")
    if missing := [f"{subject}~{label}" for state, label in enumerate(kind.labels) if state not in columns]:
        hint = "likelihoods need a column for each state; 0 rules a state out."
        raise PrmkbError(f"the table has no column {listing(missing)}", header, hint)
    return [columns[state] for state in range(len(kind.labels))]


def filled(numbers: Floats) -> Bools:
    """Mark the rows that have some likelihood. `numbers` have a column for each state."""
    return np.asarray(~np.isnan(numbers).all(axis=1))


def faults(numbers: Floats, stated: Bools) -> Ints:
    """Return for each row the index in `problems` of what is wrong with it, or -1.

    `stated` marks the rows that name a state as well.
    """
    tests = [np.isneginf(numbers), numbers < 0, np.isnan(numbers), ~numbers.any(axis=1), stated]
    failed = np.column_stack(tests)
    return np.where(filled(numbers) & failed.any(axis=1), failed.argmax(axis=1), -1)


def problems(subject: str, labels: Sequence[str]) -> list[InputProblem]:
    """Return all that can be wrong with a row, in the order of the tests in `faults`."""
    of_cells = [
        ("is not a number", NUMBER_HINT),
        ("is negative", "likelihoods are from 0 up; if these are logarithms, take their exponentials."),
        ("is blank, but others of its row are not", "write 0 to rule the state out, or leave all blank."),
    ]
    return [
        *(
            InputProblem(f"the likelihood {subject}~{label} {fault}", hint=hint)
            for fault, hint in of_cells
            for label in labels
        ),
        InputProblem(f"the likelihoods of {subject} are all zero", hint="for no finding, leave them blank."),
        InputProblem(
            f"the row has both a state and likelihoods for {subject}", hint="leave one of them blank."
        ),
    ]
