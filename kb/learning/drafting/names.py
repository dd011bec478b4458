"""What the name of a column says of its numbers."""

import re

YEAR_WORDS = {"year", "yr", "season"}
DATE_WORDS = {"date", "datetime", "timestamp"}
TIME_WORDS = {"time", "ts", "dt", "at", "on", "when", "epoch", "unix", "day", "month", "period", "yearmonth"}
PART_WORDS = {"year": "year", "yr": "year", "month": "month", "mon": "month", "mo": "month", "day": "day"}
COUNTERS = ("time", "period", "quarter", "month", "week", "day", "step", "tick")
"""The names of numbers that count time from some start. A month comes before the day, which may lie in it."""
NUMBER_WORDS = {"id", "no", "num", "number", "index"}
END_WORDS = {
    "last",
    "latest",
    "next",
    "update",
    "updated",
    "modified",
    "end",
    "closed",
    "expiry",
    "expires",
    "until",
}
BIRTH_WORDS = {
    "birth",
    "birthday",
    "birthdate",
    "birthyear",
    "born",
    "dob",
    "yob",
    "built",
    "founded",
    "established",
    "manufactured",
}


def words_of(name: str) -> list[str]:
    """Return `order`, `id` for `OrderID`, `order_id` and `Order Id`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_year(name: str) -> bool:
    return _has(name, YEAR_WORDS) and not _has(name, {"per"})


def is_date(name: str) -> bool:
    """Say whether a name is that of the date of an event."""
    return _has(name, DATE_WORDS) and not _has(name, {"to"}) and not is_of_birth(name)


def may_be_a_time(name: str) -> bool:
    """Say whether a name is one such as `created_at`, under which large numbers are likely to be dates."""
    return _has(name, TIME_WORDS | BIRTH_WORDS)


def counter_of(name: str) -> str | None:
    """Return `week` for `week`, `WeekNo` and `week_id`, and likewise for the other counters of time."""
    words = [word for word in words_of(name) if word not in NUMBER_WORDS]
    return words[0] if len(words) == 1 and words[0] in COUNTERS else None


def is_of_birth(name: str) -> bool:
    """Say whether a date or a year is when a thing began to exist, which dates no event."""
    return _has(name, BIRTH_WORDS)


def is_of_an_end(name: str) -> bool:
    """Say whether a date is one such as `last_update` or `end_date`, before which its row was there."""
    return _has(name, END_WORDS)


def _has(name: str, words: set[str]) -> bool:
    return any(word.rstrip("0123456789") in words for word in words_of(name))
