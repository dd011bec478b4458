"""Building the diagrams of a problem with OxiDD, and taking them out as arrays.

For each component, root = AND over its factors f of [f is not zero], as a function of the levels that
`logic.py` describes. A gate has no level: the diagram of each of its states is made from those of its inputs.
"""

import operator
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from oxidd.bcdd import BCDDFunction, BCDDManager
from oxidd.util import DDMemoryError

from prmkb.base import progress
from prmkb.base.arrays import Bools, Ints
from prmkb.inference.diagrams.logic import Levels, Logic

MAX_CACHE = 1 << 24

# OxiDD reserves a stack of 1 GiB for each thread of its own, unless it is told otherwise. Ours use none.
os.environ.setdefault("OXIDD_STACK_SIZE", str(64 << 20))


Operator = Callable[[BCDDFunction, BCDDFunction], BCDDFunction]


class _Pending(NamedTuple):
    """An AND or an OR whose operands are not yet combined, so that a reader of the same kind can add more."""

    combine: Operator
    operands: list[BCDDFunction]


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
        self._logic, self._levels = logic, levels
        self.done = 0
        """How many factors have been taken in."""
        cache_entries, threads = min(max(capacity // 2, 1), MAX_CACHE), 1
        self._manager = BCDDManager(capacity, cache_entries, threads)
        self._manager.add_vars(len(levels.component))
        self._false, self._true = self._manager.false(), self._manager.true()
        self._states: dict[int, list[BCDDFunction]] = {}
        self._pending: dict[int, _Pending] = {}
        self._made: list[BCDDFunction] = []
        """No result is let go, so that the capacity bounds the time as well as the memory."""
        self._operators: dict[tuple[BCDDFunction, ...], Operator] = {
            (self._false, self._false, self._false, self._true): operator.and_,
            (self._false, self._true, self._true, self._true): operator.or_,
        }
        """By the truth table of a gate with two inputs."""

    def run(self, outputs: Bools, conjoined: bool) -> Diagram:
        roots = self._roots()
        asked, cell_roots = self._logic.problem.outputs.scopes.select(outputs), []
        for start, end in pairwise(asked.bounds.tolist()):
            scope = asked.variable[start:end].tolist()
            allowed = roots[self._logic.component[scope[0]]] if conjoined else self._true
            for states in product(*map(self._states_of, scope)):
                cell_roots.append(self._combined(operator.and_, [*states, allowed]))
        level, children, edges = self._arrays([*roots, *cell_roots])
        return Diagram(
            level,
            children,
            roots=edges[: len(roots)],
            cell_roots=edges[len(roots) :],
            built=self._manager.num_inner_nodes(),
        )

    def _roots(self) -> list[BCDDFunction]:
        """Take in each factor, and return for each component the worlds that all its factors allow."""
        logic, factors = self._logic, self._logic.problem.factors
        allowed = [list[BCDDFunction]() for _ in range(logic.components)]
        is_nonzero, cell_bounds = (factors.values[logic.cells] != 0).tolist(), logic.bounds.tolist()
        variables, scope_bounds = factors.scopes.variable.tolist(), factors.scopes.bounds.tolist()
        for factor in self._levels.factors[~logic.unary[self._levels.factors]].tolist():
            scope = variables[scope_bounds[factor] : scope_bounds[factor + 1]]
            own_cells = slice(cell_bounds[factor], cell_bounds[factor + 1])
            cells = [self._true if nonzero else self._false for nonzero in is_nonzero[own_cells]]
            if logic.defines[factor]:
                self._define(scope, cells)
            else:
                switched = np.flatnonzero(logic.switched[own_cells]).tolist()
                for level, cell in enumerate(switched, self._levels.first_switch[factor]):
                    cells[cell] = self._manager.var(level)
                allowed[logic.component[scope[0]]].append(self._table(scope, cells))
            self.done += 1
            progress.report("Building a decision diagram")
        self.done = len(self._levels.factors)
        return [self._combined(operator.and_, [self._true, *reversed(each)]) for each in allowed]

    def _combined(self, combine: Operator, operands: list[BCDDFunction]) -> BCDDFunction:
        self._made += accumulate(operands, combine)
        return self._made[-1]

    def _states_of(self, variable: int) -> list[BCDDFunction]:
        """Return for each state of a variable the worlds in which it has that state."""
        if variable in self._pending:
            combine, operands = self._pending.pop(variable)
            # From the last level up, each operand goes on top of the result and copies nothing of it.
            result = self._combined(combine, sorted(operands, key=lambda each: -(each.node_level() or 0)))
            self._states[variable] = [~result, result]
        elif variable not in self._states:
            first, size = self._levels.first_bit[variable], self._logic.problem.factors.sizes[variable]
            bits = [self._manager.var(level) for level in range(first, first + size - 1)]
            none_before = accumulate((~bit for bit in bits), operator.and_, initial=self._true)
            self._states[variable] = list(map(operator.and_, none_before, [*bits, self._true]))
        return self._states[variable]

    def _define(self, scope: Sequence[int], cells: list[BCDDFunction]) -> None:
        """Make the states of a gate, which is the last variable of the `scope`, from its table."""
        *inputs, gate = scope
        size = self._logic.problem.factors.sizes[gate]
        if len(inputs) == 2 and size == 2 and (combine := self._operators.get(tuple(cells[1::2]))):
            self._pending[gate] = _Pending(combine, self._operands(combine, inputs))
            if not self._logic.inner[gate]:
                self._states_of(gate)
        else:
            later = [self._table(inputs, cells[state::size]) for state in range(1, size)]
            self._states[gate] = [~self._combined(operator.or_, later), *later]

    def _operands(self, combine: Operator, inputs: Sequence[int]) -> list[BCDDFunction]:
        """Return what an AND or an OR combines. A pending input of the same kind gives its own operands."""
        operands = list[BCDDFunction]()
        for variable in inputs:
            pending = self._pending.get(variable)
            if pending and pending.combine is combine:
                operands += pending.operands
            else:
                operands += self._states_of(variable)[1:]
        return operands

    def _table(self, scope: Sequence[int], cells: list[BCDDFunction]) -> BCDDFunction:
        """Return the function that is cells[k] where `scope` is in its k-th joint state."""
        for variable in reversed(scope):
            states = self._states_of(variable)
            rows = zip(*(cells[state :: len(states)] for state in range(len(states))), strict=True)
            cells = [self._choice(states, row) for row in rows]
        return cells[0]

    def _choice(self, states: Sequence[BCDDFunction], branches: Sequence[BCDDFunction]) -> BCDDFunction:
        """Return the function that is branches[k] wherever states[k] holds."""
        chosen = branches[-1]
        for state, branch in zip(states[-2::-1], branches[-2::-1], strict=True):
            if branch != branches[-1]:
                chosen = state.ite(branch, chosen)
                self._made.append(chosen)
        return chosen

    def _arrays(self, roots: list[BCDDFunction]) -> tuple[Ints, Ints, Ints]:
        """Return the level and the children of each node, and the edge of each root.

        Walking the nodes from Python would take far longer than this detour through a DDDMP file.
        """
        with tempfile.TemporaryDirectory(prefix="prmkb-diagram-") as folder:
            path = Path(folder, "nodes")
            self._manager.export_dddmp(path, roots, ascii=True)
            with path.open("rb") as file:
                header = {name: rest for name, *rest in map(bytes.split, iter(file.readline, b".nodes\n"))}
            # A line has the node, its variable and its two edges. The first node is the constant.
            count, rows = int(header[b".nnodes"][0]) - 1, np.zeros((0, 3), np.int64)
            if count:
                rows = np.loadtxt(
                    path,
                    np.int64,
                    comments=None,
                    skiprows=len(header) + 2,
                    usecols=(1, 2, 3),
                    max_rows=count,
                    ndmin=2,
                )
        variable, if_true, if_false = rows.T
        level = np.append(len(self._levels.component), np.array(header[b".permids"], np.int64)[variable])
        children = np.append([1, 1], np.column_stack([if_false, if_true]))
        return level, _edges(children), _edges(np.array(header[b".rootids"], np.int64))


def _edges(numbers: Ints) -> Ints:
    """DDDMP counts nodes from one, and a minus sign negates. Our edge is twice the node, plus one to
    negate."""
    return 2 * (np.abs(numbers) - 1) + np.where(numbers < 0, 1, 0)
