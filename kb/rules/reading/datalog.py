"""Datalog rules as they are written. What their names stand for is settled in `resolving.py`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError
from prmkb.store.catalog.atom_names import NUMBER

GOAL = "?-"
CHOICE, REQUEST, NEGATED = "choice of ", "request ", "\\+"
"""How the names of the predicates that `expansion.py` adds start."""
ANSWERS = "answers of "
"""It starts the name of a predicate that `open_queries.py` adds."""
UNNAMED_RESULT = "_ = "
"""It starts the name of a variable that holds one side of a comparison."""
MAX_ALTERNATIVES = 256
"""The most bodies that one rule may multiply out to."""
TERM_ORDER = ("@<", "@=<", "@>", "@>=")
HAS_TYPE, LACKS_TYPE = "has type", "lacks type"
"""Comparisons of a term with a constant that lists some of Prolog's types."""
MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
"""What an order becomes if its two sides change places."""
_OPPOSITES = [
    ("<", ">="),
    (">", "<="),
    ("=:=", "=\\="),
    ("==", "!="),
    ("@<", "@>="),
    ("@>", "@=<"),
    (HAS_TYPE, LACKS_TYPE),
]
_OPPOSITE = {"=": "!="} | dict(_OPPOSITES) | {second: first for first, second in _OPPOSITES}

Signature = tuple[str, int]
"""The name of a predicate, and its number of arguments."""


@frozen
class Variable:
    name: str
    """Each `_` gets a name of its own."""


@frozen
class Constant:
    text: str


Term = Variable | Constant


@frozen
class Operation:
    operator: str
    operands: "tuple[Term | Operation, ...]"


@frozen
class Atom:
    name: str
    terms: tuple[Term, ...]
    place: Location

    @property
    def signature(self) -> Signature:
        return self.name, len(self.terms)


@frozen
class Negation:
    atom: Atom


@frozen
class Comparison:
    operator: str
    left: Term
    right: Term
    place: Location


@frozen
class Arithmetic:
    """The condition `result is operation`."""

    result: Term
    operation: Operation
    place: Location


@frozen
class Count:
    """function(counted : body) operator bound. With nothing `counted`, it stands for `not (body)`."""

    counted: tuple[Variable, ...]
    body: "tuple[Literal, ...]"
    operator: str
    bound: Term
    place: Location
    function: str = "count"
    """With sum, min or max, that is taken of the first of the `counted` variables."""


Literal = Atom | Negation | Comparison | Arithmetic | Count
Body = tuple[Literal, ...]


@frozen
class Rule:
    head: Atom
    """The head of a goal is named GOAL, and has the variables that are shown."""
    body: Body
    outcome: int | None = None
    """If it is set, the body is one atom of a choice, and the rule applies where that has this outcome."""
    further_facts: tuple[tuple[str, ...], ...] = ()
    """A fact may stand for others of its predicate too. These are their constants, all printable ASCII."""


class Unknown(NamedTuple):
    """A probability that is to be learned, with where it stands in the text."""

    start: int
    end: int
    clause: str
    """Its clause without the layout, by which a learned number knows that it still applies."""
    guess: float | None = None
    """Where learning starts, as in ProbLog's `t(0.9)`."""
    share: float = 1.0
    """What the written probabilities of its choice leave over. What is learned is a part of that."""


class Head(NamedTuple):
    atom: Atom
    is_negated: bool
    probability: Term | Operation | Unknown | None


@frozen
class Clause:
    """A rule as the user wrote it: any one of the `bodies` gives one of the `heads`."""

    heads: tuple[Head, ...]
    bodies: tuple[Body, ...]

    @property
    def head(self) -> Atom:
        return self.heads[0].atom


@frozen
class Request:
    """`query(atom)` or `evidence(atom, state)`, for each way in which one of the `bodies` may hold."""

    head: Atom
    bodies: tuple[Body, ...]
    is_evidence: bool
    is_negated: bool


Written = Clause | Request


def follows_prolog(place: Location) -> bool:
    """Say whether a rule is in a ProbLog file, where 1.0 is not 1, and the order of conditions counts."""
    return place.path.lower().endswith(".pl")


def truth(holds: bool, place: Location) -> Comparison:
    """Return the condition that `true` or `fail` stands for."""
    return Comparison("=" if holds else "!=", Constant(""), Constant(""), place)


def negated(body: Body, place: Location) -> Literal:
    """Return the condition that not all of some conditions hold."""
    match body:
        case ():
            return truth(False, place)
        case (Atom() as atom,):
            return Negation(atom)
        case (Comparison(operator, left, right),):
            return Comparison(_OPPOSITE[operator], left, right, place)
    return Count((), body, "<", Constant("1"), place)


def operands_of(operation: Term | Operation) -> list[Term]:
    if isinstance(operation, Operation):
        return [term for operand in operation.operands for term in operands_of(operand)]
    return [operation]


def variables_of(literals: Sequence[Literal], within_counts: bool = False) -> list[Variable]:
    """Return the variables of some conditions, in order of appearance. Those before the colon of a count are
    left out."""
    terms: list[Term] = []
    for literal in literals:
        match literal:
            case Atom(terms=some) | Negation(Atom(terms=some)):
                terms += some
            case Comparison():
                terms += [literal.left, literal.right]
            case Arithmetic():
                terms += [literal.result, *operands_of(literal.operation)]
            case Count():
                inner = variables_of(literal.body, within_counts=True) if within_counts else []
                terms += [*(each for each in inner if each not in literal.counted), literal.bound]
    return [term for term in dict.fromkeys(terms) if isinstance(term, Variable)]


def bound_by(literals: Sequence[Literal]) -> list[Variable]:
    """Return the variables to which some conditions give values, in order of appearance."""
    return variables_of([each for each in literals if not isinstance(each, Negation)])


def flattened(literals: Sequence[Literal]) -> Iterator[Atom | Comparison | Arithmetic | Count]:
    """Yield some conditions and those within them. A negation gives its atom."""
    for literal in literals:
        yield literal.atom if isinstance(literal, Negation) else literal
        if isinstance(literal, Count):
            yield from flattened(literal.body)


def occurrences(literals: Sequence[Literal]) -> list[Variable]:
    """Return each variable of some conditions as often as it is written."""
    terms: list[Term] = []
    for literal in flattened(literals):
        match literal:
            case Atom():
                terms += literal.terms
            case Comparison():
                terms += [literal.left, literal.right]
            case Arithmetic():
                terms += [literal.result, *operands_of(literal.operation)]
            case Count():
                terms += [*literal.counted, literal.bound]
    return [term for term in terms if isinstance(term, Variable)]


def is_number(text: str) -> bool:
    return bool(re.fullmatch(NUMBER, text))


def has_decimals(text: str) -> bool:
    return is_number(text) and not text.lstrip("+-").isdecimal()


def unsafe(name: str, cause: str, place: Location, advice: str = "") -> PrmkbError:
    message = f"the rule is unsafe: {name.partition(' ')[0]} could be anything, since {cause}"
    return PrmkbError(message, place, f"bind it first with a class, a member or a predicate{advice}.")
