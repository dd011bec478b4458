"""`frozen`, a dataclass that is quick to define and to fill.

`dataclass(frozen=True)` compiles six methods for each class, which is a fifth of a short command's time. Here
only `__init__` is compiled. It is the type checker that refuses an assignment to a field.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

Record = TypeVar("Record")


@overload
def frozen(cls: type[Record], /) -> type[Record]: ...


@overload
def frozen(*, eq: bool = True, kw_only: bool = False) -> Callable[[type[Record]], type[Record]]: ...


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, eq: bool = True, kw_only: bool = False) -> Any:
    """Make a class a record. With `eq=False`, as for one that holds arrays, it equals only itself."""
    if cls is None:
        return partial(frozen, eq=eq, kw_only=kw_only)
    methods: dict[str, Any] = {"__repr__": _text}
    cls.__doc__ = cls.__doc__ or cls.__name__  # or else `dataclass` works out a signature to put there
    dataclass(cls, repr=False, eq=False, kw_only=kw_only)
    if eq:
        compared = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare))
        methods["__eq__"] = lambda one, other: type(one) is type(other) and compared(one) == compared(other)
        methods["__hash__"] = lambda one: hash(compared(one))
    for name in methods.keys() - vars(cls).keys():
        setattr(cls, name, methods[name])
    return cls


def _text(record: Any) -> str:
    shown = (f"{each.name}={getattr(record, each.name)!r}" for each in fields(record) if each.repr)
    return f"{type(record).__qualname__}({', '.join(shown)})"
