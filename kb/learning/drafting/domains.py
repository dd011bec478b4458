"""The type of each column that is neither a key nor a reference; or why it stays a property."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from prmkb.base.frozen import frozen
from prmkb.formats.o3prm.labels import can_be_label, spelt
from prmkb.learning.drafting import oddities
from prmkb.learning.drafting.dates import find_dates, look_like_dates
from prmkb.learning.drafting.names import is_date, is_year
from prmkb.learning.drafting.profiles import NUMERIC_SHARE, Column, by_column
from prmkb.learning.drafting.references import counts_rows, looks_like_ids
from prmkb.model.bins import number_label
from prmkb.store.file.database import Database
from prmkb.store.tables.shaping import OTHER

MAX_LABEL_LENGTH = 60
MIN_COVERED = 0.8
"""The share of the rows that the labels must cover, if the rest is to be `other`."""
MAX_OWN_BINS = 24
"""So many whole numbers can each have a bin of their own."""
MAX_LEVELS, MIN_LEVEL_ROWS = 12, 5
"""So few whole numbers, each in so many rows, are taken to be all that there are."""


@frozen
class Domain:
    """What a column becomes."""

    type: str | None
    """The type as the model spells it, or None for a property."""
    detail: str
    """What the account of the draft says about it."""
    doubt: str | None = None
    is_date: bool = False
    """Whether it is a parameter, and not an attribute."""


TIMES = Domain(None, "dates or times")
DATES = Domain("param date", TIMES.detail, is_date=True)
AMBIGUOUS_DATES = replace(
    DATES,
    doubt="has dates such as 3/4/2026 that can be read in two ways, and count as blank: write 2026-04-03",
)
"""They are declared all the same, so that no aggregate takes their rows for undated."""


class _Bin(NamedTuple):
    """A range of a column's numbers, with its rows, and those of them that are at either end."""

    low: float
    high: float
    rows: int
    at_low: int
    at_high: int


def bins_for(rows: int) -> int:
    """Return how many bins so many rows can fill: 3 for a hundred, 5 for a thousand, and 10 at most."""
    return min(max(round(2 * math.log10(rows)) - 1, 3), 10)


def labels_for(rows: int) -> int:
    """Return the most labels for a column of so many rows: about their square root, from 20 to 200."""
    return min(max(math.isqrt(rows), min(rows // 8, 60), 20), 200)


def domains(database: Database, columns: Sequence[Column]) -> tuple[dict[Column, Domain], list[str]]:
    """Choose a type for each column: intervals for amounts, labels for text, or none.

    Also return what may be amiss among the numbers.
    """
    found = {column: domain for column in columns if (domain := _without_type(column))}
    dates = find_dates(database, [column for column in columns if found.get(column, TIMES) == TIMES])
    found |= dict.fromkeys(dates.dates, DATES) | dict.fromkeys(dates.ambiguous, AMBIGUOUS_DATES)
    numeric = [column for column in columns if column not in found and _measures(column)]
    textual = [column for column in columns if column not in found and not _measures(column)]
    bins = by_column(database, "draft/bins", numeric, "bins", list(map(_bins_wanted, numeric)))
    most = [labels_for(column.contents.filled) + 1 for column in textual]
    labels = by_column(database, "draft/labels", textual, "most", most)
    found |= {column: _of_numbers(column, [_Bin(*row) for row in bins[column.number]]) for column in numeric}
    found |= {column: _of_labels(column, dict(labels[column.number])) for column in textual}
    not_codes = [column for column in textual if not (looks_like_ids(column) or column.contents.padded)]
    doubts = oddities.stray_words(database, numeric, taken_for_numbers=True)
    doubts += oddities.stray_words(database, not_codes, taken_for_numbers=False)
    doubts += [
        f"{column} may hold dates, but is not read so, and no aggregate can be cut off by it: "
        "write them as 2026-04-03"
        for column in (*numeric, *textual)
        if is_date(column.name) and not _has_years(column)
    ]
    return found, doubts + oddities.spikes(database, numeric)


def _without_type(column: Column) -> Domain | None:
    contents = column.contents
    if not contents.filled:
        return Domain(None, "empty")
    if counts_rows(column):
        return Domain(None, "it counts the rows")
    if contents.different == 1 or (contents.numeric and contents.different_numbers == 1):
        return Domain(None, "always the same")
    if look_like_dates(column):
        return TIMES
    if contents.ambiguous:
        doubt = "has a number such as 1,250, whose comma could mean two things: write it without, to use it"
        return Domain(None, "unclear numbers", doubt)
    if _has_bracketed_numbers(column):
        doubt = "has numbers such as (3.5) or 3.5-, which may be negative: write them as -3.5, to use it"
        return Domain(None, "unclear numbers", doubt)
    if contents.has_units and not contents.numeric and contents.different > labels_for(contents.filled):
        return Domain(None, "numbers with units", "has units in its cells: write plain numbers, to use it")
    return Domain(None, "free text") if contents.length > MAX_LABEL_LENGTH else None


def _has_bracketed_numbers(column: Column) -> bool:
    """Say whether a column has negative numbers as accountants write them.

    To take these for blanks would drop the negative numbers alone. A few such as `(1)` may be labels.
    """
    contents = column.contents
    if not contents.bracketed or contents.bracketed + contents.numbers < NUMERIC_SHARE * contents.filled:
        return False
    return contents.numbers > 0 or contents.different > labels_for(contents.filled)


def _measures(column: Column) -> bool:
    """Say whether a column's cells are amounts. Codes may be numbers too, but their order means nothing."""
    contents = column.contents
    if _has_years(column):
        return True
    if contents.has_numerals and contents.different <= MAX_LEVELS:  # as 1, 2, 3 and 4+ are
        return False
    is_code = contents.whole and (contents.padded or looks_like_ids(column))
    return contents.numeric and (
        not is_code or (contents.different_numbers <= MAX_OWN_BINS and not contents.padded)
    )


def _has_years(column: Column) -> bool:
    """Tomorrow's rows will have a year that today's lack, so years are never labels."""
    contents = column.contents
    return (
        is_year(column.name)
        and contents.numeric
        and contents.whole
        and 1000 <= contents.low <= contents.high < 3000
    )


def _bins_wanted(column: Column) -> int:
    """Return how many bins a column gets, or 0 for one for each number, as months and hours may have."""
    contents, bins = column.contents, bins_for(column.contents.numbers)
    few = max(bins, min(math.sqrt(contents.numbers) / 2, MAX_OWN_BINS)) if contents.whole else bins
    return 0 if contents.different_numbers <= few else bins


def _of_numbers(column: Column, bins: list[_Bin]) -> Domain:
    contents = column.contents
    values = [each.low for each in bins]
    if contents.whole and contents.different_numbers == len(bins) and not _has_years(column):
        if values == [0, 1]:
            return Domain("boolean", "0 and 1")
        if (
            len(bins) <= MAX_LEVELS
            and min(each.rows for each in bins) >= MIN_LEVEL_ROWS
            and max(map(abs, values)) < 1e15
        ):
            texts = list(map(number_label, values))
            is_range = contents.high - contents.low + 1 == len(bins)
            kind = f"int({texts[0]}, {texts[-1]})" if is_range else f"labels({', '.join(texts)})"
            return Domain(kind, f"{len(bins)} whole numbers")
    cuts = [_cut(below, above) for below, above in pairwise(bins)]
    detail = f"{len(bins)} intervals, over {contents.low:.6g} to {contents.high:.6g}"
    return Domain(f"real(-inf, {', '.join(cuts)}, inf)", detail)


def _cut(below: _Bin, above: _Bin) -> str:
    """Return a short number between two bins. It may move a few rows across, but no value that is common."""
    low, high = below.high, above.low
    width_below, width_above = below.high - below.low, above.high - above.low
    if below.at_high < below.rows / 20 and width_below < 10 * width_above:
        low -= width_below / 20
    if above.at_low < above.rows / 20:
        high += min(width_above, width_below) / 20
    if low < 0 <= high:
        return "0"
    for digits in range(17):
        near = (f"{value:.{digits}e}" for value in (above.low, low / 2 + high / 2))
        if fitting := [float(text) for text in near if low < float(text) <= high]:
            break
    cut = fitting[0]
    return number_label(cut) if 1e-6 < abs(cut) < 1e15 else repr(cut)


def _of_labels(column: Column, counts: dict[str, int]) -> Domain:
    contents = column.contents
    if {text.lower() for text in counts} <= {"true", "false"}:
        return Domain("boolean", "true and false")
    if len(counts) == 1:
        return Domain(None, "always the same")
    most = labels_for(contents.filled)
    kept = {text: rows for text, rows in counts.items() if can_be_label(text)}
    if len(counts) > most:
        kept = {text: rows for text, rows in list(kept.items())[: most - 1] if rows > 1}
    covered, repeats = sum(kept.values()), contents.filled / contents.different
    too_many = len(counts) > most and covered < MIN_COVERED * contents.filled
    if (
        too_many
        or all(text.casefold() == OTHER for text in kept)
        or repeats < (2 if len(counts) > 4 else 1.2)
    ):
        doubt = "repeats many different values: if they are ids, give a table of them too"
        return Domain(
            None, f"{contents.different:,} different values", doubt if too_many and repeats >= 3 else None
        )
    labels = sorted(kept, key=_natural)
    detail = f"{len(kept)} labels" if len(kept) > 1 else f"{len(kept)} label"
    if covered < contents.filled:
        labels = [*(label for label in labels if label.casefold() != OTHER), OTHER]
        detail += f", and `{OTHER}` for the rarest {contents.filled - covered:,} rows"
    return Domain(f"labels({', '.join(map(spelt, labels))})", detail, _doubt_na(column, kept))


def _doubt_na(column: Column, labels: Iterable[str]) -> str | None:
    """Return a doubt about the word NA among codes such as EU and SA, where it may be one too."""
    is_named = "NA" in column.table.sources[0].missing
    if column.contents.has_na and not is_named and all(re.fullmatch(r"[A-Z]{2,5}", text) for text in labels):
        return "has NA, which counts as blank: if it is a label, add it to the type and load the table again"
    return None


def _natural(text: str) -> list[Any]:
    """Return a key that sorts `A2` before `A10`."""
    parts = re.split(r"([0-9]{1,18})", text.casefold())
    return [int(part) if k % 2 else part for k, part in enumerate(parts)]
