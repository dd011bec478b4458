"""The variables whose findings are to be taken back, or left out of one call."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, marks, owners, ranges
from prmkb.errors import PrmkbError
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import WHOLE_STEP, Clock, Times
from prmkb.store.catalog.names import find_variables, split_time, times_written
from prmkb.store.catalog.steps import FOREVER, STATIC, at_step
from prmkb.store.evidence.stated_findings import stage_findings
from prmkb.store.evidence.timed_findings import TimedFindings
from prmkb.store.file.database import Database
from prmkb.store.tables.inputs import NamedTable, no_name_or_path


class NamesOrIds(NamedTuple):
    """A table that lists names if it has a column `target` and no `id`, as `check` writes it.

    Otherwise it is a table of instances, and must be named for their class.
    """

    table: NamedTable


Retraction = str | NamedTable | NamesOrIds
"""The name of some variables, or a table."""


class Retracted(NamedTuple):
    """Some keys, each with the seconds into its step between which its readings and actions are meant."""

    key: Ints
    since: Floats
    until: Floats

    @staticmethod
    def whole(keys: Ints) -> "Retracted":
        return Retracted(keys, np.zeros(len(keys)), np.full(len(keys), np.inf))

    @property
    def is_whole(self) -> Bools:
        return (self.since <= 0) & (self.until == np.inf)

    def marks(self, stored: TimedFindings) -> Bools:
        """Mark the rows that are meant. One instant also stands for a finding that has no time of its own."""
        first, end = (stored.key.searchsorted(self.key, side) for side in ("left", "right"))
        row, ours = ranges(first, end - first), owners(end - first)
        seconds, since, until = stored.seconds[row], self.since[ours], self.until[ours]
        is_meant = (since <= seconds) & (seconds <= until)
        is_meant |= (since == until) & (stored.last_seconds[row] == 0)
        return marks(len(stored), row[is_meant])


NOTHING_RETRACTED = Retracted.whole(NO_INTS)


def read_retractions(
    database: Database, catalog: Catalog, clock: Clock, targets: Iterable[Retraction]
) -> Retracted:
    """Return what names and tables stand for. No time means all steps, and `@A..B` those between two
    times."""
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
    parts = [NOTHING_RETRACTED]
    if tables:
        staging = stage_findings(database, catalog, clock, tables, ids_suffice=True)
        source, row, variable, step = database.columns("load/retracted_cells").values()
        times = Times(step, np.where(step == STATIC, WHOLE_STEP, staging.seconds_of(source, row)))
        parts.append(_between(database, catalog, variable, times, times))
    if names:
        found = find_variables(database, catalog, names)
        name = np.where(catalog.attribute_static[found.variables.attribute], -1, found.name)
        written = [split_time(catalog, each)[1] for each in names]
        first, last = (
            Times(np.append(step, STATIC)[name], np.append(seconds, WHOLE_STEP)[name])
            for step, seconds in time_ranges(database, clock, names, written)
        )
        parts.append(_between(database, catalog, found.variables.variable, first, last))
    key, since, until = map(np.concatenate, zip(*parts, strict=True))
    return Retracted(key, since, until)


def time_ranges(
    database: Database, clock: Clock, names: Sequence[str], written: Sequence[str | None]
) -> tuple[Times, Times]:
    """Return the first and the last time of what is `written` after each name's @. An end that is left open
    has the step STATIC."""
    firsts, lasts = list[str | None](), list[str | None]()
    for time in written:
        first, dots, last = (time or "").partition("..")
        firsts.append(first.strip() or None if dots else time)
        lasts.append(last.strip() or None if dots else time)
    begin, end = times_written(database, clock, firsts), times_written(database, clock, lasts)
    is_reversed = (begin.step > end.step) | (
        (begin.step == end.step) & (begin.seconds > end.seconds) & (end.seconds > 0)
    )
    if (is_reversed := is_reversed & (end.step != STATIC)).any():
        message = f"the range of {names[is_reversed.argmax()]} ends before it starts"
        raise PrmkbError(message, hint="write the earlier time first.")
    return begin, end


def _between(database: Database, catalog: Catalog, variable: Ints, first: Times, last: Times) -> Retracted:
    """Return what is meant of each variable between two times. A time that begins a step has all of it."""
    is_one_step = (first.step == last.step) & ((first.step != STATIC) | (not catalog.temporal))
    item, step = np.flatnonzero(is_one_step), first.step[is_one_step]
    if len(spans := np.flatnonzero(~is_one_step)):
        end = np.where(last.step == STATIC, FOREVER, last.step)
        wanted = {"item": spans, "variable": variable[spans], "first": first.step[spans], "last": end[spans]}
        stored = database.columns("load/observed_steps", wanted=wanted)
        item, step = np.append(item, stored["item"]), np.append(step, stored["step"])
    since = np.where(step == first.step[item], first.seconds[item].clip(min=0), 0.0)
    until = np.where((step == last.step[item]) & (last.seconds[item] > 0), last.seconds[item], np.inf)
    return Retracted(at_step(variable[item], step), since, until)


def _listed_names(database: Database, table: NamedTable) -> list[str] | None:
    """Return the names in the column `target`, or None if the table is no such list."""
    with table.open(database, lambda name: name.casefold() in ("id", "target")) as rows:
        names = [name.casefold() for name in rows.names]
        if "id" in names or "target" not in names:
            return None
        cells = database.execute(f"SELECT c{names.index('target')} FROM ({rows.relation})")
    return [name for (name,) in cells if name]
