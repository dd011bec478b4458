"""The ways of solving that must all agree, and how closely."""

import pytest
from scipy.stats import binom

from prmkb.inference.settings import Strategy

SOLVERS = [{"engine": engine} for engine in ("numpy", "sql")] + [{"method": "pd", "engine": "numpy"}]
DIAGRAMS = {"strategy": Strategy(forced="diagram")}
BRANCHES = {"strategy": Strategy(branches=True)}

each_solver = pytest.mark.parametrize("solver", SOLVERS, ids=["numpy", "sql", "pd"])
each_exact_plan = pytest.mark.parametrize(
    "solver", [*SOLVERS, DIAGRAMS, BRANCHES], ids=["numpy", "sql", "pd", "diagrams", "branches"]
)


def cells(marginals):
    """Return {(name, label): probability}."""
    return {(name, label): prob for name in marginals for label, prob in marginals[name].items()}


def close(expected):
    """Compare within 1e-9 of each number, so that a tiny probability counts as much as a large one."""
    return pytest.approx(expected, rel=1e-9, abs=1e-300)


def close_in_logs(expected):
    """Do the same for numbers that are given by their logarithms."""
    return pytest.approx(expected, rel=1e-12, abs=1e-9)


def assert_fits(hits, prob):
    """An exact binomial test, at a level that allows for the many thousands that are made."""
    low, high = binom.interval(1 - 1e-8, len(hits), min(prob, 1))
    assert low <= hits.sum() <= high
