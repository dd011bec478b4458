"""Calls that leave an argument open, which Prolog answers without giving it a value.

    p(X, Y) :- a(X).      q(X) :- p(X, _).

No table can hold p, which is true of any Y. But q asks only for p'(X) = ∃Y p(X, Y), and the rules of p' are
those of p without that argument.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from prmkb.rules.datalog import (
    Atom,
    Body,
    Count,
    Literal,
    Negation,
    Rule,
    Term,
    Variable,
    follows_prolog,
    occurrences,
)

Signature = tuple[str, int]


def with_open_calls(rules: Sequence[Rule], choice: str) -> list[Rule]:
    """Return the rules, in which each such call of a ProbLog file reads a predicate of its own.

    `choice` starts the names of the predicates whose rows are choices.
    """
    return _Projection(rules, choice).rules


class _Projection:
    def __init__(self, rules: Sequence[Rule], choice: str) -> None:
        self._choice = choice
        self._rules_of = defaultdict[Signature, list[Rule]](list)
        self._open = _open_positions([each for each in rules if _is_rule_of_prolog(each)])
        self._added = set[str]()
        self.rules = list(rules)
        if not self._open:
            return
        for rule in rules:
            self._rules_of[_signature(rule.head)].append(rule)
        for number, rule in enumerate(self.rules):  # the list grows, and the added rules are rewritten too
            if _is_rule_of_prolog(rule):
                self.rules[number] = replace(rule, body=self._body(rule.body, _single_variables(rule)))

    def _body(self, body: Body, single: set[Term]) -> Body:
        return tuple(self._literal(each, single) for each in body)

    def _literal(self, literal: Literal, single: set[Term]) -> Literal:
        match literal:
            case Atom():
                return self._call(literal, single)
            case Negation(atom):
                return Negation(self._call(atom, single))
            case Count():
                return replace(literal, body=self._body(literal.body, single))
        return literal

    def _call(self, atom: Atom, single: set[Term]) -> Atom:
        rules = self._rules_of[_signature(atom)]
        dropped = [
            k for k, term in enumerate(atom.terms) if term in single and _argument(atom, k) in self._open
        ]
        # A rule that tests the argument needs its value, and a choice is made for each value.
        if (
            not dropped
            or atom.name.startswith(self._choice)
            or any(each.inputs & {*dropped} for each in rules)
        ):
            return atom
        kept = [k for k in range(len(atom.terms)) if k not in dropped]
        name = f"{atom.name} of {len(atom.terms)} without {' '.join(map(str, dropped))}"

        def projected(whole: Atom) -> Atom:
            return replace(whole, name=name, terms=tuple(whole.terms[k] for k in kept))

        if name not in self._added:
            self._added.add(name)
            self.rules += [
                replace(each, head=projected(each.head), inputs=frozenset(map(kept.index, each.inputs)))
                for each in rules
            ]
        return projected(atom)


def _open_positions(rules: Sequence[Rule]) -> set[tuple[Signature, int]]:
    """Return the arguments that some rule may leave without a value."""
    found = set[tuple[Signature, int]]()
    while True:
        before = len(found)
        for rule in rules:
            valued = set[Term](occurrences([each for each in rule.body if not isinstance(each, Atom)]))
            for atom in (each for each in rule.body if isinstance(each, Atom)):
                valued |= {term for k, term in enumerate(atom.terms) if _argument(atom, k) not in found}
            for k, term in enumerate(rule.head.terms):
                if isinstance(term, Variable) and term not in valued:
                    found.add(_argument(rule.head, k))
        if len(found) == before:
            return found


def _single_variables(rule: Rule) -> set[Term]:
    return {each for each, times in Counter(occurrences([rule.head, *rule.body])).items() if times == 1}


def _is_rule_of_prolog(rule: Rule) -> bool:
    return bool(rule.body) and follows_prolog(rule.head.place)


def _argument(atom: Atom, position: int) -> tuple[Signature, int]:
    return _signature(atom), position


def _signature(atom: Atom) -> Signature:
    return atom.name, len(atom.terms)
