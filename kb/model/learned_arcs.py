"""The parents that structure learning adds to attributes, and how to put them into a model or take them out.

The *written* model is the user's own, without them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from prmkb.model.records import Aggregate, Attribute, Chain, Class, Function, Model, Slot, Table, Type

TALLY = Type("up_to_three", ("0", "1", "2", "3"), "int")
"""The type of a learned `count`."""


def route_of(model: Model, cls: str, names: Sequence[str]) -> tuple[Slot, ...]:
    """Return the slots that these names follow, starting from class `cls`."""
    slots: list[Slot] = []
    for name in names:
        owner = model.classes[slots[-1].target if slots else cls]
        slots.append(next(slot for slot in owner.slots if slot.name == name))
    return tuple(slots)


def member_names(cls: Class) -> set[str]:
    return {
        each.name for members in (cls.attributes, cls.slots, cls.parameters, cls.factors) for each in members
    }


@dataclass(frozen=True)
class Parent:
    """A possible parent: the attribute at the end of a `route` of slots, or an aggregate `function` of it.

    The first slot may be an inverse that the written model lacks.
    """

    route: tuple[Slot, ...]
    attribute: str
    type: str
    previous: bool = False
    function: Function | None = None
    state: int | None = None

    @property
    def chain(self) -> Chain:
        return Chain(tuple(slot.name for slot in self.route), self.attribute, self.type, self.previous)

    @property
    def aggregate(self) -> Aggregate:
        assert self.function
        return Aggregate((self.chain,), self.function, self.state)

    @property
    def is_afar(self) -> bool:
        """Whether it is one variable of another instance."""
        return bool(self.route) and not self.function

    def result(self, types: Mapping[str, Type]) -> Type:
        """Return the type that the child sees: the aggregate's result, or else the attribute's own."""
        return (
            TALLY
            if self.function == "count"
            else types["boolean" if self.function == "exists" else self.type]
        )

    def text(self, types: Mapping[str, Type]) -> str:
        sought = "" if self.state is None else f", {types[self.type].labels[self.state]}"
        return f"{self.function}({self.chain}{sought})" if self.function else str(self.chain)


@dataclass(frozen=True)
class Arc:
    """A parent that was learned."""

    parent: Parent
    unset: bool
    """Whether some instance lacks a slot of its route."""
    gain: float = field(compare=False)
    """What the score would lose without it."""
    undecided: bool = field(default=False, compare=False)
    """Whether the data could not tell its direction."""


@dataclass(frozen=True)
class Family:
    """The learned parents of one attribute, in the class that declares it and those that inherit it."""

    cls: str
    attribute: str
    classes: tuple[str, ...]
    arcs: tuple[Arc, ...]
    per: Arc | None = None
    """Its route leads to the instances that get tables of their own."""

    def chains(self, written: Model) -> list[Chain]:
        """Return the parent that each arc adds. An aggregate becomes an attribute of the class."""
        return [
            Chain(
                (), self._name(arc.parent, written), _declared(arc.parent.result(written.types), written).name
            )
            if arc.parent.function
            else arc.parent.chain
            for arc in self.arcs
        ]

    def _name(self, parent: Parent, written: Model) -> str:
        label = "" if parent.state is None else written.types[parent.type].labels[parent.state]
        label = label if label.isascii() and label.isalnum() else str(parent.state or "")
        name = "_".join(filter(None, [parent.function, *parent.chain.slots, parent.attribute, label]))
        taken = {each for cls in _below(written, self.cls) for each in member_names(cls)}
        while name in taken:
            name += "_"
        return name


def _declared(kind: Type, written: Model) -> Type:
    """Return the type under a name that no different type or class of the model has."""
    while written.types.get(kind.name, kind) != kind or kind.name in written.classes:
        kind = replace(kind, name=f"{kind.name}_")
    return kind


def _below(model: Model, name: str) -> list[Class]:
    """Return a class and its subclasses."""
    return [cls for cls in model.classes.values() if name in (cls.name, *cls.ancestors)]


def extended(written: Model, families: Sequence[Family]) -> Model:
    """Return the model with the learned parents, and the aggregates and inverse slots that those need."""
    types, classes = dict(written.types), dict(written.classes)
    for family in families:
        chains = family.chains(written)
        old = next(each for each in classes[family.cls].attributes if each.name == family.attribute)
        aggregates, slots = [], []
        for arc, chain in zip(family.arcs, chains, strict=True):
            if arc.parent.function:
                types[chain.type] = _declared(arc.parent.result(written.types), written)
                tables = (arc.parent.aggregate,)
                aggregates.append(
                    Attribute(chain.attribute, chain.type, tables, old.place, static=old.static)
                )
                slots.append(arc.parent.route[0])
        new = _with_parents(old, family, chains, types)
        for cls in _below(written, family.cls):
            cls = classes[cls.name]
            own = [new if a.name == new.name and cls.name in family.classes else a for a in cls.attributes]
            have = member_names(cls)
            classes[cls.name] = replace(
                cls,
                attributes=(*own, *(each for each in aggregates if each.name not in have)),
                slots=(*cls.slots, *dict.fromkeys(slot for slot in slots if slot.name not in have)),
            )
    return replace(written, types=types, classes=classes)


def _with_parents(
    old: Attribute, family: Family, chains: list[Chain], types: Mapping[str, Type]
) -> Attribute:
    """Give an attribute's tables the new parents, repeating their rows.

    A table applies only where all its slots are set. So each becomes several: one for every set of new routes
    that the data may leave unset, and a last one that needs none of them.
    """
    arcs = dict(zip(chains, family.arcs, strict=True))
    per = family.per.parent.chain.slots if family.per else None

    def alternatives(tables: Sequence[object], chains: list[Chain]) -> tuple[Table, ...]:
        found: list[Table] = []
        for table in tables:
            assert isinstance(table, Table)
            needed = {chain.slots for chain in table.parents}
            afar = {
                c.slots for c in chains if not any(each[: len(c.slots)] == c.slots for each in {(), *needed})
            }
            unset = sorted({chain.slots for chain in chains if chain.slots in afar and arcs[chain].unset})
            lacks = [set(some) for k in range(len(unset) + 1) for some in combinations(unset, k)]
            # Where a route is unset, so is every longer one.
            lacks = [some for some in lacks if all(r in some for r in afar for s in some if r[: len(s)] == s)]
            for lacking in lacks + [afar] * (afar not in lacks):
                more = [
                    chain for chain in chains if chain.slots not in lacking and chain not in table.parents
                ]
                rows = math.prod(len(types[chain.type].labels) for chain in more)
                probs = np.repeat(table.probs, rows, axis=0)
                found.append(
                    replace(
                        table,
                        parents=(*table.parents, *more),
                        probs=probs,
                        per=table.per if per is None else per,
                    )
                )
        return tuple(found)

    now = [chain for chain in chains if not chain.previous]
    first = old.initially or old.definitions * (len(now) < len(chains))
    return replace(old, definitions=alternatives(old.definitions, chains), initially=alternatives(first, now))


def stripped(
    model: Model, families: Sequence[Family], written: Sequence[Attribute], added: Mapping[str, Sequence[str]]
) -> Model:
    """Undo `extended`, given each family's attribute as it was, and by class the names of what was added."""
    old = {
        (cls, family.attribute): each
        for family, each in zip(families, written, strict=True)
        for cls in family.classes
    }
    classes = {
        name: replace(
            cls,
            attributes=tuple(
                old.get((name, a.name), a) for a in cls.attributes if a.name not in added.get(name, ())
            ),
            slots=tuple(slot for slot in cls.slots if slot.name not in added.get(name, ())),
        )
        for name, cls in model.classes.items()
    }
    types = {name: kind for name, kind in model.types.items() if name not in added.get("", ())}
    return replace(model, types=types, classes=classes)
