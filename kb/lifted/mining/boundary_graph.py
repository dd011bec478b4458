"""Which instance reads which: the graph in which patterns are mined (Definition 6)."""

from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Ints, places, run_starts
from prmkb.graph.factors import Scopes
from prmkb.graph.network import Definitions, GroundNetwork
from prmkb.store.snapshot import Snapshot


class BoundaryGraph(NamedTuple):
    """The arcs between instances, and the instances' classes as numbers."""

    reader: Ints
    reader_class: Ints
    read: Ints
    read_class: Ints
    chain: Ints

    @staticmethod
    def of(network: GroundNetwork, instance: Ints) -> "BoundaryGraph":
        """Return the graph of a query's network. `instance` numbers the instance of each variable."""
        arcs = network.arcs
        arcs = arcs[(instance[arcs.child] != instance[arcs.parent]) & (arcs.chain >= 0)]
        cls = _classes(network.definitions)[network.variables.attribute]
        return BoundaryGraph(
            instance[arcs.child], cls[arcs.child], instance[arcs.parent], cls[arcs.parent], arcs.chain
        )

    @staticmethod
    def stored(snapshot: Snapshot, components: Ints, instances: Ints) -> "BoundaryGraph":
        """Return the graph of some stored components. Their sorted `instances` are known by their places."""
        rows = snapshot.scope(components).columns(snapshot.database, "mine/readings", "component")
        cls = _classes(snapshot.catalog)
        return BoundaryGraph(
            reader=places(instances, rows["reader"]),
            reader_class=cls[rows["reader_attribute"]],
            read=places(instances, rows["read"]),
            read_class=cls[rows["read_attribute"]],
            chain=rows["chain"],
        )


def _classes(definitions: Definitions) -> Ints:
    """Number the class of each attribute."""
    return np.cumsum(run_starts(definitions.attribute_class), dtype=np.int64)


Patterns = BoundaryGraph | Scopes | None
"""The graph in which to mine, or stored matches, or None to share by class alone."""
