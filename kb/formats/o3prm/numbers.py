"""Numbers where the grammar takes any label, so that a wrong one gets a precise message."""

import math
import re

from prmkb.errors import Location, PrmkbError

# Fifteen digits always survive being stored as a double.
INTEGER = re.compile(r"[+-]?[0-9]{1,15}")
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def integer(text: str, role: str, place: Location) -> int:
    if not INTEGER.fullmatch(text):
        raise PrmkbError(
            f"{role} must be an integer, not {text}", place, "write up to 15 digits and no point."
        )
    return int(text)


def real(text: str, role: str, place: Location) -> float:
    if not NUMBER.fullmatch(text) or not math.isfinite(value := float(text)):
        raise PrmkbError(
            f"{role} must be a finite number, not {text}", place, "write it like 2, 0.25 or 1e-5."
        )
    return value


def parameter_value(text: str, name: str, kind: str, place: Location) -> float:
    if kind == "date":
        raise PrmkbError(
            f"the date {name} cannot be set in a model", place, "give it in a column of a table."
        )
    read = integer if kind == "int" else real
    return float(read(text, f"parameter {name}", place))
