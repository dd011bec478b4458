"""Numeric variables as targets. One follows Σ P(row | evidence) · p(y | row), unless it was measured."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Bools, Floats, Ints, among, offsets, ranges
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError, warn
from prmkb.graph import editing
from prmkb.graph.factors import normalised
from prmkb.inference.problem import Solution
from prmkb.model.densities import Components
from prmkb.results.listings import NO_LISTING, Listing, Names
from prmkb.results.numbers import COLUMNS, Numbers
from prmkb.results.soundness import checked
from prmkb.store.catalog.steps import at_step, variable_of

_UNKNOWN = "after an action, nothing says what a measured number would have been"
_IGNORE = "leave its finding out with --ignore, or ask about a later step."


def summarised(components: Components, weights: Floats, values: Floats) -> Floats:
    """Return the `COLUMNS` of some variables. One that has a value, and not NaN, is certain."""
    summary, is_open = np.tile(values[:, None], len(COLUMNS)), np.isnan(values)
    summary[:, COLUMNS.index("sd")] = 0
    summary[is_open] = components[is_open].summary(weights[is_open])
    return summary


class NumericTargets:
    """Takes the numeric variables out of the solutions of a query."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._catalog = pipeline, pipeline.snapshot.catalog
        self._listings, self._probs, self._margins = [NO_LISTING], [NO_FLOATS], [NO_FLOATS]

    def take(self, listing: Listing, solution: Solution) -> tuple[Listing, Solution]:
        """Keep the numeric variables of a solution, and return the others."""
        is_numeric = self._catalog.attribute_numeric[listing.attribute]
        is_ours = is_numeric.repeat(self._catalog.attribute_states[listing.attribute])
        self._listings.append(listing[np.flatnonzero(is_numeric)])
        self._probs.append(solution.beliefs[is_ours])
        self._margins.append(solution.every_margin[is_ours])
        margins = solution.margins[~is_ours] if len(solution.margins) else solution.margins
        others = replace(solution, beliefs=solution.beliefs[~is_ours], margins=margins)
        return listing[np.flatnonzero(~is_numeric)], others

    def finish(self) -> Numbers | None:
        pipeline, listing = self._pipeline, Listing.joined(self._listings)
        if not len(listing):
            return None
        sizes, margins = self._catalog.attribute_states[listing.attribute], np.concatenate(self._margins)
        probs = normalised(checked(np.concatenate(self._probs), sizes, margins), sizes)
        measurements, keys = pipeline.measurements(), at_step(variable_of(listing.key), listing.step)
        variables = measurements.located(keys)
        values = measurements.values(keys, pipeline.timeframe.until)
        summary, margin = np.zeros((len(listing), len(COLUMNS))), np.zeros(len(listing))
        for attribute, rows in measurements.by_attribute(variables):
            cells = ranges(offsets(sizes)[rows], sizes[rows]).reshape(len(rows), -1)
            components = measurements.components(attribute, variables[rows])
            summary[rows] = summarised(components, probs[cells], values[rows])
            distances = np.abs(components.means - summary[rows, :1])
            margin[rows] = np.where(np.isnan(values[rows]), (margins[cells] * distances).sum(axis=1), 0)
        order = np.lexsort((listing.step, listing.rank))
        order = order[~undone(pipeline, keys, values)[order]]
        if not len(order):
            return None
        names = Names(pipeline.snapshot, listing[order])
        return Numbers(names, summary[order], margin[order] if pipeline.query.is_inexact else None)


def undone(pipeline: Pipeline, keys: Ints, values: Floats) -> Bools:
    """Mark the variables that were measured before an action that may change them. As targets they are
    refused."""
    interventions, is_undone = pipeline.interventions, np.zeros(len(keys), bool)
    if not len(forced := interventions.forced.variable) or np.isnan(values).all():
        return is_undone
    for network in pipeline.networks(interventions.components):
        acted = network.places(forced)
        below = editing.descendants(network, network.mark(acted[acted >= 0]))
        is_undone |= among(keys, network.variables.variable[below])
    measurements = pipeline.measurements()
    variables = measurements.located(keys)
    for attribute, rows in measurements.by_attribute(variables):
        is_undone[rows] |= np.isin(measurements.inputs(attribute, variables[rows]).keys, forced).any(axis=1)
    is_undone &= ~np.isnan(values) & ~among(keys, interventions.then.variable)
    if is_undone.any() and pipeline.query.targets:
        raise PrmkbError(_UNKNOWN, hint=_IGNORE)
    if is_undone.any():
        warn(f"{_UNKNOWN}, so {is_undone.sum():,} are left out", hint=_IGNORE)
    return is_undone


def drawn(pipeline: Pipeline, keys: Ints, rows: Ints) -> Floats:
    """Return a value for each of the `rows` that were drawn for some variables, as [variable, world]."""
    measurements = pipeline.measurements()
    variables, values = measurements.located(keys), measurements.values(keys, pipeline.timeframe.until)
    numbers, rng = np.tile(values[:, None], rows.shape[1]), np.random.default_rng([pipeline.settings.seed, 2])
    for attribute, ours in measurements.by_attribute(variables):
        ours = ours[np.isnan(values[ours])]
        numbers[ours] = measurements.components(attribute, variables[ours]).draw(rows[ours], rng)
    numbers[undone(pipeline, keys, values)] = np.nan
    return numbers
