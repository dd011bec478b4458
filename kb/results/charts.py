"""Bar charts of results, as plain data. They are shown as HTML, which needs no library, or drawn."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from prmkb.base.frozen import frozen
from prmkb.results.picture import Picture, drawing
from prmkb.results.rows import Rows
from prmkb.results.style import AMBER, BLUE, INK, LINE, MUTED, RED, clipped

MAX_BARS = 12
APPROXIMATE = "This answer is approximate, not exact."


class Bar(NamedTuple):
    """A bar from zero to each of its one or two `ends`. A single one is blue if positive, and else amber. Of
    two, one has each colour."""

    label: str
    ends: tuple[float, ...]
    note: str

    def colours(self) -> list[tuple[float, str]]:
        if len(self.ends) == 2:
            return list(zip(self.ends, (BLUE, AMBER), strict=True))
        return [(end, BLUE if end >= 0 else AMBER) for end in self.ends]


@frozen
class Chart:
    title: str
    remark: str
    bars: Sequence[Bar]
    exact: bool = True

    def html(self, heading: str = "h4") -> str:
        """Return the chart as HTML. Every style is inline, so it looks alike in a notebook and a report."""
        title = f'<{heading} style="overflow-wrap:anywhere">{escape(clipped(self.title, 200))}</{heading}>'
        return title + self.body()

    def body(self) -> str:
        """Return the HTML below the title."""
        remarks = f'<p style="color:{MUTED}">{escape(self.remark)}</p>'
        if not self.exact:
            remarks += f'<p style="color:{RED}">{APPROXIMATE}</p>'
        bars = "".join(map(self._bar_html, self.bars))
        grid = "display:grid;grid-template-columns:minmax(0,5fr) minmax(0,5fr) minmax(0,3fr);gap:2px 12px"
        body = f'<div class="chart" style="{grid};align-items:center;max-width:900px">{bars}</div>'
        return remarks + body

    def _bar_html(self, bar: Bar) -> str:
        """Return the three cells of a bar's line: its label, the bar on its axis, and its note."""
        zero = self._percent_at(0)
        spans = ""
        for end, colour in bar.colours():
            left = self._percent_at(min(end, 0))
            width = abs(self._percent_at(end) - zero)
            least_pixels = 2 if end else 0
            spans += (
                f'<span style="position:absolute;top:3px;bottom:3px;left:{left:.2f}%;'
                f'width:{width:.2f}%;min-width:{least_pixels}px;background:{colour}"></span>'
            )
        axis = f"position:absolute;top:0;bottom:0;left:{zero:.2f}%;width:1px;background:{LINE}"
        return (
            f'<div style="text-align:right;overflow-wrap:anywhere">{escape(clipped(bar.label, 120))}</div>'
            f'<div style="position:relative;height:22px">{spans}<span style="{axis}"></span></div>'
            f'<div style="color:{MUTED}">{escape(bar.note)}</div>'
        )

    def _percent_at(self, value: float) -> float:
        """Return where a value lies on the axis, which runs from the lowest end or zero to the highest."""
        ends = [0.0, *(end for bar in self.bars for end in bar.ends)]
        low = min(ends)
        high = max(ends) if any(ends) else 1.0
        return 100 * (value - low) / (high - low)

    def picture(self) -> Picture:
        from textwrap import fill

        with drawing():
            from matplotlib.figure import Figure

            figure = Figure((9, 1.2 + 0.28 * len(self.bars)), layout="constrained")
            axes = figure.add_subplot()
            rows = range(len(self.bars))
            for row, bar in enumerate(self.bars):
                for end, colour in bar.colours():
                    axes.barh(row, end, 0.7, color=colour)
            axes.axvline(0, color=LINE, linewidth=0.8)
            axes.set(xticks=[], ylim=(max(len(rows), 1) - 0.5, -0.5), frame_on=False)
            axes.set_yticks(rows, [clipped(bar.label, 70) for bar in self.bars], color=INK)
            notes = axes.secondary_yaxis("right")
            notes.set_yticks(rows, [bar.note for bar in self.bars], color=MUTED)
            notes.spines["right"].set_visible(False)
            for side in (axes, notes):
                side.tick_params(length=0)
            figure.suptitle(clipped(self.title, 90), x=0.01, ha="left", weight="bold", color=INK)
            remark = fill(self.remark if self.exact else f"{self.remark} {APPROXIMATE}", 150)
            figure.supxlabel(remark, x=0.01, ha="left", size=8, color=MUTED if self.exact else RED)
        return Picture(figure, self.exact)


class Summarised:
    """A result with a table for people to read, and some lines below it."""

    remarks: Sequence[str]

    def summary(self) -> Rows:
        raise NotImplementedError


class Charted(Summarised):
    """A result that draws itself."""

    def chart(self) -> Chart:
        raise NotImplementedError

    def plot(self) -> Picture:
        """Return the chart as a picture, which can be saved."""
        return self.chart().picture()

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(line)}</p>" for line in self.remarks)
        return self.chart().html() + self.summary()._repr_html_() + remarks
