"""What else predicts a target, once its table has all the parents that the data supports.

One is a table `per` instance of a slot, such as one for each lecturer, which captures what the attributes of
those instances do not. The other is children, as in naive Bayes: each adds a small table of its own, where a
parent would multiply the size of the target's.
"""

import heapq
import math

import numpy as np

from prmkb.base.arrays import Floats, Ints, dot, factorize, float_totals
from prmkb.base.frozen import frozen
from prmkb.learning.structure import scores
from prmkb.learning.structure.class_tables import ClassTable, Column, as_parent
from prmkb.learning.structure.parent_graph import ParentGraph
from prmkb.model.records import Slot

MAX_PER_CELLS = 1_000_000
"""The most cells that all the instances' versions of a table may have together."""
MIN_SHARE = 0.005
"""A child must take away so much of the log loss: it makes the target hidden data wherever that is blank."""
PARENT_SHARE = 0.6
"""For that reason it becomes a parent instead, if it then gains this share of what it would as a child."""


@frozen
class Versions:
    """A choice to give a table a version for each instance at the end of some `slots`."""

    slots: tuple[Slot, ...]
    concentration: float
    gain: float


def best_versions(graph: ParentGraph, target: int, slot_chains: list[tuple[Slot, ...]]) -> Versions | None:
    """Return the slot chain by whose instances the table differs most, if that gains anything.

    The gain is the likelihood with the versions integrated out, as in `shrinkage.py`, over that of one table.
    """
    from prmkb.learning.shrinkage import concentration, log_likelihood

    rows, own = graph.rows[target], graph.own(target)
    cell, size = rows.cells([*(rows.columns[k] for k in graph.family(target)), own])
    means = _normalised(float_totals(cell, rows.weights, size + 1)[:size].reshape(-1, own.size), 0).ravel()
    declared = math.prod(rows.states_of(rows.parents[k]) for k in graph.family(target)) * own.size
    found = []
    for slots in slot_chains:
        owner = rows.owners(slots)
        known = (cell < size) & (owner >= 0)
        if known.any() and (int(owner.max()) + 1) * declared <= MAX_PER_CELLS:
            part, first = factorize(keys := owner[known] * size + cell[known])
            counts, shared = float_totals(part, rows.weights[known], 0), means[cell[known][first]]
            totals = float_totals(factorize(keys[first] // own.size)[0], counts, 0)
            best = concentration(counts, np.zeros(len(counts)), shared, totals)
            fit = log_likelihood(counts, shared, totals, best) - dot(counts, np.log(shared))
            price = 2 * float(scores.penalty(totals.sum())) + math.log(len(slot_chains))
            found.append(Versions(slots, best, fit - price))
    return max((each for each in found if each.gain > 0), key=lambda each: each.gain, default=None)


def add_children(graph: ParentGraph, target: int, versions: Versions | None, others: list[int]) -> float:
    """Make the target a parent of those `others` that lower its leave-one-out log loss, the best first.

    Each may also read one of the target's other neighbours, so that what the two share counts once.
    Return the loss that is left.
    """
    rows, own = graph.rows[target], graph.own(target)
    column, known = rows.place[as_parent(graph.children[target])], own.codes >= 0
    truth, weights = own.codes[known], rows.weights[known]
    above = _own_logs(graph, target, versions)[:, known]
    below, neighbours = np.zeros_like(above), [k for k in graph.family(target) if not rows.parents[k].route]

    def loss(logs: Floats) -> float:
        shifted = logs - logs.max(axis=0)
        return dot(weights, np.log(np.exp(shifted).sum(axis=0)) - shifted[truth, np.arange(len(truth))])

    def as_parent_instead(place: int, wanted: float) -> Floats | None:
        """Make a column a parent of the target, and return the new logs, if the loss falls under `wanted`."""
        if not versions and not rows.columns[place].has_blanks and graph.may_add(target, place):
            graph.toggle(target, place)
            if loss(below + (logs := _own_logs(graph, target, None)[:, known])) < wanted:
                return logs
            graph.toggle(target, place)
        return None

    present = loss(above)
    least = float(scores.penalty(weights.sum())) + math.log(max(len(others), 1))
    queue = [(-math.inf, child) for child in others if graph.rows[child] is rows and not graph.parents[child]]
    while queue:
        _, child = heapq.heappop(queue)
        if not (family := _family_below(graph, child, column, neighbours)):
            continue
        more = below + _child_logs(graph, child, column, own)[:, known]
        graph.assign(child, frozenset())
        if (gain := present - loss(above + more)) <= max(least, MIN_SHARE * present):
            continue
        if queue and gain < -queue[0][0]:  # its gain of before was a bound, as are those of the others
            heapq.heappush(queue, (-gain, child))
            continue
        neighbours.append(place := rows.place[as_parent(graph.children[child])])
        if (logs := as_parent_instead(place, present - PARENT_SHARE * gain)) is None:
            graph.assign(child, family)
            below, arc = more, (child, column)
        else:
            above, arc = logs, (target, place)
        before, present = present, loss(above + below)
        graph.predictive[arc] = before - present
    return present


def _family_below(graph: ParentGraph, child: int, column: int, neighbours: list[int]) -> frozenset[int]:
    """Give a child the target as a parent, and the best of some others. Return those that it could have."""
    if graph.may_add(child, column):
        graph.toggle(child, column)
        useful = sorted((-graph.gains(child)[k], k) for k in neighbours if graph.gains(child)[k] > 0)
        if (partner := next((k for _, k in useful if graph.may_add(child, k)), None)) is not None:
            graph.toggle(child, partner)
    return graph.parents[child]


def _normalised(counts: Floats, prior: float) -> Floats:
    return (counts + prior) / np.maximum((counts + prior).sum(axis=-1, keepdims=True), 1e-300)


def _counts_of_others(rows: ClassTable, row: Ints, own: Column) -> Floats:
    """Return [state, data row]: how often the others in the same `row` of a table have that state."""
    known = (row >= 0) & (own.codes >= 0)
    cells = row[known] * own.size + own.codes[known]
    table = float_totals(cells, rows.weights[known], (int(row.max()) + 2) * own.size).reshape(-1, own.size)
    counts = table.T[:, row]
    counts[own.codes[known], np.flatnonzero(known)] -= rows.weights[known].clip(max=1)
    return counts


def _table_rows(rows: ClassTable, parents: list[int]) -> tuple[Ints, int]:
    """Return for each row of data its row in a table over some parents, or -1. Also return how many there
    are."""
    row, size = rows.cells([rows.columns[k] for k in parents])
    return np.where(row < size, row, -1), size


def _own_logs(graph: ParentGraph, target: int, versions: Versions | None) -> Floats:
    """Return ln P(each state | parents) for each row, learned without it. A blank parent gives the prior."""
    rows, own = graph.rows[target], graph.own(target)
    row, size = _table_rows(rows, graph.family(target))
    counts = np.where(
        row >= 0, _counts_of_others(rows, row, own), _counts_of_others(rows, np.zeros_like(row), own)
    )
    probs = _normalised(counts.T, 1).T
    if versions:
        owner = rows.owners(versions.slots)
        counts = _counts_of_others(rows, np.where((row >= 0) & (owner >= 0), owner * size + row, -1), own)
        probs = _normalised((counts + versions.concentration * probs).T, 0).T
    return np.log(probs)


def _child_logs(graph: ParentGraph, child: int, column: int, target: Column) -> Floats:
    """Return ln P(the child's state | each state of the target) for each row, learned without it."""
    rows, own = graph.rows[child], graph.own(child)
    row, _ = _table_rows(rows, [k for k in graph.family(child) if k != column])
    known = (row >= 0) & (own.codes >= 0)
    same = _counts_of_others(rows, np.where(known, row * own.size + own.codes, -1), target)
    return np.log((same + 1) / (_counts_of_others(rows, np.where(known, row, -1), target) + own.size))
