"""The shapes of answers in JSON. A document with anything more in it has been added to."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

Shape = Callable[[Any], bool]


def _of(*types: type) -> Shape:
    return lambda value: type(value) in types


def _list(item: Shape) -> Shape:
    return lambda value: isinstance(value, list) and all(map(item, value))


def _mapping(item: Shape) -> Shape:
    return lambda value: isinstance(value, dict) and all(map(item, value.values()))


def _object(required: dict[str, Shape], **optional: Shape) -> Shape:
    shapes = required | optional
    return lambda value: (
        isinstance(value, dict)
        and required.keys() <= value.keys() <= shapes.keys()
        and all(shapes[key](member) for key, member in value.items())
    )


def _is_distribution(value: Any) -> bool:
    return _PROBS(value) and math.isclose(sum(value.values()), 1, abs_tol=1e-6)


def _is_joint(cells: Any) -> bool:
    return _list(_CELL)(cells) and len({tuple(cell["states"]) for cell in cells}) == 1


_FLAG, _TEXT, _NUMBER = _of(bool), _of(str), _of(int, float, type(None))
_PROBS, _MARGINALS = _mapping(_of(int, float)), _mapping(_is_distribution)
_CELL = _object({"states": _mapping(_TEXT), "probability": _NUMBER}, margin=_NUMBER)
_REQUEST = _object({"line": _NUMBER, "system": _TEXT, "marginals": _MARGINALS})
_RULE = _object({"decision": _TEXT, "given": _mapping(_TEXT), "state": _TEXT})
_HEAD = {"exact": _FLAG, "log_evidence": _NUMBER}
_APPROXIMATE = {"converged": _FLAG, "iterations": _NUMBER, "margins": _mapping(_NUMBER)}
_ANSWERS = (
    _object(_HEAD | {"marginals": _MARGINALS}, **_APPROXIMATE),
    _object(_HEAD | {"joint": _is_joint}, **_APPROXIMATE),
    _object(
        {
            "exact": _FLAG,
            "explanations": _list(_object({"log_probability": _NUMBER, "states": _mapping(_TEXT)})),
        }
    ),
    _object(
        {"exact": _FLAG, "expected_utility": _NUMBER, "policies": _list(_RULE)},
        margin=_NUMBER,
        alternatives=_list(_mapping(_NUMBER)),
    ),
    _object({"exact": _FLAG, "requests": _mapping(_list(_REQUEST))}),
)
_MOST_PROBABLE = _object({"exact": _FLAG, "log_probability": _NUMBER, "states": _mapping(_TEXT)})
_STATE_LINES = re.compile(r'.*\{\n(?:[ ,]"(?:[^"\\]|\\.)*+": "(?:[^"\\]|\\.)*+"\n)*+\}\}\n')


def is_answer(text: str) -> bool:
    """Say whether `text` is the JSON of marginals, a joint, the most probable states or a request file."""
    document = json.loads(text)
    if not _MOST_PROBABLE(document):
        return any(shape(document) for shape in _ANSWERS)
    # A note has the shape of a state, so only the layout and the names can give it away.
    names = document["states"]
    has_stray_name = any("]." in name for name in names) and not all("." in name for name in names)
    return bool(_STATE_LINES.fullmatch(text)) and not has_stray_name


def is_record(text: str, record: type) -> bool:
    """Say whether `text` is the JSON of a dataclass of this type."""
    return _annotated(record)(json.loads(text))


def _annotated(hint: Any) -> Shape:
    """Return the shape that a value of this type has in JSON."""
    origin, arguments = get_origin(hint), get_args(hint)
    if is_dataclass(hint):
        return _object({name: _annotated(field) for name, field in get_type_hints(hint).items()})
    if origin in (Union, UnionType):
        return lambda value: any(_annotated(choice)(value) for choice in arguments)
    if origin in (list, tuple):
        return _list(_annotated(arguments[0]))
    if origin is dict:
        return _mapping(_annotated(arguments[1]))
    return _NUMBER if hint in (int, float) else _FLAG if hint is bool else _of(str, type(None))
