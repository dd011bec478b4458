"""The `logistic` and `ordinal` attributes, as rows of the table `additive` and back."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from prmkb.base.arrays import Ints
from prmkb.base.frozen import frozen
from prmkb.model.effects import Additive, Input, Line
from prmkb.model.records import Chain
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database


@frozen(eq=False)
class StoredAdditive:
    """One declaration, which subclasses may inherit."""

    cls: str
    name: str
    attributes: Ints
    definitions: Ints
    """[attribute, alternative]"""
    written: Additive
    current: Additive
    """With the learned effects, if there are any."""


def as_row(additive: Additive) -> tuple[str, str, str | None]:
    """Return the cells that follow the attribute."""
    return additive.link, json.dumps([asdict(each) for each in additive.inputs]), effects_text(additive)


def effects_text(additive: Additive) -> str | None:
    return json.dumps([line._asdict() for line in additive.lines()]) if additive.effects else None


def input_of(fields: dict[str, Any]) -> Input:
    chain = Chain(**fields["chain"] | {"slots": tuple(fields["chain"]["slots"])})
    return Input(
        fields["kind"], chain, tuple(fields["labels"]), input_of(by) if (by := fields.get("by")) else None
    )


def stored_additives(database: Database, catalog: Catalog) -> list[StoredAdditive]:
    found = []
    for cls, name, attributes, link, inputs, *texts in (
        database.run("numbers/additives") if catalog.has_additive else ()
    ):
        bare = Additive(
            link, tuple(map(input_of, json.loads(inputs))), int(catalog.attribute_states[attributes[0]])
        )
        written, current = (
            bare.with_lines([Line(**line) for line in json.loads(text)]) if text else bare for text in texts
        )
        count = len(bare.alternatives())
        definitions = [np.flatnonzero(catalog.definition_attribute == each)[:count] for each in attributes]
        found.append(StoredAdditive(cls, name, np.array(attributes), np.array(definitions), written, current))
    return found
