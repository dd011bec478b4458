"""The types and the classes of the stored model, by name. Both records are parts of the `Catalog`."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from prmkb.base.arrays import Ints
from prmkb.base.lazy import cached_property
from prmkb.errors import Location, PrmkbError, suggest
from prmkb.model.records import Slot, Type
from prmkb.model.types import ancestors, meant_by
from prmkb.store.file.named_rows import NamedRows


def closest_spelling(name: str, choices: Collection[str]) -> str | None:
    """Return `name` if it is a choice, or else the only one that differs in composition or letter case."""
    alike = meant_by(name, choices)
    return alike[0] if len(alike) == 1 else None


@dataclass(eq=False, kw_only=True)
class DeclaredTypes:
    types: dict[str, Type]
    conversion_numbers: dict[tuple[str, str], int]
    """The number of each conversion, in order, by a type and the ancestor as which it is read."""

    @cached_property
    def conversions(self) -> list[tuple[Ints, int]]:
        """For each conversion, the ancestor's state that each state stands for, and how many it has."""
        return [
            (dict(ancestors(self.types, name))[ancestor], len(self.types[ancestor].labels))
            for name, ancestor in self.conversion_numbers
        ]


def declared_types(
    types: NamedRows, labels: NamedRows, shown: NamedRows, conversions: NamedRows
) -> DeclaredTypes:
    labels_of, shown_of = labels.sorted_by("state").grouped_by("type"), shown.grouped_by("type")
    records = {}
    for name, kind, parent in types.cells("type", "kind", "parent"):
        states = labels_of[name].cells("label", "parent_state", "low", "high")
        texts, parent_states, lows, highs = zip(*states, strict=True)
        has_bins = kind != "real" and lows[0] is not None
        records[name] = Type(
            name=name,
            labels=texts,
            kind=kind,
            bounds=(*lows, highs[-1]) if kind == "real" else (),
            parent=parent,
            parent_states=parent_states if parent else (),
            bins=tuple(zip(lows, highs, strict=True)) if has_bins else (),
            display_labels=tuple(shown_of[name].sorted_by("state").cells("shown"))
            if name in shown_of
            else (),
        )
    numbered = sorted(conversions.cells("conversion", "type", "ancestor"))
    numbers = {(name, ancestor): number for number, name, ancestor in numbered}
    return DeclaredTypes(types=records, conversion_numbers=numbers)


@dataclass(eq=False, kw_only=True)
class DeclaredClasses:
    family: dict[str, str]
    """Each class with its topmost superclass, within which ids are unique."""
    subclasses: dict[str, list[tuple[str, bool]]]
    """Each class or interface with its descendants, itself included, and whether each is an interface."""
    members: dict[str, list[tuple[str, str]]]
    """Each class with the name and the role of its slots and parameters."""
    slots: dict[tuple[str, str], Slot]
    """By their class and name."""
    dates: frozenset[tuple[str, str]]
    """The class and the name of each parameter that is a date."""
    aggregated: frozenset[tuple[str, str]]
    """Likewise of each that is an aggregate."""

    @cached_property
    def has_inverses(self) -> bool:
        return any(slot.inverse for slot in self.slots.values())

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each class by its full name, and by every dotted tail that is its alone."""
        tails = [
            (name.split(".", k)[k], name) for name in self.subclasses for k in range(name.count(".") + 1)
        ]
        uses = Counter(tail for tail, _ in tails)
        return {tail: name for tail, name in tails if uses[tail] == 1} | {n: n for n in self.subclasses}

    def find_class(self, name: str, place: Location) -> str:
        if (spelling := closest_spelling(name, self.spellings)) is None:
            raise PrmkbError(f"there is no class {name!r}", place, suggest(name, self.subclasses, "classes"))
        return self.spellings[spelling]

    def follow(self, cls: str, route: str) -> list[Slot]:
        """Return the slots that a route such as `rack.room` follows from a class."""
        slots = []
        for name in filter(None, route.split(".")):
            slots.append(self.slots[cls, name])
            cls = slots[-1].target
        return slots


def declared_classes(
    classes: NamedRows, lineage: NamedRows, slots: NamedRows, parameters: NamedRows, aggregated: NamedRows
) -> DeclaredClasses:
    is_interface = dict(classes.cells("class", "interface"))
    subclasses, members = defaultdict(list), defaultdict(list)
    for ancestor, cls in sorted(lineage.cells("ancestor", "class")):
        subclasses[ancestor].append((cls, is_interface[cls]))
    for cls, name in slots.cells("class", "slot"):
        members[cls].append((name, "slot"))
    for cls, name in parameters.cells("class", "name"):
        members[cls].append((name, "parameter"))
    return DeclaredClasses(
        family=dict(classes.cells("class", "family")),
        subclasses=dict(subclasses),
        members=dict(members),
        dates=frozenset(
            (cls, name) for cls, name, kind in parameters.cells("class", "name", "kind") if kind == "date"
        ),
        aggregated=frozenset(aggregated.cells("class", "name")),
        slots={
            (row["class"], row["slot"]): Slot(row["slot"], row["target"], row["multiple"], row["inverse"])
            for row in slots.records()
        },
    )
