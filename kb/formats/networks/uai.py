"""The format of the UAI competitions, and its evidence files. Variables and states are numbers, as text."""

import functools
import json
import re
from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

import numpy as np

from prmkb.errors import Location, PrmkbError, warn
from prmkb.formats.networks.flat_families import Family
from prmkb.formats.networks.flat_network import Network
from prmkb.formats.networks.states import States, numbers
from prmkb.formats.networks.uai_orders import Function, Layout, are_conditional, in_standard_order
from prmkb.formats.text import read_text
from prmkb.model import limits
from prmkb.model.records import Model

NAME_COMMENT = re.compile(r'# ([0-9]+) is (".*")')
"""How an export gives the name of a variable."""


class Words:
    """The words of a file, and how many have been taken."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._words: list[str] = []
        self._line_starts: list[int] = []
        self._taken = 0
        self.lines = read_text(path).rstrip().split("\n")
        for line in self.lines:
            self._line_starts.append(len(self._words))
            self._words += line.partition("#")[0].split()

    @property
    def left(self) -> int:
        return len(self._words) - self._taken

    @property
    def place(self) -> Location:
        """The line of the next word."""
        return Location(self._path, bisect_right(self._line_starts, self._taken))

    def take(self, count: int, what: str) -> list[str]:
        if count > self.left:
            raise PrmkbError(f"the file ends within {what}", self.place)
        self._taken += count
        return self._words[self._taken - count : self._taken]

    def integer(self, what: str) -> int:
        return self._whole(1, what)[0]

    def integers(self, what: str) -> list[int]:
        """Take a count, and then as many whole numbers."""
        return self._whole(self.integer(f"the length of {what}"), what)

    def _whole(self, count: int, what: str) -> list[int]:
        for at, word in enumerate(self._words[self._taken : self._taken + count]):
            if not (word.isascii() and word.isdigit() and len(word) < 19):
                self._taken += at
                raise PrmkbError(f"expected a whole number as {what}, but found {word[:50]!r}", self.place)
        return list(map(int, self.take(count, what)))

    def finish(self) -> None:
        if self.left:
            message = f"expected the end of the file, but found {self._words[self._taken][:50]!r}"
            raise PrmkbError(message, self.place, "check the counts before it.")


def read_uai(path: Path) -> Model:
    """Read BAYES as tables if every row is a distribution; otherwise, and for MARKOV, as factors."""
    words, network = Words(path), Network(path)
    place, [kind] = words.place, words.take(1, "its heading")
    if kind.upper() not in ("BAYES", "MARKOV"):
        raise PrmkbError(f"expected BAYES or MARKOV, but found {kind[:50]!r}", place)
    sizes = _declare(words, network)
    functions = _functions(words, network)
    layout = Layout(words.lines, sizes, functions, bayes=kind.upper() == "BAYES")
    functions = in_standard_order(layout)
    for name, text in (layout.agrum_names | _exported_names(words.lines)).items():
        network.display(name, text)
    if layout.bayes:
        if are_conditional(functions):
            for _, (*parents, child), values, place, _ in functions:
                network.define_rows(Family(child, parents, place), values.reshape(-1, child.size), place)
            return network.model()
        odd = next(each for each in functions if not are_conditional([each]))
        message = "the file says BAYES, but the rows of this table are not distributions"
        warn(message, odd.place, "it is read as MARKOV, with every table as written.")
    for name, scope, values, place, _ in functions:
        if not scope:  # a constant weighs every state of any one variable alike
            scope = network.find(["0"], place)
            values = values.repeat(network.reserve(scope, name, place))
        network.weigh(name, scope, values, place)
    return network.model(directed=False)


def _declare(words: Words, network: Network) -> list[int]:
    place, sizes = words.place, words.integers("the sizes of the variables")
    limits.STATES.check(sum(set(sizes)), "the network", place)
    limits.CELLS.check(sum(sizes), "the network", place)
    labels = functools.cache(lambda size: States(tuple(map(str, range(size)))))
    for number, size in enumerate(sizes):
        network.declare(str(number), labels(size), place)
    return sizes


def _functions(words: Words, network: Network) -> list[Function]:
    scopes = []
    for number in range(words.integer("the number of tables")):
        place, indices = words.place, words.integers(f"the scope of table {number}")
        scopes.append((network.find(list(map(str, indices)), place), place))
    functions = []
    for number, (scope, scope_place) in enumerate(scopes):
        place, table = words.place, f"table {number}"
        cells = network.reserve(scope, table, place)
        if (count := words.integer(f"the size of {table}")) != cells:
            hint = f"it is over the variables {', '.join(variable.name for variable in scope)}."
            raise PrmkbError(f"{table} has {count:,} numbers, not {cells:,}", place, hint)
        values = np.array(numbers(words.take(cells, table), table, place))
        functions.append(Function(f"table{number}", scope, values, place, scope_place))
    words.finish()
    return functions


def _exported_names(lines: list[str]) -> dict[str, str]:
    names = {}
    for match in filter(None, map(NAME_COMMENT.fullmatch, lines)):
        with suppress(ValueError):
            names[match[1]] = json.loads(match[2]).encode().decode()
    return names


def read_evid(path: Path) -> list[tuple[str, str]]:
    """Return (variable, state) for each finding of an evidence file."""
    words = Words(path)
    # The older form starts with a number of cases, which makes the count of words even for one case.
    if words.left % 2 == 0 and words.left > 0:
        place = words.place
        if (cases := words.integer("the number of findings")) != 1:
            hint = (
                "write the number of findings, then a variable and a state for each. A file holds one case."
            )
            raise PrmkbError(f"the file does not hold the {cases:,} findings that it announces", place, hint)
    count = words.integer("the number of findings")
    findings = [(str(words.integer("a variable")), str(words.integer("a state"))) for _ in range(count)]
    words.finish()
    return findings
