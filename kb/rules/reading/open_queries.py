"""A query with variables whose predicate tests an argument before that has a value.

Its answers may be other than those of the ground calls. With the rules

    f(X) :- X == a.      f(X) :- p(X), f(X).

`f(a)` is certain, but `query(f(_))` finds it only where p(a) holds. A name has one probability, so the atoms
of f then stand for the query's answers, and the predicate that the rules call gets another name.
"""

from collections.abc import Sequence
from dataclasses import replace

from prmkb.rules.reading.datalog import (
    ANSWERS,
    REQUEST,
    Atom,
    Body,
    Count,
    Literal,
    Negation,
    Rule,
    Signature,
    Variable,
    flattened,
    follows_prolog,
)


def has_one_reader(rules: Sequence[Rule], subject: Signature) -> bool:
    """Say whether a predicate's atoms are read by one request without conditions, and by no other request,
    goal or rule of another language."""
    readers = [
        rule
        for rule in rules
        if rule.head.name.startswith(REQUEST) or not follows_prolog(rule.head.place)
        if any(isinstance(each, Atom) and each.signature == subject for each in flattened(rule.body))
    ]
    return len(readers) == 1 and len(readers[0].body) == 1


def answering(rules: Sequence[Rule], subject: Signature) -> list[Rule]:
    """Return rules in which the atoms of a predicate are the answers of the one request that reads it."""
    name, arity = subject
    called, answers = f"{name}/{arity} as it is called", f"{ANSWERS}{name}/{arity}"

    def atom(old: Atom) -> Atom:
        return replace(old, name=called) if old.signature == subject else old

    def literal(old: Literal) -> Literal:
        match old:
            case Atom():
                return atom(old)
            case Negation():
                return Negation(atom(old.atom))
            case Count():
                return replace(old, body=body(old.body))
        return old

    def body(old: Body) -> Body:
        return tuple(map(literal, old))

    found, terms = list[Rule](), tuple(Variable(f"_ argument {k}") for k in range(arity))
    for rule in rules:
        asked = rule.body[0] if rule.body and rule.head.name.startswith(REQUEST) else None
        if isinstance(asked, Atom) and asked.signature == subject:
            general = replace(asked, terms=terms)
            found.append(Rule(replace(asked, name=answers), body(rule.body)))
            found += [Rule(general, (replace(general, name=answers),)), rule]
        else:
            found.append(replace(rule, head=atom(rule.head), body=body(rule.body)))
    return found
