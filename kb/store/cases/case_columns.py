"""Which variable each column of a table of cases speaks of."""

import re

import numpy as np

from prmkb.base.arrays import Ints
from prmkb.base.frozen import frozen
from prmkb.errors import InputProblem, Location, PrmkbError, listing, refuse, suggest, warn
from prmkb.graph.network import Variables
from prmkb.model.records import Type
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.catalog.names import resolve, split_time, steps_named, unknown_name
from prmkb.store.catalog.steps import STATIC, at_step
from prmkb.store.evidence.merging import alive
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.likelihoods import Heading, heading_of, headings, in_state_order

AS_INSTANCES = "If each row is an instance, `load` the table, and then `query` or `fit`."


@frozen
class Subject:
    """A variable at a step, with the positions of the columns of its `states` and `likelihoods`."""

    name: str
    kind: Type
    states: int | None
    likelihoods: list[int]
    """One for each state, in their order, or none."""
    number: int | None = None
    """The column of a numeric attribute, which has no other."""


def find_weight(names: list[str], weight: str, header: Location) -> int:
    """Return the position of the column that says how often each case counts."""
    if (name := closest_spelling(weight, names)) is None:
        hint = suggest(weight, names, "columns")
        raise PrmkbError(f"the table has no column {weight!r} to take the weights from", header, hint)
    if names.count(name) > 1:
        raise PrmkbError(f"there are two columns named {name!r}", header, "keep one of them.")
    return names.index(name)


def find_subjects(
    snapshot: Snapshot, names: list[str], header: Location, weight: int | None
) -> tuple[list[Subject], Variables, Ints]:
    """Return the variables that the columns name, in order of first mention.

    They come in three forms: with their columns, as `Variables`, and as the keys of `steps.at_step`.
    """
    parts = _headings(snapshot, names)
    columns, variables = _find_columns(snapshot, names, parts, header, weight)
    keys = _keys_of(snapshot, variables, [parts[k].subject for k in columns], header)
    groups: dict[int, list[int]] = {}
    for place, key in enumerate(keys.tolist()):
        groups.setdefault(key, []).append(place)
    subjects = [
        _subject(snapshot.catalog.type_of(variables.attribute[group[0]]), columns[group], parts, header)
        for group in groups.values()
    ]
    first = np.array([group[0] for group in groups.values()])
    return subjects, variables[first], keys[first]


def _subject(kind: Type, columns: Ints, parts: list[Heading], header: Location) -> Subject:
    name = parts[columns[0]].subject
    own = [k for k in columns.tolist() if not parts[k].sign]
    if len(own) > 1:
        raise PrmkbError(f"two columns stand for {parts[own[1]].subject}", header, "keep one of them.")
    states = {k: parts[k].state for k in columns.tolist() if parts[k].sign}
    if kind.is_numeric:
        if states:
            raise PrmkbError(
                f"{name} is a number, and takes no likelihoods", header, f"name a column {name}."
            )
        return Subject(name, kind, None, [], own[0])
    weighed = in_state_order(kind, name, states, header) if states else []
    return Subject(name, kind, own[0] if own else None, weighed)


def _headings(snapshot: Snapshot, names: list[str]) -> list[Heading]:
    """Cut each name in parts. The subject is spelt as in the model, or is empty if it names no variable."""
    database, catalog = snapshot.database, snapshot.catalog
    subjects = [
        subject
        for subject in dict.fromkeys(heading.subject for name in names for heading in headings(name))
        if not re.search("[~=]", split_time(catalog, subject)[1] or "")
    ]
    known = resolve(database, catalog, subjects).known
    meant = {subject: subject for subject, found in zip(subjects, known, strict=True) if found}
    others = {
        name: other for name in subjects if name not in meant and (other := _respelled(catalog, name)) != name
    }
    if others:
        known = resolve(database, catalog, list(others.values())).known
        meant |= {name: other for (name, other), found in zip(others.items(), known, strict=True) if found}
    parts = []
    for name in names:
        subject, sign, state = heading_of(name, meant.__contains__)
        subject = meant.get(subject, "")
        outdone = not sign and subject != name and subject in names  # an exact match wins
        parts.append(Heading("" if outdone else subject, sign, state))
    return parts


def _respelled(catalog: Catalog, name: str) -> str:
    """Give the class and the attribute in a column's name the letter case of the model."""
    parts = re.fullmatch(r"(?:([^\[]+)(\[.*\]\.)|([^@]*\.))?([^.@]+)(@.*)?", name)
    if (whole := catalog.column_name(name, catalog.declarers)) in catalog.declarers or not parts:
        return whole
    cls, index, instance, attribute, time = parts.groups("")
    cls = closest_spelling(cls, catalog.spellings) or cls
    return cls + index + instance + (closest_spelling(attribute, catalog.declarers) or attribute) + time


def _find_columns(
    snapshot: Snapshot, names: list[str], parts: list[Heading], header: Location, weight: int | None
) -> tuple[Ints, Variables]:
    """Return the columns that hold findings, and the variable of each."""
    database, catalog = snapshot.database, snapshot.catalog
    columns = [k for k, part in enumerate(parts) if part.subject and part.sign != "="]
    if weight in columns:
        message = f"the column {names[weight]} holds findings, so it cannot hold the weights"
        raise PrmkbError(message, header, "give the column of weights another name.")
    found = resolve(database, catalog, [parts[k].subject for k in columns])
    counts = np.bincount(found.name, minlength=len(columns))
    hint = "name one variable, as in Server[7].ping, or rename the column."
    if counts.max(initial=0) > 1:
        hint += f" {AS_INSTANCES}"
    refuse(
        InputProblem(f"the column {names[k]} stands for {count:,} variables", header, hint)
        for k, count in zip(columns, counts, strict=True)
        if count != 1
    )
    others = [k for k in np.setdiff1d(np.arange(len(names)), columns) if names[k] and k != weight]
    refuse(
        unknown_name(
            database, catalog, name if (meant := _respelled(catalog, name)) in names else meant, header
        )
        for name in (names[k] for k in others if not parts[k].sign)
        if "]." in name
    )
    if not columns:
        hint = suggest(names[0], catalog.declarers, "attributes")
        if not catalog.plain_class:
            hint += f" {AS_INSTANCES}"
        raise PrmkbError("no column is named for a variable", header, hint)
    if passed := [names[k] for k in others if names[k].casefold() != "id"]:
        warn(f"these columns name no variable, so they are not findings: {listing(passed)}", header)
    return np.array(columns), found.variables


def _keys_of(snapshot: Snapshot, variables: Variables, subjects: list[str], header: Location) -> Ints:
    """Return each column's variable at its step."""
    database, catalog = snapshot.database, snapshot.catalog
    static = catalog.attribute_static[variables.attribute]
    step = np.where(static, STATIC, steps_named(database, catalog, snapshot.clock, subjects))
    if catalog.temporal:
        timeless = (~static & (step == STATIC)) | ~alive(database, variables.variable, step)
        hint = "name a step of its life, as in Machine[3].health@5."
        refuse(
            InputProblem(f"the column {subject} names no variable at a step", header, hint)
            for subject in dict.fromkeys(subjects[k] for k in np.flatnonzero(timeless))
        )
    return at_step(variables.variable, step)
