"""The graph around a goal, as SVG: the paths to the findings that mattered, and its nearest neighbours."""

from itertools import pairwise, product

import numpy as np
from scipy.sparse import csgraph, csr_array

from prmkb.base.arrays import Bools, Floats, Ints
from prmkb.engine.pipeline import Pipeline
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork, Variables
from prmkb.plotting.svg_diagram import ARROW, BOTH_WAYS, DASHED, Card, Link, count_columns, svg
from prmkb.results.listings import names_of
from prmkb.results.style import (
    AMBER,
    BLUE,
    FAINT,
    GREEN,
    MUTED,
    PALE_AMBER,
    PALE_BLUE,
    PALE_GREEN,
    clipped,
)
from prmkb.tasks.goals import Question, posteriors

MAX_GOALS, MAX_FINDINGS, MAX_NEIGHBOURS = 3, 6, 3
MAX_CARDS, MAX_COLUMNS, MAX_STATES = 16, 5, 4
MAX_PATH = 4
"""Of a longer path from a finding to the goal, only the two ends get cards."""


def surroundings(question: Question, ground: GroundNetwork, findings: Ints) -> str:
    """Return the SVG. `findings` has the keys of the findings that mattered, heaviest first."""
    pipeline = question.pipeline
    interventions, catalog = pipeline.interventions, pipeline.snapshot.catalog
    goals, heavy = question.within(ground)[0], ground.places(findings)
    graph = _Graph(ground, catalog.attribute_auxiliary[ground.variables.attribute])
    for count in range(MAX_FINDINGS, 0, -1):  # as many as fit the page
        shown, links = graph.around(goals, heavy[heavy >= 0][:count].tolist())
        if count_columns(len(shown), links) <= MAX_COLUMNS:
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

    cards, marginals = [], np.split(probs, ground.sizes[places].cumsum()[:-1])
    for k, name in enumerate(names_of(pipeline.snapshot, variables)):
        labels, marginal = catalog.type_of(variables.attribute[k]).labels, marginals[k]
        likeliest = np.argsort(-marginal, kind="stable")[: MAX_STATES if marginal.max() < 1 else 1]
        lines = [(clipped(labels[state], 14), float(marginal[state])) for state in np.sort(likeliest)]
        if catalog.attribute_numeric[variables.attribute[k]]:
            lines = [_number_line(pipeline, variables[k : k + 1], marginal)]
        cards.append(Card(name, lines, colours(shown[k], variables.variable[k])))
    return svg(cards, links, label="The graph around the goal")


def _number_line(pipeline: Pipeline, variable: Variables, rows: Floats) -> tuple[str, float]:
    """Return the measurement of a numeric variable, or else where nine in ten values lie."""
    measurements = pipeline.measurements()
    if not np.isnan(value := measurements.values(variable.variable, pipeline.timeframe.until)[0]):
        return f"{value:.6g}", 1.0
    _, _, low, _, high = measurements.components(int(variable.attribute[0]), variable).summary(rows[None])[0]
    return f"{low:.3g} to {high:.3g}", 0.9


class _Graph:
    """The network as users wrote it: an arc that passes through the gates of rules counts as one."""

    def __init__(self, ground: GroundNetwork, hidden: Bools) -> None:
        arcs, count = ground.arcs, len(ground)
        self._hidden, self._is_gate = hidden, hidden & editing.aggregates(ground)
        self._up = csr_array((np.ones(len(arcs.child)), (arcs.child, arcs.parent)), shape=(count, count))
        self._parents, self._children = (arcs.child, arcs.parent), (arcs.parent, arcs.child)

    def around(self, goals: Ints, findings: list[int]) -> tuple[list[int], list[Link]]:
        """Take the shortest path from each finding to a goal, and then some neighbours of the goals.

        Return their places, and links between positions in that list.
        """
        _, towards_goal, _ = csgraph.dijkstra(
            self._up, directed=False, indices=goals, return_predecessors=True, unweighted=True, min_only=True
        )
        shown = dict.fromkeys(goals.tolist() if len(goals) == 1 else [])
        steps = list[tuple[int, int]]()
        for finding in findings:
            path = [finding]
            while towards_goal[path[-1]] >= 0:
                path.append(int(towards_goal[path[-1]]))
            kept = [k for k, place in enumerate(path) if not self._hidden[place]]
            if len(kept) > MAX_PATH:
                kept = kept[: MAX_PATH // 2] + kept[-MAX_PATH // 2 :]
            with_path = shown | dict.fromkeys(path[k] for k in kept)
            if len(with_path) > MAX_CARDS:
                continue
            shown = with_path
            for near, far in pairwise(kept):
                goes_to_parent = self._up[path[near], path[near + 1]]
                steps.append((path[far], path[near]) if goes_to_parent else (path[near], path[far]))
        centres = [place for place in shown if place in goals][:MAX_GOALS] or goals[:MAX_GOALS].tolist()
        shown |= dict.fromkeys(centres)
        for centre, side in product(centres, (self._parents, self._children)):
            new = [place for place in self._next_to(centre, side) if place not in shown]
            shown |= dict.fromkeys(new[: min(MAX_NEIGHBOURS, max(MAX_CARDS - len(shown), 0))])
        return list(shown), self._links(list(shown), steps)

    def _links(self, shown: list[int], steps: list[tuple[int, int]]) -> list[Link]:
        """Return a link for each arc, and for those `steps` of the paths whose ends nothing else connects."""
        styles, connected = dict[tuple[int, int], str](), {place: {place} for place in shown}

        def connect(one: int, other: int) -> None:
            both = connected[one] | connected[other]
            connected.update(dict.fromkeys(both, both))

        for child in shown:
            for parent in self._next_to(child, self._parents):
                if parent not in shown:
                    continue
                connect(parent, child)
                if (child, parent) in styles:
                    styles[child, parent] = BOTH_WAYS
                else:
                    styles[parent, child] = ARROW
        for start, end in steps:
            if end not in connected[start]:
                connect(start, end)
                styles[start, end] = DASHED
        return [
            Link(shown.index(parent), shown.index(child), styles[parent, child]) for parent, child in styles
        ]

    def _next_to(self, place: int, side: tuple[Ints, Ints]) -> list[int]:
        """Return the parents or the children that are not hidden."""
        found = editing.through_gates(place, *side, self._is_gate)
        return found[~self._hidden[found]].tolist()
