"""What Prolog's tests and arithmetic do to a proof. Each function gives the proof after one condition."""

from dataclasses import replace

from prmkb.errors import Location, PrmkbError
from prmkb.rules.reading.datalog import (
    HAS_TYPE,
    Arithmetic,
    Atom,
    Comparison,
    Constant,
    Operation,
    Term,
    operands_of,
)
from prmkb.rules.reading.proofs import Proof, Reading

_ANY_VALUE = ("integer", "float", "string", "atom")
_TYPES_THAT_PASS = {
    "var": ("open",),
    "simple": ("open", *_ANY_VALUE),
    **dict.fromkeys(("nonvar", "ground"), _ANY_VALUE),
    **dict.fromkeys(("atom", "callable"), ("atom",)),
    "atomic": ("integer", "float", "atom"),
    "number": ("integer", "float"),
    "integer": ("integer",),
    "float": ("float",),
    **dict.fromkeys(("compound", "rational", "is_list"), ()),
}
BUILT_IN = {("succ", 2), ("plus", 3), *((name, 1) for name in _TYPES_THAT_PASS)}
"""The names and numbers of arguments of the built-in predicates that are read."""


def after_built_in(proof: Proof, atom: Atom) -> Proof:
    if atom.name in _TYPES_THAT_PASS:
        return _after_type_test(proof, atom)
    first, second, total = (
        atom.terms if atom.name == "plus" else (atom.terms[0], Constant("1"), atom.terms[1])
    )
    if not (unknown := proof.open_among([first, second])):
        return after_arithmetic(proof, Arithmetic(total, Operation("+", (first, second)), atom.place))
    known = second if unknown[0] == first else first
    difference = Arithmetic(unknown[0], Operation("-", (total, known)), atom.place)
    return after_arithmetic(proof.needing(Reading.OWN_RULES, unknown), difference)


def after_arithmetic(proof: Proof, arithmetic: Arithmetic) -> Proof:
    _require_values(proof, operands_of(arithmetic.operation), arithmetic.place)
    return proof.adding(arithmetic, valuing=[arithmetic.result])


def after_comparison(proof: Proof, comparison: Comparison) -> Proof:
    operator, sides = comparison.operator, [comparison.left, comparison.right]
    if operator == "=":
        return proof.unifying(comparison.left, comparison.right, comparison.place)
    if operator not in ("==", "\\==", "!="):
        _require_values(proof, sides, comparison.place)
        return proof.adding(comparison)
    if comparison.left == comparison.right:
        return proof if operator == "==" else proof.failed()
    if not proof.open_among(sides):
        return proof.adding(comparison if operator == "==" else replace(comparison, operator="!="))
    # An open variable is identical to nothing else, and unifies with anything.
    return _tested_while_open(proof, sides, holds=operator == "\\==")


def _after_type_test(proof: Proof, test: Atom) -> Proof:
    passing = _TYPES_THAT_PASS[test.name]
    if proof.open_among(test.terms):
        return _tested_while_open(proof, list(test.terms), holds="open" in passing)
    if not (types := [each for each in passing if each in _ANY_VALUE]):
        return proof.failed()
    return proof.adding(Comparison(HAS_TYPE, test.terms[0], Constant(" ".join(types)), test.place))


def _tested_while_open(proof: Proof, terms: list[Term], holds: bool) -> Proof:
    proof = proof.needing(Reading.OWN_MEANING, terms)
    return proof if holds else proof.failed()


def _require_values(proof: Proof, terms: list[Term], place: Location) -> None:
    if lacking := proof.open_among(terms):
        message = f"{lacking[0].name.partition(' ')[0]} is used before it has a value"
        raise PrmkbError(
            message, place, "put the condition that gives it one first, or give it in the query."
        )
