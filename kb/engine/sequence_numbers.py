"""The measurements of the sequences of a long table, each in its own copy of a component."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints, distinct, float_totals, places, unpack_pairs
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.sequence_copies import Copies
from prmkb.errors import PrmkbError
from prmkb.graph.findings import Findings
from prmkb.graph.network import Variables
from prmkb.model.densities import Components
from prmkb.store.catalog.steps import step_of, variable_of
from prmkb.store.evidence.measurements import Likelihoods, cannot_vary, spread


class CopiedNumbers:
    """Variables are known by their keys within the copies."""

    def __init__(self, pipeline: Pipeline, copies: Copies, findings: Findings) -> None:
        """The measurements of the `findings` override the stored ones."""
        self._catalog, self._measurements = pipeline.snapshot.catalog, pipeline.measurements()
        self._copies, self._variables = copies, copies.template.network.variables
        self._stated = set(
            self._catalog.attribute_name[distinct(self._variables.attribute[variable_of(copies.keys)])]
        )
        """The attributes that the table has cells for."""
        self._measured = findings[findings.measured]

    def values(self, keys: Ints) -> Floats:
        """Return the measurement on each key, or NaN."""
        return np.append(self._measured.measurements, np.nan)[places(self._measured.variable, keys)]

    def inputs(self, attribute: int, keys: Ints) -> Floats:
        """Return [variable, number] for some variables of one attribute."""
        catalog, paths = self._catalog, self._measurements.densities[attribute].numbers
        if not paths:
            return np.zeros((len(keys), 0))
        variables, own = self._located(keys), catalog.attributes[catalog.attribute_class[attribute]]
        inputs = self._measurements.inputs(attribute, variables).values
        is_new = self._copies.is_new[variables.component]
        for k, path in enumerate(paths):
            if path in own:
                place = variable_of(keys) + own[path] - attribute
                values = self.values(self._copies.template.keys(place, step_of(keys)))
                inputs[:, k] = np.where(is_new | ~np.isnan(values), values, inputs[:, k])
            elif (name := path.partition("=")[0]) in own and name in self._stated:
                raise cannot_vary(catalog.subject(attribute), name)
            elif is_new.any():
                message = f"{catalog.subject(attribute)} reads {path}, which an id that is not stored lacks"
                raise PrmkbError(message, hint="load the instances first, with their links and parameters.")
        return inputs

    def components(self, attribute: int, keys: Ints) -> Components:
        return self._measurements.components(attribute, self._located(keys[:0]), self.inputs(attribute, keys))

    def by_attribute(self, keys: Ints) -> list[tuple[int, Ints]]:
        return list(self._measurements.by_attribute(self._located(keys)))

    def weighed(self, findings: Findings) -> tuple[Findings, Floats]:
        """Return some findings with the likelihoods of their measurements, and the shift of each copy."""
        is_numeric = self._catalog.attribute_numeric[self._located(findings.variable).attribute]
        findings = findings[~is_numeric | (findings.measured & (findings.state == 0))]
        weights, shifts = [], np.zeros(len(self._copies.is_new))
        for attribute, rows in self.by_attribute(findings.variable):
            keys = findings.variable[rows]
            found = Likelihoods.of(
                self.components(attribute, keys).log_densities(findings.measurements[rows])
            )
            weights.append((rows, found.weights))
            shifts += float_totals(self._variables.component[variable_of(keys)], found.shifts, len(shifts))
        return spread(findings, weights), shifts

    def _located(self, keys: Ints) -> Variables:
        """Return the variables with the stored instances that they are copies of."""
        variables = self._variables[variable_of(keys)]
        return replace(variables, variable=keys, instance=unpack_pairs(variables.instance)[1])
