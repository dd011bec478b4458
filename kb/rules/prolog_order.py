"""Prolog tries conditions from left to right, and Datalog takes them all at once.

The two agree if each variable has its value by the time that a test or a negation meets it. So a variable
that has none there must get it from the caller, or is the negation's own; and otherwise the rule is refused.
"""

from dataclasses import replace

from prmkb.errors import PrmkbError
from prmkb.rules.assignments import substituted
from prmkb.rules.datalog import (
    Arithmetic,
    Atom,
    Body,
    Comparison,
    Constant,
    Count,
    Literal,
    Negation,
    Rule,
    Term,
    Variable,
    variables_of,
)


def in_prolog_order(rule: Rule) -> Rule:
    """Return a rule that means in Datalog what this one does in Prolog."""
    reading = _Reading(rule.head)
    body = reading.body(rule.body, set(), set())
    return replace(rule, body=body, inputs=frozenset(map(rule.head.terms.index, reading.inputs)))


class _Reading:
    def __init__(self, head: Atom) -> None:
        self._head = head
        self.inputs: set[Variable] = set()
        """The variables of the head that are tested before a condition gives them a value."""

    def body(self, body: Body, bound: set[Term], met: set[Term]) -> Body:
        """The variables that are `met` already may be made equal to others, and yet not be `bound`."""
        bound, met, literals = set(bound), set(met), list[Literal]()
        for number, literal in enumerate(body):
            match literal:
                case Negation() | Count(counted=()):
                    literal = self._negation(literal, number, bound, met)
                case Comparison(operator="="):
                    sides = (literal.left, literal.right)
                    if any(isinstance(each, Constant) or each in bound for each in sides):
                        bound.update(sides)
                case Comparison(operator="==" | "!="):
                    self._require(variables_of([literal]), bound)
                case Atom() | Arithmetic() | Count():
                    bound.update(variables_of([literal]))
            met.update(variables_of([literal]))
            literals.append(literal)
        return tuple(literals)

    def _negation(self, negation: Negation | Count, number: int, bound: set[Term], met: set[Term]) -> Literal:
        variables = variables_of([negation], within_counts=True)
        own = [each for each in variables if each not in met and each not in self._head.terms]
        self._require([each for each in variables if each not in own], bound)
        if isinstance(negation, Count):
            negation = replace(negation, body=self.body(negation.body, bound, met))
        return substituted(negation, {each: Variable(f"_{each.name} {number}") for each in own})

    def _require(self, variables: list[Variable], bound: set[Term]) -> None:
        for variable in (each for each in variables if each not in bound):
            if variable not in self._head.terms:
                message = f"{variable.name.partition(' ')[0]} is tested before it has a value"
                raise PrmkbError(message, self._head.place, "put the condition that gives it one first.")
            self.inputs.add(variable)
            bound.add(variable)
