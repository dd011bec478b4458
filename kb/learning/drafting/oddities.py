"""What may be amiss in a column of numbers: words among them, or a number that stands for a blank."""

import re
from collections.abc import Sequence
from itertools import product

from prmkb.errors import listing
from prmkb.learning.drafting.profiles import Column, by_column
from prmkb.model.bins import number_label
from prmkb.store.file.database import Database

SHOWN_WORDS = 3
MAX_SPIKES = 2
"""So many numbers at each end of the range may stand for blanks, as -999 and -998 do."""
FAR = 3
"""A spike lies so many times the range of the other numbers away. For one such as 999, once will do."""
MANY_NUMBERS = 10
_ADVICE = "name it with --missing"

_Counted = tuple[float, int]
"""A number, and the rows that have it."""


def stray_words(database: Database, columns: Sequence[Column], taken_for_numbers: bool) -> list[str]:
    """Describe the words in those columns that hold mostly numbers."""
    mixed = [
        column
        for column in columns
        if column.contents.words
        and (taken_for_numbers or column.contents.different_numbers > column.contents.words)
    ]
    words = by_column(database, "draft/words", mixed, "most", [SHOWN_WORDS] * len(mixed))
    doubts = []
    for column in mixed:
        contents = column.contents
        shown = listing([repr(text[:20]) for (text,) in words[column.number]])
        if contents.words > SHOWN_WORDS:
            shown += " and others"
        found = (
            f"{column} has {shown} among its numbers, in {contents.filled - contents.numbers:,} of its rows"
        )
        if taken_for_numbers:
            doubts.append(f"{found}, which count as blank")
        else:
            doubts.append(f"{found}, and so is taken for text: if that stands for a blank, {_ADVICE}")
    return doubts


def spikes(database: Database, columns: Sequence[Column]) -> list[str]:
    """Describe the numbers that lie far outside the others of their columns, as -999 does."""
    ends = by_column(database, "draft/extremes", columns, "most", [MAX_SPIKES + 1] * len(columns))
    doubts = []
    for column in columns:
        extremes = ends[column.number]
        for number, rows in _far_out(extremes) or _lone_negative(extremes, column.contents.different_numbers):
            doubts.append(
                f"{column} has {number_label(number)} in {rows:,} of its rows, far from its other numbers:"
                f" if that stands for a blank, {_ADVICE}"
            )
    return doubts


def _far_out(extremes: list[_Counted]) -> list[_Counted]:
    """Return the most numbers at both ends that each repeat, or are all nines, and lie far from the rest."""
    for below, above in sorted(product(range(MAX_SPIKES + 1), repeat=2), key=sum, reverse=True):
        rest = extremes[below : max(len(extremes) - above, 0)]
        if len(rest) < 2:
            continue
        low, high = rest[0][0], rest[-1][0]
        outer = [each for each in extremes if each not in rest]
        if all(_is_far(number, rows, low, high) for number, rows in outer):
            return outer
    return []


def _is_far(number: float, rows: int, low: float, high: float) -> bool:
    distance = max(low - number, number - high)
    if _is_all_nines(number):
        return distance > high - low
    return rows > 1 and distance > FAR * (high - low)


def _lone_negative(extremes: list[_Counted], different: int) -> list[_Counted]:
    """Return a repeated -1, -9 or -99 below many numbers, none of which is negative."""
    (lowest, rows), (second, _) = extremes[:2]
    is_code = lowest == -1 or _is_all_nines(lowest)
    if is_code and rows > 1 and lowest < 0 <= second and different > MANY_NUMBERS:
        return [(lowest, rows)]
    return []


def _is_all_nines(number: float) -> bool:
    return bool(re.fullmatch(r"-?9+(\.9+)?", number_label(number)))
