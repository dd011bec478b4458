"""The text of Netica's DNET as nodes, each with its fields."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lark import Token, Transformer, v_args

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.formats.networks.blocks import Field, by_name, parse
from prmkb.formats.networks.flat_families import Variable
from prmkb.model.influence_diagrams import Kind
from prmkb.model.types import state_of

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
TOKEN = re.compile(rf'{COMMENT.pattern}|"((?:[^"\\]++|\\.)*+)"|((?:[^\s(),"/]|/(?![/*]))++)|(,)', re.DOTALL)
ESCAPE = re.compile(r"\\(\n[ \t]*+(?:\\\|)?|.)")
"""A backslash at the end of a line continues the string after the next line's indent."""
IMPOSSIBLE, UNDEFINED = "@imposs", "@undef"
ROLES: dict[str, Kind] = {"nature": "chance", "decision": "decision", "utility": "utility"}
FINDINGS = ("evidence", "value", "likelihood")
UNIQUE = ("kind", "discrete", "states", "levels", "parents", "probs", "functable", *FINDINGS)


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
                if blank:
                    items.append("")
                blank = True
            elif token.lastindex:
                items.append(token[2] or ESCAPE.sub(_unescaped, token[1]))
                blank = False
        return [*items, ""] if blank and items else items

    def text(self, field: str) -> str:
        return "".join(self.items(field))

    @property
    def findings(self) -> list[str]:
        """The fields that hold a finding. The value of a utility is a result."""
        said = [field for field in FINDINGS if set(self.items(field)) - {"", UNDEFINED}]
        return [] if self.kind == "utility" else said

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


def only_net(path: Path) -> Block:
    example = "node Rain { states = (no, yes); probs = (0.7, 0.3); };"
    blocks = parse(path, "netica.lark", Builder(str(path)), example)
    nets = [block for block in blocks if block.heading[0] == "bnet"]
    if len(nets) != 1:
        message = f"the file needs one bnet block, but has {len(nets)}"
        raise PrmkbError(message, nets[1].place if nets else Location(str(path)))
    return nets[0]


def nodes_of(net: Block) -> Iterator[Node]:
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


def state_named(variable: Variable, word: str) -> int | None:
    """Return the state that a word gives: by its name, as `#` and its position, or as a number in its bin."""
    position = re.fullmatch(r"#([0-9]{1,18})", word)
    state = int(position[1]) if position else state_of(variable.type, word)
    return state if state is not None and state < variable.size else None


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1].startswith("\n"):
        return ""
    return " " if escape[1] in "nrt" else escape[1]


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
