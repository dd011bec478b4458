"""Datalog rules as they are written. What their names stand for is settled in `resolving.py`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from prmkb.errors import Location, PrmkbError

MAX_CHARACTERS = 2_000_000
MAX_LITERALS = 50
"""The most conditions in a rule, with those within its counts."""
GOAL = "?-"
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_HINTS = {
    r"::": "rules have no probabilities: give the model an attribute with a table, and read that.",
    r";": "for 'or', write two rules with the same head.",
    r"[\u2018\u2019\u201c\u201d]": 'write straight quotes: "text".',
    r"[\"']": "close the quote on the same line.",
    r"\\=|=<|==|<>": "compare with =, !=, <, <=, > or >=.",
    r"\[": 'put an instance with its class in quotes, as in "Server[7]".',
    r"#|//|--": "a comment starts with %.",
    r"[-+*/]": "rules do no arithmetic; put text that has such signs in quotes.",
}
_FORM = "write `head(X) :- one(X, Y), other(Y).` with a comma between the conditions and a point at the end."


@dataclass(frozen=True)
class Variable:
    name: str
    """Each `_` gets a name of its own."""


@dataclass(frozen=True)
class Constant:
    text: str


Term = Variable | Constant


@dataclass(frozen=True)
class Atom:
    name: str
    terms: tuple[Term, ...]
    place: Location


@dataclass(frozen=True)
class Negation:
    atom: Atom


@dataclass(frozen=True)
class Comparison:
    operator: str
    left: Term
    right: Term
    place: Location


@dataclass(frozen=True)
class Count:
    """count(counted : body) operator bound"""

    counted: tuple[Variable, ...]
    body: "tuple[Literal, ...]"
    operator: str
    bound: Term
    place: Location


Literal = Atom | Negation | Comparison | Count


@dataclass(frozen=True)
class Rule:
    head: Atom
    """The head of a goal is named GOAL, and has the variables that are shown."""
    body: tuple[Literal, ...]


def read_rules(text: str, path: str) -> list[Rule]:
    if len(text) > MAX_CHARACTERS:
        message = f"the rules have {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}"
        raise PrmkbError(message, Location(path), "load so many facts as a table.")
    try:
        return _Builder(path).transform(_parser().parse(text))
    except UnexpectedInput as error:
        raise _syntax_error(error, text, path) from None
    except Exception as error:
        cause = getattr(error, "orig_exc", error)  # lark wraps what a transformer raises
        if isinstance(cause, RecursionError):
            raise PrmkbError(
                "the counts are nested too deeply", Location(path), "name their parts."
            ) from None
        raise cause from None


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
            case Count():
                inner = variables_of(literal.body, within_counts=True) if within_counts else []
                terms += [*(each for each in inner if each not in literal.counted), literal.bound]
    return [term for term in dict.fromkeys(terms) if isinstance(term, Variable)]


def flattened(literals: Sequence[Literal]) -> Iterator[Atom | Comparison | Count]:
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
            case Count():
                terms += [*literal.counted, literal.bound]
    return [term for term in terms if isinstance(term, Variable)]


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", text))


@cache
def _parser() -> Lark:
    return Lark(Path(__file__).with_suffix(".lark").read_text(encoding="utf-8"), parser="lalr")


def _syntax_error(error: UnexpectedInput, text: str, path: str) -> PrmkbError:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return PrmkbError("the last rule does not end", Location(path, error.line), _FORM)
    at = error.pos_in_stream or 0
    near = text[max(at - 1, 0) : at + 6]
    hint = next((hint for signs, hint in _HINTS.items() if re.search(signs, near)), _FORM)
    return PrmkbError(f"cannot read {text[at:].splitlines()[0][:30]!r}", Location(path, error.line), hint)


@v_args(inline=True)
class _Builder(Transformer[Token, list[Rule]]):
    """Turns a parse tree into rules. Each public method is named for a rule of the grammar."""

    def __init__(self, path: str) -> None:
        super().__init__(visit_tokens=False)
        self._path, self._fresh = path, count()

    def start(self, *rules: Rule) -> list[Rule]:
        return list(rules)

    def rule(self, head: Atom, body: tuple[Literal, ...] | None) -> Rule:
        if (size := _size(body or ())) > MAX_LITERALS:
            message = f"the rule has {size:,} conditions, and the limit is {MAX_LITERALS}"
            raise PrmkbError(message, head.place, "give some of them a predicate of their own.")
        return Rule(head, body or ())

    def goal(self, sign: Token, body: tuple[Literal, ...]) -> Rule:
        shown = tuple(each for each in variables_of(body) if not each.name.startswith("_"))
        return self.rule(Atom(GOAL, shown, Location(self._path, sign.line)), body)

    def body(self, *literals: Any) -> tuple[Any, ...]:
        return literals

    terms = body

    def negation(self, atom: Atom) -> Negation:
        return Negation(atom)

    def atom(self, name: Token, terms: tuple[Token, ...] | None) -> Atom:
        return Atom(str(name), tuple(map(self._term, terms or ())), Location(self._path, name.line))

    def count(self, word: Token, *parts: Any) -> tuple[tuple[Variable, ...], tuple[Literal, ...]]:
        counted = [self._term(each) for each in parts[:-1]]
        if not all(isinstance(each, Variable) for each in counted):
            hint = "a variable starts with a capital, as in count(S : Server(S))."
            raise PrmkbError(
                "a count needs variables before its colon", Location(self._path, word.line), hint
            )
        return tuple(dict.fromkeys(each for each in counted if isinstance(each, Variable))), parts[-1]

    def comparison(self, left: Any, sign: Token, right: Any) -> Comparison | Count:
        place, operator = Location(self._path, sign.line), str(sign)
        if isinstance(left, Token) and isinstance(right, Token):
            return Comparison(operator, self._term(left), self._term(right), place)
        if isinstance(left, Token):
            left, operator, right = right, _MIRRORED.get(operator, operator), left
        if not isinstance(right, Token):
            raise PrmkbError(
                "two counts are compared", place, "name one first: N = count(...), count(...) > N."
            )
        counted, body = left
        return Count(counted, body, operator, self._term(right), place)

    def _term(self, token: Token) -> Term:
        if token.type == "TEXT":
            return Constant(_unquoted(token))
        if token == "_":
            return Variable(f"_ {next(self._fresh)}")
        return Variable(str(token)) if token[0] == "_" or token[0].isupper() else Constant(str(token))


def _unquoted(text: str) -> str:
    """Within quotes, a backslash escapes a quote or a backslash, and the quote itself may be doubled."""
    quote = text[0]
    escape = rf"\\(?P<escaped>[\\\"'])|(?P<doubled>{quote}){quote}"
    return re.sub(escape, lambda found: found["escaped"] or found["doubled"], text[1:-1])


def _size(body: Sequence[Literal]) -> int:
    return sum(1 + _size(each.body) if isinstance(each, Count) else 1 for each in body)
