"""The view of a small model: a card for each instance, or each variable of a flat network, with arrows."""

import numpy as np

from prmkb.base.arrays import Ints, among, distinct, places
from prmkb.plotting.layered_layout import Layout, lay_out
from prmkb.plotting.markup import Html, joined, tag
from prmkb.results.style import LINE
from prmkb.serving.page.arcs import named_arcs
from prmkb.serving.page.cards import Card, Deck, spread
from prmkb.serving.page.scene import Scene
from prmkb.serving.page.widgets import remark

MAX_ARROWS = 400
"""More would only hide each other."""

Edges = dict[tuple[int, int], bool]
"""Pairs of cards, each with whether it has a direction."""


def diagram(scene: Scene) -> tuple[Html, bool]:
    """Return the view, and whether it is exact."""
    beliefs = scene.beliefs(scene.components)
    deck, every = Deck(scene, beliefs), scene.instances(distinct(beliefs.instance).tolist())
    instances = [each for each in every if not each.is_flat]
    numbers = np.array([each.number for each in instances], np.int64)
    singles = np.flatnonzero(~among(beliefs.instance, numbers))
    cards = deck.of_instances(instances) + deck.of_variables(singles.tolist())
    if not cards:
        return remark("Nothing exists at this step."), beliefs.now.exact
    card_of = places(numbers, beliefs.instance)
    card_of[singles] = len(instances) + np.arange(len(singles))

    def arrange() -> tuple[Edges, Layout | None]:
        edges = _edges(scene, beliefs.rank, card_of)
        fits = 0 < len(edges) <= MAX_ARROWS
        return edges, lay_out([card.size for card in cards], list(edges), spreading=0.03) if fits else None

    key = ("diagram", beliefs.rank.tobytes(), *(card.size for card in cards))
    edges, layout = scene.snapshot.cached(key, arrange, lambda _: 1000 * len(cards))
    return _placed(cards, edges, layout) if layout else spread(cards), beliefs.now.exact


def _edges(scene: Scene, rank: Ints, card_of: Ints) -> Edges:
    arcs = named_arcs(scene.structure(scene.components), scene.catalog)
    start, end = (np.append(card_of, -1)[places(rank, ends)] for ends in (arcs.parent, arcs.child))
    kept = (start >= 0) & (end >= 0) & (start != end)
    pairs = zip(start[kept].tolist(), end[kept].tolist(), strict=True)
    return dict(zip(pairs, arcs.directed[kept].tolist(), strict=True))


def _placed(cards: list[Card], edges: Edges, layout: Layout) -> Html:
    paths = [
        tag(
            "path",
            d=layout.curve(edge, (cards[edge[0]].size[1], cards[edge[1]].size[1])),
            marker_end="url(#tip)" if is_directed else None,
        )
        for edge, is_directed in edges.items()
    ]
    tip = tag("path", d="M0 0L8 4L0 8z", fill=LINE, stroke="none")
    marker = tag(
        "marker",
        tip,
        id="tip",
        viewBox="0 0 8 8",
        refX=8,
        refY=4,
        markerWidth=6,
        markerHeight=6,
        orient="auto",
    )
    width, height = (round(extent) for extent in layout.size)
    # In this order, the keyboard goes down each column.
    order = np.lexsort((layout.top[: len(cards)], layout.left[: len(cards)])).tolist()
    boxes = [
        tag(
            "div",
            cards[k].html,
            style=f"left:{layout.left[k]:.0f}px;top:{layout.top[k]:.0f}px;width:{layout.width[k]:.0f}px",
        )
        for k in order
    ]
    arrows = tag("svg", marker, paths, width=width, height=height, aria_hidden="true")
    board = tag("div", arrows, boxes, class_="diagram", style=f"--width:{width}px;height:{height}px")
    return joined(tag("div", board, class_="wide", id="board"))
