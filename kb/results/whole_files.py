"""Writing a file or a folder so that it appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prmkb.errors import Location, PrmkbError, cause_of
from prmkb.results import overwriting
from prmkb.store.file import atomic_write


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Blame `path` for a failure of the system."""
    try:
        yield
    except OSError as error:
        raise PrmkbError(f"cannot write the file: {cause_of(error)}", Location(str(path))) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write, which takes the place of `path` only if all goes well."""
    with writing_to(path):
        target = path.resolve()
        with atomic_write.folder_beside(target) as folder:
            new = folder / "new"
            yield new
            atomic_write.inherit(new, target)
            new.replace(target)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Give a folder to fill, which takes the place of an empty or a sealed one only if all goes well."""
    if path.resolve() == Path.cwd():
        raise PrmkbError("the current folder cannot be replaced", Location(str(path)), "name a new folder.")
    with replacing(path) as new:
        overwriting.check_folder(path)
        new.mkdir()
        yield new
        if path.exists():
            atomic_write.inherit(new, path)
            path.resolve().rename(new.with_name("earlier"))
