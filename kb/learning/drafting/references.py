"""Which column holds each table's ids, and which columns name the rows of a table.

A reference is an *inclusion*: most of a column's cells occur in a key. Small whole numbers occur in any key
that counts from one, so for them the names must agree too, or the ranges.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.learning.drafting.names import words_of
from prmkb.learning.drafting.profiles import Column, Profile
from prmkb.store.file.database import Database

ID_WORDS = {"id", "key", "code", "no", "nr", "num", "number", "ref", "pk", "fk", "uuid"}
KIN_WORDS = {"parent", "mother", "father", "sire", "dam", "manager", "boss", "supervisor", "reports"}
KIN_WORDS |= {"previous", "next", "upstream", "mom", "dad"}
KIN_WORDS |= {"mentor", "referrer", "referred", "reply", "spouse"}
GENERAL_NAMES = {*ID_WORDS, "name", "index", "rownames", "column1", "x", "label", "title"}
ROW_COUNTERS = {"rownames", "column1", "index", "unnamed0", "x", "row", "rowid", ""}
MEASURES = {"qty", "quantity", "count", "amount", "total", "age", "score", "rating", "price", "percent"}
MEASURES |= {"year", "month", "week", "day", "hour", "minute", "years", "months", "weeks", "days", "hours"}
MAX_KEYS = 4
"""So many columns of a table are tried as its key."""
NAMED_SHARE, SURE_SHARE, UNNAMED_SHARE = 0.25, 0.8, 0.7
"""The least share of a column's rows that the key must have, by how much the names agree."""
CHANCE_REPEATS = 5
NEARLY_UNIQUE = 0.8
"""A column with so many different ids for each row may be a key that has a few faults."""


@frozen
class Reference:
    """A column whose cells may name rows of a table, since so many `rows` and distinct `texts` are in its
    `key`."""

    column: Column
    key: Column
    rows: int
    """The rows that name a row of the key's table."""
    texts: int

    @property
    def dangling(self) -> int:
        return self.column.contents.filled - self.rows

    @property
    def share(self) -> float:
        return self.rows / self.column.contents.filled

    @property
    def is_for_table(self) -> bool:
        """Whether the column is named for the key's table, which is another."""
        return self.column.table is not self.key.table and _names_table(self.column, self.key.table)

    @property
    def is_named(self) -> bool:
        """Whether the column is named like the key, or for the key's table."""
        own = words_of(self.column.name)
        if self.column.table is self.key.table:
            # A word more than its own id has, as in related_ticket_id, makes it another row's.
            is_qualified = len(own) > 2 and is_own_id(self.column) and not self.column.is_unique
            return (is_qualified or not KIN_WORDS.isdisjoint(own)) and self.share >= UNNAMED_SHARE
        if own == ["id"]:  # as in Service.replicas.csv
            return self.column.table.name.rpartition(".")[0] == self.key.table.name
        if "".join(own) == "".join(words_of(self.key.name)) and "".join(own) not in GENERAL_NAMES:
            return True
        return self.is_for_table

    @property
    def is_foreign(self) -> bool:
        """Whether the column holds another table's ids, and not the other way round."""
        if self.column.table is self.key.table or not self.is_named:
            return False
        if _names_whole_table(self.column, self.column.table):  # as account_id does, beside loan_account
            return False
        return self.is_for_table or (merit(self.key), self.share) > (merit(self.column), self.coverage)

    @property
    def coverage(self) -> float:
        return self.texts / self.key.table.rows

    @property
    def rests_on_range(self) -> bool:
        """Whether all that speaks for it is that its numbers span those of a key that counts up."""
        table = self.column.table
        is_end_of_link = len(table.columns) == 2 and not _names_table(self.column, table)
        is_plain = not (self.is_named or looks_like_ids(self.column) or is_end_of_link)
        return is_plain and self.column.contents.numeric and _counts_up(self.key)

    @property
    def _is_hierarchy(self) -> bool:
        """Whether its numbers are all in the key, but for roots, which are blank or have one such as 0."""
        own, key = self.column.contents, self.key.contents
        marks_roots = own.low < key.low
        has_roots = marks_roots or own.filled < self.column.table.rows
        strangers = own.different_numbers - self.texts
        return has_roots and strangers <= (1 if marks_roots else 0)

    @property
    def is_likely(self) -> bool:
        """Whether chance is no likely cause of the inclusion. The less the names say, the more it takes."""
        own, key = self.column.contents, self.key.contents
        if self.is_named:
            return self.share >= NAMED_SHARE
        if is_own_id(self.column) and words_of(self.column.name) != ["id"]:
            return False
        if self.share < UNNAMED_SHARE or self.texts < max(own.different / 2, 2):
            return False
        if not key.numeric or not own.numeric:
            return not own.dates
        if not _counts_up(self.key):  # a number would seldom be a key by chance
            return self.texts >= 5 and self.share >= 0.9
        if self.share < 0.9 or self.column.is_unique:
            return False
        if self.column.table is self.key.table and not self._is_hierarchy:
            return False
        if not looks_like_ids(self.column) and not MEASURES.isdisjoint(words_of(self.column.name)):
            return False
        span = key.high - key.low + 1
        if not self.rests_on_range:
            return own.high - own.low + 1 >= span / 2 and own.high <= key.high + span / 10
        return self.texts >= 10 and max(abs(own.low - key.low), abs(own.high - key.high)) <= span / 20


def _counts_up(key: Column) -> bool:
    """Say whether a key holds a good part of all the numbers in its range."""
    contents = key.contents
    return contents.numeric and key.table.rows >= 0.3 * (contents.high - contents.low + 1)


def _singular(word: str) -> set[str]:
    return {word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y"}


def _is_named_for(own: list[str], table: list[str]) -> bool:
    """Say whether the words of a column name a table: `home_team_id` and `teamid` name `teams`, and `team`
    names `dim_team`."""
    stem = own[:-1] if len(own) > 1 and own[-1] in ID_WORDS else own
    tails = {"".join(stem[k:]) for k in range(len(stem))}
    tails |= {tail.removesuffix("id") for tail in tails}
    names = {name for k in range(len(table)) for name in _singular("".join(table[k:]))}
    return bool(names & tails - ID_WORDS - {""})


def _names_table(column: Column, table: Profile) -> bool:
    """Say whether a column is named for a table. `truth` in `duck_truth` is named for its own table, and so
    not for `dog_truth` as well."""
    own, words = words_of(column.name), words_of(table.name)
    if not _is_named_for(own, words):
        return False
    if table is column.table or looks_like_ids(column) or _names_whole_table(column, table):
        return True
    return not _is_named_for(own, words_of(column.table.name))


def _names_whole_table(column: Column, table: Profile) -> bool:
    return _is_named_for(words_of(column.name), ["".join(words_of(table.name))])


def is_own_id(column: Column) -> bool:
    """Say whether a column is called `id`, or is named as `loan_id` and `loan_no` are in `loans`."""
    words = words_of(column.name)
    if words == ["id"]:
        return True
    return _names_table(column, column.table) and (words[-1] in ID_WORDS or words[-1].endswith("id"))


def looks_like_ids(column: Column) -> bool:
    words = words_of(column.name)
    return bool(words) and (words[-1] in ID_WORDS or words[-1] in ("zip", "postcode", "zipcode"))


def counts_rows(column: Column) -> bool:
    """Say whether a column is the index that pandas or R write, which starts again in tomorrow's file."""
    name = "".join(words_of(column.name))
    return (
        name in ROW_COUNTERS
        and column.contents.integers
        and (column.is_unique or len(column.table.sources) > 1)
        and (column.contents.counts_rows or name in ("rownames", "column1", "unnamed0"))
    )


def _is_first(column: Column) -> bool:
    columns = column.table.columns
    has_index = counts_rows(columns[0]) and len(columns) > 1
    return column is columns[1 if has_index else 0]


class Merit(IntEnum):
    """How much a unique column looks like a key by itself."""

    NONE = 0
    """Only a reference to it can tell."""
    TEXT = 1
    """It holds texts that could be ids."""
    ID_LIKE = 2
    """Its name ends in a word such as `id` or `code`."""
    FIRST_ID_LIKE = 3
    """It has such a name, and is the table's first column."""
    OWN_ID = 4
    """It is named for its table, as `loan_id` is in `loans`."""
    ID = 5
    """It is called `id`."""


def merit(column: Column) -> Merit:
    words, contents, table = words_of(column.name), column.contents, column.table
    if words == ["id"]:
        return Merit.ID
    if (contents.is_prose or contents.has_units or contents.ambiguous) and not looks_like_ids(column):
        return Merit.NONE
    if is_own_id(column) or (_names_table(column, table) and not contents.numeric):
        return Merit.OWN_ID
    is_first, has_many_rows = _is_first(column), table.rows >= 20
    if looks_like_ids(column) and is_first:
        return Merit.FIRST_ID_LIKE
    if looks_like_ids(column) and has_many_rows:
        return Merit.ID_LIKE
    if not contents.numeric and (
        is_first or (has_many_rows and not contents.spaces and not contents.has_dates)
    ):
        return Merit.TEXT
    return Merit.NONE


@dataclass
class Relations:
    """The keys of some tables, and the references between them."""

    keys: dict[Profile, list[Column]] = field(default_factory=dict)
    """The key of each table. Where it has no column, the rows are numbered."""
    references: dict[Column, Reference] = field(default_factory=dict)
    links: dict[Profile, tuple[Reference, Reference]] = field(default_factory=dict)
    """The tables that only pair the rows of others: the owner of the slot, and its target."""
    to_flawed: list[Reference] = field(default_factory=list)
    """The likely references to columns of other tables in which a few ids repeat or are blank."""
    unsure: list[str] = field(default_factory=list)


def relations(
    database: Database, tables: Sequence[Profile], given: Mapping[Profile, list[Column]]
) -> Relations:
    """Choose each table's key, the columns that refer to keys, and the tables that only hold links.

    `given` are the keys that the user has named.
    """
    found, possible = Relations(), {table: _possible_keys(table, given.get(table)) for table in tables}
    columns = {column.number: column for table in tables for column in table.columns}
    flawed = [key for table in tables if table not in given for key in _flawed_keys(table)]
    tried = [*flawed, *(key for each in possible.values() for key in each)]
    rows = database.run("draft/inclusions", keys={"col": np.array([key.number for key in tried], np.int64)})
    included = [Reference(columns[column], columns[key], *counts) for column, key, *counts in rows]
    likely = [
        each
        for each in included
        if each.is_likely and not counts_rows(each.column) and not _is_for_another_table(each, tables)
    ]
    found.to_flawed = [
        each for each in likely if each.key in flawed and each.column.table is not each.key.table
    ]
    likely = [each for each in likely if each.key not in flawed]
    for table in tables:
        found.keys[table] = given[table] if table in given else _best_key(possible[table], likely)
    for each in sorted(likely, key=_strength, reverse=True):
        _consider(found, each)
    for table in tables:
        _find_link(found, table)
    return found


def _is_for_another_table(reference: Reference, tables: Sequence[Profile]) -> bool:
    """Say whether only values speak for a reference, while its column is named for some other table."""
    column = reference.column
    if reference.is_named:
        return False
    return any(table is not column.table and _names_table(column, table) for table in tables)


def _could_be_own_key(column: Column) -> bool:
    """Say whether a unique column looks enough like ids to go before one that refers to another table."""
    contents = column.contents
    if looks_like_ids(column) or merit(column) > Merit.TEXT:
        return True
    if contents.has_dates or not MEASURES.isdisjoint(words_of(column.name)):
        return False
    if contents.numeric:
        return _is_first(column) or _is_unique_by_design(column)
    return merit(column) > Merit.NONE and (_is_first(column) or contents.one_length)


def _is_unique_by_design(column: Column) -> bool:
    """Say whether as many random numbers from a column's range would have had many repeats."""
    span = column.contents.high - column.contents.low + 1
    return column.table.rows**2 / (2 * span) >= CHANCE_REPEATS


def _best_key(possible: list[Column], references: list[Reference]) -> list[Column]:
    """Return the column with the most votes, from its own looks and from those that refer to it, or none.

    A reference to another table, which may repeat tomorrow, is the key only of a table with none of its own.
    """
    votes: dict[Column, int] = {key: merit(key) for key in possible}
    if foreign := {each.column for each in references if each.column in votes and each.is_foreign}:
        own = [key for key in possible if key not in foreign and _could_be_own_key(key)]
        votes = {key: max(merit(key), Merit.TEXT) for key in own} or votes
    for each in references:
        if each.key not in votes or (each.column.is_unique and not each.is_named):
            continue
        if each.is_named or not each.key.contents.numeric:
            votes[each.key] += 3
        elif merit(each.key):  # numbers match by chance, so they only add to what else speaks for a key
            votes[each.key] += 1
    best = max(votes, key=votes.__getitem__, default=None)
    return [best] if best and votes[best] else []


def _possible_keys(table: Profile, given: list[Column] | None) -> list[Column]:
    if given is not None:
        return given if len(given) == 1 else []
    unique = [
        column
        for column in table.columns
        if column.is_unique
        and not counts_rows(column)
        and column.contents.length <= 100
        and (column.contents.whole or not column.contents.numeric or words_of(column.name) == ["id"])
    ]
    return sorted(unique, key=merit, reverse=True)[:MAX_KEYS]


def _flawed_keys(table: Profile) -> list[Column]:
    """Return the columns that look like a key, though a few of their ids repeat or are blank."""
    least = min(NEARLY_UNIQUE * table.rows, table.rows - 1)
    nearly = [
        column
        for column in table.columns
        if max(least, 2) <= column.contents.ids < table.rows and merit(column) > Merit.NONE
    ]
    return sorted(nearly, key=merit, reverse=True)[:MAX_KEYS]


def _strength(reference: Reference) -> tuple[bool, float, bool, float]:
    return reference.is_named, round(reference.share, 1), reference.is_for_table, reference.coverage


def _consider(found: Relations, reference: Reference) -> None:
    """Take a reference, unless its column has a stronger one, or it leads to a column that is not the key."""
    column, key = reference.column, reference.key
    is_key = found.keys[column.table] == [column]
    if (chosen := found.references.get(column)) is not None:
        if not chosen.is_named and found.keys[key.table] == [key]:
            found.unsure.append(f"{column} could as well name rows of {key.table.name}")
    elif found.keys[key.table] != [key]:
        if reference.is_named and not column.is_unique:
            found.unsure.append(
                f"{column} matches {key}, which is not the key of its table: name it with --key"
            )
    elif reference.rests_on_range and any(
        each.is_named and each.key is key and each.column.table is column.table
        for each in found.references.values()
    ):
        found.unsure.append(f"{column} has the range of {key}, but is taken to hold plain numbers")
    elif not is_key or _key_may_refer(found, reference):
        found.references[column] = reference
        if not reference.is_named:
            found.unsure.append(f"{column} is taken to name rows of {key.table.name}, by its values alone")
        elif reference.share < SURE_SHARE:
            found.unsure.append(f"only {reference.share:.0%} of {column} is found in {key}")


def _key_may_refer(found: Relations, reference: Reference) -> bool:
    """Say whether a table's key may also be a reference, as `user_id` is in `profiles`."""
    column, key = reference.column, reference.key
    if key in found.references or key.table is column.table or words_of(column.name) == ["id"]:
        return False
    return reference.is_for_table or not is_own_id(column)


def _find_link(found: Relations, table: Profile) -> None:
    """Note a table that only holds links: two references, with no pair twice. Nothing refers to it, and no
    owner dangles."""
    ends = [found.references[column] for column in table.columns if column in found.references]
    is_named = any(each.key.table is table for each in found.references.values())
    if len(table.columns) == len(ends) == 2 and table.different_pairs == table.rows and not is_named:
        for owner, target in (ends, ends[::-1]):
            if owner.rows == table.rows:
                found.links[table] = owner, target
                return


def doubt_key(found: Relations, table: Profile) -> None:
    """Note it if a table's key was chosen on thin grounds, or a column that looks like its key is none."""
    if len(found.keys[table]) > 1:
        return
    for key in found.keys[table]:
        is_named = any(each.key is key for each in found.references.values())
        if key in found.references or (merit(key) < Merit.FIRST_ID_LIKE and not is_named):
            found.unsure.append(
                f"{key} never repeats, so it is the key: a later row replaces the one with its key."
                f" To number the rows instead, use --key {table.name}="
            )
    if found.keys[table]:
        return
    for column in table.columns:
        if merit(column) >= Merit.OWN_ID and column not in found.references:
            found.unsure.append(f"{column} is no key, as it repeats or has blanks")
