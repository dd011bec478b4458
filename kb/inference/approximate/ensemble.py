"""Choosing how far to relax a problem, and running the independent samplers that its messages guide."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import Floats, Ints, run_starts
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import Scopes
from prmkb.inference.approximate.propagation import Propagation
from prmkb.inference.approximate.relaxations import Split
from prmkb.inference.approximate.runs import Guide, Run, Sampler, Workload
from prmkb.inference.budget import Budget
from prmkb.inference.problem import Problem

RUNS, TRIALS = 10, 4
"""The first runs are guided and annealed in turn. The others are of the kind that found the larger Z."""
CLEARLY = 0.5
"""By so much ln Z must differ for that."""
STRENGTHS, GUIDE_ITERATIONS = (0.65, 0.85, 0.5, 0.75, 1.0), 6


@dataclass(eq=False)
class Ensemble:
    problem: Problem
    """Its variables are numbered by rank."""
    child: Ints
    """As in `FactorGraph`."""
    budget: Budget
    limit: float
    """On the tables of a relaxed problem."""
    seeds: list[int]

    @staticmethod
    def within(
        problem: Problem, child: Ints, budget: Budget, seconds: float, seed: Sequence[int]
    ) -> "Ensemble":
        """Return the ensemble with the largest `limit` whose iteration fits in memory and in `seconds`."""
        best = Ensemble(
            problem, child, budget, 0, np.random.default_rng(list(seed)).integers(1, 1 << 62, RUNS).tolist()
        )
        if 4 * best.split.seconds >= seconds:  # the least relaxation with a plan takes about that
            return best
        while best.limit < budget.max_table and best.split.seconds < seconds and best.split.splits:
            growth = 4 if best.limit < 1024 else 2
            wider = replace(best, limit=min(max(best.limit, 1) * growth, budget.max_table))
            if wider.split.seconds > seconds or 3 * wider.split.bytes > budget.table_bytes:
                break
            best = wider
        return best

    def about(self, problem: Problem) -> "Ensemble":
        """Return the same for this problem with further findings, and with other random numbers."""
        child = np.append(self.child, np.full(len(problem.factors) - len(self.child), -1))
        return replace(self, problem=problem, child=child, seeds=[seed + 2 for seed in self.seeds])

    @cached_property
    def _joints(self) -> Problem:
        """Propagation gives the posteriors of single variables without being asked."""
        outputs = self.problem.outputs
        return replace(self.problem, outputs=outputs.select(outputs.scopes.lengths > 1))

    @cached_property
    def scopes(self) -> Scopes:
        return self.problem.factors.scopes + self._joints.outputs.scopes

    @cached_property
    def split(self) -> Split:
        return Split.of(self.problem.factors.sizes, self.scopes, self.limit, 0)

    @cached_property
    def opens(self) -> Ints:
        """Where each component's variables start, and where the last one's end."""
        variables = len(self.problem.factors.sizes)
        return np.append(np.flatnonzero(run_starts(self.scopes.components(variables))), variables)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(
            self.problem.factors, self.child, self.opens, self.problem.outputs, self.problem.output_cells
        )

    def propagation(self, seed: int = 0) -> Propagation:
        """Each seed splits the variables in another way."""
        return Propagation(
            self._joints,
            Split.of(self.problem.factors.sizes, self.scopes, self.limit, seed) if seed else self.split,
        )

    def sample(self, settled: Propagation, values: Floats, seconds: float, worlds: int = 0) -> list[Run]:
        """Make RUNS independent runs of sampling in about so many seconds.

        Each is guided by a propagation of its own. If there is no time for that, all use the `settled` one.
        """
        guiding = self.split.seconds * (GUIDE_ITERATIONS + 4)
        anew, sampler, room = guiding < seconds / RUNS / 2, self.sampler, self.budget.bytes / 8
        left = seconds / RUNS - (guiding if anew else self.split.seconds / 2)
        efforts = [sampler.effort(left, room, annealed, -(-worlds // 4)) for annealed in (False, True)]
        shared = [] if anew else [sampler.guide(settled, values, effort) for effort in efforts]
        held = sampler.held(values)

        def run(number: int, annealed: bool) -> Run:
            effort = efforts[annealed]
            guide = shared[annealed] if shared else self._guide(values, number, effort)
            return sampler.run(guide, effort, self.seeds[number], held, worlds)

        runs = _in_threads(lambda number: run(number, number % 2 == 1), range(TRIALS))
        kinds = _promising(np.array([each.log_z for each in runs])) if anew else (False, True)
        return runs + _in_threads(lambda number: run(number, kinds[number % 2]), range(TRIALS, RUNS))

    def climb(self, values: Floats, seconds: float) -> list[Run]:
        """Make TRIALS independent searches for the most probable world."""

        def run(number: int) -> Run:
            left = seconds / TRIALS - self.split.seconds * (GUIDE_ITERATIONS + 4)
            effort = self.sampler.effort(left / 2, self.budget.bytes / 8, number % 2 == 1)
            return self.sampler.climb(self._guide(values, number, effort), effort, self.seeds[number])

        return _in_threads(run, range(TRIALS))

    def _guide(self, values: Floats, number: int, effort: Workload) -> Guide:
        if effort.temperatures and self.sampler.annealing:
            return self.sampler.unguided(values)
        propagation = self.propagation(self.seeds[number])
        if not effort.temperatures:
            propagation.run(values, GUIDE_ITERATIONS, strength=STRENGTHS[number * 3 % len(STRENGTHS)])
        return self.sampler.guide(propagation, values, effort)


def _promising(log_z: Floats) -> tuple[bool, bool]:
    """Say which of the later runs, even and odd, to anneal. A kind is judged by its lesser Z."""
    guided, annealed = (log_z[kind::2].clip(min=-1e6).min(axis=0).sum() for kind in (0, 1))
    unsure = abs(guided - annealed) < CLEARLY
    return (False, True) if unsure else (bool(annealed > guided),) * 2


def _in_threads(work: Callable[[int], Run], numbers: range) -> list[Run]:
    contexts = [copy_context() for _ in numbers]  # so that each run can report progress
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda context, number: context.run(work, number), contexts, numbers))
