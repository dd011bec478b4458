"""Small faults in ids, each of which would cost a table its key or its links."""

from collections.abc import Sequence

import numpy as np

from prmkb.errors import PrmkbError
from prmkb.learning.drafting.profiles import Column, Profile, read_rows
from prmkb.learning.drafting.references import Merit, Reference, Relations, is_own_id, looks_like_ids, merit
from prmkb.store.file.database import Database

OWN_SHARE, SHARED_SHARE = 0.05, 0.02
"""At most this share of the rows, or one row, is taken for a slip: in a column that is named as its table's
id, and in one that merely has the same ids as a column of another table."""


def refuse_flawed_key(database: Database, found: Relations, table: Profile) -> None:
    """Refuse a table whose key would be a column, but for a few ids that repeat or are blank."""
    key = found.keys[table]
    if len(key) > 1 or any(each.key in key and each.is_named for each in found.references.values()):
        return
    rival = merit(key[0]) if key and key[0] not in found.references else Merit.NONE
    for column in table.columns:
        if column.is_unique or column in found.references or column.contents.ids < 2:
            continue
        if rival < Merit.OWN_ID and any(each.key is column and _needs_it(each) for each in found.to_flawed):
            raise _flaw(database, column)
        if (
            rival < Merit.FIRST_ID_LIKE
            and is_own_id(column)
            and (_is_slip(column, OWN_SHARE) or _rows_repeat(database, column))
        ):
            raise _flaw(database, column)


def _needs_it(reference: Reference) -> bool:
    """Say whether a reference shows that the column it leads to is meant as a key."""
    key = reference.key
    if reference.is_for_table:
        return True
    return key is key.table.columns[0] and not reference.column.is_unique and _is_slip(key, SHARED_SHARE)


def _is_slip(column: Column, share: float) -> bool:
    rows = column.table.rows
    return rows - column.contents.ids <= max(share * rows, 1)


def _rows_repeat(database: Database, column: Column) -> bool:
    """Say whether a column's ids repeat only since whole rows do, as in a file that was pasted twice."""
    read_rows(database, column.table.sources, "drafted_row")
    return database.count("draft/different_rows") == column.contents.ids


def _flaw(database: Database, column: Column) -> PrmkbError:
    table = column.table
    places = read_rows(database, table.sources, "drafted_row").places
    ((source, row, text, earlier),) = database.run(
        "draft/flawed_id", position=table.columns.index(column) + 1
    )
    otherwise = "If it is no key, name one with --key TABLE=COLUMN; with no COLUMN, the rows are numbered."
    if text is None:
        message = f"the row has no {column.name}, which looks like the key of {table.name}"
        return PrmkbError(message, places[source](row), f"fill it in, or delete the row. {otherwise}")
    also = places[earlier[0]](earlier[1])
    message = f"{text!r} repeats (also at {also}), though {column.name} looks like the key of {table.name}"
    return PrmkbError(message, places[source](row), f"keep one row for each id. {otherwise}")


def missed_links(database: Database, found: Relations, tables: Sequence[Profile]) -> list[str]:
    """Say why a column that is named for a table names none of its rows, or why some of its cells do not."""
    keys = [key[0] for key in found.keys.values() if len(key) == 1]
    pairs = [each for each in found.references.values() if each.dangling]
    for column in (column for table in tables for column in table.columns):
        if (
            column.contents.filled
            and column not in found.references
            and column not in found.keys[column.table]
        ):
            possible = (Reference(column, key, 0, 0) for key in keys if key.table is not column.table)
            pairs += [each for each in possible if each.is_named]
    if not pairs:
        return []
    wanted = {
        "col": np.array([each.column.number for each in pairs]),
        "key": np.array([each.key.number for each in pairs]),
    }
    near = {(column, key): rest for column, key, *rest in database.run("draft/near_misses", pairs=wanted)}
    doubts = []
    for each in pairs:
        if (miss := near.get((each.column.number, each.key.number))) is not None:
            rows, ours, theirs = miss
            doubts.append(
                f"{each.column} has {ours!r} where {each.key} has {theirs!r}, so {rows:,} of its rows"
                " get no link: write both with the same zeros in front, and the same letter case"
            )
        elif each.column not in found.references and looks_like_ids(each.column):
            doubts.append(
                f"{each.column} is no link to {each.key.table.name}: too few of its cells are in {each.key}"
            )
    return doubts
