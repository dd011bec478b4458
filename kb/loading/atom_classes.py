"""The classes whose instances are the atoms and the choices of rules. They are stored after the model's.

Each has one attribute. That of a predicate is defined by rules. That of a choice has a table without parents,
whose numbers are parameters, or are to be learned. An atom that holds just if one choice says so is an
instance of a subclass of its predicate's class, and has the table of that choice.
"""

import hashlib
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.model.records import Type
from prmkb.model.types import BOOLEAN
from prmkb.rules.gates.choices import first_guess, outcome_type
from prmkb.rules.reading.expansion import Choice
from prmkb.store.file.database import Database


class AtomClass(NamedTuple):
    name: str
    attribute: str
    static: bool = True
    parent: str | None = None
    choice: Choice | None = None
    probs: Floats | None = None
    """P(outcome) of the choice, where an instance does not set its own. None if that is unknown."""


def parameters_of(choice: Choice) -> dict[str, int]:
    """Return the parameters of a choice's class, each with the outcome whose probability it is."""
    if choice.heads == 1:
        return {"probability": 1}
    return {f"probability{outcome or '_of_none'}": outcome for outcome in range(choice.heads + 1)}


def declare(database: Database, classes: list[AtomClass], attributes: int, definitions: int) -> None:
    """Store some classes. The model has so many `attributes` and `definitions` before them."""
    rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    types = dict[str, Type]()
    for number, each in enumerate(classes):
        attribute, definition, choice = attributes + number, definitions + number, each.choice
        kind = outcome_type(choice.heads) if choice else BOOLEAN
        types[kind.name], states = kind, len(kind.labels)
        role, probs, digest = "derived", np.ones(states), ""
        if choice and each.probs is None:
            role, probs = "directed", first_guess(choice)
            digest = hashlib.sha256(choice.unknowns[0].clause.encode()).hexdigest()[:16]
            rows["unknown_table"].append((definition,))
        elif choice and each.probs is not None:
            role, probs, parameters = "directed", each.probs, parameters_of(choice)
            formulas = ["1.0 $probability -"] if choice.heads == 1 else []
            formulas += [f"${name}" for name in parameters]
            rows["formula"] += [(definition, *cell) for cell in enumerate(formulas)]
            rows["parameter"] += [
                (each.name, name, "real", float(probs[k])) for name, k in parameters.items()
            ]
        rows["atom_class"].append((each.name, choice.name if choice else None))
        rows["class"].append((each.name, False, each.parent, each.parent or each.name))
        rows["lineage"] += [(each.name, ancestor) for ancestor in (each.name, each.parent) if ancestor]
        rows["attribute"].append(
            (attribute, each.name, each.attribute, kind.name, 0, role, each.static, each.name)
        )
        rows["definition"].append((definition, attribute, False, 0, None, None, digest))
        rows["cpt"].append((definition, definition, states))
        rows["entry"] += [(definition, *cell) for cell in enumerate(probs.tolist())]
    declared = {name for (name,) in database.execute("SELECT type FROM value_type")}
    for kind in (each for each in types.values() if each.name not in declared):
        rows["value_type"].append((kind.name, kind.kind, None))
        rows["label"] += [(kind.name, *label, None, None, None) for label in enumerate(kind.labels)]
    for table, added in rows.items():
        database.insert_rows(table, added)
    if rows["unknown_table"]:
        database.run("fit/apply")
