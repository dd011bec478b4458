"""The panels of a `normal` or `poisson` attribute, with a line for each joint state of its parents."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, product

import numpy as np
from matplotlib.axes import Axes

from prmkb.base.arrays import Floats
from prmkb.model.densities import Components
from prmkb.model.records import Density
from prmkb.results.style import STATE_COLOURS, clipped
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.evidence.measurements import Measurements

Panel = Callable[[Axes], None]
TITLE_WIDTH = 36
POINTS, REACH = 200, 4
"""A curve has so many points for each row, within so many standard deviations of its mean."""


def panel_title(cause: str, effect: str) -> str:
    """Return "cause → effect", on two lines if one would be wider than a panel."""
    separator = " " if len(cause) + len(effect) + 3 <= TITLE_WIDTH else "\n"
    return f"{clipped(cause, TITLE_WIDTH)}{separator}→ {clipped(effect, TITLE_WIDTH - 2)}"


def density_panels(catalog: Catalog, measurements: Measurements, attribute: int) -> Iterator[Panel]:
    """Yield the distribution, and then the mean against each number that it reads. The other numbers are at
    their medians over the stored measurements."""
    density, name = measurements.densities[attribute], clipped(catalog.attribute_name[attribute], 16)
    variables, _ = measurements.stored()
    inputs = measurements.inputs(attribute, variables[variables.attribute == attribute]).values
    known = [column[~np.isnan(column)] for column in inputs.T]
    typical = np.array([[np.median(each) if len(each) else 0.0 for each in known]])
    yield partial(_draw_distributions, density, typical, name, _row_labels(catalog, attribute))
    for k, numbers in enumerate(known):
        low, high = (numbers.min(), numbers.max()) if len(numbers) else (0.0, 0.0)
        along = typical.repeat(POINTS, axis=0)
        along[:, k] = np.linspace(low, high if high > low else low + 1, POINTS)
        yield partial(_draw_means, density, along, k, name)


def _row_labels(catalog: Catalog, attribute: int) -> list[str]:
    """Name the rows that are drawn, which are as many as there are colours."""
    chains = np.flatnonzero(catalog.definition_attribute[catalog.chain_definition] == attribute).tolist()
    rows = product(*(catalog.types[catalog.chain_type[k]].labels for k in chains))
    return [clipped(", ".join(states), 24) for states in islice(rows, len(STATE_COLOURS))]


def _draw_distributions(density: Density, inputs: Floats, name: str, labels: list[str], axes: Axes) -> None:
    components, is_count = Components.of(density, inputs), density.family == "poisson"
    means, sds = components.means[0, : len(labels)], components.sds[0, : len(labels)]
    at = np.linspace(means - REACH * sds, means + REACH * sds, POINTS)
    at = np.unique(at.clip(min=0).round() if is_count else at)
    curves = np.exp(components.log_densities(at)).T
    for curve, label, colour in zip(curves, labels, STATE_COLOURS, strict=False):
        axes.plot(at, curve, "o-" if is_count else "-", color=colour, markersize=3, label=label)
    if len(density.rows) > 1:
        more = (
            f"the first {len(labels)} of {len(density.rows):,}" if len(labels) < len(density.rows) else None
        )
        axes.legend(axes.lines, labels, title=more, frameon=False, fontsize="small")
    axes.set_ylabel("probability" if is_count else "density")
    axes.set_title(name, fontsize="medium")


def _draw_means(density: Density, inputs: Floats, number: int, name: str, axes: Axes) -> None:
    for means, colour in zip(Components.of(density, inputs).means.T, STATE_COLOURS, strict=False):
        axes.plot(inputs[:, number], means, color=colour)
    axes.set_ylabel("mean")
    axes.set_title(panel_title(density.numbers[number], name), fontsize="medium")
