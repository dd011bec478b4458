"""Each solver, reduction and way of running, switched off on a job that it is there for."""

import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import prmkb
from benchmarks.cases import leaves, write_cases
from benchmarks.harness import BenchmarkError, Cost, OutOfTime, check_same, in_fresh_process, timed
from benchmarks.report import Rows, ratio, spent
from benchmarks.setting import Setting
from benchmarks.suite import populations, real_meshes
from benchmarks.suite.experiments import generated
from benchmarks.suite.large_jobs import loaded
from benchmarks.suite.rules import trees_of
from prmkb.inference.settings import Strategy

LIMIT_SECONDS = 10
TURNS = 200
TREE = "cea9601"
Job = Callable[[prmkb.KnowledgeBase, Strategy], np.ndarray]


@dataclass(frozen=True)
class Switch:
    name: str
    workload: str
    source: Path
    job: Job
    off: Strategy
    on: Strategy = field(default_factory=Strategy)


def switches(setting: Setting) -> Rows:
    """What each solver, reduction and way of running gains, on a job that it is there for"""
    for switch in _switches(setting):
        on, expected = in_fresh_process(partial(_run, switch.source, switch.job, switch.on))
        if expected is None:
            raise BenchmarkError(f"{switch.workload} is refused, even with {switch.name}")
        row = {"Switched off": switch.name, "Job": switch.workload, "With it": spent(on)}
        try:
            off, probs = in_fresh_process(partial(_run, switch.source, switch.job, switch.off))
        except OutOfTime:
            off, probs = Cost(LIMIT_SECONDS, is_bound=True), expected
        if probs is None:
            yield row | {"Without": "refused"}
        else:
            check_same(expected, probs)
            yield row | {"Without": ratio(off, on)}


def _switches(setting: Setting) -> Iterator[Switch]:
    def without(name: str, workload: str, source: Path, *targets: str) -> Switch:
        return Switch(name, workload, source, partial(_query, targets, {}), Strategy(without=(name,)))

    yield without("rows", "generate 30000", loaded(setting, generated(setting, 30_000)))
    yield without("sharing", "pipeline 3000, 32 states", setting.base("pipeline", 3000, domain=32))
    yield without("convolution", "2,500 smokers", populations.smokers(setting, 2500))
    unrolled, course = Strategy(time="windows"), partial(_query, ("Town.cases",), {"at": "0..last"})
    town, village = populations.outbreak(setting, steps=3), populations.outbreak(setting, 8, residents=40)
    yield Switch("histograms over time", "contagion among 1,000, 3 steps", town, course, unrolled)
    off = replace(unrolled, without=("histograms",))
    yield Switch("histograms", "contagion among 40, 8 steps", village, course, off, on=unrolled)
    fleet, smoothing = setting.base("machines", 2000, steps=100), partial(_query, (), {"at": "0..99"})
    yield Switch("chains", "2,000 machines in hindsight", fleet, smoothing, Strategy(time="plates"))
    yield Switch("chains and plates", "The same", fleet, smoothing, unrolled)
    if setting.corpus:
        alarm = setting.network("alarm").path
        yield Switch("open plans", "200 turns on alarm", alarm, _turns, Strategy(repeats="sliced"))
        cases = write_cases(alarm, 20_000, 0.2, setting.scratch / "switch.parquet", leaves(alarm, 10))
        batch = partial(_batch, cases)
        yield Switch("the axis of cases", "20,000 rows of alarm", alarm, batch, Strategy(cases="copies"))
    if setting.trees:
        path, top, _ = next(tree for tree in trees_of(setting) if tree[0].stem == TREE)
        yield without("diagram", f"The fault tree {TREE}", path, top)
    if setting.utilities:
        water = real_meshes.base(setting, real_meshes.WATER)
        yield without("sparse", real_meshes.WATER, water, "Site.served")


def _run(source: Path, job: Job, strategy: Strategy) -> tuple[Cost, np.ndarray | None]:
    with prmkb.open(source) as kb:
        signal.alarm(LIMIT_SECONDS)
        try:
            return timed(partial(job, kb, strategy))
        except prmkb.PrmkbError:
            return Cost(0.0), None


def _query(
    targets: tuple[str, ...], options: dict[str, Any], kb: prmkb.KnowledgeBase, strategy: Strategy
) -> np.ndarray:
    return kb.query(*targets, strategy=strategy, **options).probs


def _turns(kb: prmkb.KnowledgeBase, strategy: Strategy) -> np.ndarray:
    names = [name for name in kb.query() if name != "HYPOVOLEMIA"]
    labels = {name: next(iter(probs)) for name, probs in kb.query(*names).items()}
    seen = np.random.default_rng(0).choice(names, (TURNS, 2)).tolist()
    turns = [{name: labels[name] for name in some} for some in seen]
    return np.array([kb.query("HYPOVOLEMIA", given=given, strategy=strategy).probs for given in turns])


def _batch(cases: Path, kb: prmkb.KnowledgeBase, strategy: Strategy) -> np.ndarray:
    return kb.batch(cases, "HYPOVOLEMIA", strategy=strategy).to_numpy()["HYPOVOLEMIA=TRUE"]
