"""Knowing a file as an earlier result. CSV and JSON have no seal, so they are known by their layout."""

import csv
import glob
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path

import duckdb

from prmkb.formats.models import extension_of
from prmkb.formats.tables.apostrophes import unmarked
from prmkb.results.layout import Layout, shape_of
from prmkb.results.overwriting import head_of
from prmkb.results.record_rows import RECORD_LAYOUT
from prmkb.results.seals import is_sealed
from prmkb.store.file.database import Database, Runtime, literal
from prmkb.store.write_report import REJECTED_FROM, Record

_runtime = cache(Runtime)


def layouts() -> list[Layout]:
    """Return the layouts of all kinds of result. Their modules are imported only now, for a quick start."""
    from prmkb.results.cut_sets import CutCounts, Cuts
    from prmkb.results.decisions import Decisions, Explanations
    from prmkb.results.derivatives import Derivatives
    from prmkb.results.posteriors import Joint, Marginals, MostProbable
    from prmkb.results.rankings import Actions, Observations, Reasons, Surprises
    from prmkb.results.request_answers import RequestAnswers
    from prmkb.results.row_answers import CaseAnswers, Conflicts

    return [
        Actions.layout,
        CaseAnswers.layout,
        Conflicts.layout,
        CutCounts.layout,
        Cuts.layout,
        Decisions.layout,
        Derivatives.layout,
        Explanations.layout,
        Joint.layout,
        Marginals.layout,
        MostProbable.layout,
        Observations.layout,
        Observations.layout_of_utilities,
        Reasons.layout,
        RequestAnswers.layout,
        Surprises.layout,
    ]


def is_earlier(path: Path, columns: Sequence[str] | None = None, record: type[Record] | None = None) -> bool:
    """Say whether a file is an earlier result with nothing added, which a new one may replace.

    The new result is a table with these `columns`, or a `record` of this type. Where the columns of an
    answer depend on its question, they must be those of the new result, once these are known.
    """
    extension = extension_of(path.name)
    if extension not in (".csv", ".json"):
        return is_sealed(path)
    header = _header(path)
    if any(_fits(header, layout, columns or header) for layout in layouts()):
        return _has_only(path, header)
    if extension == ".json":
        return _is_document(path, record)
    if header != RECORD_LAYOUT.names() or not _has_only(path, header):
        return False
    field_names = [field.name for field in fields(record)] if record else []
    with _reading_csv(path) as rows:
        first_words = {row[0].partition(".")[0] for row in rows if row}
    return first_words <= {header[0], *field_names}


def is_rejects(path: Path) -> bool:
    return _header(path)[-2:-1] == [REJECTED_FROM]


def is_answer(path: Path) -> bool:
    """Say whether a table ends as one of our results does, and so, having no ids, cannot hold instances."""
    header = _header(path)
    if header[-2:-1] == [REJECTED_FROM]:  # the same rows must not be tried again with their folder
        return True
    if "id" in map(str.casefold, header):
        return False
    variants = [names for layout in layouts() for names in layout.variants()]
    endings = [[name for name in names if name not in ("class", "instance")] for names in variants]
    return any(header[-len(ending) :] == ending for ending in endings)


def _fits(header: list[str], layout: Layout, new_columns: Sequence[str]) -> bool:
    others = layout.others_in(header)
    if layout.follows_others:
        return others is not None and others == layout.others_in(new_columns)
    return others == []


def _is_document(path: Path, record: type[Record] | None) -> bool:
    try:
        text = path.read_text(encoding="utf-8")
        value = json.loads(text)
        if any(layout.is_document(text, value) for layout in layouts()):
            return True
        return record is not None and shape_of(record)(value)
    except (OSError, ValueError, OverflowError, RecursionError):
        return False


def _has_only(path: Path, header: list[str]) -> bool:
    """Say whether every row has just these columns, so that no note stands beside or below them."""
    try:
        if path.suffix.lower() == ".json":
            keys_of_rows = json.loads(path.read_bytes(), object_hook=tuple)
            return set(keys_of_rows) == {tuple(header)}
        with _reading_csv(path) as rows:
            return set(map(len, rows)) <= {0, len(header)}  # a blank line has no cells
    except (ValueError, TypeError, RecursionError, csv.Error):
        return False


def _header(path: Path) -> list[str]:
    """Return the columns of a table as we write it, or none if it cannot be read."""
    try:
        if path.suffix.lower() == ".parquet":
            reader = f"read_parquet({literal(glob.escape(str(path.absolute())))}, hive_partitioning = false)"
            with Database(_runtime()) as database:
                return list(database.describe(f"FROM {reader}"))
        if path.suffix.lower() == ".json":
            return _keys_of_first_object(path)
        with _reading_csv(path) as rows:
            return list(map(unmarked, next(rows, [])))
    except (OSError, ValueError, RecursionError, csv.Error, duckdb.Error):
        return []


def _keys_of_first_object(path: Path) -> list[str]:
    """Return the keys of a JSON object, or of the first one in a list, whose rest is not read."""
    head = head_of(path).decode(errors="replace").lstrip()
    text = head.lstrip("[ \t\r\n") if head.startswith("[") else path.read_text(encoding="utf-8").lstrip()
    keys, _ = json.JSONDecoder(object_hook=tuple).raw_decode(text)
    return list(keys) if isinstance(keys, tuple) else []


@contextmanager
def _reading_csv(path: Path) -> Iterator[Iterator[list[str]]]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        yield csv.reader(file)
