"""The numbers of a table or a factor, evaluated and checked."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import PrmkbError, listing
from prmkb.formats.o3prm.table_layout import Layout
from prmkb.model.distributions import check_weights
from prmkb.model.formulas import evaluate, parameters_of
from prmkb.model.influence_diagrams import evaluated_rows
from prmkb.model.records import Table

RAW_ORDER = "a raw table lists the first state for every combination of parents, then the second, and so on."


def read_table(layout: Layout) -> Table:
    written = layout.written
    if written.unknown:
        uniform = np.full((layout.cells // layout.width, layout.width), 1 / layout.width)
        table = Table(layout.parents, uniform, unknown=True)
    else:
        table = _read_numbers(layout)
    if written.per is None:
        return table
    if table.formulas:
        message = f"the table of {layout.name} is per {written.per}, and also reads parameters"
        raise PrmkbError(
            message, written.place, "formulas are not learned: write numbers, or leave out `per`."
        )
    return replace(table, per=layout.scope.per(written.per, written.place))


def _read_numbers(layout: Layout) -> Table:
    written, chosen = layout.rows()
    formulas = layout.formulas(written)
    defaults = {
        name: np.array([layout.scope.default(name, layout.written.place)]) for name in parameters_of(formulas)
    }
    values = evaluate(formulas, defaults) if formulas else np.array(written)
    probs = _normalise(values.reshape(-1, layout.width), layout)[chosen]
    if not defaults:
        return Table(layout.parents, probs)
    cells = np.array(formulas, dtype=object).reshape(-1, layout.width)[chosen]
    varies = parameters_of(cells.flat)
    return Table(layout.parents, probs, tuple(cells.flat) if varies else ())


def read_weights(layout: Layout) -> NDArray[np.float64]:
    if layout.written.unknown:
        return np.ones(layout.cells)
    weights = read_constants(layout, "weight").ravel()
    check_weights(weights, layout.name, layout.written.place)
    return weights


def read_constants(layout: Layout, noun: str) -> NDArray[np.float64]:
    """Return the rows of numbers that may read no parameter. Messages call each number a `noun`."""
    written, chosen = layout.rows()
    formulas = layout.formulas(written)
    if names := parameters_of(formulas):
        message = f"the {noun}s of {layout.name} read the parameter {listing(names)}"
        hint = f'a {noun} is a number or a constant formula, such as "exp(1.5)".'
        raise PrmkbError(message, layout.written.place, hint)
    values = evaluate(formulas, {}) if formulas else np.array(written)
    return values.reshape(-1, layout.width)[chosen]


def _normalise(values: NDArray[np.float64], layout: Layout) -> NDArray[np.float64]:
    try:
        return evaluated_rows(values, layout.describe)
    except PrmkbError as error:
        # The commonest slip is to write one distribution after another, as most other formats do.
        if layout.written.raw and values.min() >= 0 and np.allclose(values.T.reshape(values.shape).sum(1), 1):
            raise PrmkbError(error.problems[0].message, layout.written.place, RAW_ORDER) from None
        raise
