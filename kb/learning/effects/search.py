"""Whether a target is predicted better by effects that add up than by its table, and by which."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.learning.effects.candidates import Candidate, Candidates, candidate
from prmkb.learning.effects.learner import FLOOR
from prmkb.learning.effects.likelihoods import likelihood_of
from prmkb.learning.effects.selection import select
from prmkb.learning.structure.observations import Observations
from prmkb.learning.structure.parent_graph import ParentGraph
from prmkb.model.effects import MAX_OWN_ROWS, Input, Link
from prmkb.model.learned_arcs import FixedInput, Parent

MAX_STATES = 20
MAX_CELLS, MAX_ROUTES = 500_000, 2
"""An attribute is a parent while the instances' tables have no more cells than this, and the parents no more
slot chains. Otherwise it is given."""
LEAD, LEAD_SHARE = 3.0, 0.001
"""A table is plainer, so effects must save so many nats, and this share of its log loss."""


@frozen
class Found:
    """The effects that predict a target best."""

    link: Link
    inputs: dict[Candidate, float]
    """Each with its gain. The written and the required parents are not among them."""


def applies(graph: ParentGraph, target: int) -> bool:
    """Say whether a target could add up effects: it is static, and a `?` with few and plain written
    parents."""
    attribute, rows = graph.children[target].attribute, graph.rows[target]
    written = [rows.parents[k] for k in graph.written[target]]
    first, *others = attribute.all_definitions
    return (
        (attribute.static or not graph.schema.is_temporal)
        and first.unknown
        and not others
        and first.per is None
        and len(graph.schema.model.types[attribute.type].labels) <= MAX_STATES
        and not any(parent.function for parent in written)
        and math.prod(map(rows.states_of, written)) <= MAX_OWN_ROWS
        and len({parent.route for parent in written} - {()}) <= MAX_ROUTES
    )


def better_effects(
    graph: ParentGraph,
    target: int,
    data: Observations,
    candidates: Candidates,
    required: Sequence[str],
    most: float,
    table_loss: float,
) -> Found | None:
    """Return the inputs, if they predict the target better than its table, or if some numbers are
    `required`."""
    child, types, reader = graph.children[target], graph.schema.model.types, candidates.reader
    kind = types[child.attribute.type]
    states = reader.states(child.attribute.name, kind.name)
    rows = np.flatnonzero((states >= 0) & data.belong_to(child.node[0], child.classes))
    written = [graph.rows[target].parents[k] for k in graph.written[target]]
    inputs = [Input("given", parent.chain, types[parent.type].labels) for parent in written]
    of_written = [candidate(FixedInput(each), reader.values(each).at(rows)) for each in inputs]
    stated = [each for each in of_written if each]
    offered: list[Candidate] = []
    for each in candidates.read(rows):
        data.check_size(len(rows) * len(offered))
        if each.fixed.input.name not in {other.name for other in inputs}:
            offered.append(each)

    link: Link = "ordinal" if kind.kind != "labels" and len(kind.labels) > 2 else "logistic"
    likelihood = likelihood_of(link, np.eye(len(kind.labels))[states[rows]], FLOOR)
    forced = [each for each in offered if each.fixed.input.name in required]
    selected = select(
        offered,
        [*stated, *forced],
        likelihood,
        most,
        lambda chosen: candidates.pairs([each for each in chosen if each not in stated], rows),
    )
    if not forced and selected.loss > table_loss - max(LEAD, LEAD_SHARE * table_loss):
        return None
    return Found(link, {each: gain for each, gain in selected.gains.items() if each not in stated})


def adopt(graph: ParentGraph, target: int, found: Found) -> tuple[FixedInput, ...]:
    """Make parents of the attributes that are never blank, while the tables stay small. Return the other
    inputs."""
    rows, fixed = graph.rows[target], []
    states = graph.own(target).size
    most = min(MAX_OWN_ROWS, MAX_CELLS / (len(rows.weights) * states))
    paired = {part for each in found.inputs if each.fixed.input.by for part in each.fixed.input.parts}

    def fits(parent: Parent, each: Candidate) -> bool:
        family = [*(rows.parents[k] for k in graph.family(target)), parent]
        is_unset = rows.owners(parent.route)[graph.own(target).codes >= 0] < 0
        return (
            math.prod(map(rows.states_of, family)) <= most
            and len({one.route for one in family} - {()}) <= MAX_ROUTES
            and np.array_equal(each.values.blank, is_unset)
            and graph.is_acyclic_with(target, rows.place[parent])
        )

    for each, gain in sorted(found.inputs.items(), key=lambda item: -item[1]):
        parent, is_plain = each.parent, each.fixed.input.kind == "given" and each.fixed.input not in paired
        if is_plain and parent and parent in rows.place and fits(parent, each):
            graph.assign(target, graph.parents[target] | {rows.place[parent]})
            graph.predictive[target, rows.place[parent]] = gain
        else:
            fixed.append(replace(each.fixed, gain=gain))
    return tuple(fixed)
