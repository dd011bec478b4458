"""Where EM starts.

A table is *blind* to some states of a parent if it has the same numbers for them, as a `?` table has. From
such a start EM may never tell those states apart, or take very long to. The counts that are expected at that
start show what the rest of the data and of the model already say of them, such as labels on some instances:

- Where they say enough, the table is left alone. Where they say a little, it is tilted further the same way.
- States that they do not tell apart get seeded noise. In a `?` table of the parent's own type, each also
  leans to the same state of the child, so that it keeps its meaning.

Likewise, the `?` of several rules get noise if the same counts are expected of them, as when each is the rule
for one state of a hidden cause.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, factorize_records
from prmkb.learning.parameters import UNSEEN, Parameters

WEAK, TILT, MAX_TILT = 0.1, 0.5, 2.0
"""A relative difference under the first is scaled up to the second, and in one cell to the third at most."""
NOISE, FINE_NOISE, RESTART_NOISE = 0.3, 0.05, 1.0
DIAGONAL = 1.5
"""These are all added to the logs of cells."""
DIGITS = 7


@dataclass
class _Axis:
    """One parent of a class's table."""

    block: int
    chain: int
    cells: Ints
    """[state of the parent, states of the other parents, state of the child]"""
    group: Ints
    """Equal for the states to which the table is blind."""


class Starts:
    def __init__(self, parameters: Parameters, expect: Callable[[], Floats]) -> None:
        """`expect` gives the pooled counts under the present tables. It is called at most once."""
        self._parameters, shared = parameters, parameters.shared
        self._tilt, self._meaningful = np.zeros(shared), np.zeros(shared, bool)
        self._tied: list[Ints] = []
        """The cells of states that nothing tells apart, shaped as in `_Axis`."""
        by_parent, catalog = defaultdict(list), parameters.catalog
        for axis in self._blind_axes():
            by_parent[catalog.chain_name[axis.chain], catalog.chain_type[axis.chain]].append(axis)
        choices = [each for each in self._unlearned_choices() if len(each) > 1]
        if by_parent or choices:
            counts = expect()
            for axes in by_parent.values():
                self._break_ties(axes, counts)
            for cells in choices:
                self._tied.append(cells[_repeated(_kinds(counts[cells] / max(counts[cells].max(), UNSEEN)))])

    def draw(self, number: int, seed: int) -> Floats:
        """Return the cells for start `number`. The first is the present tables, changed only where they are
        blind. Later ones have more noise."""
        parameters, rng = self._parameters, np.random.default_rng([seed, number])
        logs, probs = self._tilt.copy(), parameters.probs[: parameters.shared]
        for cells in self._tied:
            logs[cells] += rng.normal(0, NOISE, (len(cells), 1, cells.shape[2]))
            logs[cells] += rng.normal(0, FINE_NOISE, cells.shape)
        if number:
            logs += rng.normal(0, np.where(self._meaningful, NOISE, RESTART_NOISE))
            probs = np.sqrt(probs)
        moved = (parameters.row_sums(np.abs(logs)) > 0) & parameters.directed[: len(logs)]
        weights = probs * np.exp(logs)
        drawn = np.divide(weights, parameters.row_sums(weights), out=weights, where=moved)
        return np.where(moved[parameters.shared_cell], drawn[parameters.shared_cell], parameters.probs)

    def _unlearned_choices(self) -> list[Ints]:
        """Return the cells of the rules that have a `?`, for each number of outcomes: [rule, 1, outcome]."""
        parameters, by_size = self._parameters, defaultdict(list)
        rows, catalog = parameters.selection.definitions, parameters.catalog
        for block, tie in enumerate(parameters.selection.ties.tolist()):
            if rows["unlearned"][tie] and rows["declarer"][tie] in catalog.atom_classes:
                cells = np.arange(*parameters.starts[block : block + 2])
                by_size[len(cells)].append([cells])
        return [np.array(each) for each in by_size.values()]

    def _blind_axes(self) -> list[_Axis]:
        """Return the parents to some of whose states a table is blind. Tables of one shape go together."""
        parameters, ties = self._parameters, self._parameters.selection.ties
        catalog, starts = parameters.catalog, parameters.starts[: len(ties)]
        is_table = ~parameters.selection.definitions["function"][ties].astype(bool)
        bounds = catalog.chain_definition.searchsorted([ties, ties + 1]).T.tolist()
        by_shape = defaultdict(list)
        sizes, states = catalog.chain_states.tolist(), parameters.states.tolist()
        for block in np.flatnonzero(is_table & parameters.directed[starts]).tolist():
            by_shape[*sizes[slice(*bounds[block])], states[block]].append(block)
        axes = []
        for shape, blocks in by_shape.items():
            cells = np.add.outer(starts[blocks], np.arange(math.prod(shape)).reshape(shape))
            for k, size in enumerate(shape[:-1]):
                turned = np.moveaxis(cells, k + 1, 1).reshape(len(blocks), size, -1, shape[-1])
                kinds = _kinds(parameters.probs[turned].reshape(len(blocks) * size, -1))
                ordered = np.sort(kinds.reshape(len(blocks), size), axis=1)
                for at in np.flatnonzero((np.diff(ordered) == 0).any(axis=1)).tolist():
                    group = _kinds(parameters.probs[turned[at]])
                    axes.append(_Axis(blocks[at], bounds[blocks[at]][0] + k, turned[at], group))
        return sorted(axes, key=lambda axis: (axis.block, axis.chain))

    def _break_ties(self, axes: list[_Axis], counts: Floats) -> None:
        """Decide how to tilt the tables that are blind to one attribute, and which states get noise.

        All are tilted by the same multiple of their `_signal`, so that the table with the clearest one leads.
        """
        signals, strength, any_tied = [], 0.0, False
        for axis in axes:
            ours = counts[axis.cells]
            signal, seen = _signal(ours, axis.group), ours.sum(axis=(1, 2)) >= UNSEEN
            tied = (
                _repeated(_kinds(np.column_stack([signal.reshape(len(seen), -1), axis.group, seen]))) & seen
            )
            signals.append((signal, tied))
            strength = max(strength, math.sqrt((ours * signal**2).sum() / max(ours.sum(), UNSEEN)))
            any_tied |= bool(tied.any())
        for axis, (signal, tied) in zip(axes, signals, strict=True):
            self._meaningful[axis.cells] |= strength > 0
            if strength > 0 and (strength < WEAK or any_tied):
                self._tilt[axis.cells] += np.clip(signal * max(TILT / strength, 1), -MAX_TILT, MAX_TILT)
            self._tied.append(axis.cells[tied])
            if self._mirrors(axis):
                states = np.flatnonzero(tied)
                self._tilt[axis.cells[states, :, states]] += DIAGONAL
                self._meaningful[axis.cells] = True

    def _mirrors(self, axis: _Axis) -> bool:
        """Say whether the table is a `?`, and its attribute of the parent's type."""
        selection, catalog = self._parameters.selection, self._parameters.catalog
        tie = selection.ties[axis.block]
        kind = catalog.type_of(selection.definitions["attribute"][tie])
        same = kind.labels == catalog.types[catalog.chain_type[axis.chain]].labels
        return same and bool(selection.definitions["unlearned"][tie])


def _signal(counts: Floats, group: Ints) -> Floats:
    """Return P(child | this state, the other parents) / P(child | any state of its group, those) - 1."""
    pooled = np.zeros((group.max() + 1, *counts.shape[1:]))
    np.add.at(pooled, group, counts)
    expected = (pooled / np.maximum(pooled.sum(axis=2, keepdims=True), 1e-300))[group]
    expected *= counts.sum(axis=2, keepdims=True)
    return (np.divide(counts, expected, out=np.ones_like(counts), where=expected > 1e-100) - 1).round(DIGITS)


def _kinds(slices: Floats) -> Ints:
    """Number the distinct slices along the first axis."""
    return factorize_records(np.arange(len(slices) + 1) * slices[0].size, slices.round(DIGITS).ravel())[0]


def _repeated(kinds: Ints) -> Bools:
    return np.bincount(kinds)[kinds] > 1
