"""Faults of instances, each reported at the row of this write that is to blame for it."""

from collections.abc import Callable, Iterable

from prmkb.errors import InputProblem, Location, refuse

PlacesOf = Callable[[list[int]], dict[int, Location]]
"""Gives the row to blame for each of some instances, where the write has one."""


def no_places(instances: list[int]) -> dict[int, Location]:
    """The `PlacesOf` of a write without rows."""
    return {}


def refuse_instances(faults: Iterable[tuple[int, str, str]], places_of: PlacesOf) -> None:
    """Refuse the `faults`, if there are any. Each is an instance, a message and a hint."""
    if found := list(faults):
        places = places_of([instance for instance, _, _ in found])
        refuse(InputProblem(message, places.get(instance), hint) for instance, message, hint in found)
