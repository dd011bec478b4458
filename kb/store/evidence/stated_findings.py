"""Findings as people give them: typed, as a mapping, or in a table."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.arrays import Bools
from prmkb.base.faults import reporting_together
from prmkb.errors import MAX_LISTED, InputProblem, Location, PrmkbError, refuse
from prmkb.formats.tables.frames import is_missing
from prmkb.graph.findings import Findings
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.catalog.names import resolve, split_time, times_written, unknown_name
from prmkb.store.evidence import merging
from prmkb.store.evidence.meanings import Value
from prmkb.store.evidence.merging import Stated
from prmkb.store.evidence.timed_findings import NO_TIMED_FINDINGS, TimedFindings
from prmkb.store.file.database import Database
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.staging import Staging


class Claim(NamedTuple):
    """A finding, with each way of cutting it into a name and a value: ids and labels may hold `=`."""

    cuts: Sequence[tuple[str, Value | None]]
    place: Location | None = None


Statement = str | Mapping[str, Any] | NamedTable | Claim
"""One or more findings. Text such as `TARGET=STATE` is never a path, and a mapping holds no table."""


def read_findings(
    database: Database,
    catalog: Catalog,
    clock: Clock,
    findings: Iterable[Statement],
    select: str | None = None,
) -> Findings:
    """Read findings in any of their forms, and return one for each variable. Nothing is stored."""
    return read_timed(database, catalog, clock, findings, select).latest


def read_actions(
    database: Database,
    catalog: Catalog,
    clock: Clock,
    actions: Iterable[Statement],
    select: str | None = None,
) -> TimedFindings:
    """Read actions, which are written like findings of a single state."""
    return read_timed(database, catalog, clock, actions, select, single_states=True)


@reporting_together()
def read_timed(
    database: Database,
    catalog: Catalog,
    clock: Clock,
    findings: Iterable[Statement],
    select: str | None = None,
    single_states: bool = False,
) -> TimedFindings:
    """Do as `read_findings`, but keep all the readings of a step, each with its time."""
    claims: list[Claim] = []
    tables: list[NamedTable] = []
    for finding in findings:
        if isinstance(finding, str):
            claims.append(typed_claim(finding))
        elif isinstance(finding, NamedTable):
            tables.append(finding)
        elif isinstance(finding, Claim):
            claims.append(finding)
        else:
            said = [(name, value) for name, value in finding.items() if not is_missing(value)]
            claims += [Claim([(str(name), stated_value(value))]) for name, value in said]
    sources = []
    if tables := reshaped(tables, select):
        sources += merging.staged(stage_findings(database, catalog, clock, tables))
    if claims:
        sources.append(_resolved(database, catalog, clock, claims))
    return merging.settle(database, catalog, sources, single_states) if sources else NO_TIMED_FINDINGS


def reshaped(tables: list[NamedTable], select: str | None) -> list[NamedTable]:
    """Apply `--select` to the one table that is given."""
    if select is not None and len(tables) != 1:
        raise PrmkbError(
            f"--select reshapes one table, and {len(tables)} are given", hint="give one at a time."
        )
    return [replace(table, select=select) for table in tables]


def stage_findings(
    database: Database, catalog: Catalog, clock: Clock, tables: list[NamedTable], ids_suffice: bool = False
) -> Staging:
    staging = Staging(database, catalog)
    for table in tables:
        staging.add_table(table, findings_only=True, ids_suffice=ids_suffice)
    staging.finish(clock)
    staging.locate()
    return staging


def typed_claim(text: str) -> Claim:
    """Read text such as `TARGET=STATE` or `TARGET~0.2,0.8`."""
    cuts: list[tuple[str, Value | None]] = []
    for sign in re.finditer("[=~]", text):
        name, value = text[: sign.start()], text[sign.end() :]
        cuts.append((name, value.strip() if sign[0] == "=" else _numbers(value.split(","))))
    if not cuts:
        hint = "write TARGET=STATE, as in 'Server[7].ping=false', or name a table or a .json file."
        if text.endswith(")"):
            hint = f"an atom needs its state too, as in {text}=true."
        raise PrmkbError(f"{text!r} is not a finding", hint=hint)
    return Claim(cuts)


def stated_value(value: Any) -> Value | None:
    """Return the set of labels, the likelihoods or the label in a Python value; None if it is unreadable."""
    if isinstance(value, Set):
        return frozenset(map(_label, value))
    return _numbers(value) if isinstance(value, list | tuple | np.ndarray) else _label(value)


def _label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value).strip()


def _numbers(values: Iterable[Any]) -> tuple[float, ...] | None:
    try:
        return tuple(map(float, values))
    except (OverflowError, TypeError, ValueError):
        return None


def _resolved(database: Database, catalog: Catalog, clock: Clock, claims: list[Claim]) -> Stated:
    """Look up the names of all cuts at once, and return what each claim says by its first known name."""
    names = [name for claim in claims for name, _ in claim.cuts]
    values = [value or "" for claim in claims for _, value in claim.cuts]
    places = [claim.place for claim in claims for _ in claim.cuts]
    resolved = resolve(database, catalog, names)
    is_chosen = _chosen_cuts(database, catalog, claims, resolved.known.tolist())
    ours = is_chosen[resolved.name]
    cut, variables = resolved.name[ours], resolved.variables[ours]
    texts = [
        split_time(catalog, name)[1] if chosen else None
        for name, chosen in zip(names, is_chosen, strict=True)
    ]
    steps, seconds = times_written(database, clock, texts)
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return Stated(
        variable=variables.variable,
        step=steps[cut],
        attribute=variables.attribute,
        state=-1 - np.array([numbers[value] for value in values])[cut],
        values=list(numbers),
        whole=resolved.whole[cut],
        place=lambda row: places[cut[row]],
        seconds=seconds[cut],
    )


def _chosen_cuts(database: Database, catalog: Catalog, claims: list[Claim], is_known: list[bool]) -> Bools:
    """Mark the first cut of each claim whose name is known. A claim that has none is refused."""
    is_chosen, start = np.zeros(len(is_known), bool), 0
    problems = []
    for cuts, place in claims:
        known = [k for k in range(len(cuts)) if is_known[start + k]]
        if known:
            is_chosen[start + known[0]] = True
            name, value = cuts[known[0]]
            if value is None:
                hint = "write them in state order, as in 'lung~0.8,0.2'."
                problems.append(InputProblem(f"the likelihoods of {name} are not numbers", place, hint))
        elif len(problems) <= MAX_LISTED:
            balanced = (name for name, _ in cuts if name.count("[") == name.count("]"))
            problems.append(unknown_name(database, catalog, next(balanced, cuts[0][0]).strip(), place))
        start += len(cuts)
    refuse(problems)
    return is_chosen
