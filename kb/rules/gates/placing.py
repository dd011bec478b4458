"""A circuit as variables and arcs of the ground network."""

import numpy as np

from prmkb.base.arrays import Ints, factorize_rows
from prmkb.base.directed_graphs import strong_components
from prmkb.base.frozen import frozen
from prmkb.graph.gates import Circuit
from prmkb.graph.network import Arcs, Variables
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database


def terminals_of(database: Database, circuit: Circuit) -> Variables:
    """Return the stored variable of each terminal."""
    names = sorted(set(circuit.name.tolist()))
    name = np.zeros(circuit.terminals, np.int64)
    if len(names) > 1:  # searching among texts is slow
        name = np.searchsorted(np.array(names, object), circuit.name)
    wanted = {"terminal": np.arange(circuit.terminals), "instance": circuit.instance, "name": name}
    rows = database.columns("rules/terminals", wanted=wanted, names=names)
    order = np.argsort(rows.pop("terminal"), kind="stable")
    return Variables(**rows)[order]


@frozen(eq=False)
class Wiring:
    """The nodes and arcs of a circuit, in the terms of a catalog."""

    kind: Ints
    """For each node, the number of its kind among the catalog's gates."""
    arcs: Arcs
    """Their ends are nodes of the circuit."""

    @staticmethod
    def of(catalog: Catalog, circuit: Circuit, attributes: Ints) -> "Wiring":
        """The catalog must have all the circuit's kinds of gate. `attributes` has that of each terminal."""
        kind = np.array([catalog.gates.index(gate) for gate in circuit.kinds])[circuit.kind]
        child, parent = circuit.child, circuit.parent
        strong = strong_components(len(circuit), child, parent)
        chain = catalog.gate_chains(kind[child], recursive=strong[child] == strong[parent])
        conversion, from_terminal = np.full(len(child), -1), parent < circuit.terminals
        conversion[from_terminal] = _conversions(
            catalog, attributes[parent[from_terminal]], chain[from_terminal]
        )
        return Wiring(kind, Arcs(child, chain, parent, conversion))


def _conversions(catalog: Catalog, attribute: Ints, chain: Ints) -> Ints:
    """Return the conversion from the type of each attribute to the type that its chain reads, or -1."""
    number, first = factorize_rows(attribute, chain)
    casts = zip(catalog.attribute_type[attribute[first]], catalog.chain_type[chain[first]], strict=True)
    return np.array([catalog.conversion_numbers.get(cast, -1) for cast in casts], np.int64)[number]
