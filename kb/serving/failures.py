"""Why a request gets no answer, and the status and the JSON that say so."""

from dataclasses import replace

from prmkb.errors import (
    MAX_LISTED,
    BusyError,
    ImpossibleEvidenceError,
    InputProblem,
    PrmkbError,
    TooWideError,
)
from prmkb.serving.wording import Wording, in_keywords


class Forbidden(PrmkbError):
    """The server does not allow this."""


class NotFound(PrmkbError):
    """There is no such verb or path."""


class TooLarge(PrmkbError):
    """The request is over the limit of size."""


STATUSES: dict[type[PrmkbError], tuple[int, str]] = {
    Forbidden: (403, "It is not allowed"),
    NotFound: (404, "There is no such verb"),
    ImpossibleEvidenceError: (409, "The evidence is impossible"),
    TooLarge: (413, "The request is too large"),
    TooWideError: (422, "The answer needs too much memory, time or space"),
    BusyError: (503, "The server or the file is busy"),
    PrmkbError: (400, "The input is at fault"),
}
"""The first kind that fits counts."""


def status_of(error: PrmkbError) -> int:
    return next(status for kind, (status, _) in STATUSES.items() if isinstance(error, kind))


def described(error: PrmkbError, wording: Wording) -> dict[str, str | None]:
    """Return `error` and `hint`. Several problems that were found together get a line each."""
    problems = error.problems[:MAX_LISTED]
    lines = [f"{each.place}: {each.message}" if each.place else each.message for each in problems]
    hints = dict.fromkeys(wording.hint(each.hint) for each in problems if each.hint)
    return {"error": in_keywords("\n".join(lines)), "hint": "\n".join(filter(None, hints)) or None}


def warning_text(problem: InputProblem, wording: Wording) -> str:
    problem = replace(problem, message=in_keywords(problem.message), hint=wording.hint(problem.hint or ""))
    return problem.describe("warning").removeprefix("warning: ")
