"""The graph around a goal, as SVG: the ways to the findings that mattered, and its nearest neighbours."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csgraph, csr_array

from prmkb.base.arrays import Bools, Ints
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork
from prmkb.plotting.layered_layout import lay_out
from prmkb.results.answers import names_of
from prmkb.results.style import (
    AMBER,
    BLUE,
    FAINT,
    GREEN,
    INK,
    LINE,
    MUTED,
    PALE_AMBER,
    PALE_BLUE,
    PALE_GREEN,
    clipped,
    percent,
)
from prmkb.tasks.goals import Question, posteriors

MAX_GOALS, MAX_FINDINGS, MAX_CARDS, MAX_NEIGHBOURS, MAX_WAY, MAX_STATES = 3, 6, 16, 3, 4, 4
HEAD, ROW, PAD, LETTER, BAR = 24.0, 17.0, 8.0, 7.4, 44.0
"""In pixels. LETTER is the width of one, in the font of fixed width."""

MAX_COLUMNS = 5
ARROW, SKIP = 'marker-end="url(#tip)"', 'stroke-dasharray="5 4"'
BOTH_WAYS = f'{ARROW} marker-start="url(#tip)"'

Link = tuple[int, int, str]
"""A parent, a child, and the style of the line between them."""


class Card(NamedTuple):
    name: str
    lines: list[tuple[str, float]]
    """Its likeliest states, with their probabilities."""
    colours: tuple[str, str]


def surroundings(question: Question, ground: GroundNetwork, findings: Ints) -> str:
    """`findings` are the keys of those that mattered, heaviest first."""
    pipeline, interventions, catalog = (
        question.pipeline,
        question.pipeline.interventions,
        question.pipeline.snapshot.catalog,
    )
    goals, heavy = question.within(ground)[0], ground.places(findings)
    graph = _Graph(ground, catalog.attribute_auxiliary[ground.variables.attribute])
    for count in range(MAX_FINDINGS, 0, -1):  # as many as fit the page
        shown, links = graph.around(goals, heavy[heavy >= 0][:count].tolist())
        if len(set(lay_out([(1, 1)] * len(shown), [link[:2] for link in links]).left)) <= MAX_COLUMNS:
            break
    places = np.array(shown, np.int64)
    variables, probs = ground.variables[places], posteriors(pipeline, ground, interventions, places, 1)[0]

    def colours(place: int, key: int) -> tuple[str, str]:
        if key in interventions.forced.variable:
            return GREEN, PALE_GREEN
        if place in goals:
            return BLUE, PALE_BLUE
        is_seen = key in interventions.then.variable or (
            place in ground.findings.variable and key not in interventions.ignored
        )
        return (AMBER, PALE_AMBER) if is_seen else (MUTED, FAINT)

    cards, each = [], np.split(probs, ground.sizes[places].cumsum()[:-1])
    for k, name in enumerate(names_of(pipeline.snapshot, variables)):
        labels, likeliest = (
            catalog.type_of(variables.attribute[k]).labels,
            np.argsort(-each[k], kind="stable"),
        )
        states = np.sort(likeliest[: MAX_STATES if each[k].max() < 1 else 1])
        lines = [(clipped(labels[state], 14), float(each[k][state])) for state in states]
        cards.append(Card(name, lines, colours(shown[k], variables.variable[k])))
    return _svg(cards, links)


class _Graph:
    """The network as users wrote it: an arc that passes through the gates of rules counts as one."""

    def __init__(self, ground: GroundNetwork, hidden: Bools) -> None:
        arcs, count = ground.arcs, len(ground)
        self._hidden, self._is_gate = hidden, hidden & editing.folded(ground)
        self._up = csr_array((np.ones(len(arcs.child)), (arcs.child, arcs.parent)), shape=(count, count))
        self._parents, self._children = (arcs.child, arcs.parent), (arcs.parent, arcs.child)

    def around(self, goals: Ints, findings: list[int]) -> tuple[list[int], list[Link]]:
        """Take the shortest way from each finding to a goal, and then some neighbours of the goals.

        Return their places, and links between positions in that list.
        """
        _, towards, _ = csgraph.dijkstra(self._up, False, goals, True, unweighted=True, min_only=True)
        shown, steps = dict.fromkeys(goals[: len(goals) == 1].tolist()), list[tuple[int, int]]()
        for finding in findings:
            way = [finding]
            while towards[way[-1]] >= 0:
                way.append(int(towards[way[-1]]))
            kept = [k for k, place in enumerate(way) if not self._hidden[place]]
            kept = kept if len(kept) <= MAX_WAY else kept[: MAX_WAY // 2] + kept[-MAX_WAY // 2 :]
            if len(more := shown | dict.fromkeys(way[k] for k in kept)) <= MAX_CARDS:
                shown = more
                for near, far in pairwise(kept):
                    climbs = self._up[way[near], way[near + 1]]
                    steps.append((way[far], way[near]) if climbs else (way[near], way[far]))
        centres = [place for place in shown if place in goals][:MAX_GOALS] or goals[:MAX_GOALS].tolist()
        shown |= dict.fromkeys(centres)
        for centre, side in product(centres, (self._parents, self._children)):
            new = [place for place in self._next_to(centre, side) if place not in shown]
            shown |= dict.fromkeys(new[: min(MAX_NEIGHBOURS, max(MAX_CARDS - len(shown), 0))])
        return list(shown), self._links(list(shown), steps)

    def _links(self, shown: list[int], steps: list[tuple[int, int]]) -> list[Link]:
        """Draw the arcs, and those `steps` of the ways whose ends nothing else connects."""
        arcs = [
            (near, child) for child in shown for near in self._next_to(child, self._parents) if near in shown
        ]
        styles, connected = dict[tuple[int, int], str](), DisjointSet(shown)
        for parent, child in arcs:
            connected.merge(parent, child)
            styles |= {(child, parent): BOTH_WAYS} if (child, parent) in styles else {(parent, child): ARROW}
        styles |= {step: SKIP for step in steps if connected.merge(*step)}
        return [(shown.index(parent), shown.index(child), style) for (parent, child), style in styles.items()]

    def _next_to(self, place: int, side: tuple[Ints, Ints]) -> list[int]:
        """Return the parents or the children that are not hidden."""
        found = editing.through_gates(place, *side, self._is_gate)
        return found[~self._hidden[found]].tolist()


def _size(card: Card) -> tuple[float, float]:
    rows = [LETTER * (len(label) + 8) + BAR for label, _ in card.lines]
    return 2 * PAD + max(LETTER * len(clipped(card.name, 30)), *rows), HEAD + 6 + ROW * len(card.lines)


def _svg(cards: Sequence[Card], links: list[Link]) -> str:
    sizes = list(map(_size, cards))
    layout, parts = lay_out(sizes, [link[:2] for link in links]), []
    heights = np.pad([height for _, height in sizes], (0, len(layout.top) - len(sizes)))
    for parent, child, style in links:
        route = layout.routes[parent, child]
        points = [
            (layout.left[box] + side * layout.width[box], layout.top[box] + heights[box] / 2)
            for box in route
            for side in (0, 1)
        ][1:-1]
        points = points if route[0] == parent else points[::-1]
        path = "".join(
            f"{'L' if k else 'M'}{x0:.1f} {y0:.1f}"
            f"C{(x0 + x1) / 2:.1f} {y0:.1f} {(x0 + x1) / 2:.1f} {y1:.1f} {x1:.1f} {y1:.1f}"
            for k, ((x0, y0), (x1, y1)) in enumerate(zip(points[::2], points[1::2], strict=True))
        )
        parts.append(f'<path d="{path}" fill="none" stroke="{LINE}" stroke-width="1.3" {style}/>')
    for k, (name, lines, (strong, pale)) in enumerate(cards):
        width, height = layout.width[k], heights[k]
        parts.append(
            f'<g transform="translate({layout.left[k]:.1f} {layout.top[k]:.1f})">'
            f"<title>{escape(clipped(name, 500))}</title>"
            f'<rect width="{width:.1f}" height="{height}" rx="5" fill="{pale}" stroke="{strong}"/>'
            f'<text x="{PAD}" y="17" font-weight="bold">{escape(clipped(name, 30))}</text>'
        )
        for row, (label, prob) in enumerate(lines):
            y, x = HEAD + ROW * row + 11, width - PAD - 7.5 * LETTER - BAR
            parts.append(
                f'<text x="{PAD}" y="{y}">{escape(label)}</text>'
                f'<rect x="{x:.1f}" y="{y - 9}" width="{BAR}" height="9" fill="white"/>'
                f'<rect x="{x:.1f}" y="{y - 9}" width="{BAR * prob:.1f}" height="9" fill="{strong}"/>'
                f'<text x="{width - PAD:.1f}" y="{y}" text-anchor="end">{escape(percent(prob))}</text>'
            )
        parts.append("</g>")
    width, height = (extent + 4 for extent in layout.size)
    return (
        f'<svg role="img" aria-label="The graph around the goal" viewBox="-2 -2 {width:.0f} {height:.0f}" '
        f'style="width:100%;max-width:{width:.0f}px;min-width:{0.7 * width:.0f}px" fill="{INK}" '
        'font-family="ui-monospace,Menlo,Consolas,monospace" font-size="12">'
        '<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" '
        'orient="auto-start-reverse">'
        f'<path d="M0 0L8 4L0 8z" fill="{LINE}"/></marker>{"".join(parts)}</svg>'
    )
