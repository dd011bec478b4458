"""The data of a model with numeric attributes, as networks whose likelihoods change with each iteration.

The numeric variables are left out. Those with the same parents become one factor on these,

    f(k) = Π p(y | row k),

and f(k) · d ln Z / df(k) is the posterior of the row. So a step with many sensors costs one factor.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct, dot, factorize_records, offsets
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.sequence_copies import Copier
from prmkb.engine.sequence_numbers import CopiedNumbers
from prmkb.errors import ImpossibleEvidenceError, PrmkbError
from prmkb.graph.factors import Scopes, log
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Subproblem
from prmkb.learning.case_table import CaseTable
from prmkb.learning.data import World
from prmkb.learning.densities.learner import DensityLearner, Sample
from prmkb.learning.sequence_worlds import refuse_faults, ruled_out
from prmkb.model.densities import Components
from prmkb.store.cases.case_rows import Cases, DistinctCases
from prmkb.store.cases.long_tables import Sequences
from prmkb.store.catalog.steps import step_of
from prmkb.store.evidence.measurements import LEAST_LOG
from prmkb.temporal.driver import Request

MAX_NUMBER = 1e100
"""Sums of squares of larger ones could overflow."""
InputsOf = Callable[[int, Ints], Floats]
"""Gives the numbers that the variables at some places read, which are all of one attribute."""


class Source(NamedTuple):
    """A network whose numeric variables have their findings as they are stored."""

    network: GroundNetwork
    inputs: InputsOf
    weights: Floats | None = None
    """How often each component counts, if they are numbered from zero and not all count once."""
    impossible: Callable[[int], ImpossibleEvidenceError] | None = None
    """Gives the error for one of those components."""


class _Block(NamedTuple):
    """The factors that have so many `rows`."""

    rows: int
    samples: list[Sample]
    weights: Floats


class MeasuredWorld(World):
    def __init__(self, pipeline: Pipeline, learner: DensityLearner, number: int, source: Source) -> None:
        self._learner, self._number, self._source = learner, number, source
        network, findings = source.network, source.network.findings
        is_numeric = pipeline.snapshot.catalog.attribute_numeric[
            network.variables.attribute[findings.variable]
        ]
        measured = findings[is_numeric]
        measured = measured[np.argsort(network.sizes[measured.variable], kind="stable")]
        factor, examples = _factors_of(network, measured.variable)
        self._blocks = list(self._blocks_of(measured, factor, examples))
        for sample in (each for block in self._blocks for each in block.samples):
            if (np.abs(np.append(sample.values, sample.inputs)) > MAX_NUMBER).any():
                name = pipeline.snapshot.catalog.table_name(sample.definition)
                hint = "use a larger unit; or if it stands for a blank, name it with --missing."
                raise PrmkbError(f"{name} cannot be learned from a number beyond {MAX_NUMBER:g}", hint=hint)

        self._cells = len(network.tables.probs)
        plain = _with_factors(network.observing(findings[~is_numeric]), examples)
        plain = plain.restricted(plain.relevant(NO_INTS, need_log_z=True))[0]
        self._component = plain.variables.component
        every = range(len(plain.tables.cpt))
        subproblem = Subproblem(
            plain, pipeline.settings, varying=every, wanted=every, runs=pipeline.query.runs
        )
        super().__init__(pipeline, pipeline.prepare(subproblem))
        self.tables = network.tables

    def _blocks_of(self, measured: Findings, factor: Ints, examples: Ints) -> Iterator[_Block]:
        network, weights = self._source.network, self._source.weights
        sizes, attribute = network.sizes[examples], network.variables.attribute[measured.variable]
        for rows in distinct(sizes).tolist():
            first, end = sizes.searchsorted([rows, rows + 1])
            samples = []
            for number in distinct(attribute[network.sizes[measured.variable] == rows]).tolist():
                ours = np.flatnonzero(attribute == number)
                place, own = measured.variable[ours], factor[ours] - first
                samples.append(
                    Sample(
                        definition=int(network.tables.definition[network.table[place[0]]]),
                        values=measured.measurements[ours],
                        inputs=self._source.inputs(number, place),
                        factor=own,
                        is_in_order=np.array_equal(own, np.arange(end - first)),
                    )
                )
            component = network.variables.component[examples[first:end]]
            yield _Block(rows, samples, np.ones(end - first) if weights is None else weights[component])

    @property
    def definitions(self) -> Ints:
        measured = [sample.definition for block in self._blocks for sample in block.samples]
        return np.append(super().definitions, np.array(measured, np.int64))

    def expect(self, probs: Floats) -> tuple[float, Floats]:
        log_likelihood, logs, floored = 0.0, [], []
        for block in self._blocks:
            own = self._log_factors(block)
            peaks = own.max(axis=1)
            log_likelihood += dot(peaks, block.weights)
            logs.append(np.subtract(own, peaks[:, None], out=own))
            floored.append(own.clip(min=LEAST_LOG).ravel())
        all_logs = np.concatenate([log(probs), *floored])
        solution = self._run(np.concatenate([probs, np.exp(all_logs[len(probs) :])]))
        counts = (
            np.exp(solution.gradients[: len(all_logs)] + all_logs) if len(solution.gradients) else 0 * probs
        )
        noted, start = list[tuple[Sample, Floats]](), self._cells
        for block, own, used in zip(self._blocks, logs, floored, strict=True):
            posteriors, start = counts[start : start + own.size], start + own.size
            # A row that is certain for other reasons may have been given more than its density.
            log_likelihood += dot(posteriors, own.ravel() - used)
            noted += zip(block.samples, repeat(posteriors.reshape(own.shape)))
        self._learner.note(self._number, noted)
        return log_likelihood + self._log_z(solution), counts[: self._cells]

    def _log_factors(self, block: _Block) -> Floats:
        """Return ln f, as [factor, row]."""
        logs = np.zeros((len(block.weights), block.rows))
        for sample in block.samples:
            components = Components.of(self._learner.current[sample.definition], sample.inputs)
            own = components.log_densities(sample.values)
            if sample.is_in_order:
                logs += own
            else:
                logs += np.column_stack([np.bincount(sample.factor, each, len(logs)) for each in own.T])
        return logs

    def _run(self, probs: Floats) -> Solution:
        weights, impossible = self._source.weights, self._source.impossible
        if weights is None:
            solution = self._plan.run(probs, again=True)
        else:
            solution = self._plan.counted().compiled.run(probs, Weights(others=weights[self._component]))
        if solution.impossible and impossible:
            raise impossible(int(solution.log_z_by(self._component, self._component.max() + 1).argmin()))
        if solution.impossible:
            raise self._impossible(solution)
        return solution

    def _log_z(self, solution: Solution) -> float:
        if (weights := self._source.weights) is None:
            return solution.log_z
        return dot(solution.log_z_by(self._component, len(weights)), weights)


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
    wider.arcs.conversion[len(network.arcs.child) :] = np.append(arcs.conversion, np.full(len(alone), -1))[
        order
    ]
    return wider


def measured_worlds(
    pipeline: Pipeline, learner: DensityLearner, tables: Sequence[CaseTable], long: Sequence[Sequences]
) -> Iterator[World]:
    """Yield the tables of cases and the `long` ones, or else the stored evidence, a chunk at a time."""
    sources = [_of_cases(pipeline, table) for table in tables] + [
        _of_sequences(pipeline, each) for each in long
    ]
    numbers = count()
    for chunks in sources or [_stored(pipeline)]:
        for source in chunks:
            if len(source.network.findings):
                yield MeasuredWorld(pipeline, learner, next(numbers), source)


def _stored(pipeline: Pipeline) -> Iterator[Source]:
    measurements = pipeline.measurements()

    def inputs(network: GroundNetwork, attribute: int, places: Ints) -> Floats:
        return measurements.inputs(attribute, network.variables[places]).values

    return (Source(network, partial(inputs, network)) for network in pipeline.networks())


def _of_cases(pipeline: Pipeline, table: CaseTable) -> Iterator[Source]:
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

    def impossible(case: int) -> ImpossibleEvidenceError:
        hint = "EM keeps a table's zeros: correct the row, or write a small probability for the zero."
        return ImpossibleEvidenceError(
            "the tables rule out this row", cases.place(rows.first_row[case]), hint
        )

    return Source(copies.observing(Findings.joined(parts).sorted()), inputs, rows.rows, impossible)


def _of_sequences(pipeline: Pipeline, sequences: Sequences) -> Iterator[Source]:
    """Yield the unrolled copies for runs of ids."""
    copier, budget = Copier(pipeline, sequences, NO_INTS), pipeline.settings.budget
    steps = np.ones(len(sequences), np.int64)
    np.maximum.at(steps, sequences.sequence, sequences.step + 1)
    run = offsets(steps * int(pipeline.snapshot.components[1].max()))[:-1] // budget.chunk_variables
    for chosen in np.split(np.arange(len(sequences)), np.flatnonzero(np.diff(run)) + 1):
        yield _unrolled(pipeline, copier, sequences, chosen)


def _unrolled(pipeline: Pipeline, copier: Copier, sequences: Sequences, chosen: Ints) -> Source:
    copies = copier.of(chosen)
    refuse_faults(sequences, chosen)
    findings = sequences.findings(copies.cells, copies.keys)
    ends = copies.latest(findings)
    last = int(ends.max())
    (dynamic,) = copies.subproblem(pipeline, findings, Request(NO_INTS, NO_INTS, last, last), ends).networks
    network, numbers = dynamic.unroll(0, last)[0], CopiedNumbers(pipeline, copies, findings)

    def inputs(attribute: int, places: Ints) -> Floats:
        return numbers.inputs(attribute, network.variables.variable[places])

    return Source(network, inputs, impossible=lambda copy: ruled_out(sequences, chosen[copy]))
