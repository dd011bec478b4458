"""The derivatives of a goal G by the means, deviations, rates and slopes θ of the densities.

A measurement y counts as the likelihood λ(k) = p(y | row k), so

    dG / dθ = Σ over measurements and rows of λ(k) · dG / dλ(k) · d ln p(y | row k) / dθ.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, among, distinct, offsets
from prmkb.causal.interventions import Scenario
from prmkb.engine.pipeline import Pipeline
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork, Variables
from prmkb.model.densities import chained_to_rows
from prmkb.store.evidence.measurements import Measurements


class MeasuredFactors(NamedTuple):
    """The measurements of the world before an action, or of that after it, each as a factor."""

    measurements: Measurements
    variables: Variables
    starts: Ints
    """The first cell of each factor, among those of the network's tables."""


def with_measured_factors(
    pipeline: Pipeline, ground: GroundNetwork, scenario: Scenario
) -> tuple[GroundNetwork, list[MeasuredFactors]]:
    """Return the network of a scenario with a factor in the place of each measurement, and those factors."""
    network, factors = scenario.network, list[MeasuredFactors]()
    if not pipeline.snapshot.catalog.has_numeric:
        return network, factors
    is_numeric = pipeline.snapshot.catalog.attribute_numeric[ground.variables.attribute]
    for findings, after_action in ((scenario.evidence, False), (scenario.then, True)):
        findings = findings[is_numeric[scenario.before[findings.variable]]]
        if not len(places := distinct(findings.variable)):
            continue
        starts = len(network.tables.probs) + offsets(network.sizes[places])[:-1]
        others = network.findings[~among(network.findings.variable, places)]
        network = editing.with_likelihoods(network.observing(others), findings)
        variables = ground.variables[scenario.before[places]]
        factors.append(MeasuredFactors(pipeline.measurements(after_action), variables, starts))
    return network, factors


class DensitySlopes:
    """Adds up the derivatives by the densities, from those by the cells of the measurements' factors."""

    def __init__(self, measurements: Measurements) -> None:
        self._densities = measurements.densities
        self._totals = {key: np.zeros((2, *each.rows.shape)) for key, each in self._densities.items()}
        """By attribute: the derivatives, and then their margins."""

    def add(self, factors: MeasuredFactors, cells: Floats, free: Floats, margins: Floats) -> None:
        measurements, variables, starts = factors
        values = measurements.values(variables.variable)
        for attribute, ours in measurements.by_attribute(variables):
            density, ours = self._densities[attribute], ours[~np.isnan(values[ours])]
            inputs = measurements.inputs(attribute, variables[ours]).values
            own = starts[ours, None] + np.arange(len(density.rows))
            slopes, unsure = self._totals[attribute]
            slopes += chained_to_rows(density, inputs, values[ours], cells[own] * free[own])
            unsure += chained_to_rows(density, inputs, values[ours], cells[own] * margins[own], signed=False)

    def listed(self) -> Iterator[Floats]:
        """Yield the derivatives and then their margins, both in the order of the view `density_entries`."""
        for k in range(2):
            yield np.concatenate(
                [self._totals[key][k][~np.isnan(each.rows)] for key, each in self._densities.items()]
            )
