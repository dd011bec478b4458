"""The effects of `logistic` and `ordinal` attributes: a panel for each input."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prmkb.errors import PrmkbError, suggest
from prmkb.graph.unlearned import still_to_be_learned
from prmkb.model.effects import BLANK, Effect, Input, Values
from prmkb.results.picture import Picture
from prmkb.results.style import LINE, STATE_COLOURS, clipped
from prmkb.store.catalog.stored_effects import StoredAdditive, stored_additives
from prmkb.store.numbers import NumberReader
from prmkb.store.snapshot import Snapshot

COLUMNS, MAX_PANELS, MAX_LEVELS = 3, 48, 16


def named_additives(snapshot: Snapshot, names: Sequence[str]) -> list[StoredAdditive]:
    """Return the attributes that names such as `Loan.bad` stand for, or all if there are no names."""
    catalog, found = snapshot.catalog, dict[str, StoredAdditive]()
    for stored in stored_additives(snapshot.database, catalog):
        found |= dict.fromkeys(map(catalog.subject, stored.attributes.tolist()), stored)
    if not found:
        raise PrmkbError(
            "the model has no effects to draw", hint="only logistic and ordinal attributes have any."
        )
    for name in names:
        if name not in found:
            raise PrmkbError(f"{name} has no effects", hint=suggest(name, found, "attributes with effects"))
    return list(dict.fromkeys(found[name] for name in names or found))


def effect_curves(snapshot: Snapshot, names: Sequence[str]) -> Picture:
    chosen = named_additives(snapshot, names)
    if unknown := [f"{each.cls}.{each.name}" for each in chosen if not each.current.effects]:
        raise still_to_be_learned(unknown)
    panels = [(each, k) for each in chosen for k in range(len(each.current.inputs))]
    columns, shown = min(len(panels), COLUMNS), panels[:MAX_PANELS]
    rows = math.ceil(len(shown) / columns)
    figure = Figure((3.6 * columns + 0.4, 2.7 * rows + 0.4), layout="constrained")
    for place, (stored, k) in enumerate(shown, 1):
        additive, axes = stored.current, figure.add_subplot(rows, columns, place)
        assert additive.effects
        each, effect = additive.inputs[k], additive.effects.each[k]
        if each.kind == "number":
            reader = NumberReader(snapshot.database, snapshot.catalog, stored.cls)
            _draw_curve(axes, effect, reader.numbers(each.name), reader.is_date(each.name))
        else:
            _draw_levels(axes, each, effect)
        axes.set_title(f"{clipped(str(each), 36)} → {clipped(stored.name, 16)}", fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
        if additive.width > 1 and k == 0:
            labels = snapshot.catalog.type_of(stored.attributes[0]).labels[1 : 1 + len(STATE_COLOURS)]
            axes.legend(
                [line for line in axes.lines if line.get_label() == "state"],
                [clipped(label, 16) for label in labels],
                frameon=False,
            )
    more = f" (the first {len(shown)} of {len(panels)} inputs)" if len(shown) < len(panels) else ""
    figure.suptitle(f"What each input adds to the log odds{more}", fontsize="medium")
    return Picture(figure)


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
    axes.axhline(0, color=LINE, linewidth=1, zorder=0)


def _draw_levels(axes: Axes, each: Input, effect: Effect) -> None:
    """Draw a dot for each level. Of many, draw those with the largest effects."""
    levels = effect.levels if each.by or not each.labels else each.labels
    values = effect.of(Values(np.arange(len(levels)), levels))
    kept = np.arange(len(levels))
    if len(levels) > MAX_LEVELS:
        kept = np.argsort(-np.abs(values).max(axis=1), kind="stable")[:MAX_LEVELS]
        kept = kept[np.argsort(-values[kept, 0], kind="stable")]
        axes.set_xlabel(f"the largest {MAX_LEVELS} of {len(levels):,}")
    for column, colour in zip(values[kept].T, STATE_COLOURS, strict=False):
        axes.plot(column, np.arange(len(kept)), "o", color=colour, markersize=4, label="state")
    axes.set_yticks(np.arange(len(kept)), [clipped(levels[k], 18) for k in kept.tolist()], fontsize="small")
    axes.invert_yaxis()
    axes.axvline(0, color=LINE, linewidth=1, zorder=0)
