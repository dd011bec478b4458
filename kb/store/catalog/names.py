"""Between users' names and variable numbers, in both directions."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints, Texts, among, distinct, factorize, places_in_runs
from prmkb.base.frozen import frozen
from prmkb.errors import MAX_LISTED, InputProblem, Location, refuse, suggest
from prmkb.graph.network import Variables
from prmkb.model.types import composed
from prmkb.store.catalog.atom_names import AtomsNotStored, TypedAtom, typed_atom
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import WHOLE_STEP, Clock, Times
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.store.file.database import Database

LIFTED_ATTRIBUTE = "value"
STORED_ATOM = "stored atom"


def locate(database: Database, keys: Ints) -> Variables:
    """Return the attribute, instance and component of the variable of each key."""
    if not len(keys):
        return Variables(keys, keys, keys, keys)
    found = Variables(
        **database.columns("locate_variables", wanted={"variable": distinct(variable_of(keys))})
    )
    return found[np.searchsorted(found.variable, variable_of(keys))]


def describe_variables(database: Database, keys: Ints) -> tuple[Variables, list[str]]:
    """Return `locate` of some keys, and their names as users type them."""
    return locate(database, keys), variable_names(database, keys)


def variable_names(database: Database, keys: Ints) -> list[str]:
    """Return the names of the variables of some keys, as users type them."""
    if not len(keys):
        return []
    variable, name = database.columns("variable_names", wanted={"variable": variable_of(keys)}).values()
    names = name[np.searchsorted(variable, variable_of(keys))]
    if len(timed := np.flatnonzero(step_of(keys) != STATIC)):
        clock, steps = Clock.stored(database), step_of(keys[timed])
        number, first = factorize(steps)
        names[timed] += np.array([f"@{clock.text(step)}" for step in steps[first].tolist()], object)[number]
    return list(names.tolist())


def find_instances(database: Database, catalog: Catalog, names: Sequence[str]) -> tuple[Ints, list[str]]:
    """Return the instances that some of `names` stand for, and the other names."""
    readings = [(k, "", name) for k, name in enumerate(names)]
    for k, name in enumerate(names):
        if (indexed := _indexed(name)) and (cls := _class_named(catalog, indexed[1])):
            readings.append((k, cls, indexed[2]))
    name, cls, ids = np.array(readings, object).reshape(-1, 3).T
    found: dict[int, int] = {}
    if names:
        found |= database.run("load/find_instances", named={"name": name, "class": cls, "id": ids})
    if len(rows := _respell(database, cls, ids, np.flatnonzero([k not in found for k in name]))):
        named = {"name": name[rows], "class": cls[rows], "id": ids[rows]}
        found |= database.run("load/find_instances", named=named)
    return np.array([found[k] for k in sorted(found)], np.int64), [
        name for k, name in enumerate(names) if k not in found
    ]


def _respell(database: Database, cls: Texts, ids: Texts, unknown: Ints) -> Ints:
    """Replace those `unknown` ids that are another spelling of one stored id, and return their places."""
    may_vary = np.array([not text.isascii() or text[-1:].isdigit() for text in ids[unknown]], bool)
    some = unknown[may_vary]
    if not len(some):
        return NO_INTS
    database.define("id_key")
    rows, stored = database.columns(
        "stored_ids", reading={"reading": some, "class": cls[some], "id": ids[some]}
    ).values()
    ids[rows] = stored
    return rows


def _known(word: str, known: Collection[str]) -> str:
    """Return `word` with its accents composed as in the one of `known` that it equals."""
    if word in known or word.isascii():
        return word
    return next((other for other in known if composed(other) == composed(word)), word)


def split_time(catalog: Catalog, name: str) -> tuple[str, str | None]:
    """Cut `Machine[3].health@5` into the name, with its attribute spelt as in the model, and the time."""
    name = catalog.real_name(name.strip())
    stem, _, time = name.rpartition("@")
    if catalog.temporal:
        stem = _with_known_attribute(catalog, stem)
        if stem in catalog.declarers or stem.rpartition(".")[2] in catalog.declarers or _atom(catalog, stem):
            return stem, time.strip()
    return _with_known_attribute(catalog, name), None


def _atom(catalog: Catalog, name: str) -> TypedAtom | None:
    """Return the atom that a name is, if it has the predicate of a stored rule, or the name of a choice."""
    if catalog.predicates and (atom := typed_atom(name)):
        stem = atom.predicate.removeprefix("\\+")
        if stem in catalog.predicates or ("#" in stem and stem in catalog.declarers):
            return atom
    return None


def _with_known_attribute(catalog: Catalog, name: str) -> str:
    if name.isascii() or (name := _known(name, catalog.declarers)) in catalog.declarers:
        return name
    owner, dot, attribute = name.rpartition(".")
    return owner + dot + _known(attribute, catalog.declarers)


def steps_named(database: Database, catalog: Catalog, clock: Clock, names: Sequence[str]) -> Ints:
    """Return the step after each name's @, or STATIC."""
    return times_written(database, clock, [split_time(catalog, name)[1] for name in names]).step


def times_written(database: Database, clock: Clock, texts: Sequence[str | None]) -> Times:
    """Return the time of each text. Where there is none, the step is STATIC."""
    written = {text: k for k, text in enumerate(dict.fromkeys(text for text in texts if text is not None))}
    step, seconds = clock.times(database, list(written))
    row = np.array([-1 if text is None else written[text] for text in texts], np.int64)
    return Times(np.append(step, STATIC)[row], np.append(seconds, WHOLE_STEP)[row])


@frozen
class Resolved:
    """What each of some names stands for."""

    known: Bools
    whole: Bools
    """Whether the name is of a whole class, which may have no instances."""
    variables: Variables
    name: Ints
    """For each of `variables`, the name that gave it, ascending."""


class _Reading(NamedTuple):
    """One way to read a name: an attribute of the instance with this id, or with None of the whole class.

    In place of a class, '' stands for the instances of a system, and 'lifted variable' for those of `--lift`,
    and STORED_ATOM for the atoms of rules.
    """

    cls: str
    id: str | None
    attribute: str


def resolve(database: Database, catalog: Catalog, names: Sequence[str]) -> Resolved:
    """Look up all names at once. Of the ways to read a name, the first that fits wins.

    Only where none fits is an id tried in its other spellings: see `queries/id_key.sql`.
    """
    readings = [
        (k, reading)
        for k, name in enumerate(names)
        for reading in readings_of(catalog, split_time(catalog, name)[0])
    ]
    name = np.array([k for k, _ in readings], np.int64)
    cls, ids, attribute = np.array([reading for _, reading in readings], object).reshape(-1, 3).T
    whole = np.equal(ids, np.array(None)).astype(bool)
    parts = [dict.fromkeys(("reading", "variable", "attribute", "instance", "component"), NO_INTS)]

    def look_up(some: Ints) -> None:
        if len(some):
            columns = {"reading": some, "class": cls[some], "id": ids[some], "name": attribute[some]}
            parts.append(database.columns("named_variables", reading=columns))

    look_up(np.flatnonzero(~whole))
    exact = among(name, np.append(name[whole], name[parts[-1]["reading"]]))
    look_up(_respell(database, cls, ids, np.flatnonzero(~exact)))
    if catalog.has_uncertain_links:
        columns = {
            "reading": np.arange(len(cls)),
            "class": cls,
            "id": np.where(whole, "", ids),
            "name": attribute,
        }
        parts.append(database.columns("uncertain/named", reading=columns | {"whole": whole}))
    if len(some := np.flatnonzero(whole & np.isin(attribute, list(catalog.declarers)))):
        parts.append(database.columns("class_variables", reading=_by_subclass(catalog, some, cls, attribute)))
    rows = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    order = np.argsort(rows["reading"] << 38 | rows["instance"], kind="stable")
    rows = {key: column[order] for key, column in rows.items()}
    reading = rows.pop("reading")
    fits = np.flatnonzero(whole | (np.bincount(reading, minlength=len(name)) > 0))
    chosen = np.full(len(names), -1)
    chosen[name[fits[::-1]]] = fits[::-1]  # the last to be assigned stays, and that is the first that fits
    ours = chosen[name[reading]] == reading
    if catalog.predicates:
        _require_atoms(catalog, [names[k] for k in np.flatnonzero(chosen < 0).tolist()])
    return Resolved(
        known=chosen >= 0,
        whole=np.append(whole, False)[chosen],
        variables=Variables(**rows)[ours],
        name=name[reading[ours]],
    )


def _require_atoms(catalog: Catalog, unknown: Sequence[str]) -> None:
    """Raise `AtomsNotStored` if grounding the rules further would give some unknown names a meaning."""
    missing = []
    for atom in filter(None, (_atom(catalog, split_time(catalog, name)[0]) for name in unknown)):
        arities = catalog.predicates.get(atom.predicate.removeprefix("\\+"), {})
        if len(atom.arguments) in arities or (len(arities) == 1 and not atom.arguments):
            missing.append(atom)
    if missing:
        raise AtomsNotStored(missing)


def find_variables(database: Database, catalog: Catalog, names: Sequence[str]) -> Resolved:
    """Resolve names, and refuse those that stand for nothing."""
    resolved = resolve(database, catalog, names)
    refuse(
        unknown_name(database, catalog, names[k]) for k in np.flatnonzero(~resolved.known)[: MAX_LISTED + 1]
    )
    return resolved


def _by_subclass(catalog: Catalog, readings: Ints, cls: Texts, name: Texts) -> dict[str, Ints | Texts]:
    pairs = [
        (k, catalog.attributes[subclass][name[k]])
        for k in readings.tolist()
        for subclass, _ in catalog.subclasses[cls[k]]
        if name[k] in catalog.attributes[subclass]
    ]
    reading, attribute = np.array(pairs, np.int64).reshape(-1, 2).T
    classes, position = catalog.attribute_class, places_in_runs(catalog.attribute_class)
    return {
        "reading": reading,
        "attribute": attribute,
        "class": classes[attribute],
        "position": position[attribute],
    }


def readings_of(catalog: Catalog, name: str) -> Iterator[_Reading]:
    """Yield the ways to read a name, such as `lung`, `Server[7].ping` or `Server.ping`, best first."""
    owners, atom = catalog.declarers.get(name, []), _atom(catalog, name)
    if atom and catalog.atom_classes.issuperset(owners):
        yield from (_Reading(STORED_ATOM, each, atom.predicate) for each in atom.ids)
        arities = catalog.predicates.get(name, {})
        if len(owners) == 1 and 0 not in arities and all(arities.values()):
            yield _Reading(owners[0], None, name)
        return
    if len(owners) == 1:
        yield _Reading(owners[0], None, name)
        return
    if name in catalog.attributes.get(catalog.plain_class, ()):
        yield _Reading(catalog.plain_class, "", name)
    if LIFTED_ATTRIBUTE in catalog.declarers:
        yield _Reading("lifted variable", name, LIFTED_ATTRIBUTE)
    yield from _link_readings(catalog, name)
    owner, _, attribute = name.rpartition(".")
    if attribute in catalog.declarers:
        yield _Reading("", owner, attribute)
        if (indexed := _indexed(owner)) and (cls := _class_named(catalog, indexed[1])):
            yield _Reading(cls, indexed[2], attribute)
        if (cls := _class_named(catalog, owner)) and attribute in catalog.attributes[cls]:
            yield _Reading(cls, None, attribute)


def _link_readings(catalog: Catalog, name: str) -> Iterator[_Reading]:
    """Yield the ways to read a name as uncertain links: `Meter[7].feeder`, `Service[web].replicas[7]`,
    `Meter.feeder`."""
    for slot in sorted({slot for _, slot in catalog.links.slots}):
        if not (parts := re.fullmatch(rf"(.+?)\.({re.escape(slot)}(\[.*\])?)", name, re.DOTALL)):
            continue
        owner, link = parts[1], parts[2]
        yield _Reading("", owner, link)
        if (indexed := _indexed(owner)) and (cls := _class_named(catalog, indexed[1])):
            yield _Reading(cls, indexed[2], link)
        cls = _class_named(catalog, owner)
        if cls and any((each, slot) in catalog.links.slots for each, _ in catalog.subclasses[cls]):
            yield _Reading(cls, None, link)


def _class_named(catalog: Catalog, spelling: str) -> str | None:
    return catalog.spellings.get(_known(spelling, catalog.spellings))


def _indexed(owner: str) -> re.Match[str] | None:
    return re.fullmatch(r"([^\[]+)\[(.*)\]", owner, re.DOTALL)


def unknown_name(
    database: Database, catalog: Catalog, name: str, place: Location | None = None
) -> InputProblem:
    """Say why `name` stands for nothing, and offer the nearest names."""
    if "@" in name.rpartition(".")[2] and not catalog.temporal:
        return InputProblem(
            f"there is no variable {name!r}", place, "the model has no time; leave out the @."
        )
    name = split_time(catalog, name)[0]
    if atom := _atom(catalog, name):
        arities = " or ".join(map(str, sorted(catalog.predicates.get(atom.predicate, {}))))
        hint = f"{atom.predicate} takes {arities} arguments." if arities else "no stored atom rests on it."
        return InputProblem(f"there is no atom {name!r}", place, hint)
    if (atom := typed_atom(name)) and atom.arguments and catalog.predicates:
        hint = suggest(atom.predicate, catalog.predicates, "predicates")
        return InputProblem(f"there is no predicate {atom.predicate!r}", place, hint)
    owner, _, attribute = name.rpartition(".")
    spelling, wanted = (indexed[1], indexed[2]) if (indexed := _indexed(owner)) else (owner, None)
    cls = _class_named(catalog, spelling)
    if len(owners := catalog.declarers.get(name, [])) > 1:
        choices = " or ".join(f"{owner}.{name}" for owner in owners)
        return InputProblem(f"several classes have an attribute {name!r}", place, f"write {choices}.")
    if nodes := catalog.displayed_as.get(name):
        return InputProblem(
            f"several nodes have the display name {name!r}", place, f"write {' or '.join(nodes)}."
        )
    if not owner:
        prefix = {cls: "" if cls == catalog.plain_class else f"{cls}." for cls in catalog.attributes}
        prefix |= dict.fromkeys(catalog.atom_classes, "")
        known = [prefix[cls] + attribute for cls, names in catalog.attributes.items() for attribute in names]
        lifted = database.execute("SELECT id FROM instance WHERE naming = 'lifted'")
        hint = suggest(name, [*([each for (each,) in lifted] or known), *catalog.displayed_as], "names")
        return InputProblem(f"there is no variable {name!r}", place, hint)
    near = database.run("nearest_instances", cls=cls or "", id=(wanted or "") if cls else owner)
    if near and near[0][0] == (wanted if cls else owner):
        cls = near[0][1]
    elif cls is None:
        known = [*(instance for instance, _ in near), *catalog.subclasses]
        return InputProblem(
            f"there is no class or instance {spelling!r}", place, suggest(spelling, known, "names")
        )
    elif wanted is not None:
        hint = suggest(wanted, [instance for instance, _ in near], "nearest ids")
        return InputProblem(f"there is no {cls} with id {wanted!r}", place, hint)
    if "@" in attribute and (cls, slot := attribute.partition("@")[0]) in catalog.slots:
        hint = f"to change it from a step on, or to correct that, `load` a row with id, time and {slot}."
        return InputProblem(f"{owner}.{slot} is a slot, and no variable of a step", place, hint)
    if (cls, slot := attribute.partition("[")[0]) in catalog.slots:
        hint = f"a link is a variable only if it has a probability in the table {cls}.{slot}."
        return InputProblem(f"{name} is no uncertain link", place, hint)
    hint = suggest(attribute, catalog.attributes[cls], "attributes")
    return InputProblem(f"{owner} has no attribute {attribute!r}", place, hint)
