"""The examples that ship with prmkb: each is a folder with a model and its tables."""

import shutil
from importlib import import_module
from pathlib import Path

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.results.whole_files import replacing_folder


def example_names() -> list[str]:
    return sorted(path.name for path in _root().iterdir() if path.is_dir() and path.name != "__pycache__")


def example(name: str, folder: str | Path) -> list[Path]:
    """Copy an example into a new or empty folder, and return its files."""
    if name not in (names := example_names()):
        raise PrmkbError(f"there is no example {name!r}", hint=suggest(name, names, "examples"))
    if (path := Path(folder)).exists() and (not path.is_dir() or any(path.iterdir())):
        raise PrmkbError("this exists, and is not an empty folder", Location(str(path)), "name a new folder.")
    with replacing_folder(path) as draft:
        shutil.copytree(_root() / name, draft, copy_function=shutil.copyfile, dirs_exist_ok=True)
    return sorted(file for file in path.rglob("*") if file.is_file())


def _root() -> Path:
    return Path(import_module("prmkb.examples").__path__[0])
