"""Reading components of the ground network into arrays."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Floats, Ints, distinct, offsets, places
from prmkb.base.frozen import frozen
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.gates import GATE_CPT
from prmkb.graph.network import Arcs, GroundNetwork, Tables, Variables
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.damage import check_arcs, check_families, check_findings, check_tables, require, within
from prmkb.store.file.database import Database, statement

Columns = dict[str, NDArray[Any]]
FEW = 64


@frozen
class RowFilter:
    """A SQL condition that a column has one of some sorted numbers.

    It is a range, a list or a join, whichever lets DuckDB find the rows soonest.
    """

    numbers: Ints
    is_range: bool

    @staticmethod
    def of(numbers: Ints, every: Ints) -> "RowFilter":
        """`every` has all the numbers that occur, if they are known."""
        low, high = (int(numbers[0]), int(numbers[-1])) if len(numbers) else (0, -1)
        return RowFilter(
            numbers, len(numbers) in (high - low + 1, every.searchsorted(high + 1) - every.searchsorted(low))
        )

    def columns(self, database: Database, name: str, column: str, **fields: str) -> Columns:
        """Run a query in which `{scope}` stands for the condition that a column has one of the numbers."""
        numbers, tables = self.numbers, {}
        condition = f"{column} BETWEEN {numbers[0]} AND {numbers[-1]}" if len(numbers) else "false"
        if not self.is_range and len(numbers) <= FEW:
            condition += f" AND {column} IN ({', '.join(map(str, numbers.tolist()))})"
        elif not self.is_range:
            condition, tables = f"{condition} AND {column} IN (FROM scope)", {"scope": {"number": numbers}}
        return database.arrays(statement(name).format(scope=condition, **fields), **tables)


def read(database: Database, catalog: Catalog, components: RowFilter) -> GroundNetwork:
    """Return some components of the stored ground network, without findings."""
    rows, arcs = (
        components.columns(database, name, "component") for name in ("infer/variables", "infer/all_arcs")
    )
    return assemble(partial(tables_of, database, catalog), catalog, rows, arcs)


def findings_on(database: Database, catalog: Catalog, network: GroundNetwork) -> Findings:
    """Return the stored findings on the static variables of a network, by place."""
    numbers = network.variables.variable
    dense = bool(len(numbers)) and numbers[-1] - numbers[0] < 4 * len(numbers)
    rows = RowFilter(numbers, dense).columns(database, "infer/findings", "variable")
    return placed(lambda: database, catalog, Findings(**rows), network)


def placed(
    database: Callable[[], Database], catalog: Catalog, stored: Findings, network: GroundNetwork
) -> Findings:
    """Return those of some stored findings that are on a network, by place. Only measurements need the
    database."""
    findings = stored.moved(network.places(stored.variable))
    findings = check_findings(findings, network.sizes[findings.variable])
    if not catalog.has_numeric:
        return findings
    from prmkb.store.evidence.measurements import Measurements

    return Measurements(database(), catalog).weighed_as_stored(findings, network.variables[findings.variable])


def all_findings(database: Database) -> Findings:
    """Return those on all static variables, by their numbers."""
    return Findings(**database.arrays(statement("infer/findings").format(scope="true"))).sorted()


def assemble(
    read_tables: Callable[[Ints], Tables],
    catalog: Catalog,
    rows: Columns,
    arcs: Columns,
    all_have_tables: bool = True,
) -> GroundNetwork:
    """Build a network from stored variables and arcs, which are sorted in place.

    It gets the tables that the columns `cpt` and `first_cpt` name.
    """
    sort_columns(rows, rows["variable"])
    variables = Variables(*(rows[name] for name in ("variable", "attribute", "instance", "component")))
    require((np.diff(variables.variable) > 0).all(), "variable", "the same number twice")
    require(within(variables.attribute, len(catalog.attribute_states)), "variable", "an unknown attribute")
    arcs["child"], arcs["parent"] = (places(variables.variable, arcs[end]) for end in ("child", "parent"))
    is_whole = within(arcs["child"], len(variables)) and within(arcs["parent"], len(variables))
    require(is_whole, "arc", "an end that is no variable of its component")
    require(within(arcs["chain"], len(catalog.chain_states)), "arc", "an unknown chain")
    sort_arcs(arcs)
    used = distinct(np.append(rows["cpt"], rows.get("first_cpt", -1)))
    tables = read_tables(used[used != -1])
    network = GroundNetwork.of(
        catalog, variables, places(tables.cpt, rows["cpt"]), Arcs(**arcs), tables, NO_FINDINGS
    )
    is_tabled = catalog.temporal or not all_have_tables or (network.table >= 0).all()
    require(is_tabled, "variable", "a row without a table")
    check_arcs(catalog, network)
    check_families(catalog, network, network.table)
    if "first_cpt" in rows:
        check_families(catalog, network, places(tables.cpt, rows["first_cpt"]))
    return network


def sort_arcs(arcs: Columns) -> None:
    sort_columns(arcs, arcs["child"] << 28 | arcs["chain"])


def sort_columns(columns: Columns, keys: Ints) -> None:
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        columns.update({name: column[order] for name, column in columns.items()})


def tables_of(database: Database, catalog: Catalog, cpts: Ints) -> Tables:
    """Return the tables with some sorted numbers."""
    require(within(cpts, GATE_CPT + len(catalog.gates)), "variable", "an unknown table")
    cpts, gates = np.split(cpts, [cpts.searchsorted(GATE_CPT)])
    used, definition = RowFilter.of(cpts, cpts[:0]), cpts
    if catalog.has_own_tables:
        definition = used.columns(database, "infer/definitions", "cpt")["definition"]
    is_known = len(definition) == len(cpts) and within(definition, catalog.first_gate)
    require(is_known, "variable", "an unknown table")
    starts = offsets(catalog.definition_cells[definition])
    probs = entries_of(database, cpts, starts)
    if catalog.attribute_utility.any():  # a utility's only state is certain, whatever its value
        probs[catalog.attribute_utility[catalog.definition_attribute[definition]].repeat(np.diff(starts))] = 1
    tables = Tables(cpts, definition, starts, probs).with_empty(catalog.first_gate + gates - GATE_CPT)
    check_tables(catalog, tables)
    return replace(tables, cpt=np.append(cpts, gates))


def entries_of(database: Database, cpts: Ints, starts: Ints) -> Floats:
    """Return the stored numbers of some sorted tables, each from its start. They include utilities."""
    entries = RowFilter.of(cpts, cpts[:0]).columns(database, "infer/entries", "cpt")
    probs = np.zeros(starts[-1])
    table, cell = places(cpts, entries["cpt"]), entries["cell"]
    require(((cell >= 0) & (cell < np.diff(starts)[table])).all(), "entry", "a cell outside its table")
    probs[starts[table] + cell] = entries["probability"]
    require(np.isfinite(probs).all(), "entry", "a number that is not finite")
    return probs
