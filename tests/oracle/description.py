"""A relational model and its instances as plain records, for both the writers and the enumeration."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

# O3PRM formulas, each beside its meaning. All lie in [0, 1] for 0 <= p <= 1 and n >= 1.
FORMULAS = {
    "p": lambda p, n: p,
    "1 - p^n": lambda p, n: 1 - p**n,
    "exp(-p * n)": lambda p, n: math.exp(-p * n),
    "sqrt(p) / (n + 1)": lambda p, n: math.sqrt(p) / (n + 1),
    "pow(ln(1 + p), 1 / n)": lambda p, n: math.log(1 + p) ** (1 / n),
}


@dataclass(frozen=True)
class Type:
    name: str
    labels: tuple[str, ...]
    values: tuple[float, ...] = ()  # numeric types: the number that each label stands for
    bounds: tuple[float, ...] = ()  # real types: the ends of the intervals
    parent: "Type | None" = None
    upward: tuple[int, ...] = ()  # subtypes: each label's position in the parent

    @property
    def lineage(self):
        return [self, *self.parent.lineage] if self.parent else [self]


BOOLEAN = Type("boolean", ("false", "true"))


def int_type(name, low, high):
    values = tuple(range(low, high + 1))
    return Type(name, tuple(map(str, values)), values)


def real_type(name, *bounds):
    labels = [f"[{low};{high}{']' if high == bounds[-1] else '['}" for low, high in pairwise(bounds)]
    return Type(name, tuple(labels), tuple((low + high) / 2 for low, high in pairwise(bounds)), bounds)


@dataclass(frozen=True)
class Parent:
    """An attribute at the end of a chain of slots, read at `type`."""

    chain: tuple[str, ...]
    attribute: str
    type: Type
    cast: bool  # whether the type is written out


@dataclass(frozen=True)
class Rule:
    """A distribution. With a formula f it is (1 - f) * probs + f * other_probs."""

    labels: tuple[str, ...]  # one for each parent, or "*"
    probs: list[float]
    formula: str | None = None
    other_probs: list[float] | None = None


@dataclass(frozen=True)
class Table:
    parents: list[Parent]
    rules: list[Rule]  # the last match wins
    raw: bool  # if so, there is one rule for each combination, the last parent varying fastest


@dataclass(frozen=True)
class Aggregate:
    function: str
    inputs: list[Parent]
    label: str | None


@dataclass(frozen=True)
class Slot:
    target: "Class"
    multiple: bool


@dataclass(eq=False)
class Class:
    """A class or an interface, with the members that it declares itself."""

    name: str
    is_interface: bool = False
    base: "Class | None" = None
    interface: "Class | None" = None
    slots: dict[str, Slot] = field(default_factory=dict)
    defaults: dict[str, float] = field(default_factory=dict)
    types: dict[str, Type] = field(default_factory=dict)
    # Of several tables, the first whose parents all exist applies.
    definitions: dict[str, list[Table] | Aggregate] = field(default_factory=dict)

    def all(self, kind):
        """Return the `slots`, `defaults`, `types` or `definitions`, inherited ones included."""
        return (self.base.all(kind) if self.base else {}) | getattr(self, kind)

    def is_a(self, other):
        return other in (self, self.interface) or (self.base is not None and self.base.is_a(other))


@dataclass(eq=False)
class Instance:
    id: str
    of: Class
    links: dict[str, list["Instance"]]
    parameters: dict[str, float]

    def follow(self, chain):
        """Return the distinct instances at the end of a chain of slots."""
        reached = [self]
        for slot in chain:
            reached = list(dict.fromkeys(target for source in reached for target in source.links[slot]))
        return reached


@dataclass(frozen=True)
class Model:
    types: list[Type]
    classes: list[Class]
    instances: list[Instance]
    is_system: bool  # whether the instances are written as an O3PRM system, or as tables

    def name(self, instance, attribute):
        owner = instance.id if self.is_system else f"{instance.of.name}[{instance.id}]"
        return f"{owner}.{attribute}"
