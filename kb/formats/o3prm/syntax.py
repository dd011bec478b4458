"""What an O3PRM file says, as written: no name is resolved yet."""

from typing import Literal, NamedTuple

from prmkb.errors import Place


class Import(NamedTuple):
    module: str
    place: Place


class Domain(NamedTuple):
    """`labels(...)`, `int(...)` or `real(...)`."""

    kind: str
    items: list[str]


class Extension(NamedTuple):
    """`extends parent (label: parent_label, ...)`."""

    parent: str
    pairs: list[tuple[str, str]]


class Type(NamedTuple):
    name: str
    values: Domain | Extension
    place: Place


class Chain(NamedTuple):
    names: list[str]
    cast: str | None
    place: Place

    def __str__(self) -> str:
        cast = f"({self.cast})" if self.cast else ""
        return ".".join([*self.names[:-1], cast + self.names[-1]])


class Quoted(NamedTuple):
    """A formula, without its quotes."""

    text: str
    place: Place


class Rule(NamedTuple):
    labels: list[str]
    values: list[float | Quoted]
    place: Place


class Table(NamedTuple):
    """Either `raw` or `rules` is empty."""

    parents: list[Chain]
    raw: list[float | Quoted]
    rules: list[Rule]
    place: Place


class Attribute(NamedTuple):
    name: str
    type: str | Domain
    tables: list[Table]
    initially: list[Table]
    place: Place
    static: bool = False


class Aggregate(NamedTuple):
    name: str
    type: str
    function: str
    inputs: list[Chain]
    label: str | None
    place: Place
    static: bool = False


class Cause(NamedTuple):
    """`chain: strength`"""

    chain: Chain
    strength: float | Quoted


class NoisyOr(NamedTuple):
    name: str
    type: str
    causes: list[Cause]
    leak: float | Quoted
    place: Place
    static: bool = False


class NoisyMax(NamedTuple):
    """Each of `effects` has one parent. `leak` is empty if there is none."""

    name: str
    type: str
    effects: list[Table]
    leak: list[float | Quoted]
    strongest_first: bool
    place: Place
    static: bool = False


class Factor(NamedTuple):
    name: str
    table: Table
    place: Place


class Reference(NamedTuple):
    """`Target name;`: a slot, or an attribute without a table if `Target` turns out to be a type."""

    name: str
    target: str
    multiple: bool
    inverse: str | None
    place: Place


class Parameter(NamedTuple):
    name: str
    kind: Literal["int", "real"]
    default: str
    place: Place


Variable = Attribute | Aggregate | NoisyOr | NoisyMax
Member = Variable | Factor | Reference | Parameter


class Class(NamedTuple):
    name: str
    interface: bool
    parent: str | None
    implements: list[str]
    members: list[Member]
    place: Place


class Instance(NamedTuple):
    """One instance, or an array if it has a `size`."""

    name: str
    class_name: str
    size: int | None
    arguments: list[tuple[str, str]]
    place: Place


class Selection(NamedTuple):
    """`name`, or `name[element]`."""

    name: str
    element: int | None

    def __str__(self) -> str:
        return self.name if self.element is None else f"{self.name}[{self.element}]"


class Assignment(NamedTuple):
    """`source.slot = target;`, or with `+=` if it `adds`."""

    source: Selection
    slot: str
    adds: bool
    target: Selection
    place: Place


class System(NamedTuple):
    name: str
    statements: list[Instance | Assignment]
    place: Place


Declaration = Type | Class | System


class File(NamedTuple):
    imports: list[Import]
    declarations: list[Declaration]
