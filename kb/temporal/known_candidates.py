"""Readings that hang on an uncertain link whose candidates are all observed. They weigh only the link:

    L(link = k) = Π over steps t and readings y of P(y_t | the state of candidate k at t)

So they are summed as arrays, and are never unrolled.
"""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, factorize, float_totals, offsets, ranges, rows_alike
from prmkb.graph import editing
from prmkb.graph.factors import Scopes, log
from prmkb.store.catalog.link_attributes import CANDIDATES
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import Message
from prmkb.temporal.template import Template

BLOCK_CELLS = 1 << 24
"""The findings of so many variables times steps are taken at a time."""


@dataclass(frozen=True, eq=False)
class Weighed:
    """What is left of some selects and of their readings."""

    dropped: Bools
    """Marks those variables."""
    message: Message
    """A factor on the link of each select."""


def weigh_links(dynamic: DynamicNetwork, asked: Ints, last: int) -> Weighed | None:
    """Sum the readings up to step `last`, for the selects that allow it and have nothing `asked`."""
    template, network = dynamic.template, dynamic.template.network
    select, select_of = _selects(template, asked)
    if not len(select):
        return None
    first_arc = network.arc_bounds[select]
    link = network.arcs.parent[first_arc]
    sizes = network.sizes[link]
    starts = offsets(sizes)
    logs, is_fit = np.zeros(starts[-1]), np.ones(len(select), bool)
    block = max(BLOCK_CELLS // len(template), 1)
    for first in range(0, last + 1, block):
        steps = range(first, min(first + block, last + 1))
        _add_readings(dynamic, steps, select_of, first_arc, starts, logs, is_fit)
    if not is_fit.any():
        return None
    dropped = network.mark(select[is_fit]) | np.append(is_fit, False)[select_of]
    link, cells = link[is_fit], ranges(starts[:-1][is_fit], sizes[is_fit])
    scopes = Scopes.singletons(template.keys(link, 0))
    return Weighed(
        dropped, Message.dense(scopes, network.variables.component[link], sizes[is_fit], logs[cells])
    )


def _selects(template: Template, asked: Ints) -> tuple[Ints, Ints]:
    """Return the selects that have an input for each candidate, and are read only by leaves that read nothing
    else. Also return for each variable the number of the select of which it is such a leaf, or -1."""
    network, catalog = template.network, template.catalog
    arcs, parents, attribute = network.arcs, np.diff(network.arc_bounds), network.variables.attribute
    is_leaf = (parents == 1) & ~network.mark(arcs.parent, asked) & ~network.undirected & ~template.static
    is_leaf &= (network.table == template.first_table) & ~editing.aggregates(network)
    is_odd = (arcs.conversion >= 0) | catalog.chain_previous[arcs.chain]
    is_unfit = network.mark(arcs.parent[~is_leaf[arcs.child] | is_odd], arcs.child[is_odd])
    is_auxiliary = (catalog.attribute_of_links & catalog.attribute_auxiliary)[attribute]
    select = np.flatnonzero(is_auxiliary & ~template.static & ~is_unfit & (parents > 1))
    first = arcs[network.arc_bounds[select]]
    reads_link = np.array([each.startswith(CANDIDATES) for each in catalog.chain_type], bool)
    select = select[reads_link[first.chain] & (parents[select] == network.sizes[first.parent] + 1)]
    number, select_of = np.full((2, len(network)), -1)
    number[select] = np.arange(len(select))
    leaves = np.flatnonzero(is_leaf)
    select_of[leaves] = number[arcs.parent[network.arc_bounds[leaves]]]
    return select, select_of


def _add_readings(
    dynamic: DynamicNetwork,
    steps: range,
    select_of: Ints,
    first_arc: Ints,
    starts: Ints,
    logs: Floats,
    is_fit: Bools,
) -> None:
    """Add the readings of some steps to the `logs`. A select is not fit if one of them is a likelihood,
    or is of a step at which a candidate is not observed."""
    template, network = dynamic.template, dynamic.template.network
    findings = dynamic.history.findings(steps[0], steps[-1])
    place, step = network.places(variable_of(findings.variable)), step_of(findings.variable)
    is_certain, select = findings.hard & (findings.weight == 1), select_of[place]
    is_fit[select[(select >= 0) & ~is_certain]] = False

    # The state of each candidate at each step, or -1
    counts = np.diff(starts)
    candidates = network.arcs.parent[ranges(first_arc + 1, counts)]
    column, examples = factorize(candidates)
    column_of = np.full(len(template), -1)
    column_of[candidates[examples]] = np.arange(len(examples))
    states = np.full((len(examples), len(steps)), -1, np.int32)
    known = np.flatnonzero((column_of[place] >= 0) & findings.hard)
    lasting, known = known[step[known] == STATIC], known[step[known] != STATIC]
    states[column_of[place[lasting]]] = findings.state[lasting, None]
    states[column_of[place[known]], step[known] - steps[0]] = findings.state[known]

    log_probs, rows = log(network.tables.probs), np.flatnonzero(select >= 0)
    for ours in [rows] if counts.min() == counts.max() else rows_alike(rows, counts[select]):
        own, leaf, time = select[ours], place[ours], step[ours] - steps[0]
        cell, width = network.tables.starts[network.table[leaf]] + findings.state[ours], network.sizes[leaf]
        for k in range(int(counts[own[:1]].sum())):
            outcome = starts[own] + k
            state = states[column[outcome], time]
            is_fit[own[state < 0]] = False
            logs += float_totals(outcome, log_probs[cell + state.clip(min=0) * width], len(logs))
