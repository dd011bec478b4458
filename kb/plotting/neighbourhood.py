"""The variables around some targets, with their posteriors. A temporal model is shown at one step."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from prmkb.base.arrays import Bools, Ints, distinct
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.graph.editing import aggregates, through_gates
from prmkb.graph.network import Arcs
from prmkb.plotting.choice_texts import choices_in
from prmkb.plotting.diagram import Arrow, Card, Line, Section, Stroke, draw
from prmkb.results.picture import Picture
from prmkb.results.posteriors import Marginals
from prmkb.results.style import AMBER, BLUE, FAINT, MUTED, PALE_AMBER, PALE_BLUE, caveat, clipped, counted
from prmkb.store.catalog.names import variable_names
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.evidence import stored_findings
from prmkb.temporal.periods import Targets
from prmkb.temporal.template import Template

Answer = Callable[[Sequence[str]], Marginals]
"""Gives the marginals of some names. It is called once."""

MAX_WHOLE = 40
"""A flat network of up to so many variables is drawn whole."""
MAX_CARDS, MAX_TARGETS, MAX_NEIGHBOURS, MAX_STATES = 24, 8, 5, 6


class _Graph:
    """Some components at one step. Variables are known by their places."""

    def __init__(self, pipeline: Pipeline, components: Ints, step: int, until: int) -> None:
        snapshot, catalog = pipeline.snapshot, pipeline.snapshot.catalog
        if catalog.temporal:
            template = Template.read(snapshot, components, None)
            ground, every = template.network, np.arange(len(template))
            self.keys, exists = template.keys(every, step), template.static | template.alive(every, step)
            table, arcs = template.families(every, np.where(template.static, STATIC, step))
            in_use = ground.tables.definition[table]
            applies = catalog.chain_definition[arcs.chain] == in_use[arcs.child]
            self.arcs = arcs[applies & exists[arcs.child] & exists[arcs.parent]]
        else:
            ground = snapshot.structure(components)
            self.keys, self.arcs = ground.variables.variable, ground.arcs
        self.places = ground.places
        self.hidden = catalog.attribute_auxiliary[ground.variables.attribute]
        """Marks the variables that have no states to show: factors and gates."""
        self.is_gate = self.hidden & aggregates(ground)
        """Marks the gates of rules, which get no card: arcs pass through them."""
        stored = stored_findings.stored_on(snapshot.database, np.sort(self.keys))
        findings = stored.overridden_by(pipeline.given)
        findings = findings[step_of(findings.variable) <= until]
        self.observed = np.isin(self.keys, findings.variable)
        self.certain = np.isin(self.keys, findings.variable[findings.hard | findings.measured])
        self._has_observed_child = ground.mark(self.arcs.parent[self.observed[self.arcs.child]])

    def sides(self, place: int, shown: Sequence[int]) -> tuple[Ints, Ints]:
        """Return the parents and the children that are not shown, those with evidence at hand first."""
        children = through_gates(place, self.arcs.parent, self.arcs.child, self.is_gate)
        parents, children = (np.setdiff1d(side, shown) for side in (self.parents(place), children))
        return self._ranked(parents), self._ranked(children)

    def parents(self, place: int) -> Ints:
        return through_gates(place, self.arcs.child, self.arcs.parent, self.is_gate)

    def _ranked(self, places: Ints) -> Ints:
        """Put the observed variables first, and among equals those that have an observed child."""
        return places[np.lexsort((~self._has_observed_child[places], ~self.observed[places]))]

    def around(self, targets: list[int], hops: int) -> list[int]:
        """Return the targets, some of what is within `hops` arcs, and the evidence just beyond."""
        shown, done = list(targets), 0
        for hop in range(hops + 1):
            frontier, done = shown[done:], len(shown)
            for k, place in enumerate(frontier):
                for side in self.sides(place, shown):
                    new = side[self.observed[side]] if hop == hops else side
                    fair_share = math.ceil((MAX_CARDS - len(shown)) / (len(frontier) - k))
                    new = new[: min(MAX_NEIGHBOURS, fair_share)]
                    shown += [each for each in new.tolist() if each not in shown]
        return shown


def neighbourhood(
    pipeline: Pipeline, answer: Answer, names: Sequence[str], steps: range, until: int
) -> Picture:
    """With no `names`, draw a flat network, or the part around its best-connected variable."""
    snapshot = pipeline.snapshot
    if names:
        _, variables, at = Targets.named(snapshot, names, steps).listed(snapshot)
        if not len(variables):
            raise PrmkbError("the targets stand for no variable", hint="load some instances first.")
        times = distinct(at[at >= 0])
        if len(times) > 1:
            raise PrmkbError("a neighbourhood is drawn at one step", hint="for several, give --at A..B.")
        step = int(times[0]) if len(times) else steps[0]
        graph = _Graph(pipeline, distinct(variables.component[:MAX_TARGETS]), step, until)
        targets = graph.places(variables.variable[:MAX_TARGETS]).tolist()
        shown, title = graph.around(targets, hops=2), f"Around {', '.join(names)}"
        if len(variables) > MAX_TARGETS:
            title += f": the first {MAX_TARGETS} of {len(variables):,}"
    else:
        graph = _Graph(pipeline, snapshot.components[0], steps[0], until)
        targets, shown = [], np.flatnonzero(~graph.is_gate).tolist()
        title, total = snapshot.catalog.plain_class or "The network", int((~graph.hidden).sum())
        if len(shown) > MAX_WHOLE:
            degree = np.bincount(np.append(graph.arcs.child, graph.arcs.parent), minlength=len(graph.keys))
            hub = np.where(graph.is_gate, -1, degree).argmax()
            shown = graph.around([int(hub)], hops=MAX_CARDS)
            title += f": {(~graph.hidden[shown]).sum()} of {total:,} variables"
    return _picture(pipeline, answer, graph, sorted(shown), targets, title)


def _picture(
    pipeline: Pipeline, answer: Answer, graph: _Graph, shown: list[int], targets: list[int], title: str
) -> Picture:
    names = variable_names(pipeline.snapshot.database, graph.keys[shown])
    marginals = answer([name for name, place in zip(names, shown, strict=True) if not graph.hidden[place]])
    arcs = graph.arcs[np.isin(graph.arcs.child, shown) & np.isin(graph.arcs.parent, shown)]
    from_step_before = pipeline.snapshot.catalog.chain_previous[arcs.chain]
    reading_themselves = set(arcs.child[arcs.child == arcs.parent].tolist())

    cards = []
    for name, place in zip(names, shown, strict=True):
        colours = (BLUE, PALE_BLUE) if place in targets or not targets else (MUTED, FAINT)
        lines, tag = list[Line](), "factor"
        if summary := marginals.numbers.get(name):
            lines, tag = _numbers(summary), ""
        elif not graph.hidden[place]:
            lines, tag = _bars(marginals[name]), "↻" if place in reading_themselves else ""
        lines += [Line(clipped(rule, 60)) for rule in choices_in(pipeline.snapshot, name).values()]
        if graph.observed[place]:
            colours, tag = (AMBER, PALE_AMBER), "observed" if graph.certain[place] else "soft evidence"
        if marginals.margins.get(name) and not graph.certain[place]:
            tag = f"{tag} ±{marginals.margins[name]:.1g}".strip()
        footer = _not_shown(*graph.sides(place, shown))
        cards.append(Card(clipped(name, 48), lines, tag=tag, footer=footer, colours=colours))

    remarks = ["Probabilities given the evidence."]
    if targets:
        remarks.append("Blue: asked for.")
    if graph.observed[shown].any():
        remarks.append("Amber: observed.")
    if choices_in(pipeline.snapshot, " ".join(names)):
        remarks.append("#: the choice of the rule below its bars.")
    if from_step_before.any():
        remarks.append("Dashed or ↻: read at the step before.")
    section = Section("", cards, _arrows(graph, shown, arcs, from_step_before))
    figure = draw(title, "   ".join(remarks), [section], caveat(marginals))
    return Picture(figure, marginals.exact, marginals.converged)


def _arrows(graph: _Graph, shown: list[int], arcs: Arcs, from_step_before: Bools) -> list[Arrow]:
    """Return an arrow for each of the `arcs` between cards, and for each way through the gates of rules."""
    arrows = []
    for row, (parent, child) in enumerate(zip(arcs.parent.tolist(), arcs.child.tolist(), strict=True)):
        stroke: Stroke = "solid"
        if from_step_before[row]:
            stroke = "dashed"
        elif graph.hidden[child]:
            stroke = "plain"
        if parent != child:
            arrows.append(Arrow(shown.index(parent), shown.index(child), stroke))
    for card, place in enumerate(shown):
        if graph.is_gate[graph.arcs.parent[graph.arcs.child == place]].any():
            parents = [parent for parent in graph.parents(place).tolist() if parent in shown]
            arrows += [Arrow(shown.index(parent), card) for parent in parents]
    return sorted(dict.fromkeys(arrows), key=lambda arrow: arrow.stroke == "dashed")


def _not_shown(parents: Ints, children: Ints) -> str:
    """Return the footer of a card that has these neighbours without cards."""
    more = []
    if len(parents):
        more.append(counted(len(parents), "more parent"))
    if len(children):
        more.append(counted(len(children), "more child", "more children"))
    return f"and {', '.join(more)}" if more else ""


def _numbers(summary: Mapping[str, float]) -> list[Line]:
    """Return a measurement, or else the mean and where nine in ten values lie."""
    if not summary["sd"]:
        return [Line(f"{summary['mean']:.6g}")]
    likely = f"{summary['q05']:.4g} to {summary['q95']:.4g}"
    return [Line("mean", f"{summary['mean']:.4g}"), Line("90%", likely)]


def _bars(probs: Mapping[str, float]) -> list[Line]:
    """Return a line for each state, or for the likeliest of many and one for the rest."""
    kept = set(probs)
    if len(probs) > MAX_STATES:
        kept = set(sorted(probs, key=lambda state: -probs[state])[: MAX_STATES - 1])
    lines = [Line(clipped(state, 20), prob=prob) for state, prob in probs.items() if state in kept]
    rest = [prob for state, prob in probs.items() if state not in kept]
    return [*lines, Line(f"{len(rest):,} others", prob=sum(rest))] if rest else lines
