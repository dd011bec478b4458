"""Finding the individuals of a component: parts that are built alike, and that the rest reads only by
counting.

An individual is an instance, or a few that belong together. It may remember its own past, and read the *hub*,
which is all else. The hub reads individuals only through aggregates.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Ints,
    among,
    components,
    distinct,
    factorize,
    factorize_records,
    factorize_rows,
    marks,
    offsets,
    pack_pairs,
    places_in_runs,
    unpack_pairs,
)
from prmkb.base.frozen import frozen
from prmkb.temporal.template import Template

HUB = -1
"""In place of an individual or a cohort, for a variable of the hub."""
MAX_VARIABLES = 200
"""The most that one individual may have."""


def neighbours(template: Template) -> Ints:
    """Return for each variable how many other instances its own reads, or is read by."""
    instance, first = factorize(template.network.variables.instance)
    one, other = instance[template.network.arcs.child], instance[template.network.arcs.parent]
    pairs = distinct(pack_pairs(np.minimum(one, other), np.maximum(one, other))[one != other])
    return np.bincount(np.concatenate(unpack_pairs(pairs)), minlength=len(first))[instance]


@frozen(eq=False)
class Individuals:
    """A component's template, divided into the hub and the individuals."""

    template: Template
    """The hub, and one example of each cohort."""
    owner: Ints
    """For each variable of the whole template, its individual, or HUB."""
    place: Ints
    """For each of them, the place in `template` of itself or of its like in the example."""
    cohort: Ints
    """The cohort of each individual. Those of one cohort have the same tables, links and life."""
    variable: Ints
    """The number of each one's first variable."""

    def __len__(self) -> int:
        return len(self.cohort)

    @property
    def cohort_of_place(self) -> Ints:
        """The cohort of each variable of `template`, or HUB."""
        cohorts = np.empty(len(self.template), np.int64)
        cohorts[self.place] = np.append(self.cohort, HUB)[self.owner]
        return cohorts

    @staticmethod
    def of(template: Template) -> "Individuals | None":
        """Find the individuals in the template of one component. Return None if no two are alike, or if an
        aggregate reads them in a way that histograms cannot answer."""
        network, arcs = template.network, template.network.arcs
        owner = _owners(template)
        if (count := int(owner.max()) + 1) < 2:
            return None
        inside = np.flatnonzero(owner >= 0)
        order = inside[np.argsort(owner[inside], kind="stable")]
        bounds = offsets(np.bincount(owner[inside]))
        # An individual's variable is known by its position there, and the hub's by a number of its own.
        local = -1 - np.arange(len(network))
        local[order] = places_in_runs(owner[order])
        own = network.table, template.first_table, template.first_step, template.last_step
        tables, _ = factorize_records(bounds, *(column[order] for column in own))
        home = np.maximum(owner[arcs.child], owner[arcs.parent])
        rows = np.flatnonzero(home >= 0)
        rows = rows[
            np.lexsort((local[arcs.parent[rows]], arcs.chain[rows], local[arcs.child[rows]], home[rows]))
        ]
        links = local[arcs.child[rows]], arcs.chain[rows], local[arcs.parent[rows]], arcs.conversion[rows]
        wiring, _ = factorize_records(offsets(np.bincount(home[rows], minlength=count)), *links)
        cohort, examples = factorize_rows(tables, wiring)
        if len(examples) == count or not _can_count(template, owner):
            return None
        kept = np.append(marks(count, examples), True)[owner]
        like = np.arange(len(network))
        like[inside] = order[bounds[examples[cohort[owner[inside]]]] + local[inside]]
        reduced = replace(template, network=replace(network, arcs=arcs[kept[arcs.parent]])).subset(kept)
        return Individuals(
            reduced, owner, (kept.cumsum() - 1)[like], cohort, network.variables.variable[order[bounds[:-1]]]
        )


def _is_aggregate(template: Template, chains: Ints) -> Bools:
    """Mark the chains that are inputs of an aggregate, and not of a table or a noisy attribute."""
    catalog = template.catalog
    plain = [number for number, function in catalog.functions.items() if not function.noisy]
    return among(catalog.chain_definition[chains], np.array(plain, np.int64))


def _owners(template: Template) -> Ints:
    """Return the individual of each variable, or HUB.

    Instances with more neighbours than the square root of the most are in the hub. Without them the rest
    falls into connected parts. A part is an individual if it has a memory or is counted, and no table of the
    hub reads it.
    """
    network, arcs, degree = template.network, template.network.arcs, neighbours(template)
    hub = degree * degree > degree.max()
    instance, first = factorize(network.variables.instance)
    inner = arcs[~hub[arcs.child] & ~hub[arcs.parent]]
    label = components(len(first), instance[inner.child], instance[inner.parent])[instance]
    outward = arcs[hub[arcs.child] & ~hub[arcs.parent]]
    counted = _is_aggregate(template, outward.chain)
    qualifies = marks(len(first), label[template.interface], label[outward.parent[counted]])
    qualifies &= ~marks(len(first), label[hub], label[outward.parent[~counted]], label[template.stands_in])
    inside = (qualifies & (np.bincount(label, minlength=len(first)) <= MAX_VARIABLES))[label]
    owner = np.full(len(network), HUB)
    owner[inside] = factorize(label[inside])[0]
    return owner


def _can_count(template: Template, owner: Ints) -> bool:
    """Say whether every aggregate over individuals reads only those, and all at the same step."""
    network, arcs = template.network, template.network.arcs
    counts = network.mark(arcs.child[(owner[arcs.child] < 0) & (owner[arcs.parent] >= 0)])
    arcs = arcs[counts[arcs.child] & _is_aggregate(template, arcs.chain)]
    previous = template.catalog.chain_previous[arcs.chain]
    reads_before = network.mark(arcs.child[previous])
    reads_now = network.mark(arcs.child[~previous & ~template.static[arcs.parent]])
    return bool((owner[arcs.parent] != HUB).all() and not (reads_before & reads_now).any())
