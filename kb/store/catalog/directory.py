"""The instances in memory, so that names which are written exactly as they are stored need no SQL."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Ints, Texts, factorize, places, places_in_runs
from prmkb.graph.network import Variables
from prmkb.store.catalog.clock import PLAIN_STEP
from prmkb.store.catalog.names import STORED_ATOM, Resolved, find_variables, readings_of, split_time
from prmkb.store.catalog.steps import STATIC
from prmkb.store.snapshot import Snapshot

BYTES_PER_INSTANCE = 250
INSTANCES_PER_STATEMENT = 10_000
"""Reading so many takes about as long as looking one up."""


class Owners(NamedTuple):
    """Some instances, in order, with what it takes to name their variables."""

    instance: Ints
    id: Texts
    naming: Texts


class Directory:
    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = catalog = snapshot.catalog
        columns = snapshot.database.columns("directory")
        self.owners = Owners(columns["instance"], columns["id"], columns["naming"])
        self._class = columns["class"]
        self._first = columns["first_variable"]
        self._component = columns["component"]
        self._position = places_in_runs(catalog.attribute_class)
        self._members: dict[str, tuple[Ints, dict[str, int]]] = {}

    @staticmethod
    def of(snapshot: Snapshot) -> "Directory | None":
        """Return the directory, or None until looking names up in SQL has cost as much as reading it."""
        count = snapshot.head.instances
        return snapshot.when_it_pays(
            "directory",
            count / INSTANCES_PER_STATEMENT,
            count * BYTES_PER_INSTANCE,
            lambda: Directory(snapshot),
        )

    def find(self, name: str) -> Variables | None:
        """Return the variables that a name stands for, or None if it takes `names.resolve` to tell."""
        for cls, wanted, attribute in readings_of(self._catalog, split_time(self._catalog, name)[0]):
            rows, row_of = self._members_of(cls)
            if wanted is None or wanted in row_of:
                rows = rows if wanted is None else rows[[row_of[wanted]]]
                attributes = {
                    each: self._catalog.attributes[each].get(attribute) for each in set(self._class[rows])
                }
                has_repeated_ids = len(row_of) < len(self._members[cls][0])
                if None in attributes.values() or (wanted is not None and has_repeated_ids):
                    return None
                number = np.array([attributes[each] for each in self._class[rows]], np.int64)
                return Variables(
                    self._first[rows] + self._position[number],
                    number,
                    self.owners.instance[rows],
                    self._component[rows],
                )
        return None

    def _members_of(self, cls: str) -> tuple[Ints, dict[str, int]]:
        if cls not in self._members:
            if naming := {"": "system", "lifted variable": "lifted", STORED_ATOM: "atom"}.get(cls):
                rows = np.flatnonzero(self.owners.naming == naming)
            else:
                classes = {subclass for subclass, _ in self._catalog.subclasses[cls]}
                rows = np.flatnonzero(list(map(classes.__contains__, self._class)))
            self._members[cls] = rows, dict(zip(self.owners.id[rows], range(len(rows)), strict=True))
        return self._members[cls]


def variables_named(snapshot: Snapshot, names: Sequence[str]) -> Variables:
    """Return the variables that `names` stand for, in that order, each once."""

    def find() -> Variables:
        directory = Directory.of(snapshot) if len(names) <= 100 else None
        found = [each for name in names if directory and (each := directory.find(name)) is not None]
        if len(found) == len(names):
            variables = sum(found[1:], found[0])
        else:
            variables = find_variables(snapshot.database, snapshot.catalog, names).variables
        return variables[np.sort(factorize(variables.variable)[1])] if len(names) > 1 else variables

    return snapshot.cached(("targets", *names), find, lambda found: 32 * len(found))


def single_variables(snapshot: Snapshot, names: Sequence[str]) -> tuple[Resolved, Ints] | None:
    """Resolve a few names that are each of one instance, and return the step after each one's @, or STATIC.

    Return None if that takes SQL.
    """
    if not 0 < len(names) <= 100 or not (directory := Directory.of(snapshot)):
        return None
    found, steps = [], []
    for name in names:
        stem, time = split_time(snapshot.catalog, name)
        is_whole = any(reading.id is None for reading in readings_of(snapshot.catalog, stem))
        if is_whole or (variables := directory.find(stem)) is None:
            return None
        found.append(variables)
        steps.append(STATIC if time is None else step_named(snapshot, time))
    whole = np.zeros(len(names), bool)
    return Resolved(~whole, whole, sum(found[1:], found[0]), np.arange(len(names))), np.array(steps)


def step_named(snapshot: Snapshot, time: str) -> int:
    """Return the step that a number or a date stands for."""
    if PLAIN_STEP.fullmatch(time):
        return int(time)

    def read() -> int:
        return int(snapshot.clock.times(snapshot.database, [time]).step[0])

    # Without a start, the first date that is read would set it.
    return snapshot.cached(("step", time), read) if snapshot.clock.pattern else read()


def owners_of(snapshot: Snapshot, instances: Ints) -> Owners:
    """Return the ids of some sorted, distinct instances."""

    def read() -> Owners:
        if directory := Directory.of(snapshot):
            rows = places(directory.owners.instance, instances)
            return Owners(instances, directory.owners.id[rows], directory.owners.naming[rows])
        return Owners(**snapshot.database.columns("answer/owners", wanted={"instance": instances}))

    return snapshot.cached(("owners", instances.tobytes()), read, lambda _: 100 * len(instances))
