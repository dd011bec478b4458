"""A circuit as variables and arcs of the ground network."""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Ints, factorize_rows
from prmkb.base.directed_graphs import strong_components
from prmkb.graph.gates import Circuit
from prmkb.graph.network import Arcs, Variables
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database


def terminals_of(database: Database, circuit: Circuit) -> Variables:
    """Return the stored variable of each terminal."""
    names = sorted(set(circuit.name.tolist()))
    wanted = {
        "terminal": np.arange(circuit.terminals),
        "instance": circuit.instance,
        "name": np.searchsorted(np.array(names, object), circuit.name)
        if len(names) > 1
        else 0 * circuit.instance,
    }
    rows = database.columns("rules/terminals", wanted=wanted, names=names)
    order = np.argsort(rows.pop("terminal"), kind="stable")
    return Variables(**rows)[order]


@dataclass(frozen=True, eq=False)
class Wiring:
    kind: Ints
    """Of each node, among the catalog's gates."""
    arcs: Arcs
    """Between the nodes."""

    @staticmethod
    def of(catalog: Catalog, circuit: Circuit, attribute: Ints) -> "Wiring":
        """The catalog has all the circuit's kinds of gate. `attribute` is that of each terminal."""
        kind = np.array([catalog.gates.index(gate) for gate in circuit.kinds])[circuit.kind]
        child, parent = circuit.child, circuit.parent
        strong = strong_components(len(circuit), child, parent)
        chain = catalog.gate_chains(kind[child], recursive=strong[child] == strong[parent])
        conversion, read = np.full(len(child), -1), np.flatnonzero(parent < circuit.terminals)
        number, first = factorize_rows(attribute[parent[read]], chain[read])
        casts = zip(
            catalog.attribute_type[attribute[parent[read[first]]]],
            catalog.chain_type[chain[read[first]]],
            strict=True,
        )
        conversion[read] = np.array([catalog.conversion_numbers.get(cast, -1) for cast in casts], np.int64)[
            number
        ]
        return Wiring(kind, Arcs(child, chain, parent, conversion))
