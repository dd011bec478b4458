"""Many cases through one plan, side by side.

The case is an extra variable that is not eliminated. So it is the last axis of every bucket that has it, and
the inner loops run along it. What is the same in all cases has no such axis, and is computed once.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.graph.factors import Scopes
from prmkb.inference import cost
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Compiled, Compiler, Outline, Subproblem

INNER_CASES, MAX_CASES = 256, 4096
RUN_SECONDS, RUN_BYTES = 2e-3, 24e6
"""A run takes the cases that fit these: enough to hide Python's share, and few enough for the CPU's cache."""


class CaseAxis:
    """A subproblem with an extra factor over each scope of `slots`, whose values differ from case to case."""

    def __init__(
        self,
        subproblem: Subproblem,
        slots: Scopes,
        cases: int,
        compiler: Compiler,
        first_wanted: bool = False,
    ) -> None:
        """Derivatives are by the tables that the subproblem wants, or for each case by the first slot."""
        self._subproblem = subproblem
        self._slots = slots
        self._cases = max(cases, 1)
        self._compile = compiler
        self._first_wanted, self._plans = first_wanted, dict[int, Compiled]()
        self.cases_per_run = subproblem.settings.strategy.cases_per_run or 2
        """The most cases in one run."""
        if (
            cases > 2
            and not subproblem.settings.strategy.cases_per_run
            and not (two := self._plan(2)).refusal
        ):
            runs = subproblem.runs * self._cases / 2
            seconds = (
                max(two.cost.seconds / runs - cost.RUN - cost.BUCKET * 3 * len(subproblem.network), 1e-9) / 2
            )
            room = min(RUN_BYTES, subproblem.settings.budget.table_bytes) / max(two.cost.bytes / 2, 1)
            within = subproblem.settings.budget.max_table / max(two.cost.largest / 2, 1)
            wanted = (
                MAX_CASES if subproblem.settings.engine == "sql" else max(RUN_SECONDS / seconds, INNER_CASES)
            )
            self.cases_per_run = 1 << int(
                np.log2(max(min(wanted, room, within, MAX_CASES, 2 * cases - 1), 2))
            )

    @property
    def compiled(self) -> Compiled:
        return self._plan(self.cases_per_run)

    def outline(self, cases: int) -> Outline:
        """Of one pass over so many cases."""
        outline, runs = Outline(), -(-cases // self.cases_per_run)
        outline.add(self.compiled.outline(), runs)
        outline.cost = outline.cost.times(self.cases_per_run / self._cases / self._subproblem.runs)
        return outline

    def run(
        self, tables: list[Floats], probs: Floats | None = None, weights: Floats | None = None
    ) -> Solution:
        """Solve all cases. `tables` hold the slots' values, with a row for each cell and a column for each
        case.

        The beliefs and the remainder have a column for each case too, and the remainder includes ln Z. The
        gradients are those of Σ weight · ln Z by the network's tables, or with `first_wanted` those of each
        case by the first slot.
        """
        cases, own = tables[0].shape[1], self._subproblem.network.tables.probs if probs is None else probs
        length = self.cases_per_run
        while length >= 8 * max(cases, 2):
            length //= 4
        compiled, rows = self._plan(length), sum(map(len, tables))
        values = np.empty(len(own) + rows * length)
        values[: len(own)], slots = own, values[len(own) :].reshape(rows, length)
        whole = Solution(0.0, gradients=np.full(len(own) if self._subproblem.wanted else 0, -np.inf))
        beliefs, remainders, gradients = [], [], []
        for first in range(0, cases, length):
            count = min(length, cases - first)
            np.concatenate([table[:, first : first + count] for table in tables], out=slots[:, :count])
            slots[:, count:] = slots[:, :1]
            each = None if weights is None else np.pad(weights[first : first + count], (0, length - count))
            solution = compiled.run(values, None if each is None else Weights(each, float(each.sum())))
            beliefs.append(solution.beliefs.reshape(-1, length)[:, :count])
            remainders.append(solution.log_remainder.reshape(-1, length)[:, :count] + solution.log_z)
            if self._first_wanted:
                gradients.append(
                    solution.gradients[len(own) :].reshape(rows, length)[: len(tables[0]), :count]
                )
            elif len(whole.gradients):
                np.logaddexp(whole.gradients, solution.gradients[: len(own)], out=whole.gradients)
        whole.beliefs = _side_by_side(beliefs)
        whole.log_remainder = _side_by_side(remainders)
        whole.gradients = _side_by_side(gradients) if gradients else whole.gradients
        return whole

    def _plan(self, length: int) -> Compiled:
        if length not in self._plans:
            subproblem, network = self._subproblem, self._subproblem.network
            sizes = np.array([length // INNER_CASES, INNER_CASES] if length > INNER_CASES else [length])
            case = len(network) + np.arange(len(sizes))

            def by_case(scopes: Scopes) -> Scopes:
                return scopes.followed_by(Scopes.repeated(case, len(scopes)))

            tables = len(network.tables.cpt)
            network = network.with_variables(sizes, np.zeros_like(sizes)).with_slots(by_case(self._slots))
            self._plans[length] = self._compile(
                replace(
                    subproblem,
                    network=network,
                    outputs=by_case(subproblem.outputs),
                    maximised=np.resize(subproblem.maximised, len(network))
                    if len(subproblem.maximised)
                    else subproblem.maximised,
                    kept=Scopes.repeated(np.append(subproblem.kept.variable, case)),
                    varying=range(
                        subproblem.varying.start if subproblem.varying else tables, len(network.tables.cpt)
                    ),
                    wanted=range(tables, tables + 1) if self._first_wanted else subproblem.wanted,
                    runs=subproblem.runs * self._cases / length,
                )
            )
        return self._plans[length]


def _side_by_side(tables: list[Floats]) -> Floats:
    return tables[0] if len(tables) == 1 else np.hstack(tables)
