"""Looking up a declaration by its full name, or by a dotted tail of it."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from prmkb.errors import Location, PrmkbError, listing, suggest
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.modules import Module

Declared = TypeVar("Declared", syntax.Type, syntax.Class, syntax.System)


class Namespace(Generic[Declared]):
    """The types, the classes and interfaces, or the systems of all modules."""

    def __init__(self, modules: Iterable[Module], kind: type[Declared], plural: str) -> None:
        self.declarations: dict[str, Declared] = {}
        self._singular, self._plural = kind.__name__.lower(), plural
        self._by_tail: dict[str, set[str]] = {}
        for module in modules:
            for declaration in module.file.declarations:
                if isinstance(declaration, kind):
                    self._declare(declaration, module)

    def _declare(self, declaration: Declared, module: Module) -> None:
        name = module.prefix + declaration.name
        if name in self.declarations:
            hint = f"the first is at {self.declarations[name].place}."
            raise PrmkbError(f"{self._singular} {name} is declared twice", declaration.place, hint)
        self.declarations[name] = declaration
        for spelling in [name, *(f"{alias}.{declaration.name}" for alias in module.names)]:
            parts = spelling.split(".")
            for start in range(len(parts)):
                self._by_tail.setdefault(".".join(parts[start:]), set()).add(name)

    def matches(self, name: str) -> list[str]:
        """Return the full names that `name` may stand for. An exact match hides all others."""
        return [name] if name in self.declarations else sorted(self._by_tail.get(name, ()))

    def resolve(self, name: str, place: Location) -> str:
        """Return the one full name that `name` stands for."""
        matches = self.matches(name)
        if not matches:
            hint = suggest(name, self.declarations, self._plural)
            raise PrmkbError(f"there is no {self._singular} {name!r}", place, hint)
        if len(matches) > 1:
            raise PrmkbError(
                f"{self._singular} {name} is ambiguous", place, f"write one of {listing(matches)}."
            )
        return matches[0]
