"""Many cases against one network, from Parquet to Parquet."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import parquet, peer
from benchmarks.cases import leaves, write_cases
from benchmarks.harness import Cost, best_command, check_same, timed
from benchmarks.report import Rows, at_most, peak, spent, verdict
from benchmarks.setting import Setting

TARGETS = {"alarm": "HYPOVOLEMIA", "hepar2": "Cirrhosis"}
ROWS, PEER_ROWS = 1_000_000, 5000
FINDINGS, BLANK_SHARE = 10, 0.2


def batch(setting: Setting) -> Rows:
    """A million rows of 10 findings, a fifth of them blank, beside a pyAgrum loop over the first 5,000"""
    for name, target in TARGETS.items():
        cost, cases, out = run_batch(setting, name, ROWS)
        network = peer.load(setting.network(name).path)
        their_cost, theirs = peer_loop(network, cases, target)
        own = [
            parquet.column(out, f"{target}={label}")[:PEER_ROWS]
            for label in network.variable(target).labels()
        ]
        check_same(np.transpose(own), theirs, peer.TOLERANCE)
        rate, their_rate = ROWS / cost.seconds, PEER_ROWS / their_cost.seconds
        yield {
            "Network": name,
            "Distinct rows": f"{len(parquet.read(cases).distinct()):,}",
            "The whole command": spent(cost),
            "Rows a second": f"{rate:,.0f}",
            "pyAgrum's": f"{their_rate:,.0f}",
            "Speed-up": f"{rate / their_rate:,.1f}x",
            "Target": verdict("30x", rate >= 30 * their_rate) if name == "alarm" else "",
        }


def batch_memory(setting: Setting) -> Rows:
    """The memory of a batch on alarm, as its rows grow tenfold"""
    costs = []
    for rows in (ROWS, 10 * ROWS):
        costs.append(run_batch(setting, "alarm", rows)[0])
        yield {"Rows": f"{rows:,}", "The whole command": spent(costs[-1])}
    yield at_most("Memory for ten times the rows", peak(costs[1]) / peak(costs[0]), 1.25)


def run_batch(setting: Setting, name: str, rows: int) -> tuple[Cost, Path, Path]:
    """Return the cost of the command, its input and its output."""
    model = setting.network(name).path
    cases, out = setting.scratch / f"{name}-{rows}.parquet", setting.scratch / "answers.parquet"
    if not cases.exists():
        write_cases(model, rows, BLANK_SHARE, cases, leaves(model, FINDINGS))
    return best_command("batch", model, cases, TARGETS[name], "--out", out), cases, out


def peer_loop(network: Any, cases: Path, target: str) -> tuple[Cost, np.ndarray]:
    """Time the loop alone, with the rows already in memory, by pyAgrum's fastest engine and thread count."""
    table = parquet.read(cases).limit(PEER_ROWS)
    rows = [
        {name: label for name, label in zip(table.columns, row, strict=True) if label}
        for row in table.fetchall()
    ]

    def loop(name: str, one_thread: bool) -> tuple[Cost, np.ndarray]:
        engine = getattr(peer.import_pyagrum(), name)(network)
        if one_thread:
            engine.setNumberOfThreads(1)
        engine.addTarget(target)

        def answer(findings: dict[str, str]) -> list[float]:
            engine.setEvidence(findings)
            return engine.posterior(target).tolist()

        return timed(lambda: np.array([answer(row) for row in rows]))

    runs = [loop(name, one_thread) for name in peer.ENGINES for one_thread in (True, False)]
    return min(runs, key=lambda run: run[0].seconds)
