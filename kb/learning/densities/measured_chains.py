"""Sequences of measurements as chains, whose steps are never unrolled.

The measurements are taken out of the evidence, and their parents are put in the interface. The factors of
`blocks.py` then weigh each step's message, and the steps share their matrices as they would without them.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    distinct,
    factorize_records,
    number_pairs,
    offsets,
    pack_pairs,
    places,
    ranges,
    rows_alike,
)
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.graph.findings import Findings
from prmkb.graph.network import Arcs
from prmkb.inference.subproblem import Refused
from prmkb.learning.data import RuledOut, World
from prmkb.learning.densities.blocks import Block, InputsOf, Measured
from prmkb.learning.densities.learner import DensityLearner
from prmkb.store.catalog.steps import step_of, variable_of
from prmkb.temporal.choice import TemporalSubproblem, components_for_chains
from prmkb.temporal.cohorts import Cohorts
from prmkb.temporal.driver import Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.history import History
from prmkb.temporal.plates.chain_filter import ChainFilter, Emissions
from prmkb.temporal.plates.plate import Plate
from prmkb.temporal.template import Template
from prmkb.temporal.timeline import Timeline


class Chained(NamedTuple):
    """A plan that takes some components through time as chains, and the measurements that it lacks."""

    plan: Plan
    filters: list[ChainFilter]
    components: Ints
    measured: Findings
    inputs: InputsOf
    """The variables are given to it by their keys."""
    ruled_out: RuledOut | None = None


class _Sensors(NamedTuple):
    """The factors on one set of parents, with one for each point of a plate's `Emissions`."""

    block: Block
    row: Ints | None
    """For each cell of the interface, the row that applies. It is None if they are the same."""


def chained(pipeline: Pipeline, dynamic: DynamicNetwork, last: int, inputs: InputsOf) -> Chained | None:
    """Plan those components of a network that can go as chains up to a step, and cost less so."""
    if not len(template := _fit_for_chains(dynamic.template)):
        return None
    dynamic = dynamic.about(template)
    findings = dynamic.history.findings(0, last)
    is_numeric = _are_numeric(template)[template.network.places(variable_of(findings.variable))]
    measured = findings[is_numeric]
    findings = _open_parents(template, measured).overridden_by(findings[~is_numeric])
    dynamic = replace(dynamic, history=History.of(template, findings, dynamic.history.actions(0, last)))
    request = Request(NO_INTS, NO_INTS, last, last, gradients=True)
    subproblem = TemporalSubproblem([dynamic], request, pipeline.settings, runs=pipeline.query.runs)
    if not len(components := components_for_chains(subproblem)):
        return None
    subproblem.networks = [dynamic.about(_only(template, components))]
    try:
        plan = pipeline.prepare(subproblem)
    except Refused:
        return None
    assert isinstance(plan.compiled, Timeline)
    filters = [chosen for _, chosen in plan.compiled.filters if isinstance(chosen, ChainFilter)]
    if len(filters) < len(plan.compiled.filters):
        return None
    return Chained(plan, filters, components, measured, inputs)


def _are_numeric(template: Template) -> Bools:
    return template.catalog.attribute_numeric[template.network.variables.attribute]


def _only(template: Template, components: Ints) -> Template:
    return template.subset(among(template.network.variables.component, components))


def _fit_for_chains(template: Template) -> Template:
    """Put the parents of the numeric variables in the interface. Keep the small components in which each of
    those variables reads something of its own step, and nothing of the step before."""
    network, is_numeric = template.network, _are_numeric(template)
    arcs = network.arcs[is_numeric[network.arcs.child]]
    template = replace(template, lasting=template.lasting | network.mark(arcs.parent))
    cohorts = Cohorts.of(template)
    is_unfit = is_numeric & ~network.mark(arcs.child[~template.static[arcs.parent]])
    is_out_of_reach = template.catalog.chain_previous[arcs.chain] | ~template.interface[arcs.parent]
    is_unfit |= network.mark(arcs.child[is_out_of_reach])
    is_unfit |= ~cohorts.small[cohorts.of_variable]
    return _only(template, np.setdiff1d(template.components, network.variables.component[is_unfit]))


def _open_parents(template: Template, measured: Findings) -> Findings:
    """Return a finding that allows every state on each parent of a measurement, so that its table counts."""
    network, numeric = template.network, np.flatnonzero(_are_numeric(template))
    arcs = network.arcs_into(numeric)
    kind, first = factorize_records(offsets(np.bincount(arcs.child, minlength=len(numeric))), arcs.parent)
    kind = kind[places(network.variables.variable[numeric], variable_of(measured.variable))]
    step = step_of(measured.variable)
    examples = number_pairs(kind, step)[1]
    arcs, step = network.arcs_into(numeric[first[kind[examples]]]), step[examples]
    keys = distinct(template.keys(arcs.parent, step[arcs.child]))
    sizes = network.sizes[network.places(variable_of(keys))]
    return Findings(keys.repeat(sizes), ranges(0, sizes), np.ones(sizes.sum()))


class MeasuredChains(World):
    """Chains that measurements weigh. They note the posteriors of those under their `number`."""

    def __init__(self, pipeline: Pipeline, learner: DensityLearner, number: int, source: Chained) -> None:
        super().__init__(pipeline, source.plan, source.ruled_out)
        self._learner, self._number = learner, number
        self._plates = [(each, list(_sensors_of(each, source))) for each in source.filters]

    @property
    def definitions(self) -> Ints:
        measured = [each.block.definitions for _, sensors in self._plates for each in sensors]
        return np.concatenate([super().definitions, *measured])

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        log_scale, noted = 0.0, []
        for chains, sensors in self._plates:
            if sensors:
                log_scale += chains.emissions.fill(reduce(np.add, map(self._logs, sensors)))
        log_likelihood, counts = super().expect(probs)
        for chains, sensors in self._plates:
            by_cell = chains.emissions.posteriors
            for block, row in sensors:
                noted.append((block, by_cell if row is None else by_cell @ np.eye(block.rows)[row]))
        self._learner.note(self._number, noted)
        return log_likelihood + log_scale, counts

    def _logs(self, sensors: _Sensors) -> Floats:
        logs = sensors.block.logs(self._learner.current)
        return logs if sensors.row is None else logs.take(sensors.row, axis=1)


def _sensors_of(chains: ChainFilter, source: Chained) -> Iterator[_Sensors]:
    """Give a plate a point for each member and step with a measurement, and yield the factors there."""
    plate, network = chains.plate, chains.plate.example.network
    place = plate.template.network.places(variable_of(source.measured.variable))
    measured = source.measured
    if place.min(initial=0) < 0:
        measured, place = measured[place >= 0], place[place >= 0]
    member, local, step = plate.member.take(place), plate.local.take(place), step_of(measured.variable)
    point, first = number_pairs(member, step)
    chains.emissions = Emissions(member[first], step[first])
    kind, _ = factorize_records(network.arc_bounds, network.arcs.parent, network.arcs.conversion)
    order = np.argsort(pack_pairs(local, point), kind="stable")
    for ours in rows_alike(order, kind[local]):
        attribute = network.variables.attribute[local[ours]]
        columns = Measured(measured.variable[ours], attribute, measured.measurements[ours])
        block = Block.of(plate.template.catalog, columns, point[ours], len(first), source.inputs)
        row = _rows_of(plate, network.arcs_into(local[ours[:1]]))
        yield _Sensors(block, None if np.array_equal(row, np.arange(block.rows)) else row)


def _rows_of(plate: Plate, arcs: Arcs) -> Ints:
    """Return the row that applies in each cell of the interface, given the arcs from local variables."""
    cells, row = np.arange(plate.cells), np.zeros(plate.cells, np.int64)
    for parent, conversion in zip(arcs.parent.tolist(), arcs.conversion.tolist(), strict=True):
        states = int(plate.example.sizes[parent])
        state = cells // plate.strides[parent] % states
        if conversion >= 0:
            converted, states = plate.example.catalog.conversions[conversion]
            state = converted[state]
        row = row * states + state
    return row
