"""A relational model and its instances as plain records, for both the writers and the oracle."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

PREV = "prev"
"""A chain that begins with this reads the step before."""
DERIVED = "derived"
"""The definition of an attribute that rules define."""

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
    cast: bool = False  # whether the type is written out

    @property
    def looks_back(self):
        return PREV in self.chain


class Measured(list):
    """A numeric attribute as its one table. Each label but the last is a value, and has its density."""

    def __init__(self, table, family, rows):
        super().__init__([table])
        self.family, self.rows = family, rows


class Chosen(list):
    """The one table of a static boolean without parents, where it is written as a rule with a probability."""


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
class Scored(Table):
    """A logistic or an ordinal attribute, in place of `rules`. Each effect has a number for each score."""

    link: str
    base: list[float]
    levels: list[list[list[float]]]  # for each parent and each of its states
    slope: list[float] | None  # of the parameter n
    curve: dict[float, list[float]]  # of the parameter p


@dataclass(frozen=True)
class Aggregate:
    function: str
    inputs: list[Parent]
    label: str | int | None = None  # the number, for `atleast`


@dataclass(frozen=True)
class Noisy:
    function: str
    causes: dict[Parent, np.ndarray]  # what each draws: a row for each of its states
    leak: np.ndarray


@dataclass(frozen=True)
class Decision:
    parents: list[Parent]


@dataclass(frozen=True)
class Weights:
    """A factor or a utility."""

    scope: list[Parent]
    numbers: np.ndarray


@dataclass(frozen=True)
class Slot:
    target: "Class"
    multiple: bool = False
    inverse: str | None = None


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
    # Of several tables, the first whose parents all exist applies. Without any, only factors weigh it.
    definitions: dict[str, list[Table] | Aggregate | Noisy | Decision | str] = field(default_factory=dict)
    initially: dict[str, Table | None] = field(default_factory=dict)
    factors: dict[str, Weights] = field(default_factory=dict)
    utilities: dict[str, Weights] = field(default_factory=dict)

    def all(self, kind):
        """Return one kind of member, such as the `slots`, inherited ones included."""
        return (self.base.all(kind) if self.base else {}) | getattr(self, kind)

    def is_a(self, other):
        return other in (self, self.interface) or (self.base is not None and self.base.is_a(other))


@dataclass(frozen=True)
class Life:
    first: int = 0
    last: float = math.inf

    def __contains__(self, step):
        return self.first <= step <= self.last

    def covers(self, other):
        return self.first <= other.first and other.last <= self.last


@dataclass(eq=False)
class Instance:
    id: str
    of: Class
    links: dict[str, list["Instance"]] = field(default_factory=dict)
    parameters: dict[str, float] = field(default_factory=dict)
    life: Life = field(default_factory=Life)
    properties: dict[str, int] = field(default_factory=dict)
    # By slot or parameter, and by step: the links or the value from then on. None is the default.
    changes: dict[str, dict[int, list["Instance"] | float | None]] = field(default_factory=dict)
    # By slot: each instance that it may hold, with its probability. Its `links` are any one world's.
    candidates: dict[str, dict["Instance", float]] = field(default_factory=dict)

    def at(self, name, step):
        """Return the links of a slot, or the value of a parameter, at a step. What is static has step 0."""
        changes = self.changes.get(name, {})
        if earlier := [each for each in changes if each <= (step or 0)]:
            return changes[max(earlier)]
        return self.links[name] if name in self.links else self.parameters.get(name)

    def follow(self, chain, step=None):
        """Return the distinct instances at the end of a chain of slots."""
        reached = [self]
        for slot in (slot for slot in chain if slot != PREV):
            reached = list(dict.fromkeys(target for source in reached for target in source.at(slot, step)))
        return reached


@dataclass(eq=False)
class Model:
    types: list[Type]
    classes: list[Class] = field(default_factory=list)
    instances: list[Instance] = field(default_factory=list)
    is_system: bool = False  # whether the instances are written as an O3PRM system, or as tables
    is_temporal: bool = False
    static: set[str] = field(default_factory=set)  # the names of the attributes that are static in time
    strata: list[list] = field(default_factory=list)  # of rules, as `datalog.py` has them
    taken: dict[str, int] = field(default_factory=dict)  # by variable, the state that a stored action set

    def is_static(self, attribute):
        return not self.is_temporal or attribute in self.static

    def name(self, instance, attribute, step=None):
        owner = instance.id if self.is_system else f"{instance.of.name}[{instance.id}]"
        return f"{owner}.{attribute}" + ("" if step is None or self.is_static(attribute) else f"@{step}")


def step_of(name):
    """Return 5 for `Machine[3].health@5`, and None for a static variable."""
    return int(name.partition("@")[2]) if "@" in name else None


def last_step(findings):
    return max((step_of(name) or 0 for name in findings), default=0)


def up_to(findings, step):
    """Return the findings that are static or no later than `step`. None sets no limit."""
    return {name: one for name, one in findings.items() if step is None or (step_of(name) or 0) <= step}
