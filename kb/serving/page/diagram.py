"""The view of a small model: a card for each instance, or each variable of a flat network, with arrows."""

import numpy as np

from prmkb.base.arrays import Ints, among, distinct, places
from prmkb.graph.network import GroundNetwork
from prmkb.plotting.layered_layout import Layout, lay_out
from prmkb.plotting.markup import Html, tag
from prmkb.results.style import LINE
from prmkb.serving.page.arcs import named_arcs
from prmkb.serving.page.candidates import candidates
from prmkb.serving.page.cards import Card, Deck, spread
from prmkb.serving.page.scene import Scene
from prmkb.serving.page.widgets import remark
from prmkb.tasks.suspects import is_helper

MAX_ARROWS = 400
"""More would only hide each other."""
MAX_WIDTH = 1300
"""A wider diagram scrolls in a frame of its own."""

Edges = dict[tuple[int, int], bool]
"""Pairs of cards, each with whether it has a direction."""


def diagram(scene: Scene) -> tuple[Html, bool]:
    """Return the view, and whether it is exact."""
    beliefs = scene.beliefs(scene.components)
    deck, every = Deck(scene, beliefs), scene.instances(distinct(beliefs.instance).tolist())
    instances = [each for each in every if not each.is_flat]
    numbers = np.array([each.number for each in instances], np.int64)
    singles = np.flatnonzero(~among(beliefs.instance, numbers) & ~is_helper(scene.catalog)[beliefs.attribute])
    cards = deck.of_instances(instances) + deck.of_variables(singles.tolist())
    if not cards:
        return remark("Nothing exists at this step."), beliefs.now.exact
    card_of = places(numbers, beliefs.instance)
    card_of[singles] = len(instances) + np.arange(len(singles))

    def arrange() -> tuple[Edges, Layout | None]:
        edges = _edges(scene, scene.structure(scene.components), beliefs.rank, card_of)
        fits = 0 < len(edges) <= MAX_ARROWS
        return edges, lay_out([card.size for card in cards], list(edges), spreading=0.03) if fits else None

    key = ("diagram", beliefs.rank.tobytes(), *(card.size for card in cards))
    edges, layout = scene.snapshot.cached(key, arrange, lambda _: 1000 * len(cards))
    if not layout:
        return spread(cards), beliefs.now.exact
    if scene.snapshot.head.has_past:  # the cards stay in their places from step to step
        edges = _edges(scene, scene.structure_now(scene.components), beliefs.rank, card_of)
    links, chances = candidates(scene, beliefs), dict[tuple[int, int], float]()
    for one, other, prob in zip(
        places(numbers, links.instance), places(numbers, links.target), links.probability, strict=True
    ):
        chances[one, other] = chances[other, one] = max(prob, chances.get((one, other), 0))
    return _placed(cards, edges, chances, layout), beliefs.now.exact


def _edges(scene: Scene, network: GroundNetwork, rank: Ints, card_of: Ints) -> Edges:
    arcs = named_arcs(network, scene.catalog)
    start, end = (np.append(card_of, -1)[places(rank, ends)] for ends in (arcs.parent, arcs.child))
    kept = (start >= 0) & (end >= 0) & (start != end)
    pairs = zip(start[kept].tolist(), end[kept].tolist(), strict=True)
    return dict(zip(pairs, arcs.directed[kept].tolist(), strict=True))


def _placed(cards: list[Card], edges: Edges, chances: dict[tuple[int, int], float], layout: Layout) -> Html:
    """An edge along an uncertain link is the fainter, the lower its chance is."""
    paths = [
        tag(
            "path",
            d=layout.curve(edge, (cards[edge[0]].size[1], cards[edge[1]].size[1])),
            marker_end="url(#tip)" if is_directed else None,
            opacity=f"{0.12 + 0.88 * chances[edge]:.2f}" if edge in chances else None,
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
    is_deep = width > MAX_WIDTH
    # The page opens on the first card, and the keyboard goes down each column. A deep diagram that leads to
    # one card, as a fault tree does to its top event, starts from that.
    left, top = layout.left[: len(cards)], layout.top[: len(cards)]
    has_a_top = is_deep and len({end for _, end in edges} - {start for start, _ in edges}) == 1
    order = np.lexsort((top, -left if has_a_top else left)).tolist()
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
    return tag("div", board, class_="wide deep" if is_deep else "wide", id="board")
