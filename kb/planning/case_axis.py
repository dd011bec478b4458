"""Many cases through one plan, side by side.

The case is an extra variable that is not eliminated. So it is the last axis of every bucket that has it, and
the inner loops run along it. What is the same in all cases has no such axis, and is computed once.
"""

import math
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_BOOLS, Floats
from prmkb.graph.factors import Scopes
from prmkb.inference import cost
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Compiled, Compiler, Outline, Subproblem

INNER_CASES, MAX_CASES = 256, 4096
RUN_SECONDS, RUN_BYTES = 2e-3, 24e6
"""A run takes the cases that fit these: enough to hide Python's share, and few enough for the CPU's cache."""


class CaseAxis:
    """A subproblem with an extra factor over each scope of `inputs`, whose values differ from case to
    case."""

    def __init__(
        self,
        subproblem: Subproblem,
        inputs: Scopes,
        cases: int,
        compiler: Compiler,
        first_wanted: bool = False,
    ) -> None:
        """The derivatives are by the tables that the subproblem wants. With `first_wanted`, each case has its
        own instead, by its first input."""
        self._subproblem, self._inputs, self._compile = subproblem, inputs, compiler
        self._cases, self._first_wanted = max(cases, 1), first_wanted
        self._plans: dict[int, Compiled] = {}
        self.cases_per_run = subproblem.settings.strategy.cases_per_run or self._best_length()
        """The most cases in one run."""

    @property
    def compiled(self) -> Compiled:
        return self._plan(self.cases_per_run)

    def outline(self, cases: int) -> Outline:
        """Return the cost of one pass over so many cases."""
        outline = Outline()
        outline.add(self.compiled.outline(), math.ceil(cases / self.cases_per_run))
        outline.cost = outline.cost.times(self.cases_per_run / self._cases / self._subproblem.runs)
        return outline

    def run(
        self, tables: list[Floats], probs: Floats | None = None, weights: Floats | None = None
    ) -> Solution:
        """Solve all cases. `tables` hold the inputs' values, with a row for each cell and a column for each
        case.

        The beliefs and the remainder have a column for each case too, and the remainder includes ln Z. The
        gradients are those of Σ weight · ln Z by the network's tables, or with `first_wanted` those of each
        case by the first input.
        """
        cases = tables[0].shape[1]
        own = self._subproblem.network.tables.probs if probs is None else probs
        length = self.cases_per_run
        while length >= 8 * max(cases, 2):
            length //= 4
        compiled, rows = self._plan(length), sum(map(len, tables))
        values = np.empty(len(own) + rows * length)
        values[: len(own)] = own
        inputs = values[len(own) :].reshape(rows, length)
        whole = Solution(0.0)
        if self._subproblem.wanted:
            whole.gradients = np.full(len(own), -np.inf)
        beliefs, remainders, gradients = [], [], []
        for first in range(0, cases, length):
            count = min(length, cases - first)
            np.concatenate([table[:, first : first + count] for table in tables], out=inputs[:, :count])
            inputs[:, count:] = inputs[:, :1]  # a short run is filled up with copies, which have no weight
            each = None if weights is None else np.pad(weights[first : first + count], (0, length - count))
            solution = compiled.run(values, None if each is None else Weights(each, float(each.sum())))
            beliefs.append(solution.beliefs.reshape(-1, length)[:, :count])
            remainders.append(solution.log_remainder.reshape(-1, length)[:, :count] + solution.log_z)
            if self._first_wanted:
                by_input = solution.gradients[len(own) :].reshape(rows, length)
                gradients.append(by_input[: len(tables[0]), :count])
            elif len(whole.gradients):
                np.logaddexp(whole.gradients, solution.gradients[: len(own)], out=whole.gradients)
        whole.beliefs, whole.log_remainder = _side_by_side(beliefs), _side_by_side(remainders)
        if gradients:
            whole.gradients = _side_by_side(gradients)
        return whole

    def _best_length(self) -> int:
        """Return how many cases a run should take, from the cost of a plan for two. It is a power of two."""
        subproblem, budget = self._subproblem, self._subproblem.settings.budget
        if self._cases <= 2 or (two := self._plan(2)).refusal:
            return 2
        runs = subproblem.runs * self._cases / 2
        overhead = cost.RUN + cost.BUCKET * 3 * len(subproblem.network)
        seconds_each = max(two.cost.seconds / runs - overhead, 1e-9) / 2
        by_time = (
            MAX_CASES if subproblem.settings.engine == "sql" else max(RUN_SECONDS / seconds_each, INNER_CASES)
        )
        by_memory = min(RUN_BYTES, budget.table_bytes) / max(two.cost.bytes / 2, 1)
        by_table = budget.max_table / max(two.cost.largest / 2, 1)
        most = min(by_time, by_memory, by_table, MAX_CASES, 2 * self._cases - 1)
        return 1 << int(np.log2(max(most, 2)))

    def _plan(self, length: int) -> Compiled:
        if length not in self._plans:
            self._plans[length] = self._compile(self._with_axis(length))
        return self._plans[length]

    def _with_axis(self, length: int) -> Subproblem:
        """Return the subproblem for so many cases at once. A long axis is made of two variables."""
        subproblem, network = self._subproblem, self._subproblem.network
        sizes = np.array([length // INNER_CASES, INNER_CASES] if length > INNER_CASES else [length])
        case = len(network) + np.arange(len(sizes))

        def by_case(scopes: Scopes) -> Scopes:
            return scopes.followed_by(Scopes.repeated(case, len(scopes)))

        first_input = len(network.tables.cpt)
        network = network.with_variables(sizes, np.zeros_like(sizes)).with_blank_factors(
            by_case(self._inputs)
        )
        first_varying = subproblem.varying.start if subproblem.varying else first_input
        return replace(
            subproblem,
            network=network,
            outputs=by_case(subproblem.outputs),
            maximised=np.resize(subproblem.maximised, len(network))
            if len(subproblem.maximised)
            else NO_BOOLS,
            kept=Scopes.repeated(np.append(subproblem.kept.variable, case)),
            varying=range(first_varying, len(network.tables.cpt)),
            wanted=range(first_input, first_input + 1) if self._first_wanted else subproblem.wanted,
            runs=subproblem.runs * self._cases / length,
        )


def _side_by_side(tables: list[Floats]) -> Floats:
    return tables[0] if len(tables) == 1 else np.hstack(tables)
