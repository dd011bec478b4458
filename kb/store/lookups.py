"""Rows about a few variables or components. Once many have been asked for, those of all are kept in memory.

A statement takes DuckDB a millisecond or two, however few its rows. So a service that asks about one instance
after another runs each statement once for everything, and then only picks rows out of the result.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, distinct, ranges
from prmkb.graph.network import Variables
from prmkb.store.catalog.steps import variable_of
from prmkb.store.ground import Columns, sort_columns
from prmkb.store.snapshot import Snapshot

FEW = 200
"""Reading the rows of more than so many is no lookup."""
LEAST_LOOKUPS, ROWS_PER_LOOKUP = 8, 5000
"""All rows are read after so many lookups, and one more for each so many rows."""
BYTES_PER_ROW = 64


class Scope(NamedTuple):
    """The sorted variables and components that a statement is to read. It may use either."""

    variable: Ints = NO_INTS
    component: Ints = NO_INTS


def look_up(
    snapshot: Snapshot,
    name: Hashable,
    read: Callable[[Scope], Columns],
    scope: Scope,
    by: str = "variable",
    needs_findings: bool = False,
) -> Columns:
    """Return `read(scope)`. Its column `by` tells which variable or component a row is about, and no row may
    depend on what else is in the scope. The `name` stands for `read` with all its other inputs."""
    numbers = scope.component if by == "component" else scope.variable
    if len(numbers) > FEW:
        return read(scope)

    def read_all() -> Columns:
        rows = read(_everything(snapshot))
        sort_columns(rows, rows[by])
        return rows

    key = ("all rows", name)
    every = snapshot.cache.get(key)
    # Counting the rows takes statements too, so the first few lookups go without.
    if every is None and snapshot.is_due(("row count", name), LEAST_LOOKUPS, needs_findings):
        count = _count(snapshot, "variable") + (_count(snapshot, "all_finding") if needs_findings else 0)
        price, size = count / ROWS_PER_LOOKUP, count * BYTES_PER_ROW / (2 if needs_findings else 1)
        every = snapshot.when_it_pays(key, price, size, read_all, needs_findings)
    if every is None:
        return read(scope)
    first, end = every[by].searchsorted(numbers), every[by].searchsorted(numbers, "right")
    rows = ranges(first, end - first)
    return {column: values[rows] for column, values in every.items()}


def about_variables(
    snapshot: Snapshot, statement: str, variables: Ints, needs_findings: bool = False, **parameters: int
) -> Columns:
    """Return the rows of a statement that reads `wanted(variable)`."""

    def read(scope: Scope) -> Columns:
        return snapshot.database.columns(statement, wanted={"variable": scope.variable}, **parameters)

    name = (statement, *parameters.items())
    return look_up(snapshot, name, read, Scope(distinct(variables)), needs_findings=needs_findings)


def located(snapshot: Snapshot, keys: Ints) -> Variables:
    """Return the attribute, instance and component of the variable of each key."""
    if not len(keys):
        return Variables(keys, keys, keys, keys)
    found = Variables(**about_variables(snapshot, "locate_variables", variable_of(keys)))
    return found[np.searchsorted(found.variable, variable_of(keys))]


def _everything(snapshot: Snapshot) -> Scope:
    variables = snapshot.database.arrays("SELECT variable FROM variable ORDER BY variable")["variable"]
    return Scope(variables, snapshot.components[0])


def _count(snapshot: Snapshot, table: str) -> int:
    def count() -> int:
        return snapshot.database.execute(f"SELECT count(*) FROM {table}")[0][0]

    return snapshot.cached(("count", table), count, needs_findings=table != "variable")
