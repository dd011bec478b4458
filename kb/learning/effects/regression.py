"""Penalised regression: the coefficients u that maximise ln P(counts | X T u) - Σ λ[g] |u[g]|² / 2.

Each step is one of Newton's method, solved by conjugate gradients. After it, each group's penalty moves to
where the data is likeliest with u integrated out (MacKay, 1992):

    λ[g] = free[g] / |u[g]|², where free[g] = Σ over the group (1 - λ[g] · the posterior variance)

is the number of its coefficients that the data determines.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, dot, float_totals
from prmkb.learning.effects.design import Design, Term
from prmkb.learning.effects.likelihoods import Likelihood
from prmkb.learning.structure.family_kernels import add_products
from prmkb.model.effects import Effects

FIRST_PENALTY, LEAST_PENALTY, BASE_PENALTY, NO_PENALTY = 4.0, 1e-3, 1e-2, 1e-7
PRIOR_FREE, PRIOR_SQUARES = 0.02, 2e-5
"""These are added to both sides of the ratio, so that a penalty stays finite."""
MAX_STEPS, MAX_TUNINGS, MAX_HALVINGS = 100, 25, 20
SETTLED, EXACTLY = 0.02, 1e-12
"""A step that gains less, in nats, is the last: with penalties, and without."""
LEFT_UNSOLVED = 0.01
"""Conjugate gradients stop once the residual's square has fallen to this share. Later steps do the rest."""


class _Inverse(NamedTuple):
    """Nearly the inverse Hessian, which is both the preconditioner and the posterior covariance."""

    is_wide: Bools
    narrow: list[Floats]
    """For each score, the inverse of the block of the narrow coefficients."""
    wide: Floats
    """[wide coefficient, score]: one over the diagonal."""

    def times(self, vector: Floats) -> Floats:
        product, part = np.empty_like(vector), vector[~self.is_wide]
        product[~self.is_wide] = np.column_stack([block @ part[:, k] for k, block in enumerate(self.narrow)])
        product[self.is_wide] = self.wide * vector[self.is_wide]
        return product

    def diagonal(self) -> Floats:
        diagonal = np.empty((len(self.is_wide), len(self.narrow)))
        diagonal[~self.is_wide] = np.column_stack([block.diagonal() for block in self.narrow])
        diagonal[self.is_wide] = self.wide
        return diagonal


class Regression:
    """The coefficients `u`, as [coefficient, score], and the `penalties` of their groups, while they are
    fitted."""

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
        self._narrow = design.t[: design.narrow, np.flatnonzero(~design.is_wide)].toarray()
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
        before = self._objective
        if self.likelihood.adjust(self.scores):
            self.local = self.likelihood.at(self.scores)
        inverse = self._inverse()
        self._move(self._newton_step(inverse))
        gain = self._objective - before
        determined = (1 - self._penalty * inverse.diagonal()).clip(min=0)
        self.free = float_totals(self.design.group, determined.sum(axis=1), 0)
        return gain + self._tune()

    def _move(self, change: Floats) -> None:
        """Add a change to the coefficients, halved until it does no harm."""
        moved = self._scores(change)
        for size in 0.5 ** np.arange(MAX_HALVINGS):
            u, scores = self.u + size * change, self.scores + size * moved
            local = self.likelihood.at(scores)
            if local.value - self._cost(u) >= self._objective:
                self.u, self.scores, self.local = u, scores, local
                return

    def free_in(self, term: Term) -> float:
        """Return how many of a term's coefficients the data determines."""
        return float(self.free[[name == term.name for name, _ in self.design.keys]].sum())

    def beside(self, columns: Floats) -> tuple[Floats, Floats]:
        """Return the slope and the curvature by the coefficient of each further column, as [score, column],
        if the narrow coefficients are fitted again with it."""
        local, narrow = self.local, ~self.design.is_wide
        gradient = self._gradient()[narrow]
        slopes, curvatures = [], []
        for k, inverse in enumerate(self._inverse().narrow):
            weighted = local.curvature[:, k, None] * columns
            shared = self._back(weighted)[narrow]
            yielded = inverse @ shared
            slopes.append(local.slope[:, k] @ columns - gradient[:, k] @ yielded)
            curvatures.append((weighted * columns).sum(axis=0) - (shared * yielded).sum(axis=0))
        return np.array(slopes), np.array(curvatures)

    def _tune(self) -> float:
        """Move the penalties, and return about how much that gains."""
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
        """Turn derivatives by the scores into those by the coefficients."""
        return np.asarray(self._tt @ (self._xt @ by_row))

    def _gradient(self) -> Floats:
        return self._back(self.local.slope) - self._penalty * self.u

    @property
    def _penalty(self) -> Floats:
        """That of each coefficient, as a column."""
        return self.penalties[self.design.group, None]

    @property
    def _objective(self) -> float:
        return self.local.value + self.log_prior

    def _cost(self, u: Floats) -> float:
        return float(self.penalties[self.design.group] @ (u**2).sum(axis=1)) / 2

    @property
    def log_prior(self) -> float:
        return -self._cost(self.u)

    @property
    def expected_loss(self) -> float:
        """About the log loss that as many new rows would have: each free number adds one (Akaike, 1974)."""
        return float(self.free.sum()) - self.local.value

    def _inverse(self) -> _Inverse:
        design, penalty = self.design, self._penalty[:, 0]
        inverses, diagonals = list[Floats](), []
        for curvature in np.ascontiguousarray(self.local.curvature.T):
            half = np.zeros((design.narrow, design.narrow))
            add_products(
                design.narrow_columns, design.narrow_values, curvature, design.narrow, half.reshape(-1)
            )
            hessian = self._narrow.T @ (half + np.triu(half, 1).T) @ self._narrow
            hessian[np.diag_indices_from(hessian)] *= 1 + 1e-12
            inverses.append(np.asarray(np.linalg.inv(hessian + np.diag(penalty[~design.is_wide]))))
            by_column = (
                self._xt @ curvature
            )  # the entries of a wide column are ones, and so their own squares
            diagonals.append(1 / (self._wide @ by_column + penalty)[design.is_wide])
        return _Inverse(design.is_wide, inverses, np.column_stack(diagonals))

    def _newton_step(self, inverse: _Inverse) -> Floats:
        """Solve by conjugate gradients. With one score and no wide term, the first of them is exact."""
        local, penalty, residual = self.local, self._penalty, self._gradient()
        change, direction = np.zeros_like(residual), inverse.times(residual)
        first = size = dot(residual, direction)
        for _ in range(MAX_STEPS):
            if size <= LEFT_UNSOLVED * first:
                break
            bent = self._back(local.bent(self._scores(direction))) + penalty * direction
            if (curvature := dot(direction, bent)) <= 0:
                break
            change += size / curvature * direction
            residual = residual - size / curvature * bent
            ahead = inverse.times(residual)
            earlier, size = size, dot(residual, ahead)
            direction = ahead + size / earlier * direction
        return change

    def effects(self) -> Effects:
        beta, design = self.likelihood.relative(self.design.t @ self.u), self.design
        parts = [(term, beta[design.columns_of(k)]) for k, term in enumerate(design.terms)]
        base = self.likelihood.bases(beta[0] + sum(term.constant(own) for term, own in parts))
        return Effects(base, tuple(term.effect(own, self.likelihood.rows) for term, own in parts))
