"""The likelihood columns of staged tables, as arrays."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, distinct
from prmkb.errors import MAX_LISTED, refuse
from prmkb.model.types import state_of
from prmkb.store.file.database import statement
from prmkb.store.tables import likelihoods
from prmkb.store.tables.staging import Staging

SLAB_CELLS = 500_000


class Weighed(NamedTuple):
    """Some rows of one table, with their likelihoods for one attribute of one type."""

    source: int
    row: Ints
    variable: Ints
    step: Ints
    attribute: Ints
    likelihoods: Floats
    """With a column for each state."""


def weighed_rows(staging: Staging) -> Iterator[Weighed]:
    """Read the likelihood columns of the located rows, and refuse those that make no finding."""
    types = np.unique(staging.catalog.attribute_type, return_inverse=True)[1]
    for source, name, own, positions, states, last in staging.database.run("load/likelihood_columns"):
        cells = ", ".join(f"as_likelihood(cells[{position}]) AS l{position}" for position in positions)
        select = f"WITH weighed AS (SELECT *, {cells} FROM located) {statement('load/cell_likelihoods')}"
        slab = max(SLAB_CELLS // len(positions), 1)
        for first in range(0, last + 1, slab):
            row, variable, step, attribute, stated, *columns = staging.database.arrays(
                select, source=source, name=name, own=own, first=first, last=first + slab - 1
            ).values()
            numbers = np.column_stack(columns)
            given = likelihoods.filled(numbers)
            for ours in (given & (types[attribute] == kind) for kind in distinct(types[attribute[given]])):
                rows = Weighed(source, row[ours], variable[ours], step[ours], attribute[ours], numbers[ours])
                yield _checked(staging, rows, name, states, stated[ours])


def _checked(staging: Staging, rows: Weighed, name: str, states: list[str], stated: Bools) -> Weighed:
    """Put the columns in state order. Those for the states of another subclass's type must be blank."""
    kind, used = staging.catalog.type_of(rows.attribute[0]), likelihoods.filled(rows.likelihoods.T)
    named = {k: text for k, text in enumerate(states) if used[k] or state_of(kind, text) is not None}
    header = staging.place(rows.source, 0)
    numbers = rows.likelihoods[:, likelihoods.in_state_order(kind, name, named, header)]
    faults, problems = likelihoods.faults(numbers, stated), likelihoods.problems(name, kind.labels)
    refuse(
        replace(problems[faults[k]], place=staging.place(rows.source, int(rows.row[k])))
        for k in np.flatnonzero(faults >= 0)[: MAX_LISTED + 1]
    )
    return rows._replace(likelihoods=numbers)
