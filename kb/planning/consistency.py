"""Whether evidence is possible, and if it is not, which findings conflict.

Z > 0 depends only on the zeros of the tables. So tables without a zero are left out, and the network that
remains is far narrower.
"""

from collections.abc import Iterator

import numpy as np

from prmkb.base.arrays import (
    NO_BOOLS,
    NO_INTS,
    Bools,
    Ints,
    among,
    distinct,
    factorize,
    factorize_rows,
    noise,
    offsets,
    pack_pairs,
    places,
    places_in_runs,
    totals,
    unpack_pairs,
)
from prmkb.base.graph_kernels import any_zero, clusters
from prmkb.graph.network import GroundNetwork
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Subproblem

MAX_MEMBERS = 50
"""A conflict with more findings than this is not narrowed further."""
CONFLICTS_AT_ONCE = 20_000
MAX_SEARCH = 1.0
"""The most seconds to spend on an order for it."""
LOCAL_BITS, LOCAL_TRIES = 14, 12
"""Where that network is too wide too, conflicts are sought within random clusters of so many bits."""


def exposed(network: GroundNetwork) -> Bools:
    """Mark the variables whose table gives some state probability zero, whatever is observed."""
    return network.tables.has_zero[network.table]


def risks(network: GroundNetwork) -> Bools:
    """Mark the findings that their table can make impossible, and the undirected factors with a zero."""
    findings, tables, zero = network.findings, network.tables, exposed(network)
    suspects = findings[zero[findings.variable]]
    table = network.table[suspects.variable]
    kind, first = factorize_rows(table, suspects.state)
    table, examples = table[first], suspects[first]
    starts, states = tables.starts[table] + examples.state, network.sizes[examples.variable]
    ruled_out = any_zero(tables.probs, starts, tables.starts[table + 1], states)
    if functions := network.definitions.functions:  # an aggregate or a noisy table can rule out any state
        ruled_out |= among(tables.definition[table], np.array(list(functions)))
        # But a leak can bring about the strongest state, whatever the causes are.
        noisy = np.array([number for number, each in functions.items() if each.noisy], np.int64)
        backwards = np.array([k for k in noisy.tolist() if functions[k].function == "noisy_min"], np.int64)
        strongest = np.where(among(tables.definition[table], backwards), 0, states - 1)
        leaky = np.flatnonzero(among(tables.definition[table], noisy) & (examples.state == strongest))
        ruled_out[leaky] = tables.probs[(tables.starts[table + 1] - states + strongest)[leaky]] == 0
    return network.mark(suspects.variable[ruled_out[kind]]) | (network.undirected & zero)


def support(network: GroundNetwork, seeds: Bools) -> GroundNetwork:
    """Return the seeds and their ancestors, without the tables that have no zero, which rule nothing out."""
    findings, above = network.findings, network.ancestors(seeds)
    counted = above & (exposed(network) | network.mark(findings.variable[~findings.hard]))
    if network.is_recursive.any():  # the sparse tables of a mesh need to know which worlds are likely
        counted = above
    return network.restricted(counted & (network.table >= 0))[0]


class Verdict:
    """Which tables of a network lie in a component whose product is zero everywhere."""

    def __init__(
        self, network: GroundNetwork, settings: Settings, compiler: Compiler, wide: Bools = NO_BOOLS
    ) -> None:
        """What is known to be `wide` is judged whole only once it has no local conflict."""
        self.network, self._settings, self._compile = network, settings, compiler
        self.impossible, self.unchecked = network.mark(), wide
        """Marks on the places. What is too wide is unchecked, unless a conflict was found within it."""
        self._relaxed = network
        if wide.any():
            self._look_locally()
        if not self.impossible.any():
            self.impossible, self.unchecked = self._judge(network)
        if self.unchecked.any() and not self.impossible.any() and not wide.any():
            self._look_locally()

    def without(self, keys: Ints) -> "Verdict":
        """Judge the network again, without the findings on some variables."""
        network = self.network
        rest = network.observing(network.findings[~among(network.findings.variable, network.places(keys))])
        return Verdict(rest, self._settings, self._compile, self.unchecked & (self._relaxed is not network))

    def _judge(self, network: GroundNetwork) -> tuple[Bools, Bools]:
        """Mark the variables of the components whose Z is zero, and those that were too wide to check."""
        compiled = self._compile(Subproblem(network, self._settings, partial=True, max_search=MAX_SEARCH))
        label = network.components()
        unchecked = network.mark(getattr(compiled, "left_out", NO_INTS))
        zero = compiled.run().log_z_by(label, len(network)) == -np.inf
        return zero[label] & (network.table >= 0), unchecked

    def _look_locally(self) -> None:
        """Seek a conflict within small random clusters of a network that is too wide to judge whole.

        Leaving tables out makes nothing impossible, so a conflict among a few of them is a true one.
        """
        network = self.network.only(self.unchecked)
        findings, arcs = network.findings, network.arcs
        free = ~network.mark(findings.variable[findings.hard])
        bits = np.ceil(np.log2(network.sizes)).astype(np.int64) * free
        arcs = arcs[free[arcs.parent]]
        for attempt in range(LOCAL_TRIES):
            order = np.argsort(noise(arcs.child + attempt * len(network)), kind="stable")
            label = clusters(bits, LOCAL_BITS, arcs.child[order], arcs.parent[order])
            relaxed = network.only(
                self.unchecked & ~network.mark(arcs.child[label[arcs.child] != label[arcs.parent]])
            )
            if (impossible := self._judge(relaxed)[0]).any():
                self.impossible, self._relaxed = impossible, relaxed
                return

    def minimal_conflicts(self, most: int | None = None) -> Iterator[Ints]:
        """Yield the keys of a minimal conflict, for each impossible component or for the first few."""
        variable = np.flatnonzero(self.impossible)
        component, first = factorize(self._relaxed.components()[variable])
        count = min(len(first), most or len(first))
        for start in range(0, count, CONFLICTS_AT_ONCE):
            ours = (component >= start) & (component < min(start + CONFLICTS_AT_ONCE, count))
            yield from self._narrow(component[ours] - start, variable[ours])

    def _narrow(self, component: Ints, variable: Ints) -> list[Ints]:
        """Return for each impossible component a set of findings that conflict, of which none can be spared.

        Bisection finds the shortest prefix of its findings that is impossible, whose last one is needed. That
        is set aside, and the search goes on among those before it (Junker, 2004). All components bisect at
        once, each on a copy of its part of the network.
        """
        network, count = self._relaxed, int(component.max()) + 1
        keys = _with_ancestors(network, np.sort(pack_pairs(component, variable)))
        copy, place = unpack_pairs(keys)
        copies = network.copies(copy, place)
        arcs = network.arcs_into(variable)
        near = np.append(pack_pairs(component, variable), pack_pairs(component[arcs.child], arcs.parent))
        suspects = np.intersect1d(places(keys, near), copies.findings.variable)
        owner, position = copy[suspects], places_in_runs(copy[suspects])
        needed = np.zeros(len(suspects), bool)
        high = np.bincount(owner, minlength=count)

        def impossible(held: Bools) -> Bools:
            trial = copies.observing(copies.findings.on(suspects[held]))
            subproblem = Subproblem(trial, self._settings, partial=True)
            return self._compile(subproblem).run().log_z_by(copy, count) == -np.inf

        while high.any() and totals(owner, needed, count).max() < MAX_MEMBERS:
            low = np.zeros(count, np.int64)
            while (low < high).any():
                middle = (low + high) // 2
                zero = impossible(needed | (position < middle[owner]))
                low = np.where(zero | (low == high), low, middle + 1)
                high = np.where(zero, middle, high)
            high = high - 1
            needed |= position == high[owner]
            high = high.clip(min=0)
        needed |= position < high[owner]
        return np.split(
            copies.variables.variable[suspects[needed]], offsets(totals(owner, needed, count))[1:-1]
        )


def _with_ancestors(network: GroundNetwork, keys: Ints) -> Ints:
    """Close (copy, place) pairs under parents."""
    frontier = keys
    while len(frontier):
        copy, place = unpack_pairs(frontier)
        arcs = network.arcs_into(place)
        reached = distinct(pack_pairs(copy[arcs.child], arcs.parent))
        frontier = reached[places(keys, reached) < 0]
        keys = np.sort(np.append(keys, frontier))
    return keys
