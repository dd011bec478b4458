"""The attributes that can gain parents, and the parents that each could gain."""

from collections import deque
from collections.abc import Iterator
from functools import cache

from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.learning.structure.derived import read_by_rules
from prmkb.model.aggregate_functions import Combiner
from prmkb.model.learned_arcs import Parent, route_of
from prmkb.model.records import Aggregate, Attribute, Chain, Class, Model, Slot, Type, end_of
from prmkb.model.types import has_numbers
from prmkb.store.snapshot import Snapshot

Declaration = tuple[str, str]
"""A declaration: the class that wrote it, and the attribute's name."""

MAX_SLOTS = 3
"""The most slots in a chain of single ones."""
MAX_PER_SLOTS = 2
"""The most slots that lead to instances which each get a table, or an effect, of their own."""
MAX_SOUGHT = 6
"""An aggregate looks for a label only in a type that has no more than these."""


@frozen
class Child:
    """An attribute that may gain parents."""

    node: Declaration
    attribute: Attribute
    classes: tuple[str, ...]
    """The classes that use the declaration."""

    @property
    def written(self) -> tuple[Chain, ...]:
        """The parents of its first table."""
        return self.attribute.definitions[0].parents

    @property
    def chains(self) -> list[Chain]:
        """The parents of all its tables."""
        return chains_of(self.attribute)


def chains_of(attribute: Attribute) -> list[Chain]:
    tables = (*attribute.definitions, *attribute.initially)
    return list(dict.fromkeys(chain for table in tables for chain in table.parents))


class Schema:
    """The written model, as the search looks at it."""

    def __init__(self, model: Model, snapshot: Snapshot) -> None:
        catalog = snapshot.catalog
        self.model, self._catalog, self.is_temporal = model, catalog, catalog.temporal
        self.users: dict[Declaration, list[str]] = {}
        """For each declaration in a class, the classes that use it."""
        self.declared: dict[Declaration, Attribute] = {}
        for cls in model.classes.values():
            if cls.interface:
                continue
            for attribute in self._variables(cls.name):
                self.users.setdefault(node := self.node(cls.name, attribute.name), []).append(cls.name)
                self.declared.setdefault(node, attribute)
        arcs = ((self.node(*head), self.node(*read)) for head, read in read_by_rules(snapshot))
        self.rule_arcs = sorted({arc for arc in arcs if all(node in self.declared for node in arc)})
        """Each declaration that rules define, with each that they read."""

    def _variables(self, cls: str) -> list[Attribute]:
        """Return the attributes of a class, but not its utilities, which have no states."""
        return [a for a in self.model.classes[cls].attributes if a.name in self._catalog.attributes[cls]]

    def node(self, cls: str, name: str) -> Declaration:
        """Return the declaration that a class has, or inherits, for an attribute."""
        return self._catalog.attribute_declarer[self._catalog.attributes[cls][name]], name

    def below(self, cls: str) -> list[str]:
        """Return a class and its subclasses, without the interfaces."""
        return [name for name, interface in self._catalog.subclasses[cls] if not interface]

    def sources(self, cls: str, slots: tuple[Slot, ...], name: str) -> set[Declaration]:
        """Return the declarations that a chain may end in."""
        return {self.node(each, name) for each in self.below(end_of(cls, slots))}

    def children(self) -> list[Child]:
        return [
            Child(node, attribute, tuple(self.users[node]))
            for node, attribute in self.declared.items()
            if attribute.definitions
            and not attribute.decision
            and not attribute.additive
            and all(table.is_plain_table for table in attribute.all_definitions)
        ]

    def single_chains(self, cls: str, length: int = MAX_SLOTS) -> Iterator[tuple[Slot, ...]]:
        """Yield the chains of single slots from a class that use no slot twice, shortest first."""
        pending: deque[tuple[Slot, ...]] = deque([()])
        while pending:
            yield (slots := pending.popleft())
            if len(slots) == length:
                continue
            for slot in self.model.classes[end_of(cls, slots)].slots:
                if not slot.multiple and slot not in slots and not (slots and _undoes(slots[-1], slot)):
                    pending.append((*slots, slot))

    def parents(self, cls: str, static: bool, over_time: bool, mortal: bool) -> list[Parent]:
        """Return the possible parents for an attribute of a class: attributes along single slots, and
        aggregates along multiple ones.

        Where instances are `mortal`, or exist at only some steps, other instances offer only static
        attributes.
        """
        found = []
        for slots in self.single_chains(cls):
            for attribute in self._readable(cls, slots, static or (mortal and bool(slots))):
                found.append(Parent(slots, attribute.name, attribute.type))
                if over_time and not attribute.static:
                    found.append(Parent(slots, attribute.name, attribute.type, previous=True))
        written = {self._meaning(cls, each) for each in self.model.classes[cls].attributes}
        for slots in self.multiple_chains(self.model.classes[cls]):
            for attribute in self._readable(cls, slots, static or mortal):
                found += [each for each in self._aggregates(slots, attribute) if each not in written]
        return found

    def numbers(self, cls: str) -> list[str]:
        """Return the parameters of a class, and its static attributes whose findings are numbers."""
        types = self.model.types
        lasting = [a for a in self._variables(cls) if a.static or not self.is_temporal]
        measured = [a.name for a in lasting if has_numbers(types[a.type])]
        return [*(each.name for each in self.model.classes[cls].parameters), *measured]

    def static_attributes(self, cls: str) -> list[Attribute]:
        return self._readable(cls, (), only_static=True)

    def descendants(self, node: Declaration) -> set[Declaration]:
        """Return a declaration, and those that the written model makes depend on it."""
        arcs = [(source, head) for head, source in self.rule_arcs]
        for head, attribute in self.declared.items():
            for chain in chains_of(attribute):
                route = route_of(self.model, head[0], chain.slots)
                arcs += [(source, head) for source in self.sources(head[0], route, chain.attribute)]
        found = {node}
        while more := {head for source, head in arcs if source in found} - found:
            found |= more
        return found

    def _readable(self, cls: str, slots: tuple[Slot, ...], only_static: bool) -> list[Attribute]:
        attributes = [a for a in self._variables(end_of(cls, slots)) if not a.number_keyword]
        return [each for each in attributes if each.static or not (only_static and self.is_temporal)]

    def multiple_chains(self, cls: Class) -> Iterator[tuple[Slot, ...]]:
        for first in [*(slot for slot in cls.slots if slot.multiple), *self._new_inverses(cls)]:
            yield (first,)
            for second in self.model.classes[first.target].slots:
                if not second.multiple and not _undoes(first, second):
                    yield first, second

    def _new_inverses(self, cls: Class) -> Iterator[Slot]:
        """Yield the inverse of each slot that points at the class, unless the class has it."""
        have = {(slot.target, slot.inverse) for slot in cls.slots}
        taken = {name for each in self.below(cls.name) for name in self.model.classes[each].member_names}
        for source in self.model.classes.values():
            if source.interface:
                continue
            inherited = (
                {slot.name for slot in self.model.classes[source.parent].slots} if source.parent else set()
            )
            for slot in source.slots:
                name = f"{source.name.rpartition('.')[2]}_{slot.name}"
                is_new = slot.name not in inherited and (source.name, slot.name) not in have
                points_here = not slot.inverse and slot.target in (cls.name, *cls.ancestors)
                if is_new and points_here and name not in taken:
                    yield Slot(name, source.name, multiple=True, inverse=slot.name)

    def _aggregates(self, slots: tuple[Slot, ...], attribute: Attribute) -> Iterator[Parent]:
        kind = self.model.types[attribute.type]
        if len(kind.labels) <= MAX_SOUGHT:
            for state in range(len(kind.labels)):
                yield Parent(slots, attribute.name, kind.name, function="exists", state=state)
                yield Parent(slots, attribute.name, kind.name, function="count", state=state)
        is_ordered = len(kind.labels) == 2 or (kind.kind != "labels" and len(kind.labels) <= 5 * MAX_SOUGHT)
        if is_ordered and _has_median(kind):
            yield Parent(slots, attribute.name, kind.name, function="median")

    def _meaning(self, cls: str, attribute: Attribute) -> Parent | None:
        """Return the candidate that a written aggregate would make superfluous."""
        aggregate = attribute.definitions[0] if attribute.definitions else None
        if not isinstance(aggregate, Aggregate) or len(aggregate.parents) != 1:
            return None
        chain, function, state = aggregate.parents[0], aggregate.function, aggregate.state
        if function == "forall" and state is not None and len(self.model.types[chain.type].labels) == 2:
            function, state = "exists", 1 - state
        slots = route_of(self.model, cls, chain.slots)
        return Parent(slots, chain.attribute, chain.type, chain.previous, function, state)

    def as_parent(self, cls: str, chain: Chain) -> Parent:
        return Parent(route_of(self.model, cls, chain.slots), chain.attribute, chain.type, chain.previous)


@cache
def _has_median(kind: Type) -> bool:
    """Say whether a type has a median. One whose numbers have too many digits has none."""
    try:
        Combiner("median", None, kind, kind)
    except PrmkbError:
        return False
    return True


def _undoes(first: Slot, second: Slot) -> bool:
    """Say whether one slot is the inverse of the other."""
    return first.inverse == second.name or second.inverse == first.name
