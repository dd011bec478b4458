"""What an O3PRM file says, as written: no name is resolved yet."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from prmkb.errors import Location
from prmkb.model.records import NumberAggregate


class Import(NamedTuple):
    module: str
    place: Location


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
    place: Location


class Chain(NamedTuple):
    names: list[str]
    cast: str | None
    place: Location

    def __str__(self) -> str:
        cast = f"({self.cast})" if self.cast else ""
        return ".".join([*self.names[:-1], cast + self.names[-1]])


def chains_in(written: object) -> Iterator[Chain]:
    """Yield the chains within any of these records, or within a list of them."""
    if isinstance(written, Chain):
        yield written
    elif isinstance(written, tuple | list):
        for part in written:
            yield from chains_in(part)


class Quoted(NamedTuple):
    """A formula, without its quotes."""

    text: str
    place: Location


class Rule(NamedTuple):
    labels: list[str]
    values: list[float | Quoted]
    place: Location


class Table(NamedTuple):
    """Either `raw` or `rules` is empty. In a table that is written `{ ? }`, both are."""

    parents: list[Chain]
    raw: list[float | Quoted]
    rules: list[Rule]
    place: Location
    per: str | None = None

    @property
    def unknown(self) -> bool:
        return not self.raw and not self.rules


class Attribute(NamedTuple):
    name: str
    type: str | Domain
    tables: list[Table]
    initially: list[Table]
    place: Location
    static: bool = False
    decision: bool = False


class Aggregate(NamedTuple):
    name: str
    type: str
    function: str
    inputs: list[Chain]
    label: str | None
    place: Location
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
    place: Location
    static: bool = False


class NoisyMax(NamedTuple):
    """Each of `effects` has one parent. `leak` is empty if there is none."""

    name: str
    type: str
    effects: list[Table]
    leak: list[float | Quoted]
    strongest_first: bool
    place: Location
    static: bool = False


class Call(NamedTuple):
    """`type name = function(inputs) { body };`, where the function is that of a registered kind."""

    name: str
    type: str
    function: str
    inputs: list[Chain]
    body: Table | None
    initially: list[Table]
    place: Location
    static: bool = False


class Input(NamedTuple):
    mark: Literal["given", "per"] | None
    chain: Chain
    by: Chain | None


class Line(NamedTuple):
    """`input = level: values;`. The input is `*` for the base, and the level `?` for a blank."""

    input: str
    level: str | None
    values: list[float | Quoted]
    place: Location


class Additive(NamedTuple):
    """`type name = logistic(inputs) { lines };`, which has no lines for `{ ? }`."""

    name: str
    type: str | Domain
    link: Literal["logistic", "ordinal"]
    inputs: list[Input]
    lines: list[Line]
    initially: list[Table]
    place: Location
    static: bool = False


class Numeric(NamedTuple):
    """`real name = normal(inputs) { body };` or `int name = poisson(inputs) { body };`."""

    name: str
    family: Literal["normal", "poisson"]
    inputs: list[Input]
    body: Table
    place: Location
    static: bool = False


class Factor(NamedTuple):
    name: str
    table: Table
    place: Location


class Reference(NamedTuple):
    """`Target name;`: a slot, or an attribute without a table if `Target` turns out to be a type."""

    name: str
    target: str
    multiple: bool
    inverse: str | None
    place: Location


class Parameter(NamedTuple):
    name: str
    kind: Literal["int", "real", "date"]
    default: str | None
    aggregate: NumberAggregate | None
    """Until it is resolved, its `slots` are the whole chain."""
    place: Location


Variable = Attribute | Aggregate | NoisyOr | NoisyMax | Additive | Call | Numeric
Member = Variable | Factor | Reference | Parameter


class Class(NamedTuple):
    name: str
    interface: bool
    parent: str | None
    implements: list[str]
    members: list[Member]
    place: Location


class Instance(NamedTuple):
    """One instance, or an array if it has a `size`."""

    name: str
    class_name: str
    size: int | None
    arguments: list[tuple[str, str]]
    place: Location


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
    place: Location


class System(NamedTuple):
    name: str
    statements: list[Instance | Assignment]
    place: Location


Declaration = Type | Class | System


class File(NamedTuple):
    imports: list[Import]
    declarations: list[Declaration]
