"""Telling, without opening it, that a database file has not been written since it was last seen."""

import os
import time
from pathlib import Path

from prmkb.base.frozen import frozen

_Status = tuple[int, int, int, int] | None
"""When a file was written, when it last changed in any way, its inode and its size."""

_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND


@frozen
class Stamp:
    """The status of a file and of its log."""

    paths: tuple[str, str]
    statuses: tuple[_Status, _Status]

    def holds(self) -> bool:
        return (_status(self.paths[0]), _status(self.paths[1])) == self.statuses


def stamp_of(path: Path, real: Path, just_written: bool = False) -> Stamp | None:
    """Stamp a file that nobody else can write now. `path` leads to `real`, through any links.

    Gives None if a later write could leave the same status. That is so while the system's clock for files,
    which goes in ticks, may still show the time of the last write. So a file that was `just_written` is
    given the exact time instead, if its file system keeps nanoseconds.
    """
    now, paths = time.time_ns() | 1, (str(path), f"{real}.wal")
    if just_written:
        try:
            os.utime(real, ns=(now, now))
        except OSError:
            return None
    statuses = _status(paths[0]), _status(paths[1])
    for written, *_ in filter(None, statuses):
        recent = now - written <= (_FINE_TICK if written % _SECOND else _COARSE_TICK)
        if recent and not (just_written and written == now):
            return None
    return Stamp(paths, statuses)


def _status(path: str) -> _Status:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path takes longer to make than this call)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size
