"""Rewriting a program so that it has the same answers for less work."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from prmkb.rules.program.resolved import (
    Atom,
    Comparison,
    Condition,
    Constant,
    Count,
    Named,
    Negation,
    Relation,
    Rule,
    Variable,
    operands_of,
    predicate,
    results_of,
    variables_in,
)
from prmkb.rules.program.strata import Program, reached
from prmkb.rules.reading.datalog import unsafe


class _Call(NamedTuple):
    """A predicate, and the positions of the arguments whose values its caller knows."""

    name: Relation
    known: tuple[int, ...] = ()


class _CallSite(NamedTuple):
    """An atom that makes a call, and the atoms `before` it, which give the known arguments their values."""

    call: _Call
    atom: Atom
    before: tuple[Condition, ...]


def linearised(program: Program) -> Program:
    """Where a closure joins two paths, p(X, Z) :- p(X, Y), p(Y, Z), let it add one step to a path instead.

    If it is symmetric too, p(X, Y) :- p(Y, X), the steps are turned round and not the paths.
    """
    return Program(rule for name in program.rules for rule in _linearised(program, name))


def _linearised(program: Program, name: Relation) -> list[Rule]:
    """Return the new rules of one predicate, with those of the predicates for its steps."""
    own = program.rules[name]
    joining, turning = list(filter(_joins_paths, own)), list(filter(_turns_round, own))
    if len(joining) != 1:
        return own
    steps = [rule for rule in own if rule not in joining and rule not in turning]
    read = [each for rule in steps for atom, _ in rule.reads() for each in program.deriving(atom)]
    if not steps or name in reached(program.needs, read):
        return own

    (closure,), rules = joining, list[Rule]()
    step = written_step = predicate(f"step of {name.name}")
    if turning:
        step, ends = predicate(f"step either way of {name.name}"), turning[0].head.terms
        for terms in (ends, ends[::-1]):
            rules.append(Rule(Atom(step, ends), (Atom(written_step, terms),), closure.place))
    rules += [replace(rule, head=replace(rule.head, relation=written_step)) for rule in steps]
    rules.append(replace(closure, body=(Atom(step, closure.head.terms),)))
    first, second = sorted(closure.atoms, key=lambda atom: atom.terms[0] != closure.head.terms[0])
    comparisons = [each for each in closure.body if isinstance(each, Comparison)]
    rules.append(replace(closure, body=(first, replace(second, relation=step), *comparisons)))
    return rules


def _joins_paths(rule: Rule) -> bool:
    """Say whether a rule is p(X, Z) :- p(X, Y), p(Y, Z). It may also say that X and Z differ."""
    head, atoms = rule.head, rule.atoms
    if not _has_two_variables(head) or [atom.relation for atom in atoms] != [head.relation] * 2:
        return False
    start, end = head.terms
    allowed = [*atoms, Comparison("!=", start, end), Comparison("!=", end, start)]
    if any(condition not in allowed for condition in rule.body):
        return False
    paths = {atom.terms for atom in atoms}
    return any(paths == {(start, middle), (middle, end)} for middle in variables_in(*atoms) - {start, end})


def _turns_round(rule: Rule) -> bool:
    """Say whether a rule is p(X, Y) :- p(Y, X)."""
    head = rule.head
    return _has_two_variables(head) and rule.body == (replace(head, terms=head.terms[::-1]),)


def _has_two_variables(atom: Atom) -> bool:
    return len(atom.terms) == len(variables_in(atom)) == 2


def on_demand(program: Program, wanted: list[Relation]) -> Program:
    """Restrict each predicate to the atoms that the `wanted` ones can use: the magic sets of Bancilhon,
    Maier, Sagiv and Ullman (1986).

    A *demand* holds the values with which a predicate is called, and guards its rules. We keep one relation
    for all the ways to call a predicate. One that is called with no value is computed whole, and so is one
    whose demand would depend on its own negation or count, unless it needs those values.
    """
    whole = set(wanted)
    while True:
        rules, unrestricted = _Demands(program, whole).rules(wanted)
        rewritten = Program(rules)
        if unrestricted <= whole:
            on_cycles = [name for _, name in rewritten.unstratified(rewritten.calls, any_count=True)]
            unrestricted = reached(
                program.calls, set(on_cycles) - program.awaiting_values - rewritten.demands
            )
        if unrestricted <= whole:
            return rewritten
        whole |= unrestricted


class _Demands:
    def __init__(self, program: Program, whole: set[Relation]) -> None:
        self._program, self._whole = program, whole
        self._with_bodies = {rule.derives for rule in program if rule.body}

    def rules(self, wanted: list[Relation]) -> tuple[list[Rule], set[Relation]]:
        """Return the guarded rules with those of their demands, and the predicates called with no value."""
        calls = [_Call(name) for name in dict.fromkeys(wanted)]
        seen, rules = set(calls), list[Rule]()
        for call in calls:  # the list grows meanwhile
            for rule in self._program.rules[call.name]:
                if not rule.body:
                    rules.append(rule)
                    continue
                if lacking := rule.lacking(call.known):
                    raise unsafe(lacking[0].name, "no condition gives it a value", rule.place)
                guard = [_demand(call, rule.head)] if call.known else []
                rules.append(replace(rule, body=(*guard, *rule.body)))
                is_in_order = any(atom.relation in self._program.awaiting_values for atom, _ in rule.reads())
                for site in (self._calls_in_order if is_in_order else self._call_sites)(rule, guard):
                    demand = _demand(site.call, site.atom)
                    if site.call.known and demand not in site.before:
                        rules.append(Rule(demand, site.before, rule.place, role="demand"))
                    if site.call not in seen:
                        seen.add(site.call)
                        calls.append(site.call)
        return list(dict.fromkeys(rules)), {call.name for call in calls if not call.known}

    def _call_sites(self, rule: Rule, guard: list[Atom]) -> Iterator[_CallSite]:
        """Yield the calls of a rule. Values pass from atom to atom, through stored relations first."""
        before, waiting = list(guard), [atom for atom in rule.atoms if atom.relation.kind != "attribute"]
        while ready := [atom for atom in waiting if _known(atom, before) or self._is_listed(atom.relation)]:
            atom = min(ready, key=lambda each: (each.relation.kind == "predicate", not _known(each, before)))
            waiting.remove(atom)
            if atom.relation.kind == "predicate":
                yield self._call_site(atom, before)
            before.append(atom)
        for atom, is_negated in rule.reads():
            if atom.relation.kind == "predicate" and (is_negated or atom in waiting):
                yield self._call_site(atom, before)

    def _calls_in_order(self, rule: Rule, guard: list[Atom]) -> Iterator[_CallSite]:
        """Yield the calls of a rule whose callees need values. Those pass from left to right, and through
        each test as soon as it can be tried, since a test such as T > 0 is what ends a recursion."""
        before: list[Condition] = list(guard)
        waiting = sorted(
            rule.body, key=lambda each: isinstance(each, Atom) and self._is_called(each.relation)
        )
        while waiting:
            bound = set[Variable]().union(*map(results_of, before))
            condition = next(each for each in waiting if operands_of(each) <= bound)
            waiting.remove(condition)
            atom = condition.atom if isinstance(condition, Negation | Count) else condition
            if isinstance(atom, Atom) and atom.relation.kind == "predicate":
                yield self._call_site(atom, before)
            if self._narrows(condition, bound):
                before.append(condition)

    def _is_called(self, relation: Relation) -> bool:
        return relation.kind == "predicate" and not self._is_listed(relation)

    def _narrows(self, condition: Condition, bound: set[Variable]) -> bool:
        """Say whether a condition gives values, or rules some out in every world."""
        if isinstance(condition, Negation | Count):
            return (
                condition.atom.relation not in self._program.uncertain or not results_of(condition) <= bound
            )
        return True

    def _call_site(self, atom: Atom, before: Sequence[Condition]) -> _CallSite:
        is_whole = atom.relation in self._whole or self._is_listed(atom.relation)
        return _CallSite(_Call(atom.relation, () if is_whole else _known(atom, before)), atom, tuple(before))

    def _is_listed(self, relation: Relation) -> bool:
        """Say whether the user gave a relation's rows one by one, so that they are likely to be few."""
        if relation.kind == "predicate":
            return relation not in self._with_bodies
        return relation.kind == "table"


def _known(atom: Atom, before: Sequence[Condition]) -> tuple[int, ...]:
    """Return the positions at which an atom has a constant, or a variable of the atoms `before` it."""
    bound = set[Variable]().union(*map(results_of, before))
    return tuple(k for k, term in enumerate(atom.terms) if isinstance(term, Constant) or term in bound)


def _demand(call: _Call, atom: Atom) -> Atom:
    """Return the atom which says that a predicate is called with the known terms of `atom`."""
    positions = " ".join(map(str, call.known))
    terms = [atom.terms[position] for position in call.known]
    for k, term in enumerate(terms):
        if isinstance(term, Named):
            terms[k] = Variable(f" any {k}", term.classes)
    return Atom(predicate(f"{_demand_prefix(call.name)}{positions}"), tuple(terms))


def _demand_prefix(name: Relation) -> str:
    return f"demand for {name.name} {' '.join(sorted(name.classes))} at "


def is_whole(program: Program, name: Relation) -> bool:
    """Say whether a program that `on_demand` has rewritten finds all the atoms of a predicate."""
    prefix = _demand_prefix(name)
    return name in program.rules and not any(each.name.startswith(prefix) for each in program.demands)
