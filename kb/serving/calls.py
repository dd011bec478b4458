"""Calling a verb for a request, and writing its result as `--format json` does."""

import csv
import json
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prmkb.base.json_output import JsonOutput
from prmkb.errors import PrmkbError, TooWideError, warn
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
    if "tables" not in keywords and not any(isinstance(each, InlineTable) for each in keywords.values()):
        return _json_of(_call(kb, verb, keywords))
    with TemporaryDirectory(prefix="prmkb-request-") as folder:
        try:
            return _json_of(_call(kb, verb, _with_files(keywords, Path(folder))))
        except PrmkbError as error:  # the client knows nothing of these files
            error.problems = [
                replace(each, place=replace(each.place, path=Path(each.place.path).stem))
                if each.place and each.place.path.startswith(folder)
                else each
                for each in error.problems
            ]
            raise


def shortcut(verb: Verb, keywords: dict[str, Any]) -> Shortcut[bytes] | None:
    """Return a way to answer a repeated query from its kept plans, which waits for nothing."""
    if verb.function is not asking.query or "select" in keywords or "tables" in keywords:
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


def _with_files(keywords: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Write each table to a file, so that it is read by the same rules as any other."""
    changed = dict(keywords)
    for name, value in keywords.items():
        if isinstance(value, InlineTable):
            changed[name] = _written(value, folder / f"{name}.csv")
        elif name == "tables":
            changed[name] = {
                own: _written(table, folder / f"table {number}.csv")
                for number, (own, table) in enumerate(value.items(), 1)
            }
    return changed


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
