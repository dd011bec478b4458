"""One way through the conditions of a rule, from left to right, as Prolog takes it.

A `Proof` knows no values. It knows only which variables have one by now, and which *open* ones are the same.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from enum import IntEnum

from prmkb.base.frozen import frozen
from prmkb.errors import Location
from prmkb.rules.reading.assignments import substituted
from prmkb.rules.reading.datalog import Atom, Body, Comparison, Literal, Term, Variable

Mode = tuple[int | None, ...]
"""For each argument None if it has a value, and otherwise the first position of its open variable."""


class Reading(IntEnum):
    """How a call that leaves arguments open relates to the ground atoms of its predicate."""

    PLAIN = 0
    """Its answers are those atoms, and the same rules find them."""
    OWN_RULES = 1
    """It stands for those atoms, but other rules find them, or an answer has an open variable."""
    OWN_MEANING = 2
    """It tests an open argument, and so may have other answers than the ground calls have."""


@frozen
class Proof:
    head: Atom
    body: Body = ()
    """The conditions of Datalog that say the same as those passed so far."""
    valued: frozenset[Term] = frozenset()
    unified: Mapping[Term, Term] = field(default_factory=dict)
    """What has taken the place of each variable that was made equal to another term."""
    reading: Reading = Reading.PLAIN
    has_failed: bool = False
    """If so, only its reading counts: it may have failed just since an argument was open."""

    @staticmethod
    def of_call(head: Atom, mode: Mode) -> "Proof":
        return Proof(head).answered(head.terms, mode, head.place)

    def open_among(self, terms: Iterable[Term]) -> list[Variable]:
        return [term for term in terms if isinstance(term, Variable) and term not in self.valued]

    def mode_of(self, terms: Sequence[Term]) -> Mode:
        open_variables = self.open_among(terms)
        return tuple(terms.index(term) if term in open_variables else None for term in terms)

    def adding(self, *literals: Literal, valuing: Iterable[Term] = ()) -> "Proof":
        return replace(self, body=(*self.body, *literals), valued=self.valued.union(valuing))

    def failed(self) -> "Proof":
        return replace(self, has_failed=True)

    def needing(self, reading: Reading, terms: Iterable[Term]) -> "Proof":
        """Note a step that has this reading since some terms are open, if the caller could have given any."""
        if reading > self.reading and any(each in self.head.terms for each in self.open_among(terms)):
            return replace(self, reading=reading)
        return self

    def answered(self, terms: Sequence[Term], mode: Mode, place: Location) -> "Proof":
        """Return the proof in which some terms have come to be in a mode."""
        proof = self.adding(valuing=(term for term, first in zip(terms, mode, strict=True) if first is None))
        for term, first in zip(terms, mode, strict=True):
            if first is not None:
                proof = proof.unifying(term, terms[first], place)
        return proof

    def unifying(self, one: Term, other: Term, place: Location) -> "Proof":
        one, other = self.unified.get(one, one), self.unified.get(other, other)
        if one == other:
            return self
        if not (open_variables := self.open_among([one, other])):
            return self.adding(Comparison("=", one, other, place))
        step: dict[Term, Term] = {one: other} if open_variables[0] == one else {other: one}
        unified = {old: step.get(new, new) for old, new in self.unified.items()} | step
        head = substituted(self.head, step)
        assert isinstance(head, Atom)
        return replace(self, head=head, unified=unified)
