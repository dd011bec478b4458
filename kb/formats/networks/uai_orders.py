"""The order of the entries in a UAI table, on which the programs that write the format disagree.

In the format, the last variable of a scope varies fastest. pgmpy lets the first variable of a BAYES scope
vary fastest. pyAgrum lets the child vary fastest and then the first parent; in a MARKOV file, it lists the
variables from fastest to slowest in a comment.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.errors import Location, PrmkbError, suggest
from prmkb.formats.networks.flat_families import Variable
from prmkb.model.distributions import ROUNDING, SILENT_MISS, stacked, within_rounding

ORDERS = ("standard", "pgmpy", "pyagrum")
CHOICE = re.compile(r"\s*#\s*order\s*:\s*(\w+)\s*", re.IGNORECASE)


class Function(NamedTuple):
    name: str
    scope: list[Variable]
    values: NDArray[np.float64]
    place: Location
    scope_place: Location

    def reordered(self, fastest_first: Sequence[Variable]) -> "Function":
        """Return it with the last of its scope fastest, given the order that its values have."""
        strides, stride = {}, 1
        for variable in fastest_first:
            strides[variable.name], stride = stride, stride * variable.size
        cells = np.zeros(1, np.int64)
        for variable in self.scope:
            cells = np.add.outer(cells, strides[variable.name] * np.arange(variable.size)).ravel()
        return self._replace(values=self.values[cells])


@frozen
class Layout:
    """How a file is laid out, which is all that can show its writer."""

    lines: list[str]
    sizes: list[int]
    functions: list[Function]
    bayes: bool

    def comment(self, place: Location) -> str:
        return self.lines[(place.line or 1) - 1].partition("#")[2].strip()

    @cached_property
    def agrum_names(self) -> dict[str, str]:
        """The name of each variable, if every scope has its own line, and a name as its comment."""
        names = {each.scope[-1].name: self.comment(each.scope_place) for each in self.functions if each.scope}
        named = all(name and not re.search(r"\||^[Pp]r?\s*\(", name) for name in names.values())
        lines = {each.scope_place for each in self.functions}
        return names if self.bayes and named and len(lines) == len(self.functions) else {}

    def is_by_agrum(self) -> bool:
        if not self.bayes:
            return any(line.rstrip().endswith("# nbr Factors") for line in self.lines[:9])
        # Its tables follow the variables, and have a line for each row, indented by two.
        return (
            list(self.agrum_names) == [str(k) for k in range(len(self.sizes))]
            and sum("#" in line for line in self.lines) == len(self.functions)
            and sum(bool(re.match(r"  \S", line)) for line in self.lines)
            == sum(math.prod(parent.size for parent in each.scope[:-1]) for each in self.functions)
        )

    def may_be_by_pgmpy(self) -> bool:
        """Say whether, as pgmpy does, the file sorts the sizes as text and gives each table one line."""
        starts = [each.place.line or 0 for each in self.functions]
        return (
            self.sizes == sorted(self.sizes, key=str)
            and all(later - earlier == 2 for earlier, later in pairwise([*starts, len(self.lines) + 1]))
            and not any("#" in line for line in self.lines)
        )

    def read_as(self, order: str) -> list[Function]:
        if order == "standard" or (order == "pgmpy" and not self.bayes):
            return self.functions
        return [each.reordered(self._fastest_first(each, order)) for each in self.functions]

    def _fastest_first(self, function: Function, order: str) -> list[Variable]:
        scope = function.scope
        if self.bayes:
            return scope if order == "pgmpy" else scope[-1:] + scope[:-1]
        by_name = {each.name: each for each in scope}
        listed = re.findall(r"\d+", self.comment(function.place))
        if sorted(listed) != sorted(by_name):
            message = "pyAgrum gives the order of a table in a comment, and this one has none that fits"
            raise PrmkbError(message, function.place, "save the file again.")
        return [by_name[name] for name in listed]


def in_standard_order(layout: Layout) -> list[Function]:
    """Return the tables in the order that a comment chooses, the writer shows or the numbers allow."""
    for number, choice in enumerate(map(CHOICE.fullmatch, layout.lines), 1):
        if choice:
            if choice[1].lower() not in ORDERS:
                place = Location(layout.functions[0].place.path, number) if layout.functions else None
                raise PrmkbError(
                    f"there is no order {choice[1]!r}", place, suggest(choice[1], ORDERS, "orders")
                )
            return layout.read_as(choice[1].lower())
    if layout.is_by_agrum():
        return layout.read_as("pyagrum")
    standard = layout.functions
    if not layout.bayes:
        return standard
    fit = _fit(standard)
    if fit and layout.agrum_names:
        _refuse_if_different(standard, layout.read_as("pyagrum"), "pyAgrum")
    elif (alike := layout.may_be_by_pgmpy()) or not fit:
        other = layout.read_as("pgmpy")
        if _fit(other) > fit:
            return other
        if alike and _fit(other) == fit:
            _refuse_if_different(standard, other, "pgmpy")
    return standard


def are_conditional(functions: Sequence[Function]) -> bool:
    """Say whether every table has a distribution over its last variable in each row."""
    return all(each.scope for each in functions) and all(
        (np.abs(rows) <= 1 + ROUNDING).all() and within_rounding(rows).all() for rows in _rows(functions)
    )


def _fit(functions: Sequence[Function]) -> int:
    """Return 2 if all rows are distributions, 1 if they are so but for rounding, and otherwise 0."""
    if not are_conditional(functions):
        return 0
    are_exact = all(np.abs(rows.sum(axis=1) - 1).max() <= SILENT_MISS for rows in _rows(functions))
    return 2 if are_exact else 1


def _rows(functions: Sequence[Function]) -> list[NDArray[np.float64]]:
    """Return the rows of all tables, as one array for each length."""
    return [rows for _, rows in stacked([each.values.reshape(-1, each.scope[-1].size) for each in functions])]


def _refuse_if_different(standard: list[Function], other: list[Function], writer: str) -> None:
    for ours, theirs in zip(standard, other, strict=True):
        if not np.array_equal(ours.values, theirs.values):
            message = (
                f"the order of this table is ambiguous: the file looks like one by {writer}, which departs "
                "from the format's order, and the numbers do not tell which is meant"
            )
            hint = (
                f"add the line '# order: {writer.lower()}' if {writer} wrote it, or else '# order: standard'."
            )
            raise PrmkbError(message, ours.place, hint)
