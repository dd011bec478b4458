"""How ground atoms are named, as in `path(1,5)`. `queries/rules/macros.sql` names alike.

Each stored atom is an instance whose id is that name. So is each choice of a rule, as in `wet#1(front)`.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from prmkb.errors import PrmkbError
from prmkb.model.types import composed

Result = TypeVar("Result")
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_QUOTED = r""""(?:[^"\\]|\\.|"")*+"|'(?:[^'\\]|\\.|'')*+'"""
_ARGUMENT = rf"""{_QUOTED}|[^\s,()'"](?:[^,()'"]*[^\s,()'"])?"""
PREDICATE = r"[^\W\d]\w*|'\w[\w -]*'"
_ATOM = re.compile(
    rf"(\\\+)?\s*((?:{PREDICATE})(?:#\d+)?)\s*(?:\(\s*((?:{_ARGUMENT})(?:\s*,\s*(?:{_ARGUMENT}))*)\s*\))?"
)
_BARE = re.compile(rf"""[a-z][a-zA-Z0-9_]*|_|{NUMBER}|".*"|'.*'""")


class TypedAtom(NamedTuple):
    """A name that has the form of a ground atom. A word is a constant here, even with a capital."""

    predicate: str
    arguments: tuple[str, ...]
    """As they are typed, with any quotes."""

    def constants(self, in_prolog: bool) -> list[str]:
        return [constant_text(each, in_prolog) for each in self.arguments]

    @property
    def seems_to_have_variables(self) -> bool:
        return any(each[0] == "_" or each[0].isupper() for each in self.arguments)

    @property
    def ids(self) -> list[str]:
        """The id that it has in a file of Datalog and, if that differs, in one of ProbLog."""
        plain = [re.sub(r"^(0|-?[1-9]\d*)\.00?$", r"\1", each) for each in self.constants(in_prolog=False)]
        readings = (self.constants(in_prolog=True), plain)
        return list(dict.fromkeys(atom_id(self.predicate, each) for each in readings))


class AtomsNotStored(Exception):
    """Some names may be atoms of the rules, which have not been grounded for them yet."""

    def __init__(self, atoms: Sequence[TypedAtom]) -> None:
        self.atoms = atoms


def with_named_atoms(attempt: Callable[[Sequence[TypedAtom]], Result]) -> Result:
    """Make an attempt, and while it names atoms that are not stored, make it again with those to store."""
    atoms = list[TypedAtom]()
    while True:
        try:
            return attempt(atoms)
        except AtomsNotStored as missing:
            if set(atoms).issuperset(missing.atoms):
                name = atom_id(missing.atoms[0].predicate, missing.atoms[0].constants(in_prolog=False))
                hint = (
                    "check its arguments: an instance goes by its id, and has its class only where ids clash."
                )
                raise PrmkbError(f"there is no atom {name!r}", hint=hint) from None
            atoms += missing.atoms


def typed_atom(name: str) -> TypedAtom | None:
    if not (found := _ATOM.fullmatch(composed(name.strip()))):
        return None
    negation, predicate, arguments = found.groups("")
    return TypedAtom(negation + predicate, tuple(re.findall(_ARGUMENT, arguments)))


def atom_id(predicate: str, constants: Sequence[str]) -> str:
    shown = [text if _BARE.fullmatch(text) else "'" + text.replace("'", "''") + "'" for text in constants]
    return f"{predicate}({','.join(shown)})" if shown else predicate


def constant_text(written: str, in_prolog: bool) -> str:
    """Return the text that a constant stands for.

    In Prolog a number has one spelling, and differs from the same digits in quotes; and "a" differs from a.
    """
    if written[0] not in "\"'":
        if in_prolog and re.fullmatch(NUMBER, written):
            is_whole = written.lstrip("+-").isdecimal() and len(written) < 1000
            return str(int(written)) if is_whole else repr(float(written))
        return written
    quote = written[0]
    escape = rf"\\(?P<escaped>[\\\"'])|(?P<doubled>{quote}){quote}"
    text = re.sub(escape, lambda found: found["escaped"] or found["doubled"], written[1:-1])
    if in_prolog and (quote == '"' or not text or re.fullmatch(rf"""{NUMBER}|["'].*""", text)):
        return written
    return text
