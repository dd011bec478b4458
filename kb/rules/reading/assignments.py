"""Where `X = term` is all that gives a variable its value, the term takes the variable's place."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from prmkb.rules.reading.datalog import (
    Arithmetic,
    Atom,
    Body,
    Comparison,
    Constant,
    Count,
    Literal,
    Negation,
    Operation,
    Rule,
    Term,
    follows_prolog,
    truth,
    variables_of,
)

Substitution = Mapping[Term, Term]


def without_assignments(rule: Rule, bound: Iterable[Term] = ()) -> Rule:
    """Carry out the assignments of a rule. The `bound` variables have their values from outside it."""
    if not rule.body:
        return rule
    known = {*bound, *variables_of([each for each in rule.body if isinstance(each, Atom)])}
    known |= {each.bound for each in rule.body if isinstance(each, Count) and each.operator == "="}
    known |= {each.result for each in rule.body if isinstance(each, Arithmetic)}
    if follows_prolog(rule.head.place):  # there `=` unifies, and so may give a value to an earlier call
        known = set(bound)
    for literal in rule.body:
        if not isinstance(literal, Comparison) or literal.operator != "=":
            continue
        for target, term in ((literal.left, literal.right), (literal.right, literal.left)):
            if not isinstance(target, Constant) and target not in known:
                substitution: Substitution = {target: term}
                body = _in_body([each for each in rule.body if each is not literal], substitution)
                head = _in_atom(rule.head, substitution)
                return without_assignments(
                    replace(rule, head=head, body=body or (truth(True, literal.place),)), bound
                )
    return rule


def substituted(literal: Literal, substitution: Substitution) -> Literal:
    match literal:
        case Atom():
            return _in_atom(literal, substitution)
        case Negation(atom):
            return Negation(_in_atom(atom, substitution))
        case Comparison(left=left, right=right):
            return replace(literal, left=substitution.get(left, left), right=substitution.get(right, right))
        case Arithmetic(result, operation, place):
            return Arithmetic(substitution.get(result, result), _in_operation(operation, substitution), place)
    uncounted = {old: new for old, new in substitution.items() if old not in literal.counted}
    bound = substitution.get(literal.bound, literal.bound)
    return replace(literal, body=_in_body(literal.body, uncounted), bound=bound)


def _in_atom(atom: Atom, substitution: Substitution) -> Atom:
    return replace(atom, terms=tuple(substitution.get(term, term) for term in atom.terms))


def _in_body(body: Sequence[Literal], substitution: Substitution) -> Body:
    return tuple(substituted(literal, substitution) for literal in body)


def _in_operation(operation: Operation, substitution: Substitution) -> Operation:
    operands = (
        _in_operation(each, substitution) if isinstance(each, Operation) else substitution.get(each, each)
        for each in operation.operands
    )
    return Operation(operation.operator, tuple(operands))
