"""Where text goes in a program: which constants and which columns of data each variable may take.

It is worked out from the rules alone, as a least fixed point, and so may hold more than a run would find.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from prmkb.errors import Location
from prmkb.rules.program.meanings_of_names import Meaning
from prmkb.rules.program.resolved import Relation
from prmkb.rules.program.resolving import Resolver
from prmkb.rules.reading import datalog


class Cells(NamedTuple):
    """A column of data: the states of an attribute, the values of a property, or a column of a table."""

    relation: Relation
    position: int


class TextSet(NamedTuple):
    """Some texts: constants, each with where it is written, and whatever some columns hold."""

    constants: Mapping[str, Location] = {}
    cells: frozenset[Cells] = frozenset()


class Argument(NamedTuple):
    """An argument that holds text, in an atom of a body."""

    cells: Cells
    others: tuple[tuple[int, str], ...]
    """The constants that the atom has elsewhere, each with its position."""


@dataclass(eq=False)
class Junction:
    """A variable of a rule, or a constant in an atom of its body, with all that meets there."""

    place: Location
    sources: list[Argument] = field(default_factory=list)
    """The arguments that give it its values."""
    tests: list[Argument] = field(default_factory=list)
    """The arguments in which its values are looked for: under a `not` or a count, or by a constant."""
    classes: set[str] = field(default_factory=set)
    """The classes of the instances that its values are taken for."""
    is_instance: bool = False
    """Whether a condition that must hold lets only instances through."""
    may_be_no_id: bool = False
    """Whether it stands in `not Class(X)`, which asks just that."""
    constants: dict[str, Location] = field(default_factory=dict)
    """The constants that it is compared with."""
    partners: "list[Junction]" = field(default_factory=list)
    """The variables that it is compared with."""
    excluded: set[str] = field(default_factory=set)
    """The constants that it is said to differ from."""
    held: TextSet = field(default_factory=TextSet)
    """The texts that it may take."""


Scope = Mapping[datalog.Variable, Junction]


class _Head(NamedTuple):
    terms: tuple[str | Junction, ...]
    place: Location


class Flow:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self.junctions: list[Junction] = []
        self._heads: dict[Relation, list[_Head]] = defaultdict(list)
        self._givers: dict[Argument, tuple[TextSet, list[Junction]]] = {}
        for rule, head in resolver.heads():
            scope = self._add_body(rule.body, {}, rule.head.place, datalog.variables_of([rule.head]))
            self._add_head(head, scope, rule.head.place)
        for junction in self.junctions:
            junction.classes.update(*(each.classes for each in junction.partners if each.is_instance))
        self._spread()

    def texts_in(self, argument: Argument) -> TextSet:
        """Return what an argument may hold."""
        if argument.cells.relation.kind != "predicate":
            return TextSet({}, frozenset([argument.cells]))
        if argument not in self._givers:
            self._givers[argument] = self._find_givers(argument)
        written, variables = self._givers[argument]
        return _union([written, *(each.held for each in variables)])

    def _find_givers(self, argument: Argument) -> tuple[TextSet, list[Junction]]:
        """Return the constants and the variables that the heads which fit an atom have in its argument."""
        constants, variables = dict[str, Location](), list[Junction]()
        for terms, place in self._heads[argument.cells.relation]:
            if all(_may_equal(terms[k], text) for k, text in argument.others):
                term = terms[argument.cells.position]
                if isinstance(term, str):
                    constants.setdefault(term, place)
                else:
                    variables.append(term)
        return TextSet(constants), variables

    def _spread(self) -> None:
        """Pass texts from the sources of each variable to the variable, until nothing changes."""
        carriers = [each for each in self.junctions if each.sources]
        grown = True
        while grown:
            grown = False
            for junction in carriers:
                held = _common([self.texts_in(each) for each in junction.sources], junction.excluded)
                grown |= held.constants.keys() != junction.held.constants.keys()
                grown |= held.cells != junction.held.cells
                junction.held = held

    def _new(self, place: Location) -> Junction:
        self.junctions.append(Junction(place))
        return self.junctions[-1]

    def _add_head(self, head: Meaning, scope: Scope, place: Location) -> None:
        terms = [each.text if isinstance(each, datalog.Constant) else scope[each] for each in head.terms]
        for term, column in zip(terms, head.columns, strict=True):
            if isinstance(term, Junction):
                term.classes |= column or set()
        self._heads[head.relation].append(_Head(tuple(terms), place))

    def _add_body(
        self,
        body: Sequence[datalog.Literal],
        outer: Scope,
        place: Location,
        in_head: Sequence[datalog.Variable] = (),
    ) -> Scope:
        """Add the conditions of a rule, a `not` or a count. Return its variables, with the `outer` ones."""
        plain = [each for each in body if not isinstance(each, datalog.Negation)]
        variables = dict.fromkeys([*datalog.variables_of(plain), *in_head])
        own = {each: self._new(place) for each in variables if each not in outer}
        scope = {**outer, **own}
        for literal in body:
            match literal:
                case datalog.Atom():
                    self._add_atom(literal, scope, own)
                case datalog.Negation(atom):
                    self._add_negation(atom, scope, place)
                case datalog.Count():
                    shared = {name: each for name, each in scope.items() if name not in literal.counted}
                    self._add_body(literal.body, shared, place)
                case datalog.Comparison(operator="=" | "==" | "!="):
                    _add_comparison(literal, scope, own)
        return scope

    def _add_negation(self, atom: datalog.Atom, scope: Scope, place: Location) -> None:
        if self._resolver.meaning(atom).relation.kind != "class":
            self._add_body([atom], scope, place)
        elif isinstance(term := atom.terms[0], datalog.Variable) and term in scope:
            scope[term].may_be_no_id = True

    def _add_atom(self, atom: datalog.Atom, scope: Scope, own: Scope) -> None:
        relation, terms, columns = self._resolver.meaning(atom)
        constants = [(k, each.text) for k, each in enumerate(terms) if isinstance(each, datalog.Constant)]
        for k, (term, column) in enumerate(zip(terms, columns, strict=True)):
            argument = Argument(Cells(relation, k), tuple(each for each in constants if each[0] != k))
            if isinstance(term, datalog.Constant):
                if column is None and relation.kind != "attribute":  # a state is found in any letter case
                    junction = self._new(atom.place)
                    junction.constants[term.text] = atom.place
                    junction.tests.append(argument)
            elif column is not None:
                scope[term].classes |= column
                scope[term].is_instance |= term in own
            elif term in own:
                scope[term].sources.append(argument)
            else:
                scope[term].tests.append(argument)


def _add_comparison(comparison: datalog.Comparison, scope: Scope, own: Scope) -> None:
    for term, other in ((comparison.left, comparison.right), (comparison.right, comparison.left)):
        if isinstance(term, datalog.Constant):
            continue
        if isinstance(other, datalog.Variable):
            scope[term].partners.append(scope[other])
            continue
        scope[term].constants[other.text] = comparison.place
        if comparison.operator == "!=" and term in own:
            scope[term].excluded.add(other.text)


def _may_equal(term: str | Junction, text: str) -> bool:
    """Say whether a term of a head may equal a text. Any two numbers may, since each has many spellings."""
    return not isinstance(term, str) or term == text or (datalog.is_number(term) and datalog.is_number(text))


def _union(text_sets: Iterable[TextSet]) -> TextSet:
    constants, cells = dict[str, Location](), set[Cells]()
    for text_set in text_sets:
        constants |= text_set.constants
        cells |= text_set.cells
    return TextSet(constants, frozenset(cells))


def _common(text_sets: Sequence[TextSet], excluded: set[str]) -> TextSet:
    """Return what all of some sets may hold. A column of data may hold any text."""
    every, listed = _union(text_sets), [text_set.constants for text_set in text_sets if not text_set.cells]
    constants = {
        text: place
        for text, place in every.constants.items()
        if text not in excluded and all(text in each for each in listed)
    }
    return TextSet(constants, frozenset() if listed else every.cells)
