"""Penalised regression: the coefficients u that maximise ln P(counts | X T u) - Σ λ[g] |u[g]|² / 2.

Each step is one of Newton's method, solved by conjugate gradients. After it, each group's penalty moves to
where the data is likeliest with u integrated out (MacKay, 1992):

    λ[g] = free[g] / |u[g]|², where free[g] = Σ over the group (1 - λ[g] · the posterior variance)

is the number of its coefficients that the data determines.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from prmkb.base.arrays import Bools, Floats, dot, float_totals
from prmkb.learning.effects.design import Design, Term
from prmkb.learning.effects.likelihoods import Likelihood, Local
from prmkb.learning.structure.family_kernels import add_products
from prmkb.model.effects import Effects

FIRST_PENALTY, LEAST_PENALTY, BASE_PENALTY, NO_PENALTY = 4.0, 1e-3, 1e-2, 1e-7
PRIOR_FREE, PRIOR_SQUARES = 0.02, 2e-5
"""These are added to both sides of the ratio, so that a penalty stays finite."""
MAX_STEPS, MAX_TUNINGS = 100, 25
SETTLED, EXACTLY = 0.02, 1e-12
"""A step that gains less, in nats, is the last: with penalties, and without."""
LEFT_UNSOLVED = 0.01
"""Conjugate gradients stop once the residual's square has fallen to this share. Later steps do the rest."""


class Regression:
    def __init__(
        self,
        terms: Sequence[Term],
        likelihood: Likelihood,
        is_penalised: bool = True,
        start: "Regression | None" = None,
    ) -> None:
        """The groups that it shares with the regression `start` go on from where they are there."""
        self.design = design = Design(terms, len(likelihood.rows))
        self.likelihood, self._is_penalised = likelihood, is_penalised
        self.u = np.zeros((len(design.group), likelihood.width))
        self.penalties = np.full(len(design.keys), FIRST_PENALTY if is_penalised else NO_PENALTY)
        self.penalties[0] = min(self.penalties[0], BASE_PENALTY)
        self.free = np.zeros(len(design.keys))
        self._tunings = 0
        if start:
            self._resume(start)
        self._narrow = (design.t @ _picking(~design.is_wide))[: design.narrow].toarray()
        self._wide = design.t.power(2).T
        self._xt, self._tt = design.x.T, design.t.T
        self.scores = self._scores(self.u)
        self.local = likelihood.at(self.scores)

    def _resume(self, start: "Regression") -> None:
        for old, key in enumerate(start.design.keys):
            if key in self.design.keys:
                new = self.design.keys.index(key)
                self.u[self.design.group == new] = start.u[start.design.group == old]
                self.penalties[new] = start.penalties[old]

    def recount(self, likelihood: Likelihood) -> None:
        """Go on with other counts in the same rows."""
        self.likelihood, self.local = likelihood, likelihood.at(self.scores)

    def converge(self, steps: int = MAX_STEPS, settled: float = SETTLED) -> None:
        for _ in range(steps):
            if self.step() < (settled if self._is_penalised else EXACTLY):
                break

    def step(self) -> float:
        """Improve the coefficients, and then the penalties. Return about how much that gains."""
        penalty = self.penalties[self.design.group, None]
        before = self.local.value - self._cost(self.u)
        self.likelihood.adjust(self.scores)
        local = self.local = self.likelihood.at(self.scores)
        inverses, wide = self._inverse(local, penalty[:, 0])
        change = self._solved(local, penalty, inverses, wide)
        moved, now = self._scores(change), local.value - self._cost(self.u)
        for size in 0.5 ** np.arange(20):
            trial = self.likelihood.at(scores := self.scores + size * moved)
            if trial.value - self._cost(u := self.u + size * change) >= now:
                self.u, self.scores, self.local = u, scores, trial
                break
        gain = self.local.value - self._cost(self.u) - before

        variances = np.empty_like(self.u)
        variances[~self.design.is_wide] = np.array([inverse.diagonal() for inverse in inverses]).T
        variances[self.design.is_wide] = wide
        self.free = float_totals(self.design.group, (1 - penalty * variances).clip(min=0).sum(axis=1), 0)
        return gain + self._tune()

    def free_in(self, term: Term) -> float:
        """Return how many of a term's coefficients the data determines."""
        return float(self.free[[name == term.name for name, _ in self.design.keys]].sum())

    def beside(self, columns: Floats) -> tuple[Floats, Floats]:
        """Return the slope and the curvature by the coefficient of each further column, as [score, column],
        if the narrow coefficients make way for it."""
        local, narrow, penalty = self.local, ~self.design.is_wide, self.penalties[self.design.group]
        gradient = (self._back(local.slope) - penalty[:, None] * self.u)[narrow]
        slopes, curvatures = [], []
        for k, inverse in enumerate(self._inverse(local, penalty)[0]):
            weighted = local.curvature[:, k, None] * columns
            shared = self._back(weighted)[narrow]
            yielded = inverse @ shared
            slopes.append(local.slope[:, k] @ columns - gradient[:, k] @ yielded)
            curvatures.append((weighted * columns).sum(axis=0) - (shared * yielded).sum(axis=0))
        return np.array(slopes), np.array(curvatures)

    def _tune(self) -> float:
        if not self._is_penalised or self._tunings >= MAX_TUNINGS:
            return 0.0
        self._tunings += 1
        squares = np.bincount(self.design.group, (self.u**2).sum(axis=1))
        new = ((self.free + PRIOR_FREE) / (squares + PRIOR_SQUARES)).clip(min=LEAST_PENALTY)
        new[0] = self.penalties[0]
        gain = (self.free - self.penalties * squares) @ np.log(new / self.penalties) / 2
        self.penalties = new
        return abs(float(gain))

    def _scores(self, u: Floats) -> Floats:
        return np.asarray(self.design.x @ (self.design.t @ u))

    def _back(self, by_row: Floats) -> Floats:
        return np.asarray(self._tt @ (self._xt @ by_row))

    def _cost(self, u: Floats) -> float:
        return float(self.penalties[self.design.group] @ (u**2).sum(axis=1)) / 2

    @property
    def log_prior(self) -> float:
        return -self._cost(self.u)

    @property
    def expected_loss(self) -> float:
        """About the log loss that as many new rows would have: each free number adds one (Akaike, 1974)."""
        return float(self.free.sum()) - self.local.value

    def _inverse(self, local: Local, penalty: Floats) -> tuple[list[Floats], Floats]:
        """Return nearly the inverse Hessian: for each score that of the narrow terms, and a diagonal for the
        wide."""
        design, inverses, diagonals = self.design, [], []
        for curvature in np.ascontiguousarray(local.curvature.T):
            half = np.zeros((design.narrow, design.narrow))
            add_products(
                design.narrow_columns, design.narrow_values, curvature, design.narrow, half.reshape(-1)
            )
            hessian = self._narrow.T @ (half + np.triu(half, 1).T) @ self._narrow
            hessian[np.diag_indices_from(hessian)] *= 1 + 1e-12
            inverses.append(np.linalg.inv(hessian + np.diag(penalty[~design.is_wide])))
            by_column = np.zeros(design.x.shape[1])
            for column in design.wide_columns.T:
                by_column += np.bincount(column, curvature, len(by_column))
            diagonals.append(1 / (self._wide @ by_column + penalty)[design.is_wide])
        return inverses, np.array(diagonals).T

    def _solved(self, local: Local, penalty: Floats, inverses: list[Floats], wide: Floats) -> Floats:
        """Return Newton's step. With one score and no wide term, the first conjugate gradient is exact."""
        is_wide = self.design.is_wide

        def preconditioned(residual: Floats) -> Floats:
            found, narrow = np.empty_like(residual), residual[~is_wide]
            found[~is_wide] = np.array([inverse @ narrow[:, k] for k, inverse in enumerate(inverses)]).T
            found[is_wide] = wide * residual[is_wide]
            return found

        residual = self._back(local.slope) - penalty * self.u
        change, direction = np.zeros_like(residual), preconditioned(residual)
        first = size = dot(residual, direction)
        for _ in range(MAX_STEPS):
            if size <= LEFT_UNSOLVED * first:
                break
            bent = self._back(local.bent(self._scores(direction))) + penalty * direction
            if (curvature := dot(direction, bent)) <= 0:
                break
            change += size / curvature * direction
            residual = residual - size / curvature * bent
            ahead = preconditioned(residual)
            earlier, size = size, dot(residual, ahead)
            direction = ahead + size / earlier * direction
        return change

    def effects(self) -> Effects:
        beta, design = self.likelihood.relative(self.design.t @ self.u), self.design
        parts = [(term, beta[design.columns_of(k)]) for k, term in enumerate(design.terms)]
        base = self.likelihood.bases(beta[0] + sum(term.constant(own) for term, own in parts))
        return Effects(base, tuple(term.effect(own, self.likelihood.rows) for term, own in parts))


def _picking(marked: Bools) -> sparse.csr_array:
    """Return the matrix that keeps some columns of what it multiplies."""
    rows = np.flatnonzero(marked)
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (len(marked), len(rows)))
