"""Cards joined by arrows. Lengths are in points, and y grows downwards."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon, Rectangle
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from prmkb.base.frozen import frozen
from prmkb.plotting.layered_layout import Layout, Point, lay_out
from prmkb.results.style import FAINT, INK, LINE, MUTED, RED, clipped, percent

MARGIN, PAD = 18.0, 7.0
HEAD, ROW = 19.0, 12.5
"""The heights of a card's title and of each of its lines."""
BAR, NUMBER, TIP = 58.0, 38.0, 6.0
"""The widths of a probability's bar, of its number, and of the head of an arrow."""
TITLE_SIZE, SIZE, SMALL = 12.5, 8.5, 7.5
"""The sizes of fonts."""
AT_TITLE = -1

Stroke = Literal["solid", "dashed", "plain", "hollow"]
"""A `plain` arrow has no head, and a `hollow` one has an empty head."""


class Line(NamedTuple):
    text: str
    note: str = ""
    prob: float | None = None


@frozen
class Card:
    title: str
    lines: Sequence[Line] = ()
    tag: str = ""
    footer: str = ""
    colours: tuple[str, str] = (MUTED, FAINT)
    """The colour of the border and the bars, and the one behind the title."""

    @property
    def size(self) -> tuple[float, float]:
        widths = [_width(self.title, SIZE, "bold")]
        if self.tag:
            widths[0] = widths[0] + _width(self.tag, SMALL) + 10
        for text, note, prob in self.lines:
            widths.append(_width(text) + (_width(note, SMALL) + 12 if prob is None else BAR + NUMBER + 6))
        widths.append(_width(self.footer, SMALL))
        rows = len(self.lines) + 1 if self.footer else len(self.lines)
        height = HEAD + (rows * ROW + 6) if rows else HEAD
        return max(widths) + 2 * PAD, height


class Arrow(NamedTuple):
    """The layout puts `start` to the left of `end` where it can."""

    start: int
    end: int
    stroke: Stroke = "solid"
    backwards: bool = False
    """Whether the head is at the start."""
    rows: tuple[int | None, int | None] = (None, None)
    """The line at which it meets each card: a number, AT_TITLE, or None for the middle."""
    colour: str = LINE


class Section(NamedTuple):
    heading: str
    cards: Sequence[Card]
    arrows: Sequence[Arrow]


def abridged(lines: Sequence[Line], most: int) -> tuple[Sequence[Line], str]:
    """Return the lines that fit on a card, and a footer that counts the others."""
    return lines[:most], f"and {len(lines) - most:,} more" if len(lines) > most else ""


def draw(title: str, remark: str, sections: Sequence[Section], caveat: str = "") -> Figure:
    """Return the sections one below another. The `remark` explains them, and a `caveat` stands out."""
    layouts = [
        lay_out([card.size for card in cards], [(arrow.start, arrow.end) for arrow in arrows])
        for _, cards, arrows in sections
    ]
    canvas, title = _Canvas(), clipped(title, 90)
    canvas.text(0, 6, title, TITLE_SIZE, weight="bold")
    widths, y = [_width(title, TITLE_SIZE, "bold")], 22.0
    for text, colour in ((remark, MUTED), (caveat, RED)):
        if text:
            canvas.text(0, y, text, colour=colour)
            widths.append(_width(text))
            y += ROW
    for (heading, cards, arrows), layout in zip(sections, layouts, strict=True):
        y += 8
        if heading:
            canvas.text(0, y + 8, heading, weight="bold")
            y += 20
        layout = layout._replace(top=layout.top + y)
        for arrow in arrows:
            canvas.arrow(arrow, cards, layout)
        for card, left, top, width in zip(cards, layout.left, layout.top, layout.width, strict=False):
            canvas.card(card, left, top, width)
        widths += [layout.size[0], _width(heading, SIZE, "bold")]
        y += layout.size[1]
    return canvas.finished(max(widths), y)


@lru_cache(maxsize=4096)
def _width(text: str, size: float = SIZE, weight: Literal["normal", "bold"] = "normal") -> float:
    font = FontProperties(size=size, weight=weight)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]) if text else 0.0


class _Canvas:
    def __init__(self) -> None:
        self._figure = Figure()
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()

    def finished(self, width: float, height: float) -> Figure:
        self._figure.set_size_inches((width + 2 * MARGIN) / 72, (height + 2 * MARGIN) / 72)
        self._axes.set(xlim=(-MARGIN, width + MARGIN), ylim=(height + MARGIN, -MARGIN))
        return self._figure

    def text(self, x: float, y: float, text: str, size: float = SIZE, colour: str = INK, **more: Any) -> None:
        """Write one line of text, whose middle is at `y`."""
        if text:
            self._axes.text(x, y + 0.35 * size, text, size=size, color=colour, **more)

    def card(self, card: Card, x: float, y: float, width: float) -> None:
        strong, pale = card.colours
        height, right = card.size[1], x + width - PAD
        shape, add = "round,pad=0,rounding_size=4", self._axes.add_artist
        add(FancyBboxPatch((x, y), width, height, shape, fc="white", lw=0))
        add(FancyBboxPatch((x, y), width, HEAD, shape, fc=pale, lw=0))
        if height > HEAD:
            add(Rectangle((x, y + HEAD / 2), width, HEAD / 2, fc=pale, lw=0))
        add(FancyBboxPatch((x, y), width, height, shape, fill=False, ec=strong, lw=0.8))
        self.text(x + PAD, y + HEAD / 2, card.title, weight="bold")
        self.text(right, y + HEAD / 2, card.tag, SMALL, strong, ha="right")
        for row, (text, note, prob) in enumerate(card.lines):
            middle = y + _port(card, row)
            self.text(x + PAD, middle, text)
            self.text(right, middle, note if prob is None else percent(prob), SMALL, MUTED, ha="right")
            if prob is not None:
                for share, colour in ((1, FAINT), (prob, strong)):
                    add(Rectangle((right - NUMBER - BAR, middle - 3.5), BAR * share, 7, fc=colour, lw=0))
        self.text(x + PAD, y + _port(card, len(card.lines)), card.footer, SMALL, MUTED, style="italic")

    def arrow(self, arrow: Arrow, cards: Sequence[Card], layout: Layout) -> None:
        ends = arrow.start, arrow.end
        ports = {box: _port(cards[box], row) for box, row in zip(ends, arrow.rows, strict=True)}
        if arrow.stroke == "hollow":  # clear of the heads of other arrows at the title
            ports[arrow.start] -= 7
        points = layout.points(ends, lambda box: ports.get(box, 0))
        if arrow.stroke != "plain":
            pointed_at = arrow.start if arrow.backwards else arrow.end
            if layout.paths[ends][0] == pointed_at:
                points[0] = self._arrow_head(arrow, points[0], TIP)
            else:
                points[-1] = self._arrow_head(arrow, points[-1], -TIP)
        vertices, codes = list[Point](), list[Any]()
        for (x0, y0), (x1, y1) in zip(points[::2], points[1::2], strict=True):
            vertices += [(x0, y0), ((x0 + x1) / 2, y0), ((x0 + x1) / 2, y1), (x1, y1)]
            codes += [Path.LINETO if codes else Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
        dashes = "--" if arrow.stroke == "dashed" else "-"
        curve = PathPatch(Path(vertices, codes), fill=False, ec=arrow.colour, lw=0.9, ls=dashes)
        self._axes.add_artist(curve)

    def _arrow_head(self, arrow: Arrow, tip: Point, length: float) -> Point:
        """Draw a head whose base is `length` to the right of its tip. Return the middle of that base."""
        half_width, fill = 2.6, arrow.colour
        if arrow.stroke == "hollow":
            length, half_width, fill = 1.3 * length, 4.0, "white"
        x, y = tip
        corners = [tip, (x + length, y - half_width), (x + length, y + half_width)]
        self._axes.add_artist(Polygon(corners, fc=fill, ec=arrow.colour, lw=0.8))
        return x + length, y


def _port(card: Card, row: int | None) -> float:
    """Return how far below the top of a card the middle of a line is."""
    if row is None:
        return card.size[1] / 2
    if row == AT_TITLE:
        return HEAD / 2
    return HEAD + 3 + (row + 0.5) * ROW
