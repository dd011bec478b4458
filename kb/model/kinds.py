"""Kinds of attribute that are rewritten into tables, aggregates and noisy-MAX before a model is stored.

A kind is written as a call, such as `boolean x = majority(a, b, c) { [0.9] };`. Nothing after the rewriting
knows of it: the solvers, `fit` and `export` meet only the definitions that it has become.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Self

from prmkb.base.arrays import Floats
from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError
from prmkb.model.records import Attribute, Chain, Definition, Model, Table, Type


@frozen(eq=False)
class Call:
    """What a model says of an attribute of some `Kind`, with its names resolved."""

    subject: str
    """The attribute as messages name it: `Room.alarm`."""
    type: Type
    inputs: tuple[Chain, ...]
    input_types: tuple[Type, ...]
    numbers: Floats
    """The numbers in braces. A list is one row. Rules give a row for each combination of the inputs' states,
    with the last input varying fastest. There are no rows if there are no braces, or for `{ ? }`."""
    unknown: bool
    """Whether the braces hold `?`."""
    place: Location

    def error(self, fault: str, hint: str) -> PrmkbError:
        """Return the error that says `Room.alarm <fault>`, at the line of the call."""
        return PrmkbError(f"{self.subject} {fault}", self.place, hint)


class Kind(Definition, ABC):
    """A definition that stands for others. `KINDS` in `registered_kinds.py` gives each its name in O3PRM."""

    @classmethod
    @abstractmethod
    def from_call(cls, call: Call) -> Self:
        """Check a call, and return the definition that it makes."""

    @abstractmethod
    def rewritten(self, rewriting: "Rewriting") -> Definition:
        """Return a definition with the same distribution. It may read attributes that `rewriting` adds."""


class Rewriting:
    """The rewriting of one attribute, which may add attributes to its class and types to the model."""

    def __init__(self, model: Model, attribute: Attribute, taken: set[str]) -> None:
        self.model, self.attribute = model, attribute
        self.added: list[Attribute] = []
        self._taken = taken

    def add(
        self, suffix: str, type_: Type, *definitions: Definition, initially: tuple[Table, ...] = ()
    ) -> Chain:
        """Add an attribute named like `alarm_SUFFIX`, and return the chain that reads it.

        Its type is declared if the model lacks it. It is static if the attribute that it serves is.
        """
        name = f"{self.attribute.name}_{suffix}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        type_ = self.model.declarable(type_)
        self.model = replace(self.model, types={**self.model.types, type_.name: type_})
        place, static = self.attribute.place, self.attribute.static
        self.added.append(Attribute(name, type_.name, definitions, place, initially, static=static))
        return Chain((), name, type_.name)


def rewritten(model: Model) -> Model:
    """Return the model with only the kinds of definition that are stored."""
    # A class has more ancestors than its parent, which thus comes first and rewrites what both have.
    for name in sorted(model.classes, key=lambda name: len(model.classes[name].ancestors)):
        while pending := [each for each in model.classes[name].attributes if _has_kind(each)]:
            model = _with_rewritten(model, name, pending[0])
    return model


def _has_kind(attribute: Attribute) -> bool:
    return any(isinstance(definition, Kind) for definition in attribute.definitions)


def _with_rewritten(model: Model, owner: str, old: Attribute) -> Model:
    """Rewrite an attribute in a class and wherever it is inherited. All subclasses inherit what is added."""
    family = model.subclasses(owner)
    rewriting = Rewriting(model, old, taken={name for cls in family for name in cls.member_names})
    kind = next(each for each in old.definitions if isinstance(each, Kind))
    definitions = tuple(kind.rewritten(rewriting) if each is kind else each for each in old.definitions)

    def in_subclass(attribute: Attribute) -> Attribute:
        if attribute.name == old.name and any(each is kind for each in attribute.definitions):
            return replace(attribute, definitions=definitions)
        return attribute

    classes = dict(model.classes)
    for cls in family:
        classes[cls.name] = replace(cls, attributes=(*map(in_subclass, cls.attributes), *rewriting.added))
    return replace(rewriting.model, classes=classes)
