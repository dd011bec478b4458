"""What a user's SQL can read besides the stored views: a view for each class, and the user's own tables."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from prmkb.errors import PrmkbError, suggest
from prmkb.formats.tables.cells import MISSING_WORDS, Missing, blank_spellings, named_blanks
from prmkb.formats.tables.frames import Frame
from prmkb.store.file.database import Database, Table, literal, quote, schema, statement
from prmkb.store.tables import selects
from prmkb.store.tables.checks import refuse_units
from prmkb.store.tables.inputs import NamedTable, as_text

OwnTables = Mapping[str, str | Path | Frame | NamedTable]
CLASS_SCHEMA = "class"


def own_tables(tables: OwnTables | None, missing: Missing = None) -> dict[str, NamedTable]:
    """Check the names of the user's tables, and tell each table the blanks that `missing` names."""
    if not isinstance(tables, Mapping | None):
        raise PrmkbError("tables must be a mapping", hint="write tables={'name': frame}, or give a path.")
    found, blanks = {}, named_blanks(missing)
    for name, source in (tables or {}).items():
        if not re.fullmatch(r"[^\W\d]\w*", str(name)):
            raise PrmkbError(
                f"{name!r} cannot name a table", hint="use letters, digits and _, as in NAME=PATH."
            )
        is_ready = isinstance(source, NamedTable)
        found[name] = source if is_ready else NamedTable.of(name, source).with_blanks(blanks)
    return found


def read_tables(database: Database, tables: OwnTables | None) -> dict[str, tuple[str, list[str]]]:
    """Copy each to a temporary table, with its cells as text in c0, c1, ... and as typed in r0, r1, ...

    A blank is NULL in `c`. Return that table and the names of its columns, by the user's name for it.
    """
    found = {}
    for number, (name, table) in enumerate(own_tables(tables).items()):
        copy, blanks = f"own_table_{number}", blank_spellings(table.missing)
        with table.open(database, lambda header: bool(header.strip())) as rows:
            refuse_units(rows, blanks)
            named = [k for k, header in enumerate(rows.names) if header]
            cells = ", ".join(f"c{k} AS c{n}, r{k} AS r{n}" for n, k in enumerate(named))
            is_typed = bool(named) and not blanks and set(rows.typed).issuperset(named)
            if is_typed:  # making text takes far longer than copying, and may not be needed
                written = ", ".join(f"r{k} AS n{k}" for k in named)
                database.execute(
                    f"CREATE OR REPLACE TEMP TABLE {copy}_typed AS SELECT {written} FROM ({rows.relation})"
                )
                select = f"FROM ({as_text(database, f'{copy}_typed')}) WHERE {_filled(range(len(named)))}"
                database.execute(
                    f"CREATE OR REPLACE TEMP VIEW {copy}_text AS SELECT * EXCLUDE (row) {select}"
                )
            else:
                select = f"SELECT {cells} FROM ({rows.relation}) WHERE {_filled(named)}"
                database.execute(f"CREATE OR REPLACE TEMP TABLE {copy} AS {select}")
        names = [rows.names[k] for k in named]
        if is_typed:
            copy += "_text"
        else:
            _empty_blanks(database, copy, names, blanks)
        found[name] = copy, names
    return found


def _filled(columns: Iterable[int]) -> str:
    return f"coalesce({', '.join(f'c{k}' for k in columns)}) IS NOT NULL"


def numeric_table(database: Database, copy: str) -> tuple[str, list[bool]] | None:
    """If every cell of a `copy` was given as a number, return a table of those, and which columns are
    whole."""
    if not copy.endswith("_text"):
        return None
    table = copy.removesuffix("_text") + "_typed"
    kinds = list(database.describe(f"FROM {table}").values())
    is_whole = [kind in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT") for kind in kinds]
    if not all(whole or kind == "DOUBLE" for whole, kind in zip(is_whole, kinds, strict=True)):
        return None
    ((rows, *filled),) = database.execute(f"SELECT count(*), count(COLUMNS(*)) FROM {table}")
    return (table, is_whole) if min(filled) == rows else None


def _empty_blanks(database: Database, copy: str, names: list[str], named: list[str]) -> None:
    """Empty the `named` blanks, and words such as NA among numbers. A column `id` stays as it is."""
    worded = {column for (column,) in database.run("own_blank_columns", own=Table(copy), named=named)}
    changes = []
    for k, name in enumerate(names):
        blanks = [*named, *MISSING_WORDS] if f"c{k}" in worded else named
        if blanks and name.casefold() != "id":
            changes.append(f"c{k} = CASE WHEN c{k} NOT IN ({', '.join(map(literal, blanks))}) THEN c{k} END")
    if changes:
        database.execute(f"UPDATE {copy} SET {', '.join(changes)}")


def with_tables(database: Database, select: str, tables: OwnTables | None = None) -> str:
    """Make the views that a SELECT reads, and return it with their names in the place of the user's.

    A name is first that of one of the user's tables, then of a view, and last of a class.
    """
    own = {name.casefold(): table for name, table in read_tables(database, tables).items()}
    try:
        tree = selects.parsed(database, select)
        read = [node for node in selects.nodes(tree) if node.get("type") == "BASE_TABLE"]
    except RecursionError:
        return select
    views = {"result", *re.findall(r"(?m)^CREATE VIEW (\w+)", schema("views"))} - set(own)
    if not (read := [node for node in read if selects.table_name(node).casefold() not in views]):
        return select
    internal = re.findall(r"(?m)^CREATE (?:TABLE|VIEW) (\w+)", schema("tables") + schema("shorthands"))
    classes, renamed = database.run("class_names", internal=internal), False
    for node in read:
        name, view = selects.table_name(node), quote(f"view of {selects.table_name(node)}")
        if name.casefold() in own:
            rows = _typed(database, *own[name.casefold()])
        elif cls := _class_named(name, classes):
            rows = _class_rows(database, cls)
        else:
            continue
        database.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS {rows}")
        node.update(
            alias=node["alias"] or node["table_name"],
            catalog_name="",
            schema_name="",
            table_name=f"view of {name}",
        )
        if "qualified_name" in node:
            node["qualified_name"] = {"path": [f"view of {name}"]}
        renamed = True
    return selects.written(database, tree) if renamed else select


def _class_named(name: str, classes: list[tuple[str, bool]]) -> str | None:
    """Return the class that `class.Server` stands for, or `Server` if that name is free."""
    prefix, _, rest = name.partition(".")
    wanted = rest if (explicit := prefix.casefold() == CLASS_SCHEMA and bool(rest)) else name
    free = [cls for cls, is_free in classes if is_free or explicit]
    for key in (str, str.casefold):
        if len(meant := [cls for cls in free if key(wanted) in (key(cls), key(cls.rpartition(".")[2]))]) == 1:
            return meant[0]
    if explicit:
        raise PrmkbError(f"there is no class {wanted!r}", hint=suggest(wanted, free, "classes"))
    return None


def _class_rows(database: Database, cls: str) -> str:
    members = database.run("class_columns", cls=cls)
    cells: dict[str, list[str]] = {"slot": [], "property": [], "attribute": []}
    columns = ["id"]
    if all(name.casefold() != "class" for name, *_ in members):
        columns.append("i.class")
    for k, (name, role, default) in enumerate(members):
        ours, column = f"name = {literal(name)}", f"m{k}"
        if role == "slots":
            cells["slot"].append(f"list(value ORDER BY target) FILTER ({ours}) AS m{k}")
            column = f"coalesce(m{k}, [])"
        else:
            cells["property" if role in ("int", "real") else role].append(
                f"max(CASE WHEN {ours} THEN value END) AS m{k}"
            )
        if role in ("int", "real"):
            defaults = " ".join(
                f"WHEN {literal(each)} THEN {'NULL' if value is None else repr(value)}"
                for each, value in default.items()
            )
            kind = "BIGINT" if role == "int" else "DOUBLE"
            column = f"coalesce(try_cast(m{k} AS DOUBLE), CASE i.class {defaults} END)::{kind}"
        columns.append(f"{column} AS {quote(name)}")
    fields = {role: ", ".join(["instance", *each]) for role, each in cells.items()}
    return (
        statement("class_rows")
        .format(cls=literal(cls), columns=", ".join(columns), **fields)
        .rstrip()
        .removesuffix(";")
    )


def _typed(database: Database, table: str, names: list[str]) -> str:
    """Return a SELECT of a user's table. A column of text that holds only numbers is cast, but for the id."""
    kinds = database.describe(f"FROM {table}")
    found = dict(database.run("own_column_types", own=Table(table)))

    def cell(k: int) -> str:
        if kinds[f"r{k}"] != "VARCHAR":
            return f"CASE WHEN c{k} IS NOT NULL THEN r{k} END"
        kind = None if names[k].casefold() == "id" else found.get(f"c{k}")
        if kind in ("BIGINT", "DOUBLE"):
            return f"try_cast(c{k} AS {kind})"
        return f"as_number(c{k})" if kind else f"c{k}"

    return f"SELECT {', '.join(f'{cell(k)} AS {quote(name)}' for k, name in enumerate(names))} FROM {table}"
