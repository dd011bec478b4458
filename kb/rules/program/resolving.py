"""From written rules to a program: safety, the types of terms, and a predicate for each negation and count.

A term holds an instance or text. Where text meets an instance, as a constant or a table's cell does, it
stands for the instance that it names.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.rules.program.meanings_of_names import Meaning, Members
from prmkb.rules.program.resolved import (
    NOTHING,
    Arithmetic,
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
from prmkb.rules.program.scope import Literals, Scope, Types
from prmkb.rules.reading import datalog
from prmkb.rules.reading.assignments import without_assignments
from prmkb.rules.reading.datalog import CHOICE, REQUEST, unsafe, variables_of

MAX_RULES = 2000
"""The most rules in a program. Facts do not count."""
_NEVER = Comparison("!=", NOTHING, NOTHING)


class Resolver:
    """Finds what the written rules mean, given the members of the model."""

    def __init__(self, written: Sequence[datalog.Rule], members: Members) -> None:
        rules = [rule for rule in written if rule.body]
        if len(rules) > MAX_RULES:
            message = f"there are over {MAX_RULES:,} rules"
            hint = (
                "write those that differ only in their constants as one rule, which reads facts or a table."
            )
            raise PrmkbError(message, rules[MAX_RULES].head.place, hint)
        self._members, self._fresh = members, count(1)
        self._written = [without_assignments(rule) for rule in written]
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
        """Return the resolved rules, with those of the predicates that stand for negations and counts."""
        for rule, head in self.heads():
            self._add(head, rule.body, given={}, place=rule.head.place)
            if rule.outcome or rule.further_facts:
                added = self._rules[-1]
                self._rules[-1] = replace(added, outcome=rule.outcome, further_facts=rule.further_facts)
        live = {rule.derives for rule in self._rules if _NEVER not in rule.body}
        return [rule for rule in self._rules if _NEVER not in rule.body or rule.derives not in live]

    def heads(self) -> Iterator[tuple[datalog.Rule, Meaning]]:
        """Yield each rule, once its assignments are carried out, with the meaning of its head."""
        for rule, head in zip(self._written, self._heads, strict=True):
            yield rule, head._replace(columns=self._columns_of(head))

    def meaning(self, atom: datalog.Atom) -> Meaning:
        """Return the meaning of an atom of a body, with the columns of a predicate filled in."""
        meaning = self._meaning(atom)
        return meaning._replace(columns=self._columns_of(meaning))

    def _infer_columns(self) -> None:
        """An argument holds instances if some rule puts one there, and those of every class that any does."""
        rules = [
            (rule, head)
            for rule, head in zip(self._written, self._heads, strict=True)
            if head.relation.kind == "predicate"
        ]
        for _, head in rules:  # a constant such as "Pear[1]" says its class
            texts = [term.text if isinstance(term, datalog.Constant) else "" for term in head.terms]
            if any("[" in text for text in texts):
                self._widen(head.relation, map(self._members.named_in, texts))
        rules = [(rule, head) for rule, head in rules if rule.body]
        before = None
        while before != self._columns:
            before = dict(self._columns)
            for rule, head in rules:
                types = self._types(rule.body, {})
                found = (
                    types.get(each) if isinstance(each, datalog.Variable) else None for each in head.terms
                )
                self._widen(head.relation, found)
            self._admit_constants()

    def _widen(self, relation: Relation, columns: Iterable[Column]) -> None:
        self._columns[relation] = tuple(map(_union, self._columns[relation], columns))

    def _admit_constants(self) -> None:
        """A constant in a head may name an instance of another class than the rules put in its place."""
        named = []
        for head in (each for each in self._heads if not each.relation.name.startswith(REQUEST)):
            for position, column in enumerate(self._columns.get(head.relation, ())):
                term = head.terms[position]
                if column is not None and isinstance(term, datalog.Constant):
                    named.append((head.relation, position, term.text))
        if not named:
            return
        classes_with_id = self._members.classes_with_ids(frozenset(text for _, _, text in named))
        family = self._members.catalog.family
        for relation, position, text in named:
            columns, found = list(self._columns[relation]), classes_with_id.get(text, frozenset())
            admitted = columns[position] or frozenset()
            families = {family[cls] for cls in admitted}
            found = frozenset(cls for cls in found if family[cls] in families) or found
            if found and found.isdisjoint(admitted):
                columns[position] = admitted | found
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
                *(each.name for each in self._columns if each.name != datalog.GOAL and " " not in each.name),
                *self._members.everything,
            ]
            hint = f"give it a rule, a fact or a table; {suggest(atom.name, sorted(known), 'names')}"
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
                    types[term] = _intersection(types.get(term), column)
        for each in body:
            match each:
                case (
                    datalog.Count(operator="=", bound=datalog.Variable() as variable)
                    | datalog.Arithmetic(result=datalog.Variable() as variable)
                ):
                    types.setdefault(variable, None)
        return types | {variable: column for variable, column in given.items() if variable in types}

    def _add(self, written_head: Meaning, body: Literals, given: Types, place: Location) -> None:
        """Add a rule. The variables that it shares with a rule around it have their types `given`."""
        relation, terms, columns = written_head
        types = self._types(body, given)
        for written in terms:
            if isinstance(written, datalog.Variable) and written not in types:
                if not _caller_may_bind(written, relation, body, place):
                    raise unsafe(written.name, "no condition gives it a value", place)
                types[written] = given.get(written)
        scope = Scope(types, body, datalog.follows_prolog(place))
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
        rule = Rule(Atom(relation, tuple(head) or (NOTHING,)), self._pruned(conditions), place)
        if relation.name.startswith((CHOICE, REQUEST)):
            rule = replace(rule, role="choice" if relation.name.startswith(CHOICE) else "demand")
        if conditions and (lacking := rule.lacking(known=range(len(head)))):
            raise unsafe(lacking[0].name, "it is computed from itself", place)
        self._rules.append(rule)

    def _as(self, term: Term, column: Column, conditions: list[Condition]) -> Term:
        """Return a term as an argument that holds `column`, with a join from text to instance if need be."""
        if isinstance(term, Named) or (term.classes is None) == (column is None):
            return term
        other = Variable(f" {next(self._fresh)}", column)
        instance, text = (term, other) if column is None else (other, term)
        conditions.append(Atom(Relation("names", "", instance.classes or frozenset()), (instance, text)))
        return other

    def _conditions(self, literal: datalog.Literal, body: Literals, scope: Scope) -> list[Condition]:
        """Return the conditions that one literal of a body stands for."""
        match literal:
            case datalog.Atom():
                return self._atom(literal, scope)
            case datalog.Comparison():
                return [self._comparison(literal, body, scope)]
            case datalog.Negation():
                return self._in_another_state(literal.atom, scope) or [self._negation(literal, body, scope)]
            case datalog.Arithmetic():
                conditions = list[Condition]()
                result = self._as(scope.term(literal.result), None, conditions)
                return [*conditions, Arithmetic(result, scope.operation(literal.operation, literal.place))]
        return [self._count(literal, body, scope)]

    def _atom(self, atom: datalog.Atom, scope: Scope) -> list[Condition]:
        """Return an atom, after the conditions that turn its terms into instances of the right classes."""
        conditions = list[Condition]()
        relation, written, columns = self.meaning(atom)
        terms = [
            self._as(scope.term(term, column), column, conditions)
            for term, column in zip(written, columns, strict=True)
        ]
        if relation.kind in ("slot", "attribute", "property"):
            for term, column in zip(terms, columns, strict=True):
                if column is not None:
                    conditions.append(instance_of(column, term))
        return [*conditions, Atom(relation, tuple(terms) or (NOTHING,))]

    def _negation(self, negation: datalog.Negation, body: Literals, scope: Scope) -> Negation:
        inner, place = [negation.atom], negation.atom.place
        shared = [each for each in variables_of(inner) if each in scope.types]
        for each in variables_of(inner):
            if each in shared:
                continue
            if not each.name.startswith("_") or each in variables_of(_others(body, negation)):
                raise unsafe(each.name, "it stands only under `not`", place, ", or write _ for any value")
        return self._none_of(inner, scope, shared, place)

    def _none_of(
        self, body: Literals, scope: Scope, shared: Sequence[datalog.Variable], place: Location
    ) -> Negation:
        atom = self._inner_predicate("not", body, scope, shared=shared, counted=(), place=place)
        return Negation(replace(atom, terms=atom.terms or (NOTHING,)))

    def _count(self, count: datalog.Count, body: Literals, scope: Scope) -> Count | Negation:
        counted, place, bound_before = count.counted, count.place, scope.bound_before(count)
        shared = [
            each
            for each in variables_of(count.body, within_counts=True)
            if each in scope.types and each in bound_before and each not in counted
        ]
        headless = datalog.Rule(datalog.Atom("", (), place), count.body)
        inner = list(without_assignments(headless, bound=[*shared, *counted]).body)
        if not counted:
            return self._none_of(inner, scope, shared, place)
        inner += self._context(body, missing=set(shared) - set(self._types(inner, {})))
        atom = self._inner_predicate("count", inner, scope, shared=shared, counted=counted, place=place)
        return Count(atom, count.operator, scope.number(count.bound, place), count.function)

    def _inner_predicate(
        self,
        word: str,
        body: Literals,
        scope: Scope,
        *,
        shared: Sequence[datalog.Variable],
        counted: Sequence[datalog.Variable],
        place: Location,
    ) -> Atom:
        """Add a predicate for the body of a negation or a count, and return its atom in the rule around it.

        Its arguments are the variables that are `shared` with that rule, and then the `counted` ones.
        """
        relation, variables = predicate(f"{word} {next(self._fresh)}"), (*shared, *counted)
        given = {each: scope.types[each] for each in shared}
        types = self._types(body, given)
        self._add(Meaning(relation, variables, tuple(map(types.get, variables))), body, given, place)
        return Atom(relation, tuple(map(scope.term, shared)))

    def _in_another_state(self, atom: datalog.Atom, scope: Scope) -> list[Condition]:
        """Return the negation of a state as the other states, if the instance is sure to have the attribute.

        So neither holds at a step outside the instance's life.
        """
        relation, terms, _ = self._meaning(atom)
        if relation.kind != "attribute":
            return []
        instance, state = terms
        if instance not in scope.types or not isinstance(state, datalog.Constant):
            return []
        own = scope.term(instance)
        if not own.classes or not own.classes <= relation.classes:
            return []
        if relation.type == "boolean" and state.text == "true":
            return [Atom(relation, (own, Constant("false")))]
        if not self._members.catalog.temporal:
            return []
        other = Variable(f" {next(self._fresh)}", None)
        return [Atom(relation, (own, other)), Comparison("!=", other, Constant(state.text))]

    def _context(self, body: Literals, missing: set[datalog.Variable]) -> list[datalog.Atom]:
        """Return conditions of a rule that give values to the variables which a count in it only compares."""
        atoms, found = [each for each in body if isinstance(each, datalog.Atom)], []
        for atom in sorted(atoms, key=lambda each: self._meaning(each).relation.kind == "predicate"):
            supplied = missing.intersection(atom.terms)
            if not supplied:
                continue
            terms = list(atom.terms)
            for position, term in enumerate(terms):
                if isinstance(term, datalog.Variable) and term not in supplied:
                    terms[position] = datalog.Variable(f"_ c{next(self._fresh)}")
            found.append(replace(atom, terms=tuple(terms)))
            missing = missing - supplied
        return found

    def _comparison(self, written: datalog.Comparison, body: Literals, scope: Scope) -> Comparison:
        operator, place, sides = written.operator, written.place, (written.left, written.right)
        for side in sides:
            if isinstance(side, datalog.Variable) and side not in scope.types:
                raise unsafe(side.name, "it is only compared", place)
        operator = {"==": "=", "\\==": "!="}.get(operator, operator)
        if operator in (*datalog.TERM_ORDER, datalog.HAS_TYPE, datalog.LACKS_TYPE):
            return Comparison(operator, *map(scope.term, sides))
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
        if not conditions:
            return ()
        implied = defaultdict[Term, list[frozenset[str]]](list)
        for atom in (each for each in conditions if isinstance(each, Atom)):
            relation, columns = atom.relation, tuple[Column, ...]()
            if relation.kind == "slot":
                columns = self._members.owners(relation.name)
            elif relation.kind in ("parameter", "names"):
                columns = (relation.classes,)
            for term, column in zip(atom.terms, self._columns.get(relation, columns), strict=False):
                if column is not None:
                    implied[term].append(column)

        def is_needed(each: Condition) -> bool:
            if not isinstance(each, Atom) or each.relation.kind != "class":
                return True
            return not any(classes <= each.relation.classes for classes in implied[each.terms[0]])

        return tuple(filter(is_needed, dict.fromkeys(conditions)))


def _caller_may_bind(variable: datalog.Variable, head: Relation, body: Literals, place: Location) -> bool:
    """Say whether a variable of a head may be left to the caller. One that the body lacks is likely a
    slip."""
    if head.kind != "predicate" or head.name == datalog.GOAL:
        return False
    is_meant = datalog.follows_prolog(place) or variable.name.startswith("_") or " " in head.name
    return is_meant or variable in datalog.occurrences(body)


def _union(one: Column, other: Column) -> Column:
    """Text gives way to instances, here and in `_intersection`, since it may name one."""
    if one is None or other is None:
        return other if one is None else one
    return one | other


def _intersection(one: Column, other: Column) -> Column:
    if one is None or other is None:
        return other if one is None else one
    return one & other


def _others(body: Literals, literal: datalog.Literal) -> list[datalog.Literal]:
    return [each for each in body if each is not literal]
