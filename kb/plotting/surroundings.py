"""The graph around a goal, as SVG: the ways to the findings that mattered, and its nearest neighbours."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array, csgraph

from prmkb.base.arrays import Bools, Ints, offsets
from prmkb.graph.network import GroundNetwork
from prmkb.plotting.layout import lay_out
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
from prmkb.tasks.goals import Pursuit, posteriors

MAX_GOALS, MAX_FINDINGS, MAX_CARDS, MAX_NEIGHBOURS, MAX_WAY, MAX_STATES = 3, 6, 16, 3, 4, 4
HEAD, ROW, PAD, LETTER, BAR = 24.0, 17.0, 8.0, 7.4, 44.0
"""In pixels. LETTER is the width of one, in the font of fixed width."""

Link = tuple[int, int, bool]
"""A parent, a child, and whether variables between the two are left out."""


def surroundings(pursuit: Pursuit, ground: GroundNetwork, findings: Ints) -> str:
    """`findings` are the keys of those that mattered, heaviest first."""
    pipeline, acting = pursuit.pipeline, pursuit.pipeline.acting
    hidden = pipeline.snapshot.catalog.attribute_auxiliary[ground.variables.attribute]
    goals, heavy = pursuit.within(ground)[0], ground.places(findings)
    shown, links = _chosen(ground, goals, heavy[heavy >= 0][:MAX_FINDINGS].tolist(), hidden)
    places = np.array(shown, np.int64)
    probs, variables = posteriors(pipeline, ground, acting, places, 1)[0], ground.variables[places]
    is_seen = np.isin(places, ground.findings.variable) & ~np.isin(variables.variable, acting.ignored)
    is_seen |= np.isin(variables.variable, acting.then.variable)
    is_forced, bounds, cards = (
        np.isin(variables.variable, acting.forced.variable),
        offsets(ground.sizes[places]),
        [],
    )
    for k, name in enumerate(names_of(pipeline.snapshot, variables)):
        own, labels = (
            probs[bounds[k] : bounds[k + 1]],
            pipeline.snapshot.catalog.type_of(variables.attribute[k]).labels,
        )
        likeliest = np.sort(np.argsort(-own, kind="stable")[:MAX_STATES])
        lines = [(clipped(labels[s], 14), float(own[s])) for s in likeliest if own[s] or own.max() < 1]
        colours = (
            (GREEN, PALE_GREEN) if is_forced[k] else (AMBER, PALE_AMBER) if is_seen[k] else (MUTED, FAINT)
        )
        cards.append((name, lines, (BLUE, PALE_BLUE) if shown[k] in goals and not is_forced[k] else colours))
    return _svg(cards, [(shown.index(parent), shown.index(child), far) for parent, child, far in links])


def _chosen(
    ground: GroundNetwork, goals: Ints, findings: list[int], hidden: Bools
) -> tuple[list[int], list[Link]]:
    """Take the shortest way from each finding to a goal. A long way keeps only its ends."""
    arcs, count = ground.arcs, len(ground)
    graph = coo_array((np.ones(len(arcs.child)), (arcs.child, arcs.parent)), shape=(count, count)).tocsr()
    _, before, _ = csgraph.dijkstra(graph, False, goals, True, unweighted=True, min_only=True)
    shown, far = dict.fromkeys(goals[: len(goals) == 1].tolist()), list[Link]()
    for finding in findings:
        way = [finding]
        while before[way[-1]] >= 0:
            way.append(int(before[way[-1]]))
        kept = [k for k, place in enumerate(way) if not hidden[place]]
        kept = kept if len(kept) <= MAX_WAY else kept[: MAX_WAY // 2] + kept[-MAX_WAY // 2 :]
        if len(shown | dict.fromkeys(way[k] for k in kept)) <= MAX_CARDS:
            shown |= dict.fromkeys(way[k] for k in kept)
            for near, next_ in pairwise(kept):
                ends = (way[next_], way[near]) if graph[way[near], way[near + 1]] else (way[near], way[next_])
                far += [(*ends, True)] * (next_ > near + 1)
    centres = [place for place in shown if place in goals][:MAX_GOALS] or goals[:MAX_GOALS].tolist()
    shown |= dict.fromkeys(centres)
    for centre in centres:
        for side in (arcs.parent[arcs.child == centre], arcs.child[arcs.parent == centre]):
            new = side[~hidden[side] & ~np.isin(side, list(shown))]
            shown |= dict.fromkeys(new[: min(MAX_NEIGHBOURS, max(MAX_CARDS - len(shown), 0))].tolist())
    inside = arcs[np.isin(arcs.child, list(shown)) & np.isin(arcs.parent, list(shown))]
    near = [
        (parent, child, False)
        for parent, child in zip(inside.parent.tolist(), inside.child.tolist(), strict=True)
    ]
    return list(shown), list(dict.fromkeys(near + far))


def _svg(cards: Sequence[tuple[str, list[tuple[str, float]], tuple[str, str]]], links: list[Link]) -> str:
    sizes = [
        (
            2 * PAD
            + max(LETTER * len(clipped(name, 30)), *(LETTER * (len(label) + 8) + BAR for label, _ in lines)),
            HEAD + 6 + ROW * len(lines),
        )
        for name, lines, _ in cards
    ]
    layout, parts = lay_out(sizes, [link[:2] for link in links]), []
    heights = np.pad([height for _, height in sizes], (0, len(layout.top) - len(sizes)))
    for parent, child, is_far in links:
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
        ending = 'stroke-dasharray="5 4"' if is_far else 'marker-end="url(#tip)"'
        parts.append(f'<path d="{path}" fill="none" stroke="{LINE}" stroke-width="1.3" {ending}/>')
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
        '<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">'
        f'<path d="M0 0L8 4L0 8z" fill="{LINE}"/></marker>{"".join(parts)}</svg>'
    )
