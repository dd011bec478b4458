"""What the steps of a counting plan have in common. Each turns a problem into one with fewer things to
count."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import NO_BOOLS, Bools, Floats, Ints, marks
from prmkb.graph.factors import Factors, Scopes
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
    """The smaller problem has the variables and the values of the larger one, and perhaps more after them."""

    rest: Counts
    origin: Ints
    """For each factor of the smaller problem, one of the larger that is in the same component."""
    cost = Cost()

    def stages(self) -> list[Stage]:
        return []

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        """With `rng`, worlds are drawn."""
        raise NotImplementedError


def extended(
    problem: Problem,
    added: Factors,
    varying: Bools | bool = False,
    wanted: Bools | bool = False,
    maximised: Bools = NO_BOOLS,
) -> Problem:
    """Add factors. They may have new variables, of which some are `maximised`."""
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
    """Mark the functions of some `inputs` that are all maximised. Of those, the maximum is the sum."""
    if not len(problem.maximised):
        return np.zeros(len(inputs), bool)
    return ~marks(len(inputs), inputs.owner[~problem.maximised[inputs.variable]])


def with_only(problem: Problem, factors: Bools, outputs: Bools) -> Problem:
    """Leave out the other factors and outputs."""
    return replace(
        problem,
        factors=problem.factors.select(factors),
        outputs=problem.outputs.select(outputs),
        varying=problem.varying[factors] if len(problem.varying) else NO_BOOLS,
        wanted=problem.wanted[factors] if len(problem.wanted) else NO_BOOLS,
    )


def marks_of(marked: Bools, factors: Ints) -> Bools:
    """Read marks on factors, which are empty if none is set."""
    return marked[factors] if len(marked) else np.zeros(len(factors), bool)


def add_scales(solution: Solution, log_scales: Floats, owners: Ints) -> None:
    solution.log_z += float(log_scales.sum())
    solution.log_scales = np.append(solution.log_scales, log_scales)
    solution.scale_owner = np.append(solution.scale_owner, owners)
