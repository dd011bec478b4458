"""Join-graph propagation (Mateescu, Kask, Gogate and Dechter, 2010), as exact inference on a relaxed problem.

Z ≈ Σ Π f(clones) · Π w(clone), where the weights w are changed until the clones of each variable agree.

Variables are split into clones until no bucket is too large. Each clone has a table of weights that stands in
for the others, and is set from the adjoints of their tables (Choi and Darwiche, 2006). So an iteration is one
run of an ordinary plan. With a clone for each factor this is loopy propagation; with no split, exact.
"""

from dataclasses import replace

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats, Ints, offsets, ranges
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import Factors
from prmkb.inference.approximate.compensation_kernels import compensate
from prmkb.inference.approximate.relaxations import JoinGraph, Loopy, Relaxation, Split
from prmkb.inference.problem import Problem, Solution

TOLERANCE = 1e-7
WINDOW, MAX_DAMPING = 6, 0.75
"""Damping rises whenever so many iterations have not halved the change."""


class Propagation:
    """The iteration. It keeps the clones' weights, so a run on similar tables starts near its fixed point."""

    def __init__(self, problem: Problem, split: Split) -> None:
        """The problem's variables are numbered by rank, and its outputs are joint tables."""
        self._sizes, scopes = problem.factors.sizes, problem.factors.scopes
        self.factor_of = np.full(len(self._sizes), -1)
        """A factor of each variable."""
        self.factor_of[scopes.variable] = scopes.owner
        relax = Loopy if split.is_loopy else JoinGraph
        self._relaxation: Relaxation = relax(problem, split, self.factor_of)
        self._clones = np.bincount(split.rank, minlength=len(self._sizes))
        self._clone_weights = np.ones(self._sizes[split.rank].sum())
        self._beliefs = np.zeros(self._sizes.sum())
        self._damping = 0.0

    def start_from(self, leanings: Floats, damping: float = 0.0) -> None:
        """Forget the earlier runs. Each clone starts with its variable's part of the `leanings`."""
        self._clone_weights, self._damping = leanings[self._belief_cells], damping

    def run(
        self, values: Floats, iterations: int, counts: Floats | None = None, strength: float = 1
    ) -> Solution:
        """Iterate until the beliefs settle. ln Z is the Bethe estimate.

        Given `counts`, which say how often each factor counts, the solution has gradients. After each
        iteration the weights are raised to the power `strength`; below one, that keeps the messages cautious.
        """
        changes, log_terms = list[float](), np.zeros(len(self._sizes))
        while len(changes) < iterations and (not changes or changes[-1] > TOLERANCE):
            progress.report("Propagating", len(changes), iterations)
            solution, heard = self._relaxation.solve(values, self._clone_weights, counts)
            if solution.impossible:
                return solution
            changes.append(
                compensate(
                    self._sizes,
                    self._clones,
                    heard,
                    self._clone_weights,
                    self._damping,
                    self._beliefs,
                    log_terms,
                )
            )
            if strength < 1:
                self._clone_weights **= strength
            if len(changes) % WINDOW == 0 and changes[-1] > changes[-WINDOW] / 2:
                self._damping = min((1 + 3 * self._damping) / 4, MAX_DAMPING)
        return replace(
            solution,
            log_z=solution.log_z + float(log_terms.sum()),
            log_scales=np.append(solution.log_scales, log_terms),
            scale_owner=np.append(solution.scale_owner, self.factor_of),
            exact=False,
            converged=changes[-1] <= TOLERANCE,
            iterations=len(changes),
        )

    def marginals(self, variables: Ints) -> Floats:
        return self._beliefs[ranges(offsets(self._sizes)[variables], self._sizes[variables])]

    def expected(self, values: Floats) -> Floats:
        """Return the mean of each factor of a loopy problem, if its variables follow their beliefs apart."""
        solution, _ = self._relaxation.solve(values, self._beliefs[self._belief_cells], None)
        return np.exp(solution.log_scales)

    @cached_property
    def _belief_cells(self) -> Ints:
        """For each weight of a clone, the cell of its variable's belief."""
        return ranges(offsets(self._sizes)[:-1].repeat(self._clones), self._sizes.repeat(self._clones))

    def messages(self, values: Floats, compensated: bool) -> tuple[Factors, Ints]:
        return self._relaxation.messages(
            values, self._clone_weights if compensated else np.ones(len(self._clone_weights))
        )


def by_rank(problem: Problem, order: Ints) -> Problem:
    """Return the problem with its variables numbered as they are ordered."""
    rank = np.full(len(problem.factors.sizes), -1)
    rank[order], sizes = np.arange(len(order)), problem.factors.sizes[order]
    factors, outputs = (
        replace(views, sizes=sizes, scopes=views.scopes.renamed(rank[views.scopes.variable]))
        for views in (problem.factors, problem.outputs)
    )
    return replace(problem, factors=factors.holding(problem.factors.values), outputs=outputs)
