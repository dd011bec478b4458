"""A relaxed problem: the variables are split into clones, and each clone has a table of weights."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Floats, Ints, factorize, inverse, offsets, pack_pairs
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Factors, Scopes, Views, log, values_of
from prmkb.inference import cost
from prmkb.inference.approximate.loopy_kernels import run_factors
from prmkb.inference.approximate.splitting_kernels import Splitter
from prmkb.inference.elimination.variable_elimination import in_memory
from prmkb.inference.problem import Problem, Solution, Weights


@frozen(eq=False)
class Split:
    """How variables are split into clones. Those are numbered by rank, so a variable's are neighbours."""

    clone: Ints
    """For each member of the scopes."""
    rank: Ints
    """Of each clone's variable."""
    cells: float
    """Of all buckets."""
    is_loopy: bool

    @staticmethod
    def of(sizes: Ints, scopes: Scopes, limit: float, seed: int) -> "Split":
        """`sizes` and `scopes` are by rank. Under a `limit` of zero, no two factors share a clone."""
        if not limit:
            order = np.argsort(scopes.variable, kind="stable")
            return Split(inverse(order), scopes.variable[order], float(scopes.cells(sizes).sum()), True)
        labels, cells = Splitter(sizes, scopes.bounds, scopes.variable).run(limit, seed)
        clone, first = factorize(pack_pairs(scopes.variable, labels))
        return Split(clone, scopes.variable[first], cells, False)

    @property
    def splits(self) -> bool:
        return bool(len(self.rank) > self.rank[-1] + 1)

    @property
    def bytes(self) -> float:
        """Of the messages and their adjoints, and of their logs for a run of sampling."""
        return 50.0 * len(self.rank) if self.is_loopy else 16 * self.cells

    @property
    def seconds(self) -> float:
        """Of an iteration."""
        if self.is_loopy:
            return cost.RUN + cost.LOOPY_CLONE * len(self.rank) + cost.LOOPY_CELL * self.cells
        return 4 * cost.RUN + cost.CLONE * (len(self.rank) + len(self.clone)) + cost.CELL * self.cells


class Relaxation(Protocol):
    def solve(self, values: Floats, clone_weights: Floats, counts: Floats | None) -> tuple[Solution, Floats]:
        """Solve the relaxed problem under the clones' weights θ. Also return ln (d ln Z / dθ).

        Given `counts`, the solution has gradients by the `values` too. Its `scale_owner` names factors of the
        original problem.
        """

    def messages(self, values: Floats, clone_weights: Floats) -> tuple[Factors, Ints]:
        """Return what the mini-buckets send, over the true variables, and the variable that sends each."""


class JoinGraph:
    """The clones are eliminated in order, by an ordinary plan."""

    def __init__(self, problem: Problem, split: Split, factor_of: Ints) -> None:
        """The outputs of the problem are joint tables. `factor_of` gives a factor of each variable."""
        factors = problem.factors
        outputs = problem.outputs
        self._rank = split.rank
        self._sizes = problem.factors.sizes
        sizes = factors.sizes[split.rank]
        members = len(factors.scopes.variable)
        every = np.arange(len(split.rank))
        cloned = replace(factors, sizes=sizes, scopes=factors.scopes.renamed(split.clone[:members]))
        relaxed = Problem(
            cloned + Views.dense(sizes, Scopes.singletons(every)).holding(np.ones(sizes.sum())),
            replace(outputs, sizes=sizes, scopes=outputs.scopes.renamed(split.clone[members:])),
            problem.output_cells,
            wanted=np.append(np.resize(problem.wanted, len(factors)), np.ones(len(every), bool)),
        )
        self._elimination = in_memory(relaxed, every)
        self._elimination.keep_buffers(True)
        self._owner = np.concatenate([np.arange(len(factors)), factor_of[split.rank], [-1]])

    def solve(self, values: Floats, clone_weights: Floats, counts: Floats | None) -> tuple[Solution, Floats]:
        both = np.append(values, clone_weights)
        solution = self._elimination.solve(both)
        heard = solution.gradients[len(values) :]
        if counts is not None and (counts != 1).any():
            solution.gradients = self._elimination.solve(
                both, Weights(others=counts[self._owner[:-1]])
            ).gradients
        solution.gradients = solution.gradients[: len(values)]
        solution.scale_owner = self._owner[solution.scale_owner]
        return solution, heard

    def messages(self, values: Floats, clone_weights: Floats) -> tuple[Factors, Ints]:
        plan, (_, messages) = (
            self._elimination.plan,
            self._elimination.messages(np.append(values, clone_weights)),
        )
        sending = np.flatnonzero((plan.eliminated > 0) & (messages.scopes.lengths > 0))
        messages = messages.take(sending)
        scopes = messages.scopes.renamed(self._rank[messages.scopes.variable])
        return replace(messages, sizes=self._sizes, scopes=scopes), self._rank[
            plan.axes.variable[plan.axes.bounds[sending]]
        ]


class Loopy:
    """Loopy belief propagation: each factor has clones of its own. A joint output is a factor of ones."""

    def __init__(self, problem: Problem, split: Split, factor_of: Ints) -> None:
        self._count, self._output_cells = len(problem.factors), problem.output_cells
        self._views = problem.factors.beside(problem.outputs, len(problem.factors.values))
        self._slot = offsets(problem.factors.sizes[split.rank])[split.clone]
        self._has_outputs = bool(len(problem.outputs))
        joints = problem.outputs.scopes
        self._owner = np.append(np.arange(self._count), factor_of[joints.variable[joints.bounds[:-1]]])
        """A table of ones belongs with a factor of its first variable."""

    def solve(self, values: Floats, clone_weights: Floats, counts: Floats | None) -> tuple[Solution, Floats]:
        cells = len(values)
        heard = np.empty(len(clone_weights))
        log_sums = np.empty(len(self._views))
        if self._has_outputs:
            values = np.append(values, np.ones(self._output_cells))
            counts = np.ones(len(self._views))
        gradients = np.zeros(0 if counts is None else len(values))
        run_factors(
            self._views.holding(values),
            self._slot,
            clone_weights,
            heard,
            log_sums,
            NO_FLOATS if counts is None else counts,
            gradients,
        )
        beliefs = gradients[cells:] if self._has_outputs else np.zeros(self._output_cells)
        solution = Solution(float(log_sums.sum()), beliefs, gradients=log(gradients[:cells]))
        solution.log_scales, solution.scale_owner = log_sums, self._owner
        return solution, heard

    def messages(self, values: Floats, clone_weights: Floats) -> tuple[Factors, Ints]:
        """A factor's first variable sends its message to each of the others."""
        scopes, heard = self._views.scopes, self.solve(values, clone_weights, None)[1]
        first = np.full(len(scopes), len(self._views.sizes))
        np.minimum.at(first, scopes.owner, scopes.variable)
        later = np.flatnonzero((scopes.variable > first[scopes.owner]) & (scopes.owner < self._count))
        messages = Views.dense(
            self._views.sizes, Scopes.singletons(scopes.variable[later]), self._slot[later]
        )
        return messages.holding(values_of(heard.clip(max=300))), first[scopes.owner[later]]
