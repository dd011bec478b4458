"""Findings as people give them: typed, as a mapping, in a JSON file or in a table."""

import json
import re
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from prmkb.errors import Place, PrmkbError, Problem, refuse
from prmkb.formats.text import read_text
from prmkb.store import evidence
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database
from prmkb.store.evidence import Findings, Stated, Value
from prmkb.store.names import resolve, unknown_name
from prmkb.store.staging import NamedTable, Staging

Finding = str | Path | Mapping[str, Any]
"""`TARGET=STATE`, `TARGET=a|b`, `TARGET~0.8,0.2`, a file, or a mapping from targets to a state, a set of
states or a list of likelihoods."""


class _Claim(NamedTuple):
    """A finding, with each way of cutting it into a name and a value: ids and labels may hold `=`."""

    cuts: list[tuple[str, Value | None]]
    place: Place | None = None


def read_findings(database: Database, catalog: Catalog, findings: Iterable[Finding]) -> Findings:
    claims: list[_Claim] = []
    tables: list[NamedTable] = []
    for finding in findings:
        if isinstance(finding, Mapping):
            claims += [_Claim([(str(name), _value(value))]) for name, value in finding.items()]
        elif table := NamedTable.parse(finding):
            tables.append(table)
        elif str(finding).lower().endswith(".json") and (Path(finding).exists() or "=" not in str(finding)):
            claims += _read_json(Path(finding))
        else:
            claims.append(_typed(str(finding)))
    sources = [_resolved(database, catalog, claims)] if claims else []
    if tables:
        staging = Staging(database, catalog)
        for table in tables:
            staging.add_table(table, findings_only=True)
        staging.finish()
        staging.check("load/check_cells")
        sources.append(evidence.staged(staging))
    return evidence.settle(database, catalog, sources) if sources else evidence.NO_FINDINGS


def _typed(text: str) -> _Claim:
    cuts = [
        (
            text[: sign.start()],
            text[sign.end() :].strip() if sign[0] == "=" else _numbers(text[sign.end() :].split(",")),
        )
        for sign in re.finditer("[=~]", text)
    ]
    if not cuts:
        hint = "write TARGET=STATE, as in 'Server[7].ping=false', or name a .csv, .parquet or .json file."
        raise PrmkbError(f"{text!r} is not a finding", hint=hint)
    return _Claim(cuts)


def _read_json(path: Path) -> list[_Claim]:
    place = Place(str(path))
    try:
        # Numbers stay text, as labels are; pairs stay apart, so that a repeated name is noticed.
        pairs = json.loads(read_text(path), parse_int=str, parse_float=str, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise PrmkbError(f"this is not JSON: {error.msg}", Place(str(path), error.lineno)) from None
    if not isinstance(pairs, tuple):
        raise PrmkbError("findings in JSON are one object", place, 'write {"Server[7].ping": "false"}.')
    return [_Claim([(name, _value(value))], place) for name, value in pairs]


def _value(value: Any) -> Value | None:
    if isinstance(value, Set):
        return frozenset(map(_label, value))
    return _numbers(value) if isinstance(value, list | tuple | np.ndarray) else _label(value)


def _label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _numbers(values: Iterable[Any]) -> tuple[float, ...] | None:
    try:
        return tuple(map(float, values))
    except (TypeError, ValueError):
        return None


def _resolved(database: Database, catalog: Catalog, claims: list[_Claim]) -> Stated:
    names = [name for claim in claims for name, _ in claim.cuts]
    values = [value for claim in claims for _, value in claim.cuts]
    resolved = resolve(database, catalog, names)
    known = iter(resolved.known.tolist())
    chosen = np.zeros(len(names), bool)
    places: list[Place | None] = []
    problems = []
    for claim in claims:
        fits = [len(places) + k for k, _ in enumerate(claim.cuts) if next(known)]
        places += [claim.place] * len(claim.cuts)
        if fits and values[fits[0]] is not None:
            chosen[fits[0]] = True
        elif fits:
            hint = "write them in state order, as in 'lung~0.8,0.2'."
            problems.append(
                Problem(f"the likelihoods of {names[fits[0]]} are not numbers", claim.place, hint)
            )
        elif len(problems) <= 10:
            name = next(
                (name for name, _ in claim.cuts if name.count("[") == name.count("]")), claim.cuts[0][0]
            )
            problems.append(unknown_name(database, catalog, name.strip(), claim.place))
    refuse(problems)
    ours = chosen[resolved.name]
    name, variables = resolved.name[ours], resolved.variables[ours]
    numbers = {value or "": number for number, value in enumerate(dict.fromkeys(v or "" for v in values))}
    state = -1 - np.array([numbers[value or ""] for value in values])[name]
    return Stated(
        variables.variable,
        variables.attribute,
        state,
        list(numbers),
        resolved.whole[name],
        lambda k: places[name[k]],
    )
