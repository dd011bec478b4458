"""Readings that hang on an uncertain link. They become small factors, and are never unrolled:

    P(y | link, x_1, ..., x_n) = Π over candidates k of (P(y | x_k) if link = k, else 1)

So a reading ties the link to each candidate apart, and not the candidates to each other. The factors of the
candidates that are observed weigh only the link, and are multiplied into one.
"""

import numpy as np

from prmkb.base.arrays import Bools, Ints, factorize, factorize_rows, float_totals, offsets, ranges
from prmkb.base.frozen import frozen
from prmkb.graph import editing
from prmkb.graph.factors import Scopes, log
from prmkb.graph.findings import Findings
from prmkb.store.catalog.link_attributes import CANDIDATES
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import NO_MESSAGE, Message, StepFactors
from prmkb.temporal.template import Template

BLOCK_CELLS = 1 << 24
"""The findings of so many variables times steps are taken at a time."""


@frozen(eq=False)
class Weighed:
    """What is left of some selects and of their readings."""

    dropped: Bools
    """Marks those variables."""
    on_links: Message
    """A factor on the link of each select."""
    pairs: StepFactors
    """A factor for each reading and each candidate that is hidden at its step."""


@frozen(eq=False)
class _Hidden:
    """Readings, each with one candidate that is not observed at its step."""

    select: Ints
    candidate: Ints
    """The state of the link that chooses it."""
    step: Ints
    leaf: Ints
    state: Ints
    """The place of the variable that is read, and its finding."""

    @staticmethod
    def joined(parts: list["_Hidden"]) -> "_Hidden":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return _Hidden(*map(np.concatenate, columns))

    def __getitem__(self, rows: Ints | Bools) -> "_Hidden":
        return _Hidden(*(column[rows] for column in vars(self).values()))


def weigh_links(dynamic: DynamicNetwork, asked: Ints, horizon: int, last: int) -> Weighed | None:
    """Make factors of the readings up to step `last`, for the selects that allow it: they have nothing
    `asked`, and no reading after the `horizon`."""
    template = dynamic.template
    select, select_of = _selects(template, asked)
    if not len(select):
        return None
    weighing = _Weighing(template, select, select_of, horizon)
    block = max(BLOCK_CELLS // len(template), 1)
    for first in range(0, last + 1, block):
        steps = range(first, min(first + block, last + 1))
        weighing.add(dynamic.history.findings(steps[0], steps[-1]), steps)
    return weighing.result()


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


class _Weighing:
    """The factors of some selects, while their readings are being added. The first parent of a select is its
    link, and the others are its candidates."""

    def __init__(self, template: Template, select: Ints, select_of: Ints, horizon: int) -> None:
        self._template, self._horizon = template, horizon
        self._select, self._select_of = select, select_of
        network = self._network = template.network
        first_arc = network.arc_bounds[select]
        self._link = network.arcs.parent[first_arc]
        self._counts = network.sizes[self._link]
        self._starts = offsets(self._counts)
        self._candidates = network.arcs.parent[ranges(first_arc + 1, self._counts)]
        """The place of each candidate of each select. Those of one select begin at its start."""
        self._log_probs = log(network.tables.probs)
        self._logs = np.zeros(len(self._candidates))
        self._hidden: list[_Hidden] = []
        self._is_fit = np.ones(len(select), bool)
        """A select is not fit if one of its readings is a likelihood, or comes after the horizon."""

    def add(self, findings: Findings, steps: range) -> None:
        """Add the readings among the findings of some steps."""
        network = self._network
        place, step = network.places(variable_of(findings.variable)), step_of(findings.variable)
        is_certain, select = findings.hard & (findings.weight == 1), self._select_of[place]
        self._is_fit[select[(select >= 0) & (~is_certain | (step > self._horizon))]] = False
        row_of, states = self._states(findings, place, steps)

        rows = np.flatnonzero(select >= 0)
        for k in range(int(self._counts.max())):
            if k >= self._counts.min():
                rows = rows[self._counts[select[rows]] > k]
            outcome = self._starts[select[rows]] + k
            state = states[row_of[outcome], step[rows] - steps[0]]
            is_known = state >= 0
            known, hidden = rows[is_known], rows[~is_known]
            logs = self._log_probs[self._cells(place[known], findings.state[known], state[is_known])]
            self._logs += float_totals(outcome[is_known], logs, len(self._logs))
            candidate = np.full(len(hidden), k)
            self._hidden.append(
                _Hidden(select[hidden], candidate, step[hidden], place[hidden], findings.state[hidden])
            )

    def result(self) -> Weighed | None:
        network, is_fit = self._network, self._is_fit
        if not is_fit.any():
            return None
        dropped = network.mark(self._select[is_fit]) | np.append(is_fit, False)[self._select_of]
        link, counts = self._link[is_fit], self._counts[is_fit]
        on_links = Message.dense(
            Scopes.singletons(self._template.keys(link, 0)),
            network.variables.component[link],
            counts,
            self._logs[ranges(self._starts[:-1][is_fit], counts)],
        )
        hidden = _Hidden.joined(self._hidden)
        order = np.argsort(hidden.select, kind="stable")  # so that a pass over the factors stays near a link
        hidden = hidden[order[is_fit[hidden.select[order]]]]
        return Weighed(dropped, on_links, StepFactors(self._pairs(hidden), hidden.step))

    def _states(self, findings: Findings, place: Ints, steps: range) -> tuple[Ints, Ints]:
        """Return the row of each candidate in a table, and the table: its state at each step, or -1."""
        step = step_of(findings.variable)
        row_of, examples = factorize(self._candidates)
        row = np.full(len(self._template), -1)
        row[self._candidates[examples]] = np.arange(len(examples))
        states = np.full((len(examples), len(steps)), -1, np.int64)
        known = np.flatnonzero((row[place] >= 0) & findings.hard)
        lasting, known = known[step[known] == STATIC], known[step[known] != STATIC]
        states[row[place[lasting]]] = findings.state[lasting, None]
        states[row[place[known]], step[known] - steps[0]] = findings.state[known]
        return row_of, states

    def _cells(self, leaf: Ints, state: Ints, parent_state: Ints) -> Ints:
        """Return where P(leaf = state | its select = parent_state) is among the cells of the tables."""
        network = self._network
        return network.tables.starts[network.table[leaf]] + parent_state * network.sizes[leaf] + state

    def _pairs(self, hidden: _Hidden) -> Message:
        """Return a factor over the link and the candidate of each row. Those that are alike share a table."""
        if not len(hidden.step):
            return NO_MESSAGE
        template, network = self._template, self._network
        link = self._link[hidden.select]
        parent = self._candidates[self._starts[hidden.select] + hidden.candidate]
        counts, states = network.sizes[link], network.sizes[parent]
        table, first = factorize_rows(network.table[hidden.leaf], hidden.state, hidden.candidate, counts)
        starts = offsets(counts[first] * states[first])
        # Only the row in which the link chooses the candidate is not all ones.
        chosen = ranges(starts[:-1] + hidden.candidate[first] * states[first], states[first])
        example = hidden[first.repeat(states[first])]
        logs = np.zeros(starts[-1])
        logs[chosen] = self._log_probs[self._cells(example.leaf, example.state, ranges(0, states[first]))]
        keys = np.column_stack([template.keys(link, 0), template.keys(parent, hidden.step)])
        scopes = Scopes(2 * np.arange(len(link) + 1), keys.ravel())
        return Message(scopes, network.variables.component[link], starts[table], counts * states, logs)
