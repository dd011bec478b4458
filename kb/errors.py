"""What prmkb says when its input is at fault: where, what, and how to fix it.

Messages name options as the command line does, such as `--memory`. In Python they are shown as keywords.
"""

import difflib
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

MAX_LISTED = 10
_SWITCHES = {"approximate", "dry_run", "filter", "impute", "lift", "log_evidence", "overwrite", "patterns"}
_SWITCHES |= {"add", "append", "future", "no_fit", "structure", "replace", "save", "sql", "sync"}
_NOT_KEYWORDS = {"joint": "joint()", "out": "prmkb.write()"}
_FLAG = r"(?<![^\s(`])--(?P<flag>[a-z]+(?:-[a-z]+)*)(?=[.,;:)`]*(?:\s|$))"
OPTIONS = re.compile(
    rf"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*")(?!\w)  # the user's own text, which stays
    | `(?:prmkb\ )?(?P<verb>[a-z]+)(?P<options>(?:\ --[a-z-]+)+)`
    | `prmkb\ (?P<command>[a-z]+)`
    | (?P<example>as\ in\ )?{_FLAG}(?:\ (?P<value>(?(example)\w|[\dA-Z])[\w.:-]*(?<![.:])))?""",
    re.VERBOSE,
)
_on_command_line = False
wording: ContextVar[Callable[[str], str] | None] = ContextVar("wording", default=None)
"""What words the messages of this thread, if it works for a client of the server."""


@contextmanager
def naming_flags() -> Iterator[None]:
    """Meanwhile, show the options in messages as they are written, in every thread."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def worded(text: str) -> str:
    """Return a message for its reader: in Python, `--dry-run` becomes `dry_run=True`."""
    if for_a_client := wording.get():
        return for_a_client(text)
    return text if _on_command_line else OPTIONS.sub(_in_python, text)


def _in_python(found: re.Match[str]) -> str:
    if verb := found["verb"] or found["command"]:
        return f"`{verb}({', '.join(map(worded, (found['options'] or '').split()))})`"
    if not found["flag"]:
        return found[0]
    before, name, value = found["example"] or "", found["flag"].replace("-", "_"), found["value"]
    if name in _SWITCHES or name in _NOT_KEYWORDS:
        return before + " ".join(filter(None, [_NOT_KEYWORDS.get(name, f"{name}=True"), value]))
    return f"{before}{name}={'' if value is None else value if value.isdecimal() else repr(value)}"


@dataclass(frozen=True)
class Location:
    """A file, and a line of it (a row, in Parquet or a sheet) where one applies."""

    path: str
    line: int | None = None

    def __str__(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


@dataclass(frozen=True)
class InputProblem:
    message: str
    place: Location | None = None
    hint: str | None = None

    def describe(self, severity: str) -> str:
        where = f"{self.place}: " if self.place else ""
        hint = f"\n  hint: {worded(self.hint)}" if self.hint else ""
        return "\n".join(map(printable, f"{where}{severity}: {worded(self.message)}{hint}".split("\n")))


class PrmkbError(Exception):
    """A fault in the input. `problems` holds all that were found together."""

    def __init__(self, message: str, place: Location | None = None, hint: str | None = None) -> None:
        super().__init__(worded(message))
        self.problems = [InputProblem(message, place, hint)]

    def __str__(self) -> str:
        lines = [problem.describe("error") for problem in self.problems[:MAX_LISTED]]
        if len(self.problems) > MAX_LISTED:
            lines.append(f"... and more; these are the first {MAX_LISTED}")
        return "\n".join(lines)


class BusyError(PrmkbError):
    """Another process holds the knowledge base."""


class TooWideError(PrmkbError):
    """An exact answer needs more memory than the limit allows."""


class ImpossibleEvidenceError(PrmkbError):
    """The findings together have probability zero."""


class PrmkbWarning(UserWarning):
    """Input that was accepted, but may not mean what its author intended."""


def refuse(problems: Iterable[InputProblem]) -> None:
    """Raise one error for all of `problems`, if there are any."""
    found = list(dict.fromkeys(problems))
    if found:
        error = PrmkbError(found[0].message)
        error.problems = found
        raise error


def warn(message: str, place: Location | None = None, hint: str | None = None) -> None:
    """Give a warning to the listener of the call in progress, or without one to Python's `warnings`."""
    _listener.get()(InputProblem(message, place, hint))


def _warn_in_python(problem: InputProblem) -> None:
    warnings.warn(problem.describe("warning"), PrmkbWarning, stacklevel=3)


_listener: ContextVar[Callable[[InputProblem], None]] = ContextVar("warnings", default=_warn_in_python)


@contextmanager
def warnings_to(listener: Callable[[InputProblem], None]) -> Iterator[None]:
    """Within the block, give this thread's warnings to `listener`. Calls in other threads keep their own."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def ignoring_warnings(pattern: str) -> AbstractContextManager[None]:
    """Within the block, drop this thread's warnings in whose message `pattern` is found."""
    outer = _listener.get()

    def pass_on(problem: InputProblem) -> None:
        if not re.search(pattern, problem.message):
            outer(problem)

    return warnings_to(pass_on)


def printable(text: str) -> str:
    """Replace the control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)


def cause_of(error: Exception) -> str:
    """Return in one line what the system, or a library, says went wrong."""
    return getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__


def listing(names: Sequence[str], most: int = MAX_LISTED) -> str:
    """Return 'a, b, c', cut short with the number left out."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggest(word: str, choices: Iterable[str], kind: str) -> str:
    """Return a hint with the choices nearest to `word`. `kind` is their plural, such as 'states'."""
    names = list(dict.fromkeys(choices))
    if not names:
        return f"there are no {kind}."
    by_aggregates = {name.casefold(): name for name in names}
    near = difflib.get_close_matches(word.casefold(), by_aggregates, n=3)
    guess = f"did you mean {' or '.join(repr(by_aggregates[name]) for name in near)}? " if near else ""
    return f"{guess}The {kind} are {listing(names)}."


def missing_extra(feature: str, extra: str) -> PrmkbError:
    hint = f"in the folder of prmkb, run: pip install '.[{extra}]'"
    return PrmkbError(f"{feature} needs the optional extra prmkb[{extra}]", hint=hint)


def damaged(table: str, fault: str) -> PrmkbError:
    """Return the error for stored rows that prmkb cannot have written."""
    return PrmkbError(
        f"the knowledge base is damaged: its table {table} has {fault}",
        hint="only prmkb may write to its tables. Restore a copy, or load your files into a new one.",
    )
