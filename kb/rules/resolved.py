"""Rules whose names are resolved and whose terms have types. Negation and counts read only predicates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from prmkb.errors import Location

THROUGH_A_TABLE = (
    "only rules can recur: write that table as a rule over an attribute of its own, which holds the chance."
)
"""The hint for a cycle of rules that is not made of rules alone."""

Classes = frozenset[str]
"""The classes that an instance may be of, subclasses spelt out."""
Column = Classes | None
"""What a term or an argument holds: an instance, or with None text."""


@dataclass(frozen=True)
class Variable:
    name: str
    classes: Column


@dataclass(frozen=True)
class Constant:
    text: str
    classes: Column = None
    """If there are any, the text names an instance of one of these classes."""


@dataclass(frozen=True)
class Named:
    """In a head, the instance that a variable's text names."""

    variable: Variable
    classes: Classes


Term = Variable | Constant | Named


@dataclass(frozen=True)
class Relation:
    kind: Literal["predicate", "class", "slot", "attribute", "parameter", "property", "table", "names"]
    """`names` pairs each instance with the texts that name it."""
    name: str = ""
    classes: Classes = frozenset()
    """The classes of the first argument. In a head, a slot or an attribute is derived for these classes."""
    type: str = ""
    """For an attribute, the type as which it is read."""
    stated: bool = False
    """For a slot, whether to read only the links that tables gave."""


@dataclass(frozen=True)
class Atom:
    relation: Relation
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Negation:
    atom: Atom


@dataclass(frozen=True)
class Comparison:
    operator: str
    left: Term
    right: Term


@dataclass(frozen=True)
class Count:
    """How many rows of a predicate begin with the terms of `atom`. An unbound `bound` takes that number."""

    atom: Atom
    operator: str
    bound: Term


Condition = Atom | Negation | Comparison | Count


@dataclass(frozen=True)
class Rule:
    head: Atom
    body: tuple[Condition, ...]
    place: Location

    @property
    def derives(self) -> Relation:
        """The predicate that holds the rule's results. For a slot or an attribute, it has their classes."""
        relation = self.head.relation
        return Relation("predicate", relation.name, relation.classes)

    @property
    def atoms(self) -> list[Atom]:
        """The atoms of the body that must hold."""
        return [each for each in self.body if isinstance(each, Atom)]

    def reads(self) -> Iterator[tuple[Atom, bool]]:
        """Yield each atom of the body, and whether it is negated or counted."""
        for each in self.body:
            if isinstance(each, Atom):
                yield each, False
            elif not isinstance(each, Comparison):
                yield each.atom, True


def predicate(name: str) -> Relation:
    return Relation("predicate", name)


def instance_of(classes: Classes, term: Term) -> Atom:
    return Atom(Relation("class", "", classes), (term,))


def variables_in(*atoms: Atom) -> set[Variable]:
    return {term for atom in atoms for term in atom.terms if isinstance(term, Variable)}
