"""A problem laid out for sparse tables: a tree, and what each sweep does at each of its nodes.

A factor is either a *family*, which gives the distribution of a variable, or a likelihood. The sweeps weigh
worlds by the families alone, so the rows that they keep serve any likelihoods.

Some cells are needed although they weigh next to nothing: a zero whose derivative is wanted, and the rare
event that stands for an expected number. A family with such cells gets a *switch*, which chooses between them
and its other cells. While it is on they weigh about one, and at most one switch of each kind is on in a
world.
"""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, components, inverse, marks, offsets, owners
from prmkb.graph.factors import Scopes, Views, logs_of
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


@dataclass(frozen=True, eq=False)
class Families:
    """The families of a problem."""

    factor: Ints
    views: Views
    """Each with its child as the last axis."""
    cells: Ints
    family_of_cell: Ints

    @staticmethod
    def of(problem: Problem) -> "Families":
        scopes = problem.factors.scopes
        factor = scopes.owner[scopes.variable == problem.child[scopes.owner]]
        views = problem.factors.take(factor)
        own = views.scopes
        order = np.lexsort((own.variable == problem.child[factor][own.owner], own.owner))
        views = replace(views, scopes=own.renamed(own.variable[order]), strides=views.strides[order])
        return Families(factor, views, views.cells(), owners(views.scopes.cells(views.sizes)))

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


@dataclass(frozen=True, eq=False)
class Sweep:
    """The arguments of `Sweeper.sweep`."""

    is_up: bool
    families: Reader
    links: Reader
    site: Ints


@dataclass(frozen=True, eq=False)
class Layout:
    """All that does not depend on the floor, nor on the likelihoods."""

    tree: Tree
    sweeps: list[Sweep]
    probs: Floats
    """The cells as the sweeps weigh them: while their switches are off, and then while they are on."""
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
    if problem.mesh and (lined_up := problem.mesh.lined_up):
        own = lined_up.order[marks(len(lined_up.order), order)[lined_up.order]]
        layouts.append(_along(problem, families, own, lined_up.firsts, values))
    return min(filter(None, layouts), key=lambda layout: len(layout.sweeps), default=None)


def _along(
    problem: Problem, families: Families, order: Ints, gathering: Ints, values: Floats
) -> Layout | None:
    """Lay out a problem along an order, in which some buckets are `gathering` as in `tree_kernels.grow`."""
    factors, outputs, known = problem.factors, problem.outputs, len(problem.factors.sizes)
    mesh = problem.mesh or Mesh.none()
    probs, kind = _switched(problem, families, values)

    # Each switch is a new variable with a leaf of its own. So is one with one state, for each constant.
    switched, constants = np.flatnonzero(kind), np.flatnonzero(factors.scopes.lengths == 0)
    added = known + np.arange(len(switched) + len(constants))
    switches, dummies = added[: len(switched)], added[len(switched) :]
    sizes = np.concatenate([factors.sizes, np.full(len(switched), 2), np.ones(len(constants), np.int64)])
    views = _with_switches(families.views, sizes, Scopes.of(len(kind), switched, switches), len(values))
    order = np.append(added, order)
    rank = np.full(len(sizes), -1)
    rank[order] = np.arange(len(order))
    is_site = marks(len(sizes), mesh.sites)
    every = scopes_of(problem) + views.scopes.take(switched)
    every = every.select(every.lengths > 0)
    gathers = marks(len(sizes), gathering)[order]
    tree = tree_kernels.grow(order, every.bounds, rank[every.variable], sizes[order], is_site[order], gathers)
    if tree is None:
        return None
    nodes = len(tree.left)
    position, bucket = (
        np.pad(each, (0, len(sizes) + 1 - len(each))) for each in (tree.position, tree.bucket)
    )

    def node_of(scopes: Scopes) -> Ints:
        """Return the bucket of the variable of each scope that goes first."""
        return (
            bucket[order[np.minimum.reduceat(rank[scopes.variable], scopes.bounds[:-1])]]
            if len(scopes)
            else rank[:0]
        )

    home = bucket[:-1].copy()
    home[families.child] = family_node = node_of(views.scopes)

    def place_of(scopes: Scopes) -> Ints:
        """Return where to read some scopes. A single variable is read where it gets its state."""
        return np.where(scopes.lengths == 1, home[scopes.variable[scopes.bounds[:-1]]], node_of(scopes))

    read = factors.scopes.followed_by(Scopes.of(len(factors), constants, dummies))
    factor_node, output_node, link_node = place_of(read), place_of(outputs.scopes), node_of(mesh.scopes)
    factor_node[families.factor] = family_node

    # The sites of one mesh get their states together. A last unit stands for all that is only read.
    is_inner = mesh.tail != SOURCE
    unit, end = components(len(sizes), mesh.tail[is_inner], mesh.head[is_inner]), len(sizes)
    parents = views.scopes.where(views.scopes.variable != families.child[views.scopes.owner])
    uses = Scopes.joined([parents, mesh.conditions, read, outputs.scopes])
    use_node = np.concatenate([family_node, link_node, factor_node, output_node])[uses.owner]
    user = np.concatenate([families.child, unit[mesh.head], np.full(len(read) + len(outputs), end)])[
        uses.owner
    ]
    by_unit = np.argsort(unit[uses.variable], kind="stable")
    opens = offsets(np.bincount(unit[uses.variable], minlength=end + 1))
    sweep, ready = tree_kernels.schedule(
        tree.first,
        home,
        unit,
        np.append(is_site, False),
        opens,
        uses.variable[by_unit],
        use_node[by_unit],
        user[by_unit],
    )
    if len(ready) <= end or sweep.max() > MAX_SWEEPS:
        return None

    def reader(some: Views, node: Ints) -> Reader:
        some = some.take(np.argsort(node, kind="stable"))
        variable = some.scopes.variable
        bounds = offsets(np.bincount(node, minlength=nodes))
        size = np.append(sizes, 1)[variable]  # SOURCE is the last entry, here and in `position`
        return Reader(bounds, some.starts, some.scopes.bounds, position[variable], size, some.strides)

    links, parents_first = _link_views(mesh, sizes), np.argsort(inverse(ready)[families.child])
    sweeps = []
    for number in range(sweep.max() + 1):
        is_up = number % 2 == 1
        settled = number + 1 if is_up else number
        born = parents_first[sweep[families.child[parents_first]] == number]
        followed = np.flatnonzero(sweep[unit[mesh.head]] == number + 1)
        sites, site = mesh.sites[sweep[unit[mesh.sites]] == settled], np.zeros(nodes, np.int64)
        site[bucket[sites]] = position[sites]
        sweeps.append(
            Sweep(
                is_up,
                reader(views.take(born), family_node[born]),
                reader(links.take(followed), link_node[followed]),
                site,
            )
        )

    roots = np.flatnonzero(~marks(nodes + 1, tree.left, tree.right)[:-1])
    component = roots.searchsorted(np.arange(nodes))
    switch_kind, switch_position = np.zeros((2, nodes), np.int64)
    switch_kind[bucket[switches]], switch_position[bucket[switches]] = kind[switched], position[switches]
    used = order[len(added) :]
    leverage, neglected = _allowances(
        problem, families, values, probs, kind, component[family_node], len(roots)
    )
    return Layout(
        tree=tree,
        sweeps=sweeps,
        probs=probs,
        switch_kind=switch_kind,
        switch_position=switch_position,
        roots=roots,
        component=component,
        factors=reader(factors, factor_node),
        is_wanted=problem.is_wanted[np.argsort(factor_node, kind="stable")],
        outputs=reader(outputs, output_node),
        variables=reader(Views.dense(sizes, Scopes.singletons(used), used), home[used]),
        factor_component=component[factor_node],
        output_component=component[output_node],
        leverage=leverage,
        neglected=neglected,
    )


def _switched(problem: Problem, families: Families, values: Floats) -> tuple[Floats, Ints]:
    """Return `Layout.probs`, and the kind of each family's switch, which is zero if it has none."""
    logs = logs_of(values)
    probs = np.where(logs > -np.inf, np.exp(logs).clip(min=LEAST_PROB), 0.0)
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
