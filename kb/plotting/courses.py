"""Probabilities over time: a panel for each target, above a strip with the readings of its instances."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, PercentFormatter

from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError, listing, warn
from prmkb.plotting.neighbourhood import Answer
from prmkb.results.picture import Picture
from prmkb.results.style import (
    FAINT,
    INK,
    LINE,
    MUTED,
    RED,
    STATE_COLOURS,
    caveat,
    clipped,
    counted,
    percent,
)
from prmkb.store.catalog.clock import DAY, Clock
from prmkb.store.catalog.names import find_variables
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.temporal.periods import Targets

MAX_PANELS, MAX_STRIPS, MAX_MARKED_STEPS = 6, 8, 40
WIDTH, PANEL_HEIGHT, STRIP_HEIGHT = 9.0, 2.3, 0.19
FLAT = 0.01
"""A curve that stays below this cannot be told from zero on a linear scale."""


def courses(pipeline: Pipeline, answer: Answer, names: Sequence[str], steps: range, until: int) -> Picture:
    snapshot, database, given = pipeline.snapshot, pipeline.snapshot.database, pipeline.given
    if len(names) > MAX_PANELS:
        warn(f"a picture has up to {MAX_PANELS} panels, so these are left out: {listing(names[MAX_PANELS:])}")
        names = names[:MAX_PANELS]
    found = find_variables(database, snapshot.catalog, names)
    if not len(found.name):
        raise PrmkbError("the targets stand for no variable", hint="load some instances first.")
    marginals = answer(names)
    curves = marginals.answer.in_sql().run(
        "plot/courses", shown={"panel": found.name, "rank": Targets.named(snapshot, names, steps).rank}
    )
    readings = database.run(
        "plot/readings",
        owner={"panel": found.name, "instance": found.variables.instance},
        given={
            "step": step_of(given.variable),
            "variable": variable_of(given.variable),
            "state": given.state,
        },
        first=steps[0],
        last=min(steps[-1], until),
    )
    strips = [[row[1:] for row in readings if row[0] == panel] for panel in range(len(names))]
    heights = [
        h for rows in strips for h in (PANEL_HEIGHT, STRIP_HEIGHT * (min(len(rows), MAX_STRIPS) + 0.5))
    ]
    size = WIDTH, sum(heights) + 0.75 * len(names) + 0.3
    figure = Figure(figsize=size, layout=ConstrainedLayoutEngine(w_pad=0.15, h_pad=0.07))
    grid = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False).reshape(-1, 2)
    axis = _TimeAxis(snapshot.clock, steps)
    last_evidence = pipeline.query.period.last_evidence(snapshot, given, until)
    for panel, (name, (above, below)) in enumerate(zip(names, grid, strict=True)):
        members = int((found.name == panel).sum())
        summary = f": mean of {counted(members, 'instance')}" if members > 1 else ""
        above.set_title(clipped(name, 50) + summary, loc="left", weight="bold", size=10, color=INK)
        _draw_curves(above, axis, [row[1:] for row in curves if row[0] == panel])
        _draw_readings(below, axis, strips[panel], members)
        if 0 < last_evidence < steps[-1]:
            axis.shade_after(above, last_evidence)
    axis.label(
        grid[-1, 1], "filtered: each step sees only the evidence up to it" * pipeline.query.period.filter
    )
    if not marginals.exact:
        figure.suptitle(caveat(marginals), color=RED, size=10)
    return Picture(figure, marginals.exact, marginals.converged)


class _TimeAxis:
    def __init__(self, clock: Clock, steps: range) -> None:
        self._clock, self.steps = clock, steps

    def __call__(self, steps: Sequence[int]) -> Any:
        if not self._clock.pattern:
            return np.array(steps)
        epoch = dates.date2num(np.datetime64(0, "s"))  # type: ignore[no-untyped-call]
        return epoch + (self._clock.start + np.array(steps) * self._clock.step) / DAY

    def shade_after(self, axes: Axes, step: int) -> None:
        start, end = self([max(step, self.steps[0]), self.steps[-1]])
        axes.axvspan(start, end, color=FAINT, lw=0, zorder=0)
        axes.text(
            end, 1.01, "forecast", transform=axes.get_xaxis_transform(), ha="right", va="bottom", color=MUTED
        )

    def label(self, axes: Axes, note: str) -> None:
        first, last = self([self.steps[0], self.steps[-1]])
        axes.set_xlim(first - (last - first) / 80, last + (last - first) / 80)
        if self._clock.pattern:
            locator = dates.AutoDateLocator(minticks=min(len(self.steps) - 1, 4))  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel(", ".join(filter(None, ["" if self._clock.pattern else "step", note])), color=MUTED)


def _draw_curves(axes: Axes, axis: _TimeAxis, curves: list[tuple[Any, ...]]) -> None:
    peaks = np.argsort([-max(mean) for _, _, mean, _ in curves], kind="stable")
    kept, lines = [curves[k] for k in sorted(peaks[: len(STATE_COLOURS)])], []
    for (_, steps, mean, margin), colour in zip(kept, STATE_COLOURS, strict=False):
        marker = "o" if len(axis.steps) <= MAX_MARKED_STEPS or len(steps) == 1 else ""
        if steps == [STATIC]:
            steps, mean, margin, marker = [axis.steps[0], axis.steps[-1]], mean * 2, margin * 2, ""
        lines += axes.plot(axis(steps), mean, color=colour, lw=1.6, marker=marker, ms=2.8)
        if any(margin):
            low, high = np.subtract(mean, margin).clip(min=0), np.add(mean, margin).clip(max=1)
            axes.fill_between(axis(steps), low, high, color=colour, alpha=0.15, lw=0)
    if lines:
        # A legend passes over labels that start with an underscore, so they are set afterwards.
        title = f"{len(kept)} of {len(curves):,} states" if len(kept) < len(curves) else None
        legend = axes.legend(
            lines, ["."] * len(lines), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, title=title
        )
        for text, (state, _, mean, _) in zip(legend.get_texts(), kept, strict=True):
            text.set_text(clipped(state, 20) + f" (up to {percent(max(mean))})" * (0 < max(mean) < FLAT))
    *others, _ = sorted(max(mean) for _, _, mean, _ in kept) or [0]
    if 0 < max(others, default=0) < FLAT:  # on a linear scale, every line would lie on an edge
        axes.set_yscale("log", nonpositive="mask")
        axes.set_ylim(top=2)
        axes.minorticks_off()
        axes.yaxis.set_major_formatter(
            lambda prob, _: f"{prob:.0e}".replace("e-0", "e-") if prob < 0.001 else f"{prob:g}"
        )
    else:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="#e1e5ea", lw=0.7)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=MUTED)


def _draw_readings(axes: Axes, axis: _TimeAxis, strips: list[tuple[Any, ...]], members: int) -> None:
    """Give each reading a row of marks, whose area is the share of the instances that have it."""
    labels = []
    for row, (name, state, steps, counts) in enumerate(strips[:MAX_STRIPS]):
        areas = 2 + (26 if len(axis.steps) <= 100 else 6) * np.array(counts) / members
        axes.scatter(
            axis(steps), np.full(len(steps), row), areas, INK, marker="s", lw=0, rasterized=len(steps) > 1000
        )
        labels.append(f"{clipped(name, 16)} {'(soft)' if state is None else '= ' + clipped(state, 14)}")
    if len(strips) > MAX_STRIPS:
        labels[-1] += f", and {len(strips) - MAX_STRIPS:,} more"
    axes.set_yticks(range(len(labels)), labels, size=8)
    axes.set_ylim(max(len(labels), 1) - 0.3, -0.7)
    axes.grid(axis="y", color=FAINT, lw=0.7)
    axes.set_axisbelow(True)
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.spines["bottom"].set_color(LINE)
    axes.tick_params(color=LINE, labelcolor=MUTED)
    axes.tick_params(axis="y", length=0)
