"""Refusing a request's SQL that writes or names a file.

DuckDB is sealed, and would refuse most of it too. But it can always read its own file and its scratch folder.
"""

import re

from prmkb.errors import PrmkbError
from prmkb.serving.failures import Forbidden
from prmkb.store.file.database import Database
from prmkb.store.tables import selects

_HARMLESS_FUNCTIONS = {"generate_series", "json_each", "json_tree", "range", "repeat", "unnest"}
_HARMLESS_FUNCTIONS |= {"duckdb_columns", "duckdb_tables", "duckdb_views"}
_PATH = re.compile(r"[/\\*]|\.(csv|tsv|parquet|json|jsonl|ndjson|xlsx|duckdb|db|gz|zst)$", re.IGNORECASE)


def check_select(text: str) -> None:
    try:
        with Database() as database:
            tree = selects.parsed(database, text)
        nodes = list(selects.nodes(tree))
    except RecursionError:
        raise PrmkbError("the statement is nested too deeply") from None
    if tree.get("error") and tree.get("error_type") != "parser":  # the verb explains a slip of syntax
        hint = "give one SELECT over the views. A PIVOT needs its values listed, with IN."
        raise Forbidden("a request may only run a SELECT", hint=hint)
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION":
            name = str(node["function"].get("function_name", "")).lower()
            if name not in _HARMLESS_FUNCTIONS:
                raise Forbidden(f"a request may not call {name}", hint="read the views.")
        elif node.get("type") == "BASE_TABLE" and _PATH.search(name := selects.table_name(node)):
            raise Forbidden(f"a request may not name a file, such as {name!r}", hint="read the views.")
