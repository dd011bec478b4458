"""Netica's DNET, for utility nodes, and nature and decision nodes that are discrete or discretized."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lark import Token, Transformer, v_args

from prmkb.errors import Location, PrmkbError, listing, suggest, warn
from prmkb.formats.blocks import Field, by_name, parse
from prmkb.formats.network import Family, Network, leave_out, refuse_kinds
from prmkb.formats.states import States, intervals, numbers, points
from prmkb.model import limits
from prmkb.model.decisions import Kind
from prmkb.model.records import Model, Table
from prmkb.model.types import state_of

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
TOKEN = re.compile(rf'{COMMENT.pattern}|"((?:[^"\\]++|\\.)*+)"|((?:[^\s(),"/]|/(?![/*]))++)|(,)', re.DOTALL)
ESCAPE = re.compile(r"\\(\n[ \t]*+(?:\\\|)?|.)")
"""A backslash at the end of a line continues the string after the next line's indent."""
IMPOSSIBLE = "@imposs"
ROLES: dict[str, Kind] = {"nature": "chance", "decision": "decision", "utility": "utility"}
UNIQUE = ("kind", "discrete", "states", "levels", "parents", "probs", "functable")


class Block(NamedTuple):
    """`heading (bases) { fields and blocks }`"""

    heading: list[str]
    bases: list[str]
    fields: dict[str, Field]
    blocks: list["Block"]
    place: Location


class Node(NamedTuple):
    name: str
    fields: dict[str, Field]
    place: Location

    def items(self, field: str) -> list[str]:
        """Return the entries of a field, or none. An entry that is left blank between commas is ''."""
        items, blank = [], True
        for token in TOKEN.finditer(self.fields[field].text if field in self.fields else ""):
            if token[3]:
                items += [""] * blank
                blank = True
            elif token.lastindex:
                items.append(token[2] or ESCAPE.sub(_unescaped, token[1]))
                blank = False
        return items + [""] * (blank and bool(items))

    def text(self, field: str) -> str:
        return "".join(self.items(field))

    @property
    def continuous(self) -> bool:
        return self.text("discrete") == "FALSE"

    @property
    def kind(self) -> str:
        """One of ROLES for a node that is read, and otherwise what it is instead."""
        if (kind := self.text("kind").lower() or "nature") not in ROLES:
            return kind
        if any(delay not in ("", "0") for delay in self.items("delays")):
            return "time-delayed"
        if self.continuous and not self.items("levels") and kind != "utility":
            return "continuous" if kind == "nature" else f"continuous {kind}"
        return kind


def read_netica(path: Path) -> Model:
    net, network = _only_net(path), Network(path)
    nodes = list(_nodes(net))
    unneeded = leave_out(
        [(node.name, node.items("parents"), node.place) for node in nodes if node.kind != "constant"],
        {node.name for node in nodes if node.kind == "continuous"},
        "continuous",
    )
    # Netica keeps the titles and notes of a drawing as constants.
    nodes = [node for node in nodes if node.name not in unneeded and node.kind != "constant"]
    refuse_kinds((node.name, node.kind, node.place) for node in nodes if node.kind not in ROLES)
    for node in nodes:
        network.declare(
            node.name, _states(node), node.place, display_name=node.text("title"), role=ROLES[node.kind]
        )
    for node in nodes:
        family = network.family([node.name, *node.items("parents")], node.place)
        network.define(family, _table(node, family))
    if seen := [node for node in nodes if node.fields.keys() & {"evidence", "likelihood", "value"}]:
        message = f"the findings that were saved on {listing([node.name for node in seen])} are not loaded"
        warn(message, seen[0].place, "a model holds no evidence; observe them if they still hold.")
    return network.model("".join(net.heading[1:]), remembering=True)


def _only_net(path: Path) -> Block:
    example = "node Rain { states = (no, yes); probs = (0.7, 0.3); };"
    blocks = parse(path, "netica.lark", Builder(str(path)), example)
    nets = [block for block in blocks if block.heading[0] == "bnet"]
    if len(nets) != 1:
        message = f"the file needs one bnet block, but has {len(nets)}"
        raise PrmkbError(message, nets[1].place if nets else Location(str(path)))
    return nets[0]


def _nodes(net: Block) -> Iterator[Node]:
    """Yield the nodes, each with the fields that it inherits from a `define node` above it."""
    defined: dict[str, dict[str, Field]] = {}
    for heading, bases, fields, _, place in net.blocks:
        *keywords, name = heading
        if keywords not in (["node"], ["param"], ["define", "node"]):
            continue
        inherited = []
        for base in bases:
            if base not in defined:
                hint = suggest(base, defined, "definitions")
                raise PrmkbError(f"{name} inherits from {base}, which is not defined above it", place, hint)
            inherited += [field for field in defined[base].values() if field.name not in fields]
        fields = by_name(inherited, UNIQUE) | fields
        if keywords[0] == "define":
            defined[name] = fields
        else:
            yield Node(name, fields, place)


def _states(node: Node) -> States:
    names, titles = node.items("states"), node.items("statetitles")
    if not names and not titles and not node.items("levels") and (count := node.text("numstates")):
        if not (count.isascii() and count.isdigit() and len(count) < 19):
            raise PrmkbError(f"the numstates of {node.name} is {count[:50]!r}", node.place, "write a count.")
        limits.STATES.check(int(count), node.name, node.place)
        names = [""] * int(count)
    if titles and names and len(titles) != len(names):
        message = f"{node.name} has {len(titles):,} state titles, not {len(names):,}"
        raise PrmkbError(message, node.fields["statetitles"].place)
    labels = [name or title for name, title in zip(names or titles, titles or names, strict=True)]
    if levels := node.items("levels"):
        read = intervals if node.continuous else points
        states = read(labels, levels, node.name, node.fields["levels"].place)
    else:
        states = States([label or str(position) for position, label in enumerate(labels)])
    return states._replace(display_labels=titles)


def _table(node: Node, family: Family) -> Table:
    if node.kind == "decision":  # a saved policy is found anew
        return family.uniform()
    if node.kind == "utility" and "functable" in node.fields:
        place = node.fields["functable"].place
        return family.table(family.values(node.items("functable"), family.rows, place), place)
    if "functable" in node.fields and ("probs" not in node.fields or node.text("chance") == "DETERMIN"):
        return _function(node, family)
    if "probs" not in node.fields or node.kind == "utility":
        if "equation" in node.fields:
            hint = "in Netica, choose Equation to Table, and save the file again."
            raise PrmkbError(f"the table of {node.name} is given only as an equation", node.place, hint)
        raise PrmkbError(f"there is no table for {node.name}", node.place, "every variable needs one.")
    _, text, place = node.fields["probs"]
    written = re.sub(r"[(),]", " ", COMMENT.sub(" ", text)).split()
    words = ["0" if word == IMPOSSIBLE else word for word in written]
    if words and len(words) == family.rows * (family.child.size - 1):
        # The last state may be left out, and then takes the rest.
        values = np.array(numbers(words, f"the table of {node.name}", place)).reshape(family.rows, -1)
        with np.errstate(all="ignore"):
            values = np.column_stack([values, (1 - values.sum(axis=1)).clip(0, 1)])
    else:
        values = family.values(words, family.rows, place)
    if IMPOSSIBLE in written:
        values[(np.array(written) == IMPOSSIBLE).reshape(family.rows, -1).all(axis=1)] = 1 / values.shape[1]
    return family.table(values, place)


def _function(node: Node, family: Family) -> Table:
    """An entry is a state, `#` and its position, or a number in its bin."""
    child, place = family.child, node.fields["functable"].place

    def label(word: str) -> str:
        position = re.fullmatch(r"#([0-9]{1,18})", word)
        state = int(position[1]) if position else state_of(child.type, word)
        return child.type.labels[state] if state is not None and state < child.size else word

    words = node.items("functable")
    labels = {word: label(word) for word in set(words)}
    return family.function([labels[word] for word in words], place)


def _unescaped(escape: re.Match[str]) -> str:
    return "" if escape[1][0] == "\n" else " " if escape[1] in "nrt" else escape[1]


@v_args(inline=True)
class Builder(Transformer[Token, list[Block]]):
    """One method for each rule of `netica.lark`."""

    def __init__(self, path: str) -> None:
        super().__init__(visit_tokens=False)
        self._path = path

    def start(self, *items: Block | Field) -> list[Block]:
        return [item for item in items if isinstance(item, Block)]

    def block(self, heading: tuple[Token, ...], bases: Token | None, *items: Block | Field) -> Block:
        named = by_name((item for item in items if isinstance(item, Field)), UNIQUE)
        place = Location(self._path, heading[0].line)
        return Block(
            list(map(str, heading)), re.findall(r"\w+", bases or ""), named, self.start(*items), place
        )

    def heading(self, *words: Token) -> tuple[Token, ...]:
        return words

    def field(self, name: Token, value: Token, *_: Block | Field) -> Field:
        return Field(str(name), value[1:], Location(self._path, name.line))
