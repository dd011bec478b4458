"""The plan on a decision diagram: one pass up gives Z, and one pass down its derivatives (Darwiche, 2003).

W(node) = w(v) · W(high) + w(not v) · W(low), for the level v that the node tests, and Z = W(root).
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import NO_FLOATS, Bools, Floats, Ints, float_totals, marks, offsets, ranges
from prmkb.graph.factors import Scopes, finite, log, logs_of, normalised, rescaled
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.cost import Cost, Stage
from prmkb.inference.diagrams import diagram_kernels
from prmkb.inference.diagrams.building import Diagram
from prmkb.inference.diagrams.capacities import capacities_within
from prmkb.inference.diagrams.logic import Levels, Logic
from prmkb.inference.elimination.sampling_kernels import draw
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.program import Flipped, GoalDiagram, Program

MAX_FLIPPED_LEVELS = 4_000
"""The walk over pairs of edges goes one call deeper for each level."""


@dataclass(eq=False)
class _Weighing:
    """The values of the factors, as the weights of the levels."""

    weights: Floats
    logs: Floats
    """Of the cells of the factors."""
    log_totals: Floats
    """For each free variable, what its weights were divided by."""


class DiagramProgram(Program):
    """A built diagram. A path from a root to true is a set of worlds, and Z is the sum over those paths of
    the product of their weights."""

    def __init__(self, logic: Logic, levels: Levels, diagram: Diagram, rooted: Bools, spent: float) -> None:
        """The `rooted` outputs have roots of their own. The others are read from the pass down."""
        self._logic = logic
        self._levels = levels
        self._diagram = diagram
        self._rooted = rooted
        self._problem = logic.problem
        self._maximises = bool(logic.problem.maximised.any())
        self._free = np.flatnonzero(logic.free)
        self._sizes = self._problem.factors.sizes[self._free]
        self._first_state = np.zeros(len(logic.free), np.int64)
        self._first_state[self._free] = offsets(self._sizes)[:-1]
        self._unary = np.flatnonzero(logic.unary)
        self._unary_cells = logic.state_cells(self._unary)
        variable = logic.last[self._unary]
        self._unary_states = ranges(self._first_state[variable], self._problem.factors.sizes[variable])
        switches = np.bincount(logic.factor_of_cell[logic.switched], minlength=len(logic.last))
        self._switches = ranges(levels.first_switch, switches)
        nodes = len(diagram.level)
        seconds = spent + cost.NODE_PASS * nodes * self._problem.runs
        variables = len(self._free) + int(logic.defines.sum())
        self.cost = Cost(
            seconds, cost.BYTES_PER_NODE * diagram.built, diagram.built, variables, searched=spent
        )

    @property
    def nbytes(self) -> int:
        return 24 * len(self._diagram.level) + 24 * len(self._logic.cells)

    def stages(self) -> list[Stage]:
        nodes, variables = len(self._diagram.level), int(self.cost.variables)
        return [
            Stage("decision diagram", "numpy", self._diagram.built, nodes, 0, variables, 4 * nodes, 4 * nodes)
        ]

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        logic, diagram, outputs = self._logic, self._diagram, self._problem.outputs
        weighing, value, solution = self._upward(values)
        if self._maximises:
            if not solution.impossible:
                solution.beliefs[outputs.given(self._worlds(weighing, value, values, 1, None)[0]).starts] = 1
            return solution
        rooted, others = outputs.select(self._rooted), outputs.select(~self._rooted)
        cells = rooted.scopes.cells(rooted.sizes)
        solution.beliefs[rooted.cells()] = normalised(
            np.exp(rescaled(value[diagram.cell_roots], cells)[0]), cells
        )
        if len(others) or logic.wanted.any():
            opens = self._levels.component.searchsorted(np.arange(logic.components + 1))
            tested, skipped = diagram_kernels.downward(
                diagram.level, diagram.children, weighing.weights, value, diagram.roots, opens
            )
            skipped[self._switches] = 0  # a path that skips a variable holds in both its states
            by_level = np.logaddexp(tested, log(skipped).repeat(2))
            cases = self._cases(others.scopes.variable)
            solution.beliefs[others.cells()] = np.exp(by_level[cases] + weighing.weights[cases])
            if logic.wanted.any():
                solution.gradients = self._gradients(weighing, by_level, len(values), weights or Weights())
        return solution

    def flipped(self, counted: Bools, budget: Budget) -> Flipped | None:
        """With the evidence e and a counted cell g as functions of the independent roots x, forcing root i to
        s gives Σ P(x) e(x) g(x with x[i] = s) / Σ P(x) e(x).

        A second copy of the logic would square the size of the diagram. But e and g are read at inputs that
        differ in one place, so their two diagrams are walked side by side.
        """
        variables = self._problem.flipped
        logic, diagram, scopes = self._logic, self._diagram, self._problem.outputs.scopes
        weighing, value, solution = self._upward(self._problem.factors.values)
        if solution.impossible or len(self._levels.component) > MAX_FLIPPED_LEVELS:
            return None
        evidence = diagram.roots[logic.component[scopes.variable]].repeat(
            self._problem.factors.sizes[scopes.variable]
        )
        is_asked = marks(len(self._levels.component), self._levels.first_bit[variables])
        for capacity in capacities_within(budget):
            pairs = diagram_kernels.Pairs(diagram.level, diagram.children, weighing.weights, value, capacity)
            if found := pairs.flipped(evidence[counted], diagram.cell_roots[counted], is_asked):
                now, by_case, made = found
                return Flipped(now, by_case[self._cases(variables)].reshape(-1, 2), cost.NODE * made)
        return None

    def goal_diagram(self) -> GoalDiagram:
        diagram, levels = self._diagram, self._levels.first_bit[self._problem.flipped]
        return GoalDiagram(diagram.level, diagram.children, int(diagram.cell_roots[1]), levels)

    def draw(self, values: Floats, count: int, rng: Generator) -> Solution:
        weighing, value, solution = self._upward(values)
        solution.draws = np.zeros((count, len(self._logic.free)), np.int64)
        if not solution.impossible:
            solution.draws = self._worlds(weighing, value, values, count, rng)
        return solution

    def _upward(self, values: Floats) -> tuple[_Weighing, Floats, Solution]:
        logic, diagram, weighing = self._logic, self._diagram, self._weigh(values)
        value = diagram_kernels.upward(diagram.level, diagram.children, weighing.weights, self._maximises)
        totals = float_totals(logic.component[self._free], weighing.log_totals[self._free], logic.components)
        return weighing, value, logic.solution(value[diagram.roots] + totals, values)

    def _weigh(self, values: Floats) -> _Weighing:
        """Level j of a variable is true with w[j] / (w[j] ⊕ w[j + 1] ⊕ ...), given that none before it is."""
        logic, logs = self._logic, logs_of(values[self._logic.cells])
        own = float_totals(self._unary_states, logs[self._unary_cells], int(self._sizes.sum()))
        weights = np.full(2 * len(self._levels.component), -np.inf)
        log_totals = np.zeros(len(logic.free))
        add = np.maximum if self._maximises else np.logaddexp
        for size in np.unique(self._sizes).tolist():
            alike = self._free[self._sizes == size]
            states = own[np.add.outer(self._first_state[alike], np.arange(size))]
            tails = add.accumulate(states[:, ::-1], axis=1)[:, ::-1]
            levels = np.add.outer(self._levels.first_bit[alike], np.arange(size - 1))
            weights[2 * levels + 1] = states[:, :-1] - finite(tails[:, :-1])
            weights[2 * levels] = np.where(tails[:, :-1] > -np.inf, tails[:, 1:] - finite(tails[:, :-1]), 0)
            log_totals[alike] = tails[:, 0]
        weights[2 * self._switches + 1] = logs[logic.switched]
        return _Weighing(weights, logs, log_totals)

    def _cases(self, binary: Ints) -> Ints:
        """Return where the weights of the two states of some free variables are."""
        return np.add.outer(2 * self._levels.first_bit[binary], [1, 0]).ravel()

    def _gradients(self, weighing: _Weighing, by_level: Floats, size: int, weights: Weights) -> Floats:
        logic, logs = self._logic, weighing.logs
        by_cell = np.full(len(logs), -np.inf)
        by_cell[logic.switched] = by_level[2 * self._switches + 1]
        constant = logic.bounds[:-1][logic.last < 0]
        by_cell[constant] = -finite(logs[constant])
        # A cell of one of a variable's factors counts with the product of the others, which may have zeros.
        own, state = logs[self._unary_cells], self._unary_states
        zeros = np.bincount(state, own == -np.inf)[state] - (own == -np.inf)
        others = np.where(zeros > 0, -np.inf, np.bincount(state, finite(own))[state] - finite(own))
        ours = logic.wanted[logic.factor_of_cell[self._unary_cells]]
        variable = logic.last[self._unary[logic.wanted[self._unary]]]
        by_state = by_level[self._cases(variable)] - finite(weighing.log_totals[variable]).repeat(2)
        by_cell[self._unary_cells[ours]] = by_state + others[ours]
        by_cell += logs_of(np.broadcast_to(weights.others, len(logic.last)) * 1.0)[logic.factor_of_cell]
        gradients, wanted = np.full(size, -np.inf), logic.wanted[logic.factor_of_cell]
        np.logaddexp.at(gradients, logic.cells[wanted], by_cell[wanted])
        return gradients

    def _worlds(
        self, weighing: _Weighing, value: Floats, values: Floats, count: int, rng: Generator | None
    ) -> Ints:
        """Return the states of all variables in so many worlds: drawn, or without `rng` the heaviest."""
        logic, diagram, weights = self._logic, self._diagram, weighing.weights
        uniforms = rng.random((count, len(weights) // 2)) if rng else NO_FLOATS
        bits = uniforms < np.exp(weights[1::2]) if rng else (weights[1::2] > weights[::2])[None]
        if bits.size:
            paths = diagram.level, diagram.children, weights, value, diagram.roots
            diagram_kernels.descend(*paths, uniforms.reshape(-1), bits.reshape(-1))
        states = np.zeros((count, len(logic.free)), np.int64)
        for size in np.unique(self._sizes).tolist():
            alike = self._free[self._sizes == size]
            own = bits[:, np.add.outer(self._levels.first_bit[alike], np.arange(size - 1))]
            states[:, alike] = (~np.logical_or.accumulate(own, axis=2)).sum(axis=2)
        gates = self._levels.factors[logic.defines[self._levels.factors]]
        tables = self._problem.factors.holding(values).take(gates)
        draw(
            Scopes.singletons(logic.last[gates]),
            tables,
            np.arange(len(gates) + 1),
            states,
            rng or np.random.default_rng(0),
        )
        return states
