r"""The many ground rules and facts of a generated file, as a few rules with many rows.

Each rule costs a SELECT, and a fact only a row. So rules that differ only in their constants become one:

    p(a) :- q(b), \+ r(c).      become      like(a, b, c).  like(d, e, f).
    p(d) :- q(e), \+ r(f).                  p(X) :- like(X, Y, Z), q(Y), \+ r(Z).

Longer bodies are first cut into pairs of conditions, so that rules of any length are alike. Then the facts of
a predicate become the rows of one. All this needs constants that are only text, and name no instances.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count

from prmkb.rules.reading.datalog import (
    CHOICE,
    GOAL,
    REQUEST,
    Atom,
    Constant,
    Literal,
    Negation,
    Rule,
    Signature,
    Variable,
    flattened,
    follows_prolog,
    has_decimals,
    variables_of,
)

LEAST_RULES, LEAST_GAIN = 20, 2
"""A predicate's ground rules are folded if there are so many, and they become so many times fewer."""


def with_facts_folded(rules: Sequence[Rule]) -> list[Rule]:
    """Return rules in which the first fact of each predicate stands for the later ones."""
    found = list[Rule]()
    further: dict[Signature, list[tuple[str, ...]]] = {}
    first: dict[Signature, int] = {}
    for rule in rules:
        signature, texts = rule.head.signature, _plain_constants(rule)
        if texts and signature in first:
            further[signature].append(texts)
            continue
        if texts:
            first[signature], further[signature] = len(found), []
        found.append(rule)
    for signature, position in first.items():
        found[position] = replace(found[position], further_facts=tuple(further[signature]))
    return found


def _plain_constants(rule: Rule) -> tuple[str, ...]:
    """Return the constants of a fact, if they are printable ASCII. Other text has several spellings."""
    if rule.body:
        return ()
    texts = tuple(term.text for term in rule.head.terms if isinstance(term, Constant))
    joined = "".join(texts)
    return texts if joined.isascii() and joined.isprintable() else ()


def with_rules_folded(rules: Sequence[Rule]) -> list[Rule]:
    """Return rules that derive the same atoms in the same ways."""
    ground = defaultdict[Signature, list[Rule]](list)
    for rule in filter(_is_ground, rules):
        ground[rule.head.signature].append(rule)
    replacements: dict[Signature, list[Rule]] = {}
    for (name, arity), own in ground.items():
        shapes = defaultdict[object, list[Rule]](list)
        for rule in _in_pairs(own, f"start of a rule for {name}/{arity}"):
            shapes[_shape(rule)].append(rule)
        if len(own) >= LEAST_RULES and len(shapes) * LEAST_GAIN < len(own):
            replacements[name, arity] = [
                rule
                for number, alike in enumerate(shapes.values())
                for rule in _as_facts(alike, f"constants {number} of the rules for {name}/{arity}")
            ]
    found = list[Rule]()
    for rule in rules:
        if rule.body and rule.head.signature in replacements and _is_ground(rule):
            found += replacements[rule.head.signature]
            replacements[rule.head.signature] = []
        else:
            found.append(rule)
    return found


def _is_ground(rule: Rule) -> bool:
    """Say whether a plain rule has only atoms and their negations, and constants that a fact can hold."""
    if not rule.body or rule.outcome or rule.head.name.startswith((CHOICE, REQUEST, GOAL)):
        return False
    if not all(isinstance(each, Atom | Negation) for each in rule.body):
        return False
    terms = [term for atom in _atoms(rule) for term in atom.terms]
    in_prolog = follows_prolog(rule.head.place)
    # In Datalog, 0.5 in a condition also matches 0.50, and a variable that holds 0.5 does not.
    return all(isinstance(each, Constant) and (in_prolog or not has_decimals(each.text)) for each in terms)


def _in_pairs(rules: Sequence[Rule], name: str) -> Iterator[Rule]:
    """Yield rules of at most two conditions. An atom of the predicate `name` stands for the earlier ones."""
    numbers = count()
    for rule in rules:
        body = rule.body
        while len(body) > 2:
            start = Atom(name, (Constant(str(next(numbers))),), rule.head.place)
            yield Rule(start, body[:2])
            body = (start, *body[2:])
        yield Rule(rule.head, body)


def _atoms(rule: Rule) -> list[Atom]:
    return [each for each in flattened([rule.head, *rule.body]) if isinstance(each, Atom)]


def _shape(rule: Rule) -> object:
    """Return all of a rule but its constants and its line."""
    return rule.head.place.path, tuple(atom.signature for atom in _atoms(rule)), tuple(map(type, rule.body))


def _as_facts(alike: Sequence[Rule], name: str) -> Iterator[Rule]:
    """Yield one rule for some of one shape, and a fact of the predicate `name` with the constants of each."""
    first, numbers = alike[0], count()

    def general(atom: Atom) -> Atom:
        return replace(atom, terms=tuple(Variable(f"_ constant {next(numbers)}") for _ in atom.terms))

    def condition(literal: Literal) -> Literal:
        assert isinstance(literal, Atom | Negation)
        return general(literal) if isinstance(literal, Atom) else Negation(general(literal.atom))

    head, body = general(first.head), tuple(map(condition, first.body))
    row = Atom(name, tuple(variables_of([head, *body])), head.place)
    yield Rule(head, (row, *body))
    for rule in alike:
        constants = tuple(chain.from_iterable(atom.terms for atom in _atoms(rule)))
        yield Rule(Atom(name, constants, rule.head.place), ())
