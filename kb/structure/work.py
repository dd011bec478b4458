"""The whole work for a set of factors: classes, then patterns, then populations, then plain rounds."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from prmkb.arrays import Ints
from prmkb.inference.budget import Budget, OverBudget
from prmkb.inference.elimination import Elimination, Engine, Solution
from prmkb.inference.factors import Factors, Scopes
from prmkb.structure import costs
from prmkb.structure.appraisal import Appraisal, appraise
from prmkb.structure.cache import Cache
from prmkb.structure.discovery import discover, savable, units_of
from prmkb.structure.gspan import Readings
from prmkb.structure.pieces import Pieces
from prmkb.structure.stages import Counted, Problem, Shared

Method = Literal["auto", "ve", "sve", "pd"]

WIDE_TABLE = 1 << 20
"""With a table this large after sharing, the plan without it is made too, and the cheaper one runs."""


@dataclass(frozen=True)
class Settings:
    budget: Budget
    method: Method = "auto"
    engine: Engine = "auto"
    approximate: bool = False
    maximise: bool = False
    cache: Cache = field(default_factory=Cache)


@dataclass(frozen=True)
class Step:
    """One stage of a plan. Operations are table cells visited."""

    stage: str
    engine: str
    units: int
    """The pieces of instances or matches, the members of populations, or the buckets."""
    distinct: int
    """How many of them are computed or read from the cache."""
    cached: int
    variables: int
    forward_operations: int
    backward_operations: int
    saved_operations: int
    """The forward operations that repeating the work for each unit would add."""


class Work:
    """Making it allocates no table beyond those of the factors."""

    def __init__(
        self,
        factors: Factors,
        probes: Scopes,
        instance: Ints,
        settings: Settings,
        patterns: Readings | Scopes | None = None,
    ) -> None:
        """`instance` is each factor's. `patterns` are stored matches, or the graph in which to find some."""
        self.settings, self.log_values = settings, factors.log_values
        self.stages: dict[str, Shared] = {}
        self._saved: dict[str, int] = {}
        self._counted: Counted | None = None
        self.reason = f"--method {settings.method} was asked for"
        rest = None
        if settings.method != "ve" and self._may_pay(factors):
            rest = self._share(Problem(factors, factors.digests(), instance, probes), patterns)
        if rest is None or rest.largest > WIDE_TABLE:
            try:
                plain = Elimination(factors, settings.budget, probes)
            except OverBudget:
                if rest is None:
                    raise
            else:
                if rest is not None and plain.plan.forward_operations < rest.plan.forward_operations:
                    self.reason, rest = "sharing would leave a wider network than it found", None
                if rest is None:
                    self.stages, self._counted, rest = {}, None, plain
        self.rest: Elimination = rest

    @property
    def method(self) -> str:
        if self.settings.method != "auto":
            return self.settings.method
        return "pd" if "patterns" in self.stages else "sve" if self._counted else "ve"

    @property
    def largest(self) -> int:
        return max([self.rest.largest, *(stage.messages.work.largest for stage in self.stages.values())])

    @property
    def cost(self) -> float:
        shared = sum(stage.forward_operations for stage in self.stages.values())
        return shared + self.rest.plan.forward_operations * (costs.SQL_TERM if self.rest.spills else 1)

    def steps(self) -> list[Step]:
        engine = "numpy" if self.settings.engine == "numpy" else "sql"
        steps = [
            Step(
                name, engine, len(stage.pieces), len(stage.keys), stage.cached, int(stage.pieces.inner.sum()),
                stage.forward_operations, stage.backward_operations, self._saved[name],
            )
            for name, stage in self.stages.items()
        ]  # fmt: skip
        if (counted := self._counted) and counted.populations:
            steps.append(Step("populations", "numpy", counted.members, counted.populations, 0, 0, counted.forward_operations, 0, 0))
        return [*steps, step_of("rounds", self.rest, self.settings.engine)]

    def solve(self) -> Solution:
        engine, log_values, log_total = self.settings.engine, self.log_values, 0.0
        for stage in self.stages.values():
            log_values, log_scale = stage.forward(log_values, engine)
            log_total += log_scale
        changed = self._counted.forward(log_values) if self._counted else None
        solution = self.rest.solve(engine, self.settings.maximise, changed)
        beliefs = solution.beliefs
        for stage in reversed(self.stages.values()):
            beliefs = stage.backward(beliefs)
        return Solution(log_total + solution.log_total, beliefs)

    def _may_pay(self, factors: Factors) -> bool:
        """Judge by sizes alone, so that a small query loses no time."""
        if self.settings.method != "auto":
            return True
        repeated = factors.scopes.cells(factors.sizes).sum() - len(factors.log_values)
        saving = costs.TABLE_VISITS * repeated + (costs.VARIABLE / 2 - costs.SIGNATURE) * len(factors)
        self.reason = "too little work repeats for sharing to pay"
        return bool(repeated > 0 and saving > self._fixed_cost)

    @property
    def _fixed_cost(self) -> float:
        return costs.SQL_PLAN / (4 if self.settings.engine == "numpy" or len(self.settings.cache.keys) else 1)

    def _share(self, problem: Problem, patterns: Readings | Scopes | None) -> Elimination | None:
        automatic = self.settings.method == "auto"
        try:
            problem = self._add_stage("classes", problem, by_instance(problem))
            if self.settings.method != "sve" and patterns is not None:
                if isinstance(patterns, Readings):
                    mining = 2 * costs.SQL_PLAN + 2 * costs.EMBEDDING * len(patterns.chain)
                    patterns = None if automatic and savable(problem) < mining else discover(problem, patterns).instances
                if patterns is not None:
                    problem = self._add_stage("patterns", problem, units_of(problem, patterns))
            if automatic and not self.stages:
                return None
            if automatic:
                self.reason = f"sharing over {' and '.join(self.stages)} saves more than finding it costs"
            self._counted = Counted(problem)
            return Elimination(self._counted.factors, self.settings.budget, problem.probes)
        except OverBudget:
            return None

    def _add_stage(self, name: str, problem: Problem, units: Scopes) -> Problem:
        pieces, appraisal = worthwhile_pieces(problem, units)
        cost = self._fixed_cost / 2 + costs.SQL_TERM * appraisal.sql_terms * (self.settings.engine != "numpy")
        if pieces is None or (self.settings.method == "auto" and appraisal.gain @ appraisal.counts < cost):
            return problem
        settings = self.settings
        self.stages[name] = Shared(problem, pieces, settings.budget, settings.cache, settings.maximise)
        self._saved[name] = int(appraisal.operations @ (appraisal.counts - 1))
        return self.stages[name].rest


def by_instance(problem: Problem) -> Scopes:
    order = np.argsort(problem.instance, kind="stable")
    return Scopes(int(problem.instance.max(initial=0)) + 1, problem.instance[order], order)


def worthwhile_pieces(problem: Problem, units: Scopes) -> tuple[Pieces | None, Appraisal]:
    pieces = Pieces(problem.factors, problem.digests, units)
    appraisal = appraise(pieces, problem.asked)
    if not appraisal.taken.any():
        return None, appraisal
    if (appraisal.taken != pieces.inner).any():
        eliminable = np.zeros(len(problem.factors.sizes), bool)
        eliminable[pieces.variables.variable[appraisal.taken]] = True
        members = Scopes(units.count, pieces.unit[pieces.members.owner], pieces.members.variable)
        pieces = Pieces(problem.factors, problem.digests, members, eliminable)
    return pieces, appraisal


def step_of(stage: str, work: Elimination, engine: Engine) -> Step:
    plan = work.plan
    buckets, variables = len(plan.terms), len(plan.tree.eliminated.variable)
    return Step(stage, work.engine(engine), buckets, buckets, 0, variables, plan.forward_operations, plan.backward_operations, 0)
