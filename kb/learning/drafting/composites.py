"""Keys of several columns, and the tables that name rows by them.

Any columns may be unique together by chance. So such a key is taken only if another table has columns of the
same names, and most of its rows are found by them.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from prmkb.base.frozen import frozen
from prmkb.learning.drafting.names import words_of
from prmkb.learning.drafting.profiles import Column, Profile, read_rows
from prmkb.learning.drafting.references import NAMED_SHARE, SURE_SHARE, Relations, counts_rows
from prmkb.store.file.database import Database
from prmkb.store.tables.shaping import joined_key

MAX_PARTS, MAX_SHARED = 4, 8
"""A key has so many columns at most, from the first so many that two tables share."""


@frozen
class CompositeReference:
    """Some `columns` that together name rows of another table by its `key`."""

    columns: list[Column]
    key: list[Column]
    dangling: int
    """The rows that fill all the columns, and name no row of the key's table."""


def composite_references(
    database: Database, tables: Sequence[Profile], found: Relations, numbered: Collection[Profile]
) -> list[CompositeReference]:
    """Find the sets of columns that name rows of another table by a key of several columns.

    A table that has no key yet gets, in `found`, the one by which another first refers to it, unless the
    user wants it `numbered`.
    """
    references: list[CompositeReference] = []
    rows = _Rows(database)
    for target in (table for table in tables if len(found.keys[table]) != 1 and table not in numbered):
        for source in tables:
            is_reverse = any((r.key[0].table, r.columns[0].table) == (source, target) for r in references)
            if is_reverse or not (shared := _shared(target, source)):
                continue
            least = NAMED_SHARE if found.keys[target] else SURE_SHARE
            keys = [found.keys[target]] if found.keys[target] else _unique_sets(rows, list(shared))
            for key in keys:
                if not all(column in shared for column in key):
                    continue
                columns = [shared[column] for column in key]
                filled, included = rows.inclusion(columns, key)
                if included and included >= least * filled:
                    references.append(CompositeReference(columns, key, filled - included))
                    if not found.keys[target]:
                        found.keys[target] = key
                        found.unsure.append(
                            f"{target.name} is taken to have the key {', '.join(c.name for c in key)}, since"
                            f" {source.name} has those columns too: a later row replaces the one with its key"
                        )
                    break
    rows.drop()
    return references


def _shared(target: Profile, source: Profile) -> dict[Column, Column]:
    """Pair the columns of two tables by name. Two tables of the same shape are parts of one, and get none."""
    ours, theirs = ({"".join(words_of(c.name)): c for c in table.columns} for table in (target, source))
    pairs = {column: theirs[name] for name, column in ours.items() if name in theirs}
    return pairs if len(pairs) > 1 and ours.keys() != theirs.keys() else {}


def _unique_sets(rows: "_Rows", shared: list[Column]) -> Iterator[list[Column]]:
    """Yield the smallest sets of some columns in which no row repeats."""
    parts = [column for column in shared if _can_be_part(column)][:MAX_SHARED]
    for size in range(2, MAX_PARTS + 1):
        unique = [
            list(key)
            for key in combinations(parts, size)
            if math.prod(column.contents.ids for column in key) >= key[0].table.rows and rows.is_unique(key)
        ]
        if unique:
            yield from unique
            return


def _can_be_part(column: Column) -> bool:
    contents, rows = column.contents, column.table.rows
    is_amount = contents.numeric and not contents.whole
    return contents.filled == rows and 1 < contents.ids < rows and not is_amount and not counts_rows(column)


class _Rows:
    """The rows of the tables. A profile keeps none, so each table is read again when it is first needed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._names: dict[Profile, str] = {}

    def _ids(self, columns: Sequence[Column]) -> str:
        """Return the SQL for the id that some columns of a table spell in each row that fills them."""
        table = columns[0].table
        if table not in self._names:
            self._names[table] = name = f"drafted_table_{len(self._names)}"
            read_rows(self._database, table.sources, name)
        spelt = joined_key([f"cells[{table.columns.index(column) + 1}]" for column in columns])
        return f"SELECT {spelt} AS id FROM {self._names[table]} WHERE id IS NOT NULL"

    def is_unique(self, key: Sequence[Column]) -> bool:
        ((different,),) = self._database.execute(f"SELECT count(DISTINCT id) FROM ({self._ids(key)})")
        return bool(different == key[0].table.rows)

    def inclusion(self, columns: Sequence[Column], key: Sequence[Column]) -> tuple[int, int]:
        """Count the rows that fill some columns, and those of them that occur in a key."""
        ((filled, included),) = self._database.execute(
            f"SELECT count(*), count(*) FILTER (id IN ({self._ids(key)})) FROM ({self._ids(columns)})"
        )
        return filled, included

    def drop(self) -> None:
        for name in self._names.values():
            self._database.execute(f"DROP TABLE {name}")
