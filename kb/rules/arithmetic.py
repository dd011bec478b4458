"""Arithmetic as SQL. Every number is a double, so a whole one is exact up to 2^53.

A result becomes text again, like any value of a rule. In a ProbLog file that text shows whether the number is
a float, since there 2.0 is not 2.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

LARGEST_WHOLE = 2**53


class _Operation(NamedTuple):
    sql: str
    result: Literal["whole", "float", "as operands", "as chosen"]


class Number(NamedTuple):
    """Two expressions of SQL. The value is NULL or not finite where there is no such number."""

    value: str
    is_float: str


_POWER = _Operation("pow({0}, {1})", "as operands")
OPERATIONS = {
    ("+", 2): _Operation("({0} + {1})", "as operands"),
    ("-", 2): _Operation("({0} - {1})", "as operands"),
    ("*", 2): _Operation("({0} * {1})", "as operands"),
    ("/", 2): _Operation("({0} / {1})", "float"),
    ("//", 2): _Operation("floor({0} / {1})", "as operands"),
    ("mod", 2): _Operation("fmod({0}, {1})", "as operands"),
    ("**", 2): _POWER,
    ("^", 2): _POWER,
    ("+", 1): _Operation("{0}", "as operands"),
    ("-", 1): _Operation("(0 - {0})", "as operands"),
    ("abs", 1): _Operation("abs({0})", "as operands"),
    ("min", 2): _Operation("least({0}, {1})", "as chosen"),
    ("max", 2): _Operation("greatest({0}, {1})", "as chosen"),
    ("exp", 1): _Operation("exp({0})", "float"),
    ("log", 1): _Operation("try(ln({0}))", "float"),
    ("sqrt", 1): _Operation("try(sqrt({0}))", "float"),
    ("float", 1): _Operation("{0}", "float"),
    ("floor", 1): _Operation("floor({0})", "whole"),
    ("ceiling", 1): _Operation("ceil({0})", "whole"),
    ("round", 1): _Operation("round_even({0}, 0)", "whole"),
    ("truncate", 1): _Operation("trunc({0})", "whole"),
}
"""By name and number of operands."""
PROLOG_OPERATIONS = OPERATIONS | {
    ("rem", 2): OPERATIONS["mod", 2],
    ("div", 2): OPERATIONS["//", 2],
    ("integer", 1): OPERATIONS["truncate", 1],
    ("float_integer_part", 1): OPERATIONS["truncate", 1],
    ("float_fractional_part", 1): _Operation("({0} - trunc({0}))", "as operands"),
    ("sign", 1): _Operation("sign({0})::DOUBLE", "whole"),
    ("exp", 2): _Operation("pow({0}, {1})", "float"),
    **dict.fromkeys((("atan", 2), ("atan2", 2)), _Operation("atan2({0}, {1})", "float")),
    **{
        (name, 1): _Operation(f"try({name}({{0}}))", "float")
        for name in ("log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
    },
}
"""Those of a ProbLog file, as ProbLog has them: its `rem` has the sign of the divisor."""


def computed(operator: str, operands: Sequence[Number]) -> Number:
    sql, result = PROLOG_OPERATIONS[operator, len(operands)]
    value, first, last = sql.format(*(each.value for each in operands)), operands[0], operands[-1]
    if result == "as operands":
        return Number(value, f"({' OR '.join(each.is_float for each in operands)})")
    if result == "as chosen":
        return Number(value, f"if({value} = {first.value}, {first.is_float}, {last.is_float})")
    return Number(value, "true" if result == "float" else "false")


def is_too_large(text: str, value: str) -> str:
    """Return the condition that a text, which is read as `value`, is a whole number over the largest."""
    digits = f"ltrim(trim({text}::VARCHAR), '+-')"
    is_whole = f"regexp_full_match({digits}, '[0-9]+') AND {digits} <> '{LARGEST_WHOLE}'"
    return f"CASE WHEN abs({value}) >= {LARGEST_WHOLE} THEN {is_whole} END"


def rounded(number: Number, in_prolog: bool) -> Number:
    """Return the number that `as_text` shows. The lambda names it once, or a chain of results would
    multiply."""
    kept = f"if(x = trunc(x), x, try_cast({_fraction('x', in_prolog)} AS DOUBLE))"
    return number._replace(value=f"list_transform([{number.value}], lambda x: {kept})[1]")


def as_text(number: Number, in_prolog: bool) -> str:
    """Return a number as text. A fraction is rounded, so that 0.1 + 0.2 is 0.3."""
    value = number.value
    is_whole = f"{value} = trunc({value}) AND abs({value}) <= {LARGEST_WHOLE}"
    if in_prolog:
        is_whole += f" AND NOT {number.is_float}"
    return f"CASE WHEN {is_whole} THEN {value}::BIGINT::VARCHAR ELSE {_fraction(value, in_prolog)} END"


def _fraction(value: str, in_prolog: bool) -> str:
    """ProbLog keeps 15 decimals, and other rules keep 15 digits."""
    return (
        f"try_cast(printf('%.15f', {value}) AS DOUBLE)::VARCHAR" if in_prolog else f"printf('%.15g', {value})"
    )
