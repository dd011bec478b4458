"""Building the diagrams of a problem with OxiDD, and taking them out as arrays."""

import operator
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from pathlib import Path
from typing import Any

import numpy as np
from oxidd.bcdd import BCDDFunction, BCDDManager
from oxidd.util import DDMemoryError

from prmkb.base import progress
from prmkb.base.arrays import Bools, Ints
from prmkb.inference.diagrams.logic import Levels, Logic

MAX_CACHE = 1 << 24

# OxiDD reserves a stack of 1 GiB for each thread of its own, unless it is told otherwise. Ours use none.
os.environ.setdefault("OXIDD_STACK_SIZE", str(64 << 20))


@dataclass(eq=False)
class Diagram:
    """Nodes and edges are as in `diagram_kernels.py`."""

    level: Ints
    children: Ints
    roots: Ints
    """For each component, the worlds that its factors allow."""
    cell_roots: Ints
    """For each cell of the outputs that were asked for, those of them in which it holds. If the roots are
    not to be *conjoined*, it is all the worlds in which it holds."""
    built: int
    """The nodes that were made on the way."""


def build(
    logic: Logic, levels: Levels, outputs: Bools, capacity: int, conjoined: bool = True
) -> Diagram | float:
    """Return the diagram with roots for some `outputs`. If `capacity` nodes are too few, return the share
    of the factors that they sufficed for."""
    builder = _Builder(logic, levels, capacity)
    try:
        return builder.run(outputs, conjoined)
    except DDMemoryError:
        return builder.done / max(len(levels.factors), 1)


class _Builder:
    def __init__(self, logic: Logic, levels: Levels, capacity: int) -> None:
        self._logic, self._levels, self.done = logic, levels, 0
        self._manager = BCDDManager(capacity, min(max(capacity // 2, 1), MAX_CACHE), 1)
        self._manager.add_vars(len(levels.component))
        self._false, self._true = self._manager.false(), self._manager.true()
        self._states: dict[int, list[BCDDFunction]] = {}
        self._operands: dict[int, tuple[Any, list[BCDDFunction]]] = {}
        """For each inner gate that is an AND or an OR, that operator and what it has yet to combine."""
        self._made: list[BCDDFunction] = []
        """No result is let go, so that the capacity bounds the time as well as the memory."""
        self._operators: dict[tuple[BCDDFunction, ...], Any] = {
            (self._false, self._false, self._false, self._true): operator.and_,
            (self._false, self._true, self._true, self._true): operator.or_,
        }

    def run(self, outputs: Bools, conjoined: bool) -> Diagram:
        logic, factors = self._logic, self._logic.problem.factors
        allowed = [list[BCDDFunction]() for _ in range(logic.components)]
        nonzero, bounds = (factors.values[logic.cells] != 0).tolist(), logic.bounds.tolist()
        variables, starts = factors.scopes.variable.tolist(), factors.scopes.bounds.tolist()
        for factor in self._levels.factors[~logic.unary[self._levels.factors]].tolist():
            scope = variables[starts[factor] : starts[factor + 1]]
            cells = [
                self._true if cell else self._false for cell in nonzero[bounds[factor] : bounds[factor + 1]]
            ]
            if logic.defines[factor]:
                self._define(scope, cells)
            else:
                switched = np.flatnonzero(logic.switched[bounds[factor] : bounds[factor + 1]])
                for level, cell in enumerate(switched.tolist(), self._levels.first_switch[factor]):
                    cells[cell] = self._manager.var(level)
                allowed[logic.component[scope[0]]].append(self._table(scope, cells))
            self.done += 1
            progress.report("Building a decision diagram")
        self.done = len(self._levels.factors)
        roots = [self._fold(operator.and_, [self._true, *each[::-1]]) for each in allowed]
        asked = logic.problem.outputs.scopes.select(outputs)
        cell_roots = [
            self._fold(
                operator.and_, [*states, roots[logic.component[scope[0]]] if conjoined else self._true]
            )
            for scope in np.split(asked.variable, asked.bounds[1:-1])[: len(asked)]
            for states in product(*map(self._states_of, scope.tolist()))
        ]
        levels, children, edges = self._arrays([*roots, *cell_roots])
        return Diagram(
            levels, children, edges[: len(roots)], edges[len(roots) :], self._manager.num_inner_nodes()
        )

    def _fold(self, combine: Any, operands: list[BCDDFunction]) -> BCDDFunction:
        self._made += accumulate(operands, combine)
        return self._made[-1]

    def _states_of(self, variable: int) -> list[BCDDFunction]:
        """Return for each state of a variable the worlds in which it has that state."""
        if variable in self._operands:
            combine, operands = self._operands.pop(variable)
            # From the last level up, each operand goes on top of the result and copies nothing of it.
            result = self._fold(combine, sorted(operands, key=lambda each: -(each.node_level() or 0)))
            self._states[variable] = [~result, result]
        elif variable not in self._states:
            first, size = self._levels.first_bit[variable], self._logic.problem.factors.sizes[variable]
            bits = [self._manager.var(level) for level in range(first, first + size - 1)]
            none_before = accumulate((~bit for bit in bits), operator.and_, initial=self._true)
            states = list(map(operator.and_, none_before, [*bits, self._true]))
            self._states[variable] = states
        return self._states[variable]

    def _define(self, scope: Sequence[int], cells: list[BCDDFunction]) -> None:
        *inputs, gate = scope
        size = self._logic.problem.factors.sizes[gate]
        if len(inputs) == 2 and size == 2 and (combine := self._operators.get(tuple(cells[1::2]))):
            operands = list[BCDDFunction]()
            for variable in inputs:
                theirs, pending = self._operands.get(variable, (None, []))
                operands += pending if theirs is combine else self._states_of(variable)[1:]
            self._operands[gate] = combine, operands
            if not self._logic.inner[gate]:
                self._states_of(gate)
            return
        later = [self._table(inputs, cells[state::size]) for state in range(1, size)]
        self._states[gate] = [~self._fold(operator.or_, later), *later]

    def _table(self, scope: Sequence[int], cells: list[BCDDFunction]) -> BCDDFunction:
        """Return the function that is cells[k] where `scope` is in its k-th joint state."""
        for variable in reversed(scope):
            states = self._states_of(variable)
            rows = zip(*(cells[state :: len(states)] for state in range(len(states))), strict=True)
            cells = [self._choice(states, row) for row in rows]
        return cells[0]

    def _choice(self, states: Sequence[BCDDFunction], branches: Sequence[BCDDFunction]) -> BCDDFunction:
        chosen = branches[-1]
        for state, branch in zip(states[-2::-1], branches[-2::-1], strict=True):
            if branch != branches[-1]:
                self._made.append(chosen := state.ite(branch, chosen))
        return chosen

    def _arrays(self, roots: list[BCDDFunction]) -> tuple[Ints, Ints, Ints]:
        """Walking the nodes from Python would take far longer than this detour through a DDDMP file."""
        with tempfile.TemporaryDirectory(prefix="prmkb-diagram-") as folder:
            self._manager.export_dddmp(path := Path(folder, "nodes"), roots, ascii=True)
            with path.open("rb") as file:
                header = {name: rest for name, *rest in map(bytes.split, iter(file.readline, b".nodes\n"))}
            # A row has the node, its variable and its two edges. The first is the constant.
            count, rows = int(header[b".nnodes"][0]) - 1, np.zeros((0, 3), np.int64)
            if count:
                rows = np.loadtxt(
                    path, np.int64, None, skiprows=len(header) + 2, usecols=(1, 2, 3), max_rows=count, ndmin=2
                )
        tested = np.array(header[b".permids"], np.int64)
        level = np.append(len(self._levels.component), tested[rows[:, 0]])
        return (
            level,
            _edges(np.append([1, 1], rows[:, :0:-1])),
            _edges(np.array(header[b".rootids"], np.int64)),
        )


def _edges(numbers: Ints) -> Ints:
    """DDDMP counts nodes from one, and a minus sign negates."""
    return 2 * (np.abs(numbers) - 1) + (numbers < 0)
