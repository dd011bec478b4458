"""`export`: the kind of export that a path asks for, and what was written."""

from pathlib import Path

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError
from prmkb.formats.models import NETWORK_EXTENSIONS, extension_of
from prmkb.inference.settings import Settings
from prmkb.results import overwriting
from prmkb.results.whole_files import writing_to
from prmkb.store.file.copies import write_copy
from prmkb.store.snapshot import Snapshot
from prmkb.temporal.periods import Period


@frozen
class Exported:
    files: list[Path]
    command: str | None = None
    """For a folder, the shell command that loads it into `NEW.duckdb`."""


def export(snapshot: Snapshot, settings: Settings, period: Period, path: Path, overwrite: bool) -> Exported:
    """Write a flat network, a copy of the knowledge base or a folder, as the ending of `path` says."""
    from prmkb.export.folder import write_folder
    from prmkb.export.network_file import write_network_file

    period.check(snapshot)
    if path.suffix and extension_of(path.name) in NETWORK_EXTENSIONS:
        return Exported(write_network_file(snapshot, settings, period, path, overwrite))
    is_copy = path.suffix.lower() == ".duckdb"
    if path.suffix and not is_copy and not path.is_dir():
        endings = ", ".join(NETWORK_EXTENSIONS)
        hint = f"end it in one of {endings}, in .duckdb for a copy, or in no extension for a folder."
        raise PrmkbError(f"there is no network format {path.suffix!r} to write", Location(str(path)), hint)
    if period != Period():
        message = f"a {'copy' if is_copy else 'folder'} holds all steps"
        raise PrmkbError(message, Location(str(path)), "leave out --at.")
    if is_copy:
        overwriting.check(path, overwrite=overwrite)
        with writing_to(path):
            write_copy(snapshot.database, path.resolve())
        return Exported([path])
    return Exported(*write_folder(snapshot, settings, path))
