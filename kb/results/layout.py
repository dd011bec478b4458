"""How a kind of result is laid out: its columns as a table, and its shape as JSON.

A result arranges its rows by its layout. By the same layout, a file is later known as an earlier result.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from itertools import product
from types import NoneType, UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

from numpy.typing import NDArray

from prmkb.base.frozen import frozen

Column = tuple[str, NDArray[Any]]
Shape = Callable[[Any], bool]
"""A test of a value that was read from JSON."""


@frozen
class Layout:
    columns: Sequence[str]
    optional: Sequence[str] = ()
    """The columns that only some results have, such as `margin`."""
    follows_others: bool = False
    """Whether columns that depend on the question come before these."""
    document: type | None = None
    """The TypedDict of its JSON. Without one, the JSON is a list with an object for each row."""
    document_text: str | None = None
    """A pattern for the whole text of the JSON, where the shape alone would not show an added note."""

    def names(self, **has: bool) -> list[str]:
        """Return the columns of one result. A keyword says whether it has an optional one."""
        return [name for name in self.columns if name not in self.optional or has.get(name)]

    def arranged(self, arrays: Mapping[str, NDArray[Any] | None]) -> list[Column]:
        """Put named arrays in the order of the columns. An optional one may be None."""
        in_order = [(name, arrays[name]) for name in self.columns]
        return [(name, array) for name, array in in_order if array is not None]

    def variants(self) -> list[list[str]]:
        """Return the columns for each choice of the optional ones."""
        choices = product([True, False], repeat=len(self.optional))
        return [self.names(**dict(zip(self.optional, choice, strict=True))) for choice in choices]

    def others_in(self, header: Sequence[str]) -> list[str] | None:
        """Return the columns that come before these in a header, or None if it does not end in these."""
        for names in self.variants():
            if list(header[-len(names) :]) == names:
                return list(header[: -len(names)])
        return None

    def is_document(self, text: str, value: Any) -> bool:
        """Say whether a JSON text, which holds `value`, is a result of this kind with nothing added."""
        if self.document is None or not shape_of(self.document)(value):
            return False
        return self.document_text is None or re.fullmatch(self.document_text, text) is not None


def shape_of(hint: Any) -> Shape:
    """Return the test of whether a value has a type, with no member added. `Annotated` adds a further one."""
    origin: Any = get_origin(hint)
    arguments = get_args(hint)
    if is_dataclass(hint) or is_typeddict(hint):
        return _object_shape(get_type_hints(hint, include_extras=True))
    if origin is NotRequired:
        return shape_of(arguments[0])
    if origin is Annotated:
        plain, further = shape_of(arguments[0]), arguments[1]
        return lambda value: plain(value) and further(value)
    if origin in (Union, UnionType):
        choices = [shape_of(choice) for choice in arguments]
        return lambda value: any(choice(value) for choice in choices)
    if origin in (list, tuple):
        item = shape_of(arguments[0])
        return lambda value: isinstance(value, list) and all(map(item, value))
    if origin is dict:
        member = shape_of(arguments[1])
        return lambda value: isinstance(value, dict) and all(map(member, value.values()))
    if hint in (int, float):
        return lambda value: type(value) in (int, float, NoneType)  # what is not finite is written as null
    if hint in (bool, NoneType):
        return lambda value: type(value) is hint
    return lambda value: isinstance(value, str)


def _object_shape(hints: dict[str, Any]) -> Shape:
    shapes = {name: shape_of(hint) for name, hint in hints.items()}
    required = {name for name, hint in hints.items() if get_origin(hint) is not NotRequired}

    def has_shape(value: Any) -> bool:
        if not (isinstance(value, dict) and required <= value.keys() <= shapes.keys()):
            return False
        return all(shapes[name](member) for name, member in value.items())

    return has_shape
