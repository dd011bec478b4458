"""Probabilities over time: a panel for each target, above a strip with the readings of its instances."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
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


class _Curve(NamedTuple):
    """The probability of one state over time, as a mean over the variables of a panel."""

    state: str
    steps: list[int]
    means: list[float]
    margins: list[float]

    @property
    def peak(self) -> float:
        return max(self.means)


class _Band(NamedTuple):
    """A number over time: its mean and two quantiles, each as a mean over the variables of a panel."""

    steps: list[int]
    means: list[float]
    lows: list[float]
    highs: list[float]


class _Strip(NamedTuple):
    """The steps at which an attribute was read in one state, and for how many instances."""

    attribute: str
    state: str | None
    """None stands for findings that allow several states, and '' for measurements of a numeric attribute."""
    steps: list[int]
    counts: list[int]


def courses(pipeline: Pipeline, answer: Answer, names: Sequence[str], steps: range, until: int) -> Picture:
    snapshot, database, given = pipeline.snapshot, pipeline.snapshot.database, pipeline.given
    if len(names) > MAX_PANELS:
        warn(f"a picture has up to {MAX_PANELS} panels, so these are left out: {listing(names[MAX_PANELS:])}")
        names = names[:MAX_PANELS]
    found = find_variables(database, snapshot.catalog, names)
    if not len(found.name):
        raise PrmkbError("the targets stand for no variable", hint="load some instances first.")
    marginals = answer(names)
    shown = {"panel": found.name, "rank": Targets.named(snapshot, names, steps).rank}
    curves = marginals.answer.in_sql().run("plot/courses", shown=shown)
    bands = marginals.with_numbers.run("plot/number_courses", shown=shown) if marginals.numeric else []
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
    strips = [[_Strip(*cells) for own, *cells in readings if own == panel] for panel in range(len(names))]
    heights = []
    for of_panel in strips:
        heights += [PANEL_HEIGHT, STRIP_HEIGHT * (min(len(of_panel), MAX_STRIPS) + 0.5)]
    size = WIDTH, sum(heights) + 0.75 * len(names) + 0.3
    figure = Figure(figsize=size, layout=ConstrainedLayoutEngine(w_pad=0.15, h_pad=0.07))
    grid = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False).reshape(-1, 2)
    axis = _TimeAxis(snapshot.clock, steps)
    last_evidence = pipeline.query.period.last_evidence(snapshot, given, until)
    for panel, (name, (above, below)) in enumerate(zip(names, grid, strict=True)):
        members = int((found.name == panel).sum())
        summary = f": mean of {counted(members, 'instance')}" if members > 1 else ""
        above.set_title(clipped(name, 50) + summary, loc="left", weight="bold", size=10, color=INK)
        if band := next((_Band(*cells) for own, *cells in bands if own == panel), None):
            _draw_band(above, axis, band)
        else:
            _draw_curves(above, axis, [_Curve(*cells) for own, *cells in curves if own == panel])
        _draw_readings(below, axis, strips[panel], members)
        if 0 < last_evidence < steps[-1]:
            axis.shade_after(above, last_evidence)
    note = "filtered: each step sees only the evidence up to it" if pipeline.query.period.filter else ""
    axis.label(grid[-1, 1], note)
    if not marginals.exact:
        figure.suptitle(caveat(marginals), color=RED, size=10)
    return Picture(figure, marginals.exact, marginals.converged)


class _TimeAxis:
    """Calling it turns steps into positions: dates if the knowledge base has a clock, and else the steps."""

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


def _draw_curves(axes: Axes, axis: _TimeAxis, curves: list[_Curve]) -> None:
    """Draw the curves that rise highest, as many as there are colours."""
    by_peak = np.argsort([-curve.peak for curve in curves], kind="stable")
    kept = [curves[k] for k in sorted(by_peak[: len(STATE_COLOURS)])]
    lines = [_draw_curve(axes, axis, *pair) for pair in zip(kept, STATE_COLOURS, strict=False)]
    if lines:
        # A legend passes over labels that start with an underscore, so they are set afterwards.
        title = f"{len(kept)} of {len(curves):,} states" if len(kept) < len(curves) else None
        legend = axes.legend(
            lines, ["."] * len(lines), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, title=title
        )
        for text, curve in zip(legend.get_texts(), kept, strict=True):
            remark = f" (up to {percent(curve.peak)})" if 0 < curve.peak < FLAT else ""
            text.set_text(clipped(curve.state, 20) + remark)
    _scale(axes, [curve.peak for curve in kept])
    _tidy(axes)


def _draw_band(axes: Axes, axis: _TimeAxis, band: _Band) -> None:
    if band.steps == [STATIC]:
        band = _Band([axis.steps[0], axis.steps[-1]], band.means * 2, band.lows * 2, band.highs * 2)
    axes.plot(axis(band.steps), band.means, color=STATE_COLOURS[0], lw=1.6, label="measured, or mean")
    axes.fill_between(
        axis(band.steps), band.lows, band.highs, color=STATE_COLOURS[0], alpha=0.15, lw=0, label="5% to 95%"
    )
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _tidy(axes)


def _tidy(axes: Axes) -> None:
    axes.grid(axis="y", color="#e1e5ea", lw=0.7)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=MUTED)


def _draw_curve(axes: Axes, axis: _TimeAxis, curve: _Curve, colour: str) -> Line2D:
    _, steps, means, margins = curve
    marker = "o" if len(axis.steps) <= MAX_MARKED_STEPS or len(steps) == 1 else ""
    if steps == [STATIC]:  # a level line across all steps
        steps, means, margins, marker = [axis.steps[0], axis.steps[-1]], means * 2, margins * 2, ""
    (line,) = axes.plot(axis(steps), means, color=colour, lw=1.6, marker=marker, ms=2.8)
    if any(margins):
        low, high = np.subtract(means, margins).clip(min=0), np.add(means, margins).clip(max=1)
        axes.fill_between(axis(steps), low, high, color=colour, alpha=0.15, lw=0)
    return line


def _scale(axes: Axes, peaks: list[float]) -> None:
    """Take a logarithmic scale if, on a linear one, every curve would lie on an edge."""
    second_highest = max(sorted(peaks)[:-1], default=0)
    if 0 < second_highest < FLAT:
        axes.set_yscale("log", nonpositive="mask")
        axes.set_ylim(top=2)
        axes.minorticks_off()
        axes.yaxis.set_major_formatter(
            lambda prob, _: f"{prob:.0e}".replace("e-0", "e-") if prob < 0.001 else f"{prob:g}"
        )
    else:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_readings(axes: Axes, axis: _TimeAxis, strips: list[_Strip], members: int) -> None:
    """Give each reading a row of marks, whose area is the share of the instances that have it."""
    labels = []
    for row, (name, state, steps, counts) in enumerate(strips[:MAX_STRIPS]):
        areas = 2 + (26 if len(axis.steps) <= 100 else 6) * np.array(counts) / members
        rows = np.full(len(steps), row)
        axes.scatter(axis(steps), rows, s=areas, c=INK, marker="s", lw=0, rasterized=len(steps) > 1000)
        reading = "(soft)" if state is None else f"= {clipped(state, 14)}"
        labels.append(f"{clipped(name, 16)} {'(measured)' if state == '' else reading}")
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
