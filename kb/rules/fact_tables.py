"""The user's tables that are stored for rules to read. Each is a predicate, with an argument for each column."""

from collections.abc import Mapping

from prmkb.store.file.database import Database, literal
from prmkb.store.tables.user_tables import OwnTables, read_tables
from prmkb.store.write_report import Changes

Copies = dict[str, tuple[str, list[str]]]
"""For each table, a relation with its cells as text in c0, c1, ..., and the names of its columns."""


def store(database: Database, tables: OwnTables) -> Changes:
    """Store each table under its name, in place of an earlier one of that name."""
    changes = Changes()
    for name, (copy, columns) in read_tables(database, tables).items():
        cells = ", ".join(f"c{k}" for k in range(len(columns)))
        changes += Changes(changed=1) if remove(database, name) else Changes(added=1)
        database.execute("INSERT INTO fact_table VALUES ($name, $columns)", name=name, columns=columns)
        database.execute(f"INSERT INTO fact SELECT $name, [{cells}] FROM {copy}; ", name=name)
        database.execute(f"DROP TABLE {copy}")
    return changes


def remove(database: Database, name: str) -> bool:
    """Remove a table, and say whether there was one."""
    database.execute("DELETE FROM fact WHERE name = $name", name=name)
    return bool(database.execute("DELETE FROM fact_table WHERE name = $name RETURNING name", name=name))


def stored(database: Database) -> Copies:
    copies = {}
    for name, columns in database.execute("FROM fact_table ORDER BY name"):
        cells = ", ".join(f"cells[{k + 1}] AS c{k}" for k in range(len(columns)))
        copies[name] = f"(SELECT {cells} FROM fact WHERE name = {literal(name)})", columns
    return copies


def relations(copies: Copies) -> Mapping[str, str]:
    """Return each table as a relation of rules, in which an empty cell is the empty text."""
    found = {}
    for name, (copy, columns) in copies.items():
        cells = [f"coalesce(id_key(c{k}), '') AS c{k}" for k in range(len(columns))]
        found[name] = f"(SELECT {', '.join(cells)} FROM {copy})"
    return found
