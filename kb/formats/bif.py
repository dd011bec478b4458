"""The Bayesian Interchange Format, as bnlearn, aGrUM and JavaBayes write it. A network becomes one class."""

import graphlib
import itertools
import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import Place, PrmkbError, listing, suggest
from prmkb.formats.text import read_text
from prmkb.model import limits
from prmkb.model.distributions import normalise
from prmkb.model.records import Attribute, Chain, Class, Model, Table, Type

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
ENTRY = re.compile(rf"(?:(table|default)\b|\(({_until(')')})\))({_until(';{}(')})(?:;|(?=\}}))")
ITEM = re.compile(r'"([^"\n]*)"|([^",\s](?:[^",]*[^",\s])?)')
QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|{_COMMENT}")


class Variable(NamedTuple):
    name: str
    type: Type
    positions: dict[str, int]
    place: Place


class Scanner:
    """A file's text, and how far it has been read."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self.text = read_text(path)
        self.offset = 0
        self.line_ends = [match.start() for match in re.finditer("\n", self.text)]

    def place(self, match: re.Match[str]) -> Place:
        return Place(self.path, bisect_left(self.line_ends, match.start()) + 1)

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
                place = Place(self.path, bisect_left(self.line_ends, min(start, len(self.text) - 1)) + 1)
                found = repr(line) if line else "the end of the file"
                raise PrmkbError(f"expected {expected}, but found {found}", place)
            self.offset = match.end()
            yield match


def read_bif(path: Path) -> Model:
    scanner = Scanner(path)
    name = ""
    variables: dict[str, Variable] = {}
    types: dict[tuple[str, ...], Type] = {}
    blocks = []
    for block in scanner.statements(BLOCK, "a network, variable or probability block", end=""):
        heading, place = _without_comments(block[2]).strip(), scanner.place(block)
        if block[1] == "probability":
            entries = list(scanner.statements(ENTRY, "a row such as '(low, yes) 0.2, 0.8;', a table or '}'"))
            blocks.append((heading, entries, place))
        elif block[1] == "variable":
            variable = _variable(scanner, heading.strip('"'), types, place)
            if variables.setdefault(variable.name, variable) is not variable:
                raise PrmkbError(f"variable {variable.name} is declared twice", place, "rename one of them.")
        else:
            name = heading.strip('"')
            list(scanner.statements(re.compile(_PROPERTY), "a property or '}'"))
    if not variables:
        raise PrmkbError("the file declares no variables", Place(str(path)))

    if name in ("", "unknown"):
        name = re.sub(r"(?i)(?<=.)\.bif(\.gz)?$", "", path.name)
    network = Class(name, _attributes(variables, _tables(scanner, blocks, variables)))
    return Model({type_.name: type_ for type_ in types.values()}, {name: network}, plain_class=name)


def _without_comments(text: str) -> str:
    return QUOTED_OR_COMMENT.sub(lambda match: match[1] or " ", text) if "/" in text else text


def _labels(text: str, expected: int) -> list[str]:
    """Split a list at its commas and quotes; failing that, at its blanks."""
    text = _without_comments(text)
    labels = [quoted or bare for quoted, bare in ITEM.findall(text)]
    return text.split() if len(labels) == 1 < expected and '"' not in text else labels


def _variable(scanner: Scanner, name: str, types: dict[tuple[str, ...], Type], place: Place) -> Variable:
    """Read a variable's block. Its type is added to `types`, named for the first variable that has it."""
    found = list(scanner.statements(STATES, f"'type discrete [ 2 ] {{ a, b }};' or '}}' in variable {name}"))
    if not name or len(found) != 1:
        hint = "write: variable rain { type discrete [ 2 ] { no, yes }; }"
        raise PrmkbError(f"variable {name!r} needs a name and exactly one type", place, hint)
    size = int(found[0][1])
    labels = tuple(_labels(found[0][2], size))
    positions = {label: position for position, label in enumerate(labels)}
    if not 0 < size == len(labels) == len(positions):
        message = f"variable {name} declares {size} states, but lists {len(positions)} different ones"
        raise PrmkbError(message, scanner.place(found[0]), f"it lists: {listing(labels)}.")
    return Variable(name, types.setdefault(labels, Type(f"{name}.states", labels)), positions, place)


def _tables(
    scanner: Scanner, blocks: list[tuple[str, list[re.Match[str]], Place]], variables: dict[str, Variable]
) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    cells = 0
    for heading, entries, place in blocks:
        child, *parents = family = _family(heading, variables, place)
        if child.name in tables:
            raise PrmkbError(f"{child.name} has a second probability block", place, "remove one of them.")
        cells += math.prod(len(variable.positions) for variable in family)
        limits.CELLS.check(cells, f"with {child.name}, the network", place)
        chains = tuple(Chain((), parent.name, parent.type.name) for parent in parents)
        tables[child.name] = Table(chains, Block(scanner, child, parents, place).probs(entries))
    return tables


def _family(heading: str, variables: dict[str, Variable], place: Place) -> list[Variable]:
    """Return the child and then the parents, from `( child | a, b )` or `( child a b )`."""
    names = []
    if heading.startswith("(") and heading.endswith(")"):
        for item in _labels(heading[1:-1].replace("|", ","), 1):
            names += [item] if item in variables else item.split()
    if not names or len(set(names)) < len(names):
        hint = "name each variable once: probability ( child | parent1, parent2 )"
        raise PrmkbError(f"cannot read the heading {heading[:200]!r}", place, hint)
    for name in names:
        if name not in variables:
            raise PrmkbError(f"there is no variable {name!r}", place, suggest(name, variables, "variables"))
    return [variables[name] for name in names]


class Block:
    """Turns the entries of one probability block into a table."""

    def __init__(self, scanner: Scanner, child: Variable, parents: Sequence[Variable], place: Place) -> None:
        self.scanner, self.child, self.parents, self.place = scanner, child, parents, place
        self.rows = math.prod(len(parent.positions) for parent in parents)
        self.states = len(child.positions)

    def probs(self, entries: list[re.Match[str]]) -> NDArray[np.float64]:
        """Return P(child | parents), with one row per combination of parent states."""
        if len(entries) == 1 and entries[0][1] == "table":
            values = np.array(self._numbers(entries[0], self.states * self.rows))
            # A flat table lets the child vary slowest.
            values = values.reshape(self.states, self.rows).T.copy()
            return normalise(values, lambda row: (self._name(row), self.scanner.place(entries[0])))
        chosen = self._choose(entries)
        values = np.array([self._numbers(entry, self.states) for entry in entries])[chosen]
        return normalise(values, lambda row: (self._name(row), self.scanner.place(entries[chosen[row]])))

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
                    message = f"the row of {self._name(rows)} is given twice"
                    raise PrmkbError(message, self.scanner.place(entry), "remove one of them.")
                spelt_out.add(rows)
            chosen[rows] = number
        chosen[chosen < 0] = default
        if chosen.min() < 0:
            message = f"there are no probabilities for {self._name(int(chosen.argmin()))}"
            raise PrmkbError(message, self.place, "list every row, or add a default. Noisy-MAX is not read.")
        return chosen

    def _rows(self, entry: re.Match[str]) -> int | NDArray[np.int64]:
        """Return the row that an entry's labels select, or all such rows if a label is `*`."""
        labels = _labels(entry[2], len(self.parents))
        if len(labels) != len(self.parents):
            message = f"a row of {self.child.name} has {len(labels)} labels, not {len(self.parents)}"
            hint = f"give one for each parent: ({listing([parent.name for parent in self.parents])})."
            raise PrmkbError(message, self.scanner.place(entry), hint)
        rows: int | NDArray[np.int64] = 0
        for label, (name, _, positions, _) in zip(labels, self.parents, strict=True):
            rows = rows * len(positions)
            if label in positions:
                rows = rows + positions[label]
            elif label == "*":
                rows = np.add.outer(rows, np.arange(len(positions))).ravel()
            else:
                message = f"in the table of {self.child.name}, {name} has no state {label!r}"
                raise PrmkbError(message, self.scanner.place(entry), suggest(label, positions, "states"))
        return rows

    def _numbers(self, entry: re.Match[str], expected: int) -> list[float]:
        words = _without_comments(entry[3]).replace(",", " ").split()
        if len(words) != expected:
            message = f"an entry of {self.child.name} has {len(words):,} numbers, not {expected:,}"
            hint = f"its states are {listing(self.child.type.labels)}. Each entry ends with ';'."
            raise PrmkbError(message, self.scanner.place(entry), hint)
        try:
            return list(map(float, words))
        except ValueError as error:
            message = f"in the table of {self.child.name}, {str(error).partition(': ')[2]} is not a number"
            raise PrmkbError(message, self.scanner.place(entry), "write it like 0.25 or 1e-5.") from None

    def _name(self, row: int) -> str:
        combinations = itertools.product(*(parent.type.labels for parent in self.parents))
        labels = next(itertools.islice(combinations, row, None))
        given = [f"{parent.name} = {label}" for parent, label in zip(self.parents, labels, strict=True)]
        return f"{self.child.name} given {', '.join(given)}" if given else self.child.name


def _attributes(variables: dict[str, Variable], tables: dict[str, Table]) -> tuple[Attribute, ...]:
    if missing := [name for name in variables if name not in tables]:
        message = f"there is no probability block for {listing(missing)}"
        raise PrmkbError(message, variables[missing[0]].place, "every variable needs one.")
    graph = {name: [parent.attribute for parent in table.parents] for name, table in tables.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][:-1]
        message = f"these variables form a cycle: {listing(cycle)}"
        raise PrmkbError(message, variables[cycle[0]].place, "remove one of the arcs between them.") from None
    return tuple(
        Attribute(name, type_.name, (tables[name],), place) for name, type_, _, place in variables.values()
    )
