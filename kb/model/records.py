"""A model after reading: names resolved, inheritance flattened, everything checked.

Every name of a type, class or interface is its full one. Each class lists all of its members,
inherited ones included, so nothing downstream knows about overloading or imports.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np
from numpy.typing import NDArray

from prmkb.base.frozen import frozen
from prmkb.errors import Location

if TYPE_CHECKING:
    from prmkb.model.effects import Additive

Formula = str
"""Arithmetic over a class's parameters, as postfix tokens joined by spaces: `1.0 $p -`. A linked
instance's parameter is `$slot.p`."""

Function = Literal["exists", "forall", "count", "sum", "min", "max", "median", "amplitude", "xor", "atleast"]

Columns = Mapping[str, NDArray[Any]]
"""A table as equally long arrays. Text has dtype object."""


@frozen
class Type:
    name: str
    labels: tuple[str, ...]
    kind: Literal["labels", "int", "real", "normal", "poisson"] = "labels"
    bounds: tuple[float, ...] = ()
    """For a `real` type, the sorted ends of its intervals, one more than there are labels."""
    parent: str | None = None
    parent_states: tuple[int, ...] = ()
    """For each label of a subtype, the position of the parent's label that it stands for."""
    bins: tuple[tuple[float, float], ...] = ()
    """For each label that stands for numbers, the least and the greatest. Bins do not overlap."""
    display_labels: tuple[str, ...] = ()
    """If any, for each label the text that a network editor shows instead, or ''."""

    @property
    def intervals(self) -> tuple[tuple[float, float], ...]:
        """The two ends of each state, if it stands for numbers. An end that two share is in the higher."""
        return self.bins or tuple(pairwise(self.bounds))

    @property
    def is_numeric(self) -> bool:
        """Whether it is that of a `Numeric` attribute, whose states are the rows of a density."""
        return self.kind in ("normal", "poisson")


@frozen
class Chain:
    """A parent or an aggregate's input: follow `slots`, then read `attribute` as a `type`."""

    slots: tuple[str, ...]
    attribute: str
    type: str
    """The type of the variable reached, or an ancestor of it."""
    previous: bool = False
    """Whether it is read at the step before."""

    def __str__(self) -> str:
        text = ".".join((*self.slots, self.attribute)) if self.slots else self.attribute
        return f"prev.{text}" if self.previous else text


class Definition:
    """How an attribute depends on its parents: what every kind of attribute has, with the usual answers.

    `Table`, `Aggregate` and `Noisy` are the kinds that are stored and solved. Every other kind is a
    `Kind` of `kinds.py`, and is rewritten into those three before the model is stored.
    """

    parents: tuple[Chain, ...]
    reads_sets: ClassVar[bool] = False
    """Whether each parent stands for the set of variables that it reaches, which may be empty. Otherwise each
    is one variable, and the definition applies only where all of them exist."""
    formulas: tuple[Formula, ...] = ()
    """One for each of its numbers, row by row, if any of them depends on a parameter; otherwise none."""
    unknown: bool = False
    """Whether its numbers are still to be learned."""
    per: tuple[str, ...] | None = None
    """If instances learn versions of their own, the slots that lead to the one whose version applies."""

    @property
    def is_plain_table(self) -> bool:
        """Whether it is a table without formulas, to which structure learning may add parents."""
        return False

    def stored(self) -> "StoredDefinition":
        """Return the definition in the form in which it is stored."""
        raise NotImplementedError(f"{type(self).__name__} is rewritten, and not stored")

    def summary(self) -> str:
        """Return how a diagram shows the definition after an attribute's type: `← a, b` or `= max(a, b)`."""
        return f"← {self._parent_names()}"

    def _parent_names(self) -> str:
        return ", ".join(map(str, self.parents))


@frozen(eq=False)
class Table(Definition):
    """A conditional probability table."""

    parents: tuple[Chain, ...]
    probs: NDArray[np.float64]
    """P(state | parents) at the class's default parameters, one row per combination of parent states
    (the last parent varies fastest) and one column per state. Rows sum to one."""
    formulas: tuple[Formula, ...] = ()
    unknown: bool = False
    """Whether the table is still to be learned. Then `probs` are a uniform placeholder."""
    per: tuple[str, ...] | None = None

    @property
    def is_plain_table(self) -> bool:
        return not self.formulas

    def stored(self) -> "StoredDefinition":
        return StoredDefinition(
            self.parents, self.probs, formulas=self.formulas, unknown=self.unknown, per=self.per
        )


@frozen
class Aggregate(Definition):
    """A deterministic function of the set of variables that `parents` reach, all read as one type."""

    parents: tuple[Chain, ...]
    function: Function
    state: int | None = None
    """The position of the input label that `exists`, `forall` and `count` look for. `xor` and `atleast` look
    for true, and for `atleast` this is how many inputs must be."""
    reads_sets = True

    def stored(self) -> "StoredDefinition":
        return StoredDefinition(self.parents, np.zeros((0, 0)), function=self.function, state=self.state)

    def summary(self) -> str:
        return f"= {self.function}({self._parent_names()})"


@frozen(eq=False)
class Noisy(Definition):
    """A noisy-MAX: each input, and the leak, draws a state of the attribute, and the strongest wins.

    The inputs of a parent are the set of variables that it reaches. A noisy-OR is the case of two states.
    """

    parents: tuple[Chain, ...]
    probs: NDArray[np.float64]
    """What is drawn: a row for each state of the first parent, then of the next, and last for the leak."""
    formulas: tuple[Formula, ...] = ()
    strongest_first: bool = False
    """Whether the attribute's states run from the strongest to "no effect", instead of the other way."""
    reads_sets = True

    @property
    def function(self) -> str:
        return "noisy_min" if self.strongest_first else "noisy_max"

    def stored(self) -> "StoredDefinition":
        return StoredDefinition(self.parents, self.probs, function=self.function, formulas=self.formulas)

    def summary(self) -> str:
        return f"= noisy({self._parent_names()})"


DensityFamily = Literal["normal", "poisson"]


@frozen(eq=False)
class Density:
    """The distribution of a number, for each combination of some parents' states. `densities.py` has the
    formulas."""

    family: DensityFamily
    numbers: tuple[str, ...]
    """The numbers in which it is linear, as paths such as `load` or `engine.age`. One such as `region=north`
    is 1 where the finding on that path has the label, and 0 where it has another."""
    rows: NDArray[np.float64]
    """For each combination: the mean or the rate, a slope for each number, an effect for each number's being
    blank (NaN if none is written), and for a normal the standard deviation."""

    @property
    def paths(self) -> list[str]:
        """The path that each of the numbers reads."""
        return [number.partition("=")[0] for number in self.numbers]

    @property
    def inputs(self) -> list[str]:
        """The numbers as a model lists them."""
        spelt = (f"given {number.partition('=')[0]}" if "=" in number else number for number in self.numbers)
        return list(dict.fromkeys(spelt))

    @property
    def content(self) -> tuple[str, tuple[str, ...], bytes]:
        return self.family, self.numbers, self.rows.tobytes()


@frozen(eq=False)
class Numeric(Definition):
    """An attribute whose value is a number. It is stored as a variable that says which row of its density
    applies, so a measurement is a likelihood on that variable."""

    parents: tuple[Chain, ...]
    density: Density
    unknown: bool = False

    def stored(self) -> "StoredDefinition":
        rows = np.eye(len(self.density.rows))
        return StoredDefinition(self.parents, rows, unknown=self.unknown, density=self.density)

    def summary(self) -> str:
        return f"= {self.density.family}({', '.join([*map(str, self.parents), *self.density.inputs])})"


@frozen(eq=False)
class StoredDefinition:
    """A table, an aggregate or a noisy-MAX in the one form that the stored tables have for all three."""

    parents: tuple[Chain, ...]
    probs: NDArray[np.float64]
    """The rows of a table or of a noisy-MAX. An aggregate has none."""
    function: str | None = None
    """The function of an aggregate, or `noisy_max` or `noisy_min`. A table has none."""
    state: int | None = None
    formulas: tuple[Formula, ...] = ()
    unknown: bool = False
    per: tuple[str, ...] | None = None
    density: Density | None = None

    def as_table(self) -> Table:
        return Table(self.parents, self.probs, self.formulas, self.unknown, self.per)

    def restored(self) -> Definition:
        """Return the definition that is stored in this form."""
        if self.density:
            return Numeric(self.parents, self.density, self.unknown)
        if self.function is None:
            return self.as_table()
        if self.function in ("noisy_max", "noisy_min"):
            strongest_first = self.function == "noisy_min"
            return Noisy(self.parents, self.probs, self.formulas, strongest_first)
        return Aggregate(self.parents, cast(Function, self.function), self.state)


@frozen
class Attribute:
    name: str
    type: str
    definitions: tuple[Definition, ...]
    """The first whose single chains can all be followed applies. None in an interface, or where only
    factors weigh the attribute."""
    place: Location
    """Where it is declared. A subclass that inherits the attribute has the very same object here."""
    initially: tuple[Table, ...] = ()
    """If any, these stand in for `definitions` at an instance's first step. They read no earlier step."""
    static: bool = False
    """Whether it has one value for all time. This matters only in a temporal model."""
    decision: bool = False
    """Whether it is chosen, knowing its parents. Then its tables are a uniform placeholder."""
    additive: "Additive | None" = None
    """The effects of a `logistic` or an `ordinal` attribute, from which its `definitions` follow."""

    @property
    def number_keyword(self) -> str | None:
        """What stands in place of a type if it is numeric: `real` or `int`."""
        if self.definitions and isinstance(first := self.definitions[0], Numeric):
            return "real" if first.density.family == "normal" else "int"
        return None

    @property
    def all_definitions(self) -> tuple[Definition, ...]:
        """The definitions for the later steps and then for the first, which is the order of their numbers."""
        return (*self.definitions, *self.initially)


@frozen(eq=False)
class Parfactor:
    """Undirected weights over local attributes and single chains. Without a needed slot it is left out."""

    name: str
    scope: tuple[Chain, ...]
    weights: NDArray[np.float64]
    """Finite and not negative; flat, with the last of `scope` varying fastest."""
    place: Location
    unknown: bool = False
    """Whether it is still to be learned. Then `weights` are a placeholder of ones."""


@frozen
class Slot:
    name: str
    target: str
    multiple: bool
    inverse: str | None = None
    """The slot of `target` from which this one is filled."""


def end_of(cls: str, slots: Sequence[Slot]) -> str:
    """Return the class that some slots lead to from `cls`."""
    return slots[-1].target if slots else cls


Statistic = Literal["min", "max", "mean", "sum", "count", "share"]


@frozen
class CutOff:
    """A row counts if its number `dated` is less than the owner's number `before`. Both are chains of single
    slots that end in a number, such as `race.date`."""

    dated: str
    before: str


@frozen
class NumberAggregate:
    """A function of what is given for the instances that some `slots` lead to. It skips blanks."""

    function: Statistic
    slots: tuple[str, ...]
    source: str | None = None
    """The number or the attribute that is read. A count of the instances has none."""
    label: str | None = None
    """The label that `count` or `share` looks for."""
    cut_off: CutOff | None = None

    @property
    def chain(self) -> str:
        return ".".join(filter(None, [*self.slots, self.source]))

    def text(self, spelt: Callable[[str], str] = str) -> str:
        sought = "" if self.label is None else f", {spelt(self.label)}"
        condition = f" if {self.cut_off.dated} before {self.cut_off.before}" if self.cut_off else ""
        return f"{self.function}({self.chain}{sought}){condition}"


@frozen
class Parameter:
    name: str
    kind: Literal["int", "real", "date"]
    """The number of a date is its days since 1970."""
    default: float | None
    """A parameter without a default may be blank."""
    aggregate: NumberAggregate | None = None


FAULT_TREE = "FaultTree"
"""In a class that implements an interface of this name, a cause in a cut set is always an event that
occurs."""


@frozen
class Class:
    """A class or an interface. Members are in order of declaration, inherited ones first."""

    name: str
    attributes: tuple[Attribute, ...]
    slots: tuple[Slot, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    interface: bool = False
    parent: str | None = None
    ancestors: tuple[str, ...] = ()
    """Every class and interface that it extends or implements, directly or not."""
    factors: tuple[Parfactor, ...] = ()
    linked: tuple[Parameter, ...] = ()
    """The parameters of other instances that its formulas read, named like `pump.wear`, each with the
    default of the slot's declared class."""

    @property
    def member_names(self) -> set[str]:
        kinds = (self.attributes, self.slots, self.parameters, self.factors)
        return {member.name for members in kinds for member in members}


@frozen(eq=False)
class System:
    """The instances that a model file declares, with arrays expanded: `ps[0]` is an id."""

    name: str
    path: str
    instances: Columns
    """(class, id, line), in order of declaration."""
    links: Columns
    """(class, id, slot, target_class, target_id, line)"""
    parameters: Columns
    """(class, id, name, value, line), where value is a float."""


@frozen
class SavedFinding:
    """The evidence that a network file holds on one of its variables."""

    name: str
    likelihoods: tuple[float, ...]
    """A likelihood for each state."""
    place: Location


@frozen(eq=False)
class Model:
    types: Mapping[str, Type]
    classes: Mapping[str, Class] = field(default_factory=dict)
    system: System | None = None
    """The system to load, if the file has one."""
    plain_class: str | None = None
    """The class that answers as a plain network while there are no instances."""
    display_names: Mapping[str, str] = field(default_factory=dict)
    """For variables of a flat network, by name: the text that a network editor shows instead."""
    findings: tuple[SavedFinding, ...] = ()
    """The findings that a flat network was saved with. They are stored as evidence, apart from the model."""

    @property
    def temporal(self) -> bool:
        """Whether anything is read at the step before."""
        classes = self.classes.values()
        scopes = [d.parents for cls in classes for a in cls.attributes for d in a.definitions]
        scopes += [factor.scope for cls in classes for factor in cls.factors]
        return any(chain.previous for scope in scopes for chain in scope)

    def subclasses(self, name: str) -> list[Class]:
        """Return a class or an interface, and all that extend or implement it."""
        return [cls for cls in self.classes.values() if name in (cls.name, *cls.ancestors)]

    def reached(self, start: Class, slots: Iterable[str]) -> Class:
        """Return the class or the interface to which some slots lead, one after another."""
        for name in slots:
            start = self.classes[next(slot.target for slot in start.slots if slot.name == name)]
        return start

    def declarable(self, type_: Type) -> Type:
        """Return a type under a name that no class and no different type of the model has."""
        while self.types.get(type_.name, type_) != type_ or type_.name in self.classes:
            type_ = replace(type_, name=f"{type_.name}_")
        return type_
