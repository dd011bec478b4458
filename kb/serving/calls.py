"""Calling a verb for a request, and writing its result as `--format json` does."""

import csv
import json
import re
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from prmkb.base.json_output import JsonOutput
from prmkb.errors import InputProblem, Location, PrmkbError, TooWideError, warn, warnings_to
from prmkb.results.picture import Picture
from prmkb.results.posteriors import Marginals
from prmkb.results.row_answers import Conflicts
from prmkb.serving.arguments import InlineTable, forms_of
from prmkb.serving.lanes import Shortcut
from prmkb.serving.policy import Policy
from prmkb.serving.sql_guard import check_select
from prmkb.verbs import asking
from prmkb.verbs.base import Base
from prmkb.verbs.declaration import Verb

MAX_ANSWER_BYTES = 64_000_000


def is_served(verb: Verb, policy: Policy) -> bool:
    if verb.writes:
        return policy.may_write and verb.name == "observe"
    arguments_are_served = all(forms_of(each) for each in verb.own if each.is_argument)
    return arguments_are_served and verb.name != "serve"


def answer(kb: Base, verb: Verb, keywords: dict[str, Any]) -> bytes:
    """Return the JSON of a verb's result."""
    for parameter in verb.own:
        if parameter.option.metavar in ("SQL", "STATEMENT") and parameter.name in keywords:
            check_select(keywords[parameter.name])
    if not _has_tables(keywords):
        return _json_of(_call(kb, verb, keywords))
    with TemporaryDirectory(prefix="prmkb-request-") as folder:
        warnings: list[InputProblem] = []
        try:
            with warnings_to(warnings.append):
                return _json_of(_call(kb, verb, _with_files(keywords, "", Path(folder))))
        except PrmkbError as error:
            error.problems = [_without_files(each, folder) for each in error.problems]
            raise
        finally:
            for each in (_without_files(each, folder) for each in warnings):
                warn(each.message, each.place, each.hint)


def _without_files(problem: InputProblem, folder: str) -> InputProblem:
    """Name a request's tables as it does, and count their rows from 1: it knows of no file or header."""
    path = re.compile(rf"{re.escape(folder)}\W\w+\W(\w+)\.csv(?::(\d+))?")

    def name(found: re.Match[str]) -> str:
        row = int(found[2] or 1) - 1
        return f"{found[1]}, row {row}" if row else found[1]

    place = problem.place and Location(path.sub(name, str(problem.place)))
    return InputProblem(path.sub(name, problem.message), place, problem.hint and path.sub(name, problem.hint))


def shortcut(verb: Verb, keywords: dict[str, Any]) -> Shortcut[bytes] | None:
    """Return a way to answer a repeated query from its kept plans, which waits for nothing."""
    if (
        verb.function is not asking.query
        or "select" in keywords
        or "tables" in keywords
        or _has_tables(keywords)
    ):
        return None
    options = dict(keywords)
    given, targets = options.pop("given", []), tuple(options.pop("targets", ()))
    key = asking.open_plans_key(targets, options.pop("log_evidence", False), options)

    def attempt(kb: Base) -> bytes | None:
        marginals = asking.from_open_plans(kb, key, given)
        return None if marginals is None else _json_of(marginals)

    return Shortcut(hash(key), attempt)


def _call(kb: Base, verb: Verb, keywords: dict[str, Any]) -> Any:
    arguments, keywords = [], dict(keywords)
    for parameter in verb.own:
        if parameter.variadic:
            arguments += keywords.pop(parameter.name, [])
        elif parameter.is_argument:
            arguments.append(keywords.pop(parameter.name, parameter.default))
    return verb.function(kb, *arguments, **keywords)


def _has_tables(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_tables, value.values() if isinstance(value, dict) else value))
    return isinstance(value, InlineTable)


def _with_files(value: Any, name: str, folder: Path) -> Any:
    """Write each table within a value to a file, so that it is read by the same rules as any other."""
    if isinstance(value, dict):
        return {own: _with_files(each, own, folder) for own, each in value.items()}
    if isinstance(value, list):
        return [_with_files(each, name, folder) for each in value]
    if isinstance(value, InlineTable):
        stem = re.sub(r"\W", "_", name, flags=re.ASCII)[:100] or "rows"
        return _written(value, Path(mkdtemp(dir=folder)) / f"{stem}.csv")
    return value


def _written(table: InlineTable, path: Path) -> Path:
    columns = list(dict.fromkeys(name for row in table.rows for name in row))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(name)) for name in columns] for row in table.rows)
    return path


def _cell(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool) else value


class _LimitedFile(BytesIO):
    def write(self, data: Any, /) -> int:
        if self.tell() + len(data) > MAX_ANSWER_BYTES:
            hint = "ask for fewer targets or rows, or use the command line."
            raise TooWideError(f"the answer is over {MAX_ANSWER_BYTES // 10**6} MB", hint=hint)
        return super().write(data)


def _json_of(result: Any) -> bytes:
    if not getattr(result, "converged", True):
        warn("the approximation has not converged, so its margins may not hold")
    if isinstance(result, Conflicts) and result.unchecked:
        warn(result.unchecked.problems[0].message)
    if isinstance(result, Marginals) and result.selected is not None:
        if not result.exact:
            warn("these rows come from an approximate answer")
        result = result.selected
    file = _LimitedFile()
    if isinstance(result, JsonOutput):
        result.write_json(file)
    elif isinstance(result, str):
        file.write(json.dumps({"sql": result}).encode())
    elif isinstance(result, Picture):
        file.write(json.dumps({"exact": result.exact, "svg": result._repr_svg_()}).encode())
    else:
        file.write(json.dumps({"exact": result.goal.exact, "html": result.html}).encode())
    return file.getvalue()
