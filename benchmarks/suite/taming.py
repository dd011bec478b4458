"""What merging nearly equal messages costs in accuracy, and saves in groups, time and storage."""

from pathlib import Path

import numpy as np

import prmkb
from benchmarks.harness import run_prmkb
from benchmarks.report import Row, Rows, at_most, ratio, spent
from benchmarks.setting import Setting

EPS = 1e-6
STEPS = 200
CHECKED = (49, 99, 149, STEPS - 1)
OFFSETS = (0, 2, 4)


def taming(setting: Setting) -> Rows:
    """100,000 machines over 200 steps, filtered with --tame 1e-6, against the exact run"""
    base = setting.base("machines", 100_000, steps=STEPS)
    largest, means, groups, margins, outside = [], [], [], [], []
    with prmkb.open(setting.copy(base, "exact")) as exact, prmkb.open(setting.copy(base, "tamed")) as tamed:

        def errors(now: int, offset: int) -> np.ndarray:
            truth, estimate = (
                kb.query("Machine.health", at=now + offset, until=now, filter=True, tame=eps)
                for kb, eps in [(exact, None), (tamed, EPS)]
            )
            gaps, margin = np.abs(truth.probs - estimate.probs), estimate.rows().to_numpy()["margin"]
            margins.append(margin.max())
            outside.append(int((gaps > margin).sum()))
            return gaps

        for step in CHECKED:
            exact_groups = exact.advance(to=step).groups
            groups.append(tamed.advance(to=step, tame=EPS).groups)
            gaps = errors(step, 0)
            largest.append(gaps.max())
            means.append(gaps.mean())
            row = {"Step": str(step), "Exact groups": f"{exact_groups:,}", "Tamed groups": f"{groups[-1]:,}"}
            yield row | spread(gaps) | {"Largest margin": f"{margins[-1]:.2g}"}
        early, late = (mean_error(base, range(first + 4, first + 50, 5)) for first in (50, STEPS - 50))
        for offset in OFFSETS:
            yield {"Steps ahead": str(offset)} | spread(errors(CHECKED[-1], offset))
    yield at_most("Tamed groups", max(groups), 8000, "")
    yield at_most("Errors past their margins", sum(outside), 0, "")
    yield at_most("Largest margin", max(margins), 0.01, "")
    yield at_most("Largest error", max(largest), 0.01, "")
    yield at_most("Mean error, at the worst step", max(means), 0.0005, "")
    yield at_most("Mean error over the last 50 steps against steps 50 to 99", late / early, 1.25)


def mean_error(base: Path, steps: range) -> float:
    """The error of one step varies by a quarter either way, so a trend shows only in a mean over many."""
    targets = [f"Machine.health@{step}" for step in steps]
    with prmkb.open(base) as kb:
        truth, estimate = (kb.query(*targets, filter=True, tame=eps).probs for eps in (None, EPS))
    return float(np.abs(truth - estimate).mean())


def spread(errors: np.ndarray) -> Row:
    figures = {"Largest error": errors.max(), "Smallest": errors.min(), "Mean": errors.mean()}
    return {heading: f"{value:.2g}" for heading, value in figures.items()}


def taming_million(setting: Setting) -> Rows:
    """A million machines over 200 steps: the command advance, exact and tamed"""
    base, costs = setting.base("machines", 1_000_000, steps=STEPS), []
    for options in [(), ("--tame", str(EPS))]:
        kb = setting.copy(base)
        costs.append(run_prmkb("advance", kb, *options))
        row = {"Command": " ".join(["advance", *options]), "Cost": spent(costs[-1])}
        growth = (kb.stat().st_size - base.stat().st_size) / 1e6
        yield row | {"Speed-up": ratio(costs[0], costs[-1]), "Added to the file": f"{growth:,.1f} MB"}
