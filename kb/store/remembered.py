"""What has been read of the instances, kept for a task that changes the findings on only a few attributes."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from prmkb.store.file.database import Database


class Key(NamedTuple):
    what: Hashable
    names: frozenset[str]
    """The attributes and parameters from which the column follows."""


class Remembered:
    """Columns by key. The task may add or remove no instance, link or property while they are kept."""

    def __init__(self, changing: Iterable[str] = (), room: float = 0) -> None:
        """`changing` names the attributes whose findings change. The columns may take so many bytes."""
        self._changing, self._room = set(changing), room
        self._columns: dict[Key, np.ndarray] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._columns

    def column(self, key: Key, read: Callable[[], np.ndarray]) -> np.ndarray:
        if key in self._columns:
            return self._columns[key].copy()
        if (column := read()).nbytes <= self._room:
            self._columns[key], self._room = column.copy(), self._room - column.nbytes
        return column

    def forget_changing(self) -> None:
        """Call this whenever the findings have changed."""
        for key in [key for key in self._columns if key.names & self._changing]:
            self._room += self._columns.pop(key).nbytes


_IN_USE: dict[Database, Remembered] = {}


def remembered(database: Database) -> Remembered:
    """Return what is kept for a connection. Outside `remembering`, that is nothing."""
    return _IN_USE.get(database) or Remembered(room=-1)


@contextmanager
def remembering(database: Database, changing: Iterable[str], room: float) -> Iterator[None]:
    """Keep columns meanwhile, unless that is being done already."""
    if database in _IN_USE:
        yield
        return
    _IN_USE[database] = Remembered(changing, room)
    try:
        yield
    finally:
        del _IN_USE[database]
