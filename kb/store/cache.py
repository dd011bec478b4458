"""What is kept between calls: parts of the store as arrays, and compiled queries. It is bounded in memory."""

import copy
import math
from collections.abc import Hashable
from operator import attrgetter
from typing import Any, NamedTuple

import cachetools
from cachetools import LRUCache

from prmkb.base.arrays import Ints, among
from prmkb.store.file.database import Revision

MAX_BYTES = 256e6
ENTRY_BYTES = 1000
"""What each entry is taken to need besides the arrays of its value."""


class _Entry(NamedTuple):
    value: Any
    size: int
    components: Ints | None
    """Those that it was computed from, or None if any change can make it stale."""
    needs_findings: bool

    def outlasts(self, changed: Ints | None, findings_only: bool) -> bool:
        """Say whether it is valid after a write that has `changed` some components, or with None any."""
        if findings_only and not self.needs_findings:
            return True
        return changed is not None and self.components is not None and not _meet(self.components, changed)


class Cache:
    """Values by key, valid for one revision of a knowledge base. The least recently used go first."""

    def __init__(self, revision: Revision | None = None, limit: float = MAX_BYTES) -> None:
        self.revision, self.limit = revision, limit
        # Each call may set another limit, so `bound` keeps to it, and not the `LRUCache` itself.
        self._entries: LRUCache[Hashable, _Entry] = LRUCache(math.inf, getsizeof=attrgetter("size"))

    @property
    def size(self) -> float:
        return self._entries.currsize

    def get(self, key: Hashable) -> Any:
        try:
            return self._entries[key].value
        except KeyError:
            return None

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
        size += ENTRY_BYTES
        if size <= self.limit / 4:
            self._entries[key] = _Entry(value, size, components, needs_findings)
            self.bound(self.limit)

    def drop(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def bound(self, limit: float) -> None:
        self.limit = limit
        while self.size > limit:
            self._entries.popitem()

    def at(
        self, revision: Revision, components: Ints | None = None, findings_only: bool | None = None
    ) -> "Cache":
        """Return a cache of what is still valid at another revision.

        `components` are those that changed, if that is known.
        """
        if revision == self.revision:
            return self
        if findings_only is None:
            findings_only = self.revision is not None and revision[0] == self.revision[0]
        cache = Cache(revision, self.limit)
        cache._entries = copy.copy(self._entries)
        for key in self._entries:
            # The base class reads an entry without counting that as a use.
            entry = cachetools.Cache.__getitem__(self._entries, key)
            if not entry.outlasts(components, findings_only):
                cache.drop(key)
        return cache


def _meet(some: Ints, others: Ints) -> bool:
    return bool(some[0] in others if len(some) == 1 else among(some, others).any())
