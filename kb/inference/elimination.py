"""Variable elimination over a set of factors: cost it, then run it on either engine."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from prmkb.arrays import Bools, Floats
from prmkb.inference import numpy_engine, sql_engine
from prmkb.inference.budget import BYTES_PER_BUCKET_CELL, BYTES_PER_POOL_CELL, Budget, OverBudget
from prmkb.inference.factors import NO_SCOPES, Factors, Scopes
from prmkb.inference.ordering import best_order
from prmkb.inference.plan import Outcome, make_plan

Engine = Literal["auto", "sql", "numpy"]


@dataclass(frozen=True)
class Solution:
    log_total: float
    """The log of the sum over all states of the factors' product or, when maximising, of its maximum."""
    beliefs: Floats
    """The posterior table of each probe, joined. When maximising, one best state has all the weight."""


class Elimination:
    """A plan that fits the budget. Making one allocates no table."""

    def __init__(self, factors: Factors, budget: Budget, probes: Scopes = NO_SCOPES) -> None:
        order = best_order(factors.sizes, factors.scopes, budget.most_cells)
        if order.largest > budget.most_cells:
            raise OverBudget.by_table(order.largest, order.widest)
        self.factors, self.plan = factors, make_plan(factors, order, probes)
        self.largest = int(self.plan.terms.max(initial=0))
        self.bytes = self.largest * BYTES_PER_BUCKET_CELL + self.plan.pool_cells * BYTES_PER_POOL_CELL
        if self.bytes > budget.bytes:
            raise OverBudget(order.largest, self.bytes, order.widest)

    def solve(self, engine: Engine, maximise: bool = False) -> Solution:
        outcome = self._run(engine, maximise)
        return Solution(log_product(outcome.log_scales, self.factors.log_constants()), outcome.beliefs)

    def impossible_factors(self) -> Bools:
        """Mark the factors of each connected piece whose product is zero everywhere."""
        scopes, eliminated = self.factors.scopes, self.plan.tree.eliminated
        zero = self.plan.tree_bucket[np.isneginf(self._run("numpy", maximise=True).log_scales)]
        impossible = np.isneginf(self.factors.log_constants())
        if len(zero):
            piece = scopes.components(len(self.factors.sizes))
            pieces = piece[eliminated.variable[np.isin(eliminated.owner, zero)]]
            impossible[scopes.owner[np.isin(piece[scopes.variable], pieces)]] = True
        return impossible

    def _run(self, engine: Engine, maximise: bool) -> Outcome:
        run = sql_engine.run if engine == "sql" else numpy_engine.run
        return run(self.plan, self.factors.log_values, maximise)


def log_product(*log_values: Floats) -> float:
    """Add up logs. NumPy's sum is pairwise, so its error stays near one rounding for millions of terms."""
    return math.fsum(float(values.sum()) for values in log_values)
