"""A copy of a knowledge base in a new file, which has nothing of what was ever removed."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prmkb.store.file import atomic_write
from prmkb.store.file.database import Database, literal, quote

NEW_FILE = "TYPE duckdb, STORAGE_VERSION 'v1.4.0', RECOVERY_MODE 'no_wal_writes'"
"""The older storage version costs nothing, and older stock clients can open it. A new file needs no log,
since it is moved into place only after a checkpoint."""


def write_copy(database: Database, target: Path, let_go: Callable[[], None] = lambda: None) -> None:
    """Copy the knowledge base in use to `target`.

    `let_go` is called if `target` cannot be replaced while it is open, as on Windows.
    """
    with database.scratch() as scratch, atomic_write.folder_beside(target) as folder:
        with copied(database, copy := scratch / "whole"):
            pass
        shutil.move(copy, draft := folder / "draft")
        try:
            atomic_write.install_database(draft, target)
        except PermissionError:
            let_go()
            atomic_write.install_database(draft, target)


@contextmanager
def copied(database: Database, path: Path) -> Iterator[None]:
    """Copy the database in use to a new file in the scratch folder, and meanwhile use that instead."""
    ((source,),) = database.execute("SELECT current_database()")
    copy = quote(f"{path.parent.name} {path.name}")
    database.execute(f"ATTACH {literal(str(path))} AS {copy} ({NEW_FILE})")
    try:
        database.execute(f"COPY FROM DATABASE {quote(source)} TO {copy}; USE {copy}")
        yield
        database.execute("CHECKPOINT")
    finally:
        database.execute(f"USE {quote(source)}; DETACH {copy}")
