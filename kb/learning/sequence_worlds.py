"""A long table as data for `fit`: each id is a world of its own, with just the findings of its rows."""

from collections.abc import Iterator

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.engine.horizon import PLATE_STEPS
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.engine.sequence_copies import Copier, prepare_copies
from prmkb.errors import MAX_LISTED, ImpossibleEvidenceError, InputProblem, PrmkbError, refuse
from prmkb.inference.problem import Solution
from prmkb.learning.data import World
from prmkb.store.cases.long_tables import Sequences
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.temporal.choice import TemporalSubproblem, components_for_chains
from prmkb.temporal.driver import Request


class _Worlds(World):
    """A run of the sequences."""

    def __init__(self, pipeline: Pipeline, plan: Plan, sequences: Sequences, chosen: Ints) -> None:
        super().__init__(pipeline, plan)
        self._sequences, self._chosen = sequences, chosen

    def _impossible(self, solution: Solution) -> ImpossibleEvidenceError:
        count, sequences = len(self._chosen), self._sequences
        return ruled_out(sequences, self._chosen[solution.log_z_by(np.arange(count), count).argmin()])


def ruled_out(sequences: Sequences, sequence: int) -> ImpossibleEvidenceError:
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


def worlds_of(pipeline: Pipeline, sequences: Sequences) -> Iterator[World]:
    """Yield the sequences a run at a time: long runs if they go as plates, and else those that fit a
    window."""
    copier = Copier(pipeline, sequences, NO_INTS)
    steps = int(sequences.step.max(initial=0)) + 1
    static, variables = pipeline.settings.budget.chunk_variables, int(pipeline.snapshot.components[1].max())
    in_window = static // (steps * variables) + 1

    def subproblem_of(chosen: Ints) -> TemporalSubproblem:
        copies = copier.of(chosen)
        refuse_faults(sequences, chosen)
        findings = sequences.findings(copies.cells, copies.keys)
        ends = copies.latest(findings)
        last = int(ends.max())
        return copies.subproblem(
            pipeline, findings, Request(NO_INTS, NO_INTS, last, last, gradients=True), ends
        )

    for wide in _runs(np.arange(len(sequences)), min(PLATE_STEPS * in_window, static // variables + 1)):
        subproblem = subproblem_of(wide)
        if len(wide) <= in_window or len(components_for_chains(subproblem)) == len(wide):
            yield _Worlds(pipeline, prepare_copies(pipeline, subproblem), sequences, wide)
            continue
        for chosen in _runs(wide, in_window):
            yield _Worlds(pipeline, prepare_copies(pipeline, subproblem_of(chosen)), sequences, chosen)


def _runs(chosen: Ints, length: int) -> list[Ints]:
    return [chosen[first : first + length] for first in range(0, len(chosen), length)]


def refuse_faults(sequences: Sequences, chosen: Ints) -> None:
    faulty = chosen[np.not_equal(sequences.errors[chosen], np.array(None))]
    refuse(
        InputProblem(
            f"the rows of {sequences.ids[each]!r} cannot be learned from: {sequences.errors[each]}",
            sequences.place(sequences.first_row[each]),
        )
        for each in faulty[: MAX_LISTED + 1]
    )
