"""Telling which of a call's findings and targets are files. Below the verbs, no text is taken for a path."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from prmkb.errors import Location, PrmkbError
from prmkb.formats.tables.frames import is_frame, is_missing, is_series
from prmkb.formats.text import read_text
from prmkb.store.evidence.retractions import NamesOrIds, Retraction
from prmkb.store.evidence.stated_findings import Claim, Statement, stated_value
from prmkb.store.tables.inputs import NamedTable

Finding = str | Path | Mapping[str, Any] | NamedTable
"""`TARGET=STATE`, `TARGET=a|b`, `TARGET~0.8,0.2`, a file, or a mapping from targets to a state, a set of
states or a list of likelihoods, and from classes to tables. A pandas Series is such a mapping. None, NaN
and empty text say nothing."""


class Typed(str):
    """Text that is never taken for a path, such as what a request to the server holds."""


def statements_of(findings: Iterable[Finding], blanks: tuple[str, ...] = ()) -> list[Statement]:
    """Read the JSON and UAI files among some findings, and name the tables, which get the further
    `blanks`."""
    return [
        each.with_blanks(blanks) if isinstance(each, NamedTable) else each
        for finding in findings
        for each in _statements(finding)
    ]


def _statements(finding: Finding) -> Iterable[Statement]:
    if isinstance(finding, NamedTable | Typed):
        return [finding]
    if isinstance(finding, str) and "." not in finding.rpartition("=")[2]:  # a file has an extension
        return [finding]
    if isinstance(finding, Mapping) and not any(map(_is_table, finding.values())):
        return [finding]
    if isinstance(finding, Mapping) or is_series(finding):
        items = cast(Mapping[str, Any], finding).items()
        return [NamedTable(name, value) if _is_table(value) else {name: value} for name, value in items]
    if is_frame(finding):
        return [NamedTable("", finding)]
    if tables := NamedTable.parse(finding):
        return tables
    if _is_file(finding, ".json"):
        return _read_json(Path(finding))
    if _is_file(finding, ".evid"):
        from prmkb.formats.networks.uai import read_evid

        return [Claim([pair], Location(str(finding))) for pair in read_evid(Path(finding))]
    return [str(finding)]


def retractions_of(targets: Iterable[Finding], blanks: tuple[str, ...] = ()) -> list[Retraction]:
    """Tell the tables among some targets from the names. The tables get the further `blanks`."""
    return [each for target in targets for each in _retractions(target, blanks)]


def _retractions(target: Finding, blanks: tuple[str, ...]) -> Iterator[Retraction]:
    if isinstance(target, NamedTable):
        yield target.with_blanks(blanks)
    elif isinstance(target, Mapping):
        yield from (NamedTable.of(name, value).with_blanks(blanks) for name, value in target.items())
    elif is_frame(target):
        yield NamesOrIds(NamedTable("of targets", target))
    elif isinstance(target, Typed) or not (tables := NamedTable.parse(target)):
        yield str(target)
    elif len(tables) == 1:
        yield NamesOrIds(tables[0].with_blanks(blanks))
    else:
        yield from (table.with_blanks(blanks) for table in tables)


def _is_table(value: object) -> bool:
    return not isinstance(value, str) and (isinstance(value, Path) or is_frame(value))


def _is_file(finding: str | Path, ending: str) -> bool:
    return str(finding).lower().endswith(ending) and (Path(finding).exists() or "=" not in str(finding))


def _read_json(path: Path) -> list[Claim]:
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
    return [Claim([(name, stated_value(value))], place) for name, value in pairs if not is_missing(value)]
