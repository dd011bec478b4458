"""Between users' names and variable numbers, in both directions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prmkb.arrays import Bools, Ints, Texts, classify
from prmkb.errors import Place, Problem, suggest
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database

FROM_TABLE, FROM_SYSTEM, PLAIN = range(3)


@dataclass(frozen=True)
class Variables:
    variable: Ints
    attribute: Ints
    instance: Ints
    component: Ints

    def __len__(self) -> int:
        return len(self.variable)

    def __getitem__(self, rows: Ints | Bools) -> "Variables":
        return Variables(self.variable[rows], self.attribute[rows], self.instance[rows], self.component[rows])


@dataclass(frozen=True)
class NamedVariables:
    """Variables with all that it takes to name them once the file is closed."""

    catalog: Catalog
    attribute: Ints
    instance: Ints
    owner: Ints
    """Each variable's row of `ids` and `namings`."""
    ids: Texts
    namings: Ints

    @property
    def sizes(self) -> Ints:
        return self.catalog.attribute_states[self.attribute]

    @cached_property
    def names(self) -> list[str]:
        classes = np.empty(len(self.ids), object)
        classes[self.owner] = self.catalog.attribute_class[self.attribute]
        prefixes = np.where(self.namings == FROM_TABLE, classes + "[" + self.ids + "].", self.ids + ".")
        prefixes[self.namings == PLAIN] = ""
        return list(prefixes[self.owner] + self.catalog.attribute_name[self.attribute])


def name_variables(database: Database, catalog: Catalog, variables: Variables) -> NamedVariables:
    owner, first = classify(variables.instance)
    rows = database.columns("instance_ids", wanted={"instance": variables.instance[first]})
    return NamedVariables(catalog, variables.attribute, variables.instance, owner, rows["id"], rows["naming"])


def locate(database: Database, numbers: Ints) -> Variables:
    found = Variables(**database.columns("locate_variables", wanted={"variable": numbers}))
    return found[np.searchsorted(found.variable, numbers)]


def describe_variables(database: Database, catalog: Catalog, numbers: Ints) -> NamedVariables:
    return name_variables(database, catalog, locate(database, numbers))


@dataclass(frozen=True)
class Resolved:
    """What each of some names stands for."""

    known: Bools
    whole: Bools
    """Whether the name is of a whole class, which may have no instances."""
    variables: Variables
    name: Ints
    """For each of `variables`, the name that gave it, ascending."""


class _Reading(NamedTuple):
    cls: str
    id: str | None
    attribute: str


def resolve(database: Database, catalog: Catalog, names: Sequence[str]) -> Resolved:
    """Look up all names in one statement. Of the ways to read a name, the first that fits wins."""
    readings = [(k, reading) for k, name in enumerate(names) for reading in _readings(catalog, name.strip())]
    name = np.array([k for k, _ in readings], np.int64)
    cls, ids, attribute = np.array([reading for _, reading in readings], object).reshape(-1, 3).T
    whole = np.equal(ids, np.array(None)).astype(bool)
    columns = {"reading": np.arange(len(name)), "class": cls, "id": ids, "name": attribute, "whole": whole}
    rows = database.columns("resolve_names", reading=columns)
    reading = rows.pop("reading")
    fits = np.flatnonzero(whole | (np.bincount(reading, minlength=len(name)) > 0))
    chosen = np.full(len(names), -1)
    chosen[name[fits[::-1]]] = fits[::-1]
    ours = chosen[name[reading]] == reading
    return Resolved(
        chosen >= 0, np.append(whole, False)[chosen], Variables(**rows)[ours], name[reading[ours]]
    )


def _readings(catalog: Catalog, name: str) -> Iterator[_Reading]:
    if len(owners := catalog.declarers.get(name, [])) == 1:
        yield _Reading(owners[0], None, name)
    elif name in catalog.attributes.get(catalog.plain_class, ()):
        yield _Reading(catalog.plain_class, "", name)
    owner, _, attribute = name.rpartition(".")
    if attribute in catalog.declarers:
        yield _Reading("", owner, attribute)
        if (indexed := _indexed(owner)) and indexed[1] in catalog.spellings:
            yield _Reading(catalog.spellings[indexed[1]], indexed[2], attribute)
        if owner in catalog.spellings and attribute in catalog.attributes[catalog.spellings[owner]]:
            yield _Reading(catalog.spellings[owner], None, attribute)


def _indexed(owner: str) -> re.Match[str] | None:
    return re.fullmatch(r"([^\[]+)\[(.*)\]", owner, re.DOTALL)


def unknown_name(database: Database, catalog: Catalog, name: str, place: Place | None = None) -> Problem:
    """Say why `name` stands for nothing, and offer the nearest names."""
    owner, _, attribute = name.rpartition(".")
    spelling, wanted = (indexed[1], indexed[2]) if (indexed := _indexed(owner)) else (owner, None)
    cls = catalog.spellings.get(spelling)
    if len(owners := catalog.declarers.get(name, [])) > 1:
        choices = " or ".join(f"{owner}.{name}" for owner in owners)
        return Problem(f"several classes have an attribute {name!r}", place, f"write {choices}.")
    if not owner:
        prefix = {cls: "" if cls == catalog.plain_class else f"{cls}." for cls in catalog.attributes}
        known = [prefix[cls] + attribute for cls, names in catalog.attributes.items() for attribute in names]
        return Problem(f"there is no variable {name!r}", place, suggest(name, known, "names"))
    near = database.run("nearest_instances", cls=cls or "", id=(wanted or "") if cls else owner)
    if near and near[0][0] == (wanted if cls else owner):
        cls = near[0][1]
    elif cls is None:
        known = [*(instance for instance, _ in near), *catalog.subclasses]
        return Problem(
            f"there is no class or instance {spelling!r}", place, suggest(spelling, known, "names")
        )
    elif wanted is not None:
        hint = suggest(wanted, [instance for instance, _ in near], "nearest ids")
        return Problem(f"there is no {cls} with id {wanted!r}", place, hint)
    hint = suggest(attribute, catalog.attributes[cls], "attributes")
    return Problem(f"{owner} has no attribute {attribute!r}", place, hint)
