"""Running checks so that a file's problems are reported together."""

import graphlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from prmkb.errors import MAX_LISTED, InputProblem, Location, PrmkbError, listing, refuse

Item = TypeVar("Item")
Result = TypeVar("Result")


def gather(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function` of each item, or raise one error for the items that fail."""
    results = []
    problems: dict[InputProblem, None] = {}
    for item in items:
        try:
            results.append(function(item))
        except PrmkbError as error:
            problems |= dict.fromkeys(error.problems)
            if len(problems) > MAX_LISTED:
                break
    refuse(problems)
    return results


def refuse_repeated(inputs: Sequence[Hashable], subject: str, place: Location) -> None:
    if len(set(inputs)) < len(inputs):
        hint = f"it reads {listing(list(map(str, inputs)))}."
        raise PrmkbError(f"{subject} has the same input twice", place, hint)


def parents_first(
    parents: Mapping[str, Iterable[str]], kind: str, place: Callable[[str], Location]
) -> list[str]:
    """Return the names, each after its parents. `kind` says what they are, should they form a cycle."""
    try:
        return list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][:-1]
        hint = "nothing may depend on itself or extend itself, directly or through others."
        raise PrmkbError(f"there is a cycle among {kind}: {listing(cycle)}", place(cycle[0]), hint) from None
