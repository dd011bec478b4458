"""What loads and queries need of the stored model."""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from prmkb.base.arrays import Bools, Ints, Texts, distinct, ranges
from prmkb.base.lazy import cached_property
from prmkb.errors import Location, PrmkbError, suggest
from prmkb.graph.gates import BASIC_GATES, Gate
from prmkb.graph.network import StoredFunction
from prmkb.model.influence_diagrams import UTILITY
from prmkb.model.records import Slot, Type
from prmkb.model.types import BOOLEAN, ancestors, composed, meant_by
from prmkb.store.file.database import Database

LIFE = ("first_step", "last_step")


class Catalog:
    """The names and types of the stored model. Attributes and chains are arrays, indexed by their number."""

    def __init__(self, database: Database) -> None:
        (
            head,
            shown,
            types,
            labels,
            conversions,
            classes,
            lineage,
            attributes,
            slots,
            parameters,
            definitions,
            chains,
            gates,
        ) = database.run_each("read_catalog")
        ((self.digest, self.plain_class, has_formulas, self.has_per, self.has_unknown, longest),) = head
        self.has_own_tables: bool = has_formulas or self.has_per
        """Whether instances may have other tables than their class's."""
        self.longest_parameter_route: int = longest
        """The most slots between an instance and one whose parameter or `per` table it uses."""
        self.display_names: dict[str, str] = {name: text for _, _, name, text in shown if name}
        """By the name of an attribute or a lifted variable."""
        shown_labels = _grouped(sorted((kind, state, text) for kind, state, name, text in shown if not name))
        labels_of, interface = _grouped(sorted(labels)), {row[0]: row[1] for row in classes}
        self.family: dict[str, str] = {cls: family for cls, _, family in classes}
        """Each class with its topmost superclass, within which ids are unique."""
        self.types = {
            name: _type(name, kind, parent, labels_of[name], shown_labels.get(name, []))
            for name, kind, parent in types
        }
        self._conversions = sorted(conversions)
        self.subclasses = _grouped(sorted((ancestor, cls, interface[cls]) for cls, ancestor in lineage))
        """Each class or interface with its (class, interface) descendants, itself included."""
        self.members = _grouped(
            [(*row[:2], "slot") for row in slots] + [(*row, "parameter") for row in parameters]
        )
        """Each class with the (name, role) of its slots and parameters."""
        self.slots = {(cls, name): Slot(name, to, many, inverse) for cls, name, inverse, to, many in slots}
        self.has_inverses = any(inverse for _, _, inverse, *_ in slots)

        _, classes_, names, kinds, roles, static, declarers = (
            np.array(sorted(attributes), object).reshape(-1, 7).T
        )
        self.attribute_class: Texts = classes_
        self.attribute_name: Texts = names
        self.attribute_type: Texts = kinds
        self.attribute_declarer: Texts = declarers
        self.attribute_states: Ints = np.array([len(self.types[kind].labels) for kind in kinds], np.int64)
        self.attribute_static: Bools = static.astype(bool)
        self.attribute_auxiliary: Bools = roles == "factor"
        self.attribute_derived: Bools = roles == "derived"
        self.attribute_bare: Bools = self.attribute_derived | (roles == "free")
        """Whether it is declared without a table."""
        self.attribute_decision: Bools = roles == "decision"
        self.attribute_utility: Bools = kinds == UTILITY.name
        self.temporal = not self.attribute_static.all()

        _, owner, routes, names, kinds, previous = np.array(sorted(chains), object).reshape(-1, 6).T
        self.chain_definition: Ints = owner.astype(np.int64)
        self.chain_route: Texts = routes
        self.chain_name: Texts = names
        self.chain_type: Texts = kinds
        self.chain_states: Ints = np.array([len(self.types[kind].labels) for kind in kinds], np.int64)
        self.chain_previous: Bools = previous.astype(bool)
        self.longest_route = max((route.count(".") + 1 for route in set(routes) if route), default=0)

        self.definition_attribute = np.array([row[1] for row in sorted(definitions)], np.int64)
        self.definition_cells = np.array([row[4] for row in sorted(definitions)], np.int64)
        input_type = dict(zip(owner, kinds, strict=True))
        self.functions = {
            number: StoredFunction(
                function, state, input_type.get(number, ""), self.attribute_type[attribute]
            )
            for number, attribute, function, state, _ in definitions
            if function
        }
        """By the number of their definition."""
        reader = self.definition_attribute[self.chain_definition]
        self.chain_multiple: Bools = np.zeros(len(reader), bool)
        """Marks the chains of factors that pass through a multiple slot."""
        weighed = set[tuple[str, str]]()
        for chain in np.flatnonzero(
            self.attribute_auxiliary[reader] & ~self.attribute_utility[reader]
        ).tolist():
            cls = self.attribute_class[reader[chain]]
            for slot in filter(None, routes[chain].split(".")):
                self.chain_multiple[chain] |= self.slots[cls, slot].multiple
                cls = self.slots[cls, slot].target
            reached = [sub for sub, _ in self.subclasses[cls]] if routes[chain] else [cls]
            weighed.update((each, names[chain]) for each in reached)
        self.parfactors: Ints = distinct(self.chain_definition[self.chain_multiple])
        """The definitions that have such a chain."""

        self.attribute_undefined: Bools = roles == "free"
        """Whether it has no table, factor or rule. A UAI network, whose names are numbers, needs none."""
        for number in np.flatnonzero(self.attribute_undefined).tolist():
            cls, name = self.attribute_class[number], self.attribute_name[number]
            self.attribute_undefined[number] = (cls, name) not in weighed and not name.isdecimal()
        is_weight = ((roles == "free") | (roles == "factor")) & ~self.attribute_utility
        self.attribute_undirected: Bools = is_weight & ~self.attribute_undefined
        """Whether its table need not sum to one, so that it counts even without evidence below it."""

        self.gates: tuple[Gate, ...] = ()
        self.gate_attribute, self.first_gate = len(roles), len(definitions)
        """Gates have that attribute, or over time the next. Each kind has a definition, from that one on."""
        self._first_gate_chain, self.chain_recursive = len(chains), np.zeros(len(chains), bool)
        """Marks the chains of the arcs that lie on a cycle of rules."""
        self._add_gates([Gate(*gate) for gate in gates])

    def with_gates(self, gates: Sequence[Gate]) -> "Catalog":
        """Return a copy that has these kinds of gate too."""
        more = copy.copy(self)
        more._add_gates([gate for gate in dict.fromkeys([*BASIC_GATES, *gates]) if gate not in self.gates])
        return more

    def gate_chains(self, kind: Ints, recursive: Bools | bool = False) -> Ints:
        """Return the chain that an arc into each `kind` of gate follows: another if it lies on a cycle."""
        return self._first_gate_chain + 2 * kind + recursive

    def _add_gates(self, gates: Sequence[Gate]) -> None:
        """Give each kind of gate a definition and two chains, as if the model had declared them."""

        def append(prefix: str, count: int, **columns: Any) -> None:
            for name, old in list(vars(self).items()):
                if name.startswith(prefix):
                    new = columns.get(name.removeprefix(prefix), "" if old.dtype == object else 0)
                    setattr(self, name, np.append(old, np.broadcast_to(np.array(new, old.dtype), count)))

        if not gates:
            return
        self.types = {BOOLEAN.name: BOOLEAN} | self.types
        if not self.gates:
            static = [True, not self.temporal]
            append("attribute_", 2, name="(rule)", type=BOOLEAN.name, states=2, static=static, auxiliary=True)
            for name in ("_labels", "_first_label"):
                vars(self).pop(name, None)
        numbers = len(self.definition_cells) + np.arange(len(gates))
        kinds = [gate.input_type for gate in gates for _ in range(2)]
        sizes, recursive = [len(self.types[kind].labels) for kind in kinds], [False, True] * len(gates)
        append(
            "chain_", len(kinds), definition=numbers.repeat(2), type=kinds, states=sizes, recursive=recursive
        )
        append("definition_", len(gates), attribute=self.gate_attribute)
        functions = (StoredFunction(*gate, BOOLEAN.name) for gate in gates)
        self.functions = self.functions | dict(zip(numbers.tolist(), functions, strict=True))
        self.gates = (*self.gates, *gates)

    @cached_property
    def conversion_numbers(self) -> dict[tuple[str, str], int]:
        """By a type and the ancestor as which it is read."""
        return {(name, ancestor): number for number, name, ancestor in self._conversions}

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
        for number in np.flatnonzero(~self.attribute_auxiliary).tolist():
            numbers[self.attribute_class[number]][self.attribute_name[number]] = number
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
        for cls, names in self.attributes.items():
            for name in names:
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

    @cached_property
    def displayed_as(self) -> dict[str, list[str]]:
        """For each display name, the names of the nodes that have it."""
        names = defaultdict(list)
        for name, shown in self.display_names.items():
            names[composed(shown)].append(name)
        return dict(names)

    def real_name(self, name: str) -> str:
        """Return `name` with a display name replaced by that of its node: `Rain`, `Day[3].Rain` or `Rain@2`.

        A node's own name wins, and a display name that several nodes have stands for none.
        """
        if not self.display_names:
            return name
        stem, at, time = name.rpartition("@")
        for text, end in [(name, ""), *[(stem, at + time)] * self.temporal]:
            for start in [0, *(dot.end() for dot in re.finditer(r"\.", text))]:
                if text[start:] in self.declarers:
                    return name
                if len(nodes := self.displayed_as.get(composed(text[start:]), [])) == 1:
                    return text[:start] + nodes[0] + end
        return name

    def column_name(self, header: str, known: Collection[str]) -> str:
        """Return the one of `known` that a header names in any letter case, or else by its display name."""
        if meant := closest_spelling(header, known):
            return meant
        shown = closest_spelling(header, self.displayed_as)
        return node if shown and (node := self.real_name(shown)) in known else header

    def find_class(self, name: str, place: Location) -> str:
        if (spelling := closest_spelling(name, self.spellings)) is None:
            raise PrmkbError(f"there is no class {name!r}", place, suggest(name, self.subclasses, "classes"))
        return self.spellings[spelling]

    def roles(self, cls: str) -> dict[str, str]:
        """Say what each column of a class or its subclasses is: attribute, slot, parameter or life."""
        roles = dict.fromkeys(LIFE * self.temporal, "life")
        for subclass, _ in self.subclasses[cls]:
            roles |= dict.fromkeys(self.attributes[subclass], "attribute") | dict(
                self.members.get(subclass, ())
            )
        return roles

    def subject(self, attribute: int) -> str:
        """Return `Server.state`, or `lung` in a plain network."""
        cls, name = self.attribute_class[attribute], self.attribute_name[attribute]
        return name if cls == self.plain_class else f"{cls}.{name}"

    def table_name(self, definition: int) -> str:
        return self.subject(self.definition_attribute[definition])

    def chain_text(self, chain: int) -> str:
        return ".".join(
            filter(
                None,
                ("prev" * bool(self.chain_previous[chain]), self.chain_route[chain], self.chain_name[chain]),
            )
        )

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


def closest_spelling(name: str, choices: Collection[str]) -> str | None:
    """Return `name` if it is a choice, or else the only one that differs in composition or letter case."""
    alike = meant_by(name, choices)
    return alike[0] if len(alike) == 1 else None


def _grouped(rows: list[tuple[Any, ...]]) -> dict[str, list[tuple[Any, ...]]]:
    groups = defaultdict(list)
    for key, *rest in rows:
        groups[key].append(tuple(rest))
    return dict(groups)


def _type(
    name: str, kind: Any, parent: str | None, rows: list[tuple[Any, ...]], shown: list[tuple[Any, ...]]
) -> Type:
    _, labels, parent_states, lows, highs = zip(*rows, strict=True)
    bounds = (*lows, highs[-1]) if kind == "real" else ()
    bins = tuple(zip(lows, highs, strict=True)) if lows[0] is not None and not bounds else ()
    display_labels = tuple(text for _, text in shown)
    return Type(name, labels, kind, bounds, parent, parent_states if parent else (), bins, display_labels)
