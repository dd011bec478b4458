"""Writing a file or a folder beside its place, so that it appears whole or not at all."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from prmkb.store.file.claims import WorkFolder

_PREFIX = ".prmkb-"


def folder_beside(target: Path) -> WorkFolder:
    """Return a hidden folder to draft `target` in."""
    WorkFolder.sweep(target.parent, _PREFIX)
    return WorkFolder(target.parent, _PREFIX)


def inherit(draft: Path, target: Path) -> None:
    """Give a draft the permissions of what it will replace, and if possible its group and owner."""
    if target.exists():
        status = target.stat()
        with suppress(OSError, AttributeError):
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)
        with suppress(OSError):  # not every file system has permissions
            shutil.copymode(target, draft)


def install_database(draft: Path, target: Path) -> None:
    """Put a database file in its place. Any that is there must have nothing in its log."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    inherit(draft, target)
    # The log of a deleted database would be replayed into this one.
    target.with_name(f"{target.name}.wal").unlink(missing_ok=True)
    draft.replace(target)
    with suppress(OSError):  # not every system can open a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
