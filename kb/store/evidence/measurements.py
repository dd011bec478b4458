"""From the measurements of numeric attributes to likelihoods.

A measurement y is stored as one row. When it is read, it becomes λ(k) = p(y | row k) for each row of the
density, so no stored finding goes stale when the density is learned again.

Far from every row all those would be zero as floats. They are then multiplied by a constant, whose log is the
finding's *shift*, and ln P(evidence) is corrected by that.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, among, distinct, offsets, places, ranges
from prmkb.errors import PrmkbError
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import Variables
from prmkb.model.densities import Components, lacks_effect
from prmkb.model.types import ancestors
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import locate, variable_names
from prmkb.store.catalog.steps import FOREVER, STATIC, at_step, step_of
from prmkb.store.catalog.stored_densities import stored_densities
from prmkb.store.dated_numbers import DatedReader
from prmkb.store.evidence import stored_findings
from prmkb.store.file.database import Database

MAX_LOG_PEAK = 30.0
"""A finding is shifted if the log of its highest likelihood is further than this from zero."""
LEAST_LOG = -700.0
"""No likelihood is below e to this power, so a measurement never rules a state out."""
NO_KEY = -1


class Likelihoods(NamedTuple):
    weights: Floats
    """[finding, row]"""
    shifts: Floats

    @staticmethod
    def of(logs: Floats) -> "Likelihoods":
        peaks = logs.max(axis=1)
        kept = peaks.clip(-MAX_LOG_PEAK, MAX_LOG_PEAK)
        weights = logs - peaks[:, None]
        weights += kept[:, None]
        return Likelihoods(np.exp(weights.clip(min=LEAST_LOG, out=weights), out=weights), kept - peaks)


class Inputs(NamedTuple):
    """The numbers that the densities of some variables read, as [variable, number]."""

    values: Floats
    """A blank is NaN."""
    keys: Ints
    """Of the variable whose measurement each is, or NO_KEY."""


class Measurements:
    """Weighs the measurements of a knowledge base. The numbers of `given` findings override stored ones.

    `Variables` are numbered by their keys here.
    """

    def __init__(self, database: Database, catalog: Catalog, given: Findings = NO_FINDINGS) -> None:
        self._database, self._catalog, self._given = database, catalog, given
        self.densities = {
            int(catalog.definition_attribute[definition]): density
            for definition, density in stored_densities(database).items()
        }
        """By attribute."""

    def by_attribute(self, variables: Variables) -> Iterator[tuple[int, Ints]]:
        """Yield each numeric attribute that some of the variables have, with their positions."""
        for attribute in distinct(variables.attribute).tolist():
            if attribute in self.densities:
                yield attribute, np.flatnonzero(variables.attribute == attribute)

    def measured_names(self) -> set[str]:
        """Return the names of the attributes whose findings some density reads."""
        names = {path.rpartition(".")[2] for each in self.densities.values() for path in each.paths}
        return names & set(self._catalog.declarers)

    def inputs(self, attribute: int, variables: Variables) -> Inputs:
        """Return the inputs of some variables of one attribute."""
        catalog, paths = self._catalog, self.densities[attribute].paths
        shape, cls = (len(variables), len(paths)), catalog.attribute_class[attribute]
        found = Inputs(np.full(shape, np.nan), np.full(shape, NO_KEY))
        if not paths:
            return found
        step = step_of(variables.variable)
        reader = DatedReader(self._database, catalog, cls, variables.instance, step)
        for path in dict.fromkeys(paths):
            route, _, name = path.rpartition(".")
            columns = [k for k, own in enumerate(paths) if own == path]
            owner = catalog.follow(cls, route)[-1].target if route else cls
            if (read := catalog.attributes[owner].get(name)) is None:
                found.values[:, columns] = reader.numbers(path)[:, None]
                continue
            instance = reader.targets(route)
            ours = np.flatnonzero(instance >= 0)
            keys, values, states = self._findings_of(read, instance[ours], step[ours])
            for k in columns:
                found.keys[ours, k], found.values[ours, k] = keys, values
                if label := self.densities[attribute].numbers[k].partition("=")[2]:
                    is_it = states == catalog.type_of(read).labels.index(label)
                    found.values[ours, k] = np.where(states < 0, np.nan, is_it)
        return found

    def _findings_of(self, attribute: int, instance: Ints, step: Ints) -> tuple[Ints, Floats, Ints]:
        """Return the keys of an attribute in some instances, their measurements, and their states or -1."""
        catalog = self._catalog
        known, variable, own = self._database.columns(
            "numbers/measured_variables",
            wanted={"instance": distinct(instance)},
            name=catalog.attribute_name[attribute],
        ).values()
        which = places(known, instance)
        keys = at_step(variable[which], STATIC if catalog.attribute_static[attribute] else step)
        findings = self._on(keys)
        row = places(findings.variable, keys)
        values = np.append(findings.measurements, np.nan)[row]
        states = np.append(np.where(findings.hard, findings.state, -1), -1)[row]
        return keys, values, self._as_states_of(attribute, own[which], states)

    def _as_states_of(self, declared: int, attributes: Ints, states: Ints) -> Ints:
        """Turn the states of attributes that narrow a `declared` one into its own. -1 stays."""
        catalog, kind = self._catalog, self._catalog.attribute_type[declared]
        for attribute in distinct(attributes).tolist():
            if catalog.attribute_type[attribute] != kind:
                meant = np.append(dict(ancestors(catalog.types, catalog.attribute_type[attribute]))[kind], -1)
                states[attributes == attribute] = meant[states[attributes == attribute]]
        return states

    def _on(self, keys: Ints) -> Findings:
        return stored_findings.stored_on(self._database, distinct(keys)).overridden_by(self._given)

    def values(self, keys: Ints, until: int = FOREVER) -> Floats:
        """Return the measurement on each key, or NaN if there is none up to a step."""
        found = self._on(keys)
        found = found[step_of(found.variable) <= until]
        return np.append(found.measurements, np.nan)[places(found.variable, keys)]

    def components(self, attribute: int, variables: Variables, inputs: Floats | None = None) -> Components:
        """Return the distributions of some variables of one attribute, with other `inputs` if given."""
        density = self.densities[attribute]
        inputs = self.inputs(attribute, variables).values if inputs is None else inputs
        if (is_lacking := lacks_effect(density, inputs)).any():
            row, number = np.argwhere(is_lacking)[0]
            name = self._catalog.subject(attribute)
            if len(variables) == len(inputs):
                (name,) = variable_names(self._database, variables.variable[[row]])
            hint = "give the number; or write an effect for its being blank after the slopes, or run `fit`."
            raise PrmkbError(f"{name} reads {density.paths[number]}, which is blank", hint=hint)
        return Components.of(density, inputs)

    def weighed(self, findings: Findings, variables: Variables) -> Findings:
        """Give the findings on numeric attributes their likelihoods. Each of those has one row, with its
        measurement, and `variables` has the variable of each row."""
        weights = []
        for attribute, rows in self.by_attribute(variables):
            logs = self.components(attribute, variables[rows]).log_densities(findings.measurements[rows])
            weights.append((rows, Likelihoods.of(logs).weights))
        return spread(findings, weights)

    def weighed_as_stored(self, findings: Findings, variables: Variables) -> Findings:
        """Do as `weighed` for stored findings, which may have been read without their measurements."""
        is_numeric = self._catalog.attribute_numeric[variables.attribute]
        measurement = np.where(is_numeric, findings.measurements, np.nan)
        if findings.measurement is None:
            measurement[is_numeric] = self.values(variables.variable[is_numeric])
        findings = Findings(findings.variable, findings.state, findings.weight, measurement)
        return self.weighed(findings, variables) if self._catalog.weighs_measurements else findings

    def weighed_given(self) -> Findings:
        """Return the given findings with their likelihoods, and with them the stored ones whose densities
        read one of their numbers."""
        given = self._given
        given_names = self._catalog.attribute_name[locate(self._database, given.variable).attribute]
        if not self.measured_names().isdisjoint(given_names):
            variables, values = self.stored()
            reads = np.zeros(len(variables), bool)
            for attribute, rows in self.by_attribute(variables):
                inputs = self.inputs(attribute, variables[rows])
                reads[rows] = np.isin(inputs.keys, given.variable).any(axis=1)
            keys = variables.variable[reads]
            stored = Findings(keys, np.zeros_like(keys), np.ones(len(keys)), values[reads]).sorted()
            given = stored.overridden_by(given)
        ours = given[given.measured]
        return given.overridden_by(self.weighed(ours, self.located(ours.variable)))

    def located(self, keys: Ints) -> Variables:
        return replace(locate(self._database, keys), variable=keys)

    def stored(self, until: int = FOREVER) -> tuple[Variables, Floats]:
        """Return the numeric variables that have a stored finding up to a step, and the measurements."""
        wanted = {"attribute": np.array(list(self.densities), np.int64)}
        rows = self._database.columns("numbers/numeric_findings", wanted=wanted, last=until)
        keys = at_step(rows["variable"], rows["step"])
        return Variables(keys, rows["attribute"], rows["instance"], rows["component"]), rows["measurement"]

    def every(self, until: int = FOREVER) -> tuple[Variables, Floats]:
        """Do as `stored`, with the given findings in the place of the stored ones."""
        variables, values = self.stored(until)
        kept, given = ~among(variables.variable, self._given.variable), self._given
        given = given[given.measured & (given.state == 0) & (step_of(given.variable) <= until)]
        return variables[kept] + self.located(given.variable), np.append(values[kept], given.measurements)

    def shift(self, until: int, also: Findings) -> float:
        """Return the sum of the shifts of all findings up to a step, and of some that count `also`."""
        variables, values = self.every(until)
        also = also[also.measured & (also.state == 0)]
        variables, values = variables + self.located(also.variable), np.append(values, also.measurements)
        total = 0.0
        for attribute, rows in self.by_attribute(variables):
            peaks = self.components(attribute, variables[rows]).log_densities(values[rows]).max(axis=1)
            total += float((peaks.clip(-MAX_LOG_PEAK, MAX_LOG_PEAK) - peaks).sum())
        return total


def cannot_vary(subject: str, path: str) -> PrmkbError:
    """Return the error for a table of cases with a column for a state that a density takes as given."""
    hint = "load the rows as instances; or leave out `given` in the model, which makes it a parent."
    return PrmkbError(f"{subject} reads {path} as given, so that cannot differ from case to case", hint=hint)


def spread(findings: Findings, weights: list[tuple[Ints, Floats]]) -> Findings:
    """Return findings in which some rows have become a row for each state. Each entry of `weights` has the
    positions of some such rows, and their likelihoods."""
    counts = np.ones(len(findings), np.int64)
    for rows, likelihoods in weights:
        counts[rows] = likelihoods.shape[1]
    starts, longer = offsets(counts), findings[np.arange(len(counts)).repeat(counts)]
    for rows, likelihoods in weights:
        cells = ranges(starts[rows], counts[rows])
        longer.state[cells] = np.tile(np.arange(likelihoods.shape[1]), len(rows))
        longer.weight[cells] = likelihoods.ravel()
    return longer
