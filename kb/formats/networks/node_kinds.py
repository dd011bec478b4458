"""What becomes of the nodes of a flat network that are no discrete chance nodes."""

import graphlib
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import pairwise

from prmkb.errors import InputProblem, Location, PrmkbError, listing, refuse, warn
from prmkb.formats.networks.flat_families import Variable


def leave_out(nodes: Sequence[tuple[str, Sequence[str], Location]], spare: Set[str], kind: str) -> set[str]:
    """Return, with a warning, those of `spare` on which no other node depends, even through one of them.

    `nodes` has the name, parents and place of every node. Unobserved, these change no other's distribution.
    """
    parents, unneeded = {name: each for name, each, _ in nodes}, set(spare)
    needed = [name for name in parents if name not in spare]
    for name in needed:
        reached = unneeded.intersection(parents[name])
        unneeded -= reached
        needed += reached
    if places := {name: place for name, _, place in nodes if name in unneeded}:
        message = f"these {kind} nodes are left out: {listing(list(places))}"
        warn(message, next(iter(places.values())), "no discrete node depends on them, so no answer changes.")
    return unneeded


def refuse_kinds(nodes: Iterable[tuple[str, str, Location]]) -> None:
    """Refuse all nodes, given by name, kind and place, that a discrete network cannot hold."""
    hint = (
        "prmkb reads discrete chance, decision and utility nodes; remove this one, or make it one of those."
    )
    refuse(InputProblem(f"node {name!r} is of the kind {kind!r}", place, hint) for name, kind, place in nodes)


def along_paths(decisions: Sequence[Variable], parents: Mapping[str, Sequence[str]]) -> list[Variable]:
    """Return the decisions from first to last. Two that no path of arcs puts in an order are refused."""
    if len(decisions) < 2:
        return list(decisions)
    names = {decision.name for decision in decisions}
    earlier: dict[str, set[str]] = {}
    for name in graphlib.TopologicalSorter(parents).static_order():
        earlier[name] = names.intersection(parents[name]).union(*(earlier[each] for each in parents[name]))
    ordered = sorted(decisions, key=lambda decision: len(earlier[decision.name]))
    for first, second in pairwise(ordered):
        if first.name not in earlier[second.name]:
            raise PrmkbError(
                f"no path of arcs says which of the decisions {first.name} and {second.name} comes first",
                second.place,
                "in this format a decision remembers the earlier ones, so add an arc from the earlier to the "
                "later. If neither knows of the other, save the diagram as .net or .xmlbif.",
            )
    return ordered
