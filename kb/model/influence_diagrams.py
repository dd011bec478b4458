"""Decisions and utilities, which make a network an influence diagram.

A decision is an attribute whose parents are what is known when it is taken. Its table is a uniform
placeholder for a policy. A utility is an attribute with a single state, whose table holds its values.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.errors import Location, PrmkbError
from prmkb.model.distributions import normalise
from prmkb.model.records import Attribute, Type

UTILITY = Type("(utility)", ("",))

Kind = Literal["chance", "decision", "utility"]
Describe = Callable[[int], tuple[str, Location]]
"""Gives the name and the place of a row."""


def kind_of(attribute: Attribute) -> Kind:
    if attribute.decision:
        return "decision"
    return "utility" if attribute.type == UTILITY.name else "chance"


def check_utilities(values: Floats, describe: Describe) -> Floats:
    """Return a column of utilities, unless one of them is not finite."""
    if len(faulty := np.flatnonzero(~np.isfinite(values))):
        name, place = describe(int(faulty[0]))
        raise PrmkbError(f"the utility {name} is {values.flat[faulty[0]]}", place, "it must be finite.")
    return values


def evaluated_rows(values: Floats, describe: Describe) -> Floats:
    """Check the rows that a table's formulas gave: utilities if one column, or else distributions."""
    if values.shape[1] == 1:
        return check_utilities(values, describe)
    return normalise(values, describe)
