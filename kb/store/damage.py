"""Checking stored rows as they are read.

Any DuckDB client can edit the file, and the compiled loops trust the numbers by which they index.
"""

import numpy as np

from prmkb.base.arrays import Ints, ranges
from prmkb.errors import damaged
from prmkb.graph.findings import Findings
from prmkb.graph.network import GroundNetwork, Tables
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database

ROW_SUM = 1e-6
"""How far from one the sum of a stored distribution may be."""


def require(holds: bool | np.bool_, table: str, fault: str) -> None:
    if not holds:
        raise damaged(table, fault)


def audit(database: Database) -> None:
    """Look through the whole knowledge base, and refuse it if it is damaged."""
    for table, fault in sorted(database.run("damage")):
        raise damaged(table, fault)


def within(numbers: Ints, end: int, start: int = 0) -> bool:
    """Say whether all `numbers` are in range(start, end)."""
    return not len(numbers) or bool(start <= numbers.min() and numbers.max() < end)


def check_model(catalog: Catalog) -> Catalog:
    """Return the catalog, unless an aggregate or a gate looks for a state that its inputs lack."""
    for function in catalog.functions.values():
        if function.function in ("exists", "forall", "count") and function.input_type:
            states = range(len(catalog.types[function.input_type].labels))
            require(function.state in states, "definition", "a state that the inputs of an aggregate lack")
    return catalog


def check_findings(findings: Findings, sizes: Ints) -> Findings:
    """Return sorted findings if they are sound. `sizes` has the states of each row's variable."""
    variable, state, weight = findings.variable, findings.state, findings.weight
    require(((state >= 0) & (state < sizes)).all(), "finding", "a state that its variable lacks")
    require(((weight > 0) & (weight < np.inf)).all(), "finding", "a weight that is not a positive number")
    repeats = (variable[1:] == variable[:-1]) & (state[1:] == state[:-1])
    require(not repeats.any(), "finding", "the same row twice")
    return findings


def check_tables(catalog: Catalog, tables: Tables) -> None:
    """Check that weights are finite and not negative, and that each distribution sums to one."""
    probs, cells = tables.probs, np.diff(tables.starts)
    require(probs.min(initial=0) >= 0 and probs.max(initial=0) < np.inf, "entry", "a number out of range")
    attribute = catalog.definition_attribute[tables.definition]
    states = catalog.attribute_states[attribute]
    require(not (cells % states).any(), "cpt", "a size that does not fit its attribute")
    if len(probs):
        rows = cells // states
        sums = np.add.reduceat(probs, tables.starts[:-1].repeat(rows) + ranges(0, rows) * states.repeat(rows))
        is_distribution = ~(catalog.attribute_undirected | catalog.attribute_bare)[attribute].repeat(rows)
        require((np.abs(sums[is_distribution] - 1) < ROW_SUM).all(), "entry", "a row whose sum is not one")


def check_families(catalog: Catalog, network: GroundNetwork, table: Ints) -> None:
    """Check that each variable's `table` is one of its attribute, and that it has the table's arcs."""
    arcs, has_table = network.arcs, table >= 0
    definition = np.append(network.tables.definition, -1)[table]
    owner = catalog.definition_attribute[definition]
    attribute = np.minimum(network.variables.attribute, catalog.gate_attribute)
    is_derived = (owner == catalog.gate_attribute) & catalog.attribute_bare[attribute]
    is_lent = catalog.attribute_of_links[owner] | catalog.attribute_of_links[network.variables.attribute]
    is_lent &= catalog.attribute_states[owner] == network.sizes
    require(
        ((owner == attribute) | is_derived | is_lent | ~has_table).all(),
        "variable",
        "a table of another attribute",
    )

    is_read = catalog.chain_definition[arcs.chain] == definition[arcs.child]
    require(is_read.all() or catalog.temporal, "arc", "a parent that its child's table does not read")
    child, chain = (arcs.child, arcs.chain) if is_read.all() else (arcs.child[is_read], arcs.chain[is_read])
    # A plain table has one arc on each of its chains, and any other definition may have any number.
    is_plain = np.ones(len(catalog.definition_cells) + 1, bool)
    is_plain[[*catalog.functions, *catalog.parfactors.tolist(), -1]] = False
    chains = np.bincount(catalog.chain_definition, minlength=len(is_plain))
    fits = np.bincount(child, minlength=len(network)) == chains[definition]
    fits[child[1:][(child[1:] == child[:-1]) & (chain[1:] == chain[:-1])]] = False
    require((fits | ~is_plain[definition]).all(), "arc", "too few or too many parents for a table")


def check_arcs(catalog: Catalog, network: GroundNetwork) -> None:
    """Check that each parent has the states that its chain reads."""
    arcs, states = network.arcs, network.sizes[network.arcs.parent]
    require(within(arcs.conversion, len(catalog.conversions), -1), "arc", "an unknown conversion")
    if catalog.conversions:
        own, read = np.array([(len(mapping), size) for mapping, size in catalog.conversions]).T
        cast = np.flatnonzero(arcs.conversion >= 0)
        require((states[cast] == own[arcs.conversion[cast]]).all(), "arc", "a conversion of another type")
        states[cast] = read[arcs.conversion[cast]]
    require((states == catalog.chain_states[arcs.chain]).all(), "arc", "a parent of another type")
    is_loop = (arcs.child == arcs.parent) & ~(catalog.chain_previous | catalog.chain_recursive)[arcs.chain]
    require(not is_loop.any(), "arc", "a variable that is its own parent")
