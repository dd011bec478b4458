"""From a request's JSON to the keywords of a verb. The table of verbs says what each may be.

An option that may name a file is served only in a form that cannot: as text that is never taken for a path,
or as rows.
"""

import json
import math
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, get_args

from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError, suggest
from prmkb.inference.budget import Budget
from prmkb.serving.failures import Forbidden
from prmkb.serving.policy import Policy
from prmkb.serving.wording import help_of
from prmkb.verbs.declaration import DECLARED, Parameter, Verb
from prmkb.verbs.finding_files import Typed

Schema = dict[str, Any]

MAX_WHOLE_NUMBER = 2**31 - 1
_FINDINGS = {"given", "do", "then", "findings"}
_NEVER_PATHS = {"ignore", "retract", "rules"}
"""With `_FINDINGS`, these are the options whose verbs respect `Typed`."""
_FILE = re.compile(r"\.(csv|tsv|txt|parquet|xlsx?|json|evid|duckdb|dl|pl)(\.gz)?\s*$", re.IGNORECASE)
_CELL = {"type": ["string", "number", "boolean", "null"]}


@frozen
class InlineTable:
    """A table that comes with the request: an object for each row."""

    rows: list[dict[str, Any]]


@frozen
class Form:
    """One kind of JSON value."""

    words: str
    schema: Schema
    fits: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value


def _is_cell(value: Any) -> bool:
    return not isinstance(value, list | dict)


def _is_states(value: Any) -> bool:
    return type(value) is dict and all(
        all(map(_is_cell, each)) if type(each) is list else _is_cell(each) for each in value.values()
    )


def _is_rows(value: Any) -> bool:
    is_list = type(value) is list and len(value) > 0
    return is_list and all(type(row) is dict and all(map(_is_cell, row.values())) for row in value)


def _typed(text: str) -> Typed:
    if _FILE.search(text):
        hint = 'give what it holds. For a state that looks like one, write {"NAME": "STATE"}.'
        raise Forbidden(f"a request may not name a file, such as {text!r}", hint=hint)
    return Typed(text)


def _refuse_file(text: str) -> NoReturn:
    raise Forbidden(f"a request may not name a file, such as {text!r}", hint="give its rows as objects.")


TEXT = Form("text", {"type": "string"}, lambda value: type(value) is str)
TYPED = Form("text", {"type": "string"}, TEXT.fits, _typed)
SWITCH = Form("true or false", {"type": "boolean"}, lambda value: type(value) is bool)
WHOLE = Form(
    "a whole number",
    {"type": "integer", "maximum": MAX_WHOLE_NUMBER},
    lambda value: type(value) is int and abs(value) <= MAX_WHOLE_NUMBER,
)
NUMBER = Form(
    "a number", {"type": "number"}, lambda value: type(value) in (int, float) and abs(value) < 1e300
)
STATES = Form(
    "an object of names and states",
    {"type": "object", "additionalProperties": {"anyOf": [_CELL, {"type": "array", "items": NUMBER.schema}]}},
    _is_states,
)
ROWS = Form(
    "a list with an object for each row",
    {"type": "array", "items": {"type": "object", "additionalProperties": _CELL}, "minItems": 1},
    _is_rows,
    InlineTable,
)
TABLES = Form(
    "an object with a list of rows for each name",
    {"type": "object", "additionalProperties": ROWS.schema},
    lambda value: type(value) is dict and all(_is_rows(each) or TEXT.fits(each) for each in value.values()),
    lambda value: {
        name: InlineTable(each) if _is_rows(each) else _refuse_file(each) for name, each in value.items()
    },
)
CLASS_TABLES = Form(
    "an object of classes and rows",
    TABLES.schema,
    lambda value: type(value) is dict and all(map(_is_rows, value.values())),
    TABLES.convert,
)


def forms_of(parameter: Parameter) -> list[Form]:
    """Return the forms that one value of a parameter may have. There is none if it is not served."""
    option, kind = parameter.option, parameter.kind
    if option.python_only or option.writes_file or option.stores or option.connects:
        return []
    if parameter.name == "overwrite":
        return []
    if parameter.name in _FINDINGS:
        return [TYPED, STATES, CLASS_TABLES]
    if parameter.name in _NEVER_PATHS:
        return [TYPED]
    if option.by_name:
        return [TABLES]
    if option.reads_file:
        return [ROWS] if kind is Path else []
    if option.metavar in ("GOAL", "TARGET=STATE"):
        return [TEXT, STATES]
    if option.metavar in ("TIME", "SIZE"):
        return [TEXT, NUMBER]
    if choices := get_args(kind):
        return [Form(f"one of {', '.join(choices)}", {"enum": list(choices)}, choices.__contains__)]
    return [{bool: SWITCH, int: WHOLE, float: NUMBER}.get(kind, TEXT)]


def takes_list(parameter: Parameter) -> bool:
    return parameter.is_repeatable and not parameter.option.by_name


@cache
def _parameters(function: Callable[..., Any]) -> dict[str, tuple[Parameter, list[Form]]]:
    return {each.name: (each, forms_of(each)) for each in DECLARED[function].parameters}


def read_object(body: bytes) -> dict[str, Any]:
    """Return the object that a request's body holds. An empty body stands for an empty one."""
    hint = 'send an object, such as {"targets": ["Rack.dark"]}.'
    try:
        value = _DECODER.decode(body.decode("utf-8-sig")) if body.strip() else {}
        if b"\\u" in body:  # only an escape can give a NUL, or half of a surrogate pair
            text = json.dumps(value, ensure_ascii=False).encode()
            if b"\\u0000" in text.replace(b"\\\\", b""):
                raise ValueError("a text has the character NUL")
    except (ValueError, RecursionError) as error:
        raise PrmkbError(f"the request is not JSON that can be read: {error}", hint=hint) from None
    if not isinstance(value, dict):
        raise PrmkbError("the request is not a JSON object", hint=hint)
    return value


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same name twice")
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_members, parse_float=_finite, parse_constant=_finite)


def as_declared(name: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the verb and the keywords that a request stands for.

    As on the command line, `query` takes `joint`. As other verbs do, `ask` takes a `goal`.
    """
    given = dict(given)
    if name == "query" and isinstance(given.get("joint"), bool) and given.pop("joint"):
        return "joint", given
    if name == "ask" and (goal := given.pop("goal", None)) is not None:
        rules = given.get("rules") or ""
        if not (TEXT.fits(goal) and TEXT.fits(rules)):
            raise PrmkbError("'goal' and 'rules' must be text", hint='write {"goal": "Pump.worn(P)"}.')
        given["rules"] = f"{_typed(rules)}\n{as_goal(goal)}".lstrip()
    return name, given


def as_goal(text: str) -> str:
    """Return a Datalog goal with its `?-` and its point, which may have been left out."""
    return text if "?-" in text else f"?- {text.strip().removesuffix('.')}."


def keywords_of(verb: Verb, given: dict[str, Any], policy: Policy) -> dict[str, Any]:
    """Check the members of a request, and return the values for the verb. A null counts as left out."""
    parameters, keywords = _parameters(verb.function), dict[str, Any]()
    for name, value in given.items():
        if name not in parameters:
            served = [each for each, (_, forms) in parameters.items() if forms]
            if name == "out":
                raise Forbidden("a request may not name a file", hint="leave out 'out'.")
            raise PrmkbError(f"{verb.name} has no keyword {name!r}", hint=suggest(name, served, "keywords"))
        parameter, forms = parameters[name]
        if value is None or (value is False and parameter.kind is bool):
            continue
        if not forms:
            raise Forbidden(f"{name!r} is not allowed in a request", hint="use the command line for that.")
        if takes_list(parameter):
            items = value if type(value) is list else [value]
            keywords[name] = [_converted(parameter, forms, item) for item in items]
        else:
            keywords[name] = _converted(parameter, forms, value)
    for name, (parameter, forms) in parameters.items():
        if forms and name not in keywords and parameter.is_required:
            raise PrmkbError(f"{verb.name} needs the keyword {name!r}", hint=help_of(parameter))
    _check_limits(keywords, policy)
    if policy.memory is not None and "memory" in parameters:
        keywords.setdefault("memory", policy.memory)
    return keywords


def _converted(parameter: Parameter, forms: list[Form], value: Any) -> Any:
    least = parameter.option.least
    for form in forms:
        if form.fits(value):
            if least is not None and value < least:
                raise PrmkbError(f"{parameter.name!r} must be at least {least:g}, and is {value}")
            return form.convert(value)
    if parameter.option.reads_file and TEXT.fits(value):
        _refuse_file(value)
    words = " or ".join(form.words for form in forms)
    several = ", or a list of such" if takes_list(parameter) else ""
    raise PrmkbError(f"{parameter.name!r} must be {words}{several}", hint=help_of(parameter))


def _check_limits(keywords: dict[str, Any], policy: Policy) -> None:
    if "memory" in keywords and Budget.parse(keywords["memory"]).bytes > Budget.parse(policy.memory).bytes:
        hint = "ask for less, or give `prmkb serve --memory` more."
        raise Forbidden("the request asks for more memory than the server allows", hint=hint)
    if "workers" in keywords and keywords["workers"] > (cores := max(os.cpu_count() or 0, 2)):
        raise Forbidden(f"a request may have at most {cores} workers")
