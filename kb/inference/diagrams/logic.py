"""A problem read as logic: gates, free variables, and factors that weigh their joint states.

A *gate* is a variable whose table gives one state for each row, so it is a function of the others and needs
no level in a diagram. Each free variable with k states takes k - 1 levels, and is in the state of the first
that is true, or else in its last. A factor over one free variable weighs those levels. In any other factor,
each cell that is neither 0 nor 1 gets a level of its own, a *switch*, which is true and weighs as that cell.
"""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, distinct, marks, offsets, owners, ranges
from prmkb.base.graph_kernels import depth_first
from prmkb.graph.factors import Scopes, logs_of
from prmkb.inference.diagrams import diagram_kernels
from prmkb.inference.problem import Problem, Solution

MAX_CELLS = 1 << 20
"""Each cell of a table is an operation on diagrams, so a problem with more is left to elimination."""
HEURISTICS = ("sweep", "large inputs first", "small inputs first", "gates first")
SMOOTHING_ROUNDS = 400


@dataclass(eq=False)
class Levels:
    """One order of the levels. Those of a component follow one another."""

    factors: Ints
    """All that are over some variable, each after those of the gates that it reads."""
    first_bit: Ints
    """Of each free variable."""
    first_switch: Ints
    """Of each factor."""
    component: Ints
    """Of each level."""


class Logic:
    def __init__(self, problem: Problem) -> None:
        self.problem, factors = problem, problem.factors
        scopes, sizes = factors.scopes, factors.sizes
        self.cells = factors.cells()
        self.bounds = offsets(scopes.cells(sizes))
        """Factor k has the cells[bounds[k] : bounds[k + 1]] of the values."""
        self.factor_of_cell = owners(np.diff(self.bounds))
        self.last: Ints = np.append(scopes.variable, -1)[np.where(scopes.lengths, scopes.bounds[1:] - 1, -1)]
        self.child = np.where(self.last == problem.child, problem.child, -1)
        self.wanted, varying = problem.is_wanted, problem.is_varying | problem.is_wanted
        values = factors.values[self.cells]
        soft = ((values != 0) & (values != 1)) | varying[self.factor_of_cell]

        self.defines: Bools = self._are_functions(values, soft)
        """Marks the factors that are the tables of gates."""
        present = marks(len(sizes), scopes.variable, problem.outputs.scopes.variable)
        self.free: Bools = present & ~marks(len(sizes), self.last[self.defines])
        self.unary: Bools = (scopes.lengths == 1) & self.free[self.last]
        self.unary &= (sizes[self.last] == 2) | ~self.wanted
        """Marks the factors that weigh the levels of a free variable."""
        self.constraining: Bools = (scopes.lengths > 0) & ~self.defines & ~self.unary
        self.switched: Bools = soft & self.constraining[self.factor_of_cell]
        """Marks the cells that have a switch."""
        label = (scopes + problem.outputs.scopes).components(len(sizes))
        self.component: Ints = distinct(label[present]).searchsorted(label)
        """Of each variable that is present."""
        self.components = int(self.component[present].max(initial=-1)) + 1

        # The graph of what reads what. A table shares its variable's node; other factors have their own.
        self._node = np.where(self.child >= 0, self.child, len(sizes) + np.arange(len(scopes)))
        reads = scopes.variable != self.child[scopes.owner]
        self._reader, self._read = self._node[scopes.owner[reads]], scopes.variable[reads]
        self.inner = self._flatten()

    @staticmethod
    def can_express(problem: Problem) -> bool:
        factors = problem.factors
        return bool(factors.scopes.cells(factors.sizes).sum(dtype=float) <= MAX_CELLS)

    @staticmethod
    def of(problem: Problem, however_few_gates: bool = False) -> "Logic | None":
        """Return None unless gates make up much of a problem, which diagrams can express."""
        logic = Logic(problem)
        gates = int(logic.defines.sum())
        return logic if however_few_gates or 4 * gates > logic.free.sum() + logic.switched.sum() / 4 else None

    def solution(self, log_z: Floats, values: Floats) -> Solution:
        """Return a solution whose beliefs are still zero, given ln Z of each component.

        The factors without variables add their own `values` to the whole.
        """
        constant, others = np.flatnonzero(self.last < 0), np.flatnonzero(self.last >= 0)
        example = np.full(self.components, -1)
        example[self.component[self.last[others]]] = others
        log_scales = np.append(log_z, logs_of(values[self.problem.factors.starts[constant]]))
        solution = Solution(float(log_scales.sum()), np.zeros(self.problem.output_cells))
        solution.log_scales = log_scales
        solution.scale_owner = np.append(example, constant)
        return solution

    def _are_functions(self, values: Floats, soft: Bools) -> Bools:
        """Mark the tables whose rows each have a single 1, and otherwise zeros."""
        factor = self.factor_of_cell
        states = np.where(self.child >= 0, self.problem.factors.sizes[self.child], 1)
        rows = np.flatnonzero((np.arange(len(factor)) - self.bounds[factor]) % states[factor] == 0)
        uneven = np.add.reduceat(values, rows) != 1
        return (self.child >= 0) & ~marks(len(states), factor[soft], factor[rows[uneven]])

    def levels(self, heuristic: str) -> Levels:
        """Order the levels as a depth-first walk from the results to their inputs meets them, or in a sweep.

        Of inputs that the heuristic takes for equal, the one with most readers comes first.
        """
        scopes, variables = self.problem.factors.scopes, len(self.free)
        node, reader, read = self._node, self._reader, self._read
        count = variables + len(scopes)
        component = np.append(self.component, self.component[self.last])

        def walk(key: Floats) -> Ints:
            order = np.lexsort((read, -np.bincount(read)[read], key[read], reader))
            starts = np.lexsort((marks(count, read), key, component))
            starts = starts[~marks(count, read)[starts]]
            return depth_first(starts, offsets(np.bincount(reader, minlength=count)), read[order])

        inputs = Scopes.of(count, np.sort(reader), read[np.argsort(reader, kind="stable")])
        leaves = diagram_kernels.leaves_below(walk(np.zeros(count)), inputs.bounds, inputs.variable)
        keys = {"small inputs first": leaves, "gates first": (leaves == 1).astype(float)}
        order = walk(keys.get(heuristic, -leaves))
        if heuristic == "sweep":
            order = self._swept(order, component, inputs)

        widths = np.zeros(count, np.int64)
        widths[:variables] = (self.problem.factors.sizes - 1) * self.free
        bits = widths.copy()
        widths[node] += np.bincount(self.factor_of_cell[self.switched], minlength=len(scopes))
        first = np.zeros(count, np.int64)
        first[order] = offsets(widths[order])[:-1]
        return Levels(
            self._inputs_first(node, count, order),
            first[:variables],
            first[node] + bits[node],
            component[order].repeat(widths[order]),
        )

    def _swept(self, order: Ints, component: Ints, inputs: Scopes) -> Ints:
        """Sort the nodes along the longest axis of each component, which suits a mesh: few arcs span any cut.

        Each node moves again and again towards the mean place of its neighbours, so the places approach the
        graph's Fiedler vector (compare FORCE: Aloul, Markov and Sakallah, 2003). Then it moves behind all
        that it reads: a switch must be tested only on the paths that select its cell.
        """
        rank = np.zeros(len(component), np.int64)
        rank[order] = np.arange(len(order))
        tails = rank[np.append(self._reader, self._read)]
        heads = rank[np.append(self._read, self._reader)]
        place, part = np.arange(len(order), dtype=float), component[order]
        degree = np.bincount(tails, minlength=len(order)).clip(min=1)
        total = np.bincount(part, degree)[part]
        for _ in range(SMOOTHING_ROUNDS):
            place = place / 4 + 3 / 4 * np.bincount(tails, place[heads], len(order)) / degree
            place -= np.bincount(part, degree * place)[part] / total
        behind = diagram_kernels.largest_below(order, inputs.bounds, inputs.variable, place[rank])
        return order[np.lexsort((behind[order], part))]

    def _flatten(self) -> Bools:
        """Let a gate read the inputs of each gate with the same table that it alone reads, and mark those.

        A wide gate arrives as a tree of small ones, and its inputs are to be ordered all together.
        """
        reader, read, count = self._reader, self._read, len(self.free) + len(self.last)
        table = np.full(count, -1)
        table[self.last[self.defines]] = self.problem.factors.kinds()[0][self.defines]
        inner = (np.bincount(read, minlength=count)[read] == 1) & (table[read] >= 0)
        inner &= table[read] == table[reader]
        top = np.arange(count)
        top[read[inner]] = reader[inner]
        while (top[top] != top).any():
            top = top[top]
        self._reader, self._read = top[reader[~inner]], read[~inner]
        return marks(count, read[inner])

    def _inputs_first(self, node: Ints, count: int, preferred: Ints) -> Ints:
        scopes = self.problem.factors.scopes
        factor = np.full(count, -1)
        factor[node] = np.arange(len(scopes))
        inputs = scopes.where(factor[scopes.variable] >= 0)
        starts = factor[preferred][factor[preferred] >= 0]
        order = depth_first(starts, inputs.bounds, factor[inputs.variable])
        return order[scopes.lengths[order] > 0]

    def state_cells(self, factors: Ints) -> Ints:
        """Return where the cells of some factors are among `cells`."""
        return ranges(self.bounds[factors], np.diff(self.bounds)[factors])
