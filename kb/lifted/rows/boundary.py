"""The network that is left when inner variables are eliminated: Z = Σ_b Π_units t(b) · Π the other tables.

Units of one signature on the same variables are a population, and share one factor t(b)^n. The instances that
were not eliminated are grounded.
"""

from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, factorize_rows, offsets
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes, rescaled, values_of
from prmkb.graph.network import GroundNetwork
from prmkb.lifted.rows.elimination import Eliminated
from prmkb.store.instance_rows import InstanceRows


@frozen(eq=False)
class _Factors:
    """The factors of some units of one shape and role."""

    unit: Ints
    """One of the units of each factor."""
    table: Ints
    values: Floats
    """With a row for each table."""
    log_scale: float
    """What was divided out of the factors, in all."""

    @staticmethod
    def of(units: Eliminated) -> "_Factors":
        population, unit = factorize_rows(units.signature, *units.boundary.T)
        counts, signature = np.bincount(population), units.signature[unit]
        table, first = factorize_rows(signature, counts)
        logs = units.log_tables[signature[first]] * counts[first, None]
        scaled, peaks = rescaled(logs.ravel(), np.full(len(logs), logs.shape[1]))
        return _Factors(unit, table, values_of(scaled).reshape(logs.shape), float(peaks[table].sum()))


def grounded_part(rows: InstanceRows, eliminated: Sequence[Eliminated], grounded: Ints) -> GroundNetwork:
    """Return the network of the `grounded` instances, with the boundaries as variables without tables.

    A unit's findings are in its table. Those that are hard are here too, so that they are sliced out.
    """
    boundaries = np.concatenate([NO_INTS, *(each.boundary.ravel() for each in eliminated)])
    network = rows.grounded(grounded, boundaries)
    findings = rows.findings.moved(network.places(rows.findings.variable))
    return network.observing(findings[findings.hard | (network.table[findings.variable] >= 0)])


def with_units(
    network: GroundNetwork, rows: InstanceRows, eliminated: Sequence[Eliminated], after: Ints
) -> tuple[GroundNetwork, float]:
    """Add the units' factors, and also return what is to be added to ln Z.

    `after` has the place of each variable after the actions, which is where the units read it.
    """
    factors = [_Factors.of(each) for each in eliminated]
    log_scale = sum(each.log_scale for each in factors)
    pairs = [(units, each) for units, each in zip(eliminated, factors, strict=True) if len(units.chains)]
    if not pairs:
        return network, log_scale

    scopes = scopes_of([units.boundary[each.unit] for units, each in pairs], network)
    first_table = offsets(np.array([len(each.values) for _, each in pairs]))
    variables, arcs = len(network), len(network.arcs.chain)
    network = network.with_factors(
        scopes.renamed(after[scopes.variable]),
        table=np.concatenate(
            [first + each.table for first, (_, each) in zip(first_table, pairs, strict=False)]
        ),
        bounds=offsets(np.concatenate([np.full(*each.values.shape) for _, each in pairs])),
        values=np.concatenate([each.values.ravel() for _, each in pairs]),
    )
    # Each factor stands for its unit, so that patterns can be mined among them.
    owners = rows.first[np.concatenate([units.members[each.unit, 0] for units, each in pairs])]
    network.variables.instance[variables:] = owners.instance
    network.variables.attribute[variables:] = owners.attribute
    network.arcs.chain[arcs:] = np.concatenate(
        [np.tile(units.chains, len(each.unit)) for units, each in pairs]
    )
    return network, log_scale


def scopes_of(boundaries: Sequence[Ints], network: GroundNetwork) -> Scopes:
    """Return the rows of some arrays of boundaries, by their places in a network."""
    lengths = np.concatenate([NO_INTS, *(np.full(*each.shape) for each in boundaries)])
    numbers = np.concatenate([NO_INTS, *(each.ravel() for each in boundaries)])
    return Scopes(offsets(lengths), network.places(numbers))
