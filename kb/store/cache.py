"""What is kept between calls: parts of the store as arrays, and compiled queries. It is bounded in memory."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, NamedTuple

from prmkb.base.arrays import Ints, among
from prmkb.store.file.database import Revision

MAX_BYTES = 256e6


class _Entry(NamedTuple):
    value: Any
    size: int
    components: Ints | None
    """Those that it was computed from, or None if any change can make it stale."""
    needs_findings: bool


class Cache:
    """Values by key, valid for one revision of a knowledge base. The least recently used go first."""

    def __init__(self, revision: Revision | None = None, limit: float = MAX_BYTES) -> None:
        self.revision, self.limit, self.size = revision, limit, 0
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        return entry.value

    def put(
        self,
        key: Hashable,
        value: Any,
        size: int = 0,
        components: Ints | None = None,
        needs_findings: bool = False,
    ) -> None:
        """Keep a value of `size` bytes, unless it would take over a quarter of the room.

        It stays valid while its `components` do not change, or, unless it `needs_findings`, while only
        findings do.
        """
        if (size := size + 1000) <= self.limit / 4:
            self.drop(key)
            self._entries[key] = _Entry(value, size, components, needs_findings)
            self.size += size
            self.bound(self.limit)

    def drop(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            self.size -= entry.size

    def bound(self, limit: float) -> None:
        self.limit = limit
        while self.size > limit:
            self.size -= self._entries.popitem(last=False)[1].size

    def at(
        self, revision: Revision, components: Ints | None = None, findings_only: bool | None = None
    ) -> "Cache":
        """Return a cache of what is still valid at another revision. `components` are those that changed, if
        known."""
        if revision == self.revision:
            return self
        if findings_only is None:
            findings_only = self.revision is not None and revision[0] == self.revision[0]
        cache = Cache(revision, self.limit)
        for key, entry in self._entries.items():
            untouched = (
                components is not None
                and entry.components is not None
                and not _meet(entry.components, components)
            )
            if untouched or (findings_only and not entry.needs_findings):
                cache._entries[key], cache.size = entry, cache.size + entry.size
        return cache


def _meet(some: Ints, others: Ints) -> bool:
    return bool(some[0] in others if len(some) == 1 else among(some, others).any())
