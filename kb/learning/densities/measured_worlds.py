"""The data of a model with numeric attributes, as networks whose likelihoods change with each iteration.

The numeric variables are left out, and the factors of `blocks.py` take their place. What cannot go through
time as chains (`measured_chains.py`) is unrolled.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Ints,
    among,
    distinct,
    dot,
    factorize_records,
    offsets,
    rows_alike,
)
from prmkb.engine.horizon import Horizon
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.sequence_numbers import CopiedNumbers
from prmkb.errors import ImpossibleEvidenceError
from prmkb.graph.factors import Scopes, log
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Subproblem
from prmkb.learning.case_table import CaseTable
from prmkb.learning.data import World, impossible_row
from prmkb.learning.densities.blocks import Block, InputsOf, Measured
from prmkb.learning.densities.learner import DensityLearner
from prmkb.learning.densities.measured_chains import Chained, MeasuredChains, chained
from prmkb.learning.sequence_worlds import CopiedRun, SequenceRuns, ruled_out
from prmkb.store.cases.case_rows import Cases, DistinctCases
from prmkb.store.cases.long_tables import Sequences
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.store.evidence.measurements import LEAST_LOG


class Source(NamedTuple):
    """A network whose numeric variables have their findings as they are stored."""

    network: GroundNetwork
    inputs: InputsOf
    """The variables are given to it by their places in the network."""
    weights: Floats | None = None
    """How often each component counts, if they are numbered from zero and not all count once."""
    ruled_out: Callable[[Ints, Solution], ImpossibleEvidenceError] | None = None
    """Does as `RuledOut`, given the component of each owner of a scale."""


class MeasuredWorld(World):
    """A network with factors in place of its measurements. It notes their posteriors under its `number`."""

    def __init__(self, pipeline: Pipeline, learner: DensityLearner, number: int, source: Source) -> None:
        self._learner, self._number, self._weights = learner, number, source.weights
        catalog, network, findings = pipeline.snapshot.catalog, source.network, source.network.findings
        is_numeric = catalog.attribute_numeric[network.variables.attribute[findings.variable]]
        self._blocks, examples = list[tuple[Block, Floats]](), [NO_INTS]
        for ours in rows_alike(np.flatnonzero(is_numeric), network.sizes[findings.variable]):
            place = findings.variable[ours]
            factor, example = _factors_of(network, place)
            measured = Measured(place, network.variables.attribute[place], findings.measurements[ours])
            component = network.variables.component[example]
            weights = np.ones(len(example)) if source.weights is None else source.weights[component]
            self._blocks.append((Block.of(catalog, measured, factor, len(example), source.inputs), weights))
            examples.append(example)

        plain = _with_factors(network.observing(findings[~is_numeric]), np.concatenate(examples))
        plain = plain.restricted(plain.relevant(NO_INTS, need_log_z=True))[0]
        self._component = plain.variables.component
        every = range(len(plain.tables.cpt))
        subproblem = Subproblem(
            plain, pipeline.settings, varying=every, wanted=every, runs=pipeline.query.runs
        )
        error = partial(source.ruled_out, self._component) if source.ruled_out else None
        super().__init__(pipeline, pipeline.prepare(subproblem), error)
        self.tables = network.tables

    @property
    def definitions(self) -> Ints:
        return np.concatenate([super().definitions, *(block.definitions for block, _ in self._blocks)])

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        log_likelihood, logs, floored = 0.0, [], []
        for block, weights in self._blocks:
            own = block.logs(self._learner.current)
            peaks = own.max(axis=1)
            log_likelihood += dot(peaks, weights)
            logs.append(np.subtract(own, peaks[:, None], out=own))
            floored.append(own.clip(min=LEAST_LOG).ravel())
        all_logs = np.concatenate([log(probs), *floored])
        log_z, gradients = self._run(np.concatenate([probs, np.exp(all_logs[len(probs) :])]))
        counts = np.exp(gradients[: len(all_logs)] + all_logs) if len(gradients) else np.zeros(len(probs))
        noted, start = [], len(probs)
        for (block, _), own, used in zip(self._blocks, logs, floored, strict=True):
            posteriors, start = counts[start : start + own.size], start + own.size
            # A row that is certain for other reasons may have been given more than its density.
            log_likelihood += dot(posteriors, own.ravel() - used)
            noted.append((block, posteriors.reshape(own.shape)))
        self._learner.note(self._number, noted)
        return log_likelihood + log_z, counts[: len(probs)]

    def _run(self, probs: Floats) -> tuple[float, Floats]:
        """Return ln Z with each component at its weight, and ln of the derivatives of that."""
        if (weights := self._weights) is None:
            solution = self._possible(self._plan.run(probs, again=True))
            return solution.log_z, solution.gradients
        compiled = self._plan.counted().compiled
        solution = self._possible(compiled.run(probs, Weights(others=weights[self._component])))
        return dot(solution.log_z_by(self._component, len(weights)), weights), solution.gradients


def _factors_of(network: GroundNetwork, places: Ints) -> tuple[Ints, Ints]:
    """Return the factor of each of some numeric variables, and a variable of each factor, in their order."""
    arcs = network.arcs_into(places)
    counts = np.bincount(arcs.child, minlength=len(places))
    kind = factorize_records(offsets(counts), arcs.parent, arcs.conversion)[0]
    kind[counts == 0] = len(places) + np.flatnonzero(counts == 0)  # which may be of different cases
    _, first, factor = np.unique(kind, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return np.argsort(order)[factor], places[first[order]]


def _with_factors(network: GroundNetwork, examples: Ints) -> GroundNetwork:
    """Add a factor of ones on the parents of each of some variables. One without parents is its own scope."""
    arcs, alone = network.arcs_into(examples), np.flatnonzero(np.diff(network.arc_bounds)[examples] == 0)
    owner = np.append(arcs.child, alone)
    order = np.argsort(owner, kind="stable")
    scopes = Scopes.of(len(examples), owner[order], np.append(arcs.parent, examples[alone])[order])
    bounds = offsets(network.sizes[examples])
    wider = network.with_factors(scopes, np.arange(len(examples)), bounds, np.ones(bounds[-1]))
    conversions = np.append(arcs.conversion, np.full(len(alone), -1))
    wider.arcs.conversion[len(network.arcs.child) :] = conversions[order]
    return wider


def measured_worlds(
    pipeline: Pipeline, learner: DensityLearner, tables: Sequence[CaseTable], long: Sequence[Sequences]
) -> Iterator[World]:
    """Yield the tables of cases and the `long` ones, or else the stored evidence, a chunk at a time."""
    parts = [_of_cases(pipeline, table) for table in tables]
    parts += [_of_sequences(pipeline, each) for each in long]
    for number, source in enumerate(chain(*parts) if parts else _stored(pipeline)):
        if isinstance(source, Chained):
            yield MeasuredChains(pipeline, learner, number, source)
        elif len(source.network.findings):
            yield MeasuredWorld(pipeline, learner, number, source)


def _stored(pipeline: Pipeline) -> Iterator[Source | Chained]:
    measurements, timeframe, snapshot = pipeline.measurements(), pipeline.timeframe, pipeline.snapshot

    def inputs(network: GroundNetwork, attribute: int, places: Ints) -> Floats:
        return measurements.inputs(attribute, network.variables[places]).values

    def inputs_by_key(network: GroundNetwork, attribute: int, keys: Ints) -> Floats:
        variables = network.variables[network.places(variable_of(keys))]
        return measurements.inputs(attribute, replace(variables, variable=keys)).values

    left = snapshot.components[0]
    if isinstance(timeframe, Horizon):
        for components in snapshot.chunks(
            timeframe.chunk_variables(pipeline.settings.budget.chunk_variables)
        ):
            (dynamic,) = timeframe.reader.of(components, STATIC, None)
            by_key = partial(inputs_by_key, dynamic.template.network)
            if found := chained(pipeline, dynamic, timeframe.last_step, by_key):
                left = left[~among(left, found.components)]
                yield found
    if len(left):
        yield from (Source(network, partial(inputs, network)) for network in pipeline.networks(left))


def _of_cases(pipeline: Pipeline, table: CaseTable) -> Iterator[Source | Chained]:
    """Yield a copy of the network for each distinct row."""
    cases = table.cases
    assert cases.measured
    cases.measured.measurements = pipeline.measurements()  # a search may have changed the model
    last = max(int(step_of(cases.keys).max()), 0)
    network = pipeline.timeframe.network(distinct(cases.variables.component), last, keep=False)
    network = network.observing(NO_FINDINGS)
    network, _ = network.restricted(network.relevant(network.places(cases.keys), need_log_z=True))
    step = max(pipeline.settings.budget.chunk_variables // len(network), 1)
    for rows in table:
        for first in range(0, len(rows.rows), step):
            yield _copied(cases, network, rows[first : first + step])


def _copied(cases: Cases, network: GroundNetwork, rows: DistinctCases) -> Source:
    measured, size, parts = cases.measured, len(network), []
    assert measured
    for subject, place in enumerate(network.places(cases.keys).tolist()):
        if subject in measured.numeric:
            case = np.flatnonzero(~np.isnan(values := measured.values(rows.likelihoods, subject)))
            parts.append(Findings(case * size + place, np.zeros_like(case), np.ones(len(case)), values[case]))
        else:
            likelihoods = cases.likelihood_rows(rows, [subject]).T
            case, state = np.nonzero(likelihoods * (likelihoods != 1).any(axis=1, keepdims=True))
            parts.append(Findings(case * size + place, state, likelihoods[case, state]))
    copies = network.repeated(len(rows.rows))
    copies.variables.component = np.arange(len(rows.rows)).repeat(size)

    def inputs(attribute: int, places: Ints) -> Floats:
        case, place = np.divmod(places, size)
        found = np.zeros((len(places), len(measured.measurements.densities[attribute].numbers)))
        for own in distinct(place).tolist():
            ours = place == own
            found[ours] = measured.inputs(rows.likelihoods[case[ours]], network.variables[own : own + 1])
        return found

    def impossible(case: Ints, solution: Solution) -> ImpossibleEvidenceError:
        return impossible_row(cases, rows.first_row[solution.log_z_by(case, len(rows.rows)).argmin()])

    return Source(copies.observing(Findings.joined(parts).sorted()), inputs, rows.rows, impossible)


def _of_sequences(pipeline: Pipeline, sequences: Sequences) -> Iterator[Source | Chained]:
    """Yield the copies for runs of ids: long runs if they go as chains, and else unrolled."""
    runs = SequenceRuns(pipeline, sequences)
    for wide in runs.for_plates():
        copies, findings, subproblem = run = runs.copied(wide)
        numbers = CopiedNumbers(pipeline, copies, findings)
        found = chained(pipeline, subproblem.networks[0], subproblem.request.horizon, numbers.inputs)
        if found and len(found.components) == len(wide):
            yield found._replace(ruled_out=partial(ruled_out, sequences, wide, np.arange(len(wide))))
            continue
        for chosen in runs.for_windows(wide):
            own = run if len(chosen) == len(wide) else runs.copied(chosen)
            yield _unrolled(pipeline, own)._replace(ruled_out=partial(ruled_out, sequences, chosen))


def _unrolled(pipeline: Pipeline, run: CopiedRun) -> Source:
    (dynamic,), numbers = run.subproblem.networks, CopiedNumbers(pipeline, run.copies, run.findings)
    network = dynamic.unroll(0, run.subproblem.request.horizon)[0]

    def inputs(attribute: int, places: Ints) -> Floats:
        return numbers.inputs(attribute, network.variables.variable[places])

    return Source(network, inputs)
