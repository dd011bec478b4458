"""Cards joined by arrows, as SVG for a web page. Lengths are in pixels, and no matplotlib is needed."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from prmkb.plotting.layered_layout import Layout, lay_out
from prmkb.results.style import INK, LINE, clipped, percent

HEAD, ROW = 24.0, 17.0
"""The heights of a card's title and of each of its lines."""
PAD, LETTER, BAR = 8.0, 7.4, 44.0
"""The widths of a card's margin, of a letter in the font of fixed width, and of a probability's bar."""
ARROW, DASHED = 'marker-end="url(#tip)"', 'stroke-dasharray="5 4"'
BOTH_WAYS = f'{ARROW} marker-start="url(#tip)"'


class Link(NamedTuple):
    """A line between two cards, which are known by their positions."""

    parent: int
    child: int
    style: str


class Card(NamedTuple):
    name: str
    lines: list[tuple[str, float]]
    """Its likeliest states, with their probabilities."""
    colours: tuple[str, str]

    @property
    def size(self) -> tuple[float, float]:
        widths = [LETTER * (len(label) + 8) + BAR for label, _ in self.lines]
        return 2 * PAD + max(LETTER * len(clipped(self.name, 30)), *widths), HEAD + 6 + ROW * len(self.lines)


def count_columns(cards: int, links: Sequence[Link]) -> int:
    """Return how many columns so many cards would take."""
    return len(set(lay_out([(1, 1)] * cards, [(link.parent, link.child) for link in links]).left))


def svg(cards: Sequence[Card], links: Sequence[Link], label: str) -> str:
    layout = lay_out([card.size for card in cards], [(link.parent, link.child) for link in links])
    parts = [_path(link, cards, layout) for link in links]
    parts += [_card(card, layout.left[k], layout.top[k], layout.width[k]) for k, card in enumerate(cards)]
    width, height = (extent + 4 for extent in layout.size)
    return (
        f'<svg role="img" aria-label="{label}" viewBox="-2 -2 {width:.0f} {height:.0f}" '
        f'style="width:100%;max-width:{width:.0f}px;min-width:{0.7 * width:.0f}px" fill="{INK}" '
        'font-family="ui-monospace,Menlo,Consolas,monospace" font-size="12">'
        '<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" '
        'orient="auto-start-reverse">'
        f'<path d="M0 0L8 4L0 8z" fill="{LINE}"/></marker>{"".join(parts)}</svg>'
    )


def _path(link: Link, cards: Sequence[Card], layout: Layout) -> str:
    curve = layout.curve((link.parent, link.child), (cards[link.parent].size[1], cards[link.child].size[1]))
    return f'<path d="{curve}" fill="none" stroke="{LINE}" stroke-width="1.3" {link.style}/>'


def _card(card: Card, left: float, top: float, width: float) -> str:
    strong, pale = card.colours
    parts = [
        f'<g transform="translate({left:.1f} {top:.1f})">'
        f"<title>{escape(clipped(card.name, 500))}</title>"
        f'<rect width="{width:.1f}" height="{card.size[1]}" rx="5" fill="{pale}" stroke="{strong}"/>'
        f'<text x="{PAD}" y="17" font-weight="bold">{escape(clipped(card.name, 30))}</text>'
    ]
    for row, (label, prob) in enumerate(card.lines):
        x, y = width - PAD - 7.5 * LETTER - BAR, HEAD + ROW * row + 11
        parts.append(
            f'<text x="{PAD}" y="{y}">{escape(label)}</text>'
            f'<rect x="{x:.1f}" y="{y - 9}" width="{BAR}" height="9" fill="white"/>'
            f'<rect x="{x:.1f}" y="{y - 9}" width="{BAR * prob:.1f}" height="9" fill="{strong}"/>'
            f'<text x="{width - PAD:.1f}" y="{y}" text-anchor="end">{escape(percent(prob))}</text>'
        )
    return f"{''.join(parts)}</g>"
