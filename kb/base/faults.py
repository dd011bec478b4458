"""How the checks of rows report their faults: a few, to show them, or all, to set their rows aside."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from prmkb.base.arrays import Bools
from prmkb.errors import MAX_LISTED, InputProblem, PrmkbError, refuse

_wants_all = ContextVar("all faults", default=False)
_put_off: ContextVar[list[InputProblem] | None] = ContextVar("put off", default=None)


@contextmanager
def finding_all_faults() -> Iterator[None]:
    token = _wants_all.set(True)
    try:
        yield
    finally:
        _wants_all.reset(token)


@contextmanager
def reporting_together() -> Iterator[None]:
    """At the end, refuse what `refuse_later` was given, with any later problems of the same files."""
    problems: list[InputProblem] = []
    token = _put_off.set(problems)
    try:
        yield
    except PrmkbError as error:
        if not problems:
            raise
        files = {_position(problem)[0] for problem in problems}
        problems += [problem for problem in error.problems if _position(problem)[0] in files]
    finally:
        _put_off.reset(token)
    refuse(in_file_order(problems))


def refuse_later(problems: Sequence[InputProblem]) -> None:
    """Refuse some rows. Within `reporting_together`, the caller may first go on without them."""
    earlier = _put_off.get()
    if earlier is None or wants_all_faults() or len(problems) > MAX_LISTED:
        refuse(problems)
    else:
        earlier += problems


def in_file_order(problems: Sequence[InputProblem]) -> list[InputProblem]:
    return sorted(problems, key=_position)


def _position(problem: InputProblem) -> tuple[str, int]:
    return (problem.place.path, problem.place.line or 0) if problem.place else ("", 0)


def wants_all_faults() -> bool:
    return _wants_all.get()


def most_faults() -> int:
    """Return how many to report. One more than an error lists lets it say that there are more."""
    return sys.maxsize >> 2 if wants_all_faults() else MAX_LISTED + 1


def first_faults(faulty: Bools) -> list[int]:
    """Return those of the marked rows that are to be reported."""
    return list(map(int, np.flatnonzero(faulty)[: most_faults()]))
