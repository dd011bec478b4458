"""What `fit --structure` has found, stored apart from the written model, and the options of `fit`.

The model's own tables hold the two together, so that nothing else needs to know which arc is which.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from prmkb.errors import warn
from prmkb.model.learned_arcs import Arc, Family, FixedInput, Parent, extended, stripped
from prmkb.model.records import (
    Attribute,
    Chain,
    CutOff,
    Definition,
    Density,
    Model,
    NumberAggregate,
    Numeric,
    Slot,
    Table,
)
from prmkb.store.catalog.stored_effects import input_of
from prmkb.store.file.database import Database


def option(database: Database, name: str) -> Any:
    rows = database.execute("SELECT value FROM fit_option WHERE name = $name", name=name)
    return json.loads(rows[0][0]) if rows else None


def set_option(database: Database, name: str, value: Any) -> None:
    database.execute("DELETE FROM fit_option WHERE name = $name", name=name)
    database.insert_rows("fit_option", [(name, json.dumps(value, default=lambda number: number.item()))])


def families(database: Database) -> list[Family]:
    return [_family(json.loads(text)) for (text,) in database.execute("SELECT learned FROM learned_family")]


def store(database: Database, written: Model, found: Sequence[Family]) -> Model:
    """Store families in place of the earlier ones, and return the model that has them."""
    model = extended(written, found)
    added = {
        name: sorted(cls.member_names - written.classes[name].member_names)
        for name, cls in model.classes.items()
    }
    set_option(database, "added", added | {"": sorted(set(model.types) - set(written.types))})
    set_option(database, "shape", _shape(written))
    database.clear("learned_family")
    database.insert_rows(
        "learned_family",
        [(f.cls, f.attribute, _tables_text(_attribute(written, f)), json.dumps(asdict(f))) for f in found],
    )
    return model


def carried_over(database: Database, written: Model) -> Model:
    """Give a newly loaded model the stored arcs, if only its numbers differ from the earlier one.

    Otherwise drop the arcs, with a warning.
    """
    if (shape := option(database, "shape")) is None:
        return written
    found = families(database)
    if shape == _shape(written):
        return store(database, written, found)
    if found:
        hint = "run `fit --structure` again."
        warn("the types, slots or parents of the model changed, so its learned arcs are dropped", hint=hint)
    database.execute("DELETE FROM learned_family; DELETE FROM fit_option WHERE name NOT IN ('fit', 'data')")
    return written


def without_learned(database: Database, model: Model) -> Model:
    """Return the stored model without what the search has added."""
    rows = database.execute("SELECT written, learned FROM learned_family")
    found = [_family(json.loads(text)) for _, text in rows]
    written = [_with_tables(_attribute(model, f), text) for f, (text, _) in zip(found, rows, strict=True)]
    return stripped(model, found, written, option(database, "added") or {})


def _attribute(model: Model, family: Family) -> Attribute:
    return next(each for each in model.classes[family.cls].attributes if each.name == family.attribute)


def _shape(model: Model) -> str:
    """Return a digest of all that the learned arcs rest on: the model apart from its numbers."""

    def tables(attribute: Attribute) -> list[object]:
        shapes: list[object] = [
            (list(map(str, each.parents)), False if each.reads_sets else (each.is_plain_table, each.per))
            for each in attribute.all_definitions
        ]
        shapes += [attribute.additive.summary()] if attribute.additive else []
        return shapes + [each.summary() for each in attribute.definitions if isinstance(each, Numeric)]

    temporal = model.temporal
    shape = [
        (
            name,
            cls.parent,
            sorted(cls.member_names),
            sorted(map(repr, cls.slots)),
            [
                (a.name, a.type, model.types[a.type].labels, a.static and temporal, tables(a))
                for a in sorted(cls.attributes, key=lambda a: a.name)
            ],
        )
        for name, cls in sorted(model.classes.items())
    ]
    return hashlib.sha256(json.dumps(shape).encode()).hexdigest()


def _tables_text(attribute: Attribute) -> str:
    tables = [[_fields(table) for table in tables] for tables in (attribute.definitions, attribute.initially)]
    return json.dumps([*tables, attribute.type], default=np.ndarray.tolist)


def _fields(table: Definition) -> dict[str, Any]:
    fields = asdict(table.stored())
    return {name: fields[name] for name in ("parents", "probs", "formulas", "unknown", "per", "density")}


def _with_tables(attribute: Attribute, text: str) -> Attribute:
    def table(fields: dict[str, Any]) -> Table:
        parents = tuple(Chain(**chain | {"slots": tuple(chain["slots"])}) for chain in fields["parents"])
        per = None if fields["per"] is None else tuple(fields["per"])
        return Table(parents, np.array(fields["probs"]), (), fields["unknown"], per)

    def definition(fields: dict[str, Any]) -> Definition:
        if not (own := fields.get("density")):
            return table(fields)
        density = Density(own["family"], tuple(own["numbers"]), np.array(own["rows"]))
        return Numeric(table(fields).parents, density, fields["unknown"])

    later, first, *kind = json.loads(text)  # up to format 5, the type never changed
    return replace(
        attribute,
        type=kind[0] if kind else attribute.type,
        definitions=tuple(map(definition, later)),
        initially=tuple(map(table, first)),
        additive=None,
    )


def _family(fields: dict[str, Any]) -> Family:
    def arc(fields: dict[str, Any]) -> Arc:
        route = tuple(Slot(**slot) for slot in fields["parent"]["route"])
        parent = Parent(**fields["parent"] | {"route": route})
        undecided = fields.get("undecided", not parent.previous)  # up to format 3, none was examined
        return Arc(parent, fields["unset"], fields["gain"], undecided)

    arcs, per = tuple(map(arc, fields["arcs"])), fields["per"] and arc(fields["per"])
    fixed = tuple(map(_fixed_input, fields.get("fixed", ())))
    return Family(
        fields["cls"], fields["attribute"], tuple(fields["classes"]), arcs, per, fields.get("link"), fixed
    )


def _fixed_input(fields: dict[str, Any]) -> FixedInput:
    aggregate = None
    if written := fields["aggregate"]:
        cut_off = written["cut_off"] and CutOff(**written["cut_off"])
        aggregate = NumberAggregate(**written | {"slots": tuple(written["slots"]), "cut_off": cut_off})
    route = tuple(Slot(**slot) for slot in fields["route"])
    return FixedInput(input_of(fields["input"]), fields["gain"], aggregate, route)
