"""Files and folders that belong to a living process. The system ends a claim when its process ends."""

import os
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import portalocker

_MARK = ".prmkb-claim"
_DAY = 86_400


def claim(path: Path) -> BinaryIO:
    """Create a file, and lock it until it is closed. Raise FileNotFoundError if it is cleared meanwhile."""
    file = path.open("xb", buffering=0)
    try:
        portalocker.lock(file, portalocker.LOCK_EX)
        path.stat()
    except BaseException as error:
        file.close()
        path.unlink(missing_ok=True)
        if isinstance(error, portalocker.LockException):
            raise OSError("the file system has no locks") from None
        raise
    return file


def release(file: BinaryIO) -> None:
    """End a claim. Closing alone would leave it with a forked child."""
    with suppress(portalocker.LockException):
        portalocker.unlock(file)
    file.close()
    with suppress(OSError):
        Path(file.name).unlink()


def clear_if_abandoned(path: Path) -> bool:
    """Remove a claimed file whose process has ended, and say whether it had. Raise if there is none."""
    with path.open("r+b", buffering=0) as file:
        try:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.LockException:
            return False
        with suppress(OSError):
            path.unlink()
    return True


class WorkFolder:
    """A private temporary folder. If its process is killed, `sweep` clears it."""

    def __init__(self, parent: Path, prefix: str) -> None:
        while True:
            self.path, mark = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)), None
            try:
                mark = claim(self.path / _MARK)
            except FileNotFoundError:  # another process swept it before it was locked
                continue
            except OSError:  # without a mark it serves as well, but is never swept
                pass
            break
        self.remove = weakref.finalize(self, _remove, self.path, mark, os.getpid())

    @staticmethod
    def sweep(parent: Path, prefix: str) -> None:
        """Remove the folders of ended processes."""
        with suppress(OSError):
            for name in os.listdir(parent):  # noqa: PTH208 (there may be very many other files)
                if name.startswith(prefix):
                    _sweep(parent / name)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def _sweep(folder: Path) -> None:
    with suppress(OSError):
        if (folder / _MARK).exists():
            if clear_if_abandoned(folder / _MARK):
                shutil.rmtree(folder)
        elif time.time() - folder.stat().st_mtime > _DAY:
            folder.rmdir()  # which fails unless it is empty


def _remove(folder: Path, mark: BinaryIO | None, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)
    if mark:
        mark.close()
