"""From ground variables, arcs and findings to factors that are ready to be planned."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

import numpy as np

from prmkb.arrays import Bools, Floats, Ints, classify, mix, mix_groups, offsets, places_in_runs
from prmkb.inference.aggregates import Aggregates, decompose
from prmkb.inference.budget import Budget, OverBudget
from prmkb.inference.factors import Factors, Scopes, log
from prmkb.model.aggregates import Fold
from prmkb.store.catalog import Catalog
from prmkb.store.evidence import Findings
from prmkb.store.pruning import Ground


@dataclass(frozen=True)
class Network:
    """Its variables are those of the ground, and after them the inner nodes of aggregates."""

    factors: Factors
    """Observed variables are sliced out."""
    states: Ints
    """Each variable's observed or only state, or -1."""
    variable_owner: Ints
    factor_owner: Ints
    """The ground variable on whose behalf each variable and each factor is there."""

    @contextmanager
    def blaming_owners(self) -> Iterator[None]:
        """Make a refusal name ground variables, not the inner nodes of their aggregates."""
        try:
            yield
        except OverBudget as over:
            raise OverBudget(over.cells, over.needed, self.variable_owner[over.variables]) from None


def build_network(ground: Ground, catalog: Catalog, budget: Budget) -> Network:
    sizes = catalog.attribute_states[ground.variables.attribute]
    findings, hard = ground.findings, ground.findings.hard
    states = np.where(sizes == 1, 0, -1)
    states[findings.variable[hard]] = findings.state[hard]

    aggregated = np.isin(ground.cpt, list(catalog.aggregates))
    tabled = (ground.cpt >= 0) & ~aggregated
    weights, weighed = _likelihoods(findings[~hard | (findings.weight != 1)], sizes)
    factors = (_tables(ground, catalog, sizes, tabled) + weights).given(states).diagonal()
    variable_owner, factor_owner = np.arange(len(sizes)), np.concatenate([np.flatnonzero(tabled), weighed])
    if aggregated.any():
        trees, owner, node_owner = decompose(
            _aggregates(ground, catalog, aggregated), factors, states, budget
        )
        states = np.concatenate([states, np.where(trees.sizes[len(sizes) :] == 1, 0, -1)])
        factors += trees.given(states)
        variable_owner, factor_owner = np.append(variable_owner, node_owner), np.append(factor_owner, owner)
    return Network(factors, states, variable_owner, factor_owner)


def _tables(ground: Ground, catalog: Catalog, sizes: Ints, tabled: Bools) -> Factors:
    """Return each CPT as a factor over the parents and then the variable."""
    children, arcs = np.flatnonzero(tabled), tabled[ground.child]
    owner = np.concatenate([(np.cumsum(tabled) - 1)[ground.child[arcs]], np.arange(len(children))])
    order = np.argsort(owner, kind="stable")
    scopes = Scopes(len(children), owner[order], np.concatenate([ground.parent[arcs], children])[order])
    conversion = np.concatenate([ground.conversion[arcs], np.full(len(children), -1)])[order]
    starts, probs = ground.starts[children], ground.probs
    if (conversion >= 0).any():
        starts, probs = _converted(scopes, conversion, sizes, starts, probs, catalog)
    return Factors.dense(sizes, log(probs), scopes, starts)


def _converted(
    scopes: Scopes, conversion: Ints, sizes: Ints, starts: Ints, probs: Floats, catalog: Catalog
) -> tuple[Ints, Floats]:
    """Copy each table that reads a parent at an ancestor type, with a row for each of the parent's own states."""
    cast = np.unique(scopes.owner[conversion >= 0])
    axes = mix(places_in_runs(scopes.owner), conversion, sizes[scopes.variable])
    kind, first = classify(mix_groups(scopes.owner, axes, scopes.count)[cast])
    rows, starts, tables = offsets(scopes.lengths), starts.copy(), [probs]
    for number, factor in enumerate(cast[first]):
        ours = slice(rows[factor], rows[factor + 1])
        readings = [
            catalog.conversions[c] if c >= 0 else (np.arange(size), size)
            for c, size in zip(conversion[ours], sizes[scopes.variable[ours]], strict=True)
        ]
        cells = reduce(
            lambda at, axis: np.add.outer(at * axis[1], axis[0]).ravel(), readings, np.zeros(1, int)
        )
        alike = cast[kind == number]
        originals, which = np.unique(starts[alike], return_inverse=True)
        starts[alike] = sum(map(len, tables)) + which * len(cells)
        tables.append(probs[np.add.outer(originals, cells).ravel()])
    return starts, np.concatenate(tables)


def _likelihoods(findings: Findings, sizes: Ints) -> tuple[Factors, Ints]:
    """Return a factor for each finding, and its variable. Equal findings share a table."""
    factor, first = classify(findings.variable)
    variables = findings.variable[first]
    rows = mix(findings.state, findings.weight.view(np.int64), sizes[findings.variable])
    kind, example = classify(mix_groups(factor, rows, len(variables)))
    starts = offsets(sizes[variables[example]])
    weights = np.zeros(starts[-1])
    weights[starts[kind[factor]] + findings.state] = findings.weight
    return Factors.dense(sizes, log(weights), Scopes.singletons(variables), starts[kind]), variables


def _aggregates(ground: Ground, catalog: Catalog, aggregated: Bools) -> Aggregates:
    variables, arcs = np.flatnonzero(aggregated), np.flatnonzero(aggregated[ground.child])
    # The inputs are a set: a variable that two chains reach counts once.
    arcs = arcs[classify(ground.child[arcs] << 32 | ground.parent[arcs])[1]]
    fold, first = classify(ground.cpt[variables])
    stored = [catalog.aggregates[cpt] for cpt in ground.cpt[variables[first]]]
    return Aggregates(
        variables,
        fold,
        [
            Fold(a.function, a.state, catalog.types[a.input_type], catalog.types[a.result_type])
            for a in stored
        ],
        np.searchsorted(variables, ground.child[arcs]),
        ground.parent[arcs],
        ground.conversion[arcs],
        [states for states, _ in catalog.conversions],
    )
