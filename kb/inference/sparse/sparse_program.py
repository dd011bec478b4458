"""A program on sparse tables. Each run lowers the floor further if its own numbers need that."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import Floats, Ints, marks
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.elimination.ordering import Order, best_order
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.program import Program
from prmkb.inference.settings import Settings
from prmkb.inference.sparse.bounded_sums import MAX_LOOSE_ERROR, Standard, Sums
from prmkb.inference.sparse.heavy_rows import FloorSearch, HeavyRows
from prmkb.inference.sparse.layout import Families, lay_out, scopes_of
from prmkb.inference.subproblem import Refused

ORDER_SECONDS = 10e-6
"""The search for an order may take so long for each variable."""
QUICK_SECONDS, STRICT_RATIO = 0.05, 3.0
"""Once the absolute standard is met, the relative one is tried for so long, and so many times as long
again."""


def sparse_program(problem: Problem, settings: Settings, seconds: float) -> "SparseProgram | TooWide | None":
    """Return a program that is found within so many seconds, or why there is none, or None if the problem is
    not of a kind for it."""
    factors, families, scopes = problem.factors, Families.of(problem), scopes_of(problem)
    count = len(factors.sizes)
    is_site = marks(count, problem.mesh.sites) if problem.mesh else marks(count)
    definitions = np.bincount(families.child, minlength=count) + is_site
    if (definitions[scopes.variable] != 1).any() or not families.are_distributions(factors.values):
        return None
    if problem.is_mixed:  # only a function of other variables may be summed before a maximum
        random = families.child[~families.are_functions(factors.values)]
        if not problem.maximised[random].all():
            return None
    if problem.maximised.any() and problem.is_wanted.any():
        return None
    most = min(ORDER_SECONDS * len(families.child), seconds / 4)
    order = best_order(np.minimum(factors.sizes, 2), scopes, marks(count), runs=1e3, max_search=most)
    if not order.complete:
        return None
    program = SparseProgram(problem, settings, families, order)
    return program.planned(seconds - order.seconds)


class SparseProgram(Program):
    def __init__(self, problem: Problem, settings: Settings, families: Families, order: Order) -> None:
        self._problem, self._settings, self._families, self._order = problem, settings, families, order
        self._priors: Floats | None = None
        """The cells of the families and findings for which the rows were found."""
        self._weighed = np.append(families.cells, problem.factors.take(families.findings).cells())
        self._search: FloorSearch | None = None
        self._seconds = 0.0
        """What a run may spend on lowering the floor."""
        self._first_run: tuple[Floats, Sums] | None = None

    def planned(self, seconds: float) -> "SparseProgram | TooWide | None":
        """Find the rows for the problem's own values. Return itself if they will do."""
        problem, self._seconds = self._problem, seconds
        if not (search := self._search_for(problem.factors.values)):
            return None
        sums = Sums(problem, self._families, search.layout, problem.factors.values, None)
        self._first_run = problem.factors.values, sums
        self.exact = self._lower(search, sums, seconds)
        rows, nodes = search.best, len(search.layout.component)
        spent = search.spent + self._order.seconds + cost.SPARSE_NODE * nodes
        if rows is None or not (self.exact or self._will_do(sums, rows)):
            digits = float(sums.lacking(rows, Standard.ABSOLUTE).max()) if rows else math.inf
            return self._too_wide(search.least_needed(digits, seconds))
        self.has_nine_digits = bool((sums.lacking(rows, Standard.RELATIVE) <= 0).all())
        tables = rows.tables
        self.cost = Cost(
            seconds=spent + cost.SPARSE_PASS * tables.size * problem.runs,
            bytes=2 * tables.nbytes,
            largest=tables.most_rows,
            variables=len(self._order.variables),
            searched=spent,
        )
        return self

    @property
    def nbytes(self) -> int:
        return int(self.cost.bytes) + 200 * len(self._order.variables)

    def stages(self) -> list[Stage]:
        assert self._search and self._search.best
        terms, variables = self._search.best.tables.size, len(self._order.variables)
        return [Stage("sparse tables", "numpy", variables, variables, 0, variables, terms, terms)]

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        return self._solved(values, weights)[0]

    def draw(self, values: Floats, count: int, rng: Generator) -> Solution:
        solution, draws = self._solved(values, None)
        none = np.zeros((count, len(self._problem.factors.sizes)), np.int64)
        solution.draws = none if solution.impossible else draws(count, rng)
        return solution

    def _solved(
        self, values: Floats, weights: Weights | None
    ) -> tuple[Solution, Callable[[int, Generator], Ints]]:
        """Return the solution, and a way to draw worlds from it."""
        first, self._first_run = self._first_run, None
        if not (search := self._search_for(values)):
            raise self._refused(self.cost)
        if first and weights is None and first[0] is values:
            sums, is_exact = first[1], self.exact
        else:
            sums = Sums(self._problem, self._families, search.layout, values, weights)
            is_exact = self._lower(search, sums, self._seconds / max(self._problem.runs, 1) ** 0.5)
        rows = search.best
        if rows is None or not (is_exact or self._will_do(sums, rows, math.inf)):
            raise self._refused(search.least_needed(math.inf, self._seconds))
        solution = sums.with_margins(sums.over(rows), is_exact, with_rounding=self._settings.approximate)
        return solution, lambda count, rng: sums.draws(rows, count, rng)

    def _too_wide(self, needed: Cost) -> TooWide:
        """Return a refusal that names the widest bucket."""
        return TooWide(needed, self._order.widest, at_least=True, is_sparse=True)

    def _refused(self, needed: Cost) -> Refused:
        """Return the error of a run. It names no variables, since only the planner knows what they stand
        for."""
        return Refused(TooWide(needed, at_least=True, is_sparse=True))

    def _search_for(self, values: Floats) -> FloorSearch | None:
        """Return the search for rows under some values. It starts anew if what they weigh has changed."""
        priors = values[self._weighed]
        if self._priors is None or not np.array_equal(priors, self._priors):
            self._priors, self._search = priors, None
            if self._families.are_distributions(values) and (
                layout := lay_out(self._problem, self._families, self._order.variables, values)
            ):
                self._search = FloorSearch(layout, self._settings.budget, self._settings.strategy.floor)
        return self._search

    def _lower(self, search: FloorSearch, sums: Sums, seconds: float) -> bool:
        """Lower the floor for at most so many seconds, and say whether the answer is then exact."""
        limit = search.spent + seconds

        def lacking(standard: Standard) -> Callable[[HeavyRows], Floats]:
            return lambda rows: sums.lacking(rows, standard)

        if not search.lower(lacking(Standard.ABSOLUTE), seconds, persist=self._settings.approximate):
            return False
        assert search.best
        is_quick = self._problem.is_wanted.any() or self._problem.anchors.any() or self._problem.runs > 1
        more = QUICK_SECONDS + (0.0 if is_quick else STRICT_RATIO * search.best.seconds)
        if search.best.seconds < more:
            search.lower(lacking(Standard.RELATIVE), min(more, limit - search.spent))
        return True

    def _will_do(self, sums: Sums, rows: HeavyRows, most: float = MAX_LOOSE_ERROR) -> bool:
        """Say whether some rows serve as an approximation, and the user allows one."""
        most = math.inf if self._settings.strategy.floor else most
        return self._settings.approximate and bool((sums.over(rows).error < most).all())
