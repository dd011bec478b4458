"""One variable over time, as SVG: its states' probabilities, the forecast, and its instance's readings and
repairs. It serves the report and the live page. Lengths are in pixels."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.base.frozen import frozen
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.graph.findings import Findings
from prmkb.plotting.markup import Content, Html, joined, tag
from prmkb.results.charts import APPROXIMATE
from prmkb.results.style import FAINT, GREEN, INK, LINE, MUTED, STATE_COLOURS, clipped, percent, span_text
from prmkb.store.catalog.clock import Clock
from prmkb.store.catalog.steps import step_of, variable_of
from prmkb.store.lookups import located
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.marginals import gathered

WIDTH, LEFT, RIGHT, TOP, HEIGHT, STRIP = 820, 132, 14, 20, 150, 16
REACH = 120
"""It shows at most so many steps on either side of the one that is asked about."""
MAX_STRIPS, MAX_SENSORS, MAX_TICKS = 8, 3, 6


class _Strip(NamedTuple):
    text: str
    steps: list[int]
    colour: str
    values: list[float] | None = None
    """The measurements at those steps, which are drawn as a curve."""
    height: int = STRIP

    def within(self, steps: set[int]) -> "_Strip":
        kept = [k for k, step in enumerate(self.steps) if step in steps]
        values = self.values and [self.values[k] for k in kept]
        return self._replace(steps=[self.steps[k] for k in kept], values=values)


def forecast_steps(last_evidence: int) -> int:
    """Return how far to look ahead."""
    return min(max(last_evidence // 4, 5), 30)


def time_line(snapshot: Snapshot, query: Query, name: str, step: int) -> tuple[Html, bool]:
    """Draw the variable of this name, which has no step, around a `step`. Also say whether that is exact."""
    last_evidence = Pipeline(snapshot, replace(query, targets=(), outputs="none")).timeframe.last_evidence
    end = min(max(step, last_evidence) + forecast_steps(last_evidence), step + REACH)
    period = replace(query.period, at=f"{max(step - REACH, 0)}..{end}")
    pipeline = Pipeline(snapshot, replace(query, targets=[name], outputs="marginals", period=period))
    answer = gathered(pipeline).answer
    listing = answer.names.listing
    axis = _Axis(int(listing.step[0]), int(listing.step[-1]))
    probs = answer.probs.reshape(len(listing), -1)
    labels = snapshot.catalog.type_of(listing.attribute[0]).labels
    states = np.sort(np.argsort(-probs.max(axis=0), kind="stable")[: len(STATE_COLOURS)]).tolist()
    strips = _strips(pipeline, int(listing.instance[0]), axis)

    parts: list[Content] = [axis.forecast(last_evidence), _grid()]
    legend, at_step = [], probs[np.clip(step - axis.first, 0, len(probs) - 1)]
    for state, colour in zip(states, STATE_COLOURS, strict=False):
        if answer.has_margins and not answer.exact:
            margins = answer.margins.reshape(probs.shape)[:, state]
            parts.append(axis.band(listing.step, probs[:, state], margins, colour))
        points = axis.points(listing.step, probs[:, state])
        parts.append(tag("polyline", points=points, fill="none", stroke=colour, stroke_width=2))
        text = f"{clipped(labels[state], 24)} {'' if answer.exact else '≈'}{percent(at_step[state])}"
        legend.append(tag("span", tag("i", style=f"background:{colour}"), text))
    picture = _picture(name, axis, snapshot.clock, step, parts, strips, top=TOP + HEIGHT + 8)
    html = joined(
        tag("div", tag("b", clipped(f"{name}@{snapshot.clock.text(step)}", 90)), legend, class_="legend"),
        picture,
        None if answer.exact else tag("p", APPROXIMATE, class_="inexact"),
    )
    return html, answer.exact


def readings_line(snapshot: Snapshot, query: Query, instance: int, step: int) -> Html | None:
    """Draw only the readings of an instance around a `step`, if it has any."""
    pipeline = Pipeline(snapshot, replace(query, targets=(), outputs="none"))
    axis = _Axis(max(step - REACH, 0), min(max(step, pipeline.timeframe.last_evidence), step + REACH))
    strips = [
        strip._replace(height=HEIGHT // 2) if strip.values else strip
        for strip in _strips(pipeline, instance, axis)
    ]
    return _picture("Readings", axis, snapshot.clock, step, [], strips, top=TOP) if strips else None


def _picture(
    name: str, axis: "_Axis", clock: Clock, step: int, parts: Content, strips: list[_Strip], top: int
) -> Html:
    """Return some parts, and from `top` down the strips and the times."""
    *tops, bottom = accumulate((strip.height for strip in strips), initial=top)
    drawn = [
        axis.curve(strip, y) if strip.values else axis.marks(strip, y)
        for strip, y in zip(strips, tops, strict=True)
    ]
    picture = tag(
        "svg",
        [parts, axis.cursor(step, bottom), axis.ticks(clock, bottom), drawn],
        viewBox=f"0 0 {WIDTH} {bottom + 22}",
        role="img",
        aria_label=f"{name} over time",
        class_="time-line",
        data_steps=f"{axis.first} {axis.last} {LEFT / WIDTH} {1 - RIGHT / WIDTH}",
    )
    return tag("div", picture, class_="wide")


def _strips(pipeline: Pipeline, instance: int, axis: "_Axis") -> list[_Strip]:
    """Return an instance's repairs and readings. If it has no reading, those of its sensors stand in."""
    span = {"first": axis.first, "last": min(axis.last, pipeline.timeframe.until)}
    readings = _readings(pipeline, instance, span)
    if not readings and pipeline.snapshot.catalog.slots:
        sensors = pipeline.snapshot.database.run("plot/sensors", instance=instance, count=MAX_SENSORS, **span)
        for sensor, id_, steps in sensors:
            own = _readings(pipeline, sensor, span, prefix=f"{clipped(id_, 6)} ")
            readings += [strip.within(set(steps)) for strip in own]
    strips = _repairs(pipeline, instance, axis) + readings
    return [strip for strip in strips if strip.steps][:MAX_STRIPS]


def _repairs(pipeline: Pipeline, instance: int, axis: "_Axis") -> list[_Strip]:
    """Return the steps at which each attribute of an instance was forced into each state."""
    snapshot = pipeline.snapshot
    forced = snapshot.actions(range(axis.first, axis.last + 1)).overridden_by(pipeline.interventions.forced)
    steps_of: dict[str, list[int]] = {}
    variables = located(snapshot, forced.variable)
    for row in np.flatnonzero(variables.instance == instance).tolist():
        attribute = variables.attribute[row]
        label = snapshot.catalog.type_of(attribute).labels[forced.state[row]]
        text = f"{clipped(snapshot.catalog.attribute_name[attribute], 9)} set {clipped(label, 7)}"
        steps_of.setdefault(text, []).append(int(step_of(forced.variable)[row]))
    return [_Strip(text, steps, GREEN) for text, steps in steps_of.items()]


def _readings(pipeline: Pipeline, instance: int, span: dict[str, int], prefix: str = "") -> list[_Strip]:
    """Return an instance's measurements, and the steps at which each attribute was seen in each state."""
    database, interventions = pipeline.snapshot.database, pipeline.interventions
    given = Findings.joined([interventions.given, interventions.then])
    keys = {"step": step_of(given.variable), "variable": variable_of(given.variable)}
    owner = {"panel": np.zeros(1, np.int64), "instance": np.array([instance])}
    readings = database.run("plot/readings", owner=owner, given=keys | {"state": given.state}, **span)
    measured = database.run(
        "plot/measurements", instance=instance, given=keys | {"measurement": given.measurements}, **span
    )
    strips = [
        _Strip(clipped(prefix + attribute, 18), steps, INK, values, 2 * STRIP)
        for attribute, steps, values in measured
    ]
    unmeasured = Counter[str]()
    for _, attribute, _, steps, _ in readings:
        unmeasured[attribute] += len(steps)
    unmeasured.subtract({attribute: len(steps) for attribute, steps, _ in measured})
    for _, attribute, label, steps, _ in readings:
        # The curve says it all, unless some findings on the attribute are no measurements.
        if label != "" and unmeasured[attribute]:
            text = f"{clipped(prefix + attribute, 11)} {clipped(label or '(vague)', 9)}"
            strips.append(_Strip(text, steps, INK))
    return strips


def _y(prob: Floats | float) -> Floats:
    return TOP + HEIGHT * (1 - np.asarray(prob))


def _text(text: str, x: float, y: float, anchor: str) -> Html:
    return tag("text", text, x=f"{x:.1f}", y=f"{y:.1f}", text_anchor=anchor, fill=MUTED)


def _grid() -> list[Html]:
    parts = []
    for prob in (0, 0.5, 1):
        y = float(_y(prob))
        parts.append(tag("path", d=f"M{LEFT} {y}H{WIDTH - RIGHT}", stroke=LINE, stroke_opacity=0.45))
        parts.append(_text(f"{prob:.0%}", LEFT - 10, y + 4, "end"))
    return parts


@frozen
class _Axis:
    first: int
    last: int

    def x(self, step: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (step - self.first) / max(self.last - self.first, 1)

    def points(self, steps: Ints, probs: Floats) -> str:
        return " ".join(f"{self.x(step):.1f},{y:.1f}" for step, y in zip(steps, _y(probs), strict=True))

    def band(self, steps: Ints, probs: Floats, margins: Floats, colour: str) -> Html:
        outline = np.append(probs + margins, (probs - margins)[::-1]).clip(0, 1)
        return tag(
            "polygon", points=self.points(np.append(steps, steps[::-1]), outline), fill=colour, opacity=0.15
        )

    def forecast(self, last_evidence: int) -> list[Html]:
        if last_evidence >= self.last:
            return []
        left = self.x(max(last_evidence, self.first))
        shade = tag("rect", x=left, y=TOP, width=WIDTH - RIGHT - left, height=HEIGHT, fill=FAINT)
        return [shade, _text("forecast", WIDTH - RIGHT, TOP - 6, "end")]

    def cursor(self, step: int, bottom: float) -> Html | None:
        if not self.first <= step <= self.last:
            return None
        line = f"M{self.x(step):.1f} {TOP}V{bottom}"
        return tag("path", d=line, stroke=MUTED, stroke_dasharray="3 3", class_="cursor")

    def ticks(self, clock: Clock, bottom: float) -> list[Html]:
        rough = max((self.last - self.first) / (MAX_TICKS if len(clock.text(0)) <= 10 else MAX_TICKS / 2), 1)
        gap = next(gap for gap in (1, 2, 5, 10, 20, 50, 100) if gap >= rough)
        return [
            _text(
                clock.text(step), self.x(step), bottom + 15, "end" if self.x(step) > WIDTH - 60 else "middle"
            )
            for step in range(self.first + -self.first % gap, self.last + 1, gap)
        ]

    def curve(self, strip: _Strip, top: float) -> list[Html]:
        values = np.array(strip.values)
        heights = (
            top + strip.height - 4 - (strip.height - 8) * (values - values.min()) / (np.ptp(values) or 1)
        )
        points = [f"{self.x(step):.1f} {y:.1f}" for step, y in zip(strip.steps, heights, strict=True)]
        return [
            tag("path", d=f"M{'L'.join(points)}", stroke=LINE, fill="none"),
            tag(
                "path",
                d="".join(f"M{each}h0" for each in points),
                stroke=INK,
                stroke_width=3,
                stroke_linecap="round",
            ),
            _text(strip.text, LEFT - 10, top + 14, "end"),
            _text(span_text(values.min(), values.max(), 3), LEFT - 10, top + 27, "end"),
        ]

    def marks(self, strip: _Strip, top: float) -> list[Html]:
        width = min(max(self.x(1) - self.x(0) - 1, 2), 8)
        marks = "".join(
            f"M{self.x(step):.1f} {top + 3}v10" for step in strip.steps if self.first <= step <= self.last
        )
        return [
            tag("path", d=f"M{LEFT} {top + 8}H{WIDTH - RIGHT}", stroke=FAINT),
            tag("path", d=marks, stroke=strip.colour, stroke_width=f"{width:.1f}"),
            _text(strip.text, LEFT - 10, top + 12, "end"),
        ]
