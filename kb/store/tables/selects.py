"""A user's SELECT as DuckDB parses it, to see which tables it reads."""

import json
from collections.abc import Iterator
from typing import Any

from prmkb.store.file.database import Database

Node = dict[str, Any]


def parsed(database: Database, text: str) -> Node:
    """Return the tree of some statements. If they do not parse as SELECTs, it has `error` set."""
    return json.loads(database.execute("SELECT json_serialize_sql($text::VARCHAR)", text=text)[0][0])


def written(database: Database, tree: Node) -> str:
    return str(database.execute("SELECT json_deserialize_sql($tree::JSON)", tree=json.dumps(tree))[0][0])


def nodes(node: Any, own: frozenset[str] = frozenset()) -> Iterator[Node]:
    """Yield all nodes of a tree, but for those that read a table which the statement defines with WITH."""
    if isinstance(node, list):
        for item in node:
            yield from nodes(item, own)
    elif isinstance(node, dict):
        for cte in node.get("cte_map", {}).get("map", ()):
            yield from nodes(cte["value"], own)
            own |= {cte["key"].casefold()}
        kind = node.get("type")
        if kind != "BASE_TABLE" or table_name(node).casefold().removeprefix("recurring.") not in own:
            yield node
        for key, child in list(node.items()):
            recurs = kind == "RECURSIVE_CTE_NODE" and key == "right"
            if key != "cte_map":
                yield from nodes(child, own | {node["cte_name"].casefold()} if recurs else own)


def table_name(node: Node) -> str:
    return ".".join(filter(None, (node["catalog_name"], node["schema_name"], node["table_name"])))
