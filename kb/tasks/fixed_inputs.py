"""What the explaining verbs say of effects: the weight of a row's own numbers, and the slope by each
effect."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, among, distinct
from prmkb.formats.o3prm.writer import line_text
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork, Tables
from prmkb.model.effects import SLOPE, Input, Line, Link, Values, lines_of
from prmkb.results.listings import names_of
from prmkb.store.catalog.stored_effects import stored_additives
from prmkb.store.effect_rows import EffectRows
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.goals import Question


class LeftOut(NamedTuple):
    text: str
    key: int
    """Of the variable that has the input."""
    network: GroundNetwork
    """In which the input is blank."""


def effect_rows(snapshot: Snapshot) -> list[EffectRows]:
    def read() -> list[EffectRows]:
        database, catalog = snapshot.database, snapshot.catalog
        return [
            EffectRows(database, catalog, each)
            for each in stored_additives(database, catalog)
            if each.current.effects
        ]

    return snapshot.cached(
        "effect rows", read, lambda found: sum(8 * len(each.cpt) * (3 + len(each.fixed)) for each in found)
    )


def each_left_out(question: Question, ground: GroundNetwork) -> Iterator[LeftOut]:
    """Yield each fixed input of the goal's own instance that is not blank."""
    snapshot, variables = question.pipeline.snapshot, ground.variables
    is_own = among(variables.instance, question.variables.instance) & (ground.table >= 0)
    for rows in effect_rows(snapshot):
        ours = np.flatnonzero(is_own & among(variables.attribute, rows.stored.attributes))
        ours = ours[among(ground.tables.cpt[ground.table[ours]], rows.cpt)]
        if not len(ours) or not rows.fixed:
            continue
        additive, (cpt,) = rows.stored.current, distinct(ground.tables.cpt[ground.table[ours]])
        owner = str(names_of(snapshot, variables[ours[:1]])[0]).rpartition(rows.stored.name)[0]
        for k, values in enumerate(rows.fixed):
            if not (value := values.at(rows.cpt.searchsorted([cpt]))).blank[0]:
                cells = rows.without(cpt, k)
                network, (table,) = editing.with_tables(ground, np.array([len(cells)]), cells)
                network = replace(network, table=np.where(network.mark(ours), table, network.table))
                text = owner + _stated(additive.inputs[additive.fixed[k]], value)
                if not among(variables.attribute[ours], question.variables.attribute).any():
                    text += f" in {rows.stored.name}"
                yield LeftOut(text, int(variables.variable[ours[0]]), network)


def _stated(each: Input, value: Values) -> str:
    return (
        f"{each.name}={f'{value.column[0]:.6g}' if value.levels is None else value.levels[value.column[0]]}"
    )


class EffectSlopes:
    """Adds up the derivatives of a goal by the effects of one attribute, from those by its tables' cells."""

    def __init__(self, rows: EffectRows) -> None:
        self._rows, self._additive = rows, rows.stored.current
        assert self._additive.effects
        self._effects = self._additive.effects
        self._base = np.zeros((2, len(self._effects.base)))
        self._each = [np.zeros((2, *effect.values.shape)) for effect in self._effects.each]
        """Both have the derivatives, and then their margins."""

    def add(self, tables: Tables, free: Floats, margins: Floats) -> None:
        cells, rows = self._rows.within(tables)
        bears = (free[cells] != 0).any(axis=1) | (margins[cells] != 0).any(axis=1)
        cells, values = cells[bears], self._rows.values(rows[bears])
        for k, (given, minus) in enumerate(((free, -1), (margins, 1))):
            by_score = _by_score(self._additive.link, tables.probs[cells], given[cells], minus)
            self._base[k] += by_score.sum(axis=0)
            if self._additive.link == "ordinal":
                by_score = by_score.sum(axis=1, keepdims=True)
            for effect, total, column in zip(self._effects.each, self._each, values, strict=True):
                for index, weight in effect.shares(column):
                    np.add.at(total[k], index, by_score * (weight if minus < 0 else np.abs(weight))[:, None])

    def listed(self, labels: tuple[str, ...]) -> Iterator[tuple[str, float, float, float]]:
        """Yield the name, the value, the derivative and the margin of each effect that the goal depends
        on."""
        lines = [(Line("", "base", None, None, self._effects.base.tolist()), self._base)]
        for each, effect, total in zip(self._additive.inputs, self._effects.each, self._each, strict=True):
            is_curve = len(effect.points) > 0 and not effect.values[SLOPE].any()
            listed = enumerate(lines_of(each, effect))
            lines += [(line, total[:, k]) for k, line in listed if not (is_curve and line.term == "slope")]
        for line, total in lines:
            for k in np.flatnonzero(total.any(axis=0)).tolist():
                state = f" for {labels[k + 1]}" if len(line.values) > 1 else ""
                yield (
                    f"{self._rows.stored.name}: {line_text(line)}{state}",
                    line.values[k],
                    total[0, k],
                    total[1, k],
                )


def _by_score(link: Link, probs: Floats, free: Floats, minus: int) -> Floats:
    """Return the derivatives by the score of each state but the first. With `minus` = 1 it carries
    margins."""
    if link == "logistic":
        others = (free[:, 1:, None] + minus * free[:, None, :]) * (1 - np.eye(probs.shape[1]))[1:]
        return probs[:, 1:] * np.einsum("rkj,rj->rk", others, probs)
    below, above = probs.cumsum(axis=1)[:, :-1], probs[:, ::-1].cumsum(axis=1)[:, -2::-1]
    return below * above * (free[:, 1:] + minus * free[:, :-1])
