"""Bar charts of results, as plain data. They are shown as HTML, which needs no library, or drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, NamedTuple

from prmkb.results.rows import Rows
from prmkb.results.style import AMBER, BLUE, INK, LINE, MUTED, RED, clipped

if TYPE_CHECKING:
    from prmkb.results.picture import Picture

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


@dataclass(frozen=True)
class Chart:
    title: str
    remark: str
    bars: Sequence[Bar]
    exact: bool = True

    @property
    def span(self) -> tuple[float, float]:
        ends = [0.0, *(end for bar in self.bars for end in bar.ends)]
        return min(ends), max(ends) if any(ends) else 1.0

    def html(self, heading: str = "h4") -> str:
        """Return the chart as HTML. Every style is inline, so that it looks the same in a notebook and in a
        report."""
        low, high = self.span

        def at(value: float) -> float:
            return 100 * (value - low) / (high - low)

        lines = []
        for bar in self.bars:
            spans = "".join(
                f'<span style="position:absolute;top:3px;bottom:3px;left:{at(min(end, 0)):.2f}%;'
                f'width:{abs(at(end) - at(0)):.2f}%;min-width:{2 * bool(end)}px;background:{colour}"></span>'
                for end, colour in bar.colours()
            )
            axis = f"position:absolute;top:0;bottom:0;left:{at(0):.2f}%;width:1px;background:{LINE}"
            label = escape(clipped(bar.label, 120))
            lines.append(
                f'<div style="text-align:right;overflow-wrap:anywhere">{label}</div>'
                f'<div style="position:relative;height:22px">{spans}<span style="{axis}"></span></div>'
                f'<div style="color:{MUTED}">{escape(bar.note)}</div>'
            )
        grid = "display:grid;grid-template-columns:minmax(0,5fr) minmax(0,5fr) minmax(0,3fr);gap:2px 12px"
        return (
            f'<{heading} style="overflow-wrap:anywhere">{escape(clipped(self.title, 200))}</{heading}>'
            f'<p style="color:{MUTED}">{escape(self.remark)}</p>'
            + f'<p style="color:{RED}">{APPROXIMATE}</p>' * (not self.exact)
            + f'<div class="chart" style="{grid};align-items:center;max-width:900px">{"".join(lines)}</div>'
        )

    def picture(self) -> "Picture":
        from textwrap import fill

        from prmkb.results.picture import Picture, drawing

        with drawing():
            from matplotlib.figure import Figure

            figure = Figure((9, 1.2 + 0.28 * len(self.bars)), layout="constrained")
            axes, rows = figure.add_subplot(), range(len(self.bars))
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
            remark = fill(self.remark + f" {APPROXIMATE}" * (not self.exact), 150)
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

    def plot(self) -> "Picture":
        """Return the chart as a picture, which can be saved."""
        return self.chart().picture()

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(line)}</p>" for line in self.remarks)
        return self.chart().html() + self.summary()._repr_html_() + remarks
