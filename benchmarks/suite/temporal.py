"""Exact inference over time: beside pyAgrum, over a large population, and day by day."""

from pathlib import Path

import prmkb
from benchmarks import ours, parquet, peer, peer_temporal
from benchmarks.harness import Cost, best, best_command, timed
from benchmarks.report import Rows, at_most, peak, spent, verdict
from benchmarks.setting import Setting

DAYS_TIMED = 5


def ktbn(setting: Setting) -> Rows:
    """The hidden variables smoothed at every step, beside pyAgrum's ktbn, inference alone"""
    for kind, size, steps, observed, targets, goal in [
        ("machines", 1000, 200, 0.2, ["Machine.health"], 20),
        ("epidemic", 300, 50, 0.02, ["Town.epidemic", "Person.sick"], 30),
        ("machines", 1, 10_000, 1.0, ["Machine.health"], 1),
    ]:
        kb = setting.base(kind, size, steps=steps, observed=observed)
        (readings,) = setting.workload(kind, size, steps=steps, observed=observed).glob("later/*")
        slice_ = peer_temporal.SLICES[kind](size)
        their_cost, theirs = peer_temporal.solve(slice_, readings, targets, steps, setting.peer_limit)
        cost, answers = ours.inference(kb, ours.answers, *targets, at=f"0..{steps - 1}", log_evidence=True)
        row = {"Workload": f"{kind} {size}, {steps:,} steps"} | peer.comparison(
            cost, answers, their_cost, theirs
        )
        yield row | {"Target": verdict(f"{goal}x", their_cost.seconds >= goal * cost.seconds)}


def epidemic(setting: Setting) -> Rows:
    """The command for a town's history over 100 steps, by population"""
    costs = []
    for people in (10_000, 1_000_000):
        kb = setting.base("epidemic", people, steps=100)
        costs.append(best_command("query", kb, "Town.epidemic", "--at", "0..99", "--format", "json"))
        yield {"People": f"{people:,}", "query": spent(costs[-1])}
    yield at_most("Time for a hundred times the people", costs[1].seconds / costs[0].seconds, 3)


def stepping(setting: Setting) -> Rows:
    """200 machines: one more step after a short history and a long one, and filtering from the start"""
    folder = setting.workload("machines", 200, steps=10_001 + DAYS_TIMED, observed=0.2)
    days, filters = [], []
    for now in (100, 10_000):
        path = setting.scratch / f"stepping-{now}.duckdb"
        with prmkb.open(path) as kb:
            kb.load(folder, replace=True)
            kb.observe(readings_between(setting, folder, 0, now))
            filters.append(best_command("query", path, "Machine.health", "--filter"))
            kb.advance()
            steps = range(now + 1, now + 1 + DAYS_TIMED)
            days.append(best(one_day(kb, readings_between(setting, folder, step, step)) for step in steps))
        row = {"Step": f"{now:,}", "observe, advance and query": spent(days[-1])}
        yield row | {"query --filter, no messages stored": spent(filters[-1])}
    yield at_most("One more step, late against early", days[1].seconds / days[0].seconds, 1.5)
    yield at_most("Memory of filtering, late against early", peak(filters[1]) / peak(filters[0]), 1.25)


def readings_between(setting: Setting, folder: Path, first: int, last: int) -> Path:
    path = setting.scratch / "Machine.parquet"
    parquet.read(folder / "later" / path.name).filter(f"time BETWEEN {first} AND {last}").write_parquet(
        str(path)
    )
    return path


def one_day(kb: prmkb.KnowledgeBase, readings: Path) -> Cost:
    def routine() -> None:
        kb.observe(readings)
        kb.advance()
        kb.query("Machine.health", filter=True)

    return timed(routine)[0]
