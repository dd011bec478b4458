"""Learning tables from cases with blanks."""

from functools import partial
from pathlib import Path

import prmkb
from benchmarks import parquet, peer
from benchmarks.cases import write_cases
from benchmarks.harness import Cost, in_fresh_process, timed
from benchmarks.report import Rows, at_least, spent
from benchmarks.setting import Setting

ROWS, PEER_ROWS = 100_000, 500
BLANK_SHARE = 0.3
ITERATIONS = 3


def em(setting: Setting) -> Rows:
    """One iteration of EM on 100,000 rows of alarm with 30% of cells blank, beside pyAgrum"""
    model = setting.network("alarm").path
    cases = write_cases(model, ROWS, BLANK_SHARE, setting.scratch / "learning.parquet")
    cost, iterations = in_fresh_process(partial(fit, model, cases))
    own, theirs = cost.seconds / iterations, peer_iteration(model, cases) * ROWS / PEER_ROWS
    yield {
        f"prmkb: reading and {iterations} iterations": spent(cost),
        "Per iteration": f"{own:.3g} s",
        f"pyAgrum per iteration, scaled up from {PEER_ROWS} rows": f"{theirs:,.0f} s",
    }
    yield at_least("Speed-up per iteration", theirs / own, 10)


def fit(model: Path, cases: Path) -> tuple[Cost, int]:
    with prmkb.open(model) as kb:
        cost, report = timed(partial(kb.fit, cases, prior=1, iterations=ITERATIONS))
    return cost, report.iterations


def peer_iteration(model: Path, cases: Path) -> float:
    """Return the seconds that one more iteration adds, which leaves out pyAgrum's preparations."""
    sample, network = cases.with_suffix(".csv"), peer.load(model)
    parquet.read(cases).limit(PEER_ROWS).write_csv(str(sample), na_rep="?")

    def seconds(iterations: int) -> float:
        learner = peer.import_pyagrum().BNLearner(str(sample), network, ["?"])
        learner.useSmoothingPrior(1)
        learner.useEM(1e-12, 0.0)  # never converged, and no noise on the starting tables
        learner.EMsetMaxIter(iterations)
        return timed(partial(learner.learnParameters, network))[0].seconds

    return (seconds(ITERATIONS) - seconds(1)) / (ITERATIONS - 1)
