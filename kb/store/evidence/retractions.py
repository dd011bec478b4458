"""The variables whose findings are to be taken back, or left out of one call."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.catalog.names import find_variables, steps_named
from prmkb.store.catalog.steps import STATIC, at_step
from prmkb.store.evidence.stated_findings import stage_findings
from prmkb.store.file.database import Database
from prmkb.store.tables.inputs import NamedTable, no_name_or_path


class NamesOrIds(NamedTuple):
    """A table that lists names if it has a column `target` and no `id`, as `check` writes it.

    Otherwise it is a table of instances, and must be named for their class.
    """

    table: NamedTable


Retraction = str | NamedTable | NamesOrIds
"""The name of some variables, or a table."""


def read_retractions(
    database: Database, catalog: Catalog, clock: Clock, targets: Iterable[Retraction]
) -> Ints:
    """Return the keys of the variables that names and tables stand for. No time means all steps."""
    names: list[str] = []
    tables: list[NamedTable] = []
    for target in targets:
        if isinstance(target, str):
            names.append(target)
        elif isinstance(target, NamedTable):
            tables.append(target)
        elif (listed := _listed_names(database, target.table)) is not None:
            names += listed
        elif isinstance(target.table.source, Path):
            tables.append(target.table)
        else:
            raise no_name_or_path(target.table.source)
    variable, step = NO_INTS, NO_INTS
    if tables:
        stage_findings(database, catalog, clock, tables, ids_suffice=True)
        variable, step = database.columns("load/retracted_cells").values()
    if names:
        found = find_variables(database, catalog, names)
        is_static = catalog.attribute_static[found.variables.attribute]
        named_step = steps_named(database, catalog, clock, names)[found.name]
        variable = np.append(variable, found.variables.variable)
        step = np.append(step, np.where(is_static, STATIC, named_step))
    keys = at_step(variable, step)
    if catalog.temporal and (step == STATIC).any():
        always = database.columns("load/observed_steps", wanted={"variable": variable[step == STATIC]})
        keys = np.append(keys, at_step(**always))
    return keys


def _listed_names(database: Database, table: NamedTable) -> list[str] | None:
    """Return the names in the column `target`, or None if the table is no such list."""
    with table.open(database, lambda name: name.casefold() in ("id", "target")) as rows:
        names = [name.casefold() for name in rows.names]
        if "id" in names or "target" not in names:
            return None
        cells = database.execute(f"SELECT c{names.index('target')} FROM ({rows.relation})")
    return [name for (name,) in cells if name]
