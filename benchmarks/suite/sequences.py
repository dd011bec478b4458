"""A hidden Markov model on many sequences of different lengths, beside hmmlearn."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

import prmkb
from benchmarks.harness import Cost, best, check_same, repeats, timed
from benchmarks.parquet import write_codes
from benchmarks.report import Rows, ratio, spent, verdict
from benchmarks.setting import Setting
from benchmarks.workloads import draw

SEQUENCES, MEAN_LENGTH = 4000, 80
STATES, SYMBOLS, ITERATIONS = 3, 6, 10
_Data = Callable[[], tuple[np.ndarray, np.ndarray]]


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

    def their_smoothing(data: _Data) -> np.ndarray:
        return peer().predict_proba(*data()).ravel()

    def their_fit(data: _Data) -> np.ndarray:
        return np.array(peer().fit(*data()).monitor_.history) / len(symbols)

    def in_memory() -> tuple[np.ndarray, np.ndarray]:
        return symbols[:, None], lengths

    from_file, fitting = partial(_arrays, readings), f"{ITERATIONS} iterations of EM"
    opened = prmkb.open(stored)
    for at in ("0", "0..last", "0..last"):
        opened.query("Sequence.hidden", at=at)
    jobs = {
        "Smoothing, once loaded": (partial(_smooth, opened), partial(their_smoothing, in_memory), 1),
        "Smoothing, from a stored base": (
            partial(_smooth_file, stored),
            partial(their_smoothing, from_file),
            1,
        ),
        "Smoothing, from a long table": (
            partial(_smooth_table, empty, readings),
            partial(their_smoothing, from_file),
            1,
        ),
        f"{fitting}, from a stored base": (
            partial(_fit, stored, len(symbols)),
            partial(their_fit, in_memory),
            2,
        ),
        f"{fitting}, from a long table": (
            partial(_fit, empty, len(symbols), readings),
            partial(their_fit, from_file),
            2,
        ),
    }
    for job, (ours, theirs, goal) in jobs.items():
        runs = [(timed(ours), timed(theirs)) for _ in repeats()]
        cost, their_cost = (best(run[side][0] for run in runs) for side in (0, 1))
        check_same(runs[0][0][1], runs[0][1][1])
        yield _row(job, cost, their_cost, goal)
    opened.close()


def _arrays(readings: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read a long table into the symbols and the lengths that hmmlearn takes."""
    with duckdb.connect() as database:
        select = "SELECT id::BIGINT AS id, shown::BIGINT AS shown FROM read_parquet(?) ORDER BY id, time"
        columns = database.execute(select, [str(readings)]).fetchnumpy()
    return columns["shown"][:, None], np.bincount(columns["id"])


def _smooth(kb: prmkb.KnowledgeBase) -> np.ndarray:
    return kb.query("Sequence.hidden", at="0..last").probs


def _smooth_file(path: Path) -> np.ndarray:
    with prmkb.open(path) as kb:
        return _smooth(kb)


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
