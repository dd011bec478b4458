"""Finding and parsing the files of a model: those given, and all that they import."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from prmkb.errors import PrmkbError, listing
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.parser import parse


@dataclass(eq=False)
class Module:
    file: syntax.File
    prefix: str = ""
    """What the full names of its declarations start with, such as `plant.pumps.`."""
    names: set[str] = field(default_factory=set)
    """All that it is imported as. There can be several where class path roots overlap."""


def load_modules(paths: Sequence[Path], classpath: Sequence[Path]) -> list[Module]:
    """Parse each file once. An imported file gets its module's prefix, unless it is the only path."""
    roots = list(dict.fromkeys([*classpath, *(path.parent for path in paths)]))
    given = {os.path.realpath(path): path for path in paths}
    modules = {key: Module(parse(path)) for key, path in given.items()}
    queue = list(modules.values())
    main = queue[0] if len(queue) == 1 else None
    for importer in queue:
        for statement in importer.file.imports:
            path = find_module(statement, roots)
            key = os.path.realpath(path)
            if key not in modules:
                modules[key] = Module(parse(path))
                queue.append(modules[key])
            module = modules[key]
            module.names.add(statement.module)
            if not module.prefix and module not in (main, importer):
                module.prefix = f"{statement.module}."
    return queue


def find_module(statement: syntax.Import, roots: Sequence[Path]) -> Path:
    relative = Path(*statement.module.split(".")).with_suffix(".o3prm")
    for root in roots:
        with contextlib.suppress(OSError):
            if (root / relative).is_file():
                return root / relative
    hint = f"{relative} is not under {listing([str(root) for root in roots])}. Add its root with --classpath."
    raise PrmkbError(f"cannot find the module {statement.module}", statement.place, hint)
