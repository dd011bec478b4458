"""What the search sees: the state of each variable in each case, and the links between the instances."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import (
    Floats,
    Ints,
    distinct,
    factorize,
    offsets,
    pack_pairs,
    places,
    ranges,
    unpack_pairs,
)
from prmkb.errors import PrmkbError
from prmkb.inference.budget import Budget, bytes_text
from prmkb.learning.case_table import CaseTable
from prmkb.learning.structure.derived import Gates
from prmkb.model.aggregate_functions import Combiner
from prmkb.model.learned_arcs import route_of
from prmkb.model.records import Aggregate, Attribute, Chain, Model, Slot, Type, end_of
from prmkb.model.types import ancestors
from prmkb.store.catalog.steps import step_of, variable_of
from prmkb.store.evidence import stored_findings
from prmkb.store.remembered import Key, remembered
from prmkb.store.snapshot import Snapshot

States = NDArray[np.signedinteger]
"""The states of an attribute as [instance, step, case], with -1 where the state is not known. A static
attribute has one step."""
MONOTONE = ("exists", "forall", "count", "sum", "min", "max", "median")
"""The aggregates whose value lies between those with all blank inputs lowest, and all highest."""


class Observations:
    """The data of the search: some tables of cases, or else the stored evidence as one case.

    A finding that allows several states counts as blank.
    """

    def __init__(self, snapshot: Snapshot, model: Model, tables: Sequence[CaseTable], budget: Budget) -> None:
        self.model, self._catalog, self._budget = model, snapshot.catalog, budget
        self._database = database = snapshot.database
        self._classes = sorted(self._catalog.subclasses)
        rows = database.columns("fit/placements", classes=self._classes)
        self._instance, self._class, self._first = rows["instance"], rows["class"], rows["first_variable"]
        self.has_lives = self._catalog.temporal and bool(database.execute("FROM life LIMIT 1"))
        self._placed: dict[str, Ints] = {}
        self._links: dict[str, tuple[Ints, Ints]] = {}
        self._followed: dict[tuple[str, tuple[Slot, ...]], tuple[Ints, Ints]] = {}
        self._observed: Ints
        """The variables that have a finding, in order."""
        self._states: States
        """A row for each of those, and a last one that is blank."""
        self._columns: dict[tuple[str, str], States] = {}
        self.weights: Floats = np.ones(1)
        """How often each case counts."""
        if tables:
            self._read_cases(tables)
        else:
            found = stored_findings.from_rows(
                database.arrays("FROM all_finding ANTI JOIN action USING (step, variable)")
            )
            found = found[found.hard]
            cells = self._allocate(found.variable, 1)
            self._states[cells] = found.state[:, None]
        if self._catalog.gates and not self.has_lives:
            self._add_derived(Gates(snapshot))

    def _read_cases(self, tables: Sequence[CaseTable]) -> None:
        keys = np.concatenate([table.keys for table in tables])
        variable, step = self._allocate(keys, sum(map(len, tables)))
        weights, case, column = [], 0, 0
        for table in tables:
            ours = slice(column, column + len(table.keys))
            column = ours.stop
            for rows in table:
                cases = slice(case, case + len(rows.rows))
                case = cases.stop
                self._states[variable[ours], step[ours], cases] = np.maximum(table.cases.states(rows), -1)
                weights.append(rows.rows)
        self.weights = np.concatenate(weights)

    def _allocate(self, keys: Ints, cases: int) -> tuple[Ints, Ints]:
        """Make room for the findings on some keys, and return where each goes."""
        self._observed, step = distinct(variable_of(keys)), step_of(keys).clip(min=0)
        self.steps = int(step.max(initial=0)) + 1
        shape = (len(self._observed) + 1, self.steps, cases)
        self.check_size(shape[0] * shape[1] * shape[2])
        small = np.int16 if self._catalog.attribute_states.max() < 1 << 15 else np.int32
        self._states = np.full(shape, -1, small)
        return places(self._observed, variable_of(keys)), step

    def _add_derived(self, gates: Gates) -> None:
        """Take for findings the values that the others give to the attributes that rules define."""
        if not len(gates.variables):
            return
        worlds = self._states[0].size
        self.check_size(3 * (len(gates.inputs) + len(gates.variables)) * worlds)
        inputs, own = (self._states[places(self._observed, each)] for each in (gates.inputs, gates.variables))
        inputs[gates.is_static] = inputs[gates.is_static, :1]
        settled = gates.settled(inputs.reshape(-1, worlds), own.reshape(-1, worlds))
        observed = distinct(np.append(self._observed, gates.variables))
        self._states = self._states[np.append(places(self._observed, observed), -1)]
        self._states[places(observed, gates.variables)] = settled.reshape(own.shape)
        self._observed = observed

    def check_size(self, cells: int) -> None:
        """Refuse the search if an array of so many cells would pass the limit on memory."""
        if (needed := 12 * cells) > self._budget.bytes:
            amount, limit = bytes_text(needed), bytes_text(self._budget.bytes)
            message = f"the search for parents needs {amount} of memory, and the limit is {limit}"
            raise PrmkbError(message, hint="raise --memory, name a --target, or learn from less data.")

    def _places(self, cls: str) -> Ints:
        if cls not in self._placed:
            below = [self._classes.index(name) for name, _ in self._catalog.subclasses[cls]]
            self._placed[cls] = np.flatnonzero(np.isin(self._class, below))
        return self._placed[cls]

    def members(self, cls: str) -> Ints:
        """Return the instances of a class and its subclasses, in order."""
        return self._instance[self._places(cls)]

    def belong_to(self, cls: str, classes: Sequence[str]) -> NDArray[np.bool_]:
        """Mark the members of `cls` whose own class is one of `classes`."""
        return np.isin(self._class[self._places(cls)], [self._classes.index(name) for name in classes])

    def links(self, slot: str) -> tuple[Ints, Ints]:
        """Return the instances and the targets of all slots of this name."""
        if slot not in self._links:
            rows = self._database.arrays("SELECT instance, target FROM link WHERE slot = $slot", slot=slot)
            self._links[slot] = rows["instance"], rows["target"]
        return self._links[slot]

    def follow(self, cls: str, slots: Sequence[Slot]) -> tuple[Ints, Ints]:
        """Return the distinct pairs of a member of `cls` and an instance that some slots lead to, sorted.

        Each is given by its index among the `members` of its class.
        """
        if (key := (cls, tuple(slots))) not in self._followed:
            self._followed = {key: self._follow(cls, slots)}  # the candidates of one route come together
        return self._followed[key]

    def _follow(self, cls: str, slots: Sequence[Slot]) -> tuple[Ints, Ints]:
        members = self.members(cls)
        start = end = np.arange(len(members))
        for slot in slots:
            source, target = self.links(slot.inverse)[::-1] if slot.inverse else self.links(slot.name)
            source = places(members, source)
            members = self.members(slot.target)
            target = places(members, target)
            ours = np.flatnonzero((source >= 0) & (target >= 0))
            ours = ours[np.argsort(source[ours], kind="stable")]
            counts = np.bincount(source[ours], minlength=int(end.max(initial=0)) + 1)
            self.check_size(int(counts[end].sum()))
            start, end = start.repeat(counts[end]), target[ours][ranges(offsets(counts)[end], counts[end])]
            if len(slots) > 1 and len(start):
                start, end = unpack_pairs(distinct(pack_pairs(start, end)))
        return start, end

    def states(self, cls: str, chain: Chain) -> States:
        """Return the attribute at the end of a chain, for the members of the class `cls` that it ends in."""
        own = self._own_states(cls, chain.attribute)
        declared = self._catalog.attribute_type[self._catalog.attributes[cls][chain.attribute]]
        own = self._cast(own, declared, chain.type)
        return np.concatenate([np.full_like(own[:, :1], -1), own[:, :-1]], axis=1) if chain.previous else own

    def _cast(self, states: States, kind: str, wanted: str) -> States:
        if kind == wanted:
            return states
        return np.append(dict(ancestors(self.model.types, kind))[wanted], -1).astype(states.dtype)[states]

    def _own_states(self, cls: str, name: str) -> States:
        if (cls, name) in self._columns:
            return self._columns[cls, name]
        catalog, ours = self._catalog, self._places(cls)
        declared = catalog.attributes[cls][name]
        shape = (len(ours), 1 if catalog.attribute_static[declared] else self.steps, len(self.weights))
        self.check_size(shape[0] * shape[1] * shape[2])
        self._columns[cls, name] = states = np.full(shape, -1, self._states.dtype)
        for subclass, _ in catalog.subclasses[cls]:
            if (rows := self.belong_to(cls, [subclass])).any():
                number = catalog.attributes[subclass][name]
                position = number - int((catalog.attribute_class == subclass).argmax())
                found = self._states[places(self._observed, self._first[ours[rows]] + position), : shape[1]]
                attribute = next(a for a in self.model.classes[subclass].attributes if a.name == name)
                if (found < 0).any() and (implied := self._implied(subclass, attribute)) is not None:
                    found = np.where(found < 0, implied[self.belong_to(subclass, [subclass])], found)
                states[rows] = self._cast(found, attribute.type, catalog.attribute_type[declared])
        return states

    def _implied(self, cls: str, attribute: Attribute) -> States | None:
        """Return what the inputs of a written aggregate say of it."""
        definition = attribute.definitions[0] if attribute.definitions else None
        if not isinstance(definition, Aggregate) or definition.function not in MONOTONE or self.has_lives:
            return None
        several = len(definition.parents) > 1 and any(chain.slots for chain in definition.parents)
        if several and definition.function in ("count", "sum", "median"):
            return None  # two chains may reach one variable, which counts once
        slot_chains = [(route_of(self.model, cls, each.slots), each) for each in definition.parents]
        return self.aggregated(cls, slot_chains, definition, self.model.types[attribute.type])

    def aggregated(
        self, cls: str, inputs: Sequence[tuple[Sequence[Slot], Chain]], aggregate: Aggregate, result: Type
    ) -> States:
        """Return an aggregate for the members of a class. It is known where the blanks make no difference."""
        key = Key(
            (cls, aggregate.parents, aggregate.function, aggregate.state, result.name, self.steps),
            frozenset(chain.attribute for _, chain in inputs),
        )
        return remembered(self._database).column(
            key, partial(self._aggregated, cls, inputs, aggregate, result)
        )

    def _aggregated(
        self, cls: str, inputs: Sequence[tuple[Sequence[Slot], Chain]], aggregate: Aggregate, result: Type
    ) -> States:
        combiner = Combiner(aggregate.function, aggregate.state, self.model.types[inputs[0][1].type], result)
        owners, columns = [], []
        for slots, chain in inputs:
            start, end = self.follow(cls, slots)
            states = self.states(end_of(cls, slots), chain)
            self.check_size(len(end) * states[:1].size * combiner.leaves.shape[1])
            owners.append(start)
            columns.append(states[end])
        steps = max(column.shape[1] for column in columns)
        order = np.argsort(owner := np.concatenate(owners), kind="stable")
        values = np.concatenate([np.broadcast_to(c, (len(c), steps, c.shape[2])) for c in columns])[order]
        counts = np.bincount(owner, minlength=len(self.members(cls)))
        is_blank = values < 0
        lowest = _folded(combiner, np.where(is_blank, combiner.values.argmin(), values), counts)
        if not is_blank.any():
            return lowest.astype(self._states.dtype)
        highest = _folded(combiner, np.where(is_blank, combiner.values.argmax(), values), counts)
        return np.where(lowest == highest, lowest, -1).astype(self._states.dtype)


def _folded(combiner: Combiner, values: States, counts: Ints) -> Ints:
    """Return the aggregate of each run of so many `values`."""
    running = np.tile(combiner.start, (len(counts), *values.shape[1:], 1))
    if len(values):
        running[counts > 0] = combiner.operation.reduceat(
            combiner.leaves[values], offsets(counts)[:-1][counts > 0]
        )
    result = np.zeros(running.shape[:-1], np.int64)
    size, first = factorize(counts if combiner.function == "median" else counts.clip(max=1))
    for k, example in enumerate(first.tolist()):
        ours = running[size == k]
        finished = combiner.finish(ours.reshape(-1, ours.shape[-1]), int(counts[example]))
        result[size == k] = finished.reshape(ours.shape[:-1])
    return result
