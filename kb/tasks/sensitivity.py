"""`sensitivity`: the derivative of a goal by each entry of the model's tables, and by each parameter."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Floats, distinct, factorize, places, ranges
from prmkb.model.formulas import evaluate, parameters_of
from prmkb.model.slopes import slopes
from prmkb.results.rankings import Derivatives
from prmkb.store.database import statement
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.goals import GoalPlan, Question

Columns = dict[str, NDArray[Any]]


def sensitivity(question: Question) -> Derivatives:
    """Return the derivatives of the goal's value by the entries and the parameters.

    The reverse pass gives the *free* derivative by each cell, as if no other moved. It adds up over all the
    instances that share the table. The chain rule then gives those by entries and by parameters.
    """
    pipeline = question.pipeline
    snapshot, catalog = pipeline.snapshot, pipeline.snapshot.catalog
    entries = snapshot.cached("cells", lambda: _read(snapshot), lambda found: 600 * len(found["cpt"]))
    _, opens = factorize(entries["cpt"])
    free, value = np.zeros(len(entries["cpt"])), 0.0
    for ground in pipeline.networks(question.components):
        goal, marks = question.within(ground)
        scene = pipeline.acting.stage(ground, pipeline.settings, smooth=True)
        wanted = range(len(scene.network.tables.cpt))
        network = pipeline.followed(scene, scene.after[goal]).network
        exact = replace(pipeline.settings, approximate=False)
        goal_plan = GoalPlan(question, exact, network, scene.after[goal], marks, wanted)
        if goal_plan.compiled.refusal and pipeline.settings.approximate:
            goal_plan = GoalPlan(question, pipeline.settings, network, scene.after[goal], marks, wanted)
        weights, tables = goal_plan.weights(), ground.tables
        scene.twins.pull_back(derivatives := weights.derivatives)
        listed = np.flatnonzero((row := places(entries["cpt"][opens], tables.cpt)) >= 0)
        cells = np.diff(tables.starts)[listed]
        free[ranges(opens[row[listed]], cells)] += derivatives[ranges(tables.starts[listed], cells)]
        value += weights.value

    attribute = catalog.definition_attribute[entries["definition"]]
    states = np.where(catalog.attribute_undirected[attribute], 1, catalog.attribute_states[attribute])
    derivative = _within_rows(free, entries["probability"], states)
    if not pipeline.total.exact:  # an approximation counts how often an entry is met, and a zero never is
        derivative[entries["probability"] == 0] = np.nan
    is_written = ~(catalog.attribute_decision | catalog.attribute_utility | catalog.attribute_bare)
    shown = is_written[attribute]
    columns = {name: column[shown] for name, column in entries.items()} | {"derivative": derivative[shown]}
    by_parameter = _by_parameter(snapshot, entries, free) if catalog.has_own_tables else []
    return Derivatives.ranked(question.goal(value), catalog, columns, by_parameter, pipeline.query.is_inexact)


def _read(snapshot: Snapshot) -> Columns:
    """Return a row for each cell of the stored tables, with None or NaN for NULL."""
    columns = snapshot.database.fetch(statement("infer/cells"), "fetchnumpy")
    return {
        name: np.where(column.mask, np.array(None if column.dtype == object else np.nan), column.data)
        if isinstance(column, np.ma.MaskedArray)
        else column
        for name, column in columns.items()
    }


def _within_rows(free: Floats, probs: Floats, states: NDArray[np.int64]) -> Floats:
    """Turn the free derivatives d into those where the rest of each row makes up for the change.

    If the rest moves in proportion, that of cell i is d[i] - Σ d[j] p[j] / Σ p[j], over j ≠ i. If the rest is
    all zero it moves evenly, and the second term is the plain mean. A factor's weight has no rest.
    """
    tied = free.copy()
    for width in distinct(states[states > 1]).tolist():
        slope, rows = (each[states == width].reshape(-1, width) for each in (free, probs))
        rest, even = _others(rows), _others(slope) / (width - 1)
        mean = np.divide(_others(slope * rows), rest, out=even, where=rest > 0)
        difference = slope - mean
        tied[states == width] = np.where(np.abs(difference) > 1e-13 * np.abs(slope), difference, 0.0).ravel()
    return tied


def _others(rows: Floats) -> Floats:
    """Return for each cell the sum of the others in its row. Subtracting would lose small ones."""
    sums = np.zeros(rows.shape)
    sums[:, 1:] = rows[:, :-1].cumsum(axis=1)
    sums[:, :-1] += rows[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return sums


def _by_parameter(snapshot: Snapshot, entries: Columns, free: Floats) -> list[tuple[str, str, float, float]]:
    """Return (class, parameter, default, derivative). A parameter θ rises in all instances at once.

    The derivative is Σ free · dp/dθ over the cells. A cell is p = f / F, for its formula f and the sum F of
    its row, so dp/dθ = (df/dθ - p · dF/dθ) / F.
    """
    catalog, (written, declared, own, slots) = snapshot.catalog, snapshot.database.run_each("infer/formulas")
    defaults, targets = ({(cls, name): each for cls, name, each in rows} for rows in (declared, slots))
    settings = {name: (np.array(cpts, np.int64), np.array(values)) for name, cpts, values in own}
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for definition, formulas in written:
        attribute, ours = catalog.definition_attribute[definition], entries["definition"] == definition
        cls, cpts, values = catalog.attribute_class[attribute], distinct(entries["cpt"][ours]), {}
        if catalog.attribute_utility[attribute]:
            continue
        for name in parameters_of(formulas):
            setters, numbers = settings.get(name, (cpts[:0], free[:0]))
            values[name] = np.append(numbers, defaults[cls, name])[places(setters, cpts)]
        shape = -1, catalog.attribute_states[attribute]
        by_cell, cells = free[ours].reshape(shape), evaluate(formulas, values).reshape(shape)
        sums = cells.sum(axis=1, keepdims=True)  # a table holds each row divided by its sum
        for name in values:
            slope = slopes(formulas, values, name).reshape(shape)
            slope = (slope - cells / sums * slope.sum(axis=1, keepdims=True)) / sums
            *route, parameter = name.split(".")
            owner = cls
            for slot in route:
                owner = targets[owner, slot]
            totals[owner, parameter] += float((slope[by_cell != 0] * by_cell[by_cell != 0]).sum())
    return [(*key, default, totals[key]) for key, default in defaults.items() if "." not in key[1]]
