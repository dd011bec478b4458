"""Messages between steps: sets of small factors, never one table over the whole interface."""

from dataclasses import field, replace

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    factorize,
    float_totals,
    offsets,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Scopes, rescaled, values_of
from prmkb.graph.network import GroundNetwork


@frozen
class Counted:
    """The message of one component, as a table over the histograms of its groups and over its hub's
    interface."""

    component: int
    variable: Ints
    """The first variable of each individual."""
    group: Ints
    """The group of each individual."""
    group_bound: Floats
    """For each individual, how far taming may have moved its group."""
    log_values: Floats


@frozen
class ScaledTables:
    """The distinct tables of a message, each divided by its largest cell."""

    of_factor: Ints
    """The table of each factor."""
    bounds: Ints
    """Where each table starts in `values`, and then where the last one ends."""
    values: Floats
    log_scales: Floats
    """For each component, ln of the product of its factors' divisors."""


@frozen
class Message:
    """Row-major factors over keys, in logs. A factor without variables holds a scale of its component."""

    scopes: Scopes
    component: Ints
    starts: Ints
    cells: Ints
    log_values: Floats
    counted: tuple[Counted, ...] = ()
    tamed: Ints = field(default_factory=lambda: NO_INTS)
    bounds: Floats = field(default_factory=lambda: NO_FLOATS)
    """For each of the `tamed` components, the most that ln (true message / this one) varies over its
    cells."""

    @staticmethod
    def dense(scopes: Scopes, component: Ints, cells: Ints, log_values: Floats) -> "Message":
        """Return factors whose tables follow each other in `log_values`."""
        return Message(scopes, component, offsets(cells)[:-1], cells, log_values)

    @staticmethod
    def scales(component: Ints, log_scales: Floats) -> "Message":
        """Return a constant factor for each component."""
        ones = np.ones(len(component), np.int64)
        return Message.dense(Scopes.repeated(NO_INTS, len(ones)), component, ones, log_scales)

    def __add__(self, other: "Message") -> "Message":
        """Return the product of two messages, which has the factors of both."""
        if not len(self.scopes) or not len(other.scopes):
            return self if len(self.scopes) else other
        return Message(
            self.scopes + other.scopes,
            np.concatenate([self.component, other.component]),
            np.concatenate([self.starts, other.starts + len(self.log_values)]),
            np.concatenate([self.cells, other.cells]),
            np.concatenate([self.log_values, other.log_values]),
            self.counted + other.counted,
            np.append(self.tamed, other.tamed),
            np.append(self.bounds, other.bounds),
        )

    def select(self, chosen: Bools) -> "Message":
        """Keep the marked factors, and drop the histograms and the bounds."""
        return Message(
            self.scopes.select(chosen),
            self.component[chosen],
            self.starts[chosen],
            self.cells[chosen],
            self.log_values,
        )

    def about(self, components: Ints) -> "Message":
        """Keep all that concerns some components."""
        ours = self.select(among(self.component, components))
        tamed = among(self.tamed, components)
        counted = tuple(each for each in self.counted if each.component in components)
        return replace(ours, counted=counted, tamed=self.tamed[tamed], bounds=self.bounds[tamed])

    def within(self, components: Ints, bounds: Floats) -> "Message":
        """Return the same message, with these bounds on the errors of some components."""
        return replace(self, tamed=components, bounds=bounds)

    def bounds_of(self, components: Ints) -> Floats:
        """Return the bound of each of some sorted components, which is zero where it is exact."""
        return float_totals(components.searchsorted(self.tamed), self.bounds, len(components))

    def tables(self, components: Ints) -> ScaledTables:
        """Return the distinct tables, with a scale for each of the sorted `components`."""
        table, first = factorize(self.starts)
        cells = self.cells[first]
        logs, peaks = rescaled(self.log_values[ranges(self.starts[first], cells)], cells)
        log_scales = float_totals(components.searchsorted(self.component), peaks[table], len(components))
        return ScaledTables(table, offsets(cells), values_of(logs), log_scales)

    def added_to(self, network: GroundNetwork, components: Ints) -> tuple[GroundNetwork, Floats]:
        """Multiply an unrolled network by this message. Also return, by component, ln of the constant that
        was divided out."""
        tables = self.tables(components)
        has_variables = self.scopes.lengths > 0
        keys = self.scopes.select(has_variables)
        scopes = keys.renamed(network.places(keys.variable))
        network = network.with_factors(scopes, tables.of_factor[has_variables], tables.bounds, tables.values)
        return network, tables.log_scales


NO_MESSAGE = Message(NO_SCOPES, NO_INTS, NO_INTS, NO_INTS, np.zeros(0))


@frozen(eq=False)
class StepFactors:
    """Factors that each belong to a step, and join the window that has it."""

    factors: Message
    step: Ints

    def about(self, components: Ints) -> "StepFactors":
        ours = among(self.factors.component, components)
        return self if ours.all() else StepFactors(self.factors.select(ours), self.step[ours])

    def between(self, first: int, last: int) -> Message:
        return self.factors.select((first <= self.step) & (self.step <= last))


NO_STEP_FACTORS = StepFactors(NO_MESSAGE, NO_INTS)
