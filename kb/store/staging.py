"""Rows on their way in. Tables and systems land in the same temporary tables, each row with its origin."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prmkb.errors import Place, PrmkbError, Problem, listing, refuse, suggest, warn
from prmkb.formats import tables
from prmkb.model.records import Columns, System
from prmkb.store.catalog import Catalog, closest_spelling
from prmkb.store.database import Database
from prmkb.store.inputs import Input, open_table


@dataclass(frozen=True)
class NamedTable:
    """A table with what it holds: the instances of `Server`, or the links of `Service.replicas`."""

    name: str
    path: Path

    @staticmethod
    def parse(text: str | Path) -> "NamedTable | None":
        """Read `Server.csv` or `Server=PATH`. Return None for anything else."""
        name, _, path = str(text).partition("=")
        if path and not Path(text).exists():
            return NamedTable(name, Path(path)) if tables.is_table(Path(path)) else None
        return NamedTable(tables.table_name(Path(text)), Path(text)) if tables.is_table(Path(text)) else None


class Staging:
    def __init__(self, database: Database, catalog: Catalog) -> None:
        self.database, self.catalog = database, catalog
        self.roles: set[str] = set()
        """The kinds of member that some staged column names."""
        self._places: list[Callable[[int], Place]] = []
        self._sources: list[tuple[int, bool, str]] = []
        self._headers: list[tuple[int, int, str, bool]] = []
        database.run("load/staging")

    def add_table(self, table: NamedTable, findings_only: bool = False) -> None:
        cls, slot = self._subject(table)
        roles = self.catalog.roles(cls)
        with open_table(self.database, table.path, {"id"}) as rows:
            names = _member_names(rows, roles)
            _check_columns(names, rows.place(0), roles, slot, findings_only)
            # An attribute that is really called `class` wins.
            subclass = "class" if "class" in names and "class" not in roles else None
            members = [name for name in names if name not in ("id", subclass, "")]
            if findings_only or slot:
                members = [name for name in members if name == slot or roles.get(name) == "attribute"]
            source = self._add_source(rows.place, not findings_only and not slot, "table", members, roles)
            column = {name: f"c{k}" for k, name in enumerate(names)}
            self.database.execute(
                f"""INSERT INTO staged
                SELECT $source, row, $base, {column[subclass] if subclass else "NULL"}, {column["id"]},
                    [{", ".join(column[name] for name in members)}]
                FROM ({rows.relation}) WHERE coalesce({", ".join(column.values())}) IS NOT NULL""",
                source=source,
                base=cls,
            )
            _check_unnamed(self.database, rows)

    def add_system(self, system: System) -> None:
        instances, links, parameters = system.instances, system.links, system.parameters
        self._add_columns(system.path, instances, True, np.full(len(instances["id"]), ""), instances["id"])
        self._add_columns(
            system.path, links, False, links["slot"], links["target_class"] + "[" + links["target_id"] + "]"
        )
        self._add_columns(system.path, parameters, False, parameters["name"], parameters["value"])
        self.roles |= {"slot", "parameter"}

    def finish(self) -> None:
        self.database.insert_rows("source", self._sources)
        self.database.insert_rows("header", self._headers)
        self.database.insert_rows("spelling", list(self.catalog.spellings.items()))

    def check(self, name: str) -> None:
        """Run a file whose last statement lists faulty rows, and refuse them."""
        refuse(self._problem(*fault) for fault in self.database.run(name))

    def place(self, source: int, row: int) -> Place:
        return self._places[source](row)

    def places_of(self, instances: Iterable[int]) -> dict[int, Place]:
        """Return the first row that mentions each of a few instances, where this write has one."""
        wanted = {"instance": np.array(list(instances), np.int64)}
        rows = self.database.execute(
            "SELECT instance, min((source, row)) FROM located SEMI JOIN wanted USING (instance) GROUP BY ALL",
            wanted=wanted,
        )
        return {instance: self.place(*origin) for instance, origin in rows}

    def _problem(self, source: int, row: int, message: str, hint: str, *other: Any) -> Problem:
        also = "" if other[0] is None else f" (also at {self.place(*other)})"
        return Problem(message + also, self.place(source, row), hint)

    def _subject(self, table: NamedTable) -> tuple[str, str | None]:
        """Return the class of a table, and its slot if it holds links."""
        place = Place(str(table.path))
        owner, _, slot = table.name.rpartition(".")
        spellings = self.catalog.spellings
        if closest_spelling(table.name, spellings) or not closest_spelling(owner, spellings):
            return self.catalog.find_class(table.name, place), None
        cls = self.catalog.find_class(owner, place)
        slots = [name for name, role in self.catalog.roles(cls).items() if role == "slot"]
        if (found := closest_spelling(slot, slots)) is None:
            raise PrmkbError(f"{cls} has no slot {slot!r}", place, suggest(slot, slots, "slots"))
        return cls, found

    def _add_source(
        self,
        place: Callable[[int], Place],
        declares: bool,
        naming: str,
        names: list[str],
        roles: dict[str, str],
    ) -> int:
        source = len(self._places)
        self._places.append(place)
        self._sources.append((source, declares, naming))
        self._headers += [(source, position, name, name in roles) for position, name in enumerate(names, 1)]
        self.roles |= {roles.get(name, "parameter") for name in names}
        return source

    def _add_columns(self, path: str, rows: Columns, declares: bool, names: Any, values: Any) -> None:
        """Stage rows of one cell each, as one source per name."""
        if not len(names):
            return
        kinds, kind = np.unique(names.astype(str), return_inverse=True)
        sources = [
            self._add_source(
                lambda row: Place(path, int(rows["line"][row])),
                declares,
                "system",
                [name] if name else [],
                {},
            )
            for name in kinds.tolist()
        ]
        columns = {"source": np.array(sources)[kind], "row": np.arange(len(kind)), "value": values}
        self.database.execute(
            "INSERT INTO staged SELECT source, row, class, class, id, [value::VARCHAR] FROM new_rows",
            new_rows=columns | {"class": rows["class"], "id": rows["id"]},
        )


def _member_names(rows: Input, roles: dict[str, str]) -> list[str]:
    """Return the column names as the model spells them."""
    known = {*roles, "id", "class"}
    names = [
        meant if (meant := closest_spelling(name, known)) and meant not in rows.names else name
        for name in rows.names
    ]
    if repeated := [name for name, uses in Counter(names).items() if name and uses > 1]:
        raise PrmkbError(f"there are two columns named {repeated[0]!r}", rows.place(0), "keep one of them.")
    if "id" not in names:
        raise tables.no_key_column(rows.place(0), {"id"})
    return names


def _check_columns(
    names: list[str], place: Place, roles: dict[str, str], slot: str | None, findings_only: bool
) -> None:
    others = [name for name in names if name not in ("id", "class", "")]
    if findings_only:
        attributes = [name for name, role in roles.items() if role == "attribute"]
        if not set(others) & set(attributes):
            hint = suggest(others[0] if others else "", attributes, "attributes")
            raise PrmkbError("the table has no column named for an attribute", place, hint)
        if ignored := [name for name in others if name not in attributes]:
            warn(f"only findings are read here, so these columns are passed over: {listing(ignored)}", place)
    elif slot:
        if slot not in others:
            raise PrmkbError(
                f"the table has no column named {slot}", place, f"its columns are id and {slot}."
            )
        if ignored := [name for name in others if name != slot and roles.get(name) != "attribute"]:
            warn(f"a table of links holds only id and {slot}; passed over: {listing(ignored)}", place)
    elif unknown := [name for name in others if name not in roles]:
        warn(
            f"the model does not know these columns, which are kept as properties: {listing(unknown)}", place
        )


def _check_unnamed(database: Database, rows: Input) -> None:
    """Spreadsheets add empty columns. One that has no name but holds a value would be lost."""
    if unnamed := [f"c{k}" for k, name in enumerate(rows.names) if not name]:
        filled = f"SELECT min(row) FROM ({rows.relation}) WHERE coalesce({', '.join(unnamed)}) IS NOT NULL"
        if (row := database.execute(filled)[0][0]) is not None:
            hint = "name the column, or delete it; pandas writes one unless given index=False."
            raise PrmkbError("the row has a value in a column without a name", rows.place(row), hint)
