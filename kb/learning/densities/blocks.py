"""Measurements with the same parents as one factor on those, f(k) = Π p(y | row k).

f(k) · d ln Z / df(k) is the posterior of the row. So a step with many sensors costs one factor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, rows_alike
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.model.densities import Components
from prmkb.model.records import Density
from prmkb.store.catalog.catalog import Catalog

MAX_NUMBER = 1e100
"""Sums of squares of larger ones could overflow."""
InputsOf = Callable[[int, Ints], Floats]
"""Gives the numbers that some numeric variables read, which are all of one attribute."""


class Sample(NamedTuple):
    """The measurements of one attribute in one block."""

    definition: int
    values: Floats
    inputs: Floats
    factor: Ints
    """For each, its factor in the block."""
    is_in_order: bool
    """Whether it has one measurement for each of the factors, in their order."""


class Measured(NamedTuple):
    """Some measurements, with an entry in each column."""

    variable: Ints
    """As `InputsOf` takes it."""
    attribute: Ints
    values: Floats


@frozen(eq=False)
class Block:
    """Some `factors` that each have so many `rows`."""

    factors: int
    rows: int
    samples: list[Sample]

    @staticmethod
    def of(catalog: Catalog, measured: Measured, factor: Ints, factors: int, inputs: InputsOf) -> "Block":
        samples, in_order = [], np.arange(factors)
        for ours in rows_alike(np.arange(len(factor)), measured.attribute):
            attribute = int(measured.attribute[ours[0]])
            definition = int(np.argmax(catalog.definition_attribute == attribute))
            values, numbers = measured.values[ours], inputs(attribute, measured.variable[ours])
            if (np.abs(np.append(values, numbers)) > MAX_NUMBER).any():
                raise PrmkbError(
                    f"{catalog.table_name(definition)} cannot be learned from a number beyond {MAX_NUMBER:g}",
                    hint="use a larger unit; or if it stands for a blank, name it with --missing.",
                )
            own = factor[ours]
            samples.append(Sample(definition, values, numbers, own, np.array_equal(own, in_order)))
        return Block(factors, int(catalog.attribute_states[measured.attribute[0]]), samples)

    @property
    def definitions(self) -> Ints:
        return np.array([sample.definition for sample in self.samples], np.int64)

    def logs(self, densities: dict[int, Density]) -> Floats:
        """Return ln f, as [factor, row]."""
        logs = np.zeros((self.factors, self.rows))
        for sample in self.samples:
            components = Components.of(densities[sample.definition], sample.inputs)
            components.add_log_densities(sample.values, logs, sample.factor)
        return logs
