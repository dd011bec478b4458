"""What the steps of a counting plan have in common. Each turns a problem into one with fewer things to
count."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import NO_BOOLS, Bools, Floats, Ints, marks
from prmkb.graph.factors import Factors, Scopes, Views
from prmkb.inference.aggregates import Folding
from prmkb.inference.cost import Cost, Stage
from prmkb.inference.problem import Problem, Solution, Weights

Inner = Callable[[Floats], Solution]
"""Solves the smaller problem under some values. The owners of its scales are already the larger one's
factors."""


@dataclass(frozen=True, eq=False)
class Counts:
    """A problem, and aggregates that hold in it but have no factors yet."""

    problem: Problem
    folding: Folding
    anchor: Ints
    """For each aggregate a factor without variables, in whose name its tables and scales go."""

    def only(self, chosen: Bools) -> "Counts":
        return Counts(self.problem, self.folding.select(chosen), self.anchor[chosen])


class Reduction:
    """One step of a counting plan. Its smaller problem, `rest`, has the variables and values of the larger
    one under the same numbers, and may add more."""

    rest: Counts
    origin: Ints
    """For each factor of the smaller problem, one of the larger that is in the same component."""
    cost = Cost()

    def stages(self) -> list[Stage]:
        return []

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        """Solve the larger problem under some `values`, by calling `inner` on the smaller. With `rng`, draw
        worlds."""
        raise NotImplementedError


def extended(
    problem: Problem,
    added: Factors,
    varying: Bools | bool = False,
    wanted: Bools | bool = False,
    maximised: Bools = NO_BOOLS,
) -> Problem:
    """Return a problem with factors added, which may be marked as `varying` or `wanted`. `maximised` has an
    item for each new variable."""
    new = len(maximised)

    def marked(old: Bools, flags: Bools | bool) -> Bools:
        if not len(old) and not np.any(flags):
            return NO_BOOLS
        return np.append(
            old if len(old) else np.zeros(len(problem.factors), bool), np.broadcast_to(flags, len(added))
        )

    return replace(
        problem,
        factors=problem.factors + added,
        outputs=replace(problem.outputs, sizes=added.sizes),
        varying=marked(problem.varying, varying),
        wanted=marked(problem.wanted, wanted),
        maximised=np.append(problem.maximised, maximised) if len(problem.maximised) else NO_BOOLS,
        step=np.append(problem.step, np.full(new, 1 << 24)) if len(problem.step) else problem.step,
    )


def follow_maxima(problem: Problem, inputs: Scopes) -> Bools:
    """Mark the new variables whose `inputs` are all maximised. Each is a function of its inputs, so summing
    and maximising it give the same, and it can be maximised with them."""
    if not len(problem.maximised):
        return np.zeros(len(inputs), bool)
    return ~marks(len(inputs), inputs.owner[~problem.maximised[inputs.variable]])


def with_only(problem: Problem, factors: Bools, outputs: Bools) -> Problem:
    """Return a problem with only the marked factors and outputs."""
    return replace(
        problem,
        factors=problem.factors.select(factors),
        outputs=problem.outputs.select(outputs),
        varying=problem.varying[factors] if len(problem.varying) else NO_BOOLS,
        wanted=problem.wanted[factors] if len(problem.wanted) else NO_BOOLS,
    )


def marks_of(marked: Bools, factors: Ints) -> Bools:
    """Return the marks of some factors. An empty `marked` means that none is marked."""
    return marked[factors] if len(marked) else np.zeros(len(factors), bool)


def add_scales(solution: Solution, log_scales: Floats, owners: Ints) -> None:
    """Multiply a solution's Z by constants, given in logs, each in the name of the factor that owns it."""
    solution.log_z += float(log_scales.sum())
    solution.log_scales = np.append(solution.log_scales, log_scales)
    solution.scale_owner = np.append(solution.scale_owner, owners)


def cells_in_worlds(views: Views, draws: Ints) -> Ints:
    """Return the cell that each view reads in each world. `draws` has a row of states for each world."""
    steps = draws[:, views.scopes.variable] * views.strides
    if (views.scopes.lengths != 1).any():
        steps = np.diff(np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))[:, views.scopes.bounds], axis=1)
    return views.starts + steps
