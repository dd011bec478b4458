"""Where `X = term` is all that gives a variable its value, the term takes the variable's place."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from prmkb.rules.datalog import Atom, Comparison, Constant, Count, Literal, Negation, Rule, Term, variables_of

Substitution = Mapping[Term, Term]


def without_assignments(rule: Rule, bound: Iterable[Term] = ()) -> Rule:
    """Carry out the assignments of a rule. The `bound` variables have their values from outside it."""
    known = {*bound, *variables_of([each for each in rule.body if isinstance(each, Atom)])}
    known |= {each.bound for each in rule.body if isinstance(each, Count) and each.operator == "="}
    for literal in rule.body:
        if not isinstance(literal, Comparison) or literal.operator != "=":
            continue
        for target, term in ((literal.left, literal.right), (literal.right, literal.left)):
            if _has_value(term, known) and not _has_value(target, known):
                substitution = {target: term}
                body = _in_body([each for each in rule.body if each is not literal], substitution)
                return without_assignments(Rule(_in_atom(rule.head, substitution), body), bound)
    return rule


def _has_value(term: Term, known: set[Term]) -> bool:
    return isinstance(term, Constant) or term in known


def _in_atom(atom: Atom, substitution: Substitution) -> Atom:
    return replace(atom, terms=tuple(substitution.get(term, term) for term in atom.terms))


def _in_body(body: Sequence[Literal], substitution: Substitution) -> tuple[Literal, ...]:
    return tuple(_in_literal(literal, substitution) for literal in body)


def _in_literal(literal: Literal, substitution: Substitution) -> Literal:
    match literal:
        case Atom():
            return _in_atom(literal, substitution)
        case Negation(atom):
            return Negation(_in_atom(atom, substitution))
        case Comparison(left=left, right=right):
            return replace(literal, left=substitution.get(left, left), right=substitution.get(right, right))
    uncounted = {old: new for old, new in substitution.items() if old not in literal.counted}
    bound = substitution.get(literal.bound, literal.bound)
    return replace(literal, body=_in_body(literal.body, uncounted), bound=bound)
