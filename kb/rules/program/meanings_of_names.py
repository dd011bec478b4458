"""What the names in rules stand for: classes, their members, the user's tables, or predicates."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.model.types import ancestors, state_of
from prmkb.rules.program.resolved import Classes, Column, Relation, predicate
from prmkb.rules.reading import datalog
from prmkb.rules.reading.datalog import CHOICE, NEGATED
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.evidence.meanings import has_no_states


class Meaning(NamedTuple):
    """What an atom reads, its terms in the order of that relation, and what each argument holds."""

    relation: Relation
    terms: tuple[datalog.Term, ...]
    columns: tuple[Column, ...]
    """A predicate has none here, since they follow from its rules."""


PropertyCheck = Callable[[str, str, Location], None]
"""It is called with a class, a name that the class does not declare, and where that name is read."""


class Members:
    """The classes of a model with their members, and the tables of one call, as rules name them."""

    def __init__(
        self,
        catalog: Catalog,
        tables: Mapping[str, int],
        check_property: PropertyCheck,
        classes_with_ids: Callable[[frozenset[str]], Mapping[str, Classes]],
        predicate_of: Callable[[str, int], str],
    ) -> None:
        """`tables` has the number of columns of each of the user's tables."""
        self.catalog, self._tables, self._check_property = catalog, tables, check_property
        self._predicate_of = predicate_of
        self.classes_with_ids = cache(classes_with_ids)
        self.everything = (
            frozenset(cls for cls in catalog.subclasses if cls in self.classes(cls)) - catalog.atom_classes
        )

    def classes(self, cls: str) -> Classes:
        """Return a class with its subclasses, or the classes that implement an interface."""
        return frozenset(name for name, interface in self.catalog.subclasses[cls] if not interface)

    def owners(self, slot: str) -> tuple[Classes, Classes]:
        """Return all the classes that have a slot of this name, and those that it may lead to."""
        slots = {cls: each for (cls, name), each in self.catalog.slots.items() if name == slot}
        targets = frozenset[str]().union(*(self.classes(each.target) for each in slots.values()))
        return self.everything.intersection(slots), targets

    def named_in(self, text: str) -> Column:
        """Return the classes that a constant such as "Pear[1]" names, if any."""
        cls = self.catalog.spellings.get(text.partition("[")[0]) if text.endswith("]") else None
        return self.classes(cls) if cls else None

    def read(self, atom: datalog.Atom) -> Meaning:
        """Return the meaning of an atom in a body."""
        cls, member = self._split(atom)
        if cls is None:
            if atom.name not in self._tables:
                return Meaning(predicate(self._predicate_of(atom.name, len(atom.terms))), atom.terms, ())
            _check_arity(atom, self._tables[atom.name], "one for each column of the table")
            return Meaning(Relation("table", atom.name), atom.terms, (None,) * len(atom.terms))
        classes = self.classes(cls)
        if member is None:
            _check_arity(atom, 1, f"write {atom.name}(Id)")
            return Meaning(Relation("class", "", classes), atom.terms, (classes,))
        slot = self.catalog.slots.get((cls, member))
        terms = (*atom.terms, datalog.Constant("true")) if len(atom.terms) == 1 and not slot else atom.terms
        if len(terms) != 2:
            _check_arity(atom, 2, f"write {atom.name}(Id, Value)")
        if slot and slot.inverse:
            targets = self.classes(slot.target)
            return Meaning(Relation("slot", slot.inverse, targets), terms[::-1], (targets, classes))
        if slot:
            return Meaning(Relation("slot", member, classes), terms, (classes, self.classes(slot.target)))
        if (attribute := self.catalog.attributes[cls].get(member)) is not None:
            if self.catalog.attribute_numeric[attribute]:
                raise has_no_states(self.catalog.subject(attribute))
            kind, value = self.catalog.attribute_type[attribute], terms[1]
            if isinstance(value, datalog.Constant):
                kind, label = self.label(kind, value.text, atom.name, atom.place)
                terms = terms[0], datalog.Constant(label)
            return Meaning(Relation("attribute", member, classes, kind), terms, (classes, None))
        if (cls, member) in self.catalog.aggregated:
            hint = "an aggregate is computed after the rules: write it as an aggregate in the rule."
            raise PrmkbError(f"a rule cannot read the aggregate {cls}.{member}", atom.place, hint)
        if (cls, member) in self.catalog.dates:
            return Meaning(Relation("property", member, classes), terms, (classes, None))
        if (member, "parameter") in self.catalog.members.get(cls, ()):
            return Meaning(Relation("parameter", member, classes), terms, (classes, None))
        self._check_property(cls, member, atom.place)
        return Meaning(Relation("property", member, classes), terms, (classes, None))

    def derived(self, atom: datalog.Atom) -> Meaning:
        """Return the meaning of a head. The head of an attribute has only the instance as its term."""
        catalog = self.catalog
        cls, member = self._split(atom)
        if cls is None and atom.name not in self._tables:
            return self.read(atom)
        if cls is None:
            message = f"{atom.name} is the name of a table, and rules derive it too"
            raise PrmkbError(message, atom.place, "give the table another name.")
        if member is None or catalog.roles(cls).get(member) not in ("slot", "attribute"):
            hint = "a head is a slot, a boolean attribute without a table, or a predicate in lower case."
            if member and member not in catalog.roles(cls):
                hint = f"declare it in the model; {suggest(member, catalog.roles(cls), 'members')}"
            raise PrmkbError(f"rules cannot derive {atom.name}", atom.place, hint)
        if (slot := catalog.slots.get((cls, member))) and slot.inverse:
            message = f"{atom.name} is filled as the inverse of {slot.inverse}"
            raise PrmkbError(message, atom.place, f"derive {slot.target}.{slot.inverse} instead.")
        meaning = self.read(atom)
        if slot:
            return meaning
        bare = frozenset(each for each in self.classes(cls) if self._is_bare_boolean(each, member))
        if not bare or cls in self.everything - bare:
            message = f"{atom.name} has a table or is not boolean, so rules cannot define it"
            raise PrmkbError(message, atom.place, f"declare it as `boolean {member};`, or derive another.")
        if meaning.terms[1] != datalog.Constant("true"):
            hint = f"write {atom.name}(Id): it is false wherever no rule makes it true."
            raise PrmkbError(f"rules say only when {atom.name} is true", atom.place, hint)
        return Meaning(Relation("attribute", member, bare, "boolean"), meaning.terms[:1], (bare,))

    def label(self, kind: str, text: str, subject: str, place: Location) -> tuple[str, str]:
        """Return the type, or its nearest ancestor, that has the state `text`, and that state's label."""
        types = self.catalog.types
        for name in (kind, *dict(ancestors(types, kind))):
            if (state := state_of(types[name], text)) is not None:
                return name, types[name].labels[state]
        raise PrmkbError(
            f"{subject} has no state {text!r}", place, suggest(text, types[kind].labels, "states")
        )

    def _is_bare_boolean(self, cls: str, name: str) -> bool:
        """Say whether a class has this attribute as a boolean without a table."""
        catalog = self.catalog
        if (attribute := catalog.attributes[cls].get(name)) is None:
            return False
        return bool(catalog.attribute_bare[attribute]) and catalog.attribute_type[attribute] == "boolean"

    def _split(self, atom: datalog.Atom) -> tuple[str | None, str | None]:
        """Return the class and the member that an atom names, as far as it does."""
        spellings, name = self.catalog.spellings, atom.name
        if name.startswith((CHOICE, NEGATED)):
            return None, None
        owner, _, member = name.partition('."') if name.endswith('"') else name.rpartition(".")
        if name in spellings:
            return spellings[name], None
        if owner in spellings:
            return spellings[owner], member.removesuffix('"')
        if not owner and (name in self._tables or not (name[0].isupper() or name[0] == "_")):
            return None, None
        hint = suggest(owner or name, self.catalog.subclasses, "classes")
        if not owner:
            hint += " A predicate starts in lower case."
        raise PrmkbError(f"there is no class {owner or name!r}", atom.place, hint)


def _check_arity(atom: datalog.Atom, arity: int, advice: str) -> None:
    if len(atom.terms) != arity:
        raise PrmkbError(
            f"{atom.name} takes {arity} arguments, not {len(atom.terms)}", atom.place, f"{advice}."
        )
