"""`fit --structure`: from the written model and the data to the families that are learned."""

import math
from collections.abc import Sequence
from functools import partial
from numbers import Integral

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.inference.budget import Budget
from prmkb.learning.backoff import backed_off
from prmkb.learning.case_table import CaseTable
from prmkb.learning.effects import search as effects
from prmkb.learning.effects.candidates import Candidates
from prmkb.learning.structure import prediction
from prmkb.learning.structure.candidates import MAX_PER_SLOTS, Child, Schema
from prmkb.learning.structure.class_tables import as_parent
from prmkb.learning.structure.climbing import Climber
from prmkb.learning.structure.constraints import Constraints
from prmkb.learning.structure.directions import Directions
from prmkb.learning.structure.observations import Observations
from prmkb.learning.structure.parent_graph import ParentGraph
from prmkb.model.effects import Link
from prmkb.model.learned_arcs import Arc, Family, FixedInput, Parent
from prmkb.model.records import Chain, Model
from prmkb.store.catalog import undecided
from prmkb.store.catalog.undecided import UndecidedArc
from prmkb.store.snapshot import Snapshot

MAX_CLIQUE_CELLS = 10_000_000
"""Arcs are given up until no clique of a class has more cells than this."""


@frozen
class Search:
    """The options of `fit --structure`."""

    targets: Sequence[str] = ()
    forbid: Sequence[str] = ()
    max_parents: int | None = None
    only: Sequence[str] = ()
    seed: int = 0
    require: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.max_parents is not None and not (
            isinstance(self.max_parents, Integral) and self.max_parents >= 0
        ):
            raise PrmkbError(f"--max-parents must be a whole number from 0, and is {self.max_parents!r}")


class Structure:
    """Runs the search, and holds its result. It can give up arcs where they make the model too wide."""

    def __init__(
        self, snapshot: Snapshot, written: Model, tables: Sequence[CaseTable], search: Search, budget: Budget
    ) -> None:
        self._catalog = catalog = snapshot.catalog
        if (catalog.attribute_auxiliary & catalog.attribute_undirected).any():
            hint = "the score needs tables that sum to one: learn the arcs in a model without them."
            raise PrmkbError("--structure does not go with undirected factors", hint=hint)
        if catalog.has_uncertain_links or snapshot.head.has_past:
            hint = "the score follows each slot to one instance: write the arcs, and learn only the tables."
            raise PrmkbError("--structure does not go with links that change or are uncertain", hint=hint)
        self._schema = schema = Schema(written, snapshot)
        self._constraints = constraints = Constraints(schema, snapshot, search.forbid, search.require)
        targets = constraints.children_named(search.targets, "--target")
        children = self._children(search, targets)
        if not children:
            hint = "write one as { ? }."
            if catalog.atom_classes:
                hint += (
                    " An atom's parents are those that its rules name, so leave out --structure for those."
                )
            raise PrmkbError("there is no table that could gain a parent", hint=hint)
        self.searched = {child.node for child in children}
        self._data = data = Observations(snapshot, written, tables, budget)
        most = math.inf if search.max_parents is None else search.max_parents
        self._graph = graph = ParentGraph(schema, data, children, constraints.allows, most, whole=not targets)
        self._effects: dict[int, tuple[Link, tuple[FixedInput, ...]]] = {}
        self._snapshot, self._targets, self._has_cases = snapshot, targets, bool(tables)
        self._versions: dict[int, prediction.Versions] = {}
        numbers = [children.index(target) for target in targets]
        self._refuse_idle(search.targets)
        settled = {self._as_noted(*arc) for arc in constraints.impose(graph)}
        self.noted = [arc for arc in undecided.noted(snapshot.database) if arc not in settled]
        """The written arcs whose direction is still open."""
        self._is_free = not (targets or search.only)
        self._most = most
        climber = Climber(graph, numbers or range(len(children)), search.seed)
        climber.search()
        if targets:
            climber.add_pairs()
        if most > 0:
            others = [
                k
                for k, child in enumerate(children)
                if k not in numbers and not constraints.events.is_future(child.node[0], (), child.node[1])
            ]
            for target in numbers:
                self._predict(target, data, others)
        self.withheld = constraints.withheld(targets or children)
        constraints.refuse_unmet_numbers({children[k].node: fixed for k, (_, fixed) in self._effects.items()})
        self.left_out: list[str] = []
        """The arcs that were given up."""
        self._narrow(min(budget.max_table, MAX_CLIQUE_CELLS))

    def _children(self, search: Search, targets: list[Child]) -> list[Child]:
        """Return the attributes whose parents may change."""
        children, required = self._schema.children(), self._constraints.required_children
        if search.only:
            named = {child.node: child for child in self._constraints.children_named(search.only, "--only")}
            children = list(({target.node: target for target in targets} | named).values())
            if held := [child for child in required if child not in children]:
                message = f"--require gives {'.'.join(held[0].node)} a parent, and --only holds it fixed"
                raise PrmkbError(message, hint="name it with --only too.")
        if targets:
            classes = {target.node[0] for target in targets}
            children = [child for child in children if child.node[0] in classes or child in required]
        return children

    def _refuse_idle(self, names: Sequence[str]) -> None:
        """Refuse a target of which the data says nothing."""
        graph = self._graph

        def has_data(k: int) -> bool:
            rows = graph.rows[k]
            columns = [*(rows.columns[j] for j in graph.written[k]), graph.own(k)]
            return bool(np.logical_and.reduce([column.codes >= 0 for column in columns]).any())

        for name in names:
            named = self._constraints.children_named([name], "--target")
            if not any(has_data(graph.children.index(child)) for child in named):
                hint = "the search needs cases in which it and its written parents are all known."
                raise PrmkbError(f"the data says nothing of what predicts {name}", hint=hint)

    def _is_stated(self, child: int, parent: int) -> bool:
        """Say whether the user has given the direction of an arc."""
        graph = self._graph
        if parent in graph.written[child]:
            return self._as_noted(child, parent) not in self.noted
        return self._constraints.forbids_reverse(graph.children[child], graph.sources(child, parent))

    def _as_noted(self, child: int, parent: int) -> UndecidedArc:
        chain = str(self._graph.rows[child].parents[parent].chain)
        return UndecidedArc(*self._graph.children[child].node, chain, chain)

    def _predict(self, target: int, data: Observations, others: list[int]) -> None:
        """Give a target's table versions, and the target children among the `others`, where that predicts
        it."""
        graph, child = self._graph, self._graph.children[target]
        if graph.own(target).size < 2 or not graph.rows[target].sizes[graph.written[target]].all():
            return
        slot_chains = [
            slots
            for slots in self._schema.single_chains(child.node[0], MAX_PER_SLOTS)
            if (slots or (data.steps > 1 and not child.attribute.static and not self._catalog.plain_class))
            and self._constraints.allows(child, Parent(slots, "", ""), set())
        ]
        tables = (*child.attribute.definitions, *child.attribute.initially)
        has_versions = any(table.per is not None for table in tables)
        if not has_versions and (versions := prediction.best_versions(graph, target, slot_chains)):
            self._versions[target] = versions
        childless = [k for k in others if not graph.parents[k]]
        loss = prediction.add_children(graph, target, self._versions.get(target), others)
        if not self._has_cases and effects.applies(graph, target):
            self._try_effects(target, loss, childless)

    def _try_effects(self, target: int, table_loss: float, children: list[int]) -> None:
        """If effects predict a target better, give it those in place of its parents and of some
        `children`."""
        graph, child = self._graph, self._graph.children[target]
        barred = set().union(*(self._schema.descendants(each.node) for each in self._targets))
        allowed = partial(self._constraints.allows, child)
        candidates = Candidates(self._schema, self._constraints.events, child, allowed, barred)
        required = self._constraints.required_numbers(child)
        if found := effects.better_effects(
            graph, target, self._data, candidates, required, self._most, table_loss
        ):
            for k in (target, *children):
                graph.assign(k, frozenset())
            self._versions.pop(target, None)
            self._effects[target] = found.link, effects.adopt(graph, target, found)

    def _name(self, child: int) -> str:
        cls, name = self._graph.children[child].node
        return self._catalog.subject(self._catalog.attributes[cls][name])

    def _arcs(self) -> list[tuple[float, int, int]]:
        """Return (gain, child, parent) for each learned arc, the weakest first."""
        graph = self._graph
        return sorted((graph.worth(k, j), k, j) for k, parents in enumerate(graph.parents) for j in parents)

    def _give_up(self, child: int, parent: int) -> None:
        text = self._graph.rows[child].parents[parent].text(self._schema.model.types)
        self.left_out.append(f"{text} -> {self._name(child)}")
        self._graph.toggle(child, parent)

    def _narrow(self, limit: float) -> None:
        """Give up the weakest arcs of a class's largest clique, until its table is within `limit`."""
        graph = self._graph
        for rows in dict.fromkeys(graph.rows):
            ours = {
                k: rows.place[as_parent(child)]
                for k, child in enumerate(graph.children)
                if graph.rows[k] is rows
            }
            sizes = list(map(rows.states_of, rows.parents))
            while clique := _too_wide([[place, *graph.family(k)] for k, place in ours.items()], sizes, limit):
                arcs = [(k, j) for _, k, j in self._arcs() if k in ours and {ours[k], j} & clique]
                if not arcs:
                    break
                self._give_up(*next((arc for arc in arcs if {ours[arc[0]], arc[1]} <= clique), arcs[0]))

    def loosen(self) -> bool:
        """Give up the weakest third of the arcs whose parents have blanks. Return whether there was any."""
        arcs = [(k, j) for _, k, j in self._arcs() if self._graph.rows[k].columns[j].has_blanks]
        arcs = [(k, j) for k, j in arcs if self._graph.rows[k].parents[j].route] or arcs
        for arc in arcs[: len(arcs) // 3 + 1]:
            self._give_up(*arc)
        return bool(arcs)

    def families(self) -> list[Family]:
        """Return a family for each attribute that was searched, even if it has gained nothing."""
        graph, found = self._graph, []
        is_full = any(len(graph.family(k)) >= self._most for k in range(len(graph.children)))
        is_whole = self._is_free and not is_full and not self.left_out
        open_arcs = Directions(graph, self._data, self._is_stated, is_whole).undecided
        for k, child in enumerate(graph.children):
            parents, versions = graph.rows[k].parents, self._versions.get(k)
            arcs = tuple(
                Arc(parents[j], graph.is_unset(k, j), graph.worth(k, j), (k, j) in open_arcs)
                for j in sorted([*graph.required[k], *graph.parents[k]])
            )
            per = Arc(Parent(versions.slots, "", ""), False, versions.gain) if versions else None
            found.append(Family(*child.node, child.classes, arcs, per, *self._effects.get(k, (None, ()))))
        return found

    def estimate(self, family: Family, chains: Sequence[Chain], prior: float | None) -> Floats | None:
        """Return a first table for an attribute with these parents, from the rows in which all are known."""
        graph, types = self._graph, self._schema.model.types
        k = next(k for k, child in enumerate(graph.children) if child.node == (family.cls, family.attribute))
        rows, child = graph.rows[k], graph.children[k]
        learned = dict(zip(family.chains(self._schema.model), family.arcs, strict=True))
        parents = [learned[c].parent if c in learned else self._schema.as_parent(rows.cls, c) for c in chains]
        columns = [*(rows.columns[rows.place[parent]] for parent in parents), rows.own[child.node]]
        counts = np.zeros([len(parent.result(types).labels) for parent in (*parents, as_parent(child))])
        if not (seen := rows.counts(columns)).any():
            return None
        counts[np.ix_(*(column.occurring for column in columns))] += seen
        if prior is None:
            return backed_off(counts).ravel()
        return ((counts + 1) / (counts + 1).sum(axis=-1, keepdims=True)).ravel()


def _too_wide(scopes: list[list[int]], sizes: list[int], limit: float) -> set[int]:
    """Eliminate the vertex with the smallest clique, again and again. Return the first over `limit`."""
    cliques: dict[int, set[int]] = {}
    for scope in scopes:
        for vertex in scope:
            cliques.setdefault(vertex, set()).update(scope)
    cells = {vertex: math.prod(sizes[k] for k in clique) for vertex, clique in cliques.items()}
    while cells:
        if cells.pop(vertex := min(cells, key=cells.__getitem__)) > limit:
            return cliques[vertex]
        for other in (rest := cliques[vertex] - {vertex}):
            cliques[other] = cliques[other] - {vertex} | rest
            cells[other] = math.prod(sizes[k] for k in cliques[other])
    return set()
