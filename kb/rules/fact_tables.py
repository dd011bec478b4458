"""The user's tables that are stored for rules. Each is a predicate, with an argument for each column."""

from collections.abc import Mapping, Sequence

from prmkb.errors import PrmkbError
from prmkb.rules.reading import datalog
from prmkb.rules.rule_files import written_rules
from prmkb.store.file.database import Database, literal
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.user_tables import read_tables
from prmkb.store.write_report import Changes

Copies = dict[str, tuple[str, list[str]]]
"""For each table, a relation with its cells as text in c0, c1, ..., and the names of its columns."""


def store(database: Database, tables: Sequence[NamedTable]) -> Changes:
    """Store each table under its name, in place of an earlier one of that name."""
    changes, by_name = Changes(), {table.name: table for table in tables}
    for table in tables:
        if by_name[table.name] is not table:
            message = f"two tables are named {table.name}"
            raise PrmkbError(message, table.place, "load one, or join them first.")
    for name, (copy, columns) in read_tables(database, by_name).items():
        cells = ", ".join(f"c{k}" for k in range(len(columns)))
        changes += Changes(changed=1) if remove(database, name) else Changes(added=1)
        database.execute("INSERT INTO fact_table VALUES ($name, $columns)", name=name, columns=columns)
        database.execute(f"INSERT INTO fact SELECT $name, [{cells}] FROM {copy}", name=name)
    return changes


def names_read(database: Database) -> set[str]:
    """Return the names that the stored rules read and do not derive."""
    written = written_rules(database)
    derived = {head.atom.name for each in written if isinstance(each, datalog.Clause) for head in each.heads}
    literals = datalog.flattened([literal for each in written for body in each.bodies for literal in body])
    names = {each.name for each in literals if isinstance(each, datalog.Atom)}
    return {name for name in names - derived if "." not in name}  # one with a dot is the member of a class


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
