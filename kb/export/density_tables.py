"""Numeric attributes as tables over intervals, for the formats that have only tables."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.errors import warn
from prmkb.graph.network import Variables
from prmkb.model.bins import interval_labels
from prmkb.model.densities import Components
from prmkb.model.records import Type
from prmkb.store.evidence.measurements import Measurements
from prmkb.store.snapshot import Snapshot

INTERVALS = 20
"""The most intervals of an attribute. Under an even mixture of the rows, they are about equally likely."""
SAMPLED = 100
"""The intervals are chosen for so many of an attribute's variables."""


def tabulated(snapshot: Snapshot, variables: Variables) -> Iterator[tuple[Ints, Type, Floats]]:
    """Yield the positions of some of the numeric `variables`, the type of their intervals, and their table.
    A warning names each attribute."""
    measurements = Measurements(snapshot.database, snapshot.catalog)
    for attribute, rows in measurements.by_attribute(variables):
        components = measurements.components(attribute, variables[rows])
        cuts, name = _cuts(components[:: len(rows) // SAMPLED + 1]), snapshot.catalog.subject(attribute)
        bounds = (-np.inf, *cuts.tolist(), np.inf)
        kind = Type(f"{name} intervals", tuple(interval_labels(bounds)), "real", bounds)
        warn(
            f"{name} is a number, so it is written as a table over {len(kind.labels)} intervals",
            hint="export a folder to keep its density.",
        )
        _, first, own = np.unique(components.means, axis=0, return_index=True, return_inverse=True)
        order = np.argsort(own := np.broadcast_to(own, len(rows)), kind="stable")
        groups = np.split(rows[order], np.bincount(own).cumsum()[:-1])
        for example, ours in zip(first.tolist(), groups, strict=True):
            yield ours, kind, components[example : example + 1].shares(cuts)


def _cuts(components: Components) -> Floats:
    """Return rounded quantiles of all the rows together."""
    sds = np.broadcast_to(components.sds, components.means.shape).reshape(1, -1)
    pooled = replace(components, means=components.means.reshape(1, -1), sds=sds)
    weights = np.full((1, sds.size), 1 / sds.size)
    cuts = np.concatenate([pooled.quantile(weights, k / INTERVALS) for k in range(1, INTERVALS)])
    if components.family == "poisson":
        return np.unique(cuts + 0.5)
    return np.unique(cuts.round(2 - int(np.floor(np.log10(sds.min())))) + 0.0)
