"""A model as rows of the tables in `schema/tables.sql`."""

import hashlib
from collections import defaultdict
from typing import Any

import numpy as np

from prmkb.base.arrays import owners, ranges
from prmkb.base.garbage import uncollected
from prmkb.errors import warn
from prmkb.model.influence_diagrams import UTILITY
from prmkb.model.records import (
    Attribute,
    Chain,
    Class,
    Density,
    Model,
    Parameter,
    Parfactor,
    StoredDefinition,
    Table,
    Type,
)
from prmkb.model.types import ancestors
from prmkb.store.catalog.stored_aggregates import as_row
from prmkb.store.file.database import Database

MODEL_TABLES = (
    *("value_type", "label", "conversion", "class", "lineage", "attribute", "slot", "parameter"),
    *("definition", "chain", "formula", "cpt", "cpt_parameter", "entry"),
    *("display_name", "display_label", "linked_parameter"),
    *("unknown_table", "per_table", "cpt_instance", "gate", "number_aggregate", "additive", "cpt_example"),
    *("density", "density_cell"),
)
FACTOR_TYPE = Type("(factor)", ("",))
NO_WEIGHT = Table((), np.ones((1, 1)))


class ModelRows:
    @uncollected()
    def __init__(self, model: Model) -> None:
        self.rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._model, self._temporal, self._tables = model, model.temporal, [np.zeros(0)]
        self._types = {**model.types, FACTOR_TYPE.name: FACTOR_TYPE}
        self._members = {cls.name: {a.name: a for a in cls.attributes} for cls in model.classes.values()}
        for cls in model.classes.values():
            self._members[cls.name] |= {each.name: self._as_attribute(cls, each) for each in cls.factors}
        for kind in self._types.values():
            self._add_type(kind)
        for cls in model.classes.values():
            self._add_class(cls)
        for name, shown in model.display_names.items():
            self.rows["display_name"].append((name, shown))
        plain = model.classes.get(model.plain_class or "")
        self.plain_class = plain.name if plain and _stands_alone(plain) else None
        self.probs = np.concatenate(self._tables, axis=None)
        self.digest = _digest((self.rows, self.plain_class), self.probs)

    @uncollected()
    def write(self, database: Database, replacing: bool) -> None:
        if replacing:
            database.clear(*MODEL_TABLES)
        for table, rows in self.rows.items():
            database.insert_rows(table, rows)
        cells = np.array([cells for _, _, cells in self.rows["cpt"]], np.int64)
        database.insert("entry", cpt=owners(cells), cell=ranges(0, cells), probability=self.probs)
        database.execute(
            "UPDATE prmkb SET model_digest = $digest, plain_class = $plain",
            digest=self.digest,
            plain=self.plain_class,
        )
        for (name,) in database.run("fit/apply") if replacing else ():
            warn(f"the type, parents or written table of {name} changed, so its learned table is dropped")

    def _add_type(self, kind: Type) -> None:
        self.rows["value_type"].append((kind.name, kind.kind, kind.parent))
        intervals = kind.intervals
        for state, label in enumerate(kind.labels):
            parent_state = kind.parent_states[state] if kind.parent else None
            bounds = map(float, intervals[state]) if intervals else (None, None)
            self.rows["label"].append((kind.name, state, label, parent_state, *bounds))
        for state, shown in enumerate(kind.display_labels):
            self.rows["display_label"].append((kind.name, state, shown))
        for ancestor, _ in ancestors(self._types, kind.name):
            self.rows["conversion"].append((len(self.rows["conversion"]), kind.name, ancestor))

    def _add_class(self, cls: Class) -> None:
        line = [cls]
        while line[-1].parent:
            line.append(self._model.classes[line[-1].parent])
        self.rows["class"].append((cls.name, cls.interface, cls.parent, line[-1].name))
        self.rows["lineage"] += [(cls.name, ancestor) for ancestor in (cls.name, *sorted(cls.ancestors))]
        self.rows["slot"] += [(cls.name, s.name, s.target, s.multiple, s.inverse) for s in cls.slots]
        self.rows["parameter"] += [(cls.name, p.name, p.kind, _default(p)) for p in cls.parameters]
        for parameter in cls.parameters:
            if parameter.aggregate:
                self.rows["number_aggregate"].append((cls.name, parameter.name, *as_row(parameter.aggregate)))
        for linked in cls.linked:
            self.rows["linked_parameter"].append((cls.name, linked.name, _default(linked)))
        superclasses = line[:0:-1]
        for position, member in enumerate(self._members[cls.name].values()):
            self._add_attribute(cls, superclasses, position, member)

    def _add_attribute(self, cls: Class, superclasses: list[Class], position: int, member: Attribute) -> None:
        """Add a member of `cls`, whose `superclasses` are listed from the topmost down."""
        role, definitions = _role(member), member.definitions
        if not definitions and not cls.interface:
            ones = np.ones((1, len(self._types[member.type].labels)))
            role, definitions = "free", (Table((), ones),)
        declarer = cls.name
        for superclass in superclasses:
            if self._has_same(superclass, member):
                declarer = superclass.name
                break
        static = member.static or not self._temporal
        number = len(attributes := self.rows["attribute"])
        attributes.append((number, cls.name, member.name, member.type, position, role, static, declarer))
        if additive := _additive_row(member):
            self.rows["additive"].append((number, *additive))
        for rank, definition in enumerate(definitions):
            self._add_definition(number, member.type, definition.stored(), rank, origin=additive)
        for rank, definition in enumerate(member.initially):
            self._add_definition(number, member.type, definition.stored(), rank, initial=True)

    def _has_same(self, cls: Class, attribute: Attribute) -> bool:
        """Say whether `cls` has the same declaration of an attribute, not just one of that name."""
        other = self._members[cls.name].get(attribute.name)
        if other is attribute:
            return True
        if other is None or other.place is not attribute.place:
            return False
        ours = [self._written(each.stored(), attribute.type) for each in attribute.all_definitions]
        theirs = [self._written(each.stored(), other.type) for each in other.all_definitions]
        return ours == theirs and _additive_row(other) == _additive_row(attribute)

    def _as_attribute(self, cls: Class, factor: Parfactor) -> Attribute:
        """Return an undirected factor as it is stored: a one-state attribute whose parents are its scope.

        Where a slot of the scope is unset, or there is no step before, it has no weight.
        """
        weights = Table(factor.scope, factor.weights[:, None], unknown=factor.unknown)
        follows_slots = any(chain.slots for chain in factor.scope)
        reads_the_past = any(chain.previous for chain in factor.scope)
        return Attribute(
            factor.name,
            FACTOR_TYPE.name,
            definitions=(weights, NO_WEIGHT) if follows_slots else (weights,),
            place=factor.place,
            initially=(NO_WEIGHT,) if reads_the_past else (),
            static=all(self._reached(cls, chain).static for chain in factor.scope),
        )

    def _reached(self, cls: Class, chain: Chain) -> Attribute:
        return self._members[self._model.reached(cls, chain.slots).name][chain.attribute]

    def _add_definition(
        self,
        attribute: int,
        kind: str,
        stored: StoredDefinition,
        rank: int,
        initial: bool = False,
        origin: object = None,
    ) -> None:
        """If the table follows from an `origin`, that is part of its digest."""
        rows, written = self.rows, self._written(stored, kind)
        if origin:
            written = _digest((written, origin), np.zeros(0))
        number, digest = len(rows["definition"]), f"{written[:16]} {int(initial)} {rank}"
        rows["definition"].append((number, attribute, initial, rank, stored.function, stored.state, digest))
        rows["cpt"].append((number, number, stored.probs.size))
        self._tables.append(stored.probs)
        # Even an empty list of rows is part of the model's digest, and an aggregate adds none.
        if stored.probs.size:
            formulas = rows["formula"]
            for cell, formula in enumerate(stored.formulas):
                formulas.append((number, cell, formula))
        if stored.density:
            self._add_density(number, stored.density)
        if stored.unknown:
            rows["unknown_table"].append((number,))
        if stored.per is not None:
            rows["per_table"].append((number, ".".join(stored.per)))
        for k, chain in enumerate(stored.parents):
            chains, route = rows["chain"], ".".join(chain.slots)
            chains.append((len(chains), number, k, route, chain.attribute, chain.type, chain.previous))

    def _add_density(self, definition: int, density: Density) -> None:
        from prmkb.model.densities import terms_of

        terms = terms_of(density)
        self.rows["density"].append((definition, density.family, "\n".join(density.numbers)))
        for cell, value in enumerate(density.rows.ravel().tolist()):
            row, term = divmod(cell, len(terms))
            self.rows["density_cell"].append((definition, cell, row, terms[term], value))

    def _written(self, stored: StoredDefinition, kind: str) -> str:
        """Return a digest of a written definition, by which a learned table knows that it still applies."""
        parents = [(str(chain), self._types[chain.type].labels) for chain in stored.parents]
        shape = [self._types[kind].labels, *parents]
        if stored.density:
            return _digest((shape, stored.unknown, stored.density.content), stored.probs)
        if not stored.probs.size:
            return _digest((shape, stored.function, stored.state), stored.probs)
        if stored.unknown or stored.per is not None:
            return _digest((shape, stored.unknown, stored.per), stored.probs)
        return _digest((shape, stored.formulas), stored.probs)


def _additive_row(attribute: Attribute) -> tuple[Any, ...] | None:
    if not attribute.additive:
        return None
    from prmkb.store.catalog import stored_effects

    return stored_effects.as_row(attribute.additive)


def _default(parameter: Parameter) -> float | None:
    return None if parameter.default is None else float(parameter.default)


def _role(attribute: Attribute) -> str:
    """Return the role that `schema/tables.sql` gives an attribute that has a definition."""
    if attribute.decision:
        return "decision"
    return "factor" if attribute.type in (FACTOR_TYPE.name, UTILITY.name) else "directed"


def _digest(shape: object, values: np.ndarray) -> str:
    return hashlib.sha256(repr(shape).encode() + values.tobytes()).hexdigest()


def _stands_alone(cls: Class) -> bool:
    """Say whether an instance with no slot set can be grounded."""
    return not cls.slots or all(
        any(each.reads_sets or not any(chain.slots for chain in each.parents) for each in definitions)
        for attribute in cls.attributes
        for definitions in (attribute.definitions, attribute.initially)
        if definitions
    )
