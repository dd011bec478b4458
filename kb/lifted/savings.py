"""Which inner variables are worth eliminating once for all the subnetworks of a signature.

Algorithm 4 of Torti, Gonzales and Wuillemin forces every inner variable out first, which can make the rest
wider than it was. We plan one example, and take only the subtrees of that plan that pay.
"""

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, factorize_rows, float_totals, marks, offsets, ranges
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Scopes, Views
from prmkb.inference import cost
from prmkb.inference.elimination.buckets import BucketTree, lay_out
from prmkb.inference.elimination.ordering import best_order
from prmkb.inference.problem import Problem
from prmkb.lifted.subnetworks import Examples, Subnetworks

SMALL_BOUNDARY = 100
"""A factor of up to this many cells may be left on the boundary even if it is the subnetwork's largest."""
MAX_POPULATION_BOUNDARY = 1 << 16
MAX_BUCKET_CELLS, MAX_PLANNED_CELLS = 1 << 24, 2.0**50


@frozen
class Savings:
    """What sharing saves, for each signature. Times are in seconds, and for one subnetwork."""

    taken: Bools
    """For each row of `Subnetworks.variables`, whether to eliminate it."""
    counts: Ints
    """The number of distinct subnetworks."""
    gain: Floats
    """A subnetwork's share of what is saved, forward and back."""
    operations: Floats
    """The forward operations of the variables taken."""
    relief: Floats
    """The time that a subnetwork no longer takes, which other patterns therefore cannot save again."""


def estimate_savings(parts: Subnetworks, asked: Floats) -> Savings:
    """Plan one example of each repeated signature, and choose the subtrees of its plan that pay.

    With n subnetworks, a subtree gains n · (its cost in each - the cost of using its shared table) - its cost
    once. `asked` has for each variable the cells of the posteriors that are wanted of it.
    """
    signatures = len(parts.example)
    inner = parts.variables.where(parts.inner)
    overlap = np.bincount(inner.variable).max(initial=0) > 1  # matches may, but instances do not
    counts = _distinct(parts, inner.sorted()) if overlap else np.bincount(parts.signature)
    repeated, examples, plan = _plan_examples(parts, np.flatnonzero(counts > 1))
    factors, buckets, parent = examples.factors, len(plan), plan.parent
    layers = np.split(np.argsort(plan.rounds, kind="stable"), offsets(np.bincount(plan.rounds))[1:-1])

    def below(values: Floats, combine: np.ufunc = np.add) -> Floats:
        """Combine a value of each bucket over the subtree that the bucket tops."""
        values = np.append(values, 0.0)
        for layer in layers:
            combine.at(values, parent[layer], values[layer])
        return values[:-1]

    example, eliminated = examples.group[plan.origin], plan.eliminations()
    terms, boundary, is_factor = plan.terms.astype(float), plan.cells.astype(float), plan.source >= 0
    home = plan.operand_bucket[is_factor]
    table_cells = factors.scopes.cells(factors.sizes)[plan.source[is_factor]]
    largest_table = np.zeros(buckets)
    np.maximum.at(largest_table, home, table_cells.astype(float))
    operations = below(terms * (1 + plan.inputs))
    tables = cost.TABLE_CELL * below(float_totals(home, table_cells.astype(float), buckets))
    planning = cost.VARIABLE * below(plan.eliminated.astype(float))
    probed = below(
        float_totals(eliminated.owner, asked[examples.variables.variable[eliminated.variable]], buckets)
    )

    # A population has one boundary for all its members, so that may be as wide as the members make it anyway.
    count, populations = counts[repeated][example], _distinct(parts, parts.boundaries)[repeated][example]
    whole = planning >= cost.VARIABLE * (np.bincount(examples.variables.owner, examples.inner)[example] - 0.5)
    counted = whole & (4 * populations <= count) & (boundary <= MAX_POPULATION_BOUNDARY)
    narrow = boundary <= np.maximum(below(largest_table, np.maximum), SMALL_BOUNDARY)
    use = boundary * (cost.TABLE_CELL + cost.OPERATION * probed) * np.where(counted, populations / count, 1)
    # The plain rounds may find a better order than the example's, so only the tables are sure to cost.
    alone = np.maximum(tables, np.where(counted, 2 * cost.OPERATION * operations, 0)) + planning
    # The posteriors of inner variables take one more pass for each state of the boundary.
    passes = np.where(probed > 0, 1 + boundary, 1)
    gain = count * (alone - use) - planning - cost.OPERATION * operations * passes
    is_too_wide = ~(narrow | counted) | (below(terms, np.maximum) > MAX_BUCKET_CELLS)
    gain[is_too_wide | (plan.eliminated == 0)] = -np.inf

    tops, taken = _best_subtrees(gain, parent, layers)
    chosen = marks(len(factors.sizes) + 1, eliminated.variable[taken[eliminated.owner]])
    first = np.full(signatures, -1)
    first[repeated] = examples.variables.bounds[:-1]
    rows = ranges(first[parts.signature], parts.variables.lengths)

    def by_signature(values: Floats) -> Floats:
        return float_totals(repeated[example[tops]], values[tops], signatures)

    is_planned = (first >= 0)[parts.signature][parts.variables.owner]
    return Savings(
        taken=chosen[np.where(is_planned, rows, -1)],
        counts=counts,
        gain=by_signature(gain / count),
        operations=by_signature(operations),
        relief=by_signature(tables + planning - use),
    )


def _plan_examples(parts: Subnetworks, signatures: Ints) -> tuple[Ints, Examples, BucketTree]:
    """Plan an example of each signature that is not hopelessly wide. Return those signatures, their examples
    and the plan."""
    examples = parts.examples(signatures)
    factors = examples.factors
    order = best_order(factors.sizes, factors.scopes, ~examples.inner)
    if len(wide := order.variables[(order.cells == 0) | (order.cells > MAX_PLANNED_CELLS)]):
        return _plan_examples(parts, signatures[~marks(len(signatures), examples.variables.owner[wide])])
    problem = Problem(factors, Views.dense(factors.sizes, NO_SCOPES), 0, examples.boundaries, factored=True)
    return signatures, examples, lay_out(problem, order.variables)


def _distinct(parts: Subnetworks, scopes: Scopes) -> Ints:
    """Count the distinct scopes among the subnetworks of each signature."""
    _, first = factorize_rows(parts.signature, scopes.kinds()[0])
    return np.bincount(parts.signature[first], minlength=len(parts.example))


def _best_subtrees(gain: Floats, parent: Ints, layers: list[Ints]) -> tuple[Bools, Bools]:
    """Choose disjoint subtrees with the most gain. Mark their tops, and all their buckets."""
    children, whole = np.zeros(len(gain) + 1), np.zeros(len(gain), bool)
    for layer in layers:
        whole[layer] = gain[layer] > children[layer]
        np.add.at(children, parent[layer], np.maximum(gain[layer], children[layer]))
    taken = np.zeros(len(gain) + 1, bool)
    for layer in layers[::-1]:
        taken[layer] = whole[layer] | taken[parent[layer]]
    return taken[:-1] & ~taken[parent], taken[:-1]
