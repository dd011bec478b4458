"""Numeric attributes on real sensors, with no intervals written, beside hmmlearn."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

import prmkb
from benchmarks.harness import best, check_same, repeats, timed
from benchmarks.report import Rows, ratio, spent, verdict
from benchmarks.setting import Setting

STAGES, STAY, CAP, ITERATIONS = 10, 0.95, 125, 20
SENSORS = (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)
"""The others of C-MAPSS hardly change."""
ROOM_SENSORS = ("Temperature", "Humidity", "Light", "CO2", "HumidityRatio")
MOVES = STAY * np.eye(STAGES) + (1 - STAY) * np.eye(STAGES, k=1)
MOVES[-1, -1] = 1


def sensors(setting: Setting) -> Rows:
    """the life that is left to turbofan engines, and whether an office is occupied"""
    assert setting.data
    engines, office = setting.data / "cmapss", setting.data / "occupancy"
    train, test = (_engine_table(engines, name, setting.scratch) for name in ("train", "test"))
    left = np.loadtxt(engines / "RUL_FD001.txt.gz").clip(max=CAP)
    cost, error = timed(lambda: np.sqrt(np.mean((_life(train, test, setting.scratch) - left) ** 2)))
    yield {
        "Job": "C-MAPSS: RMSE",
        "Score": f"{error:.2f}",
        "Time": spent(cost),
        "Target": verdict("19.6", error <= 19.6),
    }
    cost, right = timed(lambda: _occupancy(office, setting.scratch))
    target = verdict("0.985", round(right, 3) >= 0.985)
    yield {"Job": "Occupancy: accuracy", "Score": f"{right:.4f}", "Time": spent(cost), "Target": target}
    yield f"{ITERATIONS} iterations of EM on C-MAPSS, from the same start"
    yield from _em(train, setting.scratch)


def _engine_table(folder: Path, name: str, scratch: Path) -> Path:
    """Write a long table. In training an engine runs until it fails, so the life that is left is known."""
    rows = np.loadtxt(folder / f"{name}_FD001.txt.gz")
    engine, time = rows[:, 0].astype(int), rows[:, 1].astype(int) - 1
    columns = {"id": engine, "time": time} | {f"s{k}": rows[:, 4 + k].copy() for k in SENSORS}
    if name == "train":
        columns["life"] = (np.bincount(engine)[engine] - 1 - time).clip(max=CAP)
    with duckdb.connect() as database:
        database.register("readings", columns)
        database.sql("FROM readings").write_parquet(str(path := scratch / f"engines-{name}.parquet"))
    return path


def _engine_model(path: Path, bodies: dict[str, str]) -> Path:
    moves = " ".join(f"{k}: {str(row)[1:-1]};" for k, row in enumerate(MOVES.tolist()))
    numbers = "".join(f"  real {name} = normal(wear) {{ {body} }};\n" for name, body in bodies.items())
    start = np.eye(STAGES)[0].tolist()
    wear = f"int(0, {STAGES - 1}) wear dependson prev.wear {{ {moves} }} initially {{ {start} }};"
    path.write_text(f"class Engine {{\n  {wear}\n{numbers}}}\n")
    return path


def _life(train: Path, test: Path, scratch: Path) -> np.ndarray:
    bodies = dict.fromkeys([*(f"s{k}" for k in SENSORS), "life"], "?")
    with prmkb.open() as kb:
        kb.load(_engine_model(scratch / "engines.o3prm", bodies))
        kb.fit(train)
        answers = kb.batch(test, "Engine.life").to_numpy()
    return answers["mean_life"][np.argsort(answers["id"].astype(int))]


def _occupancy(folder: Path, scratch: Path) -> float:
    numbers = "".join(f"  real {name} = normal(Occupancy) {{ ? }};\n" for name in ROOM_SENSORS)
    chain = "boolean Occupancy dependson prev.Occupancy { ? } initially { ? };"
    model = f"class Office {{\n  {chain}\n{numbers}}}\n"
    (scratch / "office.o3prm").write_text(model)
    with duckdb.connect() as database, prmkb.open() as kb:
        for name in ("datatraining", "datatest2"):
            select = "SELECT 1 AS id, row_number() OVER () - 1 AS time, * EXCLUDE (Date) FROM read_csv(?)"
            rows = database.sql(select, params=[str(folder / f"{name}.txt.gz")])
            rows.write_parquet(str(scratch / f"{name}.parquet"))
        truth = rows.fetchnumpy()["Occupancy"]
        kb.load(scratch / "office.o3prm")
        kb.fit(scratch / "datatraining.parquet")
        answers = kb.batch(scratch / "datatest2.parquet", "Office.Occupancy", at="0..last").to_numpy()
    return float(np.mean((answers["Occupancy=true"] > 0.5) == truth))


def _em(train: Path, scratch: Path) -> Rows:
    """Both start with each stage at the moments of a tenth of every engine's life."""
    with duckdb.connect() as database:
        columns = database.execute("FROM read_parquet(?) ORDER BY id, time", [str(train)]).fetchnumpy()
        readings = scratch / "Engine.parquet"
        database.sql("SELECT * EXCLUDE (life) FROM read_parquet(?)", params=[str(train)]).write_parquet(
            str(readings)
        )
    values, lengths = np.column_stack([columns[f"s{k}"] for k in SENSORS]), np.bincount(columns["id"])[1:]
    stage = STAGES * columns["time"] // lengths[columns["id"] - 1]
    means, sds = (
        np.array([moment(values[stage == k], axis=0) for k in range(STAGES)]) for moment in (np.mean, np.std)
    )
    bodies = {f"s{k}": str([*means[:, j].tolist(), *sds[:, j].tolist()]) for j, k in enumerate(SENSORS)}
    model = _engine_model(scratch / "started.o3prm", bodies)

    def theirs(implementation: str) -> np.ndarray:
        from hmmlearn.hmm import GaussianHMM

        logging.getLogger("hmmlearn").setLevel(logging.ERROR)
        options: dict[str, Any] = {"min_covar": 0, "covars_prior": 0, "init_params": "", "tol": -np.inf}
        peer = GaussianHMM(STAGES, "diag", n_iter=ITERATIONS, implementation=implementation, **options)
        peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = np.eye(STAGES)[0], MOVES, means, sds**2
        return np.array(peer.fit(values, lengths).monitor_.history) / values.size

    def ours(kb: prmkb.KnowledgeBase, *tables: Path) -> np.ndarray:
        fitted = kb.fit(*tables, prior=0, iterations=ITERATIONS, dry_run=True)
        return np.array(fitted.log_likelihoods[:ITERATIONS]) / values.size

    with prmkb.open() as stored, prmkb.open() as empty:
        stored.load(model, readings)
        empty.load(model)
        for job, work in (
            ("From a stored base", partial(ours, stored)),
            ("From a long table", partial(ours, empty, readings)),
        ):
            runs = [
                (timed(work), timed(partial(theirs, "log")), timed(partial(theirs, "scaling")))
                for _ in repeats()
            ]
            cost, in_logs, scaled = (best(run[side][0] for run in runs) for side in range(3))
            check_same(runs[0][0][1], runs[0][1][1], 1e-7)
            fastest = best([in_logs, scaled])
            yield {
                "Job": job,
                "prmkb": spent(cost),
                "hmmlearn": spent(in_logs),
                "hmmlearn, scaling": spent(scaled),
                "Speed-up": ratio(fastest, cost),
                "Target": verdict("2x", fastest.seconds >= 2 * cost.seconds),
            }
