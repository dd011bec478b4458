"""The findings of one call. Plain ones, which each name one variable, are read without SQL and kept."""

import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from cachetools import FIFOCache

from prmkb.base.arrays import NO_INTS, Ints, distinct
from prmkb.formats.tables.frames import is_missing
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import Variables
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import PLAIN_STEP
from prmkb.store.catalog.directory import Directory, single_variables
from prmkb.store.catalog.names import locate, resolve, split_time
from prmkb.store.catalog.steps import at_step
from prmkb.store.evidence.meanings import decode
from prmkb.store.evidence.merging import lives_in
from prmkb.store.evidence.stated_findings import Statement, read_findings, stated_value, typed_claim
from prmkb.store.lookups import about_variables
from prmkb.store.snapshot import Snapshot

MAX_PLAIN, MAX_REMEMBERED = 200, 50_000
_VALUES = (str, int, float, list, tuple, Set, np.ndarray, np.generic)
"""What a plain entry of a mapping may hold. Anything else may be a table."""


class Plain(NamedTuple):
    variable: int
    component: int
    likelihoods: tuple[float, ...]
    measurement: float | None


class Vocabulary:
    """The meanings of the latest findings, by `(name, value)` or by their text."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._known: FIFOCache[Hashable, Plain] = FIFOCache(MAX_REMEMBERED)
        self._directory: Callable[[], Directory | None] = lambda: None
        """Gives the directory for as long as the cache holds it."""

    @staticmethod
    def of(snapshot: Snapshot) -> "Vocabulary":
        return snapshot.cached(
            "vocabulary", lambda: Vocabulary(snapshot.catalog), lambda _: 300 * MAX_REMEMBERED
        )

    def read(self, findings: Sequence[object], snapshot: Snapshot | None) -> dict[int, Plain] | None:
        """Return the findings by variable, or None unless all are plain.

        Without a snapshot, each must be known, or be an entry of a mapping that the directory can look up.
        """
        found: dict[int, Plain] = {}
        plain: Plain | None
        for key in _keys(findings):
            try:
                plain = self._known[key]
            except KeyError:
                plain = self._learn(key, snapshot) if len(found) < MAX_PLAIN else None
            if plain is None or found.setdefault(plain.variable, plain) is not plain:
                return None
        return found

    def _learn(self, key: Any, snapshot: Snapshot | None) -> Plain | None:
        if isinstance(key, str):
            if not snapshot:  # it may yet prove to name a file
                return None
            if key.count("=") + key.count("~") != 1:  # it may be cut elsewhere
                return None
            ((name, stated),) = typed_claim(key).cuts
        elif key is None:
            return None
        else:
            name, stated = key[0], stated_value(key[1])
        if self._catalog.temporal:
            variables = _at_its_step(snapshot, name) if snapshot else None
        elif directory := Directory.of(snapshot) if snapshot else self._directory():
            self._directory = weakref.ref(directory)
            variables = directory.find(name)
        else:
            variables = resolve(snapshot.database, self._catalog, [name]).variables if snapshot else None
        if variables is None or len(variables) != 1 or stated is None:
            return None
        if self._catalog.attribute_numeric[variables.attribute[0]]:  # its likelihoods change with each fit
            return None
        (meaning,) = decode(self._catalog.type_of(variables.attribute[0]), [stated], name)
        if meaning.problem:
            return None
        plain = Plain(
            int(variables.variable[0]), int(variables.component[0]), meaning.likelihoods, meaning.measurement
        )
        self._known[key] = plain
        return plain


def _at_its_step(snapshot: Snapshot, name: str) -> Variables | None:
    """Return the one variable of a name in a temporal model, under its key. Give None if the name lacks a
    step, or the instance does not exist then."""
    time, clock = split_time(snapshot.catalog, name)[1], snapshot.clock
    is_readable = time is None or (PLAIN_STEP.fullmatch(time) or clock.pattern)
    if not is_readable or not (singles := single_variables(snapshot, [name])):
        return None
    variables, step = singles[0].variables, singles[1]
    if snapshot.catalog.attribute_static[variables.attribute[0]]:
        return variables
    first, last = lives_in(about_variables(snapshot, "lives", variables.variable), variables.variable)
    if not max(first[0], 0) <= step[0] <= last[0]:
        return None
    return replace(variables, variable=at_step(variables.variable, step))


def _keys(findings: Sequence[object]) -> Iterator[Hashable]:
    """Yield a key for each finding, or None for one that has none. 1, 1.0 and True are different states."""
    for finding in findings:
        if type(finding) is dict or isinstance(finding, Mapping):
            for name, value in finding.items():
                if type(value) is str and type(name) is str and value:
                    yield name, value
                elif not is_missing(value):
                    stated = stated_value(value) if isinstance(value, _VALUES) else None
                    yield None if stated is None else (str(name), stated)
        else:
            yield finding if isinstance(finding, str) else None


def read_given(snapshot: Snapshot, findings: Sequence[Statement]) -> tuple[Findings, Ints]:
    """Return the findings, and the components that they lie in."""
    if not findings:
        return NO_FINDINGS, NO_INTS
    plain = Vocabulary.of(snapshot).read(findings, snapshot)
    if plain is None:
        given = read_findings(snapshot.database, snapshot.catalog, snapshot.clock, findings)
        return given, distinct(locate(snapshot.database, given.variable).component)
    rows = [
        (key, state, weight)
        for key in sorted(plain)
        for state, weight in enumerate(plain[key].likelihoods)
        if weight
    ]
    variable, state, weight = zip(*rows, strict=True) if rows else ((), (), ())
    given = Findings(np.array(variable, np.int64), np.array(state, np.int64), np.array(weight, float))
    if any(each.measurement is not None for each in plain.values()):
        given.measurement = np.array([plain[key].measurement for key in variable], float)
    return given, np.array(sorted({each.component for each in plain.values()}), np.int64)
