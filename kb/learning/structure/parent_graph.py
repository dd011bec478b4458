"""The structure that is being searched: each child's parents, what may be added, and what that gains."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints
from prmkb.learning.structure import scores, shared_parents
from prmkb.learning.structure.candidates import Child, Declaration, Schema, chains_of
from prmkb.learning.structure.class_tables import ClassTable, Column, as_parent
from prmkb.learning.structure.dependencies import LOCAL, ORDERED, OTHER, Dependencies, ordering_slots
from prmkb.learning.structure.observations import Observations
from prmkb.model.learned_arcs import Parent

FALSE_ALARM = 0.002
"""The chance that a child is given some shared parent that has no effect."""
AGGREGATE_COST = 1.0
"""What an aggregate costs beyond a plain parent, in nats."""
MAX_SCALE = 10.0
"""A gain on the rows without blanks is scaled up by at most this."""
MAX_FAR_PARENTS = 3
"""The slot chains that a child may learn to read although they can be unset. Each doubles its tables."""

Allowed = Callable[[Child, Parent, set[Declaration]], bool]
"""Says whether a child may have a parent, which reads these declarations."""


class _Reads(NamedTuple):
    """The declarations that a parent reads in the same step, and the kind of those arcs."""

    sources: list[int]
    kind: int


class ParentGraph:
    """The parents of the children that are searched. Children are numbered, and so are the parents of each,
    as the columns of its `rows`."""

    def __init__(
        self,
        schema: Schema,
        data: Observations,
        children: Sequence[Child],
        allowed: Allowed,
        most: float,
        whole: bool,
    ) -> None:
        """No child gains a parent once it has `most`.

        If the `whole` structure is sought, gains on different rows compete, so each is scaled to all rows.
        """
        self.children, self.schema, self._most = children, schema, most
        self._number = {node: k for k, node in enumerate(schema.declared)}
        self._ordering = ordering_slots(schema.model, data)
        self._dependencies = Dependencies(len(self._number))
        self._link_written()

        self.rows = _rows(schema, data, children)
        arcs = {rows: [self._arc(rows.cls, parent) for parent in rows.parents] for rows in set(self.rows)}
        self._arcs = [arcs[rows] for rows in self.rows]
        """For each child, what each of its possible parents reads."""
        self._node = np.array([self._number[child.node] for child in children])
        self._source = np.full((len(children), max(map(len, self._arcs))), -1)
        """For each child and each of its possible parents, the first declaration that this reads, or -1."""
        for row, ours in zip(self._source, self._arcs, strict=True):
            row[: len(ours)] = [sources[0] if sources else -1 for sources, _ in ours]
        self.written = [
            [rows.place[schema.as_parent(rows.cls, chain)] for chain in child.written]
            for child, rows in zip(children, self.rows, strict=True)
        ]
        """For each child, the parents that the search cannot change: the written, and then the required."""
        self.required: list[list[int]] = [[] for _ in children]
        self.parents: list[frozenset[int]] = [frozenset()] * len(children)
        """For each child, the parents that are learned."""
        self._declared = {rows: np.array(list(map(rows.states_of, rows.parents)), float) for rows in arcs}
        """The number of states of each parent, whether or not they all occur."""
        self._costs = self._priced(data, allowed)
        self._unset = {
            rows: {slots for slots in {p.route for p in rows.parents if p.is_afar} if rows.is_unset(slots)}
            for rows in arcs
        }
        """The slot chains that end nowhere for some instance."""
        self._changes: dict[tuple[int, frozenset[int]], scores.Changes] = {}
        self._tested: set[tuple[int, frozenset[int], int]] = set()
        """The (child, its parents, a new parent) that have had the test for shared parents."""
        self._known = [
            self._rows_that_could_have(rows, rows.own[child.node]) if whole else np.zeros(len(rows.parents))
            for child, rows in zip(children, self.rows, strict=True)
        ]
        """For each child and each possible parent, the rows to which its gain is scaled, or zero."""
        self.predictive: dict[tuple[int, int], float] = {}
        """For each (child, parent) that was chosen to predict a target, the log loss that it saves."""
        self.variance = 0.0
        """The variance that the scaling has added to the sum of the gains of all changes so far."""
        self.work = 0
        """The rows that were counted so far."""

    def _arc(self, cls: str, parent: Parent) -> _Reads:
        sources = () if parent.previous else self.schema.sources(cls, parent.route, parent.attribute)
        if not parent.route:
            kind = LOCAL
        elif all(slot.name in self._ordering and not slot.inverse for slot in parent.route):
            kind = ORDERED
        else:
            kind = OTHER
        return _Reads(sorted(self._number[source] for source in sources), kind)

    def _link_written(self) -> None:
        """Enter the arcs that the model and its rules have already."""
        schema = self.schema
        for node, attribute in schema.declared.items():
            for cls in schema.users[node]:
                for chain in chains_of(attribute):
                    self._link(node, self._arc(cls, schema.as_parent(cls, chain)))
        for node, source in schema.rule_arcs:
            self._link(node, _Reads([self._number[source]], OTHER))

    def _link(self, node: Declaration, reads: _Reads) -> None:
        self._dependencies.add(reads.sources, self._number[node], reads.kind)

    def _priced(self, data: Observations, allowed: Allowed) -> list[Floats]:
        """Return what each parent costs beyond its numbers: infinity, if the child may not have it.

        Among many parents from other instances some fit by chance, so each costs ln of how many there are.
        """
        schema, marks = self.schema, []
        for child, rows in zip(self.children, self.rows, strict=True):
            static = child.attribute.static or not schema.is_temporal
            offered = set(schema.parents(rows.cls, static, data.steps > 1, data.has_lives))
            taken = {str(chain) for chain in child.chains} | {child.attribute.name}
            marks.append(
                [
                    parent in offered
                    and column.size > 1
                    and (bool(parent.function) or str(parent.chain) not in taken)
                    and allowed(child, parent, schema.sources(rows.cls, parent.route, parent.attribute))
                    for parent, column in zip(rows.parents, rows.columns, strict=True)
                ]
            )
        afar = [np.array([bool(parent.route) for parent in rows.parents]) for rows in self.rows]
        price = math.log(max(sum(int((far & ours).sum()) for far, ours in zip(afar, marks, strict=True)), 1))
        costs = []
        for rows, far, ours in zip(self.rows, afar, marks, strict=True):
            of_aggregates = np.array([AGGREGATE_COST if parent.function else 0.0 for parent in rows.parents])
            costs.append(np.where(ours, np.where(far, price, 0.0) + of_aggregates, np.inf))
        return costs

    def sources(self, child: int, parent: int) -> set[Declaration]:
        """Return the declarations that a parent reads."""
        rows = self.rows[child]
        return self.schema.sources(rows.cls, rows.parents[parent].route, rows.parents[parent].attribute)

    def require(self, child: int, parent: int) -> str | None:
        """Before the search, add a parent for good. If that cannot be, return what it would do."""
        arc, node = self._arcs[child][parent], self.children[child].node
        if not self._dependencies.allows(arc.sources, self._number[node], arc.kind):
            return "close a cycle"
        if self._cells(child)[parent] > scores.MAX_CELLS:
            return f"make a table of over {scores.MAX_CELLS:,} cells"
        self._link(node, arc)
        self.written[child].append(parent)
        self.required[child].append(parent)
        self._costs[child][parent] = np.inf
        return None

    def _cells(self, child: int) -> Floats:
        """Return for each further parent the size that the model's table would have with it."""
        rows = self.rows[child]
        declared = self._declared[rows]
        return (
            declared * declared[self.family(child)].prod() * rows.states_of(as_parent(self.children[child]))
        )

    def _scored(self, child: int) -> scores.Changes:
        rows = self.rows[child]
        return scores.changes(rows, self.own(child), self.family(child), self._cells(child))

    def plain_gains(self, child: int) -> Floats:
        """Return what adding or removing each parent does to the BIC, whether or not that is allowed."""
        return self._scored(child).gain

    def family(self, child: int) -> list[int]:
        """Return a child's written parents, and then the learned ones."""
        return [*self.written[child], *sorted(self.parents[child])]

    def gains(self, child: int) -> Floats:
        """Return the gain of adding each parent, or of removing it if it is a learned one."""
        return self._changed(child).gain

    def _changed(self, child: int) -> scores.Changes:
        if (key := (child, self.parents[child])) not in self._changes:
            rows, family, learned = self.rows[child], self.family(child), sorted(self.parents[child])
            found = self._scored(child)
            removing = found.gain[learned] + self._costs[child][learned]
            found.gain[:] -= self._costs[child] if len(family) < self._most else np.inf
            found.gain[learned] = removing
            found.gain[:] *= self._scales(child, found)
            self._changes[key] = found
            self.work += len(rows.weights)
        return self._changes[key]

    def _rows_that_could_have(self, rows: ClassTable, own: Column) -> Floats:
        """Count for each parent the child's rows in which that parent exists, though it may be blank.

        An aggregate gets zero, so that its gain is not scaled: whether it is known depends on its value.
        """
        weights, found = np.where(own.codes >= 0, rows.weights, 0.0), {}
        kinds = [(p.route if p.route in self._unset[rows] else (), p.previous) for p in rows.parents]
        for slots, previous in set(kinds):
            ours = np.where(rows.owners(slots) >= 0, weights, 0.0) if slots else weights
            found[slots, previous] = float(ours[rows.steps > 0].sum() if previous else ours.sum())
        return np.array(
            [0 if p.function else found[kind] for p, kind in zip(rows.parents, kinds, strict=True)]
        )

    def _scales(self, child: int, found: scores.Changes) -> Floats:
        """Return the factors that carry each gain over from the rows without blanks to all rows."""
        return (self._known[child] / found.seen.clip(min=1e-9)).clip(1, MAX_SCALE)

    def worth(self, child: int, parent: int) -> float:
        """Return what the score would lose without a learned parent, on the rows that have it."""
        if (child, parent) in self.predictive:
            return self.predictive[child, parent]
        if parent in self.required[child]:
            return -float(np.nan_to_num(self.plain_gains(child)[parent], neginf=0))
        found = self._changed(child)
        return -float(found.gain[parent] / self._scales(child, found)[parent])

    def complexity(self, child: int) -> float:
        """Return the score's penalty for a child's table and learned parents."""
        rows, learned = self.rows[child], sorted(self.parents[child])
        free = rows.sizes[self.family(child)].prod() * (self.own(child).size - 1)
        return float(free * scores.penalty(self._known[child].max()) + self._costs[child][learned].sum())

    def toggle(self, child: int, parent: int) -> float:
        """Add a parent or remove it, and return the gain."""
        gain = float((found := self._changed(child)).gain[parent])
        self.variance += 2 * abs(gain) * (self._scales(child, found)[parent] - 1)
        self.assign(child, self.parents[child] ^ {parent})
        return gain

    def assign(self, child: int, parents: frozenset[int]) -> None:
        """Give a child these learned parents in place of those that it has."""
        for parent in parents ^ self.parents[child]:
            reads = self._arcs[child][parent]
            change = self._dependencies.add if parent in parents else self._dependencies.remove
            change(reads.sources, self._number[self.children[child].node], reads.kind)
        self.parents[child] = parents

    def reading(self, child: int) -> Bools:
        """Mark for all children the parents that read this one, in its own instance or in another."""
        return self._source == self._node[child]

    def closing(self, child: Ints, parent: Ints) -> Bools:
        """Mark arcs that would close a cycle. This is quick, and may miss some, which `may_add`
        then finds."""
        if self._ordering:
            return np.zeros(len(child), bool)
        return self._dependencies.depends(self._source[child, parent], self._node[child])

    def is_acyclic_with(self, child: int, parent: int) -> bool:
        sources, kind = self._arcs[child][parent]
        return self._dependencies.allows(sources, self._number[self.children[child].node], kind)

    def may_add(self, child: int, parent: int) -> bool:
        """Say whether a parent may be added: it closes no cycle, and passes the test of
        `shared_parents.py`."""
        if not self.is_acyclic_with(child, parent):
            return False
        found, rows = self._changed(child), self.rows[child]
        if found.gain[parent] > -np.inf and (key := (child, self.parents[child], parent)) not in self._tested:
            self._tested.add(key)
            slot_chains = {rows.parents[k].route for k in (*self.parents[child], parent)} & self._unset[rows]
            if len(slot_chains) > MAX_FAR_PARENTS or not self._holds(child, parent, found.fit[parent]):
                found.gain[parent] = -np.inf
        return bool(found.gain[parent] > -np.inf)

    def _holds(self, child: int, parent: int, fit: float) -> bool:
        """Say whether a parent's `fit` is more than chance, if many rows share its variables."""
        rows = self.rows[child]
        if (variables := rows.variables(parent)) is None:
            return True
        self.work += 5 * len(variables)
        own = self.own(child)
        tried = len([each for each in rows.parents if each.is_afar])
        chance = shared_parents.chance_of(
            rows, own, self.family(child), new=parent, fit=fit, variables=variables
        )
        return chance * max(tried, 1) < FALSE_ALARM

    def own(self, child: int) -> Column:
        """Return a child's own states in its rows."""
        return self.rows[child].own[self.children[child].node]

    def is_unset(self, child: int, parent: int) -> bool:
        """Say whether a parent's slots end nowhere for some instance."""
        return self.rows[child].parents[parent].route in self._unset[self.rows[child]]


def _rows(schema: Schema, data: Observations, children: Sequence[Child]) -> list[ClassTable]:
    """Return for each child its rows, which those of a class share."""
    groups: dict[tuple[str, bool], list[Child]] = {}
    for child in children:
        groups.setdefault((child.node[0], child.attribute.static or not schema.is_temporal), []).append(child)
    found: dict[Declaration, ClassTable] = {}
    for (cls, static), group in groups.items():
        written = [schema.as_parent(cls, chain) for child in group for chain in child.chains]
        parents = [
            *map(as_parent, group),
            *written,
            *schema.parents(cls, static, data.steps > 1, data.has_lives),
        ]
        found |= dict.fromkeys(
            (child.node for child in group), ClassTable(data, group, list(dict.fromkeys(parents)))
        )
    return [found[child.node] for child in children]
