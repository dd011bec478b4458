"""What the languages of Hugin and Netica share: blocks of fields, each `name = value;`."""

from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from prmkb.errors import Location, PrmkbError
from prmkb.formats.text import read_text

Result = TypeVar("Result")


class Field(NamedTuple):
    name: str
    text: str
    place: Location


def by_name(fields: Iterable[Field], unique: Container[str]) -> dict[str, Field]:
    """Return the first field of each name. A second one of a `unique` name is refused."""
    found: dict[str, Field] = {}
    for field in fields:
        if found.setdefault(field.name, field) is not field and field.name in unique:
            raise PrmkbError(f"{field.name} is given twice", field.place, "remove one of them.")
    return found


def parse(path: Path, grammar: str, builder: Transformer[Token, Result], example: str) -> Result:
    """Return what `builder` makes of the file. `example` is a block, for the hint of an error."""
    text = read_text(path)
    parser = Lark.open(grammar, rel_to=__file__, parser="lalr", transformer=builder)
    try:
        return cast(Result, parser.parse(text))
    except UnexpectedInput as error:
        at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        rest = "" if at_end else text[error.pos_in_stream :][:50].partition("\n")[0]
        raise unreadable(rest, Location(str(path), error.line), example) from None


def unreadable(rest: str, place: Location, example: str) -> PrmkbError:
    """Return the error for text that is no block. `rest` is its start, or '' at the end of the file."""
    message = f"cannot read the text from {rest!r} on" if rest else "the file ends inside a block"
    return PrmkbError(message, place, f"a block looks like: {example}. A ';' may be missing.")
