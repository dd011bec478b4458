"""The kernels of the cliques of interchangeable members, and their derivatives.

    k(x, y, c) = Σ Π of a clique's factors, over its variables that are in neither node

Here y is the clique's node, x that of its parent, and c the hubs that it reads (`cliques.py`).
"""

import math
from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct, owners, places
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Scopes, Views
from prmkb.inference.elimination.variable_elimination import Elimination
from prmkb.inference.problem import Problem, Weights
from prmkb.lifted.counting.cliques import Clique
from prmkb.lifted.counting.convolution_kernels import pooled
from prmkb.lifted.counting.interchangeable import Group
from prmkb.lifted.counting.joint_states import joint_states, kernel_cells


@frozen(eq=False)
class Edge:
    """One clique of one group."""

    group: Group
    clique: Clique
    parent: list[int]
    """The node of the clique's parent. A root has an empty one."""
    source: int
    histogram: int
    """The new variables that count the parent's node and its own. A root has no source, and so -1."""

    @property
    def hubs(self) -> list[int]:
        return sorted(self.clique.hubs)

    def in_members(self, variables: Sequence[int]) -> Ints:
        """Return the like of some variables of the first member in each member, as a row for each."""
        return self.group.variables[:, self.group.variables[0].searchsorted(variables)]

    @property
    def factors(self) -> Ints:
        """The clique's factors in each member, as a row for each."""
        return self.group.factors[:, self.group.factors[0].searchsorted(self.clique.factors)]


class Kernels:
    """The distinct kernels of some edges, computed together by one small elimination."""

    def __init__(self, problem: Problem, edges: Sequence[Edge]) -> None:
        """Each kernel gets its own copy of its variables, so that the kernels are eliminated apart."""
        factors, sizes = problem.factors, problem.factors.sizes
        self._gathers: list[Ints] = []
        """For each kernel, as [c, i, j]: the cell that elimination leaves, or -1 where i and j disagree."""
        scopes: list[Scopes] = []
        kept: list[Scopes] = []
        copied_sizes = NO_INTS
        self._cells = 0
        for edge in edges:
            own = factors.scopes.take(np.array(edge.clique.factors, np.int64))
            axes = np.array([*edge.hubs, *sorted({*edge.clique.separator, *edge.clique.node})], np.int64)
            variables = distinct(np.append(own.variable, axes))
            scopes.append(own.renamed(len(copied_sizes) + places(variables, own.variable)))
            kept.append(Scopes.repeated(len(copied_sizes) + places(variables, axes)))
            copied_sizes = np.append(copied_sizes, sizes[variables])
            sets = [(each, joint_states(sizes[each])) for each in (edge.hubs, edge.parent, edge.clique.node)]
            gather = kernel_cells(sizes, axes.tolist(), *sets)
            self._gathers.append(np.where(gather < 0, -1, self._cells + gather))
            self._cells += math.prod(sizes[axes].tolist())
        self._kernel_of = owners(np.array([len(each) for each in scopes]))
        """The kernel of each copied factor."""
        of_examples = np.concatenate([edge.factors[0] for edge in edges])
        self._copied = factors.take(of_examples).cells()
        copies = Views.dense(copied_sizes, Scopes.joined(scopes)).holding(factors.values[self._copied])
        self.problem = Problem(
            copies, Views.dense(copied_sizes, NO_SCOPES), output_cells=0, kept=Scopes.joined(kept)
        )
        self._members = [len(edge.group) for edge in edges]
        self._wanted: list[Views] = []
        """For each kernel, its factors in all the members, if derivatives are wanted."""
        if problem.is_wanted[of_examples].any():
            self.problem.wanted = problem.is_wanted[of_examples]
            self._wanted = [factors.take(edge.factors.ravel()) for edge in edges]

    def forward(self, plan: Elimination, values: Floats) -> tuple[list[Floats], Floats]:
        """Return ln k for each kernel. Also return ln of the constant in each that no kept variable bears
        on."""
        solution = plan.collect(values[self._copied])
        constants = solution.log_z_by(self._kernel_of, len(self._gathers))
        logs = np.append(solution.log_remainder, -np.inf)
        return [
            logs[gather] + constant for gather, constant in zip(self._gathers, constants, strict=True)
        ], constants

    def backward(self, plan: Elimination, values: Floats, adjoints: list[Floats], gradients: Floats) -> None:
        """From ln dZ/dk for each kernel, add to the `gradients` by the factors' cells. By symmetry each
        member gets an equal share."""
        kernels, constants = self.forward(plan, values)
        seeds, uses = np.full(self._cells + 1, -np.inf), np.zeros(len(kernels))
        for k, (gather, adjoint) in enumerate(zip(self._gathers, adjoints, strict=True)):
            np.logaddexp.at(seeds, gather, adjoint + constants[k])
            uses[k] = np.exp(adjoint + kernels[k]).sum()
        weights = Weights(others=uses[self._kernel_of], log_adjoints=seeds[:-1])
        found, first = plan.solve(values[self._copied], weights).gradients, 0
        for views, members in zip(self._wanted, self._members, strict=True):
            cells = views.cells().reshape(members, -1)
            shares = found[first : first + cells.shape[1]] - math.log(members)
            np.logaddexp(
                gradients, pooled(np.tile(shares, members), cells.ravel(), len(gradients)), out=gradients
            )
            first += cells.shape[1]
