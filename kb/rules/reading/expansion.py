r"""Clauses as plain rules: probabilities, negated heads, queries and evidence become predicates of their own.

    p1::a(X); p2::b(X) :- body(X, Y).      choice(X, Y, p1, p2) :- body(X, Y).
                                           a(X) :- choice(X, Y, _, _), where that has the outcome 1.
                                           b(X) :- choice(X, Y, _, _), where that has the outcome 2.

Each row of `choice` is one random variable, whose outcome 0 is that no head is chosen. A predicate `h` that
has a negated head becomes `h :- h for, \+ h against`, as in ProbLog.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError
from prmkb.model.types import composed
from prmkb.rules.reading.datalog import (
    CHOICE,
    NEGATED,
    REQUEST,
    UNNAMED_RESULT,
    Arithmetic,
    Atom,
    Body,
    Clause,
    Constant,
    Head,
    Negation,
    Operation,
    Request,
    Rule,
    Term,
    Unknown,
    Variable,
    Written,
    bound_by,
    follows_prolog,
    is_number,
    truth,
    variables_of,
)

ROUNDING = 1e-9
"""By so much the probabilities of a choice may pass one. What they lack of it is nothing if under 1e-15."""


@frozen
class Choice:
    """A rule with probabilities, or the facts of like heads that have them."""

    name: str
    """As in `wet#1`, for the first such rule whose first head is `wet`."""
    heads: int
    arity: int
    """So many columns tell its rows apart. The probability of each head follows, unless those are unknown."""
    unknowns: tuple[Unknown, ...]
    place: Location
    clause: Clause

    @property
    def predicate(self) -> str:
        return CHOICE + self.name

    @property
    def cls(self) -> str:
        """The class of the instances that its rows are stored as."""
        return f"{self.name}/{self.arity}"


class Asked(NamedTuple):
    """Some queries, or some evidence of one state, about one predicate."""

    predicate: str
    """Its rows are the arguments of the atoms, and then the position of the request in the program."""
    request: Request
    """The first of them."""


class Expansion:
    def __init__(self, written: Sequence[Written]) -> None:
        self.rules: list[Rule] = []
        self.choices: list[Choice] = []
        self.asked: list[Asked] = []
        self._numbers = Counter[str]()
        self._choices_of_facts: dict[object, Choice] = {}
        self._facts = Counter[object]()
        self._ground_requests: dict[object, str] = {}
        heads = [head for each in written if isinstance(each, Clause) for head in each.heads]
        self.heads = {head.atom.signature: head.atom for head in reversed(heads)}
        """The first head of each name and number of arguments."""
        self._contested = {head.atom.signature: head.atom for head in heads if head.is_negated}
        arities = {head.atom.signature for head in heads if follows_prolog(head.atom.place)}
        self.overloaded = {name for name, count in Counter(name for name, _ in arities).items() if count > 1}
        """The names that ProbLog files use with several numbers of arguments."""
        for position, each in enumerate(written):
            if isinstance(each, Request):
                self._add_request(each, Constant(str(position)))
            elif each.heads[0].probability is None:
                self._add(self._derived(each.heads[0]), each.bodies)
            else:
                self._add_choice(each)
        for atom in self._contested.values():
            general = _general(atom)
            supported, opposed = (self._derived(Head(general, each, None)) for each in (False, True))
            self._add(general, [(supported, Negation(opposed))])
            self._add(supported, [(truth(False, atom.place),)])

    def predicate_of(self, name: str, arity: int) -> str:
        """Return the name of the predicate that an atom reads."""
        return composed(f"{name}/{arity}" if name.removeprefix(NEGATED) in self.overloaded else name)

    def _add(self, head: Atom, bodies: Sequence[Body], outcome: int | None = None) -> None:
        for body in bodies:
            if not body and any(isinstance(term, Variable) for term in head.terms):
                body = (truth(True, head.place),)
            self.rules.append(Rule(head, body, outcome))

    def _derived(self, head: Head) -> Atom:
        if head.atom.signature not in self._contested:
            return head.atom
        side = "against" if head.is_negated else "for"
        name = head.atom.name.replace(".", " ")
        return replace(head.atom, name=f"reasons {side} {name} {len(head.atom.terms)}")

    def _add_choice(self, clause: Clause) -> None:
        place, heads = clause.head.place, [self._derived(each) for each in clause.heads]
        unknowns = tuple(each.probability for each in clause.heads if isinstance(each.probability, Unknown))
        if 0 < len(unknowns) < len(heads):
            self._add_partly_known_choice(clause)
            return
        probabilities, arithmetic = list[Term](), list[Arithmetic]()
        for head in clause.heads:
            if isinstance(head.probability, Operation):
                probabilities.append(Variable(f"_ probability {len(probabilities)}"))
                arithmetic.append(Arithmetic(probabilities[-1], head.probability, place))
            elif isinstance(head.probability, Variable | Constant):
                probabilities.append(head.probability)
        variables = _variables_of_choice(clause)
        is_fact = clause.bodies == ((),) and not variables and not unknowns and not arithmetic
        if is_fact:
            self._add_fact(clause, heads, probabilities)
            return
        for body in clause.bodies:
            if lacking := set(variables) - {*variables_of(heads), *bound_by(body)}:
                name = min(each.name for each in lacking).partition(" ")[0]
                message = f"the rule makes a choice for each {name}, which only some of its alternatives have"
                raise PrmkbError(message, place, "give the alternatives a predicate of their own.")
        choice = self._new_choice(clause, len(variables), unknowns)
        row = Atom(choice.predicate, (*variables, *probabilities), place)
        self._add(row, [(*body, *arithmetic) for body in clause.bodies])
        self._add_outcomes(choice, variables, heads)

    def _add_partly_known_choice(self, clause: Clause) -> None:
        """One choice is among the known heads and the rest, and a second divides the rest."""
        known, unknown, share, place = list[Head](), list[Head](), 1.0, clause.head.place
        for head in clause.heads:
            if isinstance(head.probability, Constant):
                known.append(head)
                share -= float(head.probability.text)
            elif not isinstance(head.probability, Unknown):
                hint = "write numbers beside a ?, or ? before all heads."
                raise PrmkbError("a choice has both computed and unknown probabilities", place, hint)
        if share <= ROUNDING:
            hint = "make the numbers add up to less than 1."
            raise PrmkbError("the numbers of the choice leave nothing to be learned", place, hint)
        for head in clause.heads:
            if isinstance(each := head.probability, Unknown):
                guess = None if each.guess is None else each.guess / share
                unknown.append(head._replace(probability=each._replace(guess=guess, share=share)))
        rest = Atom(f"rest of choice {len(self.rules)}", tuple(_variables_of_choice(clause)), place)
        self._add_choice(Clause((*known, Head(rest, False, Constant(repr(share)))), clause.bodies))
        self._add_choice(Clause(tuple(unknown), ((rest,),)))

    def _add_fact(self, clause: Clause, heads: list[Atom], probabilities: list[Term]) -> None:
        """Facts of like heads are rows of one choice. One that is written again starts another."""
        terms, place = tuple(chain(*(each.terms for each in heads))), clause.head.place
        signatures = (place.path, *(head.signature for head in heads))
        spelt = [_spelling(each) for each in terms]
        self._facts[signatures, *spelt] += 1
        kind = (signatures, self._facts[signatures, *spelt])
        if kind not in self._choices_of_facts:
            self._choices_of_facts[kind] = choice = self._new_choice(clause, len(terms), ())
            general = [_general(head, f"{k} ") for k, head in enumerate(heads)]
            self._add_outcomes(choice, variables_of(general), general)
        row = Atom(self._choices_of_facts[kind].predicate, (*terms, *probabilities), place)
        self.rules.append(Rule(row, ()))

    def _new_choice(self, clause: Clause, arity: int, unknowns: tuple[Unknown, ...]) -> Choice:
        stem = clause.head.name.rpartition(".")[2]
        stem = stem if stem.isidentifier() else "choice"
        self._numbers[stem] += 1
        name = f"{stem}#{self._numbers[stem]}"
        self.choices.append(Choice(name, len(clause.heads), arity, unknowns, clause.head.place, clause))
        return self.choices[-1]

    def _add_outcomes(self, choice: Choice, variables: Sequence[Variable], heads: Sequence[Atom]) -> None:
        probabilities = [Variable(f"_ probability {k}") for k in range(choice.heads) if not choice.unknowns]
        row = Atom(choice.predicate, (*variables, *probabilities), choice.place)
        for outcome, head in enumerate(heads, start=1):
            self._add(head, [(row,)], outcome)

    def _add_request(self, request: Request, position: Constant) -> None:
        """Where the atom is ground, it is asked for even if it cannot hold. Otherwise those are that can."""
        atom, place = request.head, request.head.place
        is_ground = all(set(variables_of([atom])) <= set(bound_by(body)) for body in request.bodies)
        asks_negation = request.is_negated and not request.is_evidence
        if asks_negation and not is_ground:
            raise PrmkbError("a negated query has a variable", place, "give the query a body that binds it.")
        name = f"{REQUEST}{position.text}"
        if is_ground:
            kind = (place.path, atom.signature, request.is_evidence, request.is_negated)
            name = self._ground_requests.setdefault(kind, name)
        bodies = request.bodies if is_ground else [(*body, atom) for body in request.bodies]
        self._add(Atom(name, (*atom.terms, position), place), bodies)
        if name != f"{REQUEST}{position.text}":
            return
        self.asked.append(Asked(name, request))
        if is_ground:
            general = _general(atom)
            row = Atom(name, (*general.terms, Variable("_ position")), place)
            # This rule never applies. It gives the arguments the classes of the predicate's.
            self._add(replace(row, terms=(*general.terms, position)), [(general, truth(False, place))])
            if asks_negation:
                negation = replace(general, name=NEGATED + atom.name)
                self.heads[negation.signature] = negation
                self._add(negation, [(row, Negation(general))])
            else:
                self._add(replace(row, name=f"{name} answered"), [(row, general)])


def _variables_of_choice(clause: Clause) -> list[Variable]:
    """Return the variables of the heads, and those that the user wrote and to which a body gives values."""
    bound = [each for body in clause.bodies for each in bound_by(body)]
    written = [each for each in bound if not each.name.startswith(UNNAMED_RESULT)]
    return list(dict.fromkeys([*variables_of([head.atom for head in clause.heads]), *written]))


def _general(atom: Atom, prefix: str = "") -> Atom:
    return replace(atom, terms=tuple(Variable(f"_ argument {prefix}{k}") for k in range(len(atom.terms))))


def _spelling(term: Term) -> str:
    """Return a text that is the same for any two constants that could be equal, such as 7 and "Site[7.0]"."""
    assert isinstance(term, Constant)
    text = composed(term.text)
    text = text.partition("[")[2].removesuffix("]") if text.endswith("]") else text
    return repr(float(text.replace(",", "."))) if is_number(text.replace(",", ".")) else text
