"""From ground variables, arcs and findings to factors that are ready to be planned.

P(x, e) = Π P(x_i | parents) · Π λ_i(x_i), with a likelihood λ for each finding. An observed variable is
sliced out.
"""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    NO_INTS,
    Bools,
    Floats,
    Ints,
    distinct,
    factorize,
    factorize_records,
    factorize_rows,
    offsets,
    places,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Factors, Scopes, Views
from prmkb.graph.findings import Findings
from prmkb.graph.network import Definitions, GroundNetwork
from prmkb.inference.budget import Budget
from prmkb.inference.cost import TooWide
from prmkb.inference.factorising.aggregate_trees import NO_AGGREGATES, Aggregation, decompose
from prmkb.inference.factorising.families import Families
from prmkb.inference.factorising.ground_parfactors import Parfactors
from prmkb.inference.factorising.lined_up import LinedUp
from prmkb.inference.factorising.shared_counts import with_shared_counts

MAX_GLUING_INPUTS = 8
"""The tree of an aggregate with more inputs would tie together the members of a population that is
counted."""


@frozen(eq=False)
class Uncounted:
    """The large aggregates and the parfactors, which have no tables and are left to `lifted/counting`."""

    aggregation: Aggregation
    anchor: Ints
    """For each of those aggregates, a factor without variables."""
    parfactors: list[Parfactors]
    states: Ints

    def without(self, aggregates: Bools) -> "Uncounted | None":
        """Return what is left once the marked aggregates have factors, or None if nothing is."""
        if aggregates.all() and not self.parfactors:
            return None
        return replace(
            self, aggregation=self.aggregation.select(~aggregates), anchor=self.anchor[~aggregates]
        )


@frozen(eq=False)
class FactorGraph:
    """Its variables are those of the ground network, and after them those that aggregates need."""

    factors: Factors
    """Observed variables are sliced out. The first values are the cells of the network's tables."""
    states: Ints
    """Each variable's observed or only state, or -1."""
    variable_owner: Ints
    factor_owner: Ints
    """The ground variable on whose behalf each variable and each factor is there."""
    child: Ints
    """The variable whose distribution each factor is, or -1 for a likelihood."""
    table_cells: int
    copied: Ints
    """The next values are copies of these cells of the tables, for parents that are read as another type."""
    uncounted: Uncounted | None = None
    lined_up: LinedUp | None = None
    """Where there were `ties` and wide aggregates, the order that their trees suit."""

    def values(self, probs: Floats) -> Floats:
        """Return the factors' values under other numbers in the network's tables."""
        rest = self.factors.values[self.table_cells + len(self.copied) :]
        return np.concatenate([probs, probs[self.copied], rest]) if len(rest) or len(self.copied) else probs

    def by_table_cell(self, log_gradients: Floats) -> Floats:
        """Turn derivatives by the factors' values into derivatives by the tables' cells, both in logs.

        The derivative by a copy of a cell is added to that by the cell.
        """
        gradients = log_gradients[: self.table_cells].copy()
        np.logaddexp.at(gradients, self.copied, log_gradients[self.table_cells :][: len(self.copied)])
        return gradients


def factorise(
    network: GroundNetwork,
    budget: Budget,
    maximise: bool | Bools = False,
    unsliced: Bools | None = None,
    kept: Ints | None = NO_INTS,
    least_counted: float = math.inf,
    needed: Ints | None = None,
    ties: Scopes = NO_SCOPES,
) -> FactorGraph | TooWide:
    """Return factors whose product is the network's joint weight times the likelihoods of its findings.

    Each table becomes a factor, with the observed variables fixed at their states. A finding on an `unsliced`
    variable becomes a factor instead. Cycles of rules become gates without a cycle; of their variables, those
    that are not `needed` may be left out.

    Aggregates become trees of factors, shaped for an elimination that leaves the `kept` variables, or with
    None for no elimination at all. Those that reach `least_counted` running states are left `Uncounted`, and
    so are parfactors. That elimination also has the scopes `ties`, which have no factors.
    """
    if rewritten := _rewrite_rules(network, needed, budget, timed=kept is not None):
        if isinstance(rewritten, TooWide):
            return rewritten
        wider, served = rewritten
        if not isinstance(maximise, bool):
            maximise = wider.mark(np.flatnonzero(maximise))
        if unsliced is not None:
            unsliced = wider.mark(np.flatnonzero(unsliced))
        graph = factorise(wider, budget, maximise, unsliced, kept, least_counted, needed=None, ties=ties)
        if isinstance(graph, TooWide):
            return graph.renamed(served)
        return replace(
            graph, variable_owner=served[graph.variable_owner], factor_owner=served[graph.factor_owner]
        )
    findings, hard = network.findings, network.findings.hard
    states = np.full(len(network), -1)
    states[findings.variable[hard]] = findings.state[hard]
    if unsliced is not None:
        states[unsliced] = -1
    states[network.sizes == 1] = 0
    weighed = ((states[findings.variable] < 0) | (findings.weight != 1)) & (
        network.table[findings.variable] >= 0
    )

    families = Families(network, states, maximise)
    sizes, states, owner = families.sizes, families.states, families.owner
    child = np.flatnonzero(families.starts >= 0)
    factors, copied = _tables(families, child, network.tables.probs, network.definitions)
    factor_owner = owner[child]
    if weighed.any():
        likelihoods, observed = likelihood_factors(findings[weighed], sizes)
        factors, factor_owner = factors + likelihoods, np.append(factor_owner, observed)
        child = np.append(child, np.full(len(observed), -1))
    factors = factors.given(states)
    parfactors = []
    if len(network.definitions.parfactors):
        parfactors = Parfactors.of(
            network, places(np.flatnonzero(families.starts >= 0), np.arange(len(network)))
        )
    uncounted = lined_up = None
    if families.aggregates or parfactors:
        aggregation = Aggregation.of(families.aggregates or NO_AGGREGATES, states)
        left = (
            aggregation.reach >= least_counted
            if least_counted < math.inf
            else np.zeros(len(aggregation), bool)
        )
        if kept is not None and (parfactors or left.any() or network.definitions.temporal):
            left |= aggregation.free > min(MAX_GLUING_INPUTS, least_counted)
        if not left.all():
            small, guides = aggregation.select(~left) if left.any() else aggregation, factors
            if len(ties):
                guides += Views.dense(sizes, ties).given(states).holding(NO_FLOATS)
            trees = decompose(small, guides, kept, budget)
            if isinstance(trees, TooWide):
                return trees.renamed(owner)
            nodes, lined_up = trees.factors.sizes[len(sizes) :], trees.lined_up
            owners = small.variable[trees.aggregate]
            states = np.append(states, np.where(nodes == 1, 0, -1))
            owner = np.append(owner, owners[: len(nodes)])
            factors += trees.factors
            factor_owner = np.append(factor_owner, owners)
            child = np.append(child, trees.child)
        if parfactors or left.any():
            results = aggregation.variable[left]
            uncounted = Uncounted(
                aggregation.select(left), len(factors) + np.arange(len(results)), parfactors, states
            )
            factors += Views.dense(
                factors.sizes, Scopes.repeated(NO_INTS, len(results)), np.zeros_like(results)
            ).holding(np.ones(1))
            factor_owner = np.append(factor_owner, results)
            child = np.append(child, results)
    return FactorGraph(
        factors, states, owner, factor_owner, child, len(network.tables.probs), copied, uncounted, lined_up
    )


def _rewrite_rules(
    network: GroundNetwork, needed: Ints | None, budget: Budget, timed: bool
) -> tuple[GroundNetwork, Ints] | TooWide | None:
    """Remove the cycles of rules, or if there are none, let their thresholds share counts. Return the new
    network and the variable that each of its places is there for, or None if there is nothing to do."""
    if network.is_recursive.any():
        from prmkb.inference.factorising.recursion import acyclic

        return acyclic(network, needed, budget, timed)
    return with_shared_counts(network)


def _tables(families: Families, child: Ints, probs: Floats, definitions: Definitions) -> tuple[Factors, Ints]:
    """Return each table as a factor over the parents and then the variable, and the cells that are copied."""
    arcs = families.arcs
    parents = Scopes(offsets(np.bincount(arcs.child, minlength=len(families.sizes))[child]), arcs.parent)
    scopes = parents.followed_by(Scopes.singletons(child))
    starts = families.starts[child]
    copied = NO_INTS
    if (arcs.conversion >= 0).any():
        conversion = parents.renamed(arcs.conversion).followed_by(Scopes.singletons(np.full(len(child), -1)))
        starts, copied = _converted(
            scopes, conversion.variable, families.sizes, starts, len(probs), definitions
        )
        probs = np.append(probs, probs[copied])
    return Views.dense(families.sizes, scopes, starts).holding(probs), copied


def _converted(
    scopes: Scopes, conversion: Ints, sizes: Ints, starts: Ints, end: int, definitions: Definitions
) -> tuple[Ints, Ints]:
    """Copy each table that reads a parent at an ancestor type, with a row for each of the parent's states."""
    cast = distinct(scopes.owner[conversion >= 0])
    kind, first = factorize_rows(
        factorize_records(scopes.bounds, conversion, sizes[scopes.variable])[0][cast]
    )
    starts, copies = starts.copy(), list[Ints]()
    for number, factor in enumerate(cast[first]):
        ours = slice(scopes.bounds[factor], scopes.bounds[factor + 1])
        axes = [
            definitions.conversions[c] if c >= 0 else (np.arange(size), size)
            for c, size in zip(conversion[ours], sizes[scopes.variable[ours]], strict=True)
        ]
        cells = reduce(lambda at, axis: np.add.outer(at * axis[1], axis[0]).ravel(), axes, np.zeros(1, int))
        alike = cast[kind == number]
        originals, which = np.unique(starts[alike], return_inverse=True)
        starts[alike] = end + sum(map(len, copies)) + which * len(cells)
        copies.append(np.add.outer(originals, cells).ravel())
    return starts, np.concatenate(copies)


def likelihood_factors(findings: Findings, sizes: Ints) -> tuple[Factors, Ints]:
    """Return a factor for each finding, and its variable. Equal findings share a table."""
    variables, content = findings.kinds()
    kind, example = factorize_rows(content, sizes[variables])
    starts = offsets(sizes[variables[example]])
    weights = np.zeros(starts[-1])
    weights[starts[kind[factorize(findings.variable)[0]]] + findings.state] = findings.weight
    return Views.dense(sizes, Scopes.singletons(variables), starts[kind]).holding(weights), variables
