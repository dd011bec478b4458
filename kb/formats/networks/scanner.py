"""Reading a text as runs of statements, each of which is the match of a regular expression."""

import re
from bisect import bisect_left
from itertools import accumulate
from pathlib import Path

from prmkb.errors import Location


class Statements:
    """A kind of statement, and the `gap` that may stand before each: blanks and comments.

    In a match, group 1 is the statement without the gap. The groups of `pattern` follow it.
    """

    def __init__(self, pattern: str, gap: str) -> None:
        self.gap, self.next = re.compile(gap), re.compile(f"{gap}({pattern})")


class Scanner:
    """A file's text, and how far it has been read."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text, self.offset = str(path), text, 0
        self._line_ends = list(accumulate(len(line) + 1 for line in text.split("\n")))

    def place(self, offset: int) -> Location:
        return Location(self.path, bisect_left(self._line_ends, offset + 1) + 1)

    def take(self, kind: Statements) -> re.Match[str] | None:
        """Return the next statement, if it is of this kind."""
        if match := kind.next.match(self.text, self.offset):
            self.offset = match.end()
        return match

    def take_all(self, kind: Statements) -> list[re.Match[str]]:
        found, following = [], kind.next.match
        while match := following(self.text, self.offset):
            found.append(match)
            self.offset = match.end()
        return found

    def closes(self, kind: Statements, end: str) -> bool:
        """Pass the gap after some statements, and then `end` if that follows. '' is the end of the file."""
        if gap := kind.gap.match(self.text, self.offset):
            self.offset = gap.end()
        if self.text[self.offset : self.offset + 1] != end:
            return False
        self.offset += len(end)
        return True

    def rest(self) -> tuple[str, Location]:
        """Return the start of what is still to be read on this line, and its place."""
        line = self.text[self.offset : self.offset + 50].partition("\n")[0]
        return line, self.place(min(self.offset, len(self.text) - 1))
