"""Which row of a text file or a sheet is the header. The rows above it are titles, and are passed over."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from prmkb.errors import Location, PrmkbError

MAX_TITLE_LINES = 50

Head = Mapping[int, list[str]]
"""The trimmed cells of a table's first rows, by the line on which each starts."""


class Edges(NamedTuple):
    """The first rows below a table's header, and its last rows."""

    first: Head
    last: Head


class Merit(NamedTuple):
    """How much a row looks like a header. Greater is better, field by field."""

    filled: bool
    known_names: int
    no_numbers: bool
    plain_id: bool

    @staticmethod
    def of(cells: list[str], is_key: Callable[[str], bool]) -> "Merit":
        known = {cell for cell in cells if cell and is_key(cell)}
        if not known:
            return Merit(filled=any(cells), known_names=0, no_numbers=False, plain_id=False)
        no_numbers = not any(re.fullmatch(r"[\d.,+-]+", cell) for cell in cells)
        return Merit(filled=True, known_names=len(known), no_numbers=no_numbers, plain_id="id" in known)


def any_name(name: str) -> bool:
    """Stands for `is_key` where no name is known. The header is then found by the shape of the table."""
    return True


def shape_of(head: Head) -> tuple[int, int]:
    """Return how many rows have the commonest number of cells, if that is several, and that number."""
    widths = Counter(len(cells) for cells in head.values() if any(cells))
    return max(((rows if width > 1 else 0, width) for width, rows in widths.items()), default=(0, 0))


def _first_full(head: Head) -> int:
    """Return the first row that fills most of the columns which the rows below it fill. A title does not."""
    filled = {line: {k for k, cell in enumerate(cells) if cell} for line, cells in head.items() if any(cells)}
    used = len(set().union(*filled.values()))
    # Above two columns, only an index leaves a name out, and that is the first.
    return next(
        (line for line, own in filled.items() if 2 * len(own) > used or (own, used) == ({1}, 2)), min(filled)
    )


def find_header(head: Head, is_key: Callable[[str], bool], origin: str) -> int:
    """Return the line of the first row with the most names that `is_key`.

    It is refused if a row above it could be the header as well, since the rows between would be lost.
    """
    merits = {line: Merit.of(cells, is_key) for line, cells in head.items() if any(cells)}
    if not merits:
        raise PrmkbError("the table is empty", Location(origin), "start it with a row of column names.")
    if is_key is any_name:
        return _first_full(head)
    header = max(merits, key=merits.__getitem__)
    best, width = merits[header], sum(map(bool, head[header]))
    # `ID` may be a value, as for Idaho, and an empty line sets nothing apart if all rows have one.
    set_apart = header - 1 not in merits and header + 1 in merits and "ID" not in head[header]

    def is_rival(line: int) -> bool:
        merit, as_wide = merits[line], sum(map(bool, head[line])) >= width
        if line > header:
            return merit.known_names == best.known_names == 1 and not (best.no_numbers or best.plain_id)
        if best.known_names > 1:
            return as_wide and merit.known_names > 0 and merit.no_numbers
        return merit.known_names > 0 or (as_wide and not set_apart)

    if rivals := [line for line in merits if line != header and is_rival(line)]:
        first, second = sorted((rivals[0], header))
        raise PrmkbError(
            f"the header could be this row or that of line {second}, which names a column that is looked for",
            Location(origin, first),
            "if this row is a title, delete it. If it is the header, name its columns as the model does, "
            "with `id` for the ids.",
        )
    return header


def can_repeat(names: list[str]) -> bool:
    """Say whether a row with these names is a second header. In a lone column, `rain` may be a state."""
    return len(filled := [name.casefold() for name in names if name]) > 1 or filled == ["id"]


def repeated_header(place: Location) -> PrmkbError:
    hint = "delete it if it is left over from joining files. If it is an id, add a column such as `class`."
    return PrmkbError("this row repeats the header", place, hint)
