"""A hidden Markov model on many sequences of different lengths, beside hmmlearn."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import prmkb
from benchmarks.harness import Cost, best, check_same, repeats, timed
from benchmarks.parquet import write_codes
from benchmarks.report import Rows, ratio, spent, verdict
from benchmarks.setting import Setting
from benchmarks.workloads import draw

SEQUENCES, MEAN_LENGTH = 4000, 80
STATES, SYMBOLS, ITERATIONS = 3, 6, 10


def hmm(setting: Setting) -> Rows:
    """4,000 sequences of geometric lengths with mean 80, stored or in a long table, beside hmmlearn"""
    rng = np.random.default_rng(0)
    start, moves, emits = (
        rng.dirichlet(np.ones(n), k) for k, n in ((1, STATES), (STATES, STATES), (STATES, SYMBOLS))
    )
    lengths = rng.geometric(1 / MEAN_LENGTH, SEQUENCES)
    state = draw(rng, start.repeat(SEQUENCES, 0))
    shown = []
    for _ in range(lengths.max()):
        shown.append(draw(rng, emits[state]))
        state = draw(rng, moves[state])
    sequence, step = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
    symbols = np.array(shown)[step, sequence]

    model, readings = setting.scratch / "hmm.o3prm", setting.scratch / "readings.parquet"
    write_codes(
        readings,
        iter([{"id": sequence, "time": step, "shown": symbols}]),
        {"shown": list(map(str, range(SYMBOLS)))},
    )
    model.write_text(_model(start, moves, emits))
    stored, empty = setting.scratch / "hmm.duckdb", setting.scratch / "hmm-model.duckdb"
    with prmkb.open(stored) as kb:
        kb.load(model, Sequence=readings)
    with prmkb.open(empty) as kb:
        kb.load(model)

    def peer() -> Any:
        from hmmlearn.hmm import CategoricalHMM

        logging.getLogger("hmmlearn").setLevel(logging.ERROR)
        model = CategoricalHMM(
            STATES, n_iter=ITERATIONS, tol=-np.inf, init_params="", implementation="scaling"
        )
        model.startprob_, model.transmat_, model.emissionprob_ = start[0], moves, emits
        return model

    def their_smoothing() -> np.ndarray:
        return peer().predict_proba(symbols[:, None], lengths).ravel()

    def their_fit() -> np.ndarray:
        return np.array(peer().fit(symbols[:, None], lengths).monitor_.history) / len(symbols)

    jobs = {
        "Smoothing, stored": (partial(_smooth, stored), their_smoothing, 1),
        "Smoothing, long table": (partial(_smooth_table, empty, readings), their_smoothing, 1),
        f"{ITERATIONS} iterations of EM, stored": (partial(_fit, stored, len(symbols)), their_fit, 2),
        f"{ITERATIONS} iterations of EM, long table": (
            partial(_fit, empty, len(symbols), readings),
            their_fit,
            2,
        ),
    }
    for job, (ours, theirs, goal) in jobs.items():
        runs = [(timed(ours), timed(theirs)) for _ in repeats()]
        cost, their_cost = (best(run[side][0] for run in runs) for side in (0, 1))
        check_same(runs[0][0][1], runs[0][1][1])
        yield _row(job, cost, their_cost, goal)


def _smooth(path: Path) -> np.ndarray:
    with prmkb.open(path) as kb:
        return kb.query("Sequence.hidden", at="0..last").probs


def _smooth_table(path: Path, readings: Path) -> np.ndarray:
    with prmkb.open(path) as kb:
        columns = kb.batch(readings, "Sequence.hidden", at="0..last").to_numpy()
    return np.column_stack([columns[f"hidden={state}"] for state in range(STATES)]).ravel()


def _fit(path: Path, readings: int, *tables: Path) -> np.ndarray:
    """Return the log-likelihood for each reading, before each iteration."""
    with prmkb.open(path) as kb:
        fitted = kb.fit(*tables, prior=0, iterations=ITERATIONS, dry_run=True)
    return np.array(fitted.log_likelihoods[:ITERATIONS]) / readings


def _row(job: str, cost: Cost, their_cost: Cost, goal: float) -> dict[str, str]:
    target = verdict(f"{goal}x", their_cost.seconds >= goal * cost.seconds)
    return {
        "Job": job,
        "prmkb": spent(cost),
        "hmmlearn": spent(their_cost),
        "Speed-up": ratio(their_cost, cost),
        "Target": target,
    }


def _model(start: np.ndarray, moves: np.ndarray, emits: np.ndarray) -> str:
    def rows(table: np.ndarray) -> str:
        return " ".join(f"{k}: {', '.join(map(repr, row))};" for k, row in enumerate(table.tolist()))

    return f"""
class Sequence {{
  int(0, {STATES - 1}) hidden dependson prev.hidden {{ {rows(moves)} }} initially {{ {start[0].tolist()} }};
  int(0, {SYMBOLS - 1}) shown dependson hidden {{ {rows(emits)} }};
}}"""
