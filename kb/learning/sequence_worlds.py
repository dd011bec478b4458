"""A long table as data for `fit`: each id is a world of its own, with just the findings of its rows."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.engine.horizon import PLATE_STEPS
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.sequence_copies import Copier, Copies, prepare_copies
from prmkb.errors import MAX_LISTED, ImpossibleEvidenceError, InputProblem, PrmkbError, refuse
from prmkb.graph.findings import Findings
from prmkb.inference.problem import Solution
from prmkb.learning.data import World
from prmkb.store.cases.long_tables import Sequences
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.temporal.choice import TemporalSubproblem, components_for_chains
from prmkb.temporal.driver import Request


def ruled_out(sequences: Sequences, chosen: Ints, copy: Ints, solution: Solution) -> ImpossibleEvidenceError:
    """Return the error for one of the `chosen` sequences. `copy` says which owns each scale of a solution."""
    sequence = chosen[solution.log_z_by(copy, len(chosen)).argmin()]
    return ImpossibleEvidenceError(
        f"the tables rule out the rows of {sequences.ids[sequence]!r}",
        sequences.place(sequences.first_row[sequence]),
        "EM keeps a table's zeros: correct the rows, or write a small probability for the zero.",
    )


def read_sequences(snapshot: Snapshot, table: NamedTable, cls: str, is_plain_fit: bool) -> Sequences:
    """Read a long table about a class, or refuse what cannot be learned from one."""
    catalog = snapshot.catalog
    if not is_plain_fit or catalog.attribute_undirected.any() or catalog.attribute_decision.any():
        raise PrmkbError(
            "a table with id and time is learned from without --weight, --structure, factors and decisions",
            table.place,
            "observe it and fit to the stored evidence, or give each case a row with columns such as loud@3.",
        )
    sequences = Sequences(snapshot, table, cls)
    is_new = (sequences.instance < 0) & (not sequences.example.is_plain)
    if catalog.learns_own_tables and is_new.any():
        raise PrmkbError(
            f"there is no instance {sequences.ids[is_new.argmax()]!r} to keep its own tables",
            sequences.place(sequences.first_row[is_new.argmax()]),
            "load it first; a table with just an id will do.",
        )
    return sequences


class CopiedRun(NamedTuple):
    """The copies of a run of sequences with the findings of their rows, and the request for an E-step."""

    copies: Copies
    findings: Findings
    subproblem: TemporalSubproblem


class SequenceRuns:
    """Cuts a long table into runs of sequences: long ones for plates, and ones that fit a window."""

    def __init__(self, pipeline: Pipeline, sequences: Sequences) -> None:
        self._pipeline, self._sequences = pipeline, sequences
        self._copier = Copier(pipeline, sequences, NO_INTS)
        self._steps = max(int(sequences.step.max(initial=0)), 0) + 1
        self._variables = int(pipeline.snapshot.components[1].max())

    def for_plates(self) -> list[Ints]:
        return self._runs(np.arange(len(self._sequences)), max(self._steps / PLATE_STEPS, 1))

    def for_windows(self, chosen: Ints) -> list[Ints]:
        return self._runs(chosen, self._steps)

    def _runs(self, chosen: Ints, steps: float) -> list[Ints]:
        length = int(self._pipeline.settings.budget.chunk_variables // (steps * self._variables)) + 1
        return [chosen[first : first + length] for first in range(0, len(chosen), length)]

    def copied(self, chosen: Ints) -> CopiedRun:
        sequences, copies = self._sequences, self._copier.of(chosen)
        faulty = chosen[np.not_equal(sequences.errors[chosen], np.array(None))]
        refuse(
            InputProblem(
                f"the rows of {sequences.ids[each]!r} cannot be learned from: {sequences.errors[each]}",
                sequences.place(sequences.first_row[each]),
            )
            for each in faulty[: MAX_LISTED + 1]
        )
        findings = sequences.findings(copies.cells, copies.keys)
        ends = copies.latest(findings)
        request = Request(NO_INTS, NO_INTS, int(ends.max()), int(ends.max()), gradients=True)
        return CopiedRun(copies, findings, copies.subproblem(self._pipeline, findings, request, ends))


def worlds_of(pipeline: Pipeline, sequences: Sequences) -> Iterator[World]:
    """Yield the sequences a run at a time: long runs if they go as plates, and else those that fit a
    window."""
    runs = SequenceRuns(pipeline, sequences)

    def world(chosen: Ints, subproblem: TemporalSubproblem) -> World:
        error = partial(ruled_out, sequences, chosen, np.arange(len(chosen)))
        return World(pipeline, prepare_copies(pipeline, subproblem), error)

    for wide in runs.for_plates():
        subproblem, narrow = runs.copied(wide).subproblem, runs.for_windows(wide)
        if len(narrow) == 1 or len(components_for_chains(subproblem)) == len(wide):
            yield world(wide, subproblem)
        else:
            yield from (world(chosen, runs.copied(chosen).subproblem) for chosen in narrow)
