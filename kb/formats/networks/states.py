"""The states of a variable as a network file gives them, with the numbers that they stand for."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from prmkb.errors import Location, PrmkbError, listing
from prmkb.model.bins import Bin, are_disjoint, interval_labels, number_label, spelt_bins


class States(NamedTuple):
    labels: Sequence[str]
    bins: Sequence[Bin] = ()
    display_labels: Sequence[str] = ()


def numbers(words: Sequence[str], subject: str, place: Location) -> list[float]:
    try:
        return list(map(float, words))
    except ValueError as error:
        message = f"in {subject}, {str(error).partition(': ')[2][:50]} is not a number"
        raise PrmkbError(message, place, "write it like 0.25 or 1e-5.") from None


def intervals(labels: Sequence[str], bounds: Sequence[str], name: str, place: Location) -> States:
    """Return the states between `bounds`. One that has no label is named for its interval."""
    spelt = interval_labels(numbers(bounds, f"the bounds of {name}", place))
    if not (bins := spelt_bins(spelt)):
        message = f"the bounds of {name} do not make intervals: {listing(bounds)}"
        raise PrmkbError(message, place, "list two or more, in order.")
    return _named(labels, spelt, bins, name, place)


def points(labels: Sequence[str], values: Sequence[str], name: str, place: Location) -> States:
    """Return states that stand for one value each. One that has no label is named for its value."""
    found = numbers(values, f"the values of {name}", place)
    return _named(labels, list(map(number_label, found)), [(value, value) for value in found], name, place)


def _named(
    labels: Sequence[str], spelt: Sequence[str], bins: Sequence[Bin], name: str, place: Location
) -> States:
    if labels and len(labels) != len(bins):
        message = f"{name} has {len(labels):,} states, but values or intervals for {len(bins):,}"
        raise PrmkbError(message, place, "give a value for each state, or one bound more than states.")
    labels = [label or number for label, number in zip(labels or spelt, spelt, strict=True)]
    # A number must not mean one state as a label, and another as a value.
    for label, (low, high) in zip(labels, bins, strict=True):
        with suppress(ValueError):
            if not low <= float(label) <= high:
                return States(labels)
    return States(labels, bins if are_disjoint(bins) else ())
