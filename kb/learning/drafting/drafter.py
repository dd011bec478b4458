"""From the profiles of some tables to the text of a model, and an account of what was decided."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from anyascii import anyascii

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError, printable, suggest
from prmkb.formats.networks.format_notes import name_notes
from prmkb.formats.o3prm.notes import note_lines
from prmkb.formats.o3prm.writer import RESERVED
from prmkb.learning.drafting.composites import CompositeReference, composite_references
from prmkb.learning.drafting.dates import dated_keys, split_dates
from prmkb.learning.drafting.domains import DATES, domains
from prmkb.learning.drafting.flaws import missed_links, refuse_flawed_key
from prmkb.learning.drafting.profiles import Column, Profile, profiles
from prmkb.learning.drafting.references import doubt_key, relations
from prmkb.results.learned import DraftedColumn
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.file.database import Database
from prmkb.store.tables.conventions import EVERY, Dangling, Stated, notes
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.shaping import OTHER_ID

CLASS_WORDS = {*RESERVED.split("|"), "boolean", "static", "factor", "decision", "utility"}
MEMBER_WORDS = {"dependson", "prev"}
FATES = {"unset": "are left unset", "create": "get new instances", "refuse": "are refused"}
"""What becomes of the rows with a dangling reference."""
WIDTH = 110
HEADING = """\
// A draft: a class for each table, and no arcs yet. `{ ? }` is a table that `prmkb fit` learns.
// You can change the types, delete attributes, write parents with `dependson`, and load the file again.
"""
FOOTING = "// These lines tell `load` how to read the tables.\n"


@frozen
class _Member:
    declaration: str
    remark: str


class _Decision(NamedTuple):
    """What a column becomes."""

    role: str
    detail: str
    kind: str | None = None
    """The type or the class of its member, if it becomes one."""


class Draft:
    """A model for some tables, with the account of each column and the doubts that remain."""

    def __init__(
        self,
        database: Database,
        tables: Sequence[NamedTable],
        keys: Mapping[str, list[str]],
        dangling: Dangling,
    ) -> None:
        self.unsure: list[str] = []
        self._tables = profiles(database, tables)
        self._check_tables(self._tables)
        given = _given(self._tables, keys)
        self._relations = found = relations(database, self._tables, given)
        self._kept = [table for table in self._tables if table not in found.links]
        numbered = [table for table, key in given.items() if not key]
        composites = composite_references(database, self._kept, found, numbered)
        self._in_composites = {column for each in composites for column in (*each.columns, *each.key)}
        for table in self._kept:
            if table not in given:
                refuse_flawed_key(database, found, table)
                doubt_key(found, table)
        self.unsure += found.unsure + missed_links(database, found, self._tables)
        self._classes = dict(
            zip(self._kept, _aliases([t.name for t in self._kept], CLASS_WORDS), strict=True)
        )
        headers = list(dict.fromkeys(column.name for table in self._tables for column in table.columns))
        self._aliases = dict(zip(headers, _aliases(headers, MEMBER_WORDS), strict=True))
        plain = [
            column
            for table in self._kept
            for column in table.columns
            if column not in found.references and found.keys[table] != [column]
        ]
        self._domains, oddities = domains(database, plain)
        self.unsure += oddities
        self._dangling = dangling
        self._conventions: Stated = {(EVERY, "dangling"): dangling}
        self._members: dict[Profile, dict[str, _Member]] = {table: {} for table in self._kept}
        self._shown: dict[str, str] = {}
        """The header of each member that is spelt otherwise."""
        self.columns: list[DraftedColumn] = []
        self._dates: list[DraftedColumn] = []
        """The properties that the model declares as dates."""
        self.classes: dict[str, str] = {}
        self.tables: list[NamedTable] = []
        """The tables to load, each under the name of its class or slot."""
        keys_of_one = [
            key[0] for key in found.keys.values() if len(key) == 1 and self._name(key[0]) != OTHER_ID
        ]
        self._dated_keys = dated_keys(database, keys_of_one)
        dates = [*self._dated_keys, *(column for column, domain in self._domains.items() if domain.is_date)]
        for table in self._kept:
            self._add_class(table)
            for name, parts in split_dates(table, dates):
                self._add_date(name, parts)
        for reference in composites:
            self._add_composite(reference)
        for table in found.links:
            self._add_link(table)

    def _check_tables(self, tables: list[Profile]) -> None:
        """Note the tables that come in parts or have no rows. Refuse them if none has any."""
        self.unsure += [
            f"{len(table.sources)} tables are taken for parts of {table.name}: NAME=PATH keeps one apart"
            for table in tables
            if len(table.sources) > 1
        ]
        self.unsure += [
            f"{table.name} has no rows to tell its types by" for table in tables if not table.rows
        ]
        if not any(table.rows for table in tables):
            raise PrmkbError("the table has no rows to draft a model from", tables[0].sources[0].place)

    def _name(self, column: Column) -> str:
        return OTHER_ID if column.name.casefold() == "id" else self._aliases[column.name]

    def _load_as(self, table: Profile, subject: str) -> None:
        self.tables += [replace(source, name=subject, other_name=None) for source in table.sources]

    def _add_class(self, table: Profile) -> None:
        cls, key, properties = self._classes[table], self._relations.keys[table], []
        self._load_as(table, cls)
        named = f"key {_listed(key)}" if key else "numbered"
        self.classes[cls] = f"{table.rows:,} rows, {named}"
        for column in table.columns:
            role, detail, kind = self._decided(column)
            self.columns.append(DraftedColumn(table.name, column.name, role, detail))
            if kind and role == "property":
                self._dates.append(self.columns[-1])
            if kind:
                name, body = self._name(column), " { ? }" if role == "attribute" else ""
                self._members[table][name] = _Member(f"{kind} {name}{body};", detail)
                if name not in (column.name, OTHER_ID):
                    self._shown[name] = column.name
            elif role == "property" and (
                column.contents.ids or column.name != f"column{table.columns.index(column) + 1}"
            ):
                properties.append(OTHER_ID if self._name(column) == OTHER_ID else column.name)
        self._conventions |= {(cls, "table"): table.name, (cls, "key"): [column.name for column in key]}
        self._conventions |= {(cls, "properties"): properties, (cls, "unlisted"): "keep"}
        self._conventions[cls, "missing"] = list(table.sources[0].missing)

    def _decided(self, column: Column) -> _Decision:
        if reference := self._relations.references.get(column):
            target = self._classes[reference.key.table]
            return _Decision("slot", self._naming([reference.key], reference.dangling), target)
        if (domain := self._domains.get(column)) is None:
            if column in self._dated_keys:
                return _Decision("key", DATES.detail, DATES.type)
            return _Decision("key", "")
        if domain.doubt and column not in self._in_composites:
            self.unsure.append(f"{column} {domain.doubt}")
        if not domain.type:
            return _Decision("property", domain.detail)
        blank = 1 - column.contents.filled / column.table.rows
        detail = f"{domain.detail}; {_percent(blank)} blank" if blank else domain.detail
        return _Decision("property" if domain.is_date else "attribute", detail, domain.type)

    def _naming(self, key: list[Column], dangling: int) -> str:
        """Describe a slot."""
        text = f"names a row of {self._classes[key[0].table]} by {_listed(key)}"
        return f"{text}; {dangling:,} rows name none, and {FATES[self._dangling]}" if dangling else text

    def _taken(self, table: Profile) -> set[str]:
        """Return the names that a new member of a table's class cannot have."""
        return {*self._members[table], *(column.name for column in table.columns), *MEMBER_WORDS, "id"}

    def _add_date(self, name: str, parts: list[Column]) -> None:
        table, detail = parts[0].table, f"the date that {_listed(parts)} spell"
        (name,) = _aliases([name], self._taken(table))
        self._members[table][name] = _Member(f"{DATES.type} {name};", detail)
        self._conventions[f"{self._classes[table]}.{name}", "columns"] = [c.name for c in parts]
        self._dates.append(
            DraftedColumn(table.name, _listed(parts), "property", f"together the date `{name}`")
        )
        self.columns.append(self._dates[-1])

    def _add_composite(self, reference: CompositeReference) -> None:
        table, target = reference.columns[0].table, self._classes[reference.key[0].table]
        (name,) = _aliases([target], self._taken(table))
        detail = self._naming(reference.key, reference.dangling)
        self._members[table][name] = _Member(f"{target} {name};", detail)
        self._conventions[f"{self._classes[table]}.{name}", "columns"] = [c.name for c in reference.columns]
        self.columns.append(DraftedColumn(table.name, _listed(reference.columns), "slot", detail))

    def _add_link(self, table: Profile) -> None:
        owner, target = self._relations.links[table]
        members, cls = self._members[owner.key.table], self._classes[owner.key.table]
        name, taken = self._name(target.column), self._taken(owner.key.table)
        if name in taken:
            (name,) = _aliases([table.name], taken)
        detail = f"{table.rows:,} links, from the table {table.name}"
        members[name] = _Member(f"{self._classes[target.key.table]}[] {name};", detail)
        subject = f"{cls}.{name}"
        self._load_as(table, subject)
        self._conventions |= {(subject, "table"): table.name, (subject, "key"): [owner.column.name]}
        self._conventions[subject, "target"] = target.column.name
        self.columns += [
            DraftedColumn(table.name, end.column.name, "link", f"the {side} of the multiple slot {subject}")
            for side, end in (("owner", owner), ("target", target))
        ]

    @property
    def text(self) -> str:
        parts = [HEADING + "".join(_comment(f"Unsure: {doubt}.", "") for doubt in self.unsure)]
        for table, cls in self._classes.items():
            lines = [_comment(f"{table.name}: {self.classes[cls]}.", ""), f"class {cls} {{\n"]
            lines += [_declared(member) for member in self._members[table].values()]
            properties = [c for c in self.columns if c.table == table.name and c.role == "property"]
            if others := [column for column in properties if column not in self._dates]:
                listed = ", ".join(f"{column.column} ({column.detail})" for column in others)
                lines.append(_comment(f"Kept as properties: {listed}.", "  "))
            parts.append("".join(lines) + "}\n")
        shown = "".join(
            note_lines(name, name_notes(name, name, header)) for name, header in self._shown.items()
        )
        stated = {key: value for key, value in self._conventions.items() if value or key[1] == "key"}
        return "\n".join([*parts, FOOTING + notes(stated) + shown])


def _given(tables: Sequence[Profile], keys: Mapping[str, list[str]]) -> dict[Profile, list[Column]]:
    """Return the columns of the keys that the user has named."""
    by_name = dict(zip(_aliases([table.name for table in tables], CLASS_WORDS), tables, strict=True))
    by_name |= {table.name: table for table in tables}
    found: dict[Profile, list[Column]] = {}
    for name, wanted in keys.items():
        if (spelling := closest_spelling(name, by_name)) is None:
            raise PrmkbError(
                f"there is no table {name!r}", Location("--key"), suggest(name, by_name, "tables")
            )
        table = by_name[spelling]
        columns, found[table] = {column.name: column for column in table.columns}, []
        for each in wanted:
            if (header := closest_spelling(each, columns)) is None:
                hint = suggest(each, columns, "columns")
                raise PrmkbError(
                    f"the table has no column {each!r} for its key", table.sources[0].place, hint
                )
            found[table].append(columns[header])
    return found


def _aliases(names: Sequence[str], reserved: Iterable[str]) -> list[str]:
    """Return a different word for each name. One that is a word already stays as it is."""
    reserved = set(reserved)
    kept = {name for name in names if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)} - reserved
    taken, found = {name.casefold() for name in (*kept, *reserved, "id")}, []
    for name in names:
        alias = name
        if name not in kept:
            stem = re.sub(r"\W+", "_", anyascii(name.replace("%", " percent"))).strip("_")
            alias = stem = stem if stem[:1].isalpha() else f"x{stem}"
            number = 1
            while alias.casefold() in taken:
                number += 1
                alias = f"{stem}_{number}"
            taken.add(alias.casefold())
        found.append(alias)
    return found


def _listed(columns: Iterable[Column]) -> str:
    return ", ".join(column.name for column in columns)


def _percent(share: float) -> str:
    if share < 0.005:
        return "under 1%"
    return "over 99%" if share > 0.995 else f"{share:.0%}"


def _comment(text: str, indent: str) -> str:
    lines = textwrap.wrap(printable(text), WIDTH - len(indent) - 3, break_long_words=False)
    # No remark may pass for one of the lines that a load reads.
    return "".join(f"{indent}// {line.replace('prmkb', 'prm-kb')}\n" for line in lines)


def _declared(member: _Member) -> str:
    """Return a member with its remark beside it, or above it if it is long. Lines break between labels."""
    if len(line := f"  {member.declaration:<52}  // {printable(member.remark)}\n") <= WIDTH:
        return line
    lines = ["  "]
    for part in re.findall(r'(?:"[^"]*"|[^",])+(?:, |$)', member.declaration):
        if len(lines[-1]) + len(part) > WIDTH and lines[-1].strip():
            lines.append("    ")
        lines[-1] += part
    return _comment(member.remark, "  ") + "".join(f"{line.rstrip()}\n" for line in lines)
