"""From written rules to a program: safety, the types of terms, and a predicate for each negation and count.

A term holds an instance or text. Where text meets an instance, as a constant or a table's cell does, it
stands for the instance that it names.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.rules import datalog
from prmkb.rules.datalog import variables_of
from prmkb.rules.meanings_of_names import Meaning, Members
from prmkb.rules.resolved import (
    Atom,
    Column,
    Comparison,
    Condition,
    Constant,
    Count,
    Named,
    Negation,
    Relation,
    Rule,
    Term,
    Variable,
    instance_of,
    predicate,
)

Types = dict[datalog.Variable, Column]
Literals = Sequence[datalog.Literal]
MAX_RULES = 2000
"""Facts do not count."""
NOTHING = Constant("")
"""The one argument of a predicate that is written without any."""
_SAFE = "bind it first with a class, a member or a predicate"


class Resolver:
    def __init__(self, written: Sequence[datalog.Rule], members: Members) -> None:
        if len(rules := [rule for rule in written if rule.body]) > MAX_RULES:
            message = f"there are over {MAX_RULES:,} rules"
            raise PrmkbError(message, rules[MAX_RULES].head.place, "merge some of them.")
        self._members, self._fresh = members, count(1)
        self._written = [_without_assignments(rule) for rule in written]
        self._heads = [members.derived(rule.head) for rule in self._written]
        self._meanings: dict[datalog.Atom, Meaning] = {}
        self._columns: dict[Relation, tuple[Column, ...]] = {}
        """What each predicate's arguments hold."""
        self._rules: list[Rule] = []
        for rule, head in zip(self._written, self._heads, strict=True):
            if head.relation.kind == "predicate":
                self._columns.setdefault(head.relation, (None,) * len(head.terms))
                self._check_arity(rule.head, head.relation)
        self._infer_columns()

    def rules(self) -> list[Rule]:
        for rule, head in self.heads():
            self._add(head.relation, head.terms, head.columns, rule.body, {}, rule.head.place)
        return self._rules

    def heads(self) -> Iterator[tuple[datalog.Rule, Meaning]]:
        """Yield each rule, once its assignments are carried out, with the meaning of its head."""
        for rule, head in zip(self._written, self._heads, strict=True):
            yield rule, head._replace(columns=self._columns_of(head))

    def meaning(self, atom: datalog.Atom) -> Meaning:
        """Return that of an atom of a body, with the columns of a predicate filled in."""
        meaning = self._meaning(atom)
        return meaning._replace(columns=self._columns_of(meaning))

    def _infer_columns(self) -> None:
        """An argument holds instances if some rule puts one there, and those of every class that any does."""
        ours = [
            (rule, head)
            for rule, head in zip(self._written, self._heads, strict=True)
            if rule.body and head.relation.kind == "predicate"
        ]
        for head in self._heads:  # "Pear[1]" says its class
            if head.relation.kind == "predicate" and any(
                "[" in getattr(term, "text", "") for term in head.terms
            ):
                found = [self._members.named_in(getattr(term, "text", "")) for term in head.terms]
                self._columns[head.relation] = tuple(map(_union, self._columns[head.relation], found))
        before = None
        while before != self._columns:
            before = dict(self._columns)
            for rule, head in ours:
                types = self._types(rule.body, {})
                found = [
                    types.get(term) if isinstance(term, datalog.Variable) else None for term in head.terms
                ]
                self._columns[head.relation] = tuple(map(_union, self._columns[head.relation], found))
            self._admit_constants()

    def _admit_constants(self) -> None:
        """A constant in a head may name an instance of another class than the rules put in its place."""
        named = [
            (head.relation, k, term.text)
            for head in self._heads
            for k, column in enumerate(self._columns.get(head.relation, ()))
            if column is not None and isinstance(term := head.terms[k], datalog.Constant)
        ]
        classes = self._members.classes_with_ids(frozenset(text for *_, text in named)) if named else {}
        family = self._members.catalog.family
        for relation, k, text in named:
            columns, found = list(self._columns[relation]), classes.get(text, frozenset())
            related = {family[cls] for cls in columns[k] or ()}
            found = frozenset(cls for cls in found if family[cls] in related) or found
            if found and found.isdisjoint(columns[k] or ()):
                columns[k] = _union(columns[k], found)
                self._columns[relation] = tuple(columns)

    def _meaning(self, atom: datalog.Atom) -> Meaning:
        if atom not in self._meanings:
            self._meanings[atom] = meaning = self._members.read(atom)
            if meaning.relation.kind == "predicate":
                self._check_arity(atom, meaning.relation)
        return self._meanings[atom]

    def _check_arity(self, atom: datalog.Atom, relation: Relation) -> None:
        if relation not in self._columns:
            known = [
                *(each.name for each in self._columns if each.name != datalog.GOAL),
                *self._members.everything,
            ]
            hint = f"give it a rule or a fact; {suggest(atom.name, sorted(known), 'names')}"
            raise PrmkbError(f"there is no predicate {atom.name!r}", atom.place, hint)
        if len(atom.terms) != (arity := len(self._columns[relation])):
            message = f"{atom.name} has {len(atom.terms)} arguments here, but {arity} in its first rule"
            raise PrmkbError(message, atom.place, "give it the same number everywhere.")

    def _columns_of(self, meaning: Meaning) -> tuple[Column, ...]:
        return self._columns.get(meaning.relation, meaning.columns)

    def _types(self, body: Literals, given: Types) -> Types:
        """Return the variables that a body binds. One that is an instance anywhere is an instance."""
        types: Types = {}
        for atom in (each for each in body if isinstance(each, datalog.Atom)):
            meaning = self.meaning(atom)
            for term, column in zip(meaning.terms, meaning.columns, strict=True):
                if isinstance(term, datalog.Variable):
                    known = types.get(term)
                    types[term] = known if column is None else column if known is None else known & column
        for each in body:
            if (
                isinstance(each, datalog.Count)
                and each.operator == "="
                and isinstance(each.bound, datalog.Variable)
            ):
                types.setdefault(each.bound, None)
        return types | {variable: column for variable, column in given.items() if variable in types}

    def _add(
        self,
        relation: Relation,
        terms: Sequence[datalog.Term],
        columns: Sequence[Column],
        body: Literals,
        given: Types,
        place: Location,
    ) -> None:
        """Add a rule. The variables that it shares with a rule around it have their types `given`."""
        types = self._types(body, given)
        for written in terms:
            if isinstance(written, datalog.Variable) and written not in types:
                raise _unsafe(written, "no condition gives it a value", place)
        scope = _Scope(types, body)
        conditions = [each for literal in body for each in self._conditions(literal, body, scope)]
        head = list[Term]()
        for written, column in zip(terms, columns, strict=True):
            term: Term = scope.term(written, column)
            if relation.kind != "predicate":
                term = self._as(term, column, conditions)
                conditions.append(instance_of(column or frozenset(), term))
            elif column is not None and isinstance(term, Variable) and term.classes is None:
                term = Named(term, column)
            head.append(term)
        self._rules.append(Rule(Atom(relation, tuple(head) or (NOTHING,)), self._pruned(conditions), place))

    def _as(self, term: Term, column: Column, conditions: list[Condition]) -> Term:
        """Return a term as an argument that holds `column`, with a join from text to instance if need be."""
        if isinstance(term, Named) or (term.classes is None) == (column is None):
            return term
        other = Variable(f" {next(self._fresh)}", column)
        instance, text = (term, other) if column is None else (other, term)
        conditions.append(Atom(Relation("names", "", instance.classes or frozenset()), (instance, text)))
        return other

    def _conditions(self, literal: datalog.Literal, body: Literals, scope: "_Scope") -> list[Condition]:
        conditions = list[Condition]()
        if isinstance(literal, datalog.Atom):
            relation, written, columns = self.meaning(literal)
            terms = [self._as(scope.term(t, c), c, conditions) for t, c in zip(written, columns, strict=True)]
            if relation.kind in ("slot", "attribute", "property"):
                pairs = zip(columns, terms, strict=True)
                conditions += [instance_of(column, term) for column, term in pairs if column is not None]
            return [*conditions, Atom(relation, tuple(terms) or (NOTHING,))]
        if isinstance(literal, datalog.Comparison):
            return [self._comparison(literal, body, scope)]
        if isinstance(literal, datalog.Negation) and (other := self._in_another_state(literal.atom, scope)):
            return other
        inner = [literal.atom] if isinstance(literal, datalog.Negation) else list(literal.body)
        place = literal.atom.place if isinstance(literal, datalog.Negation) else literal.place
        counted = literal.counted if isinstance(literal, datalog.Count) else ()
        shared = [each for each in variables_of(inner, True) if each in scope.types and each not in counted]
        if isinstance(literal, datalog.Negation):
            for each in variables_of(inner):
                if each not in shared and (
                    each.name[0] != "_" or each in variables_of(_others(body, literal))
                ):
                    raise _unsafe(each, "it stands only under `not`", place, ", or write _ for any value")
        else:
            shared = [each for each in shared if each in scope.bound_before(literal)]
            inner = [
                *_without_assignments(
                    datalog.Rule(datalog.Atom("", (), place), tuple(inner)), [*shared, *counted]
                ).body
            ]
            inner += self._context(body, set(shared) - set(self._types(inner, {})), place)
        given = {each: scope.types[each] for each in shared}
        relation, types = (
            predicate(f"{'count' if counted else 'not'} {next(self._fresh)}"),
            self._types(inner, given),
        )
        terms_ = [*shared, *counted]
        self._add(relation, terms_, [types.get(each) for each in terms_], inner, given, place)
        atom = Atom(relation, tuple(map(scope.term, shared)))
        if isinstance(literal, datalog.Negation):
            return [Negation(replace(atom, terms=atom.terms or (NOTHING,)))]
        return [Count(atom, literal.operator, scope.number(literal.bound, place))]

    def _in_another_state(self, atom: datalog.Atom, scope: "_Scope") -> list[Condition]:
        """Return the negation of a state as the other states, if the instance is sure to have the attribute.

        So neither holds at a step outside the instance's life.
        """
        relation, terms, _ = self._meaning(atom)
        if relation.kind != "attribute" or not isinstance(state := terms[1], datalog.Constant):
            return []
        if (
            terms[0] not in scope.types
            or not (own := scope.term(terms[0])).classes
            or own.classes - relation.classes
        ):
            return []
        if relation.type == "boolean" and state.text == "true":
            return [Atom(relation, (own, Constant("false")))]
        if not self._members.catalog.temporal:
            return []
        other = Variable(f" {next(self._fresh)}", None)
        return [Atom(relation, (own, other)), Comparison("!=", other, Constant(state.text))]

    def _context(self, body: Literals, missing: set[datalog.Variable], place: Location) -> list[datalog.Atom]:
        """Return conditions of a rule that give values to the variables which a count in it only compares."""
        atoms, found = [each for each in body if isinstance(each, datalog.Atom)], []
        for atom in sorted(atoms, key=lambda each: self._meaning(each).relation.kind == "predicate"):
            if ours := missing.intersection(atom.terms):
                terms = [
                    t
                    if t in ours or isinstance(t, datalog.Constant)
                    else datalog.Variable(f"_ c{next(self._fresh)}")
                    for t in atom.terms
                ]
                found.append(replace(atom, terms=tuple(terms)))
                missing = missing - ours
        return found

    def _comparison(self, written: datalog.Comparison, body: Literals, scope: "_Scope") -> Comparison:
        operator, place, sides = written.operator, written.place, (written.left, written.right)
        for side in sides:
            if isinstance(side, datalog.Variable) and side not in scope.types:
                raise _unsafe(side, "it is only compared", place)
        if operator not in ("=", "!="):
            return Comparison(operator, *(scope.number(side, place) for side in sides))
        variable, other = sides if isinstance(sides[0], datalog.Variable) else sides[::-1]
        for atom in (each for each in body if isinstance(each, datalog.Atom)):
            relation, terms, _ = self._meaning(atom)
            if relation.kind == "attribute" and terms[1] == variable and isinstance(other, datalog.Constant):
                kind, label = self._members.label(relation.type, other.text, atom.name, place)
                if kind != relation.type:
                    message = f"{other.text!r} is a state of {kind}, and not of {relation.type}"
                    raise PrmkbError(message, place, f"write {atom.name}(Id, {other.text}) instead.")
                other = datalog.Constant(label)
        term = scope.term(variable)
        return Comparison(operator, term, scope.term(other, term.classes))

    def _pruned(self, conditions: Sequence[Condition]) -> tuple[Condition, ...]:
        """Leave out each test of a class that another atom implies, since it would cost a join."""
        implied = defaultdict[Term, list[frozenset[str]]](list)
        for atom in (each for each in conditions if isinstance(each, Atom)):
            relation, columns = atom.relation, tuple[Column, ...]()
            if relation.kind == "slot":
                columns = self._members.owners(relation.name)
            elif relation.kind in ("parameter", "names"):
                columns = (relation.classes,)
            for term, column in zip(atom.terms, self._columns.get(relation, columns), strict=False):
                implied[term] += [] if column is None else [column]

        def is_needed(each: Condition) -> bool:
            if not isinstance(each, Atom) or each.relation.kind != "class":
                return True
            return not any(classes <= each.relation.classes for classes in implied[each.terms[0]])

        return tuple(filter(is_needed, dict.fromkeys(conditions)))


class _Scope:
    """The variables of one body. An instance that is said to equal a constant becomes that constant."""

    def __init__(self, types: Types, body: Literals) -> None:
        self.types, self._body = types, body
        self._fixed = {
            variable: other
            for each in body
            if isinstance(each, datalog.Comparison) and each.operator == "="
            for variable, other in ((each.left, each.right), (each.right, each.left))
            if isinstance(variable, datalog.Variable)
            and types.get(variable)
            and isinstance(other, datalog.Constant)
        }

    def term(self, written: datalog.Term, column: Column = None) -> Variable | Constant:
        if isinstance(written, datalog.Constant):
            return Constant(written.text, column)
        if written in self._fixed:
            return Constant(self._fixed[written].text, self.types[written])
        return Variable(written.name, self.types[written])

    def number(self, written: datalog.Term, place: Location) -> Term:
        """Return a term that is compared as a number."""
        if isinstance(written, datalog.Variable) and written not in self.types:
            raise _unsafe(written, "it is only compared", place)
        if isinstance(written, datalog.Constant) and not datalog.is_number(written.text):
            raise PrmkbError(f"{written.text!r} is not a number", place, "only = and != compare text.")
        return self.term(written)

    def bound_before(self, literal: datalog.Count) -> set[datalog.Variable]:
        """Return the variables that atoms bind, and those that earlier counts do."""
        earlier = self._body[: self._body.index(literal)]
        atoms = [each for each in self._body if isinstance(each, datalog.Atom)]
        return set(variables_of([*atoms, *(each for each in earlier if isinstance(each, datalog.Count))]))


def _union(one: Column, other: Column) -> Column:
    return other if one is None else one if other is None else one | other


def _others(body: Literals, literal: datalog.Literal) -> list[datalog.Literal]:
    return [each for each in body if each is not literal]


def _unsafe(variable: datalog.Variable, cause: str, place: Location, advice: str = "") -> PrmkbError:
    name = variable.name.partition(" ")[0]
    return PrmkbError(
        f"the rule is unsafe: {name} could be anything, since {cause}", place, f"{_SAFE}{advice}."
    )


def _without_assignments(rule: datalog.Rule, bound: Iterable[datalog.Variable] = ()) -> datalog.Rule:
    """Where `X = term` is all that gives X a value, put the term in its place."""
    binding = [each for each in rule.body if isinstance(each, datalog.Atom)]
    known = {*bound, *variables_of(binding)}
    known |= {each.bound for each in rule.body if isinstance(each, datalog.Count) and each.operator == "="}  # type: ignore[misc]
    for each in rule.body:
        if isinstance(each, datalog.Comparison) and each.operator == "=":
            for variable, term in ((each.left, each.right), (each.right, each.left)):
                has_value = isinstance(term, datalog.Constant) or term in known
                if isinstance(variable, datalog.Variable) and variable not in known and has_value:
                    head, *body = _substituted([rule.head, *_others(rule.body, each)], {variable: term})
                    return _without_assignments(datalog.Rule(head, tuple(body)), bound)  # type: ignore[arg-type]
    return rule


def _substituted(literals: Literals, terms: Mapping[datalog.Term, datalog.Term]) -> list[datalog.Literal]:
    def new(each: datalog.Literal) -> datalog.Literal:
        match each:
            case datalog.Atom():
                return replace(each, terms=tuple(terms.get(term, term) for term in each.terms))
            case datalog.Negation(atom):
                return datalog.Negation(
                    replace(atom, terms=tuple(terms.get(term, term) for term in atom.terms))
                )
            case datalog.Comparison():
                return replace(
                    each, left=terms.get(each.left, each.left), right=terms.get(each.right, each.right)
                )
        outer = {old: term for old, term in terms.items() if old not in each.counted}
        return replace(
            each, body=tuple(_substituted(each.body, outer)), bound=terms.get(each.bound, each.bound)
        )

    return list(map(new, literals))
