"""What the name of a column says of its numbers."""

import re

YEAR_WORDS = {"year", "yr", "season"}
DATE_WORDS = {"date", "datetime", "timestamp"}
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


def is_year(name: str) -> bool:
    return bool(YEAR_WORDS & _words(name)) and "per" not in _words(name)


def is_date(name: str) -> bool:
    """Say whether a name is that of the date of an event."""
    return bool(DATE_WORDS & _words(name)) and not is_of_birth(name)


def is_of_birth(name: str) -> bool:
    """Say whether a date or a year is when a thing began to exist, which dates no event."""
    return bool(BIRTH_WORDS & _words(name))


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
