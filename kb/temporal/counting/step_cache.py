"""A cache of what like steps share."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

MAX_ITEMS = 400
Kept = TypeVar("Kept")


class StepCache:
    """Past its `room` in bytes, it drops the items that were unused longest. A transition grows as its rows
    are needed, so all the items are measured anew whenever one is added."""

    def __init__(self, room: float) -> None:
        self._room = room
        self._items: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if (item := self._items.pop(key, None)) is None:
            item = make()
            while self._items and (self.nbytes > self._room or len(self._items) > MAX_ITEMS):
                del self._items[next(iter(self._items))]
        self._items[key] = item
        return item

    @property
    def nbytes(self) -> int:
        return sum(getattr(item, "nbytes", 0) for item in self._items.values())
