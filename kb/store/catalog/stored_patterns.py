"""Stored patterns, their matches and cached factors."""

from collections import ChainMap
from collections.abc import MutableMapping

import numpy as np

from prmkb.base.arrays import Floats, Ints, distinct, run_starts
from prmkb.graph.factors import Scopes
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot


def shared_tables(snapshot: Snapshot) -> MutableMapping[bytes, Floats]:
    """Return the stored tables by their keys. What is added to them is not kept."""

    def read() -> dict[bytes, Floats]:
        keys, tables = snapshot.database.columns("mine/cache").values()
        return {bytes.fromhex(key): table for key, table in zip(keys, tables, strict=True)}

    stored = snapshot.cached(
        "shared tables", read, lambda tables: sum(t.nbytes + 200 for t in tables.values())
    )
    return ChainMap({}, stored)


def matches(database: Database, instances: Ints, least: int = 1) -> Scopes:
    """Return those of some `instances` that are in each match, by position. A pattern is left out unless it
    has at `least` so many matches."""
    wanted = {"instance": distinct(instances)}
    match, instance = database.columns("mine/matches", wanted=wanted, least=least).values()
    return Scopes(np.append(np.flatnonzero(run_starts(match)), len(match)), instance)


def drop_stale(database: Database) -> None:
    """Drop the matches of instances whose tables or arcs changed, and what was cached for those tables."""
    if database.execute("SELECT 1 FROM pattern UNION ALL SELECT 1 FROM cached_factor LIMIT 1"):
        database.run("mine/digests")
        database.run("mine/drop_stale")
