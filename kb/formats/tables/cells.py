"""Numbers and missing values, as people write them in a cell.

Whole columns are read by the macros of `queries/load/cells.sql`, which follow the same rules.
"""

import re
from collections.abc import Iterable
from numbers import Real

from prmkb.errors import PrmkbError

Missing = str | float | Iterable[str | float] | None
"""One or more texts that stand for a blank cell, besides the `MISSING_WORDS`."""

MISSING_WORDS = ("NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "\\N", "<NA>", "NaT")
MAX_DECIMALS = 6
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\u2019 \xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def is_ambiguous(text: str) -> bool:
    """Say whether the comma of a number such as 1,250 may as well mark thousands as decimals."""
    return bool(re.fullmatch(r"[+\-\u2212]?[1-9]\d{0,2},\d{3}", text))


def plain_number(text: str) -> str | None:
    """Return `1250.5` for `1,250.5`, `1.250,5` or `1 250,5`, and None for what is not clearly a number."""
    if is_ambiguous(text):
        return None
    text = text.replace("\u2212", "-")
    if (grouped := _GROUPED.fullmatch(text)) and not re.fullmatch(r"[+-]?\d+\.\d+", text):
        text = text.replace(grouped[1], "")
    is_number = re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text)
    return text.replace(",", ".") if is_number else None


def named_blanks(missing: Missing) -> tuple[str, ...]:
    """Return the texts that the option `--missing` names."""
    if missing is None:
        return ()
    values = list(missing) if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    for value in values:
        if not isinstance(value, str | Real) or "\0" in str(value):
            raise PrmkbError(f"--missing cannot be {value!r}", hint="give the text of a cell, such as -999.")
    texts = (str(value).strip() for value in values)
    return tuple(dict.fromkeys(filter(None, texts)))


def blank_spellings(named: Iterable[str]) -> list[str]:
    """Return the named blanks, and the other ways of writing those that are numbers: -999.0 for -999."""
    spellings = set(named)
    for text in list(spellings):
        number = re.fullmatch(r"(-?(?:0|[1-9]\d*))(?:[.,](\d+))?", text)
        if number is None or is_ambiguous(text):
            continue
        whole, decimals = number[1], (number[2] or "").rstrip("0")
        for places in range(len(decimals), MAX_DECIMALS + 1):
            with_point = f"{whole}.{decimals.ljust(places, '0')}".removesuffix(".")
            with_comma = with_point.replace(".", ",")
            spellings.add(with_point)
            if not is_ambiguous(with_comma):
                spellings.add(with_comma)
    return sorted(spellings | {re.sub(r"^-(?=\d)", "\u2212", text) for text in spellings})
