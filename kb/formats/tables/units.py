"""A row of units below the header, such as `,kg,cm`, which would pass for an instance."""

import re
from collections.abc import Collection

from prmkb.errors import Location, PrmkbError, listing
from prmkb.formats.tables.cells import MISSING_WORDS, is_ambiguous, plain_number
from prmkb.formats.tables.header_row import Head

MIN_NUMBERS = 2
_PLACEHOLDER = re.compile(r"[-\u2013\u2014?.]*")
_UNIT = re.compile(
    r"""[(\[].+[)\]] | \D*[%$\u20ac\u00a3\u00a5\u00b0\u00b2\u00b3\u00b5].*
    | [kmc]?m | [km]?g | k?Wh? | m?s | min | h | lbs? | EUR | USD | GBP | years | days""",
    re.VERBOSE,
)


def refuse_units(
    names: list[str], head: Head, origin: str, named: Collection[str], ids: Collection[str]
) -> None:
    """Refuse a first row that has no number, and has words above columns of numbers.

    `head` has the first rows by their lines. `named` has further blanks. The columns `ids` hold no amounts.
    One stray word in an ordinary row, such as `Ann,unknown`, is let through.
    """
    rows = {line: dict(enumerate(cells)) for line, cells in head.items() if any(cells)}
    if not rows:
        return
    blanks = {*MISSING_WORDS, *named}
    (line, first), *below = rows.items()
    said = {k: text for k, text in first.items() if text not in blanks and not _PLACEHOLDER.fullmatch(text)}
    if any(_is_number(text) or re.match(r"\d+[-/.:]\d", text) for text in said.values()):
        return
    numeric = [
        k
        for k, text in said.items()
        if k < len(names) and _only_numbers([row.get(k, "") for _, row in below], text, blanks)
    ]
    words = [said[k] for k in numeric if names[k].casefold() not in ids]
    fills_nothing_else = len(numeric) == len(said)
    if words and (fills_nothing_else or len(set(words)) > 1 or any(map(_UNIT.fullmatch, words))):
        raise PrmkbError(
            f"this row has {listing(list(map(repr, words)), 3)} above numbers, and may be a row of units",
            Location(origin, line),
            "delete it. If it is a row like the others, move it down, or name its blanks with --missing.",
        )


def _only_numbers(cells: list[str], word: str, blanks: Collection[str]) -> bool:
    """Say whether the cells are numbers or blanks, but for one in ten, and do not repeat `word`."""
    filled = [text for text in cells if text not in blanks and not _PLACEHOLDER.fullmatch(text)]
    numbers = sum(map(_is_number, filled))
    return numbers >= max(MIN_NUMBERS, 0.9 * len(filled)) and word not in filled


def _is_number(text: str) -> bool:
    return is_ambiguous(text) or plain_number(text) is not None
