"""The columns of a table of cases that hold measurements: those of numeric attributes, and their inputs."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints
from prmkb.errors import InputProblem, PrmkbError
from prmkb.graph.network import Variables
from prmkb.model.densities import Components, lacks_effect
from prmkb.store.cases.case_columns import Subject
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.evidence.meanings import MAX_COUNT, no_number
from prmkb.store.evidence.measurements import Likelihoods, Measurements, cannot_vary


class MeasuredColumns:
    """A *subject* is known by its position among those of the table. The methods take the `cells` of some
    cases, with a row for each case. These columns are their last, and hold -inf for what is no number."""

    def __init__(
        self, catalog: Catalog, measurements: Measurements, subjects: Sequence[Subject], variables: Variables
    ) -> None:
        """The `variables` of the subjects are numbered by their keys."""
        self._catalog, self._subjects, self._variables = catalog, subjects, variables
        self.measurements = measurements
        """What stands in for a blank input."""
        read, names = measurements.measured_names(), catalog.attribute_name[variables.attribute]
        self.numeric = [k for k, each in enumerate(subjects) if each.number is not None]
        self.columns = {
            k: column
            for k, each in enumerate(subjects)
            if (column := each.states if each.kind.intervals and names[k] in read else each.number)
            is not None
        }
        """For each subject that has measurements, the position of its column in the table."""
        self._offset = {k: place - len(self.columns) for place, k in enumerate(self.columns)}
        self._stored: dict[int, tuple[Floats, Ints]] = {}

    def on(self, variables: Variables) -> "MeasuredColumns":
        """Return the columns for a stored model that has changed, in which the subjects are these."""
        moved = copy(self)
        moved._variables, moved._stored = variables, {}
        return moved

    def values(self, cells: Floats, subject: int) -> Floats:
        """Return the measurement of a subject in each case, or NaN."""
        values = cells[:, self._offset[subject]]
        is_sound = np.isfinite(values)
        if self._subjects[subject].kind.kind == "poisson":
            is_sound &= (values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values))
        return np.where(is_sound, values, np.nan)

    def inputs(self, cells: Floats, variable: Variables) -> Floats:
        """Return [case, number] for what the density of one variable reads."""
        if (key := int(variable.variable[0])) not in self._stored:
            self._stored[key] = self.measurements.inputs(int(variable.attribute[0]), variable)
        stored, keys = self._stored[key]
        density = self.measurements.densities[int(variable.attribute[0])]
        for number in np.flatnonzero(np.isin(keys[0], self._variables.variable)).tolist():
            if density.numbers[number] != density.paths[number]:
                raise cannot_vary(self._catalog.subject(variable.attribute[0]), density.paths[number])
        inputs = stored.repeat(len(cells), axis=0)
        for subject in self.columns:
            for number in np.flatnonzero(keys[0] == self._variables.variable[subject]).tolist():
                cell = cells[:, self._offset[subject]]
                inputs[:, number] = np.where(np.isnan(cell), inputs[:, number], self.values(cells, subject))
        return inputs

    def components(self, cells: Floats, variable: Variables) -> tuple[Components, Bools]:
        """Return the distribution of one variable in each case, and mark the cases that lack an input."""
        density, inputs = (
            self.measurements.densities[int(variable.attribute[0])],
            self.inputs(cells, variable),
        )
        return Components.of(density, inputs), np.asarray(lacks_effect(density, inputs).any(axis=1))

    def likelihoods(self, cells: Floats, subject: int) -> tuple[Bools, Likelihoods]:
        """Mark the cases that measure a numeric subject, and return their likelihoods."""
        values = self.values(cells, subject)
        components, is_lacking = self.components(cells, self._variables[subject : subject + 1])
        is_sound = ~np.isnan(values) & ~is_lacking
        return is_sound, Likelihoods.of(components[is_sound].log_densities(values[is_sound]))

    def shifts(self, cells: Floats, subjects: Ints) -> Floats:
        """Return for each case what the shifts of its cells add to ln Z, beyond those of the findings that
        they replace."""
        total = np.zeros(len(cells))
        for subject in np.intersect1d(subjects, self.numeric).tolist():
            is_sound, likelihoods = self.likelihoods(cells, subject)
            variable = self._variables[subject : subject + 1]
            total[is_sound] += likelihoods.shifts
            if not np.isnan(stored := self.measurements.values(variable.variable)).all():
                components = self.measurements.components(int(variable.attribute[0]), variable)
                total[is_sound] -= Likelihoods.of(components.log_densities(stored)).shifts
        return total

    def problems(self, subject: int) -> list[InputProblem]:
        """Return what can be wrong with a cell of a numeric subject."""
        name, kind = self._subjects[subject].name, self._subjects[subject].kind
        hint = "fill it in, or write an effect for its being blank."
        return [
            no_number(kind, name, "this cell"),
            InputProblem(f"{name} reads a number that is blank", hint=hint),
        ]

    def faults(self, cells: Floats, subject: int, checks_inputs: bool) -> Ints:
        """Return for each case a place in `problems`, or -1."""
        is_filled, is_number = (
            ~np.isnan(cells[:, self._offset[subject]]),
            ~np.isnan(self.values(cells, subject)),
        )
        is_lacking = np.zeros(len(cells), bool)
        if checks_inputs:
            is_lacking = self.components(cells, self._variables[subject : subject + 1])[1]
        return np.select([is_filled & ~is_number, is_filled & is_lacking], [0, 1], -1)

    def refuse_stale(self) -> None:
        """Refuse a column that holds the input of a finding which is not in the table."""
        names = self._catalog.attribute_name[self._variables.attribute]
        if self.measurements.measured_names().isdisjoint(names):
            return
        measurements, (variables, _) = self.measurements, self.measurements.every()
        for attribute, rows in measurements.by_attribute(variables):
            if np.isin(measurements.inputs(attribute, variables[rows]).keys, self._variables.variable).any():
                raise PrmkbError(
                    f"a finding on {self._catalog.subject(attribute)} reads a number of this table",
                    hint="leave that finding out with --ignore, and give it in a column.",
                )
