"""The least solution of boolean equations, as gates without a cycle: Gaussian elimination over AND and OR.

A linear equation is x = b OR (c[1] AND x[1]) OR ..., where b and each c[j] are gates over what lies outside
the cycle. In the least solution x does not support itself, so its own term is dropped, and the rest takes its
place in the other equations. Equal gates are made once, so a link that works both ways has one gate for both.
"""

import numpy as np
from cython import bint, cclass, declare, final
from cython.cimports.buffers import BoolView, Int, IntView

from prmkb.base.array_types import Ints

TRUE = -2
_FALSE, _TRUE = declare(Int, -1), declare(Int, -2)


@final
@cclass
class Equations:
    """A node is a variable, a constant, or a new gate. Those are numbered after the variables."""

    is_and: BoolView
    bounds: IntView
    inputs: IntView
    is_unknown: BoolView
    is_lagged: BoolView
    steps: Int
    component: Int
    numbers: dict[Int, Int]
    gates: list[Int]

    def __init__(
        self,
        is_and: BoolView,
        bounds: IntView,
        inputs: IntView,
        is_unknown: BoolView,
        is_lagged: BoolView,
        steps: Int,
    ) -> None:
        """Variable v is the AND or the OR of inputs[bounds[v] : bounds[v + 1]]. Of the inputs that are
        unknown, an AND has at most one that is not *lagged*, or read from the round before."""
        self.is_and, self.bounds, self.inputs = is_and, bounds, inputs
        self.is_unknown, self.is_lagged, self.steps = is_unknown, is_lagged, steps
        self.numbers, self.gates = {}, []

    def solve(self, order: IntView, opens: IntView, rounds: IntView) -> tuple[Ints, Ints] | Int:
        """Solve component k, whose unknowns are order[opens[k] : opens[k + 1]], in rounds[k] rounds. In each,
        more of its lagged inputs become true, so one more round than they are is enough.

        Return rows of an OR and its node, and for each new gate a row of whether it is an AND, its two inputs
        and its component. If the steps run out, return the component.
        """
        solved: list[tuple[Int, Int]] = []
        for component in range(len(rounds)):
            self.component = component
            unknowns: list[Int] = [order[k] for k in range(opens[self.component], opens[self.component + 1])]
            values: dict[Int, Int] = {}
            for turn in range(rounds[self.component]):
                rows: dict[Int, dict[Int, Int]] = {v: self._equation(v, values) for v in unknowns}
                if not self._eliminate(unknowns, rows):
                    return self.component
                values = self._substitute(unknowns, rows, turn == rounds[self.component] - 1)
            solved += values.items()
        return np.array(solved, np.int64).reshape(-1, 2), np.array(self.gates, np.int64).reshape(-1, 4)

    def _equation(self, variable: Int, before: dict[Int, Int]) -> dict[Int, Int]:
        """Return the coefficient of each unknown, and under TRUE the constant term."""
        is_and: bint = self.is_and[variable]
        known: Int = _TRUE if is_and else _FALSE
        row: dict[Int, Int] = {}
        for arc in range(self.bounds[variable], self.bounds[variable + 1]):
            node: Int = self.inputs[arc]
            if self.is_unknown[arc] and not self.is_lagged[arc]:
                row[node] = _TRUE
            else:
                known = self._gate(is_and, known, before.get(node, _FALSE) if self.is_lagged[arc] else node)
        self.steps -= self.bounds[variable + 1] - self.bounds[variable]
        return dict.fromkeys(row, known) if is_and and row else row | {_TRUE: known}

    def _eliminate(self, order: list[Int], rows: dict[Int, dict[Int, Int]]) -> bint:
        readers: dict[Int, dict[Int, None]] = {v: {} for v in [*order, _TRUE]}
        for variable in order:
            for other in rows[variable]:
                readers[other][variable] = None
        for variable in order:
            row: dict[Int, Int] = rows[variable]
            row.pop(variable, None)
            readers[variable].pop(variable, None)
            for other in row:
                readers[other].pop(variable)
            if row.get(_TRUE) == _TRUE:
                rows[variable] = row = {_TRUE: _TRUE}
            self.steps -= len(row) * len(readers[variable])
            if self.steps < 0:
                return False
            for reader in readers.pop(variable):
                theirs: dict[Int, Int] = rows[reader]
                through: Int = theirs.pop(variable)
                for other, coefficient in row.items():
                    if other != reader:
                        path: Int = self._gate(True, through, coefficient)
                        theirs[other] = self._gate(False, theirs.get(other, _FALSE), path)
                        readers[other][reader] = None
        return True

    def _substitute(self, order: list[Int], rows: dict[Int, dict[Int, Int]], is_last: bint) -> dict[Int, Int]:
        """In the last round the equations read the variables themselves, and ANDs keep their inputs."""
        values: dict[Int, Int] = {}
        for variable in reversed(order):
            if not (is_last and self.is_and[variable]):
                value: Int = _FALSE
                for other, coefficient in rows[variable].items():
                    term: Int = self._gate(True, coefficient, other if is_last else values.get(other, _TRUE))
                    value = self._gate(False, value, term)
                values[variable] = value
        return values

    def _gate(self, is_and: bint, one: Int, other: Int) -> Int:
        low, high = min(one, other), max(one, other)
        decisive: Int = _FALSE if is_and else _TRUE
        if low == decisive or high == decisive:
            return decisive
        if low < 0 or low == high:
            return high
        key: Int = (low << 31 | high) << 1 | is_and
        if key not in self.numbers:
            self.numbers[key] = len(self.is_and) + len(self.numbers)
            self.gates += [int(is_and), low, high, self.component]
        return self.numbers[key]
