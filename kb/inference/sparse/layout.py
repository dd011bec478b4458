"""A problem laid out for sparse tables: a tree, and what each sweep does at each of its nodes.

A factor is either a *family*, which gives the distribution of a variable, or a likelihood. The sweeps weigh
worlds by the families, and by the *findings*: the likelihoods on one variable that are the same in every run.
So the rows that they keep serve any values of the other likelihoods.

Some cells are needed although they weigh next to nothing: a zero whose derivative is wanted, and the rare
event that stands for an expected number. A family with such cells gets a *switch*, which chooses between them
and its other cells. While it is on they weigh about one, and at most one switch of each kind is on in a
world.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    NO_INTS,
    Bools,
    Floats,
    Ints,
    components,
    distinct,
    inverse,
    marks,
    offsets,
    owners,
)
from prmkb.base.frozen import frozen
from prmkb.base.graph_kernels import reachable
from prmkb.graph.factors import Factors, Scopes, Views, logs_of, rescaled
from prmkb.inference.factorising.meshes import SOURCE, Mesh
from prmkb.inference.problem import Problem
from prmkb.inference.sparse import tree_kernels
from prmkb.inference.sparse.table_kernels import Reader
from prmkb.inference.sparse.tree_kernels import Tree

WANTED_ZERO, RARE_EVENT = 1, 2
"""The kinds of switch."""
RARE = 1e-25
LEAST_PROB = 1e-300
MAX_EXCESS = 1e-9
"""A row of a family may add up to so much more than one."""
MAX_SWEEPS = 200
MOST_ABOVE = 0.75
"""If a larger share of the sites is above the findings, the others are not worth sweeps of their own."""
_NOBODY = -1
"""The user of a scope that is only read."""


@frozen(eq=False)
class Families:
    """The families of a problem, and its findings."""

    factor: Ints
    views: Views
    """Each with its child as the last axis."""
    cells: Ints
    family_of_cell: Ints
    findings: Ints

    @staticmethod
    def of(problem: Problem) -> "Families":
        scopes = problem.factors.scopes
        factor = scopes.owner[scopes.variable == problem.child[scopes.owner]]
        views = problem.factors.take(factor)
        own = views.scopes
        order = np.lexsort((own.variable == problem.child[factor][own.owner], own.owner))
        views = replace(views, scopes=own.renamed(own.variable[order]), strides=views.strides[order])
        is_fixed = ~(marks(len(scopes), factor) | problem.is_varying | problem.is_wanted)
        findings = np.flatnonzero(is_fixed & (scopes.lengths == 1))
        return Families(factor, views, views.cells(), owners(views.scopes.cells(views.sizes)), findings)

    @property
    def child(self) -> Ints:
        return self.views.scopes.variable[self.views.scopes.bounds[1:] - 1]

    def are_distributions(self, values: Floats) -> bool:
        """Say whether no row adds up to more than one."""
        states = self.views.sizes[self.child]
        rows = offsets(states.repeat(self.views.scopes.cells(self.views.sizes) // states))[:-1]
        sums = np.add.reduceat(values[self.cells].clip(min=0), rows) if len(rows) else np.zeros(0)
        return bool((sums <= 1 + MAX_EXCESS).all())

    def are_functions(self, values: Floats) -> Bools:
        """Mark the families that have only zeros and ones."""
        probs = values[self.cells]
        return ~marks(len(self.factor), self.family_of_cell[(probs != 0) & (probs != 1)])


@frozen(eq=False)
class Sweep:
    """The arguments of `Sweeper.sweep`."""

    is_up: bool
    families: Reader
    links: Reader
    site: Ints


@frozen(eq=False)
class Layout:
    """All that does not depend on the floor, nor on the likelihoods that vary."""

    tree: Tree
    sweeps: list[Sweep]
    probs: Floats
    """The cells as the sweeps weigh them: while their switches are off, then while they are on, and last
    those of the findings."""
    switch_kind: Ints
    switch_position: Ints
    """For each node."""
    roots: Ints
    component: Ints
    """The connected components are numbered by their roots. This has that of each node."""
    factors: Reader
    is_wanted: Bools
    """In the order of `factors`."""
    outputs: Reader
    variables: Reader
    factor_component: Ints
    output_component: Ints
    leverage: Floats
    """For each component, how many times the skipped weight a derivative or an expected number may lack."""
    neglected: Floats
    """For each component, a bound on the weight of the worlds with two rare events."""


def scopes_of(problem: Problem) -> Scopes:
    """Return the sets of variables that some node must have together."""
    scopes = problem.factors.scopes + problem.outputs.scopes
    return scopes + problem.mesh.scopes + Scopes.singletons(problem.mesh.sites) if problem.mesh else scopes


def lay_out(problem: Problem, families: Families, order: Ints, values: Floats) -> Layout | None:
    """Lay out a problem for some values of its families. Return None if it is too tangled.

    In most orders each level of a wide aggregate's tree takes two more sweeps. So the order that those trees
    were shaped for is tried too.
    """
    layouts = [_along(problem, families, order, NO_INTS, values)]
    if problem.mesh and (lined_up := problem.lined_up):
        own = lined_up.order[marks(len(lined_up.order), order)[lined_up.order]]
        layouts.append(_along(problem, families, own, lined_up.firsts, values))
    return min(filter(None, layouts), key=lambda layout: len(layout.sweeps), default=None)


def _along(
    problem: Problem, families: Families, order: Ints, gathering: Ints, values: Floats
) -> Layout | None:
    """Lay out a problem along an order, in which some buckets are `gathering` as in `tree_kernels.grow`."""
    factors, mesh = problem.factors, problem.mesh or Mesh.none()
    probs, kind = _switched(problem, families, values)
    findings = _scaled_findings(problem, families, values)

    # Each switch is a new variable with a leaf of its own. So is one with one state, for each constant.
    switched, constants = np.flatnonzero(kind), np.flatnonzero(factors.scopes.lengths == 0)
    added = len(factors.sizes) + np.arange(len(switched) + len(constants))
    switches, dummies = added[: len(switched)], added[len(switched) :]
    sizes = np.concatenate([factors.sizes, np.full(len(switched), 2), np.ones(len(constants), np.int64)])
    views = _with_switches(families.views, sizes, Scopes.of(len(kind), switched, switches), len(values))
    scopes = scopes_of(problem) + views.scopes.take(switched)
    if not (nodes := _Nodes.of(np.append(added, order), gathering, sizes, scopes, mesh.sites)):
        return None

    family_node, link_node = nodes.first_bucket(views.scopes), nodes.first_bucket(mesh.scopes)
    nodes.home[families.child] = family_node
    read = factors.scopes.followed_by(Scopes.of(len(factors), constants, dummies))
    factor_node, output_node = nodes.where_read(read), nodes.where_read(problem.outputs.scopes)
    factor_node[families.factor] = family_node

    parents = views.scopes.where(views.scopes.variable != families.child[views.scopes.owner])
    only_read = np.full(len(read) + len(problem.outputs), _NOBODY)
    uses = _Uses(
        Scopes.joined([parents, mesh.conditions, read, problem.outputs.scopes]),
        node=np.concatenate([family_node, link_node, factor_node, output_node]),
        user=np.concatenate([families.child, mesh.head, only_read]),
    )
    if not (timing := _timing(nodes, mesh, uses, seen=findings.scopes.variable)):
        return None

    # A finding is weighed like a family whose child has one state, once its variable has a state.
    seen = findings.scopes.variable
    as_families = Views(
        sizes,
        findings.scopes.followed_by(Scopes.singletons(np.full(len(seen), SOURCE))),
        len(probs) + findings.starts,
        np.tile([1, 0], len(seen)),
    )
    parents_first = np.argsort(timing.turn[families.child])
    weighed = views.take(parents_first).beside(as_families)
    subject = np.append(families.child[parents_first], seen)
    links = _link_views(mesh, sizes)
    sweeps = []
    for number in range(timing.last + 1):
        is_up = number % 2 == 1
        born = np.flatnonzero(timing.sweep[subject] == number)
        followed = np.flatnonzero(timing.sweep[mesh.head] == number + 1)
        sites = mesh.sites[timing.sweep[mesh.sites] == (number + 1 if is_up else number)]
        site = np.zeros(nodes.count, np.int64)
        site[nodes.bucket[sites]] = nodes.position[sites]
        sweeps.append(
            Sweep(
                is_up,
                nodes.reader(weighed.take(born), nodes.home[subject[born]]),
                nodes.reader(links.take(followed), link_node[followed]),
                site,
            )
        )

    roots = np.flatnonzero(~marks(nodes.count + 1, nodes.tree.left, nodes.tree.right)[:-1])
    component = roots.searchsorted(np.arange(nodes.count))
    switch_kind, switch_position = np.zeros((2, nodes.count), np.int64)
    switch_kind[nodes.bucket[switches]] = kind[switched]
    switch_position[nodes.bucket[switches]] = nodes.position[switches]
    leverage, neglected = _allowances(
        problem, families, values, probs, kind, component[family_node], len(roots)
    )
    return Layout(
        tree=nodes.tree,
        sweeps=sweeps,
        probs=np.append(probs, findings.values),
        switch_kind=switch_kind,
        switch_position=switch_position,
        roots=roots,
        component=component,
        factors=nodes.reader(factors, factor_node),
        is_wanted=problem.is_wanted[np.argsort(factor_node, kind="stable")],
        outputs=nodes.reader(problem.outputs, output_node),
        variables=nodes.reader(Views.dense(sizes, Scopes.singletons(order), order), nodes.home[order]),
        factor_component=component[factor_node],
        output_component=component[output_node],
        leverage=leverage,
        neglected=neglected,
    )


@frozen(eq=False)
class _Nodes:
    """The tree of an order, and where each variable is in it. The arrays have a last entry for SOURCE."""

    tree: Tree
    order: Ints
    rank: Ints
    sizes: Ints
    position: Ints
    """The variable's first bit among the states of a term."""
    bucket: Ints
    home: Ints
    """The node at which the variable gets its state: that of its family, or else its bucket."""

    @staticmethod
    def of(order: Ints, gathering: Ints, sizes: Ints, scopes: Scopes, sites: Ints) -> "_Nodes | None":
        rank = np.full(len(sizes) + 1, -1)
        rank[order] = np.arange(len(order))
        scopes = scopes.select(scopes.lengths > 0)
        is_site, gathers = marks(len(sizes), sites)[order], marks(len(sizes), gathering)[order]
        tree = tree_kernels.grow(order, scopes.bounds, rank[scopes.variable], sizes[order], is_site, gathers)
        if tree is None:
            return None
        position, bucket = (np.pad(each, (0, len(rank) - len(each))) for each in (tree.position, tree.bucket))
        return _Nodes(tree, order, rank, np.append(sizes, 1), position, bucket, home=bucket.copy())

    @property
    def count(self) -> int:
        return len(self.tree.left)

    def first_bucket(self, scopes: Scopes) -> Ints:
        """Return the bucket of the variable of each scope that goes first."""
        if not len(scopes):
            return NO_INTS
        return self.bucket[self.order[np.minimum.reduceat(self.rank[scopes.variable], scopes.bounds[:-1])]]

    def where_read(self, scopes: Scopes) -> Ints:
        """Return the node at which to read each scope. A single variable is read at its home."""
        first = scopes.variable[scopes.bounds[:-1]]
        return np.where(scopes.lengths == 1, self.home[first], self.first_bucket(scopes))

    def reader(self, views: Views, node: Ints) -> Reader:
        """Return a reader of some views, each at its node."""
        views = views.take(np.argsort(node, kind="stable"))
        opens, axes = offsets(np.bincount(node, minlength=self.count)), views.scopes.variable
        return Reader(
            opens, views.starts, views.scopes.bounds, self.position[axes], self.sizes[axes], views.strides
        )


@frozen(eq=False)
class _Uses:
    """The states of each scope are needed at a node, to give a state to its `user`."""

    scopes: Scopes
    node: Ints
    user: Ints


@frozen(eq=False)
class _Timing:
    """For each variable, the sweep in which it gets its state, and a turn that comes after its parents'."""

    sweep: Ints
    turn: Ints
    last: int


def _timing(nodes: _Nodes, mesh: Mesh, uses: _Uses, seen: Ints) -> _Timing | None:
    """Schedule the sweeps, or return None if there would be too many.

    A mesh that is not above a `seen` variable, such as the copy after an action, waits until the findings
    have been weighed all over the tree. It then splits only the worlds that explain them.
    """
    # The sites of one mesh are one unit. The last unit is _NOBODY.
    is_inner, count = mesh.tail != SOURCE, len(nodes.home)
    unit = components(count, mesh.tail[is_inner], mesh.head[is_inner])
    needed, node, user = uses.scopes.variable, uses.node[uses.scopes.owner], uses.user[uses.scopes.owner]
    by_needed = np.argsort(unit[needed], kind="stable")
    schedule = partial(
        tree_kernels.schedule,
        nodes.tree.first,
        nodes.home,
        unit,
        marks(count, mesh.sites),
        offsets(np.bincount(unit[needed], minlength=count)),
        needed[by_needed],
        node[by_needed],
        unit[user[by_needed]],
    )
    sweep, ready = schedule(np.zeros(count, np.int64))
    if len(seen) and len(distinct(unit[mesh.sites])) > 1:
        parents = unit[needed[np.argsort(unit[user], kind="stable")]]
        opens = offsets(np.bincount(unit[user], minlength=count))
        is_above = reachable(marks(count, unit[seen]), opens, parents)
        if is_above[unit[mesh.sites]].mean() < MOST_ABOVE:
            waits = marks(count, unit[uses.user]) & ~is_above
            next_down = (sweep[unit[seen]].max() | 1) + 1
            sweep, ready = schedule(np.where(waits, next_down, 0))
    if len(ready) < count or sweep.max() > MAX_SWEEPS:
        return None
    return _Timing(sweep[unit], inverse(ready)[unit], int(sweep.max()))


def _scaled_findings(problem: Problem, families: Families, values: Floats) -> Factors:
    """Return the findings that the sweeps weigh, each divided by its largest cell."""
    views = problem.factors.take(families.findings)
    cells = views.scopes.cells(views.sizes)
    logs = rescaled(logs_of(values[views.cells()]), cells)[0] if len(views) else NO_FLOATS
    return Views.dense(views.sizes, views.scopes).holding(_weights(logs))


def _weights(logs: Floats) -> Floats:
    """Return exp(logs), rounded up where it would underflow."""
    return np.where(logs > -np.inf, np.exp(logs).clip(min=LEAST_PROB), 0.0)


def _switched(problem: Problem, families: Families, values: Floats) -> tuple[Floats, Ints]:
    """Return `Layout.probs`, and the kind of each family's switch, which is zero if it has none."""
    probs = _weights(logs_of(values))
    own, family = probs[families.cells], families.family_of_cell
    is_wanted = problem.is_wanted[families.factor][family]
    is_zero = is_wanted & (own == 0)
    is_rare = ~is_wanted & (own > 0) & (own < RARE) & bool(problem.anchors.any())
    kind = np.zeros(len(families.factor), np.int64)
    kind[family[is_zero]], kind[family[is_rare]] = WANTED_ZERO, RARE_EVENT
    is_switched = marks(len(values), families.cells[is_zero | is_rare])
    states = families.views.sizes[families.child[kind > 0]].max(initial=1)
    return np.append(np.where(is_switched, 0.0, probs), is_switched / states), kind


def _with_switches(families: Views, sizes: Ints, switches: Scopes, stride: int) -> Views:
    """Give some families a switch as their first axis."""
    strides = switches.renamed(np.full(len(switches.variable), stride))
    strides = strides.followed_by(families.scopes.renamed(families.strides))
    return Views(sizes, switches.followed_by(families.scopes), families.starts, strides.variable)


def _link_views(mesh: Mesh, sizes: Ints) -> Views:
    """Return a view for each link over its conditions, tail and head, whose cell is zero if it is open."""
    ends = Scopes.singletons(mesh.tail).followed_by(Scopes.singletons(mesh.head))
    strides = mesh.conditions.renamed(np.ones_like(mesh.conditions.variable))
    strides = strides.followed_by(ends.renamed(np.zeros_like(ends.variable)))
    return Views(sizes, mesh.conditions.followed_by(ends), -mesh.conditions.lengths, strides.variable)


def _allowances(
    problem: Problem, families: Families, values: Floats, probs: Floats, kind: Ints, home: Ints, count: int
) -> tuple[Floats, Floats]:
    """Return `Layout.leverage` and `Layout.neglected`. `home` is the component of each family.

    A derivative by a cell is the weight of the cell's worlds, divided by what the sweeps took it to weigh.
    """
    family = families.family_of_cell
    weighed = probs.reshape(2, -1).sum(axis=0)[families.cells]
    is_wanted = problem.is_wanted[families.factor][family]
    is_rare = (kind[family] == RARE_EVENT) & (probs[len(values) + families.cells] > 0)
    by_wanted, by_rare = np.ones((2, count))
    np.maximum.at(by_wanted, home[family[is_wanted]], 1 / weighed[is_wanted])
    np.maximum.at(by_rare, home[family[is_rare]], 1 / weighed[is_rare])
    rare = np.bincount(home[family[is_rare]], values[families.cells[is_rare]].clip(min=LEAST_PROB), count)
    events = np.bincount(home[kind == RARE_EVENT], minlength=count)
    return by_wanted * by_rare, np.where(events > 1, rare**2, 0.0)
