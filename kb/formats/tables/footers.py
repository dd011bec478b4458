"""Notes below a table, such as `Source: ops export`, which would pass for instances."""

import re

from prmkb.errors import Location, PrmkbError
from prmkb.formats.tables.header_row import Head

TAIL_LINES = 200
MAX_FOOTER_ROWS = 5
FEW_IDS, MANY_IDS = 3, 10
"""So many ids show what ids look like. After many that are all numbers, even a lone word is none."""
SENTENCE_WORDS = 3
_MARKED = re.compile(
    r"""[^\W\d][^:]*:(\s|$)  # a label, such as Source:
    | [#*\u00a9\u2020]+\s | \*+[^\W\d] | [-=*_]{3}
    | \W*\d[\d,.]*\ (rows?|records?|lines?|entries)\b
    | (exported|generated|printed|confidential|copyright|page\ \d+|end\ of)(\s|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_CREDIT = re.compile(r"(data )?(sources?|notes?|exported|generated|printed)\b[^:]*:\s", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand )?totals?|subtotal|sum|summe|gesamt|average|mean", re.IGNORECASE)


def id_column(names: list[str]) -> int | None:
    folded = [name.casefold() for name in names]
    if "id" in names:
        return names.index("id")
    return folded.index("id") if "id" in folded else None


def refuse_footer(names: list[str], tail: Head, origin: str) -> None:
    """Refuse a note among the last rows of a table, which `tail` has by their lines.

    A note is in the column `id`, or else in the first, and is unlike all the cells above it there.
    """
    filled = [line for line, cells in tail.items() if any(cells)]
    for count in range(min(MAX_FOOTER_ROWS, len(filled) - 1), 0, -1):
        above = _Above(names, tail, filled[:-count])
        if (line := above.first_note(filled[-count:])) is not None:
            is_apart = line - 1 in tail and not any(tail[line - 1])
            how = "stands apart below the table" if is_apart else "is unlike the rows above"
            raise PrmkbError(
                f"{above.text(line)[:50]!r} {how}, and may be a footer",
                Location(origin, line),
                "delete it; or, if it is a row like the others, make it the first row.",
            )


class _Above:
    """The rows before a possible footer, and what their cells in the column of notes look like."""

    def __init__(self, names: list[str], tail: Head, lines: list[int]) -> None:
        self._tail, self._column = tail, id_column(names) or 0
        self._texts = [text for line in lines if (text := self.text(line))]
        self._kinds = set(map(_kind, self._texts))
        self._are_ids = id_column(names) is not None or len(set(self._texts)) == len(lines) >= FEW_IDS
        self._is_wide = len(names) > 1
        self._none_is_bare = not any(map(self._is_bare, lines))
        every = list(tail)
        last = every.index(lines[-1])
        is_spaced = last > 0 and not any(tail[every[last - 1]])
        self._has_gap = not any(tail[every[last + 1]]) and not is_spaced
        """Whether an empty row follows, as it does not after every row."""

    def text(self, line: int) -> str:
        return "".join(self._tail[line][self._column : self._column + 1])

    def first_note(self, below: list[int]) -> int | None:
        """Return the first of the last rows that is a note, if none of them is an ordinary row."""
        if not self._texts or not all(self._is_bare(line) or self._is_caption(line) for line in below):
            return None
        return next((line for line in below if self._is_caption(line) or self._is_note(line)), None)

    def _is_bare(self, line: int) -> bool:
        return "".join(self._tail[line]) == self.text(line)

    def _is_caption(self, line: int) -> bool:
        """Say whether the row is a note though other cells are filled, as in `Exported:,2026`."""
        text = self.text(line)
        if text.endswith(":") or _CREDIT.match(text):
            return not any(map(_MARKED.match, self._texts))
        is_wordy = _SUMMARY.fullmatch(text) or _MARKED.match(text)
        return bool(is_wordy) and self._are_ids and self._kinds <= {"number", "code"}

    def _is_note(self, line: int) -> bool:
        """Say whether a row that fills only this column is a note."""
        text = self.text(line)
        if _MARKED.match(text) and (self._are_ids or _kind(text) == "words"):
            return not any(map(_MARKED.match, self._texts))
        if self._are_ids and self._is_unlike_the_ids(text):
            return True
        most_words = max(len(other.split()) for other in self._texts)
        is_sentence = most_words <= SENTENCE_WORDS and len(text.split()) >= most_words + SENTENCE_WORDS
        return is_sentence and self._is_wide and len(self._texts) >= FEW_IDS

    def _is_unlike_the_ids(self, text: str) -> bool:
        """Without a gap it takes more: `New York` may follow `Oslo`, and `spare` a few numbers."""
        kind, kinds = _kind(text), self._kinds
        if kind == "word" and kinds == {"number"}:
            return self._has_gap or (len(self._texts) >= MANY_IDS and self._none_is_bare)
        if kind != "words":
            return False
        if self._has_gap:
            return "words" not in kinds or self._none_is_bare
        if len(self._texts) < FEW_IDS:
            return False
        return kinds == {"number"} or (kinds <= {"number", "code"} and len(text.split()) >= SENTENCE_WORDS)


def _kind(text: str) -> str:
    if re.search(r"\s", text):
        return "words"
    if text.isdecimal():
        return "number"
    return "code" if re.search(r"\d", text) else "word"
