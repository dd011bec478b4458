"""A user's table in the shape that a load expects, by the stored conventions: with a column `id`, and with
labels and numbers in the columns of attributes."""

from collections.abc import Iterable
from dataclasses import replace

from prmkb.errors import PrmkbError, listing, suggest, warn
from prmkb.formats.tables.cells import is_ambiguous
from prmkb.model.records import Type
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.evidence.meanings import decode
from prmkb.store.file.database import Database, literal
from prmkb.store.tables.conventions import Conventions
from prmkb.store.tables.numbering import Numbering
from prmkb.store.tables.opened import Input, run_on

VERBATIM = "prmkb_verbatim"
"""A column by which an export says that its ids are meant letter for letter."""
OTHER_ID = "id_"
"""What a column `id` is called where it does not hold the ids."""
OTHER = "other"
"""The label that stands for all that a type does not list."""
AS_TEXT = "_text"
"""Ends the name of the property that keeps what fits no label or id."""


def column_names(names: list[str]) -> list[str]:
    """Give a name to each column that has none."""
    return [name or f"column{k}" for k, name in enumerate(names, 1)]


def joined_key(cells: list[str]) -> str:
    """Return the SQL for the id that some cells spell together. It is null if one of them is."""
    return cells[0] if len(cells) == 1 else " || '|' || ".join(f"key_part({cell})" for cell in cells)


class Shaping:
    """Applies the conventions to one table of a class, or of the links in one of its slots."""

    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        conventions: Conventions,
        cls: str,
        slot: str | None,
        missing: Iterable[str] = (),
    ) -> None:
        """`missing` has the blanks that are named for this one table."""
        self._database, self._catalog, self._conventions = database, catalog, conventions
        self._cls, self._slot = cls, slot
        self.blanks = conventions.blanks(catalog, cls, missing)
        self.moved_from: int | None = None
        """Once the rows are numbered, the first whose number may have been that of another row."""
        self._key: list[str] | None = conventions.get(f"{cls}.{slot}", "key")
        if self._key is None:
            self._key = conventions.of_class(catalog, cls, "key")
        self._target: str | None = conventions.get(f"{cls}.{slot}", "target")
        self._keeps = not slot and conventions.of_class(catalog, cls, "unlisted") == "keep"
        self._spelling = {} if slot else conventions.spelt_slots(catalog, cls)
        self.expected: set[str] = {
            *(column for columns in self._spelling.values() for column in columns),
            *(conventions.of_class(catalog, cls, "properties") or ()),
            *(self._key or ()),
            *filter(None, [self._target, self._key and OTHER_ID]),
        }
        """The columns that are known, though they may be no members."""
        if self._keeps:
            self.expected |= {name + AS_TEXT for name in catalog.roles(cls)}

    def of(self, rows: Input, numbering: Numbering, declares: bool = False) -> Input:
        """Return the rows with a column `id`, and with the cells changed as the conventions say.

        In a class without a key, only a table that `declares` instances gets new numbers.
        """
        if VERBATIM in rows.names or (self._key is None and not self._keeps and not self._spelling):
            return rows
        roles = self._catalog.roles(self._cls)
        known = {*roles, *self.expected}
        # A column without a name stays so, unless it is known by its position, as in `column3`.
        names = [
            given if name or self._catalog.column_name(given, known) in known else ""
            for name, given in zip(rows.names, column_names(rows.names), strict=True)
        ]
        for column in self._key or ():
            if (spelt := closest_spelling(column, names)) and spelt not in roles:
                names[names.index(spelt)] = column
        cells = [f"c{k}" for k in range(len(names))]
        if self._keeps or self._key == []:  # these read the rows several times
            columns = ", ".join(cells)
            self._database.execute(
                f"CREATE OR REPLACE TEMP TABLE shaped AS SELECT row, {columns} FROM ({rows.relation})"
            )
            rows = replace(rows, relation="FROM shaped")
        if self._target and (target := closest_spelling(self._target, names)):
            names[names.index(target)] = self._slot or target
        slots = self._spelt_slots(names) if declares else {}
        if ids := self._ids(rows, names, known, numbering, declares):
            consumed = closest_spelling(self._key[0], names) if self._key and len(self._key) == 1 else None
            if consumed and self._catalog.column_name(consumed, roles) not in roles:
                del cells[names.index(consumed)], names[names.index(consumed)]
            names = [OTHER_ID if name.casefold() == "id" else name for name in names]
            names, cells = [*names, "id"], [*cells, ids]
        names, cells = [*names, *slots], [*cells, *slots.values()]
        if self._keeps:
            self._keep_unlisted(rows, names, cells)
        columns = ", ".join(f"{cell} AS s{k}" for k, cell in enumerate(cells))
        renamed = ", ".join(f"s{k} AS c{k}" for k in range(len(cells)))
        relation = f"SELECT row, {renamed} FROM (SELECT row, {columns} FROM ({rows.relation}))"
        return replace(rows, names=names, relation=relation)

    def _ids(
        self, rows: Input, names: list[str], known: set[str], numbering: Numbering, declares: bool
    ) -> str | None:
        """Return the SQL for a row's id, unless the column `id` is to hold it."""
        has_ids = closest_spelling("id", names) is not None
        if self._key is None or (self._key == [] and (self._slot or (has_ids and OTHER_ID not in known))):
            return None
        if not self._key:
            ids, self.moved_from = numbering.of(self._cls, rows, declares)
            return ids
        found = [closest_spelling(column, names) for column in self._key]
        if missing := [column for column, name in zip(self._key, found, strict=True) if name is None]:
            if has_ids and (self._slot or self._cls not in self._conventions.insisted):
                return None
            message = f"the table has no column {missing[0]!r}, which is in the key of {self._cls}"
            raise PrmkbError(message, rows.place(0), suggest(missing[0], names, "columns"))
        if twice := [name for name in found if name and names.count(name) > 1]:
            raise PrmkbError(f"there are two columns named {twice[0]!r}", rows.place(0), "keep one of them.")
        return joined_key([f"c{names.index(name)}" for name in found if name])

    def _spelt_slots(self, names: list[str]) -> dict[str, str]:
        """Return the SQL for the target of each slot, or each date, that several columns spell."""
        slots = {}
        for slot, columns in self._spelling.items():
            found = [name for column in columns if (name := closest_spelling(column, names))]
            if len(found) == len(columns) and slot not in names:
                slots[slot] = joined_key([f"c{names.index(name)}" for name in found])
                if (self._cls, slot) in self._catalog.dates:
                    slots[slot] = f"replace({slots[slot]}, '|', '-')"
        return slots

    def _keep_unlisted(self, rows: Input, names: list[str], cells: list[str]) -> None:
        """Text that fits no state becomes `other`, or else no finding. Either way a property keeps it."""
        catalog, attributes = self._catalog, self._catalog.attributes[self._cls]
        columns = [
            (k, member, catalog.type_of(attributes[member]))
            for k, name in enumerate(names)
            if (member := catalog.column_name(name, attributes)) in attributes
        ]
        if not columns:
            return
        written = f"SELECT [{', '.join(cells[k] for k, _, _ in columns)}] AS cells FROM shaped"
        numeric = [bool(kind.intervals) for _, _, kind in columns]
        for place, texts in run_on(self._database, "load/words", written, numeric=numeric):
            k, member, kind = columns[place]
            if unlisted := _unlisted(kind, texts, self.blanks):
                among = f"{cells[k]} IN ({', '.join(map(literal, unlisted))})"
                kept = member + AS_TEXT
                names.append(kept + AS_TEXT if kept in names else kept)
                cells.append(f"CASE WHEN {among} THEN {cells[k]} END")
                instead = literal(OTHER) if OTHER in kind.labels else "NULL"
                cells[k] = f"CASE WHEN {among} THEN {instead} ELSE {cells[k]} END"
                if OTHER not in kind.labels:
                    message = f"{self._cls}.{member} has no state for {listing(list(map(repr, unlisted)), 3)}"
                    hint = f"such a cell counts as blank, and its text is kept as the property {names[-1]}."
                    warn(message, rows.place(0), hint)
        for name in self._kept_texts([member for _, member, _ in columns]):
            if name not in names:  # all cells fit now, so what was kept for these rows is cleared
                names.append(name)
                cells.append("NULL::VARCHAR")

    def _kept_texts(self, members: list[str]) -> list[str]:
        """Return the stored properties that keep text which did not fit one of these attributes."""
        own = self._conventions.of_class(self._catalog, self._cls, "properties") or ()
        taken = {*own, *self._catalog.roles(self._cls)}
        names = sorted({member + AS_TEXT for member in members} - taken)
        return [name for (name,) in self._database.run("load/kept_texts", names=names)]


def _unlisted(kind: Type, texts: list[str], blanks: list[str]) -> list[str]:
    """Return the texts that are neither blank nor one state, nor a number that is refused as ambiguous."""
    others = sorted(set(texts) - set(kind.labels))
    return [
        text
        for text, meaning in zip(others, decode(kind, others, blanks=blanks), strict=True)
        if meaning.state is None and not meaning.is_blank and not (kind.intervals and is_ambiguous(text))
    ]
