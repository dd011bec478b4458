"""The four experiments of Torti, Gonzales and Wuillemin's paper on pattern mining, beside their figures."""

from pathlib import Path

import numpy as np

import prmkb
from benchmarks import ours
from benchmarks.figure import Curves, draw_figure
from benchmarks.harness import Cost, timed
from benchmarks.report import Row, Rows, spent, verdict
from benchmarks.setting import Setting
from prmkb.inference.settings import Method

METHODS: tuple[Method, ...] = ("ve", "sve", "pd")
INSTANCES = {2: (100, 1000, 10_000, 100_000), 4: (100, 1000, 10_000), 8: (100, 300, 1000)}
"""By the states of an attribute."""
SEEDS = range(3)
STATISTICS = [
    "Patterns",
    "Matches per pattern",
    "Most matches",
    "Instances per pattern",
    "Most instances",
    "Coverage, %",
]
TABLE_1 = {
    200: (11.88, 2.92, 6.26, 2.15, 4.08, 37.29),
    400: (24.68, 3.40, 10.46, 2.25, 4.71, 47.20),
    600: (36.35, 3.91, 15.92, 2.36, 5.25, 55.90),
    800: (46.51, 4.50, 20.25, 2.45, 5.62, 64.09),
    1000: (54.19, 5.25, 30.07, 2.62, 6.12, 75.54),
}
PIGS = (14, 11, 45, 2, 2, 69)


def paper(setting: Setting) -> Rows:
    """The experiments of the pattern-mining paper"""
    panels: dict[tuple[str, str], Curves] = {}
    yield "Experiment 1, Figure 12a: 5 classes, no evidence. Forward cells; time for all marginals."
    for states, sizes in INSTANCES.items():
        curves = panels[f"{states} states, 5 classes", "instances"] = {}
        for instances in sizes:
            row, curves[instances] = compared(setting, generated(setting, instances, states=states))
            yield {"States": str(states), "Instances": f"{instances:,}"} | row
    yield "The same on a pipeline of 30,000 instances, which repeats one unit."
    for states in (*INSTANCES, 16, 32):
        folder = setting.workload("pipeline", 30_000, domain=states)
        yield {"States": str(states)} | compared(setting, folder)[0]
    yield "Experiment 2, Figure 12b: 500 instances with 4 states."
    curves = panels["4 states, 500 instances", "classes"] = {}
    for classes in (5, 25, 100, 500):
        row, curves[classes] = compared(setting, generated(setting, 500, classes, states=4))
        yield {"Classes": str(classes)} | row
    if setting.figure:
        draw_figure(panels, setting.figure)
    yield from patterns_found(setting)
    if setting.corpus:
        yield from pigs(setting.network("pigs").path)


def compared(setting: Setting, folder: Path) -> tuple[Row, dict[str, Cost]]:
    """Time the three methods in memory. As in the paper, `pd` mines within its one pass. Apart from that,
    `mine` is timed, and `pd` after it."""
    with prmkb.open(base := setting.scratch / "mined.duckdb") as kb:
        kb.load(folder, replace=True)
        cells = {method: kb.explain(method=method, engine="numpy").forward_operations for method in METHODS}
    costs = ours.race_methods(base, *METHODS, engine="numpy")
    with prmkb.open(base) as kb:
        mining, _ = timed(kb.mine)
    mined = ours.race_methods(base, "pd", engine="numpy")["pd"]
    base.unlink()
    row = {f"{method} cells": f"{count / 1e6:,.2f}M" for method, count in cells.items()}
    row |= {method: spent(cost) for method, cost in costs.items()}
    return row | {"mine": spent(mining), "pd after mine": spent(mined)}, costs | {"pd after mine": mined}


def patterns_found(setting: Setting) -> Rows:
    yield f"Experiment 3, Table 1: means over {len(SEEDS)} seeds, with the paper's values in brackets."
    coverages = []
    for instances, published in TABLE_1.items():
        runs = []
        for seed in SEEDS:
            with prmkb.open(generated(setting, instances, seed=seed)) as kb:
                runs.append(mining_statistics(kb))
        means = np.mean(runs, axis=0).tolist()
        coverages.append(means[-1])
        yield {"Instances": str(instances)} | beside_paper(means, published)
    yield verdict("Coverage grows with size", coverages == sorted(set(coverages)))


def pigs(path: Path) -> Rows:
    yield "Experiment 4: the Pigs network, lifted, with the paper's values in brackets."
    with prmkb.open(path, lift=True) as kb:
        classes, statistics = kb.info().classes, mining_statistics(kb)
    target = verdict(f"2 classes, {PIGS[-1]}% covered", classes == 2 and statistics[-1] >= PIGS[-1])
    yield {"Classes": f"{classes} (2)"} | beside_paper(statistics, PIGS) | {"Target": target}


def generated(setting: Setting, instances: int, classes: int = 5, seed: int = 0, states: int = 2) -> Path:
    folder = setting.scratch / f"generated-{instances}-{classes}-{seed}-{states}"
    if not folder.exists():
        prmkb.generate(folder, instances=instances, classes=classes, domain=states, seed=seed)
    return folder


def mining_statistics(kb: prmkb.KnowledgeBase) -> list[float]:
    found = kb.mine()
    matches = [pattern.matches for pattern in found.described] or [0]
    sizes = [len(pattern.classes) for pattern in found.described] or [0]
    mean_matches, mean_size = sum(matches) / len(matches), sum(sizes) / len(sizes)
    return [len(found.described), mean_matches, max(matches), mean_size, max(sizes), 100 * found.coverage]


def beside_paper(measured: list[float], published: tuple[float, ...]) -> Row:
    columns = zip(STATISTICS, measured, published, strict=True)
    return {heading: f"{own:.2f} ({theirs:g})" for heading, own, theirs in columns}
