"""The ids of a class without a key. Its rows get the next free numbers.

Equal rows may be different events, so only a file of the same name is taken for a table that was loaded
before. It keeps its numbers, also if it has grown at its end. The convention `numbered` lists the earlier
tables.
"""

from dataclasses import asdict, field
from typing import Any, NamedTuple

from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.store.file.database import Database
from prmkb.store.tables.conventions import Conventions
from prmkb.store.tables.opened import Input, run_on

MIN_ROWS_IN_COMMON = 20
"""So many rows do not come again by chance."""
_CHOOSE = (
    "use --sync if it is the whole table, to replace what is stored; or --append if all its rows are new."
)


class RepeatedRowsError(PrmkbError):
    """A table seems to have rows that were loaded before."""


@frozen
class Loaded:
    """A table whose rows were numbered."""

    file: str | None
    """Empty for a frame, and None where the name was not recorded."""
    digest: str
    runs: list[int]
    """Pairs of a last row, and what is added to the rows up to it to give their ids."""
    halves: list[str] = field(default_factory=list)
    """The digests of the two halves of a named table that is large enough to be known by one."""

    @property
    def last_row(self) -> int:
        return self.runs[-2]

    @property
    def last_id(self) -> int:
        return self.runs[-2] + self.runs[-1]


class Numbers(NamedTuple):
    ids: str
    """The SQL for a row's id."""
    moved_from: int | None = None
    """The first row whose number may have been that of another row, if any."""


class _Table:
    """The rows that are to be numbered, and the `earlier` tables of their class."""

    def __init__(self, database: Database, rows: Input, earlier: list[Loaded]) -> None:
        self._database, self.rows, self.earlier = database, rows, earlier
        self._cells = f"[{', '.join(f'c{k}' for k in range(len(rows.names)))}]"
        self._written = f"SELECT row, {self._cells} AS cells FROM ({rows.relation})"
        ends = [each.last_row for each in earlier]
        prefixes = run_on(database, "load/row_digests", self._written, ends=ends)
        self.last_row, self.digest, self.count = prefixes[0] if prefixes else (0, "", 0)
        self._counts: dict[str, int] = {digest: count for _, digest, count in prefixes}

    def begun(self) -> list[Loaded]:
        """Return the earlier tables that it begins with: the longest first, and of equal ones the latest."""
        found = [each for each in reversed(self.earlier) if each.digest in self._counts]
        return sorted(found, key=lambda each: -each.last_row)

    def is_same_as(self, other: Loaded) -> bool:
        """Say whether it is a table that it begins with, loaded again."""
        if not self.rows.file:
            return False
        if other.file is None:
            return self._is_large(other)
        if other.file != self.rows.file:
            return False
        # Of the many small files that one name may have had, some would begin it by chance.
        return self._is_large(other) or other.digest == self.digest or other is self._latest_of_its_name()

    def known_runs(self) -> list[int]:
        """Return the numbers of a table that only speaks of instances, and so cannot be meant as new."""
        for other in self.begun():
            if other.digest == self.digest and (
                other.file in (self.rows.file, None) or self._is_large(other)
            ):
                return other.runs
        return []

    def refuse_known_rows(self, done: int) -> None:
        """Refuse it if rows after the first `done` seem to have been loaded before."""
        for other in self.begun():
            if other.last_row > done and (self._is_large(other) or other.file is None):
                count = self._counts[other.digest]
                what = f"all {count:,} rows" if count > 1 else "the row"
                earlier = other.file or "an earlier one"
                message = f"the table begins with {what} of {earlier}, so it may be a cumulative export"
                raise RepeatedRowsError(message, self.rows.place(0), _CHOOSE)
        if (latest := self._latest_of_its_name()) and latest.last_row > done and self._has_half_of(latest):
            message = "this seems to be an edit of the earlier file of its name, whose rows would count twice"
            raise RepeatedRowsError(message, self.rows.place(0), _CHOOSE)

    def as_loaded(self, runs: list[int]) -> Loaded:
        is_known_by_half = self.rows.file and self.count >= MIN_ROWS_IN_COMMON
        halves = self._digests(_halves(self.last_row)) if is_known_by_half else []
        return Loaded(self.rows.file, self.digest, runs, halves)

    def ids(self, runs: list[int]) -> str:
        cases = " ".join(
            f"WHEN row <= {end} THEN {add}" for end, add in zip(runs[::2], runs[1::2], strict=True)
        )
        return f"(row + CASE WHEN list_count({self._cells}) = 0 THEN NULL {cases} END)::VARCHAR"

    def _is_large(self, begun: Loaded) -> bool:
        return self._counts[begun.digest] >= MIN_ROWS_IN_COMMON

    def _latest_of_its_name(self) -> Loaded | None:
        return next((each for each in reversed(self.earlier) if each.file == self.rows.file), None)

    def _has_half_of(self, other: Loaded) -> bool:
        """Say whether it has either half in its place, or ends in the second. One edit leaves such a half."""
        if not other.halves:
            return False
        first, second = _halves(other.last_row)
        shift = self.last_row - other.last_row
        found = self._digests([first, second, (second[0] + shift, second[1] + shift)])
        return not set(found).isdisjoint(other.halves)

    def _digests(self, spans: list[tuple[int, int]]) -> list[str]:
        firsts, lasts = map(list, zip(*dict.fromkeys(spans), strict=True))
        found = run_on(self._database, "load/span_digests", self._written, firsts=firsts, lasts=lasts)
        return [digest for (digest,) in found]


class Numbering:
    """Numbers the rows of one write. With `sync` a class starts anew, and with `append` all rows are new."""

    def __init__(
        self, database: Database, conventions: Conventions, sync: bool = False, append: bool = False
    ) -> None:
        self._database, self._conventions, self._sync, self._append = database, conventions, sync, append
        self._restarted: set[str] = set()

    def of(self, cls: str, rows: Input, declares: bool) -> Numbers:
        """Return the ids of some rows. Only a table that `declares` instances gets new numbers."""
        table = _Table(self._database, rows, _loaded(self._conventions.get(cls, "numbered")))
        if not declares:
            if not (runs := table.known_runs()) and table.count:
                hint = (
                    "add an id column with the numbers that the view `instances` shows, or `load` the table."
                )
                raise PrmkbError(f"the rows of {cls} are numbered, and these are new", rows.place(0), hint)
            return Numbers(table.ids(runs))
        moved_from = self._restart(cls, table) if self._sync else None
        same = [] if self._append else list(filter(table.is_same_as, table.begun()))
        runs, done = (same[0].runs, same[0].last_row) if same else ([], 0)
        if done < table.last_row:
            if not self._append:
                table.refuse_known_rows(done)
            runs = [*runs, table.last_row, self._last_id(cls, table.earlier) - done]
            loaded = [*table.earlier, table.as_loaded(runs)]
            self._conventions.update({(cls, "numbered"): list(map(asdict, loaded))})
        return Numbers(table.ids(runs), moved_from)

    def _restart(self, cls: str, table: _Table) -> int:
        """Let a class's first table forget the earlier ones. Return its first row that may have moved."""
        if cls in self._restarted:
            return 1
        self._restarted.add(cls)
        unmoved = [each.last_row for each in table.begun() if not any(each.runs[1::2])]
        table.earlier = []
        return max(unmoved, default=0) + 1

    def _last_id(self, cls: str, earlier: list[Loaded]) -> int:
        stored = 0 if self._sync else self._database.count("load/last_number", cls=cls)
        return max([stored, *(each.last_id for each in earlier)])


def _loaded(stated: Any) -> list[Loaded]:
    """Read the convention. Up to format 3 it mapped each digest to its runs."""
    if isinstance(stated, dict):
        return [Loaded(None, digest, runs) for digest, runs in stated.items()]
    return [Loaded(**each) for each in stated or ()]


def _halves(last_row: int) -> list[tuple[int, int]]:
    return [(1, last_row // 2), (last_row // 2 + 1, last_row)]
