"""Belief propagation on a model that is too wide to solve exactly."""

import numpy as np

import prmkb
from benchmarks import ours
from benchmarks.harness import BenchmarkError
from benchmarks.report import Rows, at_most, spent
from benchmarks.setting import Setting

HIDDEN = ("Student.ability", "Course.difficulty")
SMALL_MEMORY = "200kB"  # less than the largest table of the exact plan for 150 students


def propagation(setting: Setting) -> Rows:
    """Belief propagation on school: the time of an iteration, and the error"""
    per_iteration = []
    for students in (10_000, 100_000):
        cost, (iterations, converged) = ours.inference(
            setting.base("school", students), progress, approximate=True
        )
        per_iteration.append(cost.seconds / iterations)
        row = {"Students": f"{students:,}", "The whole query": spent(cost), "Iterations": str(iterations)}
        yield row | {"Per iteration": f"{per_iteration[-1]:.3g} s", "Converged": "yes" if converged else "no"}
    yield at_most("Time per iteration for ten times the students", per_iteration[1] / per_iteration[0], 12)

    with prmkb.open(setting.workload("school", 150)) as kb:
        exact, estimate = kb.query(*HIDDEN), kb.query(*HIDDEN, approximate=True, memory=SMALL_MEMORY)
    if estimate.exact:
        raise BenchmarkError(f"a limit of {SMALL_MEMORY} did not force an approximation")
    errors = np.abs(exact.probs - estimate.probs)
    row = {"Workload": f"school 150, --memory {SMALL_MEMORY}", "Largest error": f"{errors.max():.2g}"}
    yield row | {"Mean error": f"{errors.mean():.2g}", "Converged": "yes" if estimate.converged else "no"}


def progress(result: prmkb.Marginals) -> tuple[int, bool]:
    return result.iterations, result.converged
