"""The text of a program as trees of operators, with Prolog's precedence. `clauses.py` says what they mean.

More is read here than has a meaning, so that a list or a cut can be refused by its name.
"""

import re
from typing import Literal, NamedTuple, NoReturn

from prmkb.errors import Location, PrmkbError

Kind = Literal["word", "number", "text", "call", "operator", "aggregate"]
CLAUSE, ALTERNATIVES, ARGUMENT = 1200, 1100, 999
COMPARISONS = ("=", "!=", "<", "<=", ">", ">=", "==", "\\=", "\\==", "=<", "=:=", "=\\=")
_INFIX = {
    **dict.fromkeys((":-", "<-"), CLAUSE),
    ";": ALTERNATIVES,
    **dict.fromkeys(("->", "*->"), 1050),
    ",": 1000,
    "::": 950,
    **dict.fromkeys((*COMPARISONS, "is", "=..", "@<", "@>", "@=<", "@>=", "=@=", "~", "~="), 700),
    **dict.fromkeys(("+", "-", "/\\", "\\/", "xor"), 500),
    **dict.fromkeys(("*", "/", "//", "mod", "rem", "div", "<<", ">>"), 400),
    **dict.fromkeys(("**", "^"), 200),
    ":": 100,
}
"""The precedence of each operator. A lower one binds more tightly."""
_PREFIX = {"?-": CLAUSE, ":-": CLAUSE, "\\+": 900, "not": 900, "-": 200, "+": 200}
_SIGNS = sorted((sign for sign in [*_INFIX, *_PREFIX] if not sign.isalpha()), key=len, reverse=True)
_TOKEN = re.compile(
    r"""(?P<blank>\s+|%[^\n]*|/\*[\s\S]*?\*/)
    |(?P<number>(?:[0-9]++(?:\.[0-9]++)?|(?<![\w)])\.[0-9]++)(?:[eE][+-]?[0-9]++)?(?!\w))
    |(?P<aggregate>(?:count|sum|min|max)(?=\s*\([\w\s,]*:(?![-:])))
    |(?P<word>\w++(?:\.(?:\w++|"[^"\n]*+"))++(?=\s*\()|[^\W\d]\w*+)
    |(?P<text>"(?:[^"\\\x00-\x08\x0a-\x1f\ud800-\udfff]|\\.|"")*+"
        |'(?:[^'\\\x00-\x08\x0a-\x1f\ud800-\udfff]|\\.|'')*+')
    |(?P<sign><(?=-[0-9]++(?![0-9./]*\s*::))|"""
    + "|".join(map(re.escape, _SIGNS))
    + r"|[\s\S])",
    re.VERBOSE,
)
_HINTS = {
    r"[\u2018\u2019\u201c\u201d]": 'write straight quotes: "text".',
    r"[\"']": "close the quote on the same line.",
    r"<>": "compare with =, !=, <, <=, > or >=.",
    r"\[": 'put an instance with its class in quotes, as in "Server[7]".',
    r"#|//|--": "a comment starts with %.",
}
_FORM = "write `head(X) :- one(X, Y), other(Y).` with a comma between the conditions and a point at the end."
BEYOND = "only the function-free part of ProbLog is read: write this with facts and rules over constants."


class Tree(NamedTuple):
    kind: Kind
    text: str
    """A word, a number or a quoted text as it is written, or the name of a call or of an operator."""
    parts: "tuple[Tree, ...]"
    """The arguments or the operands. Those of an aggregate are its variables, and then its conditions."""
    line: int
    start: int = 0
    end: int = 0
    """Where a word or a call stands in the text."""

    def is_operator(self, *signs: str) -> bool:
        return self.kind == "operator" and self.text in signs

    def __str__(self) -> str:
        return f"{self.text}({','.join(map(str, self.parts))})" if self.parts else self.text


class _Token(NamedTuple):
    kind: str
    text: str
    line: int
    start: int


def read_trees(text: str, path: str) -> list[Tree]:
    """Return a tree for each clause."""
    return _Parser(text, path).clauses()


class _Parser:
    def __init__(self, text: str, path: str) -> None:
        self._text, self._path = text, path
        self._tokens, line = list[_Token](), 1
        for found in _TOKEN.finditer(text):
            if found.lastgroup == "blank":
                line += found[0].count("\n")
            else:
                self._tokens.append(_Token(found.lastgroup or "", found[0], line, found.start()))
        self._tokens.append(_Token("end", "", self._tokens[-1].line if self._tokens else 1, len(text)))
        self._tokens.reverse()

    def clauses(self) -> list[Tree]:
        clauses = []
        while self._next.kind != "end":
            clauses.append(self._tree(CLAUSE))
            if clauses[-1].is_operator("?-"):
                self._takes(".")
            else:
                self._expect(".")
        return clauses

    @property
    def _next(self) -> _Token:
        return self._tokens[-1]

    def _takes(self, sign: str) -> bool:
        """Pass over the next token if it is this sign."""
        is_next = self._tokens[-1].text == sign
        if is_next:
            self._tokens.pop()
        return is_next

    def _expect(self, sign: str) -> None:
        if not self._takes(sign):
            self._refuse(self._next)

    def _tree(self, loosest: int) -> Tree:
        """Read operands, for as long as the operators between them bind at least this tightly."""
        left = self._operand()
        while (precedence := _INFIX.get(self._next.text, CLAUSE + 1)) <= loosest:
            sign = self._tokens.pop()
            parts = [left, self._tree(precedence if sign.text in ("**", "^") else precedence - 1)]
            while sign.text in (",", ";") and self._takes(sign.text):
                parts.append(self._tree(precedence - 1))
            left = Tree("operator", sign.text, tuple(parts), sign.line)
        return left

    def _operand(self) -> Tree:
        token = self._tokens.pop()
        kind, text, line, start = token
        if kind == "number":
            return Tree("number", text, (), line)
        is_signed = text in ("-", "+") and self._next.kind == "number" and self._next.start == start + 1
        if is_signed and self._tokens[-2].text not in ("**", "^"):  # -2 ** 2 is -4
            return Tree("number", text + self._tokens.pop().text, (), line)
        if text == "-" and self._next.text == "(" and self._next.start == start + 1:  # but -(2) ** 2 is 4
            return Tree("operator", text, (self._operand(),), line)
        if text in _PREFIX and self._next.text not in (",", ")", "."):
            if text == ":-" and self._next.kind == "word" and self._next.text != "unknown":
                self._refuse_by_name(f"the directive {self._next.text}", token)
            return Tree("operator", text, (self._tree(_PREFIX[text]),), line)
        if kind == "aggregate":
            return self._aggregate(token)
        if kind in ("word", "text") and self._takes("("):
            arguments = self._arguments()
            end = self._next.start + 1
            self._expect(")")
            return Tree("call", text, arguments, line, start, end)
        if kind == "text":
            return Tree("text", text, (), line)
        if kind == "word" or text == "?":
            return Tree("word", text, (), line, start, start + len(text))
        if text == "(":
            inner = self._tree(CLAUSE)
            self._expect(")")
            return inner
        if text in ("[", "!"):
            self._refuse_by_name("a list" if text == "[" else "a cut", token)
        self._refuse(token)

    def _arguments(self) -> tuple[Tree, ...]:
        if self._next.text == ")":
            return ()
        arguments = [self._tree(ARGUMENT)]
        while self._takes(","):
            arguments.append(self._tree(ARGUMENT))
        return tuple(arguments)

    def _aggregate(self, word: _Token) -> Tree:
        self._expect("(")
        variables = [self._operand()]
        while self._takes(","):
            variables.append(self._operand())
        self._expect(":")
        conditions = self._tree(ALTERNATIVES)
        self._expect(")")
        return Tree("aggregate", word.text, (*variables, conditions), word.line)

    def _refuse_by_name(self, what: str, token: _Token) -> NoReturn:
        raise PrmkbError(f"{what} is not read", Location(self._path, token.line), BEYOND)

    def _refuse(self, token: _Token) -> NoReturn:
        place = Location(self._path, token.line)
        if token.kind == "end":
            raise PrmkbError("the last rule does not end", place, f"{_FORM} A goal is like `?- head(X).`")
        near = self._text[max(token.start - 1, 0) : token.start + 6]
        hint = next((hint for signs, hint in _HINTS.items() if re.search(signs, near)), _FORM)
        raise PrmkbError(f"cannot read {self._text[token.start :].splitlines()[0][:30]!r}", place, hint)
