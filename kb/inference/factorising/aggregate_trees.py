"""Aggregates as trees of small deterministic factors, shaped to follow the rest of the network.

y = g(x_1 ⊕ ... ⊕ x_n) becomes factors [s = a ⊕ b], each over two running states a, b and their combination s.

Which inputs are combined first decides the width: one `exists` over 50 racks is tiny rack by rack, and
hopeless in shuffled order. So the network is first ordered with each aggregate as a star, its inputs joined
to it one by one, and two inputs are then combined where that order brings them together.

Each node of a tree is a variable that holds a running state of the combiner. Its *domain* lists those states.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, distinct, factorize_rows, marks, offsets
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Factors, Scopes, Views
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.elimination.ordering import best_order
from prmkb.inference.factorising import pairing_kernels
from prmkb.inference.factorising.lined_up import LinedUp
from prmkb.model.aggregate_functions import Combiner

MAX_UNGUIDED_INPUTS = 3
MANY_STATES = 40
COPIES = 3
"""How often the cells of the trees' tables are in memory at once."""


@frozen(eq=False)
class Aggregates:
    """Ground aggregates, and their inputs sorted by aggregate and variable."""

    variable: Ints
    combiner: Ints
    combiners: Sequence[Combiner]
    aggregate: Ints
    input: Ints
    conversion: Ints
    conversions: Sequence[Ints]


NO_AGGREGATES = Aggregates(NO_INTS, NO_INTS, (), NO_INTS, NO_INTS, NO_INTS, ())


class Domains:
    """The distinct lists of running states, each of one combiner."""

    def __init__(self, combiners: Sequence[Combiner]) -> None:
        self.combiners = list(combiners)
        self.known: list[tuple[int, Ints]] = []
        """The combiner and the running states of each domain."""
        self._numbers: dict[tuple[int, bytes], int] = {}

    def number(self, combiner: int, states: Ints) -> int:
        number = self._numbers.setdefault((combiner, states.tobytes()), len(self.known))
        if number == len(self.known):
            self.known.append((combiner, states))
        return number

    @property
    def lengths(self) -> Ints:
        return np.array([len(states) for _, states in self.known], np.int64)


@frozen(eq=False)
class Aggregation:
    """Aggregates whose observed inputs are already combined into a `constant` running state.

    The last three fields have a row for each unobserved input, sorted by aggregate.
    """

    domains: Domains
    variable: Ints
    state: Ints
    """Of each aggregate, if it is observed, and otherwise -1."""
    inputs: Ints
    """How many each had at first."""
    constant: Ints
    """A domain of one state: the combination of the observed ones."""
    aggregate: Ints
    input: Ints
    domain: Ints

    @staticmethod
    def of(given: Aggregates, states: Ints) -> "Aggregation":
        def leaves(_: int, combiner: int, conversion: int) -> tuple[int]:
            own = given.combiners[combiner].leaves
            return (domains.number(combiner, own if conversion < 0 else own[given.conversions[conversion]]),)

        domains, seen = Domains(given.combiners), states[given.input] >= 0
        (domain,) = per_kind(leaves, 1, given.combiner[given.aggregate], given.conversion)
        inputs = np.bincount(given.aggregate, minlength=len(given.variable))
        constant = _observed(given, domains, domain, seen, states)
        free = given.aggregate[~seen], given.input[~seen], domain[~seen]
        return Aggregation(domains, given.variable, states[given.variable], inputs, constant, *free)

    def __len__(self) -> int:
        return len(self.variable)

    def __add__(self, other: "Aggregation") -> "Aggregation":
        """Both have the same `domains`."""
        other = replace(other, aggregate=other.aggregate + len(self))
        pairs = list(zip(vars(self).values(), vars(other).values(), strict=True))[1:]
        return Aggregation(self.domains, *map(np.concatenate, pairs))

    @property
    def free(self) -> Ints:
        """How many inputs each has left."""
        return np.bincount(self.aggregate, minlength=len(self))

    @property
    def combiner(self) -> Ints:
        return np.array([combiner for combiner, _ in self.domains.known], np.int64)[self.constant]

    @property
    def reach(self) -> Floats:
        """Estimate how many running states each aggregate can end in: n + 1 for a count of n inputs.

        A maximum, whose states stay few, gets 1.
        """
        additive = [
            combiner.function in ("count", "atleast", "sum", "median") for combiner in self.domains.combiners
        ]
        reach, inputs = np.ones(len(self)), self.inputs
        for number in np.flatnonzero(additive).tolist():
            combiner, ours = self.domains.combiners[number], self.combiner == number
            steps = np.gcd.reduce(combiner.leaves - combiner.leaves.min(axis=0), axis=0).clip(min=1)
            ends = (
                combiner.clip(np.outer(inputs[ours], end))
                for end in (combiner.leaves.max(0), combiner.leaves.min(0))
            )
            reach[ours] = np.exp(np.log(np.abs(np.subtract(*ends)) / steps + 1).sum(axis=1).clip(max=200))
        return reach

    def value(self, aggregate: int, states: Ints) -> Ints:
        """Return an aggregate's result in each world, which is a row of the `states` of all variables."""
        number, running = self.domains.known[self.constant[aggregate]]
        combiner = self.domains.combiners[number]
        rows = slice(*self.aggregate.searchsorted([aggregate, aggregate + 1]))
        for domain in distinct(self.domain[rows]).tolist():
            leaves = self.domains.known[domain][1][states[:, self.input[rows][self.domain[rows] == domain]]]
            running = combiner.operation(running, combiner.operation.reduce(leaves, axis=1))
        return combiner.finish(combiner.clip(running), self.inputs[aggregate]).astype(np.int64)

    def with_inputs(self, staying: Bools, aggregate: Ints, inputs: Ints, domain: Ints) -> "Aggregation":
        """Return the same aggregates with only the inputs that are `staying`, and with some new ones."""
        every = np.append(self.aggregate[staying], aggregate)
        order = np.argsort(every, kind="stable")
        inputs = np.append(self.input[staying], inputs)
        domain = np.append(self.domain[staying], domain)
        return replace(self, aggregate=every[order], input=inputs[order], domain=domain[order])

    def select(self, chosen: Bools) -> "Aggregation":
        rows = chosen[self.aggregate]
        own = self.variable[chosen], self.state[chosen], self.inputs[chosen], self.constant[chosen]
        aggregate = (chosen.cumsum() - 1)[self.aggregate[rows]]
        return Aggregation(self.domains, *own, aggregate, self.input[rows], self.domain[rows])


@frozen(eq=False)
class Trees:
    """The factors that take the place of some aggregates."""

    factors: Factors
    """Over the old variables and the new nodes, without those whose state is known."""
    child: Ints
    """For each factor, the variable that it makes a function of the others."""
    aggregate: Ints
    """The aggregate of each factor. The first factors are those of the new nodes, in order."""
    lined_up: LinedUp | None = None


def decompose(aggregation: Aggregation, rest: Views, kept: Ints | None, budget: Budget) -> Trees | TooWide:
    """Turn each aggregate into a binary tree of factors, or say that their tables would be too large.

    An inner node has the factor [node = left ⊕ right], and the root gives the aggregate's result. The trees
    are shaped to suit an elimination of the other factors, `rest`, that leaves the `kept` variables. With
    `kept` None they are simply balanced.
    """
    tables = _Tables(aggregation, budget)
    aggregate = aggregation.aggregate
    variable = aggregation.input
    leaves = aggregation.domain
    counts, meets = aggregation.free, np.zeros(len(aggregate), np.int64)
    rank = None
    if kept is not None and counts.max(initial=0) > MAX_UNGUIDED_INPUTS:
        order, meets, rank = _line_up(variable, aggregation.variable[aggregate], aggregate, rest, kept)
        variable, leaves = variable[order], leaves[order]
    # A node above an input with many states would have as many, and a table with their square.
    if (is_last := _outsized(aggregation.domains.lengths[leaves], aggregate, len(aggregation))).any():
        order = np.lexsort((is_last, aggregate))
        variable = variable[order]
        leaves = leaves[order]
        meets = np.where(is_last, len(rest.sizes) + 1, meets)[order]
    left, right, owner, tops = pairing_kernels.pair_off(offsets(counts), meets)
    domain = pairing_kernels.propagate(leaves, left, right, lambda pair, a, b: tables.join(a, b, owner[pair]))
    if tables.refusal:
        return tables.refusal
    nodes = np.concatenate([variable, len(rest.sizes) + np.arange(len(left)), [-1]])
    (joins,) = per_kind(lambda _, a, b: (tables.joins[a, b],), 1, domain[left], domain[right])
    finishes = tables.finish(rest.sizes[aggregation.variable], np.append(domain, -1)[tops].reshape(-1, 2))
    if tables.refusal:
        return tables.refusal
    inner = nodes[len(variable) : -1]
    triples = np.column_stack([nodes[left], nodes[right], inner]).ravel()
    results = np.where(aggregation.state < 0, aggregation.variable, -1)
    members = np.concatenate([triples, np.column_stack([nodes[tops].reshape(-1, 2), results]).ravel()])
    sizes = np.append(rest.sizes, aggregation.domains.lengths[domain[len(variable) :]])
    scopes = Scopes(np.arange(0, len(members) + 1, 3), members).where((members >= 0) & (sizes[members] > 1))
    factors = Views.dense(sizes, scopes, np.append(joins, finishes)).holding(tables.values())
    factors = factors.given(np.full(len(sizes), -1))  # a noisy table may read one variable on two chains
    trees = Trees(
        factors, np.append(inner, aggregation.variable), np.append(owner, np.arange(len(aggregation)))
    )
    if rank is None:
        return trees
    pairs = np.vstack([np.column_stack([left, right]), tops.reshape(-1, 2)])
    is_wide = (counts > MAX_UNGUIDED_INPUTS)[trees.aggregate]
    return replace(trees, lined_up=LinedUp.of(rank, meets, nodes, pairs, is_wide))


def _outsized(states: Ints, aggregate: Ints, aggregates: int) -> Bools:
    """Mark each input that has many `states`, if no other input of its aggregate has."""
    is_large = states > MANY_STATES
    return is_large & (np.bincount(aggregate[is_large], minlength=aggregates) == 1)[aggregate]


def _observed(given: Aggregates, domains: Domains, domain: Ints, seen: Bools, states: Ints) -> Ints:
    """Return for each aggregate a domain of one state: the combination of its inputs that are `seen`."""
    constants = np.empty(len(given.variable), np.int64)
    for number, combiner in enumerate(given.combiners):
        ours = np.flatnonzero(given.combiner == number)
        rows = np.flatnonzero(seen & (given.combiner[given.aggregate] == number))
        if not len(rows):
            constants[ours] = domains.number(number, combiner.clip(combiner.start[None]))
            continue
        running = np.tile(combiner.start, (len(ours), 1))
        for each in distinct(domain[rows]):
            alike = rows[domain[rows] == each]
            leaves = domains.known[each][1][states[given.input[alike]]]
            combiner.operation.at(running, np.searchsorted(ours, given.aggregate[alike]), leaves)
        running = combiner.clip(running)
        kind, first = factorize_rows(*running.T)
        constants[ours] = np.array([domains.number(number, running[[row]]) for row in first], np.int64)[kind]
    return constants


def _line_up(variable: Ints, hub: Ints, aggregate: Ints, rest: Views, kept: Ints) -> tuple[Ints, Ints, Ints]:
    """Sort each aggregate's inputs so that those that elimination brings together are neighbours.

    For that, the network is ordered with an edge from each input to its aggregate, the `hub`. The result is
    as in `pairings.meetings`, and then the rank of each variable in the order.
    """
    scopes = Scopes(np.arange(0, 2 * len(hub) + 1, 2), np.column_stack([variable, hub]).ravel()) + rest.scopes
    seconds = cost.LINE_UP + 3 * cost.VARIABLE * len(rest.sizes)
    order = best_order(rest.sizes, scopes, marks(len(rest.sizes), kept), max_search=seconds).variables
    rank = np.empty(len(rest.sizes), np.int64)
    rank[np.append(order, np.flatnonzero(~marks(len(rank), order)))] = np.arange(len(rank))
    # Sorting by rank lines up the trees of aggregates that share their inputs.
    first = np.argsort(rank[variable], kind="stable")
    position = np.minimum(rank[variable], rank[hub])
    walk, meets = pairing_kernels.meetings(scopes, rank, aggregate[first], position[first])
    return first[walk], meets, rank


class _Tables:
    """The distinct tables of the trees. Each is computed once, however many trees use it."""

    def __init__(self, aggregation: Aggregation, budget: Budget) -> None:
        self._aggregation, self._domains, self._budget = aggregation, aggregation.domains, budget
        self.joins: dict[tuple[int, int], int] = {}
        """Where the table that combines two domains starts."""
        self.refusal: TooWide | None = None
        self._tables: list[tuple[NDArray[Any], int]] = []
        self._cells = 0

    def join(self, one: int, other: int, aggregate: int) -> int:
        """Make the table that combines two nodes, and return the domain of the result."""
        (number, first), (_, second) = self._domains.known[one], self._domains.known[other]
        pairs = float(len(first)) * len(second)
        if not self._fits(pairs * max(first.shape[1], len(first), len(second)) / 2, aggregate):
            return one
        running = self._domains.combiners[number].combine(first, second)
        outcomes, examples = factorize_rows(*running.T)
        order = np.lexsort(running[examples].T[::-1])
        if not self._fits(pairs * len(examples), aggregate):
            return one
        self.joins[one, other] = self._table(np.argsort(order)[outcomes], len(examples))
        return self._domains.number(number, running[examples[order]])

    def finish(self, sizes: Ints, tops: Ints) -> Ints:
        """Return where each aggregate's table over its last nodes starts. `tops` has their domains."""
        aggregation, known = self._aggregation, self._domains.known

        def table(row: int, inputs: int, constant: int, size: int, state: int, *domains: int) -> tuple[int]:
            number, running = known[constant]
            combiner, parts = (
                self._domains.combiners[number],
                [known[domain][1] for domain in domains if domain >= 0],
            )
            results = size if state < 0 else 1
            if not self._fits(
                np.prod([float(len(part)) for part in parts]) * max(results, running.shape[1]), row
            ):
                return (0,)
            for part in parts:
                running = combiner.combine(running, part)
            outcomes = combiner.finish(running, inputs)
            if state >= 0:
                outcomes = 1.0 * (outcomes == state)[:, None] if outcomes.ndim == 1 else outcomes[:, [state]]
            return (self._table(outcomes, results),)

        medians = np.array([combiner.function == "median" for combiner in self._domains.combiners])[
            aggregation.combiner
        ]
        inputs = np.where(medians, aggregation.inputs, np.minimum(aggregation.inputs, 1))
        return per_kind(table, 1, inputs, aggregation.constant, sizes, aggregation.state, *tops.T)[0]

    def values(self) -> Floats:
        values, start = np.zeros(self._cells), 0
        for outcomes, states in self._tables:
            if outcomes.ndim == 1:
                values[start + np.arange(len(outcomes)) * states + outcomes] = 1.0
            else:
                values[start : start + outcomes.size] = outcomes.ravel()
            start += len(outcomes) * states
        return values

    def _table(self, outcomes: Ints | Floats, states: int) -> int:
        """Reserve a table, given each row's outcome or distribution, and return where it will start."""
        self._tables.append((outcomes, states))
        self._cells += len(outcomes) * states
        return self._cells - len(outcomes) * states

    def _fits(self, cells: float, aggregate: int) -> bool:
        total = self._cells + cells
        needed = Cost(total * cost.CELL, 8 * COPIES * total, cells, len(self._aggregation.input))
        if not self.refusal and self._budget.exceeded(needed):
            self.refusal = TooWide(needed, self._aggregation.variable[[aggregate]], at_least=True)
        return not self.refusal


def per_kind(compute: Callable[..., tuple[int, ...]], results: int, *columns: Ints) -> Ints:
    """Call `compute(row, *values)` once per distinct row of `columns`. Return each result for every row."""
    if not len(columns[0]):
        return np.tile(NO_INTS, (results, 1))
    kind, first = factorize_rows(*columns)
    found = [compute(row, *(int(column[row]) for column in columns)) for row in first.tolist()]
    return np.ascontiguousarray(np.array(found, np.int64)[kind].T)
