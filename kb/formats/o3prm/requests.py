"""O3PRMR request files: which models to load, and what to observe and ask, in order."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lark import Token, Transformer, v_args

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError, listing, suggest
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.builder import dotted
from prmkb.formats.o3prm.labels import unquoted
from prmkb.formats.o3prm.modules import find_module, load_modules
from prmkb.formats.o3prm.namespaces import Namespace
from prmkb.formats.o3prm.parser import parse_with
from prmkb.formats.o3prm.problems import gather


@frozen
class Observe:
    system: str
    target: str
    label: str
    place: Location


@frozen
class Unobserve:
    system: str
    target: str
    place: Location


@frozen
class Query:
    """Asks for the marginal of each target, not for their joint."""

    system: str
    targets: tuple[str, ...]
    place: Location


Command = Observe | Unobserve | Query


@frozen
class Request:
    name: str
    commands: tuple[Command, ...]


@frozen
class Requests:
    """`read_model(models, command.system, classpath)` gives the system that a command is about."""

    models: tuple[Path, ...]
    classpath: tuple[Path, ...]
    requests: tuple[Request, ...]


class Import(NamedTuple):
    statement: syntax.Import
    alias: str | None


class Statement(NamedTuple):
    """A command as written. It is a query if it `asks`, else an observation if it has a `label`."""

    targets: list[str]
    place: Location
    label: str | None = None
    asks: bool = False


class File(NamedTuple):
    package: list[str]
    imports: list[Import]
    requests: list[tuple[str, list[Statement]]]


def read_requests(path: Path, classpath: Sequence[Path] = ()) -> Requests:
    """Imports are looked for under `classpath`, the root of the file's package, and the file's folder."""
    package, imports, requests = parse_with("requests.lark", Builder(str(path)), path)
    if not imports or not requests:
        hint = "write: import plant; request Check { ? plant.Site.pump.state; }"
        raise PrmkbError(f"the file has no {'request' if imports else 'import'}", Location(str(path)), hint)
    package_root = path.resolve().parents[len(package) :][:1] if package else ()
    roots = tuple(dict.fromkeys([*classpath, *package_root, path.parent]))
    systems = Systems(imports, roots)
    resolved = [
        Request(name, tuple(command for each in gather(systems.commands, statements) for command in each))
        for name, statements in requests
    ]
    return Requests(systems.models, roots, tuple(resolved))


class Systems:
    """The systems that a request file can name, by their modules or by aliases."""

    def __init__(self, imports: Sequence[Import], roots: Sequence[Path]) -> None:
        paths = gather(lambda each: find_module(each.statement, roots), imports)
        by_file = {os.path.realpath(path): path for path in paths}
        self.models = tuple(by_file.values())
        modules = load_modules(self.models, roots)
        imported = dict(zip(by_file, modules, strict=False))
        self._aliases: dict[str, list[str]] = {}
        for (statement, alias), path in zip(imports, paths, strict=True):
            module = imported[os.path.realpath(path)]
            module.names |= {statement.module, alias or statement.module}
            if alias in self._aliases:
                raise PrmkbError(f"two imports are named {alias}", statement.place, "rename one of them.")
            if alias:
                own = [each.name for each in module.file.declarations if isinstance(each, syntax.System)]
                meant = [path.stem] if path.stem in own else own
                self._aliases[alias] = [module.prefix + name for name in meant]
        self._names = Namespace(modules, syntax.System, "systems")

    def commands(self, statement: Statement) -> list[Command]:
        """Return one command, or for a query about several systems, one for each."""
        targets, place, label, asks = statement
        located = [self._locate(target, place) for target in targets]
        if asks:
            return [
                Query(system, tuple(target for owner, target in located if owner == system), place)
                for system in dict(located)
            ]
        [(system, target)] = located
        return [Unobserve(system, target, place) if label is None else Observe(system, target, label, place)]

    def _locate(self, written: str, place: Location) -> tuple[str, str]:
        """Split a name into its system and the variable within it."""
        names = written.split(".")
        if len(names) < 2:
            hint = "write module.System.instance.attribute."
            raise PrmkbError(f"{written} does not name an instance and its attribute", place, hint)
        lead = ".".join(names[:-2])
        if lead:
            candidates = self._aliases.get(lead, self._names.matches(lead))
        else:
            candidates = self._aliases.get("default", list(self._names.declarations))
        if not candidates:
            hint = suggest(lead, self._names.declarations, "systems")
            raise PrmkbError(f"{written} names no system that is imported", place, hint)
        if len(candidates) > 1:
            hint = f"start it with one of {listing(candidates)}."
            raise PrmkbError(f"it is not clear which system {written} is in", place, hint)
        return candidates[0], ".".join(names[-2:])


@v_args(inline=True)
class Builder(Transformer[Token, File]):
    """One method for each rule of `requests.lark`."""

    def __init__(self, path: str) -> None:
        super().__init__(visit_tokens=False)
        self._path = path

    def _place(self, token: Token) -> Location:
        return Location(self._path, token.line)

    def start(
        self, package: Token | None, imports: list[Import], *requests: tuple[str, list[Statement]]
    ) -> File:
        return File(package.split(".") if package else [], imports, list(requests))

    def imports(self, *imports: Import) -> list[Import]:
        return list(imports)

    def import_(self, module: Token, alias: Token | None) -> Import:
        statement = syntax.Import(dotted(module), self._place(module))
        return Import(statement, str(alias) if alias else None)

    def request(self, name: Token, *statements: Statement | None) -> tuple[str, list[Statement]]:
        return str(name), [statement for statement in statements if statement]

    def observe(self, target: Token, label: Token) -> Statement:
        return Statement([dotted(target)], self._place(target), str(unquoted(label, self._place(label))))

    def unobserve(self, target: Token) -> Statement:
        return Statement([dotted(target)], self._place(target))

    def query(self, *targets: Token) -> Statement:
        return Statement(list(map(dotted, targets)), self._place(targets[0]), asks=True)

    def engine(self, _: Token) -> None:
        """An engine chooses only the algorithm, which changes no answer."""
