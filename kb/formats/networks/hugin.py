"""Hugin's NET language, for networks of discrete chance, decision and utility nodes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.errors import Location, PrmkbError
from prmkb.formats.networks.blocks import Field, by_name, unreadable
from prmkb.formats.networks.flat_families import Family
from prmkb.formats.networks.flat_network import Network
from prmkb.formats.networks.node_kinds import refuse_kinds
from prmkb.formats.networks.scanner import Scanner, Statements
from prmkb.formats.networks.states import States, intervals, points
from prmkb.formats.text import read_text
from prmkb.model.bins import INTERVAL
from prmkb.model.influence_diagrams import Kind
from prmkb.model.records import Model

_GAP, _WORD = r"(?:\s+|%[^\n]*)*+", r'[^\s(){}|=;"%]++'
# The ";" of an interval such as [0;5[ does not end a value.
_VALUE = r'(?:[=!<>]=|[^;{}="%!<>]++|[!<>]|"(?:[^"\\]++|\\[\s\S])*+"|%[^\n]*+|;(?=[-+.\w]++[\[\])]))*+'
HEADING = Statements(
    rf"(?P<words>(?:{_WORD}{_GAP})++)(?:(?P<family>\((?:[^(){{}};%]++|%[^\n]*+)*+\)){_GAP})?", _GAP
)
FIELD = Statements(rf"(?P<name>{_WORD}){_GAP}(?:=(?P<value>{_VALUE})(?P<end>;)?)?", _GAP)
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
        if field not in self.fields:
            return []
        found = STRING_OR_WORD.finditer(self.fields[field].text)
        return [each[2] or ESCAPE.sub(_unescaped, each[1]) for each in found if each.lastindex]


def read_hugin(path: Path) -> Model:
    network = Network(path, scaled=_as_shares)
    blocks = [block for block in _blocks(Scanner(path, read_text(path))) if block.heading != ["net"]]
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
            _define(network, network.family(names, place), fields)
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


def _define(network: Network, family: Family, fields: dict[str, Field]) -> None:
    """Without any rows, a table is uniform, and utilities are zero."""
    if family.child.kind == "decision":
        network.define(family, family.uniform())
    elif data := fields.get("data"):
        words = COMMENT.sub("", data.text).replace("(", " ").replace(")", " ").split()
        network.define_rows(family, family.values(words, family.rows, data.place), data.place)
    elif "model_data" in fields:
        message = f"the table of {family.child.name} is given only as a formula"
        raise PrmkbError(message, family.place, "let Hugin generate the table, and save the file with it.")
    elif family.child.kind == "utility":
        network.define_rows(family, np.zeros((family.rows, 1)), family.place)
    else:
        network.define(family, family.uniform())


def _as_shares(rows: Floats) -> Floats:
    """Divide rows of weights by their sums. Faulty rows stay, so that the error shows what was written."""
    with np.errstate(all="ignore"):
        totals = rows.sum(axis=1, keepdims=True)
    sound = (rows >= 0).all(axis=1, keepdims=True) & (totals > 0) & np.isfinite(totals)
    return rows / np.where(sound, totals, 1)


def _unescaped(escape: re.Match[str]) -> str:
    return " " if escape[1] == "n" else escape[1]


def _blocks(scanner: Scanner) -> Iterator[Block]:
    def refusal() -> PrmkbError:
        return unreadable(*scanner.rest(), 'node Rain { states = ("no" "yes"); }')

    while heading := scanner.take(HEADING):
        words, place = COMMENT.sub("", heading["words"]).split(), scanner.place(heading.start(1))
        if not scanner.closes(HEADING, "{"):
            raise refusal()
        if words[0] == "class" and len(words) == 2:
            message = f"{' '.join(words)} is an object-oriented network"
            raise PrmkbError(message, place, "save it as a plain domain in Hugin.")
        if words[0] == "node" and len(words) > 2:
            message = f"the name {' '.join(words[1:])[:200]!r} has a blank, which NET does not allow"
            raise PrmkbError(message, place, "rename the node, or save the network as XMLBIF.")
        fields = []
        while field := scanner.take(FIELD):
            if not field["end"]:
                raise refusal()
            fields.append(Field(field["name"], field["value"], scanner.place(field.start(1))))
        if not scanner.closes(FIELD, "}"):
            raise refusal()
        names = _names(heading["family"], place) if heading["family"] else None
        yield Block(words, names, by_name(fields, ("states", "state_values", "data")), place)
    if not scanner.closes(HEADING, ""):
        raise refusal()


def _names(family: str, place: Location) -> list[str]:
    """Return the child and then the parents, from `(child | a b)`."""
    children, _, parents = COMMENT.sub("", family)[1:-1].partition("|")
    if len(children.split()) != 1:
        message = f"the potential {' '.join(family.split())[:200]} needs exactly one node before the bar"
        raise PrmkbError(message, place, "write: potential (child | a b)")
    return children.split() + parents.split()
