"""The inputs that a target could add up: numbers, states, instances, and aggregates of numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from prmkb.base.arrays import Ints
from prmkb.base.frozen import frozen
from prmkb.learning.effects.design import points_of
from prmkb.learning.structure.candidates import MAX_PER_SLOTS, MAX_SOUGHT, Child, Declaration, Schema
from prmkb.learning.structure.events import Events
from prmkb.model.effects import Input, Values, crossed
from prmkb.model.learned_arcs import FixedInput, Parent
from prmkb.model.records import Chain, NumberAggregate, Slot, Statistic, end_of

MAX_HUB_SLOTS = 1
"""The most single slots before the multiple one of an aggregate."""
OF_DATES: tuple[Statistic, ...] = ("max", "min")
OF_NUMBERS: tuple[Statistic, ...] = ("mean", "sum", *OF_DATES)
MAX_PAIRED, ROWS_PER_PAIR = 8, 20
"""So many inputs are tried two at a time, if their pairs of levels have so many rows on average."""
SAMPLED = 5000
"""The bins of a number are made from about so many rows."""

Allowed = Callable[[Parent, set[Declaration]], bool]


@frozen(eq=False)
class Candidate:
    """An input that the search may choose, with its values in the rows that are learned from."""

    fixed: FixedInput
    values: Values
    bins: np.ndarray
    """For each row its level, or for a number its rank among a few. The last of `size` is a blank's."""
    size: int
    parent: Parent | None = None
    """What it would be as a parent, if it is the state of an attribute."""


def candidate(fixed: FixedInput, values: Values, parent: Parent | None = None) -> Candidate | None:
    """Put the values of an input into bins. Return None if that leaves it the same in every row."""
    blank = values.blank
    if blank.all():
        return None
    if values.levels is None:
        known = values.column[~blank]
        points = points_of(known[:: len(known) // SAMPLED + 1])
        column, size = ((points[1:] + points[:-1]) / 2).searchsorted(values.column), len(points) + 1
        values = Values(values.column.astype(np.float32) if np.abs(known).max() < 1e6 else values.column)
    else:
        column, size = values.column, len(values.levels) + 1
    bins = np.where(blank, size - 1, column).astype(np.min_scalar_type(size))
    return Candidate(fixed, values, bins, size, parent) if bins.min() < bins.max() else None


class Candidates:
    """Reads the possible inputs of one target, for some rows of its class."""

    def __init__(
        self,
        schema: Schema,
        events: Events,
        child: Child,
        allowed: Allowed,
        barred: set[Declaration],
    ) -> None:
        """Nothing is read of the `barred` attributes, but for what the target was before a cut-off."""
        self._schema, self._events, self._child, self._cls = schema, events, child, child.node[0]
        self._allowed, self._barred = allowed, barred
        self.reader = events.reader(self._cls)
        self._taken = {name for cls in schema.model.subclasses(self._cls) for name in cls.member_names}

    def read(self, rows: Ints) -> Iterator[Candidate]:
        for each, parent in self._plain():
            found = candidate(FixedInput(each), self.reader.values(each).at(rows), parent)
            if not found and each.kind == "number" and parent:  # an earlier format kept only the intervals
                given = self._given(parent)
                found = candidate(FixedInput(given), self.reader.values(given).at(rows), parent)
            if found:
                yield found
        for route in self._routes():
            aggregates = self._aggregates(route)
            for aggregate, column in zip(aggregates, self.reader.aggregates(route, aggregates), strict=True):
                each = Input("number", Chain((), self._name(aggregate), ""))
                if found := candidate(FixedInput(each, 0.0, aggregate, route), Values(column[rows])):
                    yield found

    def pairs(self, chosen: Sequence[Candidate], rows: Ints) -> list[Candidate]:
        """Return the interactions of some inputs. A measurement takes part by its intervals."""
        levelled: dict[Input, Values] = {}
        for each in chosen:
            if each.values.levels is not None:
                levelled[each.fixed.input] = each.values
            elif each.parent:
                given = self._given(each.parent)
                levelled[given] = self.reader.values(given).at(rows)
        found = []
        for pair in combinations(list(levelled)[:MAX_PAIRED], 2):
            first, second = sorted(pair, key=lambda each: each.kind != "per")
            if second.kind == "given":
                values = crossed(levelled[first], levelled[second])
                if len(values.levels or ()) <= len(rows) / ROWS_PER_PAIR:
                    found.append(candidate(FixedInput(replace(first, by=second)), values))
        return list(filter(None, found))

    def _given(self, parent: Parent) -> Input:
        return Input("given", parent.chain, self._schema.model.types[parent.type].labels)

    def _may_read(self, route: tuple[Slot, ...], name: str, is_past: bool = False) -> bool:
        if self.reader.counts_own(route, name, self._child.attribute.name):
            return False
        end = end_of(self._cls, route)
        is_attribute = any(each.name == name for each in self._schema.model.classes[end].attributes)
        sources = self._schema.sources(self._cls, route, name) if is_attribute else set()
        barred = self._barred - {self._child.node} if is_past else self._barred
        return not sources & barred and self._allowed(Parent(route, name, ""), sources)

    def _plain(self) -> Iterator[tuple[Input, Parent | None]]:
        model = self._schema.model
        for route in self._schema.single_chains(self._cls):
            end, slots = end_of(self._cls, route), tuple(slot.name for slot in route)
            for parameter in model.classes[end].parameters:
                if self._may_read(route, parameter.name):
                    yield Input("number", Chain(slots, parameter.name, "")), None
            for attribute in self._schema.static_attributes(end):
                parent, kind = Parent(route, attribute.name, attribute.type), model.types[attribute.type]
                if not self._may_read(route, attribute.name):
                    continue
                if kind.intervals:
                    yield Input("number", Chain(slots, attribute.name, "")), parent
                else:
                    yield self._given(parent), parent
            if 0 < len(route) <= MAX_PER_SLOTS and self._may_read(route, ""):
                yield Input("per", Chain(slots, "", "")), None

    def _routes(self) -> Iterator[tuple[Slot, ...]]:
        """Yield single slots and then a multiple one. Without a cut-off, the class's own may have a single
        one after it."""
        schema = self._schema
        for start in schema.single_chains(self._cls, MAX_HUB_SLOTS):
            hub = schema.model.classes[end_of(self._cls, start)]
            for rest in schema.multiple_chains(hub) if not hub.interface else ():
                if len(rest) == 1 or not (start or self._events.is_cut_off(self._cls, rest)):
                    yield (*start, *rest)

    def _aggregates(self, route: tuple[Slot, ...]) -> list[NumberAggregate]:
        schema, rows, slots = self._schema, route[-1].target, tuple(slot.name for slot in route)
        cut_off, is_past = None, False
        if self._events.is_cut_off(self._cls, route):
            if not (cut_off := self._events.cut_off(self._cls, route)):
                return []
            is_past = not self.reader.reaches_itself((), route, cut_off)
        found = [NumberAggregate("count", slots, cut_off=cut_off)] if self._may_read(route, "") else []
        dates = [each.name for each in schema.model.classes[rows].parameters if each.kind == "date"]
        for name in schema.numbers(rows):
            if self._may_read(route, name, is_past):
                functions = OF_DATES if name in dates else OF_NUMBERS
                found += [NumberAggregate(function, slots, name, cut_off=cut_off) for function in functions]
        for attribute in schema.static_attributes(rows):
            kind = schema.model.types[attribute.type]
            if (
                len(kind.labels) <= MAX_SOUGHT
                and not kind.intervals
                and self._may_read(route, attribute.name, is_past)
            ):
                for label in kind.labels[::-1]:
                    found.append(NumberAggregate("count", slots, attribute.name, label, cut_off))
                    if len(kind.labels) > 2 or label == kind.labels[-1]:
                        found.append(NumberAggregate("share", slots, attribute.name, label, cut_off))
        return found

    def _name(self, aggregate: NumberAggregate) -> str:
        label = aggregate.label or ""
        words = [
            aggregate.function,
            *aggregate.slots,
            aggregate.source,
            label if label.isascii() and label.isalnum() else "",
        ]
        name = "_".join(filter(None, words))
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
