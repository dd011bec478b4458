"""Findings as people give them: typed, as a mapping, in a JSON file or in a table."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.errors import InputProblem, Location, PrmkbError, refuse
from prmkb.formats.tables.cells import Missing, named_blanks
from prmkb.formats.tables.frames import is_frame, is_missing, is_series
from prmkb.formats.text import read_text
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.catalog.names import find_variables, resolve, steps_named, unknown_name
from prmkb.store.catalog.steps import STATIC, at_step
from prmkb.store.evidence import merging
from prmkb.store.evidence.meanings import Value
from prmkb.store.evidence.merging import Stated
from prmkb.store.file.database import Database
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.staging import Staging

Finding = str | Path | Mapping[str, Any] | NamedTable
"""`TARGET=STATE`, `TARGET=a|b`, `TARGET~0.8,0.2`, a file, or a mapping from targets to a state, a set of
states or a list of likelihoods, and from classes to tables. A pandas Series is such a mapping. None, NaN
and empty text say nothing."""


class _Claim(NamedTuple):
    """A finding, with each way of cutting it into a name and a value: ids and labels may hold `=`."""

    cuts: Sequence[tuple[str, Value | None]]
    place: Location | None = None


def read_findings(
    database: Database, catalog: Catalog, clock: Clock, findings: Iterable[Finding], select: str | None = None
) -> Findings:
    """Read findings in any of their forms, and return one for each variable. Nothing is stored."""
    claims: list[_Claim] = []
    tables, others = _tables_apart(findings)
    for finding in others:
        if isinstance(finding, Mapping):
            claims += [
                _Claim([(str(name), stated_value(value))])
                for name, value in finding.items()
                if not is_missing(value)
            ]
        elif _is_file(finding, ".json"):
            claims += _read_json(Path(finding))
        elif _is_file(finding, ".evid"):
            from prmkb.formats.networks.uai import read_evid

            claims += [_Claim([pair], Location(str(finding))) for pair in read_evid(Path(finding))]
        else:
            claims.append(_typed(str(finding)))
    sources = []
    if tables := reshaped(tables, select):
        sources += merging.staged(_staged(database, catalog, clock, tables))
    if claims:
        sources.append(_resolved(database, catalog, clock, claims))
    return merging.settle(database, catalog, sources) if sources else NO_FINDINGS


def with_blanks(findings: Sequence[Finding], missing: Missing) -> Sequence[Finding]:
    """Return the findings with `--missing` applied to the tables among them."""
    if not (blanks := named_blanks(missing)):
        return findings
    tables, others = _tables_apart(findings)
    return [*others, *(table.with_blanks(blanks) for table in tables)]


def _tables_apart(
    findings: Iterable[Finding],
) -> tuple[list[NamedTable], list[str | Path | Mapping[str, Any]]]:
    """Return the tables among some findings, and the rest."""
    tables: list[NamedTable] = []
    others: list[str | Path | Mapping[str, Any]] = []
    for finding in findings:
        if isinstance(finding, NamedTable):
            tables.append(finding)
        elif isinstance(finding, Mapping) or is_series(finding):
            for name, value in cast(Mapping[str, Any], finding).items():
                if is_frame(value) or isinstance(value, Path):
                    tables.append(NamedTable(name, value))
                else:
                    others.append({name: value})
        elif is_frame(finding):
            tables.append(NamedTable("", finding))
        elif named := NamedTable.parse(finding):
            tables += named
        else:
            others.append(finding)
    return tables, others


def reshaped(tables: list[NamedTable], select: str | None) -> list[NamedTable]:
    """Apply `--select` to the one table that is given."""
    if select is not None and len(tables) != 1:
        raise PrmkbError(
            f"--select reshapes one table, and {len(tables)} are given", hint="give one at a time."
        )
    return [replace(table, select=select) for table in tables]


def read_retractions(
    database: Database, catalog: Catalog, clock: Clock, targets: Iterable[Finding], missing: Missing = None
) -> Ints:
    """Return the keys of the variables that names and tables stand for. No time means all steps."""
    names: list[str] = []
    tables: list[NamedTable] = []
    for target in targets:
        if isinstance(target, NamedTable):
            tables.append(target)
        elif isinstance(target, Mapping):
            tables += [NamedTable.of(name, value) for name, value in target.items()]
        elif (
            is_frame(target)
            and (listed := _listed_targets(database, NamedTable("of targets", target))) is not None
        ):
            names += listed
        elif not (named := NamedTable.parse(target)):
            names.append(str(target))
        elif len(named) > 1 or (listed := _listed_targets(database, named[0])) is None:
            tables += named
        else:
            names += listed
    variable, step = NO_INTS, NO_INTS
    if tables:
        tables = [table.with_blanks(missing) for table in tables]
        _staged(database, catalog, clock, tables, ids_suffice=True)
        variable, step = database.columns("load/retracted_cells").values()
    if names:
        found = find_variables(database, catalog, names)
        static = catalog.attribute_static[found.variables.attribute]
        variable = np.append(variable, found.variables.variable)
        step = np.append(
            step, np.where(static, STATIC, steps_named(database, catalog, clock, names)[found.name])
        )
    keys = at_step(variable, step)
    if catalog.temporal and (step == STATIC).any():
        always = database.columns("load/observed_steps", wanted={"variable": variable[step == STATIC]})
        keys = np.append(keys, at_step(**always))
    return keys


def _listed_targets(database: Database, table: NamedTable) -> list[str] | None:
    """Read a table with a column of names, as `check` writes it."""
    with table.open(database, lambda name: name.casefold() in ("id", "target")) as rows:
        names = [name.casefold() for name in rows.names]
        if "id" in names or "target" not in names:
            return None
        cells = database.execute(f"SELECT c{names.index('target')} FROM ({rows.relation})")
    return [name for (name,) in cells if name]


def _is_file(finding: str | Path, ending: str) -> bool:
    return str(finding).lower().endswith(ending) and (Path(finding).exists() or "=" not in str(finding))


def _staged(
    database: Database, catalog: Catalog, clock: Clock, tables: list[NamedTable], ids_suffice: bool = False
) -> Staging:
    staging = Staging(database, catalog)
    for table in tables:
        staging.add_table(table, findings_only=True, ids_suffice=ids_suffice)
    staging.finish(clock)
    staging.locate()
    return staging


def _typed(text: str) -> _Claim:
    cuts = [
        (
            text[: sign.start()],
            text[sign.end() :].strip() if sign[0] == "=" else _numbers(text[sign.end() :].split(",")),
        )
        for sign in re.finditer("[=~]", text)
    ]
    if not cuts:
        hint = "write TARGET=STATE, as in 'Server[7].ping=false', or name a table or a .json file."
        raise PrmkbError(f"{text!r} is not a finding", hint=hint)
    return _Claim(cuts)


def _read_json(path: Path) -> list[_Claim]:
    place = Location(str(path))
    try:
        # Numbers stay text, as labels are; pairs stay apart, so that a repeated name is noticed.
        pairs = json.loads(read_text(path), parse_int=str, parse_float=str, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise PrmkbError(f"this is not JSON: {error.msg}", Location(str(path), error.lineno)) from None
    except RecursionError:
        raise PrmkbError("the JSON is nested too deeply", place) from None
    if not isinstance(pairs, tuple):
        raise PrmkbError("findings in JSON are one object", place, 'write {"Server[7].ping": "false"}.')
    return [_Claim([(name, stated_value(value))], place) for name, value in pairs if not is_missing(value)]


def stated_value(value: Any) -> Value | None:
    """Return what a Python value says: a set of labels, likelihoods or one label. None if it is
    unreadable."""
    if isinstance(value, Set):
        return frozenset(map(_label, value))
    return _numbers(value) if isinstance(value, list | tuple | np.ndarray) else _label(value)


def _label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value).strip()


def _numbers(values: Iterable[Any]) -> tuple[float, ...] | None:
    try:
        return tuple(map(float, values))
    except (TypeError, ValueError):
        return None


def _resolved(database: Database, catalog: Catalog, clock: Clock, claims: list[_Claim]) -> Stated:
    names = [name for claim in claims for name, _ in claim.cuts]
    values = [value for claim in claims for _, value in claim.cuts]
    resolved = resolve(database, catalog, names)
    known = iter(resolved.known.tolist())
    chosen = np.zeros(len(names), bool)
    places: list[Location | None] = []
    problems = []
    for claim in claims:
        fits = [len(places) + k for k, _ in enumerate(claim.cuts) if next(known)]
        places += [claim.place] * len(claim.cuts)
        if fits and values[fits[0]] is not None:
            chosen[fits[0]] = True
        elif fits:
            hint = "write them in state order, as in 'lung~0.8,0.2'."
            problems.append(
                InputProblem(f"the likelihoods of {names[fits[0]]} are not numbers", claim.place, hint)
            )
        elif len(problems) <= 10:
            meant = next(
                (text for text, _ in claim.cuts if text.count("[") == text.count("]")), claim.cuts[0][0]
            )
            problems.append(unknown_name(database, catalog, meant.strip(), claim.place))
    refuse(problems)
    ours = chosen[resolved.name]
    name, variables = resolved.name[ours], resolved.variables[ours]
    numbers = {value or "": number for number, value in enumerate(dict.fromkeys(v or "" for v in values))}
    state = -1 - np.array([numbers[value or ""] for value in values])[name]
    return Stated(
        variables.variable,
        steps_named(database, catalog, clock, np.where(chosen, np.array(names, object), "").tolist())[name],
        variables.attribute,
        state,
        list(numbers),
        resolved.whole[name],
        lambda k: places[name[k]],
    )
