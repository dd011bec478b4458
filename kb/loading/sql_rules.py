"""SQL rules, each of which fills a slot."""

from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from prmkb.errors import InputProblem, Location, PrmkbError, listing, refuse, suggest
from prmkb.formats.text import read_text
from prmkb.store.file.database import Database, quote
from prmkb.store.tables.selects import Node, nodes, parsed, table_name
from prmkb.store.tables.staging import Staging, find_targets
from prmkb.store.write_report import Changes

MAX_SECONDS = 30
MAX_ROWS = 20_000_000
VIEWS = ("instances", "links", "properties")
_GENERATORS = ("range", "generate_series", "unnest")
_HINT = "a rule is one SELECT of id and the slot, from instances, links and properties."


def store_rule(staging: Staging, name: str, path: Path) -> Changes:
    """Store the rule in `path` for the slot that `name` gives, as in `Service.replicas`."""
    cls, slot = staging.subject(name, Location(str(path)))
    if slot is None:
        raise PrmkbError("a rule fills a slot", Location(str(path)), f"name the file {cls}.SLOT.sql.")
    text = read_text(path).rstrip()
    old = staging.database.execute(
        "DELETE FROM rule WHERE class = $cls AND slot = $slot RETURNING statement", cls=cls, slot=slot
    )
    staging.database.insert_rows("rule", [(cls, slot, text, path.name)])
    if not old:
        return Changes(added=1)
    return Changes() if old[0][0] == text else Changes(changed=1)


def remove_rule(staging: Staging, name: str) -> Changes:
    """Remove a SQL rule by its slot, or by its name a file of Datalog rules or a table that those read."""
    from prmkb.rules import fact_tables

    if fact_tables.remove(staging.database, name):
        return Changes(removed=1)
    files = [file for (file,) in staging.database.execute("SELECT name FROM rule_file")]
    if file := next((each for each in (Path(name).name, f"{name}.dl") if each in files), None):
        staging.database.execute("DELETE FROM rule_file WHERE name = $name", name=file)
        return Changes(removed=1)
    stored = staging.database.execute("SELECT class, slot FROM rule")
    owner, _, slot = name.removesuffix(".sql").rpartition(".")
    if (cls := staging.catalog.spellings.get(owner), slot) not in stored:
        known = suggest(name, [*(".".join(rule) for rule in stored), *files], "rules")
        raise PrmkbError(
            f"there is no instance or rule {name!r}", hint=f"name an instance as Class[id]; {known}"
        )
    staging.database.execute("DELETE FROM rule WHERE class = $cls AND slot = $slot", cls=cls, slot=slot)
    return Changes(removed=1)


class SqlRule(NamedTuple):
    cls: str
    slot: str
    text: str
    origin: str

    def slots_read(self, database: Database) -> set[str] | None:
        """Return the slots whose links it reads, or None if it does not name one for each use of `links`."""
        tree = self._checked(database)
        uses = sum(
            node.get("type") == "BASE_TABLE" and table_name(node).casefold() == "links" for node in tree
        )
        named = [names for node in tree if (names := _slots_named(node))]
        return set[str]().union(*named) if len(named) >= uses else None

    def run(self, database: Database) -> None:
        """Add its links to `derived_link`."""
        self._checked(database)
        (cls, slot, text, _), place = self, Location(self.origin)
        try:
            with database.time_limit(MAX_SECONDS):
                columns = {
                    name.casefold(): name for name in database.describe("FROM query($text)", text=text)
                }
                if "id" not in columns or slot.casefold() not in columns:
                    hint = f"it returns {listing(list(columns.values()))}; name them with AS."
                    raise PrmkbError(f"the rule must return the columns id and {slot}", place, hint)
                ((rows,),) = database.execute(
                    f"""CREATE OR REPLACE TEMP TABLE ruled AS
                    SELECT id::VARCHAR AS id, {quote(slot)}::VARCHAR AS target
                    FROM query($text) LIMIT {MAX_ROWS + 1}""",
                    text=text,
                )
        except duckdb.InterruptException:
            rows = MAX_ROWS + 1
        except duckdb.Error as error:
            raise PrmkbError(f"the rule failed: {str(error).splitlines()[0]}", place, _HINT) from None
        if rows > MAX_ROWS:
            message = f"the rule did not end within {MAX_SECONDS} seconds and {MAX_ROWS:,} rows"
            raise PrmkbError(
                message, place, "a recursion ends on a cycle with UNION, but not with UNION ALL."
            )
        database.execute(
            "CREATE OR REPLACE TEMP TABLE filled AS SELECT $cls AS class, $slot AS slot", cls=cls, slot=slot
        )
        find_targets(database, "load/derived_rule")
        refuse(
            InputProblem(f"the rule returns a wrong id: {message}", place, "join it with instances.")
            for (message,) in database.run("load/derived_add")
        )

    def _checked(self, database: Database) -> list[Node]:
        """Return the nodes of its tree, once it is known to be one SELECT that reads only the VIEWS."""
        place = Location(self.origin)
        try:
            found = list(nodes(tree := parsed(database, self.text)))
        except RecursionError:
            raise PrmkbError("the rule is nested too deeply", place, "name its parts with WITH.") from None
        if tree["error"] or len(tree["statements"]) != 1:
            cause = tree.get("error_message", "there must be exactly one statement").splitlines()[0]
            line = self.text.count("\n", 0, int(tree["position"])) + 1 if "position" in tree else None
            raise PrmkbError(
                f"the rule does not parse as a SELECT: {cause}", Location(place.path, line), _HINT
            )
        if others := sorted(set(filter(None, map(_foreign_read, found)))):
            raise PrmkbError(f"the rule reads {listing(others)}", place, _HINT)
        return found


def _foreign_read(node: Node) -> str | None:
    """Name the table or the table function that a node reads, unless a rule may."""
    kind = node.get("type")
    if kind == "BASE_TABLE" and table_name(node).casefold() not in VIEWS:
        return table_name(node)
    if kind == "TABLE_FUNCTION" and node["function"].get("function_name") not in _GENERATORS:
        return f"{node['function'].get('function_name')}()"
    return "the catalog" if kind == "SHOW_REF" else None


def _slots_named(node: Node) -> set[str]:
    """Return the names in `slot = 'a'` or `slot IN ('a', 'b')`."""
    sides = {"COMPARE_EQUAL": [node.get("left"), node.get("right")], "COMPARE_IN": node.get("children")}
    terms: list[Any] = sides.get(str(node.get("type"))) or []
    names = {term["literal"].get("text") for term in terms if term.get("class") == "CONSTANT"}
    columns = [
        term.get("column_names", [""])[-1].casefold() for term in terms if term.get("class") != "CONSTANT"
    ]
    return names if columns == ["slot"] else set()
