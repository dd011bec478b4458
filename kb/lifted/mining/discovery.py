"""Pattern discovery: Algorithm 5 of Torti, Gonzales and Wuillemin, on what class-level elimination leaves.

Where the paper estimates a dynamic class from its compound, we estimate each embedding's saving from its
factors. So the boundary, the evidence and the sizes of multiple slots all count, and the costs are those of
real plans.
"""

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, distinct, float_totals, pack_pairs, unpack_pairs
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.inference import cost
from prmkb.lifted.mining.boundary_graph import BoundaryGraph
from prmkb.lifted.mining.gspan import Node, SearchTree
from prmkb.lifted.mining.mwis import greedy, mwis
from prmkb.lifted.savings import estimate_savings
from prmkb.lifted.subnetworks import Labelled, Subnetworks
from prmkb.store.file.database import Database

FREE_EMBEDDINGS = 20_000
"""So many are tried whatever they can save. Beyond them, and the first level, the search must pay."""
MAX_EMBEDDINGS = 1_000_000
MAX_PATTERNS = 2_000
"""The most patterns that are tried on each level."""
PATIENCE = 2
"""How many edges in a row may add nothing."""


@frozen
class Matches:
    """Sets of instances, by their position in the pattern."""

    instances: Scopes
    node: Ints
    """Each match's node of the search tree."""
    gain: Floats
    relief: Floats
    """The seconds that each match gains, and those that it no longer takes, as in `Savings`."""

    def __add__(self, other: "Matches") -> "Matches":
        return Matches(
            self.instances + other.instances,
            np.append(self.node, other.node),
            np.append(self.gain, other.gain),
            np.append(self.relief, other.relief),
        )

    def select(self, chosen: Bools) -> "Matches":
        return Matches(
            self.instances.select(chosen), self.node[chosen], self.gain[chosen], self.relief[chosen]
        )


NO_MATCHES = Matches(NO_SCOPES, NO_INTS, np.zeros(0), np.zeros(0))


def savable(labelled: Labelled, among: Ints | slice = slice(None)) -> float:
    """Return the seconds spent on the factors whose tables repeat, which is all that sharing could save."""
    factors, kind = labelled.problem.factors, labelled.kind[among]
    cells = factors.scopes.cells(factors.sizes)[among][np.bincount(kind)[kind] > 1]
    return float(cost.TABLE_CELL * cells.sum() + cost.VARIABLE * len(cells) / 2)


def discover(labelled: Labelled, graph: BoundaryGraph, queries: int = 1) -> Matches:
    """Return matches that share no instance (Rule 1), chosen for the work that they save. The search may take
    what it could save in so many `queries`."""
    with Database() as database:
        search = _Search(labelled, SearchTree(database, graph), queries)
        nodes = _within(search.tree.seeds(), search.promise, MAX_EMBEDDINGS)
        while nodes:
            progress.report("Mining")
            nodes = search.grow(nodes)
    found = search.found
    return found.select(mwis(found.instances.owner, found.instances.variable, found.gain))


class _Search:
    """The search through the patterns, a level at a time, with the matches that it has `found`."""

    def __init__(self, labelled: Labelled, tree: SearchTree, queries: int) -> None:
        self.labelled, self.tree, self.found = labelled, tree, NO_MATCHES
        self._queries = queries
        self.promise = {0: 0.0}
        """The mean gain of each node's embeddings."""
        self._idle = {0: 0}
        """For each node, how many edges in a row have gained nothing."""
        self._tried: list[int] = []
        """The number of embeddings on each level so far."""
        self._savable = savable(labelled)
        self._sets, self._gains = NO_SCOPES, np.zeros(0)
        """Each set of instances whose saving is estimated, with its gain."""

    def grow(self, nodes: list[Node]) -> list[Node]:
        """Estimate what the embeddings of one level of patterns save, and return the patterns of the next
        level that are worth trying."""
        node, instances = self.tree.add(nodes)
        self._tried.append(len(node))
        gain = self._appraise(node, instances)
        parents, allowed = self._unpruned(node, instances, gain), self._allowed()
        if not parents or (sum(self._tried) >= FREE_EMBEDDINGS and allowed < len(node) / 2):
            return []
        return _within(self.tree.children(parents), self.promise, allowed)

    def _appraise(self, node: Ints, instances: Scopes) -> Floats:
        """Return the gain of each embedding. The sets of instances that are new may become matches."""
        known, sets = len(self._sets), instances.sorted()
        number, first = (self._sets + sets).kinds()
        new = first[known:] - known
        gains, matches = _estimate(self.labelled, node[new], instances.take(new))
        self.found += matches
        self._sets, self._gains = self._sets + sets.take(new), np.append(self._gains, gains)
        return self._gains[number[known:]]

    def _allowed(self) -> float:
        """Return how many embeddings the next level may have. All levels but the first share one budget."""
        found, tried = self.found, sum(self._tried)
        chosen = greedy(found.instances.owner, found.instances.variable, found.gain)
        seconds = self._queries * (self._savable - found.relief[chosen].sum())
        paying = seconds / cost.EMBEDDING - sum(self._tried[1:])
        return float(min(max(FREE_EMBEDDINGS - tried, paying), MAX_EMBEDDINGS - tried))

    def _gain_of(self, instances: Scopes) -> Floats:
        """Return the estimated gain of each set of instances, or zero if it has not been met."""
        number = (self._sets + instances.sorted()).kinds()[0][len(self._sets) :]
        return np.append(self._gains, 0.0)[np.minimum(number, len(self._gains))]

    def _unpruned(self, node: Ints, instances: Scopes, gain: Floats) -> list[int]:
        """Return the nodes to extend, by the rule of the paper's section 5.2.

        alpha is the gain of a node's embeddings without their last instance, less their gain with it. A node
        is pruned if alpha > 0, or if more than PATIENCE edges in a row have gained nothing.
        """
        nodes = self.tree.nodes
        grew = np.array([n.code[-1].target > n.code[-1].source for n in nodes[1:]])[node - 1]
        earlier = np.ones(len(instances.variable), bool)
        earlier[instances.bounds[1:][grew] - 1] = False
        before = self._gain_of(instances.where(earlier))
        alpha, gains = (float_totals(node, values, len(nodes)) for values in (before - gain, gain))
        kept = []
        for k in distinct(node).tolist():
            rounding = 1e-9 * gains[k]
            self._idle[k] = 0 if alpha[k] < -rounding else self._idle[nodes[k].parent] + 1
            self.promise[k] = gains[k] / nodes[k].embeddings
            if alpha[k] <= rounding and self._idle[k] <= PATIENCE:
                kept.append(k)
        return kept


def _within(nodes: list[Node], promise: dict[int, float], allowed: float) -> list[Node]:
    """Take the most promising nodes whose embeddings fit the allowance."""
    taken: list[Node] = []
    for node in sorted(nodes, key=lambda node: (-promise[node.parent], -node.embeddings)):
        if node.embeddings <= allowed and len(taken) < MAX_PATTERNS:
            taken.append(node)
            allowed -= node.embeddings
    return taken


def _estimate(labelled: Labelled, node: Ints, candidates: Scopes) -> tuple[Floats, Matches]:
    """Return the gain of each candidate set of instances. Also return as matches the sets in which every
    instance has a part in that gain."""
    parts = Subnetworks(labelled, labelled.units(candidates))
    savings = estimate_savings(parts, labelled.asked)
    gain, relief = (
        float_totals(parts.unit, each[parts.signature], len(node)) for each in (savings.gain, savings.relief)
    )
    members = parts.members.where((savings.gain > 0)[parts.signature][parts.members.owner])
    used, _ = unpack_pairs(
        distinct(pack_pairs(parts.unit[members.owner], labelled.instance[members.variable]))
    )
    useful = np.bincount(used, minlength=len(node)) == candidates.lengths
    return gain, Matches(candidates, node, gain, relief).select(useful)
