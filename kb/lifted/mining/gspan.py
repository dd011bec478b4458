"""The search tree of gSpan, a level at a time. SQL holds the graph and the embeddings, Python the codes."""

import numpy as np

from prmkb.base.arrays import Ints
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes
from prmkb.lifted.mining.boundary_graph import BoundaryGraph
from prmkb.lifted.mining.dfs_codes import Code, Edge, is_minimal, rightmost_path
from prmkb.store.file.database import Database

MAX_ALIKE_EDGES = 8
"""An instance with more edges of one label than this is a hub, and stays on the boundary of those."""
MAX_INSTANCES = 6


@frozen
class Node:
    """A pattern, with its parent in the search tree and the number of its embeddings."""

    code: Code
    parent: int
    embeddings: int


class SearchTree:
    def __init__(self, database: Database, graph: BoundaryGraph) -> None:
        self._database = database
        self.nodes = [Node((), 0, 0)]
        database.run("mine/boundary_graph", reading=graph._asdict(), most_alike=MAX_ALIKE_EDGES)

    def seeds(self) -> list[Node]:
        return self._minimal(self._database.run("mine/seeds"))

    def children(self, parents: list[int]) -> list[Node]:
        """Return the rightmost extensions of some of the nodes last added, each graph once."""
        growing = [(node, position) for node in parents for position in rightmost_path(self.nodes[node].code)]
        node, source = np.array(growing, np.int64).reshape(-1, 2).T
        return self._minimal(self._database.run("mine/extensions", growing={"node": node, "source": source}))

    def add(self, nodes: list[Node]) -> tuple[Ints, Scopes]:
        """Return the node of each embedding of `nodes`, and its instances by position."""
        first = len(self.nodes)
        self.nodes += nodes
        needed, level = set(), set(range(first, len(self.nodes)))
        while level := level - {0}:
            needed |= level
            level = {self.nodes[node].parent for node in level}
        last_edges = {k: self.nodes[k].code[-1] for k in needed}
        rows = [
            (k, self.nodes[k].parent, edge.source, edge.target, edge.label) for k, edge in last_edges.items()
        ]
        steps = dict(zip(("node", "parent", "source", "target", "label"), np.array(rows).T, strict=True))
        node, opens, instance = self._database.columns(
            "mine/embeddings", step=steps | {"newest": steps["node"] >= first}
        ).values()
        return node[opens], Scopes(np.append(np.flatnonzero(opens), len(opens)), instance)

    def _minimal(self, extensions: list[tuple[int, ...]]) -> list[Node]:
        nodes = []
        for parent, *fields, embeddings in extensions:
            code, edge = self.nodes[parent].code, Edge(*fields)
            if _may_follow(code, edge) and is_minimal((*code, edge)):
                nodes.append(Node((*code, edge), parent, embeddings))
        return nodes


def _may_follow(code: Code, edge: Edge) -> bool:
    """Say whether an edge is a rightmost extension of a code, and keeps the pattern small enough."""
    path = rightmost_path(code) or [0]
    if edge.target > path[-1]:
        return edge.target < MAX_INSTANCES
    known = {(e.source, e.target, e.label) for e in code} | {(e.target, e.source, e.label ^ 1) for e in code}
    return (
        edge.source == path[-1]
        and edge.target in path
        and (edge.source, edge.target, edge.label) not in known
    )
