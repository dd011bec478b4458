"""The world after an action, in one network with the world before it (Balke and Pearl, 1994).

It gives P(y' | do(x), e) = Σ P(v, e) · Π P(v'_i | v_i, parents of v_i, parents of v'_i) / P(e), summed over
the states v before the action and the states v' after it that agree with x and y'.

A variable that the action reaches needs a second copy only if there is a finding on or below it. The copy is
tied to the first by the *maximal coupling* of their rows p and p': it keeps the value y with probability
min(1, p'(y) / p(y)), and is otherwise drawn in proportion to max(p' - p, 0). Any other variable simply reads
its parents' new values, which is Pearl's do.

To weigh many actions at once, each candidate gets a *dial*: a new root with a state for each of the
candidate's, which forces it, and a last one in which it rests. It is certain to rest, so it changes nothing,
but the derivative of Z by each other state is Z under that action.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    distinct,
    factorize,
    factorize_records,
    factorize_rows,
    offsets,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.causal.merged_options import merge_options
from prmkb.graph import editing
from prmkb.graph.editing import (
    arcs_between,
    with_families,
    with_gates,
    with_table,
    with_tables,
    with_variables,
)
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.gates import AND, OR
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.subproblem import Refused


@frozen(eq=False)
class _Coupling:
    """Some tables P(y' | p, p', y) of the maximal coupling, which follow each other from the cell `start`.

    `before` and `after` have a line for each pair of rows, with the cells of p and of p'. The table is
    leave(y) · move(y') where y' ≠ y, and 1 - leave(y) where y' = y.
    """

    start: int
    before: Ints
    after: Ints

    def parts(self, probs: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return d = p' - p, leave(y) = max(-d, 0) / p, move(y') = max(d, 0) / S, and S = Σ max(d, 0)."""
        old, new = probs[self.before], probs[self.after]
        # The largest cell of a row has lost the digits of any tiny change, but the other cells have them.
        change = new - old
        rows = np.arange(len(old))
        largest = np.maximum(old, new).argmax(axis=1)
        change[rows, largest] = 0
        change[rows, largest] = -change.sum(axis=1)
        surplus = change.clip(min=0)
        total = surplus.sum(axis=1, keepdims=True)
        leaves = np.divide((-change).clip(min=0), old, out=(new == 0).astype(float), where=old > 0)
        leaves = np.where(total > 0, leaves, 0.0)
        return change, leaves.clip(max=1), surplus / np.where(total > 0, total, 1), total

    def values(self, probs: Floats) -> Floats:
        """Return the cells of the tables, with y' changing fastest."""
        change, leaves, moves, total = self.parts(probs)
        old = probs[self.before]
        new = probs[self.after]
        states = np.arange(leaves.shape[1])
        values = leaves[:, :, None] * moves[:, None, :]
        values[:, states, states] = np.divide(new, old, out=1 - leaves, where=(change < 0) & (total > 0))
        return values.ravel()

    def pull_back(self, probs: Floats, derivatives: Floats, minus: int) -> None:
        """Apply the chain rule: add dF/dc · dc/dp and dF/dc · dc/dp', for each cell c of these tables, to the
        `derivatives` of F by the cells of p and p'. `minus` is as in `Twins.pull_back`."""
        (change, leaves, moves, total), old, new = self.parts(probs), probs[self.before], probs[self.after]
        by_cell = derivatives[self.start :][: old.size * old.shape[1]].reshape(*old.shape, -1)
        by_leaving = (by_cell * moves[:, None, :]).sum(axis=2) + minus * by_cell.diagonal(axis1=1, axis2=2)
        by_moving = (by_cell * leaves[:, :, None]).sum(axis=1)
        by_surplus = by_moving + minus * (by_moving * moves).sum(axis=1, keepdims=True)
        by_surplus /= np.where(total > 0, total, 1)
        falls = (change < 0) & (total > 0)
        by_new = minus * np.divide(by_leaving, old, out=np.zeros(old.shape), where=falls)
        stays = np.divide(new, old, out=np.zeros(old.shape), where=falls)
        np.add.at(derivatives, self.after, by_new + np.where(change >= 0, by_surplus, 0))
        np.add.at(derivatives, self.before, minus * (by_new * stays + np.where(change > 0, by_surplus, 0)))


@dataclass(eq=False)
class Twins:
    """A network for both worlds. The variables of the world before keep their places, and their findings."""

    network: GroundNetwork
    after: Ints
    """For each of those places, that of the variable after the action."""
    implied: Findings = field(default_factory=lambda: NO_FINDINGS)
    """What is certain by construction. Slicing it out makes plans narrower."""
    natural: Ints = field(default_factory=lambda: NO_INTS)
    """For each candidate, its variable as it is if that candidate is left alone."""
    dials: Ints = field(default_factory=lambda: NO_INTS)
    """For each candidate, a cell. The derivative of Z by the cell s after it is Z with the candidate forced
    to state s."""
    dial_tables: range = range(0)
    _couplings: list[_Coupling] = field(default_factory=list)
    _copied: list[tuple[int, Ints]] = field(default_factory=list)

    def pull_back(self, derivatives: Floats, minus: int = -1) -> None:
        """Apply the chain rule: add the derivatives by added tables to those by the cells they come from.

        With `minus` = 1 every term counts as positive, which turns the margins of the one into those of the
        other.
        """
        for coupling in self._couplings:
            coupling.pull_back(self.network.tables.probs, derivatives, minus)
        for start, cells in self._copied:
            np.add.at(derivatives, cells, derivatives[start : start + len(cells)].copy())

    @staticmethod
    def of(
        network: GroundNetwork,
        forced: Findings,
        budget: Budget,
        watched: Ints = NO_INTS,
        candidates: Ints = NO_INTS,
        smooth: bool = False,
    ) -> "Twins":
        """Force some variables, and copy what the action reaches above a finding.

        A `watched` variable is treated as if it had a finding, since one may yet be added or left out. Each
        of the `candidates` gets a dial, by which it too could be forced. A copy of a deterministic variable
        just repeats its table, unless the network is to be `smooth`: then it is coupled like any other, so
        that the derivatives by its zeros and ones are right.
        """
        twins = Twins(network, np.arange(len(network)))
        if len(forced) or len(candidates):
            twins._act(forced, budget, watched, candidates, smooth)
        return twins

    def _act(self, forced: Findings, budget: Budget, watched: Ints, candidates: Ints, smooth: bool) -> None:
        """Build the world after. A variable has up to three places: its old one; `natural`, its value after
        the action if its own dial rests; and `after`, which is what its children read."""
        reached, twinned = _extent(self.network, np.append(forced.variable, candidates), watched)
        is_option = self.network.definitions.attribute_summed[self.network.variables.attribute]
        if (is_option & twinned).any():
            self.network, self._copied = merge_options(self.network, is_option, reached, twinned)
            reached, twinned = _extent(self.network, np.append(forced.variable, candidates), watched)
        noisy = twinned & editing.aggregates(self.network, True) & ~self.network.mark(forced.variable)
        if noisy.any():
            self._add_draws(np.flatnonzero(noisy), watched)
            reached, twinned = _extent(self.network, np.append(forced.variable, candidates), watched)

        # Add the copies, and for each candidate the variable that its dial may overrule.
        network, arcs = self.network, self.network.arcs
        is_forced, is_aggregate = network.mark(forced.variable), editing.aggregates(network)
        copied = np.flatnonzero(twinned & (is_forced | network.mark(arcs.child[reached[arcs.parent]])))
        is_own_dial = editing.roots(network) & ~twinned & ~is_forced
        is_cyclic = editing.on_cycles(network)[candidates]
        natural = np.arange(len(network))
        network, natural[copied] = with_variables(network, network.sizes[copied], copied)
        after, switched = natural.copy(), candidates[~is_own_dial[candidates]]
        network, after[switched] = with_variables(network, network.sizes[switched], switched)

        # What has no copy reads the world after.
        rerouted = np.where(twinned[arcs.child], arcs.parent, after[arcs.parent])
        self.network = replace(network, arcs=replace(arcs, parent=rerouted))

        # A function of its parents needs no tie to its old value. Any other copy is coupled to that.
        copied = copied[~is_forced[copied]]
        is_function = is_aggregate[copied] | (editing.functions(network)[copied] & (not smooth))
        self._repeat(copied[is_function], natural, after)
        self._couple(copied[~is_function], natural, after, reached, budget)

        self.network = editing.with_constants(self.network, natural[forced.variable], forced.state)
        certain = editing.certain(natural[forced.variable], forced.state)
        self.implied = Findings.joined([self.implied, certain]).sorted()
        self.after, self.natural = after[: len(self.after)], natural[candidates]
        if len(candidates):
            self._add_dials(natural[candidates], after[candidates], is_cyclic)

    def _repeat(self, places: Ints, natural: Ints, after: Ints) -> None:
        """Give the copies of some deterministic variables the original tables, on the parents' new values."""
        arcs = self.network.arcs_into(places)
        arcs = replace(arcs, child=natural[places][arcs.child], parent=after[arcs.parent])
        self.network = with_families(self.network, natural[places], self.network.table[places], arcs)

    def _add_draws(self, noisy: Ints, watched: Ints) -> None:
        """Spell out some noisy variables, so that each of their draws can be coupled on its own.

        Each input gets a new child, for what it draws, and the leak a new root. The noisy variable becomes
        their maximum, or their minimum. Its table lists the rows of one input after another, and last the
        leak's.
        """
        network, tables, definitions = self.network, self.network.tables, self.network.definitions
        causes, rows = network.arcs_into(noisy), offsets(definitions.chain_states)
        effect = np.append(noisy[causes.child], noisy)
        sizes, table = network.sizes[effect], network.table[effect]
        opening = np.searchsorted(definitions.chain_definition, definitions.chain_definition[causes.chain])
        leak = np.diff(tables.starts)[network.table[noisy]] // network.sizes[noisy] - 1
        row: Ints = np.append(rows[causes.chain] - rows[opening], leak)
        first = tables.starts[table] + row * sizes
        cells = np.append(definitions.chain_states[causes.chain], np.ones_like(noisy)) * sizes
        kind, example = factorize(first)
        source = ranges(first[example], cells[example])
        self._copied.append((len(tables.probs), source))
        network, draws = with_variables(network, sizes, effect)
        network, own = with_tables(network, cells[example], tables.probs[source])
        network = with_families(network, draws, own[kind], replace(causes, child=draws[: len(causes.child)]))

        definition = tables.definition[network.table[noisy]]
        harmless = np.zeros(len(network), np.int64)
        for number in distinct(definition).tolist():
            ours, function = noisy[definition == number], definitions.functions[number].function
            states, inputs = int(network.sizes[ours[0]]), network.mark(ours)[effect]
            network, table_number = editing.with_function(network, function[-3:], None, states, states)
            network = with_families(network, ours, table_number, arcs_between(draws[inputs], effect[inputs]))
            harmless[ours] = states - 1 if function == "noisy_min" else 0
        findings = network.findings
        quiet = findings.variable[findings.hard & (findings.state == harmless[findings.variable])]
        # Where no effect was seen, no draw had one.
        idle = (network.mark(quiet) & ~network.mark(watched))[effect]
        self.network = network
        self.implied = editing.certain(draws[idle], harmless[effect[idle]])

    def _couple(self, places: Ints, natural: Ints, after: Ints, reached: Bools, budget: Budget) -> None:
        """Give the copies of some random variables the tables of the maximal coupling.

        A copy's parents are the old parents, which select p; the new values of those that the action reaches,
        which select p'; and the old value y. Variables of the same shape and table share the new table.
        """
        if not len(places):
            return
        network = self.network
        arcs = network.arcs_into(places)
        bounds = offsets(np.bincount(arcs.child, minlength=len(places)))
        axes, changes = editing.states_read(network, arcs), reached[arcs.parent]
        kind, first = factorize_rows(factorize_records(bounds, axes, changes)[0], network.sizes[places])
        table = np.empty(len(places), np.int64)
        probs = network.tables.probs
        values = []
        cells = []
        end, count = len(probs), len(network.tables.cpt)
        for number, example in enumerate(first.tolist()):
            ours = np.flatnonzero(kind == number)
            span = slice(bounds[example], bounds[example + 1])
            states = int(network.sizes[places[example]])
            which, sources = factorize(network.table[places[ours]])
            each = np.prod(np.append(axes[span], axes[span][changes[span]]), dtype=float) * states**2
            needed = Cost(cost.CELL * each * len(sources), 40 * (end + each * len(sources)), each)
            if budget.exceeded(needed):
                raise Refused(TooWide(needed, network.variables.variable[places[[example]]], at_least=True))
            starts = network.tables.starts[network.table[places[ours[sources]]]]
            old, new = (
                np.add.outer(np.add.outer(starts, rows * states).ravel(), np.arange(states))
                for rows in _pairs_of_rows(axes[span], changes[span])
            )
            self._couplings.append(_Coupling(end, old, new))
            values.append(self._couplings[-1].values(probs))
            cells.append(np.full(len(sources), int(each)))
            table[ours], end, count = count + which, end + len(values[-1]), count + len(sources)
        network, _ = with_tables(network, np.concatenate(cells), np.concatenate(values))
        arcs = replace(arcs, child=natural[places][arcs.child], chain=np.full(len(axes), -1))
        arcs += replace(arcs, parent=after[arcs.parent])[changes] + arcs_between(places, natural[places])
        self.network = with_families(network, natural[places], table, arcs)

    def _add_dials(self, natural: Ints, after: Ints, is_cyclic: Bools) -> None:
        """Let `after` be the dial's state, or `natural` while the dial rests.

        A root with no finding below it serves as its own dial, since the derivative of Z by a cell of its
        prior is already Z with that state forced. It only needs a table that it shares with no other
        variable.
        """
        network, is_switched = self.network, natural != after
        sizes, dials = network.sizes[natural], natural.copy()
        network, dials[is_switched] = with_variables(network, sizes[is_switched] + 1, natural[is_switched])
        for states in distinct(sizes[is_switched & ~is_cyclic]).tolist():
            ours, dial = is_switched & ~is_cyclic & (sizes == states), np.arange(states + 1)
            chosen = np.where(dial < states, dial, np.arange(states)[:, None])
            network = with_table(network, after[ours], np.eye(states)[chosen], natural[ours], dials[ours])
        if is_cyclic.any():
            network = _switched_by_gates(network, natural[is_cyclic], dials[is_cyclic], after[is_cyclic])

        cells, tables, own = network.sizes[dials], network.tables, ~is_switched
        values = np.zeros(cells.sum())
        values[offsets(cells)[1:][is_switched] - 1] = 1
        values[own.repeat(cells)] = tables.probs[ranges(tables.starts[network.table[dials[own]]], cells[own])]
        network, table = with_tables(network, cells, values)
        self.network = with_families(network, dials, table)
        self.dials = network.tables.starts[table]
        self.dial_tables = range(int(table[0]), int(table[-1]) + 1)


def _extent(network: GroundNetwork, acted_on: Ints, watched: Ints) -> tuple[Bools, Bools]:
    """Mark what the actions reach, and the part of it that has a finding on or below it."""
    reached = editing.descendants(network, network.mark(acted_on))
    return reached, reached & network.ancestors(network.mark(network.findings.variable, watched))


def _switched_by_gates(network: GroundNetwork, natural: Ints, dials: Ints, after: Ints) -> GroundNetwork:
    """Attach dials to two-state variables on a cycle of rules, where only AND and OR may lie.

    after = (natural AND the dial is not at false) OR the dial is at true.
    """
    network, added = with_variables(network, np.full(3 * len(dials), 2), np.tile(natural, 3))
    allowed, demanded, passed = added.reshape(3, -1)
    network = with_table(network, allowed, np.eye(2)[[0, 1, 1]], dials)
    network = with_table(network, demanded, np.eye(2)[[0, 1, 0]], dials)
    network = with_gates(network, passed, AND, (natural, True), (allowed, False))
    return with_gates(network, after, OR, (passed, True), (demanded, False))


def _pairs_of_rows(axes: Ints, changes: Bools) -> tuple[Ints, Ints]:
    """Return the row p and the row p' of the original table, for each row of a copy's table.

    The parents have `axes` states each. A copy's row is a joint state of all the old parents, followed by one
    of the new values of those marked in `changes`.
    """
    strides = np.append(axes[:0:-1].cumprod()[::-1], 1)
    old = np.arange(axes.prod())
    kept = np.zeros(1, np.int64)
    moved = np.zeros(1, np.int64)
    for size, stride, changing in zip(axes.tolist(), strides.tolist(), changes.tolist(), strict=True):
        steps = np.arange(size) * stride
        kept = np.add.outer(kept, np.zeros_like(steps) if changing else steps).ravel()
        moved = np.add.outer(moved, steps).ravel() if changing else moved
    return old.repeat(len(moved)), np.add.outer(kept, moved).ravel()
