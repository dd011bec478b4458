"""`sensitivity`: the derivative of a goal by each entry of a table or a density, and by each parameter."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Floats, among, distinct, factorize, places, ranges
from prmkb.errors import TooWideError
from prmkb.graph.network import GroundNetwork
from prmkb.model.formulas import evaluate, parameters_of
from prmkb.model.slopes import slopes
from prmkb.results.derivatives import Derivatives
from prmkb.store.file.database import statement
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.density_slopes import DensitySlopes, MeasuredFactors, with_measured_factors
from prmkb.tasks.fixed_inputs import EffectSlopes, effect_rows
from prmkb.tasks.goal_plans import GoalPlan
from prmkb.tasks.goal_values import Values
from prmkb.tasks.goals import Question

Columns = dict[str, NDArray[Any]]
Parameter = tuple[str, str, float, float, float]
"""Its class, its name, its value, the derivative by it, and the margin of that."""


class _ByCell(NamedTuple):
    """The goal's value within a network, and its free derivative by each cell of that network's tables."""

    now: Values
    derivatives: Floats
    margins: Floats
    cells: Floats
    measured: list[MeasuredFactors]


def sensitivity(question: Question) -> Derivatives:
    """Return the derivatives of the goal's value by the entries and the parameters.

    The reverse pass gives the *free* derivative by each cell, as if no other moved. It adds up over all the
    instances that share the table. The chain rule then gives those by entries and by parameters.
    """
    pipeline = question.pipeline
    snapshot, catalog = pipeline.snapshot, pipeline.snapshot.catalog
    entries = _read(snapshot, "infer/cells")
    _, opens = factorize(entries["cpt"])
    (free, unsure), parts = np.zeros((2, len(entries["cpt"]))), []
    additive = effect_rows(snapshot) if catalog.has_additive else []
    by_effect = [EffectSlopes(rows) for rows in additive]
    by_density = DensitySlopes(pipeline.measurements()) if catalog.has_numeric else None
    for ground in pipeline.networks(question.components):
        now, derivatives, margins, all_cells, measured = _by_cell(question, ground)
        tables = ground.tables
        if by_density:
            for factors in measured:
                by_density.add(factors, all_cells, derivatives, margins)
        for each in by_effect:
            each.add(tables, derivatives, margins)
        listed = np.flatnonzero((row := places(entries["cpt"][opens], tables.cpt)) >= 0)
        cells = np.diff(tables.starts)[listed]
        stored = ranges(opens[row[listed]], cells)
        own = ranges(tables.starts[listed], cells)
        free[stored] += derivatives[own]
        unsure[stored] += margins[own]
        parts.append(now)

    attribute, probs = catalog.definition_attribute[entries["definition"]], entries["probability"]
    states = np.where(catalog.attribute_undirected[attribute], 1, catalog.attribute_states[attribute])
    derivative = _within_rows(free, probs, states)
    if not pipeline.totals.exact:  # an approximation counts how often an entry is met, and a zero never is
        derivative[(probs == 0) | ((probs == 1) & (states > 1))] = np.nan
    shown = ~(catalog.attribute_decision | catalog.attribute_utility | catalog.attribute_bare)[attribute]
    effects = []
    for rows, each in zip(additive, by_effect, strict=True):
        shown &= ~among(entries["definition"], rows.stored.definitions.ravel())
        labels = catalog.type_of(rows.stored.attributes[0]).labels
        effects += [(rows.stored.cls, *effect) for effect in each.listed(labels)]
    columns = {name: column[shown] for name, column in entries.items()} | {"derivative": derivative[shown]}
    columns["value"] = columns["probability"]
    columns["margin"] = _within_rows(unsure, probs, states, minus=1)[shown]
    groups = [columns, _of_parameters(_by_parameter(snapshot, entries, free, unsure) + effects)]
    if by_density:
        slopes, margins = by_density.listed()
        groups.append(_read(snapshot, "infer/density_terms") | {"derivative": slopes, "margin": margins})
    goal = question.goal(Values.joined(parts).total())
    return Derivatives.ranked(goal, catalog, groups, pipeline.query.is_inexact)


def _by_cell(question: Question, ground: GroundNetwork) -> _ByCell:
    pipeline, (goal, marks) = question.pipeline, question.within(ground)
    scenario = pipeline.interventions.stage(ground, pipeline.settings, smooth=True, asked=goal)
    goal = scenario.after[goal]
    network, measured = with_measured_factors(pipeline, ground, pipeline.subproblems.followed(scenario, goal))
    wanted = range(len((network if measured else scenario.network).tables.cpt))
    if pipeline.totals.policies_in_doubt:
        raise _unmeasured("it rests on policies that may not be the best", "fix some decisions with --do.")

    def exactly() -> tuple[Values, Floats, Floats]:
        slopes = GoalPlan(question, network, goal, marks, by=wanted).slopes()
        return question.values(slopes.value, slopes.rest), slopes.derivatives, np.zeros(len(slopes.by_yes))

    def roughly() -> tuple[Values, Floats, Floats]:
        if (network.is_parfactor & network.relevant(goal, need_log_z=False)).any():
            raise _unmeasured("it rests on a factor over a population", "raise the limits, to have it exact.")
        now = question.by_query(ground, pipeline.interventions, queries=3)
        return now, *GoalPlan(question, network, goal, marks, by=wanted, share=1 / 3).measured(now)

    now, derivatives, margins = pipeline.exactly_or(exactly, roughly)
    scenario.twins.pull_back(derivatives)
    if margins.any():
        scenario.twins.pull_back(margins, minus=1)
    return _ByCell(now, derivatives, margins, network.tables.probs, measured)


def _unmeasured(cause: str, hint: str) -> TooWideError:
    return TooWideError(f"the sensitivity of this goal can be given no margins, since {cause}", hint=hint)


def _read(snapshot: Snapshot, query: str) -> Columns:
    """Return the rows of a query about the stored model, with None or NaN for NULL."""

    def read() -> Columns:
        columns = snapshot.database.fetch(statement(query), "fetchnumpy")
        return {
            name: np.where(column.mask, np.array(None if column.dtype == object else np.nan), column.data)
            if isinstance(column, np.ma.MaskedArray)
            else column
            for name, column in columns.items()
        }

    return snapshot.cached(query, read, lambda found: 600 * len(found["definition"]))


def _of_parameters(rows: list[Parameter]) -> Columns:
    owner, name, *numbers = np.array(rows, object).reshape(-1, 5).T
    value, derivative, margin = (each.astype(float) for each in numbers)
    return {"class": owner, "parameter": name, "value": value, "derivative": derivative, "margin": margin}


def _within_rows(free: Floats, probs: Floats, states: NDArray[np.int64], minus: int = -1) -> Floats:
    """Turn the free derivatives d into those where the rest of each row makes up for the change.

    If the rest moves in proportion, that of cell i is d[i] - Σ d[j] p[j] / Σ p[j], over j ≠ i. If the rest is
    all zero it moves evenly, and the second term is the plain mean. A factor's weight has no rest.
    With `minus` = 1 the terms are added, which carries margins along.
    """
    tied = free.copy()
    for width in distinct(states[states > 1]).tolist():
        slope, rows = (each[states == width].reshape(-1, width) for each in (free, probs))
        rest, even = _others(rows), _others(slope) / (width - 1)
        mean = np.divide(_others(slope * rows), rest, out=even, where=rest > 0)
        difference = slope + minus * mean
        tied[states == width] = np.where(np.abs(difference) > 1e-13 * np.abs(slope), difference, 0.0).ravel()
    return tied


def _others(rows: Floats) -> Floats:
    """Return for each cell the sum of the others in its row. Subtracting would lose small ones."""
    sums = np.zeros(rows.shape)
    sums[:, 1:] = rows[:, :-1].cumsum(axis=1)
    sums[:, :-1] += rows[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return sums


def _by_parameter(snapshot: Snapshot, entries: Columns, free: Floats, unsure: Floats) -> list[Parameter]:
    """Return the parameters with their defaults. A parameter θ rises in all instances at once.

    The derivative is Σ free · dp/dθ over the cells. A cell is p = f / F, for its formula f and the sum F of
    its row, so dp/dθ = (df/dθ - p · dF/dθ) / F. `unsure` has the margins of `free`.
    """
    if not (snapshot.catalog.has_formulas or snapshot.catalog.has_per):
        return []
    catalog, (written, declared, own, slots) = snapshot.catalog, snapshot.database.run_each("infer/formulas")
    defaults, targets = ({(cls, name): each for cls, name, each in rows} for rows in (declared, slots))
    settings = {name: (np.array(cpts, np.int64), np.array(values)) for name, cpts, values in own}
    totals: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros(2))
    for definition, formulas in written:
        attribute, ours = catalog.definition_attribute[definition], entries["definition"] == definition
        cls = catalog.attribute_class[attribute]
        cpts = distinct(entries["cpt"][ours])
        values = {}
        if catalog.attribute_utility[attribute]:
            continue
        for name in parameters_of(formulas):
            setters, numbers = settings.get(name, (cpts[:0], free[:0]))
            values[name] = np.append(numbers, defaults[cls, name])[places(setters, cpts)]
        shape = -1, catalog.attribute_states[attribute]
        by_cell, margins = free[ours].reshape(shape), unsure[ours].reshape(shape)
        cells = evaluate(formulas, values).reshape(shape)
        sums = cells.sum(axis=1, keepdims=True)  # a table holds each row divided by its sum
        for name in values:
            slope = slopes(formulas, values, name).reshape(shape)
            slope = (slope - cells / sums * slope.sum(axis=1, keepdims=True)) / sums
            *slot_chain, parameter = name.split(".")
            owner = cls
            for slot in slot_chain:
                owner = targets[owner, slot]
            totals[owner, parameter] += _dot(slope, by_cell), _dot(np.abs(slope), margins)
    return [(*key, default, *totals[key].tolist()) for key, default in defaults.items() if "." not in key[1]]


def _dot(slopes: Floats, weights: Floats) -> float:
    """A slope that is not finite adds nothing where its weight is zero."""
    return float((slopes[weights != 0] * weights[weights != 0]).sum())
