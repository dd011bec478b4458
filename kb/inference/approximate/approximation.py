"""The approximate plan: propagation for an estimate, and independent runs of sampling to check it.

The two fail in different ways. Propagation is quick at any size, but can settle on a wrong answer. Sampling
has no bias, but is noisy, and a run that misses a mode shows it by a low estimate of Z. A network of gates,
such as a fault tree, goes to `simulation.py` instead, if its evidence is not too unlikely.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, float_totals, marks
from prmkb.errors import TooWideError, warn
from prmkb.graph.factors import NO_SCOPES, Views, logs_of, values_of
from prmkb.inference import cost
from prmkb.inference.approximate import margins
from prmkb.inference.approximate.ensemble import RUNS, Ensemble
from prmkb.inference.approximate.modes import Modes
from prmkb.inference.approximate.propagation import Propagation, by_rank
from prmkb.inference.approximate.runs import Run
from prmkb.inference.approximate.simulation import Simulation
from prmkb.inference.cost import Cost, Stage
from prmkb.inference.diagrams.logic import Logic
from prmkb.inference.elimination.variable_elimination import order_of
from prmkb.inference.problem import WIDE_MARGIN, Problem, Solution, Weights, widest_margin
from prmkb.inference.program import Program
from prmkb.inference.settings import Settings

MIN_ITERATIONS, MAX_ITERATIONS = 30, 200
PROPAGATION_SHARE, RARE_SHARE = 0.15, 0.4
"""Of the time. The second is set aside if there are at most a few outputs, and a state seems RARE."""
RARE = 1e-2
RESTARTS_SHARE = 0.4
"""Of the time, where other modes are sought."""
LEARNING_STEPS, LEARNING_ITERATIONS = 150, 2
"""Learning chooses its split as if it would take so many steps, each of at least so many iterations."""


class Approximation(Program):
    """A `Program` that answers within about so many seconds, with a margin for each posterior."""

    exact = False

    def __init__(self, problem: Problem, settings: Settings, seconds: float, seed: Sequence[int]) -> None:
        child, worlds = problem.child, problem.worlds
        logic = Logic.of(problem)
        self._is_logic = logic is not None
        self._simulation = None if worlds else Simulation.within(logic, seconds, seed)
        self._variables = len(problem.factors.sizes)
        self._seed = seed
        are_single = bool((problem.outputs.scopes.lengths == 1).all())
        restarts = settings.restarts and problem.only_posteriors and are_single
        self._restart_seconds = RESTARTS_SHARE * seconds if restarts else 0.0
        self._seconds = seconds - self._restart_seconds
        self._worlds = worlds
        self._order = order_of(replace(problem, runs=1, max_search=seconds / 20), False).variables
        self._problem = by_rank(problem, self._order)
        self._learns = bool(problem.wanted.any())
        self._maximises = bool(problem.maximised.any())
        # The seconds of one propagation, and the least iterations that those must suffice for.
        share, least = seconds * PROPAGATION_SHARE, MIN_ITERATIONS
        if self._learns:
            share, least = seconds / LEARNING_STEPS, LEARNING_ITERATIONS
        rank = np.full(self._variables + 1, -1)
        rank[self._order] = np.arange(len(self._order))
        self._ensemble = Ensemble.within(self._problem, rank[child], settings.budget, share / least, seed)
        self._iterations = int(np.clip(share / self._ensemble.split.seconds, least, MAX_ITERATIONS))
        self._kept: Propagation | None = None
        self.cost = self._estimate()

    def _estimate(self) -> Cost:
        split = self._ensemble.split
        runs = self._problem.runs
        variables = len(self._order)
        seconds = (
            split.seconds * self._iterations * runs
            if self._learns
            else max(self._seconds + self._restart_seconds, split.seconds * MIN_ITERATIONS)
        )
        largest = max(
            self._ensemble.limit, float(self._ensemble.scopes.cells(self._problem.factors.sizes).max())
        )
        return Cost(seconds + cost.PLAN + cost.VARIABLE * variables, split.bytes, largest, variables * runs)

    def stages(self) -> list[Stage]:
        split, variables = self._ensemble.split, len(self._order)
        sizes = len(split.rank), len(split.rank), 0, variables, int(split.cells), int(split.cells)
        stages = [Stage("propagation, each iteration", "numpy", *sizes)]
        if not self._learns:
            stages.append(Stage("sampling", "numpy", RUNS, RUNS))
        return stages

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        """Simulate if that works. Otherwise propagate, and then sample, or search for the best world.

        For gradients there is only propagation, which goes on from the messages of the last call.
        """
        if self._simulation and (simulated := self._simulation.solve(values)):
            return simulated
        propagation = self._kept or self._ensemble.propagation()
        modes = None
        if self._restart_seconds:
            modes = Modes(self._problem.factors.holding(values), self._restart_seconds, self._seed)
            propagation.start_from(modes.leanings)
        iterations = self._iterations if self._kept else max(self._iterations, MIN_ITERATIONS)
        iterations = 1 if self._maximises else iterations
        self._kept = propagation if self._learns else None
        counts = np.broadcast_to((weights or Weights()).others, len(self._problem.factors)) * 1.0
        solution = propagation.run(values, iterations, counts if self._learns else None)
        singles = self._problem.outputs.select(self._problem.outputs.scopes.lengths == 1)
        solution.beliefs[singles.cells()] = propagation.marginals(singles.scopes.variable)
        if self._learns or solution.impossible:
            return solution
        if self._maximises:
            self._search(propagation, values, solution)
        else:
            self._sample(propagation, values, solution, modes)
        return solution

    def draw(self, values: Floats, count: int, rng: "np.random.Generator") -> Solution:
        return self.solve(values)

    def _sample(
        self, propagation: Propagation, values: Floats, solution: Solution, modes: Modes | None
    ) -> None:
        """Correct the `solution` of propagation by runs of sampling, and give it margins."""
        outputs, seconds = self._problem.outputs, self._seconds * (1 - PROPAGATION_SHARE)
        cells = outputs.cells()
        output = np.arange(len(outputs)).repeat(outputs.scopes.cells(outputs.sizes))
        propagated = solution.beliefs[cells]
        rare = len(outputs) <= margins.MAX_RARE and bool(((propagated > 0) & (propagated < RARE)).any())
        for_sampling = seconds * (1 - RARE_SHARE) if rare else seconds
        runs = self._ensemble.sample(propagation, values, for_sampling, self._worlds)
        annealed = np.array([run.annealed for run in runs])
        opens = self._ensemble.opens
        mean_draws = np.array([np.add.reduceat(run.draws, opens[:-1]) for run in runs]) / np.diff(opens)
        log_z = margins.believed(np.array([run.log_z for run in runs]), annealed, mean_draws)
        shares = margins.shares(log_z)
        variable = outputs.scopes.variable[outputs.scopes.bounds[:-1]][output]
        component = self._ensemble.sampler.component[variable]
        draws = np.array([run.draws[variable] for run in runs]).sum(axis=0, where=shares[:, component] > 0.02)
        mean_log_z, apart = margins.mean_log_z(log_z)
        is_stiff = self._has_zero(values)
        sampled = np.array([run.beliefs[cells] for run in runs])
        estimate, margin = margins.blended(
            propagated,
            sampled,
            shares[:, component],
            annealed,
            (apart < margins.STEADY) | is_stiff,
            draws,
            output,
            component,
        )
        missed_shares = np.where(is_stiff, margins.missed(log_z, annealed), 0.0)
        missed = missed_shares[component]
        margin = np.maximum(margin, missed * widest_margin(estimate))
        if self._is_logic:
            is_unconfirmed = (log_z[annealed] == -np.inf).all(axis=0)[component]
            own_draws = np.array([run.draws[variable] for run in runs if run.annealed])
            least = margins.by_witnesses(estimate, sampled[annealed], own_draws, component)
            margin = np.where(is_unconfirmed, np.maximum(margin, least), margin)
        margin[(propagated == 0) & (estimate == 0)] = 0  # propagation rules out only what is impossible
        if not shares.sum(axis=0).all():
            warn("no world was found that agrees with the evidence, which may be impossible")
            margin = np.where(shares.sum(axis=0)[component] > 0, margin, widest_margin(estimate))
        elif rare and missed.max() <= WIDE_MARGIN:
            self._refine(values, seconds * RARE_SHARE, output, log_z[:, component], estimate, margin)
        if modes:
            margin = np.maximum(margin, modes.margins(outputs.scopes.variable, estimate))
        solution.margins = np.zeros(len(solution.beliefs))
        margin = np.minimum(margins.consistent(margin, output), widest_margin(estimate))
        solution.beliefs[cells], solution.margins[cells] = estimate, margin
        solution.converged = bool((missed_shares <= WIDE_MARGIN).all()) or not self._worlds
        self._correct_log_z(solution, propagation, mean_log_z, apart < margins.AGREED)
        if self._worlds:
            solution.draws = self._draw(runs, shares)

    def _has_zero(self, values: Floats) -> Bools:
        """Mark the components in which a table over several variables has a zero."""
        factors = self._problem.factors.select(self._problem.factors.scopes.lengths > 1)
        component = self._ensemble.sampler.component
        if not (values == 0).any():
            return marks(component[-1] + 1)
        home = component[factors.scopes.variable[factors.scopes.bounds[:-1]]]
        return marks(component[-1] + 1, home[factors.holding(values).has_zero()])

    def _refine(
        self, values: Floats, seconds: float, output: Ints, log_z: Floats, estimate: Floats, margin: Floats
    ) -> None:
        """Estimate each rare state, which sampling seldom meets, as Z(with that state as a finding) / Z."""
        problem = self._problem
        unlikely = np.flatnonzero((estimate < RARE) & (margin > estimate / 3))[: margins.MAX_RARE]
        for k in unlikely.tolist():
            finding = margins.finding(problem.outputs, output, k)
            factors = problem.factors.holding(values) + finding
            clamped = self._ensemble.about(Problem(factors, Views.dense(factors.sizes, NO_SCOPES), 0))
            (propagation := clamped.propagation()).run(factors.values, MIN_ITERATIONS)
            runs = clamped.sample(propagation, factors.values, seconds / len(unlikely))
            component = clamped.sampler.component[finding.scopes.variable[0]]
            prob, width = margins.ratio(np.array([run.log_z[component] for run in runs]), log_z[:, k])
            margins.refine(estimate, margin, output, k, prob, width)

    def _search(self, propagation: Propagation, values: Floats, solution: Solution) -> None:
        """Sample the tables raised to a power, which favours the best worlds, and climb from there."""
        logs, runs = logs_of(values), list[Run]()
        for power in (2.0, 8.0):
            power = min(power, max(300 / max(float(logs.max()), 1.0), 1.0))
            found = self._ensemble.climb(values_of(logs * power), self._seconds / 2)
            runs += [replace(run, log_z=run.log_z / power) for run in found]
        log_z = np.array([run.log_z for run in runs])
        component = self._ensemble.sampler.component
        if log_z.max(axis=0).min() == -np.inf:
            raise _no_world()
        best = np.hstack([run.worlds for run in runs])[
            np.arange(len(component)), log_z.argmax(axis=0)[component]
        ]
        solution.beliefs[:], solution.converged = 0, True
        solution.beliefs[self._problem.outputs.given(best).starts] = 1
        self._correct_log_z(solution, propagation, log_z.max(axis=0), np.ones(log_z.shape[1], bool))

    def _correct_log_z(
        self, solution: Solution, propagation: Propagation, log_z: Floats, chosen: Bools
    ) -> None:
        """Put `log_z` in the place of propagation's estimate, for some components."""
        scopes = self._problem.factors.scopes
        of_factor = np.full(len(self._problem.factors) + 1, len(log_z))
        of_factor[scopes.owner] = self._ensemble.sampler.component[scopes.variable]
        before = float_totals(of_factor[solution.scale_owner], solution.log_scales, len(log_z) + 1)[:-1]
        solution.log_scales = np.append(solution.log_scales, log_z[chosen] - before[chosen])
        solution.scale_owner = np.append(
            solution.scale_owner, propagation.factor_of[self._ensemble.opens[:-1][chosen]]
        )
        solution.log_z = float(solution.log_scales.sum())

    def _draw(self, runs: list[Run], shares: Floats) -> Ints:
        """Take each component of each world from one of the runs, by their shares."""
        if not shares.sum(axis=0).all():
            raise _no_world()
        component, worlds = self._ensemble.sampler.component, self._worlds
        uniforms = np.random.default_rng(self._ensemble.seeds).random((worlds, 1, shares.shape[1]))
        chosen = (uniforms >= shares.cumsum(axis=0)[:-1]).sum(axis=1)
        draws = np.zeros((worlds, len(component)), np.int64)
        for number, run in enumerate(runs):
            ours = chosen == number
            particle = (ours.cumsum(axis=0) % run.worlds.shape[1])[:, component]
            draws = np.where(ours[:, component], run.worlds[np.arange(len(component)), particle], draws)
        placed = np.zeros((worlds, self._variables), np.int64)
        placed[:, self._order] = draws
        return placed


def _no_world() -> TooWideError:
    hint = "raise --seconds or --max-table. The evidence may also be impossible."
    return TooWideError("no world was found that agrees with the evidence", hint=hint)
