"""Sums over the worlds that sparse tables have kept, with proved bounds on what the others could change.

Let the missing worlds weigh at most δ, with each likelihood divided by its largest cell, and let L be the
product of those cells. If the kept worlds add up to Z, the true sum lies between Z and Z · (1 + ε), with ε =
δ · L / Z. A posterior p is then off by at most max(p, 1 - p) · ε / (1 + ε). Each missing world weighs less
than the floor, so a kept one that weighs floor · L or more is the best of all.
"""

import math
from dataclasses import replace
from enum import Enum

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import Floats, Ints, float_totals, marks, offsets
from prmkb.base.frozen import frozen
from prmkb.graph.factors import finite, log, logs_of
from prmkb.inference.problem import Problem, Solution, Weights, widest_margin
from prmkb.inference.sparse.heavy_rows import HeavyRows
from prmkb.inference.sparse.layout import Families, Layout

RELATIVE, ABSOLUTE = 1e-9, 1e-18
"""An answer is exact if each probability is off by less than that share of it, or by less than that."""
SAFETY = 0.1
"""The share of those that the skipped weight may take. Rounding and the tasks' arithmetic have the rest."""
USUAL_LEAST = 0.01
"""Until it is known, the least expected number is taken to be this."""
SETTLED = 0.01
"""With a smaller ε, more rows change Z too little to matter for the choice of a floor."""
ROUNDING = 1e-12
"""The share of a probability that is added to a margin for rounding, where the user asks for margins."""


MAX_LOOSE_ERROR = 0.01
"""With a larger ε the kept worlds are no approximation worth having."""


def margins_of(probs: Floats, error: Floats) -> Floats:
    """Return max(p, 1 - p) · ε / (1 + ε). An infinite ε gives a margin that says nothing."""
    return widest_margin(probs) * np.divide(error, 1 + error, out=np.ones(len(error)), where=error < np.inf)


class Standard(Enum):
    """What an answer must meet."""

    RELATIVE = "every probability has nine digits"
    ABSOLUTE = "every probability has nine digits, or is off by under 1e-18"


@frozen(eq=False)
class Bounded:
    """A solution over the kept worlds. The other fields have an entry for each component."""

    solution: Solution
    error: Floats
    """ε. It is infinite if worlds are missing, and none of the kept ones is possible."""
    leveraged_error: Floats
    """ε times the leverage, which bounds the errors of derivatives too."""
    least: Floats
    """The least probability that is asked for. It is zero where derivatives are."""

    def lacking(self, standard: Standard) -> Floats:
        """Return the digits by which the skipped weight is too large for a standard."""
        with np.errstate(divide="ignore", invalid="ignore"):
            relative = np.where(self.error > 0, np.log10(self.error / (SAFETY * RELATIVE * self.least)), 0.0)
            absolute = np.log10(self.leveraged_error / (SAFETY * ABSOLUTE))
        return relative if standard is Standard.RELATIVE else np.minimum(relative, absolute)


class Sums:
    """One problem under some values, for any rows."""

    def __init__(
        self, problem: Problem, families: Families, layout: Layout, values: Floats, weights: Weights | None
    ) -> None:
        self._problem, self._layout, self._logs = problem, layout, logs_of(values)
        self._last: tuple[HeavyRows, Bounded] | None = None
        factors, count = problem.factors, len(layout.roots)
        self._owner = np.full(count, -1)
        self._owner[layout.factor_component] = np.arange(len(factors))
        others = (weights or Weights()).others
        self._weights = others[self._owner] if isinstance(others, np.ndarray) else np.full(count, others)
        self._output_cells = problem.outputs.cells()
        self._home = layout.output_component.repeat(problem.outputs.scopes.cells(factors.sizes))
        self._is_wanted = marks(count, layout.factor_component[problem.is_wanted])
        self._unanchored = self._logs
        if problem.anchors.any():
            self._unanchored = self._logs.copy()
            self._unanchored[factors.select(problem.anchors).cells()] = 0
        self._likelihoods = np.flatnonzero(~marks(len(factors), families.factor))

    def over(self, rows: HeavyRows) -> Bounded:
        """Return all that the problem asks for."""
        if self._last is None or self._last[0] is not rows:
            self._last = rows, self._maximum(rows) if self._problem.maximised.any() else self._sum(rows)
        return self._last[1]

    def lacking(self, rows: HeavyRows, standard: Standard) -> Floats:
        """Do as `Bounded.lacking`. Where the sums over earlier rows show that these will not do, they are
        spared."""
        if self._problem.anchors.any():
            if standard is Standard.RELATIVE:
                return np.where(rows.skipped + self._layout.neglected > 0, np.inf, 0.0)
            error = self._anchored_error(rows)
            return log(error / (SAFETY * self._allowed(rows, error))) / math.log(10)
        # The error falls as the skipped weight does.
        if self._last and not self._problem.maximised.any() and (self._last[1].error < SETTLED).all():
            earlier, found = self._last
            gained = (finite(log(earlier.skipped)) - log(rows.skipped)) / math.log(10)
            if ((digits := found.lacking(standard).clip(max=1e3) - gained) > 1).any():
                return digits
        return self.over(rows).lacking(standard)

    def draws(self, rows: HeavyRows, count: int, rng: Generator) -> Ints:
        inside = rows.tables.upward(self._layout.factors, self._logs, self._layout.roots, False)[0]
        return self._worlds(rows, inside, count, rng)

    def with_margins(self, found: Bounded, is_exact: bool, with_rounding: bool) -> Solution:
        """Return the solution with its proved margins."""
        solution, layout = replace(found.solution, exact=is_exact, proved=True), self._layout
        if not found.error.any() or solution.impossible or (is_exact and self._problem.maximised.any()):
            return solution
        probs = solution.beliefs[self._output_cells]
        is_maximum = self._problem.maximised.any()
        margins = widest_margin(probs) if is_maximum else margins_of(probs, found.error[self._home])
        solution.margins = np.zeros(len(solution.beliefs))
        solution.margins[self._output_cells] = margins + ROUNDING * probs if with_rounding else margins
        if len(solution.gradients) and not is_exact:
            wanted = np.flatnonzero(self._problem.is_wanted)
            views, home = self._problem.factors.take(wanted), layout.factor_component[wanted]
            by_factor = np.maximum(layout.leverage[home], np.exp(-finite(self._peaks(self._logs, wanted))))
            each = (found.error[home] * by_factor).repeat(views.scopes.cells(views.sizes))
            missing = log(float_totals(views.cells(), each, len(self._logs)))
            solution.gradient_margins = np.logaddexp(
                missing, solution.gradients + math.log(found.error.max())
            )
        return solution

    def _sum(self, rows: HeavyRows) -> Bounded:
        problem, layout, tables = self._problem, self._layout, rows.tables
        inside, log_z = tables.upward(layout.factors, self._logs, layout.roots, False)
        solution = self._solution(log_z)
        gradients = np.full(len(self._logs) if self._is_wanted.any() else 0, -np.inf)
        if len(problem.outputs) or len(gradients):
            adjoints = np.where(log_z > -np.inf, log(self._weights) - finite(log_z), -np.inf)
            tables.downward(
                layout.factors,
                self._logs,
                inside,
                layout.roots,
                adjoints,
                layout.outputs,
                solution.beliefs,
                layout.is_wanted,
                gradients,
            )
        solution.gradients = gradients
        missing = rows.skipped + layout.neglected
        error = self._error(missing, self._logs, log_z)
        least = np.where(self._is_wanted, 0.0, 1.0)
        np.minimum.at(least, self._home, solution.beliefs[self._output_cells])
        return Bounded(solution, error, error * layout.leverage, least)

    def _anchored_error(self, rows: HeavyRows) -> Floats:
        """Return ε beside the weight of all worlds, whichever the anchors allow, times the leverage."""
        missing = rows.skipped + self._layout.neglected
        return self._error(missing, self._unanchored, self._totals(rows)) * self._layout.leverage

    def _totals(self, rows: HeavyRows) -> Floats:
        """Return ln Z without the anchors, for each component."""
        layout, key = self._layout, self._unanchored.tobytes()
        if key not in rows.totals:
            rows.totals.clear()
            rows.totals[key] = rows.tables.upward(layout.factors, self._unanchored, layout.roots, False)[1]
        return rows.totals[key]

    def _allowed(self, rows: HeavyRows, error: Floats) -> float:
        """Return how large the `_anchored_error` may be. An expected number needs only nine digits, both as
        it is and with any one wanted cell in place of its table."""
        if self._problem.unit == 1:
            return ABSOLUTE
        if (error > SAFETY * RELATIVE).any():  # no sum is worth its time yet
            return RELATIVE * USUAL_LEAST
        solution, wanted = self.over(rows).solution, self._problem.factors.select(self._problem.is_wanted)
        log_share = solution.log_z - finite(self._totals(rows)).sum() - math.log(self._problem.unit)
        log_least = min(log_share, 0) + solution.gradients[wanted.cells()].min(initial=0)
        return max(RELATIVE * math.exp(log_least), ABSOLUTE)

    def _maximum(self, rows: HeavyRows) -> Bounded:
        layout = self._layout
        inside, log_z = rows.tables.upward(layout.factors, self._logs, layout.roots, True)
        solution = self._solution(log_z)
        if not solution.impossible:
            solution.beliefs[self._problem.outputs.given(self._worlds(rows, inside, 1, None)[0]).starts] = 1
        rival = self._error(np.minimum(rows.skipped, rows.floors), self._logs, log_z)
        # Scaled so that the best world is proved just when the relative standard is met.
        error = np.where(rival > 1, rival * SAFETY * RELATIVE, 0.0)
        return Bounded(solution, error, np.where(rival > 1, np.inf, 0.0), np.ones(len(log_z)))

    def _solution(self, log_z: Floats) -> Solution:
        solution = Solution(0.0, np.zeros(self._problem.output_cells))
        solution.add_scales(log_z, self._owner)
        return solution

    def _worlds(self, rows: HeavyRows, inside: Floats, count: int, rng: Generator | None) -> Ints:
        layout, shape = self._layout, (count, len(self._problem.factors.sizes))
        return rows.tables.worlds(layout.factors, self._logs, inside, layout.variables, shape, rng)

    def _error(self, missing: Floats, logs: Floats, log_z: Floats) -> Floats:
        """Return missing · L / Z. It stays above zero if anything is missing."""
        home = self._layout.factor_component[self._likelihoods]
        most = log(missing) + float_totals(home, self._peaks(logs, self._likelihoods), len(missing))
        ratio = np.where(log_z > -np.inf, np.exp((finite(most) - finite(log_z)).clip(-690, 690)), np.inf)
        return np.where(most > -np.inf, ratio, 0.0)

    def _peaks(self, logs: Floats, factors: Ints) -> Floats:
        """Return ln of the largest cell of some factors."""
        views = self._problem.factors.take(factors)
        starts = offsets(views.scopes.cells(views.sizes))[:-1]
        return np.maximum.reduceat(logs[views.cells()], starts) if len(factors) else np.zeros(0)
