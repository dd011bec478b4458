"""The columns by which `evaluate` groups or orders its findings: of instances, or of a table of cases."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Ints, distinct
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError, suggest
from prmkb.store.cases.case_rows import Cases
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.file.database import Database, Table
from prmkb.store.tables.conventions import Conventions

MIN_GROUPS = 8
"""A column with fewer different values is taken for a trait, and not for an identity."""


@frozen
class Grouping:
    """The values of a column, for some findings."""

    name: str
    rank: Ints
    """The place of each among the different values, or -1 for a blank."""
    is_ordered: bool
    """Whether all are numbers or dates, and ranked as such."""

    @property
    def values(self) -> int:
        """How many different values there are."""
        return len(distinct(self.rank[self.rank >= 0]))

    def only(self, rows: Ints | Bools) -> "Grouping":
        return replace(self, rank=self.rank[rows])


class InstanceColumns:
    """The slots, static attributes and properties of some instances, and of those that they refer to."""

    def __init__(self, database: Database, catalog: Catalog, classes: list[str], instances: Ints) -> None:
        self._database, self._catalog = database, catalog
        self._classes, self._instances = classes, instances
        database.define("load/cells")
        self._members = {name: role for cls in classes for name, role in catalog.roles(cls).items()}
        self._slots = {name: slot for (cls, name), slot in catalog.slots.items() if cls in classes}
        self._properties = [name for (name,) in database.run("evaluate/properties", wanted=self._wanted)]

    @property
    def _wanted(self) -> dict[str, Ints]:
        return {"k": np.arange(len(self._instances)), "instance": self._instances}

    def identities(self) -> list[str]:
        """Return the names of the columns that may say whose a finding is."""
        catalog = self._catalog
        labelled = [
            name
            for cls in self._classes
            for name, attribute in catalog.attributes[cls].items()
            if _has_many_labels(catalog, attribute)
        ]
        slots = [name for name, slot in self._slots.items() if not slot.multiple]
        texts_of_members = {f"{name}_text" for name in self._members}
        properties = [name for name in self._properties if name not in texts_of_members]
        return list(dict.fromkeys([*slots, *labelled, *properties]))

    def grouping(self, text: str, option: str) -> Grouping:
        """Read a column, such as `patient`, `Visit.patient` or `race.year`."""
        conventions = Conventions(self._database)
        keys = (conventions.of_class(self._catalog, cls, "key") for cls in self._classes)
        ids = ["id", *(key[0] for key in keys if key and len(key) == 1)]
        known = [*self._members, *self._properties, *ids]
        if (name := self._catalog.column_name(text, known)) in known:
            if name in self._slots and self._slots[name].multiple:
                hint = "name a single slot, an attribute or a property."
                raise PrmkbError(
                    f"{option} needs one value for each instance, and {name} has many", hint=hint
                )
            is_id = name not in (*self._members, *self._properties)
            self._database.run("evaluate/cells", wanted=self._wanted, name=name, is_id=is_id)
            return _ranked(self._database, text)

        first, dot, rest = text.partition(".")
        if dot and (slot := self._slots.get(first)) and not slot.multiple:
            reached = self._database.columns("evaluate/follow", wanted=self._wanted, slot=first)["instance"]
            there = InstanceColumns(self._database, self._catalog, [slot.target], reached)
            return replace(there.grouping(rest, option), name=text)
        below = self._catalog.subclasses.get(self._catalog.spellings.get(first, ""), ())
        if dot and set(self._classes) <= {cls for cls, _ in below}:
            return self.grouping(rest, option)
        message = f"{option} names no slot, attribute or property of {self._classes[0]}: {text!r}"
        raise PrmkbError(message, hint=suggest(text, known, "columns"))


def case_identities(cases: Cases, catalog: Catalog, allowed: Bools) -> list[str]:
    """Return the columns that may say whose a case is: those of no variable, and of some `allowed` ones."""
    variables = zip(cases.state_columns, cases.variables.attribute.tolist(), allowed, strict=True)
    labelled = [
        k for k, attribute, may in variables if k is not None and may and _has_many_labels(catalog, attribute)
    ]
    return [cases.names[k] for k in (*labelled, *cases.passed)]


def _has_many_labels(catalog: Catalog, attribute: int) -> bool:
    kind = catalog.type_of(attribute)
    return kind.kind == "labels" and not kind.bins and len(kind.labels) >= MIN_GROUPS


def case_grouping(database: Database, cases: Cases, text: str, option: str) -> Grouping:
    """Read a column of some cases that have not been set aside.

    The rows are in the order of the distinct cases, and each is there as often as it counts.
    """
    if (name := closest_spelling(text, cases.names)) is None:
        hint = suggest(text, cases.names, "columns")
        raise PrmkbError(f"the table has no column {text!r} for {option}", cases.place(0), hint)
    database.run("evaluate/case_cells", cells=Table(f"r{cases.names.index(name)}"))
    return _ranked(database, name)


def _ranked(database: Database, name: str) -> Grouping:
    rank, times, is_ordered = database.columns("evaluate/ranks").values()
    database.execute("DROP TABLE grouped_cell")
    return Grouping(name, rank.repeat(times), bool(is_ordered.all()))
