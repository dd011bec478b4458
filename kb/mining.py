"""`mine`: find patterns in the whole base, describe them, and store them with their tables."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from prmkb import progress
from prmkb.arrays import Ints, classify, distinct, mix, mix_groups, places_in_runs, ranges
from prmkb.errors import PrmkbError
from prmkb.inference.budget import Budget, OverBudget
from prmkb.inference.factors import Scopes
from prmkb.inference.network import build_network
from prmkb.records import Mined, Pattern
from prmkb.store import evidence, pruning
from prmkb.store.catalog import Catalog
from prmkb.store.evidence import NO_FINDINGS
from prmkb.store.ground import Ground
from prmkb.store.snapshot import Snapshot
from prmkb.structure.settings import Settings
from prmkb.structure.sharing import Patterns, Sharing, readings_of
from prmkb.structure.stages import Problem

_Description = tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]
"""Classes, edges and boundary."""


def mine(snapshot: Snapshot, budget: Budget) -> Mined:
    """Patterns are found without the evidence, so that they outlast it. Tables are cached with it too."""
    database, catalog = snapshot.database, snapshot.catalog
    if catalog.temporal:
        raise PrmkbError(
            "patterns are mined in static models", hint="a temporal model shares work by `advance`."
        )
    miner = _Miner(catalog, Settings(budget, "pd"))
    for components in progress.track(snapshot.chunks(budget.chunk_variables), "Mining"):
        miner.add(pruning.everything(database, catalog, components, evidence.stored(database, components)))

    ranked = [description for description, _ in miner.saved.most_common()]
    number = np.zeros(len(ranked) + 1, np.int64)
    number[[miner.numbers[description] for description in ranked]] = np.arange(1, len(ranked) + 1)
    database.clear("pattern", "match", "cached_factor")
    for table in miner.rows.values():
        for part in table:
            part["pattern"] = number[part["pattern"]]
    rows = {
        name: {c: np.concatenate([p[c] for p in parts]) for c in parts[0]}
        for name, parts in miner.rows.items()
    }
    described = [
        Pattern(k, *map(list, description), miner.counts[description], round(miner.saved[description]))
        for k, description in enumerate(ranked, 1)
    ]
    if described:
        database.insert("match", **rows["match"])
        database.run("mine/store_patterns", patterns=[vars(pattern) for pattern in described])
    if "computed" in rows:
        keys = np.unique(rows["computed"]["key"])
        values, cells = miner.settings.cache.read(keys)
        database.run("mine/digests")
        cell = {"key": keys.repeat(cells), "cell": ranges(0, cells), "value": values}
        database.run("mine/store", computed=rows["computed"], cell=cell)
    return Mined(*database.run("mine/summary")[0], described)


class _Miner:
    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self.catalog, self.settings = catalog, settings
        self.numbers: dict[_Description, int] = {}
        self.counts: Counter[_Description] = Counter()
        self.saved: Counter[_Description] = Counter()
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def add(self, ground: Ground) -> None:
        instance, first = classify(ground.variables.instance)
        stored = ground.variables.instance[first]
        sharing = self._share(
            replace(ground, findings=NO_FINDINGS), instance, readings_of(ground, self.catalog, instance)
        )
        pattern, matches = np.zeros(sharing.matches.count, np.int64), sharing.matches
        if "patterns" in sharing.stages:
            pieces = sharing.stages["patterns"].pieces
            used = np.bincount(pieces.unit, minlength=matches.count) > 0
            chosen = matches.select(used)
            pattern[used] = self._classify(ground, instance, chosen, sharing.saved["patterns"][used])
            self.rows["match"].append(
                {
                    "match": chosen.owner + self.counts.total() - chosen.count + 1,
                    "pattern": pattern[used][chosen.owner],
                    "position": places_in_runs(chosen.owner) + 1,
                    "instance": stored[chosen.variable],
                }
            )
        matches = matches.where(pattern[matches.owner] > 0)
        self._note_tables(sharing, matches, pattern, stored)
        if len(ground.findings):
            self._note_tables(self._share(ground, instance, matches), matches, pattern, stored)

    def _share(self, ground: Ground, instance: Ints, patterns: Patterns) -> Sharing:
        try:
            network = build_network(ground, self.catalog, self.settings.budget)
        except OverBudget:
            network = build_network(ground, self.catalog, self.settings.budget, guided=False)
        factors, probes = network.factors, network.probes(np.arange(len(ground)))
        sharing = Sharing(
            Problem(factors, factors.digests(), instance[network.factor_owner], probes),
            self.settings,
            patterns,
        )
        sharing.forward(factors.log_values)
        return sharing

    def _note_tables(self, sharing: Sharing, matches: Scopes, pattern: Ints, stored: Ints) -> None:
        for name, stage in sharing.stages.items():
            tables = [
                ("boundary", stage.keys, stage.pieces.example),
                ("conditional", stage.question_keys, stage.question_piece),
            ]
            for kind, keys, pieces in tables:
                unit = stage.pieces.unit[pieces]
                members = matches.take(unit) if name == "patterns" else Scopes.singletons(unit)
                self.rows["computed"].append(
                    {
                        "key": keys[members.owner],
                        "kind": np.full(len(members.owner), kind, object),
                        "pattern": (pattern[unit] if name == "patterns" else np.zeros_like(unit))[
                            members.owner
                        ],
                        "instance": stored[members.variable],
                    }
                )

    def _classify(self, ground: Ground, instance: Ints, matches: Scopes, saved: np.ndarray) -> Ints:
        """Number each match's dynamic class (Definition 7): its classes, its edges and its boundary."""
        match, position = np.full((2, instance.max() + 1), -1)
        match[matches.variable], position[matches.variable] = matches.owner, places_in_runs(matches.owner) + 1
        match, position, attribute, arcs = (
            match[instance],
            position[instance],
            ground.variables.attribute,
            ground.arcs,
        )
        inside = (match[arcs.child] == match[arcs.parent]) & (match[arcs.parent] >= 0)
        edges = arcs[inside & (position[arcs.child] != position[arcs.parent])]
        outer = distinct(arcs.parent[~inside & (match[arcs.parent] >= 0)])
        digests = mix_groups(
            match[edges.child],
            mix(position[edges.child], position[edges.parent], edges.chain, attribute[edges.parent]),
            matches.count,
        )
        digests += mix_groups(match[outer], mix(position[outer], attribute[outer]), matches.count)
        kind, examples = classify(digests)

        catalog, parts = self.catalog, {m: (set(), set(), set()) for m in examples.tolist()}  # type: ignore[var-annotated]

        def member(variable: int) -> str:
            return f"{catalog.attribute_class[attribute[variable]]}#{position[variable]}"

        for variable in np.flatnonzero(np.isin(match, examples)).tolist():
            parts[match[variable]][0].add((position[variable], catalog.attribute_class[attribute[variable]]))
        edges = edges[np.isin(match[edges.child], examples)]
        for child, chain, parent in zip(edges.child, edges.chain, edges.parent, strict=True):
            parts[match[child]][1].add(f"{member(child)}.{catalog.chain_route[chain]} = {member(parent)}")
        for variable in outer[np.isin(match[outer], examples)].tolist():
            parts[match[variable]][2].add(f"{member(variable)}.{catalog.attribute_name[attribute[variable]]}")
        numbers = []
        for (classes, links, boundary), count, saving in zip(
            parts.values(), np.bincount(kind).tolist(), np.bincount(kind, saved).tolist(), strict=True
        ):
            description = (
                tuple(cls for _, cls in sorted(classes)),
                tuple(sorted(links)),
                tuple(sorted(boundary)),
            )
            numbers.append(self.numbers.setdefault(description, len(self.numbers) + 1))
            self.counts[description] += count
            self.saved[description] += saving
        return np.array(numbers)[kind]
