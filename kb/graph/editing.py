"""Changing a ground network: new tables, functions and families. Every variable keeps its place."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, among, distinct, factorize_rows, offsets
from prmkb.base.graph_kernels import reachable
from prmkb.graph.factors import Scopes
from prmkb.graph.findings import Findings
from prmkb.graph.gates import BASIC_GATES, Gate
from prmkb.graph.network import Arcs, GroundNetwork, StoredFunction
from prmkb.model.records import Type

NO_ARCS = Arcs(NO_INTS, NO_INTS, NO_INTS, NO_INTS)
ADDED_DEFINITIONS = 1 << 30
"""Functions that inference adds have numbers from here on."""


def arcs_between(parent: Ints, child: Ints) -> Arcs:
    """Return arcs that follow no chain of the model, and read each parent at its own type."""
    unread = np.full(len(child), -1)
    return Arcs(child, unread, parent, unread)


def children_of(network: GroundNetwork) -> tuple[Ints, Ints]:
    """Return the children of each variable, as bounds and one flat array."""
    parent = network.arcs.parent
    bounds = offsets(np.bincount(parent, minlength=len(network)))
    return bounds, network.arcs.child[np.argsort(parent, kind="stable")]


def descendants(network: GroundNetwork, seeds: Bools) -> Bools:
    """Mark the seeds and their descendants."""
    return reachable(seeds, *children_of(network)) if seeds.any() else seeds


def through_gates(place: int, start: Ints, end: Ints, is_gate: Bools) -> Ints:
    """Return the variables that arcs from `start` to `end` lead to from a place, passing through any gates.

    So an attribute that rules define has the attributes in their conditions as its parents.
    """
    found = front = np.array([place])
    while len(front):
        front = np.setdiff1d(end[np.isin(start, front)], found)
        found, front = np.append(found, front), front[is_gate[front]]
    return found[1:][~is_gate[found[1:]]]


def roots(network: GroundNetwork) -> Bools:
    """Mark the variables without parents, but not the aggregates of nothing."""
    return (np.diff(network.arc_bounds) == 0) & ~aggregates(network)


def aggregates(network: GroundNetwork, only_noisy: bool = False) -> Bools:
    """Mark the aggregates and the noisy variables."""
    functions = network.definitions.functions
    numbers = [number for number, function in functions.items() if function.noisy or not only_noisy]
    return network.defined_by(np.array(numbers, np.int64))


def functions(network: GroundNetwork) -> Bools:
    """Mark the variables whose tables hold only zeros and ones, or no cells at all."""
    probs = network.tables.probs
    uncertain_cells = np.diff(offsets((probs != 0) & (probs != 1))[network.tables.starts])
    # The entry that is appended serves the variables whose table is -1.
    return np.append(uncertain_cells == 0, False)[network.table]


def with_holders(network: GroundNetwork, marked: Bools, is_option: Bools) -> Bools:
    """Also mark the variables that have a marked *option*. Where an uncertain slot may be unset, each table
    that may apply to a variable is that of an option, and the variable only copies one of those."""
    if not is_option.any():
        return marked
    return marked | descendants(replace(network, arcs=network.arcs[is_option[network.arcs.parent]]), marked)


def observed(network: GroundNetwork) -> Bools:
    """Mark the variables whose finding leaves them a single state."""
    return network.mark(network.findings.variable[network.findings.hard])


def on_cycles(network: GroundNetwork) -> Bools:
    """Mark the variables that recursive rules define through each other."""
    return network.mark(network.arcs.child[network.is_recursive])


def maximised_with(network: GroundNetwork, targets: Ints) -> Bools:
    """Mark the variables to maximise over for the likeliest joint state of some targets.

    Those are the targets, and each relevant variable that is a function of the targets and the findings. Only
    one of its states has weight, so its maximum equals its sum. Calling it a maximum frees the order, which
    must eliminate all sums first.
    """
    known = network.mark(targets) | observed(network)
    is_random = ~functions(network) | aggregates(network, only_noisy=True) | network.undirected
    is_open = descendants(network.only(~known), is_random & ~known & (network.sizes > 1))
    is_open |= network.mark(network.arcs.child[is_open[network.arcs.parent]])
    return network.mark(targets) | (~is_open & network.relevant(targets, need_log_z=True))


def states_read(network: GroundNetwork, arcs: Arcs) -> Ints:
    """Return how many states each parent has at the type as which it is read."""
    converted = np.array([*(states for _, states in network.definitions.conversions), 0], np.int64)
    return np.where(arcs.conversion < 0, network.sizes[arcs.parent], converted[arcs.conversion])


def with_variables(network: GroundNetwork, sizes: Ints, like: Ints) -> tuple[GroundNetwork, Ints]:
    """Add variables without tables, and return their places too."""
    return network.with_variables(sizes, like), len(network) + np.arange(len(like))


def with_tables(network: GroundNetwork, cells: Ints, values: Floats) -> tuple[GroundNetwork, Ints]:
    """Add tables of so many `cells` each, and return their numbers too."""
    numbers = len(network.tables.cpt) + np.arange(len(cells))
    return replace(network, tables=network.tables.extended(cells, values)), numbers


def with_function(
    network: GroundNetwork, function: str, state: int | None, inputs: int, results: int
) -> tuple[GroundNetwork, int]:
    """Add the table of an aggregate whose inputs and result have so many states, and return its number."""
    definitions: Any = copy.copy(network.definitions)
    kinds = [Type(f"({size} states)", tuple(map(str, range(size)))) for size in (inputs, results)]
    number = ADDED_DEFINITIONS + len(definitions.functions)
    definitions.types = definitions.types | {kind.name: kind for kind in kinds}
    added = StoredFunction(function, state, kinds[0].name, kinds[1].name)
    definitions.functions = definitions.functions | {number: added}
    tables = network.tables.with_empty(np.array([number]))
    return replace(network, definitions=definitions, tables=tables), len(network.tables.cpt)


def with_gates(network: GroundNetwork, places: Ints, gate: Gate, *inputs: tuple[Ints, bool]) -> GroundNetwork:
    """Make each of `places` an AND or an OR gate.

    Each of the `inputs` is a pair: a parent for each gate, and whether those arcs lie on a cycle of rules.
    """
    definitions, kind = network.definitions, np.full(len(places), BASIC_GATES.index(gate))
    arcs = NO_ARCS
    for parents, recursive in inputs:
        arcs += replace(arcs_between(parents, places), chain=definitions.gate_chains(kind, recursive))
    tables = network.tables.with_empty(definitions.first_gate + kind[:1])
    return with_families(replace(network, tables=tables), places, len(network.tables.cpt), arcs)


def with_table(network: GroundNetwork, places: Ints, values: Floats, *parents: Ints) -> GroundNetwork:
    """Give some variables one new table. Each of `parents` has a place for each of them."""
    network, (table,) = with_tables(network, np.array([values.size]), values.ravel())
    arcs = arcs_between(np.concatenate(parents), np.tile(places, len(parents)))
    return with_families(network, places, int(table), arcs)


def with_families(
    network: GroundNetwork, places: Ints, table: Ints | int, arcs: Arcs = NO_ARCS
) -> GroundNetwork:
    """Give some variables other tables, and these `arcs` in place of theirs. Parents keep their order."""
    tables, every = network.table.copy(), network.arcs[~network.mark(places)[network.arcs.child]] + arcs
    tables[places] = table
    return replace(network, table=tables, arcs=every[np.argsort(every.child, kind="stable")])


def with_constants(network: GroundNetwork, places: Ints, states: Ints) -> GroundNetwork:
    """Cut some variables off from their parents, and make each certain to be in its state."""
    if not len(places):
        return network
    kind, first = factorize_rows(network.sizes[places], states)
    cells = network.sizes[places[first]]
    values = np.zeros(cells.sum())
    values[offsets(cells)[:-1] + states[first]] = 1
    network, tables = with_tables(network, cells, values)
    return with_families(network, places, tables[kind])


def with_likelihoods(network: GroundNetwork, findings: Findings) -> GroundNetwork:
    """Add a factor for each finding, which holds its likelihoods. Its variable is then not sliced out."""
    if not len(findings):
        return network
    places = distinct(findings.variable)
    sizes = network.sizes[places]
    values = findings.likelihoods(places, sizes)
    return network.with_factors(Scopes.singletons(places), np.arange(len(places)), offsets(sizes), values)


def certain(places: Ints, states: Ints) -> Findings:
    """Return findings that put each of some variables in one state."""
    return Findings(places, states, np.ones(len(places))).sorted()


def both(network: GroundNetwork, one: Findings, other: Findings) -> tuple[Findings, Ints]:
    """Multiply the likelihoods of two sets of findings. Also return the variables that have no state left."""
    shared = np.flatnonzero(network.mark(one.variable) & network.mark(other.variable))
    apart = Findings.joined([some[~among(some.variable, shared)] for some in (one, other)])
    sizes = network.sizes[shared]
    weights = one.likelihoods(shared, sizes) * other.likelihoods(shared, sizes)
    state = np.arange(len(weights)) - offsets(sizes)[:-1].repeat(sizes)
    product = Findings(shared.repeat(sizes), state, weights)[weights > 0]
    return Findings.joined([apart, product]).sorted(), shared[~among(shared, product.variable)]
