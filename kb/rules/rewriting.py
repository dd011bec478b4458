"""Rewriting a program so that it has the same answers for less work."""

from collections.abc import Iterator
from dataclasses import replace

from prmkb.rules.resolved import (
    Atom,
    Comparison,
    Constant,
    Named,
    Relation,
    Rule,
    Variable,
    predicate,
    variables_in,
)
from prmkb.rules.strata import Program, reached

Call = tuple[Relation, tuple[int, ...]]
"""A predicate, and the arguments whose values its caller knows."""


def linearised(program: Program) -> Program:
    """Where a closure joins two paths, p(X, Z) :- p(X, Y), p(Y, Z), let it add one step to a path instead.

    If it is symmetric too, p(X, Y) :- p(Y, X), the steps are turned round and not the paths.
    """
    rules = list[Rule]()
    for name, own in program.rules.items():
        joining, turning = list(filter(_joins_paths, own)), list(filter(_turns_round, own))
        steps = [rule for rule in own if rule not in (*joining, *turning)]
        read = [each for rule in steps for atom, _ in rule.reads() for each in program.deriving(atom)]
        if len(joining) != 1 or not steps or name in reached(program.needs, read):
            rules += own
            continue
        (rule,), step = joining, predicate(f"step of {name.name}")
        first, second = sorted(rule.atoms, key=lambda atom: atom.terms[0] != rule.head.terms[0])
        compared = [each for each in rule.body if isinstance(each, Comparison)]
        if turning:
            both = predicate(f"step either way of {name.name}")
            for terms in (turning[0].head.terms, turning[0].atoms[0].terms):
                rules.append(Rule(Atom(both, turning[0].head.terms), (Atom(step, terms),), rule.place))
        else:
            both = step
        rules += [replace(each, head=replace(each.head, relation=step)) for each in steps]
        rules.append(replace(rule, body=(Atom(both, rule.head.terms),)))
        rules.append(replace(rule, body=(first, replace(second, relation=both), *compared)))
    return Program(rules)


def _joins_paths(rule: Rule) -> bool:
    """The rule may also say that the two ends differ."""
    head, atoms = rule.head, rule.atoms
    if len(head.terms) != 2 or [atom.relation for atom in atoms] != [head.relation] * 2:
        return False
    allowed = [*atoms, Comparison("!=", *head.terms), Comparison("!=", *head.terms[::-1])]
    middle = variables_in(*atoms) - variables_in(head)
    return (
        len(variables_in(head)) == 2
        and all(each in allowed for each in rule.body)
        and any(
            {atom.terms for atom in atoms} == {(head.terms[0], each), (each, head.terms[1])}
            for each in middle
        )
    )


def _turns_round(rule: Rule) -> bool:
    head = rule.head
    return len(head.terms) == len(variables_in(head)) == 2 and rule.body == (
        replace(head, terms=head.terms[::-1]),
    )


def on_demand(program: Program, wanted: list[Relation]) -> Program:
    """Restrict each predicate to the atoms that the `wanted` ones can use: the magic sets of Bancilhon,
    Maier, Sagiv and Ullman (1986).

    A *demand* holds the values with which a predicate is called, and guards its rules. We keep one relation
    for all the ways to call a predicate. One that is called with no value is computed whole, and so is one
    whose demand would depend on its own negation or count.
    """
    whole = set(wanted)
    while True:
        rules, unrestricted = _Demands(program, whole).rules(wanted)
        rewritten = Program(rules)
        if unrestricted <= whole:
            unrestricted = reached(
                program.calls, (name for _, name in rewritten.unstratified(rewritten.calls))
            )
        if unrestricted <= whole:
            return rewritten
        whole |= unrestricted


class _Demands:
    def __init__(self, program: Program, whole: set[Relation]) -> None:
        self._program, self._whole = program, whole

    def rules(self, wanted: list[Relation]) -> tuple[list[Rule], set[Relation]]:
        """Return the guarded rules with those of their demands, and the predicates called with no value."""
        calls: dict[Call, None] = dict.fromkeys((name, ()) for name in wanted)
        pending, rules = list(calls), dict[Rule, None]()
        for name, known in pending:
            for rule in self._program.rules[name]:
                guard = [_demand((name, known), rule.head)] if known and rule.body else []
                rules[replace(rule, body=(*guard, *rule.body))] = None
                for call, atom, before in self._calls(rule, guard):
                    if call[1] and (demand := _demand(call, atom)) not in before:
                        rules[Rule(demand, tuple(before), rule.place)] = None
                    if call not in calls:
                        calls[call] = None
                        pending.append(call)
        return list(rules), {name for name, known in calls if not known}

    def _calls(self, rule: Rule, guard: list[Atom]) -> Iterator[tuple[Call, Atom, list[Atom]]]:
        """Yield each call that a rule makes, with the atoms that give its known arguments their values."""
        before, left = list(guard), [atom for atom in rule.atoms if atom.relation.kind != "attribute"]

        def known(atom: Atom) -> tuple[int, ...]:
            bound = variables_in(*before)
            return tuple(
                k for k, term in enumerate(atom.terms) if isinstance(term, Constant) or term in bound
            )

        def call(atom: Atom) -> tuple[Call, Atom, list[Atom]]:
            is_whole = atom.relation in self._whole or self._is_listed(atom.relation)
            return (atom.relation, () if is_whole else known(atom)), atom, list(before)

        while ready := [atom for atom in left if known(atom) or self._is_listed(atom.relation)]:
            left.remove(
                atom := min(ready, key=lambda each: (each.relation.kind == "predicate", not known(each)))
            )
            if atom.relation.kind == "predicate":
                yield call(atom)
            before.append(atom)
        for atom, negated in rule.reads():
            if atom.relation.kind == "predicate" and (negated or atom in left):
                yield call(atom)

    def _is_listed(self, relation: Relation) -> bool:
        """Say whether the user gave its rows one by one, so that they are likely to be few."""
        rules = self._program.rules.get(relation, []) if relation.kind == "predicate" else None
        return relation.kind == "table" or (rules is not None and not any(rule.body for rule in rules))


def _demand(call: Call, atom: Atom) -> Atom:
    name, known = call
    terms = [atom.terms[k] for k in known]
    return Atom(
        predicate(f"demand for {name.name} {' '.join(sorted(name.classes))} at {' '.join(map(str, known))}"),
        tuple(Variable(f" any {k}", t.classes) if isinstance(t, Named) else t for k, t in enumerate(terms)),
    )
