"""Which columns hold dates: in one column, or as a year and a month in several."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from prmkb.learning.drafting import names
from prmkb.learning.drafting.profiles import DATE_SHARE, Column, Profile
from prmkb.learning.drafting.references import looks_like_ids
from prmkb.store.dates import read_dates
from prmkb.store.file.database import Database

MIN_UNNAMED, LEAST_UNNAMED, MAX_UNNAMED_DAYS, FIRST_UNNAMED_DAY = 20, 100_000, 25 * 365, 15 * 365
"""Without a name that says so, numbers are dates only if there are so many different ones, from this one
upwards, which are all dates and lie within so many days, none before that day since 1970."""


class Found(NamedTuple):
    dates: list[Column]
    ambiguous: list[Column]


def look_like_dates(column: Column) -> bool:
    """Say whether most cells have the shape of a date or a time, whether or not they can be read."""
    contents = column.contents
    dates = contents.dates + (0 if looks_like_ids(column) else contents.compact_dates)
    return dates >= DATE_SHARE * contents.filled


def find_dates(database: Database, columns: Sequence[Column]) -> Found:
    """Return the columns whose cells can nearly all be read as dates, and those that can in two ways."""
    found, tried = Found([], []), [each for each in columns if _are_expected(each) or _are_possible(each)]
    if not tried:
        return found
    written = database.columns("draft/dates", wanted={"col": np.array([column.number for column in tried])})
    read = read_dates(database, written)
    for column in tried:
        ours = written["source"] == column.number
        days = read.days[ours]
        if read.ambiguous[ours].any():
            found.ambiguous.append(column)
        elif _are_expected(column):
            if written["rows"][ours][~np.isnan(days)].sum() >= DATE_SHARE * column.contents.filled:
                found.dates.append(column)
        elif days.min() >= FIRST_UNNAMED_DAY and np.ptp(days) <= MAX_UNNAMED_DAYS:
            found.dates.append(column)
    return found


def dated_keys(database: Database, keys: Sequence[Column]) -> list[Column]:
    """Return the keys that are dates. A year counts as one, since a key cannot be an attribute."""
    years = [key for key in keys if names.is_year(key.name) and _lie_in(key, 1900, 2099)]
    return [*years, *find_dates(database, [key for key in keys if key not in years]).dates]


def _are_expected(column: Column) -> bool:
    contents = column.contents
    if look_like_dates(column) or (names.is_date(column.name) and not names.is_year(column.name)):
        return True
    if looks_like_ids(column):
        return False
    if contents.periods >= DATE_SHARE * contents.filled:
        return True
    return names.may_be_a_time(column.name) and contents.numeric and contents.high >= LEAST_UNNAMED


def _are_possible(column: Column) -> bool:
    contents = column.contents
    return (
        contents.numeric
        and not looks_like_ids(column)
        and contents.different_numbers >= MIN_UNNAMED
        and LEAST_UNNAMED <= contents.low <= contents.high < 10 * contents.low
    )


def split_dates(table: Profile, dates: Sequence[Column]) -> Iterator[tuple[str, list[Column]]]:
    """Yield a name for each date that a year, a month and perhaps a day spell, and those columns.

    They belong together if their names are otherwise alike. Beside some `dates`, a bare year and month are
    taken for parts of one of those.
    """
    parts = {
        (unit, tuple(word for word in words if word != spelt)): column
        for column in table.columns
        if column.contents.filled and column not in dates
        for words in [names.words_of(column.name)]
        for spelt in words
        if (unit := names.PART_WORDS.get(spelt))
    }
    has_date = any(each.table is table and not names.is_of_birth(each.name) for each in dates)
    for (unit, rest), year in parts.items():
        month, day = parts.get(("month", rest)), parts.get(("day", rest))
        if unit != "year" or names.is_of_birth(year.name) or (has_date and not rest):
            continue
        if month and _lie_in(year, 1900, 2099) and (_lie_in(month, 1, 12) or month.contents.month_names):
            name = "_".join([*(word for word in rest if word != "date"), "date"])
            yield name, [year, month, day] if day and _lie_in(day, 1, 31) else [year, month]


def _lie_in(column: Column, low: int, high: int) -> bool:
    return column.contents.integers and low <= column.contents.low <= column.contents.high <= high
