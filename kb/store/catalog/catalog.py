"""What loads and queries need of the stored model."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse

import numpy as np

from prmkb.base.arrays import Bools, Ints, Texts, distinct, ranges
from prmkb.base.garbage import uncollected
from prmkb.base.lazy import cached_property
from prmkb.errors import damaged
from prmkb.graph.gates import BASIC_GATES, Gate
from prmkb.graph.network import StoredFunction
from prmkb.model.records import Type
from prmkb.model.types import BOOLEAN, composed
from prmkb.store.catalog import declared, numbered
from prmkb.store.catalog.declared import DeclaredClasses, DeclaredTypes, closest_spelling
from prmkb.store.catalog.link_attributes import NO_LINKS, OPTION, LinkAttributes
from prmkb.store.catalog.numbered import AttributeColumns, ChainColumns, DefinitionColumns, with_rows
from prmkb.store.file.database import Database
from prmkb.store.file.named_rows import NamedRows

LIFE = ("first_step", "last_step")


@dataclass(eq=False, kw_only=True)
class ModelFacts:
    """What holds for the stored model as a whole."""

    digest: str
    """It changes with the model, and with the rules that define its attributes."""
    plain_class: str
    """The class that answers as a plain network, if there is one."""
    has_formulas: bool
    has_computed: bool
    """Whether some parameter is an aggregate or a date."""
    has_additive: bool
    """Whether some attribute is `logistic` or `ordinal`."""
    has_fixed_inputs: bool
    """Whether one of those has an input that is no variable."""
    has_per: bool
    has_unknown: bool
    has_uncertain_links: bool
    atom_class_names: list[str]
    predicate_rows: list[tuple[str, int, bool]]
    has_queries: bool
    """Whether the stored rules say what to answer, with `query(...)`."""
    longest_parameter_route: int
    """The most slots between an instance and one whose parameter or `per` table it uses."""

    @cached_property
    def atom_classes(self) -> frozenset[str]:
        """The classes that hold the atoms and the choices of rules. They are no part of the written model."""
        return frozenset(self.atom_class_names)

    @cached_property
    def predicates(self) -> dict[str, dict[int, bool]]:
        """For each predicate of the stored rules and each number of arguments: whether all atoms are
        stored."""
        found = defaultdict[str, dict[int, bool]](dict)
        for name, arity, is_whole in self.predicate_rows:
            found[name][arity] = is_whole
        return dict(found)

    @property
    def has_own_tables(self) -> bool:
        """Whether instances may have other tables than their class's."""
        return self.has_formulas or self.learns_own_tables or self.has_uncertain_links

    @property
    def learns_own_tables(self) -> bool:
        """Whether `fit` gives instances other tables than their class's."""
        return self.has_per or self.has_fixed_inputs

    @property
    def reads_numbers(self) -> bool:
        """Whether anything that is stored follows from numbers, and has to be renewed after a write."""
        return self.has_computed or self.has_fixed_inputs


@dataclass(eq=False, kw_only=True, repr=False)
class Catalog(ModelFacts, DeclaredTypes, DeclaredClasses, AttributeColumns, DefinitionColumns, ChainColumns):
    """The names and types of the stored model: the fields of six records, and the lookups that span them."""

    display_names: dict[str, str]
    """What a network editor shows, by the name of an attribute or a lifted variable."""
    temporal: bool
    functions: dict[int, StoredFunction]
    """The aggregates and the noisy tables, by the number of their definition."""
    gates: tuple[Gate, ...] = ()
    """The kinds of gate. They have attributes, definitions and chains, which follow those of the model."""
    gate_attribute: int
    """The attribute of a static gate. A gate that changes over time has the next."""
    first_gate: int
    """The definition of the first kind of gate."""
    first_gate_chain: int
    weighs_measurements: bool = True
    """Whether the findings on numeric attributes are read as likelihoods. Learning wants them as stored."""
    links: LinkAttributes = NO_LINKS

    @staticmethod
    @uncollected()
    def read(database: Database) -> "Catalog":
        rows = database.run_named("read_catalog")
        attributes = rows["attributes"].sorted_by("attribute")
        definitions = rows["definitions"].sorted_by("definition")
        chains = rows["chains"].sorted_by("chain")
        for name, table in (("attribute", attributes), ("definition", definitions), ("chain", chains)):
            numbers = table.column(name, np.int64)
            if (numbers != np.arange(len(numbers))).any():
                raise damaged(name, "numbers that do not run from 0")
        (head,) = rows["head"].records()

        types = declared.declared_types(rows["types"], rows["labels"], rows["shown"], rows["conversions"])
        classes = declared.declared_classes(
            rows["classes"], rows["lineage"], rows["slots"], rows["parameters"], rows["aggregated"]
        )
        reader = definitions.column("attribute", np.int64)[chains.column("definition", np.int64)]
        scopes = numbered.factor_scopes(attributes, reader, chains, classes)
        catalog = Catalog(
            **head,
            atom_class_names=[row["class"] for row in rows["atom_classes"].records()],
            predicate_rows=list(rows["predicates"].cells("name", "arity", "whole")),
            **vars(types),
            **vars(classes),
            **vars(numbered.attribute_columns(attributes, types.types, scopes)),
            **vars(numbered.definition_columns(definitions)),
            **vars(numbered.chain_columns(chains, types.types, scopes)),
            display_names={name: text for name, text in rows["shown"].cells("name", "shown") if name},
            temporal=not all(attributes.cells("static")),
            functions=_functions(attributes, definitions, chains),
            gate_attribute=len(attributes),
            first_gate=len(definitions),
            first_gate_chain=len(chains),
        )
        if catalog.has_uncertain_links:
            catalog = catalog._with_links(LinkAttributes.read(database, len(attributes)))
        return catalog._with_new_gates([Gate(**row) for row in rows["gates"].records()])

    def _with_links(self, links: LinkAttributes) -> "Catalog":
        attributes = with_rows(
            self,
            AttributeColumns,
            count=len(links),
            attribute_class=links.cls,
            attribute_declarer=links.cls,
            attribute_name=links.name,
            attribute_type=links.type,
            attribute_states=np.diff(links.bounds),
            attribute_static=True,
            attribute_of_links=True,
        )
        return replace(self, **attributes, links=links, gate_attribute=links.first + len(links))

    @cached_property
    def attribute_summed(self) -> Bools:
        """Marks the attributes that even the most probable world sums out."""
        return self.attribute_of_links & self.attribute_auxiliary & (self.attribute_name == OPTION)

    def with_gates(self, gates: Sequence[Gate]) -> "Catalog":
        """Return a catalog that has these kinds of gate too."""
        wanted = dict.fromkeys([*BASIC_GATES, *gates])
        return self._with_new_gates([gate for gate in wanted if gate not in self.gates])

    def gate_chains(self, kind: Ints, recursive: Bools | bool = False) -> Ints:
        """Return the chain that an arc into each `kind` of gate follows: the next if it lies on a cycle."""
        return self.first_gate_chain + 2 * kind + np.asarray(recursive, np.int64)

    def _with_new_gates(self, gates: Sequence[Gate]) -> "Catalog":
        """Give each kind of gate a definition and two chains, as if the model had declared them."""
        if not gates:
            return self
        types = {BOOLEAN.name: BOOLEAN} | self.types
        attributes = {}
        if not self.gates:
            attributes = with_rows(
                self,
                AttributeColumns,
                count=2,
                attribute_name="(rule)",
                attribute_type=BOOLEAN.name,
                attribute_states=2,
                attribute_static=[True, not self.temporal],
                attribute_auxiliary=True,
            )
        numbers = len(self.definition_cells) + np.arange(len(gates))
        definitions = with_rows(self, DefinitionColumns, len(gates), definition_attribute=self.gate_attribute)
        input_types = [gate.input_type for gate in gates for _ in range(2)]
        chains = with_rows(
            self,
            ChainColumns,
            count=len(input_types),
            chain_definition=numbers.repeat(2),
            chain_type=input_types,
            chain_states=numbered.count_states(types, input_types),
            chain_recursive=[False, True] * len(gates),
        )
        functions = {
            number: StoredFunction(gate.function, gate.state, gate.input_type, BOOLEAN.name)
            for number, gate in zip(numbers.tolist(), gates, strict=True)
        }
        return replace(
            self,
            **attributes,
            **definitions,
            **chains,
            types=types,
            functions=self.functions | functions,
            gates=(*self.gates, *gates),
        )

    @cached_property
    def parfactors(self) -> Ints:
        """The definitions of the factors that have a chain through a multiple slot."""
        return distinct(self.chain_definition[self.chain_multiple])

    @cached_property
    def attribute_numeric(self) -> Bools:
        """Marks the `normal` and `poisson` attributes."""
        numeric = [name for name, kind in self.types.items() if kind.is_numeric]
        return np.isin(self.attribute_type, numeric) if numeric else np.zeros(len(self.attribute_type), bool)

    @cached_property
    def has_numeric(self) -> bool:
        return bool(self.attribute_numeric.any())

    @cached_property
    def longest_route(self) -> int:
        """The most slots that a chain follows."""
        return max((route.count(".") + 1 for route in set(self.chain_route) if route), default=0)

    @cached_property
    def attributes(self) -> dict[str, dict[str, int]]:
        """The number of each attribute, by class and name."""
        numbers: dict[str, dict[str, int]] = {name: {} for name in self.subclasses}
        named = np.flatnonzero(~self.attribute_auxiliary & ~self.attribute_of_links)
        classes, names = self.attribute_class[named], self.attribute_name[named]
        for cls, name, number in zip(classes, names, named.tolist(), strict=True):
            numbers[cls][name] = number
        return numbers

    @cached_property
    def declarers(self) -> dict[str, list[str]]:
        """For each attribute name, the classes and interfaces that have it without inheriting it."""
        inherited = defaultdict[str, set[str]](set)
        for cls, names in self.attributes.items():
            for subclass, _ in self.subclasses[cls]:
                if subclass != cls:
                    inherited[subclass].update(names)
        of_model: dict[str, list[str]] = defaultdict(list)
        of_atoms: dict[str, list[str]] = defaultdict(list)
        for cls, names in self.attributes.items():
            declarers = of_atoms if cls in self.atom_classes else of_model
            for name in filterfalse(inherited[cls].__contains__, names):
                declarers[name].append(cls)
        # An attribute of the model keeps its name, if a predicate has that too.
        return {**of_atoms, **of_model}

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
        readings = [(name, ""), (stem, at + time)] if self.temporal else [(name, "")]
        for text, end in readings:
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

    def roles(self, cls: str) -> dict[str, str]:
        """Say what each column of a class or its subclasses is: attribute, slot, parameter or life."""
        roles = dict.fromkeys(LIFE, "life") if self.temporal else {}
        for subclass, _ in self.subclasses[cls]:
            roles.update(dict.fromkeys(self.attributes[subclass], "attribute"))
            roles.update(self.members.get(subclass, ()))
        return roles

    def subject(self, attribute: int) -> str:
        """Return `Server.state`, or `lung` in a plain network."""
        cls, name = self.attribute_class[attribute], self.attribute_name[attribute]
        return name if cls == self.plain_class or cls in self.atom_classes else f"{cls}.{name}"

    def table_name(self, definition: int) -> str:
        return self.subject(self.definition_attribute[definition])

    def type_of(self, attribute: int) -> Type:
        if attribute in self.links:
            return self.links.type_of(attribute)
        return self.types[self.attribute_type[attribute]]

    def labels(self, attributes: Ints) -> Texts:
        """Return the labels of each of `attributes`, joined."""
        return self._labels[ranges(self._first_label[attributes], self.attribute_states[attributes])]

    @cached_property
    def _labels(self) -> Texts:
        def of(types: Texts) -> Texts:
            return np.array([label for name in types for label in self.types[name].labels], object)

        before, _, after = np.split(
            self.attribute_type, [self.links.first, self.links.first + len(self.links)]
        )
        return np.concatenate([of(before), self.links.labels, of(after)])

    @cached_property
    def _first_label(self) -> Ints:
        return np.cumsum(self.attribute_states) - self.attribute_states


def _functions(attributes: NamedRows, definitions: NamedRows, chains: NamedRows) -> dict[int, StoredFunction]:
    input_type, result_type = dict(chains.cells("definition", "type")), attributes.column("type")
    return {
        number: StoredFunction(function, state, input_type.get(number, ""), result_type[attribute])
        for number, attribute, function, state in definitions.cells(
            "definition", "attribute", "function", "state"
        )
        if function
    }
