"""Rules whose names are resolved and whose terms have types. Negation and counts read only predicates."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from typing import Literal, NamedTuple

from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.errors import Location
from prmkb.rules.reading.datalog import has_decimals

THROUGH_A_TABLE = (
    "only rules can recur: write that table as a rule over an attribute of its own, which holds the chance."
)
"""The hint for a cycle of rules that is not made of rules alone."""

Classes = frozenset[str]
"""The classes that an instance may be of, subclasses spelt out."""
Column = Classes | None
"""What a term or an argument holds: an instance, or with None text."""


@frozen
class Variable:
    name: str
    classes: Column


@frozen
class Constant:
    text: str
    classes: Column = None
    """If there are any, the text names an instance of one of these classes."""
    verbatim: bool = field(default=False, compare=False)
    """Whether it equals only this spelling, as in Prolog."""

    @property
    def is_its_own_key(self) -> bool:
        """Whether `id_key` is sure to leave the text as it is. It turns 7.0 into 7."""
        return self.text.isascii() and (self.verbatim or not re.search(r"[.,]0+$", self.text))

    @property
    def matches_by_value(self) -> bool:
        """Whether the constant also equals other spellings of its number, as 0.5 does 0.50."""
        return self.classes is None and not self.verbatim and has_decimals(self.text)


NOTHING = Constant("")
"""The one argument of a predicate that is written without any."""


@frozen
class Named:
    """In a head, the instance that a variable's text names."""

    variable: Variable
    classes: Classes


Term = Variable | Constant | Named


class Relation(NamedTuple):
    kind: Literal["predicate", "class", "slot", "attribute", "parameter", "property", "table", "names"]
    """`names` pairs each instance with the texts that name it."""
    name: str = ""
    classes: Classes = frozenset()
    """The classes of the first argument. In a head, a slot or an attribute is derived for these classes."""
    type: str = ""
    """For an attribute, the type as which it is read."""
    stated: bool = False
    """For a slot, whether to read only the links that tables gave."""
    varying: bool = False
    """For a slot or a parameter, whether to read all the values that it may have."""
    dated: bool = False
    """Whether the values of a varying member differ from step to step."""


@frozen
class Atom:
    relation: Relation
    terms: tuple[Term, ...]


@frozen
class Negation:
    atom: Atom


@frozen
class Comparison:
    operator: str
    left: Term
    right: Term


@frozen
class Operation:
    operator: str
    operands: "tuple[Term | Operation, ...]"

    @property
    def terms(self) -> list[Term]:
        return [
            term for each in self.operands for term in (each.terms if isinstance(each, Operation) else [each])
        ]


@frozen
class Arithmetic:
    result: Term
    operation: Operation


@frozen
class Count:
    """How many rows of a predicate begin with the terms of `atom`. An unbound `bound` takes that number."""

    atom: Atom
    operator: str
    bound: Term
    function: str = "count"
    """With sum, min or max, that is taken of the next column of those rows."""

    @property
    def is_monotone(self) -> bool:
        """Whether a further row can only help."""
        return self.function == "count" and self.operator in (">", ">=")


Condition = Atom | Negation | Comparison | Arithmetic | Count


@frozen
class Rule:
    head: Atom
    body: tuple[Condition, ...]
    place: Location
    outcome: int | None = None
    """The outcome of a choice under which the rule applies, as in `datalog.Rule`."""
    role: Literal["plain", "demand", "choice", "stored", "varying"] = "plain"
    """A demand has the rows that hold in any world. Each row of a choice is a random variable. Each atom of a
    stored predicate is a variable, even if it is certain. A varying rule is one of `varying.py`."""
    further_facts: tuple[tuple[str, ...], ...] = ()
    """The constants of the other facts that a fact stands for."""

    @cached_property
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
            elif isinstance(each, Negation | Count):
                yield each.atom, True

    def lacking(self, known: Iterable[int] = ()) -> list[Variable]:
        """Return the variables that get no value, if the caller gives those at some positions of the head."""
        terms = [term.variable if isinstance(term, Named) else term for term in self.head.terms]
        bound = {terms[position] for position in known} | variables_in(*self.atoms)
        others = [each for each in self.body if not isinstance(each, Atom)]
        while ready := [each for each in others if operands_of(each) <= bound]:
            others = [each for each in others if each not in ready]
            bound.update(*map(results_of, ready))
        needed = [*(term for each in others for term in operands_of(each)), *terms]
        lacking = {term for term in needed if term not in bound}
        return sorted((each for each in lacking if isinstance(each, Variable)), key=lambda each: each.name)


def operands_of(condition: Condition) -> set[Variable]:
    """Return the variables that must have values before a condition can be tried."""
    terms: Sequence[Term] = ()
    match condition:
        case Negation(atom) | Count(atom, operator="="):
            terms = atom.terms
        case Count(atom, bound=bound):
            terms = (*atom.terms, bound)
        case Comparison(left=left, right=right):
            terms = (left, right)
        case Arithmetic(operation=operation):
            terms = operation.terms
    return {term for term in terms if isinstance(term, Variable)}


def results_of(condition: Condition) -> set[Variable]:
    """Return the variables to which a condition can give values."""
    match condition:
        case Atom():
            return variables_in(condition)
        case Count(operator="=", bound=Variable() as result) | Arithmetic(result=Variable() as result):
            return {result}
    return set()


def predicate(name: str) -> Relation:
    return Relation("predicate", name)


def instance_of(classes: Classes, term: Term) -> Atom:
    return Atom(Relation("class", "", classes), (term,))


def variables_in(*atoms: Atom) -> set[Variable]:
    return {term for atom in atoms for term in atom.terms if isinstance(term, Variable)}
