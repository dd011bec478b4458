"""The ways of solving that must all agree, and how closely."""

import pytest

from prmkb.inference.settings import Strategy

SOLVERS = [{"engine": engine} for engine in ("numpy", "sql")] + [{"method": "pd", "engine": "numpy"}]
DIAGRAMS = {"strategy": Strategy(diagrams="always")}
BRANCHES = {"strategy": Strategy(branches=True)}

each_solver = pytest.mark.parametrize("solver", SOLVERS, ids=["numpy", "sql", "pd"])
each_exact_plan = pytest.mark.parametrize(
    "solver", [*SOLVERS, DIAGRAMS, BRANCHES], ids=["numpy", "sql", "pd", "diagrams", "branches"]
)


def cells(marginals):
    """Return {(name, label): probability}."""
    return {(name, label): prob for name in marginals for label, prob in marginals[name].items()}


def close(expected):
    """Compare probabilities within 1e-9, and logarithms within 1e-9 * max(1, |value|)."""
    return pytest.approx(expected, rel=1e-9, abs=1e-9)
