"""`mine`: find patterns in the whole base, and store them with their matches and tables."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_INTS, Ints, distinct, factorize, places_in_runs, ranges
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.graph.factors import Scopes
from prmkb.graph.findings import NO_FINDINGS
from prmkb.graph.unlearned import lacking
from prmkb.inference.subproblem import Subproblem
from prmkb.lifted.mining.boundary_graph import BoundaryGraph, Patterns
from prmkb.lifted.mining.dynamic_classes import DynamicClass, dynamic_classes
from prmkb.lifted.sharing import Sharing
from prmkb.loading.load import PLAIN_INSTANCE
from prmkb.results.summaries import Mined, Pattern
from prmkb.store.cache import Cache
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot

_Rows = dict[str, NDArray[Any]]


def mine(pipeline: Pipeline) -> Mined:
    """Patterns are found without the evidence, so that they outlast it. Tables are cached with it too."""
    database, catalog = pipeline.snapshot.database, pipeline.snapshot.catalog
    if catalog.temporal:
        raise PrmkbError(
            "patterns are mined in static models", hint="a temporal model shares work by `advance`."
        )
    if unlearned := pipeline.snapshot.unlearned:
        raise lacking(unlearned)
    miner = _Miner(pipeline)
    for _, subproblem in pipeline.subproblems:
        assert isinstance(subproblem, Subproblem)
        miner.add(subproblem)
    described = miner.store(database)
    ((patterns, matches, coverage, cached),) = database.run("mine/summary")
    return Mined(patterns, matches, coverage, cached, described)


class _Miner:
    """Gathers rows a chunk at a time. Until they are stored, patterns are numbered as found, from 1."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._catalog = pipeline, pipeline.snapshot.catalog
        self._settings = replace(pipeline.settings, method="pd", shared_tables={})
        self._numbers: dict[DynamicClass, int] = {}
        self._counts: Counter[DynamicClass] = Counter()
        self._saved: Counter[DynamicClass] = Counter()
        self._matches: list[_Rows] = []
        self._tables: list[_Rows] = []

    def add(self, subproblem: Subproblem) -> None:
        network = subproblem.network
        instance, first = factorize(network.variables.instance)
        stored = network.variables.instance[first]
        if stored.tolist() == [PLAIN_INSTANCE]:  # a flat network repeats nothing, unless it was lifted
            return
        graph = BoundaryGraph.stored(self._pipeline.snapshot, distinct(network.variables.component), stored)
        sharing = self._share(replace(subproblem, network=network.observing(NO_FINDINGS)), instance, graph)
        pattern, matches = np.zeros(len(sharing.matches), np.int64), sharing.matches
        if "patterns" in sharing.stages:
            used = np.bincount(sharing.stages["patterns"].parts.unit, minlength=len(matches)) > 0
            chosen, earlier = matches.select(used), self._counts.total()
            kind, classes = dynamic_classes(network, self._catalog, instance, chosen)
            savings = np.bincount(kind, sharing.stages["patterns"].saved[used])
            for dynamic, count, saved in zip(
                classes, np.bincount(kind).tolist(), savings.tolist(), strict=True
            ):
                self._numbers.setdefault(dynamic, len(self._numbers) + 1)
                self._counts[dynamic] += count
                self._saved[dynamic] += saved
            pattern[used] = np.array([self._numbers[dynamic] for dynamic in classes])[kind]
            self._matches.append(
                {
                    "match": earlier + chosen.owner + 1,
                    "pattern": pattern[used][chosen.owner],
                    "position": places_in_runs(chosen.owner) + 1,
                    "instance": stored[chosen.variable],
                }
            )
        matches = matches.where(pattern[matches.owner] > 0)
        self._note_tables(sharing, matches, pattern, stored)
        if len(network.findings):
            self._note_tables(self._share(subproblem, instance, matches), matches, pattern, stored)

    def store(self, database: Database) -> list[Pattern]:
        """Replace what is stored. Patterns are numbered by what they save."""
        ranked = [dynamic for dynamic, _ in self._saved.most_common()]
        number = np.zeros(len(ranked) + 1, np.int64)
        number[[self._numbers[dynamic] for dynamic in ranked]] = np.arange(1, len(ranked) + 1)

        def joined(parts: list[_Rows]) -> _Rows:
            rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            return rows | {"pattern": number[rows["pattern"]]}

        described = [
            Pattern(k, [*d.classes], [*d.edges], [*d.boundary], self._counts[d], round(self._saved[d]))
            for k, d in enumerate(ranked, 1)
        ]
        database.clear("pattern", "match", "cached_factor")
        if described:
            database.insert("match", **joined(self._matches))
            database.run("mine/store_patterns", patterns=[vars(pattern) for pattern in described])
        else:
            database.execute("INSERT INTO pattern (pattern) VALUES (0)")
        self._note_products(database)
        if any(len(rows["key"]) for rows in self._tables):
            computed = joined(self._tables)
            keys = np.unique(computed["key"])
            tables = [self._settings.shared_tables[bytes.fromhex(key)] for key in keys]
            values, cells = np.concatenate(tables), np.array(list(map(len, tables)))
            database.run("mine/digests")
            database.run(
                "mine/store",
                computed=computed,
                cell={"key": keys.repeat(cells), "cell": ranges(0, cells), "value": values},
            )
        return described

    def _note_products(self, database: Database) -> None:
        """Read the instances as rows, as a query for all marginals now would, and note the products."""
        snapshot, query = self._pipeline.snapshot, self._pipeline.query
        query = replace(query, settings=replace(query.settings, method="auto"), outputs="marginals")
        pipeline = Pipeline(Snapshot(lambda: database, Cache(), snapshot.catalog), query)
        instances, patterns = (
            np.concatenate([NO_INTS, *(rows[name] for rows in self._matches)])
            for name in ("instance", "pattern")
        )
        for listing, _ in pipeline.row_plans():
            for product in listing.computed:
                if (logs := pipeline.settings.shared_tables.get(product.key)) is not None:
                    self._settings.shared_tables[product.key] = logs
                    count = len(product.members)
                    pattern = patterns[instances == product.members[0]][0] if product.is_of_match else 0
                    self._tables.append(
                        {
                            "key": np.full(count, product.key.hex(), object),
                            "kind": np.full(count, "product", object),
                            "pattern": np.full(count, pattern),
                            "instance": product.members,
                        }
                    )

    def _share(self, subproblem: Subproblem, instance: Ints, patterns: Patterns) -> Sharing:
        """Lift the network as a query for all marginals would, and compute the shared tables."""
        return self._pipeline.shared_work(replace(subproblem, settings=self._settings), instance, patterns)

    def _note_tables(self, sharing: Sharing, matches: Scopes, pattern: Ints, stored: Ints) -> None:
        """Note each computed table with the instances of an example, on whose tables it depends."""
        for name, stage in sharing.stages.items():
            for kind, keys, parts in (
                ("boundary", stage.keys, stage.parts.example),
                ("conditional", stage.question_keys, stage.question_part),
            ):
                unit = stage.parts.unit[parts]
                members, number = Scopes.singletons(unit), np.zeros_like(unit)
                if name == "patterns":
                    members, number = matches.take(unit), pattern[unit]
                self._tables.append(
                    {
                        "key": np.array([key.hex() for key in keys], object)[members.owner],
                        "kind": np.full(len(members.owner), kind, object),
                        "pattern": number[members.owner],
                        "instance": stored[members.variable],
                    }
                )
