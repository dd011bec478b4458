"""The model as tables: writing it, and reading back what loads and queries need of it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from prmkb.arrays import Ints, Texts, owners, ranges
from prmkb.errors import Place, PrmkbError, suggest
from prmkb.model.records import Aggregate, Class, Function, Model, Table, Type
from prmkb.model.types import ancestors
from prmkb.store.database import Database

MODEL_TABLES = (
    *("value_type", "label", "conversion", "class", "lineage", "attribute", "slot", "parameter"),
    *("definition", "chain", "formula", "cpt", "cpt_parameter", "entry"),
)


class ModelRows:
    """A model as rows of the tables in `schema/tables.sql`."""

    def __init__(self, model: Model) -> None:
        self.rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self.tables = [np.zeros(0)]
        for kind in model.types.values():
            self._add_type(model, kind)
        for cls in model.classes.values():
            self._add_class(model, cls)
        plain = model.classes.get(model.plain_class or "")
        self.plain_class = plain.name if plain and _stands_alone(plain) else None
        self.probs = np.concatenate(self.tables)
        content = repr((self.rows, self.plain_class)).encode() + self.probs.tobytes()
        self.digest = hashlib.sha256(content).hexdigest()

    def write(self, database: Database) -> None:
        for table, rows in self.rows.items():
            database.insert_rows(table, rows)
        cells = np.array([cells for _, _, cells in self.rows["cpt"]], np.int64)
        database.insert("entry", cpt=owners(cells), cell=ranges(0, cells), probability=self.probs)
        database.execute(
            "UPDATE prmkb SET model_digest = $digest, plain_class = $plain",
            digest=self.digest,
            plain=self.plain_class,
        )

    def _add_type(self, model: Model, kind: Type) -> None:
        self.rows["value_type"].append((kind.name, kind.kind, kind.parent))
        for state, label in enumerate(kind.labels):
            parent_state = kind.parent_states[state] if kind.parent else None
            bounds = map(float, kind.bounds[state : state + 2]) if kind.bounds else (None, None)
            self.rows["label"].append((kind.name, state, label, parent_state, *bounds))
        for ancestor, _ in ancestors(model.types, kind.name):
            self._numbered("conversion", kind.name, ancestor)

    def _add_class(self, model: Model, cls: Class) -> None:
        family = cls
        while family.parent:
            family = model.classes[family.parent]
        self.rows["class"].append((cls.name, cls.interface, cls.parent, family.name))
        self.rows["lineage"] += [(cls.name, ancestor) for ancestor in (cls.name, *sorted(cls.ancestors))]
        self.rows["slot"] += [(cls.name, slot.name, slot.target, slot.multiple) for slot in cls.slots]
        self.rows["parameter"] += [(cls.name, p.name, p.kind, float(p.default)) for p in cls.parameters]
        for position, attribute in enumerate(cls.attributes):
            number = self._numbered("attribute", cls.name, attribute.name, attribute.type, position)
            for rank, definition in enumerate(attribute.definitions):
                self._add_definition(number, rank, definition)

    def _add_definition(self, attribute: int, rank: int, definition: Table | Aggregate) -> None:
        if isinstance(definition, Table):
            number = self._numbered("definition", attribute, rank, None, None)
            self._numbered("cpt", number, definition.probs.size)
            self.tables.append(definition.probs.ravel())
            self.rows["formula"] += [(number, *cell) for cell in enumerate(definition.formulas)]
        else:
            number = self._numbered("definition", attribute, rank, definition.function, definition.state)
            self._numbered("cpt", number, 0)
        for position, chain in enumerate(definition.parents):
            self.rows["chain"].append((number, position, ".".join(chain.slots), chain.attribute, chain.type))

    def _numbered(self, table: str, *cells: Any) -> int:
        number = len(self.rows[table])
        self.rows[table].append((number, *cells))
        return number


def _stands_alone(cls: Class) -> bool:
    """Say whether an instance with no slot set can be grounded."""
    return all(
        any(isinstance(d, Aggregate) or not any(c.slots for c in d.parents) for d in attribute.definitions)
        for attribute in cls.attributes
    )


@dataclass(frozen=True)
class StoredAggregate:
    function: Function
    state: int | None
    input_type: str
    result_type: str


class Catalog:
    """The names and types of the stored model. Attributes are arrays, indexed by their number."""

    def __init__(self, database: Database) -> None:
        ((self.digest, self.plain_class, self.has_formulas, *parts),) = database.run("read_catalog")
        types, labels, conversions, lineage, attributes, members, aggregates = (part or [] for part in parts)
        labels_of = _grouped(labels)
        self.types = {name: _type(name, kind, parent, labels_of[name]) for name, kind, parent in types}
        self._conversions = conversions
        self.subclasses = _grouped(lineage)
        """Each class or interface with its (class, interface) descendants, itself included."""
        self.members = _grouped(members)
        """Each class with the (name, role) of its slots and parameters."""
        self.aggregates = {number: StoredAggregate(*rest) for number, *rest in aggregates}
        """By the number of their CPT."""
        columns = np.array(attributes, object).reshape(-1, 4).T
        self.attribute_class: Texts = columns[1]
        self.attribute_name: Texts = columns[2]
        self.attribute_type: Texts = columns[3]
        self.attribute_states: Ints = np.array([len(self.types[t].labels) for t in columns[3]], np.int64)

    @cached_property
    def conversions(self) -> list[tuple[Ints, int]]:
        """For each conversion, the ancestor's state that each state stands for, and how many it has."""
        return [
            (dict(ancestors(self.types, name))[ancestor], len(self.types[ancestor].labels))
            for _, name, ancestor in self._conversions
        ]

    @cached_property
    def attributes(self) -> dict[str, dict[str, int]]:
        """The number of each attribute, by class and name."""
        numbers: dict[str, dict[str, int]] = {name: {} for name in self.subclasses}
        for number, (cls, name) in enumerate(zip(self.attribute_class, self.attribute_name, strict=True)):
            numbers[cls][name] = number
        return numbers

    @cached_property
    def declarers(self) -> dict[str, list[str]]:
        """For each attribute name, the classes and interfaces that have it without inheriting it."""
        inherited = {
            (subclass, name)
            for cls, names in self.attributes.items()
            for subclass, _ in self.subclasses[cls]
            if subclass != cls
            for name in names
        }
        declarers = defaultdict(list)
        for cls, name in zip(self.attribute_class, self.attribute_name, strict=True):
            if (cls, name) not in inherited:
                declarers[name].append(cls)
        return dict(declarers)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each class by its full name, and by every dotted tail that is its alone."""
        tails = [
            (name.split(".", k)[k], name) for name in self.subclasses for k in range(name.count(".") + 1)
        ]
        uses = Counter(tail for tail, _ in tails)
        return {tail: name for tail, name in tails if uses[tail] == 1} | {n: n for n in self.subclasses}

    def find_class(self, name: str, place: Place) -> str:
        if (spelling := closest_spelling(name, self.spellings)) is None:
            raise PrmkbError(f"there is no class {name!r}", place, suggest(name, self.subclasses, "classes"))
        return self.spellings[spelling]

    def roles(self, cls: str) -> dict[str, str]:
        """Say of each member of a class or of its subclasses whether it is an attribute, slot or parameter."""
        roles: dict[str, str] = {}
        for subclass, _ in self.subclasses[cls]:
            roles |= dict.fromkeys(self.attributes[subclass], "attribute") | dict(
                self.members.get(subclass, ())
            )
        return roles

    def type_of(self, attribute: int) -> Type:
        return self.types[self.attribute_type[attribute]]

    def labels(self, attributes: Ints) -> Texts:
        """Return the labels of each of `attributes`, joined."""
        return self._labels[ranges(self._first_label[attributes], self.attribute_states[attributes])]

    @cached_property
    def _labels(self) -> Texts:
        return np.array([label for name in self.attribute_type for label in self.types[name].labels], object)

    @cached_property
    def _first_label(self) -> Ints:
        return np.cumsum(self.attribute_states) - self.attribute_states


def closest_spelling(name: str, choices: Iterable[str]) -> str | None:
    """Return `name` if it is a choice, or else the only choice that differs from it in letter case."""
    alike = [choice for choice in choices if choice.casefold() == name.casefold()]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def _grouped(rows: list[tuple[Any, ...]]) -> dict[str, list[tuple[Any, ...]]]:
    groups = defaultdict(list)
    for key, *rest in rows:
        groups[key].append(tuple(rest))
    return dict(groups)


def _type(name: str, kind: Any, parent: str | None, rows: list[tuple[Any, ...]]) -> Type:
    _, labels, parent_states, lows, highs = zip(*rows, strict=True)
    bounds = (*lows, highs[-1]) if kind == "real" else ()
    return Type(name, labels, kind, bounds, parent, parent_states if parent else ())
