"""Large jobs, whose instances are read as rows: against plain elimination, and against an earlier release."""

from pathlib import Path

import numpy as np

import prmkb
from benchmarks import ours, parquet, workloads
from benchmarks.harness import Cost, best, check_same, repeats, run_python
from benchmarks.report import Row, Rows, at_least, at_most, ratio, spent
from benchmarks.setting import Setting
from benchmarks.suite.experiments import generated

IRREGULAR = """\
class Box {{ boolean wet {{ [0.7, 0.3] }}; }}
class Item {{
  Box box;
  param real wear default 0.2;
  boolean worn {{ ["1 - wear", "wear"] }};
  boolean rusty dependson worn, box.wet {{ [0.9, 0.5, 0.4, 0.2, 0.1, 0.5, 0.6, 0.8] }};
{signs}
}}
class Check {{
  Item[] items;
  boolean any = exists(items.rusty, true);
  boolean failed dependson any {{ [0.9, 0.2, 0.1, 0.8] }};
}}
"""


def rows(setting: Setting) -> Rows:
    """Instances as rows: all marginals by method and by engine"""
    base = loaded(setting, generated(setting, 100_000))
    costs = ours.race_methods(base, "ve", "sve", "auto")
    yield at_least("generate 100000: sve against ve", costs["ve"].seconds / costs["sve"].seconds, 4)
    yield at_most("The same: auto against sve", costs["auto"].seconds / costs["sve"].seconds, 1.1)
    pipeline = setting.copy(setting.base("pipeline", 150_000, domain=4))
    for name, path, target in [("generate 100000", base, 1), ("pipeline 150000, 4 states", pipeline, 2)]:
        with prmkb.open(path) as kb:
            kb.mine()
        costs = ours.race_methods(path, "sve", "pd")
        yield at_least(f"{name}, mined: pd against sve", costs["sve"].seconds / costs["pd"].seconds, target)
    costs = ours.race(setting.base("datacenter", 100_000), {"auto": {}, "sql": {"engine": "sql"}})
    yield at_most(
        "datacenter 100000: SQL against the default", costs["sql"].seconds / costs["auto"].seconds, 3
    )


def releases(setting: Setting) -> Rows:
    """The commands load, then query to Parquet, against an earlier release"""
    jobs = [
        ("generate 100000", generated(setting, 100_000), 4.0),
        ("datacenter 1000000", setting.workload("datacenter", 1_000_000), 1.5),
        ("irregular slots", irregular(setting, "slots", signs=3), 1.0),
        ("and a parameter for each", irregular(setting, "parameters", signs=3, own_wear=True), 1.0),
        ("and many different findings", irregular(setting, "findings", signs=12), 1.0),
    ]
    for name, folder, target in jobs:
        load, query, probs = commands(setting, folder, None)
        earlier_load, earlier_query, earlier_probs = commands(setting, folder, setting.earlier)
        check_same(probs, earlier_probs)
        row: Row = {"Workload": name, "load": spent(load), "Faster by": ratio(earlier_load, load)}
        speed_up = at_least("query", earlier_query.seconds / query.seconds, target)
        yield row | {"query": spent(query), "Faster": speed_up["Measured"], "Target": speed_up["Target"]}


def commands(setting: Setting, folder: Path, python: Path | None) -> tuple[Cost, Cost, np.ndarray]:
    """Return the costs of `load` and of `query` under an interpreter, and the probabilities."""
    base, out = setting.scratch / "release.duckdb", setting.scratch / "release.parquet"
    loads, queries = [], []
    for _ in repeats():
        base.unlink(missing_ok=True)
        out.unlink(missing_ok=True)
        loads.append(run_python("-m", "prmkb.cli", "load", base, folder, python=python))
        queries.append(run_python("-m", "prmkb.cli", "query", base, "--out", out, python=python))
    return best(loads), best(queries), parquet.column(out, "probability")


def loaded(setting: Setting, folder: Path) -> Path:
    with prmkb.open(base := setting.scratch / "loaded.duckdb") as kb:
        kb.load(folder, replace=True)
    return base


def irregular(setting: Setting, name: str, signs: int, own_wear: bool = False, items: int = 60_000) -> Path:
    """Write boxes of geometric sizes. Each item has so many `signs`, of which three in five are seen."""
    rng = np.random.default_rng(0)
    box = np.arange(items).repeat(rng.geometric(0.12, items))[:items]
    boxes, item = workloads.ids(np.arange(box[-1] + 1)), workloads.ids(np.arange(items))

    def findings(count: int) -> list[str]:
        return workloads.seen(rng, rng.integers(2, size=count), workloads.BOOLEAN, 0.6)

    columns = {"id": item, "box": workloads.ids(box)} | {f"sign{k}": findings(items) for k in range(signs)}
    if own_wear:
        columns["wear"] = [f"{wear:.6f}" for wear in rng.random(items)]
    tables = {
        "Box": {"id": boxes},
        "Item": columns,
        "Check": {"id": boxes, "failed": findings(len(boxes))},
        "Check.items": {"id": workloads.ids(box), "items": item},
    }
    declared = (f"  boolean sign{k} dependson rusty {{ [0.9, 0.2, 0.1, 0.8] }};" for k in range(signs))
    workload = workloads.Workload(IRREGULAR.format(signs="\n".join(declared)), tables, {})
    return workloads.write(workload, setting.scratch / f"irregular-{name}")
