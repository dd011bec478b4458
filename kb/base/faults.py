"""How many faults a check of rows reports: a few, to show them, or all, to set their rows aside."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from prmkb.base.arrays import Bools
from prmkb.errors import MAX_LISTED

_wants_all = ContextVar("all faults", default=False)


@contextmanager
def finding_all_faults() -> Iterator[None]:
    token = _wants_all.set(True)
    try:
        yield
    finally:
        _wants_all.reset(token)


def wants_all_faults() -> bool:
    return _wants_all.get()


def most_faults() -> int:
    """Return how many to report. One more than an error lists lets it say that there are more."""
    return sys.maxsize >> 2 if wants_all_faults() else MAX_LISTED + 1


def first_faults(faulty: Bools) -> list[int]:
    """Return those of the marked rows that are to be reported."""
    return list(map(int, np.flatnonzero(faulty)[: most_faults()]))
