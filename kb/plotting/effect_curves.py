"""The effects of `logistic` and `ordinal` attributes, with a panel for each input, and the densities."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError, suggest
from prmkb.graph.unlearned import still_to_be_learned
from prmkb.model.effects import BLANK, Effect, Input, Values
from prmkb.plotting.density_curves import Panel, density_panels, panel_title
from prmkb.results.picture import Picture
from prmkb.results.style import LINE, STATE_COLOURS, clipped
from prmkb.store.catalog.stored_effects import StoredAdditive, stored_additives
from prmkb.store.numbers import NumberReader
from prmkb.store.snapshot import Snapshot

COLUMNS, MAX_PANELS, MAX_LEVELS = 3, 48, 16
ADDED = "added to the log odds"


def effect_curves(pipeline: Pipeline, names: Sequence[str]) -> Picture:
    panels = [panel for each in _named(pipeline, names) for panel in _panels(pipeline, each)]
    columns, shown = min(len(panels), COLUMNS), panels[:MAX_PANELS]
    rows = math.ceil(len(shown) / columns)
    figure = Figure((3.6 * columns + 0.4, 2.7 * rows + 0.4), layout="constrained")
    for place, draw in enumerate(shown, 1):
        draw(axes := figure.add_subplot(rows, columns, place))
        axes.spines[["top", "right"]].set_visible(False)
    if len(shown) < len(panels):
        figure.suptitle(f"The first {len(shown)} of {len(panels)} panels", fontsize="medium")
    return Picture(figure)


def _named(pipeline: Pipeline, names: Sequence[str]) -> list[StoredAdditive | int]:
    """Return what names such as `Loan.bad` stand for, or all if there are no names. A numeric attribute
    comes as its number."""
    catalog, found = pipeline.snapshot.catalog, dict[str, StoredAdditive | int]()
    for stored in stored_additives(pipeline.snapshot.database, catalog):
        found |= dict.fromkeys(map(catalog.subject, stored.attributes.tolist()), stored)
    found |= {catalog.subject(each): each for each in np.flatnonzero(catalog.attribute_numeric).tolist()}
    if not found:
        hint = "only logistic, ordinal, normal and poisson attributes have any."
        raise PrmkbError("the model has no effects to draw", hint=hint)
    names = [name.removeprefix(f"{catalog.plain_class}.") for name in names]
    for name in names:
        if name not in found:
            raise PrmkbError(f"{name} has no effects", hint=suggest(name, found, "attributes with effects"))
    return list(dict.fromkeys(found[name] for name in names or found))


def _panels(pipeline: Pipeline, named: StoredAdditive | int) -> Iterable[Panel]:
    snapshot, catalog = pipeline.snapshot, pipeline.snapshot.catalog
    if isinstance(named, int):
        if any(catalog.definition_attribute[each.definition] == named for each in snapshot.unlearned):
            raise still_to_be_learned([catalog.subject(named)])
        return density_panels(catalog, pipeline.measurements(), named)
    if not named.current.effects:
        raise still_to_be_learned([f"{named.cls}.{named.name}"])
    return [partial(_draw_input, snapshot, named, k) for k in range(len(named.current.inputs))]


def _draw_input(snapshot: Snapshot, stored: StoredAdditive, k: int, axes: Axes) -> None:
    additive = stored.current
    assert additive.effects
    each, effect = additive.inputs[k], additive.effects.each[k]
    if each.kind == "number":
        reader = NumberReader(snapshot.database, snapshot.catalog, stored.cls)
        _draw_curve(axes, effect, reader.numbers(each.name), reader.is_date(each.name))
    else:
        _draw_levels(axes, each, effect)
    axes.set_title(panel_title(str(each), stored.name), fontsize="medium")
    if additive.width > 1 and k == 0:
        labels = snapshot.catalog.type_of(stored.attributes[0]).labels[1 : 1 + len(STATE_COLOURS)]
        axes.legend(
            [line for line in axes.lines if line.get_label() == "state"],
            [clipped(label, 16) for label in labels],
            frameon=False,
        )


def _draw_curve(axes: Axes, effect: Effect, numbers: np.ndarray, is_date: bool) -> None:
    """Draw a curve over its points and the stored numbers. A dotted line is the effect of a blank."""
    known = numbers[~np.isnan(numbers)]
    at = np.union1d(effect.points, [known.min(), known.max()] if len(known) else [])
    at = at if len(at) > 1 else np.array([-1.0, 1.0]) + at.sum()
    shown = (at * 86400).astype("datetime64[s]") if is_date else at
    for curve, blank, colour in zip(
        effect.of(Values(at)).T, effect.values[BLANK], STATE_COLOURS, strict=False
    ):
        axes.plot(shown, curve, color=colour, label="state")
        if len(known) < len(numbers):
            axes.axhline(blank, color=colour, linestyle=":", linewidth=1)
    axes.set_ylabel(ADDED)
    axes.axhline(0, color=LINE, linewidth=1, zorder=0)


def _draw_levels(axes: Axes, each: Input, effect: Effect) -> None:
    """Draw a dot for each level. Of many, draw those with the largest effects."""
    levels = effect.levels if each.by or not each.labels else each.labels
    values = effect.of(Values(np.arange(len(levels)), levels))
    kept = np.arange(len(levels))
    axes.set_xlabel(ADDED)
    if len(levels) > MAX_LEVELS:
        kept = np.argsort(-np.abs(values).max(axis=1), kind="stable")[:MAX_LEVELS]
        kept = kept[np.argsort(-values[kept, 0], kind="stable")]
        axes.set_xlabel(f"{ADDED}: the largest {MAX_LEVELS} of {len(levels):,}")
    for column, colour in zip(values[kept].T, STATE_COLOURS, strict=False):
        axes.plot(column, np.arange(len(kept)), "o", color=colour, markersize=4, label="state")
    axes.set_yticks(np.arange(len(kept)), [clipped(levels[k], 18) for k in kept.tolist()], fontsize="small")
    axes.invert_yaxis()
    axes.axvline(0, color=LINE, linewidth=1, zorder=0)
