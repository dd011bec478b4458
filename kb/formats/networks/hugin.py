"""Hugin's NET language, for networks of discrete chance, decision and utility nodes."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lark import Token, Transformer, v_args

from prmkb.errors import Location, PrmkbError
from prmkb.formats.networks.blocks import Field, by_name, parse
from prmkb.formats.networks.flat_network import Family, Network, refuse_kinds
from prmkb.formats.networks.states import States, intervals, points
from prmkb.model.bins import INTERVAL
from prmkb.model.influence_diagrams import Kind
from prmkb.model.records import Model, Table

# aGrUM leaves the quotes off its labels, even where they are intervals.
STRING_OR_WORD = re.compile(
    rf'%[^\n]*|"((?:[^"\\]++|\\.)*+)"|((?<=[\s(]){INTERVAL.pattern}(?=[\s)])|[^\s()"%]+)', re.DOTALL
)
COMMENT = re.compile(r"%[^\n]*")
ESCAPE = re.compile(r"\\(.)", re.DOTALL)
ROLES: dict[str, Kind] = {
    "node": "chance",
    "discrete node": "chance",
    "decision": "decision",
    "discrete decision": "decision",
    "utility": "utility",
}


class Block(NamedTuple):
    """`heading (family) { fields }`"""

    heading: list[str]
    family: list[str] | None
    fields: dict[str, Field]
    place: Location

    def items(self, field: str) -> list[str]:
        """Return the strings and words of a field, or none. Brackets only group them."""
        found = STRING_OR_WORD.finditer(self.fields[field].text if field in self.fields else "")
        return [each[2] or ESCAPE.sub(_unescaped, each[1]) for each in found if each.lastindex]


def read_hugin(path: Path) -> Model:
    network = Network(path)
    parsed = parse(path, "hugin.lark", Builder(str(path)), 'node Rain { states = ("no" "yes"); }')
    blocks = [block for block in parsed if block.heading != ["net"]]
    nodes = [block for block in blocks if block.heading != ["potential"]]
    for heading, names, _, place in nodes:
        if len(heading) < 2 or names is not None:
            raise PrmkbError(f"expected a net, node or potential block, but found {heading[0]!r}", place)
    refuse_kinds(
        (name, " ".join(kind), place) for (*kind, name), _, _, place in nodes if " ".join(kind) not in ROLES
    )
    for node in nodes:
        notes = {name: "".join(node.items(name)) for name in node.fields if name.startswith("prmkb_")}
        (*kind, name), shown = node.heading, " ".join(node.items("label"))
        network.declare(name, _states(node), node.place, notes, shown, role=ROLES[" ".join(kind)])
    for heading, names, fields, place in blocks:
        if heading == ["potential"]:
            if not names:
                raise PrmkbError("this potential names no node", place, "write: potential (child | a b)")
            family = network.family(names, place)
            network.define(family, _table(family, fields))
    return network.model()


def _states(node: Block) -> States:
    """A state without a label is named for its value or interval, or else for its position."""
    labels, subtype = node.items("states"), "".join(node.items("subtype"))
    if subtype != "label" and (values := node.items("state_values")):
        bounded = subtype == "interval" or (not subtype and len(values) == len(labels) + 1)
        read = intervals if bounded else points
        return read(labels, values, node.heading[-1], node.fields["state_values"].place)
    if subtype == "boolean" and labels == ["", ""]:
        return States(["false", "true"])
    return States([label or str(position) for position, label in enumerate(labels)])


def _table(family: Family, fields: dict[str, Field]) -> Table:
    """Rows are weights, to be divided by their sum. Without any, they are uniform, and utilities zero."""
    if family.child.kind == "decision":
        return family.uniform()
    if "data" not in fields:
        if "model_data" in fields:
            message = f"the table of {family.child.name} is given only as a formula"
            raise PrmkbError(
                message, family.place, "let Hugin generate the table, and save the file with it."
            )
        is_utility = family.child.kind == "utility"
        return family.table(np.zeros((family.rows, 1)), family.place) if is_utility else family.uniform()
    place = fields["data"].place
    words = COMMENT.sub("", fields["data"].text).replace("(", " ").replace(")", " ").split()
    values = family.values(words, family.rows, place)
    if family.child.kind == "utility":
        return family.table(values, place)
    with np.errstate(all="ignore"):
        totals = values.sum(axis=1, keepdims=True)
    # Faulty rows stay as they are, so that the error shows what was written.
    sound = (values >= 0).all(axis=1, keepdims=True) & (totals > 0) & np.isfinite(totals)
    return family.table(values / np.where(sound, totals, 1), place)


def _unescaped(escape: re.Match[str]) -> str:
    return " " if escape[1] == "n" else escape[1]


@v_args(inline=True)
class Builder(Transformer[Token, list[Block]]):
    """One method for each rule of `hugin.lark`."""

    def __init__(self, path: str) -> None:
        super().__init__(visit_tokens=False)
        self._path = path

    def start(self, *blocks: Block) -> list[Block]:
        return list(blocks)

    def block(self, heading: tuple[Token, ...], family: Token | None, *fields: Field) -> Block:
        place = Location(self._path, heading[0].line)
        if heading[0] == "node" and len(heading) > 2:
            message = f"the name {' '.join(heading[1:])[:200]!r} has a blank, which NET does not allow"
            raise PrmkbError(message, place, "rename the node, or save the network as XMLBIF.")
        names = _names(family, place) if family else None
        return Block(
            list(map(str, heading)), names, by_name(fields, ("states", "state_values", "data")), place
        )

    def heading(self, *words: Token) -> tuple[Token, ...]:
        return words

    def field(self, name: Token, value: Token) -> Field:
        return Field(str(name), value[1:], Location(self._path, name.line))

    def class_(self, text: Token) -> None:
        message = f"{' '.join(text.partition('{')[0].split())} is an object-oriented network"
        raise PrmkbError(message, Location(self._path, text.line), "save it as a plain domain in Hugin.")


def _names(family: str, place: Location) -> list[str]:
    """Return the child and then the parents, from `(child | a b)`."""
    children, _, parents = COMMENT.sub("", family)[1:-1].partition("|")
    if len(children.split()) != 1:
        message = f"the potential {' '.join(family.split())[:200]} needs exactly one node before the bar"
        raise PrmkbError(message, place, "write: potential (child | a b)")
    return children.split() + parents.split()
