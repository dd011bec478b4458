"""The Bayesian Interchange Format, as bnlearn, aGrUM, pgmpy and JavaBayes write it."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import Location, PrmkbError, listing
from prmkb.formats.networks.flat_families import Family
from prmkb.formats.networks.flat_network import Network
from prmkb.formats.networks.format_notes import NOTE
from prmkb.formats.networks.scanner import Scanner, Statements
from prmkb.formats.networks.states import States, numbers
from prmkb.model.bins import INTERVAL
from prmkb.model.records import Model

_QUOTED = r'"[^"\n]*"'
_COMMENT = r"//[^\n]*|/\*(?s:.*?)\*/"
_GAP = rf"(?:\s+|{_COMMENT})*+"
# Some writers forget the semicolon, so a property also ends where a line starts another statement.
_NEXT_STATEMENT = r"\s*+(?:[}(]|(?:property|type|table|default|variable|probability)\b)"
_PROPERTY = rf"property\b(?:{_QUOTED}|[^;\s]|[^\S\n]|(?!{_NEXT_STATEMENT})\s++)*+;?"


def _until(stops: str) -> str:
    """Return a pattern for the text before any of `stops` that is outside quotes and comments."""
    return rf'(?:[^{stops}"/]+|{_QUOTED}|{_COMMENT}|/(?!\*))*+'


_statements = partial(Statements, gap=rf"(?:[\s;]+|{_COMMENT}|{_PROPERTY})*+")
BLOCK = _statements(rf"(?P<kind>network|variable|probability)\b(?P<heading>{_until('{};')})\{{")
STATES = _statements(
    rf"type\b{_GAP}discrete{_GAP}\[{_GAP}(?P<size>[0-9]{{1,18}}){_GAP}\]{_GAP}\{{(?P<labels>{_until('{}')})\}}"
)
# Labels may hold round brackets, so they run to the one that the numbers follow.
_ROW_LABELS = _until(")") + r"(?:\)" + _until(r")\n") + ")*?"
ENTRY = _statements(
    rf"(?P<head>(?P<word>table|default)\b|\((?P<labels>{_ROW_LABELS})\))"
    rf"(?P<numbers>{_until(';{}()')})(?:;|(?=\}}))"
)
ITEM = re.compile(r'"([^"\n]*)"|([^",\s](?:[^",]*[^",\s])?)')
BRACKET = re.compile(r"[][(]")
BRACKETED_ITEM = re.compile(rf"(?:{INTERVAL.pattern}|\([^()]*+\)|\[[^][]*+\]|[^,])++")
PROPERTY_OR_OTHER = re.compile(rf"{_COMMENT}|type\b{_until('{}')}\{{{_until('{}')}|({_PROPERTY})")
"""Within the block of a variable. The group is empty for what is no property."""
QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|{_COMMENT}")


def read_bif(path: Path, text: str) -> Model:
    scanner, network = Scanner(path, text), Network(path)
    name = ""
    blocks = []
    while block := scanner.take(BLOCK):
        heading, place = _without_comments(block["heading"]).strip(), scanner.place(block.start(1))
        if block["kind"] == "probability":
            blocks.append((heading, scanner.take_all(ENTRY), place))
            _close(scanner, "a row such as '(low, yes) 0.2, 0.8;', a table or '}'")
        elif block["kind"] == "variable":
            _declare(scanner, network, heading.strip('"'), place)
        else:
            name = heading.strip('"')
            _close(scanner, "a property or '}'")
    _close(scanner, "a network, variable or probability block", end="")
    orders: Orders = {}
    for heading, entries, place in blocks:
        Block(scanner, network.family(_names(heading, network, place), place), entries).define(
            network, orders
        )
    return network.model(name)


def _close(scanner: Scanner, expected: str, end: str = "}") -> None:
    if not scanner.closes(BLOCK, end):
        line, place = scanner.rest()
        found = repr(line) if line else "the end of the file"
        raise PrmkbError(f"expected {expected}, but found {found}", place)


def _without_comments(text: str) -> str:
    return QUOTED_OR_COMMENT.sub(lambda match: match[1] or " ", text) if "/" in text else text


def _labels(text: str, expected: int) -> list[str]:
    """Split a list at its commas and quotes; failing that, at its blanks or its commas outside brackets."""
    text = _without_comments(text)
    if '"' in text:
        return [quoted or bare for quoted, bare in ITEM.findall(text)]
    labels = list(filter(None, map(str.strip, text.split(","))))
    if len(labels) == expected:
        return labels
    if len(labels) == 1:
        return text.split()
    if not BRACKET.search(text):
        return labels
    whole = [item[0].strip() for item in BRACKETED_ITEM.finditer(text) if item[0].strip()]
    return whole if len(whole) == expected else labels


def _declare(scanner: Scanner, network: Network, name: str, place: Location) -> None:
    """Read the block of a variable."""
    start = scanner.offset
    found = scanner.take_all(STATES)
    _close(scanner, f"'type discrete [ 2 ] {{ a, b }};' or '}}' in variable {name}")
    if not name or len(found) != 1:
        hint = "write: variable rain { type discrete [ 2 ] { no, yes }; }"
        raise PrmkbError(f"variable {name!r} needs a name and exactly one type", place, hint)
    size = int(found[0]["size"])
    labels = _labels(found[0]["labels"], size)
    if size != len(labels):
        message = f"variable {name} declares {size} states, but lists {len(labels)}"
        raise PrmkbError(message, scanner.place(found[0].start(1)), f"it lists: {listing(labels)}.")
    body = scanner.text[start : scanner.offset]
    network.declare(name, States(labels), place, dict(NOTE.findall(body)))
    if "observed" in body:
        network.observe_property(name, map(_property_text, filter(None, PROPERTY_OR_OTHER.findall(body))))


def _property_text(statement: str) -> str:
    return _without_comments(statement).removeprefix("property").strip().removesuffix(";").strip().strip('"')


def _names(heading: str, network: Network, place: Location) -> list[str]:
    """Return the child and then the parents, from `( child | a, b )` or `( child a b )`."""
    names = []
    if heading.startswith("(") and heading.endswith(")"):
        for item in _labels(heading[1:-1].replace("|", ","), 1):
            names += [item] if item in network.variables else item.split()
    if not names:
        hint = "write: probability ( child | parent1, parent2 )"
        raise PrmkbError(f"cannot read the heading {heading[:200]!r}", place, hint)
    return names


Orders = dict[tuple[object, ...], list[int]]
"""The entry that fills each row, by the states of the parents and the heads of the entries."""


class Block:
    """Turns the entries of one probability block into a table."""

    def __init__(self, scanner: Scanner, family: Family, entries: list[re.Match[str]]) -> None:
        self.scanner, self.family, self.entries = scanner, family, entries
        self.child, self.parents = family.child, family.parents

    def define(self, network: Network, orders: Orders) -> None:
        """The labels of the rows are read only if no earlier block in `orders` had the same."""
        family, entries = self.family, self.entries
        if len(entries) == 1 and entries[0]["word"] == "table":
            place = self._place(entries[0])
            values = family.values(_words(entries[0]), family.rows, place, child_slowest=True)
            network.define_rows(family, values, place)
            return
        key = (*[id(parent.positions) for parent in self.parents], *[entry["head"] for entry in entries])
        chosen = orders.get(key) or orders.setdefault(key, self._choose().tolist())
        rows = list(map(self._numbers, entries))
        values = np.array([rows[entry] for entry in chosen])
        network.define_rows(family, values, lambda row: self._place(entries[chosen[row]]))

    def _place(self, entry: re.Match[str]) -> Location:
        return self.scanner.place(entry.start(1))

    def _choose(self) -> NDArray[np.int64]:
        """Return for each row the entry that fills it: the last that matches, or else the default."""
        chosen = np.full(self.family.rows, -1)
        default = -1
        spelt_out = set()
        for number, entry in enumerate(self.entries):
            if entry["word"] == "default" and default < 0:
                default = number
                continue
            if entry["word"]:
                message = f"{self.child.name} has a {entry['word']!r} entry too many"
                raise PrmkbError(message, self._place(entry), "give one table, or rows and one default.")
            rows = self._rows(entry)
            if isinstance(rows, int):
                if rows in spelt_out:
                    message = f"the row of {self.family.row_name(rows)} is given twice"
                    raise PrmkbError(message, self._place(entry), "remove one of them.")
                spelt_out.add(rows)
            chosen[rows] = number
        chosen[chosen < 0] = default
        if chosen.min() < 0:
            message = f"there are no probabilities for {self.family.row_name(int(chosen.argmin()))}"
            hint = "list every row, or add a default. Noisy-MAX is not read from BIF."
            raise PrmkbError(message, self.family.place, hint)
        return chosen

    def _rows(self, entry: re.Match[str]) -> int | NDArray[np.int64]:
        """Return the row that an entry's labels select, or all such rows if a label is `*`."""
        labels = _labels(entry["labels"], len(self.parents))
        if len(labels) != len(self.parents):
            message = f"a row of {self.child.name} has {len(labels)} labels, not {len(self.parents)}"
            hint = f"give one for each parent: ({listing([parent.name for parent in self.parents])})."
            raise PrmkbError(message, self._place(entry), hint)
        rows: int | NDArray[np.int64] = 0
        for label, parent in zip(labels, self.parents, strict=True):
            state = parent.positions.get(label)
            if state is None and label == "*":
                rows = np.add.outer(rows * parent.size, np.arange(parent.size)).ravel()
                continue
            if state is None:
                state = parent.position(label, self.child.name, self._place(entry))
            rows = rows * parent.size + state
        return rows

    def _numbers(self, entry: re.Match[str]) -> list[float]:
        words = _words(entry)
        if len(words) != self.child.size:
            message = f"a row of {self.child.name} has {len(words):,} numbers, not {self.child.size:,}"
            hint = f"its states are {listing(self.child.type.labels)}. Each row ends with ';'."
            raise PrmkbError(message, self._place(entry), hint)
        try:
            return list(map(float, words))
        except ValueError:
            return numbers(words, f"the table of {self.child.name}", self._place(entry))


def _words(entry: re.Match[str]) -> list[str]:
    return _without_comments(entry["numbers"]).replace(",", " ").split()
