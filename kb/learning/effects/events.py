"""Which classes are dated events, so that an aggregate for one must see only the rows before it."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from prmkb.learning.drafting import names
from prmkb.learning.structure.candidates import Schema
from prmkb.model.records import CutOff, Slot
from prmkb.store.numbers import NumberReader
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.conventions import Conventions

MAX_SLOTS = 2
CALENDAR, UNREAD = "calendar", "unread"
"""The scale of dates and years, and that of a column which is named as a date and is none."""
SURE_COUNTERS = ("month", "week")
"""These come before a date that is further away. The others may count within it, as a game's periods do."""


class _Time(NamedTuple):
    """A column that says when. The least of a scale is the one that counts."""

    slots: int
    is_year: bool
    path: str


class Events:
    """A class may be dated on several *scales*: by the calendar, or by a counter such as `week`."""

    def __init__(self, schema: Schema, snapshot: Snapshot) -> None:
        self._schema, self._snapshot = schema, snapshot
        self._conventions = Conventions(snapshot.database)
        self._times = cache(self._nearest_times)
        self.reader: Callable[[str], NumberReader] = cache(
            lambda cls: NumberReader(snapshot.database, snapshot.catalog, cls)
        )

    def is_cut_off(self, cls: str, route: tuple[Slot, ...]) -> bool:
        """Say whether an aggregate along a route needs a cut-off: the class and the rows are both dated."""
        rows = next(slot.target for slot in route if slot.multiple)
        return bool(self._times(cls)) and bool(self._times(rows))

    def cut_off(self, cls: str, rows: str) -> CutOff | None:
        """Return None if the two have no scale in common.

        Of several dates, take the event's earliest and the rows' latest, which is the safe side.
        """
        ours, theirs = self._times(cls), self._times(rows)
        calendar = ours[CALENDAR][0].slots if CALENDAR in ours else 0
        nearer = [scale for scale in SURE_COUNTERS if scale in ours and ours[scale][0].slots < calendar]
        for scale in (*nearer, CALENDAR, *names.COUNTERS):
            if scale in ours and scale in theirs:
                return CutOff(self._in_order(rows, scale)[-1], self._in_order(cls, scale)[0])
        return None

    def may_follow(self, cls: str, date: str) -> bool:
        """Say whether a date can lie after that of the event, as the day on which a loan was closed does."""
        if not (times := self._times(cls).get(CALENDAR)):
            return False
        if times[0].is_year:
            return not names.is_of_birth(date.rpartition(".")[2])
        reader = self.reader(cls)
        return bool((reader.numbers(date) > reader.numbers(self._in_order(cls, CALENDAR)[0])).any())

    def _in_order(self, cls: str, scale: str) -> list[str]:
        """Return the paths of a class's times on a scale, by their means."""

        def mean(path: str) -> float:
            numbers = self.reader(cls).numbers(path)
            return float(np.nanmean(numbers)) if not np.isnan(numbers).all() else 0.0

        paths = [each.path for each in self._times(cls)[scale]]
        return sorted(paths, key=mean) if len(paths) > 1 else paths

    def _nearest_times(self, cls: str) -> dict[str, list[_Time]]:
        """Return for each scale the times that the fewest slots lead to. Dates come before years."""
        found: dict[str, list[_Time]] = {}
        for slots in self._schema.single_chains(cls, MAX_SLOTS):
            if any(slot.target == cls or slot.inverse for slot in slots):
                continue
            for name, scale, is_year in self._own_times(slots[-1].target if slots else cls):
                path = ".".join([*(slot.name for slot in slots), name])
                found.setdefault(scale, []).append(_Time(len(slots), is_year, path))
        return {
            scale: [each for each in times if each[:2] == min(times)[:2]] for scale, times in found.items()
        }

    def _own_times(self, cls: str) -> list[tuple[str, str, bool]]:
        """Return the name and the scale of each column that says when, and whether it is a year."""
        declared = self._schema.model.classes[cls]
        dates = {each.name for each in declared.parameters if each.kind == "date"}
        aggregates = {each.name for each in declared.parameters if each.aggregate}
        numbers = self._schema.numbers(cls)
        properties = self._conventions.of_class(self._snapshot.catalog, cls, "properties") or ()
        found = []
        for name in dict.fromkeys([*numbers, *(each.name for each in declared.attributes), *properties]):
            if name in aggregates or names.is_of_birth(name):
                continue
            if name in dates or (name in numbers and names.is_year(name)):
                found.append((name, CALENDAR, name not in dates))
            elif name in numbers and (counter := names.counter_of(name)):
                found.append((name, counter, False))
            elif names.is_date(name):
                found.append((name, UNREAD, False))
        return found
