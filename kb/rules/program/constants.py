"""The instances that the constants of rules name, and the errors for those that name none or several."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from prmkb.errors import InputProblem, Location, listing, refuse, suggest, warn
from prmkb.rules.program.resolved import Comparison, Constant, Rule
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database

MISSING = -1
"""The number of the instance, for a constant that names none."""
MAX_DESCRIBED = 3


class _Reading(NamedTuple):
    """One way to take the constant with some number: as this id in this class."""

    constant: int
    cls: str
    id: str


def constants_of(rules: Iterable[Rule]) -> dict[Constant, Location]:
    """Return the constants that name instances, each with where it first stands."""
    found: dict[Constant, Location] = {}
    for rule in rules:
        terms = list(rule.head.terms)
        for atom, _ in rule.reads():
            terms += atom.terms
        for condition in rule.body:
            if isinstance(condition, Comparison):
                terms += [condition.left, condition.right]
        for term in terms:
            if isinstance(term, Constant) and term.classes is not None:
                found.setdefault(term, rule.place)
    return found


def find_instances(
    database: Database, catalog: Catalog, places: Mapping[Constant, Location]
) -> dict[Constant, int]:
    """Return the instance that each constant names, or MISSING. One that names several is refused."""
    constants = list(places)
    readings = _readings(catalog, constants)
    names: dict[Constant, dict[int, str]] = {}  # the full name of each instance that a constant names
    database.define("id_key")
    for statement in ("rules/instances", "rules/respelt_instances"):
        sought = [reading for reading in readings if constants[reading.constant] not in names]
        if sought:
            numbers, classes, ids = np.array(sought, object).T
            rows = database.run(statement, constants={"constant": numbers, "class": classes, "id": ids})
            for number, instance, name in rows:
                names.setdefault(constants[number], {})[instance] = name
    refuse(
        _ambiguous(constant, found.values(), places[constant])
        for constant, found in names.items()
        if len(found) > 1
    )
    return {constant: min(names[constant]) if constant in names else MISSING for constant in constants}


def _readings(catalog: Catalog, constants: list[Constant]) -> list[_Reading]:
    """A constant is an id in any of its classes, or has the form `Class[id]`."""
    plain, with_class = list[_Reading](), list[_Reading]()
    for number, constant in enumerate(constants):
        classes = constant.classes or frozenset()
        plain += [_Reading(number, cls, constant.text) for cls in classes]
        prefix, _, rest = constant.text.partition("[")
        if prefix in catalog.spellings and rest.endswith("]"):
            subclasses = [cls for cls, _ in catalog.subclasses[catalog.spellings[prefix]] if cls in classes]
            with_class += [_Reading(number, cls, rest.removesuffix("]")) for cls in subclasses]
    return plain + with_class


def _ambiguous(constant: Constant, names: Iterable[str], place: Location) -> InputProblem:
    choices = " or ".join(f'"{name}"' for name in sorted(names))
    return InputProblem(f"{constant.text!r} is the id of several instances", place, f"write {choices}.")


def classes_with_ids(database: Database, ids: Iterable[str]) -> dict[str, frozenset[str]]:
    """Return for each of some ids the classes that have an instance with it."""
    found = defaultdict[str, frozenset[str]](frozenset)
    for text, cls in database.run("rules/classes_with_ids", constants={"id": np.array(sorted(ids), object)}):
        found[text] |= {cls}
    return found


def mistaken(
    database: Database, catalog: Catalog, missing: Mapping[Constant, Location]
) -> list[InputProblem]:
    """Describe the constants that name no instance. One of a related class is no mistake: it just fails."""
    if not missing:
        return []
    classes = classes_with_ids(database, {constant.text for constant in missing})

    def is_of_related_class(constant: Constant) -> bool:
        families = {catalog.family[cls] for cls in constant.classes or ()}
        return any(catalog.family[cls] in families for cls in classes.get(constant.text, ()))

    wrong = [constant for constant in missing if not is_of_related_class(constant)]
    return [no_instance(database, constant, missing[constant]) for constant in wrong[:MAX_DESCRIBED]]


def warn_of_missing(database: Database, catalog: Catalog, missing: Mapping[Constant, Location]) -> None:
    """Warn of the ids in stored rules that name no instance."""
    for problem in mistaken(database, catalog, missing):
        warn(f"{problem.message}, so no atom that names it holds", problem.place, problem.hint)


def has_instances(database: Database, classes: Collection[str]) -> bool:
    select = "FROM instance WHERE class IN (SELECT unnest($classes::VARCHAR[])) LIMIT 1"
    return bool(database.execute(select, classes=sorted(classes)))


def no_instance(database: Database, constant: Constant, place: Location) -> InputProblem:
    classes, nearest = sorted(constant.classes or ()), list[str]()
    for cls in classes[:MAX_DESCRIBED]:
        nearest += [text for text, _ in database.run("nearest_instances", cls=cls, id=constant.text)]
    kind = listing(classes).replace(", ", " or ") or "such instance"
    hint = suggest(constant.text, nearest, "nearest ids")
    return InputProblem(f"there is no {kind} with id {constant.text!r}", place, hint)
