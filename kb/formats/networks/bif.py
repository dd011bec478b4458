"""The Bayesian Interchange Format, as bnlearn, aGrUM, pgmpy and JavaBayes write it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import Location, PrmkbError, listing
from prmkb.formats.networks.flat_network import Family, Network
from prmkb.formats.networks.format_notes import NOTE
from prmkb.formats.networks.states import States, numbers
from prmkb.model.bins import INTERVAL
from prmkb.model.distributions import normalise
from prmkb.model.records import Model, Table

_QUOTED = r'"[^"\n]*"'
_COMMENT = r"//[^\n]*|/\*(?s:.*?)\*/"
_GAP = rf"(?:\s+|{_COMMENT})*+"
# Some writers forget the semicolon, so a property also ends where a line starts another statement.
_NEXT_STATEMENT = r"\s*+(?:[}(]|(?:property|type|table|default|variable|probability)\b)"
_PROPERTY = rf"property\b(?:{_QUOTED}|[^;\s]|[^\S\n]|(?!{_NEXT_STATEMENT})\s++)*+;?"


def _until(stops: str) -> str:
    """Return a pattern for the text before any of `stops` that is outside quotes and comments."""
    return rf'(?:[^{stops}"/]+|{_QUOTED}|{_COMMENT}|/(?!\*))*+'


SKIPPED = re.compile(rf"(?:\s+|;|{_COMMENT}|{_PROPERTY})*+")
BLOCK = re.compile(rf"(network|variable|probability)\b({_until('{};')})\{{")
STATES = re.compile(rf"type\b{_GAP}discrete{_GAP}\[{_GAP}([0-9]{{1,18}}){_GAP}\]{_GAP}\{{({_until('{}')})\}}")
# Labels may hold round brackets, so they run to the one that the numbers follow.
_ROW_LABELS = _until(")") + r"(?:\)" + _until(r")\n") + ")*?"
ENTRY = re.compile(rf"(?:(table|default)\b|\(({_ROW_LABELS})\))({_until(';{}()')})(?:;|(?=\}}))")
ITEM = re.compile(r'"([^"\n]*)"|([^",\s](?:[^",]*[^",\s])?)')
BRACKETED_ITEM = re.compile(rf"(?:{INTERVAL.pattern}|\([^()]*+\)|\[[^][]*+\]|[^,])++")
PROPERTY_OR_OTHER = re.compile(rf"{_COMMENT}|type\b{_until('{}')}\{{{_until('{}')}|({_PROPERTY})")
"""Within the block of a variable. The group is empty for what is no property."""
QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|{_COMMENT}")


class Scanner:
    """A file's text, and how far it has been read."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = str(path)
        self.text = text
        self.offset = 0
        self.line_ends = [match.start() for match in re.finditer("\n", self.text)]

    def place(self, match: re.Match[str]) -> Location:
        return Location(self.path, bisect_left(self.line_ends, match.start()) + 1)

    def statements(self, pattern: re.Pattern[str], expected: str, end: str = "}") -> Iterator[re.Match[str]]:
        """Yield matches of `pattern` up to `end`, a character or '' for the end of the file."""
        while skipped := SKIPPED.match(self.text, self.offset):
            start = skipped.end()
            if self.text[start : start + 1] == end:
                self.offset = start + 1
                return
            match = pattern.match(self.text, start)
            if match is None:
                line = self.text[start : start + 50].partition("\n")[0]
                place = Location(self.path, bisect_left(self.line_ends, min(start, len(self.text) - 1)) + 1)
                found = repr(line) if line else "the end of the file"
                raise PrmkbError(f"expected {expected}, but found {found}", place)
            self.offset = match.end()
            yield match


def read_bif(path: Path, text: str) -> Model:
    scanner, network = Scanner(path, text), Network(path)
    name = ""
    blocks = []
    for block in scanner.statements(BLOCK, "a network, variable or probability block", end=""):
        heading, place = _without_comments(block[2]).strip(), scanner.place(block)
        if block[1] == "probability":
            entries = list(scanner.statements(ENTRY, "a row such as '(low, yes) 0.2, 0.8;', a table or '}'"))
            blocks.append((heading, entries, place))
        elif block[1] == "variable":
            _declare(scanner, network, heading.strip('"'), place)
        else:
            name = heading.strip('"')
            list(scanner.statements(re.compile(_PROPERTY), "a property or '}'"))
    for heading, entries, place in blocks:
        family = network.family(_names(heading, network, place), place)
        network.define(family, Block(scanner, family).table(entries))
    return network.model(name)


def _without_comments(text: str) -> str:
    return QUOTED_OR_COMMENT.sub(lambda match: match[1] or " ", text) if "/" in text else text


def _labels(text: str, expected: int) -> list[str]:
    """Split a list at its commas and quotes; failing that, at its blanks or its commas outside brackets."""
    text = _without_comments(text)
    labels = [quoted or bare for quoted, bare in ITEM.findall(text)]
    if len(labels) == expected or '"' in text:
        return labels
    if len(labels) == 1:
        return text.split()
    whole = [item[0].strip() for item in BRACKETED_ITEM.finditer(text) if item[0].strip()]
    return whole if len(whole) == expected else labels


def _declare(scanner: Scanner, network: Network, name: str, place: Location) -> None:
    """Read the block of a variable."""
    start = scanner.offset
    found = list(scanner.statements(STATES, f"'type discrete [ 2 ] {{ a, b }};' or '}}' in variable {name}"))
    if not name or len(found) != 1:
        hint = "write: variable rain { type discrete [ 2 ] { no, yes }; }"
        raise PrmkbError(f"variable {name!r} needs a name and exactly one type", place, hint)
    size = int(found[0][1])
    labels = _labels(found[0][2], size)
    if size != len(labels):
        message = f"variable {name} declares {size} states, but lists {len(labels)}"
        raise PrmkbError(message, scanner.place(found[0]), f"it lists: {listing(labels)}.")
    network.declare(name, States(labels), place, dict(NOTE.findall(scanner.text, start, scanner.offset)))
    statements = PROPERTY_OR_OTHER.findall(scanner.text, start, scanner.offset)
    network.observe_property(name, map(_property_text, filter(None, statements)))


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


class Block:
    """Turns the entries of one probability block into a table."""

    def __init__(self, scanner: Scanner, family: Family) -> None:
        self.scanner, self.family = scanner, family
        self.child, self.parents, self.rows = family.child, family.parents, family.rows

    def table(self, entries: list[re.Match[str]]) -> Table:
        family, place = self.family, self.scanner.place
        if len(entries) == 1 and entries[0][1] == "table":
            values = family.values(_words(entries[0]), self.rows, place(entries[0]), child_slowest=True)
            return family.table(values, place(entries[0]))
        chosen = self._choose(entries)
        values = np.array([self._numbers(entry) for entry in entries])[chosen]
        probs = normalise(values, lambda row: (family.row_name(row), place(entries[chosen[row]])))
        return Table(family.chains, probs)

    def _choose(self, entries: list[re.Match[str]]) -> NDArray[np.int64]:
        """Return for each row the entry that fills it: the last that matches, or else the default."""
        chosen = np.full(self.rows, -1)
        default = -1
        spelt_out = set()
        for number, entry in enumerate(entries):
            if entry[1] == "default" and default < 0:
                default = number
                continue
            if entry[1]:
                message = f"{self.child.name} has a {entry[1]!r} entry too many"
                raise PrmkbError(
                    message, self.scanner.place(entry), "give one table, or rows and one default."
                )
            rows = self._rows(entry)
            if isinstance(rows, int):
                if rows in spelt_out:
                    message = f"the row of {self.family.row_name(rows)} is given twice"
                    raise PrmkbError(message, self.scanner.place(entry), "remove one of them.")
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
        labels = _labels(entry[2], len(self.parents))
        if len(labels) != len(self.parents):
            message = f"a row of {self.child.name} has {len(labels)} labels, not {len(self.parents)}"
            hint = f"give one for each parent: ({listing([parent.name for parent in self.parents])})."
            raise PrmkbError(message, self.scanner.place(entry), hint)
        rows: int | NDArray[np.int64] = 0
        for label, parent in zip(labels, self.parents, strict=True):
            state = parent.positions.get(label)
            if state is None and label == "*":
                rows = np.add.outer(rows * parent.size, np.arange(parent.size)).ravel()
                continue
            if state is None:
                state = parent.position(label, self.child.name, self.scanner.place(entry))
            rows = rows * parent.size + state
        return rows

    def _numbers(self, entry: re.Match[str]) -> list[float]:
        words, place = _words(entry), self.scanner.place(entry)
        if len(words) != self.child.size:
            message = f"a row of {self.child.name} has {len(words):,} numbers, not {self.child.size:,}"
            hint = f"its states are {listing(self.child.type.labels)}. Each row ends with ';'."
            raise PrmkbError(message, place, hint)
        return numbers(words, f"the table of {self.child.name}", place)


def _words(entry: re.Match[str]) -> list[str]:
    return _without_comments(entry[3]).replace(",", " ").split()
