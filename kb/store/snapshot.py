"""The knowledge base as one call sees it. What the cache lacks is read, and only then is the file opened."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple, TypeVar

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, offsets, places, ranges, run_starts, size_of
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.errors import PrmkbError
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import GroundNetwork
from prmkb.graph.unlearned import Placeholder, Unlearned
from prmkb.store import ground
from prmkb.store.cache import MAX_BYTES, Cache
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.damage import check_model
from prmkb.store.evidence import stored_actions
from prmkb.store.file.database import Database, Runtime

Value = TypeVar("Value")
BYTES_PER_FINDING = 25


@frozen
class Head:
    """What every call needs to know of a knowledge base."""

    catalog: Catalog
    clock: Clock
    runtime: Runtime
    has_conflicts: bool
    has_shared_tables: bool
    has_matches: bool
    is_mined: bool
    instances: int
    has_past: bool
    """Whether some link or parameter changes over time."""
    has_actions: bool


class _Whole(NamedTuple):
    """The ground network of all components."""

    network: GroundNetwork
    order: Ints
    """The places of its variables, sorted by component."""
    component: Ints
    """The component of each of those."""


class Snapshot:
    """Reads the model, the ground network and the findings at one revision, through the cache."""

    def __init__(
        self,
        connect: Callable[[], Database],
        cache: Cache,
        catalog: Catalog | None = None,
        clock: Clock | None = None,
    ) -> None:
        """`catalog` is used if it is still that of the stored model. A write gives its own `clock`."""
        self._connect, self.cache, self._duckdb_bytes = connect, cache, 0.0
        self.head = self.cached("head", lambda: self._read_head(catalog), needs_findings=True)
        self.catalog, self.clock = self.head.catalog, clock or self.head.clock

    def without_actions(self) -> "Snapshot":
        """Return the knowledge base as a case of a table sees it, in which no stored action was taken."""
        if not self.head.has_actions:
            return self
        cache = Cache()
        cache.put("head", replace(self.head, has_actions=False))
        return Snapshot(lambda: self.database, cache, self.catalog, self.clock)

    @cached_property
    def database(self) -> Database:
        database = self._connect()
        if self._duckdb_bytes:
            database.runtime.limit(self._duckdb_bytes)
        return database

    def limit(self, duckdb_bytes: float, cache_bytes: float) -> None:
        self._duckdb_bytes = duckdb_bytes
        self.cache.bound(min(cache_bytes, MAX_BYTES))
        if "database" in vars(self):
            self.database.runtime.limit(duckdb_bytes)

    def when_it_pays(
        self,
        name: Hashable,
        price: float,
        size: float,
        compute: Callable[[], Value],
        needs_findings: bool = False,
    ) -> Value | None:
        """Return a large cached value, or None if the caller should make a small read instead.

        The value costs as much as `price` small reads, so it is computed on the `price`-th call. That wastes
        at most about half of the time. It is never computed if its `size` is too large to be cached.
        """
        value = self.cache.get(name)
        if value is None and size < self.cache.limit / 4 and self.is_due(name, price, needs_findings):
            value = self.cached(name, compute, lambda _: int(size), needs_findings=needs_findings)
        return value

    def is_due(self, name: Hashable, price: float, needs_findings: bool = False) -> bool:
        """Count a call that the cache could not serve, and say whether there have been `price` of them."""
        misses = self.cached(("misses", name), lambda: [0], needs_findings=needs_findings)
        misses[0] += 1
        return misses[0] >= price

    def cached(
        self,
        key: Hashable,
        compute: Callable[[], Value],
        size: Callable[[Value], int] = lambda _: 0,
        components: Ints | None = None,
        needs_findings: bool = False,
    ) -> Value:
        """Return the cached value, or compute and cache it. `Cache.put` says how long it stays valid."""
        if (value := self.cache.get(key)) is None:
            value = compute()
            self.cache.put(key, value, size(value), components, needs_findings)
        return value

    def kept_if_repeated(
        self,
        name: Hashable,
        inputs: Sequence[Ints],
        read: Callable[[], Value],
        size: Callable[[Value], int],
        needs_findings: bool = False,
    ) -> Value:
        """Return what is read for some `inputs`, and cache it once it is asked for a second time.

        So one pass through a long history keeps nothing, and later questions about it read nothing.
        """
        digests = (sha256(np.ascontiguousarray(each).data).digest() for each in inputs)
        key = (name, *digests)
        if self.cache.get(key) is not None or self.is_due(key, 2, needs_findings):
            return self.cached(key, read, size, needs_findings=needs_findings)
        return read()

    @property
    def components(self) -> tuple[Ints, Ints]:
        """The components that have variables, in order, and the number of variables of each."""

        def read() -> tuple[Ints, Ints]:
            component, variables = self.database.columns("infer/components").values()
            return component, variables

        return self.cached("components", read, lambda found: 2 * found[0].nbytes)

    @property
    def unlearned(self) -> Unlearned:
        """The definitions that are written `{ ? }` and not learned yet, and those of undefined attributes."""
        catalog = self.catalog

        def read() -> Unlearned:
            rows = self.database.execute("FROM unlearned ORDER BY ALL") if catalog.has_unknown else []
            undefined = np.flatnonzero(catalog.attribute_undefined[catalog.definition_attribute]).tolist()
            return (
                *(Placeholder(number, catalog.table_name(number)) for (number,) in rows),
                *(Placeholder(number, catalog.table_name(number), undefined=True) for number in undefined),
            )

        if not catalog.has_unknown and not catalog.attribute_undefined.any():
            return ()
        return self.cached("unlearned", read)

    def chunks(self, variables: int, components: Ints | None = None) -> list[Ints]:
        """Cut some sorted components, or all, into runs of about this many variables."""
        if components is not None and len(components) <= ground.FEW // 8:
            return [components] if len(components) else []
        component, sizes = self.components
        if components is not None:
            known = places(component, components)
            component, sizes = components[known >= 0], sizes[known[known >= 0]]
        firsts = offsets(sizes)
        runs = -(-firsts[-1] // variables)
        opens = np.flatnonzero(run_starts(firsts[:-1] * runs // max(firsts[-1], 1)))
        return np.split(component, opens[1:]) if len(component) else []

    def scope(self, components: Ints) -> ground.RowFilter:
        every = self.cache.get("components")
        return ground.RowFilter.of(components, every[0] if every else NO_INTS)

    def structure(self, components: Ints) -> GroundNetwork:
        """Return some components of a static model after their stored actions, without their findings."""

        def read() -> GroundNetwork:
            return stored_actions.applied(as_modelled(), self.actions())

        def as_modelled() -> GroundNetwork:
            if len(components) > ground.FEW or not (whole := self._whole()):
                return ground.read(self.database, self.catalog, self.scope(components))
            first, end = whole.component.searchsorted([components, components + 1])
            place = np.sort(whole.order[ranges(first, end - first)])
            return whole.network.copies(np.zeros_like(place), place)

        return self.cached(
            ("structure", components.tobytes()), read, lambda network: network.nbytes, components
        )

    def actions(self, steps: range = range(0)) -> Findings:
        """Return the stored actions on static variables and in some steps, under their keys."""
        if not self.head.has_actions:
            return NO_FINDINGS
        return self.cached(
            ("actions", steps),
            lambda: stored_actions.read(self.database, steps),
            size_of,
            needs_findings=True,
        )

    def has_read(self, components: Ints) -> bool:
        return any(self.cache.get(key) is not None for key in ("whole", ("structure", components.tobytes())))

    def findings(self, components: Ints) -> Findings:
        """Return the stored findings on some components, by place in their `structure`."""

        def read() -> Findings:
            structure, every = self.structure(components), self._all_findings()
            if not every:
                return ground.findings_on(self.database, self.catalog, structure)
            numbers = structure.variables.variable
            first, end = (
                every.variable.searchsorted([numbers[0], numbers[-1] + 1]) if len(numbers) else (0, 0)
            )
            return ground.placed(lambda: self.database, self.catalog, every[first:end], structure)

        return self.cached(
            ("findings", components.tobytes()),
            read,
            size=lambda found: BYTES_PER_FINDING * len(found),
            components=components,
            needs_findings=True,
        )

    def _all_findings(self) -> Findings | None:
        """Return the findings on all static variables, once the whole network is cached and that pays."""
        if not (whole := self.cache.get("whole")):
            return None
        return self.when_it_pays(
            "all findings",
            price=3,
            size=BYTES_PER_FINDING * len(whole.network),
            compute=lambda: ground.all_findings(self.database),
            needs_findings=True,
        )

    def network(self, components: Ints, given: Findings | None = None, keep: bool = True) -> GroundNetwork:
        """Return some components with their stored findings, overridden by the `given` ones.

        Unless it is to `keep` them, it bypasses the cache.
        """
        if keep:
            structure, stored = self.structure(components), self.findings(components)
        else:
            structure = ground.read(self.database, self.catalog, self.scope(components))
            structure = stored_actions.applied(structure, self.actions())
            stored = ground.findings_on(self.database, self.catalog, structure)
        return structure.observing(
            stored.overridden_by(given.moved(structure.places(given.variable))) if given else stored
        )

    def _whole(self) -> _Whole | None:
        """Return all components, once reading them at once pays."""

        def read() -> _Whole:
            network = ground.read(self.database, self.catalog, self.scope(self.components[0]))
            order = np.argsort(network.variables.component, kind="stable")
            return _Whole(network, order, network.variables.component[order])

        instances = self.head.instances
        return self.when_it_pays("whole", 3 + instances / 20_000, 400 * instances, read)

    def _read_head(self, catalog: Catalog | None) -> Head:
        (row,) = self.database.run_named("infer/head")["head"].records()
        digest, clock = row.pop("digest"), Clock(row.pop("start"), row.pop("step"))
        if digest is None:
            raise PrmkbError("the knowledge base has no model", hint="load one first.")
        if catalog is None or catalog.digest != digest:
            catalog = check_model(Catalog.read(self.database))
        return Head(catalog, clock, self.database.runtime, **row)
