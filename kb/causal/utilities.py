"""Utilities as probabilities, so that the ordinary passes give their expected values.

A utility u becomes a variable with three states: P(GAIN) = max(u - c, 0) / s and P(LOSS) = max(c - u, 0) / s.
Then E[u] = c + s · (P(GAIN) - P(LOSS)). The *centre* c is one of the entries of its table, and changes no
choice. Gains and losses are added up apart (`expectation.py`), so a huge penalty that is not incurred costs
no digit of the other utilities.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
    factorize,
    factorize_rows,
    float_totals,
    offsets,
    owners,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.causal import expectation
from prmkb.errors import PrmkbError
from prmkb.graph.editing import arcs_between, states_read, with_families, with_tables, with_variables
from prmkb.graph.factors import Scopes, Views
from prmkb.graph.network import GroundNetwork
from prmkb.inference.elimination.buckets import TIE

NEITHER, GAIN, LOSS = range(3)
STATES = 3
MAX_UTILITY = 1e100
"""Beside a larger one, the probabilities that stand for ordinary utilities would underflow."""


@frozen(eq=False)
class Utilities:
    """The utilities of a network, and the distinct tables that they use."""

    places: Ints
    group: Ints
    """Of each utility: the group of decisions that affects it, or -1."""
    groups: int
    table: Ints
    """Of each utility. Table t has the entries values[bounds[t] : bounds[t + 1]]."""
    bounds: Ints
    values: Floats
    centres: Floats
    """Of each table."""

    @staticmethod
    def of(network: GroundNetwork, places: Ints, values: Floats, group: Ints, groups: int) -> "Utilities":
        """`values` are the cells of the network's tables. Each centre is the entry nearest to zero."""
        table, example = factorize(network.table[places])
        used = network.table[places[example]]
        entries = np.diff(network.tables.starts)[used]
        values = values[ranges(network.tables.starts[used], entries)]
        if (largest := np.abs(values).max(initial=0)) > MAX_UTILITY:
            raise PrmkbError(
                f"a utility of size {largest:g} is past the limit of {MAX_UTILITY:g}",
                hint="write a smaller number: a penalty of -1e30 rules an option out just as well.",
            )
        utilities = Utilities(places, group, groups, table, offsets(entries), values, np.zeros(len(used)))
        return utilities.centred_on(np.zeros(len(places)))

    def centred_on(self, expected: Floats) -> "Utilities":
        """Move each table's centre to the entry that is nearest to the mean of what its utilities expect."""
        means = float_totals(self.table, expected, len(self.centres)) / np.bincount(self.table)
        owner = owners(np.diff(self.bounds))
        nearest_first = np.lexsort((np.abs(self.values - means[owner]), owner))
        return replace(self, centres=self.values[nearest_first[self.bounds[:-1]]])

    def without_common_parts(self, network: GroundNetwork, is_affected: Bools) -> "Utilities":
        """Return utilities that lead to the same choices, and may be far smaller.

        If a decision can affect only the parents a of u(a, x), then subtracting any b(x) changes no choice.
        For each x this takes the entry nearest to the table's centre, so a penalty that no choice avoids is
        gone.
        """
        arcs = network.arcs_into(self.places)
        axes = Scopes.of(len(self.places), arcs.child, np.arange(len(arcs.child)))
        pattern = axes.renamed(is_affected[arcs.parent].astype(np.int64)).kinds()[0]
        table, example = factorize_rows(self.table, pattern)
        entries, before = np.diff(self.bounds)[self.table[example]], self.table[example]
        cells = ranges(self.bounds[before], entries)

        # Number the cells so that those with the same x share a number.
        views = Views.dense(states_read(network, arcs), axes.take(example))
        is_moved = is_affected[arcs.parent[views.scopes.variable]]
        same_x, _ = factorize(replace(views, strides=np.where(is_moved, 0, views.strides)).cells())
        nearest_first = np.lexsort((np.abs(self._deviations[cells]), same_x))
        nearest = nearest_first[offsets(np.bincount(same_x))[:-1]]
        values = self.values[cells] - self.values[cells[nearest]][same_x]
        return replace(
            self, table=table, bounds=offsets(entries), values=values, centres=np.zeros(len(example))
        )

    @property
    def _deviations(self) -> Floats:
        return self.values - self.centres.repeat(np.diff(self.bounds))

    @property
    def scales(self) -> Floats:
        """The scale s of each table."""
        largest = np.full(len(self.centres), 1e-300)
        np.maximum.at(largest, owners(np.diff(self.bounds)), np.abs(self._deviations))
        return 2 * largest

    @property
    def span(self) -> float:
        """The most that the utilities of one group could add up to, over the least that any can differ by."""
        sizes = np.abs(self._deviations)
        finest = sizes[sizes > 0].min(initial=np.inf)
        with np.errstate(over="ignore"):
            return float(self.by_group(self.scales[self.table]).max(initial=0) / finest)

    def by_group(self, numbers: Floats) -> Floats:
        """Add up a number for each utility, by group."""
        affected = self.group >= 0
        return float_totals(self.group[affected], numbers[affected], self.groups)

    def expected(self, probs: Floats) -> Floats:
        """Return E[u] for each utility, given a row with the probabilities of its three states."""
        totals = probs.sum(axis=1).clip(min=1e-300)
        deviations = (probs[:, GAIN] - probs[:, LOSS]) / totals * self.scales[self.table]
        return self.centres[self.table] + deviations

    def margins(self, margins: Floats) -> Floats:
        """Return the margins of `expected`, given those of the probabilities."""
        return (margins[:, GAIN] + margins[:, LOSS]) * self.scales[self.table]

    def added_to(self, network: GroundNetwork, like: Ints, exact: bool) -> tuple[GroundNetwork, Ints, Floats]:
        """Give the utilities their three states, and add a total for each group.

        Return the network, the totals, and for each the s for which the group's utilities are expected to
        exceed their centres by s · (P(total = GAIN) - P(total = LOSS)). `like` has a place of each group.
        """
        entries, scales = np.diff(self.bounds), self.scales
        rows = np.empty((len(self.values), STATES))
        rows[:, GAIN] = self._deviations.clip(min=0) / scales.repeat(entries)
        rows[:, LOSS] = (-self._deviations).clip(min=0) / scales.repeat(entries)
        rows[:, NEITHER] = 1 - rows[:, GAIN] - rows[:, LOSS]
        network, tables = with_tables(network, STATES * entries, rows.ravel())
        network = replace(network, sizes=network.sizes.copy(), table=network.table.copy())
        network.sizes[self.places], network.table[self.places] = STATES, tables[self.table]

        # An indicator repeats its utility's state with a probability that brings all to the largest scale.
        affected, largest = self.group >= 0, scales.max(initial=1e-300)
        repeats = (expectation.unit(exact) * (scales / largest))[:, None, None]
        rows = repeats * np.eye(STATES) + (1 - repeats) * np.eye(STATES)[NEITHER]
        network, tables = with_tables(network, np.full(len(scales), STATES**2), rows.ravel())
        read = self.places[affected]
        network, indicators = with_variables(network, np.full(len(read), STATES), read)
        network = with_families(
            network, indicators, tables[self.table[affected]], arcs_between(read, indicators)
        )
        network, totals, scale = expectation.with_totals(
            network, indicators, STATES, self.group[affected], like, exact
        )
        return network, totals, scale * largest


def ties_with(gains: Floats, losses: Floats, best_gains: Floats, best_losses: Floats) -> Bools:
    """Mark where gain - loss is as large as that of the best, but for rounding."""
    rounding = TIE / 2 * (gains + losses + best_gains + best_losses)
    return gains - losses >= best_gains - best_losses - rounding


def first_best(gains: Floats, losses: Floats) -> Ints:
    """Return the first position along the last axis at which gain - loss ties with the largest."""
    best = (gains - losses).argmax(axis=-1, keepdims=True)
    best_gains = np.take_along_axis(gains, best, -1)
    best_losses = np.take_along_axis(losses, best, -1)
    return ties_with(gains, losses, best_gains, best_losses).argmax(axis=-1)
