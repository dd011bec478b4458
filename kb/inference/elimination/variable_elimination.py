"""Variable elimination: order a problem, lay it out, and choose the engine that runs it within the budget.

Z = Σ_x Π f. Eliminating v replaces the factors that have it by the message m = Σ_v Π f. A reverse pass over
the same steps gives each dZ/df, and with it every posterior: P(scope of f) = f · dZ/df / Z.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Floats, Ints, dot, marks, offsets, ranges
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import Factors, Scopes, Views, finite, log, values_of
from prmkb.inference import cost
from prmkb.inference.budget import Effort
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.elimination import matrix_products
from prmkb.inference.elimination.buckets import BucketTree, lay_out
from prmkb.inference.elimination.memory_engine import MIN_SPLIT_TERMS, Run, matrix_buckets
from prmkb.inference.elimination.ordering import Order, best_order
from prmkb.inference.problem import Problem, Ranked, Solution, Weights
from prmkb.inference.program import Program, Solver
from prmkb.inference.settings import Settings

if TYPE_CHECKING:
    from numpy.random import Generator

    from prmkb.inference.elimination.sampling import Conditionals

MAX_IDLE_BYTES = 32e6
"""The buffers of a plan up to this size are kept for its next run."""


@dataclass(eq=False)
class Elimination(Program):
    """A plan of variable elimination for a problem, with the engine that runs it and its estimated cost."""

    problem: Problem
    plan: BucketTree
    engine: str
    cost: Cost
    matrices: dict[int, int] = field(default_factory=dict)
    _keeps_buffers: bool = False
    _idle: list[Run] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    @property
    def nbytes(self) -> int:
        buffers = int(self.cost.bytes) if self.cost.bytes <= MAX_IDLE_BYTES else 0
        return self.plan.nbytes + buffers

    @cached_property
    def remainder(self) -> Scopes:
        return self.plan.separators(self.plan.roots)

    def stages(self) -> list[Stage]:
        plan = self.plan
        sizes = len(plan), len(plan), 0, int(plan.eliminated.sum())
        return [Stage("rounds", self.engine, *sizes, plan.forward_operations, plan.backward_operations)]

    def keep_buffers(self, keep: bool) -> None:
        self._keeps_buffers = keep

    def start(self) -> Run:
        """Return buffers for the engine in memory."""
        return Run(self.plan, self.problem.factors, self.matrices)

    def collect(self, values: Floats) -> Solution:
        """Run the forward pass alone."""
        return self.solve(values, go_back=False)

    def solve(self, values: Floats, weights: Weights | None = None, go_back: bool = True) -> Solution:
        """Run the plan with these `values` in the factors.

        The forward pass gives ln Z. The reverse pass, if `go_back`, gives the posteriors and the gradients.
        """
        if self.engine == "sql":
            from prmkb.inference.elimination.sql_engine import SqlRun

            with SqlRun(self.plan, self.problem.factors) as in_sql:
                return self._solve(in_sql, values, weights, go_back)
        run = self._take()
        solution = self._solve(run, values, weights, go_back)
        if self._keeps_buffers or self.cost.bytes <= MAX_IDLE_BYTES:
            self._idle.append(run)
        return solution

    @property
    def can_rank(self) -> bool:
        """Ranking reads the messages, so it needs a plan that maximises and keeps them all."""
        return bool(self.problem.maximised.any()) and len(self.plan.segments) <= 2

    def best_states(self, values: Floats, count: int) -> Ranked:
        from prmkb.inference.elimination.top_k import best_states

        return best_states(self, values, count)

    def draw(self, values: Floats, count: int, rng: "Generator", known: Ints | None = None) -> Solution:
        """Eliminate, and then draw each bucket's variables given those of the later buckets.

        `known` has the states of the kept variables in each world, and zero for the others.
        """
        solution, conditionals = self.conditionals(values)
        solution.draws = (
            np.zeros((count, len(self.problem.factors.sizes)), np.int64) if known is None else known
        )
        if not solution.impossible:
            conditionals.draw(solution.draws, rng)
        return solution

    def conditionals(self, values: Floats) -> tuple[Solution, "Conditionals"]:
        """Run the forward pass, and also return the distribution of each bucket's variables given the
        later."""
        from prmkb.inference.elimination.sampling import Conditionals

        plan, (solution, messages) = self.plan, self.messages(values)
        buckets = np.flatnonzero(plan.eliminated)[::-1]
        sources = Scopes(plan.operand_bounds, plan.source)
        sources = sources.where(ranges(0, sources.lengths) < plan.inputs[sources.owner]).take(buckets)
        tables = self.problem.factors.holding(values) + messages
        rows = np.where(sources.variable < 0, len(self.problem.factors) + ~sources.variable, sources.variable)
        return solution, Conditionals(plan.eliminations().take(buckets), tables.take(rows), sources.bounds)

    def messages(self, values: Floats) -> tuple[Solution, Factors]:
        """Run the forward pass, and also return every bucket's message."""
        from prmkb.inference.elimination.sql_engine import SqlRun

        every = np.arange(len(self.plan))
        if self.engine == "sql":
            with SqlRun(self.plan, self.problem.factors) as in_sql:
                solution = self._solve(in_sql, values, None)
                messages = values_of(in_sql.log_messages(every))
        else:
            solution = self._solve(run := self.start(), values, None)
            messages = run.messages(every)
        return solution, Views.dense(self.problem.factors.sizes, self.plan.separators(every)).holding(
            messages
        )

    def _take(self) -> Run:
        try:
            return self._idle.pop()
        except IndexError:
            return self.start()

    def _solve(self, run: Any, values: Floats, weights: Weights | None, go_back: bool = True) -> Solution:
        plan = self.plan
        run.load(values)
        run.forward()
        log_scales = run.log_scales.copy()
        log_remainder = run.log_messages(plan.roots) if len(plan.roots) else NO_FLOATS
        solution = Solution(float(log_scales.sum()), log_remainder=log_remainder)
        solution.log_scales, solution.scale_owner = log_scales, plan.origin
        if not (go_back and plan.needed.any()):
            solution.beliefs = np.zeros(plan.output_cells)
            solution.gradients = np.full(plan.gradient_cells, -np.inf)
            return solution
        run.backward(*self._seeds(log_remainder, weights) if len(plan.roots) or weights else ())
        solution.beliefs = run.beliefs.copy()
        solution.gradients = run.log_gradients() if plan.gradient_cells else NO_FLOATS
        return solution

    def _seeds(self, log_remainder: Floats, weights: Weights | None) -> tuple[Ints, Floats]:
        """Return where the reverse pass starts: the derivative of Σ w · ln m by each cell m of the roots.

        That is w / m. The result has each root's start, and the derivatives in logs.
        """
        plan, weights = self.plan, weights or Weights()
        seeds = np.where(
            log_remainder > -np.inf, log(np.asarray(weights.kept)) - finite(log_remainder), -np.inf
        )
        seeds = seeds if weights.log_adjoints is None else weights.log_adjoints
        starts = np.full(len(plan), -1)
        starts[plan.roots] = offsets(plan.cells[plan.roots])[:-1]
        others = np.flatnonzero((plan.parent < 0) & (starts < 0))
        starts[others] = len(seeds) + np.arange(len(others))
        each = np.broadcast_to(weights.others, len(self.problem.factors))
        return starts, np.append(seeds, log(np.append(each, 1.0)[plan.origin[others]]))


class EliminationSolver(Solver):
    """The solver that takes every sum of products, at a cost that grows exponentially with its width."""

    name = "elimination"

    @staticmethod
    def supports(problem: Problem, settings: Settings) -> bool:
        return not len(problem.flipped)

    def plan(self, rival_seconds: float, hurry: bool) -> Elimination | TooWide:
        seconds = min(
            self.problem.max_search, cost.QUICK_SEARCH if hurry else cost.SEARCH_SHARE * rival_seconds
        )
        if not self.settings.budget.wait:  # each search gets half of what the earlier ones have left
            seconds = min(seconds, max(cost.MAX_SEARCH - self.effort.spent[self.name] / 2, cost.FIRST_SEARCH))
        return plan_elimination(replace(self.problem, max_search=seconds), self.settings, self.effort)


def plan_elimination(
    problem: Problem, settings: Settings, effort: Effort | None = None
) -> Elimination | TooWide:
    """Return the plan on the engine that was asked for, or the quickest that fits, or why there is none."""
    order = order_of(problem, settings.engine == "sql")
    if effort:
        effort.spent[EliminationSolver.name] += order.seconds
    kept_bits = np.bincount(problem.kept.owner, np.log2(problem.factors.sizes[problem.kept.variable]))
    largest = max(order.largest, 0 if problem.factored else np.exp2(kept_bits).max(initial=0))
    if not order.complete or largest > 2.0**50:
        cells = max(float(order.cells.sum()), largest)
        blamed = order.widest if largest == order.largest else problem.kept.variable
        estimate = Cost(cells * cost.CELL * problem.runs, 8 * largest, largest, len(order.variables))
        return TooWide(estimate, blamed, at_least=not order.complete)
    found = choose_engine(problem, order, settings)
    searched = cost.SEARCH_SHARE * cost.CELL * problem.runs * float(order.cells.sum())
    cramped = (
        settings.engine != "sql"
        and not settings.approximate
        and (
            found.engine == "sql"
            if isinstance(found, Elimination)
            else settings.budget.exceeded(found.cost) != ["seconds"]
        )
    )
    if cramped and 0 < 2 * searched < min(cost.SECOND_SEARCH, problem.max_search):
        order = order_of(replace(problem, runs=problem.runs * cost.SECOND_SEARCH / searched), False)
        found = choose_engine(problem, order, settings)
    return found


def order_of(problem: Problem, in_sql: bool) -> Order:
    """Search for an elimination order, in which summed variables come before maximised ones."""
    factors, outputs = problem.factors, problem.outputs.scopes
    block = problem.maximised.astype(np.int64) if problem.is_mixed else NO_INTS
    kept = marks(len(factors.sizes), problem.kept.variable)
    # A single variable that some factor has needs no scope of its own.
    alone = (outputs.lengths > 1) | ~marks(len(kept), factors.scopes.variable)[
        outputs.variable[outputs.bounds[:-1]]
    ]
    scopes = factors.scopes + outputs.select(alone) if alone.any() else factors.scopes
    order = best_order(
        factors.sizes, scopes, kept, block, problem.step, in_sql, problem.runs, problem.max_search
    )
    return (
        problem.lined_up.if_cheaper(order, problem, scopes, kept)
        if problem.lined_up and not in_sql
        else order
    )


def choose_engine(problem: Problem, order: Order, settings: Settings) -> Elimination | TooWide:
    """Lay out an order, and return the first way to run it that fits the budget.

    The ways are: in memory; in memory, computing messages again instead of keeping them; and in SQL.
    Drawing worlds needs all the messages, and so the first.
    """
    budget, plan = settings.budget, lay_out(problem, order.variables)
    if settings.engine == "sql":
        best = _in_sql(problem, plan)
    else:
        best = _in_memory(problem, plan, matrix_buckets(plan))
        if best.cost.bytes > budget.table_bytes and not problem.worlds:
            best = _recomputing(best, budget.table_bytes)
        if budget.exceeded(best.cost) == ["memory"] and budget.spills and not problem.worlds:
            spilling = _in_sql(problem, plan)
            best = best if budget.exceeded(spilling.cost) else spilling
    return TooWide(best.cost, order.widest) if budget.exceeded(best.cost) else best


def in_memory(problem: Problem, order: Ints) -> Elimination:
    """Return the plan for a given order, whatever it costs."""
    plan = lay_out(problem, order)
    return _in_memory(problem, plan, matrix_buckets(plan))


def bucket_seconds(plan: BucketTree, matrices: dict[int, int]) -> Floats:
    """Estimate the forward step of each bucket, in memory."""
    terms = plan.terms.astype(float)
    speed = np.where(terms >= MIN_SPLIT_TERMS, 1.6, 1.0)  # a large bucket is split between two threads
    each = cost.BUCKET + cost.VISIT * terms * (plan.inputs + 1) / speed
    for kind, cells in matrices.items():
        each[plan.kind == kind] = matrix_products.seconds(terms[plan.kind == kind][0], cells)
    return each


def _in_memory(problem: Problem, plan: BucketTree, matrices: dict[int, int]) -> Elimination:
    terms, each = plan.terms, bucket_seconds(plan, matrices)
    forward, backward = float(each.sum()), dot(each, plan.needed)
    once = cost.RUN + forward * (1 + (len(plan.segments) > 2 and backward > 0)) + cost.REVERSE * backward
    # A matrix product copies its tables, and a second thread has adjoints of its own.
    working = max(
        3 * max(matrices.values(), default=0),
        plan.adjoint_cells // 2 if terms.max(initial=0) >= MIN_SPLIT_TERMS else 0,
    )
    cells = (
        plan.message_cells + plan.adjoint_cells + working + 4 * plan.gradient_cells + 2 * plan.output_cells
    )
    variables = int(plan.eliminated.sum())
    seconds = cost.PLAN + cost.VARIABLE * variables + cost.FRESH_CELL * cells + once * problem.runs
    estimate = Cost(seconds, 8.0 * cells, float(terms.max(initial=0)), variables * problem.runs)
    return Elimination(problem, plan, "numpy", estimate, matrices)


def _recomputing(whole: Elimination, room: float) -> Elimination:
    """Trade time for memory: keep only the messages between segments of the plan, as
    `BucketTree.recomputing`.

    The segments are halved until the plan fits in `room` bytes. If it never does, return the smallest.
    """
    best, length = whole, float(whole.plan.cells.sum())
    while best.cost.bytes > room and (length := length / 2) >= whole.plan.cells.max():
        shorter = _in_memory(whole.problem, whole.plan.recomputing(length), whole.matrices)
        best = min(best, shorter, key=lambda each: each.cost.bytes)
    return best


def _in_sql(problem: Problem, plan: BucketTree) -> Elimination:
    rounds = int(plan.rounds.max(initial=-1)) + 1
    largest = float(plan.terms.max(initial=0))
    visits = plan.forward_operations + plan.backward_operations
    passes = 1 + plan.needed.any()
    once = cost.SQL_PLAN + cost.SQL_ROUND * rounds * passes + cost.SQL_VISIT * visits
    estimate = Cost(
        once * problem.runs,
        cost.SQL_BYTES_PER_TERM * largest,
        largest,
        int(plan.eliminated.sum()) * problem.runs,
        cost.SQL_DISK_PER_VISIT
        * float(plan.cells.sum() + dot(plan.terms, plan.needed) + largest * plan.inputs.max(initial=0)),
    )
    return Elimination(problem, plan, "sql", estimate)
