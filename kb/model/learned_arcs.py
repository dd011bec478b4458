"""The parents that structure learning adds to attributes, and how to put them into a model or take them out.

The *written* model is the user's own, without them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from itertools import combinations
from typing import Literal

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.model.effects import Additive, Input, Link
from prmkb.model.records import (
    Aggregate,
    Attribute,
    Chain,
    Definition,
    Function,
    Model,
    NumberAggregate,
    Numeric,
    Parameter,
    Slot,
    Table,
    Type,
)

TALLY = Type("up_to_three", ("0", "1", "2", "3"), "int")
"""The type of a learned `count`."""

Route = tuple[str, ...]
"""The names of slots that are followed one after another."""


def route_of(model: Model, cls: str, names: Sequence[str]) -> tuple[Slot, ...]:
    """Return the slots that these names follow, starting from class `cls`."""
    slots: list[Slot] = []
    for name in names:
        owner = model.classes[slots[-1].target if slots else cls]
        slots.append(next(slot for slot in owner.slots if slot.name == name))
    return tuple(slots)


@frozen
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
        if self.function == "count":
            return TALLY
        return types["boolean" if self.function == "exists" else self.type]

    def text(self, types: Mapping[str, Type]) -> str:
        sought = "" if self.state is None else f", {types[self.type].labels[self.state]}"
        return f"{self.function}({self.chain}{sought})" if self.function else str(self.chain)


@frozen
class Arc:
    """A parent that was learned."""

    parent: Parent
    unset: bool
    """Whether some instance lacks a slot of its route."""
    gain: float = field(compare=False)
    """What the score would lose without it."""
    undecided: bool = field(default=False, compare=False)
    """Whether the data could not tell its direction."""


@frozen
class FixedInput:
    """An input that was learned and is no parent. An aggregate becomes a parameter of the class."""

    input: Input
    gain: float = field(default=0.0, compare=False)
    aggregate: NumberAggregate | None = None
    route: tuple[Slot, ...] = ()
    """The slots of the aggregate. One may be an inverse that the written model lacks."""

    @property
    def text(self) -> str:
        return self.aggregate.text() if self.aggregate else self.input.name


@frozen
class Family:
    """The learned parents of one attribute, in the class that declares it and those that inherit it."""

    cls: str
    attribute: str
    classes: tuple[str, ...]
    arcs: tuple[Arc, ...]
    per: Arc | None = None
    """Its route leads to the instances that get tables of their own."""
    link: Link | Literal["normal"] | None = None
    """If there is one, the attribute adds up effects: those of its parents, and those of the `fixed`
    inputs. With `normal` it is a numeric attribute that is linear in those."""
    fixed: tuple[FixedInput, ...] = ()

    def chains(self, written: Model) -> list[Chain]:
        """Return the parent that each arc adds. An aggregate becomes an attribute of the class."""
        return [self._chain(arc.parent, written) for arc in self.arcs]

    def _chain(self, parent: Parent, written: Model) -> Chain:
        if not parent.function:
            return parent.chain
        return Chain((), self._name(parent, written), written.declarable(parent.result(written.types)).name)

    def _name(self, parent: Parent, written: Model) -> str:
        label = "" if parent.state is None else written.types[parent.type].labels[parent.state]
        label = label if label.isascii() and label.isalnum() else str(parent.state or "")
        name = "_".join(filter(None, [parent.function, *parent.chain.slots, parent.attribute, label]))
        taken = {each for cls in written.subclasses(self.cls) for each in cls.member_names}
        while name in taken:
            name += "_"
        return name


def extended(written: Model, families: Sequence[Family]) -> Model:
    """Return the model with the learned parents, and the aggregates and inverse slots that those need."""
    types, classes = dict(written.types), dict(written.classes)
    for family in families:
        chains = family.chains(written)
        old = next(each for each in classes[family.cls].attributes if each.name == family.attribute)
        aggregates, slots = [], []
        for arc, chain in zip(family.arcs, chains, strict=True):
            if arc.parent.function:
                types[chain.type] = written.declarable(arc.parent.result(written.types))
                tables = (arc.parent.aggregate,)
                aggregates.append(
                    Attribute(chain.attribute, chain.type, tables, old.place, static=old.static)
                )
                slots.append(arc.parent.route[0])
        if family.link == "normal":
            new = _with_density(old, family, types)
        elif family.link:
            new = _with_effects(old, family, chains, types)
        else:
            new = _with_parents(old, family, chains, types)
        for cls in written.subclasses(family.cls):
            cls = classes[cls.name]
            own = [new if a.name == new.name and cls.name in family.classes else a for a in cls.attributes]
            have = cls.member_names
            classes[cls.name] = replace(
                cls,
                attributes=(*own, *(each for each in aggregates if each.name not in have)),
                slots=(*cls.slots, *dict.fromkeys(slot for slot in slots if slot.name not in have)),
            )
    model = replace(written, types=types, classes=classes)
    for family in families:
        for each in family.fixed:
            model = _with_aggregate(model, family.cls, each)
    return model


def _with_effects(
    old: Attribute, family: Family, chains: list[Chain], types: Mapping[str, Type]
) -> Attribute:
    assert family.link and family.link != "normal"
    variables = [
        Input("variable", chain, types[chain.type].labels) for chain in (*old.definitions[0].parents, *chains)
    ]
    additive = Additive(
        family.link, (*variables, *(each.input for each in family.fixed)), len(types[old.type].labels)
    )
    return replace(old, definitions=additive.tables(), additive=additive)


def _with_density(old: Attribute, family: Family, types: dict[str, Type]) -> Attribute:
    """Return a numeric attribute that reads the fixed inputs too. Its type is added to the `types`."""
    from prmkb.model.densities import flags_of, numeric_type, placeholder

    (written,) = old.definitions
    density = written.density if isinstance(written, Numeric) else placeholder("normal", (), 1)
    numbers = list(density.numbers)
    for each in (fixed.input for fixed in family.fixed):
        numbers += flags_of(each.name, each.labels) if each.kind == "given" else [each.name]
    kind = numeric_type(density.family, len(density.rows))
    types[kind.name] = kind
    density = placeholder(density.family, tuple(numbers), len(density.rows))
    return replace(old, type=kind.name, definitions=(Numeric(written.parents, density, unknown=True),))


def _with_aggregate(model: Model, owner: str, found: FixedInput) -> Model:
    """Add the parameter that an input reads, and any slot that it needs, unless the model has them."""
    if not found.aggregate:
        return model
    classes, parameter = dict(model.classes), Parameter(found.input.name, "real", None, found.aggregate)
    for cls in model.subclasses(owner):
        if parameter.name not in cls.member_names:
            classes[cls.name] = replace(cls, parameters=(*cls.parameters, parameter))
    for holder, slot in zip([owner, *(each.target for each in found.route)], found.route, strict=False):
        for cls in model.subclasses(holder):
            if slot.name not in cls.member_names:
                classes[cls.name] = replace(classes[cls.name], slots=(*classes[cls.name].slots, slot))
    return replace(model, classes=classes)


def _with_parents(
    old: Attribute, family: Family, chains: list[Chain], types: Mapping[str, Type]
) -> Attribute:
    """Give an attribute's tables the new parents, repeating their rows.

    A table applies only where all its slots are set. So each becomes several: one for every set of new routes
    that the data may leave unset, and a last one that needs none of them.
    """
    arcs = dict(zip(chains, family.arcs, strict=True))
    per = family.per.parent.chain.slots if family.per else None

    def alternatives(tables: Sequence[Definition], chains: list[Chain]) -> tuple[Table, ...]:
        found = []
        may_be_unset = {chain.slots for chain in chains if arcs[chain].unset}
        for table in tables:
            for lacking in _lacking_routes(table, chains, may_be_unset):
                more = [each for each in chains if each.slots not in lacking and each not in table.parents]
                rows = math.prod(len(types[chain.type].labels) for chain in more)
                probs = np.repeat(table.stored().probs, rows, axis=0)
                table_per = table.per if per is None else per
                found.append(Table((*table.parents, *more), probs, unknown=table.unknown, per=table_per))
        return tuple(found)

    now = [chain for chain in chains if not chain.previous]
    first: Sequence[Definition] = old.initially
    if not first and len(now) < len(chains):
        first = old.definitions
    return replace(old, definitions=alternatives(old.definitions, chains), initially=alternatives(first, now))


def _lacking_routes(table: Definition, chains: list[Chain], may_be_unset: set[Route]) -> list[set[Route]]:
    """Return the sets of the routes of `chains` that an instance may lack, though `table` applies to it.

    The smallest sets come first. The last has every route that the table itself does not follow.
    """
    followed = {(), *(chain.slots for chain in table.parents)}
    new = {chain.slots for chain in chains if not any(_starts(chain.slots, route) for route in followed)}
    unset = sorted(new & may_be_unset)
    subsets = [set(some) for size in range(len(unset) + 1) for some in combinations(unset, size)]
    # Where a route is unset, so is every longer one.
    possible = [
        some
        for some in subsets
        if all(long in some for long in new for short in some if _starts(short, long))
    ]
    return possible if new in possible else [*possible, new]


def _starts(short: Route, long: Route) -> bool:
    return long[: len(short)] == short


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
            parameters=tuple(each for each in cls.parameters if each.name not in added.get(name, ())),
        )
        for name, cls in model.classes.items()
    }
    types = {name: kind for name, kind in model.types.items() if name not in added.get("", ())}
    return replace(model, types=types, classes=classes)
