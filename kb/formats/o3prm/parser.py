"""From the text of an O3PRM or O3PRMR file to its syntax tree, with syntax errors in plain words."""

import functools
import re
from pathlib import Path
from typing import TypeVar

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken
from lark.exceptions import VisitError

from prmkb.errors import Location, PrmkbError
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.builder import Builder
from prmkb.formats.text import read_text
from prmkb.model.registered_kinds import KINDS

Result = TypeVar("Result")

STRING_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|//[^\n]*|/\*""")
COMMENT_BRACKET = re.compile(r"/\*|\*/")
STRANDED = re.compile(r"\b(initially|otherwise)(\s+dependson)?$")
WORD_OR_SIGN = re.compile(r"[\w.]{1,40}|\S")

TERMINAL_WORDS = {
    "ASSIGN": ["'='", "'+='"],
    "CLASS": ["'class'", "'interface'"],
    "FUNCTION": ["a name"],
    "GIVEN": ["'given'"],
    "LINK": ["'logistic'", "'ordinal'"],
    "_EACH": ["'per'"],
    "KIND": ["'labels'", "'int'", "'real'"],
    "LABEL": ["a label", "a number"],
    "MULTIPLE": ["'[]'"],
    "NAME": ["a name"],
    "NOISY_MAX": ["'noisy_max'", "'noisy_min'"],
    "NOISY_OR": ["'noisy_or'"],
    "NUMBERS": ["a number"],
    "PATH": ["a name"],
    "STRING": ["text in quotes"],
    "TARGET": ["a variable"],
    "_DECISION": ["'decision'"],
    "_ENGINE": ["'engine'"],
    "_FACTOR": ["'factor'"],
    "_STATIC": ["'static'"],
    "_UNOBSERVE": ["'unobserve'"],
}
HINTS = {
    "import": "imports come before everything else in a file.",
    "initially": "'initially' follows the '}' of an attribute's last table, with no ';' between them.",
    "otherwise": "'otherwise' follows the '}' of a table, with no ';' between them.",
    "package": "O3PRM has no package lines; a module is named by its path.",
    "#": "comments start with // or /*.",
}


def parse(path: Path) -> syntax.File:
    functions = "".join(f"%extend FUNCTION: /{name}\\b/i\n" for name in KINDS)
    return parse_with("grammar.lark", Builder(str(path)), path, extension=functions)


def parse_with(grammar: str, builder: Transformer[Token, Result], path: Path, extension: str = "") -> Result:
    """Parse a file by the grammar in the file of that name, to which the lines of `extension` are added."""
    text = _blank_comments(read_text(path), str(path))
    parser = _parser(grammar, extension)
    try:
        return builder.transform(parser.parse(text))
    except UnexpectedInput as error:
        raise _syntax_error(error, parser, text, str(path)) from None
    except VisitError as error:
        raise error.orig_exc from None


@functools.cache
def _parser(grammar: str, extension: str) -> Lark:
    """Building a parser takes longer than a small query, so Lark keeps it beside the bytecode if it can."""
    path = Path(__file__).with_name(grammar)
    text = path.read_text(encoding="utf-8") + extension
    cache = path.parent / "__pycache__" / f"{grammar}.tables"
    return Lark(text, parser="lalr", source_path=str(path), cache=str(cache))


def _blank_comments(text: str, path: str) -> str:
    """Replace comments by blanks, keeping line ends. They nest, which no terminal can express."""
    parts = []
    done = 0
    while match := STRING_OR_COMMENT.search(text, done):
        if match[0][0] != "/":
            parts.append(text[done : match.end()])
            done = match.end()
            continue
        end = _comment_end(text, match.start(), path) if match[0] == "/*" else match.end()
        parts += [text[done : match.start()], " " + "\n" * text.count("\n", match.start(), end)]
        done = end
    return "".join(parts) + text[done:]


def _comment_end(text: str, start: int, path: str) -> int:
    depth = 0
    for bracket in COMMENT_BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "/*" else -1
        if depth == 0:
            return bracket.end()
    place = Location(path, text.count("\n", 0, start) + 1)
    raise PrmkbError("this comment is never closed", place, "comments nest, so each /* needs its own */.")


def _syntax_error(error: UnexpectedInput, parser: Lark, text: str, path: str) -> PrmkbError:
    at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    offset = len(text) if at_end else error.pos_in_stream or 0
    match = WORD_OR_SIGN.match(text, offset)
    found = match[0] if match else ""
    terminals = error.interactive_parser.accepts()  # type: ignore[no-untyped-call]
    # In `initially {`, a misplaced keyword has been taken for a type by the time that parsing fails.
    stranded = STRANDED.search(text[:offset].rstrip()[-40:])
    hint = HINTS.get(stranded[1] if stranded else found)
    if not found.isascii():
        hint = "names are made of A-Z, a-z, digits and '_'; other labels and strings take straight quotes."

    # What is missing at the end of a line belongs to that line, not to the next one with text.
    previous = len(text[:offset].rstrip())
    between_declarations = "$END" in terminals
    if between_declarations:
        terminals &= {"_TYPE", "CLASS", "_SYSTEM", "_REQUEST"}
    elif at_end or ("SEMICOLON" in terminals and not hint and "\n" in text[previous:offset]):
        offset = previous
        hint = "a ';' or a closing bracket may be missing here."

    *others, last = sorted({words for terminal in terminals for words in _describe(terminal, parser)})
    expected = f"{', '.join(others)} or {last}" if others else last
    message = f"expected {expected}, but found {repr(found) if found else 'the end of the file'}"
    return PrmkbError(message, Location(path, text.count("\n", 0, offset) + 1), hint)


def _describe(terminal: str, parser: Lark) -> list[str]:
    if terminal in TERMINAL_WORDS:
        return TERMINAL_WORDS[terminal]
    return [repr(parser.get_terminal(terminal).pattern.value.removesuffix(r"\b"))]
