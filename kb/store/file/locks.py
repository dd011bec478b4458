"""Whose turn it is: among the threads that share a knowledge base, and among all that open its file.

DuckDB's own lock is not enough. It keeps no order, so readers can starve a writer. And it belongs to the
process, which loses it when any code there closes any handle of the file.
"""

import math
import os
import re
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from prmkb.base import progress
from prmkb.errors import BusyError, Location
from prmkb.store.file.claims import claim, clear_if_abandoned, release

_TICKET = re.compile(r"\d{20}-\d+-\d+-(read|write)")
"""Its number, process, thread and purpose."""
_FAR_BYTE = 1 << 60
_MAX_TRIES = 100


def busy(holder: str, place: Location | None) -> BusyError:
    return BusyError(
        f"the file is held by {holder}", place, "let it finish or close it there, or raise --wait."
    )


def pause(since: float) -> None:
    """Sleep before looking again: the longer the wait has been, the longer."""
    progress.check()
    time.sleep(min(max((time.monotonic() - since) / 20, 0.0005), 0.1))


class ThreadLock:
    """A re-entrant lock that goes to a thread that waits, rather than back to the one that just had it."""

    def __init__(self, wait: float = math.inf, place: Location | None = None) -> None:
        """`with` raises BusyError after `wait` seconds."""
        self._wait, self._place = wait, place
        self._held, self._next = threading.RLock(), threading.Lock()
        self._owner: list[int] = []

    def acquire(self, blocking: bool = True) -> bool:
        wait, me = min(max(self._wait, 0), threading.TIMEOUT_MAX) if blocking else 0, threading.get_ident()
        if me in self._owner:
            self._held.acquire()
        else:
            deadline = time.monotonic() + wait
            if not self._next.acquire(timeout=wait):
                return False
            try:
                if not self._held.acquire(timeout=min(max(deadline - time.monotonic(), 0), wait)):
                    return False
            finally:
                self._next.release()
        self._owner.append(me)
        return True

    def release(self) -> None:
        self._owner.pop()
        self._held.release()

    def __enter__(self) -> None:
        if not self.acquire():
            raise busy("another thread", self._place)

    def __exit__(self, *_: object) -> None:
        self.release()


@contextmanager
def turn(path: Path, write: bool, deadline: float, place: Location) -> Iterator[bool]:
    """Wait for those who came earlier: a writer for all of them, a reader for the writers.

    Each has a numbered ticket in a hidden folder beside the file, which the last to leave removes.
    Gives False, at once, where no ticket can be written.
    """
    queue = path.with_name(f".{path.name}.queue")
    ticket, since = None, time.monotonic()
    try:
        ticket, ahead = _join(queue, write)
        for name in ahead:
            while _is_waiting(queue / name):
                if time.monotonic() >= deadline:
                    process = int(name.split("-")[1])
                    who = "another call of this process" if process == os.getpid() else "another process"
                    raise busy(f"{who} (PID {process})", place)
                pause(since)
        yield ticket is not None
    finally:
        if ticket:
            release(ticket)
        with suppress(OSError):
            queue.rmdir()


def _join(queue: Path, write: bool) -> tuple[BinaryIO | None, list[str]]:
    """Take a ticket with a higher number than any that it conflicts with, and return it with those.

    Of any two, at least one sees the other, since each looks after it has written its own. So the later
    waits for the earlier, or else the earlier sees the later and takes a new number.
    """
    number = tries = 0
    while True:
        number = max(time.time_ns(), number + 1)
        mine = f"{number:020}-{os.getpid()}-{threading.get_ident()}-{'write' if write else 'read'}"
        try:
            with suppress(FileExistsError):
                queue.mkdir()
                with suppress(PermissionError):  # whoever may write beside the file may queue
                    queue.chmod(queue.parent.stat().st_mode)
            ticket = claim(queue / mine)
        except OSError as error:
            # The last to leave may just have removed the folder.
            if isinstance(error, FileNotFoundError) and (tries := tries + 1) < _MAX_TRIES:
                continue
            return None, []
        with suppress(OSError):  # others open it to see whether it is abandoned
            (queue / mine).chmod(0o666)
        others = [path.name for path in queue.glob("*") if _TICKET.fullmatch(path.name) and path.name != mine]
        waiting = [name for name in others if _is_waiting(queue / name)]
        rivals = sorted(name for name in waiting if write or name.endswith("write"))
        if not rivals or rivals[-1] < mine:
            return ticket, rivals
        release(ticket)
        number = int(rivals[-1][:20])


def _is_waiting(ticket: Path) -> bool:
    """Say whether a ticket is in use. That of a killed process is removed."""
    try:
        return not clear_if_abandoned(ticket)
    except OSError:  # it is gone, or cannot be judged; DuckDB's lock still stands
        return False


class Pin:
    """On Linux, a lock on an attached file that keeps other DuckDB clients out whatever the process closes.

    DuckDB locks every byte, for the process. One byte far past the end is locked for this handle instead.
    """

    def __init__(self) -> None:
        self._handle: int | None = None

    def set(self, path: Path, write: bool) -> None:
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # not every file system has such locks
                self._handle = os.open(path, os.O_RDWR if write else os.O_RDONLY)
                fcntl.lockf(self._handle, fcntl.LOCK_UN, 1, _FAR_BYTE)
                _lock_far_byte(self._handle, fcntl.F_WRLCK if write else fcntl.F_RDLCK)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if sys.platform == "linux" and self._handle is not None:
            import fcntl

            with suppress(OSError):
                _lock_far_byte(self._handle, fcntl.F_UNLCK)
            os.close(self._handle)


def _lock_far_byte(handle: int, kind: int) -> None:
    import fcntl

    fcntl.fcntl(handle, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, os.SEEK_SET, _FAR_BYTE, 1, 0))
