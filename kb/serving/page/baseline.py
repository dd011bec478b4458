"""The suspects of the whole knowledge base under its stored evidence, which all threads share.

They are found a chunk at a time, over as many requests as it takes. After that, a scenario needs answers only
for the components that it touches, and a write only for those whose evidence it has changed.
"""

import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Bools, Ints, among, places
from prmkb.engine.query import Query
from prmkb.store.file.database import Revision
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.beliefs import beliefs_in
from prmkb.tasks.suspects import NO_SUSPECTS, Suspects

CHUNK_VARIABLES = 200_000
PATIENCE_SECONDS = 1.0
"""After so long, a request starts no further chunk, and shows what has been found."""
KEPT = 4
"""The searches for so many steps are kept."""
STAGE = "Looking for suspects"


class Found(NamedTuple):
    suspects: Suspects
    done: float = 1.0
    """The share of the components that have been searched."""


@dataclass(eq=False)
class _Search:
    digests: Ints
    pending: Bools
    """These two have an entry for each component."""
    revision: Revision | None = None
    suspects: Suspects = NO_SUSPECTS


def in_conflict(snapshot: Snapshot) -> Ints:
    """Return the components whose stored findings conflict."""

    def read() -> Ints:
        component, checked = snapshot.database.columns("infer/conflicts").values()
        return np.sort(component[checked])

    if not snapshot.head.has_conflicts:
        return NO_INTS
    return snapshot.cached("in conflict", read, needs_findings=True)


class Baseline:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._searches: dict[Hashable, _Search] = {}

    def found(self, snapshot: Snapshot, query: Query, step: int) -> Found:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._lock.acquire(timeout=0.05):
            progress.report(STAGE)
        try:
            search, components = self._search(snapshot, query, step), snapshot.components[0]
            # A step of a temporal model is reached through all the steps before it.
            for chunk in snapshot.chunks(CHUNK_VARIABLES // (1 + step // 10) + 1, components[search.pending]):
                with progress.holding(STAGE, int((~search.pending).sum()), len(components)):
                    beliefs = beliefs_in(snapshot, query, chunk, step)
                search.suspects = search.suspects.updated(beliefs, snapshot.catalog)
                search.pending &= ~among(components, chunk)
                if time.monotonic() > deadline:
                    break
            return Found(search.suspects, 1 - float(search.pending.mean()))
        finally:
            self._lock.release()

    def _search(self, snapshot: Snapshot, query: Query, step: int) -> _Search:
        """Return the search for this state of the knowledge base, with all that is out of date pending."""
        revision, components = snapshot.cache.revision, snapshot.components[0]
        assert revision
        key = (revision[0], step, query.settings.approximate)
        search = self._searches.pop(key, None)
        search = search or _Search(np.zeros(len(components), np.int64), np.ones(len(components), bool))
        self._searches = dict([*self._searches.items(), (key, search)][-KEPT:])
        if search.revision != revision:
            observed, digest = snapshot.database.columns("page/evidence_digests").values()
            digests = np.append(digest, 0)[places(observed, components)]
            search.pending |= digests != search.digests
            if snapshot.catalog.has_numeric and snapshot.catalog.slots:
                search.pending[:] = True  # a density may read a measurement in another component
            conflicted = in_conflict(snapshot)
            if len(conflicted):
                instances = snapshot.database.columns("page/members_of", scope={"component": conflicted})
                search.suspects = search.suspects[~among(search.suspects.instance, instances["instance"])]
                search.pending &= ~among(components, conflicted)
                digests[among(components, conflicted)] = -1  # which no evidence has
            search.digests, search.revision = digests, revision
        return search
