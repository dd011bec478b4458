"""A problem as causes and symptoms: Z = Σ odds(x) · Π f(x), over the states x of the causes.

A *cause* is a root that several factors read. It is *absent* in its likeliest state, and its odds in any
state are its weight over that of being absent. Once the causes have states, the other factors must fall apart
into trees, the *symptoms*, such as a noisy-OR with its draws and its sensors. Each of those factors is a
*gate*. It turns the distributions of its inputs into that of its result, and the top gate gives the symptom's
value f. That is scaled to at most one.

The variables are numbered anew, with the causes first, and each top gate gets one with a single state as its
result. Every state of every variable has a *slot*.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    Bools,
    Floats,
    Ints,
    components,
    distinct,
    factorize,
    float_totals,
    inverse,
    marks,
    offsets,
    owners,
    pack_pairs,
    ranges,
    unpack_pairs,
)
from prmkb.base.frozen import frozen
from prmkb.base.graph_kernels import depth_first
from prmkb.graph.factors import Scopes, Views, log, rescaled
from prmkb.inference.problem import Problem
from prmkb.inference.sparse.layout import Families

LEAST_CELL = 1e-100
"""The search multiplies without logs, so it takes no problem with a smaller weight that is not zero."""
MAX_CELLS = 1 << 22


@frozen(eq=False)
class Causes:
    first: Ints
    """Those of component k are first[k] to first[k + 1]."""
    usual: Ints
    """The state in which each is absent."""
    odds: Floats
    """Of all its other states together."""
    uses: Scopes
    strides: Ints
    """The gates that read each, with its stride in their tables."""


@frozen(eq=False)
class Gates:
    """Each comes before its reader. A *term* is a cell of a gate's table while all causes are absent."""

    reader: Ints
    """The gate that reads its result, or -1."""
    symptom: Ints
    out: Ints
    """The variable that is its result."""
    term_opens: Ints
    term_cell: Ints
    term_out: Ints
    term_inputs: Scopes
    """The slots of each term's result and inputs."""


@frozen(eq=False)
class Symptoms:
    """The arrays of the search."""

    values: Floats
    slots: Ints
    """Those of variable v are slots[v] to slots[v + 1]."""
    weights: Floats
    """For each slot, the scaled product of the factors that have only its variable, and are no gates."""
    causes: Causes
    gates: Gates
    first: Ints
    """The symptoms of component k are first[k] to first[k + 1]."""
    top: Ints
    """The variable that holds each symptom's value."""
    causes_of: Scopes
    watched: Scopes
    """For each component, the gates of the symptoms that have an output, with readers first."""
    output_slots: Ints
    output_component: Ints
    """For each cell of the outputs."""
    log_scales: Floats
    """For each factor of the problem, ln of what the scaling has taken out of Z in its name."""
    owner: Ints
    """A factor of each component."""


def causes_in(problem: Problem) -> Bools | None:
    """Mark the causes, or return None if a variable with parents has several readers."""
    scopes, count = problem.factors.scopes, len(problem.factors.sizes)
    is_shared = (scopes.lengths > 1)[scopes.owner]
    is_child = scopes.variable == problem.child[scopes.owner]
    is_cause = np.bincount(scopes.variable[is_shared & ~is_child], minlength=count) > 1
    definitions = np.bincount(scopes.variable[is_child], minlength=count)
    used = np.append(scopes.variable, problem.outputs.scopes.variable)
    if is_cause[scopes.variable[is_shared & is_child]].any() or (definitions[used] != 1).any():
        return None
    return is_cause


def symptoms_of(problem: Problem, values: Floats) -> Symptoms | None:
    """Lay out a problem under some values. Return None if it has not the form, or is plainly impossible."""
    factors, is_cause = problem.factors, causes_in(problem)
    if is_cause is None or factors.scopes.cells(factors.sizes).sum() > MAX_CELLS:
        return None
    families, cells = Families.of(problem), values[factors.cells()]
    if ((cells != 0) & (cells < LEAST_CELL)).any() or not families.are_distributions(values):
        return None

    is_inner = ~is_cause[families.child]
    is_weight = (factors.scopes.lengths == 1) & ~marks(len(factors), families.factor[is_inner])
    tops = np.flatnonzero(~is_weight & ~marks(len(factors), families.factor))
    views, out = _gate_tables(families, is_inner, factors.take(tops), cell_of_one=len(values))
    added = out[out >= len(is_cause)]
    sizes = np.append(factors.sizes, np.ones_like(added))

    # Number the variables by component, with the causes first.
    label = components(len(sizes), views.scopes.variable, out[views.scopes.owner])
    used = np.append(families.child, added)
    component = np.full(len(sizes), -1)
    component[used], example = factorize(label[used])
    is_cause = np.append(is_cause, np.zeros(len(added), bool))
    old = np.lexsort((component, ~is_cause))
    number, component, sizes = inverse(old), component[old], sizes[old]
    views = replace(views, sizes=sizes, scopes=views.scopes.renamed(number[views.scopes.variable]))
    out, slots, count = number[out], offsets(sizes), int(is_cause.sum())

    # Scale the weights of each variable, and each top gate, by their largest.
    log_scales = np.zeros(len(factors))
    logs, log_scales[is_weight] = _scaled_weights(factors.select(is_weight), values, number, sizes)
    log_scales[tops] = _log_peaks(factors.take(tops), values)
    logs[slots[number[added[: len(tops)]]]] = -log_scales[tops]
    if not np.isfinite(log_scales).all() or (np.isfinite(logs) & (logs < np.log(LEAST_CELL))).any():
        return None
    weights = np.exp(logs)

    top = np.sort(number[added])
    order, reader, symptom = _trees(views.scopes, out, top, count)
    if len(order) < len(out):
        return None
    views, out, values, parts = views.take(order), out[order], np.append(values, 1.0), len(example)
    causes = _causes(views, weights, first=offsets(np.bincount(component[:count], minlength=parts)))
    use_cause, use_gate = causes.uses.owner, causes.uses.variable
    absent = views.given(np.append(causes.usual, np.full(len(sizes) - count, -1)))
    has_causes = marks(len(out), use_gate)

    asked = number[problem.outputs.scopes.variable]
    is_watched = marks(len(top), symptom[marks(len(sizes), asked)[out]])
    watched = np.flatnonzero(is_watched[symptom])[::-1]
    watched = watched[np.argsort(component[out[watched]], kind="stable")]
    owner = np.full(parts, -1)
    owner[component[number[families.child]]] = families.factor
    owner[component[number[added[: len(tops)]]]] = tops
    return Symptoms(
        values=values,
        slots=slots,
        weights=weights,
        causes=causes,
        gates=_gates(absent, values, has_causes, reader, symptom, out),
        first=offsets(np.bincount(component[top], minlength=parts)),
        top=top,
        causes_of=Scopes.of(len(top), *unpack_pairs(distinct(pack_pairs(symptom[use_gate], use_cause)))),
        watched=Scopes.of(parts, component[out[watched]], watched),
        output_slots=ranges(slots[asked], sizes[asked]),
        output_component=component[asked].repeat(sizes[asked]),
        log_scales=log_scales,
        owner=owner,
    )


def _gate_tables(families: Families, is_inner: Bools, tops: Views, cell_of_one: int) -> tuple[Views, Ints]:
    """Return the tables of the gates, and the variable that is the result of each.

    The gates are the inner families, the likelihoods that are not on one variable, and a table of ones on top
    of each variable that nothing reads. The results of the last two kinds are new variables.
    """
    count, results = len(tops.sizes), families.child[is_inner]
    views = families.views.select(is_inner).beside(tops)
    unread = results[np.bincount(views.scopes.variable, minlength=count)[results] == 1]
    ones = Views(
        tops.sizes, Scopes.singletons(unread), np.full(len(unread), cell_of_one), np.zeros_like(unread)
    )
    return views.beside(ones), np.append(results, count + np.arange(len(tops) + len(unread)))


def _scaled_weights(unary: Views, values: Floats, number: Ints, sizes: Ints) -> tuple[Floats, Floats]:
    """Multiply the factors on each variable, which has a new `number`, and divide by the largest product.

    Return the logs for each slot. Also return ln of each divisor, under the first factor of its variable.
    """
    weighed, slots = number[unary.scopes.variable], offsets(sizes)
    logs = float_totals(ranges(slots[weighed], sizes[weighed]), log(values[unary.cells()]), slots[-1])
    logs, peaks = rescaled(logs, sizes)
    log_scales, once = np.zeros(len(weighed)), factorize(weighed)[1]
    log_scales[once] = peaks[weighed[once]]
    return logs, log_scales


def _causes(gates: Views, weights: Floats, first: Ints) -> Causes:
    """Return the causes, given the tables of the `gates` and the weight of each slot."""
    sizes, slots, count = gates.sizes, offsets(gates.sizes), int(first[-1])
    usual = np.lexsort((-weights, owners(sizes)))[slots[:count]] - slots[:count]
    odds = weights.copy()
    odds[slots[:count] + usual] = 0
    uses = np.flatnonzero(gates.scopes.variable < count)
    uses = uses[np.argsort(gates.scopes.variable[uses], kind="stable")]
    return Causes(
        first=first,
        usual=usual,
        odds=float_totals(owners(sizes), odds, len(sizes))[:count],
        uses=Scopes.of(count, gates.scopes.variable[uses], gates.scopes.owner[uses]),
        strides=gates.strides[uses],
    )


def _log_peaks(views: Views, values: Floats) -> Floats:
    if not len(views):
        return NO_FLOATS
    return log(np.maximum.reduceat(values[views.cells()], offsets(views.scopes.cells(views.sizes))[:-1]))


def _trees(scopes: Scopes, out: Ints, top: Ints, causes: int) -> tuple[Ints, Ints, Ints]:
    """Order the gates, tree by tree from the leaves up. Also return their readers and symptoms, in that
    order."""
    gate_of = np.full(out.max() + 1, -1)
    gate_of[out] = np.arange(len(out))
    inputs = scopes.where((scopes.variable >= causes) & (scopes.variable != out[scopes.owner]))
    order = depth_first(gate_of[top], inputs.bounds, gate_of[inputs.variable])
    place, reader = np.full(len(out), -1), np.full(len(out), -1)
    place[order] = np.arange(len(order))
    reader[gate_of[inputs.variable]] = place[inputs.owner]
    return order, reader[order], offsets(reader[order] < 0)[:-1]


def _gates(absent: Views, values: Floats, has_causes: Bools, reader: Ints, symptom: Ints, out: Ints) -> Gates:
    """List the terms of the gates, whose tables are sliced at the `absent` causes. Leave out lasting
    zeros."""
    scopes, sizes, slots = absent.scopes, absent.sizes, offsets(absent.sizes)
    counts, cell = scopes.cells(sizes), absent.cells()
    gate, position = owners(counts), ranges(0, counts)
    is_kept = has_causes[gate] | (values[cell] != 0)
    gate, position, cell = gate[is_kept], position[is_kept], cell[is_kept]
    axes = scopes.take(gate)
    state = (
        position[axes.owner] // Views.dense(sizes, scopes).strides[scopes.rows(gate)] % sizes[axes.variable]
    )
    slot, is_result = slots[axes.variable] + state, axes.variable == out[gate][axes.owner]
    term_out = slots[out[gate]]
    term_out[axes.owner[is_result]] = slot[is_result]
    term_opens = offsets(np.bincount(gate, minlength=len(out)))
    return Gates(reader, symptom, out, term_opens, cell, term_out, axes.renamed(slot).where(~is_result))
